from sparsekit._kernels.common cimport intp
from sparsekit._kernels.tables cimport Table

cdef struct Axis:
    Table coordinates
    intp limit

cdef struct Keys:
    Axis* axes
    intp n_axes
    intp length
    intp size
    bint drop

cdef class Index:
    cdef Keys keys
    cdef Axis only_axis
    cdef readonly object columns
    cdef readonly tuple limits
    cdef readonly tuple origin

cdef int load_keys(const Keys* keys, intp start, intp n, intp dropped, intp* out) noexcept nogil
