"""The table of operations, and what their checks share."""

import numpy as np
from numpy.testing import assert_array_equal
from tensor_forms import random_form
from tensor_helpers import (
    BFLOAT16,
    NUMBER_DTYPES,
    OTHER_DTYPES,
    assert_canonical,
    assert_valid,
    dense_of,
    has_repeats,
)

OPERATIONS = {}
ALL_DTYPES = NUMBER_DTYPES + OTHER_DTYPES
REAL_DTYPES = [dtype for dtype in NUMBER_DTYPES if dtype.kind != "c"]
SIGNED_DTYPES = [dtype for dtype in NUMBER_DTYPES if dtype.kind != "b"]
SCIPY_DTYPES = [dtype for dtype in NUMBER_DTYPES if dtype not in (np.float16, BFLOAT16)]
ANY_RANK, SOME_AXIS, MATRIX = range(65), range(1, 65), range(1, 3)


def operation(dtypes=ALL_DTYPES, ranks=ANY_RANK):
    def register(function):
        OPERATIONS[function.__name__] = (function, dtypes, ranks)

    return register


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def any_axis(rng, ndim):
    return int(rng.integers(-ndim, ndim))


def partner_dtype(rng, dtype, choices=SCIPY_DTYPES):
    """Return the same dtype or, half the time, another that NumPy can promote with it."""
    return pick(rng, choices) if dtype in [*SCIPY_DTYPES, np.float16] and rng.integers(2) else dtype


def partner(rng, st, shape=None, dtype=None):
    shape, dtype = st.shape if shape is None else shape, st.dtype if dtype is None else dtype
    return random_form(rng, shape, dtype, None, st.nnz if st.nnz > 1000 else None)


def stored_cells(st):
    return dense_of(st.with_values(np.ones(st.nnz, bool)))


def widened(dense):
    """Return floats in 64 bits, so that NumPy's own sums need no rounding."""
    is_float = dense.dtype.kind == "f" or dense.dtype == BFLOAT16
    return dense.astype(complex if dense.dtype.kind == "c" else float if is_float else dense.dtype)


def sum_dtype(dtype):
    return {"b": np.int64, "i": np.int64, "u": np.uint64}.get(dtype.kind, dtype)


def mean_dtype(dtype):
    return np.float64 if dtype.kind in "biu" else dtype


def canonical(result):
    assert_valid(result)
    assert_canonical(result)
    return result


def same_values(result, st):
    assert_array_equal(result.values, st.values)
    return result


def same_places(result, st, is_linear=False):
    """Changing the values keeps the entries' order, unless repeats must be merged."""
    if has_repeats(st.indices) and not (is_linear and result.nnz == st.nnz):
        return canonical(result)
    assert_array_equal(result.indices, st.indices)
    return result
