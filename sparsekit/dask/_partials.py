"""Partial results of a segment reduction: made from a chunk, merged, and finished.

A partial has a row for each segment that has occurred, so it is never longer than its data. Its
numbers are kept wide, and are rounded or checked for overflow once, at the end.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import sparsekit as sk
from sparsekit._core.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    INTEGER,
    family,
    may_hide_overflow,
    mean_dtype,
    wide_dtype,
    work_dtype,
)
from sparsekit._core.errors import check_unwrapped
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType


class Partial(NamedTuple):
    keys: Array  # the segments, in rising order
    sizes: Array  # how many entries each has had
    tables: Sequence[Array]


@dataclass(frozen=True)
class Reduction:
    """A reduction by its name, such as "sum". `empty` is the 0-D result of an empty segment."""

    name: str
    source: DType
    empty: Array
    num_segments: int
    ddof: float = 0

    def start(self, rows: Array, segments: sk.Segments) -> Partial:
        keys, segments = _compact(segments)
        return _used(keys, segments.counts, self._tables(rows, segments))

    def merge(self, partials: Sequence[Partial]) -> Partial:
        all_keys, all_sizes, all_tables = zip(*partials, strict=True)
        keys, segments = _compact(sk.Segments(np.concatenate(all_keys), self.num_segments))
        tables = [np.concatenate(column) for column in zip(*all_tables, strict=True)]
        sizes = np.concatenate(all_sizes)
        if self.name in ("var", "std"):
            merged = _merge_moments(sizes, segments, *tables)
        else:
            merged = [self._combine(table, segments) for table in tables]
        return _used(keys, sk.segment_sum(sizes, segments), merged)

    def finish(self, partial: Partial, start: int, stop: int) -> Array:
        """Return the result for the segments from `start` to `stop`."""
        span = slice(*partial.keys.searchsorted([start, stop]))
        values = self._values(partial.sizes[span], *[table[span] for table in partial.tables])
        out = allocate((stop - start, *values.shape[1:]), self.empty.dtype)
        out[...] = self.empty
        out[partial.keys[span] - start] = _narrowed(values, out.dtype)
        return out

    def _tables(self, rows: Array, segments: sk.Segments) -> list[Array]:
        if self.name == "count":
            return []
        if self.name in ("min", "max"):
            return [self._combine(rows, segments)]
        dtype = self.empty.dtype
        if self.name in ("var", "std"):
            return _moments(rows, segments, wide_dtype(mean_dtype(self.source)))
        if self.name == "logsumexp":
            return [self._combine(rows.astype(wide_dtype(dtype), copy=False), segments)]
        is_whole = family(dtype) <= INTEGER
        wide = work_dtype(self.name, self.source, dtype) if is_whole else wide_dtype(dtype)
        estimates = [FLOAT64] * may_hide_overflow(self.name, self.source, dtype)
        return [self._combine(rows, segments, dtype=kind) for kind in [*estimates, wide]]

    def _combine(self, rows: Array, segments: sk.Segments, **options: Any) -> Array:
        name = "sum" if self.name in ("mean", "sqrt_n") else self.name
        return getattr(sk, f"segment_{name}")(rows, segments, **options)

    def _values(self, sizes: Array, *tables: Array) -> Array:
        if self.name == "count":
            return sizes
        table = tables[-1]
        sizes = _per_row(sizes, table)
        if self.name in ("mean", "sqrt_n"):
            return _divided(table, sizes if self.name == "mean" else np.sqrt(sizes))
        if self.name in ("var", "std"):
            variances = table / np.where(sizes > self.ddof, sizes - self.ddof, np.nan)
            return variances if self.name == "var" else np.sqrt(variances)
        if may_hide_overflow(self.name, self.source, self.empty.dtype):
            check_unwrapped(tables[0], self.empty.dtype)
        return table


def _compact(segments: sk.Segments) -> tuple[Array, sk.Segments]:
    """Return rising keys, no more of them than there are entries, and segments that index them."""
    (length,) = segments._shape
    if segments.num_segments <= length:
        return np.arange(segments.num_segments), segments
    ids = segments.ids.copy()
    kept = ids >= 0
    hits = sk.SparseTensor(ids[kept, None], kept[kept], (segments.num_segments,))
    used, ids[kept] = hits.coalesce("first", return_inverse=True)
    return used.coords[0].astype(INT64), sk.Segments(ids, used.nnz, mode="drop")


def _used(keys: Array, sizes: Array, tables: list[Array]) -> Partial:
    if sizes.all():
        return Partial(keys, sizes, tables)
    used = sizes > 0
    return Partial(keys[used], sizes[used], [table[used] for table in tables])


def _per_row(values: Array, table: Array) -> Array:
    return values.reshape(len(values), *[1] * (table.ndim - 1))


def _divided(table: Array, divisors: Array) -> Array:
    """Divide real and imaginary parts separately, or an infinite one makes the other NaN."""
    out = table.copy()
    for part in (out.real, out.imag) if out.dtype.kind == "c" else (out,):
        part /= divisors
    return out


def _deviations(rows: Array, centres: Array, segments: sk.Segments) -> Array:
    spread = sk.gather_nd(centres, segments.ids[:, None], mode="drop")
    return np.subtract(rows, spread, out=spread)


def _moments(rows: Array, segments: sk.Segments, dtype: DType) -> list[Array]:
    """Return a centre, the mean's distance from it, and the sum of squared deviations.

    A mean in one float would be rounded at the scale of the data, not of its spread, and merging
    would carry that error into the variance.
    """
    centres = sk.segment_mean(rows, segments, dtype=dtype)
    centred = _deviations(rows, centres, segments)
    squares = sk.segment_var(centred, segments) * _per_row(segments.counts, rows)
    return [centres, sk.segment_mean(centred, segments), squares]


def _merge_moments(
    sizes: Array, segments: sk.Segments, centres: Array, distances: Array, squares: Array
) -> list[Array]:
    sizes = _per_row(sizes, centres)
    centre = sk.segment_mean(centres, segments)
    distances = distances + _deviations(centres, centre, segments)
    distance = sk.segment_sum(sizes * distances, segments) / sk.segment_sum(sizes, segments)
    between = sizes * np.abs(_deviations(distances, distance, segments)) ** 2
    return [centre, distance, sk.segment_sum(squares + between, segments)]


def _narrowed(values: Array, dtype: DType) -> Array:
    """Round to `dtype`, or raise if an integer does not fit it."""
    if values.dtype == dtype:
        return values
    if values.dtype.kind == "f" and family(dtype) <= INTEGER:
        # Narrow integers are multiplied as floats, where NaN is an overflow times zero.
        values = np.nan_to_num(values).clip(-(2.0**62), 2.0**62).astype(INT64)
    if family(dtype) == BOOL:
        return values != 0
    return sk.segment_sum(values, np.arange(len(values)), len(values), dtype=dtype)
