"""Sort a tensor's entries, and merge those at the same coordinates."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from sparsekit._core.arguments import check_choice
from sparsekit._core.dtypes import INT64, check_ordered, is_number, mean_dtype, rounded
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving, reducing, scattering
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import BY_NAME, FIRST, MEAN, SUM, Reduction
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.sparse import repeats
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import Tensor

Merge = Literal["sum", "mean", "min", "max", "first", "last"]

_MANY_REPEATS = 1.5  # entries per cell, from which summing every run beats adding to some
_FEW_ENTRIES = 1024  # for which only the number of calls matters


def _compressed(tensor: Tensor) -> Tensor:
    pattern = tensor._pattern.compressed()
    return tensor if pattern is tensor._pattern else tensor._new(pattern, tensor._values)


def reorder(self: Tensor) -> Tensor:
    """Return the entries in row-major order. The sort is stable, and repeats stay.

    Examples
    --------
    >>> sk.SparseTensor([[2], [0], [2]], [1, 2, 3], (3,)).reorder().values
    array([2, 1, 3])
    """
    pattern, values = self._pattern.sort(self._values)
    return _compressed(self) if values is None else self._new(pattern, values)


def _merge_values(values: Array, groups: Groups, reduction: Reduction) -> Array:
    has_repeats = groups.size < groups.length
    if has_repeats and not reduction.picks:
        if not is_number(values.dtype):
            raise ValueError(
                f"the tensor has repeated coordinates, and {values.dtype} values have no "
                f"{reduction.name}; use coalesce('first') or coalesce('last') to choose among them"
            )
        return reducing.reduce(reduction, values, groups, values.dtype)
    offsets, order = groups.layout()
    if has_repeats:
        chosen = offsets[:-1] if reduction is FIRST else offsets[1:] - 1
        order = chosen if order is None else moving.take_rows(order, chosen)
    return moving.take_rows(values, order)


def _sum_sorted(tensor: Tensor) -> Tensor:
    """Merge the repeats of sorted entries. If they are few, add them to each cell's first."""
    old = tensor._pattern
    if old.is_distinct:
        return tensor
    pattern, is_first, values = old.merge_runs(tensor._values)
    if old.nnz > _MANY_REPEATS * pattern.nnz or old.nnz < _FEW_ENTRIES:
        groups = Groups.from_offsets(*moving.compress(is_first, [None]))
        values = reducing.reduce(SUM, tensor._values, groups, values.dtype)
    else:
        is_repeat = np.logical_not(is_first, out=is_first)[:-1]
        terms, slots = moving.compress(is_repeat, [tensor._values, None])
        slots -= np.arange(1, len(slots) + 1)
        scattering.merge(values, SUM, Index(slots, values.shape), terms)
    return tensor._new(pattern, values)


def _with_nearby_sums(tensor: Tensor) -> Tensor:
    """Add up nearby repeats in float64 before they are sorted, if the first piece has many."""
    old, values = tensor._pattern, tensor._values
    if old.nnz < 2 * repeats.PIECE_LENGTH or old.is_sorted() or old.is_distinct:
        return tensor
    if values.dtype.kind != "f" or not indexes.fits_one_key(old.shape):
        return tensor
    index = old.by_cell().index
    *_, (count,) = repeats.add_nearby(index, values, repeats.PIECE_LENGTH) or raise_bad_index()
    if 2 * count > repeats.PIECE_LENGTH:
        return tensor
    *parts, starts, counts = repeats.add_nearby(index, values, old.nnz) or raise_bad_index()
    cells, sums = moving.join_ranges(starts, moving.offsets_of(counts), parts, old.nnz)
    coords, _ = indexes.unflatten(Index(cells, (index.size,)), old.shape)
    return tensor._new(Pattern.of(coords, old.shape, len(sums)), sums)


def _summed(tensor: Tensor) -> Tensor:
    merged = _sum_sorted(reorder(_with_nearby_sums(tensor)))
    if merged.dtype == tensor.dtype:
        return merged
    return tensor._new(merged._pattern, rounded(merged._values, tensor.dtype))


def coalesce(self: Tensor, reduce: Merge = "sum", *, return_inverse: bool = False) -> Any:
    """Return the canonical tensor: sorted, with one entry for each set of repeats.

    Stored zeros stay. A sum that does not fit an integer dtype of under 64 bits is an
    `OverflowError`, bools combine by "or", and repeats that cannot be summed are a `ValueError`.

    Parameters
    ----------
    reduce : {"sum", "mean", "min", "max", "first", "last"}
        How repeats merge. The mean of integers is float64.
    return_inverse : bool
        Also return each entry's slot in the result, as int64. New values for the same
        coordinates are then assembled by ``segment_sum(values, inverse)``.

    Examples
    --------
    >>> st = sk.SparseTensor([[2], [0], [2]], [1, 2, 3], (3,))
    >>> merged, inverse = st.coalesce(return_inverse=True)
    >>> merged.values, inverse
    (array([2, 4]), array([1, 0, 1]))
    """
    check_choice(reduce, ("sum", "mean", "min", "max", "first", "last"), "reduce")
    tensor, reduction = self, BY_NAME[reduce]
    if reduction is MEAN:
        tensor = self._new(self._pattern, self._values.astype(mean_dtype(self.dtype), copy=False))
    elif reduction.is_extreme and is_number(self.dtype):
        check_ordered(self.dtype, "values")
    if tensor._pattern.is_canonical():
        tensor = _compressed(tensor)
        return (tensor, np.arange(self.nnz, dtype=INT64)) if return_inverse else tensor
    if (
        reduction is SUM
        and is_number(self.dtype)
        and not (return_inverse or self._pattern.is_small())
    ):
        return _summed(tensor)
    pattern, groups = tensor._pattern.by_used_cell()
    tensor._pattern.is_distinct = pattern.nnz == tensor.nnz
    merged = self._new(pattern, _merge_values(tensor._values, groups, reduction))
    return (merged, indexes.flatten(groups.index).astype(INT64)) if return_inverse else merged


def without_repeats(tensor: Tensor) -> Tensor:
    """Return the tensor as it is, or in canonical form if it has repeats."""
    if tensor._pattern.is_distinct:
        return tensor
    merged: Tensor = coalesce(tensor)
    return tensor if merged.nnz == tensor.nnz else merged
