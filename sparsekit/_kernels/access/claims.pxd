from libc.stdint cimport uint64_t

from sparsekit._kernels.access.index cimport Index
from sparsekit._kernels.access.index cimport IndexView
from sparsekit._kernels.runtime.common cimport BLOCK, intp
from sparsekit._kernels.runtime.streams cimport CHUNK

cdef enum:
    KEYS_AHEAD = 128  # enough to hide a trip to memory behind single items
    UNSORTED = -1
    DISTINCT = -2

# How tasks share the rows that keys name.
cdef struct Owners:
    const IndexView* keys
    int shift  # `key >> shift` never falls, unless this is UNSORTED or DISTINCT
    const IndexView* order  # NULL, or the position that each key had at first
    intp n

# One task's keys. The current block is the first `n`, and KEYS_AHEAD more follow for prefetching.
cdef struct Claim:
    const IndexView* keys
    const IndexView* order
    intp unread, stop  # positions
    intp low  # of the `span` rows that it keeps, if it filters
    uint64_t span
    bint filters
    intp n, n_held
    intp first  # the block's position, unless it filters
    intp positions[BLOCK + KEYS_AHEAD + CHUNK]  # if it filters
    intp rows[BLOCK + KEYS_AHEAD + CHUNK]

cdef void claim_stretch(Claim* claim, const IndexView* keys, intp task, intp n_tasks) noexcept nogil
cdef void claim_rows(Claim* claim, const Owners* owners, intp task) noexcept nogil
cdef int advance(Claim* claim, intp capacity) noexcept nogil
cdef Owners find_owners(Index index, int shift, Index order, intp row_bytes) except *
