"""Where results differ from TensorFlow's on purpose. The migration page lists exactly these."""

import doctest
import re

import numpy as np
import pytest
from numpy import inf, nan
from tensorflow_helpers import (
    IGNORE_ITS_WARNINGS,
    PAGE,
    accumulated,
    accumulated_here,
    gradients_of,
    tf,
    theirs,
)

import sparsekit as sk

pytestmark = IGNORE_ITS_WARNINGS

REFUSED = "an error of TensorFlow's"
LOWEST = float(np.finfo("f4").min)
BYTES, HALVES = np.int8([100, 100]), np.float16([2048, 1, 1, 1, 1])
ABSORBED = np.float32([2**24, 1, 1])
BAG = sk.SparseTensor([[0, 0], [0, 1]], [0, 1], (1, 2))
TABLE = np.array([[1.0], [2.0]])
REPEATED = sk.SparseTensor([[1], [1]], [4.0, 5.0], (3,))
BACKWARDS = sk.SparseTensor([[1], [0]], [1.0, 2.0], (2,))
CROSS = sk.SparseTensor([[0, 1], [1, 0]], [1.0, 2.0], (2, 2))
UNSORTED_ROW = sk.SparseTensor([[0, 1], [0, 0]], [1.0, 2.0], (2, 2))
GAPPED = sk.SparseTensor.from_dense([-1.0, 0, -2])
NAN, ONE = (sk.SparseTensor([[0]], [value], (1,)) for value in (nan, 1.0))
ONE_OF_FIVE = ONE.reset_shape((5,))
ROWS = [(sk.IndexedSlices([[4.0]], [row], (2, 1)), {"local_step": 1}) for row in (0, 1)]
UNDATED = [(np.float64(2), {"local_step": 1}), (np.float64(4), {})]


def both(ours, other, *arguments):
    """Return calls of our function and of TensorFlow's, which is named, with the same arguments."""

    def call_other():
        function = tf
        for part in other.split("."):
            function = getattr(function, part)
        return function(*[theirs(x) if hasattr(x, "shape") else x for x in arguments])

    return lambda: ours(*arguments), call_other


def values_of(calls):
    return [lambda call=call: call().values for call in calls]


def lookup(indices, ids, shape):
    bags = sk.SparseTensor(indices, ids, shape)
    return both(sk.embedding_lookup_sparse, "nn.embedding_lookup_sparse", TABLE, bags, None)


def after_failing(target, scatter, error):
    with pytest.raises(error):
        scatter(target, [[0], [5]], [1.0, 1.0])
    return target


Tensor = sk.SparseTensor

# For each heading on the page: our call, theirs, our result and theirs.
DIFFERENCES = {
    "Float sums": [
        (
            *both(sk.segment_sum, "math.unsorted_segment_sum", ABSORBED, [0] * 3, 1),
            [2**24 + 2],
            [2**24],
        ),
        (*both(sk.accumulate_n, "math.add_n", list(HALVES)), 2052, 2048),
    ],
    "Narrow integer sums": [
        (*both(sk.segment_sum, "math.segment_sum", BYTES, [0, 0]), [200], [-56]),
        (*both(Tensor.sum, "sparse.reduce_sum", Tensor.from_dense(BYTES)), 200, -56),
        (*both(sk.scatter_nd, "scatter_nd", [[0], [0]], BYTES, [1]), OverflowError, [-56]),
        (*both(sk.accumulate_n, "math.add_n", list(BYTES)), OverflowError, -56),
    ],
    "Python numbers": [
        (*both(sk.segment_sum, "math.segment_sum", [0.1], [0]), [0.1], [float(np.float32(0.1))]),
        (lambda: sk.eye(1).values.itemsize, lambda: tf.sparse.eye(1).dtype.size, 8, 4),
    ],
    "Integer means": [(*both(sk.segment_mean, "math.segment_mean", [1, 2], [0, 0]), [1.5], [1])],
    "Unsorted ids": [
        (*both(sk.segment_sum, "math.segment_sum", [1, 2], [1, 0]), [2, 1], REFUSED),
        (
            *both(sk.sparse_segment_sum, "sparse.segment_sum", TABLE, [0, 1], [1, 0]),
            [[2], [1]],
            REFUSED,
        ),
        (*lookup([[1, 0], [0, 0]], [1, 0], (2, 1)), [[1], [2]], REFUSED),
    ],
    "A scalar id": [
        (*both(sk.segment_sum, "math.unsorted_segment_sum", [1], 0, 1), ValueError, [[1]])
    ],
    "Negative ids": [
        (*both(sk.segment_sum, "math.unsorted_segment_sum", [1, 2], [-1, 0], 1), IndexError, [2]),
        (
            *both(
                sk.embedding_lookup_sparse,
                "nn.safe_embedding_lookup_sparse",
                *(TABLE, Tensor([[0, 0], [0, 1]], [-1, 1], (1, 2))),
            ),
            *(IndexError, [[2]]),
        ),
    ],
    "Empty segments of min and max": [
        (*both(sk.segment_max, "math.segment_max", [1.0], [1]), [-inf, 1], [0, 1]),
        (*both(sk.segment_max, "math.unsorted_segment_max", [1.0], [1], 2), [-inf, 1], [LOWEST, 1]),
    ],
    "Infinite extremes": [
        (*both(sk.segment_max, "math.unsorted_segment_max", [-inf], [0], 1), [-inf], [LOWEST]),
    ],
    "Product gradient at infinity": [
        (
            lambda: sk.vjp(sk.segment_prod, [inf, 2, 3], [0] * 3)[1]([1]),
            lambda: gradients_of(
                lambda x: tf.math.unsorted_segment_prod(x, [0] * 3, 1), [1.0], [inf, 2, 3]
            )[0],
            *([6, inf, inf], [nan, inf, inf]),
        ),
    ],
    "Negative weights": [
        (
            *both(
                sk.embedding_lookup_sparse,
                "nn.safe_embedding_lookup_sparse",
                TABLE,
                BAG,
                BAG.with_values([-1.0, 2]),
            ),
            [[3]],
            [[2]],
        )
    ],
    "Trailing empty bags": [(*lookup([[0, 0]], [1], (2, 1)), [[2], [0]], [[2]])],
    "Bags of higher rank": [
        (*lookup([[0, 0, 0], [0, 1, 0]], [1, 0], (1, 2, 1)), [[[2], [1]]], [[1.5]]),
    ],
    "NaN updates": [
        (
            lambda: sk.scatter_nd_max(np.zeros(1), [[0]], [nan]),
            lambda: tf.tensor_scatter_nd_max([0.0], [[0]], [nan]),
            *([nan], [0]),
        ),
    ],
    "A failed scatter": [
        (
            lambda: after_failing(np.zeros(2), sk.scatter_nd_add, IndexError),
            lambda: after_failing(
                tf.Variable([0.0, 0]),
                lambda v, *rest: v.scatter_nd_add(*rest),
                tf.errors.InvalidArgumentError,
            ),
            [0, 0],
            [1, 0],
        )
    ],
    "Broadcast updates": [
        (*both(sk.scatter_nd, "scatter_nd", [[1], [1]], 1, [2]), [0, 2], REFUSED)
    ],
    "Zero-size slices": [
        (*both(sk.gather_nd, "gather_nd", np.zeros((3, 0)), [[2]]), [[]], REFUSED)
    ],
    "Bounds of entries": [
        (*values_of(both(Tensor, "SparseTensor", [[5]], [1], [2])), IndexError, [1]),
    ],
    "Repeated coordinates": [
        (*both(Tensor.to_dense, "sparse.to_dense", REPEATED), [0, 9, 0], REFUSED),
        (*both(Tensor.max, "sparse.reduce_max", REPEATED), 9, 5),
        (
            lambda: REPEATED.map_values(np.square).values,
            lambda: tf.sparse.map_values(tf.square, theirs(REPEATED)).values,
            *([81], [16, 25]),
        ),
    ],
    "Unsorted entries": [
        (*both(Tensor.to_dense, "sparse.to_dense", BACKWARDS), [2, 1], REFUSED),
        (
            *values_of(both(sk.minimum, "sparse.minimum", BACKWARDS, BACKWARDS.reorder())),
            [2, 1],
            [0, 1, 0],
        ),
    ],
    "Order of results": [
        (*values_of(both(Tensor.transpose, "sparse.transpose", CROSS)), [1, 2], [2, 1]),
        (
            lambda: sk.concat([CROSS, CROSS], 1).values,
            lambda: tf.sparse.concat(1, [theirs(CROSS)] * 2).values,
            *([1, 2, 1, 2], [1, 1, 2, 2]),
        ),
        (
            lambda: UNSORTED_ROW.fill_empty_rows(9)[0].values,
            lambda: tf.sparse.fill_empty_rows(theirs(UNSORTED_ROW), 9)[0].values,
            *([2, 1, 9], [1, 2, 9]),
        ),
    ],
    "Implicit zeros in max": [(*both(Tensor.max, "sparse.reduce_max", GAPPED), 0, -1)],
    "Max of no cells": [(*both(Tensor.max, "sparse.reduce_max", sk.eye(1, 0), 1), ValueError, [0])],
    "NaN in sparse max": [
        (*both(Tensor.max, "sparse.reduce_max", Tensor.from_dense([nan, 1])), nan, 1)
    ],
    "NaN in sparse sums": [(*values_of(both(Tensor.__add__, "sparse.add", NAN, ONE)), [nan], [])],
    "Softmax of -inf": [
        (
            *values_of(both(Tensor.softmax, "sparse.softmax", Tensor.from_dense([[-inf]]))),
            [0],
            [nan],
        )
    ],
    "Shrinking a shape": [
        (
            *values_of(both(Tensor.reset_shape, "sparse.reset_shape", ONE_OF_FIVE, [2])),
            [1],
            REFUSED,
        ),
    ],
    "More parts than rows": [
        (lambda: len(sk.split(ONE, 2)), lambda: tf.sparse.split(theirs(ONE), 2, 0), 2, REFUSED),
    ],
    "Vectors in products": [
        (
            *both(Tensor.__matmul__, "sparse.sparse_dense_matmul", CROSS, np.ones(2)),
            [1, 2],
            REFUSED,
        ),
    ],
    "Sparse mean of gradients": [
        (
            lambda: accumulated_here(sk.SparseConditionalAccumulator("f8"), ROWS)[1].values,
            lambda: (
                accumulated(lambda v1: v1.SparseConditionalAccumulator("double"), ROWS)[1].values
            ),
            *([[2], [2]], [[4], [4]]),
        ),
    ],
    "Default local step": [
        (
            lambda: accumulated_here(sk.ConditionalAccumulator("f8"), UNDATED),
            lambda: accumulated(lambda v1: v1.ConditionalAccumulator("double"), UNDATED),
            *([2, 3], [1, 2]),
        ),
    ],
    "Lists in folds": [
        (
            lambda: sk.foldl(np.add, [np.array([1, 2]), np.array([10, 20])]),
            lambda: tf.foldl(tf.add, [theirs([1, 2]), theirs([10, 20])]),
            *([11, 22], REFUSED),
        ),
    ],
    "Dtype of mapped results": [
        (*both(sk.map_fn, "map_fn", lambda x: x / 2, np.arange(3)), [0, 0.5, 1], REFUSED),
    ],
    "Mapping nothing": [(*both(sk.map_fn, "map_fn", abs, np.zeros(0)), ValueError, [])],
}


def assert_gives(call, expected):
    if expected is REFUSED:
        with pytest.raises((tf.errors.InvalidArgumentError, ValueError)):
            call()
    elif isinstance(expected, type):
        with pytest.raises(expected):
            call()
    else:
        result = np.asarray(call(), float)
        np.testing.assert_array_equal(result, np.array(expected, float), strict=True)


@pytest.mark.parametrize("name", DIFFERENCES)
def test_our_side(name):
    for call, _, expected, _ in DIFFERENCES[name]:
        assert_gives(call, expected)


@pytest.mark.parametrize("name", DIFFERENCES)
def test_their_side(name):
    for _, call, _, expected in DIFFERENCES[name]:
        assert_gives(call, expected)


def test_the_page_lists_exactly_these():
    assert re.findall(r"^   \* - \*\*(.+)\*\*$", PAGE.read_text(), re.M) == list(DIFFERENCES)


def test_the_examples_on_the_page():
    outcome = doctest.testfile(str(PAGE), module_relative=False, globs={"np": np, "sk": sk})
    assert outcome.attempted and not outcome.failed
