"""Statistics that depend on the order of the values in each segment."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sparsekit._core import dtypes
from sparsekit._core.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    fit_scalar,
    is_date,
    missing_value,
    native,
)
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, layout, plan
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import MAX, MIN
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import copying
from sparsekit._kernels.ranking import best as best_kernels
from sparsekit._kernels.ranking import quantiles as quantile_kernels
from sparsekit._kernels.ranking import ranks as rank_kernels
from sparsekit._kernels.ranking.walk import Runs
from sparsekit._kernels.runtime import scratch

QUANTILE_METHODS, RANK_METHODS = quantile_kernels.METHODS, rank_kernels.METHODS
ORDER_STATISTICS = ("median", "nunique")

_FILL_BLOCK = 8192
_HALF = np.array([0.5])


def check_ordered(dtype: DType, name: str = "data") -> None:
    if not is_date(dtype):
        dtypes.check_ordered(dtype, name)


def quantile_dtype(dtype: DType) -> DType:
    check_ordered(dtype)
    return native(dtype) if is_date(dtype) else dtypes.mean_dtype(dtype)


def _runs(table: Array, groups: Groups, *, needs_rows: bool, skips_empty: bool = True) -> Runs:
    """Bring each segment's items together, by moving the values themselves where that will do."""
    check_ordered(table.dtype)
    size, used = groups.size, None
    if skips_empty and groups.has_index and plan.is_mostly_empty(groups.length, size):
        used, groups = groups.used(in_order=True)
    is_unsorted = groups.has_index and not groups.is_kept and not groups.is_sorted()
    if is_unsorted and not needs_rows and table.ndim == 1 and indexes.can_carry(table):
        offsets, table = indexes.group(groups.index, table)
        return Runs(table, offsets, None, used, size)
    offsets, order = groups.layout()
    return Runs(table, offsets.astype(np.intp, copy=False), order, used, size)


def _fill(fill_value: Any, default: Array) -> Array:
    return default if fill_value is None else fit_scalar(fill_value, default.dtype, "fill_value")


def _filled(shape: Shape, dtype: DType, value: Any) -> Array:
    out = scratch.empty(shape, dtype)
    flat, n_copies = out.reshape(-1), out.size // _FILL_BLOCK
    flat[n_copies * _FILL_BLOCK :] = value
    if n_copies:  # copies of one block, which threads can share
        blocks = flat[: n_copies * _FILL_BLOCK].reshape(n_copies, _FILL_BLOCK)
        firsts = Index(np.zeros(n_copies, np.intp), (1,))
        copying.take(np.full((1, _FILL_BLOCK), value, dtype), firsts, blocks)
    return out


def _quantiles(
    runs: Runs,
    shape: Shape,
    dtype: DType,
    levels: Array,
    method: str,
    skipna: bool,
    fill_value: Any,
    zeros: Array | None,
) -> Array:
    work = dtype if is_date(dtype) or dtype == FLOAT32 else FLOAT64
    out = _filled((len(levels), *shape), work, _fill(fill_value, missing_value(dtype)))
    if zeros is not None:
        zeros = np.ascontiguousarray(zeros, INT64)
        np.copyto(out, np.zeros((), work), where=layout.per_row(zeros > 0, out[0]))
    order = levels.argsort()
    quantile_kernels.evaluate(runs, levels[order], method, skipna, zeros, out)
    return _in_given_order(out, order).astype(dtype, copy=False)


def _in_given_order(results: Array, order: Array) -> Array:
    """Undo the sorting of the levels, along the first axis."""
    return results if len(order) < 2 or (order[1:] > order[:-1]).all() else results[order.argsort()]


def quantiles(
    table: Array,
    groups: Groups,
    levels: Array,
    method: str = "linear",
    *,
    skipna: bool = False,
    fill_value: Any = None,
    zeros: Array | None = None,
) -> Array:
    """Return a table with a row per segment for each of the 1-D float64 `levels`, from 0 to 1.

    Each segment may have a number of implicit `zeros` beside its rows.
    """
    runs = _runs(table, groups, needs_rows=False, skips_empty=zeros is None)
    shape, dtype = layout.with_rows(table, groups.size), quantile_dtype(table.dtype)
    return _quantiles(runs, shape, dtype, levels, method, skipna, fill_value, zeros)


def quantile_positions(
    table: Array, groups: Groups, levels: Array, method: str = "linear", *, skipna: bool = False
) -> tuple[Array, Array, Array]:
    """Return (lower, upper, fraction), each in the shape of `quantiles`.

    A quantile is `(1 - fraction) * table[lower] + fraction * table[upper]` in its own column, and
    the two rows are one where the fraction is 0. Ties are in input order, a NaN that is not skipped
    is the first one, and an empty segment has the number of rows for both.
    """
    runs = _runs(table, groups, needs_rows=True)
    shape = (len(levels), *layout.with_rows(table, groups.size))
    lower, upper = _filled(shape, INT64, groups.length), _filled(shape, INT64, groups.length)
    fractions, order = scratch.zeros(shape, FLOAT64), levels.argsort()
    quantile_kernels.locate(runs, levels[order], method, skipna, lower, upper, fractions)
    lower, upper, fractions = [_in_given_order(out, order) for out in (lower, upper, fractions)]
    return lower, upper, fractions


def order_statistics(
    names: Iterable[str],
    table: Array,
    groups: Groups,
    *,
    skipna: bool = False,
    fill_value: Any = None,
    zeros: Array | None = None,
) -> dict[str, Array]:
    """Return some of the ORDER_STATISTICS, each with a row per segment, from one grouping."""
    runs = _runs(table, groups, needs_rows=False, skips_empty=zeros is None)
    shape = layout.with_rows(table, groups.size)

    def median() -> Array:
        dtype = quantile_dtype(table.dtype)
        return _quantiles(runs, shape, dtype, _HALF, "linear", skipna, fill_value, zeros)[0]

    def nunique() -> Array:
        if zeros is not None:
            raise TypeError("data is a SparseTensor, which has no nunique; expected a dense array")
        if fill_value is None:
            out = scratch.zeros(shape, INT64)
        else:
            out = _filled(shape, INT64, fit_scalar(fill_value, INT64, "fill_value"))
        rank_kernels.count_distinct(runs, skipna, out)
        return out

    return {name: {"median": median, "nunique": nunique}[name]() for name in names}


def ranks(table: Array, groups: Groups, method: str, *, skipna: bool = False) -> Array:
    runs = _runs(table, groups, needs_rows=True)
    out = (
        _filled(table.shape, FLOAT64, np.nan)
        if groups.drops
        else scratch.empty(table.shape, FLOAT64)
    )
    rank_kernels.rank(runs, method, skipna, out)
    return out


def best(
    table: Array,
    groups: Groups,
    k: int,
    largest: bool,
    *,
    skipna: bool = False,
    fill_value: Any = None,
) -> tuple[Array, Array]:
    """Return the values and rows of each segment's `k` best items, with `k` rows per segment."""
    runs = _runs(table, groups, needs_rows=True)
    shape, dtype = layout.with_rows(table, groups.size * k), native(table.dtype)
    padding = _fill(fill_value, (MAX if largest else MIN).empty_value(dtype, skipna=skipna))
    values, rows = _filled(shape, table.dtype, padding), _filled(shape, INT64, groups.length)
    best_kernels.take(runs, k, largest, skipna, values, rows)
    return values.astype(dtype, copy=False), rows


def is_among_best(values: Array, groups: Groups, k: int, largest: bool) -> Array:
    """Flag the `k` best of the 1-D `values` in each segment. NaN wins, and then the earlier."""
    flags = scratch.zeros(len(values), bool)
    best_kernels.mark(_runs(values, groups, needs_rows=True), k, largest, flags)
    return flags
