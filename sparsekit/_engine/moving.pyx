"""Take, put and compress items of any dtype and layout.

The kernels copy bytes. Objects, and layouts that no flat view can describe, go through NumPy.
"""

import numpy as np

from sparsekit._engine cimport layout, plan
from sparsekit._engine.groups cimport new_groups
from sparsekit._engine.indexes cimport Owned, flatten, own_rows, secured
from sparsekit._kernels.access.claims cimport UNSORTED
from sparsekit._kernels.access.items cimport PyDataType_REFCHK
from sparsekit._kernels.move cimport copying
from sparsekit._kernels.runtime.common cimport intp

from sparsekit._core.dtypes import native
from sparsekit._core.errors import raise_bad_index
from sparsekit._engine import indexes
from sparsekit._kernels.move import compressing
from sparsekit._kernels.move.copying import copy as copy_items
from sparsekit._kernels.order.keys import drop_overwritten
from sparsekit._kernels.runtime.scratch import empty, zeros

cnp.import_array()


cpdef tuple flat_view(cnp.ndarray array, Index index):
    """View `array` as a table with a row per cell of its indexed axes, if that needs no copy.

    The index that comes with the view addresses its rows.
    """
    cdef int depth = index.view.n_axes, ndim = cnp.PyArray_NDIM(array)
    cdef intp[2] shape = [index.view.size, layout.span(array, depth, ndim)]
    if depth == 1 and ndim <= 2:
        return array, index
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return layout.reshaped(array, 2, shape), index
    if depth > 1:
        axes = np.argsort(-np.abs((<object>array).strides[:depth]), kind="stable").tolist()
        array = array.transpose(*axes, *range(depth, ndim))
        columns = index.columns if isinstance(index.columns, tuple) else index.columns.T
        limits = layout.shape_of(array, 0, depth)
        index = Index(tuple([columns[axis] for axis in axes]), limits, index.drop, index.origin)
    try:
        return array.reshape(shape[0], shape[1], copy=False), index
    except ValueError:
        return None


cpdef tuple gatherable(cnp.ndarray array, Index rows):
    """Return a table and its rows, copying from an awkward `array` only the rows in use."""
    cdef tuple view = flat_view(array, rows)
    if view and (not cnp.PyArray_ISCOMPLEX(array) or has_plain_items(view[0])):
        return view
    used, groups = new_groups(rows, False).used()
    return layout.as_table(np.ascontiguousarray(array[used])), groups.index


cpdef bint has_plain_items(cnp.ndarray table) noexcept:
    """Tell whether the kernels can copy the rows of a 1-D or 2-D array as bytes."""
    return not PyDataType_REFCHK(table.descr) and (
        cnp.PyArray_NDIM(table) == 1 or cnp.PyArray_DIM(table, 1) <= 1
        or cnp.PyArray_STRIDE(table, 1) == cnp.PyArray_ITEMSIZE(table)
    )


def locate(cells, shape):
    """Return what NumPy needs to address flat `cells` of leading axes, even of none."""
    return np.unravel_index(cells, (1, *shape))


cpdef take(cnp.ndarray array, Index index, tuple batch_shape=None):
    """Return the slices of `array` at `index`, in native byte order. Dropped keys give zeros."""
    cdef tuple slice_shape = layout.shape_of(array, index.view.n_axes, cnp.PyArray_NDIM(array))
    cdef tuple shape = ((index.view.length,) if batch_shape is None else batch_shape) + slice_shape
    cdef tuple view = flat_view(array, index)
    cdef cnp.ndarray out, rows
    if view and has_plain_items(view[0]):
        rows = out = layout.empty(shape, array.descr)
        if len(shape) != 1 or slice_shape:
            rows = layout.like_table(out, view[0], index.view.length)
        if copying.take(view[0], view[1], rows):
            raise_bad_index(index)
    else:
        out = zeros(shape, array.descr)
        cells = flatten(index)
        kept = cells >= 0 if index.view.drop else slice(None)
        if cnp.PyArray_SIZE(array):
            slices = array[None][locate(cells[kept], index.limits)]
            out.reshape(index.view.length, *slice_shape)[kept] = slices
    if cnp.PyArray_ISNOTSWAPPED(out) and cnp.PyArray_TYPE(out) != cnp.NPY_VOID:
        return out
    return out.astype(native(out.descr), copy=False)


def take_rows(array, rows):
    """Return `array[rows]` for valid rows, or `array` itself for None."""
    return array if rows is None else take(array, Index(rows, array.shape[:1]))


cdef int put_last(cnp.ndarray table, Index index, cnp.ndarray rows) except -1:
    cdef intp length = index.view.length
    cdef intp row_bytes = cnp.PyArray_ITEMSIZE(rows) * layout.span(rows, 1, cnp.PyArray_NDIM(rows))
    cdef Owned owned = secured(index)  # no key may be bad once writing starts
    rows = own_rows(owned, rows, row_bytes)
    if owned.shift in (0, UNSORTED) and owned.order is None:
        if plan.is_worth_thinning(length, index.view.size, row_bytes):
            drop_overwritten(owned.index.columns, index.view.size)
            return copying.put(
                table, Index(owned.index.columns, owned.index.limits, True), rows, True
            )
    return copying.put_in_order(table, owned.index, rows, owned.shift, owned.order)


cpdef put(cnp.ndarray array, Index index, cnp.ndarray rows, bint is_distinct=False):
    """Write one of `rows`, which have the dtype of `array`, at each key, or nothing if one is
    bad. The last of equal keys wins.
    """
    cdef tuple view = flat_view(array, index)
    if view and has_plain_items(view[0]):
        if cnp.PyArray_NDIM(rows) != 1 or layout.span(array, index.view.n_axes, array.ndim) != 1:
            rows = layout.like_table(rows, view[0], index.view.length)
        rows = rows if has_plain_items(rows) else np.ascontiguousarray(rows)
        if not is_distinct:
            put_last(view[0], view[1], rows)
        elif copying.put(view[0], view[1], rows, True):
            raise_bad_index(index)
    elif not cnp.PyArray_SIZE(array):
        indexes.check(index)
    else:
        cells, groups = new_groups(index, False).used()
        last = np.empty(len(cells), np.intp)
        copying.put(last, groups.index, np.arange(index.view.length))
        slice_shape = layout.shape_of(array, index.view.n_axes, cnp.PyArray_NDIM(array))
        array[None][locate(cells, index.limits)] = rows[last].reshape(len(last), *slice_shape)


def compress(keep, arrays):
    """Return `array[keep]` for each 1-D or 2-D array, and the kept positions for each None."""
    plain = tuple([a if a is None or has_plain_items(a) else None for a in arrays])
    return _finish_objects(arrays, plain, compressing.compress(keep, plain))


def join_ranges(starts, offsets, arrays, length):
    """Join the stretches that begin at `starts` and are as long as the gaps in `offsets`."""
    plain = tuple([a if a is None or has_plain_items(a) else None for a in arrays])
    return _finish_objects(arrays, plain, compressing.join_ranges(starts, offsets, plain, length))


def _finish_objects(arrays, plain, outs):
    return [
        array[out] if array is not None and stand_in is None else out
        for array, stand_in, out in zip(arrays, plain, outs, strict=True)
    ]


def copy_into(out, array):
    """Do `out[...] = array`, for arrays of one shape."""
    if plan.is_worth_threads(array.nbytes) and array.dtype == out.dtype and not out.dtype.hasobject:
        if array.flags.c_contiguous and out.flags.c_contiguous:
            return copy_items(array.reshape(-1), out.reshape(-1))
        if array.ndim == 1:
            return copy_items(array, out)
    out[...] = array


def copy(array):
    """Return a C-contiguous copy in native byte order."""
    if not plan.is_worth_threads(array.nbytes):
        return array.astype(native(array.dtype), order="C")
    out = empty(array.shape, native(array.dtype))
    copy_into(out, array)
    return out


def concatenate(arrays, dtype):
    """Join arrays along their first axis."""
    out = empty((sum(map(len, arrays)), *arrays[0].shape[1:]), np.dtype(dtype))
    if not plan.is_worth_threads(out.nbytes // len(arrays)):
        return np.concatenate(arrays, out=out)
    start = 0
    for array in arrays:
        copy_into(out[start : start + len(array)], array)
        start += len(array)
    return out


def offsets_of(lengths):
    offsets = np.zeros(len(lengths) + 1, np.intp)
    lengths.cumsum(out=offsets[1:])
    return offsets
