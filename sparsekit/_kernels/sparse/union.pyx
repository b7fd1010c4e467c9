"""Merge two indexes whose keys rise strictly.

One pass finds each entry's slot in the union, counted within its piece. With the size of the
union known, further passes put any columns into those slots.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memset

import numpy as np

from sparsekit._kernels.access.index cimport Index, IndexView, load_keys
from sparsekit._kernels.access.items cimport Items, copy_items, items_from, items_of
from sparsekit._kernels.runtime.common cimport BLOCK, OK, ceil_div, intp, prefetch_bytes
from sparsekit._kernels.runtime.pool cimport (
    Slots,
    allocate_slots,
    parallel_for,
    run,
    slot,
    workers_for,
)
from sparsekit._kernels.runtime.streams cimport CHUNK, Streams, follow, prefetch_chunk

cnp.import_array()

cdef enum:
    PIECE = 8192

cdef struct Side:
    const IndexView* keys
    intp* starts  # of each piece
    uint16_t* slots
    Items column  # no data: this side has none

cdef struct Job:
    Side sides[2]
    intp* starts  # of each piece in the union
    Slots scratch
    Items out

# A merge of one piece, under way.
cdef struct Cursor:
    const intp* keys[2]
    uint16_t* slots[2]
    intp done[2]
    intp lengths[2]
    intp n


cdef inline intp key_at(const IndexView* keys, intp position) noexcept nogil:
    cdef intp key = 0
    load_keys(keys, position, 1, 0, &key)
    return key


cdef int cut_task(void* context, intp piece, intp worker) noexcept nogil:
    """Find how many entries of each side come before a piece, keeping equal keys together."""
    cdef const Job* job = <Job*>context
    cdef const IndexView* left = job.sides[0].keys
    cdef const IndexView* right = job.sides[1].keys
    cdef intp middle, total = min(piece * PIECE, left.length + right.length)
    cdef intp low = max(0, total - right.length), high = min(total, left.length)
    while low < high:
        middle = (low + high) // 2
        if key_at(left, middle) <= key_at(right, total - middle - 1):
            low = middle + 1
        else:
            high = middle
    high = total - low
    if low and high < right.length and key_at(left, low - 1) == key_at(right, high):
        high += 1
    job.sides[0].starts[piece], job.sides[1].starts[piece] = low, high
    return OK


cdef Cursor load_piece(const Job* job, intp piece, intp* keys) noexcept nogil:
    cdef Cursor cursor
    cdef const Side* side
    cdef intp s
    for s in range(2):
        side = &job.sides[s]
        cursor.keys[s], cursor.slots[s] = keys, side.slots + side.starts[piece]
        cursor.done[s], cursor.lengths[s] = 0, side.starts[piece + 1] - side.starts[piece]
        load_keys(side.keys, side.starts[piece], cursor.lengths[s], 0, keys)
        keys += cursor.lengths[s]
    cursor.n = 0
    return cursor


cdef inline intp safe_steps(const Cursor* cursor) noexcept nogil:
    return min(cursor.lengths[0] - cursor.done[0], cursor.lengths[1] - cursor.done[1])


cdef inline void advance(Cursor* cursor) noexcept nogil:
    cdef intp i = cursor.done[0], j = cursor.done[1]
    cdef intp a = cursor.keys[0][i], b = cursor.keys[1][j]
    cursor.slots[0][i] = cursor.slots[1][j] = cursor.n  # the side that stays is written again
    cursor.done[0] = i + (a <= b)
    cursor.done[1] = j + (b <= a)
    cursor.n += 1


cdef intp finish(Cursor cursor) noexcept nogil:
    cdef intp s, i
    while safe_steps(&cursor):
        advance(&cursor)
    for s in range(2):
        for i in range(cursor.done[s], cursor.lengths[s]):
            cursor.slots[s][i] = cursor.n
            cursor.n += 1
    return cursor.n


cdef int merge_task(void* context, intp pair, intp worker) noexcept nogil:
    """Merge two pieces in step, since each step of a merge must wait for the one before."""
    cdef const Job* job = <Job*>context
    cdef intp* keys = <intp*>slot(&job.scratch, worker)
    cdef Cursor first = load_piece(job, 2 * pair, keys)
    cdef Cursor second = load_piece(job, 2 * pair + 1, keys + first.lengths[0] + first.lengths[1])
    cdef intp _, n_steps = 1
    while n_steps:
        n_steps = min(safe_steps(&first), safe_steps(&second))
        for _ in range(n_steps):
            advance(&first)
            advance(&second)
    job.starts[2 * pair + 1], job.starts[2 * pair + 2] = finish(first), finish(second)
    return OK


cdef int place_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Items out = items_from(job.out, job.starts[piece])
    cdef intp slots[CHUNK]
    cdef Streams streams
    cdef const Side* side
    cdef intp s, i, n, start
    if job.sides[0].column.data == NULL or job.sides[1].column.data == NULL:
        memset(out.data, 0, (job.starts[piece + 1] - job.starts[piece]) * out.size)
    for s in range(2):
        side = &job.sides[s]
        if side.column.data == NULL:
            continue
        streams.n = 0
        follow(&streams, side.column.data, side.column.stride)
        follow(&streams, <char*>side.slots, sizeof(uint16_t))
        start = side.starts[piece]
        while start < side.starts[piece + 1]:
            n = min(<intp>CHUNK, side.starts[piece + 1] - start)
            for i in range(n):
                slots[i] = side.slots[start + i]
            prefetch_chunk(&streams, start + BLOCK)
            if s == 0 or job.sides[0].column.data == NULL:
                prefetch_bytes(out.data, (slots[0] + BLOCK) * out.size, 2 * CHUNK * out.size)
            copy_items(out, slots, items_from(side.column, start), NULL, n)
            start += n
    return OK


cdef int shared_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef uint8_t n_sides[PIECE + 1]
    cdef uint8_t* flags
    cdef const uint16_t* slots
    cdef intp s, i
    memset(n_sides, 0, PIECE + 1)
    for s in range(2):
        slots = job.sides[s].slots
        for i in range(job.sides[s].starts[piece], job.sides[s].starts[piece + 1]):
            n_sides[slots[i]] += 1
    for s in range(2):
        slots, flags = job.sides[s].slots, <uint8_t*>job.sides[s].column.data
        for i in range(job.sides[s].starts[piece], job.sides[s].starts[piece + 1]):
            flags[i] = n_sides[slots[i]] == 2
    return OK


@cython.final
@cython.no_gc
cdef class Union:
    """The union of two valid, strictly rising indexes, which must not be a caller's arrays."""

    cdef Job job
    cdef intp n_pieces
    cdef tuple owners

    def __cinit__(self, Index left not None, Index right not None):
        cdef Job* job = &self.job
        cdef intp s, piece, n = left.view.length + right.view.length
        self.n_pieces = 2 * ceil_div(n, 2 * PIECE)
        cdef cnp.ndarray starts = np.zeros((3, self.n_pieces + 1), np.intp)
        cdef cnp.ndarray slots = np.empty(n, np.uint16)
        self.owners = (left, right, starts, slots)
        job.starts = <intp*>cnp.PyArray_DATA(starts)
        job.sides[0].keys, job.sides[1].keys = &left.view, &right.view
        for s in range(2):
            job.sides[s].starts = job.starts + (s + 1) * (self.n_pieces + 1)
            job.sides[s].slots = <uint16_t*>cnp.PyArray_DATA(slots) + s * left.view.length
        cdef intp n_workers = workers_for(self.n_pieces // 2)
        _scratch = allocate_slots(&job.scratch, n_workers, min(n, 2 * PIECE + 1) * sizeof(intp))
        with nogil:
            parallel_for(cut_task, job, self.n_pieces + 1, n_workers)
            parallel_for(merge_task, job, self.n_pieces // 2, n_workers)
            for piece in range(self.n_pieces):
                job.starts[piece + 1] += job.starts[piece]

    cdef Job job_on(self, cnp.ndarray left, cnp.ndarray right) except *:
        cdef Job job = self.job
        cdef intp s
        for s, column in enumerate((left, right)):
            job.sides[s].column = Items(NULL, 0, 0)
            if column is not None:
                assert len(column) == job.sides[s].keys.length
                job.sides[s].column = items_of(column)
        return job

    def place(self, cnp.ndarray left, cnp.ndarray right):
        """Return a column of the union from one of either side, or of both. Gaps are zero."""
        cdef Job job = self.job_on(left, right)
        dtype = (right if left is None else left).dtype
        assert right is None or right.dtype == dtype
        out = np.empty(job.starts[self.n_pieces], dtype)
        job.out = items_of(out)
        run(place_task, &job, self.n_pieces)
        return out

    def shared(self):
        """Return flags for each side that mark the entries that the other side has too."""
        left = np.empty(self.job.sides[0].keys.length, bool)
        right = np.empty(self.job.sides[1].keys.length, bool)
        cdef Job job = self.job_on(left, right)
        run(shared_task, &job, self.n_pieces)
        return left, right
