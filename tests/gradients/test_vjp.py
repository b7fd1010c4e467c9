"""What `vjp` promises where differences cannot tell: ties, zeros, infinities, and its interface."""

import numpy as np
import pytest
from gradient_ops import DENSE_OPS
from oracles import BAG_OPS, assert_matches

import sparsekit as sk

inf, nan = np.inf, np.nan


@pytest.mark.parametrize(
    ("op", "data", "expected"),
    [
        ("prod", [3, 0, 5], [0, 15, 0]),
        ("prod", [0, 0, 5], [0, 0, 0]),
        ("prod", [inf, 2, 3], [6, inf, inf]),
        ("max", [7, 7, 1], [0.5, 0.5, 0]),
        ("max", [0, -1], [1, 0]),
        ("max", [-inf, -inf], [0.5, 0.5]),
        ("min", [0.0, -0.0, 1], [0.5, 0.5, 0]),
        ("std", [2, 2], [0, 0]),
        ("std", [0.1] * 3, [0, 0, 0]),
        ("std", [1700000000.123] * 999, [0] * 999),
        ("var", [0.1] * 3, [0, 0, 0]),
        ("cumprod", [2, 0, 3, 0], [1, 8, 0, 0]),
        ("cummax", [1, 3, 2, 3, nan], [1, 2, 0, 1, 1]),
        ("median", [5, 1, 2, 9], [0.5, 0, 0.5, 0]),
        ("var", 1e9 + np.array([2, 4, 6, 8]), [-1.5, -0.5, 0.5, 1.5]),
        ("logsumexp", [-inf, -inf], [0, 0]),
        ("logsumexp", [-inf, 1000, 1000], [0, 0.5, 0.5]),
        ("softmax", [-inf, -inf], [0, 0]),
    ],
)
def test_known_gradients(op, data, expected, each_strategy):
    out, pullback = sk.vjp(getattr(sk, f"segment_{op}"), np.array(data, float), [0] * len(data))
    assert_matches(pullback(np.ones_like(out)), np.array(expected, float))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_weighted_ties_share_the_gradient(dtype):
    data, weights = np.array([2, 4, -inf], dtype), np.array([2, 1, 1, 1], dtype)
    arguments = sk.sparse_segment_max, data, [0, 1, 1, 2], [0, 0, 0, 0]
    for_data, for_weights = sk.vjp(*arguments, weights=weights, wrt=("data", "weights"))[1]([3])
    assert (for_data.tolist(), for_weights.tolist()) == ([2, 2, 0], [2, 4, 4, 0])


@pytest.mark.parametrize("op", ["mean", "sqrt_n"])
def test_a_zero_divisor_passes_no_gradient(op):
    arguments = getattr(sk, f"sparse_segment_{op}"), [3.0, 5.0], [0, 1], [0, 0]
    gradients = sk.vjp(*arguments, weights=[0.0, 0.0], wrt=("weights", "data"))[1]([1])
    assert np.array(gradients).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("op", DENSE_OPS)
@pytest.mark.parametrize("n", [2, 900])
def test_dropped_rows_get_zero_whatever_they_hold(op, n):
    call = getattr(sk, f"segment_{op}")
    out, pullback = sk.vjp(call, [nan, 1, inf, 2], [-1, 0, n, 0], n, mode="drop")
    assert pullback(np.full(out.shape, nan))[::2].tolist() == [0, 0]


@pytest.mark.parametrize("op", BAG_OPS)
def test_dropped_pairs_get_zero_whatever_they_hold(op):
    arguments = getattr(sk, f"sparse_segment_{op}"), [1, nan], [0, -1, 1], [0, 0, -1]
    _, pullback = sk.vjp(*arguments, weights=[1, nan, inf], mode="drop", wrt=("data", "weights"))
    assert [g[1:].tolist() for g in pullback([nan])] == [[0], [0, 0]]


def test_a_segment_too_short_for_ddof_spoils_nothing():
    _, pullback = sk.vjp(sk.segment_std, [1.0, 2.0, 3.0], [0, 0, 2], 3, ddof=1)
    np.testing.assert_allclose(pullback([1, 0, 0]), [-(0.5**0.5), 0.5**0.5, 0])


@pytest.mark.parametrize("op", DENSE_OPS)
@pytest.mark.parametrize("bad", [nan, inf, -inf])
def test_a_zero_cotangent_gives_a_zero_gradient(op, bad):
    data, ids = np.array([1, 2, bad, 3, bad]), np.array([0, 0, 1, 1, 1])
    out, pullback = sk.vjp(getattr(sk, f"segment_{op}"), data, ids)
    gradient = pullback(np.where(ids == 0, 1.0, 0) if len(out) == 5 else [1, 0])
    assert gradient[2:].tolist() == [0, 0, 0] and np.isfinite(gradient).all()


@pytest.mark.parametrize(
    "op", ["segment_sum", "segment_mean", *[f"sparse_segment_{op}" for op in BAG_OPS]]
)
@pytest.mark.parametrize("bad", [nan, inf])
@pytest.mark.parametrize("spoilt", ["data", "weights"])
def test_a_zero_cotangent_gives_a_zero_gradient_for_both_factors(op, bad, spoilt):
    given = {"data": np.ones((3, 2)), "weights": np.array([1.0, 2, 3]), "segment_ids": [0, 1, 1]}
    given[spoilt][1] = bad
    if op.startswith("sparse"):
        given["indices"] = [0, 1, 2]
    _, pullback = sk.vjp(getattr(sk, op), wrt=("data", "weights"), **given)
    for gradient in pullback([[1, 1], [0, 0]]):
        assert not gradient[1:].any() and np.isfinite(gradient).all()


@pytest.mark.parametrize("op", ["sum", "mean", "sqrt_n"])
def test_sparse_gradients_equal_dense_ones(op, rng):
    table, rows, ids = rng.random((9, 2)), [7, -1, 2, 7], [0, 0, 2, 2]
    bags = sk.SparseTensor([[0, 0], [0, 1], [2, 0], [2, 1]], rows, (3, 2))
    weights, cotangent = rng.random(4), rng.random((3, 2))
    for call, args, options in [
        (getattr(sk, f"sparse_segment_{op}"), (rows, ids), {"weights": weights}),
        (sk.embedding_lookup_sparse, (bags, None, op), {}),
        (sk.embedding_lookup_sparse, (bags, None, op), {"max_norm": 0.5, "default_id": 7}),
    ]:
        dense, sparse = (
            sk.vjp(call, table, *args, mode="drop", sparse_grad=flag, **options)[1](cotangent)
            for flag in (False, True)
        )
        assert type(sparse) is sk.IndexedSlices and sparse.indices.tolist() == [2, 7]
        np.testing.assert_allclose(sparse.to_dense(), dense)


def test_a_sparse_gradient_costs_nothing_by_the_size_of_the_table():
    table = np.broadcast_to(np.ones(2), (10**15, 2))
    _, pullback = sk.vjp(
        sk.sparse_segment_sum,
        *(table, [10**14], [0]),
        weights=[3.0],
        wrt=("weights", "data"),
        sparse_grad=True,
    )
    for_weights, rows = pullback([[1, 2]])
    assert (for_weights.tolist(), rows.values.tolist()) == ([3], [[3, 6]])


@pytest.mark.parametrize("container", [list, tuple, iter])
def test_each_input_of_accumulate_n_gets_its_own_copy_of_the_cotangent(container):
    a, b, cotangent = (
        np.float32([[1, 2], [3, 4]]),
        np.float32([[5, 0], [0, 6]]),
        np.eye(2, dtype="f4"),
    )
    out, pullback = sk.vjp(sk.accumulate_n, container([a, b, a]))
    gradients = pullback(cotangent)
    assert out.tolist() == [[7, 4], [6, 14]] and type(gradients) is list
    assert_matches(np.array(gradients), np.array([cotangent] * 3))
    assert not any(np.shares_memory(gradients[0], other) for other in (cotangent, gradients[1]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: sk.vjp(sk.segment_softmax, x, i),
        lambda x, i: sk.vjp(sk.segment_max, x, i, 3),
        lambda x, i: sk.vjp(sk.segment_median, x, i, 3),
        lambda x, i: sk.vjp(sk.sparse_segment_mean, x, i, i, 3),
        lambda x, i: sk.vjp(sk.scatter_nd, i[:, None], x, (3,)),
        lambda x, i: sk.vjp(sk.gather_nd, x, i[:, None]),
    ],
)
def test_a_pullback_can_be_reused_after_the_indices_and_result_change(call):
    indices, cotangent = np.int32([1, 0, 1]), np.array([1.0, 10, 100])
    out, pullback = call(np.array([1.0, 2, 3]), indices)
    first = pullback(cotangent)
    indices[:], out[:] = 99, nan
    assert_matches(pullback(cotangent), first)
    assert cotangent.tolist() == [1, 10, 100]


def test_the_gradient_has_the_dtype_of_its_argument_not_of_the_result():
    _, pullback = sk.vjp(sk.segment_mean, np.float32([1, 2]), [0, 0], dtype="f8")
    assert_matches(pullback([1]), np.float32([0.5, 0.5]))


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((sk.segment_argmax, [1.0], [0]), {}, TypeError, "segment_argmax"),
        ((np.sum, [1.0]), {}, TypeError, "expected one of"),
        ((sk.segment_sum, [1], [0]), {}, TypeError, "data has dtype int64"),
        ((sk.segment_sum, [1j], [0]), {}, TypeError, "data has dtype complex128"),
        ((sk.segment_sum, [1.0], [0]), {"dtype": complex}, TypeError, "complex128"),
        ((sk.segment_sum, [1.0], [0]), {"wrt": "segment_ids"}, ValueError, "wrt is 'segment_ids'"),
        ((sk.segment_sum, [1.0], [0]), {"wrt": ()}, ValueError, "wrt is"),
        ((sk.segment_sum, [1.0], [1], 1), {}, IndexError, r"segment_ids\[0\] = 1"),
        ((sk.segment_sum, [1.0, 2.0], [0]), {}, ValueError, "segment_ids has shape"),
        ((sk.sparse_segment_sum, [1.0], [1], [0]), {}, IndexError, r"indices\[0\] = 1"),
        ((sk.sparse_segment_sum, [1.0], [0], [0]), {"wrt": "weights"}, ValueError, "not given"),
        ((sk.segment_sum, [1.0], [0]), {"sparse_grad": True}, ValueError, "sparse_grad is True"),
        ((sk.sparse_segment_max, [1.0], [0], [0]), {"sparse_grad": True}, ValueError, "the max"),
        ((sk.gather_nd, [1.0], [[1]]), {}, IndexError, r"indices\[0, 0\] = 1"),
        ((sk.accumulate_n, [[1], [2]]), {}, TypeError, r"inputs\[0\] has dtype int64"),
        ((sk.accumulate_n, np.ones((2, 2))), {}, ValueError, "single array"),
        ((sk.accumulate_n, 3.0), {}, TypeError, "inputs is a float"),
    ],
)
def test_bad_calls(arguments, options, error, message):
    with pytest.raises(error, match=message):
        sk.vjp(*arguments, **options)


@pytest.mark.parametrize(("cotangent", "error"), [(1.0, ValueError), ([1j], TypeError)])
def test_bad_cotangents(cotangent, error):
    with pytest.raises(error, match="cotangent"):
        sk.vjp(sk.segment_sum, [1.0], [0])[1](cotangent)
