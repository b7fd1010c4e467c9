"""Gradients of the gathering reductions, for the table and for the weights.

The weights have shape (pairs,) or (pairs, heads).
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from sparsekit._engine.reductions import MAX, MEAN, MIN, SQRT_N, SUM, Reduction
from sparsekit._gradients import primitives
from sparsekit._gradients.language import Bags, By, Like, Operation, Rule
from sparsekit._segment import gathered
from sparsekit._segment.reductions import segment_max, segment_sum


def _leading(array: Any, ndim: int) -> Any:
    """Shape `array` to broadcast against the leading axes of one with `ndim` axes."""
    return array.reshape(*array.shape, *(1,) * (ndim - array.ndim))


def _sum(bags: Bags, grad: Any, weights: Any) -> Any:
    return bags.transposed().call(primitives.pair_sums, grad, weights=weights)


def _sum_weights(bags: Bags, grad: Any, data: Any, like: Like) -> Any:
    n_heads = like.shape[1] if len(like.shape) > 1 else None
    return bags.call(primitives.pair_dots, data, factors=grad, n_heads=n_heads, dtype=like.dtype)


def _dots(bags: Bags, grad: Any, factors: Any) -> Any:
    return _sum(bags, factors, grad)


def _dots_factors(bags: Bags, grad: Any, data: Any) -> Any:
    return _sum(bags.transposed(), data, grad)


def _near_one(by: By, weights: Any) -> tuple[Any, Any]:
    """Scale float64 weights, by a power of two per segment, so that their squares are in range.

    An average depends on their ratios alone. The factors are returned too, or None.
    """
    library, xp = by.library, by.library.xp
    if library.work_dtype(weights.dtype) != xp.float64:
        return weights, None
    _, exponents = xp.frexp(by.call(segment_max, abs(library.constant(weights)), fill_value=1))
    units = xp.exp2(-library.cast(exponents, xp.float64).clip(-1000, 1000))
    return by.scale(weights, units), units


def _inverse_divisors(power: int, by: By, weights: Any) -> Any:
    """Return one over each segment's sum of weights, or over the root of their sum of squares."""
    library, float64 = by.library, by.library.xp.float64
    if weights is None:
        totals = by.counts(float64)
    else:
        terms = weights if power == 1 else library.cast(weights, float64) ** 2
        totals = by.call(segment_sum, terms, dtype=float64)
    return library.reciprocal(totals) ** (1 / power)


def _average(power: int, bags: Bags, grad: Any, weights: Any) -> Any:
    library, by = bags.library, bags.by_segment(() if weights is None else weights.shape[1:])
    if weights is not None:
        weights, _ = _near_one(by, weights)
    inverses = _leading(_inverse_divisors(power, by, weights), grad.ndim)
    return _sum(bags, library.times(library.widen(grad), inverses), weights)


def _average_weights(power: int, bags: Bags, grad: Any, data: Any, weights: Any) -> Any:
    library, by = bags.library, bags.by_segment(weights.shape[1:])
    weights, units = _near_one(by, weights)
    inverses = _inverse_divisors(power, by, weights)
    grad = library.times(library.widen(grad), _leading(inverses, grad.ndim))
    dots = _sum_weights(bags, grad, data, Like(weights.shape, inverses.dtype))
    # A weight also moves its segment's divisor.
    pulls = library.times(by.sum(library.times(dots, weights)), inverses**power)
    dots = dots - (by.expand(pulls) if power == 1 else by.scale(weights, pulls))
    return dots if units is None else by.scale(dots, units)


def _extreme(
    reduction: Reduction, bags: Bags, grad: Any, data: Any, weights: Any, wanted: Mapping[str, Like]
) -> dict[str, Any]:
    """Share each cotangent among the terms that attain the extreme, a chunk of pairs at a time."""
    library, xp, row_shape = bags.library, bags.library.xp, data.shape[1:]
    work = library.work_dtype(grad.dtype)
    if weights is not None:
        work = xp.promote_types(work, library.work_dtype(weights.dtype))
    extremes, ties = bags.call(
        primitives.pair_extremes, data, weights=weights, reduction=reduction.name, dtype=work
    )
    shares = library.cast(grad, work) / ties.clip(1)
    for_data, for_weights = None, []
    for part, chunk in bags.chunks(math.prod(row_shape)):
        own = None if weights is None else weights[part]
        wins = chunk.call(primitives.pair_matches, data, weights=own, references=extremes)
        sent, by_row = chunk.by_segment(row_shape).scale(wins, shares), chunk.by_row(row_shape)
        factors = None if own is None else _leading(own, data.ndim)
        if factors is not None and "weights" in wanted:
            products = library.times(sent, by_row.expand(data))
            for_weights.append(library.fit(products, Like(factors.shape, work)))
        if "data" in wanted:
            sums = by_row.sum(sent if factors is None else library.times(sent, factors))
            for_data = sums if for_data is None else library.cast(for_data, xp.float64) + sums
    return {"data": for_data, "weights": xp.concatenate(for_weights) if for_weights else None}


def _rule(reduction: Reduction) -> Rule:
    if reduction.is_extreme:
        return Rule(data=partial(_extreme, reduction), weights=partial(_extreme, reduction))
    if power := reduction.weight_power:
        return Rule(data=partial(_average, power), weights=partial(_average_weights, power))
    return Rule(data=_sum, weights=_sum_weights)


REDUCTIONS: dict[Operation, Reduction] = {
    gathered.sparse_segment_sum: SUM,
    gathered.sparse_segment_mean: MEAN,
    gathered.sparse_segment_sqrt_n: SQRT_N,
    gathered.sparse_segment_min: MIN,
    gathered.sparse_segment_max: MAX,
}
BY_REDUCTION = {reduction: _rule(reduction) for reduction in REDUCTIONS.values()}
RULES: dict[Operation, Rule] = {
    **{operation: BY_REDUCTION[reduction] for operation, reduction in REDUCTIONS.items()},
    primitives.pair_sums: BY_REDUCTION[SUM],
    primitives.pair_dots: Rule(data=_dots, factors=_dots_factors),
}


def check_sparse_grad(reduction: Reduction) -> None:
    """Refuse the extremes. Their gradient reads the table, whose rows cannot be renumbered."""
    if reduction.is_extreme:
        raise ValueError(
            f"sparse_grad is True for the {reduction.name}; expected the sum, mean or sqrt_n"
        )
