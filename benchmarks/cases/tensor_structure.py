"""SparseTensor: masks, selection and changes of shape."""

import math

import numpy as np

from ..agreement import Sparse
from ..case import K, M
from .operands import (
    CUBE,
    HUGE,
    MATRIX,
    case,
    keep_where,
    make_operand,
    same,
    select,
    tensor_race,
    with_axis,
)

# Indexing by an array costs pydata its length times the entries: minutes on a large input.
_PYDATA_WORK = 2e8


def _along(axis, index):
    return (*[slice(None)] * axis, index)


def _compacted(a, mask, axis):
    kept = keep_where(a, mask[a.coords[axis]])
    renumbered = (mask.cumsum(dtype=np.int32) - 1)[kept.coords[axis]]
    shape = with_axis(a.shape, axis, int(mask.sum()))
    return Sparse(with_axis(kept.coords, axis, renumbered), kept.values, shape)


def _pydata_can_index(a, index):
    return len(a.values) * len(index) <= _PYDATA_WORK


def boolean_mask(rng, op, axis, compact=False, **params):
    a = make_operand(rng, **params)
    mask = rng.random(a.shape[axis]) < 0.5

    def with_numpy(_, a, mask):
        return _compacted(a, mask, axis) if compact else keep_where(a, mask[a.coords[axis]])

    def csr_in_shape(sparse, a, mask):
        kept = a[_along(axis, mask)]
        if axis == 1:
            parts = np.flatnonzero(mask).astype(np.int32)[kept.indices], kept.indptr
        else:
            parts = kept.indices, kept.indptr[np.r_[0, mask.cumsum()]]
        return sparse.csr_array((kept.data, *parts), shape=a.shape)

    def indexing(_, a, mask):
        return a[_along(axis, mask)]

    if compact:
        forms = {
            "csr": indexing,
            "pydata": _pydata_can_index(a, mask) and indexing,
            "torch_coo": lambda _, a, mask: a.index_select(axis, mask.nonzero()[:, 0]),
        }
    else:
        forms = {
            "csr": csr_in_shape,
            "tensorflow": lambda tf, a, m: tf.sparse.retain(a, tf.gather(m, a.indices[:, axis])),
        }
    return tensor_race(
        lambda: with_numpy(np, a, mask),
        a,
        mask,
        reads=a.nbytes // (2 if axis == 0 else 1),  # dropped rows need not be read
        sparsekit=lambda _, a, mask: a.boolean_mask(mask, axis, compact=compact),
        columns=with_numpy,
        **forms,
    )


def _csr_without_zeros(a, values):
    out = type(a)((values, a.indices.copy(), a.indptr.copy()), shape=a.shape)
    out.eliminate_zeros()
    return out


def retain(rng, op, keep, **params):
    a = make_operand(rng, **params)
    mask = rng.random(len(a.values)) < keep
    return tensor_race(
        lambda: select(a, mask),
        a,
        mask,
        sparsekit=lambda _, a, mask: a.retain(mask),
        columns=lambda _, a, mask: keep_where(a, mask),
        csr=lambda _, a, mask: _csr_without_zeros(a, a.data * mask),
        tensorflow=lambda tf, a, mask: tf.sparse.retain(a, mask),
    )


def eliminate_zeros(rng, op, **params):
    a = make_operand(rng, **params)
    a = a._replace(values=a.values * (rng.random(len(a.values)) < 0.5))
    return tensor_race(
        a.entries,
        a,
        sparsekit=lambda _, a: a.eliminate_zeros(),
        columns=lambda _, a: keep_where(a, a.values != 0),
        csr=lambda _, a: _csr_without_zeros(a, a.data.copy()),
    )


def slicing(rng, op, axis, step=1, **params):
    a = make_operand(rng, **params)
    length = a.shape[axis]
    part = slice(length // 4, 3 * length // 4, step)
    mask = np.zeros(length, bool)
    mask[part] = True
    start = with_axis([0] * len(a.shape), axis, part.start)
    size = with_axis(a.shape, axis, part.stop - part.start)
    return tensor_race(
        lambda: _compacted(a, mask, axis),
        a,
        reads=a.nbytes // (2 * step if axis == 0 else 1),
        **same(lambda _, a: a[_along(axis, part)], "sparsekit", "csr", "coo", "pydata"),
        torch_coo=step == 1 and (lambda _, a: a.narrow_copy(axis, part.start, size[axis])),
        tensorflow=step == 1 and (lambda tf, a: tf.sparse.slice(a, start, size)),
    )


def take(rng, op, axis, **params):
    a = make_operand(rng, **params)
    order = rng.permutation(a.shape[axis])
    coords = with_axis(a.coords, axis, np.argsort(order)[a.coords[axis]])
    return tensor_race(
        lambda: a.entries(coords=coords),
        a,
        order,
        sparsekit=lambda _, a, order: a.take(order, axis),
        csr=lambda _, a, order: a[_along(axis, order)],
        torch_coo=lambda _, a, order: a.index_select(axis, order),
    )


def look_up(rng, op, **params):
    a = make_operand(rng, **params)
    wanted = rng.integers(0, len(a.values), len(a.values) // 4)

    def search(np, a, indices):
        keys = np.ravel_multi_index(a.coords, a.shape)
        queries = np.ravel_multi_index(indices.T, a.shape)
        found = np.minimum(keys.searchsorted(queries), len(keys) - 1)
        return np.where(keys[found] == queries, a.values[found], 0)

    return tensor_race(
        lambda: a.values[wanted],
        a,
        a.indices[wanted],
        reads=0,
        sparsekit=lambda sk, a, indices: sk.gather_nd(a, indices),
        csr=lambda _, a, indices: a[tuple(indices.T)],
        columns=search,
    )


def transpose(rng, op, **params):
    """Reverse the axes and restore row-major order; without that, nobody would move any data."""
    a = make_operand(rng, **params)
    axes = tuple(reversed(range(len(a.shape))))
    return tensor_race(
        lambda: Sparse(a.coords[::-1], a.values, a.shape[::-1]),
        a,
        sparsekit=lambda _, a: a.transpose().reorder(),
        csr=lambda _, a: a.T.tocsr(),
        torch_coo=lambda _, a: a.permute(axes).coalesce(),
        torch_csr=lambda _, a: a.t().to_sparse_csr(),
        tensorflow=lambda tf, a: tf.sparse.transpose(a),
        pydata=lambda _, a: a.transpose(),
    )


def reshape(rng, op, **params):
    a = make_operand(rng, **params)
    shape = a.shape[0] // 2, 2 * math.prod(a.shape[1:])
    return tensor_race(
        lambda: Sparse(np.unravel_index(a.keys, shape), a.values, shape),
        a,
        **same(lambda _, a: a.reshape(shape), "sparsekit", "coo", "pydata"),
        tensorflow=lambda tf, a: tf.sparse.reshape(a, shape),
    )


def expand_squeeze(rng, op, **params):
    a = make_operand(rng, **params)
    return tensor_race(
        a.entries,
        a,
        reads=0,
        sparsekit=lambda _, a: a.expand_dims(1).squeeze(1),
        pydata=lambda sparse, a: sparse.expand_dims(a, axis=1).squeeze(1),
        coo=lambda _, x: x.reshape(a.shape[0], 1, *a.shape[1:]).reshape(a.shape),
    )


def reset_shape(rng, op, **params):
    a = make_operand(rng, **params)
    shape = tuple(int(column.max()) + 1 for column in a.coords)
    return tensor_race(
        lambda: a.entries(shape=shape),
        a,
        reads=0,
        sparsekit=lambda _, a: a.reset_shape(),
        coo=lambda sparse, a: sparse.coo_array((a.data, a.coords)),
        tensorflow=lambda tf, a: tf.sparse.reset_shape(a),
    )


def join(rng, op, axis=0, **params):
    a, b = make_operand(rng, **params), make_operand(rng, **params)

    def reference():
        coords = [np.concatenate(pair) for pair in zip(a.coords, b.coords, strict=True)]
        source = np.repeat([0, 1], [len(a.values), len(b.values)])
        values = np.concatenate([a.values, b.values])
        if op == "stack":
            return Sparse((source, *coords), values, (2, *a.shape))
        coords[axis] += source * a.shape[axis]
        return Sparse(coords, values, with_axis(a.shape, axis, 2 * a.shape[axis]))

    is_concat = op == "concat"
    return tensor_race(
        reference,
        a,
        b,
        # SciPy and TensorFlow return row-major order, so all must.
        sparsekit=lambda sk, *ab: getattr(sk, op)(ab, axis).reorder(),
        torch_coo=lambda torch, *ab: getattr(torch, op)(ab, axis).coalesce(),
        pydata=lambda sparse, *ab: getattr(sparse, op)(ab, axis=axis),
        csr=is_concat and (lambda sparse, *ab: (sparse.hstack if axis else sparse.vstack)(ab)),
        tensorflow=is_concat and (lambda tf, *ab: tf.sparse.concat(axis, list(ab))),
    )


def split(rng, op, axis, sections, **params):
    a = make_operand(rng, **params)
    positions = np.arange(a.shape[axis])
    pieces = np.array_split(positions, sections)
    slices = [_along(axis, slice(int(piece[0]), int(piece[-1]) + 1)) for piece in pieces]
    return tensor_race(
        lambda: [_compacted(a, np.isin(positions, piece), axis) for piece in pieces],
        a,
        sparsekit=lambda sk, a: sk.split(a, sections, axis),
        **same(lambda _, a: [a[where] for where in slices], "csr", "pydata"),
        tensorflow=lambda tf, a: tf.sparse.split(a, sections, axis),
    )


def fill_empty_rows(rng, op, **params):
    a = make_operand(rng, **params)

    def reference():
        was_empty = np.bincount(a.coords[0], minlength=a.shape[0]) == 0
        rows = np.flatnonzero(was_empty)
        coords = np.r_[a.coords[0], rows], np.r_[a.coords[1], 0 * rows]
        return Sparse(coords, np.r_[a.values, np.ones(len(rows))], a.shape), was_empty

    return tensor_race(
        reference,
        a,
        sparsekit=lambda _, a: a.fill_empty_rows(1.0),
        tensorflow=lambda tf, a: tf.sparse.fill_empty_rows(a, 1.0),
    )


CASES = [
    case(boolean_mask, n=500, shape=(100, 100), axis=0, compact=True),
    case(boolean_mask, n=100, shape=(50, 50), axis=0, full=True),
    case(boolean_mask, n=2 * K, shape=(300, 300), axis=1, compact=True, full=True),
    case(boolean_mask, n=12 * K, shape=(1 * K, 1 * K), axis=1, full=True),
    case(retain, n=100, shape=(50, 50), keep=0.5, full=True),
    case(retain, n=5 * K, shape=(1 * K, 1 * K), keep=0.5, full=True),
    case(boolean_mask, **MATRIX, axis=0),
    case(boolean_mask, **MATRIX, axis=0, compact=True),
    case(boolean_mask, **MATRIX, axis=1, compact=True),
    case(boolean_mask, **CUBE, axis=2),
    case(boolean_mask, matrix="bcsstk13", axis=1, compact=True),
    case(retain, **MATRIX, keep=0.5),
    case(retain, **CUBE, keep=0.05),
    case(eliminate_zeros, matrix="zenios"),
    case(slicing, "getitem", **MATRIX, axis=0),
    case(slicing, "getitem", **MATRIX, axis=1, step=3),
    case(slicing, "getitem", **CUBE, axis=1),
    case(take, **MATRIX, axis=0),
    case(look_up, "gather_nd_sparse", **MATRIX),
    case(transpose, "transpose_reorder", **MATRIX),
    case(transpose, "transpose_reorder", **CUBE),
    case(reshape, **CUBE),
    case(join, "concat", n=1 * M, shape=(100 * K, 50 * K), axis=1),
    case(split, **MATRIX, axis=1, sections=4),
    case(fill_empty_rows, n=1 * M, shape=(1 * M, 1 * K)),
    case(expand_squeeze, **MATRIX, full=True),
    case(reset_shape, **CUBE, full=True),
    case(eliminate_zeros, **MATRIX, full=True),
    case(join, "concat", **CUBE, axis=0, full=True),
    case(join, "stack", **MATRIX, full=True),
    case(take, **MATRIX, axis=1, full=True),
    case(boolean_mask, **HUGE, axis=1, compact=True, full=True),
    case(retain, **HUGE, keep=0.9, full=True),
    case(transpose, "transpose_reorder", n=10 * M, shape=(1 * K, 10 * M), full=True),
]
