"""The innermost loops of grouped reductions, which keep a segment's totals in registers.

A row is cut into tiles of a constant number of columns, and each tile runs down all the rows of
the segment. A single column is reduced along its length instead.
"""

from libc.stdint cimport int64_t, uint64_t, uintptr_t

from sparsekit._kernels.common cimport (
    FLOAT32,
    FLOAT64,
    INT64,
    intp,
    prefetch_bytes,
    sk_prefetch,
    work_t,
)
from sparsekit._kernels.reducers cimport (
    MIN,
    PROD,
    SUM,
    Columns1,
    Columns2,
    Columns4,
    Columns8,
    Columns16,
    Columns32,
    Columns64,
    Max,
    Min,
    Prod,
    Sum,
    identity,
    op_t,
    step,
)
from sparsekit._kernels.terms cimport ROWS_AHEAD, head_end, heads_of

ctypedef fused tile_t:
    Columns1
    Columns2
    Columns4
    Columns8
    Columns16
    Columns32
    Columns64

cdef enum:
    N_CHAINS = 16  # independent totals along one column

# The rows of one segment.
cdef struct Segment:
    const char** pointers
    intp n
    const char* weights
    intp weight_step


cdef inline void fold_tile(
    op_t* op, tile_t* tile, Segment segment, intp column, work_t* out
) noexcept nogil:
    cdef work_t totals[64]
    cdef const work_t* weights = <const work_t*>segment.weights
    cdef const work_t* row
    cdef work_t weight
    cdef intp j, c, width = sizeof(tile_t), offset = column * sizeof(work_t)
    cdef intp n_bytes = width * sizeof(work_t)
    for c in range(width):
        totals[c] = identity(op, out)
    if op_t is Sum and weights != NULL:
        for j in range(segment.n):
            prefetch_tile(segment.pointers[j + ROWS_AHEAD], offset, n_bytes)
            row = <const work_t*>(segment.pointers[j] + offset)
            weight = weights[j * segment.weight_step]
            for c in range(width):
                totals[c] += weight * row[c]
    else:
        for j in range(segment.n):
            prefetch_tile(segment.pointers[j + ROWS_AHEAD], offset, n_bytes)
            row = <const work_t*>(segment.pointers[j] + offset)
            for c in range(width):
                totals[c] = step(op, totals[c], row[c])
    for c in range(width):
        out[column + c] = totals[c]


cdef inline void prefetch_tile(const char* row, intp offset, intp n_bytes) noexcept nogil:
    prefetch_bytes(row, offset, n_bytes)
    sk_prefetch(<uintptr_t>row + offset + n_bytes - 1)  # rows seldom begin on a cache line


cdef inline void fold_columns(
    op_t* op, Segment segment, intp column, intp end, work_t* out
) noexcept nogil:
    if work_t is float:  # the widest tile fills eight AVX2 registers
        while end - column >= 64:
            fold_tile(op, <Columns64*>NULL, segment, column, out)
            column += 64
    while end - column >= 32:
        fold_tile(op, <Columns32*>NULL, segment, column, out)
        column += 32
    if (end - column) & 16:
        fold_tile(op, <Columns16*>NULL, segment, column, out)
        column += 16
    if (end - column) & 8:
        fold_tile(op, <Columns8*>NULL, segment, column, out)
        column += 8
    if (end - column) & 4:
        fold_tile(op, <Columns4*>NULL, segment, column, out)
        column += 4
    if (end - column) & 2:
        fold_tile(op, <Columns2*>NULL, segment, column, out)
        column += 2
    if end > column:
        fold_tile(op, <Columns1*>NULL, segment, column, out)


cdef void fold_rows(op_t* op, const Batch* batch, work_t* out) noexcept nogil:
    cdef Lane lane = batch.lane, heads = Lane(0, 0, 1)
    cdef const intp* offsets = batch.offsets
    cdef Segment segment = Segment(NULL, 0, NULL, 0)
    cdef intp s, h, first, column, end = lane.width
    if batch.weights:
        heads = heads_of(lane, batch.head_width)
    segment.weight_step = heads.width
    for s in range(batch.n_segments):
        first = offsets[s] - offsets[0]
        segment.pointers = batch.pointers + first
        segment.n = offsets[s + 1] - offsets[s]
        column = 0
        for h in range(heads.width):
            if batch.weights:
                segment.weights = batch.weights + (first * heads.width + h) * sizeof(work_t)
                end = head_end(lane, batch.head_width, heads.column + h)
            fold_columns(op, segment, column, end, out)
            column = end
        out = <work_t*>(<char*>out + batch.out_stride)


cdef inline work_t fold_long_run(op_t* op, const work_t* values, intp n) noexcept nogil:
    """Reduce a multiple of N_CHAINS values."""
    cdef work_t totals[N_CHAINS]
    cdef intp j, c
    for c in range(N_CHAINS):
        totals[c] = values[c]
    for j in range(1, n // N_CHAINS):
        for c in range(N_CHAINS):
            totals[c] = step(op, totals[c], values[j * N_CHAINS + c])
    for c in range(8):
        totals[c] = step(op, totals[c], totals[c + 8])
    for c in range(4):
        totals[c] = step(op, totals[c], totals[c + 4])
    return step(op, step(op, totals[0], totals[2]), step(op, totals[1], totals[3]))


cdef void fold_runs(op_t* op, const Batch* batch, work_t* out) noexcept nogil:
    cdef const work_t* values = <const work_t*>batch.values
    cdef const intp* offsets = batch.offsets
    cdef work_t total
    cdef intp s, j, n, n_chained
    for s in range(batch.n_segments):
        n = offsets[s + 1] - offsets[s]
        n_chained = n & -N_CHAINS
        total = identity(op, out)
        if n_chained:
            total = step(op, total, fold_long_run(op, values, n_chained))
        for j in range(n & (N_CHAINS - 1)):
            total = step(op, total, values[n_chained + j])
        out[0] = total
        out = <work_t*>(<char*>out + batch.out_stride)
        values += n


cdef inline void fold_with(op_t* op, const Batch* batch, work_t* out) noexcept nogil:
    if batch.lane.width == 1:
        fold_runs(op, batch, out)
    else:
        fold_rows(op, batch, out)


cdef void fold_as(Op op, const Batch* batch, work_t* out) noexcept nogil:
    if op == SUM:
        fold_with(<Sum*>NULL, batch, out)
    elif op == PROD:
        if work_t is not float:  # products are never computed in float32
            fold_with(<Prod*>NULL, batch, out)
    elif op == MIN:
        fold_with(<Min*>NULL, batch, out)
    else:
        fold_with(<Max*>NULL, batch, out)


cdef void fold(Op op, Kind work, const Batch* batch) noexcept nogil:
    """Write one row of totals, of the type `work`, for each segment of the batch."""
    if work == FLOAT32:
        fold_as(op, batch, <float*>batch.out)
    elif work == FLOAT64:
        fold_as(op, batch, <double*>batch.out)
    elif work == INT64:
        fold_as(op, batch, <int64_t*>batch.out)
    else:
        fold_as(op, batch, <uint64_t*>batch.out)
