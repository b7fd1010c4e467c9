"""Gradients of the segment operations on dense data.

Each rule takes the data and the cotangent as tables. Dropped rows get 0 whatever they hold.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit._core.dtypes import FLOAT64, native, work_dtype
from sparsekit._core.typing import Array, DType
from sparsekit._engine import entrywise, layout, statistics
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count, reduce
from sparsekit._kernels.access.index import Index
from sparsekit._segment.pairs import reciprocal


def _work(data: Array) -> DType:
    return work_dtype("sum", data.dtype, data.dtype)


def _scaled(values: Array, factors: Array, groups: Groups) -> Array:
    """Multiply `values`, in place, by their segments' factors."""
    return entrywise.transform(
        "scale", values, statistics.rounded(factors, values.dtype), groups, values
    )


def _sum(data: Array, grad: Array, groups: Groups) -> Array:
    return entrywise.spread(statistics.rounded(grad, native(data.dtype)), groups)


def _mean(data: Array, grad: Array, groups: Groups) -> Array:
    return _sum(data, grad / layout.per_row(count(groups), grad), groups)


def _sqrt_n(data: Array, grad: Array, groups: Groups) -> Array:
    return _sum(data, grad / layout.per_row(np.sqrt(count(groups)), grad), groups)


def _backwards(running: str, table: Array, groups: Groups, dtype: DType) -> Array:
    """Return a running result that starts from each segment's last entry."""
    index, axis = groups.index, int(table.ndim == 3)
    flipped = Groups(Index(index.columns[::-1], index.limits, index.drop))
    return np.flip(entrywise.running(running, np.flip(table, axis), flipped, dtype), axis)


def _prod(data: Array, grad: Array, groups: Groups) -> Array:
    # The product of the others is never found by dividing, which fails at 0 and at infinity.
    others = entrywise.running("product_before", data, groups, FLOAT64)
    others *= _backwards("product_before", data, groups, FLOAT64)
    return _scaled(others, grad, groups)


def _extreme(reduction: str) -> Callable[[Array, Array, Groups], Array]:
    def rule(data: Array, grad: Array, groups: Groups) -> Array:
        extremes = reduce(reduction, data, groups, _work(data))
        wins = entrywise.transform("is_match", data, extremes, groups, extremes.dtype)
        return _scaled(wins, grad / reduce("sum", wins, groups, wins.dtype), groups)

    return rule


def _deviations(data: Array, grad: Array, groups: Groups, ddof: float) -> Array:
    """Return the gradient of half the variance."""
    deviations = entrywise.spread(reduce("mean", data, groups, FLOAT64), groups)
    np.subtract(data, deviations, out=deviations)
    deviations *= entrywise.spread(grad / statistics.degrees_of_freedom(data, groups, ddof), groups)
    return _without_dropped(deviations, groups)


def _var(data: Array, grad: Array, groups: Groups, ddof: float) -> Array:
    return _deviations(data, 2 * grad.astype(FLOAT64), groups, ddof)


def _std(data: Array, grad: Array, groups: Groups, ddof: float) -> Array:
    spreads = np.sqrt(statistics.variance(data, groups, ddof))
    return _deviations(data, grad * reciprocal(spreads), groups, ddof)


def _logsumexp(data: Array, grad: Array, groups: Groups) -> Array:
    return _scaled(statistics.softmax(data, groups, _work(data)), grad, groups)


def _softmax(data: Array, grad: Array, groups: Groups) -> Array:
    groups = statistics.compact(groups)
    shares = statistics.softmax(data, groups, _work(data))
    weighted = np.multiply(shares, grad, dtype=shares.dtype)
    weighted -= _scaled(shares, reduce("sum", weighted, groups, shares.dtype), groups)
    return _without_dropped(weighted, groups)


def _cumsum(data: Array, grad: Array, groups: Groups) -> Array:
    sums = _backwards("sum", grad, statistics.compact(groups), native(data.dtype))
    return np.ascontiguousarray(sums)


def _without_dropped(table: Array, groups: Groups) -> Array:
    if groups.drops:
        layout.rows_first(table)[groups.index.columns < 0] = 0
    return table


RULES: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    "mean": _mean,
    "sqrt_n": _sqrt_n,
    "prod": _prod,
    "min": _extreme("min"),
    "max": _extreme("max"),
    "var": _var,
    "std": _std,
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "cumsum": _cumsum,
}
