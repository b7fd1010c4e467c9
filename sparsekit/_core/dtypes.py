"""Which dtype a result has, and in which it is computed."""

import functools
import sys
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_array
from sparsekit._core.typing import Array, DType

BOOL_DTYPE = np.dtype(bool)
INT32, INT64, UINT64 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.uint64)
FLOAT32, FLOAT64, COMPLEX128 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.complex128)

# Each of these holds the values of those before it, up to range and precision.
BOOL, INTEGER, REAL, COMPLEX = range(4)
_FAMILIES = {"?": BOOL} | dict.fromkeys("bhilqnpBHILQNP", INTEGER)
_FAMILIES |= dict.fromkeys("efd", REAL) | dict.fromkeys("FD", COMPLEX)


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_number(dtype: DType) -> bool:
    return dtype.char in _FAMILIES if dtype.isbuiltin != 2 else is_bfloat16(dtype)


def is_date(dtype: DType) -> bool:
    return dtype.kind in "mM"


def missing_value(dtype: DType) -> Array:
    """Return NaN or NaT as a 0-D array, or the zero of a dtype that has neither."""
    if is_date(dtype):
        return np.asarray("NaT", dtype)
    is_inexact = is_number(dtype) and family(dtype) > INTEGER
    return np.asarray(np.nan, dtype) if is_inexact else np.zeros((), dtype)


def family(dtype: DType, name: str = "values") -> int:
    """Return BOOL, INTEGER, REAL or COMPLEX, and refuse dtypes that there is no arithmetic for."""
    if not is_number(dtype):
        raise TypeError(
            f"{name} has dtype {dtype}; expected bool, an integer, bfloat16, float16, float32, "
            "float64, complex64 or complex128"
        )
    return REAL if is_bfloat16(dtype) else _FAMILIES[dtype.char]


def check_ordered(dtype: DType, name: str) -> None:
    if family(dtype, name) == COMPLEX:
        raise TypeError(f"{name} has dtype {dtype}, which has no order; expected real values")


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


def index_dtype(length: int) -> DType:
    """Return the dtype in which positions along an axis are stored."""
    return INT32 if length < 2**31 else INT64


def sum_dtype(dtype: DType, name: str = "values") -> DType:
    if family(dtype, name) > INTEGER:
        return native(dtype)
    return UINT64 if dtype.kind == "u" else INT64


def mean_dtype(dtype: DType, name: str = "values") -> DType:
    return native(dtype) if family(dtype, name) > INTEGER else FLOAT64


def wide_dtype(dtype: DType, name: str = "values") -> DType:
    """Return the widest dtype of the same family, in which totals can be kept."""
    return {REAL: FLOAT64, COMPLEX: COMPLEX128}.get(family(dtype, name)) or sum_dtype(dtype)


def part_dtype(dtype: DType) -> DType:
    """Return the dtype of the real and imaginary parts."""
    return np.dtype(f"{dtype.byteorder}f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def promote(first: DType, second: DType) -> DType:
    """Return NumPy's promotion, which for bfloat16 is defined with only some other types."""
    try:
        return np.promote_types(first, second)
    except TypeError:
        if not is_bfloat16(first) and not is_bfloat16(second):
            raise
        return np.promote_types(second if is_bfloat16(first) else first, FLOAT32)


def weighted_dtype(source: DType, weights: DType, name: str = "data") -> DType:
    """Return the dtype of values times real weights. Floats keep theirs."""
    check_ordered(weights, "weights")
    if is_date(source):
        raise TypeError(f"weights is given, and {name} has dtype {source}; expected numbers")
    return promote(source, weights) if family(source, name) <= INTEGER else source


@functools.cache
def work_dtype(source: DType, result: DType) -> DType:
    """Return the compiled type in which values get from `source` to `result`."""
    source, result = native(part_dtype(source)), part_dtype(result)
    if family(result) == REAL:
        is_narrow = family(source) == REAL and max(source.itemsize, result.itemsize) <= 4
        return FLOAT32 if is_narrow else FLOAT64
    return UINT64 if UINT64 in (source, result) else INT64


@np.errstate(all="ignore", over="raise", under="raise")
def fits_float32(values: Array) -> bool:
    """Tell whether narrowing to single precision at most rounds these values."""
    try:
        values.astype(np.complex64 if values.dtype.kind == "c" else np.float32)
    except FloatingPointError:
        return False
    return True


def rounded(values: Array, dtype: DType) -> Array:
    """Narrow floats, with no warning where they become infinite."""
    if values.dtype == dtype:
        return values
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def _fit_number(given: Array, dtype: DType, name: str) -> tuple[Array, bool]:
    """Return a 0-D array cast to a number dtype, and whether that at most rounded it."""
    number = given.item()
    if given.dtype.kind == "O" and isinstance(number, int):  # it has more than 64 bits
        if abs(number) > sys.float_info.max:
            return given, False
        given = given.astype(FLOAT64)
    if family(given.dtype, name) == COMPLEX and dtype.kind != "c":
        return given, False
    with np.errstate(all="ignore"):
        fitted = given.astype(dtype)
    if family(dtype) <= INTEGER:
        return fitted, fitted.item() == number
    return fitted, np.isfinite(fitted) == np.isfinite(given)


def fit_scalar(value: Any, dtype: DType, name: str) -> Array:
    """Return `value` as a 0-D array of `dtype`. Only rounding to a float may change it."""
    if dtype.kind == "O":
        fitted = np.empty((), object)
        fitted[()] = value
        return fitted
    if is_date(dtype) and hasattr(value, "to_numpy"):  # the scalars of pandas
        value = missing_value(dtype) if value != value else value.to_numpy()
    given = as_array(value, name)
    if given.ndim:
        raise ValueError(f"{name} has shape {given.shape}; expected a scalar")
    if is_number(dtype):
        fitted, fits = _fit_number(given, dtype, name)
    else:
        fitted = given.astype(dtype)
        fits = not is_truncated(given, fitted)
        if is_date(given.dtype) and not np.isnat(given):
            fits = given.dtype.kind == dtype.kind and fitted == given
    if not fits:
        raise ValueError(f"{name} is {value!r}, which does not fit the result's dtype {dtype}")
    return fitted


def is_truncated(given: Array, cast: Array) -> bool:
    """Tell whether casting to a fixed-width string dtype has cut any item short."""
    if cast.dtype.kind not in "SU":
        return False
    whole = given if given.dtype.kind == "T" else given.astype(cast.dtype.kind)
    return bool((np.strings.str_len(whole) > np.strings.str_len(cast)).any())
