cimport numpy as cnp

from sparsekit._kernels.access.index cimport Index
from sparsekit._kernels.runtime.common cimport intp

# Further status flags of these passes.
cdef enum:
    FALLS = 16
    REPEATS = 32

cpdef int scan(Index index) except -1
cpdef bint looks_sorted(Index index) except -1
cpdef int convert(Index index, Index out) except -1
cpdef cnp.ndarray offsets_if_sorted(Index index)
cpdef intp largest(cnp.ndarray ids) except -2
cpdef tuple relabel(Index index)
cdef tuple find_repeats(Index index, bint is_shared)
