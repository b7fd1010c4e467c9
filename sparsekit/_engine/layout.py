"""Show arrays to the kernels as tables: (rows,), (rows, columns) or (planes, rows, columns)."""

import math

import numpy as np

from sparsekit._core.dtypes import part_dtype
from sparsekit._core.typing import Array, Shape
from sparsekit._engine import moving
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index

_MIN_PLANE_LENGTH = 64  # below this, starting on a plane costs more than reducing it


def as_table(array: Array, axis: int = 0, n_axes: int = 1) -> Array:
    """Merge `n_axes` axes from `axis` on into rows. Only some layouts make this a copy."""
    if axis == 0 and n_axes == 1 and array.ndim <= 2:
        return array
    shape, end = array.shape, axis + n_axes
    planes = (math.prod(shape[:axis]),) if axis else ()
    return array.reshape(*planes, math.prod(shape[axis:end]), math.prod(shape[end:]))


def with_rows(table: Array, n_rows: int) -> Shape:
    """Return the shape of `table` with another number of rows."""
    shape = table.shape
    return (shape[0], n_rows, shape[2]) if len(shape) == 3 else (n_rows, *shape[1:])


def per_row(values: Array, table: Array) -> Array:
    """Shape one value per row so that it broadcasts against `table`."""
    return values if table.ndim == 1 else values[:, None]


def rows_first(table: Array) -> Array:
    return table.swapaxes(0, 1) if table.ndim == 3 else table


def gatherable(array: Array, rows: Index) -> tuple[Array, Index]:
    """Return a table and its rows, copying from an awkward `array` only the rows in use."""
    view = moving.flat_view(array, rows)
    if view and (array.dtype.kind != "c" or moving.has_plain_items(view[0])):
        return view
    used, groups = Groups(rows).used()
    return as_table(np.ascontiguousarray(array[used])), groups.index


def as_real(table: Array) -> Array:
    """View complex items as two columns each. Strided columns make this a copy."""
    if table.dtype.kind != "c":
        return table
    if table.ndim == 1:
        table = table[:, None]
    elif table.shape[-1] > 1 and table.strides[-1] != table.itemsize:
        table = np.ascontiguousarray(table)
    return table.view(part_dtype(table.dtype))


def along_memory(data: Array, *others: Array | None) -> tuple[Array | None, ...]:
    """Swap planes and columns in these tables if the kernels then read `data` in sequence."""
    shape, strides = data.shape, data.strides
    if data.ndim == 2 and shape[0] >= _MIN_PLANE_LENGTH and 0 < abs(strides[0]) < abs(strides[1]):
        return tuple([None if table is None else table.T[..., None] for table in (data, *others)])
    is_columns = data.ndim == 3 and shape[2] == 1
    if is_columns and (shape[1] < _MIN_PLANE_LENGTH or abs(strides[0]) < abs(strides[1])):
        return tuple([None if table is None else table[..., 0].T for table in (data, *others)])
    return (data, *others)
