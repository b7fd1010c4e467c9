"""Scatter against `ufunc.at` and plain assignment, on seeded random calls."""

from functools import partial

import numpy as np
import pytest
from observing import at_any_thread_count, peak_bytes
from oracles import assert_matches, is_exact, widened
from sampling import LAYOUTS, NUMBERS, REALS, coordinates, disguised, inside, movable, pick, values

import sparsekit as sk

UFUNCS = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
UFUNCS |= {"min": np.minimum, "max": np.maximum}
SHAPES = [(), (7,), (900,), (4, 3), (5, 1), (3, 20), (3, 4, 5), (2, 3, 1, 4), (3, 0), (0, 2)]
BATCHES = [(0,), (1,), (9,), (9,), (2, 3), (2, 0)]


def scatter_at(op, target, indices, updates):
    """Return the wide result of scattering, without the indices that are out of range."""
    kept = inside(indices, target.shape)
    rows = np.broadcast_to(updates, indices.shape[:-1] + target.shape[indices.shape[-1] :])[kept]
    where = (np.zeros(len(rows), int), *indices[kept].T.astype(int))
    if op == "update":
        out = target.copy()
        for *cell, row in zip(*where, rows, strict=True):
            out[None][tuple(cell)] = row
    else:
        out = widened(target)
        UFUNCS[op].at(out[None], where, widened(rows).astype(out.dtype))
    return out


def random_call(rng, make_values):
    """Return a target's shape, and indices, updates and a mode for it."""
    shape, batch = pick(rng, SHAPES), pick(rng, BATCHES)
    depth = rng.integers(len(shape) + 1)
    mode = "drop" if 0 in shape[:depth] else pick(rng, ["raise", "drop"])
    full = batch + shape[depth:]
    given = pick(rng, [full, full, (), tuple(pick(rng, [1, n]) for n in full)])
    indices = coordinates(rng, batch, shape[:depth], stray=mode == "drop")
    return shape, indices, make_values(given), mode


def overflows(wide, dtype):
    return dtype.kind in "iu" and dtype.itemsize < 8 and (wide.astype(dtype) != wide).any()


def check_in_place(rng, op, dtype, updates_dtype):
    shape, indices, updates, mode = random_call(rng, lambda s: values(rng, s, updates_dtype, 2))
    start = values(rng, shape, dtype)
    wide = scatter_at(op, start, indices, updates)
    target = pick(rng, list(LAYOUTS.values()))(start)
    given = target, disguised(rng, indices), disguised(rng, updates)
    note = f"{[(a.dtype, a.shape, a.strides) for a in given]} {mode}"
    call = getattr(sk, f"scatter_nd_{op}")
    if overflows(wide, dtype):
        with pytest.raises(OverflowError):
            call(*given, mode=mode)
        wide = start
    else:
        assert call(*given, mode=mode) is target
    assert_matches(target.astype(dtype), wide.astype(dtype), note)


@pytest.mark.parametrize("op", UFUNCS)
def test_in_place(op, each_fold_strategy, rng):
    dtypes = {"min": REALS, "max": REALS, "sub": NUMBERS[1:]}.get(op, NUMBERS)
    for dtype in dtypes:
        others = ["?", "u8"] if is_exact(dtype) else ["?", "i1", "f2", "f8"]
        for updates_dtype in [dtype] * 10 + others * (dtype.kind != "b"):
            check_in_place(rng, op, dtype, updates_dtype)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_into_zeros(dtype, each_fold_strategy, rng):
    for _ in range(12):
        shape, indices, updates, mode = random_call(rng, lambda s: values(rng, s, dtype))
        expected = scatter_at("add", np.zeros(shape, dtype), indices, updates).astype(dtype)
        actual = sk.scatter_nd(disguised(rng, indices), disguised(rng, updates), shape, mode=mode)
        assert_matches(actual, expected, f"{shape} {indices.shape} {updates.shape}")


@pytest.mark.parametrize("dtype", [*NUMBERS, "U3", "S5", "T", "O", "M8[s]", "g", "i2,f8"], ids=str)
def test_update(dtype, rng):
    for _ in range(30):
        shape, indices, updates, mode = random_call(rng, lambda s: movable(rng, s, dtype))
        start = movable(rng, shape, dtype)
        target = pick(rng, list(LAYOUTS.values()))(start)
        sk.scatter_nd_update(target, disguised(rng, indices), disguised(rng, updates), mode=mode)
        assert target.tolist() == scatter_at("update", start, indices, updates).tolist()


# The target's shape, the depth and the number of indices.
LARGE = {
    "crowded points": ((9, 7), 2, 70_001),
    "spread points": ((70, 60, 80), 3, 70_001),
    "points beyond the cache": ((300_000,), 1, 400_001),
    "few points": ((700, 600), 2, 300),
    "narrow rows": ((60_000, 3), 1, 20_001),
    "several lanes": ((40, 1031), 1, 151),
}


@pytest.mark.parametrize("size", LARGE)
def test_large_calls_at_any_thread_count(size, each_fold_strategy, rng):
    shape, depth, n = LARGE[size]
    indices = coordinates(rng, (n,), shape[:depth])
    for op, dtype in [("add", "f4"), ("sub", "i4"), ("max", "f8")]:
        start = (100 * rng.standard_normal(shape)).astype(dtype)
        updates = (100 * rng.standard_normal((n, *shape[depth:]))).astype(dtype)
        call = getattr(sk, f"scatter_nd_{op}")
        actual = at_any_thread_count(
            lambda call=call, start=start, updates=updates: call(start.copy(), indices, updates)
        )
        scale = scatter_at("add", abs(start), indices, abs(updates)) if op == "add" else 0
        assert (abs(actual - scatter_at(op, start, indices, updates)) <= 4e-6 * scale).all(), op


def arranged_rows(rng, n, n_rows, order, mode):
    """Return rows with long runs where threads cut them, and strays if those are to be dropped."""
    rows = rng.integers(0, n_rows, n)
    rows[: n // 5] = n_rows // 2
    if mode == "drop":
        rows[-n // 10 :] = -3
    return np.sort(rows) if order == "sorted" else rng.permutation(rows)


each_order = pytest.mark.parametrize("order", ["sorted", "shuffled"])
each_mode = pytest.mark.parametrize("mode", ["raise", "drop"])


@each_order
@each_mode
@pytest.mark.parametrize("shape", [(600_000,), (90_000, 3), (6000, 40)])
def test_threads_share_the_rows_of_a_large_target(shape, order, mode, rng):
    n = shape[0] // 2
    indices = arranged_rows(rng, n, shape[0], order, mode)[:, None]
    for op, dtype in [("add", "f8"), ("sub", "i4"), ("min", "i4"), ("max", "f4")]:
        start = rng.integers(-99, 99, shape).astype(dtype)
        updates = rng.integers(-99, 99, (n, *shape[1:])).astype(dtype)
        call = partial(getattr(sk, f"scatter_nd_{op}"), indices=indices, updates=updates, mode=mode)
        actual = at_any_thread_count(lambda call=call, start=start: call(start.copy()))
        assert (actual == scatter_at(op, start, indices, updates)).all(), op


@each_order
@each_mode
@pytest.mark.parametrize("shape", [(50,), (90_000,), (300_000,), (300, 9), (20_000, 17), (3, 70)])
def test_the_last_update_wins_at_any_thread_count(shape, order, mode, rng):
    rows = arranged_rows(rng, 150_000 if sum(shape[1:]) < 10 else 30_000, shape[0], order, mode)
    positions, expected = np.arange(len(rows)), np.full(shape[0], -1)
    np.maximum.at(expected, rows[rows >= 0], positions[rows >= 0])
    updates = positions if len(shape) == 1 else positions[:, None]
    actual = at_any_thread_count(
        lambda: sk.scatter_nd_update(np.full(shape, -1), rows[:, None], updates, mode=mode)
    )
    assert (expected == actual.T).all()


@pytest.mark.parametrize("shape", [(3000, 2), (300_000, 2), (2**21 + 1, 2)])
@pytest.mark.parametrize("n", [0, 100, 2000])
def test_a_new_array_is_zero_where_nothing_lands(shape, n, rng):
    indices, updates = arranged_rows(rng, n, shape[0], "shuffled", "drop")[:, None], np.ones((n, 2))
    np.full(shape, np.nan)  # freed at once, so that the result is likely to get this memory
    actual = sk.scatter_nd(indices, updates, shape, mode="drop")
    assert (np.bincount(indices[indices >= 0], minlength=shape[0]) == actual.T).all()


@pytest.mark.parametrize("op", [*UFUNCS, "update"])
def test_memory_follows_the_updates_not_the_target(op, rng):
    call = getattr(sk, f"scatter_nd_{op}")
    for arrange in LAYOUTS.values():
        target = arrange(np.zeros((100, 200, 10), "i4"))
        for depth in (2, 3):
            indices = coordinates(rng, (100,), target.shape[:depth])
            peak = peak_bytes(lambda target=target, indices=indices: call(target, indices, 1))
            assert peak < target.nbytes / 10
