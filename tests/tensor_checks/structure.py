"""Conversion, order and shape."""

import pickle

import numpy as np
from numpy.testing import assert_array_equal
from tensor_helpers import (
    NUMBER_DTYPES,
    assert_entries,
    assert_matches,
    dense_of,
    has_repeats,
    is_sorted,
    row_major_order,
)

import sparsekit as sk
from tensor_checks.registry import (
    REAL_DTYPES,
    SCIPY_DTYPES,
    SOME_AXIS,
    any_axis,
    canonical,
    mean_dtype,
    operation,
    partner,
    partner_dtype,
    pick,
    same_values,
    stored_cells,
)


@operation()
def to_dense(rng, st, dense):
    return st.to_dense(), dense


@operation(NUMBER_DTYPES)
def to_dense_with_default(rng, st, dense):
    return st.to_dense(1), np.where(stored_cells(st), dense, np.ones((), st.dtype))


@operation()
def from_dense(rng, st, dense):
    result = canonical(sk.SparseTensor.from_dense(np.array(dense, order=pick(rng, "CF"))))
    assert result.nnz == np.count_nonzero(dense)
    return result, dense


@operation()
def pickled(rng, st, dense):
    result = pickle.loads(pickle.dumps(st))
    assert_entries(result, st.indices, st.values)
    return result, dense


@operation()
def is_canonical(rng, st, dense):
    assert st.is_canonical is (is_sorted(st.indices) and not has_repeats(st.indices))
    return st, dense


@operation(SCIPY_DTYPES, SOME_AXIS)
def through_scipy(rng, st, dense):
    formats = {1: ["coo", "csr"], 2: ["coo", "csr", "csc", "bsr"]}.get(st.ndim, ["coo"])
    matrix = st.to_scipy(pick(rng, formats), copy=bool(rng.integers(2)))
    assert_array_equal(matrix.toarray(), dense)
    return sk.SparseTensor.from_scipy(matrix, copy=bool(rng.integers(2))), dense


@operation()
def reorder(rng, st, dense):
    result, order = st.reorder(), row_major_order(st.indices)
    assert_entries(result, st.indices[order], st.values[order])
    return result, dense


@operation()
def coalesce(rng, st, dense):
    result, inverse = st.coalesce(return_inverse=True)
    assert inverse.dtype == np.int64
    assert_array_equal(result.indices[inverse], st.indices)
    assert result.nnz == stored_cells(st).sum()
    return canonical(result), dense


@operation(REAL_DTYPES)
def coalesce_by_rule(rng, st, dense):
    rule = pick(rng, ["mean", "min", "max", "first", "last"])
    result = canonical(st.coalesce(rule))
    order = row_major_order(st.indices)
    cells = np.broadcast_to(np.ravel_multi_index(st.coords, st.shape) if st.ndim else 0, st.nnz)
    _, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
    values = st.values[order]
    expected = {
        "mean": (np.add.reduceat(values.astype(float), starts) / sizes).astype(
            mean_dtype(st.dtype)
        ),
        "min": np.minimum.reduceat(values, starts),
        "max": np.maximum.reduceat(values, starts),
        "first": values[starts],
        "last": values[starts + sizes - 1],
    }[rule]
    return result, dense_of(sk.SparseTensor(st.indices[order][starts], expected, st.shape))


@operation()
def transpose(rng, st, dense):
    axes = pick(rng, [None, rng.permutation(st.ndim), rng.permutation(st.ndim) - st.ndim])
    result = st.transpose(*axes) if np.size(axes) > 1 and rng.integers(2) else st.transpose(axes)
    return same_values(result, st), dense.transpose(axes)


@operation()
def reshape(rng, st, dense):
    shape = [*rng.permutation(st.shape).astype(int), *[1] * rng.integers(2)]
    if len(shape) > 1 and rng.integers(2):
        shape[:2] = [shape[0] * shape[1]]
    if shape and dense.size and rng.integers(2):
        shape[rng.integers(len(shape))] = -1
    result = st.reshape(*shape) if shape and rng.integers(2) else st.reshape(shape)
    return same_values(result, st), dense.reshape(shape)


@operation(ranks=range(6))
def expand_dims(rng, st, dense):
    axis = pick(rng, [any_axis(rng, st.ndim + 1), (0, -1)])
    return same_values(st.expand_dims(axis), st), np.expand_dims(dense, axis)


@operation()
def squeeze(rng, st, dense):
    axis = pick(rng, [None, *[a for a, n in enumerate(st.shape) if n == 1]])
    return same_values(st.squeeze(axis), st), dense.squeeze(axis)


@operation(ranks=SOME_AXIS)
def reset_shape(rng, st, dense):
    if rng.integers(2):
        corner = tuple(slice(column.max(initial=-1) + 1) for column in st.coords)
        return same_values(st.reset_shape(), st), dense[corner]
    larger = np.zeros(st.shape + rng.integers(0, 2, st.ndim), st.dtype)
    larger[tuple(map(slice, st.shape))] = dense
    return same_values(st.reset_shape(larger.shape), st), larger


@operation(ranks=SOME_AXIS)
def concat(rng, st, dense):
    axis, shape = any_axis(rng, st.ndim), list(st.shape)
    shape[axis] = rng.integers(4)
    other = partner(rng, st, tuple(shape), partner_dtype(rng, st.dtype))
    parts = pick(rng, [[st], [st, other], [other, st, st]])
    return sk.concat(parts, axis), np.concatenate([dense_of(part) for part in parts], axis)


@operation(ranks=range(6))
def stack(rng, st, dense):
    axis, other = any_axis(rng, st.ndim + 1), partner(rng, st)
    return sk.stack([st, other], axis), np.stack([dense, dense_of(other)], axis)


@operation(ranks=SOME_AXIS)
def split(rng, st, dense):
    axis = any_axis(rng, st.ndim)
    sections = pick(rng, [1, 2, 3, 20, rng.integers(-2, 7, 2).tolist()])
    parts = sk.split(st, sections, axis), np.array_split(dense, sections, axis)
    pairs = list(zip(*parts, strict=True))
    for part, expected in pairs:
        assert_matches(part, expected)
    return pick(rng, pairs)


@operation(NUMBER_DTYPES, SOME_AXIS)
def fill_empty_rows(rng, st, dense):
    if not dense.size:
        return None
    result, was_empty = st.fill_empty_rows(1)
    assert_array_equal(was_empty, ~np.isin(np.arange(len(dense)), st.coords[0]), strict=True)
    dense[(was_empty, *[0] * (st.ndim - 1))] = 1
    return result, dense


@operation(ranks=SOME_AXIS)
def to_indicator(rng, st, dense):
    ids = rng.integers(0, 5, st.nnz).astype(pick(rng, [np.uint8, np.int64]))
    expected = np.zeros((*st.shape[:-1], 5), bool)
    expected[(*st.coords[:-1], ids)] = True
    return st.with_values(ids).to_indicator(5), expected


@operation()
def from_columns(rng, st, dense):
    columns = [c.astype(pick(rng, ["i4", "i8", "u4", ">i8"])) for c in st.coords]
    result = sk.SparseTensor(tuple(columns), st.values, st.shape)
    assert_entries(result, st.indices, st.values)
    return result, dense


@operation(ranks=[1])
def diags(rng, st, dense):
    offset = int(rng.integers(-2, 3))
    if len(dense) > 100:
        return None
    return canonical(sk.diags(pick(rng, [st, dense]), offset)), np.diag(dense, offset)


@operation(NUMBER_DTYPES, range(1, 6))
def numpy_function(rng, st, dense):
    axis, other = any_axis(rng, st.ndim), any_axis(rng, st.ndim)
    function = pick(
        rng,
        [
            np.ravel,
            np.copy,
            np.zeros_like,
            lambda a: np.full_like(a, 0, bool),
            lambda a: np.reshape(a, (a.size, 1)),
            lambda a: np.swapaxes(a, axis, other),
            lambda a: np.moveaxis(a, axis, other),
            lambda a: np.expand_dims(a, axis),
            lambda a: np.broadcast_to(a, (1, *a.shape)),
            lambda a: np.concatenate([a, a], pick(np.random.default_rng(a.size), [None, axis])),
            lambda a: np.stack([a, a], axis),
            lambda a: np.array_split(a, 3, axis)[1],
            lambda a: np.split(a, [1], axis)[1],
            lambda a: np.take(a, [-1, 0][: a.shape[axis]], axis),
            lambda a: np.astype(a, np.complex128),
            lambda a: np.stack(np.nonzero(a)),
            lambda a: np.count_nonzero(a, axis),
        ],
    )
    return function(st), function(dense)
