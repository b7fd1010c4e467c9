"""Apply terms straight to a target, one after another: `target[key] op= term`.

Every cell gets its terms in their order. That is as accurate as any other way, except for 32-bit
sums. float32 ones are declined if a cell has many terms or a partial sum could overflow. int32 ones
are undone and declined if a partial sum did.
"""

from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memset

from sparsekit._kernels.access.claims cimport DISTINCT, UNSORTED, Claim, Owners, advance, claim_rows
from sparsekit._kernels.access.floats cimport is_huge
from sparsekit._kernels.access.index cimport IndexView, follow_keys, load_keys
from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    Table,
    has_plain_rows,
    is_plain_block,
    load,
    view_or_load,
)
from sparsekit._kernels.access.terms cimport (
    ROWS_AHEAD,
    Stage,
    TermsView,
    block_length,
    follow_terms,
)
from sparsekit._kernels.reduce.reducers cimport SUM
from sparsekit._kernels.reduce.results cimport Results, negate, start_totals
from sparsekit._kernels.reduce.totals cimport BYTES_AHEAD, Block, add_block
from sparsekit._kernels.runtime.common cimport (
    BLOCK,
    CACHE_LINE,
    CACHED_BYTES,
    DECLINED,
    FLOAT32,
    GRAIN,
    INT32,
    L1_BYTES,
    MAX_WIDTH,
    OK,
    OVERFLOW,
    Kind,
    bit_length,
    ceil_div,
    intp,
    sk_atomic_load,
    sk_atomic_or,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, workers_for
from sparsekit._kernels.runtime.scratch cimport desk

cdef enum:
    MAX_REPEATS = 60  # roundings in float32 that keep the error below 4e-6

cdef struct Job:
    const TermsView* terms
    const IndexView* keys
    Owners owners
    const Results* results
    bint negates
    uint8_t* counts  # by `key >> count_shift`, so never too low
    int count_shift
    intp n_counters  # tasks
    intp piece_length  # of the terms that one task measures
    intp verdict


cdef int find_long_run(const IndexView* keys, intp start, intp stop) noexcept nogil:
    cdef intp buffer[MAX_REPEATS + BLOCK]
    cdef intp i, n
    cdef bint is_long = False
    while start < stop and not is_long:
        n = min(BLOCK + MAX_REPEATS, keys.length - start)
        load_keys(keys, start, n, -1, buffer)
        for i in range(MAX_REPEATS, n):
            is_long |= (buffer[i] == buffer[i - MAX_REPEATS]) & (buffer[i] >= 0)
        start += BLOCK
    return DECLINED if is_long else OK


cdef int count_repeats(const Job* job, intp task) noexcept nogil:
    cdef Owners owners = Owners(job.keys, job.owners.shift, NULL, job.n_counters)
    cdef uint8_t* counts = job.counts
    cdef intp i, at, shift = job.count_shift
    cdef Claim claim
    claim_rows(&claim, &owners, task)
    if counts == NULL:
        return find_long_run(job.keys, claim.unread, claim.stop)
    while advance(&claim, BLOCK) == OK and claim.n:
        for i in range(claim.n):
            at = claim.rows[i] >> shift
            if counts[at] == MAX_REPEATS:
                return DECLINED
            counts[at] += 1
    return OK


cdef int measure_terms(const Table* data, intp start, intp stop) noexcept nogil:
    cdef Stage* stage = <Stage*>desk()
    cdef Lane lane = Lane(0, 0, data.width)
    cdef Rows rows = Rows(start, NULL, 0)
    while rows.first < stop:
        rows.n = min(block_length(lane.width, FLOAT32), stop - rows.first)
        values = <const float*>view_or_load(data, lane, rows, FLOAT32, stage.values)
        if is_huge(values, rows.n * lane.width):
            return DECLINED
        rows.first += rows.n
    return OK


cdef int screen_task(void* context, intp task, intp worker) noexcept nogil:
    """The first tasks count the repeats, while the others look for huge terms."""
    cdef Job* job = <Job*>context
    cdef intp start = (task - job.n_counters) * job.piece_length
    cdef intp stop = min(start + job.piece_length, job.terms.length)
    if not sk_atomic_load(&job.verdict):
        sk_atomic_or(
            &job.verdict,
            count_repeats(job, task) if start < 0 else measure_terms(&job.terms.data, start, stop),
        )
    return OK


cdef int fill_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Results* results = (<Job*>context).results
    cdef const Table* out = &results.out
    cdef intp start = task * GRAIN, n = min(<intp>GRAIN, out.n_rows * out.width - start)
    cdef Kind kind = FLOAT32 if out.kind == INT32 else out.kind  # int32 only sums, from zero bits
    start_totals(results, kind, out.data + start * out.item_size, n, 1)
    return OK


cdef int stage_terms(const Job* job, Rows rows, void* staged) noexcept nogil:
    """Load terms as the type of the target, and return whether any did not fit it."""
    cdef Lane lane = Lane(0, 0, job.terms.data.width)
    cdef intp i, n = rows.n * lane.width
    cdef int64_t value, misfits = 0
    load(&job.terms.data, lane, rows, job.terms.work, staged)
    if job.negates:
        negate(job.terms.work, staged, n)
    for i in range(n if job.results.out.kind == INT32 else 0):
        value = (<int64_t*>staged)[i]
        (<int32_t*>staged)[i] = <int32_t>value
        misfits |= <uint64_t>(value - INT32_MIN) >> 32
    return OVERFLOW if misfits else OK


cdef int apply_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Table* data = &job.terms.data
    cdef const Table* out = &job.results.out
    cdef Lane lane = Lane(0, 0, data.width)
    cdef Stage* stage = <Stage*>desk()
    cdef Claim claim
    claim_rows(&claim, &job.owners, task)
    cdef bint is_plain = has_plain_rows(data, out.kind) and not job.negates
    cdef bint is_viewed = is_plain and is_plain_block(data, lane, out.kind) and not claim.filters
    cdef bint is_pointed_at = is_plain and lane.width > 1 and not is_viewed
    cdef intp i, row, capacity = block_length(1 if is_pointed_at else lane.width, job.terms.work)
    cdef const char* staged = <char*>stage.values
    cdef const intp* positions = &claim.positions[0] if claim.filters else <intp*>NULL
    cdef int status = OK
    cdef Block block
    memset(&block, 0, sizeof(Block))
    block.totals, block.width, block.n_valid = out.data, lane.width, job.keys.size
    block.ids, block.id_size, block.ids_go_on = claim.rows, 8, True
    block.is_narrow, block.upcoming = True, <uintptr_t>staged
    block.prefetches = out.n_rows * out.row_stride > CACHED_BYTES * (1 if lane.width > 1 else 4)
    if job.owners.shift == 0 and job.keys.length * CACHE_LINE > out.n_rows * out.row_stride:
        block.prefetches = False  # they hit most lines, in sequence
    if out.n_rows * out.row_stride > L1_BYTES and not claim.filters:
        follow_terms(&stage.streams, job.terms, lane)
        follow_keys(&stage.streams, job.keys)
        block.streams = &stage.streams
    while advance(&claim, capacity) == OK and claim.n:
        block.first, block.n = claim.first, claim.n
        if is_viewed:
            staged = data.data + claim.first * data.row_stride
            block.upcoming, block.upcoming_stride = <uintptr_t>staged + BYTES_AHEAD, data.row_stride
        elif is_pointed_at:
            block.pointers = stage.pointers
            for i in range(claim.n + ROWS_AHEAD):
                row = positions[i] if positions else claim.first + i
                stage.pointers[i] = <char*>(<uintptr_t>data.data + row * data.row_stride)
        else:
            status |= stage_terms(job, Rows(claim.first, positions, claim.n), stage.values)
        status |= add_block(job.results.op, out.kind, staged, block)
    return status


cdef int reduce(const TermsView* terms, Owners owners, const Results* results) except -1:
    """Reduce plain terms into a C array of their work type or of int32, and return a status.

    The keys must be valid and private. A merge that is declined leaves the array as it was.
    """
    cdef Job job
    job.terms, job.keys, job.owners, job.results = terms, owners.keys, owners, results
    cdef const Table* out = &job.results.out
    cdef intp n = terms.length, width = out.width
    assert n == (owners.order.size if owners.order else job.keys.length)
    assert job.keys.size == out.n_rows
    assert width == job.terms.data.width <= MAX_WIDTH and job.terms.data.n_planes == 1
    assert out.n_rows == 1 or is_plain_block(out, Lane(0, 0, width), out.kind)
    assert has_plain_rows(out, out.kind)
    if out.kind != job.terms.work:
        assert out.kind == INT32 and (job.results.merge or job.results.op == SUM)
    job.negates, job.verdict = results.negate, OK
    job.piece_length = ceil_div(GRAIN, width)
    cdef intp n_screens = 0, n_fills = 0 if job.results.merge else ceil_div(
        out.n_rows * width, GRAIN
    )
    cdef intp n_counts
    cdef Slots scratch
    if out.kind == FLOAT32 and job.results.op == SUM and owners.shift != DISTINCT:
        job.n_counters = 1 if owners.shift == UNSORTED else owners.n
        n_screens = job.n_counters + ceil_div(n, job.piece_length)
        job.counts = NULL
        if owners.shift != 0 or owners.order:
            job.count_shift = max(0, bit_length(job.keys.size) - bit_length(n // 2 | 1023))
            assert owners.shift == UNSORTED or job.count_shift <= owners.shift
            n_counts = (job.keys.size >> job.count_shift) + 1
            _scratch = allocate_slots(&scratch, 1, n_counts)
            job.counts = <uint8_t*>memset(scratch.data, 0, n_counts)
    cdef intp n_workers = workers_for(max(owners.n, (n_screens + n_fills) // 4))
    with nogil:
        parallel_for(screen_task, &job, n_screens, n_workers)
        if job.verdict == OK:
            parallel_for(fill_task, &job, n_fills, n_workers)
            if parallel_for(apply_task, &job, owners.n, n_workers):
                job.negates, job.verdict = not job.negates, DECLINED
                parallel_for(apply_task, &job, owners.n, n_workers)
    return job.verdict
