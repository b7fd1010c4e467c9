"""Combine rows with the slices of an n-D array that an index names."""

import numpy as np

from sparsekit._engine cimport layout, plan
from sparsekit._engine.groups cimport Groups, new_groups
from sparsekit._engine.moving cimport flat_view, has_plain_items, put
from sparsekit._engine.plan cimport BLANK, TARGET
from sparsekit._engine.reducing cimport Call, new_call

from sparsekit._core.dtypes import native
from sparsekit._engine import indexes, moving
from sparsekit._engine.reductions import SUM

cnp.import_array()


cpdef sums(tuple shape, cnp.dtype dtype, Index index, cnp.ndarray rows):
    """Return a new array with the sums of `rows`, a table with one row per key."""
    cdef Groups groups = new_groups(index, False)
    cdef Call call = new_call(SUM, rows, None, None)
    dtype = dtype if cnp.PyArray_ISNBO(dtype.byteorder) else native(dtype)
    out = call.allocate(shape, dtype, groups)
    if call.start == BLANK and plan.are_zeros_lazy(cnp.PyArray_NBYTES(out)):
        # A page that is read before it is written faults twice.
        zeros = np.broadcast_to(np.zeros((), out.descr), index.view.length)
        put(call.out.reshape(index.view.size, -1)[:, 0], index, zeros, True)
    call.run(groups)
    return out


cpdef merge(cnp.ndarray target, reduction, Index index, cnp.ndarray rows):
    """Combine `rows` with `target` in place, at a cost that follows `rows`, or change nothing."""
    cdef tuple view = flat_view(target, index) if cnp.PyArray_ISBEHAVED(target) else None
    if view and (has_plain_items(view[0]) or not cnp.PyArray_ISCOMPLEX(target)):
        merge_table(view[0], reduction, new_groups(view[1], False), rows)
    elif not cnp.PyArray_SIZE(target):
        indexes.check(index)
    else:
        # Work on a clean copy of the slices that are hit.
        cells, groups = new_groups(index, False).used()
        where = moving.locate(cells, index.limits)
        slices = np.ascontiguousarray(target[None][where], native(target.descr))
        merge_table(layout.as_table(slices), reduction, groups, rows)
        # NumPy crashes if it cannot allocate a buffer to cast in.
        target[None][where] = slices.astype(target.descr, copy=False)


cdef merge_table(cnp.ndarray table, reduction, Groups groups, cnp.ndarray rows):
    cdef Call call = new_call(reduction, layout.like_table(rows, table, groups.length), None, None)
    call.out, call.start = table, TARGET
    call.run(groups)
