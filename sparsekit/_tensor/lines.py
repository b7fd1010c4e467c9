"""Reduce lines of cells, of which some have entries and the rest are implicit zeros."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit._core.dtypes import INT64, rounded, wide_dtype
from sparsekit._core.typing import Array, DType
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count, reduce
from sparsekit._engine.reductions import SUM, Reduction
from sparsekit._engine.summaries import summarise
from sparsekit._kernels.reduce.cells import State
from sparsekit._kernels.reduce.results import Fold
from sparsekit._kernels.reduce.summary import Readout
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.powers import try_moments
from sparsekit._tensor.storage import Tensor

_LONGEST = 2**62  # cells that a kernel can count
# Beyond so many zeros, these results only fall by this power of the length.
_DILUTION = {Readout.MEAN: 1, Readout.VARIANCE: 1, Readout.DEVIATION: 0.5}


def summable(tensor: Tensor) -> Tensor:
    """Return a tensor whose entries can be added one by one. Repeated bools mean "or"."""
    return without_repeats(tensor) if tensor.dtype == bool else tensor


def adds_entries(reductions: Sequence[Reduction], skipna: bool, dtype: DType | None) -> bool:
    """Tell whether these are plain sums, to which repeats and implicit zeros make no difference."""
    is_wide = dtype is None or dtype.kind not in "biu" or dtype.itemsize == 8
    return is_wide and not skipna and all(r.fold in (Fold.SUM, Fold.MEAN) for r in reductions)


def suits_zeros(reduction: Reduction) -> bool:
    """Tell whether lines of nothing but zeros give zero, so that a sparse result is possible."""
    sums = (State.TOTAL, State.MOMENTS, State.TRUTHS, State.PRODUCT)
    return reduction.state in sums or reduction.is_extreme


class Lines:
    """Values in groups. Each group is a line of `lengths` cells, a number for all or for each."""

    def __init__(self, values: Array, groups: Groups, lengths: Any) -> None:
        self.values, self.groups, self.lengths = values, groups, lengths

    @classmethod
    def without_entries(cls, dtype: DType, lengths: Array) -> "Lines":
        offsets = np.zeros(len(lengths) + 1, np.intp)
        return cls(np.empty(0, dtype), Groups.from_offsets(offsets), lengths)

    @functools.cached_property
    def counts(self) -> Array:
        return count(self.groups)

    @property
    def zeros(self) -> Array:
        """The number of implicit zeros in each line. No two entries may be in one cell."""
        zeros: Array = np.maximum(self.lengths - self.counts, 0, dtype=INT64)
        return zeros

    def _fold(self, reduction: Reduction, dtype: DType) -> Array:
        """Use the faster loops that keep one total, and then allow for the zeros."""
        if reduction.fold == Fold.MEAN:
            sums = reduce(SUM, self.values, self.groups, wide_dtype(dtype))
            with np.errstate(all="ignore"):
                return rounded(np.divide(sums, np.maximum(self.lengths, 1), out=sums), dtype)
        out = reduce(reduction, self.values, self.groups, dtype)
        if reduction.is_extreme:
            is_beaten = out > 0 if reduction.fold == Fold.MIN else out < 0
            if is_beaten.any():
                np.putmask(out, is_beaten & (self.counts < self.lengths), dtype.type(0))
        return out

    def _reduce_long(self, reduction: Reduction, dtype: DType | None, **options: Any) -> Array:
        shortened = Lines(self.values, self.groups, _LONGEST)
        if reduction.readout not in _DILUTION:
            return shortened.reduce([reduction], dtype=dtype, **options)[0]
        result = reduction.result_dtype(self.values.dtype, dtype)
        (out,) = shortened.reduce([reduction], dtype=wide_dtype(result), **options)
        excess = (self.lengths >> 1000).bit_length()  # there may be more than a float can count
        power = _DILUTION[reduction.readout]
        with np.errstate(all="ignore"):
            out /= ((self.lengths >> excess) / _LONGEST) ** power
            out *= 2.0 ** (-excess * power)
        return rounded(out, result)

    def reduce(
        self,
        reductions: Sequence[Reduction],
        *,
        skipna: bool,
        dtype: DType | None,
        ddof: float = 0,
        fill_value: Any = None,
    ) -> list[Array]:
        """Return an array for each reduction. `summarise` explains the options."""
        options: dict[str, Any] = {"skipna": skipna, "ddof": ddof, "fill_value": fill_value}
        if type(self.lengths) is int and self.lengths > _LONGEST:
            return [self._reduce_long(r, dtype, **options) for r in reductions]
        is_extreme = len(reductions) == 1 and reductions[0].is_extreme
        if adds_entries(reductions, skipna, dtype) or (is_extreme and not skipna):
            return [self._fold(r, r.result_dtype(self.values.dtype, dtype)) for r in reductions]
        if not reductions:
            return []
        arguments = reductions, self.values, self.groups
        if dtype is None and (found := try_moments(*arguments, self.lengths, ddof)):
            self.counts, results = found
            return results
        return summarise(*arguments, dtype=dtype, zeros=self.zeros, **options)
