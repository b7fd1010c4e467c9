"""The operations that gradient rules need beside the public ones, with the same arguments.

In their products a zero factor gives 0 even against NaN or infinity, so that a result which is not
used cannot spoil a gradient.
"""

import math
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_axis
from sparsekit._core.dtypes import FLOAT64, INT64, rounded
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import entrywise, layout, moving, ranking
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import BY_NAME, SUM
from sparsekit._engine.statistics import compact
from sparsekit._kernels.runtime import scratch
from sparsekit._segment.embedding import clipped, read_max_norm
from sparsekit._segment.ids import read_ids
from sparsekit._segment.pairs import Pairs, read_pairs
from sparsekit._segment.ranking import as_levels
from sparsekit._segment.reductions import segment_sum
from sparsekit._segment.segments import Segments
from sparsekit._segment.statistics import segment_stats
from sparsekit._segment.table_gradients import sparse_segment_sum_grad


def as_segments(groups: Groups, shape: Shape | None = None) -> Segments:
    """Wrap groups, so that public functions use them as they are."""
    segments = Segments.__new__(Segments)
    segments._groups, segments._shape = groups, (groups.length,) if shape is None else shape
    segments._keys = None
    return segments


def _with_dense_rows(table: Array, n_reads: int) -> Array:
    """Spell out a cotangent that is broadcast or transposed, if its rows are read often enough."""
    return table if table.flags.c_contiguous or n_reads < len(table) else moving.copy(table)


def times(data: Array, factors: Array) -> Array:
    """Multiply arrays of one dtype, where `factors` broadcasts against `data`."""
    out = scratch.empty(data.shape, data.dtype)
    with np.errstate(all="ignore"):
        np.multiply(data, factors, out=out)
        if np.isnan(out.min(initial=0)):
            out[(data == 0) | (factors == 0)] = 0
    return out


def segment_expand(
    data: Array, segment_ids: Any, num_segments: Any, *, axis: int, fill_value: Any, mode: str
) -> Array:
    """Do as `Segments.expand`, with ids in any form."""
    if num_segments is None and data.ndim and not isinstance(segment_ids, Segments):
        num_segments = data.shape[as_axis(axis, data.ndim)]
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    if axis == 0 and fill_value == 0 and data.shape[:1] == (groups.size,):  # reads only those rows
        return moving.take(_with_dense_rows(data, groups.length), groups.index, ids_shape)
    return as_segments(groups, ids_shape).expand(data, axis=axis, fill_value=fill_value)


def _transform(name: str, data: Array, others: Array, axis: int, *ids: Any) -> Array:
    groups, ids_shape = read_ids(*ids)
    table = layout.as_table(data, axis, len(ids_shape))
    references = others.reshape(layout.with_rows(table, groups.size))
    return entrywise.transform(name, table, references, groups, others.dtype).reshape(data.shape)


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


def segment_deductions(
    data: Array, segment_ids: Any, num_segments: Any, *, factors: Array, axis: int, mode: str
) -> Array:
    """Multiply each of `factors` by minus its segment's sum of `data`, of the same shape."""
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    segments = as_segments(compact(groups), ids_shape)
    sums = -segment_sum(data, segments, axis=axis)
    return segment_scale(factors, segments, None, factors=sums, axis=axis, mode=mode)


def segment_products_before(
    data: Array, segment_ids: Any, num_segments: Any, *, axis: int, mode: str
) -> Array:
    """Return for each item the float64 product of the earlier ones in its segment."""
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    table = layout.as_table(data, axis, len(ids_shape))
    return entrywise.products_before(table, compact(groups), FLOAT64).reshape(data.shape)


def segment_carry(
    data: Array, segment_ids: Any, num_segments: Any, *, factors: Array, axis: int, mode: str
) -> Array:
    """Sum the earlier items of each item's segment, each times the factors between the two."""
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    offsets, order = compact(groups).layout()
    rows = np.arange(offsets[-1]) if order is None else order[: offsets[-1]]
    n_earlier = np.arange(len(rows)) - np.repeat(offsets[:-1], np.diff(offsets))
    out = scratch.zeros(data.shape, data.dtype)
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


def segment_quantile_positions(
    data: Array,
    segment_ids: Any,
    num_segments: Any,
    *,
    q: Any,
    method: str,
    axis: int,
    skipna: bool,
    mode: str,
) -> tuple[Array, ...]:
    """Return the two positions that each quantile lies between, and the share of the second.

    The first axis is that of the flattened `q`.
    """
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    table, levels = layout.as_table(data, axis, len(ids_shape)), as_levels(q).reshape(-1)
    shape = (len(levels), *data.shape[:axis], groups.size, *data.shape[axis + len(ids_shape) :])
    parts = ranking.quantile_positions(table, groups, levels, method, skipna=skipna)
    return tuple([part.reshape(shape) for part in parts])


def segment_first_extremes(
    data: Array,
    segment_ids: Any,
    num_segments: Any,
    *,
    largest: bool,
    limit: Any,
    axis: int,
    mode: str,
) -> tuple[Array, Array]:
    """Return each segment's first extreme, and its position, as torch_scatter has them.

    NaN is skipped. Where no item is better than `limit`, they are 0 and the number of ids.
    """
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    names = ("max", "argmax") if largest else ("min", "argmin")
    segments = as_segments(groups, ids_shape)
    values, positions = segment_stats(data, segments, stats=names, axis=axis, skipna=True).values()
    with np.errstate(invalid="ignore"):
        is_found = values > limit if largest else values < limit
    if not is_found.all():
        np.putmask(values, ~is_found, 0)
        np.putmask(positions, ~is_found, groups.length)
    return values, positions


def clip_rows(data: Array, *, max_norm: float) -> Array:
    """Scale down the rows whose Euclidean norm exceeds `max_norm`."""
    return clipped(moving.copy(data), read_max_norm(max_norm))


def distinct_ids(segment_ids: Any, num_segments: Any, *, mode: str) -> tuple[Array, Array]:
    """Return the sorted ids that occur, and each row's position among them, or -1."""
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    used, slots = groups.used(in_order=True)
    return used.astype(INT64, copy=False), slots.index.columns.astype(INT64).reshape(ids_shape)


def for_all_pairs(values: Array, pairs: Pairs) -> Array:
    """Put zeros between the values of `pairs`, for the pairs that were dropped."""
    if pairs.kept is None:
        return values
    out = scratch.zeros((len(pairs.kept), *values.shape[1:]), values.dtype)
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
    terms = segment_expand(data, indices, None, axis=0, fill_value=0, mode=mode)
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
    table, rows = moving.gatherable(data, pairs.rows.index)
    others = layout.as_table(_with_dense_rows(factors, len(rows)))
    dots = entrywise.dot_rows(table, rows, others, segments, factors.dtype, n_heads or 1)
    if np.isnan(dots.min(initial=0)):
        spoilt = np.flatnonzero(np.isnan(dots).any(axis=1))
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
    table, rows = moving.gatherable(data, pairs.rows.index)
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
    table, rows = moving.gatherable(data, pairs.rows.index)
    others = references.reshape(layout.with_rows(table, num_segments))
    wins = entrywise.transform(
        "is_match", table, others, pairs.groups, others.dtype, rows, pairs.weights
    )
    return for_all_pairs(wins.reshape(len(wins), *data.shape[1:]), pairs)
