"""Read numbers and times as ordinals: int64 that compare as the values do.

Sorting, selecting and hashing are thus compiled for one type. -0.0 and 0.0 share an ordinal, and
every NaN or NaT, which are called missing, has the largest.
"""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from sparsekit._kernels.access.tables cimport Lane, Rows, describe, view_or_load
from sparsekit._kernels.runtime cimport common
from sparsekit._kernels.runtime.common cimport Kind, intp

cnp.import_array()


cdef int describe_values(cnp.ndarray array, Values* values) except -1:
    """Fill `values` from a table of real numbers, dates or durations."""
    describe(array, &values.table)
    if array.descr.kind == c"m" or array.descr.kind == c"M":
        values.scale = TIME
    elif values.table.kind >= common.FLOAT16:
        values.scale = REAL
    else:
        values.scale = UNSIGNED if values.table.kind == common.UINT64 else SIGNED
    return 0


cdef inline bint encode(Scale scale, const int64_t* bits, intp n, int64_t* out) noexcept nogil:
    cdef int64_t word, magnitude, is_missing, any_missing = 0, infinity = 0x7FFLL << 52
    cdef intp i
    for i in range(n):
        word = bits[i]
        if scale == REAL:
            magnitude = word & INT64_MAX
            is_missing = -<int64_t>(magnitude > infinity)
            word = INT64_MAX if is_missing else -magnitude if word < 0 else magnitude
            any_missing |= is_missing
        elif scale == TIME:
            any_missing |= -<int64_t>(word == INT64_MIN)
            word -= 1  # NaT wraps around
        elif scale == UNSIGNED:
            word ^= INT64_MIN
        out[i] = word
    return any_missing != 0


cdef bint load_ordinals(const Values* values, Lane lane, Rows rows, int64_t* out) noexcept nogil:
    """Write the ordinals of one column's rows, and tell whether any is missing."""
    cdef Kind work = common.INT64
    if values.scale == REAL:
        work = common.FLOAT64
    elif values.scale == UNSIGNED:
        work = common.UINT64
    cdef const int64_t* bits = <int64_t*>view_or_load(&values.table, lane, rows, work, out)
    if values.scale == REAL:
        return encode(REAL, bits, rows.n, out)
    if values.scale == TIME:
        return encode(TIME, bits, rows.n, out)
    if values.scale == UNSIGNED:
        return encode(UNSIGNED, bits, rows.n, out)
    return bits != out and encode(SIGNED, bits, rows.n, out)
