"""Select along axes by slices and integer arrays, as NumPy does."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array, as_axis, as_indices
from sparsekit._core.dtypes import INT64, index_dtype
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving
from sparsekit._tensor.conversion import to_dense
from sparsekit._tensor.masking import boolean_mask, copy_runs, retain
from sparsekit._tensor.order import reorder
from sparsekit._tensor.pattern import Pattern, make_axis, replace_axes
from sparsekit._tensor.shaping import reshape, transpose
from sparsekit._tensor.storage import Storage, Tensor


def _between(tensor: Tensor, axis: int, low: int, high: int) -> Tensor:
    """Keep the entries with `low <= index <= high`. If they are one run, they are shared."""
    pattern = tensor._pattern
    column = pattern.coords[axis]
    if low == 0 and high == tensor.shape[axis] - 1:
        return tensor
    if not pattern.is_sorted_along(axis):
        keep = column >= low
        keep &= column <= high
        return retain(tensor, keep)
    start, stop = column.searchsorted(np.array([low, high + 1], column.dtype)).tolist()
    coords = [c[start:stop] for c in pattern.coords]
    return tensor._new(pattern.subset(coords, stop - start), tensor._values[start:stop])


def slice_axis(tensor: Tensor, axis: int, chosen: range) -> Tensor:
    """Keep the indices in `chosen`, which lies within the axis, and number them from 0."""
    if chosen == range(tensor.shape[axis]):
        return tensor
    low, high = sorted([chosen[0], chosen[-1]]) if chosen else (0, -1)
    tensor = _between(tensor, axis, low, high)
    step = chosen.step if len(chosen) > 1 else 1
    column = tensor._pattern.coords[axis]
    if chosen and chosen[0]:
        column = column - chosen[0]
    if step != 1:
        distances, column = column, column // step
        if step != -1:
            keep = column * step == distances
            tensor, (column,) = retain(tensor, keep), moving.compress(keep, [column])
    old = tensor._pattern
    sorted_by = old.sorted_by
    if step < 0 and axis in sorted_by:
        sorted_by = sorted_by[: sorted_by.index(axis)]
    axes = replace_axes(old.axes, axis, 1, make_axis(column, len(chosen)))
    return tensor._new(Pattern(axes, old.nnz, sorted_by, old.is_distinct), tensor._values)


def take(self: Tensor, indices: ArrayLike, axis: int = 0) -> Tensor:
    """Select indices along an axis, as `numpy.take` does, except that none may be negative.

    Parameters
    ----------
    indices : array_like of int
        In any order, and with repeats. Their shape replaces the axis.
    axis : int
        The axis to select along.

    Examples
    --------
    >>> sk.eye(3, dtype=int).take([2, 2, 0]).to_dense()
    array([[0, 0, 1],
           [0, 0, 1],
           [1, 0, 0]])
    """
    given, axis = as_indices(indices, "indices"), as_axis(axis, self.ndim)
    old, length = self._pattern, self.shape[axis]
    wanted = indexes.flatten(indexes.id_index(given, length, "indices", has_mode=False))
    if length <= 4 * (old.nnz + len(wanted)):
        offsets, order = old.axes[axis].layout()
        starts, stops = (moving.take_rows(ends, wanted) for ends in (offsets[:-1], offsets[1:]))
    else:
        column, order = old.coords[axis], None
        if not old.is_sorted_along(axis):
            column, order = indexes.sort(old.axes[axis].index)
        starts, stops = column.searchsorted(wanted), column.searchsorted(wanted, "right")
    labels = np.arange(len(wanted), dtype=index_dtype(len(wanted)))
    coords, values = copy_runs(self, axis, starts, stops, labels, order)
    shape = replace_axes(self.shape, axis, 1, len(wanted))
    sorted_by = [axis, *[a for a in old.sorted_by if a != axis]]
    pattern = Pattern.of(coords, shape, len(values), sorted_by, old.is_distinct or None)
    tensor = self._new(pattern, values)
    if given.ndim == 1:
        return tensor
    return reshape(tensor, (*shape[:axis], *given.shape, *shape[axis + 1 :]))


def _read_item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice) or type(item) is int:
        return item
    array = as_array(item, "index")
    if array.dtype == bool and array.ndim:
        return array
    array = as_indices(item, "index")
    return array if array.ndim else operator.index(array)


def _axes_used(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if isinstance(item, np.ndarray) and item.dtype == bool else 1


def _wrapped(item: Any, axis: int, length: int) -> Any:
    """Return integers with the negative ones counted from the end."""
    is_array = isinstance(item, np.ndarray)
    for value in ((item.min(), item.max()) if item.size else ()) if is_array else (item,):
        if not -length <= int(value) < length:
            raise IndexError(f"index {value} is out of range [{-length}, {length}) for axis {axis}")
    if not is_array:
        return item % length
    numbers: Array = item.astype(INT64)
    return np.add(numbers, length, out=numbers, where=numbers < 0)


def getitem(self: Tensor, key: Any) -> Any:
    items = [_read_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    n_spare = self.ndim - sum(map(_axes_used, items))
    if n_spare < 0 or sum(item is Ellipsis for item in items) > 1:
        raise IndexError(f"too many indices for a SparseTensor of shape {self.shape}")
    if sum(isinstance(item, np.ndarray) for item in items) > 1:
        raise IndexError(
            "a SparseTensor takes one array among its indices; use gather_nd() for points, "
            "or index twice for a block"
        )

    # Select along each axis and keep it; `shape` collects what the result shows.
    tensor, axis, shape = self, 0, list[int]()
    array_step = None
    for item in items:
        if item is None:
            shape.append(1)
        elif item is Ellipsis:
            shape += self.shape[axis : axis + n_spare]
            axis += n_spare
        elif isinstance(item, np.ndarray):
            array_step = (item, axis, len(shape))
        else:
            length = self.shape[axis]
            if isinstance(item, slice):
                chosen = range(length)[item]
                shape.append(len(chosen))
            else:
                chosen = range(first := _wrapped(item, axis, length), first + 1)
            tensor = slice_axis(tensor, axis, chosen)
        axis += _axes_used(item)
    shape += self.shape[axis:]

    if array_step is None:
        tensor = tensor if tensor.shape == tuple(shape) else reshape(tensor, shape)
        return tensor if shape else to_dense(tensor)[()]
    array, axis, position = array_step
    if array.dtype == bool:
        tensor = boolean_mask(tensor, array, axis, compact=True)
        lengths = (tensor.shape[axis],)
    else:
        tensor = take(tensor, _wrapped(array, axis, self.shape[axis]), axis)
        lengths = array.shape
    shape[position:position] = lengths
    tensor = tensor if tensor.shape == tuple(shape) else reshape(tensor, shape)

    # NumPy puts the array's axes first when anything parts it from an integer.
    places = [at for at, item in enumerate(items) if isinstance(item, int | np.ndarray)]
    if places[-1] - places[0] >= len(places):
        moved = range(position, position + len(lengths))
        tensor = transpose(tensor, [*moved, *[a for a in range(len(shape)) if a not in moved]])
    return tensor


def rows(self: Storage) -> Iterator[Any]:
    if not self.ndim:
        raise TypeError("a SparseTensor of shape () has no axes to iterate over; use st[()]")
    # Once sorted, each row is found without a pass over all the entries.
    tensor = self if self._pattern.is_sorted_along(0) else reorder(self)
    return (getitem(tensor, row) for row in range(self.shape[0]))
