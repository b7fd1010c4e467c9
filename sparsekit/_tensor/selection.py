"""Select indices along axes. On a sorted axis, the cost follows what is selected."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_axis, as_indices, as_integer
from sparsekit._core.dtypes import index_dtype
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import compressing
from sparsekit._kernels.sparse import lines, lookups
from sparsekit._tensor.lookup import find
from sparsekit._tensor.pattern import Pattern, make_axis, suits_offsets
from sparsekit._tensor.shaping import reshape
from sparsekit._tensor.storage import Tensor


def _affords_table(pattern: Pattern, axis: int, n_wanted: int) -> bool:
    """Tell whether an array with an item per index of an axis costs little beside the rest."""
    return pattern.shape[axis] <= 4 * (pattern.nnz + n_wanted)


def _join_runs(
    tensor: Tensor,
    axes: Sequence[int],
    starts: Array,
    offsets: Array,
    order: Array | None = None,
    is_compressed: bool = False,
) -> Tensor:
    """Replace `axes` by one, where the first of them was, with a run of entries for each index.

    The runs are stretches of `order`, or of the entries themselves without one.
    """
    old, axis = tensor._pattern, axes[0]
    others = [a for a in range(len(old.shape)) if a not in axes]
    columns = [tensor._values, *map(old.column, others)]
    if order is None:
        values, *columns = moving.join_ranges(starts, offsets, columns, old.nnz)
    else:
        (chosen,) = moving.join_ranges(starts, offsets, [order], old.nnz)
        values, *columns = [moving.take_rows(column, chosen) for column in columns]
    new = [make_axis(column, old.shape[a]) for a, column in zip(others, columns, strict=True)]
    n_runs, nnz = len(starts), len(values)
    if is_compressed or (others and (old.major == axis or suits_offsets(n_runs, nnz))):
        new.insert(axis, Groups.from_offsets(offsets))
    else:
        labels = np.arange(n_runs, dtype=index_dtype(n_runs))
        new.insert(axis, make_axis(compressing.repeat(labels, offsets), n_runs))
    # Within a run, the entries are in their old order.
    sorted_by = [axis, *[others.index(a) + (a > axis) for a in old.sorted_by if a not in axes]]
    return tensor._new(Pattern(new, nnz, sorted_by, old.is_distinct or None), values)


def take_lines(tensor: Tensor, axis: int, wanted: Array, is_compressed: bool = False) -> Tensor:
    """Take indices through the offsets of their axis, which is grouped unless it is sorted."""
    offsets, order = tensor._pattern.axes[axis].layout()
    starts, joined = lines.pick(offsets, Index(wanted, (len(offsets) - 1,))) or raise_bad_index()
    return _join_runs(tensor, [axis], starts, joined, order, is_compressed)


def take_points(tensor: Tensor, axes: Sequence[int], points: Sequence[Array]) -> Tensor:
    """Replace rising `axes` by one, which has a slice for each of the private, valid points."""
    major = tensor._pattern.major
    searched = sorted(range(len(axes)), key=lambda at: axes[at] != major)
    pattern = tensor._pattern
    order = None
    if [axes[at] for at in searched] != list(range(len(axes))) or not pattern.is_sorted():
        pattern, order = pattern.project([axes[at] for at in searched]).sort()
    starts, stops = find(pattern, [points[at] for at in searched])
    return _join_runs(tensor, axes, starts, moving.offsets_of(stops - starts), order)


def relabel(tensor: Tensor, axis: int, wanted: Array, is_rising: bool) -> Tensor:
    """Keep the entries at distinct indices of a column, in their order, and number them anew."""
    old, length = tensor._pattern, tensor.shape[axis]
    is_wanted, numbers = np.zeros(length, bool), np.zeros(length, index_dtype(length))
    is_wanted[wanted], numbers[wanted] = True, np.arange(len(wanted), dtype=numbers.dtype)
    pattern, values = old.select_indices(axis, is_wanted, tensor._values)
    column = pattern.column(axis)
    if lookups.look_up(numbers, column, column):
        raise_bad_index()
    return tensor._new(pattern.with_axis(axis, make_axis(column, len(wanted)), is_rising), values)


def _slice_lines(tensor: Tensor, axis: int, offsets: Array) -> Tensor:
    """Keep the lines between some of the offsets. They are one run, which is shared."""
    old, run = tensor._pattern, slice(offsets[0], offsets[-1])
    axes = [
        Groups.from_offsets(offsets - run.start) if a == axis else make_axis(old.column(a)[run], n)
        for a, n in enumerate(old.shape)
    ]
    values = tensor._values[run]
    return tensor._new(Pattern(axes, len(values), old.sorted_by, old.is_distinct or None), values)


def _between(tensor: Tensor, axis: int, low: int, high: int) -> Tensor:
    """Keep the entries with `low <= index <= high`. If they are one run, it is shared."""
    pattern = tensor._pattern
    column = pattern.column(axis)
    if (low, high) == (0, tensor.shape[axis] - 1):
        return tensor
    if pattern.major is None and pattern.is_sorted_along(axis):
        run = slice(*column.searchsorted(np.array([low, high + 1], column.dtype)).tolist())
        values = tensor._values[run]
        columns = [column[run] for column in pattern.coords]
        return tensor._new(pattern.subset(columns, None, len(values)), values)
    distances = (column - low if low else column).view(f"u{column.itemsize}")  # lower ones wrap
    return tensor._new(*pattern.select(distances < high - low + 1, tensor._values))


def slice_axis(tensor: Tensor, axis: int, chosen: range) -> Tensor:
    """Keep the indices in `chosen`, which lies within the axis, and number them from 0."""
    old = tensor._pattern
    if chosen == range(old.shape[axis]):
        return tensor
    start = chosen.start if chosen else 0
    step = chosen.step if len(chosen) > 1 else 1
    offsets = old.offsets(axis)
    if offsets is not None and step == 1:
        return _slice_lines(tensor, axis, offsets[start : start + len(chosen) + 1])
    if offsets is not None or 4 * old.shape[axis] <= old.nnz:
        wanted = np.arange(start, start + step * len(chosen), step)
        if offsets is None:
            return relabel(tensor, axis, wanted, step > 0)
        return take_lines(tensor, axis, wanted)
    tensor = _between(tensor, axis, *(sorted([start, chosen[-1]]) if chosen else (0, -1)))
    column = tensor._pattern.column(axis) - start
    if step != 1:
        distances, column = column, column // step
        keep = column * step == distances
        tensor = tensor._new(*tensor._pattern.select(keep, tensor._values))
        (column,) = moving.compress(keep, [column])
    pattern = tensor._pattern.with_axis(axis, make_axis(column, len(chosen)), step > 0)
    return tensor._new(pattern, tensor._values)


def take_axis(tensor: Tensor, axis: int, wanted: Array) -> Tensor:
    """Take a vector of private, valid indices, in any order and with repeats."""
    old = tensor._pattern
    if axis == old.major:
        return take_lines(tensor, axis, wanted)
    if not _affords_table(old, axis, len(wanted)):
        return take_points(tensor, [axis], [wanted])
    if old.major is None:  # the axis is grouped once, and later calls cost by their answer
        return take_lines(tensor, axis, wanted)
    # Another axis is compressed. It can stay so unless entries must be repeated.
    if not (wanted[1:] <= wanted[:-1]).any():
        return relabel(tensor, axis, wanted, True)
    distinct, labels = np.unique(wanted, return_inverse=True)
    if len(distinct) == len(wanted):
        return relabel(tensor, axis, wanted, False)
    return take_lines(relabel(tensor, axis, distinct, True), axis, labels)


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
    wanted = indexes.flatten(indexes.id_index(given, self.shape[axis], "indices", has_mode=False))
    tensor = take_axis(self, axis, wanted)
    if given.ndim == 1:
        return tensor
    return reshape(tensor, (*self.shape[:axis], *given.shape, *self.shape[axis + 1 :]))


def diagonal(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Return a diagonal as a tensor, whose last axis replaces the two, as `numpy.diagonal` does.

    Parameters
    ----------
    offset : int
        Above the main diagonal if positive, below it if negative.
    axis1, axis2 : int
        The rows and the columns.

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[1, 2, 0], [0, 3, 4]]).diagonal(1).to_dense()
    array([2, 4])
    """
    offset, old = as_integer(offset, "offset"), self._pattern
    first, second = as_axis(axis1, self.ndim, "axis1"), as_axis(axis2, self.ndim, "axis2")
    if first == second:
        raise ValueError(f"axis1 and axis2 are both axis {first}; expected different axes")
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(old.shape[first] - row, old.shape[second] - column), 0)
    if self.ndim == 2 and 0 < length <= old.nnz and old.is_sorted():
        points = {first: np.arange(row, row + length), second: np.arange(column, column + length)}
        return take_points(self, [0, 1], [points[0], points[1]])
    pattern, values = old.select(old.column(second) - old.column(first) == offset, self._values)
    axes = [axis for a, axis in enumerate(pattern.axes) if a not in (first, second)]
    axes.append(make_axis(pattern.column(second if offset < 0 else first), length))
    return self._new(Pattern(axes, pattern.nnz, (), pattern.is_distinct), values)
