"""Quantiles, ranks, top-k and distinct counts agree with NumPy and SciPy, segment by segment."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sampling
import scipy.stats
from groupby_helpers import TIMES, assert_same, draw_problem, is_missing, missing_of
from sampling import pick

import sparsekit as sk
from sparsekit._engine import ranking
from sparsekit._segment.ids import read_ids

QUANTILE_METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
RANK_METHODS = ["average", "min", "max", "dense", "ordinal"]


def as_floats(values):
    return np.where(is_missing(values), np.nan, values.astype(float))


@pytest.mark.parametrize("method", QUANTILE_METHODS)
def test_quantiles_match_numpy(rng, method):
    for _ in range(40):
        problem = draw_problem(rng, sampling.REALS)
        q, fill = np.array([0.5, 1, rng.random(), 0, 0.25, 0.5]), pick(rng, [None, 7])
        expected = np.full((len(q), len(problem.lanes), problem.size), float(fill or np.nan))
        for lane, segment, rows in problem.runs():
            if len(rows):
                values = problem.lanes[lane, rows].astype(float)
                expected[:, lane, segment] = np.quantile(values, q, method=method)
        dtype = problem.lanes.dtype if problem.lanes.dtype in sampling.FLOATS else float
        expected = np.stack([problem.shaped(level) for level in expected]).astype(dtype)
        actual = problem.solve(sk.segment_quantile, q=q, method=method, fill_value=fill)
        assert_same(actual, expected, {2: 1e-2, 4: 1e-6, 8: 1e-13}[expected.itemsize])
        if method == "linear":
            assert_same(problem.solve(sk.segment_median, fill_value=fill), expected[0])


def exact_quantile(counts, q):
    ordered, place = sorted(counts), q * (len(counts) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    exact = low + (high - low) * Fraction(place % 1)
    return min(math.floor(exact), math.ceil(exact), key=lambda n: (abs(n - exact), abs(n)))


def test_quantiles_of_times_are_exact(rng):
    for _ in range(40):
        problem, q = draw_problem(rng, TIMES), pick(rng, [0.5, 0.3, 1.0])
        expected = np.full((len(problem.lanes), problem.size), "NaT", problem.lanes.dtype)
        for lane, segment, rows in problem.runs():
            values = problem.lanes[lane, rows]
            if len(rows) and not is_missing(values).any():
                expected[lane, segment] = exact_quantile(values.view("i8").tolist(), q)
        assert_same(problem.solve(sk.segment_quantile, q=q), problem.shaped(expected))


def test_times_that_floats_cannot_hold(rng):
    counts = np.r_[rng.integers(-(2**63) + 1, 2**63, 98), -(2**63) + 1, 2**63 - 1].reshape(50, 2)
    q = [0, 0.1, 0.5, 0.999, 1]
    actual = sk.segment_quantile(counts.view("M8[ns]"), [0, 0], q=q, axis=1)
    expected = [[exact_quantile(pair, level) for pair in counts.tolist()] for level in q]
    assert actual.view("i8")[..., 0].tolist() == expected


def test_extreme_numbers():
    pairs = [[1, np.inf], [-np.inf, 1], [np.inf, np.inf], [-1.5e308, 1.5e308], [5e-324, 5e-324]]
    actual = sk.segment_quantile(pairs, [0, 0], q=0.25, axis=1)[:, 0]
    assert actual.tolist() == pytest.approx([np.inf, -np.inf, np.inf, -0.75e308, 5e-324], abs=0)
    for dtype in np.int64, np.uint64:
        ends = np.array([np.iinfo(dtype).max, np.iinfo(dtype).min, np.iinfo(dtype).max - 1], dtype)
        assert sk.segment_rank(ends, [0, 0, 0], skipna=True).tolist() == [3, 1, 2]
        assert sk.segment_topk(ends, [0, 0, 0], k=3)[1].tolist() == [[0, 2, 1]]
        assert sk.segment_median(ends, [0, 0, 0]) == float(ends[2])
    assert sk.segment_nunique([0.0, -0.0, np.nan, -np.nan, np.inf], [0] * 5).tolist() == [3]


def test_the_axes_of_q_come_first():
    data, ids = np.arange(12).reshape(4, 3), [0, 1, 0, 1]
    assert sk.segment_quantile(data, ids, q=np.zeros((5, 1))).shape == (5, 1, 2, 3)
    assert sk.segment_quantile(data, ids, q=[]).shape == (0, 2, 3)


def test_positions_and_fractions_give_the_quantiles(rng):
    data, ids = rng.integers(0, 30, (300, 2)).astype(float), rng.integers(0, 5, 300)
    data[rng.random(data.shape) < 0.01] = np.nan
    groups, q = read_ids(ids, 6, "raise")[0], np.array([0.9, 0.5, 0])
    padded = np.r_[data, [[np.nan] * 2]]
    for skipna in False, True:
        lower, upper, fraction = ranking.quantile_positions(data, groups, q, skipna=skipna)
        mixed = (1 - fraction) * padded[lower, [0, 1]] + fraction * padded[upper, [0, 1]]
        assert_same(mixed, sk.segment_quantile(data, ids, 6, q=q, skipna=skipna), 1e-13)
        assert (ids[lower[:, :5]] == np.arange(5)[:, None]).all()


@pytest.mark.parametrize("method", RANK_METHODS)
def test_ranks_match_scipy(rng, method):
    for _ in range(25):
        problem = draw_problem(rng)
        expected = np.full(problem.lanes.shape, np.nan)
        for lane, _, rows in problem.runs():
            expected[lane, rows] = scipy.stats.rankdata(
                as_floats(problem.lanes[lane, rows]), method
            )
        expected = problem.shaped(expected).reshape(problem.args[0].shape)
        assert_same(problem.solve(sk.segment_rank, method=method), expected)


def test_distinct_counts_match_numpy(rng):
    for _ in range(100):
        problem, fill = draw_problem(rng), pick(rng, [None, -1])
        expected = np.zeros((len(problem.lanes), problem.size), np.int64)
        for lane, segment, rows in problem.runs():
            count = len(np.unique(as_floats(problem.lanes[lane, rows])))
            expected[lane, segment] = count or fill or 0
        assert_same(problem.solve(sk.segment_nunique, fill_value=fill), problem.shaped(expected))


def padding(dtype, largest, skipna):
    if dtype.kind in "mM" or (skipna and dtype in sampling.FLOATS):
        return missing_of(dtype)
    return (sk.segment_max if largest else sk.segment_min)(np.zeros(0, dtype), [], 1)[0]


@pytest.mark.parametrize("largest", [True, False])
def test_topk_matches_a_stable_sort(rng, largest):
    for _ in range(100):
        problem, k = draw_problem(rng), pick(rng, [0, 1, 3, 20, 70])
        shape, dtype = (len(problem.lanes), problem.size, k), problem.lanes.dtype
        values = np.full(shape, padding(dtype, largest, problem.options["skipna"]), dtype)
        positions = np.full(shape, len(problem.ids))
        for lane, segment, rows in problem.runs():
            costs = as_floats(problem.lanes[lane, rows]) * (-1 if largest else 1)
            best = rows[np.argsort(np.nan_to_num(costs, nan=-np.inf), kind="stable")[:k]]
            values[lane, segment, : len(best)] = problem.lanes[lane, best]
            positions[lane, segment, : len(best)] = best
        actual = problem.solve(sk.segment_topk, k=k, largest=largest)
        assert_same(actual[0], problem.shaped(values))
        assert_same(actual[1], problem.shaped(positions))


def test_fill_value_pads_the_values_of_topk():
    values, positions = sk.segment_topk([4, 8], [1, 1], k=3, fill_value=-1)
    assert values.tolist() == [[-1, -1, -1], [8, 4, -1]]
    assert positions.tolist() == [[2, 2, 2], [1, 0, 2]]


def test_few_items_among_many_segments():
    data, ids = [3.0, 5.0, 1.0, 9.0], [70_000, 12, 70_000, -1]
    medians = sk.segment_median(data, ids, mode="drop", fill_value=0)
    assert (np.flatnonzero(medians).tolist(), medians[[12, -1]].tolist()) == ([12, 70_000], [5, 2])
    assert sk.segment_topk(data, ids, k=2, mode="drop")[1][-1].tolist() == [0, 2]
    assert_same(sk.segment_rank(data, ids, mode="drop"), np.array([2, 1, 1, np.nan]))


N = 300_000
HOSTILE = {
    "random": lambda rng: rng.standard_normal(N),
    "sorted": lambda rng: np.arange(N) / 7,
    "falling": lambda rng: -np.arange(N),
    "constant": lambda rng: np.full(N, 2**63 - 1),
    "organ pipe": lambda rng: np.minimum(np.arange(N), np.arange(N)[::-1]).astype("f4"),
    "periodic": lambda rng: np.arange(N) % 16,
    "mostly zero": lambda rng: rng.standard_normal(N) * (rng.random(N) < 0.1),
    "cluster and outliers": lambda rng: np.r_[2**62, -(2**62), rng.integers(0, 999, N - 2)],
    "half missing": lambda rng: np.where(rng.random(N) < 0.5, np.nan, rng.random(N)),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_long_segments(rng, name):
    data = HOSTILE[name](rng)
    ids = rng.choice(3, N, p=[0.05, 0.9, 0.05])
    rows = np.flatnonzero((ids == 1) & ~is_missing(data))
    values, options = data[rows], {"skipna": True}
    for q in 0.5, [0.001, 0.5, 0.501, 1], np.linspace(0, 1, 41):
        actual = sk.segment_quantile(data, ids, q=q, **options)[..., 1]
        np.testing.assert_allclose(actual, np.quantile(values.astype(float), q), 1e-6)
    assert sk.segment_nunique(data, ids, **options)[1] == len(np.unique(values))
    order = np.argsort(values, kind="stable")
    ranks = sk.segment_rank(data, ids, method="ordinal", **options)
    assert_same(ranks[rows[order]], np.arange(1.0, len(rows) + 1))
    method = pick(rng, RANK_METHODS[:4])
    ranks = sk.segment_rank(data, ids, method=method, **options)
    np.testing.assert_array_equal(ranks[rows], scipy.stats.rankdata(values, method))
    for k in 5, 1000, 140_000:
        positions = sk.segment_topk(data, ids, k=k, largest=False, **options)[1][1]
        assert_same(positions[: len(rows)], rows[order[:k]])


def test_results_do_not_depend_on_the_threads(rng):
    data, keys = rng.standard_normal(N).round(3), rng.zipf(2.5, N) / 3

    def results(n_threads):
        with sk.num_threads(n_threads):
            segments = sk.Segments.from_keys(keys)
            best = sk.segment_topk(data, segments, k=40)
            return [segments.ids, sk.segment_median(data, segments), *best]

    for alone, together in zip(results(1), results(7), strict=True):
        assert alone.tobytes() == together.tobytes()


def test_many_segments_and_columns(rng):
    data, ids = rng.standard_normal((9000, 11)), rng.permutation(9000) // 45
    by_segment = data[np.argsort(ids, kind="stable")].reshape(200, 45, 11)
    assert_same(sk.segment_median(data, ids), np.median(by_segment, axis=1))
    assert_same(sk.segment_topk(data, ids, k=4)[0], -np.sort(-by_segment, axis=1)[:, :4])


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (sk.segment_quantile, {"q": 50}, ValueError, "q is 50; expected a value from 0 to 1"),
        (sk.segment_quantile, {"q": [0.5, np.nan]}, ValueError, r"q\[1\] is nan"),
        (sk.segment_quantile, {"q": "half"}, TypeError, "q has dtype <U4; expected real"),
        (sk.segment_quantile, {"q": 0.5, "method": "hazen"}, ValueError, "method is 'hazen'"),
        (sk.segment_rank, {"method": "first"}, ValueError, "method is 'first'.*'ordinal'"),
        (sk.segment_topk, {"k": -1}, ValueError, "k is -1; expected"),
        (sk.segment_topk, {"k": 1, "largest": "no"}, TypeError, "largest is 'no'"),
        (sk.segment_topk, {"k": 2.0}, TypeError, "k is 2.0, of type float"),
        (sk.segment_topk, {"k": 2**60}, MemoryError, "cannot be allocated"),
        (sk.segment_topk, {"k": 1, "fill_value": 0.5}, ValueError, "fill_value is 0.5"),
        (sk.segment_nunique, {"num_segments": 1}, IndexError, r"segment_ids\[1\] = 1 is out"),
    ],
)
def test_bad_arguments(function, options, error, message):
    with pytest.raises(error, match=message):
        function([1, 2, 3], [0, 1, 0], **options)


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (sk.segment_median, [1j]),
        (sk.segment_median, ["a"]),
        (sk.segment_rank, [1j]),
        (sk.segment_rank, ["a"]),
        (sk.segment_nunique, [1j]),
    ],
)
def test_values_without_an_order(function, data):
    with pytest.raises(TypeError, match="data has dtype"):
        function(data, [0])
