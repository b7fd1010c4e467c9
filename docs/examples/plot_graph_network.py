"""
Train a graph network with NumPy alone
======================================

Classify the nodes of a graph from noisy features and 5% of the labels. Each layer averages over a
node's neighbours with `sparse_segment_mean`, and `vjp` carries the gradient back.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree

import sparsekit as sk

rng = np.random.default_rng(0)
n_nodes, n_classes, n_neighbours, width = 2000, 3, 12, 16

# %%
# The classes are the arms of a spiral, and each node hears from those nearest to it, itself
# included. The edges never change, so they are grouped once.
positions = rng.uniform(-1, 1, (n_nodes, 2))
turns = (np.arctan2(*positions.T) + 2.5 * np.hypot(*positions.T)) / (2 * np.pi)
labels = (turns % 1 * n_classes).astype(int)
truth = np.eye(n_classes)[labels]
features = truth + rng.normal(0, 1.2, truth.shape)
is_known = rng.random(n_nodes) < 0.05

sources = KDTree(positions).query(positions, n_neighbours)[1].ravel()
targets = sk.Segments.from_lengths(np.full(n_nodes, n_neighbours))

# %%
# Two layers, trained by gradient descent on the cross-entropy of the known nodes.
first = rng.normal(0, 0.3, (n_classes, width))
second = rng.normal(0, 0.3, (width, n_classes))
pooled = sk.sparse_segment_mean(features, sources, targets)
accuracies = []
for _ in range(40):
    hidden = np.maximum(pooled @ first, 0)
    logits, pullback = sk.vjp(sk.sparse_segment_mean, hidden @ second, sources, targets)
    chances = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    accuracies.append((logits.argmax(axis=1) == labels)[~is_known].mean())

    d_messages = pullback((chances - truth) * is_known[:, None] / is_known.sum())
    d_hidden = d_messages @ second.T * (hidden > 0)
    second -= 0.5 * hidden.T @ d_messages
    first -= 0.5 * pooled.T @ d_hidden

# %%
# A node's own features say little. Its neighbourhood recovers the spiral.
figure, (alone, network, curve) = plt.subplots(1, 3, figsize=(10, 3.5), layout="constrained")
for ax, title, scores in [(alone, "Features alone", features), (network, "Network", logits)]:
    guesses = scores.argmax(axis=1)
    ax.scatter(*positions.T, c=[f"C{guess}" for guess in guesses], s=7)
    accuracy = (guesses == labels)[~is_known].mean()
    ax.set(title=f"{title}: {accuracy:.0%} right", xticks=[], yticks=[], aspect="equal")
curve.plot(accuracies, color="black")
curve.set(title="Accuracy on unlabelled nodes", xlabel="Step", ylim=(0, 1))
plt.show()
