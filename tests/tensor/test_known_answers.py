"""Small inputs with answers worked out by hand, many of which other libraries get wrong."""

import operator

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal
from tensor_helpers import BFLOAT16, assert_entries, assert_matches, assert_valid, cells_of

import sparsekit as sk

from_dense = sk.SparseTensor.from_dense


def repeated(values, dtype=None):
    """Return a vector of 3 cells with all the values at index 1."""
    return sk.SparseTensor(np.ones((len(values), 1), int), np.array(values, dtype), (3,))


@pytest.mark.parametrize(
    ("mask", "compact", "shape", "indices", "values"),
    [
        ([False, False, True, True], False, (4, 3), [[2, 1]], [3]),
        ([False, False, True, True], True, (2, 3), [[0, 1]], [3]),
        ([False] * 4, False, (4, 3), [], []),
        ([False] * 4, True, (0, 3), [], []),
    ],
)
def test_row_mask(mask, compact, shape, indices, values):
    st = sk.SparseTensor([[0, 0], [0, 2], [2, 1]], [1, 2, 3], (4, 3))
    result = st.boolean_mask(mask, compact=compact)
    assert result.shape == shape
    assert_entries(result, indices, values)


GAPPED = from_dense([-1, 0, -2])
WITH_NAN = from_dense([nan, 0, 2])
ANSWERS = {
    "repeats add": (lambda: repeated([4, 5]).to_dense(), [0, 9, 0]),
    "repeats add before max": (lambda: repeated([4, 5]).max(), 9),
    "repeats add before a map": (lambda: repeated([4, 5]).map_values(np.square), [0, 81, 0]),
    "repeats add before abs": (lambda: abs(repeated([4, -5])), [0, 1, 0]),
    "repeats add before a cast": (lambda: repeated([0.5, 0.5]).astype(int), [0, 1, 0]),
    "repeats count once": (lambda: repeated([4, 5]).mean(explicit=True), 9.0),
    "repeats that cancel": (lambda: repeated([4, -4]).count_nonzero(), 0),
    "repeated bools mean or": (lambda: repeated([True, True]).sum(), 1),
    "repeated bools in @": (lambda: repeated([True, True]) @ np.array([1, 5, 1]), 5),
    "only the sum must fit": (lambda: repeated([100, 100, -99], "i1"), np.int8([0, 101, 0])),
    "narrow integers sum wide": (lambda: from_dense(np.int8([100, 100])).sum(), 200),
    "narrow integers average": (lambda: from_dense(np.int8([100, 100])).mean(), 100.0),
    "a mean cannot wrap": (lambda: from_dense([2**62] * 4).mean(), 2.0**62),
    "narrow integers multiply wide": (lambda: (v := from_dense(np.int8([100, 100]))) @ v, 20000),
    "integers sum exactly": (lambda: from_dense([2**53, 1]).sum(), 2**53 + 1),
    "integers merge exactly": (lambda: repeated([2**53, 1]).coalesce(), [0, 2**53 + 1, 0]),
    "integers @ exactly": (lambda: from_dense([2**53, 1]) @ from_dense([1, 1]), 2**53 + 1),
    "halves merge wide": (lambda: repeated([2048, 1, 1, 1, 1], "f2")[1], np.float16(2052)),
    "halves average wide": (lambda: from_dense(np.full(9, 6e4, "f2")).mean(), np.float16(6e4)),
    "max sees implicit zeros": (lambda: GAPPED.max(), 0),
    "explicit max": (lambda: GAPPED.max(explicit=True), -1),
    "explicit max of nothing": (lambda: GAPPED[1:2].max(explicit=True), 0),
    "a full row has no zero": (lambda: from_dense([-inf, -inf]).max(), -inf),
    "mean of no cells": (lambda: sk.eye(2, 0).mean(axis=1), [nan, nan]),
    "NaN wins max": (lambda: WITH_NAN.max(), nan),
    "NaN wins min": (lambda: WITH_NAN[::-1].min(), nan),
    "NaN wins in bfloat16": (lambda: WITH_NAN.astype(BFLOAT16).min(), np.array(nan, BFLOAT16)),
    "NaN wins a merge": (lambda: repeated([1, nan, 2]).coalesce("max"), [0, nan, 0]),
    "NaN plus one": (lambda: WITH_NAN + from_dense([1.0, 1, 0]), [nan, 1, 2]),
    "NaN against an implicit zero": (lambda: sk.minimum(WITH_NAN, repeated([1])), [nan, 0, 0]),
    "zero times sparse NaN": (lambda: WITH_NAN * from_dense([0, 1, 3]), [0.0, 0, 6]),
    "zero times dense NaN": (lambda: GAPPED * np.array([1, nan, inf]), [-1, 0, -inf]),
    "zero times scalar NaN": (lambda: GAPPED * nan, [nan, 0, nan]),
    "times an integer past 64 bits": (lambda: WITH_NAN * 10**20, [nan, 0, 2e20]),
    "zero over zero": (lambda: GAPPED / np.array([1, 0, 2]), [-1.0, 0, -1]),
    "zero @ dense NaN": (lambda: GAPPED @ np.array([1, nan, 1]), -3.0),
    "dense NaN @ zero": (lambda: np.array([[1, nan, 1]]) @ GAPPED, [-3.0]),
    "zero @ sparse NaN": (lambda: from_dense([0, 1, 3]) @ WITH_NAN, 6.0),
    "softmax of large values": (lambda: from_dense([1e4, 0, 1e4]).softmax(), [0.5, 0, 0.5]),
    "softmax of -inf": (lambda: from_dense([-inf, 0, -inf]).softmax(), [0.0, 0, 0]),
    "segments along axis 1": (
        lambda: sk.segment_sum(from_dense([[1, 3, 5], [2, 4, 6]]), [1, 0, 1], axis=1),
        [[3, 6], [4, 8]],
    ),
    "segments from offsets": (
        lambda: sk.segment_mean(GAPPED, sk.Segments.from_offsets([0, 2, 2, 3])),
        [-0.5, 0, -2],
    ),
    "batched lookup": (lambda: sk.gather_nd(sk.eye(2), [[0], [0]], batch_dims=1), [1.0, 0]),
    "empty slice": (lambda: GAPPED[2:1], np.zeros(0, int)),
    "first of repeated strings": (lambda: repeated(["a", "b"]).coalesce("first"), ["", "a", ""]),
    "default for strings": (lambda: repeated(["ab"]).to_dense("-"), ["-", "ab", "-"]),
    "default for dates": (
        lambda: repeated([5], "M8[D]").to_dense(np.datetime64("NaT", "D")),
        np.array(["NaT", 5, "NaT"], "M8[D]"),
    ),
    "NumPy asks for the shape": (lambda: (np.ndim(GAPPED), *np.shape(GAPPED)), [1, 3]),
    "NumPy transposes": (lambda: np.transpose(GAPPED[None]), [[-1], [0], [-2]]),
    "signed and unsigned indices": (lambda: GAPPED.take([np.uint64(2), 0]), [-2, -1]),
    "a list on the left": (lambda: operator.sub([1, 1, 1], GAPPED), [2, 1, 3]),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_answer(name):
    compute, expected = ANSWERS[name]
    assert_matches(compute(), expected)


@pytest.mark.parametrize(
    "total",
    [
        lambda st: st.sum(),
        lambda st: st.to_dense()[1],
        lambda st: st.coalesce().values[0],
        lambda st: st @ np.ones(3, np.float32),
        lambda st: st @ from_dense(np.ones(3, np.float32)),
        lambda st: st[None].to_scipy("csr").data[0],
        lambda st: sk.segment_sum(st, [0, 0, 0]).values[0],
    ],
)
def test_float32_sums_do_not_drift(total):
    result = total(repeated(np.full(10**6, 0.1), np.float32))
    assert result.dtype == np.float32
    assert float(result) == pytest.approx(1e5, rel=4e-6)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (repeated(["a", "b"]), repeated(["long"]), ["a", "b", "long"]),
        (repeated([200, 100], "u1"), repeated([1]), [200, 100, 1]),
        (repeated([True, True]), repeated([7]), [1, 7]),
    ],
)
def test_concat_merges_repeats_only_if_promotion_would_change_their_sum(first, second, expected):
    assert sk.concat([first, second]).values.tolist() == expected


def test_entries_in_any_order_give_the_results_of_sorted_ones():
    shuffled = sk.SparseTensor([[1, 0], [0, 1], [1, 1], [0, 0]], np.log([1, 6, 3, 2]), (2, 2))
    other = from_dense([[0, 1], [-1, 5]])
    assert_matches(shuffled.softmax(), [[0.25, 0.75], [0.25, 0.75]])
    assert_matches(sk.minimum(shuffled, other), [[0, 1], [-1, np.log(3)]])
    assert_matches(shuffled + other, np.log([[2, 6], [1, 3]]) + np.array([[0, 1], [-1, 5]]))


def test_stored_zeros_stay_until_they_are_eliminated():
    st = from_dense([1, 0, 2])
    zeros = (st - st).coalesce()
    assert_entries(zeros, [[0], [2]], [0, 0])
    assert (zeros.eliminate_zeros().nnz, (st * 0).nnz) == (0, 2)


def test_inverse_when_every_cell_is_in_use():
    st = sk.SparseTensor([[1, 0], [0, 0], [1, 0]], [1, 2, 3], (2, 1))
    assert_array_equal(st.coalesce(return_inverse=True)[1], [1, 0, 1])


def test_iteration_yields_rows():
    rows = list(sk.SparseTensor([[1, 1], [0, 0]], [1, 1], (2, 3)))
    assert [row.to_dense().tolist() for row in rows] == [[1, 0, 0], [0, 1, 0]]
    assert_valid(rows[1])


def test_repr_is_short():
    assert repr(sk.eye(1000, dtype="f4") * 0.1) == (
        "SparseTensor(shape=(1000, 1000), dtype=float32, nnz=1000, entries={(0, 0): 0.1, "
        "(1, 1): 0.1, (2, 2): 0.1, (3, 3): 0.1, (4, 4): 0.1, ...})"
    )
    assert len(repr(repeated(["x" * 10_000]))) < 150


@pytest.mark.parametrize("shape", [(3, 9), (40, 2), (4, 3, 5)])
@pytest.mark.parametrize("dtype", ["f4", "i1", object])
def test_joined_sorted_tensors_reorder_stably(shape, dtype, rng):
    def sorted_tensor():
        indices = rng.integers(0, shape, (30, len(shape)))
        return sk.SparseTensor(indices, rng.integers(1, 5, 30).astype(dtype), shape).reorder()

    for axis in range(len(shape)):
        joined = sk.concat([sorted_tensor() for _ in range(3)], axis)
        order, ordered = np.lexsort(joined.coords[::-1]), joined.reorder()
        np.testing.assert_array_equal(ordered.indices, joined.indices[order])
        np.testing.assert_array_equal(ordered.values, joined.values[order])
        assert joined.coalesce("first").nnz == len(np.unique(joined.indices, axis=0))


def test_selection_in_a_shape_of_far_more_than_2_to_the_63_cells():
    far = 10**17
    st = sk.SparseTensor([[far, 5, far], [3, far, 4], [3, 2, 3]], [1, 2, 3], (2 * far,) * 3)
    assert cells_of(st[[3, far, 0], :, [4, far, 0]]) == {(0, far): 2, (1, 5): 1}
    assert cells_of(st[np.ix_([far, 3], [2, 5])]) == {(0, 1, far): 1, (1, 0, 3): 3}
    assert cells_of(st.diagonal(0, 0, 2)) == {(5, far): 1, (2, 3): 3}
    assert cells_of(st[st > 1]) == {(0,): 3, (1,): 2}
    assert cells_of(np.where(st > 1, st, -st)) == {(far, 5, far): -1, (3, far, 4): 2, (3, 2, 3): 3}
    assert cells_of(sk.diags(st[3, 2], -1)) == {(4, 3): 3}
