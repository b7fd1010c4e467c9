"""Where a sparse tensor's entries are, and what is known about their order.

Each axis is a `Groups`. One may be *compressed*: the entries are sorted along it, and it holds
only the offsets of its lines, as CSR does for rows. The others hold a column of coordinates.

Offsets are private. Columns may be a SciPy matrix's own, or be made from those, so nothing that
is known about their range or order may be trusted with memory.

Sums may round otherwise along a compressed axis. So whether a result has one must follow from the
operands' forms and coordinates, never from what happens to be known about them.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT32_MAX

import math

import numpy as np

from sparsekit._engine.groups cimport Groups, new_groups
from sparsekit._engine.indexes cimport flatten
from sparsekit._engine.moving cimport has_plain_items
from sparsekit._kernels.access.index cimport Index, new_index
from sparsekit._kernels.order.keys cimport looks_sorted
from sparsekit._kernels.runtime.common cimport intp
from sparsekit._kernels.runtime.scratch cimport new_vector

from sparsekit._core.dtypes import INT32, INT64, index_dtype
from sparsekit._core.errors import raise_bad_index
from sparsekit._engine import indexes, moving
from sparsekit._engine.reducing import count
from sparsekit._kernels.move import compressing
from sparsekit._kernels.runtime.scratch import empty
from sparsekit._kernels.sparse import lines, lookups
from sparsekit._tensor import sorting

cnp.import_array()

cdef enum:
    UNKNOWN = -1
    MIN_RUN = 4  # entries per row, from which copying whole runs beats moving each entry


cpdef Groups make_axis(cnp.ndarray coordinates, intp length):
    """Wrap one axis's valid coordinates. They are also that axis's segment ids."""
    dtype = INT32 if length <= INT32_MAX else INT64
    if coordinates.descr is not dtype or not cnp.PyArray_ISCARRAY_RO(coordinates):
        coordinates = coordinates.astype(dtype, "C")
    return new_groups(new_index(coordinates, (length,), False, None), True)


cpdef bint suits_offsets(intp length, intp nnz) noexcept:
    """Tell whether a sorted axis takes no more memory as offsets than as coordinates."""
    return 0 < length <= nnz // 2


def replace_axes(items, axis, n_axes, new):
    """Return `items` with `n_axes` of them, from `axis` on, replaced by one."""
    return (*items[:axis], new, *items[axis + n_axes :])


cdef tuple IN_ORDER = tuple([tuple(range(ndim)) for ndim in range(65)])


cdef tuple in_order(intp ndim):
    return IN_ORDER[ndim] if ndim < len(IN_ORDER) else tuple(range(ndim))


cdef Pattern new_pattern(tuple axes, intp nnz, tuple sorted_by, int distinct):
    cdef Pattern pattern = Pattern.__new__(Pattern)
    pattern.set_up(axes, nnz, sorted_by, distinct)
    return pattern


cdef tuple make_axes(coords, shape):
    return tuple([make_axis(column, length) for column, length in zip(coords, shape)])


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Pattern:
    """Coordinates that tensors share, with all that they cache.

    The entries are known to be in lexicographic order of the axes in `sorted_by`, which may be
    none. `is_distinct` is None until it is known whether any coordinates repeat. A stable sort by
    the first `n_unsorted` axes is known to give row-major order. `major` is the compressed axis.
    What is learnt later is held in C, where threads may race to write the same thing.
    """

    cdef readonly tuple axes, shape
    cdef readonly intp nnz
    cdef readonly object major
    cdef public intp n_unsorted
    cdef readonly bint is_known_sorted
    cdef tuple given_order
    cdef int distinct
    cdef bint is_scanned
    cdef object stacked

    def __init__(self, axes, intp nnz, sorted_by=(), is_distinct=None):
        distinct = UNKNOWN if is_distinct is None else bool(is_distinct)
        self.set_up(tuple(axes), nnz, tuple(sorted_by), distinct)

    cdef int set_up(self, tuple axes, intp nnz, tuple sorted_by, int distinct) except -1:
        cdef Groups groups
        cdef intp axis
        self.axes, self.nnz, self.n_unsorted = axes, nnz, len(axes)
        self.shape = tuple([groups.size for groups in axes])
        for axis in range(len(axes)):
            if not (<Groups>axes[axis]).has_index:
                self.major = axis
        self.given_order = sorted_by
        self.is_known_sorted = nnz < 2 or sorted_by == in_order(len(axes))
        self.distinct = True if nnz < 2 else distinct if axes else False
        return 0

    @staticmethod
    def of(coords, shape, nnz, sorted_by=(), is_distinct=None):
        return Pattern(make_axes(coords, shape), nnz, sorted_by, is_distinct)

    @staticmethod
    def of_points(cnp.ndarray points not None, tuple shape, str name):
        """Return the pattern of a checked copy of a caller's array with a row per entry."""
        cdef tuple origin = (name, points, shape, False)
        cdef list axes = []
        for axis, length in enumerate(shape):
            column = flatten(new_index(points[:, axis], (length,), False, origin))
            axes.append(make_axis(column, length))
        return new_pattern(tuple(axes), len(points), (), UNKNOWN)

    @staticmethod
    def canonical(coords, shape, intp nnz):
        """Return the pattern of coordinates in row-major order without repeats."""
        return new_pattern(make_axes(coords, shape), nnz, in_order(len(shape)), True).compressed()

    @staticmethod
    def of_rows(offsets, columns, shape, bint is_canonical=True):
        """Return the pattern of private intp offsets for axis 0 and a column for each other."""
        rows = Groups.from_offsets(offsets)
        axes = (rows, *make_axes(columns, shape[1:]))
        if is_canonical:
            return new_pattern(axes, rows.length, in_order(len(shape)), True)
        return new_pattern(axes, rows.length, (0,), UNKNOWN)

    @staticmethod
    def of_cells(cells, shape):
        """Return the pattern of strictly rising flat positions."""
        coords, _ = indexes.unflatten(Index(cells, (math.prod(shape),)), shape)
        return Pattern.canonical(coords, shape, len(cells))

    cpdef cnp.ndarray column(self, intp axis):
        """Return an axis's int32 or int64 coordinates. Those made from offsets are not kept."""
        cdef Groups groups = self.axes[axis]
        if groups.has_index:
            return groups.ids().columns
        labels = np.arange(groups.size, dtype=index_dtype(groups.size))
        return compressing.repeat(labels, groups.layout()[0])

    cpdef list columns_besides(self, axis):
        cdef intp a, skipped = -1 if axis is None else axis
        return [self.column(a) for a in range(len(self.axes)) if a != skipped]

    @property
    def coords(self):
        return tuple(self.columns_besides(None))

    @property
    def indices(self):
        """The coordinates as a row per entry, which are kept."""
        cdef intp axis
        with cython.critical_section(self):
            if self.stacked is not None:
                return self.stacked
        indices = empty((self.nnz, len(self.axes)), INT64)
        for axis in range(len(self.axes)):
            indices[:, axis] = self.column(axis)
        with cython.critical_section(self):
            if self.stacked is None:
                self.stacked = indices
        return self.stacked

    @property
    def nbytes(self):
        return sum([part.nbytes for part in (*self.axes, self.stacked) if part is not None])

    cpdef offsets(self, intp axis):
        """Return the offsets of the lines along an axis, if it is compressed or could well be."""
        cdef Groups groups = self.axes[axis]
        if not groups.has_index or (
            self.major is None and suits_offsets(groups.size, self.nnz) and groups.is_sorted()
        ):
            return groups.layout()[0]
        return None

    cpdef Pattern compressed(self):
        """Return a pattern that is sorted along axis 0 with that axis as offsets, if they suit."""
        offsets = self.offsets(0) if self.major is None and len(self.axes) > 1 else None
        if offsets is None:
            return self
        axes = (Groups.from_offsets(offsets),) + self.axes[1:]
        return new_pattern(axes, self.nnz, self.sorted_by, self.distinct)

    @property
    def sorted_by(self):
        return in_order(len(self.axes)) if self.is_known_sorted else self.given_order

    @property
    def is_distinct(self):
        return None if self.distinct == UNKNOWN else self.distinct != 0

    @is_distinct.setter
    def is_distinct(self, bint value):
        self.distinct = value

    cpdef tuple scan(self, changes=None):
        """Tell whether the entries are in range, in row-major order, and so without repeats.

        `changes` receives a flag for each entry that is not where the one before it is.
        """
        offsets, skipped = (self.offsets(0), 0) if self.major == 0 else (None, None)
        limits = self.shape if skipped is None else self.shape[1:]
        return lines.scan(offsets, self.columns_besides(skipped), limits, self.nnz, changes)

    cpdef bint learn_order(self) except -1:
        """Scan the entries, note what that shows, and tell whether they are in range."""
        is_valid, is_sorted, is_distinct = self.scan()
        with cython.critical_section(self):
            if is_sorted:
                self.distinct, self.is_known_sorted = is_distinct, True
            self.is_scanned = True
        return is_valid

    cpdef bint is_sorted(self) except -1:
        """Tell whether the entries are in row-major order, reading them at most once."""
        with cython.critical_section(self):
            if self.is_scanned or (self.is_known_sorted and self.distinct != UNKNOWN):
                return self.is_known_sorted
        if self.major == 0 or looks_sorted((<Groups>self.axes[0]).ids()):
            self.learn_order()
        self.is_scanned = True
        return self.is_known_sorted

    cpdef bint is_canonical(self) except -1:
        return self.is_sorted() and self.distinct == 1

    def is_sorted_along(self, axis):
        if axis == 0 and not self.sorted_by:
            self.is_sorted()
        return self.sorted_by[:1] == (axis,)

    def equals(self, Pattern other not None):
        return self is other or (
            (self.shape, self.nnz) == (other.shape, other.nnz)
            and all(map(np.array_equal, self.coords, other.coords))
        )

    cpdef Pattern subset(self, list columns, offsets, intp nnz):
        """Return some of the entries in their order, given the parts of the axes in this form."""
        cdef Groups groups
        cdef list axes = []
        cdef intp n_used = 0
        for groups in self.axes:
            if groups.has_index:
                axes.append(make_axis(columns[n_used], groups.size))
                n_used += 1
            else:
                axes.append(Groups.from_offsets(offsets))
        return new_pattern(tuple(axes), nnz, self.sorted_by, 1 if self.distinct == 1 else UNKNOWN)

    cpdef tuple select(self, keep, values):
        """Return the entries that the contiguous `keep` flags, and their items of `values`."""
        cdef list columns = self.columns_besides(self.major)
        columns.append(values)
        if values is None or has_plain_items(values):
            columns = compressing.compress(keep, tuple(columns))
        else:
            columns = moving.compress(keep, columns)
        values, offsets = columns.pop(), None
        if self.major is not None:
            offsets = lines.kept_offsets(self.offsets(self.major), keep)
            if offsets[-1] != len(values):
                raise RuntimeError("the mask changed while it was being applied")
        return self.subset(columns, offsets, len(values)), values

    def select_indices(self, intp axis, is_wanted, values):
        """Like `select`, with a flag for each index along an axis."""
        keep = new_vector(self.nnz, cnp.NPY_BOOL)
        if lookups.look_up(is_wanted, self.column(axis), keep):
            raise_bad_index()
        return self.select(keep, values)

    def merge_runs(self, values=None):
        """For sorted entries, return the canonical pattern, a flag for the first entry of each of
        its cells and for the end, and those entries' items of `values`, or else their positions.
        """
        is_first = new_vector(self.nnz + 1, cnp.NPY_BOOL)
        is_first[self.nnz] = True
        self.scan(is_first)
        cdef Pattern merged
        merged, firsts = self.select(is_first[: self.nnz], values)
        merged.distinct = True
        return merged.compressed(), is_first, firsts

    def with_axis(self, intp axis, Groups new not None, bint keeps_order=True):
        """Return the entries with an axis renumbered, such that distinct indices stay so."""
        sorted_by = self.sorted_by
        if not keeps_order and axis in sorted_by:
            sorted_by = sorted_by[: sorted_by.index(axis)]
        axes = self.axes[:axis] + (new,) + self.axes[axis + 1 :]
        return new_pattern(axes, self.nnz, sorted_by, self.distinct)

    def project(self, axes):
        """Return the same entries with only these axes, in this order. No data moves."""
        cdef tuple kept = tuple(axes)
        cdef list sorted_by = []
        cdef int distinct = self.distinct
        if kept == in_order(len(self.axes)):
            return self
        for axis in self.sorted_by:
            if axis in kept:
                sorted_by.append(kept.index(axis))
            elif self.shape[axis] > 1:
                break
        for axis, length in enumerate(self.shape):
            if length != 1 and axis not in kept:
                distinct = UNKNOWN
        axes = tuple([self.axes[axis] for axis in kept])
        return new_pattern(axes, self.nnz, tuple(sorted_by), distinct)

    cpdef bint is_small(self) except -1:
        """Tell whether an array with an item per cell costs about as much as the entries."""
        return math.prod([n or 1 for n in self.shape]) <= 2 * self.nnz + 64

    cpdef Groups by_cell(self):
        """Group the entries by every cell of the shape, which must have fewer than 2**63."""
        if len(self.axes) == 1:
            return self.axes[0]
        return new_groups(indexes.cell_index(self.coords, self.shape, self.nnz), False)

    cpdef tuple sort(self, payload=None):
        """Return the entries in row-major order, and unless they were so already, their stable
        order or else `payload` in that order.
        """
        if self.is_sorted():
            return self, None
        cdef intp ndim = len(self.axes), n_unsorted = self.first_sorted_axis()
        cdef int distinct = self.distinct
        cdef bint by_rows = n_unsorted == 1 < ndim and suits_offsets(self.shape[0], self.nnz)
        if by_rows and self.n_unsorted == 1 and self.nnz >= MIN_RUN * self.shape[0]:
            coords, moved = sorting.by_runs(self.coords, self.shape[0], payload)
            axes = make_axes(coords, self.shape)
        elif by_rows and ndim == 2 and max(self.shape) <= INT32_MAX:
            offsets, columns, moved = sorting.by_transposing(self.axes[0], self.axes[1], payload)
            axes = Groups.from_offsets(offsets), make_axis(columns, self.shape[1])
        else:
            coords, moved, found = sorting.by_keys(self.coords, self.shape, n_unsorted, payload)
            axes, distinct = make_axes(coords, self.shape), UNKNOWN if found is None else found
        cdef Pattern pattern = new_pattern(axes, self.nnz, in_order(ndim), distinct).compressed()
        self.distinct = pattern.is_canonical()
        return pattern, moved

    cdef intp first_sorted_axis(self) except -1:
        """Return k such that a stable sort by the first k axes gives row-major order."""
        cdef intp k
        for k in range(self.n_unsorted if self.given_order else 0):
            later = tuple([axis for axis in self.given_order if axis >= k])
            if later == in_order(len(self.axes))[k:]:
                return k
        return self.n_unsorted

    def by_used_cell(self):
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
        merged, _, starts = pattern.merge_runs()
        return merged, Groups.from_offsets(np.append(starts, self.nnz), order)
