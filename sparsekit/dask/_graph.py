"""Build the graph of a reduction: a partial per chunk, Dask's tree of merges, then the result."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.core import flatten

import sparsekit as sk
from sparsekit._core.arguments import as_array
from sparsekit._core.typing import Array, Shape
from sparsekit.dask._partials import Partial, Reduction


def read(value: Any, name: str, convert: Callable[[Any, str], Array] = as_array) -> Any:
    """Return a Dask array of known shape, or a NumPy array for anything that is not lazy."""
    if not is_dask_collection(value):
        return convert(value, name)
    array = da.asarray(value)
    if any(map(math.isnan, array.shape)):
        raise ValueError(
            f"{name} has shape {array.shape}; expected known lengths. Use .compute_chunk_sizes()"
        )
    return array


def stand_in(array: Any) -> Array:
    """Return zeros like `array` that take no memory, for the checks of shapes and dtypes."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def reduce(
    reduction: Reduction,
    read_ids: Callable[[Array], sk.Segments],
    data: Any,
    ids: Any,
    covered: range,
    cells: Shape,
) -> da.Array:
    """Reduce the `covered` axes of `data`, which are the leading axes of `ids`.

    `read_ids` turns a chunk of `ids` into flat segments. The result begins with axes of the shape
    `cells`, which holds the segments in row-major order.
    """
    data, ids = _aligned(data, ids, covered)
    axes = tuple(range(data.ndim))
    others = tuple([axis for axis in axes if axis not in covered])
    operands = [data, axes, ids, (*covered, *range(data.ndim, data.ndim + ids.ndim - len(covered)))]
    for axis in covered:
        operands += [_bounds(data.chunks[axis]), (axis,)]
    start = functools.partial(_start, reduction, read_ids, covered)
    name = f"segment-{reduction.name}"
    partials = _blockwise(start, f"{name}-start", dict(enumerate(data.chunks)), operands, object)

    merge = functools.partial(_merge, reduction)
    total = da.reduction(
        partials,
        _unchanged,
        merge,
        tuple(covered),
        dtype=object,
        concatenate=False,
        name=f"{name}-merge",
        meta=np.empty((0,) * len(others), object),
    )

    # A lone cell gets an axis for the time being, so that there is always one to cut.
    length, *inner = cells or (1,)
    dtype, chunks = reduction.empty.dtype, {axis: data.chunks[axis] for axis in others}
    width = math.prod([*inner, *map(max, chunks.values())])
    cuts, _ = da.core.normalize_chunks(("auto", -1), (length, max(width, 1)), dtype=dtype)
    # The new axes have negative labels, as those of `data` have the others.
    leading = {-1 - axis: cut for axis, cut in enumerate([cuts, *[(n,) for n in inner]])}
    operands = [total, others, _bounds(cuts), (-1,)]
    finish = functools.partial(_finish, reduction, inner)
    out = _blockwise(finish, name, leading | chunks, operands, dtype)
    return out if cells else out[0]


def broadcast(updates: Any, shape: Shape, indices: Any) -> Any:
    """Broadcast lazily. New lengths along the batch axes are cut as `indices` is."""
    if updates.shape == shape:
        return updates
    own = da.asarray(updates).reshape(updates.shape or (1,) * len(shape))
    wanted = dict(enumerate(da.asarray(indices).chunks[:-1]))
    chunks = [own.chunks[a] if own.shape[a] == n else wanted.get(a, n) for a, n in enumerate(shape)]
    return da.broadcast_to(own, shape, tuple(chunks))


def _aligned(data: Any, ids: Any, covered: range) -> tuple[da.Array, da.Array]:
    """Cut both alike. The ids follow the data if that is lazy, as they are the cheaper to move."""
    if not isinstance(data, da.Array):
        lazy_chunks = ids.chunks if isinstance(ids, da.Array) else ()
        wanted = dict(zip(covered, lazy_chunks, strict=False))
        data = da.from_array(data, tuple([wanted.get(a, "auto") for a in range(data.ndim)]))
    chunks = (*[data.chunks[a] for a in covered], *[(n,) for n in ids.shape[len(covered) :]])
    if not ids.size:  # Dask does not rechunk what has no items
        return data, da.zeros(ids.shape, dtype=ids.dtype, chunks=chunks)
    return data, ids.rechunk(chunks) if isinstance(ids, da.Array) else da.from_array(ids, chunks)


def _bounds(lengths: tuple[int, ...]) -> da.Array:
    """Return an array whose chunks are the start and the stop of each of these chunks."""
    return da.from_array(np.repeat(np.cumsum([0, *lengths]), 2)[1:-1], chunks=2)


def _blockwise(
    task: Any, name: str, chunks: dict[int, Shape], operands: list[Any], dtype: Any
) -> da.Array:
    known = {axis for axes in operands[1::2] for axis in axes}
    new_axes = {axis: cuts for axis, cuts in chunks.items() if axis not in known}
    return da.blockwise(
        task,
        tuple(chunks),
        *operands,
        token=name,
        new_axes=new_axes,
        adjust_chunks=chunks,
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(chunks), dtype),
    )


@contextlib.contextmanager
def _as_task() -> Iterator[None]:
    # Dask runs a task on each core already. NaN and infinity are results, not faults.
    with sk.num_threads(1), np.errstate(all="ignore"):
        yield


@_as_task()
def _start(
    reduction: Reduction,
    read_ids: Callable[[Array], sk.Segments],
    covered: range,
    data: Any,
    ids: Any,
    *bounds: Array,
) -> Partial:
    try:
        segments = read_ids(ids)
    except IndexError as error:
        raise IndexError(_shifted(str(error), [start for start, _ in bounds])) from None
    n_axes = len(covered)
    rows = np.moveaxis(as_array(data, "data"), covered, range(n_axes))
    rows = rows.reshape(math.prod(rows.shape[:n_axes]), *rows.shape[n_axes:])
    return reduction.start(rows, segments)


def _shifted(message: str, starts: list[int]) -> str:
    """Move the position that `message` begins with from a chunk to the whole array."""
    offsets = iter(starts)
    position, bracket, rest = message.partition("]")
    return re.sub(r"\d+", lambda n: str(int(n[0]) + next(offsets, 0)), position) + bracket + rest


def _unchanged(partial: Partial, **_: Any) -> Partial:
    return partial


@_as_task()
def _merge(reduction: Reduction, nested: Any, computing_meta: bool = False, **_: Any) -> Any:
    if computing_meta:
        return nested
    partials = list(flatten([nested]))
    return reduction.merge(partials) if len(partials) > 1 else partials[0]


@_as_task()
def _finish(reduction: Reduction, inner: list[int], total: Partial, bounds: Array) -> Array:
    (start, stop), stride = bounds.tolist(), math.prod(inner)
    rows = reduction.finish(total, start * stride, stop * stride)
    return rows.reshape(stop - start, *inner, *rows.shape[1:])
