"""Gather items or slices by their coordinates."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array, as_indices, as_integer, drops
from sparsekit._core.typing import Array, Mode, Shape
from sparsekit._engine import moving
from sparsekit._kernels.access.index import Index
from sparsekit._scatter.arguments import coordinate_index
from sparsekit._tensor.lookup import look_up
from sparsekit._tensor.tensor import SparseTensor


def _read_indices(shape: Shape, indices: Any, batch_dims: Any) -> tuple[Array, int]:
    array = as_indices(indices, "indices")
    n_batch = as_integer(batch_dims, "batch_dims")
    if array.shape == (0,) and not hasattr(indices, "dtype"):  # `[]` means no indices
        array = array.reshape(0, len(shape))
    if array.ndim == 0:
        raise ValueError(f"indices is the scalar {array}; expected shape (..., depth)")
    most = min(array.ndim - 1, len(shape))
    if not 0 <= n_batch <= most:
        raise ValueError(
            f"batch_dims is {n_batch}; expected a value from 0 to {most} "
            f"for indices of shape {array.shape} and params of shape {shape}"
        )
    if array.shape[:n_batch] != shape[:n_batch]:
        raise ValueError(
            f"indices has the batch shape {array.shape[:n_batch]}; expected {shape[:n_batch]}, "
            "like params"
        )
    return array, n_batch


def _batch_columns(batch_shape: Shape, n_batch: int) -> tuple[Array, ...]:
    """Return the coordinates, along the first `n_batch` axes, of every item of a batch."""
    grids = np.indices(batch_shape, sparse=True)[:n_batch]
    return tuple([np.broadcast_to(grid, batch_shape).reshape(-1) for grid in grids])


def gather_index(shape: Shape, indices: Any, batch_dims: Any, mode: Any) -> tuple[Index, Shape]:
    """Return the index of a gather from an array of `shape`, and the shape of its batch."""
    array, n_batch = _read_indices(shape, indices, batch_dims)
    index = coordinate_index(array, shape[n_batch:], drops(mode), "params")
    if n_batch:
        columns = _batch_columns(array.shape[:-1], n_batch) + tuple(index.columns.T)
        index = Index(columns, shape[:n_batch] + index.limits, index.drop, index.origin)
    return index, array.shape[:-1]


def _gather_sparse(params: SparseTensor, indices: Any, batch_dims: Any, mode: Any) -> Array:
    array, n_batch = _read_indices(params.shape, indices, batch_dims)
    batch_shape, limits = array.shape[:-1], params.shape[n_batch:]
    if array.shape[-1] != len(limits):
        raise ValueError(
            f"indices has {array.shape[-1]} coordinates per index; expected all {len(limits)} for "
            "a SparseTensor. Use params[...] or params.take() for slices"
        )
    length = math.prod(batch_shape)
    columns = _batch_columns(batch_shape, n_batch) + tuple(array.reshape(length, len(limits)).T)
    origin = ("indices", array, limits, True)
    return look_up(params, columns, length, drops(mode), origin).reshape(batch_shape)


def gather_nd(
    params: ArrayLike | SparseTensor,
    indices: ArrayLike,
    *,
    batch_dims: int = 0,
    mode: Mode = "raise",
) -> Array:
    """Gather the items or slices of `params` at `indices`.

    Only those are read, whatever the layout of `params`.

    Parameters
    ----------
    params : array_like or SparseTensor
        Of any dtype. A `SparseTensor` needs full coordinates, and gives 0 where it has no entry.
    indices : array_like of int, shape (..., depth)
        With `depth` below the rank, each index names a slice.
    batch_dims : int
        This many leading axes are common to `params` and `indices`, and each batch of indices
        addresses its own part of `params`.
    mode : {"raise", "drop"}
        Whether a coordinate out of range, which includes any negative one, is an `IndexError` or
        gives zeros.

    Returns
    -------
    ndarray, shape ``indices.shape[:-1] + params.shape[batch_dims + depth:]``

    Examples
    --------
    >>> params = np.array([[1, 2], [3, 4]])
    >>> sk.gather_nd(params, [[1, 0], [0, 1]])
    array([3, 2])
    >>> sk.gather_nd(params, [[1], [0]], batch_dims=1)
    array([2, 3])
    """
    if isinstance(params, SparseTensor):
        return _gather_sparse(params, indices, batch_dims, mode)
    array = as_array(params, "params")
    index, batch_shape = gather_index(array.shape, indices, batch_dims, mode)
    return moving.take(array, index, batch_shape)
