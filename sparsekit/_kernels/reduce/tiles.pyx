"""The innermost loops of grouped reductions, which keep a segment's totals in registers.

A row is cut into tiles of a constant number of columns, which run down all the rows of the segment
in pairs. The two may overlap, so that one loop, and one mispredicted exit, serves any width up to
that of the widest pair. A single column is reduced along its length instead.
"""

from libc.stdint cimport int64_t, uint16_t, uint64_t, uintptr_t

from sparsekit._kernels.access.floats cimport Bfloat, Half, from_bfloat, widen_halves
from sparsekit._kernels.access.terms cimport ROWS_AHEAD, head_end, heads_of
from sparsekit._kernels.reduce.reducers cimport (
    MAX,
    MAX_CHAIN,
    MIN,
    PROD,
    SUM,
    Max,
    Min,
    Prod,
    Sum,
    identity,
    op_t,
    step,
)
from sparsekit._kernels.runtime.columns cimport (
    Columns1,
    Columns16,
    Columns2,
    Columns32,
    Columns4,
    Columns8,
)
from sparsekit._kernels.runtime.common cimport (
    BFLOAT16,
    BLOCK,
    CACHE_LINE,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    intp,
    prefetch_bytes,
    rows_ahead,
    sk_prefetch,
    work_t,
)
from sparsekit._kernels.runtime.streams cimport CHUNK, prefetch_chunk

ctypedef fused tile_t:
    Columns1
    Columns2
    Columns4
    Columns8
    Columns16
    Columns32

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
    bint continues  # `out` holds the totals of earlier rows


cdef inline const work_t* read_tile(
    row_t* kind, tile_t* tile, const char* row, intp column, work_t* widened
) noexcept nogil:
    cdef intp c, width = sizeof(tile_t)
    cdef const uint16_t* halves = <const uint16_t*>row + column
    if row_t is Native or work_t is not float:
        return <const work_t*>row + column
    elif row_t is Half:
        widen_halves(halves, widened, width)
        return widened
    else:
        for c in range(width):
            widened[c] = from_bfloat(halves[c])
        return widened


cdef inline void prefetch_tiles(
    const char* row, intp left, intp right, intp n_bytes
) noexcept nogil:
    cdef intp line
    if 2 * n_bytes <= CACHE_LINE:
        sk_prefetch(<uintptr_t>row + left)
        sk_prefetch(<uintptr_t>row + right + n_bytes - 1)
        return
    for line in range(n_bytes // CACHE_LINE):
        sk_prefetch(<uintptr_t>row + left + line * CACHE_LINE)
    prefetch_bytes(row, right, n_bytes)


cdef inline void fold_tiles(
    op_t* op, row_t* kind, tile_t* tile, Segment segment, intp left, intp end, work_t* out
) noexcept nogil:
    """Reduce the tile that begins at the column `left`, and the one that stops at `end`."""
    cdef work_t left_totals[32]
    cdef work_t right_totals[32]
    cdef work_t left_widened[32]
    cdef work_t right_widened[32]
    cdef const work_t* weights = <const work_t*>segment.weights
    cdef const work_t* left_terms
    cdef const work_t* right_terms
    cdef work_t weight
    cdef intp j, c, width = sizeof(tile_t), right = end - width
    cdef intp size = sizeof(work_t) if row_t is Native else 2
    cdef intp ahead = rows_ahead(2 * width * size, ROWS_AHEAD)
    for c in range(width):
        left_totals[c] = right_totals[c] = identity(op, out)
    for j in range(segment.n):
        if segment.prefetches:
            prefetch_tiles(segment.pointers[j + ahead], left * size, right * size, width * size)
        left_terms = read_tile(kind, tile, segment.pointers[j], left, &left_widened[0])
        right_terms = read_tile(kind, tile, segment.pointers[j], right, &right_widened[0])
        if op_t is Sum and weights != NULL:
            weight = weights[j * segment.weight_step]
            for c in range(width):
                left_totals[c] += weight * left_terms[c]
                right_totals[c] += weight * right_terms[c]
        else:
            for c in range(width):
                left_totals[c] = step(op, left_totals[c], left_terms[c])
                right_totals[c] = step(op, right_totals[c], right_terms[c])
    if segment.continues:
        for c in range(width):
            left_totals[c] = step(op, left_totals[c], out[left + c])
            right_totals[c] = step(op, right_totals[c], out[right + c])
    for c in range(width):
        out[left + c] = left_totals[c]
    for c in range(width):
        out[right + c] = right_totals[c]


cdef inline void fold_columns(
    op_t* op, row_t* kind, Segment segment, intp column, intp end, work_t* out
) noexcept nogil:
    cdef intp stop, widest = 256 // sizeof(work_t)  # eight AVX2 registers
    while column < end:
        stop = min(end, column + widest)
        if work_t is float and stop - column > 32:
            fold_tiles(op, kind, <Columns32*>NULL, segment, column, stop, out)
        elif stop - column > 16:
            fold_tiles(op, kind, <Columns16*>NULL, segment, column, stop, out)
        elif stop - column > 8:
            fold_tiles(op, kind, <Columns8*>NULL, segment, column, stop, out)
        elif stop - column > 4:
            fold_tiles(op, kind, <Columns4*>NULL, segment, column, stop, out)
        elif stop - column > 2:
            fold_tiles(op, kind, <Columns2*>NULL, segment, column, stop, out)
        else:
            fold_tiles(op, kind, <Columns1*>NULL, segment, column, stop, out)
        column = stop


cdef void fold_rows(op_t* op, row_t* kind, const Batch* batch, work_t* out) noexcept nogil:
    cdef Lane lane = batch.lane, heads = Lane(0, 0, 1)
    cdef const intp* offsets = batch.offsets
    cdef Segment segment = Segment(NULL, 0, NULL, 0, batch.prefetches, False)
    cdef intp s, h, first, stop, column, end = lane.width, fetched = offsets[0]
    cdef intp most = MAX_CHAIN if op_t is Sum and work_t is float else BLOCK
    if batch.weights:
        heads = heads_of(lane, batch.head_width)
    segment.weight_step = heads.width
    for s in range(batch.n_segments):
        while fetched < offsets[s + 1]:
            prefetch_chunk(batch.streams, fetched + BLOCK)
            fetched += CHUNK
        first, stop = offsets[s] - offsets[0], offsets[s + 1] - offsets[0]
        segment.continues = False
        while first < stop or not segment.continues:
            segment.pointers, segment.n = batch.pointers + first, min(most, stop - first)
            column = 0
            for h in range(heads.width):
                if batch.weights:
                    segment.weights = batch.weights + (first * heads.width + h) * sizeof(work_t)
                    end = head_end(lane, batch.head_width, heads.column + h)
                fold_columns(op, kind, segment, column, end, out)
                column = end
            first += most
            segment.continues = True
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


cdef inline intp longest_run(const Batch* batch) noexcept nogil:
    cdef int longest = 0
    cdef intp s
    for s in range(batch.n_segments):
        longest = max(longest, <int>(batch.offsets[s + 1] - batch.offsets[s]))
    return longest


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
    elif n_terms <= 5 * batch.n_segments and longest_run(batch) <= 8 * MAX_CHAIN:
        fold_runs(op, <Columns8*>NULL, batch, out)
    elif n_terms <= 12 * batch.n_segments or sizeof(work_t) == 8:  # that is four registers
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
    elif op == MAX:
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
