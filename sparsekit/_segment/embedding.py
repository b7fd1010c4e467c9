"""Embedding bags whose row numbers are the values of a SparseTensor."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_indices, as_integer, as_real_number, check_choice, drops
from sparsekit._core.dtypes import FLOAT64, family, mean_dtype
from sparsekit._core.typing import Array, Mode
from sparsekit._engine import indexes, layout, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count
from sparsekit._engine.reductions import BY_NAME
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.runtime import scratch
from sparsekit._segment.dense import fill_empty
from sparsekit._segment.pairs import Pairs, as_rows, reduce_pairs
from sparsekit._tensor.masking import retain
from sparsekit._tensor.scipy_interop import as_tensor
from sparsekit._tensor.tensor import SparseTensor


def _read_weights(sp_weights: Any, ids: SparseTensor) -> Array | None:
    if sp_weights is None:
        return None
    weights = as_tensor(sp_weights, "sp_weights")
    if not ids._pattern.equals(weights._pattern):
        raise ValueError(
            "sp_weights has other indices than sp_ids; expected the same shape and the same "
            "indices in the same order, as sp_ids.with_values(weights) gives"
        )
    family(weights.dtype, "sp_weights")
    return weights.values


def _with_default(pairs: Pairs, default_id: Any) -> Pairs:
    """Add a pair at the end for each empty bag, with the row `default_id` and a weight of 1."""
    rows, bags, weights, kept = pairs
    row = as_integer(default_id, "default_id")
    if not 0 <= row < rows.size:
        raise IndexError(f"default_id = {row} is out of range [0, {rows.size})")
    empty = np.flatnonzero(count(bags) == 0)
    if not len(empty):
        return pairs

    def extended(groups: Groups, more: Array) -> Groups:
        ids = indexes.flatten(groups.index)
        return Groups(Index(np.concatenate([ids, more], dtype=ids.dtype), (groups.size,)))

    if weights is not None:
        weights = np.concatenate([weights, np.ones(len(empty), weights.dtype)])
    return Pairs(extended(rows, np.full(len(empty), row)), extended(bags, empty), weights, kept)


def read_bags(
    params: Array,
    sp_ids: Any,
    sp_weights: Any,
    combiner: Any,
    default_id: Any = None,
    mode: Any = "raise",
) -> Pairs:
    """Return the caller's pairs that are kept, in order, and then those of `default_id`."""
    check_choice(combiner, ("sum", "mean", "sqrt_n", "max"), "combiner")
    tensor = as_tensor(sp_ids, "sp_ids")
    if tensor.ndim == 0:
        raise ValueError("sp_ids has shape (); expected at least one axis")
    weights, kept = _read_weights(sp_weights, tensor), None
    ids = as_indices(tensor.values if tensor.nnz else [], "sp_ids.values")
    if drops(mode):
        is_valid = (ids >= 0) & (ids < len(params))
        if not is_valid.all():
            tensor, kept = retain(tensor, is_valid), is_valid
            ids, weights = tensor.values, None if weights is None else weights[kept]
    rows = Groups(indexes.id_index(ids, len(params), "sp_ids.values"))
    bags = tensor._pattern.project(range(tensor.ndim - 1))
    if not indexes.fits_one_key(bags.shape):
        scratch.empty(bags.shape + params.shape[1:], FLOAT64)  # words the refusal
    pairs = Pairs(rows, bags.by_cell(), weights, kept)
    return pairs if default_id is None else _with_default(pairs, default_id)


def read_max_norm(max_norm: Any) -> float:
    if not as_real_number(max_norm, "max_norm") > 0:
        raise ValueError(f"max_norm is {max_norm!r}; expected a positive number")
    return float(max_norm)


@np.errstate(all="ignore")
def clipped(rows: Array, max_norm: float) -> Array:
    """Scale down, in place if they are floats, the rows whose Euclidean norm exceeds `max_norm`."""
    rows = rows.astype(mean_dtype(rows.dtype, "params"), copy=False)
    table = layout.as_table(rows[:, None])
    parts = layout.as_real(table).astype(FLOAT64, copy=False)
    norms = np.sqrt(np.einsum("ij,ij->i", parts, parts))
    is_extreme = (norms > 1e150) | (norms < 1e-150)  # their squares have left the range
    norms[is_extreme] = np.hypot.reduce(parts[is_extreme], axis=1)
    scales = np.minimum(max_norm / norms, 1.0)
    np.multiply(table, scales[:, None], out=table, casting="unsafe")
    return rows


def embedding_lookup_sparse(
    params: ArrayLike,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None = None,
    combiner: Literal["sum", "mean", "sqrt_n", "max"] = "mean",
    *,
    default_id: int | None = None,
    max_norm: float | None = None,
    mode: Mode = "raise",
) -> Array:
    """Look up rows of `params` and combine those of each bag.

    Each stored entry of `sp_ids` is one id, even at a repeated coordinate. Empty bags give zeros,
    and so do bags whose divisor is zero.

    Parameters
    ----------
    params : array_like, shape (N, ...)
        The table.
    sp_ids : SparseTensor of int
        Its values are row numbers. The entries along its last axis form a bag.
    sp_weights : SparseTensor, optional
        A factor for each id, with the same indices as `sp_ids`.
    combiner : {"mean", "sum", "sqrt_n", "max"}
        As in the `sparse_segment_sum` family.
    default_id : int, optional
        The row that stands in, with a weight of 1, for a bag that has no ids or has lost them all.
    max_norm : float, optional
        Rows with a larger Euclidean norm are scaled down to it before they are weighted. Only the
        rows that are read are clipped, and `params` stays as it is. Integers then give float64.
    mode : {"raise", "drop"}
        Whether an id out of range, which includes any negative id, is an `IndexError`, or is
        skipped along with its weight.

    Returns
    -------
    ndarray, shape ``sp_ids.shape[:-1] + params.shape[1:]``

    Examples
    --------
    >>> table = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> bags = sk.SparseTensor([[0, 0], [0, 1], [1, 0]], [0, 2, 2], (3, 2))
    >>> sk.embedding_lookup_sparse(table, bags)
    array([[3., 4.],
           [5., 6.],
           [0., 0.]])
    >>> unknown = bags.with_values([0, -1, 7])
    >>> sk.embedding_lookup_sparse(table, unknown, default_id=1, max_norm=2.5, mode="drop")
    array([[1. , 2. ],
           [1.5, 2. ],
           [1.5, 2. ]])
    """
    table, tensor = as_rows(params, "params"), as_tensor(sp_ids, "sp_ids")
    pairs = read_bags(table, tensor, sp_weights, combiner, default_id, mode)
    if max_norm is not None:
        used, rows = pairs.rows.used()
        table = clipped(moving.take_rows(table, used), read_max_norm(max_norm))
        pairs = pairs._replace(rows=rows)
    out = reduce_pairs(BY_NAME[combiner], table, pairs, "params")
    if BY_NAME[combiner].is_extreme:
        fill_empty(layout.as_table(out), pairs.groups, 0)
    return out.reshape(tensor.shape[:-1] + table.shape[1:])
