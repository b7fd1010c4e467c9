"""Results with one row per entry, each of which may depend on the entry's segment."""

import numpy as np

from sparsekit._core.dtypes import (
    COMPLEX,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT64,
    family,
    is_date,
    missing_value,
    part_dtype,
    wide_dtype,
    work_dtype,
)
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array, DType
from sparsekit._engine import indexes, layout, moving, plan
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import MIN, Reduction
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.access.terms import Terms
from sparsekit._kernels.maps import entrywise
from sparsekit._kernels.maps import running as running_kernel
from sparsekit._kernels.maps.running import Running
from sparsekit._kernels.runtime import scratch
from sparsekit._kernels.runtime.pool import BAD_INDEX, DECLINED


def transform(
    name: str,
    data: Array,
    references: Array,
    groups: Groups,
    out: Array | DType,
    rows: Index | None = None,
    weights: Array | None = None,
) -> Array:
    """Combine `data[rows] * weights` with the references of their segments, in the latter's dtype.

    `out` is a table to write, which may be `data`, or the dtype of a new one.
    """
    if isinstance(out, np.dtype):
        out = scratch.empty(layout.with_rows(data, groups.length), out)
    if not references.size:
        groups.check()
        out[...] = 0
    elif out.size:
        target = out
        if data.ndim == 3:
            data, references, target = layout.along_memory(data, references, out)  # type: ignore[assignment]
        terms = Terms(data, references.dtype, rows, weights, name, references, groups.drops)
        if entrywise.evaluate(terms, groups.index, target) & BAD_INDEX:
            raise_bad_index(rows, groups.index)
    return out


def exp(data: Array, dtype: DType) -> Array:
    """Return the exponential of values of at most 40, as float32 or float64."""
    out = target = scratch.empty(data.shape, dtype)
    if data.ndim == 3:
        data, target = layout.along_memory(data, out)  # type: ignore[assignment]
    entrywise.evaluate(Terms(data, dtype, None, None, "exp"), None, target)
    return out


def spread(table: Array, groups: Groups) -> Array:
    """Give each entry its segment's row of `table`, and zeros if it has no segment."""
    if table.ndim < 3:
        return moving.take(table.reshape(groups.index.limits + table.shape[1:]), groups.index)
    work = work_dtype(table.dtype, table.dtype)
    shape = layout.with_rows(table, groups.length)
    return transform("scale", layout.ones(shape, work), table.astype(work), groups, table.dtype)


def weigh(data: Array, weights: Array | None, dtype: DType, rows: Index | None = None) -> Array:
    """Return `data[rows]` times real weights, which have a column per head."""
    out = scratch.empty(data.shape if rows is None else layout.with_rows(data, len(rows)), dtype)
    if out.size:
        terms = Terms(layout.as_real(data), work_dtype(data.dtype, dtype), rows, weights)
        if entrywise.evaluate(terms, None, layout.as_real(out)) & BAD_INDEX:
            raise_bad_index(rows)
    return out


def _run(op: Running, data: Array, groups: Groups, out: Array, skipna: bool = False) -> Array:
    if not out.size:
        groups.check()
        return out
    has_nat = is_date(data.dtype)
    work = INT64 if has_nat else wide_dtype(part_dtype(out.dtype))
    data, target = layout.as_real(data), layout.as_real(out)
    if data.ndim == 3:
        data, target = layout.along_memory(data, target)  # type: ignore[assignment]
    n_planes, width = data.shape[0] if data.ndim == 3 else 1, data.shape[-1] if data.ndim > 1 else 1
    for n_pieces in plan.count_running_pieces(groups.length, groups.size, width, n_planes), 1:
        status = running_kernel.evaluate(
            Terms(data, work), groups.index, target, op, n_pieces, skipna or has_nat, has_nat
        )
        if status & BAD_INDEX:
            raise_bad_index(groups.index)
        if not status & DECLINED:
            break
    return out


def products_before(data: Array, groups: Groups, dtype: DType) -> Array:
    """Return for each entry the product of those before it in its segment."""
    return _run(Running.PRODUCT_BEFORE, data, groups, scratch.empty(data.shape, dtype))


def running(
    reduction: Reduction, data: Array, groups: Groups, dtype: DType, skipna: bool = False
) -> Array:
    """Return for each entry the reduction of its segment up to it. Dropped entries give 0."""
    op = reduction.running
    assert op is not None
    if dtype.kind == "c":
        op = Running.COMPLEX_PRODUCT if op == Running.PRODUCT else op
        data = missing_in_both_parts(data) if skipna else data
    out = _run(
        op, data, groups, scratch.empty(data.shape, dtype), skipna and dtype.kind not in "biu"
    )
    if is_date(dtype) and not skipna:  # NaT is the lowest int64, so it stays in a running minimum
        lowest = running(MIN, data.view(INT64.newbyteorder(data.dtype.byteorder)), groups, INT64)
        np.copyto(out, missing_value(dtype), where=np.isnat(lowest.view(dtype)))
    if is_date(dtype) and groups.drops:  # 0 would be a date like any other
        layout.rows_first(out)[indexes.flatten(groups.index) < 0] = missing_value(dtype)
    return out


def missing_in_both_parts(data: Array) -> Array:
    """Return complex data in which an item is either absent as a whole or not at all."""
    return np.where(np.isnan(data), complex(np.nan, np.nan), data)


def dot_rows(
    left: Array, left_rows: Index, right: Array, right_rows: Index, dtype: DType, n_heads: int = 1
) -> Array:
    """Return the dot products of paired rows, with a column per head, as a wide dtype."""
    if family(dtype) == COMPLEX:

        def parts(table: Array) -> list[tuple[Array, int]]:
            return [(table.real, 0), (table.imag, 1)] if table.dtype.kind == "c" else [(table, 0)]

        out = np.zeros((len(left_rows), n_heads), COMPLEX128)
        for a, a_power in parts(left):
            for b, b_power in parts(right):
                dots = dot_rows(a, left_rows, b, right_rows, part_dtype(dtype), n_heads)
                part = out.imag if a_power != b_power else out.real
                with np.errstate(all="ignore"):
                    part += -dots if a_power and b_power else dots
        return out
    out = scratch.empty((len(left_rows), n_heads), wide_dtype(dtype))
    work = work_dtype(dtype, dtype)
    if out.size and entrywise.dot_products(
        Terms(left, work, left_rows), Terms(right, work, right_rows), out
    ):
        raise_bad_index(left_rows, right_rows)
    if work == FLOAT32 and not np.isfinite(out).all():  # it may have overflowed on the way
        return dot_rows(left, left_rows, right, right_rows, FLOAT64, n_heads)
    return out
