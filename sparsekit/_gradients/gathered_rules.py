"""Gradients of the gathering reductions, for the table and for the weights."""

import math

import numpy as np

from sparsekit._core.dtypes import FLOAT64, native, work_dtype
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array
from sparsekit._engine import entrywise, layout, moving, scattering, statistics
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._kernels.access.index import Index
from sparsekit._segment.pairs import Pairs, divided, divisors, in_range, reciprocal, send_back

_CHUNK_ITEMS = 2**20


def _linear_weights_gradient(reduction: str, data: Array, grad: Array, pairs: Pairs) -> Array:
    """Return the weights' gradient, from a cotangent that has been divided already."""
    rows, groups, weights, _ = pairs
    assert weights is not None
    table, index = layout.gatherable(data, rows.index)
    n_heads = math.prod(weights.shape[1:])
    dots = entrywise.dot_rows(
        table, index, layout.as_table(grad), groups.index, grad.dtype, n_heads
    )
    dots = dots.reshape(weights.shape)
    if reduction == "sum":
        return dots
    # A weight also moves its segment's divisor.
    shrink = reciprocal(divisors(reduction, pairs))
    pull = reduce("sum", dots * weights, groups, FLOAT64) * shrink
    if reduction == "mean":
        return dots - entrywise.spread(pull, groups)
    return dots - entrywise.spread(pull * shrink, groups) * weights


def _extreme_gradients(
    reduction: str, data: Array, grad: Array, pairs: Pairs
) -> tuple[Array, Array | None]:
    """Share each cotangent among the terms that attain the extreme, a chunk of pairs at a time."""
    rows, groups, weights, _ = pairs
    table, index = layout.gatherable(data, rows.index)
    work = work_dtype("sum", grad.dtype, grad.dtype)
    extremes = reduce(reduction, table, groups, work, index, weights)
    ties = reduce(
        "sum", table, groups, work, index, weights, transform="is_match", references=extremes
    )
    shares = statistics.rounded(grad.reshape(ties.shape) / ties, work)

    data_grad = allocate(data.shape, FLOAT64, np.zeros)
    weights_grad = None if weights is None else np.empty(weights.shape)
    step = max(1, _CHUNK_ITEMS // max(1, math.prod(data.shape[1:])))
    for start in range(0, groups.length if data.size else 0, step):
        chunk = slice(start, start + step)
        sources = Index(index.columns[chunk], index.limits)
        segments = Groups(Index(groups.index.columns[chunk], (groups.size,)))
        factors = None if weights is None else weights[chunk]
        wins = entrywise.transform("is_match", table, extremes, segments, work, sources, factors)
        entrywise.transform("scale", wins, shares, segments, wins)
        if factors is not None and weights_grad is not None:
            products = np.where(wins == 0, 0, wins * moving.take(table, sources))
            weights_grad[chunk] = products.reshape(*factors.shape, -1).sum(-1, dtype=FLOAT64)
            wins = entrywise.weigh(wins, factors, work)
        scattering.merge(data_grad, "sum", Index(rows.index.columns[chunk], (rows.size,)), wins)
    if weights_grad is not None and not data.size:
        weights_grad[...] = 0
    return data_grad, weights_grad


def gradients(
    reduction: str, data: Array, grad: Array, pairs: Pairs, for_data: bool, for_weights: bool
) -> tuple[Array | None, Array | None]:
    """Return the gradients asked for; that of the weights has an item for each caller's pair."""
    data_grad = weights_grad = None
    pairs, work, scales = in_range(reduction, pairs, grad.dtype)
    grad = grad.astype(work, copy=False)
    if reduction in ("min", "max"):
        data_grad, weights_grad = _extreme_gradients(reduction, data, grad, pairs)
    else:
        grad = divided(reduction, grad, pairs, grad.dtype)
        if for_data:
            data_grad = send_back(grad, pairs, data.shape, native(data.dtype))
        if for_weights:
            weights_grad = _linear_weights_gradient(reduction, data, grad, pairs)
            if scales is not None:
                weights_grad = weights_grad * scales
    if weights_grad is not None and pairs.kept is not None:
        kept_grad, weights_grad = weights_grad, np.zeros((len(pairs.kept), *weights_grad.shape[1:]))
        weights_grad[pairs.kept] = kept_grad
    return data_grad, weights_grad
