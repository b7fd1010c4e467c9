cimport numpy as cnp

from sparsekit._kernels.access.index cimport Index
from sparsekit._kernels.runtime.common cimport intp


cdef class Owned:
    cdef Index index, order
    cdef int shift

cpdef Index id_index(cnp.ndarray ids, limit, str name, bint drop=*, bint has_mode=*)
cpdef cnp.ndarray flatten(Index index, cnp.ndarray out=*)
cdef Owned secured(Index index)
cdef cnp.ndarray own_rows(Owned owned, cnp.ndarray rows, intp row_bytes)
