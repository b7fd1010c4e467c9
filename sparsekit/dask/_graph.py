"""Build the graph of a reduction: a partial per chunk, Dask's tree of merges, then the results.

Of Dask it uses only what its query planner also has, which excludes reshaping and broadcasting.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

import sparsekit as sk
from sparsekit._core.errors import shifted
from sparsekit._core.typing import Array, Shape
from sparsekit._engine.groups import Groups
from sparsekit.dask._operands import Operand, common_chunks, cut
from sparsekit.dask._reducer import Reducer


def reduce(
    reducer: Reducer,
    values: Sequence[Operand],
    ids: Sequence[Operand],
    group: Callable[..., Groups],
) -> list[da.Array]:
    """Return a lazy result for each of the reducer's reductions.

    `values` are the data and any weights. `group` makes flat groups from a chunk of each of `ids`.
    """
    name = "-".join(["segment", *[reduction.name for reduction in reducer.reductions]])
    common = common_chunks(reducer.shape, [*values, *ids])
    arguments = []
    for operand in *values, *ids:
        uncut = range(len(common), len(common) + operand.array.ndim - len(operand.axes))
        arguments += [cut(operand, common), (*operand.axes, *uncut)]
    start = functools.partial(_start, reducer, group, len(values))
    partials = _for_each_chunk(start, f"{name}-start", dict(enumerate(common)), arguments)

    others = {axis: cuts for axis, cuts in enumerate(common) if axis not in reducer.covered}
    total = da.reduction(
        partials,
        _unchanged,
        functools.partial(_merge, reducer),
        tuple(reducer.covered),
        dtype=object,
        concatenate=False,
        name=f"{name}-merge",
        meta=np.empty((0,) * len(others), object),
    )

    chunks = _result_chunks(reducer, others)
    results = _for_each_chunk(reducer.finish, f"{name}-finish", chunks, [total, tuple(others)])
    labels = tuple(chunks)
    return [
        da.blockwise(operator.itemgetter(number), labels, results, labels, token=name, meta=meta)
        for number, meta in enumerate(reducer.metas(len(labels)))
    ]


def _result_chunks(reducer: Reducer, others: dict[int, Shape]) -> dict[int, Shape]:
    """Put the new axes among the others. Their labels are negative, to differ from the data's."""
    new = [reducer.cuts(list(map(max, others.values()))), *[(n,) for n in reducer.cells[1:]]]
    axes = list(others.items())
    axes[reducer.axis : reducer.axis] = [(-1 - number, cuts) for number, cuts in enumerate(new)]
    return dict(axes)


def _for_each_chunk(
    task: Any, name: str, chunks: dict[int, Shape], arguments: list[Any]
) -> da.Array:
    """Call ``task(ranges, *blocks)``, with the range that the chunk spans along each axis."""
    bounds = []
    for label, cuts in chunks.items():
        edges = np.repeat(np.cumsum([0, *cuts]), 2)[1:-1]
        bounds += [da.from_array(edges, chunks=2), (label,)]
    return da.blockwise(
        functools.partial(_run, task, len(chunks)),
        tuple(chunks),
        *bounds,
        *arguments,
        token=name,
        adjust_chunks=chunks,
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(chunks), object),
    )


@contextlib.contextmanager
def _as_task() -> Iterator[None]:
    # Dask runs a task on each core already. NaN and infinity are results, not faults.
    with sk.num_threads(1), np.errstate(all="ignore"):
        yield


def _run(task: Any, ndim: int, *blocks: Array) -> Any:
    with _as_task():
        return task([range(*bounds) for bounds in blocks[:ndim]], *blocks[ndim:])


def _start(
    reducer: Reducer, group: Callable[..., Groups], n_values: int, ranges: list[range], *blocks: Any
) -> Any:
    try:
        return reducer.start(ranges, group(*blocks[n_values:]), *blocks[:n_values])
    except IndexError as error:
        raise shifted(error, [ranges[axis].start for axis in reducer.covered]) from None


def _unchanged(partial: Any, **_: Any) -> Any:
    return partial


def _merge(reducer: Reducer, nested: Any, computing_meta: bool = False, **_: Any) -> Any:
    if computing_meta:
        return nested
    partials = list(flatten([nested]))
    with _as_task():
        return reducer.merge(partials) if len(partials) > 1 else partials[0]
