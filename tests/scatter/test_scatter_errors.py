"""What scatter refuses, and that a failed call leaves its target bit for bit as it was."""

import numpy as np
import pytest
from sampling import LAYOUTS, coordinates

import sparsekit as sk

OPS = ["add", "sub", "mul", "min", "max", "update"]

# Indices and updates for a target of shape (2, 3), the error, and part of its message.
REFUSED = [
    ([[0, 0], [0, 3]], [1, 1], IndexError, r'indices\[1, 1\] = 3 .* \[0, 3\).*mode="drop"'),
    ([[0, 0], [1, -1]], [1, 1], IndexError, r"indices\[1, 1\] = -1 "),
    ([[[0], [1]], [[2], [0]]], 1, IndexError, r"indices\[1, 0, 0\] = 2 .* \[0, 2\)"),
    (np.uint64([[0, 0], [2**63, 0]]), 1, IndexError, "= 9223372036854775808 "),
    ([0, 1], 1, ValueError, r"\[:, None\]"),
    ([[0, 0, 0]], 1, ValueError, "expected at most 2"),
    ([[0.0, 0.0]], 1, TypeError, "indices has dtype float64"),
    ([[True]], 1, TypeError, "indices has dtype bool"),
    ([[0], [1], [0]], [1, 2, 3], ValueError, r"updates has shape \(3,\); expected \(3, 3\)"),
    ([[0, 0], [1, 1]], [1, 2, 3], ValueError, "updates has shape"),
    ([[0, 0]], [[1]], ValueError, "updates has shape"),
    ([[0, 0]], [], ValueError, "updates has shape"),
    ([[0, 0]], ["a"], TypeError, "updates has dtype"),
    ([[0, 0]], np.ma.array([1], mask=True), TypeError, "updates is a masked array"),
]


def assert_refused(op, target, indices, updates, error, message):
    before = target.tobytes()
    with pytest.raises(error, match=message):
        getattr(sk, f"scatter_nd_{op}")(target, indices, updates)
    assert target.tobytes() == before


@pytest.mark.parametrize("op", OPS)
def test_bad_arguments_in_place(op, each_fold_strategy):
    for arrange in LAYOUTS.values():
        for case in REFUSED:
            assert_refused(op, arrange(np.arange(2.0, 8).reshape(2, 3)), *case)


def test_bad_arguments_for_a_new_array():
    for indices, updates, error, message in REFUSED:
        with pytest.raises(error, match=message):
            sk.scatter_nd(indices, updates, (2, 3))
    for shape, error in [((2, -1), ValueError), ((2.0,), TypeError), ((2**40,) * 2, MemoryError)]:
        with pytest.raises(error, match="shape"):
            sk.scatter_nd([[0]], 1, shape)
    with pytest.raises(OverflowError, match="uint8"):
        sk.scatter_nd([[0], [0]], np.uint8([200, 100]), (1,))


@pytest.mark.parametrize("op", OPS)
def test_bad_targets(op):
    read_only = np.zeros(2)
    read_only.flags.writeable = False
    assert_refused(op, read_only, [[0]], 1, ValueError, "read-only")
    assert_refused(op, np.zeros((2, 0)), [[2]], 1, IndexError, "= 2 ")
    assert_refused(op, np.zeros((0, 2)), [[0]], 1, IndexError, "= 0 ")
    with pytest.raises(TypeError, match="target is a list"):
        getattr(sk, f"scatter_nd_{op}")([0.0], [[0]], 1)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    ("dtype", "updates", "error"),
    [
        ("i8", [1.0, 2.0], TypeError),
        ("f8", [1, 1j], TypeError),
        ("i1", [1, 128], OverflowError),
        ("u8", [1, -1], OverflowError),
        ("i8", np.uint64([1, 2**63]), OverflowError),
        ("i8", [1, 2**64], OverflowError),
    ],
)
def test_updates_that_do_not_cast(op, dtype, updates, error):
    assert_refused(op, np.full(2, 3, dtype), [[0], [1]], updates, error, "updates")


@pytest.mark.parametrize(
    ("op", "target", "updates", "error"),
    [
        ("max", [1j], [1], TypeError),
        ("sub", [True], [True], TypeError),
        ("add", [True], [1], TypeError),
        ("add", ["a"], ["b"], TypeError),
        ("update", ["ab"], ["abc"], ValueError),
        ("update", [b"ab"], [b"abc"], ValueError),
        ("update", ["ab"], np.array(["abc"], "T"), ValueError),
    ],
)
def test_dtypes_that_do_not_suit(op, target, updates, error):
    assert_refused(op, np.array(target), [[0]], updates, error, "dtype")


# The target's shape, the depth and the number of indices.
LARGE = [((30, 20), 2, 70_001), ((300, 700), 2, 70_001), ((50, 1031), 1, 200)]


@pytest.mark.parametrize("op", ["add", "mul", "max", "update"])
def test_a_bad_last_index_of_many_changes_nothing(op, each_fold_strategy, rng):
    for shape, depth, n in LARGE:
        indices = coordinates(rng, (n,), shape[:depth]).astype(int)
        for dtype, given in [("f4", indices), ("f8" if op == "max" else "c8", np.sort(indices, 0))]:
            given[-1, -1] = shape[depth - 1]
            with sk.num_threads(2):
                assert_refused(op, np.ones(shape, dtype), given, 2, IndexError, f"{n - 1}, ")


@pytest.mark.parametrize(("op", "update"), [("add", 1), ("sub", -1), ("mul", -1)])
def test_an_overflow_in_the_last_item_changes_nothing(op, update, each_strategy, rng):
    for shape, depth, n in LARGE:
        indices = coordinates(rng, (n,), np.subtract(shape[:depth], 1)).astype(int)
        indices[-1] = np.subtract(shape[:depth], 1)
        target = np.ones(shape, "i2")
        target.flat[-1] = -(2**15) if op == "mul" else 2**15 - 1
        with sk.num_threads(2):
            assert_refused(op, target, indices, update, OverflowError, "int16")
