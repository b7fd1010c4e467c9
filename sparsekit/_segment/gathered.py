"""Gather, weight and reduce in one pass: embedding bags and message passing."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from sparsekit._core.docstrings import with_paragraphs
from sparsekit._core.typing import Array, Mode
from sparsekit._engine.reductions import MAX, MEAN, MIN, SQRT_N, SUM
from sparsekit._segment.pairs import reduce_bags
from sparsekit._segment.segments import Segments

documented = with_paragraphs(
    arguments="""
data : array_like, shape (N, ...)
    The table. Only the rows named by `indices` are read, and no gathered copy is made.
indices : array_like of int, shape (n,) or (B, L)
    Rows of `data`.
segment_ids : array_like of int, or Segments
    The segment of each index, in any order. Against n-D indices, axes of length 1 broadcast.
num_segments : int, optional
    By default the largest id + 1, or 0 without ids.
weights : array_like, optional
    A factor for each index; or, with one more axis of length H, a factor for each head of `data`
    of shape (N, H, ...). Axes of length 1 may follow. Floating data keeps its dtype;
    otherwise NumPy's promotion applies.
fill_value : scalar, optional
    The result for empty segments, and only for those. It must fit the result's dtype.
mode : {"raise", "drop"}
    Whether an index or id out of range is an `IndexError`, or the pair is skipped and not counted.
    With "drop", indices may be padded with -1.
""",
    returns="ndarray, shape (num_segments, ...)",
)


@documented
def sparse_segment_sum(
    data: ArrayLike,
    indices: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    weights: ArrayLike | None = None,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Sum `data[indices] * weights` by segment.

    Empty segments give 0. Integers sum exactly, to int64 or uint64.

    Parameters
    ----------
    {arguments}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> table = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> sk.sparse_segment_sum(table, [0, 2, 2], [0, 0, 1], weights=[1, 1, 10])
    array([[ 6.,  8.],
           [50., 60.]])
    """
    return reduce_bags(SUM, data, indices, segment_ids, num_segments, weights, fill_value, mode)


@documented
def sparse_segment_mean(
    data: ArrayLike,
    indices: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    weights: ArrayLike | None = None,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Average `data[indices]` by segment.

    With weights, the divisor is their sum. Empty segments and zero divisors give 0.

    Parameters
    ----------
    {arguments}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> table = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> padded = [[0, 2, -1], [1, -1, -1]]
    >>> sk.sparse_segment_mean(table, padded, [[0], [1]], mode="drop")
    array([[3., 4.],
           [3., 4.]])
    """
    return reduce_bags(MEAN, data, indices, segment_ids, num_segments, weights, fill_value, mode)


@documented
def sparse_segment_sqrt_n(
    data: ArrayLike,
    indices: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    weights: ArrayLike | None = None,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Sum `data[indices]` by segment, and divide by the square root of the count.

    With weights, the divisor is the root of the sum of their squares. Empty segments and zero
    divisors give 0.

    Parameters
    ----------
    {arguments}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.sparse_segment_sqrt_n([5.0, 10.0], [0, 1], [0, 0], weights=[3, 4])
    array([11.])
    """
    return reduce_bags(SQRT_N, data, indices, segment_ids, num_segments, weights, fill_value, mode)


@documented
def sparse_segment_min(
    data: ArrayLike,
    indices: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    weights: ArrayLike | None = None,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the smallest of `data[indices] * weights` in each segment.

    Empty segments give inf, or the largest value of an integer dtype. NaN propagates.

    Parameters
    ----------
    {arguments}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> table = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> sk.sparse_segment_min(table, [2, 1], [0, 0])
    array([[3., 4.]])
    """
    return reduce_bags(MIN, data, indices, segment_ids, num_segments, weights, fill_value, mode)


@documented
def sparse_segment_max(
    data: ArrayLike,
    indices: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    weights: ArrayLike | None = None,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return the largest of `data[indices] * weights` in each segment.

    Empty segments give -inf, or the lowest value of an integer dtype. NaN propagates.

    Parameters
    ----------
    {arguments}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> table = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> sk.sparse_segment_max(table, [2, 1], [0, 0], 2, weights=[-1, 1], fill_value=0)
    array([[3., 4.],
           [0., 0.]])
    """
    return reduce_bags(MAX, data, indices, segment_ids, num_segments, weights, fill_value, mode)
