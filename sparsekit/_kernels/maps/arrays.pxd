cimport numpy as cnp

from sparsekit._kernels.runtime.common cimport intp

cdef int sum_into(cnp.ndarray out, tuple arrays, intp divisor) except -1
cdef int add_into(cnp.ndarray total, cnp.ndarray addend, bint begins) except -1
