from sparsekit._kernels.access.tables cimport Lane, Rows, Table
from sparsekit._kernels.reduce.cells cimport MAX_SLOTS, Cells
from sparsekit._kernels.reduce.states cimport Slot
from sparsekit._kernels.runtime.common cimport Kind, intp

# How a state finishes as a result.
cpdef enum Readout:
    COUNT, ANY, ALL, SUM, MEAN, SQRT_N, WEIGHTED_MEAN, PRODUCT, VARIANCE, DEVIATION, LOGSUMEXP
    MINIMUM, MAXIMUM, POSITION, SLOT

cdef struct Output:
    Table table
    Readout readout
    intp offset  # of the state, in slots
    Kind kind  # of the values before they are narrowed
    Slot empty  # the result, of that kind, where there is no term

cdef struct SummaryView:
    Cells cells
    intp n_outputs
    Output outputs[MAX_SLOTS]
    double ddof
    Table zeros  # no data: none

cdef class Summary:
    cdef SummaryView view
    cdef readonly bint needs_positions
    cdef list owners

cdef int write_summary(
    const SummaryView* summary, Lane lane, Rows rows, Slot* states, bint merge, bint dry_run
) noexcept nogil
