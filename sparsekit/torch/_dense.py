"""The public functions on dense tensors. Most are made from their NumPy counterparts."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

import sparsekit as sk
from sparsekit._core.arguments import as_sequence
from sparsekit._core.columns import read_columns
from sparsekit._engine.ranking import ORDER_STATISTICS
from sparsekit._engine.reductions import BY_NAME
from sparsekit._gradients import segment_rules
from sparsekit._gradients.language import Operation
from sparsekit._segment.ranking import as_levels
from sparsekit._segment.statistics import read_stats
from sparsekit.torch import _families
from sparsekit.torch._arguments import as_ids, as_size, as_tensor, check, read_options
from sparsekit.torch._operators import COUNT
from sparsekit.torch._registration import OPERATORS, Operator
from sparsekit.torch._segments import Ids, Segments, read_ids

_DOCSTRING = """{summary}

This is `sparsekit.{name}` for CPU tensors, with the same arguments and rules.
{note}
Examples
--------
>>> import torch, sparsekit.torch as skt
>>> x = torch.tensor([1.0, 3.0, 4.0])
>>> skt.{name}({arguments})
{result}
"""
_SPARSE_GRAD = """
With ``sparse_grad=True`` the table's gradient is a coalesced sparse tensor, whose cost does not
depend on the size of the table.
"""
_STATISTICS = (*BY_NAME, *ORDER_STATISTICS)
_SEGMENTS = (Segments, sk.Segments)
_ROWS, _PAIRS = "x, [0, 0, 1]", "x, [2, 0, 1], [0, 0, 1]"


def standing_for(
    original: Operation, arguments: str, result: str, note: str = "", sparse_grad: bool = False
) -> Callable[[Operation], Operation]:
    """Give a function the name, signature and summary of `original`, and an example."""

    def decorate(function: Any) -> Operation:
        name = function.__name__ = function.__qualname__ = original.__name__
        function.__module__ = "sparsekit.torch"
        function.__doc__ = _DOCSTRING.format(
            summary=(original.__doc__ or "").partition("\n")[0],
            name=name,
            note=note + (_SPARSE_GRAD if sparse_grad else ""),
            arguments=arguments,
            result=result,
        )
        # The annotations of the original speak of NumPy's types.
        parameters = inspect.signature(original).parameters.values()
        plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        if sparse_grad:
            plain.append(inspect.Parameter("sparse_grad", plain[-1].KEYWORD_ONLY, default=False))
        function.__signature__ = inspect.Signature(plain)
        return function

    return decorate


def _call_segmented(
    operator: Operator, data: Any, ids: Ids, options: dict[str, Any], **ready: Any
) -> Any:
    options = read_options(operator.name, operator.defaults, options)
    return operator.call(as_tensor(data, "data"), *ids[:2], mode=ids.mode, **options, **ready)


def _segmented(operator: Operator, result: str) -> Operation:
    is_kept = segment_rules.reads_result(operator.function)

    @standing_for(operator.function, _ROWS, result)
    def function(
        data: Any,
        segment_ids: Any,
        num_segments: Any = None,
        *,
        mode: Any = "raise",
        **options: Any,
    ) -> Any:
        out = _call_segmented(operator, data, read_ids(segment_ids, num_segments, mode), options)
        return out.clone() if is_kept and out.requires_grad else out

    return function


def reducing(original: Operation, result: str) -> Operation:
    """Register a segment function whose result has a row per segment, and return it for tensors."""
    return _segmented(Operator(original, _families.Segmented(_families.reduced)), result)


def rowwise(original: Operation, result: str) -> Operation:
    """Do as `reducing`, for a result with the shape of the data."""
    return _segmented(Operator(original, _families.Segmented(_families.like_data)), result)


def gathering(original: Operation, result: str, sparse_grad: bool = False) -> Operation:
    """Do as `reducing`, for the ``sparse_segment_*`` functions."""
    operator = Operator(original, _families.Gathered(_families.bag_rows), sparse_grad=sparse_grad)

    @standing_for(original, _PAIRS, result, sparse_grad=sparse_grad)
    def function(
        data: Any,
        indices: Any,
        segment_ids: Any,
        num_segments: Any = None,
        *,
        mode: Any = "raise",
        **options: Any,
    ) -> Tensor:
        table = as_tensor(data, "data")
        options = read_options(operator.name, operator.defaults, options)
        rows = read_ids(indices, table.shape[0] if table.ndim else None, mode, "indices")
        ids = read_ids(segment_ids, num_segments, mode)
        row_tensor, id_tensor = rows.tensor, ids.tensor
        are_rows_kept, are_ids_kept = [isinstance(x, _SEGMENTS) for x in (indices, segment_ids)]
        # A Segments has a mode of its own. If it drops, the other argument is checked beforehand.
        if rows.mode == "drop" and ids.mode == "raise" and not are_ids_kept:
            id_tensor = ids.checked("segment_ids")
        if ids.mode == "drop" and rows.mode == "raise" and not are_rows_kept:
            row_tensor = rows.checked("indices")
        if are_ids_kept and id_tensor.ndim == 1 < row_tensor.ndim:  # it covers the flat indices
            if options.get("weights") is not None:
                options["weights"] = options["weights"].flatten(0, row_tensor.ndim - 1)
            row_tensor = row_tensor.flatten()
        mode = "drop" if "drop" in (rows.mode, ids.mode) else "raise"
        return operator.call(table, row_tensor, id_tensor, ids.size, mode=mode, **options)

    return function


@standing_for(sk.segment_count, "[0, 0, 1]", "tensor([2, 1])")
def segment_count(segment_ids: Any, num_segments: Any = None, *, mode: Any = "raise") -> Tensor:
    return COUNT.call(*read_ids(segment_ids, num_segments, mode))


_QUANTILE = Operator(sk.segment_quantile, _families.Segmented(_families.reduced))
_TOPK = Operator(sk.segment_topk, _families.Segmented(_families.reduced), n_results=2)
_SCATTER = Operator(
    sk.scatter_nd, _families.Coordinates(lambda given: tuple(given["shape"]), segment_rules.SCATTER)
)
_GATHER = Operator(
    sk.gather_nd, _families.Coordinates(_families.gathered_slices, segment_rules.GATHER)
)


@standing_for(sk.segment_quantile, f"{_ROWS}, q=0.25", "tensor([1.5000, 4.0000])")
def segment_quantile(
    data: Any,
    segment_ids: Any,
    num_segments: Any = None,
    *,
    q: Any,
    mode: Any = "raise",
    **options: Any,
) -> Tensor:
    shape: tuple[int, ...]
    if isinstance(q, (int, float)):
        levels, shape = [float(q)], ()
    elif isinstance(q, (list, tuple)) and all(isinstance(level, (int, float)) for level in q):
        levels, shape = [float(level) for level in q], (len(q),)
    else:
        if isinstance(q, Tensor) and q.requires_grad:
            raise ValueError("q requires a gradient; expected a constant")
        array = as_levels(q.tolist() if isinstance(q, Tensor) else q)
        levels, shape = array.reshape(-1).tolist(), array.shape
    ids = read_ids(segment_ids, num_segments, mode)
    out = _call_segmented(_QUANTILE, data, ids, options, q=levels)
    return out.reshape(*shape, *out.shape[1:])


@standing_for(
    sk.segment_topk, f"{_ROWS}, k=1", "(tensor([[3.],\n        [4.]]), tensor([[1],\n        [2]]))"
)
def segment_topk(
    data: Any,
    segment_ids: Any,
    num_segments: Any = None,
    *,
    k: Any,
    mode: Any = "raise",
    **options: Any,
) -> tuple[Tensor, Tensor]:
    ids = read_ids(segment_ids, num_segments, mode)
    return _call_segmented(_TOPK, data, ids, {"k": k, **options})


@standing_for(
    sk.segment_stats,
    f'{_ROWS}, stats=["max", "count"]',
    "{'max': tensor([3., 4.]), 'count': tensor([2, 1])}",
    "\nThe statistics share their grouping. Each is an operator of its own, with its own pass.\n",
)
def segment_stats(
    data: Any,
    segment_ids: Any,
    num_segments: Any = None,
    *,
    stats: Any,
    axis: Any = 0,
    skipna: Any = False,
    fill_value: Any = None,
    ddof: Any = 0,
    mode: Any = "raise",
) -> dict[str, Tensor]:
    check(read_stats, stats, _STATISTICS)
    values = as_tensor(data, "data")
    ids = Segments(segment_ids, num_segments, mode=mode)._ids
    given = {"axis": axis, "skipna": skipna, "fill_value": fill_value, "ddof": ddof}
    results = {}
    for name in stats:
        operator = OPERATORS[f"segment_{name}"]
        if operator is COUNT:
            takes_part = ~values.isnan() if skipna else torch.ones_like(values, dtype=torch.bool)
            results[name] = _call_segmented(
                OPERATORS["segment_sum"], takes_part, ids, {"axis": axis}
            )
        else:
            options = {key: value for key, value in given.items() if key in operator.defaults}
            results[name] = _call_segmented(operator, values, ids, options)
    return results


def _coordinates(indices: Any, depth: int) -> Tensor:
    """Return coordinates with a row per entry. `depth` is that of ``[]``."""
    if isinstance(indices, tuple) and any(isinstance(item, Tensor) for item in indices):
        columns = [as_ids(item, f"indices[{axis}]") for axis, item in enumerate(indices)]
        return torch.stack(torch.broadcast_tensors(*columns), -1)
    if isinstance(indices, tuple) and (arrays := read_columns(indices)) is not None:
        return _coordinates(tuple([as_ids(array, "indices") for array in arrays]), depth)
    tensor = as_ids(indices, "indices")
    return tensor.reshape(0, depth) if tensor.ndim == 1 and tensor.shape[0] == 0 else tensor


@standing_for(sk.scatter_nd, "[[0], [2], [0]], x, (3,)", "tensor([5., 0., 3.])")
def scatter_nd(indices: Any, updates: Any, shape: Any, **options: Any) -> Tensor:
    values = as_tensor(updates, "updates")
    lengths = shape if isinstance(shape, (tuple, list)) else as_sequence(shape)
    lengths = [as_size(length, "shape") for length in lengths]
    coordinates = _coordinates(indices, max(0, len(lengths) - max(values.ndim - 1, 0)))
    options = read_options("scatter_nd", _SCATTER.defaults, options)
    return _SCATTER.call(coordinates, values, lengths, **options)


@standing_for(sk.gather_nd, "x, [[2], [0]]", "tensor([4., 1.])")
def gather_nd(params: Any, indices: Any, **options: Any) -> Tensor:
    options = read_options("gather_nd", _GATHER.defaults, options)
    if isinstance(params, sk.SparseTensor):
        coordinates = np.asarray(_coordinates(indices, params.ndim))
        return as_tensor(sk.gather_nd(params, coordinates, **options), "params")
    values = as_tensor(params, "params")
    return _GATHER.call(values, _coordinates(indices, values.ndim), **options)
