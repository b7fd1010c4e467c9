"""Combine rows with the slices of an n-D array that an index names."""

import numpy as np

from sparsekit._core.dtypes import native
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, layout, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce_into
from sparsekit._kernels.index import Index

_SPARSE_FILL = 16  # cells per row beyond which writing only the cells that are hit is cheaper


def allocate_sums(shape: Shape, dtype: DType) -> Array:
    """Return the array for `sum_into_zeros`. Large zeros cost nothing until they are touched."""
    return allocate(shape, native(dtype), np.zeros)


def sum_into_zeros(out: Array, index: Index, rows: Array) -> None:
    """Sum `rows`, a table with one row per key, into the fresh array `out`."""
    table = out.reshape(index.size, *rows.shape[1:])
    reduce_into(table, "sum", rows, Groups(index), merge=index.size > _SPARSE_FILL * len(index))


def merge(target: Array, reduction: str, index: Index, rows: Array) -> None:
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
