"""Sums of dense arrays, all at once or one at a time, with the accuracy of a single sum."""

cimport cython
cimport numpy as cnp

import numpy as np

from sparsekit._engine cimport layout
from sparsekit._kernels.maps.arrays cimport add_into, sum_into
from sparsekit._kernels.runtime.common cimport DECLINED, OVERFLOW, intp
from sparsekit._kernels.runtime.scratch cimport new_array

from sparsekit._accumulate.totals import Divisor
from sparsekit._core.arguments import check_shape
from sparsekit._core.dtypes import FLOAT32, is_number, native, part_dtype, wide_dtype
from sparsekit._core.errors import raise_overflow
from sparsekit._kernels.runtime.scratch import zeros

cnp.import_array()

cdef enum:
    MAX_NARROW_TERMS = 48  # summed in float32 before they join the float64 total


cdef sum_as(tuple addends, cnp.dtype dtype, intp divisor):
    cdef cnp.ndarray first = addends[0]
    out = new_array(cnp.PyArray_NDIM(first), <intp*>cnp.PyArray_DIMS(first), dtype)
    cdef int status = sum_into(out, addends, divisor)
    if status & OVERFLOW:
        raise_overflow(dtype)
    return None if status & DECLINED else out


def sum_arrays(addends):
    """Sum in one pass, or return None unless all are clean arrays of one shape and number dtype."""
    if not addends or not cnp.PyArray_CheckExact(addends[0]):
        return None
    cdef cnp.dtype dtype = (<cnp.ndarray>addends[0]).descr
    if dtype.type_num > cnp.NPY_DOUBLE and not is_number(dtype):
        return None
    return sum_as(tuple(addends), dtype, 1)


cpdef cnp.ndarray clean(cnp.ndarray array, cnp.dtype dtype):
    """Return `array` as the kernels need it, copying only if it is not so already."""
    if array.descr is dtype and cnp.PyArray_ISCARRAY_RO(array):
        return array
    return np.require(array, dtype, "CA")


@cython.final
cdef class DenseTotal:
    """The sum of arrays that come one at a time, in a few times the memory of one."""

    cdef readonly tuple shape
    cdef readonly cnp.dtype dtype
    cdef readonly intp count
    cdef cnp.ndarray recent, earlier
    cdef intp n_recent, room

    def __init__(self, tuple shape, dtype):
        self.shape, self.dtype = shape, native(dtype)
        # float32 is summed as such for a while, which moves half the bytes of a float64 total.
        is_narrow = part_dtype(self.dtype) == FLOAT32
        self.recent = layout.empty(shape, self.dtype if is_narrow else wide_dtype(dtype))
        self.room = MAX_NARROW_TERMS if is_narrow else -1

    def add(self, cnp.ndarray array not None):
        if cnp.PyArray_NDIM(array) != len(self.shape) or not layout.has_shape(array, 0, self.shape):
            check_shape(array, self.shape, "grad", "like the others of this round")
        cdef cnp.ndarray addend = clean(array, self.dtype)
        if self.n_recent == self.room:
            self.flush()
        self.count += 1
        self.n_recent += 1
        if add_into(self.recent, addend, self.n_recent == 1):
            self.room = self.n_recent

    cdef flush(self):
        if self.earlier is None:
            self.earlier = zeros(self.shape, wide_dtype(self.dtype))
        if self.n_recent:
            add_into(self.earlier, self.recent, False)
        self.n_recent, self.room = 0, MAX_NARROW_TERMS

    def result(self, divides=Divisor.NONE):
        if self.earlier is not None:
            self.flush()
        total = self.recent if self.earlier is None else self.earlier
        return sum_as((total,), self.dtype, self.count if divides is Divisor.COUNT else 1)
