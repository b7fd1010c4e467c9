"""Kernels with one result per entry: transformed terms and dot products."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys, load_keys
from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    Table,
    address,
    count_lanes,
    describe,
    lane_at,
    store,
)
from sparsekit._kernels.access.terms cimport (
    ROWS_AHEAD,
    Labels,
    Stage,
    Terms,
    TermsView,
    block_length,
    follow_terms,
    head_end,
    heads_of,
    stage_block,
    stage_pointers,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    FLOAT32,
    FLOAT64,
    GRAIN,
    OK,
    ceil_div,
    intp,
    prefetch_bytes,
    rows_ahead,
    share,
    work_size,
    work_t,
)
from sparsekit._kernels.runtime.pool cimport parallel_for, run, workers_for
from sparsekit._kernels.runtime.scratch cimport desk
from sparsekit._kernels.runtime.streams cimport follow

cnp.import_array()

cdef enum:
    N_CHAINS = 16  # so that none sums more than 32 float32 terms of a lane

cdef struct Map:
    const TermsView* terms
    const IndexView* keys  # NULL: no term has a segment
    Table out
    intp n_pieces


cdef int map_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Map* job = <Map*>context
    cdef const TermsView* terms = job.terms
    cdef Lane lane = lane_at(&terms.data, task // job.n_pieces)
    cdef intp start = share(terms.length, task % job.n_pieces, job.n_pieces)
    cdef intp stop = share(terms.length, task % job.n_pieces + 1, job.n_pieces)
    cdef intp i, n, row_bytes = lane.width * work_size(terms.work)
    cdef intp ids[BLOCK]
    cdef Labels labels = Labels(&ids[0], NULL, 0, 0)
    cdef Stage* stage = <Stage*>desk()
    cdef char* values = <char*>stage.values
    cdef const char* staged
    cdef int status = OK
    follow_terms(&stage.streams, terms, lane)
    follow(&stage.streams, address(&job.out, lane, 0), job.out.row_stride)
    if job.keys:
        follow_keys(&stage.streams, job.keys)
    while start < stop:
        n = min(block_length(lane.width, terms.work), stop - start)
        if job.keys and load_keys(job.keys, start, n, job.keys.size, ids):
            return BAD_INDEX
        staged = stage_block(terms, lane, start, n, &labels, stage)
        if staged == NULL:
            return BAD_INDEX
        if staged != values:
            memcpy(values, staged, n * row_bytes)
        if job.keys and job.keys.drop:
            for i in range(n):
                if ids[i] == job.keys.size:
                    memset(values + i * row_bytes, 0, row_bytes)
        status |= store(&job.out, lane, Rows(start, NULL, n), terms.work, values)
        start += n
    return status


def evaluate(Terms terms not None, Index index, cnp.ndarray out not None):
    """Write each term to `out`, and return a status.

    `index` gives each term's segment. Dropped terms give 0. `out` may be the terms' own data.
    """
    cdef Map job
    job.terms, job.keys = &terms.view, NULL
    describe(out, &job.out)
    cdef const Table* data = &terms.view.data
    cdef intp n = job.terms.length, n_lanes = count_lanes(data)
    assert cnp.PyArray_ISBEHAVED(out) and n_lanes
    assert (job.out.n_planes, job.out.n_rows, job.out.width) == (data.n_planes, n, data.width)
    if index is not None:
        assert index.view.length == n
        job.keys = &index.view
    cdef intp n_grains = n * (data.width + 1) * data.n_planes // GRAIN
    cdef intp n_workers = workers_for(n_grains)
    cdef int status
    job.n_pieces = max(1, min(n, n_grains // n_lanes))
    with nogil:
        status = parallel_for(map_task, &job, n_lanes * job.n_pieces, n_workers)
    return status


cdef struct Dot:
    const TermsView* left
    const TermsView* right
    intp n_heads
    intp piece_length
    char* out


cdef inline work_t dot(const work_t* left, const work_t* right, intp n) noexcept nogil:
    cdef work_t totals[N_CHAINS]
    cdef work_t total = 0
    cdef intp c, j = 0
    if n >= 8:
        for c in range(N_CHAINS):
            totals[c] = 0
        while j + N_CHAINS <= n:
            for c in range(N_CHAINS):
                totals[c] += left[j + c] * right[j + c]
            j += N_CHAINS
        if n & 8:
            for c in range(8):
                totals[c] += left[j + c] * right[j + c]
            j += 8
        for c in range(8):
            totals[c] += totals[c + 8]
        for c in range(4):
            totals[c] += totals[c + 4]
        total = (totals[0] + totals[2]) + (totals[1] + totals[3])
    for c in range(n & 7):
        total += left[j + c] * right[j + c]
    return total


cdef void add_dots(
    const Dot* job, Lane lane, intp start, intp n, const work_t** left, const work_t** right
) noexcept nogil:
    cdef intp head_width = job.left.data.width // job.n_heads
    cdef Lane heads = heads_of(lane, head_width)
    cdef intp i, h, at, begin, end, row_bytes = lane.width * sizeof(work_t)
    cdef intp ahead = rows_ahead(row_bytes, ROWS_AHEAD >> 1)
    cdef work_t product
    for i in range(n):
        prefetch_bytes(left[i + ahead], 0, row_bytes)
        prefetch_bytes(right[i + ahead], 0, row_bytes)
        begin = 0
        for h in range(heads.column, heads.column + heads.width):
            end = head_end(lane, head_width, h)
            product = dot(left[i] + begin, right[i] + begin, end - begin)
            at = (start + i) * job.n_heads + h
            if work_t is float or work_t is double:
                (<double*>job.out)[at] += product
            else:
                (<uint64_t*>job.out)[at] += product
            begin = end


cdef int dot_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Dot* job = <Dot*>context
    cdef Stage* left = <Stage*>desk()
    cdef Stage* right = left + 1
    left.streams.n = right.streams.n = 0
    cdef Lane lane
    cdef intp number, n, start, first = task * job.piece_length
    cdef intp stop = min(first + job.piece_length, job.left.length)
    memset(job.out + first * job.n_heads * 8, 0, (stop - first) * job.n_heads * 8)
    for number in range(count_lanes(&job.left.data)):
        lane = lane_at(&job.left.data, number)
        start = first
        while start < stop:
            n = min(block_length(lane.width, job.left.work), stop - start)
            if (
                stage_pointers(job.left, lane, start, n, NULL, left)
                or stage_pointers(job.right, lane, start, n, NULL, right)
            ):
                return BAD_INDEX
            if job.left.work == FLOAT32:
                add_dots(
                    job, lane, start, n, <const float**>left.pointers,
                    <const float**>right.pointers,
                )
            elif job.left.work == FLOAT64:
                add_dots(
                    job, lane, start, n, <const double**>left.pointers,
                    <const double**>right.pointers,
                )
            else:
                add_dots(
                    job, lane, start, n, <const int64_t**>left.pointers,
                    <const int64_t**>right.pointers,
                )
            start += n
    return OK


def dot_products(Terms left not None, Terms right not None, cnp.ndarray out not None):
    """Write the dot product of each pair of terms, head by head, and return a status.

    `out` has shape (terms, heads), and is float64 or a 64-bit integer to suit the work type.
    """
    cdef intp n = left.view.length, width = left.view.data.width
    assert cnp.PyArray_ISCARRAY(out) and cnp.PyArray_ITEMSIZE(out) == 8 and len(out) == n
    assert right.view.length == n and right.view.data.width == width
    assert right.view.work == left.view.work
    cdef Dot job = Dot(
        &left.view, &right.view, cnp.PyArray_DIM(out, 1),
        max(1, 4 * GRAIN // (width + 8)), cnp.PyArray_BYTES(out),
    )
    assert job.n_heads and width % job.n_heads == 0
    return run(dot_task, &job, ceil_div(n, job.piece_length))
