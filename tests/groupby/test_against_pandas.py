"""The one-pass group-by operations agree with pandas, under each strategy."""

import numpy as np
import pytest
import sampling
from groupby_helpers import TIMES, assert_same, draw_problem, is_missing
from manual import recipes
from sampling import pick

import sparsekit as sk

pd = pytest.importorskip("pandas")

FLOATS = [np.dtype("f4"), np.dtype("f8")]
NUMBERS = [*FLOATS, *FLOATS, np.dtype("f2"), np.dtype("i2"), np.dtype("u8"), np.dtype(bool)]
DURATIONS = [np.dtype("m8[s]")]
EXACT_TIMES = [np.dtype("M8[ns]"), *DURATIONS]  # pandas has no unit of days


def as_frame(problem):
    """Return a column per lane, and the ids as categories, of which dropped rows have none."""
    lanes = problem.lanes if problem.lanes.dtype.kind in "mM" else problem.lanes.astype(float)
    ids = problem.ids.astype(np.int64)
    codes = np.where((ids >= 0) & (ids < problem.size), ids, -1)
    return pd.DataFrame(lanes.T), pd.Categorical.from_codes(codes, range(problem.size))


def n_present(problem):
    counts = np.zeros((len(problem.lanes), problem.size), np.int64)
    for lane, segment, rows in problem.runs():
        counts[lane, segment] = len(rows)
    return problem.shaped(counts)


def assert_close(actual, expected):
    """Compare with a result that pandas has made in float64, or in the dtype of the times."""
    if actual.dtype.kind in "mM":
        return assert_same(actual, expected)
    tolerance = {2: 2e-2, 4: 1e-4}.get(actual.itemsize, 1e-9)
    return assert_same(actual.astype(float), expected.astype(float), tolerance)


REDUCTIONS = {
    "sum": NUMBERS + DURATIONS,
    "mean": NUMBERS,
    "var": NUMBERS,
    "std": NUMBERS,
    "min": NUMBERS + EXACT_TIMES,
    "max": NUMBERS + EXACT_TIMES,
    "first": NUMBERS + EXACT_TIMES,
    "last": NUMBERS + EXACT_TIMES,
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(rng, each_strategy, name):
    for _ in range(8):
        problem = draw_problem(rng, REDUCTIONS[name])
        frame, ids = as_frame(problem)
        options = {"ddof": 1} if name in ("var", "std") else {}
        method = getattr(frame.groupby(ids, observed=False), name)
        expected = problem.shaped(method(skipna=problem.options["skipna"], **options).to_numpy().T)
        function, is_empty = getattr(sk, f"segment_{name}"), n_present(problem) == 0
        fill = np.ones((), expected.dtype)
        assert_close(
            problem.solve(function, fill_value=fill, **options), np.where(is_empty, fill, expected)
        )
        actual = problem.solve(function, **options)
        if actual.dtype.kind in "mM" or (problem.options["skipna"] and actual.dtype.kind == "f"):
            assert_close(actual, expected)  # the empty segments too


def test_products_and_truths(rng, each_strategy):
    for _ in range(10):
        problem = draw_problem(rng, [np.dtype("f8")])
        frame, ids = as_frame(problem)
        for name in ["any", "all"] + ["prod"] * (len(frame) < 50):
            method = getattr(frame.groupby(ids, observed=False), name)
            expected = problem.shaped(method(skipna=problem.options["skipna"]).to_numpy().T)
            assert_same(problem.solve(getattr(sk, f"segment_{name}")), expected, 1e-12)


def test_positions_of_extremes(rng, each_strategy):
    for _ in range(20):
        problem, name = draw_problem(rng), pick(rng, ["argmin", "argmax"])
        expected = np.full((len(problem.lanes), problem.size), len(problem.ids))
        for lane, segment, rows in problem.runs():
            if len(rows):
                expected[lane, segment] = rows[getattr(np, name)(problem.lanes[lane, rows])]
        assert_same(problem.solve(getattr(sk, f"segment_{name}")), problem.shaped(expected))


@pytest.mark.parametrize("name", ["cumsum", "cummin", "cummax", "cumprod"])
def test_running_results(rng, name):
    dtypes = {"cumsum": NUMBERS + DURATIONS, "cumprod": [np.dtype("f8")]}
    for _ in range(8):
        problem = draw_problem(rng, dtypes.get(name, NUMBERS + EXACT_TIMES))
        frame, ids = as_frame(problem)
        if problem.lanes.dtype.kind in "mM":  # pandas lets NaN propagate, but not NaT
            frame = frame.astype("i8").where(frame.notna())
        if name == "cumprod" and len(frame) > 50:
            continue
        results = getattr(frame.groupby(ids, observed=False), name)(
            skipna=problem.options["skipna"]
        )
        actual = problem.solve(getattr(sk, f"segment_{name}"))
        is_kept = problem.shaped(np.tile(ids.codes >= 0, (len(problem.lanes), 1)))
        expected = problem.shaped(results.to_numpy().T)
        if problem.lanes.dtype.kind in "mM":
            expected = expected.astype(problem.lanes.dtype)
        assert_close(actual.reshape(expected.shape)[is_kept], expected[is_kept])


def test_means_of_times_are_exact(rng, each_strategy):
    for _ in range(10):
        problem = draw_problem(rng, TIMES)
        data, *others = problem.args
        problem.args = data + (far := 2**62), *others
        totals = np.zeros((len(problem.lanes), problem.size), np.int64)
        is_gap = np.ones(totals.shape, bool)
        for lane, segment, rows in problem.runs():
            values = problem.lanes[lane, rows]
            is_gap[lane, segment] = not len(rows) or is_missing(values).any()
            totals[lane, segment] = values.view("i8").sum()
        actual, is_gap = problem.solve(sk.segment_mean), problem.shaped(is_gap)
        assert actual.dtype == problem.lanes.dtype
        assert_same(is_missing(actual), is_gap)
        exact = problem.shaped(totals)[~is_gap] / n_present(problem)[~is_gap]
        assert (abs(actual.view("i8")[~is_gap] - far - exact) < 1).all()


def test_weights(rng, each_strategy):
    for _ in range(15):
        problem = draw_problem(rng, NUMBERS[:2] + NUMBERS[-3:])
        n_lanes, n = problem.lanes.shape
        weights = rng.integers(0, 3, (pick(rng, [1, n_lanes]), n)) / 2
        if len(weights) == n_lanes:
            given = problem.shaped(weights).reshape(problem.args[0].shape)
        else:
            given = weights.reshape(problem.ids_shape)
        sums, totals = np.zeros((2, n_lanes, problem.size))
        for lane, segment, rows in problem.runs():
            own = weights[lane % len(weights), rows]
            sums[lane, segment], totals[lane, segment] = problem.lanes[lane, rows] @ own, own.sum()
        given = sampling.disguised(rng, given)
        assert_close(problem.solve(sk.segment_sum, weights=given), problem.shaped(sums))
        means = np.divide(sums, totals, out=np.full_like(sums, 7), where=totals > 0)
        actual = problem.solve(sk.segment_mean, weights=given, fill_value=7)
        assert_close(actual, problem.shaped(means))


OF_TIMES = ["mean", "min", "max", "argmin", "first", "last", "median", "nunique", "count"]
OF_NUMBERS = [*OF_TIMES, "sum", "var", "std", "argmax", "any", "all", "sqrt_n", "logsumexp"]


@pytest.mark.parametrize("first", [[], ["min", "argmin"], ["argmax", "max"]])
def test_stats_are_the_separate_functions(rng, each_strategy, first):
    for _ in range(20):
        problem = draw_problem(rng, NUMBERS + TIMES)
        is_time = problem.lanes.dtype.kind in "mM"
        names = rng.permutation(OF_TIMES if is_time else OF_NUMBERS)[: rng.integers(1, 9)].tolist()
        names = list(dict.fromkeys(first + names))
        fill = {} if is_time else {"fill_value": pick(rng, [None, 1])}
        results = problem.solve(sk.segment_stats, stats=names, ddof=1, **fill)
        assert list(results) == names
        for name, actual in results.items():
            options = {"ddof": 1} if name in ("var", "std") else {}
            if name == "count":
                expected = n_present(problem)
            else:
                expected = problem.solve(getattr(sk, f"segment_{name}"), **options, **fill)
            assert actual.dtype == expected.dtype
            assert_close(actual, expected)


@pytest.mark.parametrize(
    ("shape", "size"), [((150_000,), 7), ((150_000,), 60_000), ((9000, 20), 300)]
)
def test_many_items(rng, each_strategy, shape, size):
    data, ids = rng.normal(100, 1, shape).round(2), rng.integers(0, size, shape[0])
    data[rng.random(shape) < 0.3] = np.nan
    if rng.random() < 0.3:
        ids.sort()
    grouped = pd.DataFrame(data).groupby(pd.Categorical(ids, range(size)), observed=False)
    names = ["count", "sum", "mean", "std", "min", "max", "first", "last", "median", "nunique"]
    results = sk.segment_stats(data, ids, size, stats=names, ddof=1, skipna=True)
    results["cummin"] = sk.segment_cummin(data, ids, size, skipna=True)
    for name, actual in results.items():
        assert_close(actual, getattr(grouped, name)().to_numpy().reshape(actual.shape))


@pytest.mark.parametrize("stats", [["mean", "mode"], ["quantile"], ["cumsum"]])
def test_bad_stats(stats):
    with pytest.raises(ValueError, match=f"stats.*'{stats[-1]}'.*expected"):
        sk.segment_stats([1.0], [0], stats=stats)


@pytest.mark.parametrize(("theirs", "ours"), recipes("pandas"))
def test_the_recipes_of_the_manual(rng, theirs, ours):
    df = pd.DataFrame(rng.integers(0, 9, (300, 2)) / 2, rng.permutation(300), columns=["x", "y"])
    df = df.mask(rng.random(df.shape) < 0.2)
    df["a"], df["b"] = rng.choice(["u", "v", None], 300), rng.integers(-2, 2, 300)
    names = {"np": np, "pd": pd, "df": df, "edges": [0, 1, 2.5, 3.7], "g": df.groupby(["a", "b"])}
    names |= vars(sk) | {"s": sk.Segments.from_keys(df.a, df.b)}
    assert_close(np.asarray(eval(ours, names)), np.asarray(eval(theirs, names)))
