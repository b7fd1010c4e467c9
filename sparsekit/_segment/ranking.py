"""Medians, quantiles, ranks, the best items and the distinct ones, by segment."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array, as_flag, as_length, check_choice
from sparsekit._core.dtypes import FLOAT64
from sparsekit._core.typing import Array, Mode
from sparsekit._engine import ranking
from sparsekit._segment.dense import arrange
from sparsekit._segment.ids import covered_axis, read_ids
from sparsekit._segment.paragraphs import documented
from sparsekit._segment.segments import Segments
from sparsekit._tensor.quantiles import segment_quantiles
from sparsekit._tensor.scipy_interop import as_tensor, is_sparse
from sparsekit._tensor.tensor import SparseTensor

QuantileMethod: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]
RankMethod: TypeAlias = Literal["average", "min", "max", "dense", "ordinal"]


def as_levels(q: Any) -> Array:
    """Return a private float64 copy of `q`, of any shape, once it is known to lie in [0, 1]."""
    given = as_array(q, "q")
    if given.dtype.kind not in "iuf":
        raise TypeError(f"q has dtype {given.dtype}; expected real numbers from 0 to 1")
    levels = given.astype(FLOAT64)
    is_valid = (levels >= 0) & (levels <= 1)
    if not is_valid.all():
        at = np.unravel_index(is_valid.argmin(), levels.shape)
        where = f"q[{', '.join(map(str, at))}]" if at else "q"
        raise ValueError(f"{where} is {given[at]}; expected a value from 0 to 1")
    return levels


def _quantile(
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    levels: Array,
    method: str,
    axis: Any,
    skipna: bool,
    fill_value: Any,
    mode: Any,
) -> Any:
    skipna = as_flag(skipna, "skipna")
    if is_sparse(data):
        tensor = as_tensor(data, "data")
        groups, ids_shape = read_ids(segment_ids, num_segments, mode)
        axis = covered_axis(tensor.shape, ids_shape, axis)
        return segment_quantiles(
            tensor, groups, axis, len(ids_shape), levels, method, skipna, fill_value
        )
    table, groups, _, shape, _ = arrange(data, segment_ids, num_segments, axis, mode)
    out = ranking.quantiles(
        table, groups, levels.reshape(-1), method, skipna=skipna, fill_value=fill_value
    )
    return out.reshape(levels.shape + shape)


@documented
def segment_median(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Any:
    """Return the median of each segment: `segment_quantile` at 0.5.

    Empty segments give NaN, or NaT. Floats, dates and durations keep their dtype, and integers give
    float64. A `SparseTensor` gives a `SparseTensor`, and its implicit zeros take part.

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
    >>> sk.segment_median([1, 9, 2, 4, 5], [0, 0, 0, 2, 2])
    array([2. , nan, 4.5])
    >>> sk.segment_median([1.0, np.nan, 2.0], [0, 0, 0], skipna=True)
    array([1.5])
    """
    half = np.array(0.5)
    return _quantile(
        data, segment_ids, num_segments, half, "linear", axis, skipna, fill_value, mode
    )


@documented
def segment_quantile(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    q: ArrayLike,
    method: QuantileMethod = "linear",
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Any:
    """Return quantiles of each segment, as `numpy.quantile` does.

    Empty segments give NaN, or NaT, and NaN propagates. Floats keep their dtype, and integers give
    float64. Dates and durations are rounded to their nearest unit, a half towards zero. Between a
    number and an infinity lies that infinity. A `SparseTensor` gives a `SparseTensor`, and its
    implicit zeros take part.

    Parameters
    ----------
    {arguments}
    q : float or array_like of float
        From 0 to 1, in any order.
    method : {"linear", "lower", "higher", "nearest", "midpoint"}
        What to return where the quantile lies between two items.
    {skipna}
    {fill_value}
    {mode}

    Returns
    -------
    ndarray
        The axes of `q`, and then the shape of `data` with the covered axes replaced by one of
        length `num_segments`.

    Examples
    --------
    >>> sk.segment_quantile([1, 2, 3, 10, 20], [0, 0, 0, 1, 1], q=[0.25, 1])
    array([[ 1.5, 12.5],
           [ 3. , 20. ]])
    """
    check_choice(method, ranking.QUANTILE_METHODS, "method")
    return _quantile(
        data, segment_ids, num_segments, as_levels(q), method, axis, skipna, fill_value, mode
    )


def countable(table: Array) -> Array:
    """Return strings and objects as numbers that are equal where they are, and NaN if missing."""
    if table.dtype.kind not in "SUTO":
        return table
    labels = Segments.from_keys(table).ids
    return np.where(labels < 0, np.nan, labels)


@documented
def segment_nunique(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Count the distinct values of each segment, as int64.

    Empty segments give 0. All NaNs count as one value, and -0.0 equals 0.0. Strings and objects
    are told apart as `Segments.from_keys` does.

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
    >>> sk.segment_nunique([7, 7, 8, np.nan, np.nan], [0, 0, 0, 2, 2])
    array([2, 0, 1])
    """
    table, groups, _, shape, _ = arrange(data, segment_ids, num_segments, axis, mode)
    results = ranking.order_statistics(
        ["nunique"],
        countable(table),
        groups,
        skipna=as_flag(skipna, "skipna"),
        fill_value=fill_value,
    )
    return results["nunique"].reshape(shape)


@documented
def segment_topk(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    k: int,
    largest: bool = True,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> tuple[Array, Array]:
    """Return the `k` largest or smallest values of each segment, and their positions.

    The best comes first. NaN wins, and of equal values the earlier. A segment with fewer than `k`
    items is padded as `segment_max` (or `segment_min`) and `segment_argmax` fill an empty one.

    Parameters
    ----------
    {arguments}
    k : int
        The number of items to take from each segment.
    largest : bool
        False takes the smallest.
    {skipna}
    fill_value : scalar, optional
        What pads the values. It must fit their dtype.
    {mode}

    Returns
    -------
    values : ndarray
        The shape of `data`, with the covered axes replaced by two: `num_segments` and `k`.
    positions : ndarray of int64
        Along `axis`, and flat for n-D ids. Padding is the length of the axis.

    Examples
    --------
    >>> values, positions = sk.segment_topk([3.0, 9.0, 5.0, 1.0], [0, 0, 0, 1], k=2)
    >>> values
    array([[  9.,   5.],
           [  1., -inf]])
    >>> positions
    array([[1, 2],
           [3, 4]])
    """
    k, largest, skipna = as_length(k, "k"), as_flag(largest, "largest"), as_flag(skipna, "skipna")
    table, groups, _, shape, axis = arrange(data, segment_ids, num_segments, axis, mode)
    values, rows = ranking.best(table, groups, k, largest, skipna=skipna, fill_value=fill_value)
    shape = (*shape[: axis + 1], k, *shape[axis + 1 :])
    return values.reshape(shape), rows.reshape(shape)


@documented
def segment_rank(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    method: RankMethod = "average",
    axis: int = 0,
    skipna: bool = False,
    mode: Mode = "raise",
) -> Array:
    """Rank each value within its segment, from 1, as `scipy.stats.rankdata` does.

    A NaN makes all the ranks of its segment NaN, or with `skipna` only its own. Dropped rows give
    NaN.

    Parameters
    ----------
    {arguments}
    method : {"average", "min", "max", "dense", "ordinal"}
        Equal values share the average, the lowest or the highest of their ranks. "dense" numbers
        the distinct values, and "ordinal" ranks equal ones in input order.
    {skipna}
    {mode}

    Returns
    -------
    ndarray of float64
        The shape of `data`.

    Examples
    --------
    >>> sk.segment_rank([30, 10, 30, 7], [0, 0, 0, 1])
    array([2.5, 1. , 2.5, 1. ])
    """
    check_choice(method, ranking.RANK_METHODS, "method")
    table, groups, shape, _, _ = arrange(data, segment_ids, num_segments, axis, mode)
    return ranking.ranks(table, groups, method, skipna=as_flag(skipna, "skipna")).reshape(shape)
