"""Values at the ends of their dtype's range, whose results are ordinary."""

import numpy as np
import pytest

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
