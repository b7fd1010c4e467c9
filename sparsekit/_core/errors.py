"""Word the faults that kernels report as a bare status."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from sparsekit._core.typing import Array, DType, Shape
from sparsekit._kernels.access.index import Index

_CHUNK = 2**20


def _first_outside(array: Array, limit: int) -> tuple[int, ...] | None:
    for start in range(0, array.size, _CHUNK):  # a broadcast array may be far larger than memory
        chunk = array.flat[start : start + _CHUNK]
        outside = (chunk < 0) | (chunk >= limit)
        if outside.any():
            return tuple(map(int, np.unravel_index(start + int(outside.argmax()), array.shape)))
    return None


def _out_of_range(name: str, position: Shape, value: Any, limit: int, has_mode: bool) -> IndexError:
    where = f"{name}[{', '.join(map(str, position))}]" if position else name
    advice = '; pass mode="drop" to skip what is out of range' if has_mode else ""
    error = IndexError(f"{where} = {value} is out of range [0, {limit}){advice}")
    vars(error)["fault"] = name, position, value, limit, has_mode
    return error


def shifted(error: IndexError, starts: Sequence[int]) -> IndexError:
    """Word an error about a chunk of indices for the whole, in which the chunk has these starts."""
    if "fault" not in vars(error):
        return error
    name, position, *rest = vars(error)["fault"]
    moved = [at + start for at, start in zip(position, starts, strict=False)]
    return _out_of_range(name, (*moved, *position[len(moved) :]), *rest)


def _find_fault(name: str, given: Any, limits: int | Shape, has_mode: bool) -> IndexError | None:
    if isinstance(limits, int):
        at = _first_outside(given, limits)
        return None if at is None else _out_of_range(name, at, given[at], limits, has_mode)
    has_columns = isinstance(given, tuple)
    columns = given if has_columns else [given[..., axis] for axis in range(len(limits))]
    firsts = map(_first_outside, columns, limits)
    found = [(first, axis) for axis, first in enumerate(firsts) if first is not None]
    if not found:
        return None
    at, axis = min(found)
    name, position = (f"{name}[{axis}]", at) if has_columns else (name, (*at, axis))
    return _out_of_range(name, position, columns[axis][at], limits[axis], has_mode)


def raise_bad_index(*indexes: Index | None) -> NoReturn:
    """Raise for the first index out of range.

    An index's origin is (name, the caller's array, limits, whether the function has `mode`). The
    limits are one number for ids, or a tuple for coordinates, which lie along the array's last axis
    or in a tuple of arrays.
    """
    for index in indexes:
        if index is None or index.drop or index.origin is None:
            continue
        if error := _find_fault(*index.origin):
            raise error from None
    raise IndexError("an index was out of range when it was read, and has been changed since")


def raise_overflow(dtype: DType) -> NoReturn:
    limits = np.iinfo(dtype)
    raise OverflowError(
        f"a result does not fit {dtype}, whose range is [{limits.min}, {limits.max}]; "
        "use a wider dtype, such as int64"
    )


def check_unwrapped(estimates: Array, dtype: DType) -> None:
    """Check sums that seem to fit `dtype`. One that wrapped is off by 2**64, which floats show."""
    if (abs(estimates) > 2.0**63).any():
        raise_overflow(dtype)
