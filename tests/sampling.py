"""Random values of every dtype, and the memory layouts in which they may arrive."""

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [BFLOAT16, *map(np.dtype, ("f2", "f4", "f8"))]
COMPLEXES = [np.dtype("c8"), np.dtype("c16")]
REALS = [np.dtype(bool), *INTEGERS, *FLOATS]
NUMBERS = REALS + COMPLEXES


def pick(rng, options):
    return options[rng.integers(len(options))]


def values(rng, shape, dtype, largest=4):
    """Return small numbers whose sums are exact in float32, so that any error is a fault."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    whole = rng.integers(0 if dtype.kind == "u" else -largest, largest + 1, shape)
    if dtype.kind == "c":
        whole = whole + 1j * rng.integers(-largest, largest + 1, shape)
    return np.asarray(whole if dtype.kind in "iu" else whole / 2).astype(dtype)


def ids(rng, shape, limit, *, stray=False, ordered=False):
    """Return ids of any integer dtype. With `stray`, about a quarter are out of range."""
    drawn = rng.integers(0, max(limit, 1), shape)
    if stray:
        outside = rng.choice([-100, -1, limit, limit + 1], shape)
        drawn = np.where(rng.random(shape) < 0.25, outside, drawn)
    if ordered:
        drawn = np.sort(drawn, axis=None).reshape(shape)
    return _as_any_integer(rng, drawn)


def _as_any_integer(rng, drawn):
    low, high = drawn.min(initial=0), drawn.max(initial=0)
    fitting = [d for d in INTEGERS if np.iinfo(d).min <= low and high <= np.iinfo(d).max]
    return drawn.astype(pick(rng, fitting))


def _filled(blank, array):
    blank[...] = array
    return blank


def _strided(array):
    spaced = np.zeros([2 * n for n in array.shape], array.dtype)
    return _filled(spaced[(..., *[slice(1, None, 2)] * array.ndim)], array)


def _reversed(array):
    return _filled(np.empty_like(array)[(..., *[slice(None, None, -1)] * array.ndim)], array)


def _padded(array):
    roomy = np.zeros([n + 1 for n in array.shape], array.dtype)
    return _filled(roomy[(..., *map(slice, array.shape))], array)


def _unaligned(array):
    if array.dtype.kind in "OT":
        return array.copy()
    return _filled(np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1), array)


def _swapped(array):
    return array.astype(array.dtype.newbyteorder() if array.dtype.kind in "iufcUM" else array.dtype)


# Each returns a writable copy with the same values.
LAYOUTS = {
    "contiguous": np.copy,
    "fortran": lambda array: array.copy("F"),
    "strided": _strided,
    "reversed": _reversed,
    "padded": _padded,
    "unaligned": _unaligned,
    "swapped": _swapped,
}


def disguised(rng, array):
    """Return a read-only copy of `array` in a random layout."""
    copy = pick(rng, list(LAYOUTS.values()))(array)
    copy.flags.writeable = False
    return copy


def movable(rng, shape, dtype):
    """Return values of any dtype at all, for operations that only move them."""
    return rng.integers(0, 100, (1, *shape)).astype(dtype).reshape(shape)


def coordinates(rng, batch_shape, limits, *, stray=False):
    """Return indices of shape `(*batch_shape, len(limits))`, some out of range with `stray`."""
    shape = (*batch_shape, len(limits))
    drawn = rng.integers(0, np.maximum(np.array(limits, int), 1), shape)
    if stray:
        drawn = np.where(rng.random(shape) < 0.15, np.where(drawn % 2, -1, limits), drawn)
    return _as_any_integer(rng, drawn)


def inside(indices, shape):
    """Tell which indices are in range along every axis."""
    return ((indices >= 0) & (indices < np.array(shape[: indices.shape[-1]], int))).all(-1)
