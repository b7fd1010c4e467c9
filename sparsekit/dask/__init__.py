"""Segment reductions and `scatter_nd` for Dask arrays, which may be larger than memory.

The results are lazy, and follow the rules of their NumPy counterparts. Each chunk gives a partial
result with a row for each segment that occurs in it, and Dask's tree reduction merges those; its
``split_every`` setting is the number merged at a time. The last partial must fit one worker.

Faults in shapes, dtypes and options are raised at once. An id out of range, or an integer result
that does not fit, is raised by ``compute()``. Each task uses one thread.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

try:
    import dask.array as da
except ModuleNotFoundError as error:
    raise ImportError('sparsekit.dask needs Dask: pip install "dask[array]"') from error

import sparsekit as sk
from sparsekit._core.arguments import as_indices, as_length, as_shape
from sparsekit._core.docstrings import Function, with_paragraphs
from sparsekit._core.typing import Array, Mode, Shape
from sparsekit._engine.indexes import flatten
from sparsekit._scatter.arguments import as_update_rows, read_coordinates
from sparsekit._segment.dense import covered_axis, documented
from sparsekit._segment.ids import read_ids
from sparsekit.dask import _graph as graph
from sparsekit.dask._partials import Reduction

__all__ = [
    "scatter_nd",
    "segment_count",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sqrt_n",
    "segment_std",
    "segment_sum",
    "segment_var",
]

_lazy_paragraphs = with_paragraphs(
    data="""
data : dask array or array_like
    The values. Chunks may be empty, but their lengths must be known.
""",
    ids="""
segment_ids : dask array or array_like of int, or Segments
    In any order and in any chunks. A bad id is reported at its position in the whole array.
num_segments : int
    Required, since the shape of the result must be known before any id is read.
""",
    axis="""
axis : int
    The first axis of `data` that the ids cover. n-D ids cover that many axes.
""",
    lazy="""
dask array
    The shape of `data`, with the covered axes replaced by one of length `num_segments`.
""",
    imports="""
>>> import dask.array as da
>>> import sparsekit.dask as skd
""",
)


def _documented(function: Function) -> Function:
    return documented(_lazy_paragraphs(function))


def _flat_segments(num_segments: int, mode: Mode, ids: Array) -> sk.Segments:
    groups, _ = read_ids(ids, num_segments, mode)
    return sk.Segments(flatten(groups.index), num_segments, mode="drop")


def _flat_cells(shape: Shape, mode: Mode, indices: Array) -> sk.Segments:
    index, _ = read_coordinates(indices, shape, mode, np.zeros(()))
    return sk.Segments(flatten(index), index.size, mode="drop")


def _reduce(
    name: str, data: Any, segment_ids: Any, num_segments: Any, axis: Any, mode: Mode, **options: Any
) -> da.Array:
    size = as_length(num_segments, "num_segments")
    if isinstance(segment_ids, sk.Segments):
        segment_ids, mode = sk.Segments(segment_ids, size, mode=mode).ids, "drop"
    ids = graph.read(segment_ids, "segment_ids", as_indices)
    read_ids(graph.stand_in(ids), size, mode)
    data = ids if name == "count" else graph.read(data, "data")
    axis = covered_axis(data.shape, ids.shape, axis)

    # Reducing nothing in memory checks the options, and gives the dtype and the empty value.
    nothing = [[]] if name == "count" else [np.empty(0, data.dtype), []]
    empty = getattr(sk, f"segment_{name}")(*nothing, 1, **options).reshape(())
    reduction = Reduction(name, data.dtype, empty, size, float(options.get("ddof", 0)))
    read_chunk = functools.partial(_flat_segments, size, mode)
    out = graph.reduce(reduction, read_chunk, data, ids, range(axis, axis + ids.ndim), (size,))
    return da.moveaxis(out, 0, axis)


@_documented
def segment_sum(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    dtype: DTypeLike | None = None,
    mode: Mode = "raise",
) -> da.Array:
    """Sum the slices of `data` that share a segment id, lazily.

    Empty segments give 0. Integers sum exactly. Floats are summed in float64 and rounded once.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {dtype}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_sum(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([4., 5., 0.])
    """
    return _reduce(
        "sum", data, segment_ids, num_segments, axis, mode, fill_value=fill_value, dtype=dtype
    )


@_documented
def segment_prod(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    dtype: DTypeLike | None = None,
    mode: Mode = "raise",
) -> da.Array:
    """Multiply the slices of `data` that share a segment id, lazily.

    Empty segments give 1. Integers and bools give int64 or uint64, and wrap as in `numpy.prod`.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {dtype}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_prod(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([3., 5., 1.])
    """
    return _reduce(
        "prod", data, segment_ids, num_segments, axis, mode, fill_value=fill_value, dtype=dtype
    )


@_documented
def segment_mean(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    dtype: DTypeLike | None = None,
    mode: Mode = "raise",
) -> da.Array:
    """Average the slices of `data` that share a segment id, lazily.

    Empty segments give 0. Integers and bools give float64.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {dtype}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_mean(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([2., 5., 0.])
    """
    return _reduce(
        "mean", data, segment_ids, num_segments, axis, mode, fill_value=fill_value, dtype=dtype
    )


@_documented
def segment_sqrt_n(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> da.Array:
    """Sum each segment and divide by the square root of its count, lazily.

    Empty segments give 0. Integers and bools give float64.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_sqrt_n(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([2.82842712, 5.        , 0.        ])
    """
    return _reduce("sqrt_n", data, segment_ids, num_segments, axis, mode, fill_value=fill_value)


@_documented
def segment_min(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> da.Array:
    """Return the smallest value of each segment, lazily.

    Empty segments give inf, or the largest value of an integer dtype. NaN propagates.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_min(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([ 1.,  5., inf])
    """
    return _reduce("min", data, segment_ids, num_segments, axis, mode, fill_value=fill_value)


@_documented
def segment_max(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> da.Array:
    """Return the largest value of each segment, lazily.

    Empty segments give -inf, or the lowest value of an integer dtype. NaN propagates.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_max(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([  3.,   5., -inf])
    """
    return _reduce("max", data, segment_ids, num_segments, axis, mode, fill_value=fill_value)


@_documented
def segment_var(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    ddof: float = 0,
    mode: Mode = "raise",
) -> da.Array:
    """Return the variance of each segment, lazily.

    Empty segments give NaN. A large offset does not cancel, within a chunk or between chunks.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {ddof}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_var(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([ 1.,  0., nan])
    """
    return _reduce(
        "var", data, segment_ids, num_segments, axis, mode, fill_value=fill_value, ddof=ddof
    )


@_documented
def segment_std(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    ddof: float = 0,
    mode: Mode = "raise",
) -> da.Array:
    """Return the standard deviation of each segment, lazily.

    It is the root of `segment_var`, with the same dtypes and edge cases.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {ddof}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_std(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([ 1.,  0., nan])
    """
    return _reduce(
        "std", data, segment_ids, num_segments, axis, mode, fill_value=fill_value, ddof=ddof
    )


@_documented
def segment_logsumexp(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    axis: int = 0,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> da.Array:
    """Return the logarithm of each segment's sum of exponentials, lazily and without overflow.

    Empty segments give -inf. Integers give float64.

    Parameters
    ----------
    {data}
    {ids}
    {axis}
    {fill_value}
    {mode}

    Returns
    -------
    {lazy}

    Examples
    --------
    {imports}
    >>> skd.segment_logsumexp(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
    array([3.12692801, 5.        ,       -inf])
    """
    return _reduce("logsumexp", data, segment_ids, num_segments, axis, mode, fill_value=fill_value)


@_documented
def segment_count(
    segment_ids: ArrayLike | sk.Segments, num_segments: int, *, mode: Mode = "raise"
) -> da.Array:
    """Count the ids of each segment, lazily.

    Parameters
    ----------
    {ids}
    {mode}

    Returns
    -------
    dask array of int64, shape (num_segments,)

    Examples
    --------
    {imports}
    >>> skd.segment_count(da.from_array([2, 0, 2], chunks=2), 4).compute()
    array([1, 0, 2, 0])
    """
    return _reduce("count", None, segment_ids, num_segments, 0, mode)


@_documented
def scatter_nd(
    indices: ArrayLike, updates: ArrayLike, shape: ArrayLike, *, mode: Mode = "raise"
) -> da.Array:
    """Sum `updates` into a new array of zeros, lazily.

    Partial results hold only the cells that are hit, and the result is cut into chunks along its
    first axis, so it may be far larger than memory. A final sum that does not fit an integer dtype
    of under 64 bits is an `OverflowError`. Bools combine by "or".

    Parameters
    ----------
    indices : dask array or array_like of int, shape (..., depth)
        At least two axes. With `depth` below the rank, each index names a slice.
    updates : dask array or array_like
        Of shape ``indices.shape[:-1] + shape[depth:]``, where axes of length 1 broadcast; or a
        scalar, which counts hits.
    shape : tuple of int
        The shape of the result.
    mode : {"raise", "drop"}
        Whether a coordinate out of range is an `IndexError` or skips its update.

    Returns
    -------
    dask array
        Of the dtype of `updates`.

    Examples
    --------
    {imports}
    >>> points = da.from_array([[0, 1], [1, 2], [0, 1]], chunks=2)
    >>> skd.scatter_nd(points, 1, (2, 3)).compute()
    array([[0, 2, 0],
           [0, 0, 1]])
    """
    values, lengths = graph.read(updates, "updates"), as_shape(shape, "shape")
    points = graph.read(indices, "indices", as_indices)
    zero = sk.scatter_nd([], np.empty(0, values.dtype), (1,)).reshape(())
    index, batch_shape = read_coordinates(graph.stand_in(points), lengths, mode, values)
    slice_shape = lengths[len(index.limits) :]
    as_update_rows(graph.stand_in(values), batch_shape, slice_shape)
    if not len(index):
        return da.zeros(lengths, dtype=zero.dtype)

    return graph.reduce(
        Reduction("sum", values.dtype, zero, index.size),
        functools.partial(_flat_cells, lengths, mode),
        graph.broadcast(values, batch_shape + slice_shape, points),
        points,
        range(len(batch_shape)),
        index.limits,
    )
