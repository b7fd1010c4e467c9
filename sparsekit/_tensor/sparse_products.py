"""Multiply two tensors as matrices, whose rows and columns are cells of any number of axes.

The kernel takes time and memory for each row and column. So where there are far more of those than
entries, only the ones in use are given numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sparsekit._core.dtypes import rounded
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.products import matrices
from sparsekit._tensor.factors import value_dtype
from sparsekit._tensor.pattern import Pattern, make_axis
from sparsekit._tensor.storage import Storage

_CELLS_PER_ENTRY = 4  # up to which unused cells cost less than finding the used ones
_FEW_ROWS = 2**12
_FEW_COLUMNS = 2**18  # a column costs only the clearing of ten bytes


class Matrix(NamedTuple):
    """The same entries along the axes that make the rows, and along those that make the columns."""

    rows: Pattern
    columns: Pattern
    values: Array

    @classmethod
    def of(cls, tensor: Storage) -> "Matrix":
        return cls(tensor._pattern.project([0]), tensor._pattern.project([1]), tensor._values)


class Numbering(NamedTuple):
    """Entries grouped by their cells, which are numbered in row-major order."""

    groups: Groups
    shape: Shape
    used: Pattern | None  # the cells that have a number, if not all do

    @classmethod
    def of(cls, pattern: Pattern, most: float) -> "Numbering":
        if _has_few_cells(pattern, most):
            return cls(pattern.by_cell(), pattern.shape, None)
        used, groups = pattern.by_used_cell()
        return cls(groups, pattern.shape, used)

    def axes(self, numbers: Groups) -> list[Groups]:
        """Return the axes of entries that lie in the cells with these numbers."""
        if self.used is not None:
            coords = tuple([moving.take(column, numbers.index) for column in self.used.coords])
        elif len(self.shape) > 1:
            coords, _ = indexes.unflatten(numbers.index, self.shape)
        else:
            return [numbers] * len(self.shape)
        return list(map(make_axis, coords, self.shape))


def _has_few_cells(pattern: Pattern, most: float) -> bool:
    return math.prod([n or 1 for n in pattern.shape]) <= most


def _most_rows(pattern: Pattern, nnz: int) -> int:
    has_offsets = len(pattern.axes) == 1 and pattern.major == 0
    return pattern.shape[0] + 1 if has_offsets else _CELLS_PER_ENTRY * nnz + _FEW_ROWS


def _cell_numbers(pattern: Pattern) -> Array:
    """Return the row-major number of each entry's cell, which a kernel has yet to check."""
    return pattern.column(0) if len(pattern.axes) == 1 else indexes.flatten(pattern.by_cell().index)


def _links(left: Pattern, right: Pattern) -> tuple[Array, Groups]:
    """Number the cells along the inner axes alike in both matrices."""
    nnz = left.nnz + right.nnz
    if _has_few_cells(right, _most_rows(right, nnz)):
        return _cell_numbers(left), right.by_cell()
    coords = map(np.concatenate, zip(left.coords, right.coords, strict=True))
    _, both = Pattern.of(coords, right.shape, nnz).by_used_cell()
    numbers = indexes.flatten(both.index)
    return numbers[: left.nnz], Groups(Index(numbers[left.nnz :], (both.size,)))


def _rows_in_use(
    links: Array, offsets: Array, order: Array | None, matrix: Matrix
) -> tuple[Array, Pattern, Array]:
    """Return the offsets, columns and values of a matrix with a copy of a row for each link."""
    starts = moving.take_rows(offsets[:-1], links)
    offsets = moving.offsets_of(moving.take_rows(offsets[1:], links) - starts)
    (entries,) = moving.join_ranges(starts, offsets, [order], len(matrix.values))
    coords = [moving.take_rows(column, entries) for column in matrix.columns.coords]
    columns = Pattern.of(coords, matrix.columns.shape, len(entries))
    return offsets, columns, moving.take_rows(matrix.values, entries)


def _compressed(
    offsets: Array, order: Array | None, columns: Array, values: Array, dtype: DType
) -> tuple[Array, Array, Array]:
    values = np.require(moving.take_rows(values, order), dtype, ["C", "A"])
    return offsets, moving.take_rows(columns, order), values


def multiply(left: Matrix, right: Matrix, dtype: DType) -> tuple[Pattern, Any]:
    """Return the canonical pattern of `left @ right`, and its values."""
    work = value_dtype(dtype)
    links, inner = _links(left.columns, right.rows)
    offsets, order = inner.layout()
    n_terms = len(links) * inner.length / max(inner.size, 1)  # if the rows are equally long
    most = _CELLS_PER_ENTRY * min(n_terms, inner.length) + _FEW_COLUMNS
    cells, values = right.columns, right.values
    is_ready = order is None and values.dtype == work and len(cells.shape) == 1
    if 4 * n_terms < inner.length and not (is_ready and _has_few_cells(cells, most)):
        # A small query must not pay for preparing rows that it never reads.
        offsets, cells, values = _rows_in_use(links, offsets, order, right)
        links, order = np.arange(len(links)), None

    rows = Numbering.of(left.rows, _most_rows(left.rows, len(links)))
    columns = Numbering.of(cells, most)
    numbers = _cell_numbers(cells) if columns.used is None else columns.groups.index.columns
    product = matrices.multiply(
        _compressed(*rows.groups.layout(), links, left.values, work),
        _compressed(offsets, order, numbers, values, work),
        columns.groups.size,
    )
    offsets, numbers, values = product or raise_bad_index()
    axes = rows.axes(Groups.from_offsets(offsets))
    axes += columns.axes(make_axis(numbers, columns.groups.size))
    return Pattern(axes, len(values), range(len(axes)), True).compressed(), rounded(values, dtype)
