"""Prepare tensors of ids for a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsekit._core.arguments import as_indices, as_length
from sparsekit._core.dtypes import fit_scalar
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving
from sparsekit._engine.layout import ones
from sparsekit._engine.reducing import count
from sparsekit._kernels.runtime.scratch import zeros
from sparsekit._tensor.order import reorder
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import Storage, Tensor

_BOOL = np.dtype(bool)


def fill_empty_rows(self: Tensor, default_value: Any) -> tuple[Tensor, Array]:
    """Give each index along axis 0 that has no entry one, in the row's first cell.

    Parameters
    ----------
    default_value : scalar
        The value of the new entries. It must fit the dtype.

    Returns
    -------
    tensor : SparseTensor
        In row-major order, with any repeats kept.
    was_empty : ndarray of bool
        A flag for each row.

    Examples
    --------
    >>> filled, was_empty = sk.SparseTensor([[1, 1]], [7], (2, 2)).fill_empty_rows(-1)
    >>> filled.to_dense()
    array([[-1,  0],
           [ 0,  7]])
    >>> was_empty
    array([ True, False])
    """
    if not self.ndim or (self.shape[0] and 0 in self.shape):
        raise ValueError(f"the tensor has shape {self.shape}; expected rows that have a first cell")
    fill = fit_scalar(default_value, self.dtype, "default_value")
    old = self._pattern
    was_empty = count(old.axes[0]) == 0
    rows = np.flatnonzero(was_empty)
    added = [rows] + [np.zeros_like(rows)] * (self.ndim - 1)
    coords = [np.concatenate(p, dtype=p[0].dtype) for p in zip(old.coords, added, strict=True)]
    values = np.concatenate([self._values, np.broadcast_to(fill, len(rows))])
    pattern = Pattern.of(coords, self.shape, len(values))
    if old.is_sorted():
        pattern.n_unsorted = 1
    return reorder(self._new(pattern, values)), was_empty


def to_indicator(self: Storage, vocab_size: int) -> Array:
    """Mark which ids, held as the values, occur along the last axis.

    Each stored entry is one id, even at a repeated coordinate.

    Parameters
    ----------
    vocab_size : int
        The ids must lie below it.

    Returns
    -------
    ndarray of bool, shape ``shape[:-1] + (vocab_size,)``

    Examples
    --------
    >>> sk.SparseTensor([[0, 0], [0, 1]], [2, 0], (1, 2)).to_indicator(3)
    array([[ True, False,  True]])
    """
    if not self.ndim:
        raise ValueError("the tensor has shape (); expected at least one axis")
    shape = (*self.shape[:-1], as_length(vocab_size, "vocab_size"))
    given = as_indices(self._values if self.nnz else [], "values")
    ids = indexes.flatten(indexes.id_index(given, shape[-1], "values", has_mode=False))
    out = zeros(shape, _BOOL)
    index = indexes.cell_index((*self._pattern.coords[:-1], ids), shape, self.nnz)
    moving.put(out, index, ones((self.nnz,), _BOOL))
    return out
