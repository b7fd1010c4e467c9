"""What each side may have ready when the grouping is built once and used many times."""

from functools import cache

import numpy as np

from .recipes import TORCH_NAMES, offsets_of


def our_ids(ids, k, prebuilt):
    """Our ``segment_ids`` argument."""
    return (lambda sk: sk.Segments(ids, k)) if prebuilt else ids


def linear_weights(op, ids, k, weights, dtype):
    """The weights under which a sum equals the weighted sum, mean or sqrt_n."""
    if weights is None:
        weights = np.ones(len(ids), dtype)
    if op == "mean":
        weights = weights / np.bincount(ids, weights, k)[ids]
    elif op == "sqrt_n":
        weights = weights / np.sqrt(np.bincount(ids, weights * weights, k))[ids]
    return weights.astype(dtype, copy=False)


def embedding_bag(torch, op, table, indices, offsets, weights=None):
    return torch.nn.functional.embedding_bag(
        indices, table, offsets, mode=op, per_sample_weights=weights, include_last_offset=True
    )


def add_csr_peers(race, op, table, indices, ids, k, weights=None):
    """Enter the peers that reduce ``table[indices]`` through ready CSR arrays."""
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
            return embedding_bag(torch, op, x, columns, offsets)
        return embedding_bag(torch, "sum", x, columns, offsets, values)

    def reduce(torch, a, x):
        return torch.sparse.mm(a, x, "sum" if is_linear else TORCH_NAMES[op])

    if is_linear and table.dtype != np.float16:
        race.add("scipy csr @", lambda _, a, x: a @ x, scipy_csr, table)
        race.add("torch csr @", lambda _, a, x: a @ x, torch_csr, table)
    if table.ndim == 2:
        race.add("torch sparse.mm", reduce, torch_csr, table)
        if is_linear or (op == "max" and weights is None):
            race.add("torch embedding_bag, prebuilt", bag, torch_parts, table)
