"""Whole models, written on sparsekit and NumPy alone."""

import numpy as np
import scipy.io
from differences import assert_is_gradient

import sparsekit as sk


def attention(features, keys, sources, targets):
    """Return a multi-head graph attention layer's output, and its pullback."""
    own, pull_own = sk.vjp(sk.gather_nd, features, targets[:, None])
    other, pull_other = sk.vjp(sk.gather_nd, features, sources[:, None])
    shares, pull_scores = sk.vjp(sk.segment_softmax, (own * other * keys).sum(-1), targets)
    out, pull_messages = sk.vjp(
        sk.sparse_segment_sum, features, sources, targets, weights=shares, wrt=("data", "weights")
    )

    def pullback(cotangent):
        d_features, d_shares = pull_messages(cotangent)
        d_scores = pull_scores(d_shares)[..., None]
        d_features += pull_own(d_scores * other * keys) + pull_other(d_scores * own * keys)
        return d_features, (d_scores * own * other).sum(0)

    return out, pullback


def test_attention_gradients(rng):
    features, keys = rng.standard_normal((6, 3, 4)), rng.standard_normal((3, 4))
    edges = rng.integers(0, 6, (2, 25))
    out, pullback = attention(features, keys, *edges)
    cotangent = rng.standard_normal(out.shape)

    def loss(features, keys):
        return (attention(features, keys, *edges)[0] * cotangent).sum()

    d_features, d_keys = pullback(cotangent)
    assert_is_gradient(d_features, lambda point: loss(point, keys), features)
    assert_is_gradient(d_keys, lambda point: loss(features, point), keys)


def linear_map(rows, columns, shape):
    """Return a function that multiplies by the matrix with these entries, and gives a pullback."""
    rows, columns = sk.Segments(rows, shape[0]), sk.Segments(columns, shape[1])
    return lambda x, entries: sk.vjp(sk.sparse_segment_sum, x, columns, rows, weights=entries)


def dropout(rng, shape):
    return 2 * (rng.random(shape, np.float32) < 0.5).astype(np.float32)


def test_a_two_layer_gcn_learns_cora(data_dir):
    words = scipy.io.mmread(data_dir / "cora/features.mtx.gz", spmatrix=False)
    labels, split = np.loadtxt(data_dir / "cora/labels.txt", str, unpack=True)
    labels, train, n = labels.astype(int), split == "train", len(labels)
    loops = np.arange(n).repeat(2).reshape(n, 2)
    sources, targets = np.unique([*np.loadtxt(data_dir / "cora/edges.txt", int), *loops], axis=0).T
    degrees = sk.segment_count(targets)
    links = np.float32((degrees[sources] * degrees[targets]) ** -0.5)
    frequencies = np.float32(1 / sk.segment_count(words.row)[words.row])
    embed = linear_map(words.row, words.col, words.shape)
    propagate = linear_map(targets, sources, (n, n))

    rng = np.random.default_rng(0)
    shapes = (words.shape[1], 16), (16, labels.max() + 1)
    layers = [np.float32(rng.uniform(-1, 1, s) * (6 / sum(s)) ** 0.5) for s in shapes]
    moments = [np.zeros((2, *s), np.float32) for s in shapes]
    for step in range(1, 201):
        embedded, pull_words = embed(layers[0], frequencies * dropout(rng, words.nnz))
        hidden, pull_first = propagate(embedded, links)
        gate = (hidden > 0) * dropout(rng, hidden.shape)
        logits, pull_second = propagate((hidden * gate) @ layers[1], links)
        shares = sk.segment_softmax(logits, np.zeros(logits.shape[1], int), axis=1)
        shares[np.arange(n), labels] -= 1
        d_mixed = pull_second(shares * train[:, None] / train.sum())
        d_first = pull_words(pull_first(d_mixed @ layers[1].T * gate)) + 5e-4 * layers[0]
        gradients = d_first, (hidden * gate).T @ d_mixed
        for layer, (mean, square), gradient in zip(layers, moments, gradients, strict=True):  # Adam
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            layer -= 0.01 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)

    hidden = propagate(embed(layers[0], frequencies)[0], links)[0].clip(0)
    is_right = propagate(hidden @ layers[1], links)[0].argmax(1) == labels
    assert is_right[split == "test"].mean() >= 0.8
