"""Which segment each entry is in, in whichever form a kernel needs."""

import numpy as np

from sparsekit._core.dtypes import index_dtype
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array
from sparsekit._engine import indexes
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import compressing, copying
from sparsekit._kernels.order import keys

_MAX_HASHED = 2**15


class Groups:
    """An index of segment ids, or offsets and an order. Each form is made from the other on demand.

    `is_kept` says that the ids are private and will be used again, so that grouping them pays.
    `has_index` tells which form was given, and never changes, since strategies depend on it.
    Threads may race to fill in a form; they compute the same one.
    """

    __slots__ = ("_index", "_layout", "_may_be_sorted", "has_index", "is_kept", "length", "size")

    def __init__(self, index: Index, is_kept: bool = False) -> None:
        self._index: Index | None = index
        self._layout: tuple[Array, Array | None] | None = None
        self._may_be_sorted = True
        self.has_index = True
        self.is_kept = is_kept
        self.length = len(index)
        self.size = index.size

    @classmethod
    def from_offsets(cls, offsets: Array, order: Array | None = None) -> "Groups":
        """Make groups from private, valid offsets into the entries, or into `order`."""
        groups = cls.__new__(cls)
        groups._index, groups._layout = None, (offsets, order)
        groups._may_be_sorted, groups.has_index, groups.is_kept = False, False, True
        groups.length, groups.size = int(offsets[-1]), len(offsets) - 1
        return groups

    @property
    def drops(self) -> bool:
        """Whether some entries may be in no segment."""
        return self._index.drop if self._index is not None else self.layout()[0][-1] < self.length

    @property
    def index(self) -> Index:
        if self._index is None:
            offsets, order = self.layout()
            ids = compressing.repeat(np.arange(self.size, dtype=index_dtype(self.size)), offsets)
            if order is not None:
                ids, ids_in_order = np.full(self.length, -1, ids.dtype), ids
                copying.put(ids, Index(order, (self.length,)), ids_in_order, is_distinct=True)
            self._index = Index(ids, (self.size,), int(offsets[-1]) < self.length)
        return self._index

    def is_sorted(self) -> bool:
        """Tell whether the entries are in segment order, and if so find their offsets."""
        if self._layout is None and self._may_be_sorted:
            offsets = keys.offsets_if_sorted(self.index) if keys.looks_sorted(self.index) else None
            if offsets is None:
                self._may_be_sorted = False
            else:
                self._layout = (offsets, None)
        return self._layout is not None and self._layout[1] is None

    def layout(self) -> tuple[Array, Array | None]:
        """Return each segment's offset, and the entries' stable order unless they are sorted."""
        self.is_sorted()
        if self._layout is None:
            self._layout = indexes.group(self.index)
        return self._layout

    def known_counts(self) -> Array | None:
        if self._layout is None:
            return None
        offsets = self._layout[0]
        return offsets[1:] - offsets[:-1]

    def check(self) -> None:
        if not self.is_kept:
            indexes.check(self.index)

    def used(self, in_order: bool = False) -> tuple[Array, "Groups"]:
        """Return the ids that occur, and groups for those alone, at a cost free of `size`."""
        if self.length <= _MAX_HASHED and not in_order:
            distinct, labels = keys.relabel(self.index) or raise_bad_index(self.index)
            return distinct, Groups(labels)
        ids, order = indexes.sort(self.index)
        offsets, (distinct,) = indexes.runs(Index(ids, (self.size,)), ids)
        groups = Groups.from_offsets(offsets, order)
        groups.length = self.length
        return distinct, groups
