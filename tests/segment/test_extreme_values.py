"""Values at the ends of their dtype's range, whose results are ordinary."""

import numpy as np
import pytest
from oracles import assert_matches

import sparsekit as sk


@pytest.mark.parametrize("width", [1, 3, 70])
@pytest.mark.parametrize("lengths", [[2, 0, 5, 1], [3, 40_000, 2]])
def test_float32_partial_sums_do_not_overflow(width, lengths):
    data = np.full((sum(lengths), width), 2.0**127, np.float32)
    means = sk.segment_mean(data, sk.Segments.from_lengths(lengths))
    expected = np.where(np.array(lengths)[:, None], 2.0**127, np.zeros(width))
    np.testing.assert_array_equal(means, expected)


def test_partial_sums_in_place_do_not_overflow():
    target = np.ones((2, 600), np.float32)
    updates = np.repeat(np.float32([3e38, 3e38, -3e38, -3e38, 2])[:, None], 600, axis=1)
    sk.scatter_nd_add(target, [[1]] * 5, updates)
    np.testing.assert_array_equal(target[:, 599], [1, 3])


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_weighted_mean_depends_only_on_the_ratios(scale):
    mean = sk.sparse_segment_mean(np.float32([2, 6]), [0, 1], [0, 0], weights=[scale, 3 * scale])
    np.testing.assert_array_equal(mean, np.float32([5]))


@pytest.mark.parametrize("offset", [np.int64(2**60), np.int64(-(2**62)), np.uint64(2**64 - 9)])
def test_variance_of_large_integers_does_not_cancel(offset):
    data = offset + np.array([2, 4, 6, 8], offset.dtype)
    np.testing.assert_array_equal(sk.segment_var(data, [0, 0, 0, 0]), [5.0])


@pytest.mark.parametrize("container", [np.asarray, sk.SparseTensor.from_dense])
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4"])
def test_a_sum_that_wraps_back_into_range_does_not_fit(container, dtype):
    for data in ([2**62] * 4, [-(2**63), -(2**63), 7], np.uint64([2**64 - 1, 2])):
        with pytest.raises(OverflowError, match=np.dtype(dtype).name):
            sk.segment_sum(container(data), [0] * len(data), dtype=dtype)
    only_passes_through = container([2**62] * 4 + [-(2**62)] * 4 + [5])
    assert sk.segment_sum(only_passes_through, [0] * 9, dtype=dtype)[0] == 5


SCALES = [1e-310, 1e-200, 1e-60, 1e60, 1e200, 4e307]
DIVISORS = {"mean": 7, "sqrt_n": 5}  # of the weights 3 and 4


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("op", DIVISORS)
def test_averages_depend_only_on_the_ratios_within_each_segment(op, dtype):
    data, n = np.array([5, 10], dtype), len(SCALES)
    pairs, weights = ([0, 1] * n, np.repeat(range(n), 2)), np.outer(SCALES, [3, 4]).ravel()
    out = getattr(sk, f"sparse_segment_{op}")(data, *pairs, n + 1, weights=weights)
    assert_matches(out, np.array([55 / DIVISORS[op]] * n + [0], dtype))
    grad = getattr(sk, f"sparse_segment_{op}_grad")(np.ones(n, dtype), *pairs, 2, weights=weights)
    assert_matches(grad, (n * np.array([3, 4]) / DIVISORS[op]).astype(dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", SCALES[1:-1])
@pytest.mark.parametrize(
    ("op", "slopes"), [("mean", [-20 / 49, 15 / 49]), ("sqrt_n", [-8 / 25, 6 / 25])]
)
def test_gradients_of_averages_scale_against_the_weights(op, slopes, scale, dtype):
    call, weights = getattr(sk, f"sparse_segment_{op}"), scale * np.array([3, 4])
    data, wrt = np.array([5, 10], dtype), ("data", "weights")
    _, pullback = sk.vjp(call, data, [0, 1], [0, 0], weights=weights, wrt=wrt)
    for_data, for_weights = pullback([1])
    assert_matches(for_data, (np.array([3, 4]) / DIVISORS[op]).astype(dtype))
    np.testing.assert_allclose(for_weights * scale, slopes, 1e-6)


@pytest.mark.parametrize("exponent", [-50, 50])
@pytest.mark.parametrize(("op", "factors"), [("sum", [1, 2]), ("min", [1, 0]), ("max", [0, 2])])
def test_weights_beyond_float32_meet_float32_data(op, factors, exponent):
    data = np.full(2, 10.0 ** (-0.6 * exponent), "f4")
    weights, unit = 10.0**exponent * np.array([1, 2]), 10.0 ** (0.4 * exponent)
    call = getattr(sk, f"sparse_segment_{op}")
    out, pullback = sk.vjp(call, data, [0, 1], [0, 0], weights=weights)
    assert_matches(out / unit, np.float32([sum(factors)]))
    assert_matches(pullback(data[:1]) / unit, np.float32(factors))
    if op == "sum":
        grad = sk.sparse_segment_sum_grad(data[:1], [0, 1], [0, 0], 2, weights=weights)
        assert_matches(grad / unit, np.float32(factors))
