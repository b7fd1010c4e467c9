"""The functions of torch_scatter 2.1.2 for CPU tensors, on sparsekit's kernels.

Write ``from sparsekit import torch_scatter`` in place of ``import torch_scatter``.

The ``scatter*`` functions reduce `src` along `dim` by `index`, which broadcasts against it. The
``*_coo`` functions do so along the last axis of `index`, and the ``*_csr`` ones between the offsets
in the last axis of `indptr`. The result has `dim_size` segments, by default the largest index + 1.
A tensor `out` is combined with it in place, or overwritten by the ``*_csr`` and ``gather_*``
functions. Empty segments give 0, or 1 in a product.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import sparsekit.torch  # isort: skip  # It says what to install, and registers.

import torch
from torch import Tensor

import sparsekit as sk
from sparsekit._core.arguments import check_choice
from sparsekit.torch._arguments import as_dim, as_ids, as_size, as_tensor, check
from sparsekit.torch._lines import Lines
from sparsekit.torch._segments import Ids

__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]

_EPS = 1e-12  # the default, which is lost beside a sum of at least 1

Reducer = Callable[[Tensor, Lines, "Tensor | None"], Any]


def _check_out(out: Tensor | None, shape: tuple[int, ...], src: Tensor) -> None:
    if out is not None and (as_tensor(out, "out").shape != shape or out.dtype != src.dtype):
        raise ValueError(
            f"out has shape {tuple(out.shape)} and dtype {out.dtype}; "
            f"expected {shape} and {src.dtype}"
        )


def _check_floats(src: Tensor) -> None:
    if not as_tensor(src, "src").is_floating_point():
        raise ValueError(f"src has dtype {src.dtype}; expected floats")


def _last_axis(index: Tensor, name: str, src: Tensor) -> int:
    if not 1 <= as_ids(index, name).ndim <= as_tensor(src, "src").ndim:
        raise ValueError(
            f"{name} has shape {tuple(index.shape)}; expected from 1 to {src.ndim} axes, "
            f"for src of shape {tuple(src.shape)}"
        )
    return index.ndim - 1


def _by_index(src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: Any) -> Lines:
    dim = as_dim(dim, as_tensor(src, "src").ndim)
    if out is not None and out.ndim == src.ndim:
        size = out.shape[dim]
    lines = Lines(src.shape, dim, Ids(as_ids(index, "index"), as_size(size, "dim_size"), "raise"))
    _check_out(out, lines.reduced_shape, src)
    return lines


def _sum(src: Tensor, lines: Lines, out: Tensor | None) -> Tensor:
    return lines.sum(src) if out is None else out.add_(lines.sum(src))


def _mul(src: Tensor, lines: Lines, out: Tensor | None) -> Tensor:
    products = lines.reduce(sk.segment_prod, src).to(src.dtype)
    if out is not None:
        return out.mul_(products)
    return products if src.numel() else products.zero_()


def _mean(src: Tensor, lines: Lines, out: Tensor | None, rounding: str = "trunc") -> Tensor:
    if out is None and src.is_floating_point():
        return lines.reduce(sk.segment_mean, src)
    totals, counts = _sum(src, lines, out), lines.counts().clamp(min=1)
    is_whole = not (src.is_floating_point() or src.is_complex())
    return totals.div_(counts, rounding_mode=rounding if is_whole else None)


def _floored_mean(src: Tensor, lines: Lines, out: Tensor | None) -> Tensor:
    return _mean(src, lines, out, "floor")


def _extreme(src: Tensor, lines: Lines, out: Tensor | None, largest: bool) -> tuple[Tensor, Tensor]:
    values, positions = lines.extremes(src, largest)
    if out is None:
        return values, positions
    length = src.shape[lines.dim]
    wins = (positions < length) & (values > out if largest else values < out)
    return out.copy_(torch.where(wins, values, out)), torch.where(wins, positions, length)


def _min(src: Tensor, lines: Lines, out: Tensor | None) -> tuple[Tensor, Tensor]:
    return _extreme(src, lines, out, largest=False)


def _max(src: Tensor, lines: Lines, out: Tensor | None) -> tuple[Tensor, Tensor]:
    return _extreme(src, lines, out, largest=True)


def _reduce_coo(reducer: Reducer, src: Tensor, index: Tensor, out: Tensor | None, size: Any) -> Any:
    return reducer(src, _by_index(src, index, _last_axis(index, "index", src), out, size), out)


def _reduce_csr(reducer: Reducer, src: Tensor, indptr: Tensor, out: Tensor | None) -> Any:
    _last_axis(indptr, "indptr", src)
    lines = Lines.of_indptr(src.shape, indptr)
    _check_out(out, lines.reduced_shape, src)
    result = reducer(src, lines, None)
    if out is None:
        return result
    return (out.copy_(result[0]), result[1]) if isinstance(result, tuple) else out.copy_(result)


def _named(function: Any, name: str, what: str, by: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Return each segment's {what}, by {by}."
    return function


def _scatter(name: str, reducer: Reducer, what: str) -> Callable[..., Any]:
    def function(
        src: Tensor,
        index: Tensor,
        dim: int = -1,
        out: Tensor | None = None,
        dim_size: int | None = None,
    ) -> Any:
        return reducer(src, _by_index(src, index, dim, out, dim_size), out)

    return _named(function, name, what, "`index` along `dim`")


def _coo(name: str, reducer: Reducer, what: str) -> Callable[..., Any]:
    def function(
        src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
    ) -> Any:
        return _reduce_coo(reducer, src, index, out, dim_size)

    return _named(function, name, what, "the last axis of `index`")


def _csr(name: str, reducer: Reducer, what: str) -> Callable[..., Any]:
    def function(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Any:
        return _reduce_csr(reducer, src, indptr, out)

    return _named(function, name, what, "the offsets in `indptr`")


_SMALLEST, _LARGEST = "smallest item and its position", "largest item and its position"

scatter_sum = _scatter("scatter_sum", _sum, "sum")
scatter_add = _scatter("scatter_add", _sum, "sum")
scatter_mul = _scatter("scatter_mul", _mul, "product")
scatter_mean = _scatter("scatter_mean", _floored_mean, "mean")
scatter_min = _scatter("scatter_min", _min, _SMALLEST)
scatter_max = _scatter("scatter_max", _max, _LARGEST)

segment_sum_coo = _coo("segment_sum_coo", _sum, "sum")
segment_add_coo = _coo("segment_add_coo", _sum, "sum")
segment_mean_coo = _coo("segment_mean_coo", _mean, "mean")
segment_min_coo = _coo("segment_min_coo", _min, _SMALLEST)
segment_max_coo = _coo("segment_max_coo", _max, _LARGEST)

segment_sum_csr = _csr("segment_sum_csr", _sum, "sum")
segment_add_csr = _csr("segment_add_csr", _sum, "sum")
segment_mean_csr = _csr("segment_mean_csr", _mean, "mean")
segment_min_csr = _csr("segment_min_csr", _min, _SMALLEST)
segment_max_csr = _csr("segment_max_csr", _max, _LARGEST)

_REDUCERS: dict[str, Reducer] = {"sum": _sum, "add": _sum, "mean": _mean, "min": _min, "max": _max}
_SCATTER_REDUCERS = _REDUCERS | {"mean": _floored_mean, "mul": _mul}


def _chosen(reducers: Mapping[str, Reducer], reduce: str) -> Reducer:
    check(check_choice, reduce, tuple(reducers), "reduce")
    return reducers[reduce]


def _values(result: Any) -> Tensor:
    return result[0] if isinstance(result, tuple) else result


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Return each segment's "sum", "mul", "mean", "min" or "max", by `index` along `dim`.

    Examples
    --------
    >>> import torch
    >>> from sparsekit.torch_scatter import scatter
    >>> scatter(torch.tensor([[1, 2, 4], [3, 5, 7]]), torch.tensor([2, 0, 2]), reduce="max")
    tensor([[2, 0, 4],
            [5, 0, 7]])
    """
    reducer = _chosen(_SCATTER_REDUCERS, reduce)
    return _values(reducer(src, _by_index(src, index, dim, out, dim_size), out))


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Return each segment's "sum", "mean", "min" or "max", by the last axis of `index`."""
    return _values(_reduce_coo(_chosen(_REDUCERS, reduce), src, index, out, dim_size))


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Return each segment's "sum", "mean", "min" or "max", by the offsets in `indptr`."""
    return _values(_reduce_csr(_chosen(_REDUCERS, reduce), src, indptr, out))


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Return the slices of `src` that the last axis of `index` names."""
    dim = _last_axis(index, "index", src)
    shape = (*src.shape[:dim], index.shape[dim], *src.shape[dim + 1 :])
    _check_out(out, shape, src)
    rows = Lines(shape, dim, Ids(index, src.shape[dim], "raise")).expand(src)
    return rows if out is None else out.copy_(rows)


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each slice of `src` between its two offsets in `indptr`."""
    dim = _last_axis(indptr, "indptr", src)
    if src.shape[dim] != max(indptr.shape[dim] - 1, 0):
        raise ValueError(
            f"indptr has shape {tuple(indptr.shape)}; expected {src.shape[dim] + 1} offsets in its "
            f"last axis, for src of shape {tuple(src.shape)}"
        )
    if out is not None and out.ndim == src.ndim:
        length = out.shape[dim]
    else:
        length = as_size(indptr.flatten()[-1].clamp(min=0), "indptr") if indptr.numel() else 0
    shape = (*src.shape[:dim], length, *src.shape[dim + 1 :])
    _check_out(out, shape, src)
    lines = Lines.of_indptr(shape, indptr)
    if out is None:
        return lines.expand(src)
    is_covered = lines.expand(torch.ones_like(src, dtype=torch.bool))
    return out.copy_(torch.where(is_covered, lines.expand(src), out))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """Return each segment's standard deviation, with 1e-6 added to a divisor of at least 1.

    The squared deviations are added to `out`, if there is one, and the result is a new tensor.
    """
    if not as_tensor(src, "src").is_floating_point():
        src = src.to(torch.get_default_dtype())
    lines = _by_index(src, index, dim, out, dim_size)
    counts = lines.counts().to(torch.promote_types(src.dtype, torch.float32))
    divisors = (counts - int(unbiased)).clamp(min=1) + 1e-6
    if out is None:
        spreads = lines.reduce(sk.segment_std, src, fill_value=0)
        return spreads * (counts / divisors).sqrt().to(src.dtype)
    out.add_(lines.reduce(sk.segment_var, src, fill_value=0) * counts)
    return (out / divisors).sqrt().to(src.dtype)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = _EPS,
) -> Tensor:
    """Return the logarithm of each segment's sum of exponentials.

    NaN is skipped, and a result of -inf becomes 0. `eps` is added to the sum relative to its
    largest term.
    """
    _check_floats(src)
    lines = _by_index(src, index, dim, out, dim_size)
    present = src.nan_to_num(-math.inf, math.inf, -math.inf)
    result = lines.reduce(sk.segment_logsumexp, present)
    is_empty = result == -math.inf
    if eps > _EPS:
        result = torch.logaddexp(result, lines.extremes(present, True)[0] + math.log(eps))
    if out is not None:
        result = torch.logaddexp(result, out.clone())
    result = result.masked_fill(is_empty, 0).nan_to_num()
    return result if out is None else out.copy_(result)


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """Return the softmax of `src` within each segment."""
    _check_floats(src)
    shares = _by_index(src, index, dim, None, dim_size).call(sk.segment_softmax, src)
    return shares.clone() if shares.requires_grad else shares  # backward reads the original


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = _EPS, dim_size: int | None = None
) -> Tensor:
    """Return the logarithm of `scatter_softmax`, with `eps` added to its divisor."""
    _check_floats(src)
    lines = _by_index(src, index, dim, None, dim_size)
    largest = (
        lines.extremes(src, True)[0] if eps > _EPS else lines.reduce(sk.segment_max, src.detach())
    )
    shifted = src - lines.expand(largest.masked_fill(largest == -math.inf, 0))
    logs = lines.reduce(sk.segment_logsumexp, shifted)
    logs = logs.masked_fill(logs == -math.inf, 0)
    if eps > _EPS:
        logs = torch.logaddexp(logs, logs.new_tensor(math.log(eps)))
    return shifted - lines.expand(logs)
