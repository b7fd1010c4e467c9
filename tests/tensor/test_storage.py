"""Compressed axes, memory shared with SciPy, and caches that must change nothing."""

import contextlib
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from tensor_forms import FORMS, random_form
from tensor_helpers import (
    assert_canonical,
    assert_entries,
    assert_identical,
    assert_matches,
    dense_of,
)

import sparsekit as sk
from sparsekit import SparseTensor
from sparsekit._tensor import sorting


def random_matrix(format="csr", shape=(300, 200), density=0.2, index_dtype=np.int32, seed=0):
    matrix = scipy.sparse.random_array(shape, density=density, format=format, rng=seed)
    if format == "coo":
        matrix.coords = tuple(column.astype(index_dtype) for column in matrix.coords)
    else:
        matrix.indices = matrix.indices.astype(index_dtype)
        matrix.indptr = matrix.indptr.astype(index_dtype)
    return matrix


def entry_arrays(matrix):
    return [matrix.data, *(matrix.coords if matrix.format == "coo" else [matrix.indices])]


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_a_round_trip_without_copies_shares_the_entries(format, index_dtype):
    source = random_matrix(format, index_dtype=index_dtype)
    flags = dict(vars(source))
    back = SparseTensor.from_scipy(source, copy=False).to_scipy(format, copy=False)
    assert_array_equal(back.toarray(), source.toarray())
    assert vars(source).keys() == flags.keys()
    for theirs, returned in zip(entry_arrays(source), entry_arrays(back), strict=True):
        assert np.shares_memory(theirs, returned)
        assert theirs.flags.writeable
        assert not returned.flags.writeable
    assert_allclose(back @ np.ones(200), source @ np.ones(200))


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize("position", [0, 5, -1])
def test_a_corrupt_source_is_refused_without_a_copy_too(format, position):
    matrix = random_matrix(format)
    entry_arrays(matrix)[1][position] = -7
    with pytest.raises(IndexError, match=r"matrix\..* = -7"):
        SparseTensor.from_scipy(matrix, copy=False)


ROWS, COLUMNS = np.arange(300) % 3 > 0, np.arange(200) % 3 > 0
STAY_COMPRESSED = {
    "itself": lambda st: st,
    "row mask": lambda st: st[ROWS],
    "row mask in shape": lambda st: st.boolean_mask(ROWS),
    "column mask": lambda st: st[:, COLUMNS],
    "column mask in shape": lambda st: st.boolean_mask(COLUMNS, 1),
    "block": lambda st: st[np.ix_([5, 1, 1], [9, 3, 100, 7])],
    "slices": lambda st: st[10:200:3, 20:],
    "threshold": lambda st: st.boolean_mask(st > 0.5),
    "sum": lambda st: st + st[::-1],
    "product": lambda st: st * st[::-1],
    "scaling": lambda st: np.log1p(st * np.arange(300.0)[:, None] / np.arange(1.0, 201)),
    "transposing": lambda st: st.T.coalesce(),
    "sorting": lambda st: SparseTensor(st.indices[::-1], st.values[::-1], st.shape).coalesce(),
    "from dense": lambda st: SparseTensor.from_dense(st.to_dense()),
    "joining": lambda st: sk.concat([st, st]),
    "reshaping": lambda st: st.reshape(150, 400),
    "pickling": lambda st: pickle.loads(pickle.dumps(st)),
}


@pytest.mark.parametrize("name", STAY_COMPRESSED)
def test_results_take_what_csr_takes(name):
    st = SparseTensor.from_scipy(random_matrix())
    result = STAY_COMPRESSED[name](st)
    repr(result), result.to_dense(), result.to_scipy("csr")
    assert result.nbytes == 12 * result.nnz + 8 * (result.shape[0] + 1)


def test_nbytes_counts_caches():
    st = SparseTensor.from_scipy(random_matrix())
    before = st.nbytes
    assert st.coords[0].nbytes == st.nbytes - before
    assert st.coords[0].nbytes + st.indices.nbytes == st.nbytes - before
    assert 0 < sys.getsizeof(st) - st.nbytes < 200


def test_small_queries_allocate_by_their_answer():
    st = SparseTensor.from_scipy(random_matrix(shape=(20_000, 100)), copy=False)
    rows = np.arange(20) * 7
    queries = [np.s_[5, 7], np.s_[rows, rows // 2], np.s_[::900], np.s_[rows, :50], np.s_[9:10]]
    tracemalloc.start()
    for key in queries:
        st[key]
    sk.gather_nd(st, np.stack([rows, rows // 2], 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < st.nnz // 4


@pytest.mark.parametrize(
    "call",
    [
        lambda matrix, st: sk.split(matrix, 2)[0],
        lambda matrix, st: sk.concat([matrix]),
        lambda matrix, st: sk.stack([matrix]),
        lambda matrix, st: sk.maximum(matrix, matrix),
        lambda matrix, st: np.multiply(matrix, st),
        lambda matrix, st: np.where(st > 0, matrix, 0),
        lambda matrix, st: st.boolean_mask(matrix > 0.5),
    ],
)
def test_results_do_not_alias_a_scipy_operand(call):
    matrix = random_matrix()
    result = call(matrix, SparseTensor.from_scipy(matrix))
    assert type(result) is SparseTensor
    expected = result.to_dense()
    matrix.data[:], matrix.indices[:] = 7, 0
    assert_array_equal(result.to_dense(), expected)


def calls_on(st, other):
    rows, columns = st.shape
    flags, picked = np.arange(columns) % 2 == 0, np.array([3, 0, 3, 1])
    return [
        *[st.to_dense, st.coalesce, st.reorder, st.T.coalesce, st.T.reorder, st.eliminate_zeros],
        *[st.softmax, st.diagonal, st.reset_shape, st._repr_html_, st.max],
        lambda: (st.coalesce(return_inverse=True), st.coalesce("last")),
        lambda: (st + other, other - st, st > other),
        lambda: st * other,
        lambda: st.boolean_mask(other > 0.5),
        lambda: other[st > 0.5],
        lambda: np.where(st > 0.5, st, other),
        lambda: st * np.ones(columns),
        lambda: st * np.ones((rows, 1)),
        lambda: st[:, flags].T.coalesce(),
        lambda: st[np.arange(rows) % 2 == 0] + other[::2],
        lambda: st[5 : rows // 2, ::-3],
        lambda: st[picked],
        lambda: st[:, picked],
        lambda: st[picked, picked],
        lambda: st[3, 4],
        lambda: sk.gather_nd(st, np.stack([picked, picked], 1)),
        lambda: st.reshape(-1, 5, 2).T.coalesce(),
        lambda: st.reset_shape((2**40, 2**40)).reshape(2**50, -1).T.coalesce(),
        lambda: sk.concat([st, other], 1).coalesce(),
        lambda: st.fill_empty_rows(1),
        lambda: st.to_scipy("csc"),
        lambda: st.sum(0),
        lambda: st.sum(1, sparse=True),
        lambda: st.T @ np.ones(rows),
        lambda: st @ np.ones((columns, 3)),
        lambda: st[:50] @ other.T[:, :50],
        lambda: sk.segment_sum(st, np.arange(rows) % 3),
    ]


CHANGES = {
    "reversed": lambda column, limit: column[::-1].copy(),
    "shuffled": lambda column, limit: np.random.default_rng(0).permutation(column),
    "all equal": lambda column, limit: limit - 1,
    "all too large": lambda column, limit: np.iinfo(column.dtype).max,
    "a few too large": lambda column, limit: np.where(np.arange(len(column)) % 999, column, limit),
    "one negative": lambda column, limit: np.r_[np.iinfo(column.dtype).min, column[1:]],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("format", "shape", "index_dtype"),
    [
        ("csr", (20, 20_000), np.int32),
        ("csc", (500, 800), np.int64),
        ("coo", (50_000, 10), np.int32),
    ],
)
def test_changing_shared_arrays_cannot_cause_a_bad_access(format, shape, index_dtype, change):
    """A wild access crashes this test; `make sanitize` also finds those that miss by a byte."""
    matrix = random_matrix("csr", shape, 0.09).asformat(format)
    if format == "csc":
        matrix.indices = matrix.indices.astype(index_dtype)
    other = SparseTensor.from_scipy(random_matrix("csr", shape, 0.05, seed=1))
    st = SparseTensor.from_scipy(matrix, copy=False)
    limits = {"csr": shape[1:], "csc": shape[:1], "coo": shape}[format]
    for column, limit in zip(entry_arrays(matrix)[1:], limits, strict=True):
        column[:] = CHANGES[change](column, limit)
    if format != "coo":
        matrix.indptr[:] = -1
    n_answers = 0
    for call in calls_on(st, other):
        with contextlib.suppress(IndexError, ValueError, RuntimeError, OverflowError):
            call()
            n_answers += 1
    assert n_answers


def bits_of(result):
    if isinstance(result, SparseTensor):
        return result.indices.tobytes(), result.values.tobytes(), result.sum(0).tobytes()
    return result.tobytes()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_a_negative_zero_stays_whatever_is_known(dtype):
    st = SparseTensor([[2], [0]], np.array([-0.0, 1.0], dtype), (3,))
    before = st.to_dense()
    st.coalesce()
    assert before.tobytes() == st.to_dense().tobytes() == np.array([1, 0, -0.0], dtype).tobytes()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "call",
    [
        lambda st: st.to_dense(),
        lambda st: st.T.to_dense(),
        lambda st: st.coalesce(),
        lambda st: (st * 0.1).T,
        lambda st: st[np.arange(30) % 4 > 0].T,
        lambda st: st.T[:, 3:25],
        lambda st: st[:, [3, 1, 1]],
        lambda st: st.reshape(60, 20).T,
        lambda st: sk.concat([st, st], 1).reorder(),
        lambda st: st + st[::-1],
        lambda st: st.sum(1),
    ],
)
def test_no_cache_changes_a_bit(call, form):
    def fresh():
        rng = np.random.default_rng(0)
        st = random_form(rng, (30, 40), np.float32, form, 3000)
        return st.with_values(np.where(st.values, rng.normal(size=st.nnz), -0.0).astype("f4"))

    used = fresh()
    used.is_canonical, used.coalesce(), used.coords, used.take([0]), used.take([0], 1)
    assert bits_of(call(used)) == bits_of(call(fresh()))


def test_columns_are_not_read_as_rows():
    st = SparseTensor([[0, 1], [2, 2]], [1, 2], (3, 3))
    assert_identical(SparseTensor(st.coords, st.values, st.shape), st)
    assert_identical(SparseTensor(((0, 1), (2, 2)), st.values, st.shape), st)


def test_columns_broadcast_and_the_shape_and_values_may_be_implied():
    rows, columns = np.uint8([[0], [2]]), np.int64([1, 3])
    expected = np.zeros((3, 4), int)
    expected[rows, columns] = 5
    assert_matches(SparseTensor((rows, columns), 5), expected)
    assert_matches(SparseTensor((rows, columns), np.full((2, 2), 5)), expected)
    assert_matches(SparseTensor(np.argwhere(expected), 5), expected)
    assert_matches(SparseTensor((2, columns), [5, 5]), expected * [[0], [0], [1]])
    assert SparseTensor(np.nonzero(np.zeros((2, 2))), 1).shape == (0, 0)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_assembly_with_many_nearby_repeats(dtype):
    rng = np.random.default_rng(0)
    nodes = np.arange(20_000)[:, None] // 4 + rng.integers(0, 5, (20_000, 3))
    rows, columns = np.repeat(nodes, 3), np.tile(nodes, 3).ravel()
    values = rng.integers(-3, 4, len(rows))
    merged = SparseTensor((rows, columns), values.astype(dtype)).coalesce()
    expected = scipy.sparse.coo_array((values, (rows, columns))).tocsr().tocoo()
    assert_canonical(merged)
    assert_array_equal(merged.coords, expected.coords)
    assert_array_equal(merged.values, expected.data.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("values", "factor"),
    [
        ([1e308, -1e308], 10.0),
        ([1.0, -0.5], np.inf),
        (np.int8([50, 50]), 2),
        (np.uint8([1, 1]), np.uint8(255)),
        ([2**60 + 1, -(2**60)], 0.5),
        ([True, True], 3.0),
    ],
)
def test_scaling_repeats_gives_what_scaling_their_sum_does(values, factor):
    st = SparseTensor([[0], [0]], values, (1,))
    assert_array_equal((st * factor).to_dense(), dense_of(st) * factor, strict=True)


@pytest.mark.parametrize("low", [0, 1_700_000_000, 2**62])
@pytest.mark.parametrize("width", [300, 2**61])
def test_sorting_coordinates_that_fill_little_of_their_shape(low, width, monkeypatch):
    monkeypatch.setattr(sorting, "_MIN_MEASURED", 0)
    indices = np.random.default_rng(0).integers([low, 0], [low + 50, width], (2000, 2))
    st = SparseTensor(indices, np.arange(2000), (low + 2**20, 2**61)).reorder()
    order = np.lexsort(indices.T[::-1])
    assert_entries(st, indices[order], order)
