"""Move items without looking at them: by index, by mask, or a range at a time."""

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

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
    prefetch_bytes,
    share,
)
from sparsekit._kernels.flags cimport find_set
from sparsekit._kernels.index cimport Index, Keys, follow_keys, load_keys
from sparsekit._kernels.items cimport Items, copy_items, items_from, items_of
from sparsekit._kernels.pool cimport Slots, allocate_slots, run, workers_for
from sparsekit._kernels.streams cimport CHUNK, Streams, follow, prefetch_chunk

cnp.import_array()

cdef enum:
    BYTES_AHEAD = 2048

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
    cdef intp i, n, row, n_mine, start = 0, stop = job.keys.length, low = 0
    cdef uint64_t span = job.keys.size
    if job.is_distinct:
        start, stop = share(stop, task, job.n_tasks), share(stop, task + 1, job.n_tasks)
    else:
        low = share(job.keys.size, task, job.n_tasks)
        span = share(job.keys.size, task + 1, job.n_tasks) - low
    while start < stop:
        n, n_mine = min(<intp>BLOCK, stop - start), 0
        if load_keys(job.keys, start, n, -1, rows):
            return BAD_INDEX
        for i in range(n):
            row = rows[i]
            rows[n_mine], at[n_mine] = row, i
            n_mine += <uint64_t>(row - low) < span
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


cdef struct Columns:
    Items* sources  # no data: each entry's position
    Items* outs
    intp n


cdef list allocate_outputs(Columns* columns, tuple arrays, intp length, intp n_out, list owners):
    cdef Slots slots
    cdef intp c
    cdef list outs = []
    columns.n = len(arrays)
    owners.append(allocate_slots(&slots, 1, 2 * columns.n * sizeof(Items)))
    columns.sources = <Items*>slots.data
    columns.outs = columns.sources + columns.n
    for c, array in enumerate(arrays):
        if array is None:
            columns.sources[c] = Items(NULL, 0, 0)
            outs.append(np.empty(n_out, np.intp))
        else:
            assert len(array) == length
            columns.sources[c] = items_of(array)
            outs.append(np.empty((n_out,) + array.shape[1:], array.dtype))
        columns.outs[c] = items_of(outs[c])
    return outs


cdef struct Compress:
    const uint8_t* flags
    intp length
    intp* starts  # of each task's output
    Columns columns


cdef int count_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Compress* job = <Compress*>context
    cdef const uint8_t* flags = job.flags + task * GRAIN
    cdef unsigned short count = 0
    cdef intp i
    for i in range(min(<intp>GRAIN, job.length - task * GRAIN)):
        count += flags[i] != 0
    job.starts[task + 1] = count
    return OK


cdef int compress_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Compress* job = <Compress*>context
    cdef intp positions[BLOCK]
    cdef intp c, i, n, start = task * GRAIN, done = job.starts[task], end = job.starts[task + 1]
    cdef intp stop = min((task + 1) * GRAIN, job.length)
    cdef Items source, out
    if done == end:
        return OK
    while start < stop:
        n = find_set(job.flags + start, min(<intp>BLOCK, stop - start), positions)
        if n > end - done:
            return BAD_INDEX
        for c in range(job.columns.n):
            source, out = job.columns.sources[c], items_from(job.columns.outs[c], done)
            if source.data == NULL:
                for i in range(n):
                    (<intp*>out.data)[i] = start + positions[i]
            else:
                copy_items(out, NULL, items_from(source, start), positions, n)
                if source.stride <= 16 and n > BLOCK // 16:
                    source = items_from(source, start)
                    prefetch_bytes(source.data, BLOCK * source.stride, BLOCK * source.stride)
                    prefetch_bytes(out.data, n * out.size, n * out.size)
        done += n
        start += BLOCK
    return OK if done == end else BAD_INDEX


def compress(cnp.ndarray keep not None, tuple arrays):
    """Return `array[keep]` for each array, and the kept positions for each None."""
    cdef Compress job
    cdef intp task, n_tasks = ceil_div(len(keep), GRAIN)
    cdef cnp.ndarray starts = np.zeros(n_tasks + 1, np.intp)
    cdef list owners = []
    assert cnp.PyArray_IS_C_CONTIGUOUS(keep) and cnp.PyArray_TYPE(keep) == cnp.NPY_BOOL
    job.flags, job.length = <const uint8_t*>cnp.PyArray_DATA(keep), len(keep)
    job.starts = <intp*>cnp.PyArray_DATA(starts)
    run(count_task, &job, n_tasks)
    for task in range(n_tasks):
        job.starts[task + 1] += job.starts[task]
    outs = allocate_outputs(&job.columns, arrays, job.length, job.starts[n_tasks], owners)
    if run(compress_task, &job, n_tasks):
        raise RuntimeError("the mask changed while it was being applied")
    return outs


cdef struct Ranges:
    const intp* starts
    const intp* offsets
    intp n_ranges
    Columns columns
    intp length


cdef inline void copy_range(Items out, Items source, intp n, bint has_slack) noexcept nogil:
    """Copy `n` items. With slack, up to 64 bytes after them may be read and overwritten."""
    cdef intp i, n_bytes = n * out.size
    if source.stride != out.size:
        for i in range(n):
            memcpy(out.data + i * out.size, source.data + i * source.stride, out.size)
    elif has_slack and n_bytes <= 64:
        memcpy(out.data, source.data, 64)
    else:
        memcpy(out.data, source.data, n_bytes)


cdef inline void fill_range(Items out, const char* item, intp n, bint has_slack) noexcept nogil:
    cdef int narrow
    cdef intp i, wide
    if out.size == 4:
        memcpy(&narrow, item, 4)
        for i in range(16 if has_slack else 0):
            (<int*>out.data)[i] = narrow
        for i in range(16 if has_slack else 0, n):
            (<int*>out.data)[i] = narrow
    else:
        memcpy(&wide, item, 8)
        for i in range(n):
            (<intp*>out.data)[i] = wide


cdef int ranges_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Ranges* job = <Ranges*>context
    cdef const intp* offsets = job.offsets
    cdef intp begin = task * GRAIN, end = min(begin + GRAIN, offsets[job.n_ranges])
    cdef intp c, r, i, n, at, start, middle, first = 0, high = job.n_ranges
    cdef Items source, out
    while high - first > 1:
        middle = (first + high) // 2
        if offsets[middle] <= begin:
            first = middle
        else:
            high = middle
    for c in range(job.columns.n):
        source, at, r = job.columns.sources[c], begin, first
        while at < end:
            n = min(offsets[r + 1], end) - at
            out = items_from(job.columns.outs[c], at)
            if job.starts == NULL:
                fill_range(out, source.data + r * source.stride, n, at + 64 <= end)
            else:
                start = job.starts[r] + at - offsets[r]
                if source.data == NULL:
                    for i in range(n):
                        (<intp*>out.data)[i] = start + i
                else:
                    copy_range(
                        out, items_from(source, start), n,
                        at + 64 <= end and start + 64 <= job.length,
                    )
            at += n
            r += 1
    return OK


cdef list run_ranges(const intp* starts, const intp[::1] offsets, tuple arrays, intp length):
    cdef Ranges job
    cdef list owners = []
    job.starts, job.offsets, job.length = starts, &offsets[0], length
    job.n_ranges = len(offsets) - 1
    outs = allocate_outputs(&job.columns, arrays, length, offsets[job.n_ranges], owners)
    run(ranges_task, &job, ceil_div(offsets[job.n_ranges], GRAIN))
    return outs


def join_ranges(const intp[::1] starts, offsets, tuple arrays, intp length):
    """Join stretches of arrays of `length` items, or of their positions for each None.

    Stretch r begins at `starts[r]` and lands from `offsets[r]` to `offsets[r + 1]`. Both are
    trusted, so they must not be a caller's arrays.
    """
    assert len(offsets) == len(starts) + 1
    return run_ranges(&starts[0], offsets, arrays, length)


def repeat(cnp.ndarray labels not None, offsets):
    """Repeat each 4- or 8-byte label from its offset to the next. The offsets are trusted."""
    assert cnp.PyArray_ITEMSIZE(labels) in (4, 8)
    return run_ranges(NULL, offsets, (labels,), len(offsets) - 1)[0]
