"""Sums, products, averages, extremes and counts by segment."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from sparsekit._core.typing import Array, Mode
from sparsekit._engine.reducing import count
from sparsekit._engine.reductions import MAX, MEAN, MIN, PROD, SQRT_N, SUM
from sparsekit._segment.dense import reduce_by_segment
from sparsekit._segment.ids import read_ids
from sparsekit._segment.paragraphs import documented
from sparsekit._segment.segments import Segments
from sparsekit._tensor.tensor import SparseTensor


@documented
def segment_sum(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    weights: ArrayLike | None = None,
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
    {skipna}
    {weights}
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
    return reduce_by_segment(
        SUM, data, segment_ids, num_segments, axis, skipna, fill_value, mode, dtype, weights
    )


@documented
def segment_prod(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    dtype: DTypeLike | None = None,
    mode: Mode = "raise",
) -> Array:
    """Multiply the slices of `data` that share a segment id.

    Empty segments give 1. Integers and bools give int64 or uint64, and wrap as in `numpy.prod`.
    A float product overflows or vanishes only if its final value does.

    Parameters
    ----------
    {arguments}
    {skipna}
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
    return reduce_by_segment(
        PROD, data, segment_ids, num_segments, axis, skipna, fill_value, mode, dtype
    )


@documented
def segment_mean(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    weights: ArrayLike | None = None,
    fill_value: Any = None,
    dtype: DTypeLike | None = None,
    mode: Mode = "raise",
) -> Any:
    """Average the slices of `data` that share a segment id.

    Empty segments give 0, or NaN with `skipna`. Integers and bools give float64. Dates and
    durations keep their dtype, are exact up to a last truncation, and give NaT where empty.
    With `weights` it is `numpy.average`, and a total weight of 0 counts as empty.
    A `SparseTensor` gives a canonical `SparseTensor` that equals the dense result.

    Parameters
    ----------
    {arguments}
    {skipna}
    {weights}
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
    >>> sk.segment_mean([1, np.nan, 4], [0, 0, 0], skipna=True, weights=[2, 5, 1])
    array([2.])
    """
    return reduce_by_segment(
        MEAN, data, segment_ids, num_segments, axis, skipna, fill_value, mode, dtype, weights
    )


@documented
def segment_sqrt_n(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Sum each segment, and divide by the square root of its count.

    Empty segments give 0, or NaN with `skipna`. Integers and bools give float64.

    Parameters
    ----------
    {arguments}
    {skipna}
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
    return reduce_by_segment(
        SQRT_N, data, segment_ids, num_segments, axis, skipna, fill_value, mode
    )


@documented
def segment_min(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Any:
    """Return the smallest value of each segment.

    Empty segments give inf, or the largest value of an integer dtype. With `skipna`, floats give
    NaN there, and dates always give NaT. Otherwise NaN propagates. Complex data is a `TypeError`.
    A `SparseTensor` gives a canonical `SparseTensor` that equals the dense result.

    Parameters
    ----------
    {arguments}
    {skipna}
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
    return reduce_by_segment(MIN, data, segment_ids, num_segments, axis, skipna, fill_value, mode)


@documented
def segment_max(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Any:
    """Return the largest value of each segment.

    Empty segments give -inf, or the lowest value of an integer dtype. With `skipna`, floats give
    NaN there, and dates always give NaT. Otherwise NaN propagates. Complex data is a `TypeError`.
    A `SparseTensor` gives a canonical `SparseTensor` that equals the dense result.

    Parameters
    ----------
    {arguments}
    {skipna}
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
    return reduce_by_segment(MAX, data, segment_ids, num_segments, axis, skipna, fill_value, mode)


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
