"""Split entries into buckets by the high bits of their keys, so that each bucket fits the cache.

Each piece of the input is ordered by bucket within its own stretch of the output. The keys are
therefore read once, and all scattered writes stay in the cache. A bucket is one run from each
piece, and keeps the order of the input.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys, load_keys
from sparsekit._kernels.access.items cimport copy_items, items_from, items_of
from sparsekit._kernels.runtime.common cimport BAD_INDEX, BLOCK, OK, bit_length, ceil_div, intp
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for
from sparsekit._kernels.runtime.scratch cimport new_array, new_vector
from sparsekit._kernels.runtime.streams cimport CHUNK, Streams, follow, prefetch_chunk

cnp.import_array()

cdef enum:
    MAX_BUCKET_BITS = 9
    FEW_BUCKETS = 256  # up to which a short piece has runs that are worth a jump in memory

ctypedef fused unsigned_t:
    uint32_t
    uint64_t

ctypedef struct Bytes4:
    char bytes[4]
ctypedef struct Bytes8:
    char bytes[8]
ctypedef struct Place:  # stands for any other payload, which is moved once its place is known
    intp at

ctypedef fused payload_t:
    Bytes4
    Bytes8
    Place

cdef struct Job:
    const IndexView* keys
    const PartitionView* buckets
    Items payload  # no data: the payload is each entry's position
    Slots scratch
    Streams streams


@cython.final
@cython.no_gc
cdef class Partition:
    """The entries of `index` in about `n_buckets` buckets; dropped entries are in none.

    Each entry carries its item of `payload`, or else its position. Check `status` before use.
    """

    @property
    def shift(self):
        return self.view.shift

    def __cinit__(self, Index index not None, cnp.ndarray payload, intp n_buckets):
        cdef PartitionView* buckets = &self.view
        cdef Job job
        cdef intp n = index.view.length, size = index.view.size
        cdef int bucket_bits = min(bit_length(max(n_buckets, 1) - 1), <int>MAX_BUCKET_BITS)
        buckets.size = size
        buckets.shift = min(62, max(0, bit_length(max(size, 1) - 1) - bucket_bits))
        buckets.n_buckets = ((size - 1) >> buckets.shift) + 1
        buckets.piece_length = MAX_PIECE_LENGTH >> (buckets.n_buckets <= FEW_BUCKETS)
        buckets.n_pieces = ceil_div(n, buckets.piece_length)

        job.keys, job.buckets, job.payload = &index.view, buckets, Items(NULL, 0, 0)
        self.low_keys = new_vector(n, cnp.NPY_INT32 if buckets.shift < 32 else cnp.NPY_INT64)
        if payload is None:
            self.payload = new_vector(n, cnp.NPY_INT32 if n < 1LL << 31 else cnp.NPY_INT64)
        else:
            assert len(payload) == n
            job.payload = items_of(payload)
            # A broadcast payload is the same in any order.
            self.payload = payload if not job.payload.stride else new_array(
                cnp.PyArray_NDIM(payload), <intp*>cnp.PyArray_DIMS(payload), payload.descr
            )
        cdef cnp.ndarray bounds = new_vector(
            buckets.n_pieces * (buckets.n_buckets + 1), cnp.NPY_INT32
        )
        cdef cnp.ndarray starts = np.zeros(buckets.n_buckets + 1, np.intp)
        self.owners = (bounds, starts)
        buckets.bounds = <int32_t*>cnp.PyArray_DATA(bounds)
        buckets.starts = <intp*>cnp.PyArray_DATA(starts)
        buckets.low_keys = items_of(self.low_keys)
        buckets.payload = items_of(self.payload)
        # Fetched in sequence while counting, the output is in the cache for the scattered writes.
        job.streams.n = 0
        follow(&job.streams, buckets.low_keys.data, buckets.low_keys.stride)
        follow(&job.streams, buckets.payload.data, buckets.payload.stride)
        follow(&job.streams, job.payload.data, job.payload.stride)
        follow_keys(&job.streams, job.keys)

        cdef intp n_workers = workers_for(buckets.n_pieces)
        _scratch = allocate_slots(&job.scratch, n_workers, min(n, buckets.piece_length) * 8)
        with nogil:
            self.status = parallel_for(split_piece, &job, buckets.n_pieces, n_workers)
            if self.status == OK:
                add_up_bounds(buckets[0])


cdef void add_up_bounds(PartitionView buckets) noexcept nogil:
    cdef intp piece, bucket
    for piece in range(buckets.n_pieces):
        for bucket in range(buckets.n_buckets + 1):
            buckets.starts[bucket] += buckets.bounds[piece * (buckets.n_buckets + 1) + bucket]


cdef inline void place(
    const uint64_t* keys, intp n, int shift, int32_t* cursors, unsigned_t* low_keys,
    const payload_t* payload, payload_t* out,
) noexcept nogil:
    cdef uint64_t key, mask = (1ULL << shift) - 1
    cdef intp i, at
    for i in range(n):
        key = keys[i]
        at = cursors[key >> shift]
        cursors[key >> shift] = at + 1
        low_keys[at] = <unsigned_t>(key & mask)
        if payload_t is Place:
            out[i].at = at
        else:
            memcpy(out + at, payload + i, sizeof(payload_t))


cdef void place_block(
    const Job* job, intp first, intp start, const uint64_t* keys, intp n, int32_t* cursors,
    unsigned_t* low_keys,
) noexcept nogil:
    """Move a block that is `start` entries into the piece that begins at `first`."""
    cdef intp buffer[BLOCK]
    cdef Items out = items_from(job.buckets.payload, first)
    cdef Items source = Items(<char*>buffer, out.size, out.size)
    cdef int shift = job.buckets.shift
    cdef intp i
    if job.payload.data:
        source = items_from(job.payload, first + start)
    elif out.size == 4:
        for i in range(n):
            (<uint32_t*>buffer)[i] = first + start + i
    else:
        for i in range(n):
            buffer[i] = first + start + i
    if source.stride == source.size == 4:
        place(keys, n, shift, cursors, low_keys, <Bytes4*>source.data, <Bytes4*>out.data)
    elif source.stride == source.size == 8:
        place(keys, n, shift, cursors, low_keys, <Bytes8*>source.data, <Bytes8*>out.data)
    else:
        place(keys, n, shift, cursors, low_keys, <Place*>NULL, <Place*>buffer)
        if source.stride:
            copy_items(out, buffer, source, NULL, n)


cdef int split_piece(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const PartitionView* buckets = job.buckets
    cdef uint64_t* keys = <uint64_t*>slot(&job.scratch, worker)
    cdef int32_t* bounds = buckets.bounds + piece * (buckets.n_buckets + 1)
    cdef int32_t cursors[(1 << MAX_BUCKET_BITS) + 1]
    cdef int shift = buckets.shift
    cdef intp first = piece * buckets.piece_length
    cdef intp length = min(buckets.piece_length, job.keys.length - first)
    cdef intp dropped = <intp>(<uint64_t>buckets.n_buckets << shift)  # a bucket after the last
    cdef Items low_keys = items_from(buckets.low_keys, first)
    cdef intp i, n, block, chunk, start, total = 0

    for i in range(buckets.n_buckets + 1):
        cursors[i] = 0
    for block in range(ceil_div(length, BLOCK)):
        start = block * BLOCK
        n = min(<intp>BLOCK, length - start)
        if load_keys(job.keys, first + start, n, dropped, <intp*>keys + start):
            return BAD_INDEX
        for chunk in range(ceil_div(n, CHUNK)):
            prefetch_chunk(&job.streams, first + start + BLOCK + chunk * CHUNK)
            for i in range(start + chunk * CHUNK, start + min(n, (chunk + 1) * CHUNK)):
                cursors[keys[i] >> shift] += 1
    for i in range(buckets.n_buckets + 1):
        bounds[i] = total
        total += cursors[i]
        cursors[i] = bounds[i]

    for block in range(ceil_div(length, BLOCK)):
        start = block * BLOCK
        n = min(<intp>BLOCK, length - start)
        if low_keys.size == 4:
            place_block(job, first, start, keys + start, n, cursors, <uint32_t*>low_keys.data)
        else:
            place_block(job, first, start, keys + start, n, cursors, <uint64_t*>low_keys.data)
    return OK
