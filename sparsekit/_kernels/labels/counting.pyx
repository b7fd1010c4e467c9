"""Label keys that span a short range, which need no hashing, and renumber labels."""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t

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

cdef struct Marks:
    Values keys
    int64_t low
    uint64_t size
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


cdef int mark_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Marks* job = <Marks*>context
    cdef int64_t ids[BLOCK]
    cdef int64_t low = job.low
    cdef uint64_t size = job.size
    cdef uint8_t* is_used = job.is_used
    cdef uint8_t all_used
    cdef intp i, n, start = task * GRAIN, stop = min(start + GRAIN, job.keys.table.n_rows)
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        load_ordinals(&job.keys, Lane(0, 0, 1), Rows(start, NULL, n), ids)
        for i in range(n):
            ids[i] = ids[i] - low if <uint64_t>(ids[i] - low) < size else -1
        write_ids(job.ids, start, n, ids)
        # Threads share the flags, so they write only where there is news.
        all_used = True
        for i in range(n):
            all_used &= is_used[ids[i]]
        for i in range(0 if all_used else n):
            is_used[ids[i]] = True
        start += n
    return OK


def mark(cnp.ndarray keys not None, int64_t low, cnp.ndarray ids not None, uint8_t[::1] is_used):
    """Write each key's ordinal less `low` to `ids`, and set `is_used[1 + id]`.

    A key that has no flag gets the id -1.
    """
    cdef Marks job
    describe_values(keys, &job.keys)
    job.low, job.size, job.ids, job.is_used = low, len(is_used) - 1, items_of(ids), &is_used[0] + 1
    run(mark_task, &job, ceil_div(len(keys), GRAIN))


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
