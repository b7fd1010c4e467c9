"""What the dense segment operations refuse, and how they say so."""

import numpy as np
import pytest
from oracles import ORDERING_OPS, REDUCTIONS, SEGMENT_OPS

import sparsekit as sk

GOOD = {"data": [1.0, 2.0, 3.0], "segment_ids": [0, 1, 0], "num_segments": 2}

# What differs from a good call, the error, and part of its message.
REFUSED = [
    ({"segment_ids": [0, 2, 0]}, IndexError, r'segment_ids\[1\] = 2 .* \[0, 2\).*mode="drop"'),
    ({"segment_ids": [0, 0, -1]}, IndexError, r"segment_ids\[2\] = -1 "),
    ({"segment_ids": [-1, -1, -1], "num_segments": None}, IndexError, r"segment_ids\[0\] = -1 "),
    ({"segment_ids": [0, 2**32, 0]}, IndexError, "= 4294967296 "),
    ({"segment_ids": np.uint64([0, 2**64 - 1, 0])}, IndexError, "= 18446744073709551615 "),
    ({"segment_ids": np.int8([0, -128, 0]), "num_segments": 300}, IndexError, "= -128 "),
    ({"segment_ids": [0, 9999, 0], "num_segments": 9999}, IndexError, "= 9999 "),
    ({"data": np.ones((2, 2)), "segment_ids": [[0, 1], [5, 7]]}, IndexError, r"\[1, 0\] = 5 "),
    ({"data": np.ones((3, 0)), "segment_ids": [0, 2, 0]}, IndexError, r"\[1\] = 2 "),
    ({"num_segments": 0}, IndexError, r"\[0, 0\)"),
    ({"segment_ids": [0.0, 1.0, 0.0]}, TypeError, "segment_ids has dtype float64"),
    ({"segment_ids": [True, False, True]}, TypeError, "segment_ids has dtype bool"),
    ({"segment_ids": [0, 1]}, ValueError, r"segment_ids has shape \(2,\); expected \(3,\)"),
    ({"segment_ids": [[0], [1], [0]]}, ValueError, "segment_ids has shape"),
    ({"segment_ids": 0}, ValueError, "segment_ids is the scalar"),
    ({"segment_ids": sk.Segments([0, 1, 0], 3)}, ValueError, "num_segments"),
    ({"segment_ids": sk.Segments.from_offsets([0, 1, 2])}, ValueError, "segment_ids"),
    ({"num_segments": -1}, ValueError, "num_segments is -1"),
    ({"num_segments": 2.0}, TypeError, "num_segments is 2.0"),
    ({"num_segments": True}, TypeError, "num_segments is True"),
    ({"axis": 1}, ValueError, "axis 1"),
    ({"axis": 0.0}, TypeError, "axis is 0.0"),
    ({"mode": "clip"}, ValueError, "mode is 'clip'"),
    ({"data": 1.0}, ValueError, "data is a scalar"),
    ({"data": ["a", "b", "c"]}, TypeError, "data has dtype <U1"),
    ({"data": np.zeros(3, "V4")}, TypeError, "data has dtype .V4"),
    ({"skipna": "no"}, TypeError, "skipna is 'no'"),
    ({"data": [[1], [2, 3], [4]]}, ValueError, "data cannot be used"),
    ({"data": np.ma.array([1, 2, 3], mask=[0, 1, 0])}, TypeError, "data is a masked array"),
]


@pytest.mark.parametrize("op", SEGMENT_OPS)
def test_bad_arguments(op):
    for change, error, message in REFUSED:
        with pytest.raises(error, match=message):
            getattr(sk, f"segment_{op}")(**GOOD | change)


@pytest.mark.parametrize("op", ["sum", "max", "var", "softmax", "cumsum"])
def test_the_first_bad_id_of_a_large_input_is_named(op, each_fold_strategy, rng):
    for segment_ids in (rng.integers(0, 50, 70_000), np.arange(70_000) // 1400):
        segment_ids[[69_000, -1]] = 50
        with pytest.raises(IndexError, match=r"segment_ids\[69000\] = 50 "):
            getattr(sk, f"segment_{op}")(np.ones(70_000, "f4"), segment_ids, 50)


@pytest.mark.parametrize("op", sorted(ORDERING_OPS))
def test_complex_values_have_no_order(op):
    with pytest.raises(TypeError, match="data has dtype complex128"):
        getattr(sk, f"segment_{op}")([1j], [0])


@pytest.mark.parametrize("op", REDUCTIONS)
def test_a_result_too_large_is_refused_with_its_shape(op):
    with pytest.raises(MemoryError, match=r"shape \(1000000000000000,\).* bytes"):
        getattr(sk, f"segment_{op}")([1.0], [0], 10**15)


@pytest.mark.parametrize(
    ("dtype", "fill_value"),
    [
        *[("i1", 128), ("u8", -1), ("i8", 2**63), ("i8", 0.5), ("i8", np.nan), ("i4", np.inf)],
        *[("?", 2), ("f2", 1e6), ("f8", 1j), ("f8", [1, 2]), ("i8", 2**70)],
        pytest.param("f8", 10**400, id="beyond-float64"),
    ],
)
def test_fill_value_must_fit(dtype, fill_value):
    with pytest.raises(ValueError, match="fill_value"):
        sk.segment_max(np.ones(1, dtype), [0], fill_value=fill_value)


@pytest.mark.parametrize(
    ("op", "data", "dtype"),
    [
        ("sum", [100, 28], "i1"),
        ("sum", [-100, -29], "i1"),
        ("sum", [1, -2], "u4"),
        ("sum", np.uint64([2**63, 1]), "i4"),
        ("prod", [16, 16], "u1"),
        ("prod", [2**32, 2**32], "i4"),
    ],
)
def test_a_narrow_result_that_does_not_fit(op, data, dtype, each_strategy):
    with pytest.raises(OverflowError, match=np.dtype(dtype).name):
        getattr(sk, f"segment_{op}")(data, [0, 0], dtype=dtype)


@pytest.mark.parametrize(
    ("op", "data", "dtype"),
    [("sum", [0.5], int), ("sum", [1j], float), ("mean", [1], int), ("sum", [1], "U3")],
)
def test_dtype_must_be_of_a_kind_that_holds_the_result(op, data, dtype):
    with pytest.raises(TypeError, match="dtype"):
        getattr(sk, f"segment_{op}")(data, [0], dtype=dtype)


@pytest.mark.parametrize("fill_value", [1, np.zeros(2)])
def test_a_sparse_result_can_only_be_filled_with_zero(fill_value):
    assert sk.segment_sum(sk.eye(2), [0, 2], fill_value=0).nnz == 2
    with pytest.raises(ValueError, match="fill_value"):
        sk.segment_sum(sk.eye(2), [0, 2], fill_value=fill_value)
