"""Segment statistics that take two passes: one for a reference value, one relative to it."""

import numpy as np

from sparsekit._core.dtypes import (
    COMPLEX,
    FLOAT64,
    INT64,
    REAL,
    family,
    mean_dtype,
    native,
    part_dtype,
    work_dtype,
)
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType
from sparsekit._engine import entrywise, layout
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count, reduce

_MODERATE = 40


def rounded(values: Array, dtype: DType) -> Array:
    """Narrow floats, with no warning where they become infinite."""
    if values.dtype == dtype:
        return values
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def degrees_of_freedom(table: Array, groups: Groups, ddof: float) -> Array:
    return _less_ddof(count(groups), table, ddof)


def _less_ddof(counts: Array, table: Array, ddof: float) -> Array:
    return layout.per_row(np.where(counts > max(ddof, 0), counts - ddof, np.nan), table)


def _near_zero(data: Array, groups: Groups) -> Array:
    """Subtract each segment's minimum from integers that float64 would round, such as times."""
    if data.dtype.kind not in "iu" or data.itemsize < 8 or not data.size:
        return data
    if max(int(data.max()), -int(data.min())) <= 2**53:
        return data
    lowest = reduce("min", data, groups, native(data.dtype))
    return (data - entrywise.spread(lowest, groups)).view(np.uint64)


def variance(data: Array, groups: Groups, ddof: float) -> Array:
    """Return float64 variances, from deviations so that nothing cancels."""
    parts = layout.as_real(_near_zero(data, groups))
    counts = allocate((groups.size,), FLOAT64, np.zeros)
    means = reduce("mean", parts, groups, FLOAT64, counts=counts)
    squares = reduce("sum", parts, groups, FLOAT64, transform="squared_deviation", references=means)
    with np.errstate(all="ignore"):
        if family(data.dtype) == COMPLEX:
            squares = squares[..., ::2] + squares[..., 1::2]
            squares = squares.reshape(layout.with_rows(data, groups.size))
        squares /= _less_ddof(counts, data, ddof)
    return squares


def variance_dtype(dtype: DType, name: str) -> DType:
    return part_dtype(mean_dtype(dtype, name))


def first_extreme(reduction: str, data: Array, groups: Groups) -> Array:
    """Return the position of each segment's first minimum or maximum, or else the length."""
    work = FLOAT64 if family(data.dtype) == REAL else work_dtype(reduction, data.dtype, INT64)
    extremes = reduce(
        reduction, data, groups, work_dtype(reduction, data.dtype, native(data.dtype))
    )
    extremes = extremes.astype(work, copy=False)
    positions = reduce("min", data, groups, work, transform="match_position", references=extremes)
    return np.minimum(positions, groups.length, out=positions).astype(INT64, copy=False)


def _shifts(data: Array, groups: Groups) -> Array:
    """Return what to subtract before exp: the maximum, or 0 if that is -inf."""
    shifts = reduce("max", data, groups, work_dtype("sum", data.dtype, mean_dtype(data.dtype)))
    np.putmask(shifts, shifts == -np.inf, 0)
    return shifts


def logsumexp(data: Array, groups: Groups) -> Array:
    shifts = _shifts(data, groups)
    sums = reduce("sum", data, groups, shifts.dtype, transform="exp_deviation", references=shifts)
    with np.errstate(all="ignore"):
        np.log(sums, out=sums)
        sums += shifts
    np.putmask(sums, shifts == np.inf, np.inf)
    return rounded(sums, mean_dtype(data.dtype))


def _is_moderate(data: Array) -> bool:
    """Tell whether there are values, and their powers and any sum of those are normal floats."""
    if not data.size or data.dtype.char not in "fd":  # NumPy is slow to compare narrower floats
        return False
    return bool(data.max() <= _MODERATE and data.min() >= -_MODERATE)


def softmax(data: Array, groups: Groups, dtype: DType) -> Array:
    if _is_moderate(data):  # no shift saves two of the four passes, and a rounding
        powers = entrywise.exp(data, native(data.dtype))
    else:
        shifts = _shifts(data, groups)
        powers = entrywise.transform("exp_deviation", data, shifts, groups, shifts.dtype)
    sums = reduce("sum", powers, groups, powers.dtype)
    return entrywise.transform(
        "divide", powers, sums, groups, powers if dtype == powers.dtype else dtype
    )


def compact(groups: Groups) -> Groups:
    """Leave out unused segments where they are most, for results that do not show them."""
    return groups.used()[1] if groups.size > 4 * groups.length + 256 else groups
