"""Give each entry the item of a small table that its coordinate names."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from sparsekit._kernels.access.index cimport id_t, read_once
from sparsekit._kernels.access.items cimport Items, items_from, items_of
from sparsekit._kernels.runtime.common cimport BAD_INDEX, GRAIN, OK, ceil_div, intp, sk_unlikely
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.streams cimport CHUNK, ITEMS_AHEAD, follow, prefetch_chunk
from sparsekit._kernels.sparse.lines cimport column_of

cnp.import_array()


cdef inline int gather(
    const id_t* ids, intp start, intp n, const Lookup* lookup, intp size, char* out
) noexcept nogil:
    cdef const char* table = lookup.table.data
    cdef intp n_items = lookup.n_items
    cdef intp i, key, chunk
    for chunk in range(ceil_div(n, CHUNK)):
        prefetch_chunk(&lookup.streams, start + chunk * CHUNK + ITEMS_AHEAD)
        for i in range(chunk * CHUNK, min(n, (chunk + 1) * CHUNK)):
            key = read_once(ids + start + i)
            if sk_unlikely(<uint64_t>key >= <uint64_t>n_items):
                return BAD_INDEX
            memcpy(out + i * size, table + key * size, size)
    return OK


cdef inline int gather_sized(
    const Lookup* lookup, intp start, intp n, intp size, char* out
) noexcept nogil:
    if lookup.column.is_wide:
        return gather(<const int64_t*>lookup.column.data, start, n, lookup, size, out)
    return gather(<const int32_t*>lookup.column.data, start, n, lookup, size, out)


cdef int look_up_items(const Lookup* lookup, intp start, intp n, char* out) noexcept nogil:
    """Write the items of `n` entries from `start` on, and return a status."""
    if lookup.table.size == 1:
        return gather_sized(lookup, start, n, 1, out)
    if lookup.table.size == 4:
        return gather_sized(lookup, start, n, 4, out)
    if lookup.table.size == 8:
        return gather_sized(lookup, start, n, 8, out)
    return gather_sized(lookup, start, n, lookup.table.size, out)


cdef Lookup lookup_of(cnp.ndarray table, cnp.ndarray column, cnp.ndarray out) except *:
    """Describe a lookup. The caller may follow more streams than the column and `out`."""
    cdef Lookup lookup
    assert cnp.PyArray_IS_C_CONTIGUOUS(table)
    lookup.table, lookup.n_items = items_of(table), len(table)
    lookup.column, lookup.streams.n = column_of(column, len(out)), 0
    follow(&lookup.streams, lookup.column.data, column.itemsize)
    follow(&lookup.streams, cnp.PyArray_BYTES(out), out.itemsize)
    return lookup


cdef struct Gather:
    Lookup lookup
    Items out
    intp length


cdef int look_up_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Gather* job = <Gather*>context
    cdef intp start = task * GRAIN, n = min(<intp>GRAIN, job.length - start)
    return look_up_items(&job.lookup, start, n, items_from(job.out, start).data)


def look_up(cnp.ndarray table not None, cnp.ndarray column not None, cnp.ndarray out not None):
    """Do `out[:] = table[column]`, where `out` may be `column`, and return a status."""
    assert cnp.PyArray_ISCARRAY(out) and table.dtype == out.dtype
    cdef Gather job = Gather(lookup_of(table, column, out), items_of(out), len(out))
    return run(look_up_task, &job, ceil_div(job.length, GRAIN))
