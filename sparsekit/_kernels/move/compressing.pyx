"""Copy some of the items of several arrays: those under a mask, or whole ranges."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

from sparsekit._kernels.access.flags cimport find_set
from sparsekit._kernels.access.index cimport id_t
from sparsekit._kernels.access.items cimport Items, copy_items, items_from, items_of
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    GRAIN,
    OK,
    ceil_div,
    intp,
    prefetch_bytes,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, run
from sparsekit._kernels.runtime.scratch cimport new_array, new_vector

cnp.import_array()

cdef enum:
    BYTES_AHEAD = 2048
    RANGES_AHEAD = 12
    SHORT_BYTES = 128

cdef struct Columns:
    Items* sources  # no data: each entry's position
    Items* outs
    intp n


cdef list allocate_outputs(Columns* columns, tuple arrays, intp length, intp n_out, list owners):
    cdef Slots slots
    cdef intp c
    cdef list outs = []
    cdef intp shape[2]
    shape[0] = n_out
    columns.n = len(arrays)
    owners.append(allocate_slots(&slots, 1, 2 * columns.n * sizeof(Items)))
    columns.sources = <Items*>slots.data
    columns.outs = columns.sources + columns.n
    for c, array in enumerate(arrays):
        if array is None:
            columns.sources[c] = Items(NULL, 0, 0)
            outs.append(new_vector(n_out, cnp.NPY_INTP))
        else:
            assert len(array) == length
            columns.sources[c] = items_of(array)
            shape[1] = cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - 1)
            outs.append(new_array(cnp.PyArray_NDIM(array), shape, (<cnp.ndarray>array).descr))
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
    """Copy `n` items. With slack, SHORT_BYTES are copied even if that is more, to save branches."""
    cdef intp i, n_bytes = n * out.size
    if source.stride != out.size:
        for i in range(n):
            memcpy(out.data + i * out.size, source.data + i * source.stride, out.size)
    elif has_slack and n_bytes <= SHORT_BYTES:
        for i in range(SHORT_BYTES // 32):
            memcpy(out.data + 32 * i, source.data + 32 * i, 32)
    else:
        memcpy(out.data, source.data, n_bytes)


cdef inline void fill_range(id_t* out, const id_t* label, intp n, bint has_slack) noexcept nogil:
    cdef id_t value = label[0]
    cdef intp i, n_short = SHORT_BYTES // sizeof(id_t)
    if has_slack and n <= n_short:
        for i in range(n_short):
            out[i] = value
    else:
        for i in range(n):
            out[i] = value


cdef int ranges_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Ranges* job = <Ranges*>context
    cdef const intp* offsets = job.offsets
    cdef intp begin = task * GRAIN, end = min(begin + GRAIN, offsets[job.n_ranges])
    cdef intp c, r, i, n, at, start, middle, first = 0, high = job.n_ranges
    cdef Items source, out
    cdef bint has_slack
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
            has_slack = (end - at) * out.size >= SHORT_BYTES
            prefetch_bytes(out.data, BYTES_AHEAD, SHORT_BYTES)
            if job.starts == NULL and out.size == 4:
                fill_range(<int32_t*>out.data, <int32_t*>source.data + r, n, has_slack)
            elif job.starts == NULL:
                fill_range(<int64_t*>out.data, <int64_t*>source.data + r, n, has_slack)
            elif source.data == NULL:
                for i in range(n):
                    (<intp*>out.data)[i] = job.starts[r] + at - offsets[r] + i
            else:
                start = job.starts[min(r + RANGES_AHEAD, job.n_ranges - 1)]
                prefetch_bytes(source.data, start * source.stride, SHORT_BYTES)
                start = job.starts[r] + at - offsets[r]
                has_slack &= (job.length - start) * out.size >= SHORT_BYTES
                copy_range(out, items_from(source, start), n, has_slack)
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
    assert cnp.PyArray_ITEMSIZE(labels) in (4, 8) and cnp.PyArray_ISCARRAY_RO(labels)
    return run_ranges(NULL, offsets, (labels,), len(offsets) - 1)[0]
