"""The innermost loops of direct reductions: `totals[id] op= term`."""

from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t

from sparsekit._kernels.access.claims cimport KEYS_AHEAD
from sparsekit._kernels.access.index cimport id_t, read_once
from sparsekit._kernels.access.terms cimport ROWS_AHEAD
from sparsekit._kernels.reduce.reducers cimport MAX, MIN, PROD, SUM, Max, Min, Op, Prod, Sum, step
from sparsekit._kernels.runtime.columns cimport (
    AnyColumns,
    Columns1,
    Columns16,
    Columns2,
    Columns3,
    Columns4,
    Columns8,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    MAX_PREFETCHED,
    OK,
    OVERFLOW,
    Kind,
    intp,
    number_t,
    prefetch_bytes,
    rows_ahead,
    sk_prefetch,
    sk_unlikely,
    stay_close,
)
from sparsekit._kernels.runtime.streams cimport CHUNK, ITEMS_AHEAD, prefetch_chunk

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

ctypedef struct NarrowSum:  # of 32-bit terms into totals of their own type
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

ctypedef fused extra_t:
    Plain
    Counted


cdef inline int32_t add_term(adder_t* op, char* totals, intp at, number_t term) noexcept nogil:
    """Return a negative number if an int32 total wrapped, as do the functions that call this."""
    cdef number_t before
    cdef int32_t wraps = 0
    if number_t is float and adder_t is Sum:
        (<double*>totals)[at] += term
    elif number_t is int32_t and adder_t is Sum:
        (<int64_t*>totals)[at] += term
    elif adder_t is NarrowSum:
        before = (<number_t*>totals)[at]
        (<number_t*>totals)[at] = before + term
        if number_t is int32_t:
            wraps = (before ^ before + term) & (term ^ before + term)
    else:
        (<number_t*>totals)[at] = step(op, (<number_t*>totals)[at], term)
    return wraps


cdef inline bint is_nan(number_t term) noexcept nogil:
    return sk_unlikely(term != term)


cdef inline int32_t add_item(
    adder_t* op, extra_t* extra, uint64_t row, const number_t* terms, const Block* block, intp i
) noexcept nogil:
    cdef int32_t wraps = 0
    if (adder_t is Min or adder_t is Max) and is_nan(terms[i]):
        (<number_t*>block.totals)[row] = terms[i]  # a branch costs less than `step`'s choice
    else:
        wraps = add_term(op, block.totals, row, terms[i])
        if extra_t is Counted:
            block.counts[row] += 1
    return wraps


cdef inline int add_items(
    adder_t* op, extra_t* extra, const id_t* ids, const number_t* terms, Block block,
    intp first, intp stop, bint prefetches,
) noexcept nogil:
    """Add terms up to a bad id. The ids may be the caller's own, so each is read once."""
    cdef intp i, size = 8 if adder_t is Sum else sizeof(number_t)
    cdef uint64_t row
    cdef int32_t wraps = 0
    while first + 4 <= stop:  # the loop's own branch would cost as much as a term
        for i in range(4):
            if prefetches:
                row = ids[first + i + KEYS_AHEAD]
                sk_prefetch(<uintptr_t>block.totals + row * size)
                if extra_t is Counted:
                    sk_prefetch(<uintptr_t>block.counts + row * sizeof(double))
            row = read_once(ids + first + i)
            if sk_unlikely(row >= block.n_valid):
                return BAD_INDEX
            wraps |= add_item(op, extra, row, terms, &block, first + i)
        first += 4
    for i in range(first, stop):
        row = read_once(ids + i)
        if row >= block.n_valid:
            return BAD_INDEX
        wraps |= add_item(op, extra, row, terms, &block, i)
    return OVERFLOW if wraps < 0 else OK


cdef inline int add_chunk(
    adder_t* op, const id_t* ids, const number_t* terms, Block block, intp first, intp stop,
    bint prefetches,
) noexcept nogil:
    if adder_t is Sum and block.counts:
        return add_items(op, <Counted*>NULL, ids, terms, block, first, stop, prefetches)
    return add_items(op, <Plain*>NULL, ids, terms, block, first, stop, prefetches)


cdef int add_column(
    adder_t* op, const id_t* ids, const number_t* terms, Block block
) noexcept nogil:
    cdef intp stop, first = 0
    cdef bint is_far = block.ids_go_on and block.prefetches
    cdef int status = OK
    while first < block.n and not status & BAD_INDEX:
        stop = block.n
        if block.streams:
            prefetch_chunk(block.streams, block.first + first + ITEMS_AHEAD)
            stop = min(stop, first + CHUNK)
        if is_far and not stay_close(ids[first], ids[stop - 1], stop - first):
            status |= add_chunk(op, ids, terms, block, first, stop, True)
        else:
            status |= add_chunk(op, ids, terms, block, first, stop, False)
        first = stop
    return status


cdef inline int32_t add_tile(
    adder_t* op, tile_t* tile, char* totals, intp at, const number_t* terms, number_t weight
) noexcept nogil:
    cdef number_t held[16]
    cdef int32_t wraps = 0
    cdef intp c
    for c in range(<intp>sizeof(tile_t)):  # read first, or the compiler must assume an overlap
        held[c] = terms[c]
    for c in range(<intp>sizeof(tile_t)):
        if adder_t is Sum and number_t is float:  # in float64 the product cannot overflow
            (<double*>totals)[at + c] += <double>held[c] * <double>weight
        else:
            wraps |= add_term(op, totals, at + c, held[c] * weight if adder_t is Sum else held[c])
    return wraps


cdef inline int32_t add_row(
    adder_t* op, char* totals, intp row, const number_t* terms, intp width, number_t weight,
    uintptr_t upcoming,
) noexcept nogil:
    cdef intp c = 0, at = row * width
    cdef int32_t wraps = 0
    sk_prefetch(upcoming + (width & -16) * sizeof(number_t))
    while c + 16 <= width:
        sk_prefetch(upcoming + c * sizeof(number_t))
        wraps |= add_tile(op, <Columns16*>NULL, totals, at + c, terms + c, weight)
        c += 16
    if width & 8:
        wraps |= add_tile(op, <Columns8*>NULL, totals, at + c, terms + c, weight)
        c += 8
    if width & 4:
        wraps |= add_tile(op, <Columns4*>NULL, totals, at + c, terms + c, weight)
        c += 4
    if width & 2:
        wraps |= add_tile(op, <Columns2*>NULL, totals, at + c, terms + c, weight)
        c += 2
    if width & 1:
        wraps |= add_tile(op, <Columns1*>NULL, totals, at + c, terms + c, weight)
    return wraps


cdef int add_rows(
    adder_t* op, width_t* columns, const number_t* terms, Block block
) noexcept nogil:
    cdef const intp* ids = <const intp*>block.ids
    cdef const number_t* weights = <const number_t*>block.weights
    cdef intp width = block.width if width_t is AnyColumns else <intp>sizeof(width_t)
    cdef intp i, stop, first = 0, row_bytes = width * (8 if adder_t is Sum else sizeof(number_t))
    cdef intp ahead = rows_ahead(row_bytes, KEYS_AHEAD) if block.ids_go_on else <intp>TOTALS_AHEAD
    cdef intp terms_ahead = rows_ahead(width * sizeof(number_t), ROWS_AHEAD >> 1)
    cdef intp n_fetching = (block.n if block.ids_go_on else block.n - ahead) * block.prefetches
    cdef intp n_bytes = min(row_bytes, <intp>MAX_PREFETCHED)
    cdef int32_t wraps = 0
    while first < block.n:
        stop = min(block.n, first + CHUNK)
        if block.streams:
            prefetch_chunk(block.streams, block.first + first + ITEMS_AHEAD)
        if block.pointers:
            for i in range(first, stop):
                if i < n_fetching:
                    prefetch_bytes(block.totals, ids[i + ahead] * row_bytes, n_bytes)
                wraps |= add_row(
                    op, block.totals, ids[i], <const number_t*>block.pointers[i], width,
                    weights[i] if weights else <number_t>1,
                    <uintptr_t>block.pointers[i + terms_ahead],
                )
        else:
            for i in range(first, stop):
                if i < n_fetching:
                    prefetch_bytes(block.totals, ids[i + ahead] * row_bytes, n_bytes)
                wraps |= add_row(
                    op, block.totals, ids[i], terms + i * width, width, <number_t>1,
                    block.upcoming + i * block.upcoming_stride,
                )
        first = stop
    for i in range(block.n if block.counts else 0):
        block.counts[ids[i]] += 1
    return OVERFLOW if wraps < 0 else OK


cdef int add_by_width(adder_t* op, const number_t* terms, Block block) noexcept nogil:
    if block.id_size == 4:
        return add_column(op, <const int32_t*>block.ids, terms, block)
    if block.width == 1:
        return add_column(op, <const int64_t*>block.ids, terms, block)
    if block.width == 2:
        return add_rows(op, <Columns2*>NULL, terms, block)
    if block.width == 3:
        return add_rows(op, <Columns3*>NULL, terms, block)
    if block.width == 4:
        return add_rows(op, <Columns4*>NULL, terms, block)
    if block.width == 8:
        return add_rows(op, <Columns8*>NULL, terms, block)
    return add_rows(op, <AnyColumns*>NULL, terms, block)


cdef int add_by_op(Op op, const number_t* terms, Block block) noexcept nogil:
    if number_t is float or number_t is int32_t:  # they have no products
        if op == SUM and block.is_narrow:
            return add_by_width(<NarrowSum*>NULL, terms, block)
    elif op == PROD:
        return add_by_width(<Prod*>NULL, terms, block)
    if op == SUM:
        return add_by_width(<Sum*>NULL, terms, block)
    if op == MIN:
        return add_by_width(<Min*>NULL, terms, block)
    if op == MAX:
        return add_by_width(<Max*>NULL, terms, block)


cdef int add_block(Op op, Kind work, const char* terms, Block block) noexcept nogil:
    if work == FLOAT32:
        return add_by_op(op, <const float*>terms, block)
    if work == FLOAT64:
        return add_by_op(op, <const double*>terms, block)
    if work == INT32:
        return add_by_op(op, <const int32_t*>terms, block)
    if work == INT64:
        return add_by_op(op, <const int64_t*>terms, block)
    return add_by_op(op, <const uint64_t*>terms, block)
