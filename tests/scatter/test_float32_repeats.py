"""float32 updates go straight into their target only where that keeps a sum's accuracy."""

import numpy as np
import pytest

import sparsekit as sk

pytestmark = pytest.mark.usefixtures("each_strategy")


@pytest.mark.parametrize("n_repeats", [1, 59, 60, 61, 70, 256, 1000])
@pytest.mark.parametrize("row_shape", [(), (3,), (20,)])
def test_updates_that_each_round_away(n_repeats, row_shape):
    target = np.ones((5000, *row_shape), "f4")
    indices = np.concatenate([np.arange(100, 600), np.full(n_repeats, 7)])[:, None]
    tiny = np.float32(2**-24 * 0.999)
    sk.scatter_nd_add(target, indices, np.full((len(indices), *row_shape), tiny))
    np.testing.assert_allclose(target[7], 1 + n_repeats * float(tiny), rtol=4e-6)


@pytest.mark.parametrize(("start", "step"), [(0, 3e38), (np.finfo("f4").max, 2e31)])
def test_no_overflow_on_the_way(start, step):
    target = np.full(100, start, "f4")
    sk.scatter_nd_add(target, [[3]] * 4, np.array([step, step, -step, -step], "f4"))
    assert target[3] == np.float32(start)


def test_dropped_updates_are_not_counted_or_applied():
    target = np.zeros(4, "f4")
    sk.scatter_nd_sub(target, [[-1]] * 300 + [[2]], np.ones(301, "f4"), mode="drop")
    assert target.tolist() == [0, 0, -1, 0]


@pytest.mark.parametrize("n_before", [0, 470, 500, 511, 560])
def test_a_long_run_anywhere_in_sorted_indices(n_before):
    target = np.ones(5000, "f4")
    indices = np.sort(np.concatenate([np.arange(1000), np.full(79, n_before)]))[:, None]
    tiny = np.float32(2**-24 * 0.999)
    sk.scatter_nd_add(target, indices, tiny)
    np.testing.assert_allclose(target[n_before], 1 + 80 * float(tiny), rtol=4e-6)
