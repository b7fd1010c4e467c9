"""A running total of rows that keeps the accuracy of a single sum."""

import enum
import math
from typing import NamedTuple

import numpy as np

from sparsekit._core.arguments import check_shape
from sparsekit._core.dtypes import native, wide_dtype
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import SUM
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.runtime.scratch import empty
from sparsekit._segment.slices import IndexedSlices

_MIN_BUFFER_BYTES = 2**20
_ROOMY_BYTES = 2**25  # only the rows themselves can call for a larger buffer


class Divisor(enum.Enum):
    """What an accumulator divides its total by, under the name that callers give."""

    COUNT = "mean"
    NONE = "sum"
    HOLDERS = "row_mean"


class _Rows(NamedTuple):
    numbers: Array
    values: Array
    holders: Array  # per row, the number of gradients that held it, if that is counted


class RowsTotal:
    """The sum of IndexedSlices, in memory that follows the rows that were touched.

    Rows wait in a buffer, which is merged into wide totals when it is full.
    """

    def __init__(self, shape: Shape, dtype: DType, counts_rows: bool = False) -> None:
        self.shape, self.dtype = shape, native(dtype)
        self.count = 0
        self._counts_rows = counts_rows
        self._earlier: _Rows | None = None
        self._buffer = self._allocate(0)
        self._n_waiting = 0

    def _allocate(self, n_rows: int) -> _Rows:
        values = empty((n_rows, math.prod(self.shape[1:])), self.dtype)
        return _Rows(empty(n_rows, np.intp), values, np.empty(n_rows * self._counts_rows))

    def _make_room(self, n_rows: int) -> None:
        """Merge the rows that wait, and make a buffer that takes a while to fill."""
        earlier = self._total(wide_dtype(self.dtype)) if self._n_waiting else self._earlier
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize + 16
        roomy = min(max(_MIN_BUFFER_BYTES // row_bytes, 32 * n_rows), _ROOMY_BYTES // row_bytes)
        capacity = max(roomy, n_rows, 4 * len(earlier.numbers) if earlier else 0)
        self._buffer, self._earlier, self._n_waiting = self._allocate(capacity), earlier, 0

    def add(self, slices: IndexedSlices) -> None:
        check_shape(slices, self.shape, "grad", "like the others of this round")
        numbers = slices.indices
        if self._n_waiting + len(numbers) > len(self._buffer.numbers):
            self._make_room(len(numbers))
        stop = self._n_waiting + len(numbers)
        place = _Rows(*[part[self._n_waiting : stop] for part in self._buffer])
        place.numbers[:] = numbers
        moving.copy_into(place.values.reshape(slices.values.shape), slices.values)
        if self._counts_rows:
            place.holders[:] = 0
            place.holders[np.unique(numbers, return_index=True)[1]] = 1
        self._n_waiting, self.count = stop, self.count + 1

    def _merge(self, rows: _Rows, dtype: DType, divides: Divisor = Divisor.NONE) -> _Rows:
        used, groups = Groups(Index(rows.numbers, self.shape[:1])).used(in_order=True)
        holders, divisors = rows.holders, None
        if self._counts_rows:
            holders = reduce(SUM, holders, groups, holders.dtype)
        if divides is not Divisor.NONE:
            divisors = (
                holders if divides is Divisor.HOLDERS else np.full(len(used), float(self.count))
            )
        return _Rows(used, reduce(SUM, rows.values, groups, dtype, divisors=divisors), holders)

    def _total(self, dtype: DType, divides: Divisor = Divisor.NONE) -> _Rows:
        rows = _Rows(*[part[: self._n_waiting] for part in self._buffer])
        if self._earlier:
            pairs = zip(self._earlier, self._merge(rows, wide_dtype(self.dtype)), strict=True)
            rows = _Rows(*[moving.concatenate(pair, pair[0].dtype) for pair in pairs])
        return self._merge(rows, dtype, divides)

    def result(self, divides: Divisor = Divisor.NONE) -> IndexedSlices:
        used, rows, _ = self._total(self.dtype, divides)
        return IndexedSlices._trusted(rows.reshape(len(used), *self.shape[1:]), used, self.shape)
