cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from sparsekit._kernels.access.items cimport Items
from sparsekit._kernels.access.tables cimport Lane
from sparsekit._kernels.ranking.ordinals cimport Values
from sparsekit._kernels.ranking.selection cimport Crew
from sparsekit._kernels.runtime.common cimport intp

cdef struct RunsView:
    Values values
    const intp* offsets
    intp n_runs
    Items order  # the row of each entry; no data: the entries are the rows
    const intp* segments  # the segment of each run; NULL: the runs are the segments
    intp n_segments

cdef class Runs:
    cdef RunsView view
    cdef tuple owners

# One column of one segment that is not empty.
cdef struct Run:
    const RunsView* source
    Lane lane
    intp number, segment
    intp start, n, n_missing
    int64_t* ordinals  # the visitor's to change
    int64_t* spare
    const Crew* crew

ctypedef void (*Visitor)(const void* state, const Run* run) noexcept nogil

# What a visitor needs in `spare`: some words, and perhaps one more for each entry.
cdef struct Needs:
    intp n_words
    bint has_word_per_entry

cdef int visit_runs(Runs runs, Visitor visit, const void* state, Needs needs) except -1


cdef inline intp row_of(const RunsView* runs, intp entry) noexcept nogil:
    if runs.order.data == NULL:
        return entry
    if runs.order.size == 4:
        return (<int32_t*>runs.order.data)[entry]
    return (<int64_t*>runs.order.data)[entry]


cdef inline intp cell_of(const Run* run, intp row, intp n_rows) noexcept nogil:
    """Return the flat position of a row, in the run's lane of a C array with `n_rows` rows."""
    return (run.lane.plane * n_rows + row) * run.source.values.table.width + run.lane.column


cdef inline intp own_cell(const Run* run) noexcept nogil:
    """Return the run's flat position in a result with a row per segment."""
    return cell_of(run, run.segment, run.source.n_segments)
