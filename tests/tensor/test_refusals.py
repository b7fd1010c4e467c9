"""Calls that must fail, with the right exception and a message that helps."""

import numpy as np
import pytest
import scipy.sparse

import sparsekit as sk
from sparsekit import SparseTensor

EYE = sk.eye(3)
VAST = SparseTensor([[1, 2]], [1.0], (10**6, 10**6))
WORDS = SparseTensor([[0], [0]], ["a", "b"], (2,))
BYTES = SparseTensor([[0, 0], [0, 0]], np.uint8([200, 100]), (1, 1))
COMPLEX = EYE * 1j
SCALAR = SparseTensor([[]], [1.0], ())

REFUSALS = {
    IndexError: [
        (lambda: SparseTensor([[0, 0], [0, 3]], [1, 1], (2, 3)), r"indices\[1, 1\] = 3 .*\[0, 3\)"),
        (lambda: SparseTensor([[-1]], [1], (2,)), r"indices\[0, 0\] = -1"),
        (lambda: SparseTensor([[2**32 + 1]], [1], (2,)), "4294967297"),
        (lambda: SparseTensor([[2**64 - 1]], [1], (2**63 - 1,)), "18446744073709551615"),
        (lambda: SparseTensor([[0]], [1], (0,)), r"\[0, 0\)"),
        (lambda: EYE[3], r"index 3 .*\[-3, 3\) for axis 0"),
        (lambda: EYE[:, [0, -4]], "index -4 .* axis 1"),
        (lambda: EYE[0, 0, 0], "too many indices"),
        (lambda: EYE[[0], [1]], "gather_nd"),
        (lambda: EYE.take([0, -1]), r"indices\[1\] = -1"),
        (lambda: sk.gather_nd(EYE, [[0, 3]]), r'indices\[0, 1\] = 3.*mode="drop"'),
        (lambda: sk.segment_sum(EYE[:, :0], [0, 1, 2], 2), r"segment_ids\[2\] = 2"),
        (lambda: EYE.with_values([0, 5, 1]).to_indicator(5), r"values\[1\] = 5"),
    ],
    ValueError: [
        (lambda: SparseTensor([0, 1], [1, 1], (2,)), r"indices\[:, None\]"),
        (lambda: SparseTensor([[0, 1]], [1], (2,)), r"expected \(nnz, 1\)"),
        (lambda: SparseTensor([[0]], [1, 2], (2,)), r"values has shape \(2,\); expected \(1,\)"),
        (lambda: SparseTensor([], [], (2, -1)), r"dense_shape\[1\] is -1"),
        (lambda: SparseTensor([], [], (2**63,)), r"2\*\*63 - 1"),
        (lambda: EYE.boolean_mask([False, True]), r"mask has shape \(2,\); expected \(3,\)"),
        (lambda: EYE.boolean_mask(np.ones((3, 3), bool), 1), "mask has shape"),
        (lambda: EYE.boolean_mask([True] * 3, 2), "axis 2"),
        (lambda: EYE.retain([True]), "keep has shape"),
        (lambda: EYE.with_values(1), "values has shape"),
        (lambda: EYE.map_values(np.sum), "fn's result has shape"),
        (lambda: EYE.coalesce("prod"), "reduce is 'prod'"),
        (lambda: WORDS.coalesce(), "repeated coordinates.*'first'"),
        (lambda: WORDS.to_dense(), "repeated coordinates"),
        (lambda: EYE.astype(int).to_dense(0.5), "default_value is 0.5"),
        (lambda: WORDS.fill_empty_rows("long"), "default_value is 'long'"),
        (lambda: EYE[:, :0].fill_empty_rows(1), "first cell"),
        (lambda: EYE.transpose([0]), "each of the 2 axes"),
        (lambda: EYE.reshape((2, -1)), "9 cells"),
        (lambda: EYE.reshape((-1, -1)), "at most one -1"),
        (lambda: EYE.squeeze(0), "length 1"),
        (lambda: EYE.reset_shape((3, 2)), r"at least \(3, 3\)"),
        (lambda: EYE.sum((0, -2)), "twice"),
        (lambda: EYE[:0].max(0), "length 0"),
        (lambda: EYE[:0].mean(0, sparse=True), "NaN in every cell"),
        (lambda: sk.concat([]), "empty"),
        (lambda: sk.concat([EYE, sk.eye(2)]), r"tensors\[1\] has shape"),
        (lambda: sk.concat([sk.eye(2**62, 1)] * 2), "joined shape"),
        (lambda: sk.stack([EYE, EYE[:2]]), r"tensors\[1\] has shape"),
        (lambda: sk.split(EYE, 0), "at least 1"),
        (lambda: EYE + EYE[:1], r"shape \(1, 3\); expected \(3, 3\)"),
        (lambda: EYE[:1] * np.ones((3, 3)), "broadcasts"),
        (lambda: EYE @ np.ones(2), "inner lengths"),
        (lambda: EYE[None] @ EYE, "vectors or matrices"),
        (lambda: sk.sampled_matmul(EYE, np.ones((2, 1)), np.ones((1, 3))), "pattern has shape"),
        (lambda: sk.gather_nd(EYE, [[0]]), "expected all 2"),
        (lambda: EYE[None].to_scipy("csr"), "rank 3"),
        (lambda: SCALAR.to_scipy(), "rank 0"),
        (lambda: EYE.to_scipy("dense"), "format is 'dense'"),
    ],
    TypeError: [
        (lambda: SparseTensor([[0.0]], [1], (2,)), "indices has dtype float64"),
        (lambda: SparseTensor([[True]], [1], (2,)), "indices has dtype bool"),
        (lambda: SparseTensor([[0]], [1], (2.0,)), "dense_shape"),
        (lambda: SparseTensor([[0]], np.ma.array([1], mask=True), (2,)), "masked"),
        (lambda: SparseTensor.from_dense(scipy.sparse.eye_array(2)), "from_scipy"),
        (lambda: SparseTensor.from_scipy(np.eye(2)), "from_dense"),
        (lambda: EYE.retain([1, 0, 1]), "keep has dtype int64"),
        (lambda: EYE.boolean_mask([0, 1, 2]), "mask has dtype int64"),
        (lambda: EYE.astype("(2,)f4"), "add axes"),
        (lambda: sk.eye(2, dtype="(2,)f4"), "add axes"),
        (lambda: EYE[0.0], "float64"),
        (lambda: EYE.to_indicator(3), "values has dtype float64"),
        (lambda: np.asarray(VAST), "to_dense"),
        (lambda: np.exp(VAST), "map_values"),
        (lambda: np.multiply(VAST, 2), "to_dense"),
        (lambda: np.sum(VAST), r"numpy.sum does not take a SparseTensor; use st.sum\(\)"),
        (lambda: np.amax(VAST, axis=0), r"st.max\(\)"),
        (lambda: np.concatenate([VAST, VAST]), r"sk.concat\(\)"),
        (lambda: np.linalg.norm(VAST), r"numpy.linalg.norm .*; use st.to_dense\(\)"),
        (lambda: np.array_equal(VAST, VAST), "to_dense"),
        (lambda: VAST != 0, "retain"),
        (lambda: np.zeros(1) < VAST, "retain"),
        (lambda: np.float64(0) == VAST, "retain"),
        (lambda: bool(VAST), "nnz"),
        (lambda: VAST + 1, "map_values"),
        (lambda: np.float64(1) - VAST, "map_values"),
        (lambda: 1 / VAST, "implicit zeros"),
        (lambda: VAST / VAST, "implicit zeros"),
        (lambda: list(SCALAR), "no axes"),
        (lambda: 1 in EYE[0], "retain"),
        (lambda: EYE * scipy.sparse.eye_array(3), "from_scipy"),
        (lambda: sk.maximum(EYE, 0), "b is a int"),
        (lambda: sk.concat(EYE), "list of SparseTensors"),
        (lambda: sk.concat([EYE, sk.eye(3, dtype="M8[s]")]), r"tensors .* float64, datetime64"),
        (lambda: EYE.take([-1, 2**64 - 1]), "indices holds integers from -1 to 1844"),
        (lambda: EYE.take([2**70]), f"indices holds integers from {2**70}"),
        (lambda: COMPLEX.max(), "no order"),
        (lambda: COMPLEX.coalesce("min"), "no order"),
        (lambda: COMPLEX.softmax(), "no order"),
        (lambda: sk.minimum(EYE, COMPLEX), "no order"),
        (lambda: WORDS.sum(), "dtype <U1"),
        (lambda: WORDS + WORDS, "dtype <U1"),
        (lambda: EYE.astype("f2").to_scipy(), "SciPy has no .* float16"),
        (lambda: WORDS.to_scipy(), "SciPy has no"),
    ],
    OverflowError: [
        (BYTES.coalesce, "uint8"),
        (BYTES.to_dense, "uint8"),
        (BYTES.max, "uint8"),
        (lambda: BYTES.to_scipy("csr"), "uint8"),
    ],
    MemoryError: [
        (VAST.to_dense, r"\(1000000, 1000000\).*8,000,000,000,000 bytes"),
        (lambda: VAST + np.ones(1), r"\(1000000, 1000000\)"),
        (lambda: sk.eye(2**50, 2).sum(axis=1), str(2**50)),
        (lambda: sk.eye(2**50, 2) @ np.ones(2), str(2**50)),
        (lambda: sk.eye(2**50, 2).fill_empty_rows(1), str(2**50)),
    ],
    AttributeError: [(lambda: setattr(EYE, "values", np.ones(3)), "values")],
}


@pytest.mark.parametrize(
    ("error", "call", "message"),
    [(error, *case) for error, cases in REFUSALS.items() for case in cases],
)
def test_refusal(error, call, message):
    with pytest.raises(error, match=message):
        call()
