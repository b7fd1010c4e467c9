"""Softmax and logsumexp, whose passes each depend on the one before."""

import numpy as np

from sparsekit._core.dtypes import FLOAT64, mean_dtype, native, rounded, work_dtype
from sparsekit._core.typing import Array, DType
from sparsekit._engine import entrywise, plan
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import LOGSUMEXP, MAX, MIN, SUM, Reduction
from sparsekit._engine.summaries import summarise

_MODERATE = 40  # exp() of any value within this, and any sum of those, is a normal float32


def _reduce(reduction: Reduction, data: Array, groups: Groups, dtype: DType, skipna: bool) -> Array:
    if not skipna:
        return reduce(reduction, data, groups, dtype)
    return summarise([reduction], data, groups, skipna=True)[0].astype(dtype, copy=False)


def _shifts(data: Array, groups: Groups, skipna: bool = False) -> Array:
    """Return what to subtract before exp: the maximum, or 0 if that is -inf."""
    shifts = _reduce(MAX, data, groups, work_dtype(data.dtype, mean_dtype(data.dtype)), skipna)
    np.putmask(shifts, shifts == -np.inf, 0)
    return shifts


def logsumexp(data: Array, groups: Groups) -> Array:
    """Take two passes, in which exp vectorises. A summary takes one, at three times the cost."""
    if plan.is_mostly_empty(groups.length, groups.size):
        return summarise([LOGSUMEXP], data, groups)[0]
    shifts = _shifts(data, groups)
    sums = reduce(SUM, data, groups, shifts.dtype, transform="exp_deviation", references=shifts)
    with np.errstate(all="ignore"):
        np.log(sums, out=sums)
        sums += shifts
    np.putmask(sums, shifts == np.inf, np.inf)
    return rounded(sums, mean_dtype(data.dtype))


def _is_moderate(data: Array) -> bool:
    if not data.size or data.dtype.char not in "fd" or not data.flags.forc:
        return False
    flat, whole = data.ravel("K"), Groups.from_offsets(np.array([0, data.size]))
    if not reduce(MAX, flat, whole, native(data.dtype))[0] <= _MODERATE:
        return False
    return bool(reduce(MIN, flat, whole, native(data.dtype))[0] >= -_MODERATE)


def softmax(data: Array, groups: Groups, dtype: DType, skipna: bool = False) -> Array:
    if data.dtype.kind in "iu" and data.itemsize == 8:  # floats would round before they subtract
        highest = entrywise.spread(reduce(MAX, data, groups, native(data.dtype)), groups)
        data = np.negative((highest - data).view(np.uint64), dtype=FLOAT64)
    if _is_moderate(data):  # no shift saves two of the four passes, and a rounding
        powers = entrywise.exp(data, native(data.dtype))
    else:
        shifts = _shifts(data, groups, skipna)
        powers = entrywise.transform("exp_deviation", data, shifts, groups, shifts.dtype)
    sums = _reduce(SUM, powers, groups, powers.dtype, skipna)
    return entrywise.transform(
        "divide", powers, sums, groups, powers if dtype == powers.dtype else dtype
    )


def compact(groups: Groups) -> Groups:
    """Leave out unused segments where they are most, for results that do not show them."""
    return groups.used()[1] if plan.is_mostly_empty(groups.length, groups.size) else groups
