from sparsekit._kernels.access.tables cimport Lane
from sparsekit._kernels.reduce.reducers cimport Op
from sparsekit._kernels.runtime.common cimport Kind, intp
from sparsekit._kernels.runtime.streams cimport Streams

# Consecutive segments whose terms are staged.
cdef struct Batch:
    const intp* offsets  # term j of the batch is number offsets[0] + j
    intp n_segments
    Lane lane
    const char* values  # one column: the terms
    const char** pointers  # more columns: where each term's row is
    const char* weights  # NULL, or a row of them per term; for sums only
    intp head_width
    char* out
    intp out_stride
    bint prefetches
    Kind row_kind  # the work type, or 16-bit floats that are summed as float32
    const Streams* streams

cdef void fold(Op op, Kind work, const Batch* batch) noexcept nogil
