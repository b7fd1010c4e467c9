"""
Train an embedding-bag classifier from threads
==============================================

Sort documents into topics by the mean of their words' embeddings. Worker threads compute gradients
for only the rows that a batch touches, and a `SparseConditionalAccumulator` pools them.
"""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np

import sparsekit as sk

n_words, n_topics, max_length = 20_000, 4, 40
n_workers, batch_size, n_steps = 3, 16, 200


def documents(rng, count):
    """Return topics, and words padded with -1. Half of the words are chosen for the topic.

    A word's number modulo 5 is the topic that it suggests, or 4 for none.
    """
    topics = rng.integers(n_topics, size=count)
    shape = (count, max_length)
    kinds = np.where(rng.random(shape) < 1 / 2, topics[:, None], rng.integers(5, size=shape))
    words = rng.integers(n_words // 5, size=shape) * 5 + kinds
    words[np.arange(max_length) >= rng.integers(10, max_length, size=(count, 1))] = -1
    return topics, words


# %%
# The model is a table with a point in the plane for each word. Each topic has a fixed direction.
table = np.zeros((n_words, 2))
directions = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
table_lock = threading.Lock()
accumulator = sk.SparseConditionalAccumulator(table.dtype, table.shape)


def embed(words):
    with table_lock:
        return sk.sparse_segment_mean(table, words, np.arange(len(words))[:, None], mode="drop")


def gradient(topics, words):
    chances = np.exp(embed(words) @ directions.T)
    chances /= chances.sum(axis=1, keepdims=True)
    d_bags = (chances - np.eye(n_topics)[topics]) @ directions / len(words)
    bags = np.arange(len(words))[:, None]
    return sk.sparse_segment_mean_grad(d_bags, words, bags, n_words, sparse=True, mode="drop")


def work(seed):
    """Offer gradients until the accumulator closes, and return whether each was fresh enough."""
    rng, counted = np.random.default_rng(seed), []
    with sk.num_threads(1), contextlib.suppress(sk.AccumulatorClosed):
        while True:
            step = accumulator.global_step
            counted.append(accumulator.apply_grad(gradient(*documents(rng, batch_size)), step))
    return counted


# %%
# The main thread takes the mean gradient and updates those rows in place. Which gradients arrive in
# time depends on the scheduler, so runs differ.
test_topics, test_words = documents(np.random.default_rng(99), 1000)
accuracies = []
with ThreadPoolExecutor(n_workers) as pool, contextlib.closing(accumulator):
    workers = [pool.submit(work, seed) for seed in range(n_workers)]
    for _ in range(n_steps):
        guesses = (embed(test_words) @ directions.T).argmax(axis=1)
        accuracies.append((guesses == test_topics).mean())
        rows = accumulator.take_grad(n_workers, timeout=60)
        with table_lock:
            sk.scatter_nd_sub(table, rows.indices[:, None], 300 * rows.values)

counted = np.concatenate([worker.result() for worker in workers])
print(f"{counted.sum():.0f} of {len(counted)} gradients were counted; the others were stale.")
print(f"The last step touched {len(rows.indices):,} of {n_words:,} rows.")

# %%
# Documents that training never saw have moved towards their topic's direction.
figure, (plane, curve) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
plane.scatter(*embed(test_words).T, c=[f"C{topic}" for topic in test_topics], s=8)
plane.set(title="Test documents, coloured by topic", aspect="equal")
curve.plot(accuracies, color="black")
curve.set(title=f"Test accuracy: {accuracies[-1]:.0%}", xlabel="Step", ylim=(0, 1.02))
plt.show()
