"""Show arrays to the kernels as tables: (rows,), (rows, columns) or (planes, rows, columns)."""

from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

import numpy as np

from sparsekit._engine cimport plan
from sparsekit._kernels.access.items cimport PyDataType_REFCHK
from sparsekit._kernels.move.copying cimport clear
from sparsekit._kernels.runtime.scratch cimport new_array

from sparsekit._core.dtypes import part_dtype
from sparsekit._kernels.runtime import scratch

cnp.import_array()

cdef enum:
    MAX_AXES = 64  # as in NumPy


cdef tuple shape_of(cnp.ndarray array, int start, int stop):
    cdef tuple shape = PyTuple_New(max(stop - start, 0))
    cdef int axis
    for axis in range(start, stop):
        length = <object>cnp.PyArray_DIM(array, axis)
        Py_INCREF(length)
        PyTuple_SET_ITEM(shape, axis - start, length)
    return shape


cdef bint has_shape(cnp.ndarray array, int start, tuple shape) except -1:
    """Tell whether the axes from `start` on begin with these lengths."""
    cdef int axis
    if start + len(shape) > cnp.PyArray_NDIM(array):
        return False
    for axis in range(len(shape)):
        if cnp.PyArray_DIM(array, start + axis) != <intp>shape[axis]:
            return False
    return True


cdef cnp.ndarray empty(tuple shape, cnp.dtype dtype):
    cdef intp lengths[MAX_AXES]
    cdef int axis
    if len(shape) > MAX_AXES:
        return scratch.empty(shape, dtype)  # words the refusal
    for axis in range(len(shape)):
        lengths[axis] = shape[axis]
    return new_array(len(shape), lengths, dtype)


cpdef cnp.ndarray filled(tuple shape, cnp.ndarray value):
    """Return a new array with the 0-D `value` in every cell. Large zeros stay untouched pages."""
    cdef cnp.ndarray out = empty(shape, value.descr)
    cdef intp i
    for i in range(cnp.PyArray_ITEMSIZE(value)):
        if cnp.PyArray_BYTES(value)[i] or PyDataType_REFCHK(value.descr):
            out[...] = value
            return out
    if plan.are_zeros_lazy(cnp.PyArray_NBYTES(out)):
        out = None
        return scratch.zeros(shape, value.descr)
    clear(out)
    return out


cdef cnp.ndarray repeated(cnp.ndarray value, intp length):
    """Return a read-only vector of one native number, which takes no memory."""
    cdef cnp.npy_intp n = length, stride = 0
    cdef cnp.ndarray out = cnp.PyArray_New(
        np.ndarray, 1, &n, cnp.PyArray_TYPE(value), &stride, cnp.PyArray_DATA(value), 0, 0, None
    )
    cnp.set_array_base(out, value)
    return out


def ones(shape, dtype):
    """Return ones that take no memory."""
    return np.ndarray(shape, dtype, np.ones(1, dtype), 0, (0,) * len(shape))


cdef cnp.ndarray reshaped(cnp.ndarray array, int ndim, intp* shape):
    cdef cnp.PyArray_Dims dims
    dims.ptr, dims.len = <cnp.npy_intp*>shape, ndim
    if ndim == cnp.PyArray_NDIM(array):
        if cnp.PyArray_CompareLists(dims.ptr, cnp.PyArray_DIMS(array), ndim):
            return array
    return cnp.PyArray_Newshape(array, &dims, cnp.NPY_CORDER)


cpdef cnp.ndarray as_table(cnp.ndarray array, int axis=0, int n_axes=1):
    """Merge `n_axes` axes from `axis` on into rows. Only some layouts make this a copy."""
    cdef int ndim = cnp.PyArray_NDIM(array), end = axis + n_axes
    if axis == 0 and n_axes == 1 and ndim <= 2:
        return array
    cdef intp[3] shape = [span(array, 0, axis), span(array, axis, end), span(array, end, ndim)]
    return reshaped(array, 3, shape) if axis else reshaped(array, 2, shape + 1)


cdef cnp.ndarray like_table(cnp.ndarray array, cnp.ndarray table, intp n_rows):
    """View a C array with the planes and columns of `table`."""
    cdef int axis, ndim = cnp.PyArray_NDIM(table)
    cdef intp shape[3]
    for axis in range(ndim):
        shape[axis] = n_rows if axis == (ndim == 3) else cnp.PyArray_DIM(table, axis)
    return reshaped(array, ndim, shape)


cpdef tuple with_rows(cnp.ndarray table, n_rows):
    """Return the shape of `table` with another number of rows."""
    cdef int ndim = cnp.PyArray_NDIM(table)
    if ndim == 3:
        return cnp.PyArray_DIM(table, 0), n_rows, cnp.PyArray_DIM(table, 2)
    return (n_rows,) + shape_of(table, 1, ndim)


def per_row(values, table):
    """Shape one value per row so that it broadcasts against `table`."""
    return values if table.ndim == 1 else values[:, None]


def rows_first(table):
    return table.swapaxes(0, 1) if table.ndim == 3 else table


def as_real(table):
    """View complex items as two columns each. Strided columns make this a copy."""
    if table.dtype.kind != "c":
        return table
    if table.ndim == 1:
        table = table[:, None]
    elif table.shape[-1] > 1 and table.strides[-1] != table.itemsize:
        table = np.ascontiguousarray(table)
    return table.view(part_dtype(table.dtype))


cpdef bint reads_across(cnp.ndarray table) noexcept:
    """Tell whether the kernels would read `table` better with its planes and columns swapped."""
    cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(table)
    cdef cnp.npy_intp* strides = cnp.PyArray_STRIDES(table)
    if cnp.PyArray_NDIM(table) == 2:
        return not plan.is_short_plane(shape[0]) and 0 < abs(strides[0]) < abs(strides[1])
    if cnp.PyArray_NDIM(table) == 3 and shape[2] == 1:
        return plan.is_short_plane(shape[1]) or abs(strides[0]) < abs(strides[1])
    return False


cpdef turned(table):
    """Swap the planes and columns of a table that has only one of the two."""
    if table is None or table.ndim == 1:
        return table
    return table.T[..., None] if table.ndim == 2 else table[..., 0].T


def along_memory(data, *others):
    """Turn all these tables if the kernels then read `data` in sequence."""
    tables = (data, *others)
    return tuple([turned(table) for table in tables]) if reads_across(data) else tables
