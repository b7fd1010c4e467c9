"""`scatter_nd` for Dask arrays."""

from __future__ import annotations

import functools
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from numpy.typing import ArrayLike

import sparsekit as sk
from sparsekit._core.arguments import as_indices, as_shape
from sparsekit._core.columns import read_columns
from sparsekit._core.typing import Array, Mode, Shape
from sparsekit._engine.groups import Groups
from sparsekit._engine.indexes import flatten
from sparsekit._engine.reductions import SUM
from sparsekit._kernels.access.index import Index
from sparsekit._scatter.arguments import as_update_rows, read_coordinates
from sparsekit.dask import _graph as graph
from sparsekit.dask._operands import Operand, read, stand_in
from sparsekit.dask._reducer import Reducer


def _read_indices(indices: Any) -> tuple[list[Any], bool]:
    """Return one array with a row per index, or an array per axis; and whether it is the latter."""
    if isinstance(indices, tuple):
        items = [read(item, "indices") if is_dask_collection(item) else item for item in indices]
        eager = tuple([stand_in(item) if isinstance(item, da.Array) else item for item in items])
        if read_columns(eager) is not None:
            return [read(item, "indices", as_indices) for item in items], True
    return [read(indices, "indices", as_indices)], False


def _group(shape: Shape, mode: Mode, are_columns: bool, *blocks: Array) -> Groups:
    index, _ = read_coordinates(blocks if are_columns else blocks[0], shape, mode, np.zeros(()))
    return Groups(Index(flatten(index), (index.size,), index.drop))


def scatter_nd(
    indices: ArrayLike, updates: ArrayLike, shape: ArrayLike, *, mode: Mode = "raise"
) -> da.Array:
    """Sum `updates` into a new array of zeros, lazily.

    Partial results follow the number of updates, and the result is cut into chunks along its
    first axis, so it may be far larger than memory. A final sum that does not fit an integer dtype
    of under 64 bits is an `OverflowError`. Bools combine by "or".

    Parameters
    ----------
    indices : dask array or array_like of int, shape (..., depth), or a tuple of arrays
        At least two axes, or an array for each of `depth` axes. With `depth` below the rank, each
        index names a slice.
    updates : dask array or array_like
        Of shape ``indices.shape[:-1] + shape[depth:]``, where axes of length 1 broadcast; or a
        scalar, which counts hits.
    shape : tuple of int
        The shape of the result.
    mode : {"raise", "drop"}
        Whether a coordinate out of range is an `IndexError` or skips its update.

    Returns
    -------
    dask array
        Of the dtype of `updates`.

    Examples
    --------
    >>> import dask.array as da
    >>> import sparsekit.dask as skd
    >>> points = da.from_array([[0, 1], [1, 2], [0, 1]], chunks=2)
    >>> skd.scatter_nd(points, 1, (2, 3)).compute()
    array([[0, 2, 0],
           [0, 0, 1]])
    """
    values, lengths = read(updates, "updates"), as_shape(shape, "shape")
    points, are_columns = _read_indices(indices)
    dtype = sk.scatter_nd([], np.empty(0, values.dtype), (1,)).dtype
    eager = tuple(map(stand_in, points)) if are_columns else stand_in(points[0])
    index, batch_shape = read_coordinates(eager, lengths, mode, stand_in(values))
    slice_shape = lengths[len(index.limits) :]
    as_update_rows(stand_in(values), batch_shape, slice_shape)
    if not len(index):
        return da.zeros(lengths, dtype=dtype)

    # A lone cell gets an axis for the time being, so that there is always one to cut.
    batch, cells = range(len(batch_shape)), index.limits or (1,)
    (out,) = graph.reduce(
        Reducer([SUM], values.dtype, batch_shape + slice_shape, batch, cells, {"dtype": dtype}),
        [Operand(values, range(values.ndim))],
        [Operand(a, batch[len(batch) - a.ndim :] if are_columns else batch) for a in points],
        functools.partial(_group, lengths, mode, are_columns),
    )
    return out if index.limits else out[0]
