"""Give a tensor's entries, in their order, other coordinates."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_axes, as_integer, as_sequence, as_shape
from sparsekit._core.dtypes import INT64
from sparsekit._core.typing import Array, Shape
from sparsekit._engine import indexes
from sparsekit._tensor.pattern import Pattern, make_axis
from sparsekit._tensor.storage import Tensor


def transpose(self: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Permute the axes. No data moves, and the entries keep their order.

    Parameters
    ----------
    axes : sequence of int, optional
        The old axis for each new one. By default they are reversed.

    Examples
    --------
    >>> sk.SparseTensor([[0, 1, 2]], [7], (2, 3, 4)).transpose((2, 0, 1)).indices
    array([[2, 0, 1]])
    """
    order = range(self.ndim)[::-1] if axes is None else as_axes(axes, self.ndim, "axes")
    if len(order) != self.ndim:
        raise ValueError(f"axes is {axes!r}; expected each of the {self.ndim} axes once")
    return self._new(self._pattern.project(order), self._values)


def _complete_shape(shape: Any, old: Shape) -> Shape:
    lengths = [as_integer(n, "shape") for n in as_sequence(shape)]
    size = math.prod(old)
    if lengths.count(-1) == 1 and (known := -math.prod(lengths)) > 0:
        lengths[lengths.index(-1)] = size // known
    if min(lengths, default=0) < 0 or math.prod(lengths) != size:
        raise ValueError(
            f"shape is {shape!r}; expected one of {size} cells like {old}, with at most one -1"
        )
    return as_shape(lengths, "shape")


def _matching_spans(old: Shape, new: Shape) -> Iterator[tuple[slice, slice]]:
    """Yield the shortest runs of axes that have equally many cells in both shapes."""
    old_start = new_start = i = j = 0
    while i < len(old) or j < len(new):
        old_size, new_size = math.prod(old[old_start:i]), math.prod(new[new_start:j])
        if j == len(new) or (i < len(old) and old_size <= new_size):
            i += 1
        else:
            j += 1
        if math.prod(old[old_start:i]) == math.prod(new[new_start:j]):
            yield slice(old_start, i), slice(new_start, j)
            old_start, new_start = i, j


def _recast(coords: Sequence[Array], old: Shape, new: Shape, nnz: int) -> Sequence[Array]:
    if old == new:
        return coords
    if indexes.fits_one_key(old):
        return indexes.unflatten(indexes.cell_index(coords, old, nnz), new)[0]
    # Flat positions past 2**63 need Python's integers.
    cells = np.zeros(nnz, object)
    for column, length in zip(coords, old, strict=True):
        cells = cells * length + column.astype(object)
    recast = []
    for length in reversed(new):
        recast.append((cells % length).astype(INT64))
        cells //= length
    return recast[::-1]


def reshape(self: Tensor, shape: int | Sequence[int]) -> Tensor:
    """Give the cells another shape, in row-major order. The entries keep their order.

    Parameters
    ----------
    shape : int or tuple of int
        One length may be -1, to be worked out.

    Examples
    --------
    >>> sk.SparseTensor([[1, 2]], [7], (2, 3)).reshape((-1, 2)).indices
    array([[2, 1]])
    """
    old, new = self._pattern, _complete_shape(shape, self.shape)
    coords: list[Array] = []
    if not old.nnz:
        coords += [np.empty(0, INT64) for _ in new]
    else:
        for before, after in _matching_spans(old.shape, new):
            coords += _recast(old.coords[before], old.shape[before], new[after], old.nnz)
    sorted_by = range(len(new) * old.is_known_sorted)
    return self._new(Pattern.of(coords, new, old.nnz, sorted_by, old.is_distinct), self._values)


def expand_dims(self: Tensor, axis: int | Sequence[int]) -> Tensor:
    """Insert axes of length 1.

    Parameters
    ----------
    axis : int or tuple of int
        Their positions in the result.

    Examples
    --------
    >>> sk.eye(2).expand_dims(1).shape
    (2, 1, 2)
    """
    ndim = self.ndim + len(positions := as_sequence(axis))
    inserted, lengths = as_axes(positions, ndim), iter(self.shape)
    return reshape(self, [1 if a in inserted else next(lengths) for a in range(ndim)])


def squeeze(self: Tensor, axis: int | Sequence[int] | None = None) -> Tensor:
    """Remove axes of length 1.

    Parameters
    ----------
    axis : int or tuple of int, optional
        Which ones; by default all.

    Examples
    --------
    >>> sk.SparseTensor([[0, 2]], [7], (1, 3)).squeeze().shape
    (3,)
    """
    ones = {a for a, n in enumerate(self.shape) if n == 1}
    removed = ones if axis is None else set(as_axes(axis, self.ndim))
    if not removed <= ones:
        raise ValueError(f"axis is {axis!r}; expected axes of length 1 in the shape {self.shape}")
    kept = [a for a in range(self.ndim) if a not in removed]
    return self._new(self._pattern.project(kept), self._values)


def reset_shape(self: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    """Keep the coordinates, and change the shape around them.

    Parameters
    ----------
    shape : tuple of int, optional
        Of the same rank, and large enough for every entry. By default the smallest such shape.

    Examples
    --------
    >>> sk.SparseTensor([[1, 2]], [7], (9, 9)).reset_shape().shape
    (2, 3)
    """
    old = self._pattern
    smallest = tuple([int(column.max(initial=-1)) + 1 for column in old.coords])
    new = smallest if shape is None else as_shape(shape, "shape")
    if len(new) != self.ndim or any(n < least for n, least in zip(new, smallest, strict=True)):
        raise ValueError(f"shape is {new}; expected at least {smallest}, to hold every entry")
    axes = map(make_axis, old.coords, new)
    return self._new(Pattern(axes, old.nnz, old.sorted_by, old.is_distinct), self._values)
