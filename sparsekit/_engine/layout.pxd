cimport numpy as cnp

from sparsekit._kernels.runtime.common cimport intp

cdef tuple shape_of(cnp.ndarray array, int start, int stop)
cdef bint has_shape(cnp.ndarray array, int start, tuple shape) except -1
cdef cnp.ndarray empty(tuple shape, cnp.dtype dtype)
cpdef cnp.ndarray filled(tuple shape, cnp.ndarray value)
cdef cnp.ndarray repeated(cnp.ndarray value, intp length)
cdef cnp.ndarray reshaped(cnp.ndarray array, int ndim, intp* shape)
cpdef cnp.ndarray as_table(cnp.ndarray array, int axis=*, int n_axes=*)
cdef cnp.ndarray like_table(cnp.ndarray array, cnp.ndarray table, intp n_rows)
cpdef tuple with_rows(cnp.ndarray table, n_rows)
cpdef bint reads_across(cnp.ndarray table) noexcept
cpdef turned(table)


cdef inline intp span(cnp.ndarray array, int start, int stop) noexcept:
    """Return the number of cells in some axes."""
    return cnp.PyArray_MultiplyList(cnp.PyArray_DIMS(array) + start, max(stop - start, 0))
