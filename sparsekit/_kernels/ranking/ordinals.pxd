cimport numpy as cnp
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.string cimport memcpy

from sparsekit._kernels.access.tables cimport Lane, Rows, Table
from sparsekit._kernels.runtime.common cimport intp

cdef enum Scale:
    SIGNED, UNSIGNED, REAL, TIME

cdef struct Values:
    Table table
    Scale scale

cdef int describe_values(cnp.ndarray array, Values* values) except -1
cdef bint load_ordinals(const Values* values, Lane lane, Rows rows, int64_t* out) noexcept nogil


cdef inline bint can_be_missing(Scale scale) noexcept nogil:
    return scale == REAL or scale == TIME


cdef inline int64_t time_of(int64_t ordinal) noexcept nogil:
    return ordinal + 1


cdef inline double number_of(int64_t ordinal, Scale scale) noexcept nogil:
    cdef int64_t bits = ordinal if ordinal >= 0 else -ordinal | INT64_MIN
    cdef double number
    if scale == SIGNED:
        return <double>ordinal
    if scale == UNSIGNED:
        return <double><uint64_t>(ordinal ^ INT64_MIN)
    memcpy(&number, &bits, sizeof(double))
    return number


cdef inline int64_t ordinal_of_zero(Scale scale) noexcept nogil:
    return INT64_MIN if scale == UNSIGNED else -1 if scale == TIME else 0


cdef inline intp count_missing(const int64_t* ordinals, intp n) noexcept nogil:
    cdef intp i, n_missing = 0
    for i in range(n):
        n_missing += ordinals[i] == INT64_MAX
    return n_missing
