cimport numpy as cnp

from sparsekit._kernels.runtime.common cimport intp

cdef enum:
    MAX_INPUTS = 2

ctypedef void (*InnerLoop)(char** arguments, intp* n, intp* strides, void* data) noexcept nogil

cdef struct LoopView:
    InnerLoop function
    void* data

cdef class Loop:
    cdef LoopView view
    cdef bytes name
    cdef readonly tuple dtypes

    cdef int report(self, int status) except -1

cdef int take_float_faults() noexcept nogil
