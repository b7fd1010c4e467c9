"""The migration page for JAX is true."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsekit as sk

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture
def rows(rng):
    data = rng.random((12, 2, 3), np.float32)
    data[0, 0, 0] = np.nan
    return data


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max"])
def test_segments_agree_when_empty_and_out_of_range(rows, name):
    ids = np.array([0, 3, 3, 7, -1, 0, 2, 2, 3, 0, 2, 9])
    theirs = getattr(jax.ops, f"segment_{name}")(rows, ids, 5)
    assert_allclose(getattr(sk, f"segment_{name}")(rows, ids, 5, mode="drop"), theirs, 1e-6)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "min", "max"])
def test_updates(rng, rows, name):
    x, i = rng.random((6, 2, 3), np.float32), rng.choice([0, 1, 4, 8], 12)
    scatter = getattr(sk, f"scatter_nd_{name[:3]}")
    theirs = getattr(jnp.array(x).at[i], name)(rows)
    assert_allclose(scatter(x, i[:, None], rows, mode="drop"), theirs, 1e-5, 1e-6)


def test_set_scatter_and_gather(rng, rows):
    order, i, j = rng.permutation(12), rng.integers(0, 12, 30), rng.integers(0, 2, 30)
    x = jnp.array(rows)
    assert_array_equal(
        sk.scatter_nd_update(np.array(x), order[:, None], rows), x.at[order].set(rows)
    )
    v = sk.gather_nd(x, (i, j))
    assert_array_equal(v, x[i, j])
    assert_allclose(sk.scatter_nd((i, j), v, x.shape), jnp.zeros(x.shape).at[i, j].add(v), 1e-6)


def test_vjp(rng, rows):
    ids, cotangent = rng.choice([0, 2], 12), rng.random((4, 2, 3), np.float32)
    _, theirs = jax.vjp(lambda x: jax.ops.segment_sum(x, ids, 4), rows)
    _, ours = sk.vjp(sk.segment_sum, rows, ids, 4)
    assert_array_equal(ours(cotangent), theirs(cotangent)[0])


def test_folds(rows):
    start = np.ones((2, 3), np.float32)
    last, carries = jax.lax.scan(lambda carry, x: (carry + x, carry + x), start, rows)
    assert_allclose(sk.scan(np.add, rows, start), carries, 1e-6)
    assert_allclose(sk.foldl(np.add, rows, start), last, 1e-6)
    assert_array_equal(sk.map_fn(lambda x: x.T, rows), jax.lax.map(lambda x: x.T, rows))


def test_bcoo(rng, rows):
    sparse = pytest.importorskip("jax.experimental.sparse")
    indices, data, shape = rng.integers(0, 4, (rows.size, 3)), rows.ravel(), (4, 5, 4)
    m, st = sparse.BCOO((data, indices), shape=shape), sk.SparseTensor(indices, data, shape)
    assert_allclose(st.to_dense(), m.todense(), 1e-6)
    assert_array_equal(st.coalesce().indices, m.sum_duplicates().indices)


def test_a_traced_argument_is_refused(rows):
    with pytest.raises(TypeError):
        jax.jit(lambda x: sk.segment_sum(x, np.zeros(12, int)))(rows)
