"""Reduce a tensor over axes. The cells that differ only along those make one line."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from sparsekit._core.arguments import (
    as_axes,
    as_axis,
    as_dtype,
    as_flag,
    as_length,
    as_real_number,
)
from sparsekit._core.dtypes import INT64, INTEGER, check_ordered, family, is_number
from sparsekit._core.typing import Array, DType
from sparsekit._engine import indexes, moving, ranking
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import MAX, SUM, Reduction
from sparsekit._engine.summaries import summarise
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import compressing
from sparsekit._kernels.reduce.summary import Readout
from sparsekit._kernels.runtime import scratch
from sparsekit._tensor.conversion import is_nonzero
from sparsekit._tensor.lines import Lines, adds_entries, summable
from sparsekit._tensor.masking import retain
from sparsekit._tensor.order import coalesce, without_repeats
from sparsekit._tensor.shaping import reshape
from sparsekit._tensor.storage import Storage, Tensor

Axes: TypeAlias = int | Sequence[int] | None


class _Plan:
    """The lines of a reduction over `axes`, and the way from their results to the caller's."""

    def __init__(
        self, tensor: Storage, axes: Sequence[int], keepdims: bool, sparse: bool, dtype: DType
    ) -> None:
        self._tensor, self._cells = tensor, None
        rest = tensor._pattern.project([a for a in range(tensor.ndim) if a not in axes])
        self._shape = rest.shape
        if keepdims:
            self._shape = tuple([1 if a in axes else n for a, n in enumerate(tensor.shape)])
        if sparse:
            self._cells, groups = rest.by_used_cell()
        elif rest.shape:
            if not rest.is_small():
                scratch.empty(self._shape, dtype)  # refuses a result that cannot exist
            groups = rest.by_cell()
        else:
            groups = Groups.from_offsets(np.array([0, tensor.nnz], np.intp))
        self.lines = Lines(tensor._values, groups, math.prod([tensor.shape[a] for a in axes]))

    def result(self, out: Array) -> Any:
        if self._cells is None:
            return out.reshape(self._shape)[()]
        tensor = self._tensor._new(self._cells, out)
        return tensor if tensor.shape == self._shape else reshape(tensor, self._shape)


def _read_axes(tensor: Storage, axis: Axes, reduction: Reduction, explicit: bool) -> list[int]:
    axes = sorted(range(tensor.ndim) if axis is None else as_axes(axis, tensor.ndim))
    needs_cells = (reduction.is_extreme or reduction.readout == Readout.POSITION) and not explicit
    if needs_cells and 0 in [tensor.shape[a] for a in axes]:
        raise ValueError(
            f"the {reduction.name} over an axis of length 0 does not exist, in shape {tensor.shape}"
        )
    return axes


def _can_skip(tensor: Storage, skipna: Any) -> bool:
    return as_flag(skipna, "skipna") & (family(tensor.dtype) > INTEGER)


def reduce_axes(
    tensor: Storage,
    reduction: Reduction,
    axis: Axes,
    keepdims: bool,
    sparse: bool,
    skipna: bool,
    *,
    dtype: Any = None,
    ddof: Any = 0,
    explicit: bool = False,
) -> Any:
    axes, skipna = _read_axes(tensor, axis, reduction, explicit), _can_skip(tensor, skipna)
    ddof, dtype = as_real_number(ddof, "ddof"), None if dtype is None else as_dtype(dtype)
    result_dtype = reduction.result_dtype(tensor.dtype, dtype, "values")
    is_sum = adds_entries([reduction], skipna, dtype) and not explicit
    tensor = summable(tensor) if is_sum else without_repeats(tensor)
    plan = _Plan(tensor, axes, keepdims, sparse, result_dtype)
    lines, options = plan.lines, {"dtype": dtype, "ddof": ddof}
    if explicit:
        options |= {"skipna": skipna, "fill_value": 0}
        return plan.result(summarise([reduction], lines.values, lines.groups, **options)[0])
    # The mean of no cells is NaN, as when all are skipped.
    options["skipna"] = skipna or not lines.lengths
    if sparse and lines.lengths <= max(ddof, 0):
        blank = Lines.without_entries(tensor.dtype, np.array([lines.lengths]))
        if (value := blank.reduce([reduction], **options)[0][0]) != 0:
            raise ValueError(
                f"the {reduction.name} of {lines.lengths} items is "
                f"{'NaN' if value != value else value} in every cell, in shape {tensor.shape}; "
                "expected sparse=False"
            )
    return plan.result(lines.reduce([reduction], **options)[0])


def count_nonzero_cells(
    tensor: Storage, axis: Axes, keepdims: bool, sparse: bool, skipna: bool
) -> Any:
    """Count the cells that are not zero."""
    skipna, tensor = is_number(tensor.dtype) and _can_skip(tensor, skipna), without_repeats(tensor)
    plan = _Plan(tensor, _read_axes(tensor, axis, SUM, False), keepdims, sparse, INT64)
    flags = is_nonzero(tensor._values)
    if skipna:
        flags &= ~np.isnan(tensor._values)
    lines = plan.lines
    return plan.result(lines.counts if flags.all() else reduce(SUM, flags, lines.groups, INT64))


def _in_line_order(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    """Return the tensor without repeats, and with the entries of each line in row-major order."""
    tensor._pattern.is_sorted()
    known = tensor._pattern.sorted_by
    is_ordered = len(known) == tensor.ndim and [a for a in known if a in axes] == list(axes)
    return tensor if is_ordered and tensor._pattern.is_distinct else coalesce(tensor)


def _first_gaps(places: Array, groups: Groups) -> Array:
    """Return each line's first place without an entry: the number of those that leave no gap."""
    offsets, order = groups.layout()
    ranks = np.arange(len(places)) - compressing.repeat(offsets[:-1], offsets)
    is_in_place = moving.take_rows(places, order) == ranks
    return reduce(SUM, is_in_place, Groups.from_offsets(offsets), INT64)


def locate(
    tensor: Storage,
    position: Reduction,
    extreme: Reduction,
    axis: Axes,
    keepdims: bool,
    sparse: bool,
    skipna: bool,
) -> Any:
    """Return the place in each line of its first `extreme`. `position` finds that among entries."""
    axes, skipna = _read_axes(tensor, axis, position, False), _can_skip(tensor, skipna)
    check_ordered(tensor.dtype, "values")
    tensor = _in_line_order(tensor, axes)
    along = tensor._pattern.project(axes)
    if not indexes.fits_one_key(along.shape):
        raise ValueError(
            f"the {position.name} over axes of lengths {along.shape} may not fit int64; "
            "expected fewer than 2**63 cells along them"
        )
    plan = _Plan(tensor, axes, keepdims, sparse, INT64)
    lines = plan.lines
    entries, stored = summarise([position, extreme], lines.values, lines.groups, skipna=skipna)
    has_gap, is_missing = lines.counts < lines.lengths, entries == tensor.nnz
    if (is_missing & ~has_gap).any():
        raise ValueError(f"the {position.name} of a line does not exist, since all of it is NaN")

    places = along.column(0) if len(axes) == 1 else indexes.flatten(along.by_cell().index)
    out = moving.take(places, Index(entries, (tensor.nnz,), True)).astype(INT64, copy=False)
    with np.errstate(invalid="ignore"):
        is_beaten = is_missing | (stored < 0 if extreme is MAX else stored > 0)
    is_contested = has_gap & (is_beaten | (stored == 0)) & (lines.counts > 0)
    if is_contested.any():
        gaps = _first_gaps(places, lines.groups)
        np.copyto(out, gaps, where=is_contested & (is_beaten | (gaps < out)))
    return plan.result(out)


def keep_best(tensor: Tensor, k: Any, axis: Any, largest: Any) -> Tensor:
    k, axis, largest = as_length(k, "k"), as_axis(axis, tensor.ndim), as_flag(largest, "largest")
    check_ordered(tensor.dtype, "values")
    tensor = _in_line_order(tensor, [axis])
    rest = tensor._pattern.project([a for a in range(tensor.ndim) if a != axis])
    has_offsets = rest.major == 0 == len(rest.shape) - 1
    groups = rest.by_cell() if has_offsets or rest.is_small() else rest.by_used_cell()[1]
    return retain(
        tensor, ranking.is_among_best(tensor._values, groups, min(k, tensor.nnz), largest)
    )
