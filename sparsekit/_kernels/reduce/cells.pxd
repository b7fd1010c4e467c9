from libc.stdint cimport int64_t

from sparsekit._kernels.access.tables cimport Lane
from sparsekit._kernels.access.terms cimport Stage, TermsView
from sparsekit._kernels.reduce.states cimport Mask, Slot
from sparsekit._kernels.runtime.common cimport Kind, ceil_div, intp

cpdef enum State:
    COUNT, TRUTHS, TOTAL, WEIGHTED_TOTAL, PRODUCT, COMPLEX_PRODUCT, MOMENTS, POWERS
    BOUNDS, LEAST, GREATEST, FIRST, LAST

cdef enum:
    MAX_STATES = 13
    MAX_SLOTS = 32
    TILE = 4  # interleaved cells
    IDS_AHEAD = 24

# Which states every cell holds. One column is a cell per row, and several are tiles of cells.
cdef struct Cells:
    Kind work
    Mask skips, has_nat
    intp n_states, n_slots
    State states[MAX_STATES]
    intp offsets[MAX_STATES]  # in slots

cdef intp add_state(Cells* cells, State state) noexcept nogil
cdef void start_rows(const Cells* cells, Slot* rows, intp n, intp width) noexcept nogil
cdef void merge_rows(
    const Cells* cells, Slot* rows, const Slot* others, intp n, intp width
) noexcept nogil
cdef void add_zeros(
    const Cells* cells, Slot* rows, const int64_t* n_zeros, intp n, intp width
) noexcept nogil
cdef void add_values(
    const Cells* cells, Slot* rows, intp* ids, const void* values, intp n, intp width
) noexcept nogil
cdef int add_by_id(
    const Cells* cells, Slot* rows, intp* ids, intp spare_row, bint prefetches,
    const TermsView* terms, Lane lane, intp start, intp n, Stage* stage,
) noexcept nogil
cdef int add_by_offset(
    const Cells* cells, Slot* rows, const intp* offsets, intp n_rows, const TermsView* terms,
    Lane lane, Stage* stage,
) noexcept nogil


cdef inline intp gap_for(intp width) noexcept nogil:
    return 1 if width == 1 else TILE


cdef inline intp slots_per_row(const Cells* cells, intp width) noexcept nogil:
    return cells.n_slots * (1 if width == 1 else ceil_div(width, TILE) * TILE)


cdef inline intp place_of(const Cells* cells, intp column) noexcept nogil:
    """Return where in its row a column's cell begins."""
    return (column & -TILE) * cells.n_slots + (column & TILE - 1)
