"""The rows of the pages for SciPy, pydata/sparse and NumPy give what those libraries give."""

import functools
import re

import numpy as np
import pytest
import scipy.sparse
from manual import recipes
from numpy.testing import assert_allclose

import sparsekit as sk

NAMES = vars(sk) | {"np": np, "functools": functools}


def dense(result):
    if isinstance(result, sk.SparseTensor):
        return result.to_dense()
    return np.asarray(result.todense() if hasattr(result, "todense") else result)


def assert_same(ours, theirs):
    assert dense(ours).shape == dense(theirs).shape
    assert_allclose(dense(ours), dense(theirs), atol=1e-12)


def outcome(code, names, target):
    """Return the value of `code`, or its `target` afterwards if it works in place."""
    names = names | {target: names[target].copy()}
    if re.search(r"\bout\b|[ *]= ", code):
        exec(code, names)
        return names[target]
    return eval(code, names)


def cells(rng, shape):
    """Return an array that is mostly zeros, with an empty row and a NaN."""
    array = rng.integers(1, 5, shape) * (rng.random(shape) < 0.4) / 2
    array[1], array.flat[0] = 0, np.nan
    return array


@pytest.mark.parametrize(("theirs", "ours"), recipes("scipy"))
def test_scipy(rng, theirs, ours):
    a = scipy.sparse.csr_array(cells(rng, (6, 5)))
    labels = np.array([3, 0, 0, 2, 3, 0])
    names = vars(scipy.sparse) | NAMES
    st = sk.SparseTensor.from_scipy(a)
    names |= {"a": a, "st": st, "f": rng.random(6), "t": 1, "n": 4, "k": 1, "shape": (3, 4)}
    names |= {"v": rng.random(20), "i": rng.integers(0, 3, 20), "j": rng.integers(0, 4, 20)}
    names |= {"labels": labels, "indicator": scipy.sparse.csr_array(np.eye(4)[labels].T)}
    assert_same(eval(ours, names), outcome(theirs, names, "a"))


@pytest.mark.parametrize(("theirs", "ours"), recipes("pydata_sparse"))
def test_pydata_sparse(rng, theirs, ours):
    sparse = pytest.importorskip("sparse")
    array = cells(rng, (4, 5, 3))
    names = NAMES | {"sparse": sparse, "factor": rng.random((3, 2))}
    names |= {"x": sparse.COO.from_numpy(array), "st": sk.SparseTensor.from_dense(array)}
    assert_same(eval(ours, names), eval(theirs, names))


@pytest.mark.filterwarnings("ignore:invalid value encountered in divide")
@pytest.mark.parametrize(("theirs", "ours"), recipes("numpy"))
def test_numpy(rng, theirs, ours):
    x, ids = rng.random(40), rng.choice([0, 1, 3], 40)
    x[0], ids[:3] = np.nan, [0, 1, 3]
    names = NAMES | {"x": x, "ids": ids, "n": 4, "offsets": [0, 3, 10, 40], "ufunc": np.add}
    names |= {"u": rng.random(40), "v": rng.random(40), "edges": [[0, 0.2, 1], [0, 0.5, 0.6, 1]]}
    names |= {"table": rng.random(9), "rows": rng.integers(0, 9, 40), "fn": np.maximum}
    names |= {"i": ids, "j": ids[::-1], "arrays": list(rng.random((3, 2, 2, 2)))}
    names |= {"out": np.ones((4, 4) if "(i, j)" in ours else 4), "indices": ids[:, None]}
    assert_same(outcome(ours, names, "out"), outcome(theirs, names, "out"))
