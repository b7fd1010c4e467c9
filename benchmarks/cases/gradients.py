"""Gradients, and a whole attention layer forward and backward."""

import importlib
from functools import partial

import numpy as np

from ..agreement import Sparse
from ..case import K, M, Race, cases_of
from ..inputs import make_ids, make_values, nbytes, rows_of, widen
from . import bags, recipes
from .csr_peers import linear_weights, torch_bags

_TORCH_RECIPES = recipes.TORCH_SCATTER, recipes.TORCH_INDEX_ADD


def bag_gradient(rng, op, n, k, rows, width, ids="sorted", sparse=False):
    kind = op.removeprefix("sparse_segment_").removesuffix("_grad")
    grad, indices = make_values(rng, (k, width)), make_ids(rng, n, rows, "zipf")
    ids = make_ids(rng, n, k, ids)
    race = (_sparse_gradient if sparse else _dense_gradient)(kind, grad, indices, ids, rows)

    def ours(sk, grad, indices, ids):
        return getattr(sk, op)(grad, indices, ids, rows, sparse=sparse)

    def tensorflow(tf, grad, indices, ids):
        name = f"SparseSegment{kind.title().replace('_', '')}Grad"
        args = {"grad": grad, "indices": indices, "segment_ids": ids}
        if not sparse:
            return getattr(tf.raw_ops, name)(**args, output_dim0=rows)
        parts = getattr(tf.raw_ops, name + "V2")(**args, dense_output_dim0=rows)
        return tf.IndexedSlices(*parts, (rows, width))

    race.add("sparsekit", ours, grad, indices, ids)
    if recipes.is_sorted(ids):
        race.add("tensorflow SparseSegmentGrad", tensorflow, grad, indices, ids)
    return race


def _dense_gradient(kind, grad, indices, ids, rows):
    """The gradient is a bag sum with the roles of indices and ids swapped."""
    # Peers get the divisors for nothing, as if kept from the forward pass.
    weights = None if kind == "sum" else linear_weights(kind, ids, len(grad), None, grad.dtype)
    return bags.bag_race("sum", grad, ids, indices, rows, weights)


def _sparse_gradient(kind, grad, indices, ids, rows):
    k, shape = len(grad), (rows, grad.shape[1])

    def by_product(sparse, grad, indices, ids):
        distinct, slots = np.unique(indices, return_inverse=True)
        parts = linear_weights(kind, ids, k, None, grad.dtype), (slots, ids)
        return Sparse((distinct,), sparse.coo_array(parts, (len(distinct), k)) @ grad, shape)

    def by_coalescing(torch, grad, indices, ids):
        if kind != "sum":
            counts = torch.bincount(ids, minlength=k)[:, None]
            grad = grad / (counts if kind == "mean" else counts.sqrt())
        return torch.sparse_coo_tensor(indices[None], grad.index_select(0, ids), shape).coalesce()

    def reference():
        weights = linear_weights(kind, ids, k, None, np.float64)
        return Sparse((indices,), bags.weighted(grad[ids], weights), shape)

    race = Race(reference, nbytes(grad, indices, ids))
    race.add("scipy unique, coo @", by_product, grad, indices, ids)
    race.add("torch coalesce", by_coalescing, grad, indices, ids)
    return race


def _torch_backward(forward, torch, cotangent, *args, n_leaves=1):
    """Run ``forward(torch, *args)``; return its result and the leading arguments' gradients."""
    leaves = [arg.detach().requires_grad_() for arg in args[:n_leaves]]
    out = forward(torch, *leaves, *args[n_leaves:])
    return out, *torch.autograd.grad(out, leaves, cotangent)


def _jax_backward(forward, jax, cotangent, *args, n_leaves=1):
    out, pullback = jax.vjp(lambda *xs: forward(jax, *xs, *args[n_leaves:]), *args[:n_leaves])
    return out, *pullback(cotangent)


def _softmax_backward(softmax, cotangent, ids, k):
    return softmax * (cotangent - recipes.reference("sum", softmax * cotangent, ids, k)[ids])


def segment_vjp(rng, op, n, k, width=1):
    """Forward and backward."""
    kind = op.removeprefix("vjp_segment_")
    x = make_values(rng, rows_of(n, width))
    ids = rng.permutation(n) % k  # no empty segments, where peers' forward values differ
    cotangent = make_values(rng, rows_of(n if kind == "softmax" else k, width))

    def reference():
        out, spread = recipes.reference(kind, x, ids, k), widen(cotangent)
        if kind == "softmax":
            return out, _softmax_backward(out, spread, ids, k)
        shares = np.ones_like(x) if kind == "mean" else x == out[ids]
        return out, shares * (spread / recipes.reference("sum", shares, ids, k))[ids]

    def ours(sk, cotangent, x, ids):
        out, pullback = sk.vjp(getattr(sk, f"segment_{kind}"), x, ids, k)
        return out, pullback(cotangent)

    def forward(recipe, library, x, ids):
        return recipe.apply(library, kind, x, ids, k)

    race = Race(reference, nbytes(x, ids, cotangent))
    race.add("sparsekit", ours, cotangent, x, ids)
    for recipe in *_TORCH_RECIPES, recipes.JAX:
        backward = _jax_backward if recipe is recipes.JAX else _torch_backward
        race.add(recipe.label, partial(backward, partial(forward, recipe)), cotangent, x, ids)
    return race


def _messages_backward(cotangent, table, weights, indices, ids):
    """The gradients of a weighted bag sum, for its table and its weights."""
    for_table = bags.reference("sum", cotangent, ids, indices, len(table), weights)
    return for_table, np.einsum("...d,...d", widen(cotangent)[ids], table[indices])


def weighted_vjp(rng, op, n, k, width):
    """Forward and backward, for the table and the weights."""
    table, cotangent = make_values(rng, (2, k, width))
    weights, indices, ids = make_values(rng, (n,)), make_ids(rng, n, k), make_ids(rng, n, k)
    args = cotangent, table, weights, indices, ids

    def reference():
        return bags.reference("sum", table, indices, ids, k, weights), *_messages_backward(*args)

    def ours(sk, cotangent, x, weights, indices, ids):
        out, pullback = sk.vjp(
            sk.sparse_segment_sum, x, indices, ids, k, weights=weights, wrt=("data", "weights")
        )
        return out, *pullback(cotangent)

    race = Race(reference, nbytes(*args))
    race.add("sparsekit", ours, *args)
    for label, backward, forward in [
        ("torch embedding_bag", _torch_backward, _bagged_messages),
        *((r.label, _torch_backward, partial(_messages, r)) for r in _TORCH_RECIPES),
        (recipes.JAX.label, _jax_backward, partial(_messages, recipes.JAX)),
    ]:
        race.add(label, partial(backward, forward, n_leaves=2), *args)
    return race


def _messages(recipe, library, x, weights, indices, ids):
    rows = bags.weighted(recipe.take(library, x, indices), weights)
    return recipe.apply(library, "sum", rows, ids, len(x))


def _bagged_messages(torch, x, weights, indices, ids):
    return torch_bags(torch, x, indices, ids, weights, k=len(x))


def torch_attention(rng, op, n, k, heads, width):
    """Graph attention: a softmax over each node's edges, then the weighted sum of neighbours."""
    values, cotangent = make_values(rng, (2, k, heads, width))
    scores, sources, targets = make_values(rng, (n, heads)), *make_ids(rng, (2, n), k)
    args = cotangent, values, scores, sources, targets

    def reference():
        weights = recipes.reference("softmax", scores, targets, k)
        for_values, for_weights = _messages_backward(cotangent, values, weights, sources, targets)
        out = bags.reference("sum", values, sources, targets, k, weights)
        return out, for_values, _softmax_backward(weights, for_weights, targets, k)

    def ours(sk, *arrays):
        torch, bridge = map(importlib.import_module, ["torch", "sparsekit.torch"])

        def layer(torch, values, scores, sources, targets):
            weights = bridge.segment_softmax(scores, targets, k)
            return bridge.sparse_segment_sum(values, sources, targets, k, weights=weights)

        return _torch_backward(layer, torch, *map(torch.from_numpy, arrays), n_leaves=2)

    def plain_layer(recipe, messages, torch, values, scores, sources, targets):
        # The shift changes no gradient, so a careful user detaches it.
        top = recipe.apply(torch, "max", scores.detach(), targets, k)
        powers = (scores - top.index_select(0, targets)).exp()
        weights = powers / recipe.apply(torch, "sum", powers, targets, k).index_select(0, targets)
        return messages(torch, values, weights, sources, targets)

    race = Race(reference, nbytes(*args))
    race.add("sparsekit", ours, *args)
    for label, recipe, messages in [
        ("torch embedding_bag", recipes.TORCH_SCATTER, _bagged_messages),
        *((r.label, r, partial(_messages, r)) for r in _TORCH_RECIPES),
    ]:
        layer = partial(plain_layer, recipe, messages)
        race.add(label, partial(_torch_backward, layer, n_leaves=2), *args)
    return race


case = cases_of("bags", bag_gradient)
vjp_case = cases_of("bags", segment_vjp)
weighted_case = cases_of("bags", weighted_vjp)
attention_case = cases_of("bags", torch_attention, needs="torch")

CASES = [
    case("sparse_segment_sum_grad", n=200 * K, k=8 * K, rows=50 * K, width=64),
    case("sparse_segment_mean_grad", n=400 * K, k=40 * K, rows=40 * K, width=20, ids="uniform"),
    case("sparse_segment_sqrt_n_grad", n=1 * M, k=20 * K, rows=100 * K, width=8),
    case("sparse_segment_sum_grad", n=100 * K, k=4 * K, rows=10 * M, width=64, sparse=True),
    case("sparse_segment_mean_grad", n=200 * K, k=8 * K, rows=1 * M, width=20, sparse=True),
    vjp_case("vjp_segment_mean", n=200 * K, k=10 * K, width=20),
    vjp_case("vjp_segment_max", n=200 * K, k=10 * K, width=20),
    vjp_case("vjp_segment_softmax", n=300 * K, k=30 * K, width=8),
    weighted_case("vjp_sparse_segment_sum", n=150 * K, k=15 * K, width=64),
    attention_case("torch_attention", n=150 * K, k=15 * K, heads=4, width=16),
    case("sparse_segment_sum_grad", n=2 * M, k=50 * K, rows=500 * K, width=64, full=True),
    vjp_case("vjp_segment_softmax", n=10 * M, k=500 * K, full=True),
    attention_case("torch_attention", n=1 * M, k=100 * K, heads=8, width=16, full=True),
]
