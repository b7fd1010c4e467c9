"""Every gradient against central differences, and in every dtype against that of float64."""

import numpy as np
import pytest
from differences import assert_is_gradient
from gradient_ops import DENSE_OPS, ROWWISE_OPS
from observing import at_any_thread_count
from oracles import BAG_OPS, assert_matches, widened
from sampling import FLOATS, LAYOUTS, coordinates, disguised, ids, values

import sparsekit as sk


def values_of(op):
    return (lambda **arguments: op(**arguments)[0]) if op is sk.segment_topk else op


def check(rng, op, wrt, **arguments):
    """Check the gradient for the argument `wrt`. Results that are not finite are constant."""
    given = arguments[wrt]
    is_sparse = isinstance(given, sk.SparseTensor)
    out, pullback = sk.vjp(op, wrt=wrt, **arguments)
    op, out = values_of(op), out[0] if isinstance(out, tuple) else out
    assert_matches(out, op(**arguments))
    cotangent, counts = rng.standard_normal(out.shape), np.isfinite(out)

    def loss(point):
        result = op(**arguments | {wrt: given.with_values(point) if is_sparse else point})
        return (result * cotangent)[counts].sum()

    gradient = pullback(disguised(rng, np.asarray(cotangent)))
    gradient, point = (gradient.values, given.values) if is_sparse else (gradient, given)
    assert_is_gradient(gradient, loss, point, f"{wrt} {arguments}")


@pytest.mark.parametrize("op", DENSE_OPS)
def test_segment_operations(op, each_strategy, rng):
    for shape, axis, covered, n in [
        ((9,), 0, (9,), 3),
        ((7, 2), 0, (7,), 900),
        ((2, 6), -1, (6,), 2),
        ((2, 2, 3, 2), 1, (2, 3), 3),
        ((0, 2), 0, (0,), 2),
        ((3, 0), 0, (3,), 2),
        ((2,), 0, (2,), 0),
    ]:
        segment_ids = ids(rng, covered, min(n, 3), stray=True, ordered=rng.random() < 0.3)
        data = disguised(rng, rng.standard_normal(shape))
        options = {"num_segments": n, "axis": axis, "mode": "drop"}
        check(
            rng, getattr(sk, f"segment_{op}"), "data", data=data, segment_ids=segment_ids, **options
        )


@pytest.mark.parametrize("op", DENSE_OPS)
def test_segment_options(op, rng):
    options = {} if op in ROWWISE_OPS else {"fill_value": 3}
    options |= {"ddof": 1} if op in ("var", "std") else {}
    arguments = {"data": rng.random((5, 2)), "segment_ids": sk.Segments.from_lengths([2, 0, 3])}
    check(rng, getattr(sk, f"segment_{op}"), "data", **arguments, **options)


@pytest.mark.parametrize("op", DENSE_OPS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_segment_layouts(op, layout, rng):
    data = LAYOUTS[layout](rng.standard_normal((3, 3, 2)))
    for axis in (0, 1):
        check(
            rng, getattr(sk, f"segment_{op}"), "data", data=data, segment_ids=[1, 0, 1], axis=axis
        )


COVERINGS = [((9,), 0, (9,)), ((2, 7, 2), 1, (7,)), ((2, 3, 3), -2, (3, 3)), ((0, 2), 0, (0,))]


@pytest.mark.parametrize(
    ("op", "options"),
    [
        *[(op, {}) for op in DENSE_OPS],
        *[
            ("quantile", {"q": 0.3, "method": m})
            for m in ("lower", "higher", "nearest", "midpoint")
        ],
        ("quantile", {"q": [[0, 0.4], [0.9, 1]]}),
        ("topk", {"k": 2}),
        ("topk", {"k": 4, "largest": False}),
    ],
)
@pytest.mark.parametrize("skipna", [False, True])
def test_absent_items_and_order_statistics(op, options, skipna, rng):
    for shape, axis, covered in COVERINGS:
        data = np.where(rng.random(shape) < 0.3 * skipna, np.nan, rng.standard_normal(shape))
        given = {"data": data, "segment_ids": ids(rng, covered, 3, stray=True), "num_segments": 3}
        given |= {"axis": axis, "skipna": skipna, "mode": "drop", **options}
        check(rng, getattr(sk, f"segment_{op}"), "data", **given)


@pytest.mark.parametrize("op", [sk.segment_sum, sk.segment_mean])
@pytest.mark.parametrize("skipna", [False, True])
def test_segment_weights(op, skipna, rng):
    for shape, axis, covered in COVERINGS:
        data = np.where(rng.random(shape) < 0.3 * skipna, np.nan, rng.standard_normal(shape))
        given = {"data": data, "segment_ids": ids(rng, covered, 3, stray=True), "num_segments": 3}
        given |= {"axis": axis, "skipna": skipna, "mode": "drop"}
        for weights_shape in covered, shape:
            for wrt in "data", "weights":
                check(rng, op, wrt, weights=rng.uniform(0.5, 2, weights_shape), **given)
    check(rng, op, "weights", data=[1, 5, 2], segment_ids=[0, 0, 1], weights=rng.random(3))
    check(rng, op, "data", data=rng.random(3), segment_ids=[0, 0, 1], weights=[1, 5, 2])


@pytest.mark.parametrize("op", BAG_OPS)
def test_bags(op, each_strategy, rng):
    call = getattr(sk, f"sparse_segment_{op}")
    for row_shape, shape, ids_shape, heads, mode in [
        ((), (7,), (7,), (), "raise"),
        ((2,), (7,), (7,), (2,), "drop"),
        ((2, 2), (6,), (6,), (2,), "raise"),
        ((2, 2), (6,), (6,), (2, 1), "raise"),
        ((2,), (6,), (6,), (1,), "drop"),
        ((2, 2), (3, 2), (3, 1), (), "drop"),
        ((2,), (0,), (0,), (), "raise"),
        ((0,), (3,), (3,), (), "raise"),
        ((0, 2), (3,), (3,), (0,), "raise"),
    ]:
        arguments = {
            "data": disguised(rng, rng.standard_normal((4, *row_shape))),
            "indices": ids(rng, shape, 4, stray=mode == "drop"),
            "segment_ids": ids(rng, ids_shape, 3, stray=mode == "drop"),
            "num_segments": 4,
            "mode": mode,
        }
        check(rng, call, "data", **arguments)
        weights = disguised(rng, rng.uniform(0.5, 2, shape + heads))
        for wrt in ("data", "weights"):
            check(rng, call, wrt, weights=weights, **arguments)


@pytest.mark.parametrize("op", BAG_OPS)
def test_one_factor_may_be_an_integer(op, rng):
    call = getattr(sk, f"sparse_segment_{op}")
    pairs = {"indices": [0, 2, 1], "segment_ids": [0, 0, 1]}
    check(rng, call, "weights", data=[[1, 2], [3, 4], [5, 7]], weights=rng.random(3), **pairs)
    check(rng, call, "data", data=rng.random((3, 2)), weights=[1, 2, 3], **pairs)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n", "max"])
@pytest.mark.parametrize("shape", [(2,), (3, 2), (3, 2, 2)])
def test_embeddings(combiner, shape, rng):
    sp_ids = sk.SparseTensor(rng.integers(0, 2, (8, len(shape))), rng.integers(0, 4, 8), shape)
    arguments = {"params": rng.standard_normal((5, 2)), "sp_ids": sp_ids, "combiner": combiner}
    check(rng, sk.embedding_lookup_sparse, "params", **arguments)
    sp_weights = sp_ids.with_values(rng.uniform(0.5, 2, 8))
    for wrt in ("params", "sp_weights"):
        check(rng, sk.embedding_lookup_sparse, wrt, sp_weights=sp_weights, **arguments)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n", "max"])
@pytest.mark.parametrize("max_norm", [None, 1.2])
def test_safe_embeddings(combiner, max_norm, rng):
    sp_ids = sk.SparseTensor([[0, 0], [0, 1], [0, 2], [1, 0], [3, 0]], [1, -1, 4, 9, 4], (4, 3))
    given = {"params": rng.standard_normal((5, 2)), "sp_ids": sp_ids, "combiner": combiner}
    given |= {"sp_weights": sp_ids.with_values(rng.uniform(0.5, 2, 5)), "mode": "drop"}
    for wrt in "params", "sp_weights":
        check(rng, sk.embedding_lookup_sparse, wrt, default_id=2, max_norm=max_norm, **given)


@pytest.mark.parametrize("depth", range(4))
@pytest.mark.parametrize("batch", [(5,), (1,), (2, 2), (0,)])
def test_scatter_and_gather(depth, batch, rng):
    shape = (2, 3, 2)
    where = {"indices": coordinates(rng, batch, shape[:depth], stray=True), "mode": "drop"}
    full = batch + shape[depth:]
    for given in (full, (), (1, *full[1:]), (*full[:-1], 1)):
        check(rng, sk.scatter_nd, "updates", updates=rng.random(given), shape=shape, **where)
    check(rng, sk.gather_nd, "params", params=disguised(rng, rng.random(shape)), **where)
    check(
        rng,
        sk.gather_nd,
        "params",
        params=rng.random(batch + shape),
        batch_dims=len(batch),
        **where,
    )


def pull(op, primals, cotangent, rows, segment_ids):
    """Return the gradients of a dense or gathering operation, by its full name, as one array."""
    if op.startswith("segment"):
        out, pullback = sk.vjp(getattr(sk, op), primals[0], segment_ids, wrt=("data",))
    else:
        arguments = getattr(sk, op), primals[0], rows, segment_ids
        out, pullback = sk.vjp(*arguments, weights=primals[1], wrt=("data", "weights"))
    gradients = pullback(cotangent[: len(out)])
    assert [g.dtype for g in gradients] == [p.dtype for p in primals[: len(gradients)]]
    return np.concatenate([widened(g).ravel() for g in gradients])


FULL_NAMES = [f"segment_{op}" for op in DENSE_OPS] + [f"sparse_segment_{op}" for op in BAG_OPS]


@pytest.mark.parametrize("op", FULL_NAMES)
@pytest.mark.parametrize("dtype", FLOATS[:-1], ids=str)
def test_narrow_floats(op, dtype, rng):
    primals = values(rng, (9, 2, 3), dtype), (rng.integers(1, 4, (9, 2)) / 2).astype(dtype)
    rest = values(rng, (9, 2, 3), dtype), ids(rng, 9, 9), ids(rng, 9, 3)
    expected, slack = pull(op, [widened(p) for p in primals], *rest), 1e-2 ** (dtype.itemsize / 1.9)
    np.testing.assert_allclose(pull(op, primals, *rest), expected, slack, slack)


@pytest.mark.parametrize("op", FULL_NAMES)
def test_large_inputs_along_a_random_direction(op, rng):
    n = 2100 if op == "sparse_segment_max" else 300  # the former spans two chunks
    primals = rng.normal(1, 0.1, (n, 2, 260)), rng.uniform(0.5, 2, (n, 2))
    cotangent, rows, segment_ids = rng.random((n, 2, 260)), rng.permutation(n), np.arange(n) % 4
    gradient = at_any_thread_count(lambda: pull(op, primals, cotangent, rows, segment_ids))
    moves = [rng.standard_normal(p.shape) for p in primals]

    def loss(t):
        data, weights = (p + t * move for p, move in zip(primals, moves, strict=True))
        if op.startswith("segment"):
            out = getattr(sk, op)(data, segment_ids)
        else:
            out = getattr(sk, op)(data, rows, segment_ids, weights=weights)
        return (out * cotangent[: len(out)]).sum()

    slope = (gradient * np.concatenate([move.ravel() for move in moves])[: len(gradient)]).sum()
    assert slope == pytest.approx((loss(1e-8) - loss(-1e-8)) / 2e-8, rel=1e-3)
