"""Small scatters whose answers are known."""

import numpy as np
import pytest
from oracles import assert_matches
from sampling import BFLOAT16

import sparsekit as sk

nan, array = np.nan, np.array

# The operation, the target, the updates that all go to its first item, and what that becomes.
KNOWN = {
    "NaN update": ("max", [0.0], [1, nan, 2], nan),
    "NaN target": ("min", [nan], [1.0], nan),
    "only the final sum must fit": ("add", np.int8([100]), [100, 100, -128, -100], 72),
    "only the final product must fit": ("mul", np.int32([0]), [2**30] * 40, 0),
    "unsigned subtraction": ("sub", np.uint8([200]), [100, 100], 0),
    "lowest value subtracted": ("sub", np.int8([-1]), [-128], 127),
    "integers avoid floats": ("add", [2**53], [1], 2**53 + 1),
    "64 bits wrap": ("add", [2**63 - 1], [1], -(2**63)),
    "Python integers into unsigned": ("max", np.uint64([1]), [2**64 - 1, 5], 2**64 - 1),
    "Python integers beyond 64 bits": ("add", [0.0], [2**70, 2**70], 2.0**71),
    "bool add is or": ("add", [False], [True, True], True),
    "bool mul is and": ("mul", [True], [True, False], False),
    "small updates are not lost": ("add", np.float32([2**24]), np.ones(100, "f4"), 2**24 + 100),
    "half is rounded once": ("add", np.float16([2048]), np.float16([1, 1, 1, 1]), 2052),
    "bfloat16 updates": ("add", [1.0], array([2, 4], BFLOAT16), 7),
    "complex product": ("mul", [2j], [1j, 3], -6),
    "real into complex": ("sub", [2j], [1, 3], -4 + 2j),
    "short string": ("update", ["abc"], array(["x", "y"], "U9"), "y"),
    "objects keep their types": ("update", [None], ["x", 1], 1),
    "any object": ("update", [None], ["x", {}], {}),
}


@pytest.mark.parametrize("case", KNOWN)
def test_known_answers(case, each_fold_strategy):
    op, start, updates, expected = KNOWN[case]
    target = array(start)
    getattr(sk, f"scatter_nd_{op}")(target, [[0]] * len(updates), updates)
    np.testing.assert_array_equal(target, array([expected], target.dtype))


def test_a_scalar_counts_hits():
    assert_matches(sk.scatter_nd([[2], [0], [2]], 1, 4), array([1, 0, 2, 0]))


def test_each_axis_is_checked_by_itself_when_dropping():
    indices = [[0, 3], [1, -1], [2**62, 0], [-(2**63), 1], [1, 1]]
    assert sk.scatter_nd(indices, 1, (2, 3), mode="drop").tolist() == [[0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("op", ["add", "sub", "mul", "min", "max", "update"])
@pytest.mark.parametrize("updates", [[], 1, np.ones((0, 3), int), [[1, 2, 3]]], ids=repr)
def test_an_empty_list_means_no_indices(op, updates):
    target = np.full((2, 3), 5, np.int8)
    assert (getattr(sk, f"scatter_nd_{op}")(target, [], updates) == 5).all()
    assert sk.scatter_nd([], updates, (2, 3)).tolist() == [[0] * 3] * 2


@pytest.mark.parametrize("op", ["add", "mul", "max", "update"])
def test_overlapping_arguments_act_as_if_copied(op, each_fold_strategy, rng):
    call, start = getattr(sk, f"scatter_nd_{op}"), rng.permutation(3000)
    expected = call(start.copy(), start[:, None], start[::-1])
    assert_matches(call(start, start[:, None], start[::-1]), expected)

    table = rng.permutation(3000)[:, None]
    expected = call(table.copy(), table, table)
    assert_matches(call(table, table, table), expected)


def test_items_that_no_index_names_keep_their_bits(each_strategy):
    target = array([-0.0, 1.0, -0.0, nan])
    before = target[[0, 2, 3]].tobytes()
    assert sk.scatter_nd_add(target, [[1]], [2.0])[[0, 2, 3]].tobytes() == before


def test_a_memory_map_is_written_through(tmp_path):
    target = np.memmap(tmp_path / "target", "f4", "w+", shape=(2, 2))
    assert sk.scatter_nd_add(target, [[1, 0]], [3]) is target
    target.flush()
    assert np.fromfile(tmp_path / "target", "f4").tolist() == [0, 0, 3, 0]


def test_two_small_updates_of_a_small_target_are_not_lost():
    target = np.float32([2**24])
    sk.scatter_nd_add(target, [[0], [0]], np.float32([1, 1]))
    assert target[0] == 2**24 + 2
