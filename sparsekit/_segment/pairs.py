"""Pairs of a table's row and a segment, and the passes over them in both directions."""

import math
from typing import Any, NamedTuple

import numpy as np

from sparsekit._core.arguments import as_array, as_indices, drops
from sparsekit._core.dtypes import (
    COMPLEX,
    FLOAT64,
    INTEGER,
    REAL,
    check_ordered,
    family,
    mean_dtype,
    promote,
    result_dtype,
    wide_dtype,
    work_dtype,
)
from sparsekit._core.errors import BAD_INDEX, raise_overflow
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import entrywise, indexes, layout, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count, reduce, reduce_into
from sparsekit._engine.statistics import rounded
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.order import keys
from sparsekit._segment.ids import read_ids
from sparsekit._segment.segments import Segments
from sparsekit._segment.slices import IndexedSlices


class Pairs(NamedTuple):
    """Flat pairs, from which those to be dropped have been removed."""

    rows: Groups  # by row of the table
    groups: Groups  # by segment
    weights: Array | None  # (n,), or (n, heads)
    kept: Array | None = None  # which of the caller's pairs these are; None: all


def as_rows(value: Any, name: str) -> Array:
    array = as_array(value, name)
    if array.ndim == 0:
        raise ValueError(f"{name} is a scalar; expected an array of rows")
    return array


def _read_rows(indices: Any, n_rows: int, drop: bool) -> tuple[Groups, Shape]:
    if isinstance(indices, Segments):
        return read_ids(indices, n_rows, "raise", "indices")
    array = as_indices(indices, "indices")
    if array.ndim == 0:
        raise ValueError(f"indices is the scalar {array}; expected an array of row numbers")
    return Groups(indexes.id_index(array, n_rows, "indices", drop)), array.shape


def _broadcast(groups: Groups, ids_shape: Shape, shape: Shape) -> Groups:
    """Return `groups` with an id for each index of an array of `shape`."""
    if len(ids_shape) == 1 and groups.is_kept and groups.length == math.prod(shape):
        return groups  # such as offsets into the flattened indices
    if not 1 < len(shape) == len(ids_shape) or any(
        m not in (1, n) for m, n in zip(ids_shape, shape, strict=True)
    ):
        raise ValueError(
            f"segment_ids has shape {ids_shape}; expected {shape}, like indices"
            + (", or that with axes of length 1" if len(shape) > 1 else "")
        )
    if ids_shape == (*shape[:-1], 1) and not groups.drops and groups.is_sorted():
        return Groups.from_offsets(groups.layout()[0] * shape[-1])
    ids = np.broadcast_to(indexes.flatten(groups.index).reshape(ids_shape), shape)
    return Groups(Index(ids.reshape(-1), (groups.size,), groups.drops))


def _read_weights(weights: Any, shape: Shape, table_shape: Shape) -> Array:
    array = as_array(weights, "weights")
    family(array.dtype, "weights")
    if array.shape not in (shape, shape + table_shape[1:2]):
        per_head = f", or {shape + table_shape[1:2]} for heads" if len(table_shape) > 1 else ""
        raise ValueError(
            f"weights has shape {array.shape}; expected {shape}, like indices{per_head}"
        )
    return array.reshape(math.prod(shape), *array.shape[len(shape) :])


def _strict(groups: Groups) -> Groups | None:
    """Return groups that drop nothing, or None if some of these ids are out of range."""
    if not groups.drops:
        return groups
    index = Index(groups.index.columns, (groups.size,))
    return None if keys.scan(index) & BAD_INDEX else Groups(index)


def _without_dropped(rows: Groups, groups: Groups, weights: Array | None) -> Pairs:
    strict_rows, strict_groups = _strict(rows), _strict(groups)
    if strict_rows is not None and strict_groups is not None:
        return Pairs(strict_rows, strict_groups, weights)
    numbers = indexes.flatten(rows.index)
    kept = numbers >= 0
    if strict_groups is not None and not strict_groups.has_index and strict_groups.is_sorted():
        lengths = reduce("sum", kept, strict_groups, np.dtype(np.intp))
        groups = Groups.from_offsets(moving.offsets_of(lengths))
    else:
        ids = indexes.flatten(groups.index)
        kept &= ids >= 0
        groups = Groups(Index(moving.compress(kept, [ids])[0], (groups.size,)))
    if weights is None:
        (numbers,) = moving.compress(kept, [numbers])
    else:
        numbers, weights = moving.compress(kept, [numbers, weights])
    return Pairs(Groups(Index(numbers, (rows.size,))), groups, weights, kept)


def read_pairs(
    table_shape: Shape, indices: Any, segment_ids: Any, num_segments: Any, weights: Any, mode: Any
) -> Pairs:
    rows, shape = _read_rows(indices, table_shape[0], drops(mode))
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    if ids_shape != shape:
        groups = _broadcast(groups, ids_shape, shape)
    if weights is not None:
        weights = _read_weights(weights, shape, table_shape)
    if rows.drops or groups.drops:
        return _without_dropped(rows, groups, weights)
    return Pairs(rows, groups, weights)


def pairs_dtype(reduction: str, data: Array, weights: Array | None, name: str) -> DType:
    dtype = data.dtype
    if weights is not None:
        if reduction in ("min", "max"):
            check_ordered(weights.dtype, "weights")
        if family(dtype, name) <= INTEGER:
            dtype = promote(dtype, weights.dtype)
        elif family(dtype) == REAL and family(weights.dtype) == COMPLEX:
            raise TypeError(
                f"weights has dtype {weights.dtype}; expected real weights, since the result "
                f"keeps the dtype {dtype} of {name}"
            )
    return result_dtype(reduction, dtype, None, name)


@np.errstate(all="ignore", over="raise", under="raise")
def _fits_float32(weights: Array) -> bool:
    try:
        weights.astype(np.complex64 if weights.dtype.kind == "c" else np.float32)
    except FloatingPointError:
        return False
    return True


def in_range(reduction: str, pairs: Pairs, dtype: DType) -> tuple[Pairs, DType, Array | None]:
    """Return pairs and a dtype in which no weight is lost, and what the weights were scaled by.

    Weights beyond float32's range need a wide dtype. Even there their squares and totals may not
    fit, so for averages, which depend on ratios alone, each segment's are scaled to about 1.
    """
    weights, averages = pairs.weights, reduction in ("mean", "sqrt_n")
    if (
        weights is None
        or weights.dtype.char not in "dD"
        or (dtype.char in "dD" and not averages)
        or _fits_float32(weights)
    ):
        return pairs, dtype, None
    if not averages:
        return pairs, wide_dtype(dtype), None
    with np.errstate(all="ignore"):
        _, exponents = np.frexp(reduce("max", abs(weights), pairs.groups, FLOAT64))
        scales = entrywise.spread(np.ldexp(1.0, -exponents.clip(-1000, 1000)), pairs.groups)
        return pairs._replace(weights=weights * scales), wide_dtype(dtype), scales


def divisors(reduction: str, pairs: Pairs) -> Array:
    """Return what "mean" or "sqrt_n" divides each segment by, with the weights' columns."""
    weights = pairs.weights
    if weights is None:
        totals = count(pairs.groups)
    else:
        dtype = wide_dtype(mean_dtype(weights.dtype))
        if reduction == "sqrt_n":
            with np.errstate(all="ignore"):
                weights = np.square(weights.astype(dtype))
        totals = reduce("sum", weights, pairs.groups, dtype)
    return totals if reduction == "mean" else np.sqrt(totals)


def reduce_pairs(reduction: str, data: Array, pairs: Pairs, name: str = "data") -> Array:
    """Return the reduction, by segment, of the weighted rows of `data`."""
    dtype = work = pairs_dtype(reduction, data, pairs.weights, name)
    if pairs.weights is not None:
        pairs, work, _ = in_range(reduction, pairs, dtype)
    rows, groups, weights, _ = pairs
    out = allocate((groups.size, *data.shape[1:]), work)
    table, index = layout.gatherable(data, rows.index)
    by = None
    if weights is not None and reduction in ("mean", "sqrt_n"):
        by = divisors(reduction, pairs)
    if weights is not None and reduction in ("min", "max") and out.dtype.kind in "iu":
        # A product may not fit the promoted dtype, and must not be clipped to it in silence.
        wide = reduce(reduction, table, groups, wide_dtype(out.dtype), index, weights)
        return _narrowed(wide, count(groups), out)
    reduce_into(layout.as_table(out), reduction, table, groups, index, weights, divisors=by)
    return out if work is dtype else rounded(out, dtype)


def _narrowed(extremes: Array, counts: Array, out: Array) -> Array:
    limits = np.iinfo(out.dtype)
    clipped = np.clip(extremes, limits.min, limits.max)
    if (clipped != extremes)[counts > 0].any():
        raise_overflow(out.dtype)
    out[...] = clipped.reshape(out.shape)
    return out


def reciprocal(values: Array) -> Array:
    """Return 1 / values, with 0 for 0."""
    with np.errstate(all="ignore"):
        return np.where(values == 0, 0, 1 / values)


def divided(reduction: str, grad: Array, pairs: Pairs, dtype: DType) -> Array:
    """Return `grad` over the reduction's divisors, which makes the rest a sum's gradient."""
    if reduction == "sum":
        return grad
    factors = reciprocal(divisors(reduction, pairs))
    if factors.dtype.kind == "c":
        return grad * factors.reshape(factors.shape + (1,) * (grad.ndim - factors.ndim))
    work = dtype if family(dtype) == COMPLEX else work_dtype("sum", dtype, dtype)
    return entrywise.weigh(layout.as_table(grad), factors, work).reshape(grad.shape)


def send_back(grad: Array, pairs: Pairs, shape: Shape, dtype: DType, sparse: bool = False) -> Any:
    """Sum the weighted rows of `grad` into the table rows that their segments came from."""
    rows, used = pairs.rows, None
    if sparse:
        used, rows = rows.used(in_order=True)
    out = allocate((rows.size, *shape[1:]), dtype, np.zeros)
    table, index = layout.gatherable(grad, pairs.groups.index)
    is_mostly_zero = rows.size > 4 * rows.length and dtype.kind != "c"
    reduce_into(
        layout.as_table(out), "sum", table, rows, index, pairs.weights, merge=is_mostly_zero
    )
    return out if used is None else IndexedSlices._trusted(out, used, shape)
