"""Embedding bags whose row numbers are the values of a SparseTensor."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_indices, check_choice
from sparsekit._core.dtypes import family
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, layout
from sparsekit._engine.groups import Groups
from sparsekit._segment.dense import fill_empty
from sparsekit._segment.pairs import Pairs, as_rows, reduce_pairs
from sparsekit._tensor.storage import check_tensor
from sparsekit._tensor.tensor import SparseTensor


def read_bags(params: Array, sp_ids: Any, sp_weights: Any, combiner: Any) -> Pairs:
    check_choice(combiner, ("sum", "mean", "sqrt_n", "max"), "combiner")
    check_tensor(sp_ids, "sp_ids")
    if sp_ids.ndim == 0:
        raise ValueError("sp_ids has shape (); expected at least one axis")
    weights = None
    if sp_weights is not None:
        check_tensor(sp_weights, "sp_weights")
        if not sp_ids._pattern.equals(sp_weights._pattern):
            raise ValueError(
                "sp_weights has other indices than sp_ids; expected the same shape and the same "
                "indices in the same order, as sp_ids.with_values(weights) gives"
            )
        weights = sp_weights.values
        family(weights.dtype, "sp_weights")
    ids = as_indices(sp_ids.values if sp_ids.nnz else [], "sp_ids.values")
    rows = indexes.id_index(ids, len(params), "sp_ids.values", has_mode=False)
    bags = sp_ids._pattern.project(range(sp_ids.ndim - 1))
    if not indexes.fits_one_key(bags.shape):
        allocate(bags.shape + params.shape[1:], params.dtype)  # words the refusal
    return Pairs(Groups(rows), bags.by_cell(), weights)


def embedding_lookup_sparse(
    params: ArrayLike,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None = None,
    combiner: Literal["sum", "mean", "sqrt_n", "max"] = "mean",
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
    """
    table = as_rows(params, "params")
    pairs = read_bags(table, sp_ids, sp_weights, combiner)
    out = reduce_pairs(combiner, table, pairs, "params")
    if combiner == "max":
        fill_empty(layout.as_table(out), pairs.groups, 0)
    return out.reshape(sp_ids.shape[:-1] + table.shape[1:])
