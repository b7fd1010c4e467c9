"""Count the values of each id, and sum them and their squares, in one pass."""

cimport numpy as cnp
from libc.string cimport memset

from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys, load_keys
from sparsekit._kernels.access.tables cimport Lane, Rows, Table, describe, view_or_load
from sparsekit._kernels.runtime.common cimport BAD_INDEX, BLOCK, FLOAT64, OK, intp, share
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.streams cimport CHUNK, ITEMS_AHEAD, Streams, follow, prefetch_chunk

cnp.import_array()

cdef struct Sums:
    double count, values, squares

cdef struct Job:
    Table values
    const IndexView* ids
    Sums* out
    intp n_pieces


cdef int powers_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Sums* table = job.out + piece * job.ids.size
    cdef intp start = share(job.ids.length, piece, job.n_pieces)
    cdef intp stop = share(job.ids.length, piece + 1, job.n_pieces)
    cdef intp ids[BLOCK]
    cdef double staged[BLOCK]
    cdef const double* values
    cdef double value
    cdef Sums* sums
    cdef intp i, n, at
    cdef Streams streams
    streams.n = 0
    follow(&streams, job.values.data, job.values.row_stride)
    follow_keys(&streams, job.ids)
    memset(table, 0, job.ids.size * sizeof(Sums))
    while start < stop:
        n, at = min(<intp>BLOCK, stop - start), 0
        if load_keys(job.ids, start, n, 0, ids):
            return BAD_INDEX
        values = <const double*>view_or_load(
            &job.values, Lane(0, 0, 1), Rows(start, NULL, n), FLOAT64, staged
        )
        while at < n:
            prefetch_chunk(&streams, start + at + ITEMS_AHEAD)
            for i in range(at, min(at + CHUNK, n)):
                sums, value = table + ids[i], values[i]
                sums.count += 1
                sums.values += value
                sums.squares += value * value
            at += CHUNK
        start += n
    return OK


def sum_powers(cnp.ndarray values not None, Index ids not None, cnp.ndarray out not None):
    """Fill float64 `out`, of shape (pieces, ids, 3), from equal pieces, and return a status."""
    cdef Job job
    describe(values, &job.values)
    job.ids, job.out, job.n_pieces = &ids.view, <Sums*>cnp.PyArray_DATA(out), len(out)
    assert job.values.n_rows == job.ids.length and not job.ids.drop
    assert cnp.PyArray_ISCARRAY(out) and out.nbytes == job.n_pieces * job.ids.size * sizeof(Sums)
    return run(powers_task, &job, job.n_pieces)
