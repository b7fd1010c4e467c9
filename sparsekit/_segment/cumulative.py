"""Running sums, products and extremes within segments."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_flag
from sparsekit._core.typing import Array, Mode
from sparsekit._engine import entrywise, statistics
from sparsekit._engine.reductions import MAX, MIN, PROD, SUM, Reduction
from sparsekit._segment.dense import arrange
from sparsekit._segment.paragraphs import documented
from sparsekit._segment.segments import Segments


def _running(reduction: Reduction, skipna: Any, *arguments: Any) -> Array:
    table, groups, shape, _, _ = arrange(*arguments)
    dtype, skips = reduction.result_dtype(table.dtype), as_flag(skipna, "skipna")
    return entrywise.running(reduction, table, statistics.compact(groups), dtype, skips).reshape(
        shape
    )


@documented
def segment_cumsum(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    mode: Mode = "raise",
) -> Array:
    """Return the running sum within each segment, in the order of the data.

    Dropped rows give 0, or NaT. Absent items give NaN, and the sum carries on past them.
    Integers and bools give int64 or uint64.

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
    >>> sk.segment_cumsum([1, 10, 2, 20], [0, 1, 0, 1])
    array([ 1, 10,  3, 30])
    """
    return _running(SUM, skipna, data, segment_ids, num_segments, axis, mode)


@documented
def segment_cumprod(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    mode: Mode = "raise",
) -> Array:
    """Return the running product within each segment, in the order of the data.

    Dropped rows give 0, or NaT. Absent items give NaN, and the product carries on past them.
    Integers and bools give int64 or uint64.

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
    >>> sk.segment_cumprod([2, 10, 3, 10], [0, 1, 0, 1])
    array([  2,  10,   6, 100])
    """
    return _running(PROD, skipna, data, segment_ids, num_segments, axis, mode)


@documented
def segment_cummin(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    mode: Mode = "raise",
) -> Array:
    """Return the running minimum within each segment, in the order of the data.

    Dropped rows give 0, or NaT. Absent items give NaN, and the minimum carries on past them.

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
    >>> sk.segment_cummin([3, 1, 2, 5], [0, 0, 0, 1])
    array([3, 1, 1, 5])
    """
    return _running(MIN, skipna, data, segment_ids, num_segments, axis, mode)


@documented
def segment_cummax(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    mode: Mode = "raise",
) -> Array:
    """Return the running maximum within each segment, in the order of the data.

    Dropped rows give 0, or NaT. Absent items give NaN, and the maximum carries on past them.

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
    >>> sk.segment_cummax([1, np.nan, 0, 5], [0, 0, 0, 1], skipna=True)
    array([ 1., nan,  1.,  5.])
    """
    return _running(MAX, skipna, data, segment_ids, num_segments, axis, mode)
