"""Give each row its segment's values, in every plane."""

cimport numpy as cnp

from sparsekit._kernels.access.index cimport Index, IndexView, load_keys
from sparsekit._kernels.access.items cimport Items, copy_items
from sparsekit._kernels.runtime.common cimport BAD_INDEX, BLOCK, GRAIN, OK, ceil_div, intp
from sparsekit._kernels.runtime.pool cimport run

cnp.import_array()

cdef enum:
    TASK_BYTES = 8 * GRAIN

cdef struct Job:
    const IndexView* ids
    char* values
    char* out
    intp n_planes, n_values, row_bytes
    intp rows_per_task, planes_per_task, n_stretches


cdef int expand_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef intp ids[BLOCK]
    cdef intp n, plane, size = job.row_bytes, length = job.ids.length
    cdef intp first_plane = task // job.n_stretches * job.planes_per_task
    cdef intp start = task % job.n_stretches * job.rows_per_task
    cdef intp stop = min(start + job.rows_per_task, length)
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        if load_keys(job.ids, start, n, job.ids.size, ids):
            return BAD_INDEX
        for plane in range(first_plane, min(first_plane + job.planes_per_task, job.n_planes)):
            copy_items(
                Items(job.out + (plane * length + start) * size, size, size), NULL,
                Items(job.values + plane * job.n_values * size, size, size), ids, n,
            )
        start += n
    return OK


def expand(cnp.ndarray values not None, Index ids not None, cnp.ndarray out not None):
    """Do `out[:] = values[:, ids]` for C arrays of plain items, with planes, rows and columns.

    If the ids drop, `values` has a last row for those that are dropped.
    """
    cdef Job job
    assert cnp.PyArray_IS_C_CONTIGUOUS(values) and values.shape[1] == ids.view.size + ids.view.drop
    if not cnp.PyArray_NBYTES(out):
        return OK
    job.ids, job.values, job.out = &ids.view, cnp.PyArray_BYTES(values), cnp.PyArray_BYTES(out)
    job.n_planes, job.n_values = values.shape[0], values.shape[1]
    job.row_bytes = values.shape[2] * cnp.PyArray_ITEMSIZE(values)
    job.rows_per_task = min(ceil_div(TASK_BYTES, job.row_bytes), ids.view.length)
    job.planes_per_task = ceil_div(TASK_BYTES, job.rows_per_task * job.row_bytes)
    job.n_stretches = ceil_div(ids.view.length, job.rows_per_task)
    return run(expand_task, &job, job.n_stretches * ceil_div(job.n_planes, job.planes_per_task))
