"""`embedding_lookup_sparse`."""

import math

import numpy as np
import pytest
from oracles import assert_matches, bag_loop
from sampling import disguised, ids, values

import sparsekit as sk

BAGS = sk.SparseTensor([[0, 0], [0, 1]], [0, 2], (2, 2))


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n", "max"])
@pytest.mark.parametrize("shape", [(4,), (9, 2), (3, 4, 2), (0, 2), (3, 0)])
def test_random_bags_with_repeated_coordinates(combiner, shape, rng):
    n, n_bags = 12 * all(shape), math.prod(shape[:-1])
    for dtype, row_shape in [("f4", (3,)), ("f2", (2, 2)), ("i4", ())]:
        params, rows = values(rng, (7, *row_shape), dtype), ids(rng, n, 7)
        cells = rng.integers(0, np.maximum(shape, 1), (n, len(shape)))
        bags = np.ravel_multi_index(cells.T, shape) // max(shape[-1], 1)
        sp_ids = sk.SparseTensor(cells, rows, shape)
        for weights in (None, values(rng, n, "f8")):
            sp_weights = None if weights is None else sk.SparseTensor(cells, weights, shape)
            actual = sk.embedding_lookup_sparse(
                disguised(rng, params), sp_ids, sp_weights, combiner
            )
            expected = bag_loop(combiner, params, rows, bags, n_bags, weights, fill_value=0)
            assert_matches(actual, expected.reshape(shape[:-1] + row_shape))


def test_the_default_is_the_mean_and_a_stored_zero_is_an_id():
    assert sk.embedding_lookup_sparse([2.0, 0, 8], BAGS).tolist() == [5, 0]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"params": np.ones(2)}, IndexError, r"sp_ids.values\[1\] = 2 .* \[0, 2\)"),
        ({"sp_ids": BAGS.with_values([0.0, 1.0])}, TypeError, "sp_ids.values has dtype"),
        ({"sp_ids": [[0, 1]]}, TypeError, "sp_ids"),
        ({"sp_weights": [1.0, 1.0]}, TypeError, "sp_weights"),
        ({"sp_weights": BAGS.T}, ValueError, "sp_weights has other indices"),
        ({"sp_weights": BAGS.reset_shape((3, 2))}, ValueError, "sp_weights has other indices"),
        ({"combiner": "sqrtn"}, ValueError, "combiner is 'sqrtn'"),
        ({"sp_ids": BAGS.reset_shape((2**60, 2))}, MemoryError, "shape"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        sk.embedding_lookup_sparse(**{"params": np.ones(3), "sp_ids": BAGS} | change)
