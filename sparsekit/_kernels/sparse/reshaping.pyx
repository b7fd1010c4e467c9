"""Give coordinates another shape when their flat positions pass 64 bits."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from sparsekit._kernels.runtime.common cimport OK, ceil_div, intp
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.scratch cimport new_vector
from sparsekit._kernels.sparse.lines cimport MAX_AXES, Column, column_of, coordinate

cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"

cnp.import_array()

cdef enum:
    PIECE = 4096

cdef struct Job:
    Column columns[MAX_AXES]
    uint64_t old[MAX_AXES]
    int64_t* outs[MAX_AXES]
    uint64_t new[MAX_AXES]
    intp n_old, n_new, length


cdef int recast_task(void* context, intp task, intp worker) noexcept nogil:
    """Build each position by Horner's rule, as a number whose digits are the new coordinates."""
    cdef const Job* job = <Job*>context
    cdef intp entry, axis, digit, first = task * PIECE, last = min(first + PIECE, job.length)
    cdef uint64_t carry
    cdef uint128_t total
    for entry in range(first, last):
        for digit in range(job.n_new):
            job.outs[digit][entry] = 0
        for axis in range(job.n_old):
            carry = coordinate(job.columns[axis], entry)
            for digit in range(job.n_new - 1, -1, -1):
                total = <uint128_t>job.outs[digit][entry] * job.old[axis] + carry
                carry = <uint64_t>(total // job.new[digit]) if total >= job.new[digit] else 0
                job.outs[digit][entry] = <uint64_t>total - carry * job.new[digit]
    return OK


def recast(columns, old, new, intp length):
    """Return int64 coordinates in the shape `new` for those in `old`, which has as many cells."""
    cdef Job job
    cdef intp axis
    job.n_old, job.n_new, job.length = len(old), len(new), length
    assert max(job.n_old, job.n_new) <= MAX_AXES and all(new)
    outs = [new_vector(length, cnp.NPY_INT64) for _ in new]
    for axis in range(job.n_old):
        job.columns[axis], job.old[axis] = column_of(columns[axis], length), old[axis]
    for axis in range(job.n_new):
        job.outs[axis], job.new[axis] = <int64_t*>cnp.PyArray_DATA(outs[axis]), new[axis]
    run(recast_task, &job, ceil_div(length, PIECE))
    return outs
