"""The public functions that take a sparse tensor. Its axes are ids, and its values weights."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

import sparsekit as sk
from sparsekit._core.arguments import check_choice, drops
from sparsekit._engine.reductions import BY_NAME
from sparsekit._gradients import bag_rules
from sparsekit._tensor import scipy_interop
from sparsekit._tensor.order import without_repeats
from sparsekit.torch._arguments import as_float, as_int, as_tensor, check, shared
from sparsekit.torch._dense import standing_for
from sparsekit.torch._operators import CLIP_ROWS, COUNT, PAIR_DOTS
from sparsekit.torch._registration import TORCH, within_thread_limit
from sparsekit.torch._segments import Ids, ids_of

_COMBINERS = {
    "sum": sk.sparse_segment_sum,
    "mean": sk.sparse_segment_mean,
    "sqrt_n": sk.sparse_segment_sqrt_n,
    "max": sk.sparse_segment_max,
}


class _Entries(NamedTuple):
    coords: list[Tensor]
    values: Tensor
    shape: tuple[int, ...]


def _as_coo(tensor: Tensor, name: str) -> Tensor:
    if tensor.layout not in (torch.sparse_coo, torch.sparse_csr) or tensor.dense_dim():
        raise TypeError(
            f"{name} has layout {tensor.layout}; expected a SparseTensor, or a COO or CSR tensor "
            "without dense axes"
        )
    return tensor if tensor.is_sparse else tensor.to_sparse_coo()


def _read_entries(value: Any, name: str) -> _Entries:
    if isinstance(value, Tensor):
        coo = _as_coo(value, name)
        # The public accessors insist on merging repeats, which would add row numbers together.
        is_tracked = coo.requires_grad and torch.is_grad_enabled()
        values = as_tensor(coo.values() if is_tracked else coo._values(), name)
        return _Entries(list(coo._indices()), values, tuple(coo.shape))
    tensor = scipy_interop.as_tensor(value, name)
    coords = [ids_of(axis).tensor for axis in tensor._pattern.axes]
    return _Entries(coords, shared(tensor._values), tensor.shape)


def _product_dtype(left: Tensor, right: Tensor) -> torch.dtype:
    dtype = torch.promote_types(left.dtype, right.dtype)
    return dtype if dtype.is_floating_point or dtype.is_complex else torch.int64


def _one_per_entry(values: Any, entries: _Entries, name: str) -> Tensor:
    tensor = as_tensor(values, name)
    if tensor.shape != entries.values.shape:
        raise ValueError(
            f"{name} has shape {tuple(tensor.shape)}; expected {tuple(entries.values.shape)}, "
            "one for each stored entry"
        )
    return tensor


def spmm(st: Any, dense: Any, values: Any = None) -> Tensor:
    """Multiply a sparse matrix by a dense matrix or vector.

    A `~sparsekit.SparseTensor` remembers its grouping by rows and by columns, for later calls and
    for backward.

    Parameters
    ----------
    st : SparseTensor, SciPy sparse array, or COO or CSR Tensor, shape (m, n)
        The first factor.
    dense : Tensor, shape (n,) or (n, k)
        The second factor.
    values : Tensor, shape (nnz,), optional
        Stands in for the values of `st`, in their stored order, so that they can be trained.

    Returns
    -------
    Tensor, shape (m,) or (m, k)
        Of the factors' promoted dtype, so float32 layers want a float32 matrix.

    Examples
    --------
    >>> import torch, sparsekit.torch as skt
    >>> st = sk.SparseTensor([[0, 1], [1, 0]], np.float32([2, 3]), (2, 2))
    >>> skt.spmm(st, torch.tensor([1.0, 10.0]))
    tensor([20.,  3.])
    >>> values = torch.ones(2, requires_grad=True)
    >>> skt.spmm(st, torch.tensor([1.0, 10.0]), values).sum().backward()
    >>> values.grad
    tensor([10.,  1.])
    """
    entries, table = _read_entries(st, "st"), as_tensor(dense, "dense")
    if values is None and entries.values.dtype == torch.bool:  # repeats mean "or"
        entries = _read_entries(_without_repeats(st, "st"), "st")
    if len(entries.shape) != 2 or table.ndim not in (1, 2) or table.shape[0] != entries.shape[1]:
        raise ValueError(
            f"st and dense have shapes {entries.shape} and {tuple(table.shape)}; expected a "
            "matrix, and a matrix or vector, whose inner lengths agree"
        )
    weights = entries.values if values is None else _one_per_entry(values, entries, "values")
    table, (rows, columns) = TORCH.cast(table, _product_dtype(weights, table)), entries.coords
    return TORCH.run(sk.sparse_segment_sum, table, columns, rows, entries.shape[0], weights=weights)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _distinct(tensor: sk.SparseTensor) -> sk.SparseTensor:
    return within_thread_limit(without_repeats, tensor)


# Older compilers cannot take an object as a constant, and leave the graph for this question.
_IS_OLD = str(torch.__version__).startswith(("2.9.", "2.10.", "2.11.", "2.12."))
_once_per_object = torch.compiler.disable if _IS_OLD else torch.compiler.assume_constant_result


@_once_per_object  # type: ignore[untyped-decorator]
def _has_repeats(tensor: sk.SparseTensor) -> bool:
    return _distinct(tensor) is not tensor


def _without_repeats(value: Any, name: str) -> Any:
    """Return a sparse tensor as it is, or in row-major order if repeats have to be merged."""
    if isinstance(value, Tensor):
        coo = _as_coo(value, name).detach()
        merged = coo.coalesce()
        return coo if merged._nnz() == coo._nnz() else merged
    tensor = scipy_interop.as_tensor(value, name)
    return tensor if tensor._pattern.is_distinct or not _has_repeats(tensor) else _distinct(tensor)


def sampled_matmul(pattern: Any, a: Any, b: Any) -> Tensor:
    """Compute ``a @ b`` only at the coordinates of `pattern`, and return those values.

    Parameters
    ----------
    pattern : SparseTensor, SciPy sparse array, or COO or CSR Tensor, shape (m, n)
        Its values are not used.
    a : Tensor, shape (m, k)
        The first factor.
    b : Tensor, shape (k, n)
        The second factor.

    Returns
    -------
    Tensor, shape (nnz,)
        The values of `sparsekit.sampled_matmul`: in the stored order of `pattern`, or in that of
        ``pattern.coalesce()`` if it has repeats.

    Examples
    --------
    >>> import torch, sparsekit.torch as skt
    >>> x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> skt.sampled_matmul(sk.eye(2), x, x.T)
    tensor([ 5., 25.])
    """
    entries = _read_entries(_without_repeats(pattern, "pattern"), "pattern")
    left, right = as_tensor(a, "a"), as_tensor(b, "b")
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0]:
        raise ValueError(
            f"a and b have shapes {tuple(left.shape)} and {tuple(right.shape)}; expected matrices "
            "whose inner lengths agree"
        )
    if entries.shape != (shape := (left.shape[0], right.shape[1])):
        raise ValueError(f"pattern has shape {entries.shape}; expected {shape}, that of a @ b")
    dtype = _product_dtype(left, right)
    factors = TORCH.cast(right.T, dtype)
    return PAIR_DOTS.call(left, *entries.coords, shape[1], factors, None, dtype, "raise")


def _read_weights(sp_weights: Any, ids: _Entries) -> Tensor | None:
    if sp_weights is None:
        return None
    if isinstance(sp_weights, Tensor) and sp_weights.layout == torch.strided:
        return _one_per_entry(sp_weights, ids, "sp_weights")
    weights = _read_entries(sp_weights, "sp_weights")
    is_alike = weights.shape == ids.shape and weights.values.shape == ids.values.shape
    pairs = zip(weights.coords, ids.coords, strict=False)
    if is_alike and torch.compiler.is_compiling():
        for left, right in pairs:
            torch._assert_async((left == right).all(), "sp_weights has other indices than sp_ids")
    elif not (is_alike and all(torch.equal(left, right) for left, right in pairs)):
        raise ValueError(
            "sp_weights has other indices than sp_ids; expected the same shape and the same "
            "indices in the same order"
        )
    return weights.values


def _bag_ids(entries: _Entries) -> Tensor:
    """Return the flat position of each entry along all axes but the last."""
    if len(entries.shape) == 2:
        return entries.coords[0]
    ids = torch.zeros_like(entries.values, dtype=torch.int64)
    for column, length in zip(entries.coords[:-1], entries.shape[:-1], strict=True):
        ids = ids * length + column
    return ids


@standing_for(
    sk.embedding_lookup_sparse,
    "x, sk.SparseTensor([[0, 0], [0, 1]], [2, 0], (2, 2))",
    "tensor([2.5000, 0.0000])",
    """
`sp_ids` and `sp_weights` may also be COO or CSR tensors. To be differentiated, `sp_weights` is a
coalesced one, or a dense tensor with a weight for each entry of `sp_ids`.
""",
    sparse_grad=True,
)
def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any = None,
    combiner: str = "mean",
    *,
    default_id: Any = None,
    max_norm: Any = None,
    mode: str = "raise",
    sparse_grad: bool = False,
) -> Tensor:
    check(check_choice, combiner, tuple(_COMBINERS), "combiner")
    check(drops, mode)
    if sparse_grad:
        bag_rules.check_sparse_grad(BY_NAME[combiner])
    table, entries = as_tensor(params, "params"), _read_entries(sp_ids, "sp_ids")
    if not table.ndim or not entries.shape:
        raise ValueError(
            f"params and sp_ids have shapes {tuple(table.shape)} and {entries.shape}; "
            "expected at least one axis each"
        )
    weights, bags = _read_weights(sp_weights, entries), _bag_ids(entries)
    n_rows, n_bags = table.shape[0], math.prod(entries.shape[:-1])
    rows = entries.values if entries.values.shape[0] else entries.values.long()
    rows = Ids(rows, n_rows, mode).checked("sp_ids.values")
    if default_id is not None:
        row = as_int(default_id, "default_id")
        if not 0 <= row < n_rows:
            raise IndexError(f"default_id = {row} is out of range [0, {n_rows})")
        # Every bag gets one more pair, which is dropped unless the bag is empty.
        counts, mode = COUNT.call(torch.where(rows < 0, -1, bags), n_bags, "drop"), "drop"
        rows = torch.cat([rows, torch.where(counts == 0, row, -1)])
        bags = torch.cat([bags, TORCH.positions((n_bags,))])
        weights = None if weights is None else torch.cat([weights, weights.new_ones(n_bags)])
    options: dict[str, Any] = {"mode": mode, "sparse_grad": True} if sparse_grad else {"mode": mode}
    if max_norm is not None:
        own = TORCH.positions(rows.shape)
        read = TORCH.run(sk.sparse_segment_sum, table, rows, own, rows.shape[0], **options)
        table, rows = (
            CLIP_ROWS.call(read, as_float(max_norm, "max_norm")),
            torch.where(rows < 0, -1, own),
        )
        options = {"mode": mode}
    if BY_NAME[combiner].is_extreme:
        options["fill_value"] = 0
    out = TORCH.run(_COMBINERS[combiner], table, rows, bags, n_bags, weights=weights, **options)
    return out if len(entries.shape) == 2 else out.reshape(entries.shape[:-1] + out.shape[1:])
