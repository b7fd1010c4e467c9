"""Generated and real inputs."""

import os
from pathlib import Path

import numpy as np
import scipy.io

DTYPES = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "c64": np.complex64,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
    "i64": np.int64,
}


def make_values(rng, shape, dtype="f32", layout="C"):
    """Positive values: sums cannot cancel, so a relative tolerance is a fair test."""
    if layout == "strided":
        return make_values(rng, (2 * shape[0], *shape[1:]), dtype)[::2]
    dtype = np.dtype(DTYPES[dtype])
    if dtype.kind in "iu":
        values = rng.integers(1, 100, shape, dtype=dtype)
    else:
        values = rng.random(shape, dtype=np.float64 if dtype == np.float64 else np.float32)
        values += 0.5
    if dtype.kind == "c":
        values = values + 1j * values[::-1]
    if layout == "swapped":
        return values.astype(dtype.newbyteorder())
    return np.asarray(values, dtype, order=layout)


def make_ids(rng, n, k, distribution="uniform", dtype="i64"):
    """`n` ids below `k`: "uniform", "zipf", "sorted" or "nearly" sorted."""
    if distribution == "zipf":
        # Log-uniform ranks have frequency 1/rank; a large prime scatters the popular ones.
        ids = ((k + 1) ** rng.random(n)).astype(np.int64) * 2_654_435_761 % k
    else:
        ids = rng.integers(0, k, n)
    if distribution in ("sorted", "nearly"):
        ids.sort()
    if distribution == "nearly":
        strays = rng.integers(0, n, n // 100)
        ids[strays] = rng.integers(0, k, len(strays))
    return ids.astype(DTYPES[dtype], copy=False)


def our_ids(ids, k, prebuilt):
    """Our ``segment_ids`` argument."""
    return (lambda sk: sk.Segments(ids, k)) if prebuilt else ids


def rows_of(n, width):
    """The shape of `n` rows, where a width of 1 means 1-D data."""
    return (n,) if width == 1 else (n, width)


def widen(array):
    """The array in the 64-bit type of its kind, for a reference result."""
    return array.astype({"f": np.float64, "c": np.complex128}.get(array.dtype.kind, np.int64))


def nbytes(*arrays):
    return sum(array.nbytes for array in arrays if array is not None)


def touched_bytes(table, indices):
    """The bytes in the distinct rows of `table` that `indices` names."""
    return int(np.count_nonzero(np.bincount(indices.ravel()))) * table[0].nbytes


class MissingDataError(Exception):
    """A case needs a real data file that is not there."""


def read_matrix(name):
    """A Matrix Market file from ``$SPARSEKIT_DATA/mtx``, as canonical COO."""
    folder = os.environ.get("SPARSEKIT_DATA")
    paths = sorted(Path(folder, "mtx").glob(f"{name}.mtx*")) if folder else []
    if not paths:
        raise MissingDataError(f"needs mtx/{name}.mtx in the folder named by SPARSEKIT_DATA")
    return scipy.io.mmread(paths[0], spmatrix=False).tocsr().tocoo()
