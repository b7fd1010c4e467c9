"""Sums of many arrays, and the gradient accumulators. Here ``n`` counts arrays."""

import operator
from functools import reduce

import numpy as np

from ..agreement import Sparse
from ..case import K, M, Race, cases_of
from ..inputs import make_ids, make_values, nbytes, widen
from .operands import make_operand, same, tensor_race


def _running_sum(arrays):
    """For NumPy and PyTorch: one fresh array, then everything else in place."""
    arrays = iter(arrays)
    total = next(arrays) + next(arrays)
    for array in arrays:
        total += array
    return total


def _running_mean(_, arrays):
    total = _running_sum(arrays)
    total /= len(arrays)
    return total


def _exact_sum(arrays):
    return _running_sum(map(widen, arrays))


def from_list(rng, op, n, size, dtype="f32"):
    arrays = [make_values(rng, (size,), dtype) for _ in range(n)]
    race = Race(lambda: _exact_sum(arrays), nbytes(*arrays))
    for label, function in {
        "sparsekit": lambda sk, xs: sk.accumulate_n(xs),
        "numpy loop": lambda _, xs: _running_sum(xs),
        "torch loop": lambda _, xs: _running_sum(xs),
        "jax sum": lambda _, xs: reduce(operator.add, xs),
        "tensorflow add_n": lambda tf, xs: tf.add_n(xs),
    }.items():
        race.add(label, function, arrays)
    return race


def from_generator(rng, op, n, size, generator):
    """Each array is made when asked for, so whoever keeps them pays in memory."""
    source = make_values(rng, (size,))
    race = Race(lambda: n * widen(source))
    race.add("sparsekit", lambda sk, x: sk.accumulate_n(x.copy() for _ in range(n)), source)
    race.add("numpy loop", lambda _, x: _running_sum(x.copy() for _ in range(n)), source)
    race.add("torch loop", lambda _, x: _running_sum(x.clone() for _ in range(n)), source)
    return race


def from_tensors(rng, op, n, entries, shape):
    parts = [make_operand(rng, entries, shape) for _ in range(n)]
    coords = np.concatenate([part.coords for part in parts], axis=1)
    return tensor_race(
        lambda: Sparse(coords, np.concatenate([part.values for part in parts]), shape),
        *parts,
        sparsekit=lambda sk, *parts: sk.accumulate_n(parts),
        **same(lambda _, *parts: reduce(operator.add, parts), "csr", "torch_coo"),
    )


def _apply_and_take(accumulator, gradients):
    for gradient in gradients:
        accumulator.apply_grad(gradient)
    return accumulator.take_grad(len(gradients))


def dense_accumulator(rng, op, n, size):
    """One round: apply `n` gradients, then take their mean. The loops have no lock to pay for."""
    gradients = [make_values(rng, (size,)) for _ in range(n)]

    def tensorflow(_, accumulator, gradients):
        for gradient in gradients:
            accumulator.apply_grad(gradient, local_step=2**62)  # never stale
        return accumulator.take_grad(n)

    race = Race(lambda: _exact_sum(gradients) / n, nbytes(*gradients))
    race.add(
        "sparsekit",
        lambda _, *args: _apply_and_take(*args),
        lambda sk: sk.ConditionalAccumulator(np.float32, (size,)),
        gradients,
    )
    race.add(
        "tensorflow ConditionalAccumulator",
        tensorflow,
        lambda tf: tf.compat.v1.ConditionalAccumulator(tf.float32, (size,)),
        gradients,
    )
    race.add("numpy loop", _running_mean, gradients)
    race.add("torch loop", _running_mean, gradients)
    return race


def sparse_accumulator(rng, op, n, touched, rows, width):
    shape = rows, width
    indices = [make_ids(rng, touched, rows, "zipf") for _ in range(n)]
    values = [make_values(rng, (touched, width)) for _ in range(n)]

    def by_product(sparse, indices, values):
        distinct, slots = np.unique(np.concatenate(indices), return_inverse=True)
        parts = np.full(len(slots), 1 / n, np.float32), slots, np.arange(len(slots) + 1)
        return Sparse((distinct,), sparse.csc_array(parts) @ np.concatenate(values), shape)

    def by_coalescing(torch, indices, values):
        total = torch.sparse_coo_tensor(torch.cat(indices)[None], torch.cat(values), shape)
        return total.coalesce().div_(n)

    race = Race(
        lambda: Sparse((np.concatenate(indices),), widen(np.concatenate(values)) / n, shape),
        nbytes(*indices, *values),
    )
    race.add(
        "sparsekit",
        lambda _, *args: _apply_and_take(*args),
        lambda sk: sk.SparseConditionalAccumulator(np.float32, shape),
        lambda sk: [sk.IndexedSlices(*pair, shape) for pair in zip(values, indices, strict=True)],
    )
    race.add("scipy unique, csc @", by_product, indices, values)
    race.add("torch coalesce", by_coalescing, indices, values)
    return race


list_case = cases_of("accumulate", from_list)
generator_case = cases_of("accumulate", from_generator)
dense_case = cases_of("accumulate", dense_accumulator)
sparse_case = cases_of("accumulate", sparse_accumulator)

CASES = [
    list_case("accumulate_n", n=4, size=100),
    list_case("accumulate_n", n=12, size=2 * M),
    list_case("accumulate_n", n=3, size=2 * M, dtype="f64"),
    list_case("accumulate_n", n=600, size=10 * K),
    list_case("accumulate_n", n=500, size=1 * K, dtype="f64"),
    generator_case("accumulate_n", n=200, size=100 * K, generator=True),
    cases_of("accumulate", from_tensors)("accumulate_n", n=8, entries=100 * K, shape=(10 * K,) * 2),
    dense_case("ConditionalAccumulator", n=16, size=1 * M),
    sparse_case("SparseConditionalAccumulator", n=16, touched=5 * K, rows=1 * M, width=64),
    list_case("accumulate_n", n=12, size=30 * M, full=True),
    list_case("accumulate_n", n=12, size=2 * M, dtype="f16", full=True),
    list_case("accumulate_n", n=12, size=2 * M, dtype="i32", full=True),
    dense_case("ConditionalAccumulator", n=200, size=1 * K, full=True),
]
