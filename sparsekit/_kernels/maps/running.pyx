"""Running sums, products and extremes within segments, in the order of the terms.

Each piece of the input first finds its own totals. Those of the pieces before it are its carry,
and a result is the carry combined with the total so far within the piece. So results follow on
from each other exactly, even where a piece ends.
"""

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport INT64_MIN, int64_t, uint64_t
from libc.string cimport memset

from sparsekit._kernels.access.floats cimport FE_OVERFLOW, FE_UNDERFLOW, take_flags
from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys, load_keys
from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    Table,
    address,
    count_lanes,
    describe,
    is_plain_block,
    lane_at,
    store,
    view_or_load,
)
from sparsekit._kernels.access.terms cimport Stage, Terms, TermsView, block_length, follow_terms
from sparsekit._kernels.reduce.reducers cimport Max, Min, Prod, Sum, identity, step
from sparsekit._kernels.reduce.states cimport ComplexProduct, is_missing, value_t
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    DECLINED,
    FLOAT64,
    GRAIN,
    INT64,
    MAX_WIDTH,
    OK,
    ceil_div,
    intp,
    share,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for
from sparsekit._kernels.runtime.scratch cimport desk
from sparsekit._kernels.runtime.streams cimport CHUNK, follow, prefetch_chunk

cnp.import_array()

cpdef enum Running:
    SUM, PRODUCT, COMPLEX_PRODUCT, PRODUCT_BEFORE, MIN, MAX

ctypedef struct ProductBefore:
    char unused

ctypedef fused runner_t:
    Sum
    Prod
    ComplexProduct
    ProductBefore
    Min
    Max

cdef enum Phase:
    TOTAL, CARRY, WRITE

cdef struct Job:
    const TermsView* terms
    const IndexView* keys
    Table out
    Running running
    bint skips, has_nat
    intp n_pieces, n_stretches
    Phase phase
    Slots carries  # per lane and piece
    Slots totals  # per worker


cdef inline value_t neutral(runner_t* op, const value_t* like, intp column) noexcept nogil:
    if runner_t is not ComplexProduct and runner_t is not ProductBefore:
        return identity(op, like)
    else:
        return 0 if runner_t is ComplexProduct and column & 1 else 1


cdef inline void combine(
    runner_t* op, const value_t* earlier, const value_t* later, value_t* out
) noexcept nogil:
    if runner_t is not ComplexProduct and runner_t is not ProductBefore:
        out[0] = step(op, earlier[0], later[0])
    elif runner_t is ComplexProduct:
        out[0], out[1] = (
            earlier[0] * later[0] - earlier[1] * later[1],
            earlier[0] * later[1] + earlier[1] * later[0],
        )
    else:
        out[0] = earlier[0] * later[0]


cdef inline void run_rows(
    runner_t* op, const value_t* terms, const intp* ids, intp n, intp width, value_t* totals,
    bint carries, value_t* out,
) noexcept nogil:
    """Without `out` only the totals are wanted. With `carries`, each row's carry follows it."""
    cdef intp i, c, n_parts = 2 if runner_t is ComplexProduct else 1
    cdef value_t* row
    cdef value_t* result
    cdef value_t before
    for i in range(n):
        row, result = totals + ids[i] * (width << carries), out + i * width
        for c in range(width // n_parts):
            before = row[c]
            combine(op, row + c * n_parts, terms + c * n_parts, row + c * n_parts)
            if runner_t is ProductBefore and out:
                result[c] = before
        for c in range(width if out and runner_t is not ProductBefore and not carries else 0):
            result[c] = row[c]
        for c in range(width // n_parts if carries else 0):
            combine(
                op, row + width + c * n_parts,
                (result if runner_t is ProductBefore else row) + c * n_parts, result + c * n_parts,
            )
        terms += width


cdef inline void run_runs(
    runner_t* op, const value_t* terms, const intp* ids, intp n, value_t* totals, bint carries,
    value_t* out,
) noexcept nogil:
    """Keep a single column's total in a register for as long as the id stays."""
    cdef intp i = 0, first_row = 0, segment
    cdef value_t total[2]
    while i < n:
        segment = ids[i]
        total[0], total[1] = totals[segment << carries], totals[(segment << carries) + carries]
        while i < n and ids[i] == segment:
            run_rows(op, terms + i, &first_row, 1, 1, &total[0], carries, out + i if out else out)
            i += 1
        totals[segment << carries] = total[0]


cdef inline void run_column(
    runner_t* op, const value_t* terms, const intp* ids, Rows rows, value_t* totals, bint carries,
    value_t* out, const Stage* stage,
) noexcept nogil:
    cdef intp n, at = 0
    while at < rows.n:
        n = min(<intp>CHUNK, rows.n - at)
        prefetch_chunk(&stage.streams, rows.first + rows.n + at)
        if n > 8 and ids[at] == ids[at + 4] and ids[at + n - 1] == ids[at + n - 4]:
            run_runs(op, terms + at, ids + at, n, totals, carries, out + at if out else out)
        else:
            run_rows(op, terms + at, ids + at, n, 1, totals, carries, out + at if out else out)
        at += n


cdef inline void run_block(
    runner_t* op, const value_t* terms, const intp* ids, Rows rows, intp width, value_t* totals,
    bint carries, value_t* out, const Stage* stage,
) noexcept nogil:
    """Hand on as many constants as there are, so that a single column gets lean loops."""
    if width > 1 or runner_t is ComplexProduct:
        run_rows(op, terms, ids, rows.n, width, totals, carries, out)
    elif out == NULL:
        run_column(op, terms, ids, rows, totals, False, <value_t*>NULL, stage)
    elif carries:
        run_column(op, terms, ids, rows, totals, True, out, stage)
    else:
        run_column(op, terms, ids, rows, totals, False, out, stage)


cdef int run_piece(
    runner_t* op, const Job* job, intp task, value_t* totals, const value_t* carries
) noexcept nogil:
    cdef Stage* stage = <Stage*>desk()
    cdef const Table* data = &job.terms.data
    cdef Lane lane = lane_at(data, task // job.n_pieces)
    cdef bint has_carries = carries != NULL
    cdef intp i, row, n_items, width = lane.width, piece = task % job.n_pieces
    cdef intp stop = share(data.n_rows, piece + 1, job.n_pieces)
    cdef intp ids[BLOCK]
    cdef Rows rows = Rows(share(data.n_rows, piece, job.n_pieces), NULL, 0)
    cdef const value_t* given
    cdef const value_t* taken
    cdef value_t* terms = <value_t*>stage.extra
    cdef value_t* out = NULL
    cdef value_t absent = <value_t>NAN if value_t is double else <value_t>INT64_MIN
    cdef int64_t has_nat = -<int64_t>job.has_nat
    cdef bint writes_in_place = is_plain_block(&job.out, lane, job.terms.work) and not job.skips
    cdef int status = OK
    follow_terms(&stage.streams, job.terms, lane)
    follow_keys(&stage.streams, job.keys)
    if job.phase == WRITE:
        follow(&stage.streams, address(&job.out, lane, 0), job.out.row_stride)
    for row in range(job.keys.size + 1):
        for i in range(width):
            totals[row * (width << has_carries) + i] = neutral(op, totals, i)
            if has_carries:
                totals[(2 * row + 1) * width + i] = carries[row * width + i]
    while rows.first < stop:
        rows.n = min(block_length(width, job.terms.work), stop - rows.first)
        n_items = rows.n * width
        if load_keys(job.keys, rows.first, rows.n, job.keys.size, ids):
            return BAD_INDEX
        given = <const value_t*>view_or_load(data, lane, rows, job.terms.work, stage.values)
        for i in range(n_items if job.skips else 0):
            terms[i] = neutral(op, given, i) if is_missing(given[i], has_nat) else given[i]
        if job.phase == WRITE:
            out = <value_t*>address(&job.out, lane, rows.first) if writes_in_place else terms
        taken = <const value_t*>terms if job.skips else given
        run_block(op, taken, ids, rows, width, totals, has_carries, out, stage)
        if out:
            for i in range(n_items if job.skips else 0):
                out[i] = absent if is_missing(given[i], has_nat) else out[i]
            for i in range(rows.n if job.keys.drop else 0):
                if ids[i] == job.keys.size:
                    memset(out + i * width, 0, width * sizeof(value_t))
            if not writes_in_place:
                status |= store(&job.out, lane, rows, job.terms.work, out)
        rows.first += rows.n
    return status


cdef void carry_stretch(runner_t* op, const Job* job, intp task, value_t* like) noexcept nogil:
    """Turn each piece's totals into those of all pieces up to it, for a stretch of the cells."""
    cdef intp number = task // job.n_stretches, piece, i
    cdef intp n_parts = 2 if runner_t is ComplexProduct else 1
    cdef intp n = (job.keys.size + 1) * lane_at(&job.terms.data, number).width // n_parts
    cdef intp start = share(n, task % job.n_stretches, job.n_stretches)
    cdef intp stop = share(n, task % job.n_stretches + 1, job.n_stretches)
    cdef value_t* earlier
    cdef value_t* later
    for piece in range(number * job.n_pieces + 1, (number + 1) * job.n_pieces - 1):
        earlier, later = <value_t*>slot(
            &job.carries, piece - 1
        ), <value_t*>slot(&job.carries, piece)
        for i in range(start, stop):
            combine(op, earlier + i * n_parts, later + i * n_parts, later + i * n_parts)


cdef int run_phase(runner_t* op, const Job* job, intp task, value_t* totals) noexcept nogil:
    cdef intp piece = task % job.n_pieces
    cdef value_t* carries = NULL
    if job.phase == CARRY:
        carry_stretch(op, job, task, totals)
        return OK
    if job.phase == TOTAL and piece == job.n_pieces - 1:
        return OK
    if job.phase == TOTAL:
        totals = <value_t*>slot(&job.carries, task)
    elif piece:
        carries = <value_t*>slot(&job.carries, task - 1)
    return run_piece(op, job, task, totals, carries)


cdef int run_as(const Job* job, intp task, value_t* totals) noexcept nogil:
    if job.running == Running.SUM:
        return run_phase(<Sum*>NULL, job, task, totals)
    if job.running == Running.PRODUCT:
        return run_phase(<Prod*>NULL, job, task, totals)
    if job.running == Running.MIN:
        return run_phase(<Min*>NULL, job, task, totals)
    if job.running == Running.MAX:
        return run_phase(<Max*>NULL, job, task, totals)
    if value_t is double:
        if job.running == Running.COMPLEX_PRODUCT:
            return run_phase(<ComplexProduct*>NULL, job, task, totals)
        if job.running == Running.PRODUCT_BEFORE:
            return run_phase(<ProductBefore*>NULL, job, task, totals)
    return DECLINED


cdef int running_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef char* totals = slot(&job.totals, worker)
    cdef int status
    if job.terms.work == INT64:
        return run_as(job, task, <int64_t*>totals)
    if job.terms.work != FLOAT64:
        return run_as(job, task, <uint64_t*>totals)
    if job.n_pieces == 1:
        return run_as(job, task, <double*>totals)
    take_flags(FE_OVERFLOW | FE_UNDERFLOW)  # forget whatever ran on this thread before
    status = run_as(job, task, <double*>totals)
    return status | DECLINED if take_flags(FE_OVERFLOW | FE_UNDERFLOW) else status


def evaluate(
    Terms terms not None, Index index not None, cnp.ndarray out not None, Running running,
    intp n_pieces, bint skips, bint has_nat,
):
    """Write each term's running result to `out`, and return a status. Dropped terms give 0.

    Several pieces are declined if floats leave their range, which then depends on the order.
    """
    cdef Job job
    job.terms, job.keys, job.running = &terms.view, &index.view, running
    job.n_pieces, job.skips, job.has_nat = n_pieces, skips, has_nat
    describe(out, &job.out)
    cdef const Table* data = &terms.view.data
    cdef intp n = data.n_rows, n_lanes = count_lanes(data), n_tasks = n_lanes * n_pieces
    cdef intp n_cells = (job.keys.size + 1) * min(data.width, <intp>MAX_WIDTH)
    assert cnp.PyArray_ISBEHAVED(out) and n_lanes and job.keys.length == n
    assert (job.out.n_planes, job.out.n_rows, job.out.width) == (data.n_planes, n, data.width)
    cdef intp n_workers = workers_for(min(n * (data.width + 1) * data.n_planes // GRAIN, n_tasks))
    cdef int status = OK
    _totals = allocate_slots(&job.totals, n_workers, 8 * n_cells << (n_pieces > 1))
    if n_pieces > 1:
        _carries = allocate_slots(&job.carries, n_tasks, 8 * n_cells)
    job.n_stretches = ceil_div(n_cells * n_pieces, GRAIN)
    with nogil:
        if n_pieces > 1:
            job.phase = TOTAL
            status = parallel_for(running_task, &job, n_tasks, n_workers)
        if n_pieces > 2 and status == OK:
            job.phase = CARRY
            status = parallel_for(running_task, &job, n_lanes * job.n_stretches, n_workers)
        if status == OK:
            job.phase = WRITE
            status = parallel_for(running_task, &job, n_tasks, n_workers)
    return status
