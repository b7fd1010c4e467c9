"""Any form of array gives the same result, and stays the caller's own."""

import copy

import numpy as np
import pandas as pd
import pytest
from tensor_helpers import assert_identical, assert_matches, dense_of

import sparsekit as sk


def unaligned(array):
    out = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    out[...] = array
    return out


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "list": np.ndarray.tolist,
    "pandas": lambda a: (pd.Series if a.ndim == 1 else pd.DataFrame)(a, range(len(a), 0, -1)),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "Fortran": np.asfortranarray,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "read-only": read_only,
    "masked without masked items": np.ma.array,
}
INDICES = np.array([[2, 1], [0, 0], [2, 1], [1, 2]])
VALUES = np.array([1.0, 2, 3, 4])
ST = sk.SparseTensor(INDICES, VALUES, (3, 3))
SQUARE = np.arange(1.0, 10).reshape(3, 3)
CALLS = {
    "build": lambda f: sk.SparseTensor(f(INDICES), f(VALUES), f(np.array([3, 3]))),
    "share": lambda f: sk.SparseTensor(INDICES, f(VALUES), (3, 3), copy=False).coalesce() + ST,
    "share and multiply": lambda f: (
        sk.SparseTensor(INDICES, f(VALUES), (3, 3), copy=False) @ SQUARE
    ),
    "from_dense": lambda f: sk.SparseTensor.from_dense(f(SQUARE % 2)),
    "columns": lambda f: sk.SparseTensor((np.asanyarray(f(INDICES.T[0])), INDICES.T[1]), f(VALUES)),
    "with_values": lambda f: ST.with_values(f(VALUES * 1j)),
    "retain": lambda f: ST.retain(f(VALUES > 2)),
    "boolean_mask": lambda f: ST.boolean_mask(f(SQUARE > 5), compact=True),
    "take": lambda f: ST.take(f(INDICES), 1),
    "getitem": lambda f: ST[:, f(np.array([-1, 0]))],
    "gather_nd": lambda f: sk.gather_nd(ST, f(INDICES)),
    "segment_sum": lambda f: sk.segment_sum(ST, f(np.array([1, 0, 1]))),
    "add": lambda f: ST + f(SQUARE),
    "multiply": lambda f: ST * f(SQUARE),
    "multiply from the left": lambda f: (
        np.multiply(f(SQUARE[0]), ST)
        if f is np.ma.array  # whose operators never hand over
        else f(SQUARE[0]) * ST
    ),
    "points": lambda f: ST[f(INDICES.T[0]), f(INDICES.T[1])],
    "diags": lambda f: sk.diags(f(VALUES), -1),
    "matmul": lambda f: ST @ f(SQUARE * (1 + 1j)),
    # Called by name, since pandas never hands `@` over.
    "matmul from the left": lambda f: ST.__rmatmul__(f(SQUARE)),
    "sampled_matmul": lambda f: sk.sampled_matmul(ST, f(SQUARE), f(SQUARE)),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, call):
    clean = CALLS[call](np.copy)
    expected = dense_of(clean) if isinstance(clean, sk.SparseTensor) else clean
    assert_matches(CALLS[call](FORMS[form]), expected)


@pytest.mark.parametrize("dtype", np.typecodes["AllInteger"])
def test_index_dtypes(dtype):
    indices = INDICES.astype(dtype)
    assert_identical(sk.SparseTensor(indices, VALUES, (3, 3)), ST)
    assert_matches(ST[indices], dense_of(ST)[INDICES])


@pytest.mark.parametrize(
    "build",
    [
        lambda indices, values: sk.SparseTensor(indices, values, (4,)),
        lambda indices, values: sk.SparseTensor(indices, values.copy(), (4,), copy=False),
        lambda indices, values: sk.SparseTensor.from_dense(values),
        lambda indices, values: sk.eye(4).with_values(values),
        lambda indices, values: sk.eye(4).map_values(lambda _: values),
    ],
)
def test_later_changes_to_the_inputs_do_not_reach_the_tensor(build):
    indices, values = np.arange(4, dtype=np.int32)[:, None], VALUES.copy()
    st = build(indices, values)
    before = copy.deepcopy(st)
    indices[:], values[:] = 0, -1
    assert_identical(st, before)


def test_values_are_shared_on_request_and_stay_writable():
    values = VALUES.copy()
    st = sk.SparseTensor(INDICES, values, (3, 3), copy=False)
    assert np.shares_memory(st.values, values)
    assert values.flags.writeable
