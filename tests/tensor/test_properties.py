"""Every operation, alone and in random chains, against dense NumPy.

An operation takes a generator, a tensor and its dense form. It returns its result and NumPy's, or
None if it does not apply, and asserts by itself whatever it promises about the entries' order.
"""

import math
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensor_helpers import (
    BFLOAT16,
    KINDS,
    NUMBER_DTYPES,
    OTHER_DTYPES,
    assert_canonical,
    assert_entries,
    assert_matches,
    assert_valid,
    dense_of,
    has_repeats,
    is_sorted,
    random_tensor,
    random_values,
    row_major_order,
)

import sparsekit as sk

OPERATIONS = {}
ALL_DTYPES = NUMBER_DTYPES + OTHER_DTYPES
REAL_DTYPES = [dtype for dtype in NUMBER_DTYPES if dtype.kind != "c"]
SIGNED_DTYPES = [dtype for dtype in NUMBER_DTYPES if dtype.kind != "b"]
SCIPY_DTYPES = [dtype for dtype in NUMBER_DTYPES if dtype not in (np.float16, BFLOAT16)]
ANY_RANK, SOME_AXIS, MATRIX = range(65), range(1, 65), range(1, 3)


def operation(dtypes=ALL_DTYPES, ranks=ANY_RANK):
    def register(function):
        OPERATIONS[function.__name__] = (function, dtypes, ranks)

    return register


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def any_axis(rng, ndim):
    return int(rng.integers(-ndim, ndim))


def partner_dtype(rng, dtype, choices=SCIPY_DTYPES):
    """Return the same dtype or, half the time, another that NumPy can promote with it."""
    return pick(rng, choices) if dtype in [*SCIPY_DTYPES, np.float16] and rng.integers(2) else dtype


def partner(rng, st, shape=None, dtype=None):
    shape, dtype = st.shape if shape is None else shape, st.dtype if dtype is None else dtype
    return random_tensor(rng, shape, dtype, pick(rng, KINDS), st.nnz if st.nnz > 1000 else None)


def stored_cells(st):
    return dense_of(st.with_values(np.ones(st.nnz, bool)))


def widened(dense):
    """Return floats in 64 bits, so that NumPy's own sums need no rounding."""
    is_float = dense.dtype.kind == "f" or dense.dtype == BFLOAT16
    return dense.astype(complex if dense.dtype.kind == "c" else float if is_float else dense.dtype)


def sum_dtype(dtype):
    return {"b": np.int64, "i": np.int64, "u": np.uint64}.get(dtype.kind, dtype)


def mean_dtype(dtype):
    return np.float64 if dtype.kind in "biu" else dtype


def canonical(result):
    assert_valid(result)
    assert_canonical(result)
    return result


def same_values(result, st):
    assert_array_equal(result.values, st.values)
    return result


def same_places(result, st):
    """Changing the values keeps the entries' order, unless repeats must be merged."""
    if has_repeats(st.indices):
        return canonical(result)
    assert_array_equal(result.indices, st.indices)
    return result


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
    matrix = st.to_scipy(pick(rng, formats))
    assert_array_equal(matrix.toarray(), dense)
    return sk.SparseTensor.from_scipy(matrix), dense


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
    result = st.boolean_mask(mask, pick(rng, [axis, axis - st.ndim]), compact=compact)
    assert_array_equal(result.values, st.values[mask[st.coords[axis:end]]])
    if compact:
        return result, dense[(*before, mask)]
    dense[(*before, ~mask)] = np.zeros((), st.dtype)
    return result, dense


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


@operation(NUMBER_DTYPES)
def map_values(rng, st, dense):
    return same_places(st.map_values(lambda values: values * values), st), dense * dense


@operation(REAL_DTYPES)
def astype(rng, st, dense):
    dtype = pick(rng, [bool, np.int16, np.int64, np.float32, np.complex128])
    return same_places(st.astype(dtype), st), dense.astype(dtype)


@operation(SIGNED_DTYPES)
def negate_or_abs(rng, st, dense):
    function = pick(rng, [operator.neg, abs])
    return same_places(function(st), st), function(dense)


@operation(REAL_DTYPES, SOME_AXIS)
def softmax(rng, st, dense):
    axis, logits = any_axis(rng, st.ndim), np.where(stored_cells(st), dense.astype(float), -np.inf)
    powers = np.exp(logits - logits.max(axis, keepdims=True, initial=-1e300))
    expected = powers / np.maximum(powers.sum(axis, keepdims=True), 1)
    return same_places(st.softmax(axis), st), expected.astype(mean_dtype(st.dtype))


@operation()
def transpose(rng, st, dense):
    axes = pick(rng, [None, rng.permutation(st.ndim), rng.permutation(st.ndim) - st.ndim])
    return same_values(st.transpose(axes), st), dense.transpose(axes)


@operation()
def reshape(rng, st, dense):
    shape = [*rng.permutation(st.shape).astype(int), *[1] * rng.integers(2)]
    if len(shape) > 1 and rng.integers(2):
        shape[:2] = [shape[0] * shape[1]]
    if shape and dense.size and rng.integers(2):
        shape[rng.integers(len(shape))] = -1
    return same_values(st.reshape(shape), st), dense.reshape(shape)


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
    return sk.gather_nd(st, points, mode="drop"), expected


def reduce_at_random(rng, st, name, **options):
    """Return a reduction's result, and the arguments that NumPy needs for the same."""
    several = tuple(rng.permutation(st.ndim)[: rng.integers(st.ndim + 1)].tolist())
    axis = pick(rng, [None, several, any_axis(rng, st.ndim) if st.ndim else ()])
    arguments = {"axis": axis, "keepdims": bool(rng.integers(2))}
    sparse = bool(rng.integers(2))
    result = getattr(st, name)(**arguments, **options, sparse=sparse)
    assert isinstance(result, sk.SparseTensor) == sparse
    return canonical(result) if sparse else result, arguments


@operation(NUMBER_DTYPES)
def total(rng, st, dense):
    result, arguments = reduce_at_random(rng, st, "sum")
    return result, widened(dense).sum(**arguments).astype(sum_dtype(st.dtype))


@operation()
def count_nonzero(rng, st, dense):
    result, arguments = reduce_at_random(rng, st, "count_nonzero")
    is_nonzero = np.zeros(dense.size, bool)
    is_nonzero[np.flatnonzero(dense)] = True
    return result, is_nonzero.reshape(st.shape).sum(**arguments)


@operation(NUMBER_DTYPES)
def mean(rng, st, dense):
    explicit = not dense.size or bool(rng.integers(2))
    result, arguments = reduce_at_random(rng, st, "mean", explicit=explicit)
    counts = (stored_cells(st) | (not explicit)).sum(**arguments)
    expected = widened(dense).sum(**arguments) / np.maximum(counts, 1)
    return result, expected.astype(mean_dtype(st.dtype))


@operation(REAL_DTYPES)
def min_or_max(rng, st, dense):
    name, start = pick(rng, [("min", dense.max(initial=0)), ("max", dense.min(initial=0))])
    explicit = not dense.size or bool(rng.integers(2))
    result, arguments = reduce_at_random(rng, st, name, explicit=explicit)
    counted = stored_cells(st) | (not explicit)
    expected = getattr(dense, name)(**arguments, where=counted, initial=start)
    return result, np.where(counted.any(**arguments), expected, np.zeros((), st.dtype))


@operation(NUMBER_DTYPES, SOME_AXIS)
def segments(rng, st, dense):
    axis, size = rng.integers(st.ndim), int(rng.integers(1, 5))
    end = rng.integers(axis, st.ndim) + 1
    mode = pick(rng, ["raise", "drop"])
    ids = rng.integers(-(mode == "drop"), size + (mode == "drop"), st.shape[axis:end])
    members = [widened(dense)[(*[slice(None)] * axis, ids == i)] for i in range(size)]
    if rng.integers(2):
        result = sk.segment_sum(st, ids, size, axis=axis, mode=mode)
        expected = np.stack([m.sum(axis) for m in members], axis).astype(sum_dtype(st.dtype))
    else:
        result = sk.segment_mean(st, ids, size, axis=axis, mode=mode)
        means = [m.sum(axis) / max(m.shape[axis], 1) for m in members]
        expected = np.stack(means, axis).astype(mean_dtype(st.dtype))
    return canonical(result), expected


@operation(NUMBER_DTYPES)
def with_tensor(rng, st, dense):
    other = partner(rng, st, dtype=partner_dtype(rng, st.dtype))
    other = pick(rng, [other, other, st])
    functions = [(operator.add, np.add), (operator.mul, np.multiply)]
    if st.dtype != bool:
        functions.append((operator.sub, np.subtract))
    if st.dtype in REAL_DTYPES and other.dtype in REAL_DTYPES:
        functions += [(sk.maximum, np.maximum), (sk.minimum, np.minimum)]
    function, ufunc = pick(rng, functions)
    return canonical(function(st, other)), ufunc(dense, dense_of(other))


def dense_operand(rng, st, least_rank):
    shape = [pick(rng, [n, n, 1]) for n in st.shape[rng.integers(st.ndim + 1 - least_rank) :]]
    return random_values(rng, shape, partner_dtype(rng, st.dtype))


@operation(SIGNED_DTYPES, SOME_AXIS)
def add_dense(rng, st, dense):
    other, function = dense_operand(rng, st, 1), pick(rng, [operator.add, operator.sub])
    result, expected = pick(
        rng,
        [
            (function(st, other), function(dense, other)),
            (function(other, st), function(other, dense)),
        ],
    )
    assert type(result) is np.ndarray
    return result, expected


@operation(NUMBER_DTYPES)
def multiply_dense(rng, st, dense):
    other = pick(rng, [dense_operand(rng, st, 0), 2, 0.5, np.float32(3)])
    return same_places(st * other if rng.integers(2) else other * st, st), dense * other


@operation(NUMBER_DTYPES)
def divide_dense(rng, st, dense):
    other = dense_operand(rng, st, 0)
    other = pick(rng, [np.where(other == 0, np.ones_like(other), other), 2])
    return same_places(st / other, st), dense / other


def product_of(left, right):
    dtype = np.dtype(sum_dtype(np.result_type(left, right)))
    wide = widened(np.zeros((), dtype)).dtype
    return np.asarray(left.astype(wide) @ right.astype(wide)).astype(dtype)


@operation(NUMBER_DTYPES, MATRIX)
def matmul(rng, st, dense):
    outer, dtype = pick(rng, [(), (0,), (1,), (3,), (9,)]), partner_dtype(rng, st.dtype)
    is_left = rng.integers(2)
    shape = (st.shape[-1], *outer) if is_left else (*outer, st.shape[0])
    tensor = random_tensor(rng, shape, dtype, pick(rng, KINDS))
    array = np.array(dense_of(tensor), order=pick(rng, "CF"))
    other = pick(rng, [tensor, array, array])
    result = st @ other if is_left else other @ st
    expected = product_of(dense, array) if is_left else product_of(array, dense)
    return canonical(result) if other is tensor and expected.ndim else result, expected


@operation(NUMBER_DTYPES, [2])
def sampled_matmul(rng, st, dense):
    inner = pick(rng, [0, 1, 5])
    a = random_values(rng, (st.shape[0], inner), st.dtype)
    b = random_values(rng, (inner, st.shape[1]), partner_dtype(rng, st.dtype))
    expected = product_of(a, b)
    expected[~stored_cells(st)] = 0
    return same_places(sk.sampled_matmul(st, a, b), st), expected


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


def apply(name, rng, st):
    """Check one operation, and return its result if that is a tensor."""
    function, dtypes, ranks = OPERATIONS[name]
    if st.dtype not in dtypes or st.ndim not in ranks:
        return None
    indices, values = st.indices.copy(), st.values.copy()
    try:
        outcome = function(rng, st, dense_of(st))
        if outcome:
            assert_matches(*outcome)
        assert_entries(st, indices, values)  # unchanged, and all that it has learnt is true
    except Exception as error:
        error.add_note(f"in {name} of {st!r}")
        raise
    return outcome[0] if outcome and isinstance(outcome[0], sk.SparseTensor) else None


def random_shape(rng, rank):
    return tuple(rng.choice(6, rank, p=[0.03, 0.17, 0.25, 0.25, 0.15, 0.15]).tolist())


def generator(*words):
    return np.random.default_rng(list(repr(words).encode()))


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation(name):
    rng = generator(name)
    _, dtypes, ranks = OPERATIONS[name]
    for dtype in dtypes:
        for kind in KINDS:
            shape = random_shape(rng, pick(rng, [rank for rank in ranks if rank <= 5]))
            apply(name, rng, random_tensor(rng, shape, dtype, kind))


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_chains(dtype):
    rng = generator(str(dtype))
    for kind in KINDS:
        st = random_tensor(rng, random_shape(rng, rng.integers(1, 6)), dtype, kind)
        for name in rng.choice(list(OPERATIONS), 25):
            result = apply(name, rng, st)
            if result is not None and result.nnz and math.prod(result.shape) < 5000:
                # New values keep the sums exact; what the tensor knows of its order lives on.
                st = result.with_values(random_values(rng, result.nnz, dtype))


@pytest.mark.parametrize(
    ("shape", "dtype", "kind"),
    [
        ((700, 600), "f4", "canonical"),
        ((40, 50, 45), "i4", "repeated"),
        ((3, 150_000), "f8", "repeated"),
    ],
)
def test_tensors_that_span_many_pieces_of_work(shape, dtype, kind):
    rng = generator(shape)
    st = random_tensor(rng, shape, dtype, kind, 140_000)
    for name in OPERATIONS:
        apply(name, rng, sk.SparseTensor(st.indices, st.values, shape))
