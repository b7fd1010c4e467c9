"""From the arguments of a segment function to the engine's tables, and back."""

cimport numpy as cnp

import numpy as np

from sparsekit._core.arguments cimport as_array, as_axis, as_flag
from sparsekit._engine cimport layout
from sparsekit._engine.groups cimport Groups
from sparsekit._engine.reducing cimport Call, new_call, result_dtype
from sparsekit._segment.ids cimport read_ids

from sparsekit._core import dtypes
from sparsekit._core.arguments import as_dtype
from sparsekit._core.errors import check_unwrapped
from sparsekit._engine.layout import rows_first
from sparsekit._engine.reducing import count, reduce
from sparsekit._engine.reductions import COUNT, MAX, MIN
from sparsekit._engine.summaries import summarise
from sparsekit._segment.ids import covered_axis
from sparsekit._segment.sparse_data import is_sparse, reduce_tensor

cnp.import_array()


cpdef tuple arrange(data, segment_ids, num_segments, axis, mode):
    """Return the data as a table, its groups, its shape, a reduction's shape, and the axis."""
    cdef cnp.ndarray array = as_array(data, "data")
    cdef Groups groups
    cdef tuple ids_shape
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    cdef int ndim = cnp.PyArray_NDIM(array), n_axes = len(ids_shape)
    cdef int first = as_axis(axis, ndim) if ndim else 0
    if not layout.has_shape(array, first, ids_shape):
        covered_axis((<object>array).shape, ids_shape, axis)
    cdef tuple shape = ids_shape if ndim == n_axes else layout.shape_of(array, 0, ndim)
    cdef tuple reduced = (groups.size,)
    if ndim > n_axes:
        reduced = shape[:first] + reduced + shape[first + n_axes :]
    return layout.as_table(array, first, n_axes), groups, shape, reduced, first


def read_weights(weights, tuple shape, tuple ids_shape, int axis):
    """Return a weight for each row of the table, or a table of them."""
    array = as_array(weights, "weights")
    if array.shape not in (ids_shape, shape):
        raise ValueError(
            f"weights has shape {array.shape}; expected {ids_shape}, like the ids"
            + (f", or {shape}, like the data" if shape != ids_shape else "")
        )
    if array.shape == ids_shape:
        return array.reshape(-1)
    return layout.as_table(array, axis, len(ids_shape))


def fill_empty(table, groups, fill_value):
    """Write `fill_value`, if there is one, to the rows of empty segments."""
    if fill_value is not None:
        fill = dtypes.fit_scalar(fill_value, table.dtype, "fill_value")
        rows_first(table)[count(groups) == 0] = fill
    return table


def reduce_by_segment(
    reduction, data, segment_ids, num_segments, axis, skipna, fill_value, mode, dtype=None,
    weights=None, ddof=0,
):
    """Do what the public function of `reduction` does."""
    cdef bint skips = as_flag(skipna, "skipna")
    if dtype is not None:
        dtype = as_dtype(dtype)
    if not cnp.PyArray_Check(data) and is_sparse(data):
        return reduce_tensor(
            [reduction], data, segment_ids, num_segments, axis, mode, skipna=skips, ddof=ddof,
            fill_value=fill_value, dtype=dtype, weights=weights,
        )[0]
    cdef cnp.ndarray table
    cdef Groups groups
    table, groups, shape, reduced, axis = arrange(data, segment_ids, num_segments, axis, mode)
    cdef cnp.dtype source = table.descr
    if weights is not None:
        ids_shape = shape[axis : axis + len(shape) - len(reduced) + 1]
        weights = read_weights(weights, shape, ids_shape, axis)
        source = dtypes.weighted_dtype(source, weights.dtype)
    if source.kind == b"b" and reduction.of_bools:
        reduction = reduction.of_bools
    if not can_fold(reduction, source, skips, fill_value, weights):
        (out,) = summarise(
            [reduction], table, groups, skipna=skips, ddof=ddof, weights=weights, dtype=dtype,
            fill_value=fill_value,
        )
        return out if out.shape == reduced else out.reshape(reduced)

    cdef Call call = new_call(reduction, table, None, weights)
    if dtype is None:
        out = call.allocate(reduced, result_dtype(reduction, source, "data"), groups)
    else:
        out = call.allocate(reduced, reduction.result_dtype(source, dtype), groups)
    out_table, call.skips = call.out, skips and dtypes.family(source) == dtypes.REAL
    call.run(groups)
    if call.skips and reduction.invents_empty:
        mark_empty(reduction, out_table, table, groups)
    if dtype is not None and dtype.kind in "iu" and dtype.itemsize < 8:
        if reduction.weighted and (source.itemsize == 8 or weights is not None):
            # A sum that wrapped could seem to fit
            check_unwrapped(reduce(reduction, table, groups, dtypes.FLOAT64, None, weights), dtype)
    if fill_value is not None:
        fill = dtypes.fit_scalar(fill_value, out.dtype, "fill_value")
        if fill.tobytes() != reduction.empty_value(out.dtype).tobytes():
            fill_empty(out_table, groups, fill)
    return out


cdef bint can_fold(reduction, cnp.dtype source, bint skips, fill_value, weights) except -1:
    """Tell whether one total for each cell is all that the call needs."""
    if not reduction.fold or source.kind == b"m" or source.kind == b"M":
        return False
    if skips:  # then nothing may depend on how many terms are left
        is_counted = reduction.weight_power or fill_value is not None
        return not (is_counted or weights is not None or source.kind == b"c")
    if weights is None:
        return True
    # The fold would narrow the weights to the type of the data.
    return reduction.weighted == reduction.readout and np.can_cast(weights.dtype, source)


cdef mark_empty(reduction, out, table, Groups groups):
    """Make NaN of the extremes that no term has moved from the infinity that they start at."""
    start = reduction.empty_value(out.dtype)
    is_unmoved = out == start
    if not is_unmoved.any():
        return
    whole = Groups.from_offsets(np.array([0, groups.length]))
    cdef Call call = new_call(MIN if start < 0 else MAX, table, None, None)
    others, call.skips = call.allocate(layout.with_rows(table, 1), out.dtype, whole), True
    call.run(whole)
    if (others == start).any():  # it is among the terms too
        is_unmoved = summarise([COUNT], table, groups, skipna=True)[0] == 0
    np.putmask(out, is_unmoved, dtypes.missing_value(out.dtype))
