"""Make, check, flatten and sort indexes."""

cimport cython
from libc.stdint cimport INT32_MAX

import math

import numpy as np

from sparsekit._engine cimport plan
from sparsekit._kernels.access.claims cimport UNSORTED
from sparsekit._kernels.access.index cimport new_index
from sparsekit._kernels.order.keys cimport FALLS, convert, scan
from sparsekit._kernels.runtime.common cimport BAD_INDEX
from sparsekit._kernels.runtime.scratch cimport new_vector

from sparsekit._core.arguments import MAX_LENGTH
from sparsekit._core.dtypes import index_dtype
from sparsekit._core.errors import raise_bad_index
from sparsekit._kernels.move import compressing, copying
from sparsekit._kernels.order import keys, sorting
from sparsekit._kernels.order.partition import Partition
from sparsekit._kernels.runtime.scratch import empty

cnp.import_array()


cpdef Index id_index(cnp.ndarray ids, limit, str name, bint drop=False, bint has_mode=True):
    """Return an index over a caller's ids, of any shape, that can name a bad one."""
    flat = ids if cnp.PyArray_NDIM(ids) == 1 else ids.reshape(-1)
    return new_index(flat, (limit,), drop, (name, ids, limit, has_mode))


def cell_index(coords, shape, length, drop=False):
    """Return an index over `length` coordinates in a shape of fewer than 2**63 cells."""
    return Index(tuple(coords) or np.empty((length, 0), np.int64), shape, drop)


def check(Index index not None):
    """Raise if a key is bad, and return the status that tells the keys' order."""
    status = scan(index)
    if status & BAD_INDEX:
        raise_bad_index(index)
    return status


cdef Index empty_index(Index like, cnp.ndarray out):
    if out is None:
        out = new_vector(
            like.view.length, cnp.NPY_INT32 if like.view.size <= INT32_MAX else cnp.NPY_INT64
        )
    return new_index(out, (like.view.size,), like.view.drop, None)


cdef int write_keys(Index index, Index out) except -1:
    cdef int status = convert(index, out)
    if status & BAD_INDEX:
        raise_bad_index(index)
    return status


cpdef cnp.ndarray flatten(Index index, cnp.ndarray out=None):
    """Return a checked copy of the keys, with -1 for dropped ones."""
    cdef Index copy = empty_index(index, out)
    write_keys(index, copy)
    return copy.columns


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Owned:
    """Flat keys that are checked and private, with what `Owners` may know of them."""


cdef Owned secured(Index index):
    cdef Owned owned = Owned.__new__(Owned)
    owned.index = empty_index(index, None)
    owned.shift = UNSORTED if write_keys(index, owned.index) & FALLS else 0
    return owned


cdef cnp.ndarray own_rows(Owned owned, cnp.ndarray rows, intp row_bytes):
    """Put unsorted keys in buckets if many threads are to share them. Return the rows to go by."""
    cdef Index index = owned.index
    if owned.shift != UNSORTED or not plan.spreads_owners(index.view.length, row_bytes):
        return rows
    cdef bint carries = cnp.PyArray_NDIM(rows) == 1 and can_carry(rows)
    partition = split(index, rows if carries else None, index.view.length)
    ids, moved = sorting.sort(partition, partition.shift)
    owned.index, owned.shift = Index(ids, index.limits), partition.shift
    if carries:
        return moved
    owned.order = Index(moved, (index.view.length,))
    return rows


def unflatten(index, shape):
    """Return the coordinates in `shape` of valid keys, and the status that tells their order."""
    coords = tuple([empty(len(index), index_dtype(n)) for n in shape])
    return coords, convert(index, cell_index(coords, shape, len(index))) if len(index) else 0


def split(index, payload, n_buckets):
    partition = Partition(index, payload, n_buckets)
    if partition.status:
        raise_bad_index(index)
    return partition


def can_carry(payload):
    """Tell whether `group` and `sort` can move these items along with their keys."""
    if payload is None or payload.dtype.hasobject:
        return False
    return payload.itemsize in (4, 8) and payload.strides == (payload.itemsize,)


def group(index, payload=None):
    """Return the offsets of all possible keys, and the payload or positions in key order."""
    n_buckets = plan.count_sorting_buckets(max(len(index), index.size))
    return sorting.group(split(index, payload, n_buckets))


def sort(index, payload=None, sorted_bits=0):
    """Return the sorted keys, and the payload or positions in their stable order."""
    n_buckets = plan.count_sorting_buckets(len(index))
    return sorting.sort(split(index, payload, n_buckets), sorted_bits)


def runs(index, *columns):
    """Return the offsets of the runs of equal keys, and each column's item at every run."""
    starts = empty(len(index) + 1, bool)
    keys.mark_changes(index, starts)
    starts[-1] = True
    (offsets,) = compressing.compress(starts, (None,))
    return offsets, compressing.compress(starts[:-1], columns)


def permute(array, order):
    """Return `array[order]` for plain items or contiguous rows, and a valid order."""
    out = empty((len(order), *array.shape[1:]), array.dtype)
    copying.take(array, Index(order, (len(array),)), out)
    return out


def fits_one_key(shape):
    return math.prod([n or 1 for n in shape]) <= MAX_LENGTH


def checked_offsets(given, name):
    """Return a private copy of CSR-style offsets, which kernels may then trust."""
    if given.ndim != 1 or not len(given):
        raise ValueError(f"{name} has shape {given.shape}; expected one axis, starting with 0")
    offsets = given.astype(np.intp)
    if offsets[0]:
        raise ValueError(f"{name}[0] is {given[0]}; expected 0")
    if (falls := offsets[1:] < offsets[:-1]).any():
        at = falls.argmax() + 1
        raise ValueError(
            f"{name}[{at}] is {given[at]}, after {given[at - 1]}; "
            "expected offsets that never fall and are below 2**63"
        )
    return offsets
