"""Move items without looking at them: from a table, to a table, or all of them."""

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.common cimport (
    BAD_INDEX,
    BLOCK,
    CACHE_LINE,
    CACHED_BYTES,
    GRAIN,
    L1_BYTES,
    OK,
    ceil_div,
    intp,
    keep_within,
    prefetch_bytes,
    share,
)
from sparsekit._kernels.index cimport Index, Keys, follow_keys, load_keys
from sparsekit._kernels.items cimport Items, copy_items, items_from, items_of
from sparsekit._kernels.pool cimport run, workers_for
from sparsekit._kernels.streams cimport CHUNK, Streams, follow, prefetch_chunk

cnp.import_array()

cdef enum:
    BYTES_AHEAD = 2048
    COPY_BYTES = 8 * GRAIN

cdef struct Indexed:
    const Keys* keys
    Items table
    Items entries
    intp n_tasks
    bint is_distinct
    Streams streams


cdef void copy_prefetching(
    const Indexed* job, intp position, const intp* rows, Items entries, const intp* at, intp n
) noexcept nogil:
    """Copy `entries[at]` to `table[rows]`, or without `at` the other way, while later rows load.

    `position` is that of the next block of keys.
    """
    cdef Items table = job.table
    cdef intp i, length, start = 0, step = CHUNK, n_ahead = 0, n_fetched = 0
    cdef intp n_bytes = min(table.size, <intp>BYTES_AHEAD)
    if job.keys.size * table.size <= L1_BYTES:
        step = n
    elif job.keys.size * table.size > CACHED_BYTES and (table.size > 32 or at):
        # Loads of small items overlap by themselves; stores and long rows do not.
        step, n_ahead = 16 if table.size <= 32 else 4, 2 + BYTES_AHEAD // (table.size + CACHE_LINE)
    while start < n:
        length = min(step, n - start)
        if start % CHUNK == 0:
            prefetch_chunk(&job.streams, position + start)
        if n_ahead:
            for i in range(n_fetched, min(start + length + n_ahead, n)):
                prefetch_bytes(table.data, rows[i] * table.stride, n_bytes)
            n_fetched = start + length + n_ahead
        if at:
            copy_items(table, rows + start, entries, at + start, length)
        else:
            copy_items(items_from(entries, start), NULL, table, rows + start, length)
        start += length


cdef int take_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Indexed* job = <Indexed*>context
    cdef intp rows[BLOCK]
    cdef intp dropped[BLOCK + 1]
    cdef intp start = share(job.keys.length, task, job.n_tasks)
    cdef intp i, n, n_dropped, stop = share(job.keys.length, task + 1, job.n_tasks)
    cdef Items out
    while start < stop:
        n, n_dropped = min(<intp>BLOCK, stop - start), 0
        if load_keys(job.keys, start, n, -1, rows):
            return BAD_INDEX
        for i in range(n if job.keys.drop else 0):
            dropped[n_dropped] = i
            n_dropped += rows[i] < 0
            rows[i] = max(rows[i], 0)
        out = items_from(job.entries, start)
        if job.keys.size:
            copy_prefetching(job, start + n, rows, out, NULL, n)
        for i in range(n_dropped):
            memset(out.data + dropped[i] * out.size, 0, out.size)
        start += n
    return OK


cdef Indexed start_job(cnp.ndarray table, Index index, cnp.ndarray entries) except *:
    cdef Indexed job
    job.keys, job.table, job.entries = &index.keys, items_of(table), items_of(entries)
    job.streams.n = 0
    follow_keys(&job.streams, job.keys)
    follow(&job.streams, job.entries.data, job.entries.stride)
    assert len(table) == job.keys.size and len(entries) == job.keys.length
    assert job.table.size == job.entries.size
    job.n_tasks = min(job.keys.length, 1 + job.keys.length * (job.table.size + 16) // (8 * GRAIN))
    return job


def take(cnp.ndarray table not None, Index index not None, cnp.ndarray out not None):
    """Do `out[:] = table[index]`, with zero bytes for dropped keys, and return a status."""
    cdef Indexed job = start_job(table, index, out)
    assert cnp.PyArray_IS_C_CONTIGUOUS(out)
    return run(take_task, &job, job.n_tasks)


cdef int put_task(void* context, intp task, intp worker) noexcept nogil:
    """Read all keys and write those in one range of rows, so that the last write always wins.

    Distinct keys are simply shared out.
    """
    cdef const Indexed* job = <Indexed*>context
    cdef intp rows[BLOCK]
    cdef intp at[BLOCK]
    cdef intp n, n_mine, start = 0, stop = job.keys.length, low = 0
    cdef uint64_t span = job.keys.size
    if job.is_distinct:
        start, stop = share(stop, task, job.n_tasks), share(stop, task + 1, job.n_tasks)
    else:
        low = share(job.keys.size, task, job.n_tasks)
        span = share(job.keys.size, task + 1, job.n_tasks) - low
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        if load_keys(job.keys, start, n, -1, rows):
            return BAD_INDEX
        n_mine = keep_within(rows, n, low, span, 0, rows, at)
        copy_prefetching(job, start + n, rows, items_from(job.entries, start), at, n_mine)
        start += n
    return OK


def put(
    cnp.ndarray table not None, Index index not None, cnp.ndarray entries not None,
    bint is_distinct=False,
):
    """Do `table[index] = entries` and return a status. A bad key leaves the table part written."""
    cdef Indexed job = start_job(table, index, entries)
    assert cnp.PyArray_ISWRITEABLE(table)
    job.is_distinct = is_distinct
    if not is_distinct:
        job.n_tasks = workers_for(job.n_tasks)
    return run(put_task, &job, job.n_tasks)


cdef struct Copy:
    Items source, out
    intp n_bytes


cdef int copy_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Copy* job = <Copy*>context
    cdef intp start = task * COPY_BYTES
    cdef intp n_bytes = min(<intp>COPY_BYTES, job.n_bytes - start)
    memcpy(job.out.data + start, job.source.data + start, n_bytes)
    return OK


def copy(cnp.ndarray source not None, cnp.ndarray out not None):
    """Copy between contiguous 1-D arrays of one dtype."""
    cdef Copy job = Copy(items_of(source), items_of(out), cnp.PyArray_NBYTES(out))
    assert cnp.PyArray_IS_C_CONTIGUOUS(source) and cnp.PyArray_IS_C_CONTIGUOUS(out)
    assert cnp.PyArray_NBYTES(source) == job.n_bytes
    run(copy_task, &job, ceil_div(job.n_bytes, COPY_BYTES))
