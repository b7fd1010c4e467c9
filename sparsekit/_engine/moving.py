"""Take, put and compress items of any dtype and layout.

The kernels copy bytes. Objects, and layouts that no flat view can describe, go through NumPy.
"""

import math
from collections.abc import Sequence

import numpy as np

from sparsekit._core.dtypes import native
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.move import compressing, copying
from sparsekit._kernels.order import keys

_MIN_THREADED_BYTES = 2**19


def flat_view(array: Array, index: Index) -> tuple[Array, Index] | None:
    """View `array` as a table with a row per cell of its indexed axes, if that needs no copy.

    The index that comes with the view addresses its rows.
    """
    depth = len(index.limits)
    if depth == 1 and array.ndim <= 2:
        return array, index
    if depth > 1 and not array.flags.c_contiguous:
        axes = sorted(range(depth), key=lambda axis: -abs(array.strides[axis]))
        array = array.transpose(*axes, *range(depth, array.ndim))
        columns = index.columns if isinstance(index.columns, tuple) else index.columns.T
        index = Index(
            tuple([columns[a] for a in axes]), array.shape[:depth], index.drop, index.origin
        )
    try:
        return array.reshape(index.size, math.prod(array.shape[depth:]), copy=False), index
    except ValueError:
        return None


def has_plain_items(table: Array) -> bool:
    """Tell whether the kernels can copy the rows of a 1-D or 2-D array as bytes."""
    is_dense = table.ndim == 1 or table.shape[1] <= 1 or table.strides[1] == table.itemsize
    return is_dense and not table.dtype.hasobject


def locate(cells: Array, shape: Shape) -> tuple[Array, ...]:
    """Return what NumPy needs to address flat `cells` of leading axes, even of none."""
    return np.unravel_index(cells, (1, *shape))


def take(array: Array, index: Index, batch_shape: Shape | None = None) -> Array:
    """Return the slices of `array` at `index`, in native byte order. Dropped keys give zeros."""
    slice_shape = array.shape[len(index.limits) :]
    shape = ((len(index),) if batch_shape is None else batch_shape) + slice_shape
    view = flat_view(array, index)
    if view and has_plain_items(view[0]):
        table, index = view
        out = allocate(shape, array.dtype)
        is_flat = shape[1:] == table.shape[1:] and shape[:1] == (len(index),)
        if copying.take(
            table, index, out if is_flat else out.reshape(len(index), *table.shape[1:])
        ):
            raise_bad_index(index)
    else:
        out = allocate(shape, array.dtype, np.zeros)
        cells = indexes.flatten(index)
        kept = cells >= 0 if index.drop else slice(None)
        if array.size:
            rows = array[None][locate(cells[kept], index.limits)]
            out.reshape(len(index), *slice_shape)[kept] = rows
    return out if out.dtype.isnative else out.astype(native(out.dtype))


def take_rows(array: Array, rows: Array | None) -> Array:
    """Return `array[rows]` for valid rows, or `array` itself for None."""
    return array if rows is None else take(array, Index(rows, array.shape[:1]))


def _is_worth_thinning(index: Index, rows: Array) -> bool:
    """Tell whether finding the rows that later ones overwrite costs little beside copying them."""
    n_bytes = rows.nbytes
    return n_bytes >= max(_MIN_THREADED_BYTES, 128 * len(rows)) and index.size < min(n_bytes, 2**31)


def put(array: Array, index: Index, rows: Array, is_distinct: bool = False) -> None:
    """Write one of `rows`, which have the dtype of `array`, at each key, or nothing if one is
    bad. The last of equal keys wins.
    """
    view = flat_view(array, index)
    if view and has_plain_items(view[0]):
        table, index = view
        rows = rows.reshape(len(index), *table.shape[1:])
        rows = rows if has_plain_items(rows) else np.ascontiguousarray(rows)
        is_sorted = False
        if not is_distinct:  # no key may be bad once writing starts
            index, is_sorted = indexes.secured(index)
            if _is_worth_thinning(index, rows):
                keys.drop_overwritten(index.columns, index.size)
                index, is_distinct = Index(index.columns, index.limits, True), True
        if copying.put(table, index, rows, is_distinct, is_sorted):
            raise_bad_index(index)
    elif not array.size:
        indexes.check(index)
    else:
        cells, groups = Groups(index).used()
        last = np.empty(len(cells), np.intp)
        copying.put(last, groups.index, np.arange(len(index)))
        slices = rows[last].reshape(len(last), *array.shape[len(index.limits) :])
        array[None][locate(cells, index.limits)] = slices


def compress(keep: Array, arrays: Sequence[Array | None]) -> list[Array]:
    """Return `array[keep]` for each 1-D or 2-D array, and the kept positions for each None."""
    plain = tuple([a if a is None or has_plain_items(a) else None for a in arrays])
    return _finish_objects(arrays, plain, compressing.compress(keep, plain))


def join_ranges(
    starts: Array, offsets: Array, arrays: Sequence[Array | None], length: int
) -> list[Array]:
    """Join the stretches that begin at `starts` and are as long as the gaps in `offsets`."""
    plain = tuple([a if a is None or has_plain_items(a) else None for a in arrays])
    return _finish_objects(arrays, plain, compressing.join_ranges(starts, offsets, plain, length))


def _finish_objects(
    arrays: Sequence[Array | None], plain: Sequence[Array | None], outs: list[Array]
) -> list[Array]:
    return [
        array[out] if array is not None and stand_in is None else out
        for array, stand_in, out in zip(arrays, plain, outs, strict=True)
    ]


def copy_into(out: Array, array: Array) -> None:
    """Do `out[...] = array` for a contiguous `out` of the same shape."""
    is_bytes = array.dtype == out.dtype and array.flags.c_contiguous and not array.dtype.hasobject
    if is_bytes and array.nbytes >= _MIN_THREADED_BYTES:
        copying.copy(array.reshape(-1), out.reshape(-1))
    else:
        out[...] = array


def copy(array: Array) -> Array:
    """Return a C-contiguous copy in native byte order."""
    if array.nbytes < _MIN_THREADED_BYTES:
        return array.astype(native(array.dtype), order="C")
    out = np.empty(array.shape, native(array.dtype))
    copy_into(out, array)
    return out


def concatenate(arrays: Sequence[Array], dtype: DType) -> Array:
    """Join arrays along their first axis."""
    out = np.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), dtype)
    if out.nbytes < _MIN_THREADED_BYTES * len(arrays):
        return np.concatenate(arrays, out=out)
    start = 0
    for array in arrays:
        copy_into(out[start : start + len(array)], array)
        start += len(array)
    return out


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.intp)
    lengths.cumsum(out=offsets[1:])
    return offsets
