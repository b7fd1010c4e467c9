"""A call of every function of `sparsekit.torch`, and of its options, on data of shape (6, 2).

Each takes the library, so that the same line runs on NumPy, and then the data, ids and rows.
"""

import numpy as np
import torch

import sparsekit as sk

IDS = torch.tensor([2, 0, 2, 0, 3, 2])
ROWS = torch.tensor([5, 0, 0, 1, 3, 2])
BAGS = sk.SparseTensor([[0, 1], [0, 0], [2, 0], [0, 1]], [4, 1, 1, 0], (4, 2))
DEEP_BAGS = sk.SparseTensor([[0, 1, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]], [4, 1, 9, -1], (2, 2, 2))
MATRIX = sk.SparseTensor([[2, 5], [0, 1], [2, 0], [0, 3]], [1.5, -2.0, 0.5, 3.0], (3, 6))

REDUCTIONS = ["sum", "prod", "mean", "sqrt_n", "min", "max", "var", "std", "logsumexp", "median"]
REDUCTIONS += ["first", "last"]
ROWWISE = ["softmax", "cumsum", "cumprod", "cummin", "cummax"]
BAG_REDUCTIONS = ["sum", "mean", "sqrt_n", "min", "max"]


def random(*shape, seed=0):
    values = np.random.default_rng([seed, *shape]).uniform(0.5, 2, shape)
    return torch.from_numpy(values).requires_grad_()


def _segment(name, *args, **options):
    return lambda lib, x, ids, rows: getattr(lib, f"segment_{name}")(x, ids, *args, **options)


def _covering(name, **options):
    """Two axes of ids after the first, some of which are dropped."""

    def call(lib, x, ids, rows):
        op = getattr(lib, f"segment_{name}")
        return op(x.T.reshape(2, 3, 2), ids.reshape(3, 2), 3, axis=-2, mode="drop", **options)

    return call


def _skipping(name, **options):
    """Some items are NaN, and one segment has nothing else in its first column."""

    def call(lib, x, ids, rows):
        xp = np if lib is sk else torch
        is_absent = (rows[:, None] + xp.arange(2)) % 3 == 0
        weights = {"weights": x[:, 0]} if name in ("sum", "mean") else {}
        data = xp.where(is_absent, np.nan, x).T
        out = getattr(lib, f"segment_{name}")(data, ids, axis=1, skipna=True, **weights, **options)
        return xp.where(is_absent.T, 0, out) if name in ROWWISE else out

    return call


def _weighted(name, weights):
    def call(lib, x, ids, rows):
        return getattr(lib, f"segment_{name}")(x, ids, 3, weights=weights(x), mode="drop")

    return call


def _stats(lib, x, ids, rows):
    stats = lib.segment_stats(x, ids, 5, stats=["std", "count", "max"], fill_value=0, skipna=True)
    return stats["std"] + stats["count"] * stats["max"]


def _bag(name, weights, **options):
    def call(lib, x, ids, rows):
        op = getattr(lib, f"sparse_segment_{name}")
        return op(x, rows, ids, **{"num_segments": 5} | options, weights=weights(x), fill_value=0)

    return call


def _padded_bag(name):
    def call(lib, x, ids, rows):
        op, table = getattr(lib, f"sparse_segment_{name}"), x.reshape(3, 2, 2)
        options = {"weights": x.reshape(2, 3, 2) + 1, "mode": "drop", "fill_value": 0}
        return op(table, rows.reshape(2, 3) - 1, ids[:2, None], 3, **options)

    return call


def _lookup(lib, x, combiner, **options):
    weights = x[:4, 0] if lib is not sk else DEEP_BAGS.with_values(x[:4, 0])
    return lib.embedding_lookup_sparse(x, DEEP_BAGS, weights, combiner, mode="drop", **options)


def _expand(lib, x, ids, rows):
    if lib is sk:
        return sk.Segments(rows - 1, 6, mode="drop").expand(x.T, axis=1, fill_value=7)
    return lib.segment_expand(x.T, rows - 1, axis=1, fill_value=7, mode="drop")


def _spmm(lib, x, ids, rows):
    return MATRIX.with_values(x[:4, 1]) @ x if lib is sk else lib.spmm(MATRIX, x, x[:4, 1])


def _sampled_matmul(lib, x, ids, rows):
    out = lib.sampled_matmul(MATRIX, x[:3], x.T)
    return out.values if lib is sk else out


# The first word of a key is the function's name.
DIFFERENTIABLE = {
    **{f"segment_{name}": _segment(name, 5, fill_value=0) for name in REDUCTIONS},
    **{f"segment_{name} covering": _covering(name, fill_value=0) for name in REDUCTIONS},
    **{f"segment_{name}": _segment(name) for name in ROWWISE},
    **{f"segment_{name} covering": _covering(name) for name in ROWWISE},
    **{
        f"segment_{name} skipna": _skipping(name, num_segments=5, fill_value=0)
        for name in REDUCTIONS
    },
    **{f"segment_{name} skipna": _skipping(name) for name in ROWWISE},
    **{
        f"segment_{name} row weights": _weighted(name, lambda x: x[:, 1])
        for name in ("sum", "mean")
    },
    **{f"segment_{name} weights": _weighted(name, lambda x: x**2) for name in ("sum", "mean")},
    "segment_stats": _stats,
    "segment_std ddof": _segment("std", 3, ddof=1, mode="drop", fill_value=0),
    "segment_quantile": _segment("quantile", 5, q=[0.3, 1], fill_value=0),
    "segment_quantile covering": _covering("quantile", q=0.7, method="midpoint", fill_value=0),
    "segment_topk": lambda *given: _segment("topk", 5, k=2, fill_value=0)(*given)[0],
    "segment_topk covering": lambda *given: _covering("topk", k=2, fill_value=0)(*given)[0],
    "segment_expand": _expand,
    **{f"sparse_segment_{name}": _bag(name, lambda x: None) for name in BAG_REDUCTIONS},
    **{f"sparse_segment_{name} weights": _bag(name, lambda x: x[:, 0]) for name in BAG_REDUCTIONS},
    **{f"sparse_segment_{name} padded": _padded_bag(name) for name in BAG_REDUCTIONS},
    "embedding_lookup_sparse": lambda lib, x, ids, rows: lib.embedding_lookup_sparse(x, BAGS),
    "embedding_lookup_sparse max": lambda lib, x, ids, rows: _lookup(lib, x, "max", default_id=2),
    "embedding_lookup_sparse clipped": lambda lib, x, ids, rows: _lookup(
        lib, x, "sum", default_id=2, max_norm=1.8
    ),
    "scatter_nd": lambda lib, x, ids, rows: lib.scatter_nd(ids[:, None], x, (5, 2)),
    "scatter_nd broadcast": lambda lib, x, ids, rows: lib.scatter_nd(
        ids.reshape(2, 3, 1), x[:3, :1][None], (3, 4), mode="drop"
    ),
    "gather_nd": lambda lib, x, ids, rows: lib.gather_nd(x, rows[:, None]),
    "gather_nd batched": lambda lib, x, ids, rows: lib.gather_nd(x, ids[:, None] % 2, batch_dims=1),
    "accumulate_n": lambda lib, x, ids, rows: lib.accumulate_n([x, x * x]),
    "accumulate_n streamed": lambda lib, x, ids, rows: lib.accumulate_n(x**n for n in (1, 2)),
    "spmm": _spmm,
    "sampled_matmul": _sampled_matmul,
}
CALLS = DIFFERENTIABLE | {
    **{
        f"segment_{name}": _segment(name, 5)
        for name in ["argmin", "argmax", "nunique", "rank", "any", "all"]
    },
    "segment_count": lambda lib, x, ids, rows: lib.segment_count(ids),
    "Segments": lambda lib, x, ids, rows: lib.segment_sum(x, lib.Segments(ids, 3, mode="drop")),
    "Segments lengths": lambda lib, x, ids, rows: lib.segment_sum(
        x, lib.Segments.from_lengths(lib.segment_count(ids, 5))
    ),
}
