"""Where a sparse tensor's entries are, and what is known about their order.

Each axis is a `Groups`. One may be *compressed*: the entries are sorted along it, and it holds
only the offsets of its lines, as CSR does for rows. The others hold a column of coordinates.

Offsets are private. Columns may be a SciPy matrix's own, or be made from those, so nothing that
is known about their range or order may be trusted with memory.

Sums may round otherwise along a compressed axis. So whether a result has one must follow from the
operands' forms and coordinates, never from what happens to be known about them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from sparsekit._core.dtypes import index_dtype
from sparsekit._core.typing import Array, Shape
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import compressing
from sparsekit._kernels.order import keys
from sparsekit._kernels.sparse import lines
from sparsekit._tensor import sorting

Item = TypeVar("Item")


def make_axis(coordinates: Array, length: int) -> Groups:
    """Wrap one axis's valid coordinates. They are also that axis's segment ids."""
    column = coordinates.astype(index_dtype(length), "C", copy=False)
    return Groups(Index(column, (length,)), True)


def suits_offsets(length: int, nnz: int) -> bool:
    """Tell whether a sorted axis is worth compressing."""
    return 0 < length <= nnz


class Pattern:
    """Coordinates that tensors share, with all that they cache.

    The entries are known to be in lexicographic order of the axes in `sorted_by`, which may be
    none. `is_distinct` is None until it is known whether any coordinates repeat. A stable sort by
    the first `n_unsorted` axes is known to give row-major order.
    """

    __slots__ = (
        "_is_scanned",
        "axes",
        "indices",
        "is_distinct",
        "major",
        "n_unsorted",
        "nnz",
        "shape",
        "sorted_by",
    )

    def __init__(
        self,
        axes: Iterable[Groups],
        nnz: int,
        sorted_by: Iterable[int] = (),
        is_distinct: bool | None = None,
    ) -> None:
        self.axes = axes = tuple(axes)
        self.major: int | None = None  # the compressed axis
        self.shape: Shape = ()
        for axis in axes:
            if not axis.has_index:
                self.major = len(self.shape)
            self.shape += (axis.size,)
        self.nnz = nnz
        self.sorted_by = tuple(range(len(axes)) if nnz < 2 else sorted_by)
        self.is_distinct = nnz < 2 or (is_distinct if axes else False)
        self.n_unsorted = len(axes)
        self.indices: Array | None = None
        self._is_scanned = False

    @classmethod
    def of(
        cls,
        coords: Iterable[Array],
        shape: Shape,
        nnz: int,
        sorted_by: Iterable[int] = (),
        is_distinct: bool | None = None,
    ) -> "Pattern":
        return cls(map(make_axis, coords, shape), nnz, sorted_by, is_distinct)

    @classmethod
    def canonical(cls, coords: Iterable[Array], shape: Shape, nnz: int) -> "Pattern":
        """Return the pattern of coordinates in row-major order without repeats."""
        return cls.of(coords, shape, nnz, range(len(shape)), True).compressed()

    @classmethod
    def of_rows(
        cls, offsets: Array, columns: Iterable[Array], shape: Shape, is_canonical: bool = True
    ) -> "Pattern":
        """Return the pattern of private intp offsets for axis 0 and a column for each other."""
        axes = [Groups.from_offsets(offsets), *map(make_axis, columns, shape[1:])]
        sorted_by = range(len(shape) if is_canonical else 1)
        return cls(axes, axes[0].length, sorted_by, is_canonical or None)

    @classmethod
    def of_cells(cls, cells: Array, shape: Shape) -> "Pattern":
        """Return the pattern of strictly rising flat positions."""
        coords, _ = indexes.unflatten(Index(cells, (math.prod(shape),)), shape)
        return cls.canonical(coords, shape, len(cells))

    def column(self, axis: int) -> Array:
        """Return an axis's int32 or int64 coordinates. Those made from offsets are not kept."""
        groups = self.axes[axis]
        if groups.has_index:
            column: Array = groups.index.columns
            return column
        labels = np.arange(groups.size, dtype=index_dtype(groups.size))
        return compressing.repeat(labels, groups.layout()[0])

    @property
    def coords(self) -> tuple[Array, ...]:
        return tuple(map(self.column, range(len(self.axes))))

    def columns_besides(self, axis: int | None) -> list[Array]:
        return [self.column(a) for a in range(len(self.axes)) if a != axis]

    def offsets(self, axis: int) -> Array | None:
        """Return the offsets of the lines along an axis, if it is compressed or could well be."""
        groups = self.axes[axis]
        if axis == self.major or (
            self.major is None and suits_offsets(groups.size, self.nnz) and groups.is_sorted()
        ):
            return groups.layout()[0]
        return None

    def compressed(self) -> "Pattern":
        """Return a pattern that is sorted along axis 0 with that axis as offsets, if they suit."""
        offsets = self.offsets(0) if self.major is None and len(self.axes) > 1 else None
        if offsets is None:
            return self
        axes = Groups.from_offsets(offsets), *self.axes[1:]
        return Pattern(axes, self.nnz, self.sorted_by, self.is_distinct)

    @property
    def nbytes(self) -> int:
        stacked = 0 if self.indices is None else self.indices.nbytes
        return stacked + sum(axis.nbytes for axis in self.axes)

    def scan(self, changes: Array | None = None) -> tuple[bool, bool, bool]:
        """Tell whether the entries are in range, in row-major order, and so without repeats.

        `changes` receives a flag for each entry that is not where the one before it is.
        """
        if self.major == 0:
            offsets = self.axes[0].layout()[0]
            return lines.scan(offsets, self.columns_besides(0), self.shape[1:], self.nnz, changes)
        return lines.scan(None, self.coords, self.shape, self.nnz, changes)

    def learn_order(self) -> bool:
        """Scan the entries, note what that shows, and tell whether they are in range."""
        is_valid, is_sorted, is_distinct = self.scan()
        if is_sorted:
            self.is_distinct = is_distinct
            self.sorted_by = tuple(range(len(self.axes)))
        self._is_scanned = True
        return is_valid

    @property
    def is_known_sorted(self) -> bool:
        return self.sorted_by == tuple(range(len(self.axes)))

    def is_sorted(self) -> bool:
        """Tell whether the entries are in row-major order, reading them at most once."""
        if not (self._is_scanned or (self.is_known_sorted and self.is_distinct is not None)):
            if self.major == 0 or keys.looks_sorted(self.axes[0].index):
                self.learn_order()
            self._is_scanned = True
        return self.is_known_sorted

    def is_canonical(self) -> bool:
        return self.is_sorted() and bool(self.is_distinct)

    def is_sorted_along(self, axis: int) -> bool:
        if axis == 0 and not self.sorted_by:
            self.is_sorted()
        return self.sorted_by[:1] == (axis,)

    def equals(self, other: "Pattern") -> bool:
        return self is other or (
            (self.shape, self.nnz) == (other.shape, other.nnz)
            and all(map(np.array_equal, self.coords, other.coords))
        )

    def subset(self, columns: Iterable[Array], offsets: Array | None, nnz: int) -> "Pattern":
        """Return some of the entries in their order, given the parts of the axes in this form."""
        rest = iter(columns)
        axes = [make_axis(next(rest), axis.size) for axis in self.axes if axis.has_index]
        if offsets is not None and self.major is not None:
            axes.insert(self.major, Groups.from_offsets(offsets))
        return Pattern(axes, nnz, self.sorted_by, self.is_distinct or None)

    def select(self, keep: Array, values: Array) -> tuple["Pattern", Array]:
        """Return the entries that the contiguous `keep` flags, and their items of `values`."""
        values, *columns = moving.compress(keep, [values, *self.columns_besides(self.major)])
        offsets = None
        if self.major is not None:
            offsets = lines.kept_offsets(self.axes[self.major].layout()[0], keep)
            if offsets[-1] != len(values):
                raise RuntimeError("the mask changed while it was being applied")
        return self.subset(columns, offsets, len(values)), values

    def with_axis(self, axis: int, new: Groups, keeps_order: bool = True) -> "Pattern":
        """Return the entries with an axis renumbered, such that distinct indices stay so."""
        sorted_by = self.sorted_by
        if not keeps_order and axis in sorted_by:
            sorted_by = sorted_by[: sorted_by.index(axis)]
        return Pattern(replace_axes(self.axes, axis, 1, new), self.nnz, sorted_by, self.is_distinct)

    def project(self, axes: Iterable[int]) -> "Pattern":
        """Return the same entries with only these axes, in this order. No data moves."""
        axes = tuple(axes)
        if axes == tuple(range(len(self.axes))):
            return self
        sorted_by = []
        for axis in self.sorted_by:
            if axis in axes:
                sorted_by.append(axes.index(axis))
            elif self.shape[axis] > 1:
                break
        loses_nothing = all(n == 1 or axis in axes for axis, n in enumerate(self.shape))
        is_distinct = self.is_distinct if loses_nothing else None
        return Pattern([self.axes[axis] for axis in axes], self.nnz, sorted_by, is_distinct)

    def is_small(self) -> bool:
        """Tell whether an array with an item per cell costs about as much as the entries."""
        return math.prod([n or 1 for n in self.shape]) <= 2 * self.nnz + 64

    def by_cell(self) -> Groups:
        """Group the entries by every cell of the shape, which must have fewer than 2**63."""
        if len(self.axes) == 1:
            return self.axes[0]
        return Groups(indexes.cell_index(self.coords, self.shape, self.nnz))

    def sort(self, payload: Array | None = None) -> tuple["Pattern", Array | None]:
        """Return the entries in row-major order, and unless they were so already, their stable
        order or else `payload` in that order.
        """
        if self.is_sorted():
            return self, None
        ndim, n_unsorted, is_distinct = len(self.axes), self._first_sorted_axis(), self.is_distinct
        needs_only_rows = n_unsorted == 1 < ndim and suits_offsets(self.shape[0], self.nnz)
        if needs_only_rows and self.n_unsorted == 1:
            coords, moved = sorting.by_runs(self.coords, self.shape[0], payload)
            pattern = Pattern.of(coords, self.shape, self.nnz, range(ndim), is_distinct)
        elif needs_only_rows and ndim == 2 and max(self.shape) < 2**31:
            offsets, columns, moved = sorting.by_transposing(self.axes[0], self.axes[1], payload)
            axes = Groups.from_offsets(offsets), make_axis(columns, self.shape[1])
            pattern = Pattern(axes, self.nnz, range(ndim), is_distinct)
        else:
            coords, moved, found = sorting.by_keys(self.coords, self.shape, n_unsorted, payload)
            pattern = Pattern.of(coords, self.shape, self.nnz, range(ndim), found)
        pattern = pattern.compressed()
        self.is_distinct = pattern.is_canonical()
        return pattern, moved

    def _first_sorted_axis(self) -> int:
        """Return k such that a stable sort by the first k axes gives row-major order."""
        ndim = len(self.axes)
        for k in range(self.n_unsorted):
            if [axis for axis in self.sorted_by if axis >= k] == list(range(k, ndim)):
                return k
        return self.n_unsorted

    def by_used_cell(self) -> tuple["Pattern", Groups]:
        """Return the canonical pattern of the cells in use, and the entries grouped by them."""
        if self.is_small() and not self.is_sorted():
            groups = self.by_cell()
            is_used = count(groups) > 0
            (cells,) = moving.compress(is_used, [None])
            if len(cells) < len(is_used):
                slots = np.cumsum(is_used, dtype=index_dtype(len(is_used) + 1)) - 1
                groups = Groups(Index(moving.take(slots, groups.index), (len(cells),)), True)
            return Pattern.of_cells(cells, self.shape), groups
        pattern, order = self.sort()
        if pattern.is_distinct:
            return pattern.compressed(), Groups.from_offsets(np.arange(self.nnz + 1), order)
        is_first = np.ones(self.nnz + 1, bool)
        pattern.scan(is_first)
        (offsets,) = moving.compress(is_first, [None])
        merged, _ = pattern.select(is_first[:-1], is_first[:-1])
        merged.is_distinct = True
        return merged.compressed(), Groups.from_offsets(offsets, order)


def replace_axes(items: Sequence[Item], axis: int, n_axes: int, new: Item) -> tuple[Item, ...]:
    """Return `items` with `n_axes` of them, from `axis` on, replaced by one."""
    return (*items[:axis], new, *items[axis + n_axes :])
