"""Running totals of dense arrays, and of rows, that keep the accuracy of a single sum."""

import numpy as np

from sparsekit._core.dtypes import FLOAT32, native, part_dtype, wide_dtype, work_dtype
from sparsekit._core.errors import OVERFLOW, raise_overflow
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import layout, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._kernels import entrywise, grouped, terms
from sparsekit._kernels.index import Index
from sparsekit._kernels.results import Results
from sparsekit._segment.slices import IndexedSlices

_MAX_NARROW_TERMS = 48  # summed in float32 before they join the float64 total
_MIN_PENDING_BYTES = 2**20


def sum_arrays(arrays: list[Array], out: Array, divisor: int = 1) -> bool:
    """Write the sum of arrays to `out` in one pass.

    Return False, with nothing written, unless all are clean arrays of one shape and dtype.
    """
    flat = layout.as_real(out.reshape(1, -1))
    dtype = arrays[0].dtype
    source = terms.stacked(arrays, work_dtype("sum", dtype, out.dtype), part_dtype(dtype))
    if source is not None and out.size:
        divisors = None if divisor == 1 else np.array([divisor], float)
        results = Results(flat, "sum", divisors=divisors)
        if grouped.reduce(source, np.array([0, len(arrays)], np.intp), results) & OVERFLOW:
            raise_overflow(out.dtype)
    return source is not None


def clean(array: Array, dtype: DType) -> Array:
    """Return `array` as `sum_arrays` needs it, copying only if it is not so already."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def _flat(array: Array) -> Array:
    return (
        layout.as_real(array.reshape(-1)).reshape(-1) if array.dtype.kind == "c" else array.ravel()
    )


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
        addend, recent = _flat(array), _flat(self._recent)
        if self._is_narrow and self._n_recent == _MAX_NARROW_TERMS:
            self._flush()
        # Counts change before a kernel runs, since Ctrl-C takes effect when it returns.
        self.count += 1
        self._n_recent += 1
        entrywise.add_into(recent, addend, self._n_recent == 1)

    def _flush(self) -> Array:
        if self._earlier is None:
            self._earlier = allocate(self.shape, wide_dtype(self.dtype), np.zeros)
        earlier, recent = _flat(self._earlier), _flat(self._recent)
        if self._n_recent:
            self._n_recent = 0
            entrywise.add_into(earlier, recent, False)
        return self._earlier

    def result(self, reduction: str) -> Array:
        out = allocate(self.shape, self.dtype)
        total = self._recent if self._earlier is None else self._flush()
        sum_arrays([total], out, self.count if reduction == "mean" else 1)
        return out


class RowsTotal:
    """The sum of IndexedSlices, in memory that follows the rows that were touched."""

    def __init__(self, shape: Shape, dtype: DType, counts_rows: bool = False) -> None:
        self.shape, self.dtype = shape, native(dtype)
        self.count = 0
        self._counts_rows = counts_rows
        # (row numbers, rows, gradients per row): the first is merged, and the rest wait.
        self._parts: list[tuple[Array, Array, Array | None]] = []
        self._spare_bytes = _MIN_PENDING_BYTES

    def add(self, slices: IndexedSlices) -> None:
        if self._spare_bytes < 0:
            self._parts = [self._merged(wide_dtype(self.dtype))]
            self._spare_bytes = max(_MIN_PENDING_BYTES, 4 * self._parts[0][1].nbytes)
        numbers, rows, holders = slices.indices, moving.copy(layout.as_table(slices.values)), None
        if self._counts_rows:
            holders = np.zeros(len(numbers))
            holders[np.unique(numbers, return_index=True)[1]] = 1
        self._spare_bytes -= rows.nbytes + numbers.nbytes + 512
        self.count += 1
        self._parts.append((numbers, rows, holders))

    def _merged(self, dtype: DType, reduction: str = "sum") -> tuple[Array, Array, Array | None]:
        numbers, rows, holders = zip(*self._parts, strict=True)
        index = Index(np.concatenate(numbers), self.shape[:1])
        used, groups = Groups(index).used(in_order=True)
        divisors = n_holders = None
        if self._counts_rows:
            n_holders = reduce("sum", np.concatenate(holders), groups, np.dtype(float))
        if reduction != "sum":
            divisors = np.full(len(used), float(self.count)) if reduction == "mean" else n_holders
        return (
            used,
            reduce(
                "sum", moving.concatenate(rows, rows[0].dtype), groups, dtype, divisors=divisors
            ),
            n_holders,
        )

    def result(self, reduction: str) -> IndexedSlices:
        used, rows, _ = self._merged(self.dtype, reduction)
        return IndexedSlices._trusted(rows.reshape(len(used), *self.shape[1:]), used, self.shape)
