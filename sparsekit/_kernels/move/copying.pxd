cimport numpy as cnp

from sparsekit._kernels.access.index cimport Index

cpdef int take(cnp.ndarray table, Index index, cnp.ndarray out) except -1
cpdef int put(cnp.ndarray table, Index index, cnp.ndarray entries, bint is_distinct=*) except -1
cdef int put_in_order(
    cnp.ndarray table, Index index, cnp.ndarray entries, int shift, Index order
) except -1
cpdef clear(cnp.ndarray out)
