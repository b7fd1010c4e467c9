"""Split entries into buckets by the high bits of their keys, so that each bucket fits the cache.

Each piece of the input is ordered by bucket within its own stretch of the output. The keys are
therefore read once, and all scattered writes stay in the cache. A bucket is one run from each
piece, and keeps the order of the input.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint32_t, uint64_t

import numpy as np

from sparsekit._kernels.common cimport BAD_INDEX, BLOCK, OK, bit_length, ceil_div, intp
from sparsekit._kernels.index cimport Index, Keys, load_keys
from sparsekit._kernels.items cimport copy_items, items_from, items_of
from sparsekit._kernels.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for

cnp.import_array()

cdef enum:
    MAX_BUCKET_BITS = 9
    MIN_PIECE = 16384
    RUN_LENGTH = 128  # wanted of an average run, to be worth a jump in memory

ctypedef fused unsigned_t:
    uint32_t
    uint64_t

cdef struct Job:
    const Keys* keys
    const Buckets* buckets
    Items payload  # no data: the payload is each entry's position
    Slots scratch


@cython.final
@cython.no_gc
cdef class Partition:
    """The entries of `index` in about `n_buckets` buckets; dropped entries are in none.

    Each entry carries its item of `payload`, or else its position. Check `status` before use.
    """

    def __cinit__(self, Index index not None, cnp.ndarray payload, intp n_buckets):
        cdef Buckets* buckets = &self.buckets
        cdef Job job
        cdef intp n = index.keys.length, size = index.keys.size
        cdef int bucket_bits = min(bit_length(max(n_buckets, 1) - 1), <int>MAX_BUCKET_BITS)
        buckets.size = size
        buckets.shift = min(62, max(0, bit_length(max(size, 1) - 1) - bucket_bits))
        buckets.n_buckets = ((size - 1) >> buckets.shift) + 1
        buckets.piece_length = max(<intp>MIN_PIECE, RUN_LENGTH * buckets.n_buckets)
        buckets.n_pieces = ceil_div(n, buckets.piece_length)

        job.keys, job.buckets, job.payload = &index.keys, buckets, Items(NULL, 0, 0)
        self.low_keys = np.empty(n, np.int32 if buckets.shift < 32 else np.int64)
        if payload is None:
            self.payload = np.empty(n, np.int32 if n < 1LL << 31 else np.int64)
        else:
            assert len(payload) == n
            job.payload = items_of(payload)
            # A broadcast payload is the same in any order.
            self.payload = np.empty_like(payload, order="C") if job.payload.stride else payload
        cdef cnp.ndarray bounds = np.empty((buckets.n_pieces, buckets.n_buckets + 1), np.int32)
        cdef cnp.ndarray starts = np.zeros(buckets.n_buckets + 1, np.intp)
        self.owners = (bounds, starts)
        buckets.bounds = <int32_t*>cnp.PyArray_DATA(bounds)
        buckets.starts = <intp*>cnp.PyArray_DATA(starts)
        buckets.low_keys = items_of(self.low_keys)
        buckets.payload = items_of(self.payload)

        cdef intp piece, bucket, n_workers = workers_for(buckets.n_pieces)
        _scratch = allocate_slots(&job.scratch, n_workers, min(n, buckets.piece_length) * 8)
        with nogil:
            self.status = parallel_for(split_piece, &job, buckets.n_pieces, n_workers)
            for piece in range(0 if self.status else buckets.n_pieces):
                for bucket in range(buckets.n_buckets + 1):
                    buckets.starts[bucket] += buckets.bounds[
                        piece * (buckets.n_buckets + 1) + bucket
                    ]


cdef inline void place(
    const uint64_t* keys, intp n, int shift, int32_t* cursors, unsigned_t* low_keys, intp* places
) noexcept nogil:
    cdef uint64_t key, mask = (1ULL << shift) - 1
    cdef intp i, at
    for i in range(n):
        key = keys[i]
        at = cursors[key >> shift]
        cursors[key >> shift] = at + 1
        low_keys[at] = <unsigned_t>(key & mask)
        places[i] = at


cdef inline void put_positions(
    unsigned_t* out, const intp* places, intp first, intp n
) noexcept nogil:
    cdef intp i
    for i in range(n):
        out[places[i]] = <unsigned_t>(first + i)


cdef int split_piece(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Buckets* buckets = job.buckets
    cdef uint64_t* keys = <uint64_t*>slot(&job.scratch, worker)
    cdef int32_t* bounds = buckets.bounds + piece * (buckets.n_buckets + 1)
    cdef int32_t cursors[(1 << MAX_BUCKET_BITS) + 1]
    cdef intp places[BLOCK]
    cdef int shift = buckets.shift
    cdef intp first = piece * buckets.piece_length
    cdef intp length = min(buckets.piece_length, job.keys.length - first)
    cdef intp dropped = <intp>(<uint64_t>buckets.n_buckets << shift)  # a bucket after the last
    cdef Items low_keys = items_from(buckets.low_keys, first)
    cdef Items payload = items_from(buckets.payload, first)
    cdef intp i, n, block, start, total = 0

    for i in range(buckets.n_buckets + 1):
        cursors[i] = 0
    for block in range(ceil_div(length, BLOCK)):
        start = block * BLOCK
        n = min(<intp>BLOCK, length - start)
        if load_keys(job.keys, first + start, n, dropped, <intp*>keys + start):
            return BAD_INDEX
        for i in range(start, start + n):
            cursors[keys[i] >> shift] += 1
    for i in range(buckets.n_buckets + 1):
        bounds[i] = total
        total += cursors[i]
        cursors[i] = bounds[i]

    for block in range(ceil_div(length, BLOCK)):
        start = block * BLOCK
        n = min(<intp>BLOCK, length - start)
        if low_keys.size == 4:
            place(keys + start, n, shift, cursors, <uint32_t*>low_keys.data, places)
        else:
            place(keys + start, n, shift, cursors, <uint64_t*>low_keys.data, places)
        if job.payload.data:
            if job.payload.stride:
                copy_items(payload, places, items_from(job.payload, first + start), NULL, n)
        elif payload.size == 4:
            put_positions(<uint32_t*>payload.data, places, first + start, n)
        else:
            put_positions(<uint64_t*>payload.data, places, first + start, n)
    return OK
