"""`IndexedSlices`: some rows of a dense array."""

import pickle

import numpy as np
import pytest
from oracles import assert_matches, segment_loop
from sampling import NUMBERS, disguised, ids, values

import sparsekit as sk


@pytest.mark.parametrize("row_shape", [(), (3,), (2, 5), (0,)])
def test_repeated_rows_mean_their_sum(row_shape, each_fold_strategy, rng):
    for dtype in NUMBERS:
        for n, height in [(0, 0), (0, 3), (12, 5), (12, 900)]:
            rows, numbers = values(rng, (n, *row_shape), dtype), ids(rng, n, height)
            expected = segment_loop("sum", rows, numbers, height, dtype=dtype)
            slices = sk.IndexedSlices(disguised(rng, rows), disguised(rng, numbers), expected.shape)
            assert_matches(slices.to_dense(), expected)
            merged = slices.coalesce()
            assert_matches(merged.indices, np.unique(numbers).astype("i8"))
            assert_matches(merged.values, expected[merged.indices])


def test_only_to_dense_needs_the_whole_height():
    slices = pickle.loads(pickle.dumps(sk.IndexedSlices([1, 2, 4], [2**61, 3, 2**61], (2**62,))))
    assert slices.coalesce().values.tolist() == [2, 5]
    with pytest.raises(MemoryError, match="shape"):
        slices.to_dense()
    with pytest.raises(TypeError, match="to_dense"):
        np.asarray(slices)


def test_the_arguments_are_copied():
    rows, numbers = np.ones(2), np.array([0, 1])
    slices = sk.IndexedSlices(rows, numbers, (2,))
    rows[:], numbers[:] = 9, 9
    assert slices.to_dense().tolist() == [1, 1]


@pytest.mark.parametrize("method", ["to_dense", "coalesce"])
def test_a_narrow_sum_that_does_not_fit(method):
    with pytest.raises(OverflowError, match="uint8"):
        getattr(sk.IndexedSlices(np.uint8([200, 100]), [1, 1], (2,)), method)()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1], [3], (3,)), IndexError, r"indices\[0\] = 3"),
        (([1], [[0]], (3,)), ValueError, "indices has shape"),
        (([1, 2], [0], (3,)), ValueError, "values has shape"),
        (([[1, 2]], [0], (3, 3)), ValueError, "values has shape"),
        (([1], [0], ()), ValueError, "dense_shape"),
        ((["a"], [0], (3,)), TypeError, "values has dtype"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        sk.IndexedSlices(*arguments)
