"""The product of two sparse matrices, row by row.

A first pass counts each row of the result, so that the second can write it in its final place.
A worker has a stamp and a total for every column. The stamp tells whether the row in hand has met
that column, and so nothing is cleared between rows. Each row is sorted while it is in the cache.
One thread computes it, in the order of the entries, so the cuts between pieces change no bit.
"""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint16_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.index cimport id_t, read_once
from sparsekit._kernels.products.operands cimport (
    complex64_t,
    complex128_t,
    first_row,
    is_value_type,
    narrow,
    total_size,
    total_t,
    value_t,
    widened,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    CACHE_LINE,
    GRAIN,
    OK,
    bit_length,
    ceil_div,
    intp,
    sk_prefetch,
    sk_unlikely,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for
from sparsekit._kernels.runtime.scratch cimport new_vector

cnp.import_array()

cdef enum:
    AHEAD = 6  # entries of the left matrix
    MAX_PIECES = 4096
    RANKED = 16  # columns whose ranks are counted together

cdef struct Matrix:
    const intp* offsets
    void* columns
    void* values
    intp n_rows, n_columns
    bint has_wide_columns

# A worker's memory. All but `found` is zero at first, and `totals` and the bits between rows too.
cdef struct Workspace:
    bint is_ready
    uint16_t stamp
    uint16_t* stamps
    void* totals
    uint64_t* bits  # one per column
    uint64_t* summary  # one per word of `bits`
    void* found  # the row's columns

cdef struct Job:
    Matrix left, right, out
    intp* counts
    int value_type
    intp total_size
    intp n_pieces
    Slots workspaces


cdef inline uint64_t column_at(const Matrix* matrix, intp entry) noexcept nogil:
    """Return a column that is still to be checked. A negative one comes out too large."""
    if matrix.has_wide_columns:
        return read_once(<const int64_t*>matrix.columns + entry)
    return read_once(<const int32_t*>matrix.columns + entry)


cdef intp lay_out(const Job* job, Workspace* space) noexcept nogil:
    """Return the bytes of a workspace, and prepare the one at `space` unless that is null."""
    cdef intp n = ceil_div(job.out.n_columns + RANKED, 64) * 64
    cdef intp totals = ceil_div(sizeof(Workspace), CACHE_LINE) * CACHE_LINE
    cdef intp stamps = totals + n * job.total_size
    cdef intp bits = stamps + n * sizeof(uint16_t)
    cdef intp summary = bits + n // 8
    cdef intp found = summary + ceil_div(n, 4096) * 8
    cdef char* base = <char*>space
    if space:
        memset(base, 0, found)
        space[0] = Workspace(
            True, 0, <uint16_t*>(base + stamps), base + totals, <uint64_t*>(base + bits),
            <uint64_t*>(base + summary), base + found,
        )
    return found + n * (8 if job.out.has_wide_columns else 4)


cdef inline Workspace* workspace_of(const Job* job, intp worker) noexcept nogil:
    cdef Workspace* space = <Workspace*>slot(&job.workspaces, worker)
    if not space.is_ready:
        lay_out(job, space)
    return space


cdef inline uint16_t next_stamp(Workspace* space, intp n_columns) noexcept nogil:
    space.stamp += 1
    if sk_unlikely(space.stamp == 0):
        memset(space.stamps, 0, n_columns * sizeof(uint16_t))
        space.stamp = 1
    return space.stamp


cdef inline void prefetch_rows(
    const Matrix* left, const Matrix* right, intp entry, intp value_size
) noexcept nogil:
    """Ask for the offset that a later entry will need, and for the row that a nearer one will."""
    if entry + 2 * AHEAD >= left.offsets[left.n_rows]:
        return
    sk_prefetch(<uintptr_t>right.offsets + column_at(left, entry + 2 * AHEAD) * sizeof(intp))
    cdef intp start = right.offsets[min(column_at(left, entry + AHEAD), <uint64_t>right.n_rows)]
    cdef uintptr_t columns = <uintptr_t>right.columns + (start << 2 + right.has_wide_columns)
    sk_prefetch(columns)
    sk_prefetch(columns + CACHE_LINE)
    if value_size:
        sk_prefetch(<uintptr_t>right.values + start * value_size)
        sk_prefetch(<uintptr_t>right.values + start * value_size + CACHE_LINE)


cdef int count_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Matrix left = job.left, right = job.right
    cdef Workspace* space = workspace_of(job, worker)
    cdef uint16_t* stamps = space.stamps
    cdef uint16_t stamp
    cdef uint64_t inner, column
    cdef intp row, entry, term, n
    for row in range(
        first_row(left.offsets, left.n_rows, piece, job.n_pieces),
        first_row(left.offsets, left.n_rows, piece + 1, job.n_pieces),
    ):
        stamp, n = next_stamp(space, right.n_columns), 0
        for entry in range(left.offsets[row], left.offsets[row + 1]):
            prefetch_rows(&left, &right, entry, 0)
            inner = column_at(&left, entry)
            if sk_unlikely(inner >= <uint64_t>right.n_rows):
                return BAD_INDEX
            for term in range(right.offsets[inner], right.offsets[inner + 1]):
                column = column_at(&right, term)
                if sk_unlikely(column >= <uint64_t>right.n_columns):
                    return BAD_INDEX
                n += stamps[column] != stamp
                stamps[column] = stamp
            if n == right.n_columns:
                break
        job.counts[row] = n
    return OK


cdef inline void sort_by_ranks(id_t* found, intp n, id_t* out) noexcept nogil:
    """Put each of a few distinct columns after all that are smaller, with no branch on them."""
    cdef id_t ranks[RANKED]
    cdef id_t other
    cdef intp i, c, first = 0
    while first < n:
        for c in range(RANKED):
            ranks[c] = 0
        for i in range(n):
            other = read_once(found + i)  # or the compiler swaps the loops, and leaves them scalar
            for c in range(RANKED):
                ranks[c] += other < found[first + c]
        for c in range(min(<intp>RANKED, n - first)):
            out[ranks[c]] = found[first + c]
        first += RANKED


cdef inline intp lowest_bit(uint64_t word) noexcept nogil:
    return bit_length(word & -word) - 1


cdef inline void sort_by_bits(
    const Workspace* space, intp n, intp low, intp high, id_t* out
) noexcept nogil:
    """Set a bit for each column, and read them back. The summary skips the words that are zero."""
    cdef const id_t* found = <const id_t*>space.found
    cdef uint64_t* bits = space.bits
    cdef uint64_t* summary = space.summary
    cdef uint64_t used, word
    cdef intp i, column, at
    for i in range(n):
        column = found[i]
        bits[column >> 6] |= 1ULL << (column & 63)
        summary[column >> 12] |= 1ULL << (column >> 6 & 63)
    for i in range(low >> 12, (high >> 12) + 1):
        used, summary[i] = summary[i], 0
        while used:
            at = i << 6 | lowest_bit(used)
            used &= used - 1
            word, bits[at] = bits[at], 0
            while word:
                out[0] = at << 6 | lowest_bit(word)
                out += 1
                word &= word - 1


cdef void sort_found(const Workspace* space, intp n, id_t* out) noexcept nogil:
    """Write the `n` columns that the row has met, in order, by the way that takes fewest steps."""
    cdef id_t* found = <id_t*>space.found
    cdef id_t low = found[0], high = found[0], n_falls = 0
    cdef const uint16_t* stamps = space.stamps
    cdef uint16_t stamp = space.stamp
    cdef intp i, n_kept = 0
    for i in range(1, n):
        low, high = min(low, found[i]), max(high, found[i])
        n_falls += found[i] < found[i - 1]
    if not n_falls:
        memcpy(out, found, n * sizeof(id_t))
    elif high - low < 6 * n:
        for i in range(low, <intp>high + 1):
            found[n_kept] = i
            n_kept += stamps[i] == stamp
        memcpy(out, found, n * sizeof(id_t))
    elif n // 8 < 12 + (high - low >> 12) // n:
        sort_by_ranks(found, n, out)
    else:
        sort_by_bits(space, n, low, high, out)


cdef int fill_rows(
    const Job* job, Workspace* space, intp first, intp stop, id_t* columns, value_t* values,
    total_t* totals,
) noexcept nogil:
    cdef Matrix left = job.left, right = job.right
    cdef id_t* found = <id_t*>space.found
    cdef uint16_t* stamps = space.stamps
    cdef uint16_t stamp
    cdef uint64_t inner, column
    cdef intp row, entry, term, n
    cdef total_t factor
    for row in range(first, stop):
        stamp, n = next_stamp(space, right.n_columns), 0
        for entry in range(left.offsets[row], left.offsets[row + 1]):
            prefetch_rows(&left, &right, entry, sizeof(value_t))
            inner = column_at(&left, entry)
            if sk_unlikely(inner >= <uint64_t>right.n_rows):
                return BAD_INDEX
            factor = widened((<value_t*>left.values)[entry], totals)
            for term in range(right.offsets[inner], right.offsets[inner + 1]):
                column = column_at(&right, term)
                if sk_unlikely(column >= <uint64_t>right.n_columns):
                    return BAD_INDEX
                found[n] = column
                n += stamps[column] != stamp
                stamps[column] = stamp
                totals[column] = totals[column] + factor * widened(
                    (<value_t*>right.values)[term], totals
                )
        if n != job.out.offsets[row + 1] - job.out.offsets[row]:
            return BAD_INDEX  # another thread has changed the columns since they were counted
        if n:
            sort_found(space, n, columns + job.out.offsets[row])
        for entry in range(job.out.offsets[row], job.out.offsets[row + 1]):
            column = columns[entry]
            narrow(totals[column], values + entry)
            totals[column] = 0
    return OK


cdef int fill_piece(const Job* job, Workspace* space, intp piece, id_t* columns) noexcept nogil:
    cdef intp first = first_row(job.out.offsets, job.out.n_rows, piece, job.n_pieces)
    cdef intp stop = first_row(job.out.offsets, job.out.n_rows, piece + 1, job.n_pieces)
    cdef void* values = job.out.values
    cdef void* totals = space.totals
    if job.value_type == cnp.NPY_FLOAT32:
        return fill_rows(job, space, first, stop, columns, <float*>values, <double*>totals)
    if job.value_type == cnp.NPY_FLOAT64:
        return fill_rows(job, space, first, stop, columns, <double*>values, <double*>totals)
    if job.value_type == cnp.NPY_COMPLEX64:
        return fill_rows(
            job, space, first, stop, columns, <complex64_t*>values, <complex128_t*>totals
        )
    if job.value_type == cnp.NPY_COMPLEX128:
        return fill_rows(
            job, space, first, stop, columns, <complex128_t*>values, <complex128_t*>totals
        )
    return fill_rows(job, space, first, stop, columns, <int64_t*>values, <int64_t*>totals)


cdef int fill_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    if job.out.has_wide_columns:
        return fill_piece(job, workspace_of(job, worker), piece, <int64_t*>job.out.columns)
    return fill_piece(job, workspace_of(job, worker), piece, <int32_t*>job.out.columns)


cdef Matrix describe_matrix(tuple parts, intp n_columns) except *:
    cdef cnp.ndarray offsets = parts[0], columns = parts[1], values = parts[2]
    assert cnp.PyArray_ISCARRAY_RO(offsets) and cnp.PyArray_ITEMSIZE(offsets) == sizeof(intp)
    assert cnp.PyArray_ISCARRAY_RO(columns) and cnp.PyArray_ITEMSIZE(columns) in (4, 8)
    assert cnp.PyArray_ISCARRAY_RO(values)
    cdef Matrix matrix = Matrix(
        <const intp*>cnp.PyArray_DATA(offsets), cnp.PyArray_DATA(columns),
        cnp.PyArray_DATA(values), len(offsets) - 1, n_columns, cnp.PyArray_ITEMSIZE(columns) == 8,
    )
    assert matrix.offsets[matrix.n_rows] == len(columns) == len(values)
    return matrix


def multiply(tuple left not None, tuple right not None, intp n_columns):
    """Return the canonical product of two matrices, or None if a column is out of range.

    Each matrix is (offsets, columns, values). Offsets are trusted, and a row's columns may repeat
    and come in any order. All values have one dtype, which is among `value_t`.
    The cost is a step for each pair of entries that meet, and for each row and column.
    """
    cdef Job job
    cdef cnp.ndarray like = left[2]
    assert is_value_type(like) and like.dtype == right[2].dtype
    job.right = describe_matrix(right, n_columns)
    job.left = describe_matrix(left, job.right.n_rows)
    job.value_type = cnp.PyArray_TYPE(like)
    job.total_size = total_size(like)
    job.out.n_columns, job.out.has_wide_columns = n_columns, n_columns > INT32_MAX

    cdef intp i, n_rows = job.left.n_rows
    cdef double n_steps = len(like) * (4 + len(right[2]) / (job.right.n_rows + 1.0)) + n_rows
    job.n_pieces = 1 + <intp>min(n_steps / (GRAIN // 4), n_rows, <double>MAX_PIECES)
    # A worker must have enough to do to pay for clearing its workspace.
    cdef intp n_workers = workers_for(<intp>min(job.n_pieces, 1 + n_steps / (n_columns + 1)))
    _scratch = allocate_slots(&job.workspaces, n_workers, lay_out(&job, NULL))
    for i in range(n_workers):
        (<Workspace*>slot(&job.workspaces, i)).is_ready = False

    cdef cnp.ndarray offsets = new_vector(n_rows + 1, cnp.NPY_INTP)
    cdef intp* ends = <intp*>cnp.PyArray_DATA(offsets)
    cdef int status
    ends[0], job.counts = 0, ends + 1
    with nogil:
        status = parallel_for(count_task, &job, job.n_pieces, n_workers)
        for i in range(0 if status else n_rows):
            ends[i + 1] += ends[i]
    if status:
        return None

    product = (
        offsets,
        new_vector(ends[n_rows], cnp.NPY_INT64 if job.out.has_wide_columns else cnp.NPY_INT32),
        new_vector(ends[n_rows], job.value_type),
    )
    job.out = describe_matrix(product, n_columns)
    with nogil:
        status = parallel_for(fill_task, &job, job.n_pieces, n_workers)
    return None if status else product
