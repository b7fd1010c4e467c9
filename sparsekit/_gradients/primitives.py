"""The operations that gradient rules need beside the public ones, with the same arguments.

In their products a zero factor gives 0 even against NaN or infinity, so that a result which is not
used cannot spoil a gradient.
"""

import math
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_axis
from sparsekit._core.dtypes import FLOAT64, INT64, fit_scalar
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import entrywise, layout, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import BY_NAME, SUM
from sparsekit._engine.statistics import rounded
from sparsekit._segment.ids import read_ids
from sparsekit._segment.pairs import Pairs, read_pairs
from sparsekit._segment.reductions import segment_sum
from sparsekit._segment.segments import Segments
from sparsekit._segment.table_gradients import sparse_segment_sum_grad


def as_segments(groups: Groups, shape: Shape | None = None) -> Segments:
    """Wrap groups, so that public functions use them as they are."""
    segments = Segments.__new__(Segments)
    segments._groups, segments._shape = groups, (groups.length,) if shape is None else shape
    return segments


def _with_dense_rows(table: Array, n_reads: int) -> Array:
    """Spell out a cotangent that is broadcast or transposed, if its rows are read often enough."""
    return table if table.flags.c_contiguous or n_reads < len(table) else moving.copy(table)


def times(data: Array, factors: Array) -> Array:
    """Multiply arrays of one dtype, where `factors` broadcasts against `data`."""
    out = allocate(data.shape, data.dtype)
    with np.errstate(all="ignore"):
        np.multiply(data, factors, out=out)
        if np.isnan(out.min(initial=0)):
            out[(data == 0) | (factors == 0)] = 0
    return out


def segment_expand(
    data: Array,
    segment_ids: Any,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    fill_value: Any = 0,
    mode: str = "raise",
) -> Array:
    """Give each row its segment's slice of `data`."""
    axis = as_axis(axis, data.ndim)
    if num_segments not in (None, data.shape[axis]):
        raise ValueError(
            f"values has shape {data.shape}; expected a length of {num_segments} along axis "
            f"{axis}, for one value per segment"
        )
    groups, ids_shape = read_ids(segment_ids, data.shape[axis], mode)
    if axis:
        table = entrywise.spread(layout.as_table(data, axis), groups)
    else:
        table = moving.take(_with_dense_rows(data, groups.length), groups.index)
    if fill_value is None:
        fill_value = 0 if data.dtype.kind in "biu" else np.nan
    if fill_value != 0:
        fill = fit_scalar(fill_value, data.dtype, "fill_value")
        if groups.drops:
            is_dropped = ~moving.take(np.ones(groups.size, bool), groups.index)
            (layout.rows_first(table) if axis else table)[is_dropped] = fill
    return table.reshape(*data.shape[:axis], *ids_shape, *data.shape[axis + 1 :])


def _transform(name: str, data: Array, others: Array, axis: int, *ids: Any) -> Array:
    groups, ids_shape = read_ids(*ids)
    table = layout.as_table(data, axis, len(ids_shape))
    others = others.reshape(layout.with_rows(table, groups.size))
    return entrywise.transform(name, table, others, groups, others.dtype).reshape(data.shape)


def segment_scale(
    data: Array, segment_ids: Any, num_segments: Any, *, factors: Array, axis: int, mode: str
) -> Array:
    """Multiply each item by its segment's factor, in the latter's dtype."""
    return _transform("scale", data, factors, axis, segment_ids, num_segments, mode)


def segment_matches(
    data: Array, segment_ids: Any, num_segments: Any, *, references: Array, axis: int, mode: str
) -> Array:
    """Return 1 where an item is its segment's reference, NaN included, and 0 elsewhere."""
    return _transform("is_match", data, references, axis, segment_ids, num_segments, mode)


def segment_products_before(
    data: Array, segment_ids: Any, num_segments: Any, *, axis: int, mode: str
) -> Array:
    """Return for each item the float64 product of the earlier ones in its segment."""
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    table = layout.as_table(data, axis, len(ids_shape))
    return entrywise.running("product_before", table, groups, FLOAT64).reshape(data.shape)


def segment_carry(
    data: Array, segment_ids: Any, num_segments: Any, *, factors: Array, axis: int, mode: str
) -> Array:
    """Sum the earlier items of each item's segment, each times the factors between the two."""
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    offsets, order = groups.layout()
    rows = np.arange(offsets[-1]) if order is None else order[: offsets[-1]]
    n_earlier = np.arange(len(rows)) - np.repeat(offsets[:-1], np.diff(offsets))
    out = allocate(data.shape, data.dtype, np.zeros)
    terms, links, target = [
        layout.rows_first(layout.as_table(array, axis, len(ids_shape)))
        for array in (data, factors, out)
    ]
    sums, links = terms[rows], links[rows]
    reach = 1  # each sum covers this many items, which doubles in every round
    while len(later := np.flatnonzero(n_earlier >= reach)):
        with np.errstate(all="ignore"):
            sums[later] += times(links[later], sums[later - reach])
        links[later] = times(links[later], links[later - reach])
        reach *= 2
    later = np.flatnonzero(n_earlier)
    target[rows[later]] = sums[later - 1]
    return out


def distinct_ids(segment_ids: Any, num_segments: Any, *, mode: str) -> tuple[Array, Array]:
    """Return the sorted ids that occur, and each row's position among them, or -1."""
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    used, slots = groups.used(in_order=True)
    return used.astype(INT64, copy=False), slots.index.columns.astype(INT64).reshape(ids_shape)


def for_all_pairs(values: Array, pairs: Pairs) -> Array:
    """Put zeros between the values of `pairs`, for the pairs that were dropped."""
    if pairs.kept is None:
        return values
    out = allocate((len(pairs.kept), *values.shape[1:]), values.dtype, np.zeros)
    out[pairs.kept] = values
    return out


def pair_sums(
    data: Array,
    indices: Any,
    segment_ids: Any,
    num_segments: int,
    *,
    weights: Array | None,
    mode: Any,
) -> Array:
    """Do as `sparse_segment_sum`, where `data` is a cotangent and most segments may be empty."""
    length = math.prod(indices._shape if isinstance(indices, Segments) else indices.shape)
    arguments = _with_dense_rows(data, length), segment_ids, indices, num_segments
    if weights is None or np.isfinite(weights).all():
        return sparse_segment_sum_grad(*arguments, weights=weights, mode=mode)
    terms = segment_expand(data, indices, mode=mode)
    factors = weights.reshape(weights.shape + (1,) * (terms.ndim - weights.ndim))
    return segment_sum(times(terms, factors), segment_ids, num_segments, mode=mode)


def pair_dots(
    data: Array,
    indices: Any,
    segment_ids: Any,
    num_segments: int,
    *,
    factors: Array,
    n_heads: int | None,
    dtype: DType,
    mode: str,
) -> Array:
    """Return the dot product of each pair's row of `data` and its segment's row of `factors`.

    With `n_heads`, there is one for each index of the rows' first axis.
    """
    pairs = read_pairs(data.shape, indices, segment_ids, num_segments, None, mode)
    segments = pairs.groups.index
    table, rows = layout.gatherable(data, pairs.rows.index)
    others = layout.as_table(_with_dense_rows(factors, len(rows)))
    dots = entrywise.dot_rows(table, rows, others, segments, factors.dtype, n_heads or 1)
    if np.isnan(dots.min(initial=0)):
        (spoilt,) = np.isnan(dots).any(axis=1).nonzero()
        left, right = table[rows.columns[spoilt]], others[segments.columns[spoilt]]
        terms = times(left.astype(dots.dtype), right.reshape(left.shape))
        with np.errstate(all="ignore"):
            dots[spoilt] = terms.reshape(len(spoilt), dots.shape[1], -1).sum(axis=-1)
    dots = dots[:, 0] if n_heads is None else dots[:, :n_heads]
    return for_all_pairs(rounded(dots, dtype), pairs)


def pair_extremes(
    data: Array,
    indices: Any,
    segment_ids: Any,
    num_segments: int,
    *,
    weights: Array | None,
    reduction: str,
    dtype: DType,
    mode: str,
) -> tuple[Array, Array]:
    """Return each segment's extreme, in float32 or float64, and how many terms attain it."""
    pairs = read_pairs(data.shape, indices, segment_ids, num_segments, weights, mode)
    table, rows = layout.gatherable(data, pairs.rows.index)
    arguments = table, pairs.groups, dtype, rows, pairs.weights
    extremes = reduce(BY_NAME[reduction], *arguments)
    ties = reduce(SUM, *arguments, transform="is_match", references=extremes)
    shape = (num_segments, *data.shape[1:])
    return extremes.reshape(shape), ties.reshape(shape)


def pair_matches(
    data: Array,
    indices: Any,
    segment_ids: Any,
    num_segments: int,
    *,
    weights: Array | None,
    references: Array,
    mode: str,
) -> Array:
    """Do as `segment_matches` for the terms `data[indices] * weights`."""
    pairs = read_pairs(data.shape, indices, segment_ids, num_segments, weights, mode)
    table, rows = layout.gatherable(data, pairs.rows.index)
    others = references.reshape(layout.with_rows(table, num_segments))
    wins = entrywise.transform(
        "is_match", table, others, pairs.groups, others.dtype, rows, pairs.weights
    )
    return for_all_pairs(wins.reshape(len(wins), *data.shape[1:]), pairs)
