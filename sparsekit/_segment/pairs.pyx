"""Pairs of a table's row and a segment, and the passes over them in both directions."""

cimport numpy as cnp

import math
from collections import namedtuple

import numpy as np

from sparsekit._core.arguments cimport as_array, as_integer_array, drops
from sparsekit._engine cimport layout
from sparsekit._engine.groups cimport Groups, new_groups
from sparsekit._engine.indexes cimport id_index
from sparsekit._engine.moving cimport gatherable
from sparsekit._engine.reducing cimport Call, new_call, result_dtype
from sparsekit._kernels.access.index cimport Index
from sparsekit._kernels.order.keys cimport scan
from sparsekit._kernels.runtime.common cimport BAD_INDEX
from sparsekit._segment.ids cimport CheckedIds, read_ids

from sparsekit._core.dtypes import (
    COMPLEX,
    FLOAT64,
    INTEGER,
    REAL,
    check_ordered,
    family,
    fits_float32,
    mean_dtype,
    promote,
    rounded,
    wide_dtype,
    work_dtype,
)
from sparsekit._core.errors import raise_overflow
from sparsekit._engine import entrywise, indexes, moving
from sparsekit._engine.reducing import count, reduce
from sparsekit._engine.reductions import MAX, SUM
from sparsekit._segment.dense import fill_empty
from sparsekit._segment.slices import IndexedSlices

cnp.import_array()

# Flat pairs, from which those to be dropped have been removed: grouped by row of the table, and by
# segment. The weights have the shape (n,) or (n, heads). `kept` flags the caller's pairs, unless
# all are kept.
Pairs = namedtuple("Pairs", ["rows", "groups", "weights", "kept"], defaults=[None])


cpdef cnp.ndarray as_rows(value, str name):
    cdef cnp.ndarray array = as_array(value, name)
    if cnp.PyArray_NDIM(array) == 0:
        raise ValueError(f"{name} is a scalar; expected an array of rows")
    return array


cdef tuple read_rows(indices, n_rows, bint drop):
    if isinstance(indices, CheckedIds):
        return read_ids(indices, n_rows, "raise", "indices")
    cdef cnp.ndarray array = as_integer_array(indices, "indices")
    if cnp.PyArray_NDIM(array) == 0:
        raise ValueError(f"indices is the scalar {array}; expected an array of row numbers")
    return (
        new_groups(id_index(array, n_rows, "indices", drop), False),
        layout.shape_of(array, 0, cnp.PyArray_NDIM(array)),
    )


def _broadcast(groups, ids_shape, shape):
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


cdef cnp.ndarray read_weights(weights, tuple shape, tuple table_shape):
    cdef cnp.ndarray array = as_array(weights, "weights")
    cdef int n_axes = len(shape), ndim = cnp.PyArray_NDIM(array)
    if not cnp.PyArray_ISNUMBER(array) or cnp.PyArray_ITEMSIZE(array) > 8:
        family(array.descr, "weights")
    while n_axes < ndim < n_axes + len(table_shape) and cnp.PyArray_DIM(array, ndim - 1) == 1:
        ndim -= 1  # as it would broadcast against the rows
    cdef tuple heads = table_shape[1:2] if ndim > n_axes else ()
    if ndim != n_axes + len(heads) or not layout.has_shape(array, 0, shape + heads):
        per_head = f", or {shape + table_shape[1:2]} for heads" if len(table_shape) > 1 else ""
        raise ValueError(
            f"weights has shape {(<object>array).shape}; expected {shape}, like indices{per_head}"
        )
    return array if cnp.PyArray_NDIM(array) == 1 else array.reshape(math.prod(shape), *heads)


def _strict(groups):
    """Return groups that drop nothing, or None if some of these ids are out of range."""
    if not groups.drops:
        return groups
    index = Index(groups.index.columns, (groups.size,))
    return None if scan(index) & BAD_INDEX else Groups(index)


def _without_dropped(rows, groups, weights):
    strict_rows, strict_groups = _strict(rows), _strict(groups)
    if strict_rows is not None and strict_groups is not None:
        return Pairs(strict_rows, strict_groups, weights)
    numbers = indexes.flatten(rows.index)
    kept = numbers >= 0
    if strict_groups is not None and not strict_groups.has_index and strict_groups.is_sorted():
        lengths = reduce(SUM, kept, strict_groups, np.dtype(np.intp))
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


cdef tuple read_flat(tuple table_shape, indices, segment_ids, num_segments, weights, mode):
    cdef Groups rows, groups
    rows, shape = read_rows(indices, table_shape[0], drops(mode))
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    if ids_shape != shape:
        groups = _broadcast(groups, ids_shape, shape)
    if weights is not None:
        weights = read_weights(weights, shape, table_shape)
    if rows.may_drop() or groups.may_drop():
        return tuple(_without_dropped(rows, groups, weights))
    return rows, groups, weights, None


def read_pairs(table_shape, indices, segment_ids, num_segments, weights, mode):
    return Pairs._make(
        read_flat(tuple(table_shape), indices, segment_ids, num_segments, weights, mode)
    )


cpdef cnp.dtype pairs_dtype(reduction, cnp.ndarray data, cnp.ndarray weights, str name):
    dtype = data.descr
    if weights is not None and weights.descr is not dtype:
        if reduction.is_extreme:
            check_ordered(weights.descr, "weights")
        if family(dtype, name) <= INTEGER:
            dtype = promote(dtype, weights.descr)
        elif family(dtype) == REAL and family(weights.descr) == COMPLEX:
            raise TypeError(
                f"weights has dtype {weights.descr}; expected real weights, since the result "
                f"keeps the dtype {dtype} of {name}"
            )
    elif cnp.PyArray_TYPE(data) in (cnp.NPY_DATETIME, cnp.NPY_TIMEDELTA):
        family(dtype, name)
    return result_dtype(reduction, dtype, name)


def in_range(reduction, pairs, dtype):
    """Return pairs and a dtype in which no weight is lost, and what the weights were scaled by.

    Weights beyond float32's range need a wide dtype. Even there their squares and totals may not
    fit, so for averages, which depend on ratios alone, each segment's are scaled to about 1.
    """
    weights, averages = pairs.weights, reduction.weight_power > 0
    if (
        weights is None
        or weights.dtype.char not in "dD"
        or (dtype.char in "dD" and not averages)
        or fits_float32(weights)
    ):
        return pairs, dtype, None
    if not averages:
        return pairs, wide_dtype(dtype), None
    with np.errstate(all="ignore"):
        _, exponents = np.frexp(reduce(MAX, abs(weights), pairs.groups, FLOAT64))
        scales = entrywise.spread(np.ldexp(1.0, -exponents.clip(-1000, 1000)), pairs.groups)
        return pairs._replace(weights=weights * scales), wide_dtype(dtype), scales


def divisors(reduction, pairs):
    """Return what an average divides each segment by, with the weights' columns."""
    weights, squares = pairs.weights, reduction.weight_power == 2
    if weights is None:
        totals = count(pairs.groups)
    else:
        dtype = wide_dtype(mean_dtype(weights.dtype))
        if squares:
            with np.errstate(all="ignore"):
                weights = np.square(weights, dtype=dtype)
        totals = reduce(SUM, weights, pairs.groups, dtype)
    return np.sqrt(totals) if squares else totals


cdef reduce_flat(
    reduction, cnp.ndarray data, Groups rows, Groups groups, cnp.ndarray weights, str name
):
    cdef cnp.dtype dtype = pairs_dtype(reduction, data, weights, name), work = dtype
    cdef tuple shape = (groups.size,) + layout.shape_of(data, 1, cnp.PyArray_NDIM(data))
    cdef Call call = new_call(reduction, None, None, weights)
    call.data, call.rows = gatherable(data, rows.ids())
    if weights is not None and (weights.descr is not dtype or reduction is not SUM):
        pairs, work, _ = in_range(reduction, Pairs(rows, groups, weights), dtype)
        call.weights = pairs.weights
        if reduction.weight_power:
            call.divisors = divisors(reduction, pairs)
        elif reduction.is_extreme and (<object>dtype).kind in "iu":
            work = wide_dtype(dtype)  # a product may not fit, and must not be clipped in silence
    out = call.allocate(shape, work, groups)
    call.run(groups)
    if work is dtype:
        return out
    if (<object>dtype).kind in "iu":
        return _narrowed(out, count(groups), dtype)
    return rounded(out, dtype)


def reduce_pairs(reduction, data, pairs, name="data"):
    """Return the reduction, by segment, of the weighted rows of `data`."""
    return reduce_flat(reduction, data, pairs.rows, pairs.groups, pairs.weights, name)


def reduce_bags(reduction, data, indices, segment_ids, num_segments, weights, fill_value, mode):
    """Do what the public function of `reduction` for gathered rows does."""
    cdef cnp.ndarray table = as_rows(data, "data")
    cdef tuple shape = layout.shape_of(table, 0, cnp.PyArray_NDIM(table))
    rows, groups, weights, _ = read_flat(shape, indices, segment_ids, num_segments, weights, mode)
    out = reduce_flat(reduction, table, rows, groups, weights, "data")
    if fill_value is not None:
        fill_empty(layout.as_table(out), groups, fill_value)
    return out


def _narrowed(extremes, counts, dtype):
    limits = np.iinfo(dtype)
    clipped = np.clip(extremes, limits.min, limits.max)
    if (clipped != extremes)[counts > 0].any():
        raise_overflow(dtype)
    return clipped.astype(dtype)


def reciprocal(values):
    """Return 1 / values, with 0 for 0."""
    with np.errstate(all="ignore"):
        return np.where(values == 0, 0, 1 / values)


def divided(reduction, grad, pairs, dtype):
    """Return `grad` over the reduction's divisors, which makes the rest a sum's gradient."""
    if not reduction.weight_power:
        return grad
    factors = reciprocal(divisors(reduction, pairs))
    if factors.dtype.kind == "c":
        return grad * factors.reshape(factors.shape + (1,) * (grad.ndim - factors.ndim))
    work = dtype if family(dtype) == COMPLEX else work_dtype(dtype, dtype)
    return entrywise.weigh(layout.as_table(grad), factors, work).reshape(grad.shape)


def send_back(grad, pairs, shape, dtype, sparse=False):
    """Sum the weighted rows of `grad` into the table rows that their segments came from."""
    rows, used = pairs.rows, None
    if sparse:
        used, rows = rows.used(in_order=True)
    cdef Call call = new_call(SUM, None, None, pairs.weights)
    call.data, call.rows = gatherable(grad, pairs.groups.index)
    out = call.allocate((rows.size, *shape[1:]), dtype, rows)
    call.run(rows)
    return out if used is None else IndexedSlices._trusted(out, used, shape)
