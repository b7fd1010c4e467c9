"""What a reduction writes: totals that are divided, merged with a target and narrowed."""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from sparsekit._kernels.access.floats cimport take_flags
from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    Table,
    address,
    check_fit,
    describe,
    is_plain_block,
    load,
    rows_after,
    store,
)
from sparsekit._kernels.access.terms cimport head_end, heads_of
from sparsekit._kernels.reduce cimport reducers
from sparsekit._kernels.reduce.cells cimport merge_rows, start_rows
from sparsekit._kernels.reduce.reducers cimport Max, Min, Prod, Sum, identity, op_t, step
from sparsekit._kernels.reduce.summary cimport write_summary
from sparsekit._kernels.runtime.common cimport (
    BLOCK,
    DECLINED,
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
from sparsekit._kernels.runtime.pool cimport Task, parallel_for

cnp.import_array()

cdef enum:
    BATCH_ITEMS = 2 * MAX_WIDTH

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


cdef int describe_fold(
    Results* results, cnp.ndarray out, Fold fold, cnp.ndarray divisors
) except -1:
    """`divisors` has a column per head, and stands in for the counts."""
    memset(results, 0, sizeof(Results))
    describe(out, &results.out)
    assert cnp.PyArray_ISBEHAVED(out)
    results.n_segments = results.out.n_rows
    if fold == Fold.SUM or fold == Fold.DIFFERENCE:
        results.op, results.negate = reducers.SUM, fold == Fold.DIFFERENCE
    elif fold == Fold.MEAN or fold == Fold.SQRT_N:
        results.op = reducers.SUM
        results.divide = BY_COUNT if fold == Fold.MEAN else BY_ROOT_OF_COUNT
    elif fold == Fold.PRODUCT:
        results.op = reducers.PROD
    elif fold == Fold.MIN:
        results.op = reducers.MIN
    elif fold == Fold.MAX:
        results.op = reducers.MAX
    else:
        raise ValueError(f"no kernel for the fold {fold}")
    if divisors is not None:
        describe(divisors, &results.divisors)
        assert results.divisors.n_rows == results.out.n_rows
        results.divide = BY_TABLE
    return 0


cdef void describe_summary(Results* results, const SummaryView* summary) noexcept:
    memset(results, 0, sizeof(Results))
    results.summary, results.out = summary, summary.outputs[0].table
    results.n_segments = results.out.n_rows


cdef int redirect(Results* results, cnp.ndarray rows) except -1:
    """Send segment s to row `rows[s]`. These must be distinct and valid."""
    assert cnp.PyArray_ISCARRAY_RO(rows) and cnp.PyArray_ITEMSIZE(rows) == sizeof(intp)
    results.rows, results.n_segments = <const intp*>cnp.PyArray_DATA(rows), len(rows)
    return 0


cdef struct Watched:
    Task task
    void* job
    int flags


cdef int watched_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Watched* watched = <Watched*>context
    take_flags(watched.flags)  # forget whatever ran on this thread before
    cdef int status = watched.task(watched.job, task, worker)
    return status | DECLINED if take_flags(watched.flags) else status


cdef int run_tasks(
    int range_flags, Task task, void* job, intp n_tasks, intp n_workers
) noexcept nogil:
    """Like `parallel_for`, and DECLINED if a task raises one of these floating-point exceptions."""
    cdef Watched watched = Watched(task, job, range_flags)
    if not range_flags:
        return parallel_for(task, job, n_tasks, n_workers)
    return parallel_for(watched_task, &watched, n_tasks, n_workers)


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


cdef inline void merge_into_rows(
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
        merge_into_rows(op, operands.out, operands.lane, operands.rows, totals, True)
    elif action == MERGE:
        merge_into_rows(op, operands.out, operands.lane, operands.rows, totals, False)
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
    if op == reducers.SUM:
        return act(<Sum*>NULL, action, totals, operands)
    if op == reducers.PROD:
        return act(<Prod*>NULL, action, totals, operands)
    if op == reducers.MIN:
        return act(<Min*>NULL, action, totals, operands)
    if op == reducers.MAX:
        return act(<Max*>NULL, action, totals, operands)


cdef inline Operands operands_of(
    void* totals, const void* others, intp n, intp width
) noexcept nogil:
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


cdef void start_totals(
    const Results* results, Kind kind, void* totals, intp n_rows, intp width
) noexcept nogil:
    if results.summary:
        start_rows(&results.summary.cells, <int64_t*>totals, n_rows, width)
    elif results.op == reducers.SUM:
        memset(totals, 0, n_rows * width * work_size(kind))
    else:
        act_on(results.op, FILL, kind, operands_of(totals, NULL, n_rows * width, 1))


cdef void absorb_totals(
    const Results* results, Kind kind, void* totals, const void* others, intp n_rows, intp width
) noexcept nogil:
    if results.summary:
        merge_rows(&results.summary.cells, <int64_t*>totals, <int64_t*>others, n_rows, width)
    else:
        act_on(results.op, ABSORB, kind, operands_of(totals, others, n_rows * width, 1))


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
    const Results* results, Lane lane, Rows rows, floating* totals, const double* counts
) noexcept nogil:
    cdef double buffer[BATCH_ITEMS]
    cdef const double* divisors = counts
    cdef intp i, h, c, begin, end, head_width = results.out.width
    cdef floating divisor
    if results.divide == BY_TABLE:
        head_width //= results.divisors.width
    cdef Lane heads = heads_of(lane, head_width)
    if results.divide == BY_TABLE:
        load(&results.divisors, heads, rows, FLOAT64, buffer)
        divisors = buffer
    elif results.divide == BY_ROOT_OF_COUNT:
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
    const Results* results, Lane lane, Rows rows, Kind kind, void* totals, const double* counts
) noexcept nogil:
    cdef intp numbers[BLOCK]
    cdef uint64_t held[BATCH_ITEMS]
    cdef intp i
    # A plain target is merged with where it lies. Any other has its touched rows loaded and stored.
    cdef Kind stored = FLOAT32 if kind == FLOAT64 and results.out.kind == FLOAT32 else kind
    cdef bint is_in_place = (
        results.merge and not results.dry_run and is_plain_block(&results.out, lane, stored)
    )
    cdef bint squeezes = results.merge and not (is_in_place or results.summary)
    cdef Operands operands = operands_of(totals, NULL, rows.n, lane.width)
    if results.rows or squeezes:
        for i in range(rows.n):
            numbers[i] = rows.numbers[i] if rows.numbers else rows.first + i
        if squeezes:
            operands.segments = numbers
            rows.n = act_on(results.op, SQUEEZE, kind, operands)
        if results.rows:
            for i in range(rows.n):
                numbers[i] = results.rows[numbers[i]]
        rows.numbers = numbers
    if results.summary:
        return write_summary(
            results.summary, lane, rows, <int64_t*>totals, results.merge, results.dry_run
        )

    if results.divide != BY_NOTHING:
        if kind == FLOAT32:
            divide(results, lane, rows, <float*>totals, counts)
        else:
            divide(results, lane, rows, <double*>totals, counts)
    if results.negate:
        negate(kind, totals, rows.n * lane.width)
    if is_in_place:
        operands.out, operands.lane, operands.rows = &results.out, lane, rows
        return act_on(results.op, MERGE, kind, operands)
    if results.merge:
        load(&results.out, lane, rows, kind, held)
        absorb_totals(results, kind, totals, held, rows.n, lane.width)
    if results.dry_run:
        return check_fit(&results.out, kind, totals, rows.n * lane.width)
    return store(&results.out, lane, rows, kind, totals)


cdef int emit(
    const Results* results, Lane lane, Rows segments, Kind kind, void* totals, const double* counts
) noexcept nogil:
    """Finish and write the totals of `segments`, which are used up in the process."""
    cdef intp left = segments.n, batch = min(<intp>BLOCK, BATCH_ITEMS // lane.width)
    cdef int status = OK
    while left:
        segments.n = min(batch, left)
        status |= emit_batch(results, lane, segments, kind, totals, counts)
        left -= segments.n
        segments = rows_after(segments)
        if counts:
            counts += segments.n
        totals = <char*>totals + segments.n * bytes_per_row(results, kind, lane.width)
    return status
