# The readers that compiled code calls directly. Their source stays plain Python.

cimport numpy as cnp

cdef object _NDARRAY

cpdef as_array(value, str name)
cpdef as_indices(value, str name)
cpdef as_integer(value, str name)
cpdef as_length(value, str name)
cpdef tuple as_shape(value, str name)
cpdef as_axis(value, Py_ssize_t ndim, str name=*)
cpdef bint as_flag(value, str name) except -1
cpdef bint drops(mode) except -1


cdef inline cnp.ndarray as_integer_array(value, str name):
    is_ready = cnp.PyArray_CheckExact(value) and cnp.PyArray_ISINTEGER(<cnp.ndarray>value)
    return value if is_ready else as_indices(value, name)
