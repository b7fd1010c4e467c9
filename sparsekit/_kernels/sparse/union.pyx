"""Merge two sets of entries whose keys rise strictly.

One pass finds each entry's slot in the union, counted within its piece. With the size of the
union known, further passes put any columns into those slots. Keys that turn out not to rise give
an error or a meaningless union, but every slot is within it.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint16_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.index cimport Index, IndexView, load_keys
from sparsekit._kernels.access.items cimport Items, items_from, items_of
from sparsekit._kernels.runtime.common cimport BAD_INDEX, BLOCK, OK, ceil_div, intp, share
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.scratch cimport desk, new_array, new_vector
from sparsekit._kernels.sparse.lines cimport SLACK, Lines, line_of, lines_of, number_lines
from sparsekit._kernels.sparse.ufuncs cimport Loop, LoopView, take_float_faults

cnp.import_array()

cdef enum:
    PIECE = 4096  # entries of both sides, or one more to keep equal keys together
    WAYS = 4  # pieces of a task, which are merged in step since each step waits for the one before
    STAGE_BYTES = (PIECE + 4) * 16

cdef struct Side:
    const IndexView* keys
    Lines lines  # if set, the most significant part of the keys
    intp* starts  # of each piece
    Items column  # no data: this side has none

cdef struct Job:
    Side sides[2]
    intp n_pieces
    intp* starts  # of each piece in the union
    uint16_t* slots  # piece by piece, those of the left side and then those of the right
    Items out
    LoopView loop

# One side's entries in one piece.
cdef struct Part:
    intp first, n
    uint16_t* slots

# A merge under way, as positions among the keys and slots of its task.
cdef struct Cursor:
    intp left, right, left_end, right_end

ctypedef void (*Step)(const Job* job, intp piece) noexcept nogil

cdef struct Pass:
    Job job
    Step step


cdef inline intp entries_before(const Job* job, intp piece) noexcept nogil:
    return job.sides[0].starts[piece] + job.sides[1].starts[piece]


cdef inline Part part_of(const Job* job, intp side, intp piece) noexcept nogil:
    cdef const intp* starts = job.sides[side].starts + piece
    cdef intp before = job.sides[0].starts[piece + side] + job.sides[1].starts[piece]
    return Part(starts[0], starts[1] - starts[0], job.slots + before)


cdef int load_side(const Side* side, intp start, intp n, intp* keys) noexcept nogil:
    cdef int64_t bases[BLOCK + SLACK]
    cdef intp i, length, done = 0
    if load_keys(side.keys, start, n, 0, keys):
        return BAD_INDEX
    if side.lines.offsets == NULL:
        return OK
    cdef intp line = line_of(side.lines, start)
    while done < n:
        length = min(<intp>BLOCK, n - done)
        line = number_lines(side.lines, line, start + done, length, side.keys.size, &bases[0])
        for i in range(length):
            keys[done + i] += bases[i]
        done += length
    return OK


cdef inline intp key_at(const Side* side, intp position) noexcept nogil:
    cdef intp key = 0
    load_keys(side.keys, position, 1, 0, &key)  # the merge reports a bad one
    return key


cdef intp lines_before(const Job* job, intp total) noexcept nogil:
    """Count the offsets that have fewer than `total` entries of both sides before them."""
    cdef const intp* left = job.sides[0].lines.offsets
    cdef const intp* right = job.sides[1].lines.offsets
    cdef intp middle, low = 0, high = job.sides[0].lines.n + 1
    while low < high:
        middle = (low + high) >> 1
        if left[middle] + right[middle] < total:
            low = middle + 1
        else:
            high = middle
    return low


cdef int cut_task(void* context, intp task, intp worker) noexcept nogil:
    """Find how many entries of each side come before each piece, keeping equal keys together."""
    cdef const Job* job = <Job*>context
    cdef const Side* left = &job.sides[0]
    cdef const Side* right = &job.sides[1]
    cdef Cursor span = Cursor(0, 0, left.keys.length, right.keys.length)  # which the cut is in
    cdef intp piece, line, middle, total, low, high
    for piece in range(task * WAYS + 1, (task + 1) * WAYS + 1):
        total = share(left.keys.length + right.keys.length, piece, job.n_pieces)
        if left.lines.offsets and total:
            line = lines_before(job, total)
            span.left, span.left_end = left.lines.offsets[line - 1], left.lines.offsets[line]
            span.right, span.right_end = right.lines.offsets[line - 1], right.lines.offsets[line]
        low, high = max(span.left, total - span.right_end), min(total - span.right, span.left_end)
        while low < high:
            middle = (low + high) // 2
            if key_at(left, middle) <= key_at(right, total - middle - 1):
                low = middle + 1
            else:
                high = middle
        high = total - low
        if low > span.left and high < span.right_end:
            high += key_at(left, low - 1) == key_at(right, high)
        left.starts[piece], right.starts[piece] = low, high
    return OK


cdef inline intp safe_steps(const Cursor* cursor) noexcept nogil:
    return min(cursor.left_end - cursor.left, cursor.right_end - cursor.right)


cdef inline void advance(Cursor* cursor, const intp* keys, uint16_t* slots, intp n) noexcept nogil:
    cdef intp a = keys[cursor.left], b = keys[cursor.right]
    slots[cursor.left] = slots[cursor.right] = n  # the side that stays is written again
    cursor.left += a <= b
    cursor.right += b <= a


cdef intp finish(Cursor cursor, const intp* keys, uint16_t* slots, intp n) noexcept nogil:
    cdef intp i
    while safe_steps(&cursor):
        advance(&cursor, keys, slots, n)
        n += 1
    for i in range(cursor.left_end - cursor.left):
        slots[cursor.left + i] = n + i
    for i in range(cursor.right_end - cursor.right):
        slots[cursor.right + i] = n + i
    return n + cursor.left_end - cursor.left + cursor.right_end - cursor.right


cdef int merge_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef intp* keys = <intp*>desk()
    cdef uint16_t* slots = job.slots + entries_before(job, task * WAYS)
    cdef Cursor cursors[WAYS]
    cdef Part left, right
    cdef intp way, step, at = 0, n = 0, n_steps = 1
    for way in range(WAYS):
        left, right = part_of(job, 0, task * WAYS + way), part_of(job, 1, task * WAYS + way)
        if load_side(&job.sides[0], left.first, left.n, keys + at):
            return BAD_INDEX
        if load_side(&job.sides[1], right.first, right.n, keys + at + left.n):
            return BAD_INDEX
        cursors[way] = Cursor(at, at + left.n, at + left.n, at + left.n + right.n)
        at += left.n + right.n
    cdef Cursor a = cursors[0], b = cursors[1], c = cursors[2], d = cursors[3]
    while n_steps:
        n_steps = min(safe_steps(&a), safe_steps(&b), safe_steps(&c), safe_steps(&d))
        for step in range(n, n + n_steps):
            advance(&a, keys, slots, step)
            advance(&b, keys, slots, step)
            advance(&c, keys, slots, step)
            advance(&d, keys, slots, step)
        n += n_steps
    cursors[0], cursors[1], cursors[2], cursors[3] = a, b, c, d
    for way in range(WAYS):
        job.starts[task * WAYS + way + 1] = finish(cursors[way], keys, slots, n)
    return OK


cdef inline void scatter_sized(char* out, Part part, Items source, intp size) noexcept nogil:
    cdef intp i
    for i in range(part.n):
        memcpy(out + part.slots[i] * size, source.data + i * source.stride, size)


cdef void scatter(const Job* job, intp side, intp piece, char* out) noexcept nogil:
    cdef Part part = part_of(job, side, piece)
    cdef Items source = items_from(job.sides[side].column, part.first)
    if source.size == 4:
        scatter_sized(out, part, source, 4)
    elif source.size == 8:
        scatter_sized(out, part, source, 8)
    elif source.size == 1:
        scatter_sized(out, part, source, 1)
    else:
        scatter_sized(out, part, source, source.size)


cdef void place_piece(const Job* job, intp piece) noexcept nogil:
    cdef char* out = items_from(job.out, job.starts[piece]).data
    cdef intp side
    # Besides filling gaps, this brings the piece into the cache faster than scattered writes do.
    memset(out, 0, (job.starts[piece + 1] - job.starts[piece]) * job.out.size)
    for side in range(2):
        if job.sides[side].column.data:
            scatter(job, side, piece, out)


cdef void combine_piece(const Job* job, intp piece) noexcept nogil:
    cdef char* arguments[3]
    cdef intp strides[3]
    cdef intp side, n = job.starts[piece + 1] - job.starts[piece]
    for side in range(2):
        arguments[side] = <char*>desk() + side * STAGE_BYTES
        strides[side] = job.sides[side].column.size
        memset(arguments[side], 0, n * strides[side])
        scatter(job, side, piece, arguments[side])
    arguments[2], strides[2] = items_from(job.out, job.starts[piece]).data, job.out.size
    job.loop.function(arguments, &n, strides, job.loop.data)


cdef void flag_shared(const Job* job, intp piece) noexcept nogil:
    cdef uint8_t* n_sides = <uint8_t*>desk()
    cdef uint8_t* flags
    cdef Part part
    cdef intp side, i
    memset(n_sides, 0, job.starts[piece + 1] - job.starts[piece])
    for side in range(2):
        part = part_of(job, side, piece)
        for i in range(part.n):
            n_sides[part.slots[i]] += 1
    for side in range(2):
        part = part_of(job, side, piece)
        flags = <uint8_t*>job.sides[side].column.data + part.first
        for i in range(part.n):
            flags[i] = n_sides[part.slots[i]] == 2


cdef void write_offsets(const Job* job, intp piece) noexcept nogil:
    """A line begins at the earlier of the slots of each side's next entry."""
    cdef Part left = part_of(job, 0, piece), right = part_of(job, 1, piece)
    cdef intp line, i, j, slot, first = job.starts[piece], n = job.starts[piece + 1] - first
    cdef intp end = entries_before(job, piece + 1) + (piece + 1 == job.n_pieces)
    for line in range(lines_before(job, entries_before(job, piece)), lines_before(job, end)):
        # Cuts respect the lines whatever the columns hold, so neither of these is negative.
        i = job.sides[0].lines.offsets[line] - left.first
        j = job.sides[1].lines.offsets[line] - right.first
        slot = min(left.slots[i] if i < left.n else n, right.slots[j] if j < right.n else n)
        (<intp*>job.out.data)[line] = first + slot


cdef int pass_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Pass* each = <Pass*>context
    cdef intp piece
    take_float_faults()
    for piece in range(task * WAYS, (task + 1) * WAYS):
        each.step(&each.job, piece)
    return take_float_faults()


@cython.final
@cython.no_gc
cdef class Union:
    """The union of two indexes. With offsets for both, a key is a line and then the index's."""

    cdef Job job
    cdef tuple owners

    def __cinit__(
        self, Index left not None, Index right not None,
        cnp.ndarray left_offsets=None, cnp.ndarray right_offsets=None,
    ):
        cdef Job* job = &self.job
        cdef intp piece, n = left.view.length + right.view.length
        cdef intp n_tasks = max(ceil_div(n, WAYS * PIECE), 1)
        job.n_pieces = WAYS * n_tasks
        cdef cnp.ndarray starts = new_vector(3 * (job.n_pieces + 1), cnp.NPY_INTP)
        cdef cnp.ndarray slots = new_vector(n, cnp.NPY_UINT16)
        self.owners = (left, right, left_offsets, right_offsets, starts, slots)
        job.starts, job.slots = <intp*>cnp.PyArray_DATA(starts), <uint16_t*>cnp.PyArray_DATA(slots)
        self.read_side(0, left, left_offsets)
        self.read_side(1, right, right_offsets)
        assert job.sides[0].lines.n == job.sides[1].lines.n
        run(cut_task, job, n_tasks)
        cdef bint has_falls = False
        for piece in range(job.n_pieces):
            has_falls |= min(part_of(job, 0, piece).n, part_of(job, 1, piece).n) < 0
        if has_falls or run(merge_task, job, n_tasks):
            raise RuntimeError("a tensor's indices were changed after it was made from them")
        job.starts[0] = 0
        for piece in range(job.n_pieces):
            job.starts[piece + 1] += job.starts[piece]

    cdef int read_side(self, intp number, Index index, cnp.ndarray offsets) except -1:
        cdef Side* side = &self.job.sides[number]
        side.keys, side.lines = &index.view, lines_of(offsets)
        assert offsets is None or side.lines.offsets[side.lines.n] == index.view.length
        side.starts = self.job.starts + (number + 1) * (self.job.n_pieces + 1)
        side.starts[0] = 0
        return 0

    cdef int each_piece(
        self, Step step, cnp.ndarray left, cnp.ndarray right, cnp.ndarray out, Loop loop
    ) except -1:
        cdef Pass each = Pass(self.job, step)
        cdef intp side
        for side, column in enumerate((left, right)):
            each.job.sides[side].column = Items(NULL, 0, 0)
            if column is not None:
                assert len(column) == each.job.sides[side].keys.length
                each.job.sides[side].column = items_of(column)
        if out is not None:
            each.job.out = items_of(out)
        if loop is not None:
            each.job.loop = loop.view
        return run(pass_task, &each, each.job.n_pieces // WAYS)

    def place(self, cnp.ndarray left, cnp.ndarray right):
        """Return a column of the union from one of either side, or of both. Gaps are zero."""
        dtype = (right if left is None else left).dtype
        assert right is None or right.dtype == dtype
        out = new_array(1, self.job.starts + self.job.n_pieces, dtype)
        self.each_piece(place_piece, left, right, out, None)
        return out

    def combine(self, Loop loop not None, cnp.ndarray left not None, cnp.ndarray right not None):
        """Return the loop's result at each entry of the union, where a missing value is zero."""
        assert (left.dtype, right.dtype) == loop.dtypes[:2]
        out = new_array(1, self.job.starts + self.job.n_pieces, loop.dtypes[2])
        loop.report(self.each_piece(combine_piece, left, right, out, loop))
        return out

    def shared(self):
        """Return flags for each side that mark the entries that the other side has too."""
        left = new_vector(self.job.sides[0].keys.length, cnp.NPY_BOOL)
        right = new_vector(self.job.sides[1].keys.length, cnp.NPY_BOOL)
        self.each_piece(flag_shared, left, right, None, None)
        return left, right

    def offsets(self):
        """Return the offsets of the lines in the union."""
        assert self.job.sides[0].lines.offsets and self.job.sides[1].lines.offsets
        out = new_vector(self.job.sides[0].lines.n + 1, cnp.NPY_INTP)
        self.each_piece(write_offsets, None, None, out, None)
        return out
