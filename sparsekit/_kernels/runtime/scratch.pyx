"""Memory for results, temporaries and staged blocks."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF

import numpy as np

cnp.import_array()

cdef extern from *:
    """
    static __thread char sk_desk[262144] __attribute__((aligned(64)));
    """
    char sk_desk[1]

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, const intp* shape, cnp.dtype dtype, int is_fortran)


cdef void* desk() noexcept nogil:
    """Return the running task's DESK_BYTES for staging blocks, which no stack need then hold."""
    return sk_desk


cdef cnp.ndarray new_array(int ndim, const intp* shape, cnp.dtype dtype):
    Py_INCREF(dtype)  # NumPy takes the reference
    return PyArray_Empty(ndim, shape, dtype, 0)


def empty(shape, dtype):
    """Return what `np.empty` does."""
    return np.empty(shape, dtype)
