"""Make, check, flatten and sort indexes."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from sparsekit._core.arguments import MAX_LENGTH
from sparsekit._core.dtypes import index_dtype
from sparsekit._core.errors import BAD_INDEX, raise_bad_index
from sparsekit._core.typing import Array, Shape
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import compressing, copying
from sparsekit._kernels.order import keys, sorting
from sparsekit._kernels.order.partition import Partition

_BUCKET_LENGTH = 16384  # entries or keys; a bucket is sorted within the L2 cache


def id_index(ids: Array, limit: int, name: str, drop: bool = False, has_mode: bool = True) -> Index:
    """Return an index over a caller's ids, of any shape, that can name a bad one."""
    flat = ids if ids.ndim == 1 else ids.reshape(-1)
    return Index(flat, (limit,), drop, (name, ids, limit, has_mode))


def cell_index(coords: Sequence[Array], shape: Shape, length: int, drop: bool = False) -> Index:
    """Return an index over `length` coordinates in a shape of fewer than 2**63 cells."""
    return Index(tuple(coords) or np.empty((length, 0), np.int64), shape, drop)


def check(index: Index) -> int:
    """Raise if a key is bad, and return the status that tells the keys' order."""
    status = keys.scan(index)
    if status & BAD_INDEX:
        raise_bad_index(index)
    return status


def _write_keys(index: Index, out: Array) -> int:
    status = keys.convert(index, Index(out, (index.size,)))
    if status & BAD_INDEX:
        raise_bad_index(index)
    return status


def flatten(index: Index, out: Array | None = None) -> Array:
    """Return a checked copy of the keys, with -1 for dropped ones."""
    if out is None:
        out = np.empty(len(index), index_dtype(index.size))
    _write_keys(index, out)
    return out


def secured(index: Index) -> tuple[Index, bool]:
    """Return flat keys that are checked and that nobody can change, and whether they are sorted."""
    out = np.empty(len(index), index_dtype(index.size))
    return Index(out, (index.size,), index.drop), not _write_keys(index, out) & keys.HAS_FALLS


def unflatten(index: Index, shape: Shape) -> tuple[tuple[Array, ...], int]:
    """Return the coordinates in `shape` of valid keys, and the status that tells their order."""
    coords = tuple([np.empty(len(index), index_dtype(n)) for n in shape])
    return coords, keys.convert(index, cell_index(coords, shape, len(index))) if len(index) else 0


def split(index: Index, payload: Array | None, n_buckets: int) -> Partition:
    partition = Partition(index, payload, n_buckets)
    if partition.status:
        raise_bad_index(index)
    return partition


def can_carry(payload: Array | None) -> bool:
    """Tell whether `group` and `sort` can move these items along with their keys."""
    if payload is None or payload.dtype.hasobject:
        return False
    return payload.itemsize in (4, 8) and payload.strides == (payload.itemsize,)


def group(index: Index, payload: Array | None = None) -> tuple[Array, Array]:
    """Return the offsets of all possible keys, and the payload or positions in key order."""
    n_buckets = max(len(index), index.size) // _BUCKET_LENGTH
    return sorting.group(split(index, payload, n_buckets))


def sort(index: Index, payload: Array | None = None, sorted_bits: int = 0) -> tuple[Array, Array]:
    """Return the sorted keys, and the payload or positions in their stable order."""
    return sorting.sort(split(index, payload, len(index) // _BUCKET_LENGTH), sorted_bits)


def runs(index: Index, *columns: Array) -> tuple[Array, list[Array]]:
    """Return the offsets of the runs of equal keys, and each column's item at every run."""
    starts = np.empty(len(index) + 1, bool)
    keys.mark_changes(index, starts)
    starts[-1] = True
    (offsets,) = compressing.compress(starts, (None,))
    return offsets, compressing.compress(starts[:-1], columns)


def permute(array: Array, order: Array) -> Array:
    """Return `array[order]` for plain items or contiguous rows."""
    out = np.empty((len(order), *array.shape[1:]), array.dtype)
    copying.take(array, Index(order, (len(array),)), out)
    return out


def fits_one_key(shape: Shape) -> bool:
    return math.prod([n or 1 for n in shape]) <= MAX_LENGTH


def ordering_index(coords: Sequence[Array], shape: Shape, length: int) -> Index:
    """Return an index whose keys compare as the valid coordinates do, in a shape of any size."""
    if fits_one_key(shape):
        return cell_index(coords, shape, length)
    # Cut the axes into words that each fit a key, sort by the last word first, and rank.
    cuts = [0]
    for axis in range(len(shape)):
        if not fits_one_key(shape[cuts[-1] : axis + 1]):
            cuts.append(axis)
    spans = [slice(*span) for span in itertools.pairwise([*cuts, len(shape)])]
    words = [cell_index(coords[span], shape[span], length) for span in spans]

    def in_order(word: Index, order: Array) -> Index:
        return Index(permute(flatten(word), order), (word.size,))

    _, order = sort(words[-1])
    for word in reversed(words[:-1]):
        _, order = sort(in_order(word, order), order)
    starts, changes = np.zeros(length, bool), np.empty(length, bool)
    for word in words:
        keys.mark_changes(in_order(word, order), changes)
        starts |= changes
    ranks = np.empty(length, index_dtype(length + 1))
    ranks[order] = np.cumsum(starts, dtype=ranks.dtype)
    return Index(ranks, (length + 1,))


def checked_offsets(given: Array, name: str) -> Array:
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
