"""What the reductions should give, as plain loops over wide numbers."""

import math

import ml_dtypes
import numpy as np

REDUCTIONS = ["sum", "prod", "mean", "sqrt_n", "min", "max", "logsumexp", "var", "std"]
REDUCTIONS += ["argmin", "argmax"]
SEGMENT_OPS = [*REDUCTIONS, "softmax", "cumsum"]
BAG_OPS = ["sum", "mean", "sqrt_n", "min", "max"]
ORDERING_OPS = {"min", "max", "argmin", "argmax", "logsumexp", "softmax"}


def is_exact(dtype):
    return dtype.kind in "biu"


def widened(array):
    wide = {"b": "i8", "i": "i8", "u": "u8", "c": "c16"}.get(array.dtype.kind, "f8")
    return array.astype(wide)


def result_dtype(op, dtype):
    if op in ("argmin", "argmax"):
        return np.dtype("i8")
    if op in ("var", "std") and dtype.kind == "c":
        return np.zeros(0, dtype).real.dtype
    if op in ("min", "max") or not is_exact(dtype):
        return dtype
    return np.zeros(0, dtype).sum().dtype if op in ("sum", "prod", "cumsum") else np.dtype("f8")


def _empty_value(op, dtype, length):
    if op in ("min", "max") and dtype.kind == "b":
        return op == "min"
    if op in ("min", "max") and is_exact(dtype):
        return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
    special = {"prod": 1, "min": np.inf, "max": -np.inf, "logsumexp": -np.inf}
    special |= {"var": np.nan, "std": np.nan, "argmin": length, "argmax": length}
    return special.get(op, 0)


def _reduce_one(op, rows, positions, ddof):
    if op in ("argmin", "argmax"):
        return positions[getattr(rows, op)(0)]
    if op in ("var", "std"):
        return getattr(rows, op)(0, ddof=ddof) if len(rows) > ddof else np.nan
    if op == "sqrt_n":
        return rows.sum(0) / math.sqrt(len(rows))
    if op == "logsumexp":
        return np.logaddexp.reduce(rows.astype(float), 0)
    if op == "softmax":
        return np.exp(rows - _reduce_one("logsumexp", rows, positions, ddof))
    return getattr(rows, op)(0)


def _members(ids, n_segments):
    """Yield each segment that has entries, with their positions."""
    order = np.argsort(ids, kind="stable")
    segments, starts = np.unique(ids[order], return_index=True)
    for segment, positions in zip(segments.tolist(), np.split(order, starts)[1:], strict=True):
        if 0 <= segment < n_segments:
            yield segment, positions


def segment_loop(op, data, ids, n_segments, axis=0, fill_value=None, ddof=0, dtype=None):
    """Return what `segment_<op>` should, skipping ids that are out of range."""
    before, after = data.shape[:axis], data.shape[axis + ids.ndim :]
    rows = np.moveaxis(widened(data).reshape(*before, ids.size, *after), axis, 0)
    dtype = np.dtype(dtype or result_dtype(op, data.dtype))
    keeps_shape = op in ("softmax", "cumsum")
    empty = _empty_value(op, dtype, ids.size) if fill_value is None else fill_value
    out = np.full((ids.size if keeps_shape else n_segments, *before, *after), empty, dtype)
    with np.errstate(all="ignore"):
        for segment, positions in _members(ids.ravel(), n_segments):
            result = _reduce_one(op, rows[positions], positions, ddof)
            out[positions if keeps_shape else segment] = result
    out = np.moveaxis(out, 0, axis)
    return out.reshape(data.shape) if keeps_shape else out


def bag_loop(op, data, indices, ids, n_segments, weights=None, fill_value=None):
    """Return what `sparse_segment_<op>` should, skipping pairs that are out of range."""
    dtype = data.dtype
    if weights is None:
        weights = np.ones(indices.shape, dtype if is_exact(dtype) else float)
    elif is_exact(dtype):
        dtype = np.promote_types(dtype, weights.dtype)
    dtype = result_dtype(op, dtype)
    heads = weights.shape[indices.ndim :]
    factors = widened(weights).reshape(indices.size, *heads, *[1] * (data.ndim - 1 - len(heads)))
    ids, indices = np.broadcast_to(ids, indices.shape).ravel().astype(int), indices.ravel()
    ids[(indices < 0) | (indices >= len(data))] = -1
    empty = _empty_value(op, dtype, 0) if fill_value is None else fill_value
    out = np.full((n_segments, *data.shape[1:]), empty, dtype)
    for segment, positions in _members(ids, n_segments):
        used = factors[positions]
        terms = widened(data[indices[positions]]) * used
        if op in ("mean", "sqrt_n"):
            divisor = used.sum(0) if op == "mean" else np.sqrt((used * used).sum(0))
            out[segment] = np.where(divisor == 0, 0, terms.sum(0) / np.where(divisor, divisor, 1))
        else:
            out[segment] = getattr(terms, op)(0)
    return out


def assert_matches(actual, expected, note=""):
    """Demand the same type, dtype and shape, and the same values up to a few roundings."""
    assert type(actual) is np.ndarray, note
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), note
    if is_exact(expected.dtype):
        np.testing.assert_array_equal(actual, expected, err_msg=note)
    else:
        eps = float(ml_dtypes.finfo(expected.dtype).eps)
        slack = {2: eps, 4: 16 * eps, 8: 1e-11}[np.zeros(0, expected.dtype).real.itemsize]
        np.testing.assert_allclose(
            widened(actual), widened(expected), rtol=slack, atol=slack / 4, err_msg=note
        )
