cimport numpy as cnp

from sparsekit._kernels.access.items cimport Items
from sparsekit._kernels.runtime.common cimport intp
from sparsekit._kernels.runtime.streams cimport Streams
from sparsekit._kernels.sparse.lines cimport Column

cdef struct Lookup:
    Items table
    intp n_items
    Column column
    Streams streams

cdef Lookup lookup_of(cnp.ndarray table, cnp.ndarray column, cnp.ndarray out) except *
cdef int look_up_items(const Lookup* lookup, intp start, intp n, char* out) noexcept nogil
