"""Segment operations that take several passes, or keep the shape of the data."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.dtypes import check_ordered, mean_dtype, sum_dtype
from sparsekit._core.typing import Array, Mode
from sparsekit._engine import entrywise, statistics
from sparsekit._segment.dense import arrange, documented, fill_empty
from sparsekit._segment.segments import Segments


def _spread(take_root: bool, fill_value: Any, ddof: Any, *arguments: Any) -> Array:
    table, groups, _, shape, _ = arrange(*arguments)
    dtype = statistics.variance_dtype(table.dtype, "data")
    if not isinstance(ddof, numbers.Real):
        raise TypeError(f"ddof is {ddof!r}; expected a real number")
    out = statistics.variance(table, groups, float(ddof))
    if take_root:
        np.sqrt(out, out=out)
    return fill_empty(statistics.rounded(out, dtype), groups, fill_value).reshape(shape)


def _position(reduction: str, fill_value: Any, *arguments: Any) -> Array:
    table, groups, _, shape, _ = arrange(*arguments)
    check_ordered(table.dtype, "data")
    out = statistics.first_extreme(reduction, table, groups)
    return fill_empty(out, groups, fill_value).reshape(shape)


@documented
def segment_var(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    ddof: float = 0,
    mode: Mode = "raise",
) -> Array:
    """Return the variance of each segment.

    Empty segments give NaN. Deviations from the mean are squared in float64, so a large offset
    does not cancel. Integers give float64, and complex data its real dtype.

    Parameters
    ----------
    {arguments}
    {fill_value}
    {ddof}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_var(1e9 + np.array([2, 4, 6, 8]), [0, 0, 0, 0], 2)
    array([ 5., nan])
    """
    return _spread(False, fill_value, ddof, data, segment_ids, num_segments, axis, mode)


@documented
def segment_std(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    ddof: float = 0,
    mode: Mode = "raise",
) -> Array:
    """Return the standard deviation of each segment.

    It is the root of `segment_var`, with the same dtypes and edge cases.

    Parameters
    ----------
    {arguments}
    {fill_value}
    {ddof}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_std([1, 3, 5, 7], [0, 0, 0, 1], ddof=1)
    array([ 2., nan])
    """
    return _spread(True, fill_value, ddof, data, segment_ids, num_segments, axis, mode)


@documented
def segment_argmin(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the position along `axis` of each segment's smallest value, as int64.

    The first NaN wins, and otherwise the first of equal values. Empty segments give the length of
    the axis, so that indexing with the result fails. n-D ids give flat positions.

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
    >>> sk.segment_argmin([1, 7, 7, 2], [0, 0, 0, 2])
    array([0, 4, 3])
    """
    return _position("min", fill_value, data, segment_ids, num_segments, axis, mode)


@documented
def segment_argmax(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the position along `axis` of each segment's largest value, as int64.

    The first NaN wins, and otherwise the first of equal values. Empty segments give the length of
    the axis, so that indexing with the result fails. n-D ids give flat positions.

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
    >>> sk.segment_argmax([1, 7, 7, 2], [0, 0, 0, 2])
    array([1, 4, 3])
    """
    return _position("max", fill_value, data, segment_ids, num_segments, axis, mode)


@documented
def segment_logsumexp(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the logarithm of each segment's sum of exponentials, without overflow.

    Empty segments give -inf. Integers give float64. Complex data is a `TypeError`.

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
    >>> sk.segment_logsumexp([-np.inf, 1000, 1000], [0, 1, 1]).round(3)
    array([    -inf, 1000.693])
    """
    table, groups, _, shape, _ = arrange(data, segment_ids, num_segments, axis, mode)
    check_ordered(table.dtype, "data")
    return fill_empty(statistics.logsumexp(table, groups), groups, fill_value).reshape(shape)


@documented
def segment_softmax(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    mode: Mode = "raise",
) -> Array:
    """Return the softmax of `data` within each segment.

    A segment that is all -inf gives zeros, and so do dropped rows. Integers give float64. Complex
    data is a `TypeError`.

    Parameters
    ----------
    {arguments}
    {mode}

    Returns
    -------
    ndarray
        The shape of `data`.

    Examples
    --------
    >>> sk.segment_softmax([0.0, 5.0, 0.0], [0, 1, 0])
    array([0.5, 1. , 0.5])
    """
    table, groups, shape, _, _ = arrange(data, segment_ids, num_segments, axis, mode)
    check_ordered(table.dtype, "data")
    dtype = mean_dtype(table.dtype)
    return statistics.softmax(table, statistics.compact(groups), dtype).reshape(shape)


@documented
def segment_cumsum(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    mode: Mode = "raise",
) -> Array:
    """Return the running sum within each segment, in the order of the data.

    Dropped rows give 0. Integers and bools give int64 or uint64.

    Parameters
    ----------
    {arguments}
    {mode}

    Returns
    -------
    ndarray
        The shape of `data`.

    Examples
    --------
    >>> sk.segment_cumsum([1, 10, 2, 20], [0, 1, 0, 1])
    array([ 1, 10,  3, 30])
    """
    table, groups, shape, _, _ = arrange(data, segment_ids, num_segments, axis, mode)
    dtype = sum_dtype(table.dtype, "data")
    return entrywise.running("sum", table, statistics.compact(groups), dtype).reshape(shape)
