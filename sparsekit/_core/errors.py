"""Word the faults that kernels report as a bare status."""

from typing import NoReturn

import numpy as np

from sparsekit._core.typing import Array, DType, Shape
from sparsekit._kernels.access.index import Index

BAD_INDEX, OVERFLOW, DECLINED = 1, 2, 4

_CHUNK = 2**20


def _first_outside(array: Array, limit: int) -> tuple[int, ...] | None:
    for start in range(0, array.size, _CHUNK):  # a broadcast array may be far larger than memory
        chunk = array.flat[start : start + _CHUNK]
        outside = (chunk < 0) | (chunk >= limit)
        if outside.any():
            return tuple(map(int, np.unravel_index(start + int(outside.argmax()), array.shape)))
    return None


def _describe(name: str, array: Array, limits: int | Shape, has_mode: bool) -> str | None:
    if isinstance(limits, int):
        position, limit = _first_outside(array, limits), limits
    else:
        firsts = [(_first_outside(array[..., a], n), a, n) for a, n in enumerate(limits)]
        found = [((*first, a), n) for first, a, n in firsts if first is not None]
        position, limit = min(found, default=(None, 0))
    if position is None:
        return None
    where = f"{name}[{', '.join(map(str, position))}]" if position else name
    advice = '; pass mode="drop" to skip what is out of range' if has_mode else ""
    return f"{where} = {array[position]} is out of range [0, {limit}){advice}"


def raise_bad_index(*indexes: Index | None) -> NoReturn:
    """Raise for the first index out of range.

    An index's origin is (name, the caller's array, limits, whether the function has `mode`). The
    limits are one number for ids, or a tuple for coordinates along the array's last axis.
    """
    for index in indexes:
        if index is None or index.drop or index.origin is None:
            continue
        if message := _describe(*index.origin):
            raise IndexError(message) from None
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
