"""Shapes far too large to densify: the same answers, at a cost that follows the entries."""

import tracemalloc

import numpy as np
import pytest
from tensor_helpers import KINDS, assert_entries, assert_valid, cells_of, random_tensor

import sparsekit as sk

HUGE = (2**40, 2**40, 2)

# Each of these commutes with spreading a tensor out over a larger shape.
SPREADABLE = {
    "reorder": lambda a, b: a.reorder(),
    "coalesce": lambda a, b: a.coalesce("max"),
    "transpose": lambda a, b: a.transpose((1, 2, 0)).coalesce().transpose((2, 0, 1)),
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "minimum": lambda a, b: sk.minimum(a, b),
    "softmax": lambda a, b: a.softmax(1),
    "sum": lambda a, b: a.sum(2, keepdims=True, sparse=True),
    "count_nonzero": lambda a, b: a.count_nonzero((0, 2), keepdims=True, sparse=True),
    "min": lambda a, b: a.min(1, keepdims=True, sparse=True, explicit=True),
    "index": lambda a, b: a[:, None, 0],
    "flip": lambda a, b: a[::-1, :, ::-1].reorder()[::-1, :, ::-1],
    "take": lambda a, b: a.take([0], axis=1),
    "stack": lambda a, b: sk.stack([a, b], 1).sum(1, sparse=True),
    "split": lambda a, b: sk.concat(sk.split(a, 20, 1), 1),
    "reshape": lambda a, b: a.reshape(a.shape[::-1]).reshape(a.shape),
    "matmul": lambda a, b: (a[..., 0] @ b[..., 0].T @ a[..., 0])[..., None],
    "lookup": lambda a, b: b.with_values(sk.gather_nd(a, b.indices)),
}


@pytest.mark.parametrize(
    "shape", [HUGE, (2**63 - 1,) * 3, (2**31 - 1, 2**31, 2), (9, 2**55, 9)], ids=str
)
@pytest.mark.parametrize("name", SPREADABLE)
def test_spreading_out_changes_nothing(name, shape):
    small = (4, 4, 2)
    steps = [(n - 1) // (m - 1) for n, m in zip(shape, small, strict=True)]

    def spread(st):
        return sk.SparseTensor(st.indices * steps, st.values, shape)

    rng = np.random.default_rng(0)
    for kind in KINDS:
        a, b = random_tensor(rng, small, float, kind), random_tensor(rng, small)
        result = SPREADABLE[name](spread(a), spread(b))
        assert_valid(result)
        assert cells_of(result) == pytest.approx(cells_of(spread(SPREADABLE[name](a, b))))


def test_order_when_the_size_passes_int64():
    st = sk.SparseTensor([[5, 0, 0], [1, 0, 0]], [1, 2], (2**30,) * 3)
    assert_entries(st.reorder(), [[1, 0, 0], [5, 0, 0]], [2, 1])


def test_far_cells():
    last = 2**40 - 1
    st = sk.SparseTensor([[last, 3, 1], [0, last, 0]], [-4.0, -8.0], HUGE)
    assert (st[-1, 3, 1], st[-1, 3, 0], st.max(), st.mean()) == (-4, 0, 0, -12 / 2**81)
    assert cells_of(st[2**33 :: 3, 1:4:2]) == {}
    assert cells_of(st[:: -(2**38), 1:4:2]) == {(0, 1, 1): -4}
    assert cells_of(st[[-1, 7, last]]) == {(0, 3, 1): -4, (2, 3, 1): -4}
    assert cells_of(st.reshape((2**41, -1))) == {(2 * last, 7): -4, (1, 2**40 - 2): -8}
    assert cells_of(sk.segment_sum(st, [2**50, 0], axis=2)) == {
        (last, 3, 0): -4,
        (0, last, 2**50): -8,
    }


def test_mean_over_more_cells_than_a_float_can_count():
    st = sk.SparseTensor([[0] * 17], [2.0**1000], (2**62,) * 17)
    assert st.mean() == 2.0 ** (1000 - 17 * 62)


def peak_over_entries(operation, st):
    """Return the most memory that `operation` holds at once, as a multiple of the entries'."""
    fresh = sk.SparseTensor(st.indices, st.values, st.shape)
    tracemalloc.start()
    try:
        result = operation(fresh)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_valid(result)
    return peak / sum(array.nbytes for array in (st.values, *st.coords))


def every_other(st):
    return np.arange(st.shape[-1]) % 2 == 0


# Each operation, and the entries' cells and values that must come of it.
FRUGAL = {
    "mask": (
        lambda st: st.boolean_mask(every_other(st), -1, compact=True),
        lambda i, v: (np.c_[i[:, :-1], i[:, -1] // 2], v * (i[:, -1] % 2 == 0)),
    ),
    "transpose": (lambda st: st.T.reorder(), lambda i, v: (i[:, ::-1], v)),
    "coalesce": (lambda st: st.coalesce(), lambda i, v: (i, v)),
    "slice": (
        lambda st: st[:, ::3],
        lambda i, v: (np.c_[i[:, 0], i[:, 1] // 3, i[:, 2:]], v * (i[:, 1] % 3 == 0)),
    ),
    "add": (
        lambda st: st + st.retain(st.values > 0.5),
        lambda i, v: (i, v + v * (v > 0.5)),
    ),
    "sum": (lambda st: st.sum(-1, sparse=True), lambda i, v: (i[:, :-1], v)),
}


@pytest.fixture(scope="module", params=["generated", "splatt_med", "splatt_med5"])
def large(request):
    if request.param == "generated":
        return random_tensor(np.random.default_rng(0), HUGE, nnz=100_000)
    return sk.read_tns(request.getfixturevalue("data_dir") / "tns" / f"{request.param}.tns.gz")


def fingerprint(indices, values):
    """Return a number that depends on each cell's total, but not on the entries' order."""
    odd = np.random.default_rng(0).integers(2**62, size=indices.shape[1]) | 1
    return values @ (indices @ odd / 2**63)


@pytest.mark.parametrize("name", FRUGAL)
def test_memory_follows_the_entries(large, name):
    operation, expected = FRUGAL[name]
    with sk.num_threads(2):  # each thread has scratch memory of its own
        assert peak_over_entries(operation, large) < 6
    result = operation(large)
    wanted = fingerprint(*expected(large.indices, large.values))
    assert fingerprint(result.indices, result.values) == pytest.approx(wanted, abs=1e-7)
