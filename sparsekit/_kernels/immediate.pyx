"""Apply terms straight to a target, one after another: `target[key] op= term`.

Each thread reads all keys and applies those in its own range of rows, so every cell gets its terms
in their order. That is as accurate as any other way, except for float32 sums, which are declined if
a cell has many terms or a partial sum could overflow.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memset

from sparsekit._kernels.common cimport (
    BAD_INDEX,
    BLOCK,
    CACHED_BYTES,
    DECLINED,
    FLOAT32,
    GRAIN,
    MAX_WIDTH,
    OK,
    Kind,
    bit_length,
    ceil_div,
    intp,
    keep_within,
    scrambled,
    share,
    work_size,
)
from sparsekit._kernels.index cimport Index, Keys, load_keys
from sparsekit._kernels.pool cimport Slots, allocate_slots, parallel_for, workers_for
from sparsekit._kernels.reducers cimport SUM
from sparsekit._kernels.results cimport Results, Sink, fill_identity, negate
from sparsekit._kernels.tables cimport (
    Lane,
    Rows,
    Table,
    has_plain_rows,
    is_plain_block,
    load,
    view_or_load,
)
from sparsekit._kernels.terms cimport ROWS_AHEAD, Stage, Terms, block_length
from sparsekit._kernels.totals cimport Block, add_block

cnp.import_array()

cdef enum:
    MAX_REPEATS = 60  # roundings in float32 that keep the error below 4e-6
    HUGE_BITS = (127 + 102) << 23  # a smaller float32 cannot carry a finite one to infinity

cdef struct Job:
    const Table* data
    const Keys* keys
    const Sink* sink
    intp* rows  # the checked keys, and -1 for dropped ones
    uint8_t* counts  # by a hash of the key, so never too low
    int count_bits
    intp n_ranges


cdef int check_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef intp start = task * GRAIN, n = min(<intp>GRAIN, job.keys.length - start)
    return load_keys(job.keys, start, n, -1, job.rows + start)


cdef int check_and_count(const Job* job) noexcept nogil:
    cdef uint8_t* counts = job.counts
    cdef const intp* rows = job.rows
    cdef intp i, n, start = 0
    cdef uint64_t at
    memset(counts, 0, <intp>1 << job.count_bits)
    while start < job.keys.length:
        n = min(<intp>BLOCK, job.keys.length - start)
        if load_keys(job.keys, start, n, -1, job.rows + start):
            return BAD_INDEX
        for i in range(start, start + n):
            at = scrambled(rows[i], job.count_bits)
            if counts[at] == MAX_REPEATS:
                return DECLINED
            counts[at] += rows[i] >= 0
        start += n
    return OK


cdef int measure_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Stage stage
    cdef Lane lane = Lane(0, 0, job.data.width)
    cdef intp i, n, start = share(job.keys.length, task, job.n_ranges)
    cdef intp stop = share(job.keys.length, task + 1, job.n_ranges)
    cdef const int32_t* bits
    cdef int32_t largest = 0
    while start < stop:
        n = min(block_length(lane.width, FLOAT32), stop - start)
        bits = <int32_t*>view_or_load(job.data, lane, Rows(start, NULL, n), FLOAT32, stage.values)
        for i in range(n * lane.width):
            largest = max(largest, bits[i] & 0x7FFFFFFF)
        start += n
    return DECLINED if largest >= HUGE_BITS else OK


cdef int apply_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Sink* sink = job.sink
    cdef Kind work = sink.out.kind
    cdef Lane lane = Lane(0, 0, job.data.width)
    cdef Stage stage
    cdef intp ids[BLOCK]
    cdef intp i, n, n_mine, row, start = 0, low = share(job.keys.size, task, job.n_ranges)
    cdef uint64_t span = share(job.keys.size, task + 1, job.n_ranges) - low
    cdef bint is_pointed_at = lane.width > 1 and has_plain_rows(job.data, work) and not sink.negate
    cdef intp capacity = BLOCK if is_pointed_at else block_length(lane.width, work)
    cdef const char* terms = NULL
    cdef Rows mine
    cdef Block block
    memset(&block, 0, sizeof(Block))
    block.totals, block.width, block.n_valid = sink.out.data, lane.width, job.keys.size
    block.id_size, block.is_narrow, block.upcoming = 8, True, <uintptr_t>stage.values
    block.prefetches = job.keys.size * sink.out.row_stride > CACHED_BYTES
    if not sink.merge:
        fill_identity(sink.op, work, sink.out.data + low * sink.out.row_stride, span * lane.width)
    while start < job.keys.length:
        n = min(capacity, job.keys.length - start)
        mine, block.ids = Rows(start, NULL, n), job.rows + start
        if job.n_ranges > 1 or job.keys.drop:
            n_mine = keep_within(job.rows + start, n, low, span, start, ids, stage.numbers)
            mine, block.ids = Rows(0, &stage.numbers[0], n_mine), ids
        block.n = mine.n
        if is_pointed_at:
            block.pointers = stage.pointers
            for i in range(mine.n):
                row = mine.numbers[i] if mine.numbers else start + i
                stage.pointers[i] = job.data.data + row * job.data.row_stride
            for i in range(ROWS_AHEAD):
                row = min(start + n + i, job.keys.length - 1)
                stage.pointers[mine.n + i] = job.data.data + row * job.data.row_stride
        elif sink.negate:
            load(job.data, lane, mine, work, stage.values)
            negate(work, stage.values, mine.n * lane.width)
            terms = <char*>stage.values
        else:
            terms = view_or_load(job.data, lane, mine, work, stage.values)
        add_block(sink.op, work, terms, block)
        start += n
    return OK


def reduce(Terms terms not None, Index index not None, Results results not None):
    """Reduce plain terms into a C array of their work type. Any status but 0 writes nothing."""
    cdef Job job
    job.data, job.keys, job.sink = &terms.source.data, &index.keys, &results.sink
    cdef intp n = job.keys.length, width = job.data.width
    cdef Kind work = terms.source.work
    assert n == job.data.n_rows and job.keys.size == job.sink.out.n_rows
    assert width == job.sink.out.width <= MAX_WIDTH and job.data.n_planes == 1
    assert job.keys.size == 1 or is_plain_block(&job.sink.out, Lane(0, 0, width), work)
    assert has_plain_rows(&job.sink.out, work)
    cdef bint may_decline = work == FLOAT32 and job.sink.op == SUM
    cdef Slots scratch
    job.count_bits = bit_length(min(n // 2, 8 * job.keys.size) | 255)
    _scratch = allocate_slots(&scratch, 1, n * sizeof(intp) + (<intp>may_decline << job.count_bits))
    job.rows, job.counts = <intp*>scratch.data, <uint8_t*>scratch.data + n * sizeof(intp)
    # Reading the keys is not shared, so threads gain only on what it costs to reach the rows.
    cdef intp cost = width * work_size(work) // 8
    if job.keys.size * job.sink.out.row_stride > 2 * CACHED_BYTES:
        cost += 8
    job.n_ranges = workers_for(min(2 * cost, n * cost // GRAIN))
    if not job.sink.merge:
        job.n_ranges = max(job.n_ranges, workers_for(job.keys.size * width // (4 * GRAIN)))
    cdef int status
    with nogil:
        if may_decline:
            status = check_and_count(&job)
            status = status or parallel_for(measure_task, &job, job.n_ranges, job.n_ranges)
        else:
            status = parallel_for(check_task, &job, ceil_div(n, GRAIN), job.n_ranges)
        if status == OK:
            parallel_for(apply_task, &job, job.n_ranges, job.n_ranges)
    return status
