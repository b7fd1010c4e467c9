"""Run a ufunc along an array at compiled speed, with the bits of the plain loop.

The first steps are taken one by one, which settles the accumulator's dtype and shape. The rest are
taken a block at a time, in a C-ordered buffer of that dtype whose first row is the accumulator. So
NumPy has nothing to cast, and cannot choose another order to walk the memory in.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsekit._core.dtypes import is_bfloat16
from sparsekit._core.typing import Array, DType

N_FIRST_STEPS = 3

_BLOCK_ITEMS = 2**15
_WIDE = 512  # items in a row from which the plain loop spends its time in compiled code anyway
_EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)


def applies(fn: Any, elems: Any, n_inputs: int) -> bool:
    """Tell whether `fn` is an elementwise ufunc, and `elems` a plain array of numbers or times."""
    return (
        isinstance(fn, np.ufunc)
        and (fn.nin, fn.signature) == (n_inputs, None)
        and type(elems) in (np.ndarray, np.memmap)
        and (elems.dtype.kind in "biufcmM" or is_bfloat16(elems.dtype))
    )


def can_continue(fn: Any, state: Any, rest: Array) -> bool:
    """Tell whether blocks of `rest` can be taken from `state`, which `fn` has returned."""
    if not (type(state) is np.ndarray or isinstance(state, np.generic)):
        return False
    dtype = state.dtype
    return (
        0 < state.size < _WIDE
        and dtype.kind != "O"
        and fn.resolve_dtypes((dtype, rest.dtype, None)) == (dtype,) * 3
        and not _rounding_varies(fn, dtype)
        and not _ties_vary(fn, state, rest)
    )


def fold(fn: Any, state: Any, rest: Array) -> Any:
    is_clean = rest.dtype == state.dtype and rest.flags.c_contiguous and rest.flags.aligned
    if (
        is_clean
        and rest.shape[1:] == state.shape == ()
        and len(rest)
        and _reduces_in_steps(fn, rest)
    ):
        return fn.reduce(rest, dtype=type(rest.dtype), initial=state)
    for block in _blocks(state, rest):
        block[0] = state
        if _reduces_in_steps(fn, block):
            state = fn.reduce(block, dtype=type(block.dtype), initial=None)
        else:
            state = fn.accumulate(block, dtype=type(block.dtype))[-1].copy()
    return state


def scan(fn: Any, first_states: list[Any], rest: Array, reverse: bool) -> Array:
    """Return the stack of `first_states` and those that follow, backwards if `reverse`."""
    head, state = np.array(first_states), first_states[-1]
    out = np.empty((len(head) + len(rest), *head.shape[1:]), head.dtype)
    in_order, done = out[::-1] if reverse else out, len(head)
    in_order[:done] = head
    for block in _blocks(state, rest):
        block[0] = state
        states = fn.accumulate(block, dtype=type(block.dtype))
        in_order[done : done + len(block) - 1] = states[1:]
        state, done = states[-1], done + len(block) - 1
    return out


def can_map(fn: Any, elems: Any) -> bool:
    return (
        applies(fn, elems, 1)
        and min(elems.strides[1:], default=0) >= 0  # SIMD loops leave these to scalar ones
        and not _rounding_varies(fn, elems.dtype)
    )


def map_rows(fn: Any, elems: Array) -> Any:
    # The plain loop never meets the stride of axis 0, so that must not choose NumPy's loop.
    return fn(np.ascontiguousarray(elems) if elems[:1].flags.c_contiguous else elems, order="C")


def _blocks(state: Any, rest: Array) -> Iterator[Array]:
    """Yield runs of `rest`, each broadcast like `state` and after a spare row."""
    step = _BLOCK_ITEMS // state.size
    buffer = np.empty((min(step, len(rest)) + 1, *state.shape), state.dtype)
    rest = np.expand_dims(rest, tuple(range(1, 1 + buffer.ndim - rest.ndim)))
    for start in range(0, len(rest), step):
        run = rest[start : start + step]
        buffer[1 : len(run) + 1] = run
        yield buffer[: len(run) + 1]


def _rounding_varies(fn: Any, dtype: DType) -> bool:
    """Tell whether NumPy has SIMD and scalar loops that round differently."""
    if dtype.kind == "c":
        return fn in (np.multiply, np.square)
    return dtype.kind == "f" and fn in (np.power, np.arctan2)


def _ties_vary(fn: Any, state: Any, rest: Array) -> bool:
    """Tell whether 0.0 may meet -0.0 in an extreme, where each loop has its own winner."""
    if fn not in _EXTREMES or state.dtype.kind != "f":
        return False
    parts = itertools.chain([np.asarray(state)], (block[1:] for block in _blocks(state, rest)))
    return any(np.signbit(part[part == 0]).any() for part in parts)


def _reduces_in_steps(fn: Any, block: Array) -> bool:
    """Tell whether `reduce`, which is faster than `accumulate`, rounds as single steps do."""
    if block.dtype.kind in "biumM" or block[0].size > 1:
        return True
    # Along one column it adds pairwise, and keeps half-precision results in float32.
    return fn is not np.add and block.itemsize > 2
