"""Reduce a tensor by the segments of some axes.

Entries whose coordinates differ only within a segment make one line. A large compressed tensor is
taken in batches of whole lines, so that no temporary is as long as its entries, and the totals of a
batch stay in the cache.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsekit._core.dtypes import family, fit_scalar
from sparsekit._core.typing import Array, DType
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count
from sparsekit._engine.reductions import Reduction
from sparsekit._kernels.sparse.lines import search
from sparsekit._tensor.conversion import is_nonzero
from sparsekit._tensor.lines import Lines, adds_entries, suits_zeros, summable
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.pattern import Pattern, make_axis, replace_axes
from sparsekit._tensor.storage import Storage, Tensor

Evaluate = Callable[[Lines], Sequence[Array]]

BATCH = 2**19  # entries
_MAX_CUTS = 8  # within a segment, each of which costs a search in all its rows


class Batch(NamedTuple):
    """Entries with an axis of segments. Axis 0 is counted from `first`."""

    pattern: Pattern
    values: Array
    first: int = 0


def _relabelled(batch: Batch, members: Groups, axis: int, n_axes: int) -> Batch:
    """Replace the covered axes by the entries' segments, and leave out those that have none."""
    pattern, values, first = batch
    covered = pattern.project(range(axis, axis + n_axes))
    ids = indexes.flatten(members.index).reshape(covered.shape)
    labels = moving.take(ids, indexes.cell_index(covered.coords, covered.shape, covered.nnz))
    if members.drops:
        kept = labels >= 0
        (pattern, values), (labels,) = pattern.select(kept, values), moving.compress(kept, [labels])
    axes = replace_axes(pattern.axes, axis, n_axes, make_axis(labels, members.size))
    return Batch(Pattern(axes, len(values)), values, first)


def _spans(offsets: Array) -> Iterator[tuple[int, int]]:
    """Cut runs into stretches of at most BATCH entries, or of one run."""
    first = 0
    while first < len(offsets) - 1:
        stop = max(first + 1, int(offsets.searchsorted(offsets[first] + BATCH, "right")) - 1)
        yield first, stop
        first = stop


def _rows_in_batches(tensor: Storage) -> Iterator[Batch]:
    pattern = tensor._pattern
    offsets, columns = pattern.axes[0].layout()[0], pattern.columns_besides(0)
    for first, stop in _spans(offsets):
        entries = slice(offsets[first], offsets[stop])
        part = Pattern.of_rows(
            offsets[first : stop + 1] - offsets[first],
            [column[entries] for column in columns],
            (stop - first, *pattern.shape[1:]),
            is_canonical=False,
        )
        yield Batch(part, tensor._values[entries], first)


def _cuts(pattern: Pattern, rows: Array, n_parts: int) -> list[Array]:
    """Return where each of some equal ranges of axis 1 begins in these rows, and where they end."""
    offsets = pattern.axes[0].layout()[0]
    cuts, ends = [moving.take_rows(offsets[:-1], rows)], moving.take_rows(offsets[1:], rows)
    for part in range(1, n_parts):
        point = [rows, np.full(len(rows), pattern.shape[1] * part // n_parts)]
        starts, _ = search(offsets, [pattern.column(1)], pattern.nnz, point)
        cuts.append(np.maximum(starts, cuts[-1]))
    return [*cuts, ends]


def _segments_in_batches(tensor: Storage, members: Groups) -> Iterator[Batch]:
    """Gather the rows of a few segments at a time, or some columns of a large one."""
    pattern = tensor._pattern
    bounds, order = members.layout()
    order = np.arange(bounds[-1]) if order is None else order
    starts, ends = _cuts(pattern, order, 1)
    offsets = moving.offsets_of(ends - starts)[bounds]
    most = max(BATCH, pattern.nnz // _MAX_CUTS) if pattern.is_sorted() else pattern.nnz

    def gather(first: int, stop: int, starts: Array, ends: Array) -> Batch:
        joined = moving.offsets_of(ends - starts)
        arrays = [tensor._values, *pattern.columns_besides(0)]
        values, *columns = moving.join_ranges(starts, joined, arrays, pattern.nnz)
        by_segment = joined[bounds[first : stop + 1] - bounds[first]]
        shape = (stop - first, *pattern.shape[1:])
        return Batch(Pattern.of_rows(by_segment, columns, shape, False), values, first)

    for first, stop in _spans(offsets):
        n_parts = -(-int(offsets[stop] - offsets[first]) // most)
        for cut in itertools.pairwise(_cuts(pattern, order[bounds[first] : bounds[stop]], n_parts)):
            yield gather(first, stop, *cut)


def _reduce_batch(
    batch: Batch, axis: int, sizes: Array, evaluate: Evaluate
) -> tuple[Pattern, Sequence[Array]]:
    """Return the lines that have entries, as canonical cells, and their results."""
    pattern, values, first = batch
    shape = pattern.shape
    sizes = sizes[first : first + shape[0]] if axis == 0 else sizes
    if not pattern.is_small():
        cells, groups = pattern.by_used_cell()
        return cells, evaluate(Lines(values, groups, moving.take_rows(sizes, cells.column(axis))))
    groups = pattern.project([a for a, n in enumerate(shape) if n != 1]).by_cell()
    lengths = np.broadcast_to(sizes.reshape(-1, *[1] * len(shape[axis + 1 :])), shape)
    lines = Lines(values, groups, lengths.reshape(-1))
    results = evaluate(lines)  # first, since it may count the entries on its way
    used, *results = moving.compress(lines.counts > 0, [None, *results])
    return Pattern.of_cells(used, shape), results


def _reduce_batches(
    tensor: Storage, members: Groups, axis: int, n_axes: int, evaluate: Evaluate
) -> tuple[list[Array], list[Array]]:
    """Return the canonical coordinates of the lines that have entries, and their results."""
    batches = iter([Batch(tensor._pattern, tensor._values)])
    is_compressed = tensor._pattern.major == 0 and tensor.ndim > n_axes
    if is_compressed and (axis, n_axes) == (0, 1) and members.size and tensor.nnz:
        batches = _segments_in_batches(tensor, members)
    else:
        if is_compressed and axis and tensor.nnz:
            batches = _rows_in_batches(tensor)
        batches = (_relabelled(batch, members, axis, n_axes) for batch in batches)
    sizes, parts = count(members), []
    for batch in batches:
        cells, results = _reduce_batch(batch, axis, sizes, evaluate)
        rows, *others = cells.coords
        parts.append([rows.astype(np.int64) + batch.first, *others, *results])
        del batch  # before the next is made
    arrays = [moving.concatenate(part, part[0].dtype) for part in zip(*parts, strict=True)]
    ndim = tensor.ndim - n_axes + 1
    return arrays[:ndim], arrays[ndim:]


def void_segments(
    names: Sequence[str], sizes: Array, n_segments: int, dtype: DType, evaluate: Evaluate, fill: Any
) -> list[int]:
    """Return for each result the largest size of a segment whose zeros do not give 0."""
    lengths = np.unique(np.append(sizes, 0) if len(sizes) < n_segments else sizes)
    limits = []
    for name, result in zip(names, evaluate(Lines.without_entries(dtype, lengths)), strict=True):
        is_void = is_nonzero(result)
        if fill is not None and is_nonzero(fit_scalar(fill, result.dtype, "fill_value")):
            raise ValueError(f"fill_value is {fill!r}; expected 0 or None for a SparseTensor")
        if fill is None and is_void.any():
            length = lengths[is_void][0]
            which = f"has a length of {length}" if length else "is empty"
            raise ValueError(
                f"a segment {which}, so its {name} is {result[is_void][0]} in every cell; "
                "pass fill_value=0 for a SparseTensor"
            )
        limits.append(int(lengths[is_void].max(initial=0)))
    return limits


def map_segments(
    tensor: Tensor,
    names: Sequence[str],
    evaluate: Evaluate,
    segments: Groups,
    axis: int,
    n_axes: int,
    fill_value: Any,
) -> list[Tensor]:
    """Return a canonical tensor for each of the arrays, with these `names`, that `evaluate` gives.

    `segments` covers `n_axes` axes from `axis` on. Where lines of nothing but zeros have another
    result than 0, `fill_value` must be 0, which then stands for the whole of those segments.
    """
    used, members = segments.used(in_order=True)
    sizes = count(members)
    limits = void_segments(names, sizes, segments.size, tensor.dtype, evaluate, fill_value)
    # A compressed axis goes first, unless it is only one of those covered.
    major, order = tensor._pattern.major or 0, list(range(tensor.ndim))
    if n_axes == 1:
        order.insert(0, order.pop(major))
    moved = tensor._new(tensor._pattern.project(order), tensor._values)
    place = order.index(axis)
    coords, results = _reduce_batches(moved, members, place, n_axes, evaluate)

    for limit, result in zip(limits, results, strict=True):
        if limit:
            result[moving.take_rows(sizes <= limit, coords[place])] = 0
    coords[place] = moving.take_rows(used, coords[place])
    shape = replace_axes(moved.shape, place, n_axes, segments.size)
    cells, entries = Pattern.canonical(coords, shape, len(coords[0])), None
    if n_axes == 1 and major:
        cells, entries = cells.project(map(order.index, range(tensor.ndim))).sort()
    return [tensor._new(cells.compressed(), moving.take_rows(out, entries)) for out in results]


def check_reductions(tensor: Storage, reductions: Iterable[Reduction]) -> None:
    family(tensor.dtype, "data")
    for reduction in reductions:
        if not suits_zeros(reduction):
            raise TypeError(
                f"data is sparse, and its {reduction.name} by segment would not be; "
                "expected a dense array, such as to_dense() gives"
            )
        reduction.result_dtype(tensor.dtype)


def reduce_segments(
    tensor: Tensor,
    reductions: Sequence[Reduction],
    groups: Groups,
    axis: int,
    n_axes: int,
    *,
    skipna: bool = False,
    ddof: float = 0,
    fill_value: Any = None,
    dtype: DType | None = None,
) -> list[Tensor]:
    """Return a tensor for each reduction, implicit zeros included. `map_segments` has the rest."""
    check_reductions(tensor, reductions)
    tensor = (
        summable(tensor) if adds_entries(reductions, skipna, dtype) else without_repeats(tensor)
    )

    def evaluate(lines: Lines) -> list[Array]:
        return lines.reduce(
            reductions, skipna=skipna, dtype=dtype, ddof=ddof, fill_value=fill_value
        )

    names = [reduction.name for reduction in reductions]
    return map_segments(tensor, names, evaluate, groups, axis, n_axes, fill_value)
