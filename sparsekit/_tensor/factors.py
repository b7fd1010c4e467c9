"""Multiply one tensor by dense factors and sum, in one pass over its entries.

A factor is seen as a table with a row for each cell of the axes that it shares with the tensor.
Its other axes are *free*. Free axes that belong to the same factors make up the tables' columns.
If there are more, as in "ijk,jr,ks->irs", the pass is repeated for each *plane* along them.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from sparsekit._core.dtypes import index_dtype, rounded, wide_dtype
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import SUM
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.products import vectors
from sparsekit._kernels.products.factors import Products
from sparsekit._kernels.runtime import scratch
from sparsekit._kernels.runtime.pool import BAD_INDEX, DECLINED
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.subscripts import (
    Labels,
    Lengths,
    Operand,
    among,
    count_cells,
    labels_of,
    shape_of,
    without,
)

Table: TypeAlias = tuple[Array, Index]  # with the row that each entry reads

_TERMS_PER_COPY = 32  # for each total, which pay for clearing and joining a piece's own totals
_MIN_TERMS = 16  # for each total, below which even two copies cost more than sorting the entries
_MAX_COPIES = 64
_MIN_PIECE = 2**16  # products of single numbers
_MIN_RUNS = 256  # fewer cannot be shared evenly among threads


def value_dtype(dtype: DType) -> DType:
    """Return the dtype in which the kernels read the operands of a product of `dtype`."""
    return dtype if dtype.char in "fF" else wide_dtype(dtype)


def as_table(array: Array, rows: Index, shape: Shape, dtype: DType) -> Table:
    """Return `array` as contiguous rows of `shape` and `dtype`, and which of them are read.

    If that takes a copy, it is of no more rows than are read.
    """
    try:
        table = array.reshape(rows.size, *shape, copy=False)
    except ValueError:
        pass
    else:
        is_dense = not shape or shape[-1] == 1 or table.strides[-1] == table.itemsize
        if is_dense and table.dtype == dtype and table.flags.aligned:
            return table, rows
    if len(rows) < rows.size:
        array, rows = moving.take(array, rows), Index(np.arange(len(rows)), (len(rows),))
    return np.require(array, dtype, ["C", "A"]).reshape(rows.size, *shape), rows


def count_copies(groups: Groups, width: int) -> int:
    """Return how many pieces of the entries can afford totals of their own: a power of two."""
    affordable = max(groups.length // (_TERMS_PER_COPY * groups.size + 1), 2)
    wanted = min(groups.length * width // _MIN_PIECE + 1, _MAX_COPIES)
    return 1 << min(affordable, wanted).bit_length() - 1


def _prefers_runs(groups: Groups, width: int) -> bool:
    """Tell whether to sum group by group, rather than into copies of all the totals."""
    is_one_piece = groups.length * width < _MIN_PIECE
    if groups.is_sorted():
        return is_one_piece or groups.size >= _MIN_RUNS
    return not is_one_piece and groups.length < _MIN_TERMS * groups.size


def _needs_fusing(n_factors: int, values: Array) -> bool:
    """Tell whether this is more than the shared reduction does: rows times real weights."""
    return n_factors > 1 or (n_factors == 1 and values.dtype.kind == "c")


def _in_order(values: Array, tables: list[Table], order: Array) -> tuple[Array, list[Table]]:
    def permuted(rows: Index) -> Index:
        numbers = rows.columns if len(rows.limits) == 1 else indexes.flatten(rows)
        return Index(moving.take_rows(numbers, order), (rows.size,))

    return moving.take_rows(values, order), [(table, permuted(rows)) for table, rows in tables]


def _widened(values: Array, tables: list[Table], out: Array) -> tuple[Array, list[Table]] | None:
    """Return wide operands to start again with, if single precision may have overflowed."""
    if values.dtype.char not in "fF" or np.isfinite(out).all():
        return None
    wide = wide_dtype(values.dtype)
    return values.astype(wide), [as_table(t, rows, t.shape[1:], wide) for t, rows in tables]


def _sum_rows(values: Array, tables: list[Table], groups: Groups, dtype: DType) -> Array:
    """Return each group's sum of products."""
    if not tables:
        return reduce(SUM, values, groups, dtype)
    if not _needs_fusing(len(tables), values):
        table, rows = tables[0]
        if len(rows.limits) != 1:
            rows = Index(indexes.flatten(rows), (rows.size,))
        return reduce(SUM, table, groups, dtype, rows, values)
    width = max([table.shape[1] for table, _ in tables])
    out = scratch.empty((groups.size, width), wide_dtype(dtype))
    if not _prefers_runs(groups, width):
        status = Products(values, tables).sum_by_id(groups.index, count_copies(groups, width), out)
    else:
        offsets, order = groups.layout()
        ordered = (values, tables) if order is None else _in_order(values, tables, order)
        status = Products(*ordered).sum_runs(offsets, out)
    if status:
        raise_bad_index()
    wide = _widened(values, tables, out)
    return _sum_rows(*wide, groups, dtype) if wide else rounded(out, dtype)


def _sum_columns(values: Array, tables: list[Table]) -> Array:
    """Return the sum of each entry's product."""
    out = scratch.empty(values.shape, values.dtype)
    if Products(values, tables).sum_columns(out):
        raise_bad_index()
    wide = _widened(values, tables, out)
    return _sum_columns(*wide) if wide else out


def _free_axes(
    tensor: Operand, factors: Sequence[Operand], output: Labels, lengths: Lengths
) -> tuple[Labels, Labels]:
    """Return the labels of the planes and of the columns. Those are all kept, or all summed."""
    free = without(labels_of(factors), tensor.labels)
    kinds: dict[tuple[bool, ...], Labels] = {}
    for label in among(output, free) + without(free, output):
        kind = (label in output, *[label in factor.labels for factor in factors])
        kinds[kind] = (*kinds.get(kind, ()), label)
    columns = max(kinds.values(), key=lambda labels: count_cells(labels, lengths), default=())
    return without(free, columns), columns


def _stack_of_tables(
    factor: Operand, rows: Index, planes: Labels, columns: Labels, lengths: Lengths, dtype: DType
) -> Table:
    """Return a factor with the shape (rows, *planes, columns)."""
    free = among(planes + columns, factor.labels)
    order = [*map(factor.labels.index, without(factor.labels, free) + free)]
    width = count_cells(among(columns, free), lengths)
    shape = (*[lengths[label] if label in free else 1 for label in planes], width)
    stack, rows = as_table(factor.data.transpose(order), rows, shape, dtype)
    if planes:
        stack = np.broadcast_to(stack, (len(stack), *shape_of(planes, lengths), width))
    return stack, rows


def _totals(
    tensor: Operand,
    factors: Sequence[Operand],
    groups: Groups | None,
    output: Labels,
    lengths: Lengths,
    dtype: DType,
) -> tuple[Array, Labels]:
    """Return totals with a row per group, or else per entry, and the labels of their other axes."""
    planes, columns = _free_axes(tensor, factors, output, lengths)
    free = among(planes + columns, output)
    shape = (tensor.data.nnz if groups is None else groups.size, *shape_of(free, lengths))
    if not tensor.data.nnz or not count_cells(planes + columns, lengths):
        return scratch.zeros(shape, dtype), free
    work = wide_dtype(dtype) if without(planes, output) else value_dtype(dtype)
    sums_columns = groups is None or bool(without(columns, output))
    values = tensor.data._values
    if is_fused := sums_columns or _needs_fusing(len(factors), values):
        values = np.require(values, work, "A")
    stacks = []
    for factor in factors:
        read = tensor.pattern(among(factor.labels, tensor.labels))
        rows = Pattern.of(read.coords, read.shape, read.nnz).by_cell().index
        given = work if is_fused else factor.data.dtype
        stacks.append(_stack_of_tables(factor, rows, planes, columns, lengths, given))

    def sum_plane(plane: tuple[int, ...], dtype: DType) -> Array:
        at: Any = (slice(None), *plane)
        tables = [(stack[at], rows) for stack, rows in stacks]
        if groups is None:
            return rounded(_sum_columns(values, tables), dtype)
        if sums_columns:
            return reduce(SUM, _sum_columns(values, tables), groups, dtype)
        return _sum_rows(values, tables, groups, dtype)

    if not planes:
        return sum_plane((), dtype).reshape(shape), free
    out = scratch.zeros(shape, work)
    is_kept = [label in output for label in planes]
    for plane in np.ndindex(shape_of(planes, lengths)):
        part = out[:, *itertools.compress(plane, is_kept)]
        with np.errstate(all="ignore"):
            part += sum_plane(plane, work).reshape(part.shape)
    return rounded(out, dtype), free


def _with_free_axes(cells: Pattern, shape: Shape) -> Pattern:
    """Return canonical `cells` with more axes, along which each cell is full."""
    if not shape:
        return cells
    nnz = cells.nnz * math.prod(shape)
    grid = [np.arange(n, dtype=index_dtype(n)) for n in shape]
    coords = [np.repeat(column, math.prod(shape)) for column in cells.coords]
    coords += [np.tile(c.reshape(-1), cells.nnz) for c in np.meshgrid(*grid, indexing="ij")]
    return Pattern.canonical(coords, cells.shape + shape, nnz)


def times_factors(
    tensor: Operand,
    factors: Sequence[Operand],
    output: Labels,
    lengths: Lengths,
    dtype: DType,
    sparse: bool,
) -> Any:
    """Return the product, summed over all labels but `output`, as an array or a tensor.

    No operand may have a label twice. With just the tensor's own labels, its entries stay.
    """
    kept = among(output, tensor.labels)
    cells, groups = tensor.pattern(kept), None
    if not sparse:
        if not cells.is_small():
            scratch.empty(shape_of(output, lengths), dtype)  # refuses a result that cannot exist
        groups = cells.by_cell() if kept else Groups.from_offsets(np.array([0, cells.nnz]))
    elif not len(kept) == len(output) == len(tensor.labels):
        cells, groups = cells.by_used_cell()
    elif not factors:
        return tensor.data._new(cells, rounded(tensor.data._values, dtype))
    totals, free = _totals(tensor, factors, groups, output, lengths, dtype)
    order = [*map((kept + free).index, output)]
    if not sparse:
        return totals.reshape(shape_of(kept + free, lengths)).transpose(order)
    pattern = _with_free_axes(cells, shape_of(free, lengths))
    return tensor.data._new(pattern.project(order), totals.reshape(-1))


def times_dense(rows: Groups, columns: Groups, values: Array, dense: Array, dtype: DType) -> Array:
    """Multiply a matrix by a dense vector or matrix: "ij,jk->ik", with nothing left to plan."""
    if not (_needs_fusing(1, values) and dense.size):
        table, index = as_table(dense, columns.index, dense.shape[1:], dense.dtype)
        return reduce(SUM, table, rows, dtype, index, values)
    if dense.ndim == 1 and rows.size >= _MIN_RUNS and rows.is_sorted():
        out = scratch.empty(rows.size, dtype)
        status = vectors.multiply(rows.layout()[0], columns.index, values, dense, out)
        if status == BAD_INDEX:
            raise_bad_index(columns.index)
        if status != DECLINED:
            return out
    tables = [as_table(dense, columns.index, (dense.size // len(dense),), dtype)]
    out = _sum_rows(np.require(values, dtype, "A"), tables, rows, dtype)
    return out.reshape(rows.size, *dense.shape[1:])
