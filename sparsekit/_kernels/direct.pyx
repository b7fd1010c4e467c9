"""Reduce without grouping: `totals[id] op= term`, into wide totals that fit the cache.

Either every piece of the input has private totals for all segments, which are then merged in a
fixed order, or the input was partitioned and each bucket has totals for its own segments.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.common cimport (
    BAD_INDEX,
    BLOCK,
    CACHED_BYTES,
    FLOAT32,
    FLOAT64,
    GRAIN,
    INT64,
    MAX_WIDTH,
    OK,
    Kind,
    bit_length,
    ceil_div,
    intp,
    prefetch_bytes,
    share,
    sk_prefetch,
    work_size,
    work_t,
)
from sparsekit._kernels.index cimport Index, Keys, id_t, load_keys, plain_ids
from sparsekit._kernels.partition cimport Buckets, Partition, Run, find_run, keys_in, next_run
from sparsekit._kernels.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for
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
    op_t,
    step,
    total_kind,
)
from sparsekit._kernels.results cimport Results, Sink, absorb, emit, fill_identity, needs_counts
from sparsekit._kernels.tables cimport Lane, Rows, Table, count_lanes, is_plain_block, lane_at
from sparsekit._kernels.terms cimport (
    IDENTITY,
    ROWS_AHEAD,
    Source,
    Stage,
    Terms,
    block_length,
    is_read_in_place,
    stage_block,
    stage_pointers,
    stage_weights,
)

cnp.import_array()

cdef enum:
    MAX_PIECES = 64
    TERMS_PER_TOTAL = 32  # in a piece, so that clearing and merging its totals costs little
    N_COPIES = 4
    MAX_COPIED_TOTALS = 64
    BYTES_AHEAD = 2048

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

cdef struct Job:
    const Source* source
    const Keys* keys
    const Sink* sink
    const Buckets* buckets
    Kind kind  # of the totals
    intp n_rows  # of totals: the segments, and one more for dropped terms
    intp n_copies  # of those rows, used in turn so that a repeated id does not wait for itself
    intp n_pieces
    intp merge_length
    intp counts_offset  # in a slot; 0 if nothing is counted
    Slots totals

cdef struct Block:
    char* totals
    double* counts  # may be NULL
    const void* ids
    intp id_size  # 4 is for a single column only
    intp n, width
    uint64_t n_valid
    bint prefetches
    const char** pointers  # NULL, or where the rows are if they are not in sequence
    const char* weights  # NULL, or one for each of those rows


cdef inline void add_term(op_t* op, char* totals, intp at, work_t term) noexcept nogil:
    if work_t is float and op_t is Sum:
        (<double*>totals)[at] += term
    else:
        (<work_t*>totals)[at] = step(op, (<work_t*>totals)[at], term)


cdef int add_items(op_t* op, const id_t* ids, const work_t* terms, Block block) noexcept nogil:
    """Add a single column. The ids may be the caller's own, so each is checked as it is used."""
    cdef uint64_t row
    cdef intp i
    if block.counts:
        for i in range(block.n):
            row = <int64_t>ids[i]
            if row >= block.n_valid:
                return BAD_INDEX
            add_term(op, block.totals, row, terms[i])
            block.counts[row] += 1
    else:
        for i in range(block.n):
            row = <int64_t>ids[i]
            if row >= block.n_valid:
                return BAD_INDEX
            add_term(op, block.totals, row, terms[i])
    return OK


cdef inline void add_tile(
    op_t* op, tile_t* tile, char* totals, intp at, const work_t* terms, work_t weight
) noexcept nogil:
    cdef work_t held[16]
    cdef intp c
    for c in range(<intp>sizeof(tile_t)):  # read first, or the compiler must assume an overlap
        held[c] = terms[c] * weight if op_t is Sum else terms[c]
    for c in range(<intp>sizeof(tile_t)):
        add_term(op, totals, at + c, held[c])


cdef void add_rows(op_t* op, width_t* columns, const work_t* terms, Block block) noexcept nogil:
    cdef const intp* ids = <const intp*>block.ids
    cdef intp i, c, row, width = block.width if width_t is AnyColumns else <intp>sizeof(width_t)
    cdef intp row_bytes = width * (8 if op_t is Sum else sizeof(work_t))
    cdef work_t weight = 1
    cdef uintptr_t ahead
    for i in range(block.n):
        if block.prefetches and i + ROWS_AHEAD < block.n:
            prefetch_bytes(block.totals, ids[i + ROWS_AHEAD] * row_bytes, row_bytes)
        if block.pointers:
            terms = <const work_t*>block.pointers[i]
            ahead = <uintptr_t>block.pointers[i + ROWS_AHEAD]
            if block.weights:
                weight = (<const work_t*>block.weights)[i]
        else:
            ahead = <uintptr_t>terms + BYTES_AHEAD
        row, c = ids[i] * width, 0
        sk_prefetch(ahead + (width & -16) * sizeof(work_t))
        while c + 16 <= width:
            sk_prefetch(ahead + c * sizeof(work_t))
            add_tile(op, <Columns16*>NULL, block.totals, row + c, terms + c, weight)
            c += 16
        if width & 8:
            add_tile(op, <Columns8*>NULL, block.totals, row + c, terms + c, weight)
            c += 8
        if width & 4:
            add_tile(op, <Columns4*>NULL, block.totals, row + c, terms + c, weight)
            c += 4
        if width & 2:
            add_tile(op, <Columns2*>NULL, block.totals, row + c, terms + c, weight)
            c += 2
        if width & 1:
            add_tile(op, <Columns1*>NULL, block.totals, row + c, terms + c, weight)
        terms += width
    for i in range(block.n if block.counts else 0):
        block.counts[ids[i]] += 1


cdef int add_by_width(op_t* op, const work_t* terms, Block block) noexcept nogil:
    if block.id_size == 4:
        return add_items(op, <const int32_t*>block.ids, terms, block)
    if block.width == 1:
        return add_items(op, <const int64_t*>block.ids, terms, block)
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


cdef int add_range(const Job* job, Lane lane, intp start, intp stop, char* totals) noexcept nogil:
    cdef Stage stage
    cdef intp ids[BLOCK]
    cdef intp i, capacity = block_length(lane.width, job.source.work), n_rows = job.n_rows
    cdef const Table* raw_ids = NULL
    cdef const char* terms
    cdef Block block = Block(
        totals, NULL, &ids[0], 8, 0, lane.width, job.n_copies * n_rows,
        job.totals.stride > CACHED_BYTES, NULL, NULL,
    )
    if job.counts_offset:
        block.counts = <double*>(totals + job.counts_offset)
    if lane.width == 1 and job.n_copies == 1 and job.source.transform == IDENTITY:
        raw_ids = plain_ids(job.keys)
    cdef Source unweighted = job.source[0]
    if job.sink.op == SUM and unweighted.head_width == unweighted.data.width:
        unweighted.head_width = 0
    cdef bint is_scattered = (
        unweighted.rows != NULL or not is_plain_block(&unweighted.data, lane, unweighted.work)
    )
    if lane.width > 1 and is_scattered and is_read_in_place(&unweighted):
        block.pointers = stage.pointers
    if raw_ids:
        block.id_size, block.n_valid = raw_ids.item_size, job.keys.size
    while start < stop:
        block.n = min(capacity, stop - start)
        if raw_ids:
            block.ids = raw_ids.data + start * block.id_size
        elif load_keys(job.keys, start, block.n, n_rows - 1, ids):
            return BAD_INDEX
        if block.pointers:
            if stage_pointers(&unweighted, lane, start, block.n, ids, &stage):
                return BAD_INDEX
            terms = stage.pointers[0]
            if job.source.head_width:
                block.weights = stage_weights(job.source, lane, start, block.n, &stage)
        else:
            terms = stage_block(job.source, lane, start, block.n, ids, &stage)
        for i in range(block.n if job.n_copies > 1 else 0):
            ids[i] += <int>n_rows * (<int>i & (N_COPIES - 1))
        if terms == NULL or add_block(job.sink.op, job.source.work, terms, block):
            return BAD_INDEX
        start += block.n
    return OK


cdef void clear(const Job* job, Lane lane, intp n_rows, char* totals) noexcept nogil:
    fill_identity(job.sink.op, job.kind, totals, n_rows * lane.width)
    if job.counts_offset:
        memset(totals + job.counts_offset, 0, n_rows * sizeof(double))


cdef int finish(
    const Job* job, Lane lane, intp first_slot, intp row, intp n, intp first_segment
) noexcept nogil:
    """Merge `n` rows over a lane's pieces and copies, in order, and emit them."""
    cdef intp piece, copy, other_row, row_bytes = lane.width * work_size(job.kind)
    cdef char* other = slot(&job.totals, first_slot)
    cdef char* totals = other + row * row_bytes
    cdef double* counts = <double*>(other + job.counts_offset) + row if job.counts_offset else NULL
    for piece in range(job.n_pieces):
        other = slot(&job.totals, first_slot + piece)
        for copy in range(piece == 0, job.n_copies):
            other_row = copy * job.n_rows + row
            absorb(job.sink.op, job.kind, totals, other + other_row * row_bytes, n * lane.width)
            if counts:
                absorb(SUM, FLOAT64, counts, <double*>(other + job.counts_offset) + other_row, n)
    return emit(job.sink, lane, Rows(first_segment + row, NULL, n), job.kind, totals, counts)


cdef int piece_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Lane lane = lane_at(&job.source.data, task // job.n_pieces)
    cdef intp piece = task % job.n_pieces, n = job.keys.length
    cdef char* totals = slot(&job.totals, task if job.n_pieces > 1 else worker)
    clear(job, lane, job.n_copies * job.n_rows, totals)
    cdef int status = add_range(
        job, lane, share(n, piece, job.n_pieces), share(n, piece + 1, job.n_pieces), totals
    )
    if status or job.n_pieces > 1:
        return status
    return finish(job, lane, worker, 0, job.n_rows - 1, 0)


cdef int merge_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef intp per_lane = ceil_div(job.n_rows - 1, job.merge_length)
    cdef intp lane = task // per_lane, row = task % per_lane * job.merge_length
    cdef intp n = min(job.merge_length, job.n_rows - 1 - row)
    return finish(job, lane_at(&job.source.data, lane), lane * job.n_pieces, row, n, 0)


cdef Job start_job(Terms terms, Index index, Results results) except *:
    cdef Job job
    job.source, job.keys, job.sink = &terms.source, &index.keys, &results.sink
    assert job.source.length == job.keys.length and job.source.data.width == job.sink.out.width
    assert job.source.data.n_planes == job.sink.out.n_planes
    job.kind = total_kind(job.sink.op, job.source.work)
    job.n_rows = job.keys.size + 1
    job.n_copies = job.n_pieces = 1
    return job


cdef object allocate_totals(Job* job, intp n_slots):
    cdef intp n_rows = job.n_copies * job.n_rows
    cdef intp width = min(job.source.data.width, <intp>MAX_WIDTH)
    cdef intp n_bytes = ceil_div(n_rows * width * work_size(job.kind), 8) * 8
    job.counts_offset = n_bytes if needs_counts(job.sink) else 0
    return allocate_slots(&job.totals, n_slots, n_bytes + (8 * n_rows if job.counts_offset else 0))


cdef intp count_pieces(const Job* job, intp n_lanes) noexcept:
    """Choose a power of two from the input alone, so that threads cannot change the bits."""
    cdef intp n = job.keys.length, width = min(job.source.data.width, <intp>MAX_WIDTH)
    cdef intp affordable = max(n // (TERMS_PER_TOTAL * job.n_rows), min(2, n // job.n_rows))
    cdef intp wanted = min(n * (width + 1) // GRAIN, affordable, MAX_PIECES // n_lanes)
    if n_lanes > 3:
        wanted = min(wanted, n // (TERMS_PER_TOTAL * job.n_rows))
    return 1 << bit_length(wanted >> 1)


def reduce(Terms terms not None, Index index not None, Results results not None):
    """Reduce `terms` by the keys of `index`, and return a status. A bad key writes nothing."""
    cdef Job job = start_job(terms, index, results)
    cdef intp n = job.keys.length, width = job.source.data.width
    cdef intp n_lanes = count_lanes(&job.source.data)
    cdef int status
    assert job.keys.size == job.sink.n_segments and n_lanes
    if job.n_rows * width <= MAX_COPIED_TOTALS and n >= 4 * BLOCK:
        job.n_copies = N_COPIES
    job.n_pieces = count_pieces(&job, n_lanes)
    job.merge_length = max(1, 4 * BLOCK // width)
    cdef intp n_tasks = n_lanes * job.n_pieces
    cdef intp n_merges = n_lanes * ceil_div(job.keys.size, job.merge_length)
    cdef intp n_items = (n + job.n_rows) * (width + 1) * job.source.data.n_planes
    cdef intp n_workers = workers_for(min(n_tasks, n_items // GRAIN))
    _scratch = allocate_totals(&job, n_tasks if job.n_pieces > 1 else n_workers)
    with nogil:
        status = parallel_for(piece_task, &job, n_tasks, n_workers)
        if status == OK and job.n_pieces > 1:
            status = parallel_for(merge_task, &job, n_merges, n_workers)
    return status


cdef int merge_touched(const Job* job, intp bucket, char* totals) noexcept nogil:
    """Emit only the rows that a bucket's keys name, and leave its totals cleared.

    A repeated key finds its row cleared already, and merging skips such a row.
    """
    cdef uint64_t buffer[MAX_WIDTH]
    cdef uint64_t cleared[MAX_WIDTH]
    cdef intp segments[BLOCK]
    cdef Lane lane = lane_at(&job.source.data, 0)
    cdef intp row_bytes = lane.width * work_size(job.kind), capacity = MAX_WIDTH // lane.width
    cdef intp i, n, piece, first_segment = bucket << job.buckets.shift
    cdef char* row
    cdef int status = OK
    cdef Run run
    fill_identity(job.sink.op, job.kind, cleared, lane.width)
    for piece in range(job.buckets.n_pieces):
        run = find_run(job.buckets, bucket, piece)
        while run.n:
            n = min(capacity, run.n)
            load_keys(job.keys, run.start, n, 0, segments)
            for i in range(n):
                row = totals + segments[i] * row_bytes
                if row_bytes == 8:
                    memcpy(buffer + i, row, 8)
                    memcpy(row, cleared, 8)
                else:
                    memcpy(<char*>buffer + i * row_bytes, row, row_bytes)
                    memcpy(row, cleared, row_bytes)
                segments[i] += first_segment
            status |= emit(job.sink, lane, Rows(0, &segments[0], n), job.kind, buffer, NULL)
            run = Run(run.start + n, run.n - n)
    return status


cdef int clear_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    clear(job, lane_at(&job.source.data, 0), job.n_rows, slot(&job.totals, task))
    return OK


cdef int bucket_task(void* context, intp bucket, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Buckets* buckets = job.buckets
    cdef Lane lane = lane_at(&job.source.data, 0)
    cdef char* totals = slot(&job.totals, worker)
    cdef intp piece, n_segments = keys_in(buckets, bucket)
    cdef int status = OK
    cdef Run run
    for piece in range(buckets.n_pieces):
        run = next_run(buckets, bucket, piece)
        status |= add_range(job, lane, run.start, run.start + run.n, totals)
    if job.sink.merge and 4 * (buckets.starts[bucket + 1] - buckets.starts[bucket]) < n_segments:
        return status | merge_touched(job, bucket, totals)
    status |= finish(job, lane, worker, 0, n_segments, bucket << buckets.shift)
    clear(job, lane, n_segments, totals)
    return status


def reduce_buckets(Partition partition not None, cnp.dtype work, Results results not None):
    """Reduce a partition's payload by its keys, and return a status."""
    cdef const Buckets* buckets = &partition.buckets
    cdef Terms terms = Terms(partition.payload, work)
    cdef Index index = Index(partition.low_keys, (<intp>1 << buckets.shift,))
    cdef Job job = start_job(terms, index, results)
    cdef int status
    assert partition.status == OK and buckets.size == job.sink.n_segments
    assert count_lanes(&job.source.data) == 1
    job.buckets = buckets
    cdef intp n_workers = workers_for(
        min(buckets.n_buckets, (4 * job.keys.length + buckets.size) // GRAIN)
    )
    _scratch = allocate_totals(&job, n_workers)
    with nogil:
        parallel_for(clear_task, &job, n_workers, n_workers)
        status = parallel_for(bucket_task, &job, buckets.n_buckets, n_workers)
    return status
