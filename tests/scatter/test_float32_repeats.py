"""Repeated float updates keep a sum's accuracy, whatever the target holds and however large."""

import numpy as np
import pytest

import sparsekit as sk

TINY = np.float32(2**-24 * 0.999)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("size", [2048, 2049, 100_000])
@pytest.mark.parametrize("row_shape", [(), (3,), (20,)])
@pytest.mark.parametrize(("scatter", "sign"), [(sk.scatter_nd_add, 1), (sk.scatter_nd_sub, -1)])
def test_small_updates_of_a_large_value_are_not_lost(dtype, size, row_shape, scatter, sign):
    large = 2.0 ** (np.finfo(dtype).nmant + 1)  # from here on, adding 1 changes nothing
    target = np.full((size, *row_shape), sign * large, dtype)
    scatter(target, [[7]] * 60, np.ones((60, *row_shape), dtype))
    assert (target[7] == sign * (large + 60)).all()
    assert (target[8] == sign * large).all()


@pytest.mark.parametrize("n_repeats", [1, 59, 60, 61, 70, 256, 1000])
@pytest.mark.parametrize("row_shape", [(), (3,), (20,)])
def test_updates_that_each_round_away(n_repeats, row_shape, each_fold_strategy):
    indices = np.concatenate([[7], np.arange(100, 600), np.full(n_repeats, 7)])[:, None]
    updates = np.full((len(indices), *row_shape), TINY)
    updates[0] = 1
    new = sk.scatter_nd(indices, updates, (5000, *row_shape))
    in_place = sk.scatter_nd_add(np.zeros_like(new), indices, updates)
    np.testing.assert_allclose([new[7], in_place[7]], 1 + n_repeats * float(TINY), rtol=4e-6)


@pytest.mark.parametrize(("start", "step"), [(0, 3e38), (np.finfo("f4").max, 2e31)])
def test_no_overflow_on_the_way(start, step, each_fold_strategy):
    updates = np.array([start, step, step, -step, -step], "f4")
    target = np.full(100, start, "f4")
    assert sk.scatter_nd_add(target, [[3]] * 4, updates[1:])[3] == np.float32(start)
    assert sk.scatter_nd([[3]] * 5, updates, (100,))[3] == np.float32(start)


def test_dropped_updates_are_not_counted_or_applied(each_fold_strategy):
    indices, updates = [[-1]] * 300 + [[2]], np.ones(301, "f4")
    assert sk.scatter_nd(indices, updates, (4,), mode="drop").tolist() == [0, 0, 1, 0]
    target = sk.scatter_nd_sub(np.zeros(4, "f4"), indices, updates, mode="drop")
    assert target.tolist() == [0, 0, -1, 0]


@pytest.mark.parametrize("n_before", [0, 470, 500, 511, 560])
def test_a_long_run_anywhere_in_sorted_indices(n_before, each_fold_strategy):
    indices = np.sort(np.concatenate([np.arange(1000), np.full(80, n_before)]))[:, None]
    updates = np.full(len(indices), TINY)
    updates[n_before] = 1
    out = sk.scatter_nd(indices, updates, (5000,))
    np.testing.assert_allclose(out[n_before], 1 + 80 * float(TINY), rtol=4e-6)
