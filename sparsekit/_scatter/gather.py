"""Gather items or slices by their coordinates."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import drops
from sparsekit._core.typing import Array, Mode
from sparsekit._scatter.arguments import batch_columns, gather, read_gathered
from sparsekit._tensor.lookup import look_up
from sparsekit._tensor.scipy_interop import as_tensor, is_sparse
from sparsekit._tensor.tensor import SparseTensor


def _gather_sparse(params: Any, indices: Any, batch_dims: Any, fill_value: Any, mode: Any) -> Array:
    tensor = as_tensor(params, "params")
    points, n_batch = read_gathered(tensor.shape, indices, batch_dims)
    own = points if isinstance(points, tuple) else np.moveaxis(points, -1, 0)
    batch_shape = points[0].shape if isinstance(points, tuple) else points.shape[:-1]
    limits = tensor.shape[n_batch:]
    if len(own) != len(limits):
        raise ValueError(
            f"indices has {len(own)} coordinates per index; expected all {len(limits)} for "
            "a SparseTensor. Use params[...] or params.take() for slices"
        )
    columns = (*batch_columns(batch_shape, n_batch), *[column.reshape(-1) for column in own])
    origin = ("indices", points, limits, True)
    found = look_up(tensor, columns, math.prod(batch_shape), drops(mode), origin, fill_value)
    return found.reshape(batch_shape)


def gather_nd(
    params: ArrayLike | SparseTensor,
    indices: ArrayLike,
    *,
    batch_dims: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Gather the items or slices of `params` at `indices`.

    Only those are read, whatever the layout of `params`.

    Parameters
    ----------
    params : array_like or SparseTensor
        Of any dtype. A `SparseTensor` needs full coordinates, and gives 0 where it has no entry.
    indices : array_like of int, shape (..., depth), or tuple of arrays
        With `depth` below the rank, each index names a slice. A tuple of arrays, which broadcast,
        is one column for each axis, as `numpy.nonzero` gives them.
    batch_dims : int
        This many leading axes are common to `params` and `indices`, and each batch of indices
        addresses its own part of `params`.
    fill_value : scalar, optional
        What dropped indices give; by default the dtype's zero.
    mode : {"raise", "drop"}
        Whether a coordinate out of range, which includes any negative one, is an `IndexError` or
        gives `fill_value`.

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
    if type(params) is not np.ndarray and is_sparse(params):
        return _gather_sparse(params, indices, batch_dims, fill_value, mode)
    return gather(params, indices, batch_dims, fill_value, mode)
