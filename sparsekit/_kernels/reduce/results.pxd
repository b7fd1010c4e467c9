from sparsekit._kernels.access.tables cimport Lane, Rows, Table
from sparsekit._kernels.reduce.reducers cimport Op
from sparsekit._kernels.runtime.common cimport Kind, intp

cdef enum Divide:
    BY_NOTHING, BY_COUNT, BY_ROOT_OF_COUNT, BY_TABLE

cdef struct ResultsView:
    Table out
    Op op
    intp n_segments
    const intp* rows  # NULL: segment s goes to row s
    bint merge
    bint negate
    bint dry_run
    Divide divide
    Table divisors  # a column per head
    double* counts  # NULL, or where to write each segment's count

cdef class Results:
    cdef ResultsView view
    cdef tuple owners

cdef void fill_identity(Op op, Kind kind, void* totals, intp n) noexcept nogil
cdef void absorb(Op op, Kind kind, void* totals, const void* others, intp n) noexcept nogil
cdef void negate(Kind kind, void* values, intp n) noexcept nogil
cdef int emit(
    const ResultsView* sink, Lane lane, Rows segments, Kind kind, void* totals, const double* counts
) noexcept nogil


cdef inline bint needs_counts(const ResultsView* sink) noexcept nogil:
    return sink.counts != NULL or sink.divide == BY_COUNT or sink.divide == BY_ROOT_OF_COUNT
