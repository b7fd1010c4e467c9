"""Read keys, or samples and the edges of their bins, as segment ids."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit._core.arguments import MAX_LENGTH, as_array, as_sequence, check_shape
from sparsekit._core.dtypes import FLOAT64, INT64, UINT64, index_dtype, is_date, promote
from sparsekit._core.typing import Array, Shape
from sparsekit._engine.groups import Groups
from sparsekit._engine.labelling import coded, column_of, label
from sparsekit._engine.ranking import check_ordered
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.labels import bins
from sparsekit._kernels.runtime import scratch


def _groups_of(ids: Array, size: int, has_dropped: bool) -> Groups:
    ids = ids.astype(index_dtype(size), copy=False)
    return Groups(Index(ids, (size,), has_dropped), is_kept=True)


def _common_shape(arrays: Sequence[Array], name: str) -> Shape:
    if not arrays:
        raise TypeError(f"no {name} were given; expected at least one array")
    if not arrays[0].ndim:
        raise ValueError(f"{name}[0] is a scalar; expected an array with an item per row")
    for number, array in enumerate(arrays):
        check_shape(array, arrays[0].shape, f"{name}[{number}]", f"the shape of {name}[0]")
    return arrays[0].shape


def _read_key(given: Any, name: str) -> tuple[Array, Array | None]:
    """Return keys, or else codes (-1 is missing) and the sorted keys that they stand for."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(getattr(given, "dtype", None), pandas.api.extensions.ExtensionDtype):
        extension = getattr(given, "array", given)
        if isinstance(extension, pandas.Categorical):
            return extension.codes, np.asarray(extension.categories)
        # NumPy would make floats of nullable integers, and an object of each zoned date.
        if not isinstance(extension, pandas.arrays.NumpyExtensionArray):
            codes, distinct = pandas.factorize(extension, sort=True)
            return codes, np.asarray(distinct)
    keys = as_array(given, name)
    if isinstance(given, list | tuple) and keys.dtype.kind in "fSU":
        # NumPy makes strings of ["a", nan], and floats of [2**63, -1].
        items = np.asarray(given, object)
        types = set(map(type, items.flat))
        if types == {int} if keys.dtype.kind == "f" else len(types) > 1:
            return items, None
    return keys, None


def read_keys(given: Sequence[Any]) -> tuple[Groups, Shape, list[Array]]:
    """Return a group for each distinct row of keys, the keys' shape, and each group's keys."""
    names = [f"keys[{number}]" for number in range(len(given))]
    arrays = list(map(_read_key, given, names))
    shape = _common_shape([keys for keys, _ in arrays], "keys")
    columns = [
        column_of(keys.reshape(-1), name) if categories is None else coded(keys, categories)
        for (keys, categories), name in zip(arrays, names, strict=True)
    ]
    labels = label(columns)
    groups = _groups_of(labels.codes, len(labels.span), labels.has_missing)
    return groups, shape, labels.keys_at(None)


def _comparable(samples: Array, given: Any, number: int) -> tuple[Array, Array]:
    """Return flat samples, and a checked copy of their edges in the type in which they compare."""
    name = f"edges[{number}]"
    edges = as_array(given, name)
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError(f"{name} has shape {edges.shape}; expected one axis of at least 2 edges")
    check_ordered(samples.dtype, f"samples[{number}]")
    check_ordered(edges.dtype, name)
    kinds = {samples.dtype.kind, edges.dtype.kind}
    if len(kinds) > 1 and kinds & {"m", "M"}:
        raise TypeError(
            f"{name} has dtype {edges.dtype}; expected one that compares with samples of dtype "
            f"{samples.dtype}"
        )
    common = promote(samples.dtype, edges.dtype)
    is_time = is_date(common)
    work = {"b": INT64, "i": INT64, "u": UINT64}.get(common.kind, common if is_time else FLOAT64)
    private = edges.astype(work)
    if not (rises := private[1:] > private[:-1]).all():
        at = rises.argmin() + 1
        raise ValueError(
            f"{name}[{at}] is {edges[at]}, after {edges[at - 1]}; expected edges that rise"
        )
    if is_time:  # NaT is the least int64, and so below every edge
        samples = samples.astype(work, copy=False)
    return samples.reshape(-1), private


def read_bins(given: Sequence[Any], edges: Any) -> tuple[Groups, Shape]:
    """Return a group for each bin, in row-major order, and the samples' shape."""
    samples = [as_array(array, f"samples[{number}]") for number, array in enumerate(given)]
    shape = _common_shape(samples, "samples")
    edges = [edges] if getattr(edges, "ndim", None) == 1 == len(samples) else as_sequence(edges)
    if len(samples) == 1 < len(edges):
        edges = [edges]
    if len(edges) != len(samples):
        raise ValueError(
            f"edges has {len(edges)} items; expected {len(samples)}, an array for each of samples"
        )
    axes = list(map(_comparable, samples, edges, range(len(samples))))
    size = math.prod([len(edges) - 1 for _, edges in axes])
    if size > MAX_LENGTH:
        raise ValueError(f"edges make {size} bins; expected fewer than 2**63")
    ids = scratch.empty((math.prod(shape),), index_dtype(size))
    drops = [bins.assign(*axis, ids, number == 0) for number, axis in enumerate(axes)]
    return _groups_of(ids, size, drops[-1]), shape
