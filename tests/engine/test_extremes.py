"""The answer to an extreme input depends neither on the path nor on the size."""

import numpy as np
import pytest
from extremes import EXTREMES, assert_right, each_extreme

import sparsekit as sk


def placed(case, n_segments, width):
    """Return the case as segment 1, in every column, with other segments' terms after it."""
    n = len(case.data)
    ids = np.r_[np.ones(n, int), [0, n_segments - 1] * 3]
    data = np.concatenate([case.data, np.ones(6, case.data.dtype)])
    options = {}
    if case.weights is not None:
        options["weights"] = np.concatenate([case.weights, np.ones(6, case.weights.dtype)])
    return data[:, None].repeat(width, 1) if width else data, ids, options


@each_extreme
def test_every_strategy(case, each_fold_strategy):
    function = getattr(sk, f"segment_{case.op}")
    for n_segments, width in [(3, 0), (3, 3), (3, 20), (5000, 0), (5000, 9)]:
        data, ids, options = placed(case, n_segments, width)
        assert_right(function(data, ids, n_segments, **options)[1], case)
        if not np.isnan(data).any():
            assert_right(function(data, ids, n_segments, skipna=True, **options)[1], case)
        if options:
            bags = getattr(sk, f"sparse_segment_{case.op}")
            assert_right(bags(data, np.arange(len(ids)), ids, n_segments, **options)[1], case)
        else:
            stats = sk.segment_stats(data, ids, n_segments, stats=["count", case.op])
            assert_right(stats[case.op][1], case)


@each_extreme
def test_by_offsets_and_spread_through_a_long_input(case, rng):
    function, n = getattr(sk, f"segment_{case.op}"), len(case.data)
    options = {} if case.weights is None else {"weights": case.weights}
    assert_right(function(case.data, sk.Segments.from_offsets([0, n]), **options), case)
    places = np.sort(rng.choice(150_000, n, replace=False))
    data, ids = np.ones(150_000, case.data.dtype), np.zeros(150_000, int)
    data[places], ids[places] = case.data, 1
    if options:
        options["weights"] = np.ones(150_000, case.weights.dtype)
        options["weights"][places] = case.weights
    result = function(data, ids, **options)[1]
    assert_right(places.searchsorted(result) if case.op.startswith("arg") else result, case)


SCATTERS = {"sum": (sk.scatter_nd_add, 0), "prod": (sk.scatter_nd_mul, 1)}


@pytest.mark.parametrize(
    "name", [n for n, case in EXTREMES.items() if case.op in SCATTERS and case.weights is None]
)
def test_in_place(name, each_fold_strategy):
    case = EXTREMES[name]
    scatter, start = SCATTERS[case.op]
    for size in 2, 100_000:
        target = np.full(size, start, case.data.dtype)
        scatter(target, np.ones((len(case.data), 1), int), case.data)
        assert_right(target[1], case)
        assert target[0] == start


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c16", "i1", "i8"])
def test_a_zero_cell_stays_zero(dtype, each_strategy):
    assert sk.scatter_nd_mul(np.zeros(3, dtype), [[1]] * 400, 10).tolist() == [0, 0, 0]


def test_a_target_takes_part_in_the_range_of_a_product(each_strategy):
    target = np.array([2.0**-1000, 2.0**1000])
    sk.scatter_nd_mul(target, [[0], [1]] * 20, [2.0**100, 2.0**-100] * 20)
    assert target.tolist() == [2.0**1000, 2.0**-1000]


def test_the_spread_of_millions_of_jittered_values(rng):
    data, ids = 1700000000.123 + 1e-4 * rng.standard_normal(5_000_000), np.arange(5_000_000) % 3
    expected = [(data[ids == segment] - data[0]).std() for segment in range(3)]
    np.testing.assert_allclose(sk.segment_std(data, ids), expected, rtol=1e-10)


@pytest.mark.parametrize("op", ["cumsum", "cumprod"])
def test_running_results_leave_their_range_as_a_loop_does(op):
    data = np.full(600_000, 0.0 if op == "cumsum" else 1.0)
    data[[10, 300_000, 300_001, 599_000]] = (
        [-1e308, 1e308, 1e308, -1e308] if op == "cumsum" else [1e-200, 1e200, 1e200, 1e-200]
    )
    result = getattr(sk, f"segment_{op}")(data, np.zeros(len(data), int))
    np.testing.assert_array_equal(result, getattr(np, op)(data))


def test_a_running_sum_of_positive_terms_never_falls(rng):
    data = rng.random(2_000_000) * (rng.random(2_000_000) < 0.5)
    steps = np.diff(sk.segment_cumsum(data, np.zeros(len(data), int)))
    assert (steps >= 0).all()
    assert not steps[data[1:] == 0].any()


def test_the_softmax_of_integers_past_2_to_the_53(each_strategy):
    shares = sk.segment_softmax(np.array([2**62, 2**62 + 1, -(2**63), 2**63 - 1]), [0, 0, 1, 1])
    np.testing.assert_allclose(shares, [1 / (1 + np.e), np.e / (1 + np.e), 0, 1])


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_streamed_partial_sums_do_not_overflow(dtype):
    terms = [np.full(5000, sign * 3e38, dtype) for sign in [1] * 60 + [-1] * 59]
    assert (sk.accumulate_n(iter(terms)) == terms[0]).all()
    accumulator = sk.ConditionalAccumulator("f4")
    for _ in range(3):
        accumulator.apply_grad(np.float32([3e38]))
    assert accumulator.take_grad(3) == np.float32(3e38)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize(("op", "start"), [("max", -np.inf), ("min", np.inf)])
def test_an_infinite_extreme_is_told_from_an_empty_segment(op, start, dtype, each_strategy):
    function, ids = getattr(sk, f"segment_{op}"), [0, 0, 1, 3]
    for last in start, 1:
        result = function(np.array([np.nan, 2, np.nan, last], dtype), ids, skipna=True)
        np.testing.assert_array_equal(result, [2, np.nan, np.nan, last])


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_products_of_single_precision_factors_do_not_overflow_on_the_way(dtype):
    a, b = np.array([[2.0**100, 2.0**100]], dtype), np.array([[2.0**100, -(2.0**100)]], dtype)
    assert sk.sampled_matmul(sk.eye(1), a, b.T).values.tolist() == [0]
    assert (sk.SparseTensor.from_dense(a) @ b.T).tolist() == [[0]]
    assert (sk.SparseTensor.from_dense(a) @ sk.SparseTensor.from_dense(b.T)).to_dense() == 0
    cube = sk.SparseTensor([[0, 0, 0]], np.array([2.0**-100], dtype), (1, 1, 1))
    assert sk.einsum("ijk,jr,kr->ir", cube, a, b).tolist() == [[2.0**100, -(2.0**100)]]


def test_the_gradient_of_weights_does_not_overflow_on_the_way():
    table, weights = np.float32([[2.0**100, -(2.0**100)]]), np.float32([1])
    _, pullback = sk.vjp(sk.sparse_segment_sum, table, [0], [0], weights=weights, wrt="weights")
    assert pullback(abs(table)).tolist() == [0]


def test_a_lone_complex_factor_is_its_own_product(each_strategy):
    assert sk.segment_prod([complex(np.inf, 1)], [0]).tolist() == [complex(np.inf, 1)]
