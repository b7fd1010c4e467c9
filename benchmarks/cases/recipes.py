"""How peers reduce by plain ids.

A `Recipe` wraps one library's primitive. What the library lacks, such as softmax, is composed
from sums and maxima as its users would, in the same way for all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..inputs import widen

UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
TORCH_NAMES = {"sum": "sum", "prod": "prod", "min": "amin", "max": "amax", "mean": "mean"}
_PARTS = {
    **dict.fromkeys(["mean", "sqrt_n", "var", "std"], frozenset({"sum"})),
    **dict.fromkeys(["logsumexp", "softmax"], frozenset({"sum", "max"})),
}


class Recipe(NamedTuple):
    label: str
    primitive: Callable  # (library, op, x, ids, k), for "count" and the native ops
    native: set
    math: Callable = lambda library: np  # where exp, log and sqrt are
    take: Callable = lambda library, x, ids: x.take(ids, axis=0)

    def supports(self, op):
        return op in self.native or _PARTS.get(op, {op}) <= self.native

    def apply(self, library, op, x, ids, k):
        if op in self.native:
            return self.primitive(library, op, x, ids, k)
        math = self.math(library)

        def reduce(op, x):
            return self.primitive(library, op, x, ids, k)

        def spread(y):
            return self.take(library, y, ids)

        if op in ("logsumexp", "softmax"):
            top = reduce("max", x)
            powers = math.exp(x - spread(top))
            total = reduce("sum", powers)
            return powers / spread(total) if op == "softmax" else math.log(total) + top
        counts = reduce("count", x)[(..., *[None] * (x.ndim - 1))]
        mean = reduce("sum", x) / (math.sqrt(counts) if op == "sqrt_n" else counts)
        if op in ("mean", "sqrt_n"):
            return mean
        deviations = x - spread(mean)
        variance = reduce("sum", deviations * deviations) / counts
        return variance if op == "var" else math.sqrt(variance)


def identity(op, dtype):
    if op in ("sum", "prod"):
        return int(op == "prod")
    if dtype.kind == "f":
        return -np.inf if op == "max" else np.inf
    return np.iinfo(dtype).min if op == "max" else np.iinfo(dtype).max


def offsets_of(ids, k):
    return np.concatenate([[0], np.bincount(ids, minlength=k).cumsum()])


def _numpy_bincount(np, op, x, ids, k):
    return np.bincount(ids, None if op == "count" else x, k).astype(x.dtype, copy=False)


def _numpy_at(np, op, x, ids, k):
    if op == "count":
        return _numpy_bincount(np, op, x, ids, k)
    out = np.full((k, *x.shape[1:]), identity(op, x.dtype), x.dtype)
    UFUNCS[op].at(out, ids, x)
    return out


def _numpy_reduceat(np, op, x, ids, k):
    offsets = ids.searchsorted(np.arange(k + 1, dtype=ids.dtype))
    if op == "count":
        return np.diff(offsets).astype(x.dtype)
    return UFUNCS[op].reduceat(x, offsets[:-1])


def _scipy_csc(sparse, op, x, ids, k):
    if op == "count":
        return _numpy_bincount(np, op, x, ids, k)
    # With one entry per column, the ids are already a CSC matrix: nothing needs sorting.
    n = len(ids)
    parts = np.ones(n, x.dtype), ids, np.arange(n + 1, dtype=ids.dtype)
    return sparse.csc_array(parts, shape=(k, n)) @ x


def torch_expand(ids, x):
    """Ids as an expanded int64 index, which takes the parallel path of PyTorch's scatter."""
    return ids.long().view(-1, *[1] * (x.ndim - 1)).expand_as(x)


def _torch_scatter(torch, op, x, ids, k):
    if op == "count":
        return torch.bincount(ids, minlength=k).to(x.dtype)
    index = torch_expand(ids, x)
    out = x.new_zeros((k, *x.shape[1:]))
    if op == "sum":
        return out.scatter_add_(0, index, x)
    return out.scatter_reduce_(0, index, x, TORCH_NAMES[op], include_self=False)


def _torch_index_add(torch, op, x, ids, k):
    if op == "sum":
        return x.new_zeros((k, *x.shape[1:])).index_add_(0, ids, x)
    return _torch_scatter(torch, op, x, ids, k)


def torch_offsets(torch, sorted_ids, k):
    return torch.searchsorted(sorted_ids, torch.arange(k + 1, dtype=sorted_ids.dtype))


def _torch_sorted(torch, op, x, ids, k):
    offsets = torch_offsets(torch, ids, k)
    if op == "count":
        return offsets.diff().to(x.dtype)
    return torch.segment_reduce(x, op, offsets=offsets, unsafe=True)


def _jax(jax, op, x, ids, k):
    if op == "count":
        op, x = "sum", jax.numpy.ones(ids.shape, x.dtype)
    return getattr(jax.ops, f"segment_{op}")(x, ids, k)


def _tensorflow(tf, op, x, ids, k):
    if op == "count":
        op, x = "sum", tf.ones(ids.shape, x.dtype)
    return getattr(tf.math, f"unsorted_segment_{op}")(x, ids, k)


def _tensorflow_sorted(tf, op, x, ids, k):
    if op == "count":
        op, x = "sum", tf.ones(ids.shape, x.dtype)
    return getattr(tf.math, f"segment_{op}")(x, ids)


def _groupies(groupies, op, x, ids, k):
    if op == "count":
        return _numpy_bincount(np, op, x, ids, k)
    if x.ndim == 1:
        return groupies.aggregate(ids, x, op, size=k)
    return groupies.aggregate(ids, x, op, size=k, axis=0)


_BASIC = set(UFUNCS)
_TORCH = {"math": lambda torch: torch, "take": lambda torch, x, ids: x.index_select(0, ids)}
_TENSORFLOW = {"math": lambda tf: tf.math, "take": lambda tf, x, ids: tf.gather(x, ids)}

NUMPY_AT = Recipe("numpy ufunc.at", _numpy_at, _BASIC)
NUMPY_BINCOUNT = Recipe("numpy bincount", _numpy_bincount, {"sum"})
NUMPY_REDUCEAT = Recipe("numpy reduceat", _numpy_reduceat, _BASIC)
SCIPY = Recipe("scipy csc @", _scipy_csc, {"sum"})
TORCH_SCATTER = Recipe("torch scatter_reduce_", _torch_scatter, _BASIC, **_TORCH)
TORCH_INDEX_ADD = Recipe("torch index_add_", _torch_index_add, {"sum", "max"}, **_TORCH)
TORCH_SORTED = Recipe("torch segment_reduce", _torch_sorted, _BASIC | {"mean"}, **_TORCH)
JAX = Recipe("jax segment", _jax, _BASIC, lambda jax: jax.numpy, lambda jax, x, ids: x[ids])
TENSORFLOW = Recipe("tensorflow unsorted_segment", _tensorflow, _BASIC, **_TENSORFLOW)
TENSORFLOW_SORTED = Recipe(
    "tensorflow segment", _tensorflow_sorted, _BASIC | {"mean"}, **_TENSORFLOW
)
GROUPIES = Recipe(
    "groupies aggregate", _groupies, _BASIC | {"mean", "var", "std", "argmin", "argmax", "cumsum"}
)


def recipes_for(op, x, ids, k):
    """The recipes that can do `op` on this input."""
    is_float, is_half = x.dtype.kind == "f", x.dtype == np.float16
    # These two cannot express an empty segment at the end.
    in_runs = is_sorted(ids) and ids[-1] == k - 1
    usable = [
        # On wide rows ufunc.at has no fast path, and would only lengthen the run.
        (NUMPY_AT, x.ndim == 1 or x.size <= 1_000_000),
        (NUMPY_BINCOUNT, x.ndim == 1 and is_float),
        (NUMPY_REDUCEAT, in_runs),
        (TENSORFLOW_SORTED, in_runs),
        (SCIPY, x.ndim <= 2 and not is_half),
        (TORCH_SCATTER, True),
        (TORCH_INDEX_ADD, op != "max"),
        (TORCH_SORTED, is_sorted(ids) and is_float),
        (JAX, True),
        (TENSORFLOW, True),
        (GROUPIES, x.dtype.kind != "c" and not is_half),
    ]
    return [recipe for recipe, fits in usable if fits and recipe.supports(op)]


def is_sorted(ids):
    return bool(np.all(ids[1:] >= ids[:-1]))


def _exact(np, op, x, ids, k):
    if op == "count":
        return np.maximum(np.bincount(ids, minlength=k), 1)
    columns = x.reshape(len(x), -1)
    width = columns.shape[1]
    cells = (ids.astype(np.int64)[:, None] * width + np.arange(width)).ravel()
    return _numpy_at(np, op, columns.ravel(), cells, k * width).reshape(k, *x.shape[1:])


def reference(op, x, ids, k):
    """The true result of any segment operation, with sparsekit's values for empty segments."""
    x = widen(x)
    if op == "cumsum":
        order = np.argsort(ids, kind="stable")
        totals = reference("sum", x, ids, k)
        out = np.empty_like(x)
        out[order] = x[order].cumsum(axis=0) - (totals.cumsum(axis=0) - totals)[ids[order]]
        return out
    if op in ("argmin", "argmax"):
        wins = x == reference(op[3:], x, ids, k)[ids]
        positions = np.where(wins.T, np.arange(len(x)), len(x)).T
        return np.minimum(reference("min", positions, ids, k), len(x))
    out = Recipe("reference", _exact, _BASIC).apply(np, op, x, ids, k)
    if op in ("var", "std"):
        out[np.bincount(ids, minlength=k) == 0] = np.nan
    return out
