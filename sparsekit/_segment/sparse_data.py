"""Segment functions whose data is a SparseTensor or a SciPy matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_array, check_shape
from sparsekit._core.dtypes import (
    FLOAT64,
    mean_dtype,
    part_dtype,
    rounded,
    weighted_dtype,
    wide_dtype,
)
from sparsekit._core.typing import Array, DType
from sparsekit._engine import ranking
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import BY_NAME, SUM, Reduction
from sparsekit._segment.ids import covered_axis, read_ids
from sparsekit._tensor.by_segment import check_reductions, map_segments, reduce_segments
from sparsekit._tensor.lines import Lines
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.scipy_interop import as_tensor
from sparsekit._tensor.scipy_interop import is_sparse as is_sparse
from sparsekit._tensor.tensor import SparseTensor


def arrange_tensor(
    data: Any, segment_ids: Any, num_segments: Any, axis: Any, mode: Any
) -> tuple[SparseTensor, Groups, int, int]:
    """Return the tensor, its segments, the first axis that they cover, and how many they do."""
    tensor = as_tensor(data, "data")
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    return tensor, groups, covered_axis(tensor.shape, ids_shape, axis), len(ids_shape)


def reduce_tensor(
    reductions: Sequence[Reduction], *arguments: Any, weights: Any = None, **options: Any
) -> list[SparseTensor]:
    """Return a tensor for each reduction, given the arguments of `arrange_tensor`."""
    tensor, groups, axis, n_axes = arrange_tensor(*arguments)
    if weights is None:
        return reduce_segments(tensor, reductions, groups, axis, n_axes, **options)
    return [_reduce_weighted(tensor, reductions[0], groups, axis, n_axes, weights, **options)]


def _reduce_weighted(
    tensor: SparseTensor,
    reduction: Reduction,
    groups: Groups,
    axis: int,
    n_axes: int,
    weights: Any,
    dtype: DType | None,
    **options: Any,
) -> SparseTensor:
    weights = as_array(weights, "weights")
    check_shape(weights, tensor.shape[axis : axis + n_axes], "weights", "like the ids")
    terms = weighted_dtype(tensor.dtype, weights.dtype)
    result = reduction.result_dtype(terms, dtype)
    if reduction.weight_power and options["skipna"]:
        raise ValueError(
            "skipna is True for a weighted mean of sparse data; expected only one of the two"
        )
    factors = weights.reshape(weights.shape + (1,) * (tensor.ndim - axis - n_axes))
    wide = wide_dtype(mean_dtype(terms) if reduction.weight_power else terms)
    weighted = tensor.astype(wide) * factors.astype(part_dtype(wide))
    if not reduction.weight_power:
        return reduce_segments(weighted, [SUM], groups, axis, n_axes, dtype=result, **options)[0]
    (sums,) = reduce_segments(weighted, [SUM], groups, axis, n_axes, **options)
    totals = reduce(SUM, weights.reshape(-1), groups, FLOAT64)[sums.coords[axis]]
    with np.errstate(all="ignore"):
        return sums.with_values(rounded(np.where(totals == 0, 0, sums.values / totals), result))


def tensor_stats(
    names: Sequence[str],
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    axis: Any,
    mode: Any,
    ddof: float,
    **options: Any,
) -> dict[str, SparseTensor]:
    """Do what `segment_stats` does. The options are `skipna` and `fill_value`."""
    tensor, groups, axis, n_axes = arrange_tensor(data, segment_ids, num_segments, axis, mode)
    reductions = {name: BY_NAME[name] for name in names if name in BY_NAME}
    ordered = [name for name in names if name not in reductions]
    check_reductions(tensor, reductions.values())

    def evaluate(lines: Lines) -> list[Array]:
        tables = lines.reduce([*reductions.values()], dtype=None, ddof=ddof, **options)
        results = dict(zip(reductions, tables, strict=True))
        if ordered:
            results |= ranking.order_statistics(
                ordered, lines.values, lines.groups, zeros=lines.zeros, **options
            )
        return [results[name] for name in names]

    distinct, fill_value = without_repeats(tensor), options["fill_value"]
    tensors = map_segments(distinct, names, evaluate, groups, axis, n_axes, fill_value)
    return dict(zip(names, tensors, strict=True))
