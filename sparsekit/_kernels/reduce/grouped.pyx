"""Reduce terms that are in segment order, given the offset at which each segment begins.

The work is cut into pieces of equal cost, from the input alone. A long segment may span pieces;
their partial totals are joined in order afterwards. float32 terms are summed in float32 only a
block at a time, and those partial sums in float64. Where a partial sum overflows, it is done again
in float64.
"""

cimport numpy as cnp
from libc.stdint cimport uint64_t

from sparsekit._kernels.access.floats cimport take_overflow_flag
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
    Terms,
    TermsView,
    block_length,
    follow_terms,
    heads_of,
    is_read_in_place,
    stage_block,
    stage_pointers,
    stage_weights,
)
from sparsekit._kernels.reduce.reducers cimport SUM, total_kind
from sparsekit._kernels.reduce.results cimport (
    BY_NOTHING,
    Results,
    ResultsView,
    absorb,
    emit,
    fill_identity,
    needs_counts,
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
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for

cnp.import_array()

cdef enum:
    MIN_CUT = 64  # terms; a cut earlier in a segment is moved to its start
    MAX_PIECES = 256
    MIN_PIECE = 256  # terms and segments
    TOTALS_BYTES = 16384

cdef struct Job:
    const TermsView* weighted  # the terms as given
    TermsView source  # without their weights, if the tiles apply those
    bint tiles_weigh
    bint prefetches
    const ResultsView* sink
    const intp* offsets
    Kind kind  # of partial totals
    intp n_pieces
    Slots partials  # per task: the end of a segment begun earlier, the start of an unfinished one

cdef struct Cut:
    intp segment, position

# One task's state.
cdef struct Piece:
    const Job* job
    Lane lane
    intp capacity  # terms in a batch
    Stage stage
    uint64_t totals[TOTALS_BYTES >> 3]


cdef Cut find_cut(const Job* job, intp piece) noexcept nogil:
    """Return where a piece begins, counting a segment like one more term."""
    cdef const intp* offsets = job.offsets
    cdef intp middle, low = 0, high = job.sink.n_segments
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
        stride, job.prefetches, job.source.work, &stage.streams,
    )
    if lane.width == 1:
        batch.values = stage_block(job.weighted, lane, start, n, &labels, stage)
        if batch.values == NULL:
            return BAD_INDEX
    else:
        if stage_pointers(&job.source, lane, start, n, &labels, stage):
            return BAD_INDEX
        if is_read_in_place(&job.source):
            batch.row_kind = job.source.data.kind
        if job.tiles_weigh:
            batch.weights = stage_weights(job.weighted, lane, start, n, stage)
    fold(job.sink.op, job.source.work, &batch)
    return OK


cdef bint has_overflowed(const Job* job) noexcept nogil:
    """Tell whether a partial sum has left the range of float32 since this was last asked."""
    return job.kind != job.source.work and take_overflow_flag()


cdef int reduce_widely(
    Piece* piece, intp segment, intp start, intp stop, void* out
) noexcept nogil:
    """Like `reduce_long`, with every step in float64."""
    cdef const Job* job = piece.job
    cdef Job wide = job[0]
    cdef TermsView weighted = job.weighted[0]
    wide.weighted, wide.source.reads_halves = &weighted, False
    wide.source.work = weighted.work = job.kind
    start_piece(piece, &wide, piece.lane)
    cdef int status = reduce_long(piece, segment, start, stop, out)
    start_piece(piece, job, piece.lane)
    return status


cdef int reduce_short(Piece* piece, intp segment, intp n_segments) noexcept nogil:
    """Reduce and emit whole short segments."""
    cdef const ResultsView* sink = piece.job.sink
    cdef const intp* offsets = piece.job.offsets + segment
    cdef Kind work = piece.job.source.work
    cdef double counts[BLOCK]
    cdef intp s
    cdef bint is_final = sink.divide == BY_NOTHING and not (sink.rows or sink.merge or sink.counts)
    cdef char* out = <char*>piece.totals
    cdef intp stride = piece.lane.width * work_size(work)
    cdef uint64_t totals[MAX_WIDTH]
    if is_final and has_plain_rows(&sink.out, work):
        out, stride = address(&sink.out, piece.lane, segment), sink.out.row_stride
    if sink.merge and sink.rows and piece.lane.width > 1:
        for s in range(segment, segment + n_segments):
            prefetch_bytes(
                address(&sink.out, piece.lane, sink.rows[s]), 0, min(stride, <intp>MAX_PREFETCHED)
            )
    cdef int status = fold_batch(piece, segment, offsets, n_segments, out, stride)
    if has_overflowed(piece.job):
        for s in range(n_segments):
            status |= reduce_widely(piece, segment + s, offsets[s], offsets[s + 1], totals)
            status |= emit_long(piece.job, piece.lane, segment + s, totals)
        return status
    if status or out != <char*>piece.totals:
        return status
    if needs_counts(sink):
        for s in range(n_segments):
            counts[s] = <int>(offsets[s + 1] - offsets[s])
    return emit(sink, piece.lane, Rows(segment, NULL, n_segments), work, piece.totals, counts)


cdef int reduce_long(Piece* piece, intp segment, intp start, intp stop, void* out) noexcept nogil:
    """Reduce a stretch of one segment into wide totals."""
    cdef const Job* job = piece.job
    cdef intp c, first = start, width = piece.lane.width
    cdef intp offsets[2]
    fill_identity(job.sink.op, job.kind, out, width)
    while start < stop:
        offsets[0], offsets[1] = start, min(stop, start + piece.capacity)
        if fold_batch(piece, segment, offsets, 1, <char*>piece.totals, 0):
            return BAD_INDEX
        if job.kind == job.source.work:
            absorb(job.sink.op, job.kind, out, piece.totals, width)
        else:
            for c in range(width):
                (<double*>out)[c] += (<float*>piece.totals)[c]
        start = offsets[1]
    return reduce_widely(piece, segment, first, stop, out) if has_overflowed(job) else OK


cdef int emit_long(const Job* job, Lane lane, intp segment, void* totals) noexcept nogil:
    cdef double count = job.offsets[segment + 1] - job.offsets[segment]
    return emit(job.sink, lane, Rows(segment, NULL, 1), job.kind, totals, &count)


cdef void start_piece(Piece* piece, const Job* job, Lane lane) noexcept nogil:
    cdef Kind work = job.source.work
    piece.job, piece.lane = job, lane
    follow_terms(&piece.stage.streams, job.weighted, lane)
    piece.capacity = block_length(lane.width, work)
    if is_read_in_place(&job.source):
        piece.capacity = block_length(
            heads_of(lane, job.weighted.head_width).width if job.tiles_weigh else 1, work
        )


cdef int piece_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const intp* offsets = job.offsets
    cdef uint64_t totals[MAX_WIDTH]
    cdef Piece piece
    start_piece(&piece, job, lane_at(&job.source.data, task // job.n_pieces))
    cdef Cut begin = find_cut(job, task % job.n_pieces)
    cdef Cut end = find_cut(job, task % job.n_pieces + 1)
    cdef intp row_bytes = piece.lane.width * work_size(job.source.work)
    cdef intp most_segments = min(<intp>BLOCK, TOTALS_BYTES // row_bytes)
    cdef intp stop, last, limit, segment = begin.segment
    cdef int status = OK

    has_overflowed(job)  # forget whatever ran on this thread before
    if segment < end.segment and begin.position > offsets[segment]:
        status |= reduce_long(
            &piece, segment, begin.position, offsets[segment + 1], slot(&job.partials, 2 * task)
        )
        segment += 1
    while segment < end.segment and not status & BAD_INDEX:
        stop, last = segment, min(end.segment, segment + most_segments)
        limit = offsets[segment] + piece.capacity
        while stop < last and offsets[stop + 1] <= limit:
            stop += 1
        if stop > segment:
            status |= reduce_short(&piece, segment, stop - segment)
            segment = stop
        else:
            status |= reduce_long(&piece, segment, offsets[segment], offsets[segment + 1], totals)
            status |= emit_long(job, piece.lane, segment, totals)
            segment += 1
    if job.n_pieces > 1:
        status |= reduce_long(
            &piece, end.segment, max(begin.position, offsets[end.segment]), end.position,
            slot(&job.partials, 2 * task + 1),
        )
    return status


cdef int join_task(void* context, intp lane_number, intp worker) noexcept nogil:
    """Finish the segments that span pieces."""
    cdef const Job* job = <Job*>context
    cdef Lane lane = lane_at(&job.source.data, lane_number)
    cdef uint64_t totals[MAX_WIDTH]
    cdef Cut begin, end = find_cut(job, 0)
    cdef intp number, task
    cdef int status = OK
    fill_identity(job.sink.op, job.kind, totals, lane.width)
    for number in range(job.n_pieces):
        task = lane_number * job.n_pieces + number
        begin, end = end, find_cut(job, number + 1)
        if begin.segment < end.segment and begin.position > job.offsets[begin.segment]:
            absorb(job.sink.op, job.kind, totals, slot(&job.partials, 2 * task), lane.width)
            status |= emit_long(job, lane, begin.segment, totals)
            fill_identity(job.sink.op, job.kind, totals, lane.width)
        absorb(job.sink.op, job.kind, totals, slot(&job.partials, 2 * task + 1), lane.width)
    return status


def reduce(Terms terms not None, cnp.ndarray offsets not None, Results results not None):
    """Reduce `terms` and return a status.

    `offsets` is trusted to start at 0 and never fall, so it must not be a caller's array.
    """
    cdef Job job
    job.weighted, job.source, job.sink = &terms.view, terms.view, &results.view
    cdef intp n_segments = job.sink.n_segments, width = job.source.data.width
    cdef intp n_lanes = count_lanes(&job.source.data)
    assert cnp.PyArray_ISCARRAY_RO(offsets) and cnp.PyArray_ITEMSIZE(offsets) == sizeof(intp)
    assert len(offsets) == n_segments + 1 and n_lanes
    assert width == job.sink.out.width and job.source.data.n_planes == job.sink.out.n_planes
    job.offsets = <const intp*>cnp.PyArray_DATA(offsets)
    assert job.offsets[n_segments] <= job.source.length
    job.kind = total_kind(job.sink.op, job.source.work)
    job.tiles_weigh = (
        job.source.head_width > 1 and job.sink.op == SUM and job.source.transform == IDENTITY
    )
    if job.tiles_weigh:
        job.source.head_width = 0
    job.source.reads_halves = (
        job.source.data.kind in (FLOAT16, BFLOAT16) and job.source.work == FLOAT32
        and job.sink.op == SUM
    )
    cdef intp n_bytes = job.source.data.n_rows * abs(job.source.data.row_stride)
    job.prefetches = is_read_in_place(&job.source) and n_bytes > CACHED_BYTES

    cdef intp cost = job.offsets[n_segments] + n_segments
    cdef intp n_grains = cost * (width + 3) * job.source.data.n_planes // (4 * GRAIN)
    # Each piece starts with nothing prefetched, so beyond a few they are made larger.
    cdef intp wanted = min(max(min(n_grains, 16), n_grains // 8), <intp>MAX_PIECES)
    job.n_pieces = max(1, min(wanted // n_lanes, cost // MIN_PIECE))
    cdef intp n_tasks = n_lanes * job.n_pieces, n_workers = workers_for(min(n_tasks, n_grains))
    cdef int status
    if job.n_pieces > 1:
        _scratch = allocate_slots(&job.partials, 2 * n_tasks, 8 * min(width, <intp>MAX_WIDTH))
    with nogil:
        status = parallel_for(piece_task, &job, n_tasks, n_workers)
        if job.n_pieces > 1 and not status & BAD_INDEX:
            status |= parallel_for(join_task, &job, n_lanes, 1)
    return status
