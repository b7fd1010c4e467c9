"""Sort a tensor's entries, and merge those at the same coordinates."""

from typing import Any, Literal

import numpy as np

from sparsekit._core.arguments import check_choice
from sparsekit._core.dtypes import INT64, check_ordered, is_number, mean_dtype
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving, reducing, reductions, scattering
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.runtime.scratch import empty
from sparsekit._tensor.storage import Storage, Tensor

Merge = Literal["sum", "mean", "min", "max", "first", "last"]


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


def _merge_values(values: Array, groups: Groups, reduce: str) -> Array:
    has_repeats = groups.size < groups.length
    if has_repeats and reduce not in ("first", "last"):
        if not is_number(values.dtype):
            raise ValueError(
                f"the tensor has repeated coordinates, and {values.dtype} values have no {reduce}; "
                "use coalesce('first') or coalesce('last') to choose among them"
            )
        return reducing.reduce(reductions.BY_NAME[reduce], values, groups, values.dtype)
    offsets, order = groups.layout()
    if has_repeats:
        chosen = offsets[:-1] if reduce == "first" else offsets[1:] - 1
        order = chosen if order is None else moving.take_rows(order, chosen)
    return moving.take_rows(values, order)


def _sum_sorted(tensor: Tensor) -> Tensor:
    """Keep each cell's first entry and add the repeats to it, which is cheap if they are few."""
    old = tensor._pattern
    if old.is_distinct:
        return tensor
    is_first = empty(old.nnz, bool)
    old.scan(is_first)
    pattern, values = old.select(is_first, tensor._values)
    repeats, slots = moving.compress(np.logical_not(is_first, out=is_first), [tensor._values, None])
    slots -= np.arange(1, len(slots) + 1)
    scattering.merge(values, reductions.SUM, Index(slots, values.shape), repeats)
    pattern.is_distinct = True
    return tensor._new(pattern.compressed(), values)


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
    tensor = self
    if reduce == "mean":
        tensor = self._new(self._pattern, self._values.astype(mean_dtype(self.dtype), copy=False))
    elif reduce in ("min", "max") and is_number(self.dtype):
        check_ordered(self.dtype, "values")
    if tensor._pattern.is_canonical():
        tensor = _compressed(tensor)
        return (tensor, np.arange(self.nnz, dtype=INT64)) if return_inverse else tensor
    if (
        reduce == "sum"
        and is_number(self.dtype)
        and not (return_inverse or self._pattern.is_small())
    ):
        return _sum_sorted(reorder(tensor))
    pattern, groups = tensor._pattern.by_used_cell()
    tensor._pattern.is_distinct = pattern.nnz == tensor.nnz
    merged = self._new(pattern, _merge_values(tensor._values, groups, reduce))
    return (merged, indexes.flatten(groups.index).astype(INT64)) if return_inverse else merged


def without_repeats(tensor: Tensor) -> Tensor:
    """Return the tensor as it is, or in canonical form if it has repeats."""
    if tensor._pattern.is_distinct:
        return tensor
    merged: Tensor = coalesce(tensor)
    return tensor if merged.nnz == tensor.nnz else merged


def csr_parts(matrix: Storage) -> tuple[Array, Index, Array]:
    """Return the offsets, column index and values of a matrix in canonical form.

    The index may be on a caller's memory. `Pattern.of_rows` is the way back.
    """
    merged = coalesce(matrix)
    rows, columns = merged._pattern.axes
    return rows.layout()[0], columns.index, merged._values
