"""Turn what callers pass into arrays and numbers, or say what is wrong with it."""

import operator
import sys
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from sparsekit._core.typing import Array, Shape

MAX_LENGTH = 2**63 - 1


def as_array(value: Any, name: str) -> Array:
    """Return `np.asarray(value)`, refusing what it would silently misread."""
    if type(value) is np.ndarray:
        return value
    # A module that was never imported cannot have made the value.
    masked, sparse = sys.modules.get("numpy.ma"), sys.modules.get("scipy.sparse")
    if masked and isinstance(value, masked.MaskedArray) and masked.is_masked(value):
        raise TypeError(
            f"{name} is a masked array with masked items; expected a plain array. "
            "Use its .filled() or .compressed()"
        )
    if sparse and sparse.issparse(value):
        raise TypeError(
            f"{name} is a SciPy {type(value).__name__}; expected a dense array. "
            "Use its .toarray(), or SparseTensor.from_scipy() where a SparseTensor is accepted"
        )
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be used as a dense array: {error}") from error


def as_indices(value: Any, name: str) -> Array:
    array = value if type(value) is np.ndarray else as_array(value, name)
    if array.dtype.kind in "iu":
        return array
    if array.size == 0 and not hasattr(value, "dtype"):  # NumPy calls an empty list float64
        return array.astype(np.int64)
    raise TypeError(f"{name} has dtype {array.dtype}; expected integers of at most 64 bits")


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


def as_length(value: Any, name: str) -> int:
    length = value if type(value) is int else as_integer(value, name)
    if not 0 <= length <= MAX_LENGTH:
        raise ValueError(f"{name} is {length}; expected a value from 0 to 2**63 - 1")
    return length


def as_sequence(value: Any) -> tuple[Any, ...]:
    """Return the items of `value`, or `value` alone if it is a scalar."""
    is_sequence = isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0
    return tuple(value) if is_sequence else (value,)


def as_shape(value: Any, name: str) -> Shape:
    return tuple([as_length(n, f"{name}[{axis}]") for axis, n in enumerate(as_sequence(value))])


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
