"""Running totals of dense arrays, and of rows, that keep the accuracy of a single sum."""

import math
from typing import NamedTuple

import numpy as np

from sparsekit._core.dtypes import FLOAT32, native, part_dtype, wide_dtype, work_dtype
from sparsekit._core.errors import raise_overflow
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import SUM
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.maps import arrays
from sparsekit._kernels.runtime.pool import DECLINED, OVERFLOW
from sparsekit._segment.slices import IndexedSlices

_MAX_NARROW_TERMS = 48  # summed in float32 before they join the float64 total
_MIN_BUFFER_BYTES = 2**20
_ROOMY_BYTES = 2**25  # only the rows themselves can call for a larger buffer


def sum_arrays(addends: tuple[Array, ...], dtype: DType, divisor: int = 1) -> Array | None:
    """Sum arrays in one pass, or return None unless all are clean, and of one shape and dtype."""
    out = allocate(addends[0].shape, dtype)
    status = arrays.sum_into(out, addends, work_dtype(addends[0].dtype, dtype), divisor)
    if status & OVERFLOW:
        raise_overflow(dtype)
    return None if status & DECLINED else out


def clean(array: Array, dtype: DType) -> Array:
    """Return `array` as `sum_arrays` needs it, copying only if it is not so already."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


class DenseTotal:
    """The sum of arrays that come one at a time, in a few times the memory of one."""

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.shape, self.dtype = shape, native(dtype)
        self.count = 0
        # float32 is summed as such for a while, which moves half the bytes of a float64 total.
        self._is_narrow = part_dtype(self.dtype) == FLOAT32
        self._recent = allocate(shape, self.dtype if self._is_narrow else wide_dtype(dtype))
        self._n_recent = 0
        self._earlier: Array | None = None

    def add(self, array: Array) -> None:
        addend = clean(array, self.dtype)
        if self._is_narrow and self._n_recent == _MAX_NARROW_TERMS:
            self._flush()
        # Counts change before a kernel runs, since Ctrl-C takes effect when it returns.
        self.count += 1
        self._n_recent += 1
        arrays.add_into(self._recent, addend, self._n_recent == 1)

    def _flush(self) -> Array:
        if self._earlier is None:
            self._earlier = allocate(self.shape, wide_dtype(self.dtype), np.zeros)
        if self._n_recent:
            self._n_recent = 0
            arrays.add_into(self._earlier, self._recent, False)
        return self._earlier

    def result(self, reduction: str) -> Array:
        total = self._recent if self._earlier is None else self._flush()
        out = sum_arrays((total,), self.dtype, self.count if reduction == "mean" else 1)
        assert out is not None
        return out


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
        values = allocate((n_rows, math.prod(self.shape[1:])), self.dtype)
        return _Rows(np.empty(n_rows, np.intp), values, np.empty(n_rows * self._counts_rows))

    def _make_room(self, n_rows: int) -> None:
        """Merge the rows that wait, and make a buffer that takes a while to fill."""
        earlier = self._total(wide_dtype(self.dtype)) if self._n_waiting else self._earlier
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize + 16
        roomy = min(max(_MIN_BUFFER_BYTES // row_bytes, 32 * n_rows), _ROOMY_BYTES // row_bytes)
        capacity = max(roomy, n_rows, 4 * len(earlier.numbers) if earlier else 0)
        self._buffer, self._earlier, self._n_waiting = self._allocate(capacity), earlier, 0

    def add(self, slices: IndexedSlices) -> None:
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

    def _merge(self, rows: _Rows, dtype: DType, reduction: str = "sum") -> _Rows:
        used, groups = Groups(Index(rows.numbers, self.shape[:1])).used(in_order=True)
        holders, divisors = rows.holders, None
        if self._counts_rows:
            holders = reduce(SUM, holders, groups, holders.dtype)
        if reduction != "sum":
            divisors = np.full(len(used), float(self.count)) if reduction == "mean" else holders
        return _Rows(used, reduce(SUM, rows.values, groups, dtype, divisors=divisors), holders)

    def _total(self, dtype: DType, reduction: str = "sum") -> _Rows:
        rows = _Rows(*[part[: self._n_waiting] for part in self._buffer])
        if self._earlier:
            pairs = zip(self._earlier, self._merge(rows, wide_dtype(self.dtype)), strict=True)
            rows = _Rows(*[moving.concatenate(pair, pair[0].dtype) for pair in pairs])
        return self._merge(rows, dtype, reduction)

    def result(self, reduction: str) -> IndexedSlices:
        used, rows, _ = self._total(self.dtype, reduction)
        return IndexedSlices._trusted(rows.reshape(len(used), *self.shape[1:]), used, self.shape)
