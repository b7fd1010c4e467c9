"""Give a tensor's entries, in their order, other coordinates."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_axes, as_integer, as_sequence, as_shape
from sparsekit._core.dtypes import INT64
from sparsekit._core.typing import Shape
from sparsekit._engine import indexes
from sparsekit._engine.groups import Groups
from sparsekit._kernels.order import keys
from sparsekit._kernels.sparse import reshaping
from sparsekit._tensor.pattern import Pattern, make_axis
from sparsekit._tensor.storage import Tensor


def transpose(self: Tensor, axes: int | Sequence[int] | None = None, *more: int) -> Tensor:
    """Permute the axes. No data moves, and the entries keep their order.

    Parameters
    ----------
    axes : sequence of int, optional
        The old axis for each new one. By default they are reversed.
    *more : int
        The axes may also be separate arguments.

    Examples
    --------
    >>> sk.SparseTensor([[0, 1, 2]], [7], (2, 3, 4)).transpose((2, 0, 1)).indices
    array([[2, 0, 1]])
    """
    given = (axes, *more) if more else axes
    order = range(self.ndim)[::-1] if given is None else as_axes(given, self.ndim, "axes")
    if len(order) != self.ndim:
        raise ValueError(f"axes is {given!r}; expected each of the {self.ndim} axes once")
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
        if (i, j) == (old_start, new_start) and new[j : j + 1] == (1,) != old[i : i + 1]:
            j += 1  # a new axis of length 1 leaves its neighbours as they are
        elif j == len(new) or (i < len(old) and old_size <= new_size):
            i += 1
        else:
            j += 1
        if math.prod(old[old_start:i]) == math.prod(new[new_start:j]):
            yield slice(old_start, i), slice(new_start, j)
            old_start, new_start = i, j


def _recast(pattern: Pattern, span: slice, new: Shape) -> Iterable[Groups]:
    old = pattern.shape[span]
    if old == new:
        return pattern.axes[span]
    if not new:
        return ()
    coords = [pattern.column(axis) for axis in range(span.start, span.stop)]
    if indexes.fits_one_key(old):
        recast, _ = indexes.unflatten(indexes.cell_index(coords, old, pattern.nnz), new)
        return map(make_axis, recast, new)
    return map(make_axis, reshaping.recast(coords, old, new, pattern.nnz), new)


def reshape(self: Tensor, shape: int | Sequence[int], *more: int) -> Tensor:
    """Give the cells another shape, in row-major order. The entries keep their order.

    Parameters
    ----------
    shape : int or tuple of int
        One length may be -1, to be worked out.
    *more : int
        The lengths may also be separate arguments.

    Examples
    --------
    >>> sk.SparseTensor([[1, 2]], [7], (2, 3)).reshape((-1, 2)).indices
    array([[2, 1]])
    """
    old, new = self._pattern, _complete_shape((shape, *more) if more else shape, self.shape)
    if new == old.shape:
        return self
    if not old.nnz:
        return self._new(Pattern.of([np.empty(0, INT64) for _ in new], new, 0), self._values)
    axes: list[Groups] = []
    for before, after in _matching_spans(old.shape, new):
        axes += _recast(old, before, new[after])
    stays_compressed = old.major == 0 and old.is_sorted()
    pattern = Pattern(axes, old.nnz, range(len(new) * old.is_known_sorted), old.is_distinct)
    return self._new(pattern.compressed() if stays_compressed else pattern, self._values)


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
    coords = old.coords
    smallest = tuple([keys.largest(column) + 1 for column in coords])
    new = smallest if shape is None else as_shape(shape, "shape")
    if len(new) != self.ndim or any(n < least for n, least in zip(new, smallest, strict=True)):
        raise ValueError(f"shape is {new}; expected at least {smallest}, to hold every entry")
    pattern = Pattern.of(coords, new, old.nnz, old.sorted_by, old.is_distinct)
    return self._new(pattern.compressed() if old.major == 0 else pattern, self._values)
