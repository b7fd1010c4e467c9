"""Gradients of the segment operations on dense data.

Dropped rows get 0 whatever they hold, and so do the items of a segment whose cotangent is 0.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from sparsekit._gradients import primitives
from sparsekit._gradients.language import By, Like, Operation, Rule
from sparsekit._segment import reductions, statistics


def _sum(by: By, grad: Any, like: Like, weights: Any) -> Any:
    if weights is None:
        return by.expand(by.library.cast(grad, like.dtype))
    return by.scale(weights, grad)


def _sum_weights(by: By, grad: Any, data: Any) -> Any:
    return by.scale(data, grad)


def _over_weights(by: By, grad: Any, weights: Any) -> Any:
    library = by.library
    totals = by.call(reductions.segment_sum, weights, dtype=library.xp.float64)
    return library.times(library.widen(grad), library.reciprocal(totals))


def _mean(by: By, grad: Any, like: Like, weights: Any) -> Any:
    if weights is not None:
        return by.scale(weights, _over_weights(by, grad, weights))
    grad = by.library.widen(grad)
    return _sum(by, grad / by.counts(grad.dtype).clip(1), like, None)


def _mean_weights(by: By, grad: Any, data: Any, weights: Any) -> Any:
    data = by.library.cast(data, by.library.work_dtype(grad.dtype))
    spread = by.library.xp.broadcast_to(weights, by.shape)
    means = by.call(reductions.segment_mean, data, weights=spread)
    return by.scale(data - by.expand(means), _over_weights(by, grad, weights))


def _sqrt_n(by: By, grad: Any, like: Like) -> Any:
    grad = by.library.widen(grad)
    return _sum(by, grad / by.counts(grad.dtype).clip(1) ** 0.5, like, None)


def _prod(by: By, grad: Any, data: Any) -> Any:
    # The product of the others is never found by dividing, which fails at 0 and at infinity.
    before = by.call(primitives.segment_products_before, data)
    after = by.call_backwards(primitives.segment_products_before, data)
    return by.scale(by.library.times(before, after), by.library.cast(grad, before.dtype))


def _shared(by: By, grad: Any, data: Any, values: Any) -> Any:
    """Share each segment's cotangent equally among the items that have its value."""
    wins = by.call(primitives.segment_matches, data, references=by.library.widen(values))
    return by.scale(wins, by.library.cast(grad, wins.dtype) / by.sum(wins).clip(1))


def _extreme(operation: Operation, by: By, grad: Any, data: Any) -> Any:
    return _shared(by, grad, data, by.call(operation, data))


def _deviations(by: By, data: Any) -> Any:
    """Subtract the means, and then what their rounding has left."""
    deviations = data - by.expand(by.call(reductions.segment_mean, data))
    return deviations - by.expand(by.call(reductions.segment_mean, deviations))


def _var(by: By, grad: Any, data: Any, ddof: float) -> Any:
    library, grad = by.library, by.library.widen(grad)
    counts = by.counts(library.xp.float64)
    factors = 2 / library.xp.where(counts > max(ddof, 0), counts - ddof, library.xp.nan)
    return by.scale(_deviations(by, library.widen(data)), library.times(grad, factors))


def _std(by: By, grad: Any, data: Any, ddof: float) -> Any:
    library, data = by.library, by.library.widen(data)
    spreads = by.call(statistics.segment_std, data, ddof=ddof)
    return _var(by, library.times(library.reciprocal(spreads) / 2, grad), data, ddof)


def _logsumexp(by: By, grad: Any, data: Any) -> Any:
    return by.scale(by.call(statistics.segment_softmax, by.library.widen(data)), grad)


def _softmax(by: By, grad: Any, data: Any) -> Any:
    shares = by.call(statistics.segment_softmax, by.library.widen(data))
    weighted = by.library.times(shares, grad)
    weighted -= by.scale(shares, by.sum(weighted))
    return weighted


def _cumsum(by: By, grad: Any) -> Any:
    return by.call_backwards(statistics.segment_cumsum, grad)


def _expand(by: By, grad: Any) -> Any:
    return by.sum(grad)


def _scatter(by: By, grad: Any) -> Any:
    return by.expand(grad.reshape(by.size, *by.shape[by.end :]))


def _gather(by: By, grad: Any) -> Any:
    return by.sum(grad.reshape(by.shape))


def _scale(by: By, grad: Any, factors: Any) -> Any:
    return by.scale(grad, factors)


def _scale_factors(by: By, grad: Any, data: Any) -> Any:
    return by.sum(by.library.times(grad, data))


def _carry(by: By, grad: Any, factors: Any) -> Any:
    factors = by.library.cast(factors, grad.dtype)
    return by.call_backwards(primitives.segment_carry, grad, factors=factors)


def _carry_factors(by: By, grad: Any, data: Any, factors: Any) -> Any:
    carried = by.call(primitives.segment_carry, data, factors=factors)
    return by.library.times(carried, _carry(by, grad, factors))


def _products_before(by: By, grad: Any, data: Any) -> Any:
    before = by.call(primitives.segment_products_before, data)
    return by.library.times(before, _carry(by, grad, data))


def _times(by: By, grad: Any, factors: Any) -> Any:
    return by.library.times(grad, factors)


def _times_factors(by: By, grad: Any, data: Any) -> Any:
    return by.library.times(grad, data)


# The operations whose results have a row per segment.
REDUCING = {
    reductions.segment_sum: Rule(data=_sum, weights=_sum_weights),
    reductions.segment_mean: Rule(data=_mean, weights=_mean_weights),
    reductions.segment_sqrt_n: Rule(data=_sqrt_n),
    reductions.segment_prod: Rule(data=_prod),
    reductions.segment_min: Rule(data=partial(_extreme, reductions.segment_min)),
    reductions.segment_max: Rule(data=partial(_extreme, reductions.segment_max)),
    statistics.segment_var: Rule(data=_var),
    statistics.segment_std: Rule(data=_std),
    statistics.segment_logsumexp: Rule(data=_logsumexp),
}
# Those whose results have a row per id.
ROWWISE = {
    statistics.segment_softmax: Rule(data=_softmax),
    statistics.segment_cumsum: Rule(data=_cumsum),
}
# What the rules themselves call. Each result has a row per id.
PRIMITIVE = {
    primitives.segment_expand: Rule(data=_expand),
    primitives.segment_scale: Rule(data=_scale, factors=_scale_factors),
    primitives.segment_products_before: Rule(data=_products_before),
    primitives.segment_carry: Rule(data=_carry, factors=_carry_factors),
    primitives.times: Rule(data=_times, factors=_times_factors),
}
RULES: dict[Operation, Rule] = {**REDUCING, **ROWWISE, **PRIMITIVE}
# For these two, the segments are the cells that the coordinates name.
SCATTER, GATHER = Rule(updates=_scatter), Rule(params=_gather)


def pull_back(
    operation: Operation, by: By, grad: Any, given: Mapping[str, Any], wanted: Mapping[str, Like]
) -> dict[str, Any]:
    """Apply an operation's rule, which knows neither `skipna` nor the two shapes of `weights`."""
    xp, rule, weights = by.library.xp, RULES[operation], given.get("weights")
    likes = dict(wanted)
    if weights is not None and weights.ndim < len(by.shape):
        given = {**given, "weights": by.along(weights)}
        if "weights" in wanted:
            likes["weights"] = Like(given["weights"].shape, weights.dtype)
    if given.get("skipna") and "positions" not in given:
        if operation in REDUCING:
            n_leading = grad.ndim - (len(by.shape) - len(by.ids_shape) + 1)
            grad = xp.moveaxis(grad, n_leading + by.axis, n_leading)
            grad = grad.reshape(*grad.shape[:n_leading], math.prod(grad.shape[n_leading:]))
        if weights is not None:
            given = {**given, "weights": xp.broadcast_to(given["weights"], by.shape)}
        by = by.without(xp.isnan(given["data"]))
    gradients = rule.pull_back(by, grad, given, likes)
    return {name: by.library.fit(gradients[name], like) for name, like in wanted.items()}
