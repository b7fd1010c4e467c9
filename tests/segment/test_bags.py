"""The gathering reductions: `sparse_segment_sum` and its family."""

import numpy as np
import pytest
from observing import peak_bytes
from oracles import BAG_OPS, assert_matches, bag_loop, is_exact
from sampling import FLOATS, LAYOUTS, NUMBERS, REALS, disguised, ids, pick, values

import sparsekit as sk

C = np.array([[1, 2, 3, 4], [-1, -2, -3, -4], [5, 6, 7, 8]])
ROW_SHAPES = [(), (1,), (3,), (20,), (2, 1), (3, 5), (2, 2, 9), (0,), (2, 0)]
# The shapes of the indices and of the ids.
PAIR_SHAPES = [((n,), (n,)) for n in (0, 1, 14, 90)]
PAIR_SHAPES += [((4, 5), (4, 1)), ((4, 5), (1, 5)), ((3, 2), (3, 2)), ((3, 0), (3, 1))]


def random_weights(rng, op, dtype, shape):
    if is_exact(dtype):
        options = [dtype, "?", "f4", "f8", "u1" if dtype.kind == "u" else "i2"]
        options += ["c8"] * (op not in ("min", "max"))
    else:
        options = [dtype, "?", "i8", "u1", *FLOATS]
    return values(rng, shape, pick(rng, options))


def check_random_call(rng, op, dtype):
    data = values(rng, (6, *pick(rng, ROW_SHAPES)), dtype)
    (shape, ids_shape), n = pick(rng, PAIR_SHAPES), pick(rng, [1, 5, 40])
    mode = pick(rng, ["raise", "drop"])
    rows = ids(rng, shape, 6, stray=mode == "drop" and rng.random() < 0.7)
    stray = mode == "drop" and rng.random() < 0.5
    segment_ids = ids(rng, ids_shape, n, stray=stray, ordered=rng.random() < 0.5)
    weights = None
    if rng.random() < 0.7:
        weights = random_weights(rng, op, dtype, shape + pick(rng, [(), data.shape[1:2]]))
    fill_value = pick(rng, [None, 1])
    expected = bag_loop(op, data, rows, segment_ids, n, weights, fill_value)

    arrays = [a if a is None else disguised(rng, a) for a in (data, rows, segment_ids, weights)]
    note = f"{[(a.dtype, a.shape, a.strides) for a in arrays if a is not None]} {n} {mode}"
    if rng.random() < 0.3:
        arrays[2] = sk.Segments(arrays[2], n, mode=mode)
    call = getattr(sk, f"sparse_segment_{op}")
    actual = call(*arrays[:3], n, weights=arrays[3], fill_value=fill_value, mode=mode)
    assert_matches(actual, expected, note)


@pytest.mark.parametrize("op", BAG_OPS)
def test_random_calls(op, each_strategy, rng):
    for dtype in REALS if op in ("min", "max") else NUMBERS:
        for _ in range(10):
            check_random_call(rng, op, dtype)


def test_trailing_and_inner_empty_segments():
    assert_matches(sk.sparse_segment_sum(C, [0, 1], [0, 0], 3), np.zeros((3, 4), int))
    expected = np.stack([C[0], 0 * C[0], C[1], 0 * C[0]])
    assert_matches(sk.sparse_segment_sum(C, [0, 1], [0, 2], 4), expected)


@pytest.mark.parametrize(
    ("op", "data", "weights", "expected"),
    [
        ("mean", [3.0, 5.0], [0, 0], 0.0),
        ("mean", [3.0, 5.0], [1, -1], 0.0),
        ("mean", [np.inf, 5.0], [0, 0], 0.0),
        ("sqrt_n", [3.0, 5.0], [0, 0], 0.0),
        ("sqrt_n", [5, 10], np.int8([90, 120]), 11.0),
        ("mean", [2**62, 2**62], [4, 4], 2.0**62),
        ("mean", np.float16([1, 3]), [1e6, 1e6], np.float16(2)),
        ("sum", [2**53, 1], [1, 1], 2**53 + 1),
        ("sum", np.int8([100, 100]), np.int8([100, 100]), 20000),
        ("sum", [np.nan, 1.0], [0, 1], np.nan),
        ("max", [3.0, 5.0], [1, -1], 3.0),
        ("max", [3.0, 5.0], [1, np.nan], np.nan),
        ("min", [3, 5], [0.5, 0.25], 1.25),
    ],
)
def test_known_weighted_answers(op, data, weights, expected, each_strategy):
    actual = getattr(sk, f"sparse_segment_{op}")(data, [0, 1], [0, 0], weights=weights)
    assert_matches(actual, np.array([expected]))


def test_a_weighted_extreme_that_does_not_fit():
    with pytest.raises(OverflowError, match="int8"):
        sk.sparse_segment_max(np.int8([100]), [0], [0], weights=np.int8([2]))


def test_padding_is_not_read_or_counted():
    weights = [[1, 3, np.nan], [np.inf, np.nan, np.nan]]
    actual = sk.sparse_segment_mean(
        [4.0, 8.0, np.nan], [[0, 1, -1], [-1] * 3], [[0], [1]], weights=weights, mode="drop"
    )
    assert actual.tolist() == [7, 0]


@pytest.mark.parametrize("op", BAG_OPS)
def test_bad_arguments(op, each_strategy):
    good = {"data": C * 1.0, "indices": [0, 1, 2], "segment_ids": [1, 0, 1], "num_segments": 2}
    matrix = {"indices": [[0, 1], [2, 0]], "segment_ids": [[0], [1]]}
    dropping = sk.Segments([-1, 0, 1], mode="drop")
    for change, error, message in [
        ({"indices": [0, 3, 2]}, IndexError, r'indices\[1\] = 3 .* \[0, 3\).*mode="drop"'),
        ({"indices": [0, 1, -1], "weights": [1, 1, 1]}, IndexError, r"indices\[2\] = -1"),
        ({"indices": [0, 3, 2], "data": np.ones((3, 0))}, IndexError, r"indices\[1\] = 3"),
        ({"indices": [0, 3, 2], "data": np.ones((2, 2, 3)).T}, IndexError, r"indices\[1\] = 3"),
        ({"indices": [0, 3, 2], "segment_ids": dropping}, IndexError, r"indices\[1\] = 3"),
        ({"data": np.ones((0, 2))}, IndexError, r"indices\[0\] = 0"),
        ({"segment_ids": [0, 1, 2]}, IndexError, r"segment_ids\[2\] = 2"),
        (matrix | {"indices": [[0, 1], [-1, 0]]}, IndexError, r"indices\[1, 0\] = -1"),
        (matrix | {"segment_ids": [[0], [2]]}, IndexError, r"segment_ids\[1, 0\] = 2"),
        (matrix | {"segment_ids": [0, 1]}, ValueError, "segment_ids has shape"),
        ({"segment_ids": [0]}, ValueError, "segment_ids has shape"),
        ({"segment_ids": sk.Segments.from_offsets([0, 2]), "num_segments": 1}, ValueError, "ids"),
        ({"indices": [0.0, 1, 2]}, TypeError, "indices has dtype"),
        ({"weights": [1, 2]}, ValueError, "weights has shape"),
        ({"weights": np.ones((3, 2))}, ValueError, "weights has shape"),
        ({"weights": [1j, 1, 1]}, TypeError, "weights has dtype"),
        ({"weights": ["a", "b", "c"]}, TypeError, "weights has dtype"),
        ({"data": 1.0}, ValueError, "data is a scalar"),
    ]:
        with pytest.raises(error, match=message):
            getattr(sk, f"sparse_segment_{op}")(**good | change)


@pytest.mark.parametrize("op", BAG_OPS)
def test_no_gathered_temporary(op, rng):
    data, rows = np.ones((50, 4, 64), "f4"), rng.integers(0, 50, 10_000)
    call, weights = getattr(sk, f"sparse_segment_{op}"), np.ones((10_000, 4))
    gathered_bytes = len(rows) * data[0].nbytes
    assert peak_bytes(lambda: call(data, rows, rows % 7, weights=weights)) < gathered_bytes / 8


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_table_is_neither_copied_nor_cast(layout):
    for shape, dtype in [((9000, 16), "f2"), ((5000, 4, 4), "f4"), ((5000, 8), "c8")]:
        data = LAYOUTS[layout](np.ones(shape, dtype))
        peak = peak_bytes(lambda data=data: sk.sparse_segment_mean(data, [4999, 3], [0, 0]))
        assert peak < data.nbytes / 8
