"""Evaluate a ufunc for each entry of a tensor, on all threads wherever NumPy's loop allows."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsekit._core.dtypes import FLOAT32, FLOAT64, INT64, UINT64
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array
from sparsekit._engine import moving
from sparsekit._engine.groups import Groups
from sparsekit._kernels.sparse import ufuncs as kernel

_WORK_DTYPES = (FLOAT32, FLOAT64, INT64, UINT64)
_PLAIN_CODES = "?bBhHiIlLqQefdFD"
_MIN_THREADED = (
    2**14
)  # entries; with fewer, preparing the kernel's operands costs more than it saves


class Spread(NamedTuple):
    """An operand that gives each entry the item of its index along one axis of a pattern."""

    table: Array
    groups: Groups


@functools.lru_cache(1024, typed=True)  # a dtype equals the Python type that it stands for
def find_loop(ufunc: np.ufunc, *kinds: Any) -> kernel.Loop | None:
    """Return the loop for these dtypes or types of Python scalars, if it is free of Python."""
    if getattr(np, ufunc.__name__, None) is not ufunc or ufunc.nin > 2 or ufunc.nout > 1:
        return None
    try:
        dtypes = ufunc.resolve_dtypes((*kinds, None))
    except TypeError:
        return None
    if any(dtype.char not in _PLAIN_CODES for dtype in dtypes):
        # NumPy compares with a Python integer as an object, in case it does not fit.
        arrays = [kind for kind in kinds if isinstance(kind, np.dtype)]
        is_integer = (
            any(kind is int for kind in kinds) and len(arrays) == 1 and arrays[0].kind in "iu"
        )
        return find_loop(ufunc, arrays[0], arrays[0]) if is_integer else None
    raises = ufunc is np.power and dtypes[-1].kind == "i"  # for a negative exponent
    return None if raises else kernel.find_loop(ufunc, dtypes)


def _staged(operand: Any, dtype: Any, length: int) -> tuple[Array, Array | None, Array | None]:
    """Return an operand as the kernel takes it."""
    if isinstance(operand, Spread):
        table, groups = operand
        if len(table) <= length:
            table = np.require(table, dtype, ["A", "C"])
            if groups.has_index:
                return table, None, groups.index.columns
            return table, groups.layout()[0], None
        operand = moving.take(table, groups.index)
    if np.ndim(operand) == 0:
        return np.array(operand, dtype), None, None
    is_loaded = dtype in _WORK_DTYPES and operand.flags.aligned
    return operand if is_loaded else np.require(operand, dtype, "A"), None, None


def evaluate(ufunc: np.ufunc, operands: Sequence[Any], length: int, **options: Any) -> Any:
    """Return `ufunc(*operands)`, each of which is a scalar, a `Spread`, or `length` items."""
    if length >= _MIN_THREADED and not options:
        arrays = [o.table if isinstance(o, Spread) else o for o in operands]
        kinds: list[Any] = [
            type(a) if type(a) in (int, float, complex) else np.asarray(a).dtype for a in arrays
        ]
        if loop := find_loop(ufunc, *kinds):
            try:
                staged = [
                    _staged(o, d, length) for o, d in zip(operands, loop.dtypes, strict=False)
                ]
            except OverflowError:  # of a Python integer, which NumPy may yet compare with
                pass
            else:
                out = kernel.apply(loop, staged, length)
                return raise_bad_index() if out is None else out
    return ufunc(*map(spelled_out, operands), **options)


def spelled_out(operand: Any) -> Any:
    """Return a `Spread` as an item per entry, and any other operand as it is."""
    if not isinstance(operand, Spread):
        return operand
    table, groups = operand
    if groups.has_index:
        return moving.take(table, groups.index)
    return table.repeat(np.diff(groups.layout()[0]))
