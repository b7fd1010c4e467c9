"""Quantiles of a tensor over segments of an axis, implicit zeros included."""

import math
from typing import Any

from sparsekit._core.dtypes import fit_scalar
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving, ranking
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count
from sparsekit._tensor.conversion import is_nonzero
from sparsekit._tensor.masking import retain
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.pattern import Pattern, make_axis, replace_axes
from sparsekit._tensor.shaping import reshape
from sparsekit._tensor.storage import Tensor


def segment_quantiles(
    tensor: Tensor,
    segments: Groups,
    axis: int,
    n_axes: int,
    levels: Array,
    method: str,
    skipna: bool,
    fill_value: Any,
) -> Tensor:
    """Return the canonical tensor of the quantiles that are not 0, with the levels' axes first."""
    dtype, sizes = ranking.quantile_dtype(tensor.dtype), count(segments)
    shape = levels.shape + replace_axes(tensor.shape, axis, n_axes, segments.size)
    if fill_value is not None and is_nonzero(fit_scalar(fill_value, dtype, "fill_value")):
        raise ValueError(f"fill_value is {fill_value!r}; expected 0 or None for a SparseTensor")
    if fill_value is None and math.prod(shape) and not sizes.all():
        raise ValueError(
            f"segment {sizes.argmin()} is empty, so its quantiles are NaN in every cell; "
            "pass fill_value=0 for a SparseTensor"
        )
    tensor = without_repeats(tensor)
    covered = tensor._pattern.project(range(axis, axis + n_axes))
    ids = indexes.flatten(segments.index).reshape(covered.shape)
    labels = moving.take(ids, covered.by_cell().index)
    if segments.drops:
        kept = labels >= 0
        tensor, (labels,) = retain(tensor, kept), moving.compress(kept, [labels])
    axes = replace_axes(tensor._pattern.axes, axis, n_axes, make_axis(labels, segments.size))
    cells, groups = Pattern(axes, tensor.nnz).by_used_cell()
    zeros = moving.take_rows(sizes, cells.column(axis)) - count(groups)
    values = ranking.quantiles(
        tensor._values,
        groups,
        levels.reshape(-1),
        method,
        skipna=skipna,
        fill_value=fill_value,
        zeros=zeros,
    )
    is_stored = is_nonzero(values)
    level, cell = is_stored.nonzero()
    coords = [level, *[moving.take_rows(column, cell) for column in cells.coords]]
    pattern = Pattern.canonical(coords, (levels.size, *cells.shape), len(cell))
    return reshape(tensor._new(pattern, values[is_stored]), shape)
