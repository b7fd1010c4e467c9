"""Gradients of the gathering reductions with respect to their table."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_length
from sparsekit._core.docstrings import with_paragraphs
from sparsekit._core.typing import Mode
from sparsekit._engine.reductions import MEAN, SQRT_N, SUM, Reduction
from sparsekit._segment.pairs import as_rows, divided, in_range, pairs_dtype, read_pairs, send_back
from sparsekit._segment.segments import Segments

documented = with_paragraphs(
    arguments="""
grad : array_like, shape (num_segments, ...)
    The gradient of the reduction's result.
indices : array_like of int, or Segments
    As in the forward call. This pass groups by row, so ``Segments(indices, output_dim0)`` saves
    that work when the indices are used again.
segment_ids : array_like of int, or Segments
    As in the forward call.
output_dim0 : int
    The number of rows of the table.
weights : array_like, optional
    As in the forward call.
sparse : bool
    Return only the rows in use, at a cost that does not depend on `output_dim0`.
mode : {"raise", "drop"}
    As in the forward call.
""",
    returns="""
ndarray or IndexedSlices, shape (output_dim0, ...)
    The rows of `IndexedSlices` are sorted and distinct.
""",
)


def _gradient(
    reduction: Reduction,
    grad: Any,
    indices: Any,
    segment_ids: Any,
    output_dim0: Any,
    weights: Any,
    sparse: bool,
    mode: Any,
) -> Any:
    grad = as_rows(grad, "grad")
    shape = (as_length(output_dim0, "output_dim0"), *grad.shape[1:])
    pairs = read_pairs(shape, indices, segment_ids, len(grad), weights, mode)
    dtype = pairs_dtype(reduction, grad, pairs.weights, "grad")
    pairs, work, _ = in_range(reduction, pairs, dtype)
    if work is not dtype:
        grad = grad.astype(work)
    return send_back(divided(reduction, grad, pairs, work), pairs, shape, dtype, sparse)


@documented
def sparse_segment_sum_grad(
    grad: ArrayLike,
    indices: ArrayLike | Segments,
    segment_ids: ArrayLike | Segments,
    output_dim0: int,
    *,
    weights: ArrayLike | None = None,
    sparse: bool = False,
    mode: Mode = "raise",
) -> Any:
    """Return the gradient of `sparse_segment_sum` with respect to its `data`.

    Rows that no index names get 0.

    Parameters
    ----------
    {arguments}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.sparse_segment_sum_grad([1, 10, 100], [3, 0, 3], [0, 0, 2], 4)
    array([  1,   0,   0, 101])
    """
    return _gradient(SUM, grad, indices, segment_ids, output_dim0, weights, sparse, mode)


@documented
def sparse_segment_mean_grad(
    grad: ArrayLike,
    indices: ArrayLike | Segments,
    segment_ids: ArrayLike | Segments,
    output_dim0: int,
    *,
    weights: ArrayLike | None = None,
    sparse: bool = False,
    mode: Mode = "raise",
) -> Any:
    """Return the gradient of `sparse_segment_mean` with respect to its `data`.

    Rows that no index names get 0.

    Parameters
    ----------
    {arguments}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> rows = sk.sparse_segment_mean_grad([1, 10, 100], [3, 0, 3], [0, 0, 2], 10**9, sparse=True)
    >>> rows.indices, rows.values
    (array([0, 3]), array([  0.5, 100.5]))
    """
    return _gradient(MEAN, grad, indices, segment_ids, output_dim0, weights, sparse, mode)


@documented
def sparse_segment_sqrt_n_grad(
    grad: ArrayLike,
    indices: ArrayLike | Segments,
    segment_ids: ArrayLike | Segments,
    output_dim0: int,
    *,
    weights: ArrayLike | None = None,
    sparse: bool = False,
    mode: Mode = "raise",
) -> Any:
    """Return the gradient of `sparse_segment_sqrt_n` with respect to its `data`.

    Rows that no index names get 0.

    Parameters
    ----------
    {arguments}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.sparse_segment_sqrt_n_grad([1, 10, 100], [3, 0, 3], [0, 0, 2], 4).round(2)
    array([  0.71,   0.  ,   0.  , 100.71])
    """
    return _gradient(SQRT_N, grad, indices, segment_ids, output_dim0, weights, sparse, mode)
