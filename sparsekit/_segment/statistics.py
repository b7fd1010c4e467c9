"""Spreads, positions, exponentials, and several statistics at once, by segment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_flag, as_real_number, check_choice
from sparsekit._core.dtypes import check_ordered, mean_dtype
from sparsekit._core.typing import Array, Mode
from sparsekit._engine import ranking, statistics
from sparsekit._engine.reductions import ARGMAX, ARGMIN, BY_NAME, LOGSUMEXP, STD, VAR
from sparsekit._engine.summaries import summarise
from sparsekit._segment.dense import arrange, fill_empty, reduce_by_segment
from sparsekit._segment.paragraphs import documented
from sparsekit._segment.ranking import countable
from sparsekit._segment.segments import Segments
from sparsekit._segment.sparse_data import is_sparse, tensor_stats
from sparsekit._tensor.tensor import SparseTensor


@documented
def segment_var(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    ddof: float = 0,
    mode: Mode = "raise",
) -> Any:
    """Return the variance of each segment.

    Empty segments give NaN. Deviations are squared in float64, so a large offset does not cancel,
    and equal values give exactly 0. Integers give float64, and complex data its real dtype.
    A `SparseTensor` gives a canonical `SparseTensor`, and its implicit zeros take part.

    Parameters
    ----------
    {arguments}
    {skipna}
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
    ddof = as_real_number(ddof, "ddof")
    return reduce_by_segment(
        VAR, data, segment_ids, num_segments, axis, skipna, fill_value, mode, ddof=ddof
    )


@documented
def segment_std(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    ddof: float = 0,
    mode: Mode = "raise",
) -> Any:
    """Return the standard deviation of each segment.

    It is the root of `segment_var`, with the same dtypes and edge cases.

    Parameters
    ----------
    {arguments}
    {skipna}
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
    ddof = as_real_number(ddof, "ddof")
    return reduce_by_segment(
        STD, data, segment_ids, num_segments, axis, skipna, fill_value, mode, ddof=ddof
    )


@documented
def segment_argmin(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the position along `axis` of each segment's smallest value, as int64.

    The first NaN wins, and otherwise the first of equal values. Empty segments give the length of
    the axis, so that indexing with the result fails. n-D ids give flat positions.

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
    >>> sk.segment_argmin([1, 7, 7, 2], [0, 0, 0, 2])
    array([0, 4, 3])
    """
    return reduce_by_segment(
        ARGMIN, data, segment_ids, num_segments, axis, skipna, fill_value, mode
    )


@documented
def segment_argmax(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the position along `axis` of each segment's largest value, as int64.

    The first NaN wins, and otherwise the first of equal values. Empty segments give the length of
    the axis, so that indexing with the result fails. n-D ids give flat positions.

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
    >>> sk.segment_argmax([1, 7, 7, 2], [0, 0, 0, 2])
    array([1, 4, 3])
    """
    return reduce_by_segment(
        ARGMAX, data, segment_ids, num_segments, axis, skipna, fill_value, mode
    )


@documented
def segment_logsumexp(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the logarithm of each segment's sum of exponentials, without overflow.

    Empty segments give -inf. Integers give float64. Complex data is a `TypeError`.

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
    >>> sk.segment_logsumexp([-np.inf, 1000, 1000], [0, 1, 1]).round(3)
    array([    -inf, 1000.693])
    """
    if as_flag(skipna, "skipna"):
        return reduce_by_segment(
            LOGSUMEXP, data, segment_ids, num_segments, axis, skipna, fill_value, mode
        )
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
    skipna: bool = False,
    mode: Mode = "raise",
) -> Array:
    """Return the softmax of `data` within each segment.

    A segment that is all -inf gives zeros, and so do dropped rows. Integers give float64. Complex
    data is a `TypeError`. Absent items give NaN.

    Parameters
    ----------
    {arguments}
    {skipna}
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
    skips = as_flag(skipna, "skipna")
    return statistics.softmax(table, statistics.compact(groups), dtype, skips).reshape(shape)


def read_stats(stats: Any, choices: Sequence[str]) -> list[str]:
    if not isinstance(stats, list | tuple):
        raise TypeError(f"stats is {stats!r}; expected a list of names, such as ['mean', 'std']")
    for number, name in enumerate(stats):
        check_choice(name, choices, f"stats[{number}]")
    if not stats or len(set(stats)) < len(stats):
        raise ValueError(f"stats is {stats!r}; expected at least one name, and each only once")
    return list(stats)


@documented
def segment_stats(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    stats: Sequence[str],
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    ddof: float = 0,
    mode: Mode = "raise",
) -> dict[str, Any]:
    """Return several statistics of each segment, which share one pass over the data.

    Each is what its own function gives, up to rounding. "median" and "nunique" share a second pass.

    Parameters
    ----------
    {arguments}
    stats : list of str
        Out of sum, mean, sqrt_n, prod, min, max, var, std, logsumexp, argmin, argmax, any, all,
        first, last, median, nunique and count. The count is that of the items that take part, and
        `fill_value` spares it.
    {skipna}
    {fill_value}
    {ddof}
    {mode}

    Returns
    -------
    dict
        The results by name, in the order of `stats`.

    Examples
    --------
    >>> sk.segment_stats([1, np.nan, 3, 8], [0, 0, 0, 1], stats=["mean", "count"], skipna=True)
    {'mean': array([2., 8.]), 'count': array([2, 1])}
    """
    names = read_stats(stats, [*BY_NAME, *ranking.ORDER_STATISTICS])
    options = {"skipna": as_flag(skipna, "skipna"), "fill_value": fill_value}
    ddof = as_real_number(ddof, "ddof")
    if is_sparse(data):
        return tensor_stats(names, data, segment_ids, num_segments, axis, mode, ddof, **options)
    table, groups, _, shape, _ = arrange(data, segment_ids, num_segments, axis, mode)
    reductions = {name: BY_NAME[name] for name in names if name in BY_NAME}
    tables = summarise(list(reductions.values()), table, groups, ddof=ddof, **options)
    results = dict(zip(reductions, tables, strict=True))
    if ordered := [name for name in names if name not in reductions]:
        values = countable(table) if ordered == ["nunique"] else table
        results |= ranking.order_statistics(ordered, values, groups, **options)
    return {name: results[name].reshape(shape) for name in names}
