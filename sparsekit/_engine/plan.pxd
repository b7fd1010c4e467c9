from sparsekit._engine.groups cimport Groups
from sparsekit._kernels.runtime.common cimport intp

cpdef enum Strategy:
    IMMEDIATE, DIRECT, GROUPED, PARTITIONED, RELABELLED

# What the output holds before a reduction.
cdef enum Start:
    FRESH  # nothing
    BLANK  # the result of an empty segment, in every row
    TARGET  # values to combine with

cdef struct Problem:
    intp length, size, width, n_lanes
    intp row_bytes  # of the data
    intp totals_per_row  # in units of 8 bytes
    bint merges  # rows that get no term are left alone
    bint is_gathered
    bint can_carry  # the terms themselves can travel with their ids
    bint can_relabel
    bint is_in_order  # the terms must be added as a loop would
    bint can_be_immediate
    bint is_screened  # an immediate float32 sum must check its terms first
    bint takes_singles  # only keys that do not repeat can be applied immediately
    bint is_int32, is_summary

cdef Strategy choose(const Problem* problem, Groups groups) except *
cdef intp count_pieces(const Problem* problem) noexcept
cdef bint spreads_pieces(const Problem* problem, intp n_pieces) except -1
cdef intp count_buckets(const Problem* problem) except -1
cdef bint spreads_owners(intp length, intp row_bytes) except -1
cpdef bint is_mostly_empty(intp length, intp size) noexcept
cdef bint starts_blank(intp length, intp size) noexcept
cpdef intp count_running_pieces(intp length, intp size, intp width, intp n_planes) noexcept
cdef bint is_small(intp n_items) noexcept
cdef bint are_zeros_lazy(intp n_bytes) noexcept
cdef bint is_worth_threads(intp n_bytes) noexcept
cdef bint is_worth_thinning(intp length, intp size, intp row_bytes) noexcept
cdef bint is_worth_hashing(intp length) noexcept
cdef intp count_sorting_buckets(intp n) noexcept
cdef bint is_short_plane(intp length) noexcept
