cimport numpy as cnp

from sparsekit._kernels.runtime.common cimport intp

cdef enum:
    DESK_BYTES = 262144

cdef void* desk() noexcept nogil
cdef cnp.ndarray new_array(int ndim, const intp* shape, cnp.dtype dtype)
cdef cnp.ndarray new_zeros(int ndim, const intp* shape, cnp.dtype dtype)


cdef inline cnp.ndarray new_vector(intp length, int type_number):
    return new_array(1, &length, cnp.PyArray_DescrFromType(type_number))
