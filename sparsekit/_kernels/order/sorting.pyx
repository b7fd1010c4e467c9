"""Finish a partition into a stable order: by counting for dense keys, by radix sort for any."""

cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.order.partition cimport Partition, PartitionView, Run, keys_in, next_run
from sparsekit._kernels.runtime.common cimport GRAIN, OK, bit_length, intp
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for
from sparsekit._kernels.runtime.scratch cimport new_array, new_vector

cnp.import_array()

cdef enum:
    MAX_DIGIT_BITS = 11

ctypedef fused key_t:
    uint32_t
    uint64_t

ctypedef fused payload_t:
    uint32_t
    uint64_t

cdef struct Job:
    const PartitionView* buckets
    intp* keys  # the sorted keys, or the offsets
    char* payload
    int sorted_bits
    Slots scratch


cdef void count_sort(const Job* job, intp bucket, payload_t* out) noexcept nogil:
    cdef const PartitionView* buckets = job.buckets
    cdef const uint32_t* keys = <uint32_t*>buckets.low_keys.data
    cdef const payload_t* payload = <payload_t*>buckets.payload.data
    # Each key's cursor ends up at the end of its run, which is the offset of the next key.
    cdef intp* cursors = job.keys + (bucket << buckets.shift) + 1
    cdef intp i, at, piece, count, total = buckets.starts[bucket]
    cdef intp n_keys = keys_in(buckets, bucket)
    cdef Run run
    memset(cursors, 0, n_keys * sizeof(intp))
    for piece in range(buckets.n_pieces):
        run = next_run(buckets, bucket, piece)
        for i in range(run.start, run.start + run.n):
            cursors[keys[i]] += 1
    for i in range(n_keys):
        count = cursors[i]
        cursors[i] = total
        total += count
    for piece in range(buckets.n_pieces):
        run = next_run(buckets, bucket, piece)
        for i in range(run.start, run.start + run.n):
            at = cursors[keys[i]]
            cursors[keys[i]] = at + 1
            out[at] = payload[i]


cdef int group_task(void* context, intp bucket, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    if job.buckets.payload.size == 4:
        count_sort(job, bucket, <uint32_t*>job.payload)
    else:
        count_sort(job, bucket, <uint64_t*>job.payload)
    return OK


cdef cnp.ndarray prepare(Job* job, Partition partition, cnp.ndarray keys):
    """Set up `job`, and return the array for the ordered payload."""
    cdef const PartitionView* buckets = &partition.view
    cdef intp n = buckets.starts[buckets.n_buckets]
    assert partition.status == OK and buckets.payload.size in (4, 8)
    assert buckets.payload.stride == buckets.payload.size or n == 0
    cdef cnp.ndarray payload = new_array(1, &n, partition.payload.descr)
    job.buckets = buckets
    job.keys = <intp*>cnp.PyArray_DATA(keys)
    job.payload = cnp.PyArray_BYTES(payload)
    return payload


def group(Partition partition not None):
    """Return the offset of every possible key's run, and the payload in key order."""
    cdef const PartitionView* buckets = &partition.view
    cdef Job job
    assert buckets.low_keys.size == 4
    offsets = new_vector(buckets.size + 1, cnp.NPY_INTP)
    payload = prepare(&job, partition, offsets)
    job.keys[0] = 0
    cdef intp n_workers = workers_for((len(payload) + buckets.size) // GRAIN)
    with nogil:
        parallel_for(group_task, &job, buckets.n_buckets, n_workers)
    return offsets, payload


cdef inline key_t key_of(key_t* like, const char* entry) noexcept nogil:
    cdef key_t key
    memcpy(&key, entry, sizeof(key_t))
    return key


cdef void radix_pass(
    key_t* like, payload_t* carried, const char* entries, intp n, int shift, int n_bits, char* out
) noexcept nogil:
    """Order entries, each a key and then its payload, by one digit of their keys."""
    cdef char* cursors[1 << MAX_DIGIT_BITS]
    cdef intp* counts = <intp*>cursors
    cdef key_t digit, mask = (1 << n_bits) - 1
    cdef intp i, count, size = sizeof(key_t) + sizeof(payload_t)
    memset(counts, 0, sizeof(intp) << n_bits)
    for i in range(n):
        counts[key_of(like, entries + i * size) >> shift & mask] += size
    for i in range(1 << n_bits):
        count = counts[i]
        cursors[i] = out
        out += count
    for i in range(n):
        digit = key_of(like, entries + i * size) >> shift & mask
        out = cursors[digit]
        cursors[digit] = out + size
        memcpy(out, entries + i * size, size)


cdef void radix_sort(const Job* job, intp bucket, key_t* scratch, payload_t* out) noexcept nogil:
    cdef const PartitionView* buckets = job.buckets
    cdef const key_t* keys = <key_t*>buckets.low_keys.data
    cdef const payload_t* payload = <payload_t*>buckets.payload.data
    cdef intp first = buckets.starts[bucket], n = buckets.starts[bucket + 1] - first
    cdef intp i, piece, size = sizeof(key_t) + sizeof(payload_t)
    cdef char* entries = <char*>scratch
    cdef char* spare = entries
    cdef key_t in_any = 0, in_all = <key_t>-1
    cdef Run run
    # Side by side, a key and its payload move in one store and dirty one cache line.
    for piece in range(buckets.n_pieces):
        run = next_run(buckets, bucket, piece)
        for i in range(run.n):
            in_any |= keys[run.start + i]
            in_all &= keys[run.start + i]
            memcpy(spare + i * size, keys + run.start + i, sizeof(key_t))
            memcpy(spare + i * size + sizeof(key_t), payload + run.start + i, sizeof(payload_t))
        spare += run.n * size

    # Digits are of equal width, and cover only the bits in which keys differ.
    cdef key_t varying = in_any & ~in_all
    cdef int shift = job.sorted_bits, n_bits, top = bit_length(varying)
    cdef int widest = min(<int>MAX_DIGIT_BITS, bit_length(n) + 1)
    while shift < top:
        while not varying >> shift & 1:
            shift += 1
        n_bits = (top - shift - 1) // ((top - shift - 1) // widest + 1) + 1
        radix_pass(scratch, out, entries, n, shift, n_bits, spare)
        entries, spare = spare, entries
        shift += n_bits
    cdef intp high_bits = bucket << buckets.shift
    cdef intp* out_keys = job.keys + first
    for i in range(n):
        out_keys[i] = high_bits | <intp>key_of(scratch, entries + i * size)
    for i in range(n):
        memcpy(out + first + i, entries + i * size + sizeof(key_t), sizeof(payload_t))


cdef inline void radix_sort_keys(const Job* job, intp bucket, key_t* scratch) noexcept nogil:
    if job.buckets.payload.size == 4:
        radix_sort(job, bucket, scratch, <uint32_t*>job.payload)
    else:
        radix_sort(job, bucket, scratch, <uint64_t*>job.payload)


cdef int sort_task(void* context, intp bucket, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    if job.buckets.low_keys.size == 4:
        radix_sort_keys(job, bucket, <uint32_t*>slot(&job.scratch, worker))
    else:
        radix_sort_keys(job, bucket, <uint64_t*>slot(&job.scratch, worker))
    return OK


def sort(Partition partition not None, int sorted_bits=0):
    """Return the sorted keys, and the payload in their order.

    Keys that differ only in their `sorted_bits` lowest bits must be in order already.
    """
    cdef const PartitionView* buckets = &partition.view
    cdef intp bucket, longest = 1, n = buckets.starts[buckets.n_buckets]
    cdef Job job
    job.sorted_bits = sorted_bits
    keys = new_vector(n, cnp.NPY_INTP)
    payload = prepare(&job, partition, keys)
    for bucket in range(buckets.n_buckets):
        longest = max(longest, buckets.starts[bucket + 1] - buckets.starts[bucket])
    # The longest bucket sets the pace, so more workers than this would only cost memory.
    cdef intp n_workers = workers_for(min(2 * n // GRAIN, n // longest + 1))
    _scratch = allocate_slots(
        &job.scratch, n_workers, 2 * longest * (buckets.low_keys.size + buckets.payload.size)
    )
    with nogil:
        parallel_for(sort_task, &job, buckets.n_buckets, n_workers)
    return keys, payload
