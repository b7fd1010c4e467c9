"""Sort a matrix's entries stably by one axis, with the other axis and the values carried along.

As in `order.partition`, each piece of the input is first ordered by the high bits of its keys, and
each such bucket is then counted into place, so that all scattered writes stay in the cache. Here
an entry travels as one record, and the axis that is carried is read straight from its offsets.
"""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys, load_keys
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    OK,
    bit_length,
    ceil_div,
    intp,
    prefetch_bytes,
)
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.scratch cimport desk, new_array, new_vector
from sparsekit._kernels.runtime.streams cimport CHUNK, Streams, follow, prefetch_chunk
from sparsekit._kernels.sparse.lines cimport SLACK, Lines, line_of, lines_of, number_lines

cnp.import_array()

cdef enum:
    MAX_BUCKET_BITS = 9
    BUCKET_LENGTH = 16384
    PIECE = 32768

ctypedef struct Record4:
    uint32_t key
    int32_t other
    uint32_t value
ctypedef struct Record8:
    uint32_t key
    int32_t other
    uint64_t value

ctypedef fused record_t:
    Record4
    Record8

cdef struct Job:
    const IndexView* keys
    Lines lines
    const int32_t* others  # unless there are lines
    const char* values
    intp value_size
    int shift  # a key's bucket is key >> shift
    intp n_buckets, n_pieces
    char* records
    int32_t* bounds  # per piece, where each bucket begins within it
    intp* offsets
    int32_t* out_others
    char* out_values
    Streams streams  # fetched while counting, so that the scattered writes find them in the cache

cdef struct Desk:
    uint32_t keys[PIECE]
    intp wide_keys[BLOCK]
    int32_t others[BLOCK + SLACK]
    int32_t cursors[1 << MAX_BUCKET_BITS]


cdef int split_piece(const Job* job, intp piece, record_t* records) noexcept nogil:
    cdef Desk* room = <Desk*>desk()
    cdef int32_t* bounds = job.bounds + piece * (job.n_buckets + 1)
    cdef intp first = piece * PIECE, length = min(<intp>PIECE, job.keys.length - first)
    cdef intp i, n, block, chunk, start, size = sizeof(record_t) - 8
    cdef intp line = line_of(job.lines, first) if job.lines.offsets else 0
    cdef const int32_t* others = room.others
    cdef const char* values
    cdef record_t* record
    cdef uint32_t key
    cdef int shift = job.shift
    records += first
    memset(room.cursors, 0, job.n_buckets * sizeof(int32_t))
    for block in range(ceil_div(length, BLOCK)):
        start = block * BLOCK
        n = min(<intp>BLOCK, length - start)
        if load_keys(job.keys, first + start, n, 0, room.wide_keys):
            return BAD_INDEX
        for chunk in range(ceil_div(n, CHUNK)):
            prefetch_chunk(&job.streams, first + start + BLOCK + chunk * CHUNK)
            for i in range(chunk * CHUNK, min(n, (chunk + 1) * CHUNK)):
                room.keys[start + i] = key = room.wide_keys[i]
                room.cursors[key >> shift] += 1
    bounds[0] = 0
    for i in range(job.n_buckets):
        bounds[i + 1], room.cursors[i] = bounds[i] + room.cursors[i], bounds[i]
    for block in range(ceil_div(length, BLOCK)):
        start = block * BLOCK
        n = min(<intp>BLOCK, length - start)
        if job.lines.offsets:
            line = number_lines(job.lines, line, first + start, n, 1, &room.others[0])
        else:
            others = job.others + first + start
        values = job.values + (first + start) * size
        for i in range(n):
            key = room.keys[start + i]
            record = records + room.cursors[key >> shift]
            room.cursors[key >> shift] += 1
            record.key, record.other = key, others[i]
            memcpy(&record.value, values + i * size, size)
    return OK


cdef int split_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    if job.value_size == 4:
        return split_piece(job, piece, <Record4*>job.records)
    return split_piece(job, piece, <Record8*>job.records)


cdef void sort_bucket(const Job* job, intp bucket, const record_t* records) noexcept nogil:
    # Each key's cursor ends up at the end of its run, which is the offset of the next key.
    cdef intp* cursors = job.offsets + 1
    cdef int32_t* others = job.out_others
    cdef char* values = job.out_values
    cdef intp low = bucket << job.shift, high = min((bucket + 1) << job.shift, job.keys.size)
    cdef intp i, at, piece, total = 0, size = sizeof(record_t) - 8, stride = job.n_buckets + 1
    cdef const int32_t* bound
    cdef intp start, ahead
    memset(cursors + low, 0, (high - low) * sizeof(intp))
    for piece in range(job.n_pieces):
        total += job.bounds[piece * stride + bucket]
    at = total
    for piece in range(job.n_pieces):
        bound = job.bounds + piece * stride + bucket
        ahead = PIECE + bound[stride] - bound[0] if piece + 1 < job.n_pieces else 0
        start = piece * PIECE + bound[0]
        while start < piece * PIECE + bound[1]:
            # Fetch as much of the next piece's run, and of the output, as is counted.
            prefetch_bytes(records, (start + ahead) * sizeof(record_t), 16 * sizeof(record_t))
            prefetch_bytes(others, at * sizeof(int32_t), 1)
            prefetch_bytes(values, at * size, 16 * size)
            for i in range(start, min(start + 16, piece * PIECE + bound[1])):
                cursors[records[i].key] += 1
                at += 1
            start += 16
    for i in range(low, high):
        cursors[i], total = total, total + cursors[i]
    for piece in range(job.n_pieces):
        bound = job.bounds + piece * stride + bucket
        for i in range(piece * PIECE + bound[0], piece * PIECE + bound[1]):
            at = cursors[records[i].key]
            cursors[records[i].key] = at + 1
            others[at] = records[i].other
            memcpy(values + at * size, &records[i].value, size)


cdef int sort_task(void* context, intp bucket, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    if job.value_size == 4:
        sort_bucket(job, bucket, <const Record4*>job.records)
    else:
        sort_bucket(job, bucket, <const Record8*>job.records)
    return OK


def transpose(Index index not None, cnp.ndarray offsets, cnp.ndarray column, cnp.ndarray values):
    """Return the offsets of the keys, with the other axis and the values in their order.

    The other axis is given as `offsets` or else as an int32 `column`. Both axes must fit int32,
    and the values be contiguous items of 4 or 8 bytes. A bad key gives None.
    """
    cdef Job job
    cdef intp n = index.view.length, size = index.view.size
    job.keys, job.lines, job.value_size = &index.view, lines_of(offsets), values.itemsize
    assert 0 < size <= INT32_MAX and job.lines.n <= INT32_MAX and job.value_size in (4, 8)
    assert cnp.PyArray_IS_C_CONTIGUOUS(values) and len(values) == n
    if offsets is None:
        assert cnp.PyArray_ISCARRAY_RO(column) and column.itemsize == 4 and len(column) == n
        job.others = <const int32_t*>cnp.PyArray_DATA(column)
    else:
        assert job.lines.offsets[job.lines.n] == n
    cdef int bucket_bits = min(bit_length(n // BUCKET_LENGTH), <int>MAX_BUCKET_BITS)
    job.shift = max(0, bit_length(size - 1) - bucket_bits)
    job.n_buckets, job.n_pieces = ((size - 1) >> job.shift) + 1, ceil_div(n, PIECE)
    cdef cnp.ndarray records = new_vector(n * (2 + job.value_size // 4), cnp.NPY_UINT32)
    cdef cnp.ndarray bounds = new_vector(job.n_pieces * (job.n_buckets + 1), cnp.NPY_INT32)
    cdef cnp.ndarray out_offsets = new_vector(size + 1, cnp.NPY_INTP)
    cdef cnp.ndarray out_others = new_vector(n, cnp.NPY_INT32)
    cdef cnp.ndarray out_values = new_array(1, &n, values.descr)
    job.values, job.records = cnp.PyArray_BYTES(values), cnp.PyArray_BYTES(records)
    job.bounds = <int32_t*>cnp.PyArray_DATA(bounds)
    job.offsets = <intp*>cnp.PyArray_DATA(out_offsets)
    job.out_others = <int32_t*>cnp.PyArray_DATA(out_others)
    job.out_values = cnp.PyArray_BYTES(out_values)
    job.offsets[0] = job.streams.n = 0
    follow(&job.streams, job.records, 8 + job.value_size)
    follow(&job.streams, job.values, job.value_size)
    follow_keys(&job.streams, job.keys)
    if run(split_task, &job, job.n_pieces):
        return None
    run(sort_task, &job, job.n_buckets)
    return out_offsets, out_others, out_values
