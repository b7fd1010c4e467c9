cimport numpy as cnp

from sparsekit._engine.groups cimport Groups
from sparsekit._engine.plan cimport Start
from sparsekit._kernels.access.index cimport Index
from sparsekit._kernels.reduce.summary cimport Summary


cdef class Call:
    cdef object reduction
    cdef Summary summary
    cdef cnp.ndarray out, data, weights, divisors, references
    cdef Index rows
    cdef str transform
    cdef Start start
    cdef bint skips  # NaN, in a fold without weights or divisors
    cdef bint is_in_order  # another order of its sums has overflowed
    cdef bint has_repeats  # every key comes more than once

    cdef cnp.ndarray allocate(self, tuple shape, cnp.dtype dtype, Groups groups)
    cdef int run(self, Groups groups) except -1

cdef Call new_call(reduction, cnp.ndarray data, Index rows, cnp.ndarray weights)
cdef cnp.dtype result_dtype(reduction, cnp.dtype source, str name)
