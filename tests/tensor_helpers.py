"""Make SparseTensors of every kind, and check them with nothing but NumPy."""

import math

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import sparsekit as sk

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
NUMBER_DTYPES = [
    *map(
        np.dtype,
        ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"],
    ),
    BFLOAT16,
]
OTHER_DTYPES = [*map(np.dtype, ["U3", "S2", "T", "O", "M8[s]", "m8[ms]", "i2,f4"])]
KINDS = ["canonical", "shuffled", "repeated", "sorted_repeats", "column_major", "zeros", "empty"]


def random_values(rng, size, dtype):
    """Return small whole numbers, whose sums are exact in every dtype, or stand-ins for them."""
    dtype = np.dtype(dtype)
    numbers = rng.integers(-3 if dtype.kind in "ifc" or dtype == BFLOAT16 else 0, 4, size)
    if dtype.kind == "c":
        numbers = numbers + 1j * rng.integers(-2, 3, size)
    return np.asarray(numbers).astype(dtype)


def random_tensor(rng, shape, dtype=float, kind="repeated", nnz=None):
    """Return a tensor of one of `KINDS`. Values that have no sum get no repeats."""
    if kind == "empty" or 0 in shape:
        nnz = 0
    elif nnz is None:
        nnz = rng.integers(1, min(2 * math.prod(shape), 60) + 2)
    indices = rng.integers(0, shape, (nnz, len(shape)))
    if kind in ("canonical", "sorted_repeats"):
        indices = indices[row_major_order(indices)]
    elif kind == "column_major":
        indices = indices[row_major_order(indices[:, ::-1])]
    if kind in ("canonical", "shuffled", "column_major") or np.dtype(dtype) not in NUMBER_DTYPES:
        order = row_major_order(indices)
        indices = indices[np.sort(order[_starts(indices[order])])]
    values = random_values(rng, len(indices), dtype)
    return sk.SparseTensor(indices, np.zeros_like(values) if kind == "zeros" else values, shape)


def row_major_order(indices):
    return np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices))


def _starts(rows):
    """Flag each row that differs from the one before it."""
    return np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)][: len(rows)]


def is_sorted(indices):
    return np.array_equal(row_major_order(indices), np.arange(len(indices)))


def has_repeats(indices):
    return not _starts(indices[row_major_order(indices)]).all()


def dense_of(st):
    """Return the array that `st` stands for."""
    dense = np.zeros((1, *st.shape), st.dtype)
    cells = (np.zeros(st.nnz, int), *st.coords)
    if st.dtype in NUMBER_DTYPES:
        np.add.at(dense, cells, st.values)
    else:
        dense[cells] = st.values
    return dense.reshape(st.shape)


def cells_of(st):
    """Return the cells that are not zero, as a dict, for a shape of any size."""
    cells = {}
    for cell, value in zip(map(tuple, st.indices.tolist()), st.values.tolist(), strict=True):
        cells[cell] = cells.get(cell, 0) + value
    return {cell: value for cell, value in cells.items() if value}


def assert_valid(st):
    """Check all that a tensor promises, and all that it privately believes of its order."""
    assert type(st) is sk.SparseTensor
    assert all(type(n) is int for n in st.shape)
    indices = st.indices
    assert (indices.shape, indices.dtype) == ((st.nnz, st.ndim), np.int64)
    assert st.values.shape == (st.nnz,)
    assert st.dtype.isnative
    assert not any(array.flags.writeable for array in (indices, st.values, *st.coords))
    assert ((indices >= 0) & (indices < np.array(st.shape, np.int64))).all()
    assert [c.dtype for c in st.coords] == [np.int32 if n < 2**31 else np.int64 for n in st.shape]
    # `is_canonical` is left alone: asking would teach the tensor what later steps must find out.
    pattern = st._pattern
    assert is_sorted(indices[:, list(pattern.sorted_by)])
    assert pattern.is_distinct is None or pattern.is_distinct != has_repeats(indices)


def assert_canonical(st):
    assert is_sorted(st.indices)
    assert not has_repeats(st.indices)
    assert st.is_canonical


def assert_matches(result, expected):
    """Compare a tensor, an array or a scalar with the dense result, dtype and shape included."""
    if isinstance(result, sk.SparseTensor):
        assert_valid(result)
        result = dense_of(result)
    result, expected = np.asarray(result), np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc" or expected.dtype == BFLOAT16:
        tolerance = max(4 * float(ml_dtypes.finfo(expected.dtype).eps), 1e-13)
        assert_allclose(result.astype(complex), expected.astype(complex), tolerance, tolerance / 8)
    else:
        assert_array_equal(result, expected)


def assert_entries(st, indices, values):
    """Check the entries one by one, in order."""
    assert_valid(st)
    assert_array_equal(st.indices, np.reshape(indices, (len(values), st.ndim)))
    assert_array_equal(st.values, values)


def assert_identical(st, other):
    assert (st.shape, st.dtype) == (other.shape, other.dtype)
    assert_entries(st, other.indices, other.values)
