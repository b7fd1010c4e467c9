"""`embedding_lookup_sparse` with `default_id`, `max_norm` and `mode`, against a plain loop."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from tensor_forms import random_form

import sparsekit as sk

TABLE = np.array([[3.0, 4.0], [0.0, 1.0], [0.0, 0.0]])
BAGS = sk.SparseTensor([[0, 0], [0, 1], [2, 0]], [0, 1, 2], (3, 2))


def lookup_loop(table, ids, weights, combiner, default_id, max_norm):
    out = np.zeros(ids.shape[:-1] + table.shape[1:])
    for bag in np.ndindex(ids.shape[:-1]):
        entries = zip(ids.indices[:, :-1].tolist(), ids.values, weights, strict=True)
        members = [(i, w) for at, i, w in entries if tuple(at) == bag and 0 <= i < len(table)]
        if not members and default_id is not None:
            members = [(default_id, 1.0)]
        terms = []
        for i, weight in members:
            norm = np.sqrt(np.sum(np.square(table[i], dtype=float)))
            terms.append(
                table[i] * weight * (max_norm / norm if max_norm and norm > max_norm else 1)
            )
        factors = np.array([weight for _, weight in members])
        divisor = {"mean": factors.sum(), "sqrt_n": np.sqrt(factors @ factors)}.get(combiner, 1)
        if terms:
            out[bag] = (np.max if combiner == "max" else np.sum)(terms, axis=0) / divisor
    return out


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n", "max"])
def test_against_a_loop_at_any_rank(combiner):
    rng = np.random.default_rng(0)
    for _ in range(100):
        table = rng.normal(0, 3, (6, *rng.integers(1, 4, rng.integers(3))))
        table = table.astype(rng.choice(["f4", "f8", ">f8", "i2"]), order=rng.choice(["C", "F"]))
        ids = random_form(rng, rng.integers(1, 5, rng.integers(1, 4)), int, nnz=rng.integers(12))
        ids = ids.with_values(rng.integers(-2, 9, ids.nnz))
        weights = rng.random(ids.nnz) + 0.5 if rng.random() < 0.5 else None
        options = {"default_id": rng.choice([None, 0, 4]), "max_norm": rng.choice([None, 2.5])}
        before = table.copy()
        sp_weights = None if weights is None else ids.with_values(weights)
        out = sk.embedding_lookup_sparse(table, ids, sp_weights, combiner, **options, mode="drop")
        weights = np.ones(ids.nnz) if weights is None else weights
        assert_allclose(out, lookup_loop(table, ids, weights, combiner, **options), 1e-5, 1e-5)
        assert table.dtype.kind == "i" or out.dtype.char == table.dtype.char
        assert_array_equal(table, before)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200, 1j])
def test_norms_of_any_size(scale):
    out = sk.embedding_lookup_sparse(TABLE * scale, BAGS, None, "sum", max_norm=2.5 * abs(scale))
    assert_allclose(out, np.array([[1.5, 3], [0, 0], [0, 0]]) * scale)


def test_only_the_rows_that_are_read_are_clipped():
    table = np.broadcast_to(TABLE[0], (10**12, 2))
    assert_allclose(sk.embedding_lookup_sparse(table, BAGS, max_norm=1)[0], [0.6, 0.8])


def test_ids_and_weights_may_be_scipys():
    ids = scipy.sparse.csr_array([[1, 0, 1], [0, 0, 0]])
    out = sk.embedding_lookup_sparse(TABLE, ids, 2.0 * ids, "sum", default_id=0)
    assert_array_equal(out, [[0, 4], [3, 4]])


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (IndexError, r"default_id = 3 is out of range \[0, 3\)", {"default_id": 3, "mode": "drop"}),
        (IndexError, "default_id = -1", {"default_id": -1}),
        (TypeError, "default_id", {"default_id": 1.0}),
        (TypeError, "max_norm", {"max_norm": "1"}),
        (ValueError, "max_norm", {"max_norm": 0}),
        (ValueError, "max_norm", {"max_norm": np.nan}),
        (ValueError, "mode", {"mode": "clip"}),
    ],
)
def test_refusals(error, message, options):
    with pytest.raises(error, match=message):
        sk.embedding_lookup_sparse(TABLE, BAGS, **options)


@pytest.mark.parametrize("options", [{}, {"default_id": 0}, {"max_norm": 1}])
def test_a_bad_id_is_named_and_the_advice_works(options):
    ids = BAGS.with_values([1, -1, 2])
    with pytest.raises(IndexError, match=r'sp_ids.values\[1\] = -1 .* pass mode="drop"'):
        sk.embedding_lookup_sparse(TABLE, ids, **options)
    assert_array_equal(sk.embedding_lookup_sparse(TABLE, ids, **options, mode="drop")[0], [0, 1])
