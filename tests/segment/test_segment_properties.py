"""Every dense segment operation against a plain loop, on seeded random calls."""

import numpy as np
import pytest
from oracles import ORDERING_OPS, REDUCTIONS, SEGMENT_OPS, assert_matches, segment_loop
from sampling import COMPLEXES, FLOATS, LAYOUTS, NUMBERS, REALS, disguised, ids, pick, values

import sparsekit as sk

# The axes before the ids, those of the ids, and those after.
SHAPES = [
    ((), (13,), ()),
    ((), (70,), ()),
    ((), (1,), (1,)),
    ((), (17,), (3,)),
    ((), (66,), (2,)),
    ((), (19,), (8,)),
    ((), (11,), (37,)),
    ((), (9,), (2, 3)),
    ((3,), (12,), ()),
    ((2,), (65,), ()),
    ((2, 2), (9,), (5,)),
    ((), (3, 4), ()),
    ((2,), (2, 3, 2), (3,)),
    ((), (0,), ()),
    ((2,), (0,), (3,)),
    ((), (5,), (0,)),
    ((0,), (5,), (2,)),
    ((), (3, 0), (2,)),
]


def dtypes_of(op):
    return REALS if op in ORDERING_OPS else NUMBERS


def check_random_call(rng, op, dtype, shapes):
    before, covered, after = shapes
    data = values(rng, before + covered + after, dtype, largest=2 if op == "prod" else 4)
    mode = pick(rng, ["raise", "drop"])
    n = pick(rng, [1, 4, 9, 600])
    segment_ids = ids(rng, covered, n, stray=mode == "drop", ordered=rng.random() < 0.4)
    options = {}
    if op in REDUCTIONS and rng.random() < 0.3:
        options["fill_value"] = 1
    if op in ("var", "std"):
        options["ddof"] = pick(rng, [0, 1, 2])
    expected = segment_loop(op, data, segment_ids, n, len(before), **options)

    given = disguised(rng, data), disguised(rng, segment_ids)
    grouping = (given[1], n) if rng.random() < 0.7 else (sk.Segments(given[1], n, mode=mode),)
    axis = len(before) - pick(rng, [0, data.ndim])
    actual = getattr(sk, f"segment_{op}")(given[0], *grouping, axis=axis, mode=mode, **options)
    assert_matches(actual, expected, f"{given[0].dtype} {shapes} {given[0].strides} {n} {mode}")
    assert actual.flags.writeable and not np.shares_memory(actual, given[0])


@pytest.mark.parametrize("op", SEGMENT_OPS)
def test_random_calls(op, each_fold_strategy, rng):
    for dtype in dtypes_of(op):
        for _ in range(4):
            check_random_call(rng, op, dtype, pick(rng, SHAPES))
    for shapes in SHAPES:
        check_random_call(rng, op, pick(rng, dtypes_of(op)), shapes)


@pytest.mark.parametrize("op", SEGMENT_OPS)
def test_every_layout_along_every_axis(op, rng):
    for dtype in ["f4", "i2"] + ["c16"] * (op not in ORDERING_OPS):
        for shape in [(70, 3), (4, 3, 5)]:
            data = values(rng, shape, dtype, largest=2)
            for axis, length in enumerate(shape):
                segment_ids = ids(rng, length, 5)
                expected = segment_loop(op, data, segment_ids, 5, axis)
                for name, arrange in LAYOUTS.items():
                    call = getattr(sk, f"segment_{op}")
                    actual = call(arrange(data), arrange(segment_ids), 5, axis=axis)
                    assert_matches(actual, expected, f"{dtype} {shape} {axis} {name}")


@pytest.mark.parametrize("op", SEGMENT_OPS)
def test_broadcast_inputs(op, each_fold_strategy, rng):
    for stored in [(), (9, 1), (1, 6)]:
        data = np.broadcast_to(values(rng, stored, "f4"), (9, 6))
        for segment_ids in (ids(rng, 9, 3), np.broadcast_to(2, 9)):
            actual = getattr(sk, f"segment_{op}")(data, segment_ids, 3)
            assert_matches(actual, segment_loop(op, data, segment_ids, 3))


@pytest.mark.parametrize("op", SEGMENT_OPS)
def test_nan_propagates_from_every_position(op, each_fold_strategy, rng):
    for dtype in FLOATS:
        for length, after in [(5, ()), (70, ()), (5, (9,))]:
            # Segment s has its NaN at its s-th entry, and the last segment has none.
            data = values(rng, (length, length + 1, *after), dtype, largest=2)
            data[np.arange(length), np.arange(length)] = np.nan
            segment_ids = np.broadcast_to(np.arange(length + 1), data.shape[:2])
            actual = getattr(sk, f"segment_{op}")(data, segment_ids)
            assert_matches(actual, segment_loop(op, data, segment_ids, length + 1), f"{dtype}")


@pytest.mark.parametrize("op", ["sum", "prod", "mean"])
def test_requested_dtypes(op, each_fold_strategy, rng):
    inexact = FLOATS + COMPLEXES
    exact = [] if op == "mean" else ["i2", "i4", "i8"]
    for source in NUMBERS:
        allowed = COMPLEXES if source in COMPLEXES else inexact + exact * (source not in FLOATS)
        for dtype in allowed:
            data, segment_ids = values(rng, (6, 2), source), ids(rng, 6, 4)
            actual = getattr(sk, f"segment_{op}")(data, segment_ids, 4, dtype=dtype)
            expected = segment_loop(op, data, segment_ids, 4, dtype=dtype)
            assert_matches(actual, expected, f"{source} to {dtype}")


def test_count(each_fold_strategy, rng):
    for shape in [(0,), (40,), (5, 6), (3000,)]:
        for ordered in (False, True):
            segment_ids = ids(rng, shape, 7, stray=True, ordered=ordered)
            expected = np.array([(segment_ids == s).sum() for s in range(7)])
            assert_matches(sk.segment_count(disguised(rng, segment_ids), 7, mode="drop"), expected)
