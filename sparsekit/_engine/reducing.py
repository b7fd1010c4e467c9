"""The one reduction behind segments, bags, scatter, merged repeats and matrix products."""

from typing import Any

import numpy as np

from sparsekit._core.dtypes import COMPLEX128, FLOAT32, FLOAT64, INT64, work_dtype
from sparsekit._core.errors import BAD_INDEX, DECLINED, OVERFLOW, raise_bad_index, raise_overflow
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType
from sparsekit._engine import indexes, layout, moving, strategy
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.access.terms import Terms
from sparsekit._kernels.reduce import direct, grouped, immediate
from sparsekit._kernels.reduce.results import Results

_BUCKET_TOTALS = 2**16


def reduce_into(
    out: Array,
    reduction: Any,
    data: Array,
    groups: Groups,
    rows: Index | None = None,
    weights: Array | None = None,
    *,
    divisors: Array | None = None,
    transform: str | None = None,
    references: Array | None = None,
    counts: Array | None = None,
    merge: bool = False,
) -> None:
    """Reduce `data[rows] * weights` by `groups` into the table `out`.

    `Terms` and `Results` describe the options. With `merge`, a failure leaves `out` as it was.
    """
    reduction = getattr(reduction, "name", reduction)
    if not out.size:
        groups.check()
        if rows is not None:
            indexes.check(rows)
        return
    if out.dtype.kind == "c":
        _reduce_complex(out, reduction, data, groups, rows, weights, divisors, merge)
        return
    is_plain = rows is None and weights is None
    if data.ndim > 1 and is_plain:
        data, out, references = layout.along_memory(data, out, references)  # type: ignore[assignment]
    is_plain = is_plain and transform is None
    work = work_dtype(reduction, data.dtype, out.dtype)
    if divisors is not None and work == FLOAT32 and _is_extreme(divisors):
        work = FLOAT64

    may_be_immediate = out.size > strategy.SMALL and is_plain and divisors is None
    if may_be_immediate and _reduce_immediately(out, reduction, data, groups, work, merge):
        return

    cells = None
    choice = strategy.choose(data, groups, is_plain, merge)
    if choice is strategy.RELABELLED:
        cells, groups = groups.used()
        choice = strategy.choose(data, groups, is_plain, False)

    kernel: Any
    arguments: tuple[Any, Any]
    if choice is strategy.DIRECT:
        kernel = direct.reduce
        index = groups.index
        arguments = Terms(data, work, rows, weights, transform, references, index.drop), index
    elif choice is strategy.PARTITIONED:
        kernel = direct.reduce_buckets
        payload = data if moving.has_plain_items(data) else np.ascontiguousarray(data)
        n_buckets = max(groups.size * out.size // len(out), groups.length // 16) // _BUCKET_TOTALS
        arguments = indexes.split(groups.index, payload, n_buckets), work
    else:
        kernel = grouped.reduce
        offsets, ordered_rows, weights = _in_segment_order(groups, rows, weights)
        if merge and cells is None and groups.size > groups.length // 2:
            cells, offsets = _without_empty(offsets)
        arguments = Terms(data, work, ordered_rows, weights, transform, references), offsets

    status = 0
    if merge and out.dtype.kind in "iu" and out.itemsize < 8 and reduction not in ("min", "max"):
        status = kernel(*arguments, Results(out, reduction, cells, merge, dry_run=True))
    status = status or kernel(*arguments, Results(out, reduction, cells, merge, divisors, counts))
    if status & BAD_INDEX:
        raise_bad_index(rows, groups.index)
    if status & OVERFLOW and reduction not in ("min", "max"):  # those saturate where empty
        raise_overflow(out.dtype)


def reduce(
    reduction: Any, data: Array, groups: Groups, dtype: DType, *args: Any, **options: Any
) -> Array:
    """Like `reduce_into`, for a new table of `dtype`."""
    out = allocate(layout.with_rows(data, groups.size), dtype)
    reduce_into(out, reduction, data, groups, *args, **options)
    return out


def ones(shape: tuple[int, ...], dtype: DType) -> Array:
    """Return ones that take no memory."""
    return np.ndarray(shape, dtype, np.ones(1, dtype), 0, (0,) * len(shape))


def count(groups: Groups) -> Array:
    counts = groups.known_counts()
    return reduce("sum", ones((groups.length,), INT64), groups, INT64) if counts is None else counts


def _reduce_immediately(
    out: Array, reduction: str, data: Array, groups: Groups, work: DType, merge: bool
) -> bool:
    """Apply the terms straight to `out` if that is fast and accurate, and tell whether it was."""
    if not strategy.is_immediate(out, reduction, work, groups, merge):
        return False
    index, is_sorted = indexes.secured(groups.index)
    results = Results(out, reduction, None, merge)
    return not immediate.reduce(Terms(data, work), index, is_sorted, results) & DECLINED


def _in_segment_order(
    groups: Groups, rows: Index | None, weights: Array | None
) -> tuple[Array, Index | None, Array | None]:
    """Return the segments' offsets, and the rows and weights of their terms."""
    if rows is not None and not (groups.is_kept or groups.is_sorted()):
        # Up to eight bytes can travel with the ids, which saves fetching them at random afterwards.
        numbers = rows.columns
        if weights is None and indexes.can_carry(numbers):
            offsets, numbers = indexes.group(groups.index, numbers)
            return offsets, Index(numbers, rows.limits), None
        if (
            weights is not None
            and weights[:1].nbytes == 4 == weights.itemsize
            and rows.size < 2**31
        ):
            pairs = np.empty((len(rows), 2), np.int32)
            indexes.flatten(rows, pairs[:, 0])
            pairs.view(weights.dtype)[:, 1] = weights.reshape(-1)
            offsets, packed = indexes.group(groups.index, pairs.view(np.int64)[:, 0])
            return (
                offsets,
                Index(packed.view(np.int32)[::2], rows.limits),
                packed.view(weights.dtype)[1::2],
            )
    offsets, order = groups.layout()
    if order is None:
        return offsets, rows, weights
    if rows is None:
        rows = Index(order, (groups.length,))
    else:
        rows = Index(moving.take_rows(rows.columns, order), rows.limits)
    return offsets, rows, None if weights is None else moving.take_rows(weights, order)


def _is_extreme(divisors: Array) -> bool:
    """Tell whether weights with these totals might be lost in float32, though their ratios fit."""
    sizes = np.abs(divisors)
    return bool(((sizes > 1e18) | ((sizes < 1e-18) & (sizes > 0))).any())


def _without_empty(offsets: Array) -> tuple[Array, Array]:
    """Return the segments that have terms, and their offsets."""
    keep = np.ones(len(offsets), bool)
    np.not_equal(offsets[1:], offsets[:-1], out=keep[:-1])
    segments, offsets = moving.compress(keep, [None, offsets])
    return segments[:-1], offsets


def _reduce_complex(
    out: Array,
    reduction: str,
    data: Array,
    groups: Groups,
    rows: Index | None,
    weights: Array | None,
    divisors: Array | None,
    merge: bool,
) -> None:
    """Reduce complex numbers as their real and imaginary parts, wherever that is linear."""
    if reduction == "prod":
        _multiply_complex(out, data, groups, merge)
    elif weights is not None and weights.dtype.kind == "c":
        total = reduce("sum", data, groups, COMPLEX128, rows, weights.real)
        turned = reduce("sum", data, groups, COMPLEX128, rows, weights.imag)
        with np.errstate(all="ignore"):
            total.real -= turned.imag
            total.imag += turned.real
            if divisors is not None:
                divisors = divisors.reshape(len(total), -1, 1)
                total = total.reshape(*divisors.shape[:2], -1)
                total = np.where(divisors == 0, 0, total / divisors)
            out[...] = total.reshape(out.shape)
    else:
        if data.dtype.kind == "c":
            out, data = layout.as_real(out), layout.as_real(data)
        else:
            if not merge:
                out.imag = 0
            out = out.real
        reduce_into(out, reduction, data, groups, rows, weights, divisors=divisors, merge=merge)


def _multiply_complex(out: Array, data: Array, groups: Groups, merge: bool) -> None:
    out, data = layout.rows_first(out), layout.rows_first(data)
    cells, used = groups.used(in_order=True)
    offsets, order = used.layout()
    if not merge:
        out[...] = 1
    with np.errstate(all="ignore"):
        products = np.multiply.reduceat(data[order], offsets[:-1], dtype=COMPLEX128)
        out[cells] = out[cells] * products if merge else products
