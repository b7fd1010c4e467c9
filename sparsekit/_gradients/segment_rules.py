"""Gradients of the segment operations on dense data.

Dropped rows get 0 whatever they hold, and so do the items of a segment whose cotangent is 0.
"""

import math
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from sparsekit._gradients import primitives
from sparsekit._gradients.language import By, Like, Operation, Rule
from sparsekit._segment import cumulative, presence, ranking, reductions, statistics

_KNOW_ABSENCE = ("skipna", "positions")  # a rule that reads one of these skips NaN by itself


def _wide_for(by: By, grad: Any, weights: Any) -> Any:
    """Return the cotangent in a dtype that holds the weights too."""
    library = by.library
    return library.cast(
        grad, library.xp.promote_types(*map(library.work_dtype, (grad.dtype, weights.dtype)))
    )


def _sum(by: By, grad: Any, like: Like, weights: Any) -> Any:
    if weights is None:
        return by.expand(by.library.cast(grad, like.dtype))
    return by.scale(weights, _wide_for(by, grad, weights))


def _sum_weights(by: By, grad: Any, data: Any) -> Any:
    return by.scale(data, grad)


def _over_weights(by: By, grad: Any, weights: Any) -> Any:
    library = by.library
    totals = by.call(reductions.segment_sum, weights, dtype=library.xp.float64)
    return library.times(_wide_for(by, grad, weights), library.reciprocal(totals))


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
    others = by.call(primitives.segment_products_before, data)
    others *= by.call_backwards(primitives.segment_products_before, data)
    return by.scale(others, by.library.cast(grad, others.dtype))


def _shared(by: By, grad: Any, data: Any, values: Any) -> Any:
    """Share each segment's cotangent equally among the items that have its value."""
    wins = by.call(primitives.segment_matches, data, references=by.library.widen(values))
    return by.scale(wins, by.library.cast(grad, wins.dtype) / by.sum(wins).clip(1))


def _extreme(operation: Operation, by: By, grad: Any, data: Any) -> Any:
    return _shared(by, grad, data, by.call(operation, data))


def _end(operation: Operation, by: By, grad: Any) -> Any:
    """Pull back through the first or the last items."""
    rows = by.along(by.library.positions(by.ids_shape))
    return by.place(grad, by.call(operation, rows, fill_value=-1))


def _deviations(by: By, data: Any) -> Any:
    """Subtract the means, and then what their rounding has left."""
    deviations = data - by.expand(by.call(reductions.segment_mean, data))
    deviations -= by.expand(by.call(reductions.segment_mean, deviations))
    return deviations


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


def _softmax(by: By, grad: Any, result: Any) -> Any:
    shares = by.library.widen(result)
    weighted = by.library.times(shares, grad)
    gradient = by.call(primitives.segment_deductions, weighted, factors=shares)
    gradient += weighted
    return gradient


def _quantile(by: By, grad: Any, data: Any, q: Any, method: str, skipna: bool) -> Any:
    library, xp = by.library, by.library.xp
    lower, upper, fraction = by.call(
        primitives.segment_quantile_positions, data, q=q, method=method, skipna=skipna
    )
    grad = library.widen(grad).reshape(fraction.shape)
    shares = xp.concatenate([library.times(grad, 1 - fraction), library.times(grad, fraction)])
    positions = xp.concatenate([lower, upper])
    return by.place(*[library.move_axis(array, 0, by.axis) for array in (shares, positions)])


def _median(by: By, grad: Any, data: Any, skipna: bool) -> Any:
    return _quantile(by, grad, data, [0.5], "linear", skipna)


def _picked(by: By, grad: Any, positions: Any) -> Any:
    """Pull back through an operation that returns items, and then their positions."""
    return by.place(grad, positions)


def _cumsum(by: By, grad: Any) -> Any:
    return by.call_backwards(cumulative.segment_cumsum, grad)


def _cumprod(by: By, grad: Any, data: Any) -> Any:
    library = by.library
    before = by.call(primitives.segment_products_before, data)
    grad = library.cast(grad, before.dtype)
    return library.times(before, grad + _carry(by, library.times(grad, data), data))


def _running_extreme(operation: Operation, by: By, grad: Any, data: Any) -> Any:
    """Send each cotangent to the latest item that has attained the extreme so far."""
    library, xp = by.library, by.library.xp
    attains = (data == by.call(operation, data)) | xp.isnan(data)
    counted = xp.where(attains, by.along(library.positions(by.ids_shape)) + 1, 0)
    return by.place(grad, by.call(cumulative.segment_cummax, counted) - 1)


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


def _deductions(by: By, grad: Any, factors: Any) -> Any:
    weighted, ones = by.library.times(grad, factors), by.library.xp.ones_like(grad)
    return by.call(primitives.segment_deductions, weighted, factors=ones)


def _deductions_factors(by: By, grad: Any, data: Any) -> Any:
    return by.call(primitives.segment_deductions, data, factors=grad)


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


def _clip_rows(by: By, grad: Any, data: Any, max_norm: float) -> Any:
    library, xp = by.library, by.library.xp
    shape = (data.shape[0], math.prod(data.shape[1:]))
    rows, grad = [library.cast(array, xp.float64).reshape(shape) for array in (data, grad)]
    squares = (rows * rows).sum(1)[:, None]
    is_short = squares <= max_norm**2
    squares = xp.where(is_short, max_norm**2, squares)
    radial = xp.where(is_short, 0, library.times(grad, rows).sum(1)[:, None])
    across = grad - library.times(rows, library.times(radial, 1 / squares))
    return library.times(across, max_norm / squares**0.5)


# The operations whose results have a row per segment.
REDUCING: dict[Operation, Rule] = {
    reductions.segment_sum: Rule(data=_sum, weights=_sum_weights),
    reductions.segment_mean: Rule(data=_mean, weights=_mean_weights),
    reductions.segment_sqrt_n: Rule(data=_sqrt_n),
    reductions.segment_prod: Rule(data=_prod),
    reductions.segment_min: Rule(data=partial(_extreme, reductions.segment_min)),
    reductions.segment_max: Rule(data=partial(_extreme, reductions.segment_max)),
    statistics.segment_var: Rule(data=_var),
    statistics.segment_std: Rule(data=_std),
    statistics.segment_logsumexp: Rule(data=_logsumexp),
    presence.segment_first: Rule(data=partial(_end, presence.segment_first)),
    presence.segment_last: Rule(data=partial(_end, presence.segment_last)),
    ranking.segment_median: Rule(data=_median),
    ranking.segment_quantile: Rule(data=_quantile),
    ranking.segment_topk: Rule(data=_picked),
}
# Those whose results have a row per id.
ROWWISE: dict[Operation, Rule] = {
    statistics.segment_softmax: Rule(data=_softmax),
    cumulative.segment_cumsum: Rule(data=_cumsum),
    cumulative.segment_cumprod: Rule(data=_cumprod),
    cumulative.segment_cummin: Rule(data=partial(_running_extreme, cumulative.segment_cummin)),
    cumulative.segment_cummax: Rule(data=partial(_running_extreme, cumulative.segment_cummax)),
}
# What the rules themselves call.
_PRIMITIVE: dict[Operation, Rule] = {
    primitives.segment_expand: Rule(data=_expand),
    primitives.segment_scale: Rule(data=_scale, factors=_scale_factors),
    primitives.segment_deductions: Rule(data=_deductions, factors=_deductions_factors),
    primitives.segment_products_before: Rule(data=_products_before),
    primitives.segment_carry: Rule(data=_carry, factors=_carry_factors),
    primitives.times: Rule(data=_times, factors=_times_factors),
    primitives.segment_first_extremes: Rule(data=_picked),
    primitives.clip_rows: Rule(data=_clip_rows),
}
RULES = REDUCING | ROWWISE | _PRIMITIVE
# For these two, the segments are the cells that the coordinates name.
SCATTER, GATHER = Rule(updates=_scatter), Rule(params=_gather)


def reads_result(operation: Operation) -> bool:
    """Tell whether a pullback reads the result, so that the caller has to get a copy of it."""
    return operation in RULES and "result" in RULES[operation].reads["data"]


def reads(operation: Operation, wanted: Collection[str], skipna: bool) -> set[str]:
    """Return the names of the arguments that `pull_back` reads."""
    names = RULES[operation].reads_of(wanted)
    return names | {"data"} if skipna and names.isdisjoint(_KNOW_ABSENCE) else names


def pull_back(
    operation: Operation, by: By, grad: Any, given: Mapping[str, Any], wanted: Mapping[str, Like]
) -> dict[str, Any]:
    """Apply an operation's rule. To the rule, absent items are dropped rows of a single column."""
    xp, rule = by.library.xp, RULES[operation]
    weights, likes = given.get("weights"), dict(wanted)
    if weights is not None and weights.ndim < len(by.shape):
        weights = by.along(weights)
    if "weights" in wanted and len(wanted["weights"].shape) < len(by.shape):
        likes["weights"] = wanted["weights"]._replace(shape=by.shape_along(by.ids_shape))
    if given.get("skipna") and rule.reads_of(wanted).isdisjoint(_KNOW_ABSENCE):
        if operation in REDUCING:
            grad = by.library.move_axis(grad, by.axis, 0).reshape(-1)
        if weights is not None:
            weights = xp.broadcast_to(weights, by.shape)
        is_absent = xp.isnan(given["data"])
        if "result" in given:
            given = {**given, "result": xp.where(is_absent, 0, given["result"])}
        by = by.without(is_absent)
    gradients = rule.pull_back(by, grad, {**given, "weights": weights}, likes)
    return {name: by.library.fit(gradients[name], like) for name, like in wanted.items()}
