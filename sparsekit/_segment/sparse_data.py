"""Segment functions whose data is a SparseTensor or a SciPy matrix."""

from collections.abc import Sequence
from typing import Any

from sparsekit._core.dtypes import FLOAT64, fit_scalar, may_hide_overflow
from sparsekit._core.errors import check_unwrapped
from sparsekit._engine.reductions import Reduction
from sparsekit._segment.ids import covered_axis, read_ids
from sparsekit._tensor.reductions import reduce_segments
from sparsekit._tensor.scipy_interop import as_tensor
from sparsekit._tensor.scipy_interop import is_sparse as is_sparse


def reduce_tensor(
    reductions: Sequence[Reduction],
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    axis: Any,
    mode: Any,
    weights: Any = None,
    **options: Any,
) -> list[Any]:
    data = as_tensor(data, "data")
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    axis = covered_axis(data.shape, ids_shape, axis)
    (reduction,), fill_value = reductions, options["fill_value"]
    if reduction.name not in ("sum", "mean"):
        raise TypeError("data is a SparseTensor; use to_dense()")
    dtype = reduction.result_dtype(data.dtype, options["dtype"])
    if fill_value is not None and fit_scalar(fill_value, dtype, "fill_value") != 0:
        raise ValueError(f"fill_value is {fill_value!r}; expected 0 or None for a SparseTensor")
    arguments = data, reduction.name, groups, axis, len(ids_shape)
    if may_hide_overflow(reduction.name, data.dtype, dtype):
        check_unwrapped(reduce_segments(*arguments, FLOAT64).values, dtype)
    return [reduce_segments(*arguments, dtype)]


tensor_stats = None
