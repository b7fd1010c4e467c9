"""Bring any library's result to one form, and measure its distance from the reference."""

from typing import NamedTuple

import numpy as np

from .inputs import nbytes, widen

# Relative, by the bits of the result's float type; room for a few roundings in compound jobs.
_TOLERANCE = {16: 2e-3, 32: 2e-5, 64: 1e-8}


class Sparse(NamedTuple):
    """Entries in any order, repeats meaning their sum. Coordinates may cover leading axes only."""

    coords: tuple
    values: np.ndarray
    shape: tuple


class _Canonical(NamedTuple):
    """Nonzero entries, by rising position in the flattened leading `rank` axes."""

    keys: np.ndarray
    values: np.ndarray
    shape: tuple
    rank: int


class MismatchError(Exception):
    """A result has another shape or other entries than the reference."""


def normalise(result):
    """Return the parts of a result as a list of arrays and canonical sparse entries."""
    if sparse := _as_sparse(result):
        return [_canonical(*sparse)]
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return [part for item in result for part in normalise(item)]
    return [np.asarray(result.detach() if hasattr(result, "detach") else result)]


def size_of(parts):
    """The bytes that normalised parts need, with coordinates in 32 bits."""
    return sum(
        nbytes(part.values) + 4 * part.rank * len(part.values)
        if isinstance(part, _Canonical)
        else nbytes(part)
        for part in parts
    )


def error_of(parts, expected, ignore=None, tolerance=None):
    """The largest error, in units of the tolerance: above 1 is a disagreement."""
    if len(parts) != len(expected):
        raise MismatchError(f"{len(parts)} results, expected {len(expected)}")
    pairs = zip(parts, expected, strict=True)
    return max(_error(got, want, ignore, tolerance) for got, want in pairs)


def _error(got, want, ignore, tolerance):
    if type(got) is not type(want) or got.shape != want.shape:
        raise MismatchError(f"{_outline(got)}, expected {_outline(want)}")
    if isinstance(want, _Canonical):
        if not np.array_equal(got.keys, want.keys):
            raise MismatchError("the coordinates differ")
        got, want = got.values, want.values
    if ignore is not None and ignore.any():
        got, want = got[~ignore], want[~ignore]
    if np.array_equal(got, want, equal_nan=got.dtype.kind == want.dtype.kind in "mM"):
        return 0.0
    if got.dtype.kind not in "fc":
        return np.inf
    finite = np.isfinite(want)
    if not finite.all():
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            return np.inf
        got, want = got[finite], want[finite]
    if not want.any():
        return np.inf if got.any() else 0.0
    # The mean magnitude is a floor for results that are small because terms cancelled.
    scale = np.abs(want).astype(np.float64, copy=False)
    scale += scale.mean()
    tolerance = tolerance or _TOLERANCE[np.finfo(got.dtype).bits]
    worst = float(np.max(np.abs(got - want) / scale))
    return np.inf if np.isnan(worst) else worst / tolerance


def _outline(part):
    return f"{type(part).__name__} of shape {part.shape}"


def _as_sparse(result):
    if isinstance(result, Sparse):
        return result
    if hasattr(result, "dense_shape"):  # SparseTensor or IndexedSlices, ours or TensorFlow's
        coords = np.atleast_2d(np.asarray(result.indices).T)
        return Sparse(coords, result.values, result.dense_shape)
    if type(result).__module__.startswith("graphblas") and hasattr(result, "to_coo"):
        *coords, values = result.to_coo()
        return Sparse([axis.astype(np.int64) for axis in coords], values, result.shape)
    if hasattr(result, "tocoo"):  # SciPy, or pydata's compressed formats
        result = result.tocoo()
    if hasattr(result, "coords") and hasattr(result, "nnz"):
        return Sparse(result.coords, result.data, result.shape)
    if str(getattr(result, "layout", "")).startswith("torch.sparse"):
        result = result.detach().to_sparse_coo()
        return Sparse(result._indices().numpy(), result._values(), result.shape)
    return None


def _canonical(coords, values, shape):
    shape, values = tuple(map(int, shape)), np.asarray(values)
    keys = np.ravel_multi_index(tuple(coords), shape[: len(coords)])
    if np.any(keys[1:] <= keys[:-1]):
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        sums = np.add.reduceat(widen(values[order]), starts)
        keys, values = keys[starts], sums.astype(values.dtype)
    # Libraries differ on whether they keep zeros, which changes no meaning.
    stored = values.any(axis=tuple(range(1, values.ndim)))
    if not stored.all():
        keys, values = keys[stored], values[stored]
    return _Canonical(keys, values, shape, len(coords))
