"""The innermost loops of grouped reductions, which keep a segment's totals in registers.

A row is cut into tiles of a constant number of columns, and each tile runs down all the rows of
the segment. A single column is reduced along its length instead.
"""

from libc.stdint cimport int64_t, uint16_t, uint64_t

from sparsekit._kernels.common cimport (
    BFLOAT16,
    BLOCK,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    intp,
    prefetch_bytes,
    work_t,
)
from sparsekit._kernels.floats cimport Bfloat, Half, from_bfloat, from_half, sk_widen_halves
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
from sparsekit._kernels.streams cimport CHUNK, prefetch_chunk
from sparsekit._kernels.terms cimport ROWS_AHEAD, head_end, heads_of

ctypedef fused tile_t:
    Columns1
    Columns2
    Columns4
    Columns8
    Columns16
    Columns32
    Columns64

ctypedef struct Native:
    char unused

ctypedef fused row_t:
    Native
    Half
    Bfloat

ctypedef fused chains_t:
    Columns8
    Columns16
    Columns32

# The rows of one segment.
cdef struct Segment:
    const char** pointers
    intp n
    const char* weights
    intp weight_step
    bint prefetches


cdef inline const work_t* read_tile(
    row_t* kind, tile_t* tile, const Segment* segment, intp j, intp column, work_t* widened
) noexcept nogil:
    """Return a tile of row `j`, and prefetch that of a later row."""
    cdef intp c, width = sizeof(tile_t), size = sizeof(work_t) if row_t is Native else 2
    cdef const char* row = segment.pointers[j] + column * size
    if segment.prefetches:
        prefetch_bytes(segment.pointers[j + ROWS_AHEAD], column * size, width * size)
    if row_t is Native or work_t is not float:
        return <const work_t*>row
    elif row_t is Half:
        for c in range(sk_widen_halves(row, widened, width), width):
            widened[c] = from_half((<const uint16_t*>row)[c])
        return widened
    else:
        for c in range(width):
            widened[c] = from_bfloat((<const uint16_t*>row)[c])
        return widened


cdef inline void fold_tile(
    op_t* op, row_t* kind, tile_t* tile, Segment segment, intp column, work_t* out
) noexcept nogil:
    cdef work_t totals[64]
    cdef work_t widened[64]
    cdef const work_t* weights = <const work_t*>segment.weights
    cdef const work_t* row
    cdef work_t weight
    cdef intp j, c, width = sizeof(tile_t)
    for c in range(width):
        totals[c] = identity(op, out)
    if op_t is Sum and weights != NULL:
        for j in range(segment.n):
            row = read_tile(kind, tile, &segment, j, column, &widened[0])
            weight = weights[j * segment.weight_step]
            for c in range(width):
                totals[c] += weight * row[c]
    else:
        for j in range(segment.n):
            row = read_tile(kind, tile, &segment, j, column, &widened[0])
            for c in range(width):
                totals[c] = step(op, totals[c], row[c])
    for c in range(width):
        out[column + c] = totals[c]


cdef inline void fold_columns(
    op_t* op, row_t* kind, Segment segment, intp column, intp end, work_t* out
) noexcept nogil:
    if work_t is float:  # the widest tile fills eight AVX2 registers
        while end - column >= 64:
            fold_tile(op, kind, <Columns64*>NULL, segment, column, out)
            column += 64
    while end - column >= 32:
        fold_tile(op, kind, <Columns32*>NULL, segment, column, out)
        column += 32
    if (end - column) & 16:
        fold_tile(op, kind, <Columns16*>NULL, segment, column, out)
        column += 16
    if (end - column) & 8:
        fold_tile(op, kind, <Columns8*>NULL, segment, column, out)
        column += 8
    if (end - column) & 4:
        fold_tile(op, kind, <Columns4*>NULL, segment, column, out)
        column += 4
    if (end - column) & 2:
        fold_tile(op, kind, <Columns2*>NULL, segment, column, out)
        column += 2
    if end > column:
        fold_tile(op, kind, <Columns1*>NULL, segment, column, out)


cdef void fold_rows(op_t* op, row_t* kind, const Batch* batch, work_t* out) noexcept nogil:
    cdef Lane lane = batch.lane, heads = Lane(0, 0, 1)
    cdef const intp* offsets = batch.offsets
    cdef Segment segment = Segment(NULL, 0, NULL, 0, batch.prefetches)
    cdef intp s, h, first, column, end = lane.width, fetched = offsets[0]
    if batch.weights:
        heads = heads_of(lane, batch.head_width)
    segment.weight_step = heads.width
    for s in range(batch.n_segments):
        while fetched < offsets[s + 1]:
            prefetch_chunk(batch.streams, fetched + BLOCK)
            fetched += CHUNK
        first = offsets[s] - offsets[0]
        segment.pointers = batch.pointers + first
        segment.n = offsets[s + 1] - offsets[s]
        column = 0
        for h in range(heads.width):
            if batch.weights:
                segment.weights = batch.weights + (first * heads.width + h) * sizeof(work_t)
                end = head_end(lane, batch.head_width, heads.column + h)
            fold_columns(op, kind, segment, column, end, out)
            column = end
        out = <work_t*>(<char*>out + batch.out_stride)


cdef inline work_t fold_run(
    op_t* op, chains_t* chains, const work_t* values, intp n
) noexcept nogil:
    """Reduce `n` values in independent chains. It reads on to a multiple of their number, and
    masks the excess, since a branch on the length of a short run would often be mispredicted.
    """
    cdef work_t totals[32]
    cdef work_t value, start = identity(op, values)
    cdef int c, left = n, width = sizeof(chains_t)
    for c in range(width):
        value = values[c]
        totals[c] = value if c < left else start
    while left > width:
        values += width
        left -= width
        for c in range(width):
            value = values[c]
            totals[c] = step(op, totals[c], value if c < left else start)
    for c in range(16 if width > 16 else 0):
        totals[c] = step(op, totals[c], totals[c + 16])
    for c in range(8 if width > 8 else 0):
        totals[c] = step(op, totals[c], totals[c + 8])
    for c in range(4):
        totals[c] = step(op, totals[c], totals[c + 4])
    value = step(op, step(op, totals[0], totals[2]), step(op, totals[1], totals[3]))
    return step(op, start, value)


cdef void fold_runs(op_t* op, chains_t* chains, const Batch* batch, work_t* out) noexcept nogil:
    cdef const work_t* values = <const work_t*>batch.values
    cdef const intp* offsets = batch.offsets
    cdef intp s, j, n, n_chained, width = sizeof(chains_t), end = offsets[batch.n_segments]
    cdef work_t total
    for s in range(batch.n_segments):
        n = offsets[s + 1] - offsets[s]
        if offsets[s + 1] + width <= end:
            total = fold_run(op, chains, values, n)
        else:  # nothing may be read past the batch
            n_chained = n & -width
            total = fold_run(op, chains, values, n_chained) if n_chained else identity(op, out)
            for j in range(n_chained, n):
                total = step(op, total, values[j])
        out[0] = total
        out = <work_t*>(<char*>out + batch.out_stride)
        values += n


cdef inline void fold_with(op_t* op, const Batch* batch, work_t* out) noexcept nogil:
    cdef intp n_terms = batch.offsets[batch.n_segments] - batch.offsets[0]
    if op_t is Sum and work_t is float:
        if batch.row_kind == FLOAT16:
            fold_rows(op, <Half*>NULL, batch, out)
            return
        if batch.row_kind == BFLOAT16:
            fold_rows(op, <Bfloat*>NULL, batch, out)
            return
    if batch.lane.width > 1:
        fold_rows(op, <Native*>NULL, batch, out)
    elif n_terms <= 5 * batch.n_segments:
        fold_runs(op, <Columns8*>NULL, batch, out)
    elif n_terms <= 12 * batch.n_segments:
        fold_runs(op, <Columns16*>NULL, batch, out)
    else:
        fold_runs(op, <Columns32*>NULL, batch, out)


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
