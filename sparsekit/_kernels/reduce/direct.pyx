"""Reduce without grouping: `totals[id] op= term`, into wide totals that fit the cache.

Either every piece of the input has private totals for all segments, which are then merged in a
fixed order, or the input was partitioned and each bucket has totals for its own segments.
"""

cimport numpy as cnp
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.claims cimport KEYS_AHEAD
from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys, load_keys, plain_ids
from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    Table,
    address,
    count_lanes,
    is_plain_block,
    lane_at,
)
from sparsekit._kernels.access.terms cimport (
    IDENTITY,
    MATCH_POSITION,
    SQUARED_DEVIATION,
    Labels,
    Stage,
    Terms,
    TermsView,
    Transform,
    block_length,
    follow_terms,
    is_read_in_place,
    stage_block,
    stage_pointers,
    stage_weights,
)
from sparsekit._kernels.order.partition cimport (
    Partition,
    PartitionView,
    Run,
    find_run,
    keys_in,
    next_run,
)
from sparsekit._kernels.reduce.reducers cimport SUM, total_kind
from sparsekit._kernels.reduce.results cimport (
    Results,
    ResultsView,
    absorb,
    emit,
    fill_identity,
    needs_counts,
)
from sparsekit._kernels.reduce.totals cimport BYTES_AHEAD, Block, add_block
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    CACHE_LINE,
    CACHED_BYTES,
    FLOAT32,
    FLOAT64,
    GRAIN,
    INT32,
    INT64,
    L1_BYTES,
    MAX_WIDTH,
    OK,
    Kind,
    bit_length,
    ceil_div,
    intp,
    prefetch_bytes,
    share,
    work_size,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for

cnp.import_array()

cdef enum:
    MAX_PIECES = 64
    TERMS_PER_TOTAL = 32  # in a piece, so that clearing and merging its totals costs little
    N_COPIES = 4
    MAX_COPIED_TOTALS = 64

cdef struct Job:
    const TermsView* source
    const IndexView* keys
    const ResultsView* sink
    const PartitionView* buckets
    Kind kind  # of the totals
    intp n_rows  # of totals: the segments, and one more for dropped terms
    intp n_copies  # of those rows, used in turn so that a repeated id does not wait for itself
    intp n_pieces
    intp merge_length
    intp counts_offset  # in a slot; 0 if nothing is counted
    Slots totals


cdef inline bint transforms_in_loop(const Job* job, Lane lane) noexcept nogil:
    cdef const TermsView* source = job.source
    cdef Transform known = SQUARED_DEVIATION if job.sink.op == SUM else MATCH_POSITION
    return (
        source.transform == known and source.work != FLOAT32 and source.rows == NULL
        and is_plain_block(&source.references, lane, source.work) and not job.counts_offset
    )


cdef inline bint is_unchanged(const TermsView* source) noexcept nogil:
    """Tell whether the terms are the data's rows, in order and as they are."""
    return source.rows == NULL and not source.head_width and source.transform == IDENTITY


cdef int add_range(const Job* job, Lane lane, intp start, intp stop, char* totals) noexcept nogil:
    cdef Stage stage
    cdef intp ids[BLOCK + KEYS_AHEAD]
    cdef Labels labels = Labels(&ids[0], NULL, 0, 0)
    cdef intp i, n_rows = job.n_rows
    cdef Block block = Block(
        totals, False, NULL, &ids[0], 8, 0, lane.width, job.n_copies * n_rows,
        job.totals.stride > CACHED_BYTES, NULL, NULL, NULL, 0,
        0, 0 if job.source.rows else job.source.data.row_stride, NULL, False,
    )
    follow_terms(&stage.streams, job.source, lane)
    follow_keys(&stage.streams, job.keys)
    if job.totals.stride > L1_BYTES and job.buckets == NULL:
        block.streams = &stage.streams
    if job.counts_offset:
        block.counts = <double*>(totals + job.counts_offset)

    # Every staging pass costs about as much as the loop itself, so the loop takes over what it can:
    # checking ids and transforming for one column, and gathering and weighting for several.
    cdef TermsView source = job.source[0]
    if job.sink.op == SUM and source.work == INT64 and is_unchanged(&source):
        if is_plain_block(&source.data, lane, INT32):
            source.work = INT32
    cdef const Table* raw_ids = plain_ids(job.keys) if lane.width == 1 == job.n_copies else NULL
    if raw_ids and transforms_in_loop(job, lane):
        block.references = address(&source.references, lane, 0)
        source.transform = IDENTITY
    if raw_ids and source.transform == IDENTITY:
        block.id_size, block.n_valid = raw_ids.item_size, job.keys.size
    else:
        raw_ids = NULL
    if lane.width > 1 and (source.rows or not is_plain_block(&source.data, lane, source.work)):
        if job.sink.op == SUM and source.head_width == source.data.width:
            source.head_width = 0
        if is_read_in_place(&source):
            block.pointers = stage.pointers
        else:
            source.head_width = job.source.head_width

    cdef intp capacity = block_length(lane.width, source.work)
    cdef bint is_far = lane.width == 1 and job.totals.stride > 4 * CACHED_BYTES
    cdef intp ahead = KEYS_AHEAD if is_far else 0
    if raw_ids and not source.rows and is_read_in_place(&source):
        if is_plain_block(&source.data, lane, source.work):
            capacity = max(capacity, stop - start - ahead)  # nothing is staged

    # As in counting, where one staged block serves for all.
    cdef bint is_constant = source.data.row_stride == 0 and is_unchanged(&source)
    cdef const char* terms = NULL
    while start < stop:
        block.first, block.n = start, min(capacity, stop - start)
        block.ids_go_on = is_far and start + block.n + ahead <= stop
        if raw_ids:
            block.ids = raw_ids.data + start * block.id_size
        elif load_keys(job.keys, start, block.n + ahead * block.ids_go_on, n_rows - 1, ids):
            return BAD_INDEX
        if block.pointers:
            if stage_pointers(&source, lane, start, block.n, &labels, &stage):
                return BAD_INDEX
            if job.source.head_width:
                block.weights = stage_weights(job.source, lane, start, block.n, &stage)
        elif terms == NULL or not is_constant:
            terms = stage_block(&source, lane, start, block.n, &labels, &stage)
            if terms == NULL:
                return BAD_INDEX
            block.upcoming = <uintptr_t>address(&source.data, lane, 0) + BYTES_AHEAD
            block.upcoming += block.upcoming_stride * (
                start + (block.n if terms == <char*>stage.values else 0)
            )
        for i in range(block.n if job.n_copies > 1 else 0):
            ids[i] += <int>n_rows * (<int>i & (N_COPIES - 1))
        if add_block(job.sink.op, source.work, terms, block):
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
    job.source, job.keys, job.sink = &terms.view, &index.view, &results.view
    assert job.source.length == job.keys.length and job.source.data.width == job.sink.out.width
    assert job.source.data.n_planes == job.sink.out.n_planes
    job.kind = total_kind(job.sink.op, job.source.work)
    job.n_rows = job.keys.size + 1
    job.n_copies = job.n_pieces = 1
    job.buckets = NULL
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
    cdef const PartitionView* buckets = job.buckets
    cdef Lane lane = lane_at(&job.source.data, 0)
    cdef char* totals = slot(&job.totals, worker)
    cdef intp piece, n_segments = keys_in(buckets, bucket)
    cdef int status = OK
    cdef Run run
    # If most lines of the target will be hit, fetch them in sequence rather than at random later.
    cdef intp n_terms = buckets.starts[bucket + 1] - buckets.starts[bucket]
    cdef intp n_bytes = n_segments * job.sink.out.row_stride, step = 0
    cdef const char* target = address(&job.sink.out, lane, bucket << buckets.shift)
    if job.sink.merge and 0 < n_bytes < n_terms * CACHE_LINE:
        step = ceil_div(n_bytes, buckets.n_pieces)
    for piece in range(buckets.n_pieces):
        run = next_run(buckets, bucket, piece)
        prefetch_bytes(target, piece * step, step)
        status |= add_range(job, lane, run.start, run.start + run.n, totals)
    if job.sink.merge and 4 * n_terms < n_segments:
        return status | merge_touched(job, bucket, totals)
    status |= finish(job, lane, worker, 0, n_segments, bucket << buckets.shift)
    clear(job, lane, n_segments, totals)
    return status


def reduce_buckets(Partition partition not None, cnp.dtype work, Results results not None):
    """Reduce a partition's payload by its keys, and return a status."""
    cdef const PartitionView* buckets = &partition.view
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
