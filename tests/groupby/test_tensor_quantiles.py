"""The quantiles of a tensor by segment are those of its dense form."""

import numpy as np
import pytest
import sampling
import scipy.sparse
from groupby_helpers import assert_same
from sampling import pick
from tensor_forms import random_form
from tensor_helpers import assert_canonical, dense_of

import sparsekit as sk


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
def test_implicit_zeros_take_part(rng, method):
    for _ in range(30):
        shape = pick(rng, [(9,), (7, 5), (3, 150), (4, 3, 5), (6, 0)])
        dtype = pick(rng, ["?", "i4", "u8", "f4", "f8"])
        st = random_form(rng, shape, dtype, nnz=int(np.prod(shape) * pick(rng, [0.1, 1, 3])))
        axis = int(rng.integers(len(shape)))
        ids = sampling.ids(rng, shape[axis : axis + pick(rng, [1, 2])], 3, stray=True)
        q = pick(rng, [0.5, [0.9, 0.1, 0.5], [[0], [1]]])
        result = sk.segment_quantile(
            st, ids, 3, q=q, method=method, axis=axis, fill_value=0, mode="drop"
        )
        assert_canonical(result)
        assert result.values.all()
        rows = np.moveaxis(dense_of(st), range(axis, axis + ids.ndim), range(ids.ndim))
        for segment in range(3):
            actual = dense_of(result).take(segment, np.ndim(q) + axis).astype(float)
            items = rows[ids == segment].astype(float)
            expected = np.quantile(items, q, 0, method=method) if items.size else 0 * actual
            assert_same(actual, np.asarray(expected), 1e-6)


def test_stored_nans():
    matrix = scipy.sparse.csr_array([[np.nan, np.nan, 4.0], [np.nan, 0, 0], [np.nan, 3, 0]])
    for options, expected in [
        ({}, [np.nan, np.nan, 0]),
        ({"skipna": True}, [np.nan, 1.5, 0]),
        ({"skipna": True, "fill_value": 0}, [0, 1.5, 0]),
    ]:
        assert_same(
            sk.segment_median(matrix, [0, 0, 0], **options).to_dense(), np.array([expected], float)
        )


def test_the_cost_follows_the_entries():
    st = sk.SparseTensor([[0, 10**15], [2, 10**15], [1, 7]], [3.0, 5.0, 1.0], (3, 10**16))
    result = sk.segment_median(st, [0, 0, 0])
    assert (result.indices.tolist(), result.values.tolist()) == ([[0, 10**15]], [3])


def test_a_result_that_would_be_dense_is_refused():
    st = sk.SparseTensor.from_dense([[1, 0], [3, 0]])
    with pytest.raises(ValueError, match=r"segment is empty.*pass fill_value=0"):
        sk.segment_median(st, [1, 1])
    with pytest.raises(ValueError, match="fill_value is 1; expected 0 or None"):
        sk.segment_median(st, [1, 1], fill_value=1)
    assert sk.segment_median(st, [1, 1], fill_value=0).to_dense().tolist() == [[0, 0], [2, 0]]
