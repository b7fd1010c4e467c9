"""Segment reductions that take one pass."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from sparsekit._core.arguments import as_dtype
from sparsekit._core.dtypes import FLOAT64, fit_scalar, may_hide_overflow, result_dtype
from sparsekit._core.errors import check_unwrapped
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, Mode
from sparsekit._engine import layout
from sparsekit._engine.reducing import count, reduce, reduce_into
from sparsekit._segment.dense import arrange, covered_axis, documented, fill_empty
from sparsekit._segment.ids import read_ids
from sparsekit._segment.segments import Segments
from sparsekit._tensor.reductions import reduce_segments
from sparsekit._tensor.tensor import SparseTensor


def _reduce(
    reduction: str,
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    axis: Any,
    fill_value: Any,
    dtype: Any,
    mode: Any,
) -> Any:
    requested = None if dtype is None else as_dtype(dtype)
    if isinstance(data, SparseTensor) and reduction in ("sum", "mean"):
        groups, ids_shape = read_ids(segment_ids, num_segments, mode)
        axis = covered_axis(data.shape, ids_shape, axis)
        dtype = result_dtype(reduction, data.dtype, requested, "data")
        if fill_value is not None and fit_scalar(fill_value, dtype, "fill_value") != 0:
            raise ValueError(f"fill_value is {fill_value!r}; expected 0 or None for a SparseTensor")
        arguments = data, reduction, groups, axis, len(ids_shape)
        if may_hide_overflow(reduction, data.dtype, dtype):
            check_unwrapped(reduce_segments(*arguments, FLOAT64).values, dtype)
        return reduce_segments(*arguments, dtype)
    table, groups, _, shape, axis = arrange(data, segment_ids, num_segments, axis, mode)
    out = allocate(shape, result_dtype(reduction, table.dtype, requested, "data"))
    out_table = out if table.ndim == 1 else out.reshape(layout.with_rows(table, groups.size))
    reduce_into(out_table, reduction, table, groups)
    if requested is not None and may_hide_overflow(reduction, table.dtype, out.dtype):
        check_unwrapped(reduce("sum", table, groups, FLOAT64), out.dtype)
    if fill_value is not None:
        fill_empty(out_table, groups, fill_value)
    return out


@documented
def segment_sum(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    dtype: DTypeLike | None = None,
    mode: Mode = "raise",
) -> Any:
    """Sum the slices of `data` that share a segment id.

    Empty segments give 0. Integers and bools sum exactly, to int64 or uint64; floats keep their
    dtype. A `SparseTensor` gives a canonical `SparseTensor` that equals the dense result.

    Parameters
    ----------
    {arguments}
    {fill_value}
    {dtype}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_sum([[1, 2], [3, 4], [5, 6]], [2, 0, 2])
    array([[3, 4],
           [0, 0],
           [6, 8]])
    >>> sk.segment_sum([1.0, 2.0, 4.0], [0, -1, 0], num_segments=2, mode="drop")
    array([5., 0.])
    """
    return _reduce("sum", data, segment_ids, num_segments, axis, fill_value, dtype, mode)


@documented
def segment_prod(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    dtype: DTypeLike | None = None,
    mode: Mode = "raise",
) -> Array:
    """Multiply the slices of `data` that share a segment id.

    Empty segments give 1. Integers and bools give int64 or uint64, and wrap as in `numpy.prod`.

    Parameters
    ----------
    {arguments}
    {fill_value}
    {dtype}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_prod([2, 3, 5], [0, 2, 0])
    array([10,  1,  3])
    """
    return _reduce("prod", data, segment_ids, num_segments, axis, fill_value, dtype, mode)


@documented
def segment_mean(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    dtype: DTypeLike | None = None,
    mode: Mode = "raise",
) -> Any:
    """Average the slices of `data` that share a segment id.

    Empty segments give 0. Integers and bools give float64.
    A `SparseTensor` gives a canonical `SparseTensor` that equals the dense result.

    Parameters
    ----------
    {arguments}
    {fill_value}
    {dtype}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_mean([1, 2, 4], [0, 2, 0])
    array([2.5, 0. , 2. ])
    """
    return _reduce("mean", data, segment_ids, num_segments, axis, fill_value, dtype, mode)


@documented
def segment_sqrt_n(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Sum each segment, and divide by the square root of its count.

    Empty segments give 0. Integers and bools give float64.

    Parameters
    ----------
    {arguments}
    {fill_value}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_sqrt_n([1, 1, 1, 1, 3], [0, 0, 0, 0, 1])
    array([2., 3.])
    """
    return _reduce("sqrt_n", data, segment_ids, num_segments, axis, fill_value, None, mode)


@documented
def segment_min(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the smallest value of each segment.

    Empty segments give inf, or the largest value of an integer dtype. NaN propagates. Complex data
    is a `TypeError`.

    Parameters
    ----------
    {arguments}
    {fill_value}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_min([3.0, 1.0, 2.0], [0, 0, 2])
    array([ 1., inf,  2.])
    """
    return _reduce("min", data, segment_ids, num_segments, axis, fill_value, None, mode)


@documented
def segment_max(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the largest value of each segment.

    Empty segments give -inf, or the lowest value of an integer dtype. NaN propagates. Complex data
    is a `TypeError`.

    Parameters
    ----------
    {arguments}
    {fill_value}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_max([-3, -8, 2], [0, 0, 2], fill_value=0)
    array([-3,  0,  2])
    """
    return _reduce("max", data, segment_ids, num_segments, axis, fill_value, None, mode)


@documented
def segment_count(
    segment_ids: ArrayLike | Segments, num_segments: int | None = None, *, mode: Mode = "raise"
) -> Array:
    """Count the ids of each segment.

    Parameters
    ----------
    segment_ids : array_like of int, or Segments
        In any order, and of any rank from 1.
    num_segments : int, optional
        By default the largest id + 1, or 0 without ids.
    {mode}

    Returns
    -------
    ndarray of int64, shape (num_segments,)

    Examples
    --------
    >>> sk.segment_count([2, 0, 2], num_segments=4)
    array([1, 0, 2, 0])
    """
    return count(read_ids(segment_ids, num_segments, mode)[0])
