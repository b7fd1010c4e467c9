from sparsekit._kernels.access.index cimport Index
from sparsekit._kernels.runtime.common cimport intp


cdef class Groups:
    cdef Index _index
    cdef tuple _layout
    cdef tuple _permuted
    cdef bint _may_be_sorted
    cdef readonly bint has_index, is_kept
    cdef readonly intp length, size

    cdef Index ids(self)
    cdef bint may_drop(self) except -1
    cpdef bint is_sorted(self) except -1
    cpdef tuple layout(self)
    cdef Index permuted(self, Index rows)
    cpdef tuple used(self, bint in_order=*)

cdef Groups new_groups(Index index, bint is_kept)
