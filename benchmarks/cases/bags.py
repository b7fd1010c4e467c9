"""Gather, weight and reduce in one pass: embedding bags and message passing."""

from functools import partial

import numpy as np

from ..case import K, M, Race, cases_of
from ..inputs import (
    make_ids,
    make_values,
    nbytes,
    our_ids,
    read_matrix,
    rows_of,
    touched_bytes,
    widen,
)
from . import recipes
from .csr_peers import add_csr_peers, add_torch_bags, linear_weights

_LARGEST_GATHER = 1e9  # bytes; peers that copy the gathered rows are left out beyond this


def weighted(rows, weights):
    return rows if weights is None else rows * weights[(..., *[None] * (rows.ndim - weights.ndim))]


def reference(kind, table, indices, ids, k, weights=None):
    """The true result, a column at a time because all gathered rows may not fit in memory."""
    if weights is not None and weights.ndim == 2:
        heads = zip(table.swapaxes(0, 1), weights.T, strict=True)
        return np.stack([reference(kind, x, indices, ids, k, w) for x, w in heads], axis=1)
    if kind in ("mean", "sqrt_n"):
        kind, weights = "sum", linear_weights(kind, ids, k, weights, np.float64)
    columns = np.ascontiguousarray(table.reshape(len(table), -1).T)
    out = [recipes.reference(kind, weighted(widen(c[indices]), weights), ids, k) for c in columns]
    return np.stack(out, axis=1).reshape(k, *table.shape[1:])


def bag_race(kind, table, indices, ids, k, weights=None, prebuilt=False):
    """A race with every peer entered. Weights go with sum, min and max only."""
    race = Race(
        lambda: reference(kind, table, indices, ids, k, weights),
        reads=touched_bytes(table, indices) + nbytes(indices, weights, None if prebuilt else ids),
        empty=np.bincount(ids, minlength=k) == 0,
    )
    args = table, indices, ids, weights

    def gather_then_reduce(recipe, library, x, indices, ids, weights):
        rows = weighted(recipe.take(library, x, indices), weights)
        return recipe.apply(library, kind, rows, ids, k)

    gathered = np.broadcast_to(table[0], (len(ids), *table.shape[1:]))
    for recipe in recipes.recipes_for(kind, gathered, ids, k):
        # NumPy's serial gather alone takes longer than the other peers' whole job on wide rows.
        is_hopeless = recipe.label.startswith(("groupies", "numpy")) and gathered.size > 4 * M
        if gathered.nbytes <= _LARGEST_GATHER and not is_hopeless:
            race.add(recipe.label, partial(gather_then_reduce, recipe), *args)
    add_torch_bags(race, kind, k, *args)
    if table.ndim <= 2:
        _add_fused_peers(race, kind, k, *args)
        if prebuilt:
            add_csr_peers(race, kind, table, indices, ids, k, weights)
    return race


def _add_fused_peers(race, kind, k, table, indices, ids, weights):
    """Enter SciPy and TensorFlow, from plain ids and without copying the gathered rows."""
    in_order, shape = recipes.is_sorted(ids), (k, len(table))

    def scipy_coo(sparse, x, indices, ids, weights):
        values = linear_weights(kind, ids, k, weights, x.dtype)
        return sparse.coo_array((values, (ids, indices)), shape=shape) @ x

    def scipy_csr(sparse, x, indices, ids, weights):
        values = linear_weights(kind, ids, k, weights, x.dtype)
        parts = (indices, ids.searchsorted(np.arange(k + 1))) if in_order else ((ids, indices),)
        return sparse.csr_array((values, *parts), shape=shape) @ x

    def tensorflow(tf, x, indices, ids, weights):
        return getattr(tf.sparse, f"segment_{kind}")(x, indices, ids, num_segments=k)

    is_linear, args = kind in ("sum", "mean", "sqrt_n"), (table, indices, ids, weights)
    if is_linear and table.dtype != np.float16:
        race.add("scipy coo @", scipy_coo, *args)
        race.add("scipy csr_array @", scipy_csr, *args)
    if is_linear and in_order and weights is None:
        race.add("tensorflow sparse.segment", tensorflow, *args)


def _with_ours(op, table, indices, ids, k, weights, prebuilt):
    def ours(sk, x, indices, ids, weights):
        return getattr(sk, op)(x, indices, ids, k, weights=weights)

    race = bag_race(op.removeprefix("sparse_segment_"), table, indices, ids, k, weights, prebuilt)
    race.add("sparsekit", ours, table, indices, our_ids(ids, k, prebuilt), weights)
    return race


def bags(
    rng,
    op,
    n,
    k,
    rows,
    width,
    ids="uniform",
    picks="uniform",
    dtype="f32",
    index="i64",
    weights=False,
    prebuilt=False,
):
    table = make_values(rng, rows_of(rows, width), dtype)
    indices, ids = make_ids(rng, n, rows, picks, index), make_ids(rng, n, k, ids, index)
    weights = make_values(rng, (n,), dtype) if weights else None
    return _with_ours(op, table, indices, ids, k, weights, prebuilt)


def attention_heads(rng, op, n, k, heads, width, ids="uniform"):
    table, weights = make_values(rng, (k, heads, width)), make_values(rng, (n, heads))
    return _with_ours(op, table, make_ids(rng, n, k), make_ids(rng, n, k, ids), k, weights, False)


def real_graph(rng, op, matrix, width, prebuilt=False):
    graph = read_matrix(matrix)
    table, weights = make_values(rng, (graph.shape[1], width)), make_values(rng, (graph.nnz,))
    return _with_ours(op, table, graph.col, graph.row, graph.shape[0], weights, prebuilt)


def lookup(rng, op, n, k, rows, width):
    table = make_values(rng, (rows, width))
    indices, ids = make_ids(rng, n, rows, "zipf"), make_ids(rng, n, k, "sorted")
    slots = np.arange(n) - recipes.offsets_of(ids, k)[ids]
    parts = np.stack([ids, slots], axis=1), indices, (k, int(slots.max()) + 1)
    race = bag_race("mean", table, indices, ids, k, prebuilt=True)
    race.add(
        "sparsekit",
        lambda sk, x, bags: sk.embedding_lookup_sparse(x, bags),
        table,
        lambda sk: sk.SparseTensor(*parts),
    )
    return race


case = cases_of("bags", bags)
heads_case = cases_of("bags", attention_heads)
graph_case = cases_of("bags", real_graph)
SUM = "sparse_segment_sum"

CASES = [
    case(SUM, n=500, k=32, rows=1 * K, width=20, ids="sorted"),
    case(SUM, n=600 * K, k=15 * K, rows=2 * K, width=64, ids="sorted"),
    case(SUM, n=200 * K, k=5 * K, rows=500 * K, width=64, ids="sorted", prebuilt=True),
    case(SUM, n=200 * K, k=5 * K, rows=100 * K, width=64, ids="sorted", dtype="f16"),
    case(SUM, n=100 * K, k=10 * K, rows=50 * K, width=100, ids="sorted", dtype="f64"),
    case(SUM, n=500 * K, k=50 * K, rows=50 * K, width=20, weights=True),
    case(SUM, n=600 * K, k=50 * K, rows=50 * K, width=64, ids="zipf", weights=True, prebuilt=True),
    case(SUM, n=1 * M, k=100 * K, rows=100 * K, width=3, ids="nearly", index="i32"),
    case(SUM, n=1 * M, k=800 * K, rows=20 * K, width=1, ids="sorted"),
    case(SUM, n=2 * M, k=100 * K, rows=100 * K, width=1, weights=True, dtype="f64"),
    case("sparse_segment_mean", n=100 * K, k=4 * K, rows=30 * K, width=300, ids="sorted"),
    case("sparse_segment_mean", n=1 * M, k=50 * K, rows=1 * M, width=8, picks="zipf"),
    case("sparse_segment_sqrt_n", n=500 * K, k=20 * K, rows=200 * K, width=20, ids="sorted"),
    case("sparse_segment_max", n=200 * K, k=20 * K, rows=20 * K, width=64),
    case("sparse_segment_min", n=400 * K, k=20 * K, rows=20 * K, width=20, prebuilt=True),
    heads_case(SUM, n=200 * K, k=20 * K, heads=8, width=8),
    heads_case(SUM, n=100 * K, k=10 * K, heads=4, width=32, ids="zipf"),
    graph_case(SUM, matrix="ca-GrQc", width=64),
    graph_case(SUM, matrix="bcsstk33", width=64, prebuilt=True),
    cases_of("bags", lookup)(
        "embedding_lookup_sparse", n=500 * K, k=20 * K, rows=100 * K, width=64
    ),
    case(SUM, n=30 * M, k=1 * M, rows=1 * M, width=3, weights=True, full=True),
    heads_case(SUM, n=2 * M, k=200 * K, heads=8, width=8, full=True),
    *(
        case(SUM, n=1 * M, k=40 * K, rows=rows, width=width, ids=ids, full=True)
        for width in (8, 20, 64, 100, 300)
        for rows, ids in [(1 * K, "sorted"), (500 * K, "sorted"), (100 * K, "uniform")]
    ),
]
