"""What a reduction writes: totals that are divided, merged with a target and narrowed."""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    Table,
    address,
    describe,
    is_plain_block,
    load,
    store,
)
from sparsekit._kernels.access.terms cimport head_end, heads_of
from sparsekit._kernels.reduce.reducers cimport (
    MAX,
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
from sparsekit._kernels.runtime.common cimport (
    BLOCK,
    FLOAT32,
    FLOAT64,
    INT64,
    MAX_WIDTH,
    OK,
    Kind,
    intp,
    prefetch_bytes,
    work_size,
    work_t,
)

cnp.import_array()

cdef dict REDUCTIONS = {
    "sum": (SUM, BY_NOTHING),
    "sub": (SUM, BY_NOTHING),
    "mean": (SUM, BY_COUNT),
    "sqrt_n": (SUM, BY_ROOT_OF_COUNT),
    "prod": (PROD, BY_NOTHING),
    "min": (MIN, BY_NOTHING),
    "max": (MAX, BY_NOTHING),
}

cdef enum:
    BATCH_ITEMS = 4 * MAX_WIDTH

cdef enum Action:
    FILL, ABSORB, SQUEEZE, MERGE

cdef struct Operands:
    void* totals
    const void* others
    intp* segments
    intp n, width
    const Table* out  # for MERGE, as are the next two
    Lane lane
    Rows rows


@cython.final
@cython.no_gc
cdef class Results:
    """The array `out` as the destination of a reduction.

    Segment s goes to row `rows[s]`; these must be distinct and valid. With `merge` the totals are
    combined with what `out` holds, and rows that get no term are not touched. `divisors` has a
    column per head and stands in for the counts. `counts`, of float64, receives those. A dry run
    only reports whether the results fit.
    """

    def __cinit__(
        self, cnp.ndarray out not None, str reduction, cnp.ndarray rows=None, bint merge=False,
        cnp.ndarray divisors=None, cnp.ndarray counts=None, bint dry_run=False,
    ):
        cdef ResultsView* sink = &self.view
        self.owners = (out, rows, divisors, counts)
        describe(out, &sink.out)
        assert cnp.PyArray_ISBEHAVED(out)
        sink.op, sink.divide = <tuple>REDUCTIONS[reduction]
        sink.negate = reduction == "sub"
        sink.merge = merge
        sink.dry_run = dry_run
        sink.n_segments = sink.out.n_rows
        if rows is not None:
            assert cnp.PyArray_ISCARRAY_RO(rows) and cnp.PyArray_ITEMSIZE(rows) == sizeof(intp)
            sink.rows = <const intp*>cnp.PyArray_DATA(rows)
            sink.n_segments = len(rows)
        if divisors is not None:
            describe(divisors, &sink.divisors)
            assert sink.divisors.n_rows == sink.out.n_rows
            sink.divide = BY_TABLE
        if counts is not None:
            assert cnp.PyArray_ISCARRAY(counts) and counts.nbytes == 8 * sink.n_segments
            assert not merge
            sink.counts = <double*>cnp.PyArray_DATA(counts)


cdef inline void merge_run(
    op_t* op, char* items, const work_t* totals, intp n, bint is_narrow
) noexcept nogil:
    """Combine totals with items. Other threads may own those that got no term."""
    cdef intp i
    for i in range(n):
        if totals[i] == identity(op, totals):
            continue
        if work_t is double and is_narrow:
            (<float*>items)[i] = step(op, totals[i], <work_t>(<float*>items)[i])
        else:
            (<work_t*>items)[i] = step(op, totals[i], (<work_t*>items)[i])


cdef inline void merge_rows(
    op_t* op, const Table* out, Lane lane, Rows rows, work_t* totals, bint is_narrow
) noexcept nogil:
    cdef char* first = address(out, lane, 0)
    cdef const intp* numbers = rows.numbers
    cdef intp i, width = lane.width, stride = out.row_stride
    if numbers == NULL:
        merge_run(op, first + rows.first * stride, totals, rows.n * width, is_narrow)
    elif width == 1:
        for i in range(rows.n):
            merge_run(op, first + numbers[i] * stride, totals + i, 1, is_narrow)
    else:
        for i in range(rows.n):
            prefetch_bytes(first, numbers[min(i + 8, rows.n - 1)] * stride, stride)
            merge_run(op, first + numbers[i] * stride, totals + i * width, width, is_narrow)


cdef intp act(op_t* op, Action action, work_t* totals, Operands operands) noexcept nogil:
    cdef const work_t* others = <const work_t*>operands.others
    cdef work_t start = identity(op, totals)
    cdef intp i, c, n_kept = 0, width = operands.width
    cdef bint touched
    if action == FILL:
        for i in range(operands.n):
            totals[i] = start
    elif action == ABSORB:
        for i in range(operands.n):
            totals[i] = step(op, totals[i], others[i])
    elif action == MERGE and operands.out.item_size < <intp>sizeof(work_t):
        merge_rows(op, operands.out, operands.lane, operands.rows, totals, True)
    elif action == MERGE:
        merge_rows(op, operands.out, operands.lane, operands.rows, totals, False)
    elif width == 1:
        for i in range(operands.n):
            touched = totals[i] != start
            totals[n_kept] = totals[i]
            operands.segments[n_kept] = operands.segments[i]
            n_kept += touched
    else:
        for i in range(operands.n):
            for c in range(width):
                if totals[i * width + c] != start:
                    break
            else:
                continue
            if n_kept != i:
                for c in range(width):
                    totals[n_kept * width + c] = totals[i * width + c]
                operands.segments[n_kept] = operands.segments[i]
            n_kept += 1
    return n_kept


cdef intp act_on_type(Op op, Action action, work_t* totals, Operands operands) noexcept nogil:
    if op == SUM:
        return act(<Sum*>NULL, action, totals, operands)
    if op == PROD:
        return act(<Prod*>NULL, action, totals, operands)
    if op == MIN:
        return act(<Min*>NULL, action, totals, operands)
    return act(<Max*>NULL, action, totals, operands)


cdef inline Operands operands_of(void* totals, const void* others, intp n, intp width) noexcept nogil:
    return Operands(totals, others, NULL, n, width, NULL, Lane(0, 0, 0), Rows(0, NULL, 0))


cdef intp act_on(Op op, Action action, Kind kind, Operands operands) noexcept nogil:
    """Fill totals with the identity, absorb others, squeeze out untouched rows, or merge them."""
    if kind == FLOAT32:
        return act_on_type(op, action, <float*>operands.totals, operands)
    if kind == FLOAT64:
        return act_on_type(op, action, <double*>operands.totals, operands)
    if kind == INT64:
        return act_on_type(op, action, <int64_t*>operands.totals, operands)
    return act_on_type(op, action, <uint64_t*>operands.totals, operands)


cdef void fill_identity(Op op, Kind kind, void* totals, intp n) noexcept nogil:
    act_on(op, FILL, kind, operands_of(totals, NULL, n, 1))


cdef void absorb(Op op, Kind kind, void* totals, const void* others, intp n) noexcept nogil:
    act_on(op, ABSORB, kind, operands_of(totals, others, n, 1))


cdef inline void negate_as(work_t* values, intp n) noexcept nogil:
    cdef intp i
    for i in range(n):
        values[i] = -values[i]


cdef void negate(Kind kind, void* values, intp n) noexcept nogil:
    if kind == FLOAT32:
        negate_as(<float*>values, n)
    elif kind == FLOAT64:
        negate_as(<double*>values, n)
    else:
        negate_as(<uint64_t*>values, n)


cdef inline floating quotient(floating total, floating divisor) noexcept nogil:
    total /= divisor
    return total if divisor != 0 else 0


cdef void divide(
    const ResultsView* sink, Lane lane, Rows rows, floating* totals, const double* counts
) noexcept nogil:
    cdef double buffer[BATCH_ITEMS]
    cdef const double* divisors = counts
    cdef intp i, h, c, begin, end, head_width = sink.out.width
    cdef floating divisor
    if sink.divide == BY_TABLE:
        head_width //= sink.divisors.width
    cdef Lane heads = heads_of(lane, head_width)
    if sink.divide == BY_TABLE:
        load(&sink.divisors, heads, rows, FLOAT64, buffer)
        divisors = buffer
    elif sink.divide == BY_ROOT_OF_COUNT:
        for i in range(rows.n):
            buffer[i] = sqrt(counts[i])
        divisors = buffer

    if heads.width == lane.width:
        for i in range(rows.n * lane.width):
            totals[i] = quotient(totals[i], <floating>divisors[i])
        return
    for i in range(rows.n):
        begin = i * lane.width
        for h in range(heads.width):
            divisor = <floating>divisors[i * heads.width + h]
            end = i * lane.width + head_end(lane, head_width, heads.column + h)
            for c in range(begin, end):
                totals[c] = quotient(totals[c], divisor)
            begin = end


cdef int emit_batch(
    const ResultsView* sink, Lane lane, Rows rows, Kind kind, void* totals, const double* counts
) noexcept nogil:
    cdef intp numbers[BLOCK]
    cdef uint64_t held[BATCH_ITEMS]
    cdef Table nowhere
    cdef intp i
    if sink.counts and lane.plane == 0 == lane.column:
        memcpy(sink.counts + rows.first, counts, rows.n * sizeof(double))
    # A plain target is merged with where it lies. Any other has its touched rows loaded and stored.
    cdef Kind stored = FLOAT32 if kind == FLOAT64 and sink.out.kind == FLOAT32 else kind
    cdef bint is_in_place = sink.merge and is_plain_block(&sink.out, lane, stored)
    cdef bint squeezes = sink.merge and not is_in_place
    cdef Operands operands = operands_of(totals, NULL, rows.n, lane.width)
    if sink.rows or squeezes:
        for i in range(rows.n):
            numbers[i] = rows.numbers[i] if rows.numbers else rows.first + i
        if squeezes:
            operands.segments = numbers
            rows.n = act_on(sink.op, SQUEEZE, kind, operands)
        if sink.rows:
            for i in range(rows.n):
                numbers[i] = sink.rows[numbers[i]]
        rows.numbers = numbers

    if sink.divide != BY_NOTHING:
        if kind == FLOAT32:
            divide(sink, lane, rows, <float*>totals, counts)
        else:
            divide(sink, lane, rows, <double*>totals, counts)
    if sink.negate:
        negate(kind, totals, rows.n * lane.width)
    if is_in_place:
        operands.out, operands.lane, operands.rows = &sink.out, lane, rows
        return act_on(sink.op, MERGE, kind, operands)
    if sink.merge:
        load(&sink.out, lane, rows, kind, held)
        absorb(sink.op, kind, totals, held, rows.n * lane.width)
    if not sink.dry_run:
        return store(&sink.out, lane, rows, kind, totals)
    nowhere = sink.out
    nowhere.data = <char*>held
    nowhere.row_stride = nowhere.column_stride = nowhere.item_size
    return store(&nowhere, Lane(0, 0, 1), Rows(0, NULL, rows.n * lane.width), kind, totals)


cdef int emit(
    const ResultsView* sink, Lane lane, Rows segments, Kind kind, void* totals, const double* counts
) noexcept nogil:
    """Finish and write the totals of `segments`, which are used up in the process."""
    cdef intp left = segments.n, batch = min(<intp>BLOCK, BATCH_ITEMS // lane.width)
    cdef int status = OK
    while left:
        segments.n = min(batch, left)
        status |= emit_batch(sink, lane, segments, kind, totals, counts)
        left -= segments.n
        segments.first += segments.n
        if segments.numbers:
            segments.numbers += segments.n
        if counts:
            counts += segments.n
        totals = <char*>totals + segments.n * lane.width * work_size(kind)
    return status
