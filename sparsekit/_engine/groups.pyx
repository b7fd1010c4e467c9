"""Which segment each entry is in, in whichever form a kernel needs."""

cimport cython

import numpy as np

from sparsekit._engine cimport plan
from sparsekit._kernels.access.index cimport new_index
from sparsekit._kernels.order.keys cimport looks_sorted, offsets_if_sorted, relabel

from sparsekit._core.dtypes import index_dtype
from sparsekit._core.errors import raise_bad_index
from sparsekit._engine import indexes
from sparsekit._kernels.move import compressing, copying


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Groups:
    """An index of segment ids, or offsets and an order. Each form is made from the other on demand.

    `is_kept` says that the ids are private and will be used again, so that grouping them pays.
    `has_index` tells which form was given, and never changes, since strategies depend on it.
    Threads may race to fill in a form; they compute the same one, and the first to finish keeps it.
    """

    def __init__(self, Index index not None, bint is_kept=False):
        start(self, index, is_kept)

    @staticmethod
    def from_offsets(offsets, order=None):
        """Make groups from private, valid offsets into the entries, or into `order`."""
        cdef Groups groups = Groups.__new__(Groups)
        groups._layout, groups.is_kept = (offsets, order), True
        groups.length, groups.size = offsets[-1], len(offsets) - 1
        return groups

    cdef bint may_drop(self) except -1:
        if self._index is not None:
            return self._index.view.drop
        return self._layout[0][-1] < self.length

    @property
    def drops(self):
        """Whether some entries may be in no segment."""
        return self.may_drop()

    cdef Index ids(self):
        cdef Index index = self._index
        if index is not None:
            return index
        offsets, order = self._layout
        ids = compressing.repeat(np.arange(self.size, dtype=index_dtype(self.size)), offsets)
        if order is not None:
            ids, ids_in_order = np.full(self.length, -1, ids.dtype), ids
            copying.put(ids, Index(order, (self.length,)), ids_in_order, is_distinct=True)
        index = new_index(ids, (self.size,), offsets[-1] < self.length, None)
        index.is_kept = True
        with cython.critical_section(self):
            if self._index is None:
                self._index = index
        return self._index

    @property
    def index(self):
        return self.ids()

    @property
    def nbytes(self):
        """The size of all the forms that have been made so far."""
        arrays = [*(self._layout or ()), None if self._index is None else self._index.columns]
        if self._permuted is not None:
            arrays.append(self._permuted[1].columns)
        return sum([array.nbytes for array in arrays if array is not None])

    cpdef bint is_sorted(self) except -1:
        """Tell whether the entries are in segment order, and if so find their offsets."""
        if self._layout is None and self._may_be_sorted:
            offsets = offsets_if_sorted(self._index) if looks_sorted(self._index) else None
            if offsets is None:
                self._may_be_sorted = False
            else:
                keep_layout(self, (offsets, None))
        return self._layout is not None and self._layout[1] is None

    cpdef tuple layout(self):
        """Return each segment's offset, and the entries' stable order unless they are sorted."""
        if not self.is_sorted() and self._layout is None:
            keep_layout(self, indexes.group(self._index))
        return self._layout

    cdef Index permuted(self, Index rows):
        """Return an index of row numbers in the order of `layout`. One that is kept stays so."""
        with cython.critical_section(self):
            known = self._permuted
        if known is None or known[0] is not rows:
            known = rows, Index(indexes.permute(rows.columns, self.layout()[1]), rows.limits)
            if self.is_kept and rows.is_kept:
                with cython.critical_section(self):
                    self._permuted = known
        return known[1]

    def known_counts(self):
        if self._layout is None:
            return None
        offsets = self._layout[0]
        return offsets[1:] - offsets[:-1]

    def check(self):
        if not self.is_kept:
            indexes.check(self._index)

    cpdef tuple used(self, bint in_order=False):
        """Return the ids that occur, and groups for those alone, at a cost free of `size`."""
        cdef Groups groups
        if plan.is_worth_hashing(self.length) and not in_order:
            distinct, labels = relabel(self.ids()) or raise_bad_index(self._index)
            return distinct, new_groups(labels, False)
        ids, order = indexes.sort(self.ids())
        offsets, (distinct,) = indexes.runs(Index(ids, (self.size,)), ids)
        groups = Groups.from_offsets(offsets, order)
        groups.length = self.length
        return distinct, groups


cdef inline void start(Groups groups, Index index, bint is_kept):
    groups._index, groups.is_kept = index, is_kept
    groups._may_be_sorted = groups.has_index = True
    groups.length, groups.size = index.view.length, index.view.size
    index.is_kept |= is_kept


cdef void keep_layout(Groups groups, tuple layout):
    with cython.critical_section(groups):
        if groups._layout is None:
            groups._layout = layout


cdef Groups new_groups(Index index, bint is_kept):
    cdef Groups groups = Groups.__new__(Groups)
    start(groups, index, is_kept)
    return groups
