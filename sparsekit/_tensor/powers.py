"""Means and variances from plain sums of the values and of their squares.

That is the fastest way, and for dense data a bad one, since it cancels where the mean is far larger
than the spread. Implicit zeros keep that from happening: with a tenth of a line empty, at most one
digit is lost. So it is tried first, and its own sums tell whether the result can be trusted.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit._core.dtypes import FLOAT64, INT64, REAL, family, rounded
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count, reduce
from sparsekit._engine.reductions import SUM, Reduction
from sparsekit._kernels.products.powers import sum_powers
from sparsekit._kernels.reduce.summary import Readout
from sparsekit._kernels.runtime import scratch
from sparsekit._tensor.factors import count_copies

_READOUTS = (Readout.MEAN, Readout.VARIANCE, Readout.DEVIATION)
_MAX_LINES = 2**19  # whose sums stay in the cache


def _power_sums(values: Array, groups: Groups) -> Sequence[Array]:
    """Return each group's count, sum and sum of squares."""
    if not groups.has_index:
        sums = [reduce(SUM, values, groups, FLOAT64, None, weights) for weights in (None, values)]
        return count(groups), *sums
    copies = scratch.empty((count_copies(groups, 3), groups.size, 3), FLOAT64)
    if sum_powers(values, groups.index, copies):
        raise_bad_index(groups.index)
    everything = Groups.from_offsets(np.array([0, len(copies)], np.intp))
    return [*reduce(SUM, copies.reshape(len(copies), -1), everything, FLOAT64).reshape(-1, 3).T]


@np.errstate(all="ignore")
def try_moments(
    reductions: Sequence[Reduction], values: Array, groups: Groups, lengths: Any, ddof: float
) -> tuple[Array, list[Array]] | None:
    """Return the counts and results of lines of these `lengths`, unless that is slow or inexact."""
    suits = all(reduction.readout in _READOUTS for reduction in reductions)
    is_cached = groups.size <= _MAX_LINES or not groups.has_index
    if not (suits and is_cached and family(values.dtype) <= REAL and 0 < groups.size < len(values)):
        return None
    counts, sums, squares = _power_sums(values, groups)
    means, dtype = sums / lengths, reductions[0].result_dtype(values.dtype)
    spreads = squares - means * sums
    loss = 2**8 if dtype == FLOAT64 else 2**14  # of the 2**53 that float64 resolves
    largest = np.inf if family(values.dtype) == REAL else 2**53  # integers must sum exactly
    if not (squares.max() < largest and ((squares <= loss * spreads) | (lengths == 1)).all()):
        return None
    variances = spreads / np.where(lengths > ddof, lengths - ddof, np.nan)
    results = {Readout.MEAN: means, Readout.VARIANCE: variances}
    return counts.astype(INT64), [
        rounded(results[r.readout] if r.readout in results else np.sqrt(variances), dtype)
        for r in reductions
    ]
