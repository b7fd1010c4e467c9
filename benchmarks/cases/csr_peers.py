"""Peers that reduce ``table[indices]`` through CSR arrays, built on the clock or beforehand."""

from functools import cache, partial

import numpy as np

from .recipes import TORCH_NAMES, is_sorted, offsets_of, torch_offsets


def linear_weights(op, ids, k, weights, dtype):
    """The weights under which a sum equals the weighted sum, mean or sqrt_n."""
    if weights is None:
        weights = np.ones(len(ids), dtype)
    if op == "mean":
        weights = weights / np.bincount(ids, weights, k)[ids]
    elif op == "sqrt_n":
        weights = weights / np.sqrt(np.bincount(ids, weights * weights, k))[ids]
    return weights.astype(dtype, copy=False)


def _embedding_bag(torch, op, table, indices, offsets, weights=None):
    return torch.nn.functional.embedding_bag(
        indices, table, offsets, mode=op, per_sample_weights=weights, include_last_offset=True
    )


def _group(torch, indices, ids, weights, k, in_order):
    if not in_order:
        ids, order = ids.sort()
        indices, weights = indices[order], None if weights is None else weights[order]
    return torch_offsets(torch, ids, k), indices, weights


def torch_bags(torch, table, indices, ids, weights, *, k, op="sum", in_order=False):
    """``embedding_bag`` from plain ids, once per head if the weights have heads."""
    offsets, indices, weights = _group(torch, indices, ids, weights, k, in_order)
    if table.ndim == 2:
        return _embedding_bag(torch, op, table, indices, offsets, weights)
    heads, flat = table.shape[1], table.flatten(0, 1)
    outputs = [
        _embedding_bag(torch, op, flat, indices * heads + head, offsets, weights[:, head])
        for head in range(heads)
    ]
    return torch.stack(outputs, dim=1)


def _torch_sparse_mm(torch, table, indices, ids, weights, *, k, op, in_order):
    offsets, indices, weights = _group(torch, indices, ids, weights, k, in_order)
    values = table.new_ones(len(ids)) if weights is None else weights
    matrix = torch.sparse_csr_tensor(offsets.to(indices.dtype), indices, values, (k, len(table)))
    return torch.sparse.mm(matrix, table, TORCH_NAMES[op])


def add_torch_bags(race, op, k, table, indices, ids, weights=None):
    """Enter PyTorch's fused kernels, with the grouping on the clock."""
    if table.dtype.kind != "f" or table.ndim == 1:
        return
    args, options = (table, indices, ids, weights), {"k": k, "op": op, "in_order": is_sorted(ids)}
    if op == "sum" or (op in ("mean", "max") and weights is None):
        race.add("torch embedding_bag", partial(torch_bags, **options), *args)
    if op in ("sum", "mean", "min", "max") and table.ndim == 2:
        race.add("torch sort, sparse.mm", partial(_torch_sparse_mm, **options), *args)


def add_csr_peers(race, op, table, indices, ids, k, weights=None):
    """Enter the peers whose CSR arrays are ready."""
    is_linear = op in ("sum", "mean", "sqrt_n")
    if table.dtype.kind != "f" or not (is_linear or op in ("min", "max")):
        return
    shape = k, len(table)

    @cache
    def csr():
        order = np.argsort(ids, kind="stable")
        values = linear_weights(op, ids, k, weights, table.dtype)
        return values[order], indices[order].astype(np.int32), offsets_of(ids, k).astype(np.int32)

    def torch_parts(torch):
        return [torch.from_numpy(part) for part in reversed(csr())]

    def torch_csr(torch):
        return torch.sparse_csr_tensor(*torch_parts(torch), shape)

    def scipy_csr(sparse):
        return sparse.csr_array(csr(), shape=shape)

    def bag(torch, parts, x):
        offsets, columns, values = parts
        if weights is None and op != "sqrt_n":
            return _embedding_bag(torch, op, x, columns, offsets)
        return _embedding_bag(torch, "sum", x, columns, offsets, values)

    def reduce(torch, a, x):
        return torch.sparse.mm(a, x, "sum" if is_linear else TORCH_NAMES[op])

    if is_linear and table.dtype != np.float16:
        race.add("scipy csr @", lambda _, a, x: a @ x, scipy_csr, table)
        race.add("torch csr @", lambda _, a, x: a @ x, torch_csr, table)
    if table.ndim == 2:
        race.add("torch sparse.mm", reduce, torch_csr, table)
        if is_linear or (op == "max" and weights is None):
            race.add("torch embedding_bag, prebuilt", bag, torch_parts, table)
