"""The reductions, each declared once. Arrays, tensors, gradients and Dask all read these records.

A record names a state from ``reduce/states.pxd`` and how to read it. That alone serves every
option and strategy. A `fold` names a faster loop for calls that need just one total per cell.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparsekit._core.dtypes import (
    BOOL,
    BOOL_DTYPE,
    INT64,
    check_ordered,
    family,
    is_date,
    mean_dtype,
    missing_value,
    native,
    part_dtype,
    sum_dtype,
    work_dtype,
)
from sparsekit._core.typing import Array, DType
from sparsekit._kernels.maps.running import Running
from sparsekit._kernels.reduce.cells import State
from sparsekit._kernels.reduce.results import Fold
from sparsekit._kernels.reduce.summary import Readout

DtypeRule = Callable[[DType, str], DType]
EmptyRule = Callable[[DType, int], Any]  # takes the result's dtype and the number of terms


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Reduction:
    name: str
    state: State
    readout: Readout
    dtype: DtypeRule
    empty: EmptyRule
    fold: Fold = Fold.NONE
    running: Running | None = None
    weighted: Readout | None = None  # of a weighted total
    weight_power: int = 0  # an average of bags divides by this norm of the weights
    dates: str = ""  # the kinds, of datetime64 and timedelta64, that it has a meaning for
    invents_empty: bool = False  # then `skipna` gives NaN instead
    reads_values: bool = True  # and not only whether they are there
    picks: bool = False  # the result is the term at the position that is read
    of_bools: "Reduction | None" = None  # a fold that gives the same for bools
    result_dtypes: dict[DType, DType] = field(default_factory=dict, init=False)  # a cache

    @property
    def is_extreme(self) -> bool:
        return self.state == State.BOUNDS

    def result_dtype(
        self, source: DType, requested: DType | None = None, name: str = "data"
    ) -> DType:
        """Return the dtype of the result, or refuse an argument `name` that has none."""
        default = self.result_dtypes.get(source)
        if default is None:
            default = self.dtype(INT64 if source.kind in self.dates else source, name)
            if source.kind in self.dates and self.dtype not in (_position, _bool):
                default = native(source)
            self.result_dtypes[source] = default
        if requested is None:
            return default
        least = source if self.dtype is sum_dtype else default  # bools may sum to a bool
        if is_date(source) or family(requested, "dtype") < family(least):
            raise TypeError(
                f"dtype is {requested}, which cannot hold the {self.name} of {source} values; "
                f"expected a dtype of the kind of {default}"
            )
        return native(requested)

    def work_dtype(self, source: DType, result: DType) -> DType:
        return work_dtype(source, result)

    def empty_value(self, dtype: DType, length: int = 0, skipna: bool = False) -> Array:
        """Return the result of a segment without terms, as a 0-D array."""
        is_missing = self.invents_empty and (skipna or is_date(dtype))
        if is_missing and dtype.kind not in "biu":
            return missing_value(dtype)
        return np.asarray(self.empty(dtype, length), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def __repr__(self) -> str:
        return self.name.upper()


def _any_dtype(source: DType, name: str) -> DType:
    return native(source)


def _ordered(source: DType, name: str) -> DType:
    check_ordered(source, name)
    return native(source)


def _ordered_mean(source: DType, name: str) -> DType:
    return mean_dtype(_ordered(source, name))


def _real_mean(source: DType, name: str) -> DType:
    return part_dtype(mean_dtype(source, name))


def _position(source: DType, name: str) -> DType:
    check_ordered(source, name)
    return INT64


def _bool(source: DType, name: str) -> DType:
    family(source, name)
    return BOOL_DTYPE


def _always(value: Any) -> EmptyRule:
    return lambda dtype, length: value


def _bound(sign: int, dtype: DType, length: int) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    return sign > 0 if family(dtype) == BOOL else sign * np.inf


_ZERO, _ONE, _NAN = _always(0), _always(1), _always(np.nan)

# fmt: off
SUM = Reduction(
    "sum", State.TOTAL, Readout.SUM, sum_dtype, _ZERO,
    fold=Fold.SUM, running=Running.SUM, weighted=Readout.SUM, dates="m",
)
MEAN = Reduction(
    "mean", State.TOTAL, Readout.MEAN, mean_dtype, _ZERO,
    fold=Fold.MEAN, weighted=Readout.WEIGHTED_MEAN, weight_power=1, dates="mM", invents_empty=True,
)
SQRT_N = Reduction(
    "sqrt_n", State.TOTAL, Readout.SQRT_N, mean_dtype, _ZERO,
    fold=Fold.SQRT_N, weight_power=2, invents_empty=True,
)
PROD = Reduction(
    "prod", State.PRODUCT, Readout.PRODUCT, sum_dtype, _ONE,
    fold=Fold.PRODUCT, running=Running.PRODUCT,
)
MIN = Reduction(
    "min", State.BOUNDS, Readout.MINIMUM, _ordered, functools.partial(_bound, 1),
    fold=Fold.MIN, running=Running.MIN, dates="mM", invents_empty=True,
)
MAX = Reduction(
    "max", State.BOUNDS, Readout.MAXIMUM, _ordered, functools.partial(_bound, -1),
    fold=Fold.MAX, running=Running.MAX, dates="mM", invents_empty=True,
)
VAR = Reduction("var", State.MOMENTS, Readout.VARIANCE, _real_mean, _NAN)
STD = Reduction("std", State.MOMENTS, Readout.DEVIATION, _real_mean, _NAN)
LOGSUMEXP = Reduction("logsumexp", State.POWERS, Readout.LOGSUMEXP, _ordered_mean, _always(-np.inf))
ARGMIN = Reduction("argmin", State.LEAST, Readout.POSITION, _position, lambda _, n: n, dates="mM")
ARGMAX = replace(ARGMIN, name="argmax", state=State.GREATEST)
ANY = Reduction("any", State.TRUTHS, Readout.ANY, _bool, _ZERO, of_bools=MAX)
ALL = Reduction("all", State.TRUTHS, Readout.ALL, _bool, _ONE, of_bools=MIN)
COUNT = Reduction("count", State.COUNT, Readout.COUNT, lambda *_: INT64, _ZERO, reads_values=False)
FIRST = Reduction(
    "first", State.FIRST, Readout.POSITION, _any_dtype, lambda dtype, _: missing_value(dtype),
    reads_values=False, picks=True,
)
LAST = replace(FIRST, name="last", state=State.LAST)
# fmt: on

# For scatters alone.
DIFFERENCE = replace(SUM, name="difference", fold=Fold.DIFFERENCE)

BY_NAME = {
    reduction.name: reduction
    for reduction in (
        *(SUM, MEAN, SQRT_N, PROD, MIN, MAX, VAR, STD, LOGSUMEXP),
        *(ARGMIN, ARGMAX, ANY, ALL, COUNT, FIRST, LAST),
    )
}


def _named(name: str) -> Reduction:
    return BY_NAME[name]
