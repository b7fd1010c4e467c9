"""Combine rows with the slices of an n-D array that an index names."""

import math

import numpy as np

from sparsekit._core.dtypes import native
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, layout, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce_into
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import copying

_SPARSE_FILL = 16  # cells per row beyond which writing only the cells that are hit is cheaper
_LAZY_BYTES = 2**25  # from here on, zeros cost nothing until they are touched


def allocate_sums(shape: Shape, dtype: DType) -> Array:
    """Return the array for `sum_into`."""
    is_large = math.prod(shape) * dtype.itemsize >= _LAZY_BYTES
    return allocate(shape, native(dtype), np.zeros if is_large else np.empty)


def sum_into(out: Array, index: Index, rows: Array) -> None:
    """Fill `out` with the sums of `rows`, a table with one row per key."""
    table = out.reshape(index.size, *rows.shape[1:])
    is_sparse = index.size > _SPARSE_FILL * len(index)
    if is_sparse and out.nbytes < _LAZY_BYTES:
        copying.clear(out)
    elif is_sparse:  # a page that is read before it is written faults twice
        firsts = table.reshape(index.size, -1)[:, 0]
        zeros = np.broadcast_to(np.zeros((), out.dtype), len(index))
        moving.put(firsts, index, zeros, is_distinct=True)
    reduce_into(table, "sum", rows, Groups(index), merge=is_sparse)


def merge(target: Array, reduction: object, index: Index, rows: Array) -> None:
    """Combine `rows` with `target` in place, at a cost that follows `rows`, or change nothing."""
    view = moving.flat_view(target, index)
    is_writable = view and target.dtype.isnative and target.flags.aligned
    if view and is_writable and (target.dtype.kind != "c" or moving.has_plain_items(view[0])):
        table, index = view
        if rows.ndim != table.ndim:
            rows = rows.reshape(len(index), *table.shape[1:])
        reduce_into(table, reduction, rows, Groups(index), merge=True)
    elif not target.size:
        indexes.check(index)
    else:
        # Work on a clean copy of the slices that are hit.
        cells, groups = Groups(index).used()
        where = moving.locate(cells, index.limits)
        slices = np.ascontiguousarray(target[None][where], native(target.dtype))
        table = layout.as_table(slices)
        reduce_into(
            table, reduction, rows.reshape(len(index), *table.shape[1:]), groups, merge=True
        )
        target[None][where] = slices
