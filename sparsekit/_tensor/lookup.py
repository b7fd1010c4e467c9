"""Read a tensor's values at given coordinates, at a cost that follows their number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit._core.dtypes import fit_scalar
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.sparse import lines
from sparsekit._tensor.order import coalesce, without_repeats
from sparsekit._tensor.pairing import unite
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import Storage


def find(pattern: Pattern, points: Sequence[Array]) -> tuple[Array, Array]:
    """Return where a sorted pattern's entries at each point start and stop.

    `points` has a contiguous int32 or int64 column for each of the first few axes.
    """
    offsets = pattern.offsets(0)
    columns = [pattern.column(axis) for axis in range(offsets is not None, len(points))]
    return lines.search(offsets, columns, pattern.nnz, points)


def _values_of_cells(tensor: Storage, coords: Sequence[Array], length: int) -> Array:
    """Return the value at each of `length` coordinates, and 0 at those out of range."""
    major = tensor._pattern.major
    if major:  # search along the compressed axis first, which needs no sorting
        axes = [major, *[axis for axis in range(tensor.ndim) if axis != major]]
        tensor = tensor._new(tensor._pattern.project(axes), tensor._values)
        coords = [coords[axis] for axis in axes]
    if not tensor._pattern.is_canonical():
        tensor = coalesce(tensor)
    if coords:
        positions, stops = find(tensor._pattern, coords)
        positions[positions == stops] = -1
    else:
        positions = np.full(length, tensor.nnz - 1)
    return moving.take(tensor._values, Index(positions, (tensor.nnz,), True))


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
    fill = None if fill_value is None else fit_scalar(fill_value, tensor.dtype, "fill_value")
    origins = origin if isinstance(origin, list) else [origin] * len(columns)
    coords = [
        indexes.flatten(Index(column, (limit,), drop, named))
        for column, limit, named in zip(columns, tensor.shape, origins, strict=True)
    ]
    values = _values_of_cells(tensor, coords, length)
    if drop and fill is not None:
        for column in coords:
            np.copyto(values, fill, where=column < 0)
    return values


def values_at(tensor: Storage, pattern: Pattern) -> Array:
    """Return a tensor's value at each entry of a pattern of its shape."""
    if tensor._pattern is pattern and without_repeats(tensor) is tensor:
        return tensor._values
    if tensor.dtype == bool and pattern.is_canonical() and tensor._pattern.is_canonical():
        # Merging beats searching. The flags of the shared entries become their values.
        flags, is_shared = unite(pattern, tensor._pattern).shared()
        flags[moving.compress(flags, [None])[0]] = moving.compress(is_shared, [tensor._values])[0]
        return flags
    return _values_of_cells(tensor, pattern.coords, pattern.nnz)
