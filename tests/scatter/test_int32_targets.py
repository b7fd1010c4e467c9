"""int32 updates may go straight into their target, and yet only the final sums must fit."""

import numpy as np
import pytest

import sparsekit as sk

LOW, HIGH = -(2**31), 2**31 - 1
N_ROWS = 20_000

pytestmark = [
    pytest.mark.usefixtures("each_fold_strategy"),
    pytest.mark.parametrize("row_shape", [(), (2,), (3,), (31,)]),
]


def among_others(steps, row_shape, rng):
    """Return indices and updates that give `steps` to row 7's last item, and 1 to other rows."""
    rows = rng.integers(8, N_ROWS, 10_000)
    updates = np.ones((len(rows), *row_shape), "i4")
    places = np.sort(rng.choice(len(rows), len(steps), replace=False))
    rows[places] = 7
    updates.reshape(len(rows), -1)[places, -1] = steps
    return rows[:, None], updates


@pytest.mark.parametrize(
    ("op", "start", "steps"),
    [
        ("add", HIGH, [1, -1]),
        ("add", 0, [LOW, LOW, HIGH, HIGH]),
        ("sub", LOW, [5, -7]),
        ("sub", -1, [LOW]),
    ],
)
def test_a_sum_that_fits_in_the_end(op, start, steps, row_shape, rng):
    indices, updates = among_others(steps, row_shape, rng)
    target = np.zeros((N_ROWS, *row_shape), "i4")
    target.reshape(N_ROWS, -1)[7, -1] = start
    expected = target.astype("i8")
    (np.add if op == "add" else np.subtract).at(expected, indices[:, 0], updates.astype("i8"))
    getattr(sk, f"scatter_nd_{op}")(target, indices, updates)
    assert (target == expected).all()


@pytest.mark.parametrize(
    ("op", "start", "steps"),
    [("add", HIGH, [1]), ("add", 4, [HIGH] * 4), ("sub", LOW, [1]), ("sub", 0, [LOW])],
)
def test_a_sum_that_does_not_fit_changes_nothing(op, start, steps, row_shape, rng):
    indices, updates = among_others(steps, row_shape, rng)
    before = rng.integers(-99, 99, (N_ROWS, *row_shape), "i4")
    before[7] = start
    target = before.copy()
    with pytest.raises(OverflowError):
        getattr(sk, f"scatter_nd_{op}")(target, indices, updates)
    assert (target == before).all()


def test_a_new_array(row_shape, rng):
    shape = (N_ROWS, *row_shape)
    assert sk.scatter_nd(*among_others([HIGH, 9, -10], row_shape, rng), shape).max() == HIGH - 1
    with pytest.raises(OverflowError):
        sk.scatter_nd(*among_others([HIGH] * 4, row_shape, rng), shape)
