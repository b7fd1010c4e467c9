"""`sparse_segment_sum_grad` and its family, dense and sparse."""

import numpy as np
import pytest
from observing import peak_bytes
from oracles import assert_matches, bag_loop, result_dtype, widened
from sampling import NUMBERS, disguised, ids, pick, values

import sparsekit as sk

KNOWN = {
    "sum": [1, 0, 0, 101],
    "mean": [0.5, 0, 0, 100.5],
    "sqrt_n": [0.5**0.5, 0, 0, 100 + 0.5**0.5],
}


@pytest.mark.parametrize("op", KNOWN)
def test_known_answers(op):
    actual = getattr(sk, f"sparse_segment_{op}_grad")([1.0, 10, 100], [3, 0, 3], [0, 0, 2], 4)
    assert_matches(actual, np.array(KNOWN[op], float))


@pytest.mark.parametrize("op", KNOWN)
def test_it_is_the_transpose_of_the_forward_map(op, each_strategy, rng):
    call = getattr(sk, f"sparse_segment_{op}_grad")
    for dtype in NUMBERS * 3:
        shape, ids_shape = pick(rng, [((12,), (12,)), ((4, 3), (4, 1)), ((0,), (0,))])
        height, grad = pick(rng, [3, 70]), values(rng, (5, *pick(rng, [(), (7,), (2, 3)])), dtype)
        rows, segment_ids = ids(rng, shape, height, stray=True), ids(rng, ids_shape, 5, stray=True)
        weights = pick(rng, [None, rng.random(shape) < 0.8])
        matrix = bag_loop(op, np.eye(height), rows, segment_ids, 5, weights)
        expected = np.tensordot(matrix.T, widened(grad), 1).astype(result_dtype(op, dtype))

        arguments = disguised(rng, grad), rows, segment_ids, height
        assert_matches(call(*arguments, weights=weights, mode="drop"), expected, f"{dtype}")
        slices = call(*arguments, weights=weights, mode="drop", sparse=True)
        used = rows[(rows >= 0) & (rows < height) & (segment_ids >= 0) & (segment_ids < 5)]
        assert slices.dense_shape == expected.shape
        assert_matches(slices.indices, np.unique(used).astype("i8"))
        assert_matches(slices.values, expected[slices.indices])


@pytest.mark.parametrize("op", KNOWN)
def test_heads_agree_with_vjp(op, rng):
    pairs, weights, grad = (
        (ids(rng, 9, 4), ids(rng, 9, 3)),
        rng.random((9, 2)),
        rng.random((3, 2, 5)),
    )
    forward = getattr(sk, f"sparse_segment_{op}")
    expected = sk.vjp(forward, np.ones((4, 2, 5)), *pairs, 3, weights=weights)[1](grad)
    actual = getattr(sk, f"sparse_segment_{op}_grad")(grad, *pairs, 4, weights=weights, sparse=True)
    assert_matches(actual.to_dense(), expected)


@pytest.mark.parametrize("op", KNOWN)
def test_a_sparse_gradient_does_not_pay_for_the_height(op):
    call, rows = getattr(sk, f"sparse_segment_{op}_grad"), [2**61, 5, 2**61]
    assert call([[1.0]], rows, [0] * 3, 2**62, sparse=True).indices.tolist() == [5, 2**61]
    assert peak_bytes(lambda: call([[1.0]], [7, 5], [0, 0], 10**7, sparse=True)) < 10**5


@pytest.mark.parametrize("op", KNOWN)
@pytest.mark.parametrize("sparse", [False, True])
def test_bad_arguments(op, sparse, each_strategy):
    for arguments, error, message in [
        (([0, 4], [0, 1], 4), IndexError, r"indices\[1\] = 4 .* \[0, 4\)"),
        (([0, 900], [0, 1], 900), IndexError, r"indices\[1\] = 900"),
        (([3, 0], [0, 2], 4), IndexError, r"segment_ids\[1\] = 2 .* \[0, 2\)"),
        (([0, 1], [0], 4), ValueError, "segment_ids has shape"),
        (([0, 1], [0, 1], -1), ValueError, "output_dim0 is -1"),
        (([0, 1], sk.Segments([0, 1], 3), 4), ValueError, "segment_ids .* is 3; expected 2$"),
        ((sk.Segments([0, 1]), [0, 1], 4), ValueError, "indices .* is 2; expected 4$"),
    ]:
        with pytest.raises(error, match=message):
            getattr(sk, f"sparse_segment_{op}_grad")([1.0, 2.0], *arguments, sparse=sparse)
