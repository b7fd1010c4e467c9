cimport numpy as cnp
from libc.stdint cimport uint64_t

from sparsekit._kernels.access.index cimport Index
from sparsekit._kernels.access.index cimport IndexView, follow_keys
from sparsekit._kernels.access.tables cimport Lane, Table, address
from sparsekit._kernels.runtime.common cimport BLOCK, BUFFER_BYTES, Kind, intp, work_size, work_t
from sparsekit._kernels.runtime.streams cimport Streams, follow

cdef enum:
    ROWS_AHEAD = 64  # the furthest before its use that a gathered row is prefetched

# What to make of a value x, given the reference r of its segment.
cdef enum Transform:
    IDENTITY, REPLACE_NAN, EXP  # these need no reference
    EXP_DEVIATION, IS_MATCH, SCALE, DIVIDE

cdef struct TermsView:
    Table data
    Kind work
    intp length
    const IndexView* rows  # NULL: the data's rows in order
    Table weights  # a column per head
    intp head_width  # 0: no weights
    Transform transform
    double replacement  # for NaN
    bint reads_halves  # the kernel widens 16-bit floats itself
    Table references
    bint drops  # some segment numbers may be one past the last reference

# Room for one block. It lives on the desk of the task that uses it.
cdef struct Stage:
    uint64_t values[BUFFER_BYTES >> 3]
    uint64_t extra[BUFFER_BYTES >> 3]  # weights, or references
    intp numbers[BLOCK + ROWS_AHEAD]
    const char* pointers[BLOCK + ROWS_AHEAD]
    Streams streams  # what the task reads or writes in sequence

# The segments of a block's terms: one for each, or else `n` consecutive ones and their offsets.
cdef struct Labels:
    const intp* each
    const intp* offsets
    intp first, n

cdef class Terms:
    cdef TermsView view
    cdef tuple owners

cdef int describe_terms(
    TermsView* terms, cnp.ndarray data, Kind work, Index rows, cnp.ndarray weights
) except -1
cdef int describe_transform(
    TermsView* terms, str transform, cnp.ndarray references, bint drops
) except -1
cdef const char* stage_block(
    const TermsView* terms, Lane lane, intp start, intp n, const Labels* labels, Stage* stage
) noexcept nogil
cdef int stage_pointers(
    const TermsView* terms, Lane lane, intp start, intp n, const Labels* labels, Stage* stage
) noexcept nogil
cdef const char* stage_weights(
    const TermsView* terms, Lane lane, intp start, intp n, Stage* stage
) noexcept nogil
cdef bint is_read_in_place(const TermsView* terms) noexcept nogil


cdef inline void follow_terms(Streams* streams, const TermsView* terms, Lane lane) noexcept nogil:
    """Start `streams` with the arrays that staging reads in sequence."""
    streams.n = 0
    if terms.rows:
        follow_keys(streams, terms.rows)
    else:
        follow(streams, address(&terms.data, lane, 0), terms.data.row_stride)
    if terms.head_width:
        follow(streams, terms.weights.data, terms.weights.row_stride)


cdef inline bint has_references(const TermsView* terms) noexcept nogil:
    return terms.transform > EXP


cdef inline intp block_length(intp width, Kind work) noexcept nogil:
    """Return how many rows of `width` columns a Stage holds."""
    return min(<intp>BLOCK, BUFFER_BYTES // (width * work_size(work)))


cdef inline Lane heads_of(Lane lane, intp head_width) noexcept nogil:
    """Return the heads that `lane` touches, as a lane of a table with a column per head."""
    cdef intp first = lane.column // head_width
    return Lane(0, first, (lane.column + lane.width - 1) // head_width - first + 1)


cdef inline intp head_end(Lane lane, intp head_width, intp head) noexcept nogil:
    """Return the column, counted within `lane`, at which `head` ends."""
    return min(lane.width, (head + 1) * head_width - lane.column)
