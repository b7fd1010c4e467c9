"""Reduce terms that are in segment order, given the offset at which each segment begins.

The work is cut into pieces of equal cost, from the input alone. A long segment may span pieces;
their partial totals are joined in order afterwards. float32 terms are summed in float32 only a
block at a time, and those partial sums in float64. Where float32 runs out of range, that part is
done again in float64.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from sparsekit._kernels.access.floats cimport FE_OVERFLOW, FE_UNDERFLOW, take_flags
from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    address,
    count_lanes,
    has_plain_rows,
    lane_at,
)
from sparsekit._kernels.access.terms cimport (
    IDENTITY,
    Labels,
    Stage,
    TermsView,
    block_length,
    follow_terms,
    heads_of,
    is_read_in_place,
    stage_block,
    stage_pointers,
    stage_weights,
)
from sparsekit._kernels.reduce.cells cimport MAX_SLOTS, add_by_offset
from sparsekit._kernels.reduce.reducers cimport SUM, total_kind
from sparsekit._kernels.reduce.results cimport (
    BY_TABLE,
    Results,
    absorb_totals,
    bytes_per_row,
    emit,
    needs_counts,
    run_tasks,
    start_totals,
)
from sparsekit._kernels.reduce.tiles cimport Batch, fold
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BFLOAT16,
    BLOCK,
    CACHED_BYTES,
    FLOAT16,
    FLOAT32,
    GRAIN,
    MAX_PREFETCHED,
    MAX_WIDTH,
    OK,
    Kind,
    intp,
    prefetch_bytes,
    share,
    work_size,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, slot, workers_for
from sparsekit._kernels.runtime.scratch cimport desk

cnp.import_array()

cdef enum:
    MIN_CUT = 64  # terms; a cut earlier in a segment is moved to its start
    MAX_PIECES = 256
    MIN_PIECE = 256  # terms and segments
    TOTALS_BYTES = 16384

cdef struct Job:
    const TermsView* weighted  # the terms as given
    TermsView terms  # without their weights, if the tiles apply those
    bint tiles_weigh
    bint prefetches
    const Results* results
    const intp* offsets
    Kind kind  # of partial totals
    int range_flags  # the floating-point exceptions that call for float64
    intp n_pieces
    Slots partials  # per task: the end of a segment begun earlier, the start of an unfinished one

cdef struct Cut:
    intp segment, position

# One task's state, on its desk.
cdef struct Piece:
    const Job* job
    Lane lane
    intp capacity  # terms in a batch
    Stage stage
    uint64_t long_totals[MAX_WIDTH]  # of one segment of a fold
    uint64_t totals[MAX_SLOTS * MAX_WIDTH]  # of a batch, or of one segment of a summary


cdef Cut find_cut(const Job* job, intp piece) noexcept nogil:
    """Return where a piece begins, counting a segment like one more term."""
    cdef const intp* offsets = job.offsets
    cdef intp middle, low = 0, high = job.results.n_segments
    cdef intp cost = share(offsets[high] + high, piece, job.n_pieces)
    while low < high:
        middle = (low + high + 1) // 2
        if offsets[middle] + middle <= cost:
            low = middle
        else:
            high = middle - 1
    if cost - low - offsets[low] <= MIN_CUT:
        return Cut(low, offsets[low])
    return Cut(low, cost - low)


cdef int fold_batch(
    Piece* piece, intp segment, const intp* offsets, intp n_segments, char* out, intp stride
) noexcept nogil:
    cdef const Job* job = piece.job
    cdef Stage* stage = &piece.stage
    cdef Lane lane = piece.lane
    cdef Labels labels = Labels(NULL, offsets, segment, n_segments)
    cdef intp start = offsets[0], n = offsets[n_segments] - start
    cdef Batch batch = Batch(
        offsets, n_segments, lane, NULL, &stage.pointers[0], NULL, job.weighted.head_width, out,
        stride, job.prefetches, job.terms.work, &stage.streams,
    )
    if job.results.summary:
        return add_by_offset(
            &job.results.summary.cells, <int64_t*>out, offsets, n_segments, job.weighted, lane,
            stage,
        )
    if lane.width == 1:
        batch.values = stage_block(job.weighted, lane, start, n, &labels, stage)
        if batch.values == NULL:
            return BAD_INDEX
    else:
        if stage_pointers(&job.terms, lane, start, n, &labels, stage):
            return BAD_INDEX
        if is_read_in_place(&job.terms):
            batch.row_kind = job.terms.data.kind
        if job.tiles_weigh:
            batch.weights = stage_weights(job.weighted, lane, start, n, stage)
    fold(job.results.op, job.terms.work, &batch)
    return OK


cdef bint has_left_range(const Job* job) noexcept nogil:
    """Tell whether a partial sum has left the range of float32 since this was last asked."""
    return job.kind != job.terms.work and take_flags(job.range_flags)


cdef int reduce_widely(
    Piece* piece, intp segment, intp start, intp stop, void* out
) noexcept nogil:
    """Like `reduce_long`, with every step in float64."""
    cdef const Job* job = piece.job
    cdef Job wide = job[0]
    cdef TermsView weighted = job.weighted[0]
    wide.weighted, wide.terms.reads_halves = &weighted, False
    wide.terms.work = weighted.work = job.kind
    start_piece(piece, &wide, piece.lane)
    cdef int status = reduce_long(piece, segment, start, stop, out)
    start_piece(piece, job, piece.lane)
    return status


cdef int reduce_short(Piece* piece, intp segment, intp n_segments) noexcept nogil:
    """Reduce and emit whole short segments."""
    cdef const Results* results = piece.job.results
    cdef const intp* offsets = piece.job.offsets + segment
    cdef Kind work = piece.job.terms.work
    cdef double counts[BLOCK]
    cdef intp s
    cdef bint is_final = not (results.divide or results.rows or results.merge or results.summary)
    cdef char* out = <char*>piece.totals
    cdef intp stride = piece.lane.width * work_size(work)
    cdef void* totals = piece.long_totals
    if results.summary:
        start_totals(results, work, out, n_segments, piece.lane.width)
    if is_final and has_plain_rows(&results.out, work):
        out, stride = address(&results.out, piece.lane, segment), results.out.row_stride
    if results.merge and results.rows and piece.lane.width > 1:
        for s in range(segment, segment + n_segments):
            prefetch_bytes(
                address(
                    &results.out, piece.lane, results.rows[s]
                ), 0, min(stride, <intp>MAX_PREFETCHED)
            )
    cdef int status = fold_batch(piece, segment, offsets, n_segments, out, stride)
    if has_left_range(piece.job):
        for s in range(n_segments):
            status |= reduce_widely(piece, segment + s, offsets[s], offsets[s + 1], totals)
            status |= emit_long(piece.job, piece.lane, segment + s, totals)
        return status
    if status or out != <char*>piece.totals:
        return status
    if needs_counts(results):
        for s in range(n_segments):
            counts[s] = <int>(offsets[s + 1] - offsets[s])
    return emit(results, piece.lane, Rows(segment, NULL, n_segments), work, piece.totals, counts)


cdef int reduce_long(Piece* piece, intp segment, intp start, intp stop, void* out) noexcept nogil:
    """Reduce a stretch of one segment into wide totals."""
    cdef const Job* job = piece.job
    cdef intp c, first = start, width = piece.lane.width
    cdef intp offsets[2]
    cdef void* batch_totals = out if job.results.summary else <void*>piece.totals
    start_totals(job.results, job.kind, out, 1, width)
    while start < stop:
        offsets[0], offsets[1] = start, min(stop, start + piece.capacity)
        if fold_batch(piece, segment, offsets, 1, <char*>batch_totals, 0):
            return BAD_INDEX
        if job.kind != job.terms.work:
            for c in range(width):
                (<double*>out)[c] += (<float*>batch_totals)[c]
        elif batch_totals != out:
            absorb_totals(job.results, job.kind, out, batch_totals, 1, width)
        start = offsets[1]
    return reduce_widely(piece, segment, first, stop, out) if has_left_range(job) else OK


cdef int emit_long(const Job* job, Lane lane, intp segment, void* totals) noexcept nogil:
    cdef double count = job.offsets[segment + 1] - job.offsets[segment]
    return emit(job.results, lane, Rows(segment, NULL, 1), job.kind, totals, &count)


cdef void start_piece(Piece* piece, const Job* job, Lane lane) noexcept nogil:
    cdef Kind work = job.terms.work
    piece.job, piece.lane = job, lane
    follow_terms(&piece.stage.streams, job.weighted, lane)
    piece.capacity = block_length(lane.width, work)
    if is_read_in_place(&job.terms) and not job.results.summary:
        piece.capacity = block_length(
            heads_of(lane, job.weighted.head_width).width if job.tiles_weigh else 1, work
        )


cdef int piece_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const intp* offsets = job.offsets
    cdef Piece* piece = <Piece*>desk()
    cdef void* totals = &piece.totals[0] if job.results.summary else &piece.long_totals[0]
    start_piece(piece, job, lane_at(&job.terms.data, task // job.n_pieces))
    cdef Cut begin = find_cut(job, task % job.n_pieces)
    cdef Cut end = find_cut(job, task % job.n_pieces + 1)
    cdef intp row_bytes = bytes_per_row(job.results, job.terms.work, piece.lane.width)
    cdef intp most_segments = max(1, min(<intp>BLOCK, TOTALS_BYTES // row_bytes))
    cdef intp stop, last, limit, segment = begin.segment
    cdef int status = OK

    has_left_range(job)  # forget whatever ran on this thread before
    if segment < end.segment and begin.position > offsets[segment]:
        status |= reduce_long(
            piece, segment, begin.position, offsets[segment + 1], slot(&job.partials, 2 * task)
        )
        segment += 1
    while segment < end.segment and not status & BAD_INDEX:
        stop, last = segment, min(end.segment, segment + most_segments)
        limit = offsets[segment] + piece.capacity
        while stop < last and offsets[stop + 1] <= limit:
            stop += 1
        if stop > segment:
            status |= reduce_short(piece, segment, stop - segment)
            segment = stop
        else:
            status |= reduce_long(piece, segment, offsets[segment], offsets[segment + 1], totals)
            status |= emit_long(job, piece.lane, segment, totals)
            segment += 1
    if job.n_pieces > 1:
        status |= reduce_long(
            piece, end.segment, max(begin.position, offsets[end.segment]), end.position,
            slot(&job.partials, 2 * task + 1),
        )
    return status


cdef void absorb_partial(const Job* job, void* totals, intp number, Lane lane) noexcept nogil:
    absorb_totals(job.results, job.kind, totals, slot(&job.partials, number), 1, lane.width)


cdef int join_task(void* context, intp lane_number, intp worker) noexcept nogil:
    """Finish the segments that span pieces."""
    cdef const Job* job = <Job*>context
    cdef Lane lane = lane_at(&job.terms.data, lane_number)
    cdef void* totals = desk()
    cdef Cut begin, end = find_cut(job, 0)
    cdef intp number, task
    cdef int status = OK
    start_totals(job.results, job.kind, totals, 1, lane.width)
    for number in range(job.n_pieces):
        task = lane_number * job.n_pieces + number
        begin, end = end, find_cut(job, number + 1)
        if begin.segment < end.segment and begin.position > job.offsets[begin.segment]:
            absorb_partial(job, totals, 2 * task, lane)
            status |= emit_long(job, lane, begin.segment, totals)
            start_totals(job.results, job.kind, totals, 1, lane.width)
        absorb_partial(job, totals, 2 * task + 1, lane)
    return status


cdef int reduce(const TermsView* terms, cnp.ndarray offsets, const Results* results) except -1:
    """Reduce `terms` and return a status.

    `offsets` is trusted to start at 0 and never fall, so it must not be a caller's array.
    """
    cdef Job job
    job.weighted, job.terms, job.results = terms, terms[0], results
    cdef intp n_segments = job.results.n_segments, width = job.terms.data.width
    cdef intp n_lanes = count_lanes(&job.terms.data)
    assert cnp.PyArray_ISCARRAY_RO(offsets) and cnp.PyArray_ITEMSIZE(offsets) == sizeof(intp)
    assert len(offsets) == n_segments + 1 and n_lanes
    assert width == job.results.out.width and job.terms.data.n_planes == job.results.out.n_planes
    job.offsets = <const intp*>cnp.PyArray_DATA(offsets)
    assert job.offsets[n_segments] <= job.terms.length
    job.kind = total_kind(job.results.op, job.terms.work)
    # A division may bring products that vanished back into range.
    job.range_flags = FE_OVERFLOW | (FE_UNDERFLOW if results.divide == BY_TABLE else 0)
    job.tiles_weigh = (
        job.terms.head_width > 1 and job.results.op == SUM and job.terms.transform == IDENTITY
    )
    if job.tiles_weigh:
        job.terms.head_width = 0
    job.terms.reads_halves = (
        job.terms.data.kind in (FLOAT16, BFLOAT16) and job.terms.work == FLOAT32
        and job.results.op == SUM
    )
    cdef intp n_bytes = job.terms.data.n_rows * abs(job.terms.data.row_stride)
    job.prefetches = is_read_in_place(&job.terms) and n_bytes > CACHED_BYTES

    cdef intp cost = job.offsets[n_segments] + n_segments
    cdef intp n_grains = cost * (width + 3) * job.terms.data.n_planes // (4 * GRAIN)
    # Each piece starts with nothing prefetched, so beyond a few they are made larger.
    cdef intp wanted = min(max(min(n_grains, 16), n_grains // 4), <intp>MAX_PIECES)
    job.n_pieces = max(1, min(wanted // n_lanes, cost // MIN_PIECE))
    cdef intp n_tasks = n_lanes * job.n_pieces, n_workers = workers_for(min(n_tasks, n_grains))
    cdef intp row_bytes = bytes_per_row(results, job.kind, min(width, <intp>MAX_WIDTH))
    cdef int status
    if job.n_pieces > 1:
        _scratch = allocate_slots(&job.partials, 2 * n_tasks, row_bytes)
    with nogil:
        status = run_tasks(results.range_flags, piece_task, &job, n_tasks, n_workers)
        if job.n_pieces > 1 and not status & BAD_INDEX:
            status |= run_tasks(results.range_flags, join_task, &job, n_lanes, 1)
    return status
