"""Every operation that TensorFlow has gives its results, on inputs that it handles well."""

import doctest
import operator
import re

import numpy as np
import pytest
from tensor_helpers import random_tensor
from tensorflow_helpers import (
    IGNORE_ITS_WARNINGS,
    PAGE,
    accumulated,
    accumulated_here,
    arrays_of,
    gradients_of,
    tf,
    theirs,
)

import sparsekit as sk

pytestmark = IGNORE_ITS_WARNINGS

N_ROWS, N_SEGMENTS = 40, 7
RAW_NAMES = {"sum": "Sum", "mean": "Mean", "sqrt_n": "SqrtN"}
floats = pytest.mark.parametrize("dtype", ["f4", "f8"])


def assert_agree(ours, other):
    for actual, expected in zip(arrays_of(ours), arrays_of(other), strict=True):
        assert actual.shape == expected.shape
        if expected.dtype.kind == "f":
            slack = 1e-5 if expected.dtype == np.float32 else 1e-12
            np.testing.assert_allclose(actual, expected, slack, slack, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected)


def draw(rng, shape, dtype="f8"):
    return rng.uniform(0.5, 1.5, shape).astype(dtype)


def covering_ids(rng):
    return rng.permutation(N_ROWS) % N_SEGMENTS


@floats
@pytest.mark.parametrize("op", ["sum", "prod", "mean", "min", "max"])
def test_sorted_segments(op, dtype, rng):
    data, ids = draw(rng, (N_ROWS, 2, 3), dtype), np.sort(covering_ids(rng)) * 2
    ours = getattr(sk, f"segment_{op}")(data, ids, fill_value=int(op == "prod"))
    assert_agree(ours, getattr(tf.math, f"segment_{op}")(data, ids))


@pytest.mark.parametrize("dtype", ["f8", "i8"])
@pytest.mark.parametrize("op", ["sum", "prod", "min", "max"])
def test_sorted_segments_of_a_given_number(op, dtype, rng):
    data, ids = (draw(rng, N_ROWS) * 4).astype(dtype), np.sort(covering_ids(rng))
    arguments = {"data": data, "segment_ids": ids, "num_segments": N_SEGMENTS}
    raw = getattr(tf.raw_ops, f"Segment{op.title()}V2")
    other = tf.function(lambda: raw(**arguments), autograph=False, jit_compile=True)
    assert_agree(getattr(sk, f"segment_{op}")(**arguments), other())


@floats
@pytest.mark.parametrize("op", ["sum", "prod", "mean", "sqrt_n", "min", "max"])
@pytest.mark.parametrize("ids_shape", [(N_ROWS,), (N_ROWS // 4, 4)], ids=str)
def test_unsorted_segments_and_their_gradients(op, ids_shape, dtype, rng):
    data, ids = draw(rng, (*ids_shape, 3), dtype), covering_ids(rng).reshape(ids_shape) - 1
    n, cotangent = N_SEGMENTS - 1, draw(rng, (N_SEGMENTS - 1, 3), dtype)

    def other(x):
        return getattr(tf.math, f"unsorted_segment_{op}")(x, ids, n)

    out, pullback = sk.vjp(getattr(sk, f"segment_{op}"), data, ids, n, mode="drop")
    assert_agree([out, pullback(cotangent)], [other(data), gradients_of(other, cotangent, data)])


@floats
@pytest.mark.parametrize("op", RAW_NAMES)
def test_sparse_segments_and_their_gradients(op, dtype, rng):
    data, grad = draw(rng, (50, 3), dtype), draw(rng, (20, 3), dtype)
    indices, ids = rng.integers(0, 50, N_ROWS), np.sort(covering_ids(rng)) * 2
    forward, raw = getattr(sk, f"sparse_segment_{op}"), f"SparseSegment{RAW_NAMES[op]}"
    pairs = {"indices": indices, "segment_ids": ids}
    assert_agree(forward(data, **pairs), getattr(tf.sparse, f"segment_{op}")(data, **pairs))
    padded = {"data": data, "num_segments": 20, **pairs}
    assert_agree(forward(**padded), getattr(tf.raw_ops, f"{raw}WithNumSegments")(**padded))

    backward, pairs = getattr(sk, f"sparse_segment_{op}_grad"), {"grad": grad, **pairs}
    expected = getattr(tf.raw_ops, f"{raw}Grad")(**pairs, output_dim0=50)
    assert_agree(backward(**pairs, output_dim0=50), expected)
    rows = backward(**pairs, output_dim0=50, sparse=True)
    expected = getattr(tf.raw_ops, f"{raw}GradV2")(**pairs, dense_output_dim0=50)
    assert_agree([rows.values, rows.indices], expected)


@floats
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n"])
def test_embedding_lookup_and_its_gradients(combiner, dtype, rng):
    bags = sk.SparseTensor.from_dense((rng.random((6, 5)) < 0.5) | np.eye(6, 5, -1, bool))
    ids, weights = bags.with_values(rng.integers(0, 9, bags.nnz)), draw(rng, bags.nnz, dtype)
    table, cotangent = draw(rng, (9, 3), dtype), draw(rng, (6, 3), dtype)

    def other(table, weights=None, lookup=tf.nn.embedding_lookup_sparse):
        weights = None if weights is None else theirs(ids).with_values(weights)
        return lookup(table, theirs(ids), weights, combiner.replace("_", ""))

    plain = sk.embedding_lookup_sparse(table, ids, None, combiner)
    assert_agree(plain, other(theirs(table)))
    assert_agree(plain, other(theirs(table), lookup=tf.nn.safe_embedding_lookup_sparse))
    arguments = table, ids, bags.with_values(weights), combiner
    out, pullback = sk.vjp(sk.embedding_lookup_sparse, *arguments, wrt=("params", "sp_weights"))
    for_table, for_weights = pullback(cotangent)
    assert_agree(out, other(theirs(table), weights))
    assert_agree([for_table, for_weights.values], gradients_of(other, cotangent, table, weights))


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n"])
@pytest.mark.parametrize("shape", [(9, 3), (4, 3, 2)])
@pytest.mark.parametrize("options", [{}, {"default_id": 2}, {"max_norm": 0.7}])
def test_the_safe_lookup(combiner, shape, options, rng):
    bags = random_tensor(rng, shape, int, "canonical", 14)
    ids, table = bags.with_values(rng.integers(-3, 5, bags.nnz)), draw(rng, (5, 3))
    weights = bags.with_values(rng.random(bags.nnz) + 0.5)
    ours = sk.embedding_lookup_sparse(table, ids, weights, combiner, mode="drop", **options)
    arguments = *map(theirs, (table, ids, weights)), combiner.replace("_", "")
    assert_agree(ours, tf.nn.safe_embedding_lookup_sparse(*arguments, **options))


SHAPE = (4, 3, 5)
depths = pytest.mark.parametrize("depth", [1, 2, 3])


def draw_scatter(rng, depth):
    return rng.integers(0, SHAPE[:depth], (6, 5, depth)), draw(rng, (6, 5, *SHAPE[depth:]))


@depths
@pytest.mark.parametrize("op", ["add", "sub", "min", "max", "update"])
def test_scatter_into_an_array(op, depth, rng):
    target, arguments = draw(rng, SHAPE), draw_scatter(rng, depth)
    ours = getattr(sk, f"scatter_nd_{op}")(target.copy(), *arguments)
    assert_agree(ours, getattr(tf, f"tensor_scatter_nd_{op}")(target, *arguments))
    assert_agree(ours, getattr(tf.Variable(target), f"scatter_nd_{op}")(*arguments))


@pytest.mark.parametrize("op", ["add", "sub", "mul", "min", "max", "update"])
def test_scatter_of_rows(op, rng):
    target, rows, updates = draw(rng, (5, 3)), rng.integers(0, 5, (6, 2)), draw(rng, (6, 2, 3))
    ours = getattr(sk, f"scatter_nd_{op}")(target.copy(), rows[..., None], updates)
    assert_agree(ours, getattr(tf.compat.v1, f"scatter_{op}")(tf.Variable(target), rows, updates))


@pytest.mark.parametrize(("dtype", "divide"), [("f8", np.divide), ("i4", np.floor_divide)])
def test_the_advice_for_scatter_div(dtype, divide):
    target, rows, updates = np.array([100, 7], dtype), [0, 1, 0], np.array([3, 2, 4], dtype)
    expected = tf.compat.v1.scatter_div(tf.Variable(target), rows, updates)
    divide.at(target, rows, updates)
    assert_agree(target, expected)
    assert tf.compat.v1.scatter_div(tf.Variable([-7]), [0], [2]).numpy() == -3


def test_the_advice_for_scattering_strings():
    indices, updates = [[2], [0], [0]], np.array([b"ab", b"c", b"d"])
    ours = sk.scatter_nd_update(np.zeros(3, updates.dtype), indices, updates)
    assert ours.tolist() == [b"d", b"", b"ab"]
    assert tf.scatter_nd(indices, updates, [3]).numpy().tolist() == [b"cd", b"", b"ab"]


def test_the_recipe_for_a_threshold(rng):
    names = {"np": np, "sk": sk}
    examples = doctest.DocTestParser().get_examples(PAGE.read_text())
    exec(next(e.source for e in examples if e.source.startswith("def add")), names)
    a, b = (random_tensor(rng, (6, 7), float, "canonical", 30) for _ in range(2))
    assert_agree(names["add"](a, b, 2.5), tf.sparse.add(theirs(a), theirs(b), 2.5))


def test_the_advice_for_batches_of_sampled_products(rng):
    st = sk.stack([sk.eye(3, dtype="f4")] * 2)
    a, b = draw(rng, (2, 3, 4), "f4"), draw(rng, (2, 4, 3), "f4")
    ours = sk.einsum("bij,bik,bkj->bij", st.with_values(np.ones(st.nnz)), a, b)
    np.testing.assert_allclose(ours.to_dense(), (a @ b) * np.eye(3), 1e-5, 1e-6)


@depths
def test_scatter_gather_and_their_gradients(depth, rng):
    dense, (indices, updates) = draw(rng, SHAPE), draw_scatter(rng, depth)
    out, pullback = sk.vjp(sk.scatter_nd, indices, updates, SHAPE)
    assert_agree(out, tf.scatter_nd(indices, updates, SHAPE))
    expected = gradients_of(lambda x: tf.scatter_nd(indices, x, SHAPE), dense, updates)
    assert_agree(pullback(dense), expected)
    out, pullback = sk.vjp(sk.gather_nd, dense, indices)
    assert_agree(out, tf.gather_nd(dense, indices))
    assert_agree(
        pullback(updates), gradients_of(lambda x: tf.gather_nd(x, indices), updates, dense)
    )

    strays, ignore = indices * 2 - 1, {"bad_indices_policy": "IGNORE"}
    ours = sk.scatter_nd(strays, updates, SHAPE, mode="drop")
    assert_agree(ours, tf.scatter_nd(strays, updates, SHAPE, **ignore))
    assert_agree(sk.gather_nd(dense, strays, mode="drop"), tf.gather_nd(dense, strays, **ignore))


@pytest.mark.parametrize("batch_dims", [1, 2])
def test_batched_gather(batch_dims, rng):
    params, indices = draw(rng, SHAPE), rng.integers(0, 3, (4, 3, 2, 1))
    ours = sk.gather_nd(params, indices, batch_dims=batch_dims)
    assert_agree(ours, tf.gather_nd(params, indices, batch_dims))


MASK = np.array([True, False, False, True, True])
MATRIX = np.arange(15.0).reshape(3, 5)


def every_other(st):
    return np.arange(st.values.shape[0]) % 2 == 0


def as_ids(st):
    return st.with_values(np.arange(st.values.shape[0]) % 4)


def sampled(a):
    a = tf.cast(a, "float32")
    dense = np.float32(MATRIX)
    shape = tf.constant([5, 5], "int32")
    parts = tf.cast(a.indices, "int32"), a.values, shape
    return tf.sparse.sampled_addmm(*parts, dense.T, dense, beta=0.0)[1]


# Our call and theirs, on two canonical tensors of shape (5, 5). Each key starts with their name.
SPARSE = {
    "add": (operator.add, lambda a, b: tf.sparse.add(a, b)),
    "add dense": (lambda a, b: a + np.eye(5), lambda a, b: tf.sparse.add(a, theirs(np.eye(5)))),
    "bincount": (
        lambda a, b: sk.SparseTensor.from_dense(sk.segment_count(as_ids(a).values)),
        lambda a, b: tf.sparse.bincount(as_ids(a), axis=0),
    ),
    "concat": (lambda a, b: sk.concat([a, b]), lambda a, b: tf.sparse.concat(0, [a, b])),
    "concat columns": (
        lambda a, b: sk.concat([a, b], 1).reorder(),
        lambda a, b: tf.sparse.concat(1, [a, b]),
    ),
    "expand_dims": (lambda a, b: a.expand_dims(-1), lambda a, b: tf.sparse.expand_dims(a)),
    "eye": (lambda a, b: sk.eye(3, 4, "f4"), lambda a, b: tf.sparse.eye(3, 4)),
    "fill_empty_rows": (
        lambda a, b: a.reshape((25, 1)).fill_empty_rows(9),
        lambda a, b: tf.sparse.fill_empty_rows(tf.sparse.reshape(a, (25, 1)), 9),
    ),
    "from_dense": (
        lambda a, b: sk.SparseTensor.from_dense(MATRIX % 3),
        lambda a, b: tf.sparse.from_dense(MATRIX % 3),
    ),
    "map_values": (
        lambda a, b: a.map_values(np.exp),
        lambda a, b: tf.sparse.map_values(tf.exp, a),
    ),
    "maximum": (sk.maximum, lambda a, b: tf.sparse.maximum(a, b)),
    "minimum": (sk.minimum, lambda a, b: tf.sparse.minimum(a, b)),
    "reduce_max": (
        lambda a, b: a.max(1, explicit=True),
        lambda a, b: tf.sparse.reduce_max(a, 1),
    ),
    "reduce_max sparse": (
        lambda a, b: a.max(0, explicit=True, sparse=True),
        lambda a, b: tf.sparse.reduce_max(a, 0, output_is_sparse=True),
    ),
    "reduce_sum": (
        lambda a, b: a.sum(0, keepdims=True),
        lambda a, b: tf.sparse.reduce_sum(a, 0, keepdims=True),
    ),
    "reduce_sum sparse": (
        lambda a, b: a.sum(1, sparse=True),
        lambda a, b: tf.sparse.reduce_sum(a, 1, output_is_sparse=True),
    ),
    "reorder": (
        lambda a, b: a.T.reorder(),
        lambda a, b: tf.sparse.reorder(tf.SparseTensor(a.indices[:, ::-1], a.values, (5, 5))),
    ),
    "reset_shape": (
        lambda a, b: [a.reset_shape(), a.reset_shape((6, 9))],
        lambda a, b: [tf.sparse.reset_shape(a), tf.sparse.reset_shape(a, (6, 9))],
    ),
    "reshape": (lambda a, b: a.reshape((-1, 1)), lambda a, b: tf.sparse.reshape(a, (-1, 1))),
    "retain": (
        lambda a, b: a.retain(every_other(a)),
        lambda a, b: tf.sparse.retain(a, every_other(a)),
    ),
    "retain by a mask": (
        lambda a, b: a.boolean_mask(MASK, 1),
        lambda a, b: tf.sparse.retain(a, tf.gather(MASK, a.indices[:, 1])),
    ),
    "sampled_addmm": (
        lambda a, b: sk.sampled_matmul(a, np.float32(MATRIX.T), np.float32(MATRIX)).values,
        lambda a, b: sampled(a),
    ),
    "slice": (lambda a, b: a[1:4, 2:9], lambda a, b: tf.sparse.slice(a, [1, 2], [3, 7])),
    "softmax": (lambda a, b: a.softmax(), lambda a, b: tf.sparse.softmax(a)),
    "sparse_dense_matmul": (
        lambda a, b: [a @ MATRIX.T, MATRIX @ b, a.T @ MATRIX.T],
        lambda a, b: [
            tf.sparse.sparse_dense_matmul(a, MATRIX.T),
            tf.sparse.sparse_dense_matmul(theirs(MATRIX), b),
            tf.sparse.sparse_dense_matmul(a, MATRIX.T, adjoint_a=True),
        ],
    ),
    "split": (lambda a, b: sk.split(a, 3, 1), lambda a, b: tf.sparse.split(a, 3, 1)),
    "to_dense": (lambda a, b: a.to_dense(7), lambda a, b: tf.sparse.to_dense(a, 7)),
    "to_dense then mask": (
        lambda a, b: a.boolean_mask(MASK, 1, compact=True).to_dense(),
        lambda a, b: tf.boolean_mask(tf.sparse.to_dense(a), MASK, 1),
    ),
    "to_indicator": (
        lambda a, b: as_ids(a).to_indicator(6),
        lambda a, b: tf.sparse.to_indicator(as_ids(a), 6),
    ),
    "transpose": (lambda a, b: a.transpose().reorder(), lambda a, b: tf.sparse.transpose(a)),
    "SparseTensor operators": (
        lambda a, b: [a * MATRIX[1], a / MATRIX[1], abs(a), -a],
        lambda a, b: [a * theirs(MATRIX[1]), a / theirs(MATRIX[1]), tf.abs(a), tf.negative(a)],
    ),
}


@pytest.mark.parametrize("name", SPARSE)
def test_sparse_tensors(name, rng):
    ours, other = SPARSE[name]
    for _ in range(3):
        a, b = (random_tensor(rng, (5, 5), kind="canonical", nnz=14) for _ in "ab")
        assert_agree(ours(a, b), other(theirs(a), theirs(b)))


def test_every_sparse_name_is_on_the_page_and_compared():
    names = {name for name in dir(tf.sparse) if not name.startswith("_")}
    assert names == set(re.findall(r"``tf\.sparse\.(\w+)", PAGE.read_text()))
    compared = {name.split()[0] for name in SPARSE} | {f"segment_{op}" for op in RAW_NAMES}
    assert names - compared == {"cross", "cross_hashed", "mask"}  # these have no counterpart


@floats
def test_sums_of_many_arrays(dtype, rng):
    inputs = list(draw(rng, (5, 3, 4), dtype))
    out, pullback = sk.vjp(sk.accumulate_n, inputs)
    assert_agree(out, tf.math.add_n(inputs))
    assert_agree(out, tf.math.accumulate_n(list(map(theirs, inputs))))
    assert_agree(pullback(out), gradients_of(lambda *x: tf.math.add_n(x), out, *inputs))


@pytest.mark.parametrize("reduction", ["MEAN", "SUM"])
def test_accumulators(reduction, rng):
    steps = [{"local_step": step} for step in (1, 0, 2, 1)]
    dense = [(draw(rng, (6, 2)), step) for step in steps]
    assert_agree(
        accumulated_here(sk.ConditionalAccumulator("f8", reduction_type=reduction), dense),
        accumulated(
            lambda v1: v1.ConditionalAccumulator("double", reduction_type=reduction), dense
        ),
    )
    rows = [np.sort(rng.permutation(6)[:3]) for _ in steps]
    slices = [sk.IndexedSlices(draw(rng, (3, 2)), numbers, (6, 2)) for numbers in rows]
    sparse, ours = list(zip(slices, steps, strict=True)), reduction.replace("MEAN", "row_mean")
    assert_agree(
        accumulated_here(sk.SparseConditionalAccumulator("f8", reduction_type=ours), sparse),
        accumulated(
            lambda v1: v1.SparseConditionalAccumulator("double", (6, 2), reduction_type=reduction),
            sparse,
        ),
    )


@pytest.mark.parametrize("name", ["foldl", "foldr", "scan", "reversed scan"])
def test_folds(name, rng):
    elems, start = draw(rng, (6, 3)), draw(rng, 3)
    options = {"reverse": True} if name == "reversed scan" else {}
    ours, other = (getattr(library, name.split()[-1]) for library in (sk, tf))
    for fn, *arguments in [
        (lambda total, x: (total - x) * 2, elems),
        (lambda total, x: (total - x) * 2, elems, start),
        (lambda total, x: total * x[0] + x[1], (elems, elems[::-1]), start),
    ]:
        converted = tf.nest.map_structure(theirs, arguments)
        assert_agree(ours(fn, *arguments, **options), other(fn, *converted, **options))


def test_map_fn(rng):
    elems = draw(rng, (6, 3))
    assert_agree(sk.map_fn(lambda x: x[::-1] * x, elems), tf.map_fn(lambda x: x[::-1] * x, elems))
