"""The innermost loops of direct reductions: `totals[id] op= term`."""

from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t

from sparsekit._kernels.common cimport (
    BAD_INDEX,
    BLOCK,
    CACHED_BYTES,
    FLOAT32,
    FLOAT64,
    INT64,
    OK,
    Kind,
    intp,
    prefetch_bytes,
    sk_prefetch,
    sk_unlikely,
    work_t,
)
from sparsekit._kernels.index cimport id_t, read_once
from sparsekit._kernels.reducers cimport (
    MIN,
    PROD,
    SUM,
    AnyColumns,
    Columns1,
    Columns2,
    Columns3,
    Columns4,
    Columns8,
    Columns16,
    Max,
    Min,
    Op,
    Prod,
    Sum,
    step,
)
from sparsekit._kernels.streams cimport CHUNK, prefetch_chunk
from sparsekit._kernels.terms cimport ROWS_AHEAD, matches, squared_deviation

cdef enum:
    TOTALS_AHEAD = 16  # rows

ctypedef fused width_t:
    Columns2
    Columns3
    Columns4
    Columns8
    AnyColumns

ctypedef fused tile_t:
    Columns1
    Columns2
    Columns4
    Columns8
    Columns16

ctypedef struct NarrowSum:  # of float32 terms into float32 totals
    char unused

ctypedef fused adder_t:
    Sum
    NarrowSum
    Prod
    Min
    Max

ctypedef struct Plain:
    char unused
ctypedef struct Counted:
    char unused
ctypedef struct Transformed:  # sums take squared deviations, and minima the positions of matches
    char unused

ctypedef fused extra_t:
    Plain
    Counted
    Transformed


cdef inline void add_term(adder_t* op, char* totals, intp at, work_t term) noexcept nogil:
    if work_t is float and adder_t is Sum:
        (<double*>totals)[at] += term
    elif adder_t is NarrowSum:
        (<work_t*>totals)[at] += term
    else:
        (<work_t*>totals)[at] = step(op, (<work_t*>totals)[at], term)


cdef inline bint add_item(
    adder_t* op, extra_t* extra, const id_t* ids, const work_t* terms, const Block* block, intp i
) noexcept nogil:
    """Add a term unless its id is bad. The ids may be the caller's own, so each is read once."""
    cdef const work_t* references = <const work_t*>block.references
    cdef uint64_t row = read_once(ids + i)
    if row >= block.n_valid:
        return False
    if extra_t is Counted:
        add_term(op, block.totals, row, terms[i])
        block.counts[row] += 1
    elif extra_t is Plain:
        add_term(op, block.totals, row, terms[i])
    elif adder_t is Sum:
        add_term(op, block.totals, row, squared_deviation(terms[i], references[row]))
    elif sk_unlikely(matches(terms[i], references[row])):
        add_term(op, block.totals, row, <work_t>(block.first + i))
    return True


cdef inline int add_items(
    adder_t* op, extra_t* extra, const id_t* ids, const work_t* terms, Block block,
    intp first, intp stop,
) noexcept nogil:
    cdef intp i
    while first + 4 <= stop:  # the loop's own branch would cost as much as a term
        for i in range(4):
            if sk_unlikely(not add_item(op, extra, ids, terms, &block, first + i)):
                return BAD_INDEX
        first += 4
    for i in range(first, stop):
        if not add_item(op, extra, ids, terms, &block, i):
            return BAD_INDEX
    return OK


cdef inline void prefetch_totals(char* totals, intp size, const id_t* ids, intp n) noexcept nogil:
    cdef intp i
    if n and <uint64_t>ids[n - 1] - <uint64_t>ids[0] > 8 * CHUNK:  # else they are likely in order
        for i in range(n):
            sk_prefetch(<uintptr_t>totals + <uint64_t>ids[i] * size)


cdef int add_column(adder_t* op, const id_t* ids, const work_t* terms, Block block) noexcept nogil:
    cdef intp stop, first = 0, size = 8 if adder_t is Sum else sizeof(work_t)
    cdef int status = OK
    while first < block.n and status == OK:
        stop = block.n
        if block.streams:
            prefetch_chunk(block.streams, block.first + first + BLOCK)
            stop = min(stop, first + CHUNK)
        if block.n_valid * size > 4 * CACHED_BYTES:
            # Once ids repeat, the CPU stops loading totals ahead of the stores before them.
            stop = min(stop, first + CHUNK)
            prefetch_totals(block.totals, size, ids + stop, min(block.n - stop, <intp>CHUNK))
        if (adder_t is Sum or adder_t is Min) and work_t is not float and block.references != NULL:
            status = add_items(op, <Transformed*>NULL, ids, terms, block, first, stop)
        elif block.counts:
            status = add_items(op, <Counted*>NULL, ids, terms, block, first, stop)
        else:
            status = add_items(op, <Plain*>NULL, ids, terms, block, first, stop)
        first = stop
    return status


cdef inline void add_tile(
    adder_t* op, tile_t* tile, char* totals, intp at, const work_t* terms, work_t weight
) noexcept nogil:
    cdef work_t held[16]
    cdef intp c
    for c in range(<intp>sizeof(tile_t)):  # read first, or the compiler must assume an overlap
        held[c] = terms[c] * weight if adder_t is Sum else terms[c]
    for c in range(<intp>sizeof(tile_t)):
        add_term(op, totals, at + c, held[c])


cdef inline void add_row(
    adder_t* op, char* totals, intp row, const work_t* terms, intp width, work_t weight,
    uintptr_t upcoming,
) noexcept nogil:
    cdef intp c = 0, at = row * width
    sk_prefetch(upcoming + (width & -16) * sizeof(work_t))
    while c + 16 <= width:
        sk_prefetch(upcoming + c * sizeof(work_t))
        add_tile(op, <Columns16*>NULL, totals, at + c, terms + c, weight)
        c += 16
    if width & 8:
        add_tile(op, <Columns8*>NULL, totals, at + c, terms + c, weight)
        c += 8
    if width & 4:
        add_tile(op, <Columns4*>NULL, totals, at + c, terms + c, weight)
        c += 4
    if width & 2:
        add_tile(op, <Columns2*>NULL, totals, at + c, terms + c, weight)
        c += 2
    if width & 1:
        add_tile(op, <Columns1*>NULL, totals, at + c, terms + c, weight)


cdef void add_rows(adder_t* op, width_t* columns, const work_t* terms, Block block) noexcept nogil:
    cdef const intp* ids = <const intp*>block.ids
    cdef const work_t* weights = <const work_t*>block.weights
    cdef intp width = block.width if width_t is AnyColumns else <intp>sizeof(width_t)
    cdef intp i, stop, first = 0, row_bytes = width * (8 if adder_t is Sum else sizeof(work_t))
    cdef intp n_fetching = block.n - TOTALS_AHEAD if block.prefetches else 0
    while first < block.n:
        stop = min(block.n, first + CHUNK)
        if block.streams:
            prefetch_chunk(block.streams, block.first + block.n + first)
        if block.pointers:
            for i in range(first, stop):
                if i < n_fetching:
                    prefetch_bytes(block.totals, ids[i + TOTALS_AHEAD] * row_bytes, row_bytes)
                add_row(
                    op, block.totals, ids[i], <const work_t*>block.pointers[i], width,
                    weights[i] if weights else <work_t>1, <uintptr_t>block.pointers[i + ROWS_AHEAD],
                )
        else:
            for i in range(first, stop):
                if i < n_fetching:
                    prefetch_bytes(block.totals, ids[i + TOTALS_AHEAD] * row_bytes, row_bytes)
                add_row(
                    op, block.totals, ids[i], terms + i * width, width, <work_t>1,
                    block.upcoming + i * block.upcoming_stride,
                )
        first = stop
    for i in range(block.n if block.counts else 0):
        block.counts[ids[i]] += 1


cdef int add_by_width(adder_t* op, const work_t* terms, Block block) noexcept nogil:
    if block.id_size == 4:
        return add_column(op, <const int32_t*>block.ids, terms, block)
    if block.width == 1:
        return add_column(op, <const int64_t*>block.ids, terms, block)
    if block.width == 2:
        add_rows(op, <Columns2*>NULL, terms, block)
    elif block.width == 3:
        add_rows(op, <Columns3*>NULL, terms, block)
    elif block.width == 4:
        add_rows(op, <Columns4*>NULL, terms, block)
    elif block.width == 8:
        add_rows(op, <Columns8*>NULL, terms, block)
    else:
        add_rows(op, <AnyColumns*>NULL, terms, block)
    return OK


cdef int add_by_op(Op op, const work_t* terms, Block block) noexcept nogil:
    if work_t is float and op == SUM and block.is_narrow:
        return add_by_width(<NarrowSum*>NULL, terms, block)
    if op == SUM:
        return add_by_width(<Sum*>NULL, terms, block)
    if work_t is not float:  # products are never computed in float32
        if op == PROD:
            return add_by_width(<Prod*>NULL, terms, block)
    if op == MIN:
        return add_by_width(<Min*>NULL, terms, block)
    return add_by_width(<Max*>NULL, terms, block)


cdef int add_block(Op op, Kind work, const char* terms, Block block) noexcept nogil:
    if work == FLOAT32:
        return add_by_op(op, <const float*>terms, block)
    if work == FLOAT64:
        return add_by_op(op, <const double*>terms, block)
    if work == INT64:
        return add_by_op(op, <const int64_t*>terms, block)
    return add_by_op(op, <const uint64_t*>terms, block)
