"""Reduce without grouping: `totals[id] op= term`, into wide totals that fit the cache.

Either every piece of the input has private totals for all segments, which are then merged in a
fixed order, or the input was partitioned and each bucket has totals for its own segments.
The buckets can keep the same pieces apart, and then give the same bits on many more threads.
"""

from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.claims cimport KEYS_AHEAD
from sparsekit._kernels.access.index cimport (
    Index,
    IndexView,
    follow_keys,
    load_keys,
    new_index,
    plain_ids,
)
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
    Labels,
    Stage,
    TermsView,
    block_length,
    follow_terms,
    has_references,
    is_read_in_place,
    stage_block,
    stage_pointers,
    stage_weights,
)
from sparsekit._kernels.order.partition cimport (
    MAX_PIECE_LENGTH,
    Partition,
    PartitionView,
    Run,
    find_run,
    keys_in,
    next_run,
)
from sparsekit._kernels.reduce.cells cimport IDS_AHEAD, add_by_id
from sparsekit._kernels.reduce.reducers cimport PROD, SUM, total_kind
from sparsekit._kernels.reduce.results cimport (
    Results,
    absorb_totals,
    bytes_per_row,
    emit,
    needs_counts,
    run_tasks,
    start_totals,
)
from sparsekit._kernels.reduce.totals cimport BYTES_AHEAD, Block, add_block
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    CACHE_LINE,
    CACHED_BYTES,
    FLOAT64,
    GRAIN,
    INT32,
    INT64,
    L1_BYTES,
    MAX_WIDTH,
    OK,
    Kind,
    ceil_div,
    intp,
    prefetch_bytes,
    share,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for
from sparsekit._kernels.runtime.scratch cimport DESK_BYTES, desk

cdef enum:
    MIN_RELEASING = 1024  # items, below which handing over the GIL takes a good part of the time
    N_COPIES = 4
    MAX_COPIED_TOTALS = 64

cdef struct Job:
    const TermsView* terms
    const IndexView* keys
    const Results* results
    const PartitionView* buckets
    Kind kind  # of the totals
    intp n_rows  # of totals: the segments, and one more for dropped terms
    intp n_copies  # of those rows, used in turn so that a repeated id does not wait for itself
    intp n_pieces
    bint has_parts  # pieces or copies, which a second pass merges
    intp merge_length
    intp counts_offset  # in a slot; 0 if nothing is counted
    Slots totals


cdef inline bint is_unchanged(const TermsView* terms) noexcept nogil:
    """Tell whether the terms are the data's rows, in order and as they are."""
    return terms.rows == NULL and not terms.head_width and terms.transform == IDENTITY


cdef inline intp piece_start(const Job* job, intp piece) noexcept nogil:
    """Long pieces begin where those of a partition do."""
    cdef intp n = job.keys.length
    cdef intp unit = MAX_PIECE_LENGTH if can_share_pieces(n, job.n_pieces) else 1
    return min(n, unit * share(ceil_div(n, unit), piece, job.n_pieces))


cdef Stage* start_stage(const Job* job, Lane lane) noexcept nogil:
    cdef Stage* stage = <Stage*>desk()
    follow_terms(&stage.streams, job.terms, lane)
    follow_keys(&stage.streams, job.keys)
    return stage


cdef inline void deal_to_copies(const Job* job, intp* ids, intp n) noexcept nogil:
    cdef intp i
    for i in range(n if job.n_copies > 1 else 0):
        ids[i] += <int>job.n_rows * (<int>i & (N_COPIES - 1))


cdef int summarise_range(
    const Job* job, Lane lane, intp start, intp stop, char* totals
) noexcept nogil:
    cdef Stage* stage = start_stage(job, lane)
    cdef intp ids[BLOCK + IDS_AHEAD]
    cdef intp n, n_known, spare_row = job.n_rows - 1
    cdef bint prefetches = job.totals.stride > CACHED_BYTES
    while start < stop:
        n = min(block_length(lane.width, job.terms.work), stop - start)
        n_known = min(n + IDS_AHEAD * prefetches, stop - start)
        memset(ids + n_known, 0, (n + IDS_AHEAD - n_known) * prefetches * sizeof(intp))
        if load_keys(job.keys, start, n_known, spare_row, ids):
            return BAD_INDEX
        deal_to_copies(job, ids, n)
        if add_by_id(
            &job.results.summary.cells, <int64_t*>totals, ids, spare_row, prefetches, job.terms,
            lane, start, n, stage,
        ):
            return BAD_INDEX
        start += n
    return OK


cdef int add_range(const Job* job, Lane lane, intp start, intp stop, char* totals) noexcept nogil:
    if job.results.summary:
        return summarise_range(job, lane, start, stop, totals)
    cdef Stage* stage = start_stage(job, lane)
    cdef intp ids[BLOCK + KEYS_AHEAD]
    cdef Labels labels = Labels(&ids[0], NULL, 0, 0)
    cdef intp n_rows = job.n_rows
    cdef Block block = Block(
        totals, False, NULL, &ids[0], 8, 0, lane.width, job.n_copies * n_rows,
        job.totals.stride > CACHED_BYTES, NULL, NULL, 0,
        0, 0 if job.terms.rows else job.terms.data.row_stride, NULL, False,
    )
    if (job.totals.stride > L1_BYTES or job.terms.transform) and job.buckets == NULL:
        block.streams = &stage.streams
    if job.counts_offset:
        block.counts = <double*>(totals + job.counts_offset)

    # Every staging pass costs about as much as the loop itself, so the loop takes over what it can:
    # checking ids for one column, and gathering and weighting for several.
    cdef TermsView terms = job.terms[0]
    if job.results.op == SUM and terms.work == INT64 and is_unchanged(&terms):
        if is_plain_block(&terms.data, lane, INT32):
            terms.work = INT32
    cdef const Table* raw_ids = plain_ids(job.keys) if lane.width == 1 == job.n_copies else NULL
    if raw_ids and not has_references(&terms):
        block.id_size, block.n_valid = raw_ids.item_size, job.keys.size
    else:
        raw_ids = NULL
    if lane.width > 1 and (terms.rows or not is_plain_block(&terms.data, lane, terms.work)):
        if job.results.op == SUM and terms.head_width == terms.data.width:
            terms.head_width = 0
        if is_read_in_place(&terms):
            block.pointers = stage.pointers
        else:
            terms.head_width = job.terms.head_width
    if terms.head_width and job.kind == FLOAT64:  # a float32 product could overflow or vanish
        terms.work = FLOAT64

    cdef intp capacity = block_length(lane.width, terms.work)
    cdef bint is_far = lane.width == 1 and job.totals.stride > 4 * CACHED_BYTES
    cdef intp ahead = KEYS_AHEAD if is_far else 0
    if raw_ids and not terms.rows and is_read_in_place(&terms):
        if is_plain_block(&terms.data, lane, terms.work):
            capacity = max(capacity, stop - start - ahead)  # nothing is staged

    # As in counting, where one staged block serves for all.
    cdef bint is_constant = terms.data.row_stride == 0 and is_unchanged(&terms)
    cdef const char* staged = NULL
    while start < stop:
        block.first, block.n = start, min(capacity, stop - start)
        block.ids_go_on = is_far and start + block.n + ahead <= stop
        if raw_ids:
            block.ids = raw_ids.data + start * block.id_size
        elif load_keys(job.keys, start, block.n + ahead * block.ids_go_on, n_rows - 1, ids):
            return BAD_INDEX
        if block.pointers:
            if stage_pointers(&terms, lane, start, block.n, &labels, stage):
                return BAD_INDEX
            if job.terms.head_width:
                block.weights = stage_weights(job.terms, lane, start, block.n, stage)
        elif staged == NULL or not is_constant:
            staged = stage_block(&terms, lane, start, block.n, &labels, stage)
            if staged == NULL:
                return BAD_INDEX
            block.upcoming = <uintptr_t>address(&terms.data, lane, 0) + BYTES_AHEAD
            block.upcoming += block.upcoming_stride * (
                start + (block.n if staged == <char*>stage.values else 0)
            )
        deal_to_copies(job, ids, block.n)
        if add_block(job.results.op, terms.work, staged, block):
            return BAD_INDEX
        start += block.n
    return OK


cdef void clear(const Job* job, Lane lane, intp n_rows, char* totals) noexcept nogil:
    start_totals(job.results, job.kind, totals, n_rows, lane.width)
    if job.counts_offset:
        memset(totals + job.counts_offset, 0, n_rows * sizeof(double))


cdef int finish(
    const Job* job, Lane lane, intp first_slot, intp row, intp n, intp first_segment
) noexcept nogil:
    """Merge `n` rows over a lane's pieces and copies, in order, and emit them."""
    cdef intp i, piece, copy, other_row
    cdef intp row_bytes = bytes_per_row(job.results, job.kind, lane.width)
    cdef char* other = slot(&job.totals, first_slot)
    cdef char* totals = other + row * row_bytes
    cdef double* counts = <double*>(other + job.counts_offset) + row if job.counts_offset else NULL
    for piece in range(job.n_pieces):
        other = slot(&job.totals, first_slot + piece)
        for copy in range(piece == 0, job.n_copies):
            other_row = copy * job.n_rows + row
            absorb_totals(
                job.results, job.kind, totals, other + other_row * row_bytes, n, lane.width
            )
            for i in range(n if counts else 0):
                counts[i] += (<double*>(other + job.counts_offset))[other_row + i]
    return emit(job.results, lane, Rows(first_segment + row, NULL, n), job.kind, totals, counts)


cdef int piece_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Lane lane = lane_at(&job.terms.data, task // job.n_pieces)
    cdef intp piece = task % job.n_pieces
    cdef char* totals = slot(&job.totals, task if job.has_parts else worker)
    clear(job, lane, job.n_copies * job.n_rows, totals)
    cdef intp start = piece_start(job, piece), stop = piece_start(job, piece + 1)
    cdef int status = add_range(job, lane, start, stop, totals)
    if status or job.has_parts:
        return status
    return finish(job, lane, worker, 0, job.n_rows - 1, 0)


cdef int merge_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef intp per_lane = ceil_div(job.n_rows - 1, job.merge_length)
    cdef intp lane = task // per_lane, row = task % per_lane * job.merge_length
    cdef intp n = min(job.merge_length, job.n_rows - 1 - row)
    return finish(job, lane_at(&job.terms.data, lane), lane * job.n_pieces, row, n, 0)


cdef Job start_job(
    const TermsView* terms, const IndexView* keys, const Results* results, intp n_pieces
) except *:
    cdef Job job
    job.terms, job.keys, job.results = terms, keys, results
    assert job.terms.length == job.keys.length and job.terms.data.width == job.results.out.width
    assert job.terms.data.n_planes == job.results.out.n_planes
    job.kind = total_kind(job.results.op, job.terms.work)
    job.n_rows = job.keys.size + 1
    job.n_copies, job.n_pieces = 1, n_pieces
    job.buckets = NULL
    return job


cdef object allocate_totals(Job* job, intp n_slots):
    cdef intp n_rows = job.n_copies * job.n_rows
    cdef intp width = min(job.terms.data.width, <intp>MAX_WIDTH)
    cdef intp n_bytes = ceil_div(n_rows * bytes_per_row(job.results, job.kind, width), 8) * 8
    job.counts_offset = n_bytes if needs_counts(job.results) else 0
    n_bytes += 8 * n_rows if job.counts_offset else 0
    if n_slots > 1 or n_bytes > L1_BYTES:
        return allocate_slots(&job.totals, n_slots, n_bytes)
    job.totals = Slots(<char*>desk() + DESK_BYTES - L1_BYTES, n_bytes)  # the caller works alone


cdef int run_passes(Job* job, intp n_tasks, intp n_merges, intp n_workers) noexcept nogil:
    """A sum is declined only for its parts, and never once a target has been written."""
    cdef int flags = job.results.range_flags
    cdef bint multiplies = job.results.op == PROD
    cdef int status = run_tasks(
        flags if multiplies or job.has_parts else 0, piece_task, job, n_tasks, n_workers
    )
    if status or not job.has_parts:
        return status
    return run_tasks(
        flags if multiplies or not job.results.merge else 0, merge_task, job, n_merges, n_workers
    )


cdef int reduce(
    const TermsView* terms, const IndexView* keys, const Results* results, intp n_pieces
) except -1:
    """Reduce `terms` by `keys`, and return a status. A bad key writes nothing."""
    cdef Job job = start_job(terms, keys, results, max(n_pieces, 1))
    cdef intp n = job.keys.length, width = job.terms.data.width
    cdef intp n_lanes = count_lanes(&job.terms.data)
    assert job.keys.size == job.results.n_segments and n_lanes
    if job.n_rows * width <= MAX_COPIED_TOTALS and n >= 4 * BLOCK and n_pieces != IN_ORDER:
        job.n_copies = N_COPIES
    job.has_parts = job.n_pieces * job.n_copies > 1
    job.merge_length = max(1, 4 * BLOCK // width)
    cdef intp n_tasks = n_lanes * job.n_pieces
    cdef intp n_merges = n_lanes * ceil_div(job.keys.size, job.merge_length)
    cdef intp n_items = (n + job.n_rows) * (width + 1) * job.terms.data.n_planes
    cdef intp n_workers = workers_for(min(n_tasks, n_items // GRAIN))
    _scratch = allocate_totals(&job, n_tasks if job.has_parts else n_workers)
    if n_items < MIN_RELEASING:
        return run_passes(&job, n_tasks, n_merges, n_workers)
    with nogil:
        return run_passes(&job, n_tasks, n_merges, n_workers)


cdef int merge_touched(const Job* job, intp bucket, char* totals) noexcept nogil:
    """Emit only the rows that a bucket's keys name, and leave its totals cleared.

    A repeated key finds its row cleared already, and merging skips such a row.
    """
    cdef intp segments[BLOCK]
    cdef Lane lane = lane_at(&job.terms.data, 0)
    cdef intp row_bytes = bytes_per_row(job.results, job.kind, lane.width)
    cdef intp capacity = max(1, 8 * BLOCK // max(row_bytes, 8))
    cdef char* cleared = <char*>desk()
    cdef char* buffer = cleared + ceil_div(row_bytes, 8) * 8
    cdef intp i, n, piece, first_segment = bucket << job.buckets.shift
    cdef char* row
    cdef int status = OK
    cdef Run run
    start_totals(job.results, job.kind, cleared, 1, lane.width)
    for piece in range(job.buckets.n_pieces):
        run = find_run(job.buckets, bucket, piece)
        while run.n:
            n = min(capacity, run.n)
            load_keys(job.keys, run.start, n, 0, segments)
            for i in range(n):
                row = totals + segments[i] * row_bytes
                if row_bytes == 8:
                    memcpy(buffer + i * 8, row, 8)
                    memcpy(row, cleared, 8)
                else:
                    memcpy(buffer + i * row_bytes, row, row_bytes)
                    memcpy(row, cleared, row_bytes)
                segments[i] += first_segment
            status |= emit(job.results, lane, Rows(0, &segments[0], n), job.kind, buffer, NULL)
            run = Run(run.start + n, run.n - n)
    return status


cdef int clear_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    clear(job, lane_at(&job.terms.data, 0), job.n_rows, slot(&job.totals, task))
    return OK


cdef int bucket_task(void* context, intp bucket, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const PartitionView* buckets = job.buckets
    cdef Lane lane = lane_at(&job.terms.data, 0)
    cdef intp first_slot = worker * job.n_pieces, own = 0
    cdef intp piece, n_segments = keys_in(buckets, bucket)
    cdef int status = OK
    cdef Run run
    # If most lines of the target will be hit, fetch them in sequence rather than at random later.
    cdef intp n_terms = buckets.starts[bucket + 1] - buckets.starts[bucket]
    cdef intp n_bytes = n_segments * job.results.out.row_stride, step = 0
    cdef const char* target = address(&job.results.out, lane, bucket << buckets.shift)
    if job.results.merge and 0 < n_bytes < n_terms * CACHE_LINE:
        step = ceil_div(n_bytes, buckets.n_pieces)
    for piece in range(buckets.n_pieces):
        run = next_run(buckets, bucket, piece)
        prefetch_bytes(target, piece * step, step)
        while piece * buckets.piece_length >= piece_start(job, own + 1):
            own += 1
        status |= add_range(
            job, lane, run.start, run.start + run.n, slot(&job.totals, first_slot + own)
        )
    if job.results.merge and job.n_pieces == 1 and 4 * n_terms < n_segments:
        return status | merge_touched(job, bucket, slot(&job.totals, first_slot))
    status |= finish(job, lane, first_slot, 0, n_segments, bucket << buckets.shift)
    for piece in range(job.n_pieces):
        clear(job, lane, n_segments, slot(&job.totals, first_slot + piece))
    return status


cdef int reduce_buckets(
    const TermsView* terms, Partition partition, const Results* results, intp n_pieces
) except -1:
    """Reduce terms that are in the order of a partition's entries, and return a status."""
    cdef const PartitionView* buckets = &partition.view
    cdef Index index = new_index(partition.low_keys, (<intp>1 << buckets.shift,), False, None)
    cdef Job job = start_job(terms, &index.view, results, n_pieces)
    cdef int status
    assert partition.status == OK and buckets.size == job.results.n_segments
    assert count_lanes(&job.terms.data) == 1
    assert n_pieces == 1 or can_share_pieces(terms.length, n_pieces)
    job.buckets = buckets
    cdef intp n_workers = workers_for(
        min(buckets.n_buckets, (4 * job.keys.length + buckets.size) // GRAIN)
    )
    _scratch = allocate_totals(&job, n_workers * n_pieces)
    with nogil:
        parallel_for(clear_task, &job, n_workers * n_pieces, n_workers)
        status = run_tasks(results.range_flags, bucket_task, &job, buckets.n_buckets, n_workers)
    return status
