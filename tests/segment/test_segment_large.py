"""Inputs that cross the kernels' blocks, pieces, lanes and thread grains."""

import os

import numpy as np
import pytest
from observing import at_any_thread_count
from oracles import assert_matches, bag_loop, segment_loop
from sampling import values

import sparsekit as sk

# The data's shape, the axis, the number of segments, and how many of them are in use.
SIZES = {
    "few segments": ((140_001,), 0, 3, 3),
    "many segments": ((140_001,), 0, 150_000, 200),
    "totals beyond the cache": ((280_001,), 0, 270_000, 200),
    "narrow": ((50_003, 3), 0, 40_000, 200),
    "wide": ((4001, 37), 0, 90, 80),
    "several lanes": ((601, 1031), 0, 5, 4),
    "planes": ((3, 3001, 17), 1, 40, 40),
}


def skewed_ids(rng, length, n_segments, n_used):
    """Return ids of which a few are very common, so that segments have all lengths."""
    used = rng.choice(n_segments, n_used, replace=False)
    return used[(n_used * rng.random(length) ** 6).astype(int)]


@pytest.mark.parametrize("size", SIZES)
def test_one_pass_reductions(size, each_fold_strategy, rng):
    shape, axis, n, n_used = SIZES[size]
    ids = skewed_ids(rng, shape[axis], n, n_used)
    ids[::97] = -1
    for op, dtype, segment_ids in [
        ("sum", "i2", ids),
        ("mean", "f4", ids),
        ("sum", "f2", np.sort(ids.clip(0))),
        ("min", "f8", ids),
    ]:
        data = values(rng, shape, dtype, largest=1000 if op == "min" else 4)
        actual = getattr(sk, f"segment_{op}")(data, segment_ids, n, axis=axis, mode="drop")
        assert_matches(actual, segment_loop(op, data, segment_ids, n, axis), op)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("op", ["prod", "var", "argmax", "logsumexp", "softmax", "cumsum"])
def test_other_operations(op, size, rng):
    shape, axis, n, n_used = SIZES[size]
    data, ids = rng.normal(1, 0.01, shape), skewed_ids(rng, shape[axis], n, n_used)
    ids = np.sort(ids) if rng.random() < 0.5 else ids
    actual = at_any_thread_count(lambda: getattr(sk, f"segment_{op}")(data, ids, n, axis=axis))
    assert_matches(actual, segment_loop(op, data, ids, n, axis))


@pytest.mark.parametrize("size", SIZES)
def test_sums_have_the_same_bits_at_any_thread_count(size, each_fold_strategy, rng):
    shape, axis, n, n_used = SIZES[size]
    ids = skewed_ids(rng, shape[axis], n, n_used)
    cancelling = np.resize(np.float32([1e8, 1, -1e8]), shape)
    for data in (cancelling, rng.standard_normal(shape)):
        at_any_thread_count(lambda data=data: sk.segment_sum(data, ids, n, axis=axis))


@pytest.mark.parametrize(
    ("n_pairs", "row_shape"), [(70_001, ()), (3001, (4, 13)), (301, (3, 347)), (301, (515, 2))]
)
def test_weighted_bags(n_pairs, row_shape, each_fold_strategy, rng):
    data, rows = values(rng, (50, *row_shape), "f4"), rng.integers(-1, 50, n_pairs)
    ids, weights = skewed_ids(rng, n_pairs, 30, 25), values(rng, (n_pairs, *row_shape[:1]), "f4")
    for op in ("sum", "mean", "max"):
        call = getattr(sk, f"sparse_segment_{op}")
        actual = at_any_thread_count(
            lambda call=call: call(data, rows, ids, 30, weights=weights, mode="drop")
        )
        assert_matches(actual, bag_loop(op, data, rows, ids, 30, weights), op)


@pytest.mark.skipif(not os.environ.get("SPARSEKIT_SLOW"), reason="slow: set SPARSEKIT_SLOW=1")
def test_more_items_than_int32_counts():
    n = 2**31 + 3
    total = sk.segment_sum(np.broadcast_to(np.int8(1), n), np.broadcast_to(0, n), 1)
    assert total.tolist() == [2147483651]


@pytest.mark.skipif(not os.environ.get("SPARSEKIT_SLOW"), reason="slow: set SPARSEKIT_SLOW=1")
def test_more_output_cells_than_int32_counts():
    side = 46_342
    size, data = side**2, np.int8([1, 2, 3, 4])
    cells = np.array([size - 1, 5, 2**31, size - 1])
    coords = np.stack(np.divmod(cells, side), axis=1)
    tensor = sk.SparseTensor(coords, data, (side, side))
    for make, last in [
        (lambda: sk.segment_sum(data, cells, size, dtype=np.int8), 5),
        (lambda: sk.scatter_nd(coords, data, (side, side)), 5),
        (lambda: sk.scatter_nd_max(np.zeros((side, side), np.int8), coords, data), 4),
        (lambda: sk.scatter_nd_update(np.zeros((side, side), np.int8), coords, data), 4),
        (tensor.to_dense, 5),
    ]:
        out = make().reshape(side, side)
        assert np.count_nonzero(out) == 3
        assert out[tuple(coords.T)].tolist() == [last, 2, 3, last]
        assert sk.gather_nd(out, coords).tolist() == [last, 2, 3, last]
        del out

    rows = np.broadcast_to(data[:2, None], (2, side))
    out = sk.segment_sum(rows, [side - 1, side - 1], dtype=np.int8)
    assert out.shape == (side, side) and np.count_nonzero(out) == side and (out[-1] == 3).all()
