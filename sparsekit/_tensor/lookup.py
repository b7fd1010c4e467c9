"""Read a tensor's values at given coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit._core.dtypes import fit_scalar
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.runtime.scratch import zeros
from sparsekit._kernels.sparse import lines
from sparsekit._tensor.order import coalesce, without_repeats
from sparsekit._tensor.pairing import unite
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import Storage

# Sorting the points and merging them with all the entries beats a search for each from these on.
_MIN_MERGED = 4096
_MAX_ENTRIES_PER_POINT = 16


def find(pattern: Pattern, points: Sequence[Array]) -> tuple[Array, Array]:
    """Return where a sorted pattern's entries at each point start and stop.

    `points` has a contiguous int32 or int64 column for each of the first few axes.
    """
    offsets = pattern.offsets(0)
    columns = [pattern.column(axis) for axis in range(offsets is not None, len(points))]
    return lines.search(offsets, columns, pattern.nnz, points)


def _by_searching(tensor: Storage, points: Pattern) -> Array:
    if points.shape:
        positions, stops = find(tensor._pattern, points.coords)
        positions[positions == stops] = -1
    else:
        positions = np.full(points.nnz, tensor.nnz - 1)
    return moving.take(tensor._values, Index(positions, (tensor.nnz,), True))


def _by_merging(tensor: Storage, points: Pattern) -> Array:
    cells, groups = (points, None) if points.is_canonical() else points.by_used_cell()
    is_stored, is_wanted = unite(cells, tensor._pattern).shared()
    (slots,), (values,) = (
        moving.compress(is_stored, [None]),
        moving.compress(is_wanted, [tensor._values]),
    )
    found = zeros(cells.nnz, tensor.dtype)
    found[slots] = values
    return found if groups is None else moving.take(found, groups.index)


def values_at(tensor: Storage, points: Pattern) -> Array:
    """Return a tensor's value at each entry of a pattern of its shape."""
    old = tensor._pattern
    if old is points and without_repeats(tensor) is tensor:
        return tensor._values
    if old.major:  # begin with the compressed axis, which needs no sorting
        axes = [old.major, *[axis for axis in range(tensor.ndim) if axis != old.major]]
        tensor, points = tensor._new(old.project(axes), tensor._values), points.project(axes)
    if not tensor._pattern.is_canonical():
        tensor = coalesce(tensor)
    are_many = points.nnz >= max(_MIN_MERGED, old.nnz // _MAX_ENTRIES_PER_POINT)
    return (_by_merging if are_many else _by_searching)(tensor, points)


def look_up(
    tensor: Storage,
    columns: Sequence[Array],
    length: int,
    drop: bool,
    origin: tuple[Any, ...] | list[tuple[Any, ...]],
    fill_value: Any = None,
) -> Array:
    """Return the value at each of a caller's `length` coordinates, or `fill_value` if dropped.

    `origin` names a bad coordinate. A list has one for each column.
    """
    origins = origin if isinstance(origin, list) else [origin] * len(columns)
    coords = [
        indexes.flatten(Index(column, (limit,), drop, named))
        for column, limit, named in zip(columns, tensor.shape, origins, strict=True)
    ]
    fill = None if fill_value is None else fit_scalar(fill_value, tensor.dtype, "fill_value")
    if not (drop and coords):
        return values_at(tensor, Pattern.of(coords, tensor.shape, length))
    is_kept = np.logical_and.reduce([column >= 0 for column in coords])
    coords = moving.compress(is_kept, coords)
    out = zeros(length, tensor.dtype)
    if fill is not None:
        out[...] = fill
    out[is_kept] = values_at(tensor, Pattern.of(coords, tensor.shape, len(coords[0])))
    return out
