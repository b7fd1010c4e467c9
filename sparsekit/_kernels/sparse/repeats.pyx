"""Add up the repeats that lie near each other, so that fewer entries are left to sort.

Assembling a mesh gives each cell several terms in short succession. Each piece of the input
remembers where it last put each hash of a key, and forgets a key whenever another takes its place.
"""

cimport numpy as cnp
from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys, load_keys
from sparsekit._kernels.access.tables cimport Lane, Rows, Table, describe, view_or_load
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    FLOAT64,
    OK,
    ceil_div,
    intp,
    scrambled,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for
from sparsekit._kernels.runtime.scratch cimport desk, new_vector
from sparsekit._kernels.runtime.streams cimport CHUNK, ITEMS_AHEAD, Streams, follow, prefetch_chunk
from sparsekit._kernels.runtime.system cimport sk_atomic_add

cnp.import_array()

cdef enum:
    PIECE = 65536  # so that a place within it takes 16 bits
    HASH_BITS = 15

PIECE_LENGTH = PIECE

cdef struct Job:
    const IndexView* keys
    Table values
    intp length
    Streams streams
    Slots scratch
    intp* out_keys
    double* sums
    intp n_written
    intp* starts  # of each piece's results, which are packed in the order in which they finish
    intp* counts

cdef struct Desk:
    uint16_t places[1 << HASH_BITS]
    intp keys[BLOCK]
    double values[BLOCK]


cdef int add_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Desk* room = <Desk*>desk()
    cdef intp start = piece * PIECE, stop = min(start + PIECE, job.length)
    cdef intp* keys = <intp*>slot(&job.scratch, worker)
    cdef double* sums = <double*>(keys + PIECE)
    cdef const double* values
    cdef uint16_t* place
    cdef intp i, n, chunk, at, key, count = 0
    memset(room.places, 0, sizeof(room.places))
    keys[0] = -1
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        if load_keys(job.keys, start, n, 0, room.keys):
            return BAD_INDEX
        values = <const double*>view_or_load(
            &job.values, Lane(0, 0, 1), Rows(start, NULL, n), FLOAT64, room.values
        )
        for i in range(n):
            sums[count + i] = -0.0  # the one zero that changes no term
        for chunk in range(ceil_div(n, CHUNK)):
            prefetch_chunk(&job.streams, start + chunk * CHUNK + ITEMS_AHEAD)
            for i in range(chunk * CHUNK, min(n, (chunk + 1) * CHUNK)):
                key = room.keys[i]
                place = room.places + scrambled(key, HASH_BITS)
                at = place[0]
                if keys[at] != key:
                    place[0] = at = count
                    keys[at] = key
                    count += 1
                sums[at] += values[i]
        start += n
    at = sk_atomic_add(&job.n_written, count)
    job.starts[piece], job.counts[piece] = at, count
    memcpy(job.out_keys + at, keys, count * sizeof(intp))
    memcpy(job.sums + at, sums, count * sizeof(double))
    return OK


def add_nearby(Index index not None, cnp.ndarray values not None, intp length):
    """Add the real values of some of the equal keys, among the first `length`.

    Return keys and float64 sums, with where each piece's start and how many they are; or None if
    a key is bad.
    """
    cdef Job job
    cdef intp n_pieces = ceil_div(length, PIECE)
    cdef cnp.ndarray keys = new_vector(length, cnp.NPY_INTP)
    cdef cnp.ndarray sums = new_vector(length, cnp.NPY_FLOAT64)
    cdef cnp.ndarray starts = new_vector(n_pieces, cnp.NPY_INTP)
    cdef cnp.ndarray counts = new_vector(n_pieces, cnp.NPY_INTP)
    assert length <= index.view.length == len(values)
    describe(values, &job.values)
    job.keys, job.length, job.streams.n = &index.view, length, 0
    follow(&job.streams, job.values.data, job.values.row_stride)
    follow_keys(&job.streams, job.keys)
    job.out_keys, job.sums = <intp*>cnp.PyArray_DATA(keys), <double*>cnp.PyArray_DATA(sums)
    job.starts, job.counts = <intp*>cnp.PyArray_DATA(starts), <intp*>cnp.PyArray_DATA(counts)
    job.n_written = 0
    cdef intp n_workers = workers_for(n_pieces)
    cdef int status
    _scratch = allocate_slots(&job.scratch, n_workers, PIECE * (sizeof(intp) + sizeof(double)))
    with nogil:
        status = parallel_for(add_task, &job, n_pieces, n_workers)
    return None if status else (keys, sums, starts, counts)
