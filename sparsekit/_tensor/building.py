"""Build a tensor from the arguments of its constructor, or from a pickle."""

from typing import Any

import numpy as np

from sparsekit._core.arguments import MAX_LENGTH, as_array, as_indices, as_shape, check_shape
from sparsekit._core.columns import read_columns
from sparsekit._core.typing import Array, Shape
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._kernels.order import keys
from sparsekit._tensor.conversion import checked_axis
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import Storage, Tensor


def _smallest_shape(columns: Any) -> Shape:
    return tuple([min(keys.largest(column.reshape(-1)) + 1, MAX_LENGTH) for column in columns])


def _of_columns(columns: tuple[Array, ...], shape: Shape | None) -> Pattern:
    shape = _smallest_shape(columns) if shape is None else shape
    if len(columns) != len(shape):
        raise ValueError(
            f"indices is a tuple of {len(columns)} arrays; expected one column per axis of "
            f"dense_shape {shape}. For one row per entry, pass list(indices)"
        )
    axes = [checked_axis(c, shape[axis], f"indices[{axis}]") for axis, c in enumerate(columns)]
    return Pattern(axes, columns[0].size)


def _of_rows(indices: Any, shape: Shape | None) -> Pattern:
    array = as_indices(indices, "indices")
    if shape is None:
        if array.ndim != 2:
            raise ValueError(
                f"indices has shape {array.shape}; expected (nnz, ndim), or else a dense_shape"
            )
        shape = _smallest_shape(array.T)
    if array.shape == (0,):
        array = array.reshape(0, len(shape))
    if array.ndim != 2 or array.shape[1] != len(shape):
        advice = ". For one axis, pass indices[:, None]" if array.ndim == len(shape) == 1 else ""
        raise ValueError(
            f"indices has shape {array.shape}; expected (nnz, {len(shape)}), "
            f"for dense_shape {shape}{advice}"
        )
    return Pattern.of_points(array, shape, "indices")


def read_entries(indices: Any, values: Any, dense_shape: Any, copy: bool) -> tuple[Pattern, Array]:
    """Return the checked pattern of rows or columns of `indices`, and its read-only values."""
    shape = None if dense_shape is None else as_shape(dense_shape, "dense_shape")
    columns = read_columns(indices) if isinstance(indices, tuple) else None
    array = as_array(values, "values")
    if columns:
        pattern, batch_shape = _of_columns(columns, shape), columns[0].shape
    else:
        has_no_axes = type(indices) is tuple and not indices and not shape
        pattern = Pattern((), array.size) if has_no_axes else _of_rows(indices, shape)
        batch_shape = (pattern.nnz,)
    if array.shape != (pattern.nnz,):
        if array.ndim:
            check_shape(array, batch_shape, "values", "a value for each entry, or a scalar")
        array, copy = np.broadcast_to(array, batch_shape), True
    array = moving.copy(array) if copy or not array.dtype.isnative else array.view()
    if array.ndim != 1:
        array = array.reshape(-1)
    array.setflags(write=False)
    return pattern, array


def pickled(self: Storage) -> tuple[Any, ...]:
    """Return what `pickle` needs. A compressed axis stays so, and no cache goes along."""
    pattern = self._pattern
    if pattern.major is None:
        return type(self), (pattern.coords, self._values, self.shape)
    offsets = pattern.axes[pattern.major].layout()[0]
    parts = pattern.major, offsets, pattern.columns_besides(pattern.major)
    return _unpickle_compressed, (type(self), *parts, self._values, self.shape)


def _unpickle_compressed(
    cls: type[Tensor], major: int, offsets: Array, columns: list[Array], values: Array, shape: Shape
) -> Tensor:
    lengths = shape[:major] + shape[major + 1 :]
    axes = [checked_axis(c, n, "indices") for c, n in zip(columns, lengths, strict=True)]
    axes.insert(major, Groups.from_offsets(indexes.checked_offsets(offsets, "offsets")))
    if any(axis.length != len(values) for axis in axes):
        raise ValueError("the pickled SparseTensor has arrays of different lengths")
    return cls._new(Pattern(axes, len(values), [major]), values.view())
