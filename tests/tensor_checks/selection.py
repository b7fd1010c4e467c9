"""Masks, indexing and lookups."""

import numpy as np
from numpy.testing import assert_array_equal
from tensor_forms import random_form
from tensor_helpers import (
    NUMBER_DTYPES,
    assert_entries,
    assert_matches,
    dense_of,
)

import sparsekit as sk
from tensor_checks.registry import REAL_DTYPES, SOME_AXIS, any_axis, operation, partner, pick


def sparse_mask(rng, mask):
    """Return a bool tensor in some form, with stored False and repeats."""
    extra = random_form(rng, mask.shape, bool)
    cells = rng.permutation(np.argwhere(mask).repeat(2, axis=0))
    repeated = sk.SparseTensor(cells, True, mask.shape)
    return pick(rng, [repeated, repeated.T.coalesce().T, repeated | (extra & False)])


@operation()
def retain(rng, st, dense):
    keep = rng.random(st.nnz) < pick(rng, [0, 0.5, 0.9, 1])
    result = st.retain(keep)
    assert_entries(result, st.indices[keep], st.values[keep])
    return result, dense_of(sk.SparseTensor(st.indices[keep], st.values[keep], st.shape))


@operation()
def eliminate_zeros(rng, st, dense):
    result, (kept,) = st.eliminate_zeros(), st.values.nonzero()
    assert_entries(result, st.indices[kept], st.values[kept])
    return result, dense


@operation(ranks=SOME_AXIS)
def boolean_mask(rng, st, dense):
    axis = rng.integers(st.ndim)
    end = pick(rng, [axis + 1, rng.integers(axis, st.ndim) + 1])
    mask = rng.random(st.shape[axis:end]) < pick(rng, [0, 0.5, 0.8, 1])
    compact, before = bool(rng.integers(2)), (slice(None),) * axis
    given = pick(rng, [mask, mask, sparse_mask(rng, mask)])
    result = st.boolean_mask(given, pick(rng, [axis, axis - st.ndim]), compact=compact)
    assert_array_equal(result.values, st.values[mask[st.coords[axis:end]]])
    if compact:
        return result, dense[(*before, mask)]
    dense[(*before, ~mask)] = np.zeros((), st.dtype)
    return result, dense


def random_slice(rng, length):
    ends = [pick(rng, [None, int(rng.integers(-length - 2, length + 3))]) for _ in range(2)]
    return slice(*ends, pick(rng, [None, None, 1, 2, 3, -1, -2]))


@operation()
def getitem(rng, st, dense):
    key = [
        int(rng.integers(-n, n)) if n and rng.random() < 0.3 else random_slice(rng, n)
        for n in st.shape
    ]
    if st.ndim and rng.integers(2):
        axis = rng.integers(st.ndim)
        length, n_axes = st.shape[axis], rng.integers(1, 3)
        if length and rng.integers(2):
            key[axis] = rng.integers(-length, length, pick(rng, [(0,), (4,), (2, 2)]))
        else:
            key[axis : axis + n_axes] = [rng.random(st.shape[axis : axis + n_axes]) < 0.6]
    start = rng.integers(len(key) + 1)
    if rng.integers(2):
        key[start : start + rng.integers(3)] = [...]
    elif rng.integers(2):
        del key[start:]
    if rng.random() < 0.3:
        key.insert(rng.integers(len(key) + 1), None)
    result, expected = st[tuple(key)], dense[tuple(key)]
    assert isinstance(result, sk.SparseTensor) == bool(np.ndim(expected))
    return np.asarray(result, st.dtype) if not np.ndim(expected) else result, np.asarray(
        expected, st.dtype
    )


@operation(ranks=SOME_AXIS)
def take(rng, st, dense):
    axis = any_axis(rng, st.ndim)
    length = st.shape[axis]
    indices = rng.integers(0, length or 1, pick(rng, [(), (length,), (2, 3)]) if length else 0)
    return st.take(indices, axis), np.asarray(dense.take(indices, axis), st.dtype)


@operation(ranks=SOME_AXIS)
def gather_nd(rng, st, dense):
    points = rng.integers(-1, np.add(st.shape, 1), (2, st.nnz + 1, st.ndim))
    inside = ((points >= 0) & (points < st.shape)).all(axis=-1)
    expected = np.zeros(inside.shape, st.dtype)
    expected[inside] = dense[tuple(points[inside].T)]
    assert_matches(sk.gather_nd(st, points[inside]), expected[inside])
    if st.dtype in NUMBER_DTYPES:
        filled = sk.gather_nd(st, tuple(np.moveaxis(points, -1, 0)), mode="drop", fill_value=1)
        assert_matches(filled, np.where(inside, expected, np.ones((), st.dtype)))
    return sk.gather_nd(st, points, mode="drop"), expected


@operation(ranks=range(2, 65))
def several_arrays(rng, st, dense):
    if not dense.size:
        return None
    axes = rng.permutation(st.ndim)[: rng.integers(2, st.ndim + 1)]
    key = [pick(rng, [random_slice(rng, n), slice(None), int(rng.integers(n))]) for n in st.shape]
    shape, is_block = rng.choice([0, 1, 2, 3, 3, 3], rng.integers(1, 4)), rng.integers(2)
    for number, axis in enumerate(axes):
        varies = (
            np.arange(len(shape)) % len(axes) == number
            if is_block
            else rng.random(len(shape)) < 0.7
        )
        key[axis] = rng.integers(-st.shape[axis], st.shape[axis], np.where(varies, shape, 1))
    sparse_key = key.copy()
    if rng.random() < 0.2:  # a mask counts as its positions
        key[axes[0]] = np.arange(st.shape[axes[0]]) == rng.integers(st.shape[axes[0]])
        sparse_key[axes[0]] = pick(rng, [key[axes[0]], sparse_mask(rng, key[axes[0]])])
    if rng.random() < 0.3:
        at = rng.integers(len(key) + 1)
        key.insert(at, None)
        sparse_key.insert(at, None)
    return st[tuple(sparse_key)], dense[tuple(key)]


@operation(ranks=SOME_AXIS)
def block(rng, st, dense):
    chosen = [rng.permutation(n)[: rng.integers(n + 1)] for n in st.shape]
    key = np.ix_(*[pick(rng, [c, np.sort(c), np.r_[c, c[:1]]]) for c in chosen])
    return st[key], dense[key]


@operation(REAL_DTYPES, SOME_AXIS)
def masked_by_values(rng, st, dense):
    other = pick(rng, [st, partner(rng, st)])
    mask = dense_of(other) > 1
    assert_matches(st.boolean_mask(other > 1), np.where(mask, dense, np.zeros((), st.dtype)))
    return st[other > 1], dense[mask]


@operation(ranks=range(2, 65))
def diagonal(rng, st, dense):
    arguments = int(rng.integers(-4, 5)), *rng.permutation(st.ndim)[:2].tolist()
    return pick(rng, [sk.SparseTensor.diagonal, np.diagonal])(st, *arguments), dense.diagonal(
        *arguments
    )
