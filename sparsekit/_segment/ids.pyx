"""Read segment ids."""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX

from sparsekit._core.arguments cimport as_axis, as_integer_array, as_length, drops
from sparsekit._engine.groups cimport new_groups
from sparsekit._engine.indexes cimport flatten, id_index
from sparsekit._engine.layout cimport shape_of
from sparsekit._kernels.access.index cimport new_index
from sparsekit._kernels.order.keys cimport largest

cnp.import_array()


cdef class CheckedIds:
    """The base of `Segments`: private groups, and the shape of their ids."""


def keep(Groups groups not None):
    """Return groups that hold a checked copy of their ids."""
    if groups.is_kept:
        return groups
    ids = flatten(groups.ids())
    has_dropped = groups.may_drop() and ids.min(initial=0) < 0
    return new_groups(new_index(ids, (groups.size,), has_dropped, None), True)


cpdef tuple read_ids(segment_ids, num_segments, mode, str name="segment_ids"):
    """Return the groups that the usual three arguments describe, and the shape of the ids."""
    cdef bint drop = drops(mode)
    cdef CheckedIds checked
    size = None if num_segments is None else as_length(num_segments, "num_segments")
    if isinstance(segment_ids, CheckedIds):
        checked = segment_ids
        if size is not None and size != checked._groups.size:
            raise ValueError(
                f"{name} is a Segments whose num_segments is {checked._groups.size}; "
                f"expected {size}"
            )
        return checked._groups, checked._shape
    cdef cnp.ndarray ids = as_integer_array(segment_ids, name)
    cdef int ndim = cnp.PyArray_NDIM(ids)
    if ndim == 0:
        raise ValueError(f"{name} is the scalar {ids}; expected an array with an id per row")
    if size is None:
        size = min(largest(ids if ndim == 1 else ids.reshape(-1)), INT64_MAX - 1) + 1
    return new_groups(id_index(ids, size, name, drop), False), shape_of(ids, 0, ndim)


def covered_axis(tuple shape, tuple ids_shape, axis):
    """Return `axis` counted from 0, once the ids are known to fit the data there."""
    if not shape:
        raise ValueError("data is a scalar; expected an array with a row for each segment id")
    axis = as_axis(axis, len(shape))
    if shape[axis : axis + len(ids_shape)] != ids_shape:
        raise ValueError(
            f"segment_ids has shape {ids_shape}; expected {shape[axis : axis + len(ids_shape)]}, "
            f"to match data of shape {shape} from axis {axis} on"
        )
    return axis
