"""Turn what callers pass into arrays and numbers, or say what is wrong with it."""

import numbers
import operator
import sys
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from sparsekit._core.typing import Array, DType, Shape

MAX_LENGTH = 2**63 - 1
_NDARRAY = np.ndarray


def as_array(value: Any, name: str) -> Array:
    """Return `np.asarray(value)`, refusing what it would silently misread."""
    if type(value) is _NDARRAY:
        return value
    # A module that was never imported cannot have made the value.
    masked, sparse = sys.modules.get("numpy.ma"), sys.modules.get("scipy.sparse")
    if masked and isinstance(value, masked.MaskedArray):
        _check_unmasked(value, name)
    if sparse and sparse.issparse(value):
        raise TypeError(
            f"{name} is a SciPy {type(value).__name__}; expected a dense array. "
            "Use its .toarray(), or SparseTensor.from_scipy() where a SparseTensor is accepted"
        )
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be used as a dense array: {error}") from error
    has_rows = array.ndim > 1 and isinstance(value, list | tuple)
    if masked and has_rows and masked.MaskedArray in map(type, value):
        for number, row in enumerate(value):
            _check_unmasked(row, f"{name}[{number}]")
    return array


def _check_unmasked(array: Any, name: str) -> None:
    if np.ma.is_masked(array):
        raise TypeError(
            f"{name} is a masked array with masked items; expected a plain array. "
            "Use its .filled() or .compressed()"
        )


def as_indices(value: Any, name: str) -> Array:
    array = as_array(value, name)
    if array.dtype.kind in ("i", "u"):
        return array
    if array.size == 0 and not hasattr(value, "dtype"):  # NumPy calls an empty list float64
        return array.astype(np.int64)
    if array.dtype.kind in "fO" and isinstance(value, list | tuple):
        # NumPy also makes floats of a list that mixes signed and unsigned 64-bit integers.
        items = np.asarray(value, object)
        if _are_integers(items):
            return _as_64_bits(items, name)
    raise TypeError(f"{name} has dtype {array.dtype}; expected integers of at most 64 bits")


def _are_integers(items: Array) -> bool:
    return all(isinstance(item, int | np.integer) for item in items.flat)


def _as_64_bits(items: Array, name: str) -> Array:
    low, high = int(items.min()), int(items.max())
    for limits in (np.iinfo(np.int64), np.iinfo(np.uint64)):
        if limits.min <= low and high <= limits.max:
            return items.astype(limits.dtype)
    raise TypeError(
        f"{name} holds integers from {low} to {high}; expected ones that all fit int64, "
        "or all fit uint64"
    )


def as_mask(value: Any, name: str) -> Array:
    """Return a C-contiguous bool array."""
    array = as_array(value, name)
    if array.dtype != bool and (array.size or hasattr(value, "dtype")):
        raise TypeError(f"{name} has dtype {array.dtype}; expected bool")
    return np.asarray(array, bool, order="C")


def as_integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if not isinstance(value, bool | np.bool_):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} is {value!r}, of type {type(value).__name__}; expected an integer")


def as_real_number(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; expected a real number")
    return float(value)


def as_flag(value: Any, name: str) -> bool:
    if value is not False and value is not True and not isinstance(value, np.bool_):
        raise TypeError(f"{name} is {value!r}; expected True or False")
    return bool(value)


def as_dtype(value: Any, name: str = "dtype") -> DType:
    try:
        dtype = np.dtype(value)
    except (TypeError, ValueError, SyntaxError) as error:
        raise TypeError(f"{name} is {value!r}; expected a NumPy dtype, such as float32") from error
    if dtype.shape:
        raise TypeError(
            f"{name} is {dtype}, which would add axes to the values; expected a scalar's"
        )
    return dtype


def check_callable(value: Any, name: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} is of type {type(value).__name__}; expected a function")


def as_length(value: Any, name: str) -> int:
    length = as_integer(value, name)
    if not 0 <= length <= MAX_LENGTH:
        raise ValueError(f"{name} is {length}; expected a value from 0 to 2**63 - 1")
    return length


def as_sequence(value: Any) -> tuple[Any, ...]:
    """Return the items of `value`, or `value` alone if it is a scalar."""
    is_sequence = isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0
    return tuple(value) if is_sequence else (value,)


def as_shape(value: Any, name: str) -> Shape:
    lengths = list(value if type(value) is tuple else as_sequence(value))
    for axis, n in enumerate(lengths):
        if type(n) is not int or not 0 <= n <= MAX_LENGTH:
            lengths[axis] = as_length(n, f"{name}[{axis}]")
    return tuple(lengths)


def as_partial_shape(value: Any, name: str) -> tuple[int | None, ...] | None:
    """Read a shape in which None stands for any length, or for any shape at all."""
    if value is None:
        return None
    return tuple([None if n is None else as_length(n, name) for n in as_sequence(value)])


def check_partial_shape(shape: Shape, expected: tuple[int | None, ...] | None, name: str) -> None:
    if expected is not None and (
        len(shape) != len(expected)
        or any(wanted not in (None, n) for n, wanted in zip(shape, expected, strict=True))
    ):
        raise ValueError(f"{name} has shape {shape}; expected {expected}")


def as_axis(value: Any, ndim: int, name: str = "axis") -> int:
    axis = as_integer(value, name)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim, None if name == "axis" else name)
    return axis % ndim


def as_axes(value: Any, ndim: int, name: str = "axis") -> tuple[int, ...]:
    axes = tuple([as_axis(axis, ndim, name) for axis in as_sequence(value)])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name} is {value!r}, which names an axis twice; expected distinct axes")
    return axes


def check_choice(value: Any, choices: Collection[str], name: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}")


def check_shape(array: Any, expected: Shape, name: str, reason: str) -> None:
    if array.shape != expected:
        raise ValueError(f"{name} has shape {array.shape}; expected {expected}, {reason}")


def drops(mode: Any) -> bool:
    """Tell whether `mode` asks to skip indices that are out of range."""
    if type(mode) is str and mode == "raise":
        return False
    check_choice(mode, ("raise", "drop"), "mode")
    return mode == "drop"
