"""Small segment calls whose answers are known, most of which other libraries get wrong."""

import numpy as np
import pytest
from oracles import REDUCTIONS, SEGMENT_OPS, assert_matches
from sampling import INTEGERS

import sparsekit as sk

inf, nan, array = np.inf, np.nan, np.array
BIG = 2**63 - 1

# The operation, its data, ids and options, and the result.
KNOWN = {
    "integers avoid floats": ("sum", [2**53, 1], [0, 0], {}, [2**53 + 1]),
    "narrow sum widens": ("sum", np.int8([100, 100]), [0, 0], {}, [200]),
    "narrow mean widens": ("mean", np.int8([100, 100]), [0, 0], {}, [100.0]),
    "narrow cumsum widens": ("cumsum", np.int8([100, 100]), [0, 0], {}, [100, 200]),
    "mean cannot wrap": ("mean", [BIG, BIG], [0, 0], {}, [2.0**63]),
    "sqrt_n cannot wrap": ("sqrt_n", [BIG] * 4, [0] * 4, {}, [2.0**64]),
    "var cannot wrap": ("var", [-BIG, BIG], [0, 0], {}, [2.0**126]),
    "softmax cannot wrap": ("softmax", [-BIG, BIG], [0, 0], {}, [0.0, 1.0]),
    "64-bit sum wraps": ("sum", [BIG, 1], [0, 0], {}, [-(2**63)]),
    "64-bit product wraps": ("prod", [3**39, 3**5], [0, 0], {}, np.prod([[3**39, 3**5]], 1)),
    "unsigned sum": ("sum", np.uint64([2**63, 1]), [0, 0], {}, np.uint64([2**63 + 1])),
    "unsigned max": ("max", np.uint64([2**63, 1]), [0, 0], {}, np.uint64([2**63])),
    "argmax is exact": ("argmax", [2**62, 2**62 + 1], [0, 0], {}, [1]),
    "only the final sum must fit": (
        "sum",
        [100, 100, -99],
        [0] * 3,
        {"dtype": "i1"},
        np.int8([101]),
    ),
    "only the final product must fit": (
        *("prod", [2**60] * 20 + [0], [0] * 21),
        *({"dtype": "i1"}, np.int8([0])),
    ),
    "bool sum is or": ("sum", [True, True, False], [0, 0, 1], {"dtype": bool}, [True, False]),
    "half mean": ("mean", np.tile(np.float16([0, 1]), 3000), [0] * 6000, {}, np.float16([0.5])),
    "half mean in range": ("mean", np.float16([6e4, 6e4]), [0, 0], {}, np.float16([6e4])),
    "variance keeps digits": ("var", 1e9 + array([2, 4, 6, 8]), [0] * 4, {}, [5.0]),
    "float32 variance": ("var", np.float32(1e7 + array([1, 2])), [0, 0], {}, np.float32([0.25])),
    "too few for ddof": ("std", [1, 3, 5], [0, 0, 1], {"ddof": 1}, [2**0.5, nan]),
    "ddof is not emptiness": ("var", [1], [1], {"ddof": 1, "fill_value": 7}, [7, nan]),
    "max starts at -inf": ("max", [-3, -8, -inf], [0, 0, 1], {}, [-3, -inf]),
    "fill is for empty only": ("max", [-inf], [1], {"fill_value": 0}, [0, -inf]),
    "NaN anywhere": ("max", [nan, 1, 1, nan], [0, 0, 1, 1], {}, [nan, nan]),
    "first NaN": ("argmin", [0, nan, -1, nan], [0] * 4, {}, [1]),
    "first winner": ("argmax", [1, 7, 7, -inf, -inf], [0, 0, 0, 2, 2], {}, [1, 5, 3]),
    "lowest integer wins": ("argmax", [-(2**63)], [1], {"fill_value": -1}, [-1, 0]),
    "signed zeros tie": ("argmax", [-0.0, 0.0], [0, 0], {}, [0]),
    "logsumexp at -inf": (
        *("logsumexp", [-inf, 1000, 1000], [0, 1, 1]),
        *({"num_segments": 3}, [-inf, 1000 + np.log(2), -inf]),
    ),
    "logsumexp at inf": ("logsumexp", [inf, 1, inf, nan], [0, 0, 1, 1], {}, [inf, nan]),
    "softmax of -inf": ("softmax", [-inf, -inf, -inf, 1e3], [0, 0, 1, 1], {}, [0.0, 0, 0, 1]),
    "dropped NaN": ("softmax", [nan, 2], [-1, 0], {"mode": "drop"}, [0.0, 1]),
    "dropped inf": ("cumsum", [inf, 2], [-1, 0], {"mode": "drop"}, [0.0, 2]),
    "all dropped": ("sum", [1, 2], [-5, -3], {"mode": "drop"}, np.zeros(0, int)),
    "no segments": ("cumsum", [1, 2], [0, 1], {"mode": "drop", "num_segments": 0}, [0, 0]),
    "no ids": ("sum", [], [], {}, np.zeros(0)),
    "axis": ("sum", [[1, 3, 5], [2, 4, 6]], [1, 0, 1], {"axis": 1}, [[3, 6], [4, 8]]),
    "byte-swapped": ("sum", array([1.5, 2.5], ">f8"), array([0, 0], ">i4"), {}, [4.0]),
    "complex infinity": ("mean", [complex(inf, 1), 3j], [0, 0], {}, [complex(inf, 2)]),
    "complex fill": ("sum", [1j], [1], {"fill_value": 2 + 3j}, [2 + 3j, 1j]),
}


@pytest.mark.parametrize("case", KNOWN)
def test_known_answers(case, each_fold_strategy):
    op, data, segment_ids, options, expected = KNOWN[case]
    assert_matches(getattr(sk, f"segment_{op}")(data, segment_ids, **options), array(expected))


@pytest.mark.parametrize("op", REDUCTIONS)
def test_empty_segments(op):
    expected = {"prod": 1, "min": inf, "max": -inf, "logsumexp": -inf, "var": nan, "std": nan}
    expected |= {"argmin": 2, "argmax": 2}
    actual = getattr(sk, f"segment_{op}")([4.0, 5.0], [1, 1], 3)
    np.testing.assert_array_equal(actual[[0, 2]], expected.get(op, 0))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_sums_are_exact_at_the_ends_of_the_range(dtype, each_fold_strategy, rng):
    limits = np.iinfo(dtype)
    data = rng.integers(limits.min, limits.max, 900, dtype, endpoint=True)
    segment_ids = rng.integers(0, 3, 900)
    members = [data[segment_ids == s].tolist() for s in range(3)]
    sums = sk.segment_sum(data, segment_ids).tolist()
    assert [total % 2**64 for total in sums] == [sum(m) % 2**64 for m in members]
    assert sk.segment_min(data, segment_ids, 4).tolist() == [*map(min, members), limits.max]
    assert sk.segment_max(data, segment_ids, 4).tolist() == [*map(max, members), limits.min]


@pytest.mark.parametrize("op", ["softmax", "cumsum"])
def test_unused_segments_cost_nothing_where_the_result_does_not_show_them(op):
    call = getattr(sk, f"segment_{op}")
    assert_matches(call([1.0, 2, 3], [2**60, 5, 2**60]), call([1.0, 2, 3], [1, 0, 1]))


@pytest.mark.parametrize("op", SEGMENT_OPS)
def test_memory_maps_and_unmasked_arrays_are_plain_arrays(op, tmp_path):
    call, data = getattr(sk, f"segment_{op}"), array([[1.0, 2], [3, 5], [8, 13]])
    np.save(tmp_path / "data.npy", data)
    for given in (np.load(tmp_path / "data.npy", mmap_mode="r"), np.ma.array(data, mask=False)):
        assert_matches(call(given, (1, 0, 1)), call(data, [1, 0, 1]))


def test_pandas_series_go_by_position():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [1.0, 2, 4], "id": [1, 0, 1]}, index=[9, 3, 5])
    assert_matches(sk.segment_sum(frame["x"], frame["id"]), array([2.0, 5]))
