"""`gather_nd` against NumPy indexing."""

import numpy as np
import pytest
from observing import at_any_thread_count, peak_bytes
from oracles import assert_matches
from sampling import LAYOUTS, NUMBERS, coordinates, disguised, inside, movable, pick

import sparsekit as sk

SHAPES = [(), (7,), (4, 3), (5, 1), (3, 20), (3, 4, 5), (2, 3, 1, 4), (3, 0), (0, 2), (2, 0, 3)]


def gather_loop(params, indices, n_batch):
    out = np.zeros(indices.shape[:-1] + params.shape[n_batch + indices.shape[-1] :], params.dtype)
    for position in np.ndindex(indices.shape[:-1]):
        if inside(indices[position], params.shape[n_batch:]):
            out[position] = params[(*position[:n_batch], *indices[position])]
    return out


@pytest.mark.parametrize("dtype", [*NUMBERS, "U3", "S5", "T", "O", "M8[s]", "g", "i2,f8"], ids=str)
def test_random_calls(dtype, rng):
    for shape in SHAPES * 4:
        n_batch = rng.integers(len(shape) + 1) * rng.integers(2)
        limits = shape[n_batch : rng.integers(n_batch, len(shape) + 1)]
        mode = "drop" if 0 in limits else pick(rng, ["raise", "drop"])
        batch = shape[:n_batch] + pick(rng, [(), (0,), (6,), (2, 3)])
        params = movable(rng, shape, dtype)
        indices = coordinates(rng, batch, limits, stray=mode == "drop")
        given = disguised(rng, params), disguised(rng, indices)
        actual = sk.gather_nd(*given, batch_dims=n_batch, mode=mode)
        expected = gather_loop(params, indices, n_batch)
        note = f"{[(a.dtype, a.shape, a.strides) for a in given]} {n_batch} {mode}"
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), note
        assert actual.tolist() == expected.tolist(), note
        assert actual.flags.writeable and not np.shares_memory(actual, given[0])


@pytest.mark.parametrize(
    ("shape", "depth", "n"), [((30, 20, 10), 3, 140_001), ((90, 3), 1, 70_001), ((9, 1031), 1, 301)]
)
def test_large_calls(shape, depth, n, rng):
    params, indices = rng.random(shape, "f4"), coordinates(rng, (n,), shape[:depth])
    actual = at_any_thread_count(lambda: sk.gather_nd(params, indices))
    assert_matches(actual, params[tuple(indices.T)])


@pytest.mark.parametrize("row_bytes", [1, 2, 4, 8, 12, 20, 32, 100, 700])
def test_rows_of_any_size_from_a_table_beyond_the_cache(row_bytes, rng):
    params = np.frombuffer(rng.bytes(3_000_000 // row_bytes * row_bytes), "u1")
    params = params.reshape(-1, row_bytes)
    for n in (1, 127, 513, 641, 20_001):
        rows = rng.integers(-len(params) // 9, len(params), n)
        actual = sk.gather_nd(params, rows[:, None], mode="drop")
        assert_matches(actual, params[rows] * (rows >= 0)[:, None])


def test_empty_slices_and_empty_lists():
    assert sk.gather_nd(np.zeros((3, 0)), [[2]]).shape == (1, 0)
    assert sk.gather_nd(np.zeros((3, 2)), []).shape == (0,)
    assert sk.gather_nd(np.zeros((3, 2)), np.zeros((0, 5, 2), int)).shape == (0, 5)
    assert sk.gather_nd(np.zeros((3, 2)), np.zeros((0, 1), int)).shape == (0, 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_rows_needed_are_read(layout, rng):
    params = LAYOUTS[layout](np.ones((100, 50, 4, 5), "f4"))
    for depth in range(1, 5):
        indices = coordinates(rng, (2,), params.shape[:depth])
        assert peak_bytes(lambda indices=indices: sk.gather_nd(params, indices)) < params.nbytes / 8


def test_a_broadcast_table_far_larger_than_memory():
    params = np.broadcast_to(np.arange(3), (2**20, 2**33, 3))
    assert sk.gather_nd(params, [[2**20 - 1, 2**33 - 1]]).tolist() == [[0, 1, 2]]
    assert sk.gather_nd(params, [[2**20 - 1, 2**33 - 1, 2]]).tolist() == [2]


@pytest.mark.parametrize(
    ("indices", "options", "error", "message"),
    [
        ([[0, 0], [0, 3]], {}, IndexError, r'indices\[1, 1\] = 3 .* \[0, 3\).*mode="drop"'),
        ([-1], {}, IndexError, r"indices\[0\] = -1 "),
        ([[0], [3]], {"batch_dims": 1}, IndexError, r"indices\[1, 0\] = 3 .* \[0, 3\)"),
        ([[0, 0, 0, 0]], {}, ValueError, "expected at most 3"),
        ([[0]], {"batch_dims": 1}, ValueError, "batch shape"),
        ([[0], [0]], {"batch_dims": 2}, ValueError, "batch_dims is 2"),
        ([[0], [0]], {"batch_dims": -1}, ValueError, "batch_dims is -1"),
        (0, {}, ValueError, "indices is the scalar"),
        ([[0.0]], {}, TypeError, "indices has dtype"),
        ([[0]], {"mode": "wrap"}, ValueError, "mode is 'wrap'"),
    ],
)
def test_bad_arguments(indices, options, error, message):
    strided, objects = np.ones((4, 3, 2)).T, np.ones((2, 3, 4), object)
    for params in (np.ones((2, 3, 4)), np.ones((2, 3, 0)), strided, objects):
        with pytest.raises(error, match=message):
            sk.gather_nd(params, indices, **options)
