# A sorted axis as offsets: line r, such as a row of a CSR matrix, is the entries from offsets[r] to
# offsets[r + 1]. Offsets are private and trusted. Columns of coordinates may be a caller's, which
# can change at any time, so no address may rest on their values or their order.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from sparsekit._kernels.access.index cimport id_t
from sparsekit._kernels.runtime.common cimport intp

cdef enum:
    MAX_AXES = 64  # as in NumPy
    SLACK = 32  # items that `spread_lines` may write past the end

cdef struct Lines:
    const intp* offsets  # NULL if there are no lines
    intp n

cdef struct Column:
    const char* data
    bint is_wide  # int64, or else int32


cdef inline Lines lines_of(cnp.ndarray offsets) except *:
    if offsets is None:
        return Lines(NULL, 0)
    assert cnp.PyArray_ISCARRAY_RO(offsets) and cnp.PyArray_ITEMSIZE(offsets) == sizeof(intp)
    return Lines(<const intp*>cnp.PyArray_DATA(offsets), cnp.PyArray_SIZE(offsets) - 1)


cdef inline Column column_of(cnp.ndarray column, intp length) except *:
    assert cnp.PyArray_ISCARRAY_RO(column) and cnp.PyArray_SIZE(column) == length
    assert cnp.PyArray_ISSIGNED(column) and cnp.PyArray_ITEMSIZE(column) >= 4
    return Column(cnp.PyArray_BYTES(column), cnp.PyArray_ITEMSIZE(column) == 8)


cdef inline int64_t coordinate(Column column, intp entry) noexcept nogil:
    if column.is_wide:
        return (<const int64_t*>column.data)[entry]
    return (<const int32_t*>column.data)[entry]


cdef inline intp offsets_below(Lines lines, intp entry) noexcept nogil:
    """Count the offsets, the last included, that are less than `entry`."""
    cdef intp middle, low = 0, high = lines.n + 1
    while low < high:
        middle = (low + high) >> 1
        if lines.offsets[middle] < entry:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline intp line_of(Lines lines, intp entry) noexcept nogil:
    return offsets_below(lines, entry + 1) - 1


cdef inline intp spread_lines(
    Lines lines, intp line, intp start, intp n, const id_t* table, intp factor, id_t* out
) noexcept nogil:
    """Give each of `n` entries from `start` on its line's item, and return the last line.

    Without a table, the item is `factor` times the line. The search begins at `line`. Items are
    written SLACK at a time, so that a short line costs no branch on its length.
    """
    cdef intp i, stop, at = 0
    cdef id_t item
    while True:
        stop = min(lines.offsets[line + 1] - start, n)
        item = table[line] if table else <id_t>(line * factor)
        while True:
            for i in range(SLACK):
                out[at + i] = item
            at += SLACK
            if at >= stop:
                break
        if stop == n:
            return line
        at = max(stop, 0)
        line += 1


cdef inline intp number_lines(
    Lines lines, intp line, intp start, intp n, intp factor, id_t* out
) noexcept nogil:
    return spread_lines(lines, line, start, n, <const id_t*>NULL, factor, out)
