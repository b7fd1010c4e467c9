cimport numpy as cnp

from sparsekit._kernels.access.tables cimport Lane, Rows, Table
from sparsekit._kernels.reduce.cells cimport slots_per_row
from sparsekit._kernels.reduce.reducers cimport Op
from sparsekit._kernels.reduce.summary cimport SummaryView
from sparsekit._kernels.runtime.common cimport Kind, intp, work_size
from sparsekit._kernels.runtime.pool cimport Task

# The reductions that keep one total per cell, which the fastest loops serve.
cpdef enum Fold:
    NONE, SUM, DIFFERENCE, MEAN, SQRT_N, PRODUCT, MIN, MAX

cdef enum Divide:
    BY_NOTHING, BY_COUNT, BY_ROOT_OF_COUNT, BY_TABLE

cdef struct Results:
    Table out
    const SummaryView* summary  # NULL for a fold, which the next four describe
    Op op
    bint negate
    Divide divide
    Table divisors  # a column per head
    intp n_segments
    const intp* rows  # NULL: segment s goes to row s
    bint merge  # combine with what `out` holds, and touch no row that gets no term
    int range_flags  # floating-point exceptions on which the kernel is to return DECLINED
    bint dry_run  # only report whether the results fit

cdef int describe_fold(
    Results* results, cnp.ndarray out, Fold fold, cnp.ndarray divisors
) except -1
cdef void describe_summary(Results* results, const SummaryView* summary) noexcept
cdef int redirect(Results* results, cnp.ndarray rows) except -1
cdef void start_totals(
    const Results* results, Kind kind, void* totals, intp n_rows, intp width
) noexcept nogil
cdef void absorb_totals(
    const Results* results, Kind kind, void* totals, const void* others, intp n_rows, intp width
) noexcept nogil
cdef int run_tasks(
    int range_flags, Task task, void* job, intp n_tasks, intp n_workers
) noexcept nogil
cdef void negate(Kind kind, void* values, intp n) noexcept nogil
cdef int emit(
    const Results* results, Lane lane, Rows segments, Kind kind, void* totals, const double* counts
) noexcept nogil


cdef inline bint needs_counts(const Results* results) noexcept nogil:
    return results.divide == BY_COUNT or results.divide == BY_ROOT_OF_COUNT


cdef inline intp bytes_per_row(const Results* results, Kind kind, intp width) noexcept nogil:
    """Return the size of one segment's totals."""
    if results.summary:
        return 8 * slots_per_row(&results.summary.cells, width)
    return width * work_size(kind)
