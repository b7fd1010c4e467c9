"""The segment reductions of Dask arrays. Each takes the options of its twin in memory."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

import sparsekit as sk
from sparsekit._core.arguments import as_array, as_dtype, as_indices, as_length
from sparsekit._core.docstrings import with_paragraphs
from sparsekit._core.typing import Array, Mode
from sparsekit._engine import reductions as records
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import Reduction
from sparsekit._segment.dense import read_weights
from sparsekit._segment.ids import covered_axis, read_ids
from sparsekit._segment.statistics import read_stats
from sparsekit._tensor.scipy_interop import as_tensor, is_sparse
from sparsekit.dask import _graph as graph
from sparsekit.dask._operands import Operand, has_sparse_blocks, read, stand_in
from sparsekit.dask._reducer import Reducer
from sparsekit.dask._sparse import SparseReducer

_documented = with_paragraphs(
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
    imports="""
>>> import dask.array as da
>>> import sparsekit.dask as skd
""",
)


def _group(num_segments: int, mode: Mode, ids: Array) -> Groups:
    return read_ids(ids, num_segments, mode)[0]


def _read_data(data: Any, name: str) -> Any:
    return as_tensor(data, name) if is_sparse(data) else as_array(data, name)


def _reduce(
    reductions: Sequence[Reduction],
    in_memory: Callable[..., Any],
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    axis: Any = 0,
    mode: Mode = "raise",
    **options: Any,
) -> list[da.Array]:
    size = as_length(num_segments, "num_segments")
    if isinstance(segment_ids, sk.Segments):
        segment_ids, mode = sk.Segments(segment_ids, size, mode=mode).ids, "drop"
    ids = read(segment_ids, "segment_ids", as_indices)
    read_ids(stand_in(ids), size, mode)
    data = read(data, "data", _read_data)
    axis = covered_axis(data.shape, ids.shape, axis)
    covered, every_axis = range(axis, axis + ids.ndim), range(data.ndim)

    values = [Operand(data, every_axis)]
    if options.get("weights") is not None:
        weights = read(options["weights"], "weights")
        values.append(Operand(weights, covered if weights.shape == ids.shape else every_axis))
        if weights.shape not in (ids.shape, data.shape):
            read_weights(stand_in(weights), data.shape, ids.shape, axis)
        options["weights"] = np.empty(0, weights.dtype)

    # Reducing nothing in memory checks the options.
    nothing = np.empty(0, data.dtype)
    is_dense = not has_sparse_blocks(data)
    in_memory(nothing if is_dense else sk.SparseTensor.from_dense(nothing), [], 0, **options)
    if options.get("weights") is not None:
        options["weights"] = options["weights"].dtype
    if options.get("dtype") is not None:
        options["dtype"] = as_dtype(options["dtype"])

    kind = Reducer if is_dense else SparseReducer
    reducer = kind(reductions, data.dtype, data.shape, covered, (size,), options)
    group = functools.partial(_group, size, mode)
    return graph.reduce(reducer, values, [Operand(ids, covered)], group)


class LazyReduction(Protocol):
    def __call__(
        self, data: Any, segment_ids: Any, num_segments: int, **options: Any
    ) -> da.Array: ...


_LAZY_DOCSTRING = """Return `sparsekit.{name}` of a Dask array, lazily.

Parameters
----------
{{data}}
{{ids}}
{options}
    As for `sparsekit.{name}`.

Returns
-------
dask array
    The shape of `data`, with the covered axes replaced by one of length `num_segments`.

Examples
--------
{{imports}}
>>> skd.{name}(da.from_array([1.0, 5.0, 3.0], chunks=2), [0, 1, 0], 3).compute()
{example}
"""


def _lazy(reduction: Reduction, example: str) -> LazyReduction:
    """Make the twin of a function in memory. `example` is what its docstring's example prints."""
    name = f"segment_{reduction.name}"
    in_memory = getattr(sk, name)
    data, ids, size, *options = inspect.signature(in_memory).parameters.values()

    def function(data: Any, segment_ids: Any, num_segments: int, **options: Any) -> da.Array:
        return _reduce([reduction], in_memory, data, segment_ids, num_segments, **options)[0]

    required = size.replace(default=size.empty, annotation="int")
    parameters = [data, ids, required, *options]
    names = ", ".join(option.name for option in options)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = _LAZY_DOCSTRING.format(name=name, options=names, example=example)
    vars(function)["__signature__"] = inspect.Signature(parameters, return_annotation="da.Array")
    return _documented(function)


segment_sum = _lazy(records.SUM, "array([4., 5., 0.])")
segment_prod = _lazy(records.PROD, "array([3., 5., 1.])")
segment_mean = _lazy(records.MEAN, "array([2., 5., 0.])")
segment_sqrt_n = _lazy(records.SQRT_N, "array([2.82842712, 5.        , 0.        ])")
segment_min = _lazy(records.MIN, "array([ 1.,  5., inf])")
segment_max = _lazy(records.MAX, "array([  3.,   5., -inf])")
segment_var = _lazy(records.VAR, "array([ 1.,  0., nan])")
segment_std = _lazy(records.STD, "array([ 1.,  0., nan])")
segment_logsumexp = _lazy(records.LOGSUMEXP, "array([3.12692801, 5.        ,       -inf])")
segment_argmin = _lazy(records.ARGMIN, "array([0, 1, 3])")
segment_argmax = _lazy(records.ARGMAX, "array([2, 1, 3])")
segment_first = _lazy(records.FIRST, "array([ 1.,  5., nan])")
segment_last = _lazy(records.LAST, "array([ 3.,  5., nan])")
segment_any = _lazy(records.ANY, "array([ True,  True, False])")
segment_all = _lazy(records.ALL, "array([ True,  True,  True])")


@_documented
def segment_stats(
    data: ArrayLike,
    segment_ids: ArrayLike | sk.Segments,
    num_segments: int,
    *,
    stats: Sequence[str],
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    ddof: float = 0,
    mode: Mode = "raise",
) -> dict[str, da.Array]:
    """Return several statistics of each segment, lazily.

    Pass them to one ``dask.compute``, and they share one pass over the data.

    Parameters
    ----------
    {data}
    {ids}
    stats, axis, skipna, fill_value, ddof, mode
        As for `sparsekit.segment_stats`, but without "median" and "nunique", whose partial results
        grow with the data.

    Returns
    -------
    dict of dask arrays
        The results by name, in the order of `stats`.

    Examples
    --------
    {imports}
    >>> import dask
    >>> values = da.from_array([1.0, 5.0, 3.0], chunks=2)
    >>> dask.compute(skd.segment_stats(values, [0, 1, 0], 2, stats=["mean", "count"]))
    ({'mean': array([2., 5.]), 'count': array([2, 1])},)
    """
    names = read_stats(stats, list(records.BY_NAME))
    results = _reduce(
        [records.BY_NAME[name] for name in names],
        functools.partial(sk.segment_stats, stats=names),
        *(data, segment_ids, num_segments, axis, mode),
        skipna=skipna,
        fill_value=fill_value,
        ddof=ddof,
    )
    return dict(zip(names, results, strict=True))


@_documented
def segment_count(
    segment_ids: ArrayLike | sk.Segments, num_segments: int, *, mode: Mode = "raise"
) -> da.Array:
    """Count the ids of each segment, lazily.

    Parameters
    ----------
    {ids}
    mode : {"raise", "drop"}
        Whether an id out of range is an `IndexError` or is skipped.

    Returns
    -------
    dask array of int64, shape (num_segments,)

    Examples
    --------
    {imports}
    >>> skd.segment_count(da.from_array([2, 0, 2], chunks=2), 4).compute()
    array([1, 0, 2, 0])
    """
    ids: Any = segment_ids
    if not isinstance(ids, sk.Segments):
        ids = read(ids, "segment_ids", as_indices)
    items = ids.ids if isinstance(ids, sk.Segments) else ids
    return segment_stats(items, ids, num_segments, stats=["count"], mode=mode)["count"]
