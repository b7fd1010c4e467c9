"""Ids from other kinds of indices. As operators, they are checked in a compiled graph too."""

import math
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_indices, drops
from sparsekit._core.dtypes import INT64
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, moving
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import compressing
from sparsekit._kernels.runtime import scratch
from sparsekit._scatter.arguments import gather_index
from sparsekit._segment.ids import read_ids
from sparsekit._segment.segments import Segments


def _flattened(index: Index, shape: Shape, dtype: DType = INT64) -> Array:
    return indexes.flatten(index, scratch.empty((len(index),), dtype)).reshape(shape)


def checked_ids(
    segment_ids: Any, num_segments: Any, *, name: str, has_mode: bool, dtype: DType, mode: str
) -> Array:
    """Return a copy of the ids, with -1 for those that are dropped."""
    groups, shape = read_ids(segment_ids, num_segments, mode, name)
    if has_mode:
        return _flattened(groups.index, shape, dtype)
    ids = as_indices(segment_ids, name)
    return _flattened(indexes.id_index(ids, groups.size, name, drops(mode), False), shape, dtype)


def cell_ids(indices: Array, shape: Any, *, batch_dims: int, mode: str) -> Array:
    """Return the flat position of each slice that `gather_nd` would read, never as a scalar."""
    index, batch_shape = gather_index(tuple(shape), indices, batch_dims, mode)
    return _flattened(index, batch_shape or (1,))


def range_ids(offsets: Array, length: int) -> Array:
    """Return the ids of `length` rows for each line of offsets, and -1 outside of them."""
    given = as_indices(offsets, "indptr")
    *lines, n_offsets = given.shape
    bounds = np.empty((math.prod(lines), n_offsets + 2), np.intp)
    bounds[:, 0], bounds[:, 1:-1], bounds[:, -1] = 0, given.reshape(len(bounds), n_offsets), length
    if (falls := bounds[:, 1:] < bounds[:, :-1]).any():
        line, at = divmod(int(falls.argmax()), n_offsets + 1)
        where = (*np.unravel_index(line, lines), min(at, n_offsets - 1))
        raise IndexError(
            f"indptr[{', '.join(map(str, where))}] is {given[where]}; expected offsets from 0 to "
            f"{length} that never fall"
        )
    labels = np.arange(-1, n_offsets, dtype=INT64)
    labels[-1] = -1
    starts = moving.offsets_of(np.diff(bounds).reshape(-1))
    return compressing.repeat(np.tile(labels, len(bounds)), starts).reshape(*lines, length)


def offset_ids(offsets: Array) -> Array:
    """Return the ids of `Segments.from_offsets`."""
    return np.array(Segments.from_offsets(offsets).ids)
