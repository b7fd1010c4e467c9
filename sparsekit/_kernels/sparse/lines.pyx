"""Passes over the coordinates of a tensor, whose first axis may be offsets."""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint64_t

from sparsekit._kernels.access.index cimport Index, IndexView, id_t, load_keys
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    GRAIN,
    OK,
    bit_length,
    ceil_div,
    intp,
)
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.scratch cimport desk, new_vector

cnp.import_array()

cdef enum:
    PICKED = 16384  # lines of a task
    NEAR = 3  # entries, which two steps of a bisection cover
    FALLS = 64
    REPEATS = 128

cdef struct Scan:
    Lines lines
    Column columns[MAX_AXES]
    intp limits[MAX_AXES]
    intp n_columns, length
    uint8_t* changes


cdef inline bint compare(
    const id_t* column, intp n, intp limit, bint is_first, int32_t* steps
) noexcept nogil:
    """Where `steps` has a tie, note how a coordinate compares with the one before it.

    Tell whether all are below `limit`.
    """
    cdef id_t signs = 0, last = min(limit - 1, INT32_MAX) if id_t is int32_t else limit - 1
    cdef int32_t step
    cdef intp i
    for i in range(n):
        signs |= column[i] | last - column[i]
        if id_t is int32_t:
            step = column[i] - column[i - 1]
        else:
            step = (column[i] > column[i - 1]) - (column[i] < column[i - 1])
        steps[i] = step if is_first or steps[i] == 0 else steps[i]
    return signs >= 0


cdef inline bint compare_column(
    Column column, intp start, intp n, intp limit, bint is_first, int32_t* steps
) noexcept nogil:
    if column.is_wide:
        return compare(<const int64_t*>column.data + start, n, limit, is_first, steps)
    return compare(<const int32_t*>column.data + start, n, limit, is_first, steps)


cdef int scan_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Scan* job = <Scan*>context
    cdef const intp* offsets = job.lines.offsets
    cdef int32_t steps[BLOCK]
    cdef int32_t least = 1
    cdef uint8_t* changes
    cdef intp c, i, n, start = max(task * GRAIN, 1), stop = min((task + 1) * GRAIN, job.length)
    cdef intp line = offsets_below(job.lines, start) if offsets else 0
    cdef bint is_valid = True
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        if job.n_columns:
            is_valid &= compare_column(job.columns[0], start, n, job.limits[0], True, steps)
        else:
            for i in range(n):
                steps[i] = 0
        for c in range(1, job.n_columns):
            is_valid &= compare_column(job.columns[c], start, n, job.limits[c], False, steps)
        while offsets and offsets[line] < start + n:
            steps[offsets[line] - start] = 1
            line += 1
        for i in range(n):
            least = min(least, steps[i])
        if job.changes:
            changes = job.changes + start
            for i in range(n):
                changes[i] = steps[i] != 0
        start += n
    return (OK if is_valid else BAD_INDEX) | (FALLS if least < 0 else REPEATS if least == 0 else OK)


def scan(cnp.ndarray offsets, columns, limits, intp length, cnp.ndarray changes=None):
    """Tell whether entries are within `limits`, whether they are in order, and if so whether
    they are distinct. They compare by their line, if there are `offsets`, and then by `columns`.

    `changes` receives a flag for each entry that differs from the one before it.
    """
    cdef Scan job
    cdef intp c
    cdef int status = OK
    job.lines, job.n_columns, job.length = lines_of(offsets), len(columns), length
    job.changes = NULL
    assert job.n_columns <= MAX_AXES
    assert offsets is None or job.lines.offsets[job.lines.n] == length
    for c in range(job.n_columns):
        job.columns[c], job.limits[c] = column_of(columns[c], length), limits[c]
        if length and <uint64_t>coordinate(job.columns[c], 0) >= <uint64_t>job.limits[c]:
            status = BAD_INDEX
    if changes is not None and length:
        assert cnp.PyArray_ISCARRAY(changes) and cnp.PyArray_NBYTES(changes) >= length
        job.changes = <uint8_t*>cnp.PyArray_DATA(changes)
        job.changes[0] = True
    status |= run(scan_task, &job, ceil_div(length, GRAIN))
    return not status & BAD_INDEX, not status & FALLS, not status & (FALLS | REPEATS)


cdef void sum_before(intp* totals, intp n) noexcept:
    cdef intp i, total = 0
    for i in range(n):
        totals[i], total = total, total + totals[i]


cdef struct Count:
    Lines lines
    const uint8_t* flags
    intp length
    intp* totals  # of each task, and then of those before it
    intp* out


cdef inline void count_eights(const uint8_t* flags, intp n, uint64_t* words) noexcept nogil:
    """Make each byte of `words` the number of flags set up to it within its word."""
    cdef uint8_t* bits = <uint8_t*>words
    cdef intp i
    words[n >> 3] = 0
    for i in range(n):
        bits[i] = flags[i] != 0
    for i in range((n >> 3) + 1):
        words[i] *= 0x0101010101010101ULL


cdef int count_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Count* job = <Count*>context
    cdef intp start = task * GRAIN, n = min(<intp>GRAIN, job.length - start)
    cdef uint64_t* words = <uint64_t*>desk()
    cdef uint16_t* before = <uint16_t*>(words + GRAIN // 8 + 1)
    cdef intp i, line, at, total = 0
    count_eights(job.flags + start, n, words)
    for i in range((n >> 3) + 1):
        before[i] = total
        total += words[i] >> 56
    for line in range(offsets_below(job.lines, start + 1), offsets_below(job.lines, start + n + 1)):
        at = job.lines.offsets[line] - start - 1
        job.out[line] = before[at >> 3] + (<uint8_t*>words)[at]
    job.totals[task] = total
    return OK


cdef int shift_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Count* job = <Count*>context
    cdef intp line, start = task * GRAIN, total = job.totals[task]
    for line in range(
        offsets_below(job.lines, start + 1), offsets_below(job.lines, start + GRAIN + 1)
    ):
        job.out[line] += total
    return OK


def kept_offsets(cnp.ndarray offsets not None, cnp.ndarray keep not None):
    """Return the lines' offsets among the entries that `keep` flags."""
    cdef Count job
    cdef intp line, n_tasks = ceil_div(len(keep), GRAIN)
    cdef cnp.ndarray out = new_vector(len(offsets), cnp.NPY_INTP)
    cdef cnp.ndarray totals = new_vector(n_tasks, cnp.NPY_INTP)
    job.lines, job.length = lines_of(offsets), len(keep)
    assert cnp.PyArray_IS_C_CONTIGUOUS(keep) and cnp.PyArray_TYPE(keep) == cnp.NPY_BOOL
    assert job.lines.offsets[job.lines.n] == job.length
    job.flags = <const uint8_t*>cnp.PyArray_DATA(keep)
    job.totals, job.out = <intp*>cnp.PyArray_DATA(totals), <intp*>cnp.PyArray_DATA(out)
    for line in range(offsets_below(job.lines, 1)):
        job.out[line] = 0
    run(count_task, &job, n_tasks)
    if n_tasks > 1:
        sum_before(job.totals, n_tasks)
        run(shift_task, &job, n_tasks)
    return out


cdef struct Search:
    Lines lines
    Column columns[MAX_AXES]
    Column points[MAX_AXES + 1]
    intp n_columns, length, n_points
    intp* starts
    intp* stops


cdef inline void bisect(
    const id_t* column, const int64_t* least, intp n, intp* lows, const intp* highs
) noexcept nogil:
    """Move each of `n` lows to the first entry before its high that is at least `least`.

    All take each step together and without a branch, so that their cache misses overlap.
    """
    cdef intp lengths[BLOCK]
    cdef intp _, i, half, longest = 0
    for i in range(n):
        lengths[i] = highs[i] - lows[i]
        longest = max(longest, lengths[i])
    for _ in range(bit_length(longest)):
        for i in range(n):
            half = (lengths[i] + 1) >> 1  # once this is 0, any entry may be read in vain
            lows[i] += half & -<intp>(column[max(lows[i] + half - 1, 0)] < least[i])
            lengths[i] -= half


cdef void bisect_column(
    Column column, const int64_t* least, intp n, intp* lows, const intp* highs
) noexcept nogil:
    if column.is_wide:
        bisect(<const int64_t*>column.data, least, n, lows, highs)
    else:
        bisect(<const int32_t*>column.data, least, n, lows, highs)


cdef void narrow(Column column, int64_t* wanted, intp n, intp* starts, intp* stops) noexcept nogil:
    """Narrow each of `n` runs to the entries that have the wanted coordinate."""
    cdef intp ends[BLOCK]
    cdef intp i, near
    bisect_column(column, wanted, n, starts, stops)
    for i in range(n):
        near = min(starts[i] + NEAR, stops[i])  # most runs are short, and end before this
        ends[i] = stops[i] if coordinate(column, max(near - 1, 0)) == wanted[i] else near
        stops[i], wanted[i] = starts[i], wanted[i] + 1
    bisect_column(column, wanted, n, stops, ends)


cdef int search_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Search* job = <Search*>context
    cdef const Column* points = job.points + (job.lines.offsets != NULL)
    cdef intp c, i, line, first = task * BLOCK, n = min(<intp>BLOCK, job.n_points - first)
    cdef intp* starts = job.starts + first
    cdef intp* stops = job.stops + first
    cdef int64_t wanted[BLOCK]
    for i in range(n):
        starts[i], stops[i] = 0, 0 if job.lines.offsets else job.length
    for i in range(n if job.lines.offsets else 0):
        line = coordinate(job.points[0], first + i)
        if <uint64_t>line < <uint64_t>job.lines.n:
            starts[i], stops[i] = job.lines.offsets[line], job.lines.offsets[line + 1]
    for c in range(job.n_columns if job.length else 0):
        for i in range(n):
            wanted[i] = coordinate(points[c], first + i)
        narrow(job.columns[c], wanted, n, starts, stops)
    return OK


def search(cnp.ndarray offsets, columns, intp length, points):
    """Return where the run of sorted entries at each point starts and stops, by bisection.

    `points` has a private column for the lines, if there are `offsets`, and one for each of
    `columns`. A point out of range has an empty run.
    """
    cdef Search job
    cdef intp c
    job.lines, job.n_columns, job.length = lines_of(offsets), len(columns), length
    job.n_points = len(points[0])
    assert job.n_columns <= MAX_AXES and len(points) == job.n_columns + (offsets is not None)
    assert offsets is None or job.lines.offsets[job.lines.n] == length
    for c in range(job.n_columns):
        job.columns[c] = column_of(columns[c], length)
    for c in range(len(points)):
        job.points[c] = column_of(points[c], job.n_points)
    cdef cnp.ndarray starts = new_vector(job.n_points, cnp.NPY_INTP)
    cdef cnp.ndarray stops = new_vector(job.n_points, cnp.NPY_INTP)
    job.starts, job.stops = <intp*>cnp.PyArray_DATA(starts), <intp*>cnp.PyArray_DATA(stops)
    run(search_task, &job, ceil_div(job.n_points, BLOCK))
    return starts, stops


cdef struct Pick:
    Lines lines
    const IndexView* wanted
    intp* starts
    intp* ends
    intp* totals  # of each task, and then of those before it


cdef int pick_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Pick* job = <Pick*>context
    cdef const intp* offsets = job.lines.offsets
    cdef intp first = task * PICKED, n = min(<intp>PICKED, job.wanted.length - first)
    cdef intp* starts = job.starts + first
    cdef intp* ends = job.ends + first
    cdef intp i, line, total = 0
    if load_keys(job.wanted, first, n, 0, starts):
        return BAD_INDEX
    for i in range(n):
        line = starts[i]
        total += offsets[line + 1] - offsets[line]
        starts[i], ends[i] = offsets[line], total
    job.totals[task] = total
    return OK


cdef int join_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Pick* job = <Pick*>context
    cdef intp* ends = job.ends
    cdef intp i, total = job.totals[task]
    for i in range(task * PICKED, min((task + 1) * PICKED, job.wanted.length)):
        ends[i] += total
    return OK


def pick(cnp.ndarray offsets not None, Index wanted not None):
    """Return where the wanted lines start, and their offsets once joined; None for a bad one."""
    cdef intp n = wanted.view.length, n_tasks = ceil_div(n, PICKED)
    cdef cnp.ndarray starts = new_vector(n, cnp.NPY_INTP), joined = new_vector(n + 1, cnp.NPY_INTP)
    cdef cnp.ndarray totals = new_vector(n_tasks, cnp.NPY_INTP)
    cdef Pick job = Pick(
        lines_of(offsets), &wanted.view, <intp*>cnp.PyArray_DATA(starts),
        <intp*>cnp.PyArray_DATA(joined) + 1, <intp*>cnp.PyArray_DATA(totals),
    )
    assert wanted.view.size == job.lines.n and not wanted.view.drop
    (job.ends - 1)[0] = 0
    if run(pick_task, &job, n_tasks):
        return None
    if n_tasks > 1:
        sum_before(job.totals, n_tasks)
        run(join_task, &job, n_tasks)
    return starts, joined
