"""Label keys that span a short range, which need no hashing, and renumber labels."""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from sparsekit._kernels.access.index cimport id_t
from sparsekit._kernels.access.items cimport Items, items_of
from sparsekit._kernels.access.tables cimport Lane, Rows
from sparsekit._kernels.labels.ids cimport write_ids
from sparsekit._kernels.ranking.ordinals cimport (
    Values,
    can_be_missing,
    describe_values,
    load_ordinals,
)
from sparsekit._kernels.runtime.common cimport BLOCK, GRAIN, OK, ceil_div, intp
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.scratch cimport new_vector

cnp.import_array()

cdef struct Span:
    Values keys
    uint64_t limit
    bint is_too_wide
    int64_t* ends  # the least and the greatest of each task

cdef struct Axis:
    Values keys
    int64_t low, size  # of the ordinals

cdef struct Marks:
    Axis* axes
    intp n_axes
    Items ids
    uint8_t* is_used  # from -1 on

cdef struct Renumbering:
    Items ids
    intp n
    const char* numbers  # from -1 on


cdef int span_task(void* context, intp task, intp worker) noexcept nogil:
    cdef Span* job = <Span*>context
    cdef int64_t keys[BLOCK]
    cdef int64_t low = INT64_MAX, high = INT64_MIN
    cdef int64_t shift = can_be_missing(job.keys.scale)  # makes a missing key the least
    cdef intp i, n, start = task * GRAIN, stop = min(start + GRAIN, job.keys.table.n_rows)
    while start < stop and not job.is_too_wide:
        n = min(<intp>BLOCK, stop - start)
        load_ordinals(&job.keys, Lane(0, 0, 1), Rows(start, NULL, n), keys)
        for i in range(n):
            low, high = min(low, keys[i]), max(high, keys[i] + shift)
        if high > low and <uint64_t>(high - low) > job.limit:
            job.is_too_wide = True
        start += n
    job.ends[2 * task], job.ends[2 * task + 1] = low, high
    return OK


def span(cnp.ndarray keys not None, intp limit):
    """Return the range of the ordinals of the keys that are present, unless it passes `limit`."""
    cdef Span job
    cdef intp task, n_tasks = ceil_div(len(keys), GRAIN)
    cdef int64_t low = INT64_MAX, high = INT64_MIN
    cdef cnp.ndarray ends = new_vector(2 * n_tasks, cnp.NPY_INT64)
    describe_values(keys, &job.keys)
    job.limit, job.is_too_wide, job.ends = limit, False, <int64_t*>cnp.PyArray_DATA(ends)
    run(span_task, &job, n_tasks)
    for task in range(n_tasks):
        low, high = min(low, job.ends[2 * task]), max(high, job.ends[2 * task + 1])
    if job.is_too_wide or high > low and <uint64_t>(high - low) > job.limit:
        return None
    if high < low:
        return range(0)
    return range(low, <object>high + (not can_be_missing(job.keys.scale)))


cdef inline void add_axis(
    const Marks* job, intp a, intp start, intp n, int64_t* cells
) noexcept nogil:
    cdef int64_t keys[BLOCK]
    cdef int64_t cell, low = job.axes[a].low
    cdef uint64_t first, offset, size = job.axes[a].size
    cdef bint is_narrow = job.ids.size == 4  # AVX2 multiplies 32 bits well
    cdef intp i
    load_ordinals(&job.axes[a].keys, Lane(0, 0, 1), Rows(start, NULL, n), keys)
    for i in range(n):
        offset, cell = keys[i] - low, cells[i] if a else 0
        first = <uint64_t><uint32_t>cell * <uint32_t>size if is_narrow else cell * size
        cells[i] = (first + offset) | -<int64_t>((offset >= size) | (cell < 0))


cdef inline void set_flags(uint8_t* is_used, const int64_t* cells, intp n) noexcept nogil:
    """Write only the flags that are new, since threads share their cache lines."""
    cdef int news[BLOCK]
    cdef uint8_t are_old = True
    cdef intp i, n_news = 0
    for i in range(n):
        are_old &= is_used[cells[i]]
    for i in range(0 if are_old else n):
        news[n_news] = i
        n_news += 1 - is_used[cells[i]]
    for i in range(n_news):
        is_used[cells[news[i]]] = True


cdef int mark_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Marks* job = <Marks*>context
    cdef int64_t cells[BLOCK]
    cdef intp a, n, start = task * GRAIN, stop = min(start + GRAIN, job.axes.keys.table.n_rows)
    cdef int status = OK
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        add_axis(job, 0, start, n, cells)
        for a in range(1, job.n_axes):
            add_axis(job, a, start, n, cells)
        status |= write_ids(job.ids, start, n, cells)
        if job.is_used:
            set_flags(job.is_used, cells, n)
        start += n
    return status


def mark(list columns, list spans, cnp.ndarray ids not None, cnp.ndarray is_used):
    """Write each row's cell in the grid of `spans` to `ids`, and tell whether any is outside.

    Such a row gets -1. If there are flags, set `is_used[1 + id]`.
    """
    cdef cnp.ndarray owner = new_vector(len(columns) * sizeof(Axis), cnp.NPY_UINT8)
    cdef Marks job = Marks(<Axis*>cnp.PyArray_DATA(owner), len(columns), items_of(ids), NULL)
    cdef intp a
    for a in range(job.n_axes):
        describe_values(columns[a], &job.axes[a].keys)
        job.axes[a].low, job.axes[a].size = spans[a].start, len(spans[a])
    if is_used is not None:
        job.is_used = <uint8_t*>cnp.PyArray_DATA(is_used) + 1
    return run(mark_task, &job, ceil_div(len(ids), GRAIN)) != OK


cdef inline void look_up(id_t* ids, intp n, const id_t* numbers) noexcept nogil:
    cdef intp i
    for i in range(n):
        ids[i] = numbers[ids[i]]


cdef int renumber_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Renumbering* job = <Renumbering*>context
    cdef intp start = task * GRAIN, n = min(<intp>GRAIN, job.n - start)
    if job.ids.size == 4:
        look_up(<int32_t*>job.ids.data + start, n, <const int32_t*>job.numbers + 1)
    else:
        look_up(<int64_t*>job.ids.data + start, n, <const int64_t*>job.numbers + 1)
    return OK


def renumber(cnp.ndarray ids not None, cnp.ndarray numbers not None):
    """Replace each of the private `ids` by `numbers[1 + id]`."""
    assert numbers.dtype == ids.dtype
    cdef Renumbering job = Renumbering(items_of(ids), len(ids), cnp.PyArray_BYTES(numbers))
    run(renumber_task, &job, ceil_div(job.n, GRAIN))
