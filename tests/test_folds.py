"""Folds, scans and maps: structure, other libraries' arrays, and the ufunc path."""

import collections
import functools
import itertools
import operator
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import sparsekit as sk

SIX = np.arange(1, 7)
Point = collections.namedtuple("Point", "x y")


def add_then_double(total, x):
    return (total + x) * 2


@pytest.mark.parametrize("elems", [SIX, SIX.tolist(), range(1, 7)])
def test_known_answers(elems):
    assert sk.foldl(add_then_double, elems) == 208
    assert sk.foldl(add_then_double, elems, 10) == 880
    assert sk.foldr(add_then_double, elems) == 450
    assert sk.foldr(add_then_double, elems, 10) == 1282
    assert sk.scan(add_then_double, elems).tolist() == [1, 6, 18, 44, 98, 208]
    assert sk.scan(operator.sub, elems, 0, reverse=True).tolist() == [-21, -20, -18, -15, -11, -6]


@pytest.mark.parametrize("add", [np.add, operator.add])
def test_initializer_of_another_shape_and_list_of_arrays(add):
    assert sk.foldl(add, SIX, np.array([1, -1])).tolist() == [22, 20]
    assert sk.foldl(add, [np.array([1, 2]), np.array([10, 20])]).tolist() == [11, 22]


def test_tuple_of_an_array_and_a_list():
    elems = (np.array([[1, 1, 1], [2, 3, 4]]), [-1, 1])
    assert sk.foldl(lambda a, x: a + x[0] * x[1], elems, np.zeros(3)).tolist() == [1, 2, 3]


def test_outputs_are_promoted_and_never_truncated():
    assert sk.map_fn(lambda x: x / 2, np.arange(3)).tolist() == [0, 0.5, 1]
    assert sk.scan(operator.truediv, np.array([1, 2, 2])).tolist() == [1, 0.5, 0.25]
    assert sk.map_fn(lambda n: "a" * n, [1, 3]).tolist() == ["a", "aaa"]


def test_nested_structure_reaches_fn_and_is_stacked():
    elems = {"at": Point(np.array([1, 2]), [10, 20]), "more": ({"w": np.eye(2)}, ())}
    out = sk.map_fn(lambda e: (Point(e["at"].y, e["at"].x), {"w": e["more"][0]["w"]}), elems)
    assert (out[0].x.tolist(), out[0].y.tolist()) == ([10, 20], [1, 2])
    assert_array_equal(out[1]["w"], np.eye(2))


def test_dict_outputs_match_by_key():
    out = sk.scan(lambda a, e: {"b": a["b"] + e["b"], "a": e["a"]}, {"a": [1, 2], "b": [10, 20]})
    assert (out["a"].tolist(), out["b"].tolist()) == ([1, 2], [10, 30])


def test_items_of_a_list_are_passed_as_they_are():
    assert sk.foldr(operator.add, [(1,), (2, 3)]) == (2, 3, 1)


@pytest.mark.parametrize("other", [(1,), 1, {0: 1, 1: 2}])
def test_outputs_of_unequal_structure(other):
    for outputs in [(1, 2), other], [other, (1, 2)]:
        with pytest.raises(ValueError, match="output 1 has"):
            sk.map_fn(lambda x: x, outputs)


def test_outputs_of_unequal_shape():
    with pytest.raises(ValueError, match="one shape"):
        sk.map_fn(np.zeros, [1, 2])


@pytest.mark.parametrize("op", [sk.foldl, sk.foldr, sk.scan, sk.map_fn])
@pytest.mark.parametrize(
    ("elems", "error", "message"),
    [
        ({"a": [1], "b": ([1, 2],)}, ValueError, r"elems\['b'\]\[0\] has length 2; expected 1"),
        ((1, 2), TypeError, r"elems\[0\] is of type int"),
        (iter([1]), TypeError, "list_iterator"),
        (np.array(1), ValueError, "at least one axis"),
        ((), ValueError, "at least one array"),
        ([], ValueError, "empty"),
        (np.zeros((0, 2)), ValueError, "empty"),
    ],
)
def test_bad_elems(op, elems, error, message):
    with pytest.raises(error, match=message):
        op(np.add, elems)


def test_fn_must_be_callable_even_if_it_is_never_called():
    with pytest.raises(TypeError, match="fn is of type list"):
        sk.foldl([1], [1])


@pytest.mark.parametrize("elems", [[], np.zeros((0, 2))])
def test_empty_elems_with_an_initializer(elems):
    start = {"sum": np.zeros(3, np.float32), "n": 0}
    assert sk.foldl(np.add, elems, start) is start
    assert sk.foldr(np.add, elems, start) is start
    out = sk.scan(np.add, elems, start)
    assert (out["sum"].shape, out["sum"].dtype, out["n"].shape) == ((0, 3), np.float32, (0,))


def test_elems_are_neither_changed_nor_aliased():
    rows = np.ones((3, 2))
    assert sk.foldl(operator.iadd, rows).tolist() == [3, 3]
    assert (rows == 1).all()
    assert not np.shares_memory(sk.foldl(np.add, rows[:1]), rows)


def test_sparse_rows():
    st = sk.SparseTensor([[2, 1], [0, 0], [2, 1], [0, 2]], [1, 2, 3, 4], (4, 3))
    dense = st.to_dense()
    assert_array_equal(sk.foldr(operator.sub, st).to_dense(), sk.foldr(operator.sub, dense))
    assert_array_equal(sk.scan(operator.add, st).to_dense(), dense.cumsum(0))
    assert_array_equal(sk.map_fn(lambda row: row.sum(), st), dense.sum(1))
    assert sk.foldl(operator.add, st[2]) == 4
    assert sk.scan(operator.add, st[:0], st[0]).shape == (0, 3)


def test_a_sparse_row_costs_no_pass_over_all_entries():
    nnz = 200_000
    st = sk.SparseTensor(
        np.random.default_rng(0).integers(0, 200, (nnz, 2)), np.ones(nnz), (200, 200)
    )

    def transient_bytes(_):
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        return peak - held

    tracemalloc.start()
    try:
        transients = sk.map_fn(transient_bytes, st)
    finally:
        tracemalloc.stop()
    assert transients[1:].max() < nnz // 4  # a scan would make a flag for each entry


def test_scipy_and_masked_outputs_keep_their_kind():
    matrix = scipy.sparse.csr_array(np.eye(3))
    assert_array_equal(sk.scan(operator.add, matrix).toarray(), np.tri(3))
    masked = np.ma.array([[1, 2], [3, 4], [5, 6]], mask=[[0, 0], [0, 1], [0, 0]])
    assert sk.scan(np.add, masked).tolist() == [[1, 2], [4, None], [9, None]]


def test_xarray_labels_survive():
    xr = pytest.importorskip("xarray")
    array = xr.DataArray(SIX.reshape(3, 2), coords={"time": [7, 8, 9], "site": ["a", "b"]})
    assert sk.foldl(np.add, array).sel(site="b") == 12
    xr.testing.assert_identical(sk.scan(np.add, array), array.cumsum("time"))
    xr.testing.assert_identical(sk.map_fn(lambda row: row.max(), array), array.max("site"))
    assert sk.map_fn(lambda n: array * n, [1, 2]).dims == ("element", "time", "site")
    assert sk.scan(np.add, array[:0], array[0]).shape == (0, 2)


def test_pandas_goes_by_position():
    pd = pytest.importorskip("pandas")
    assert sk.foldl(operator.add, pd.Series(["a", "b", "c"], index=[2, 0, 1])) == "abc"
    frame = pd.DataFrame(SIX.reshape(3, 2), index=[2, 0, 1], columns=[1, 0])
    pd.testing.assert_series_equal(sk.foldr(np.add, frame), frame.sum())
    pd.testing.assert_frame_equal(sk.scan(np.add, frame), frame.cumsum())
    pd.testing.assert_frame_equal(sk.map_fn(lambda n: frame * n, [1, 2]).loc[1], frame * 2)


@pytest.mark.parametrize("fold", [sk.foldl, sk.foldr])
def test_pytorch_differentiates_a_fold(fold):
    torch = pytest.importorskip("torch")
    elems, start = torch.arange(1.0, 7, requires_grad=True), torch.tensor(1.0, requires_grad=True)
    fold(operator.mul, elems, start).backward()
    assert start.grad == 720
    assert elems.grad.tolist() == (720 / SIX).tolist()


def test_pytorch_stacks_its_own_outputs():
    torch = pytest.importorskip("torch")
    elems = torch.ones(3, requires_grad=True)
    sk.scan(operator.add, elems).sum().backward()
    assert elems.grad.tolist() == [3, 2, 1]
    assert sk.scan(operator.truediv, torch.tensor([1, 2])).tolist() == [1, 0.5]
    assert isinstance(sk.scan(operator.add, [1.0, torch.tensor(2.0)]), torch.Tensor)


def test_jax_differentiates_folds_and_scans():
    pytest.importorskip("jax")
    # In a process of its own, since JAX makes every later fork warn.
    script = """if True:
        import operator, jax, sparsekit as sk
        elems = jax.numpy.arange(1.0, 7)
        print(jax.grad(lambda start: sk.foldr(operator.mul, elems, start))(1.0))
        print(jax.grad(lambda x: sk.scan(operator.add, x).sum())(elems))
    """
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["720.0", "[6. 5. 4. 3. 2. 1.]"]


def assert_same_bits(actual, expected):
    assert type(actual) is type(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def assert_like_the_loop(fn, elems, initializer=None):
    start = [] if initializer is None else [initializer]
    with np.errstate(all="ignore"):
        for fold, step in (sk.foldl, 1), (sk.foldr, -1):
            states = list(itertools.accumulate([*start, *elems[::step]], fn))[len(start) :]
            assert_same_bits(fold(fn, elems, initializer), states[-1])
            scanned = sk.scan(fn, elems, initializer, reverse=step < 0)
            assert_same_bits(scanned, np.stack(states[::step]))


def near_one(shape, dtype):
    if dtype == "bfloat16":
        dtype = pytest.importorskip("ml_dtypes").bfloat16
    real, imag = np.random.default_rng(0).uniform(0.6, 1.5, (2, *shape))
    values = {"c": real + 0.1j * imag, "i": real * 80, "u": real * 80, "b": real > 0.7}
    return values.get(np.dtype(dtype).kind, real).astype(dtype)


ARITHMETIC = [np.add, np.subtract, np.multiply, np.divide, np.maximum, np.logical_xor, np.less]


@pytest.mark.parametrize("dtype", ["i1", "u8", "f2", "bfloat16", "f4", ">f8", "c8"])
@pytest.mark.parametrize("shape", [(60,), (60, 1), (30, 19), (9, 2, 3), (5, 600), (5, 0), (3,)])
def test_ufuncs_give_the_bits_of_the_loop(dtype, shape):
    elems = near_one(shape, dtype)
    for fn in ARITHMETIC if dtype == "c8" else [*ARITHMETIC, np.arctan2, np.hypot]:
        assert_like_the_loop(fn, elems)
        assert_like_the_loop(fn, np.asfortranarray(elems))


@pytest.mark.parametrize("dtype", ["?", "i1", "f4"])
@pytest.mark.parametrize(
    "initializer", [True, 1, 0.1, 1j, np.float64(0.1), [1, 2], np.ones((3, 1), "f2")]
)
def test_initializers_promote_as_in_the_loop(dtype, initializer):
    assert_like_the_loop(np.add, near_one((40,), dtype), initializer)
    assert_like_the_loop(np.multiply, near_one((40, 2), dtype), initializer)


@pytest.mark.parametrize("shape", [(40_000,), (700, 100)])
def test_the_accumulator_carries_across_blocks(shape):
    assert_like_the_loop(np.add, near_one(shape, "f4"))


@pytest.mark.parametrize("fn", [np.maximum, np.minimum, np.fmax, np.fmin])
@pytest.mark.parametrize("shape", [(70,), (20, 19)])
def test_signed_zeros_and_nan(fn, shape):
    rng = np.random.default_rng(0)
    assert_like_the_loop(fn, rng.choice([0.0, -0.0], shape))
    assert_like_the_loop(fn, rng.choice([1, 2, np.nan], shape))


def test_powers_times_and_objects():
    assert_like_the_loop(np.power, near_one((50,), "f4"))
    assert_like_the_loop(np.add, SIX.astype("m8[s]"))
    assert_like_the_loop(np.add, SIX.astype("m8[s]"), np.datetime64("2020-01-01"))
    assert_like_the_loop(np.add, SIX.astype(object))


@pytest.mark.parametrize("fn", [np.exp, np.arcsinh, np.square, np.absolute, np.isnan])
@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8", "c8"])
def test_mapped_ufuncs_give_the_bits_of_the_loop(fn, dtype):
    rows = near_one((20, 19), dtype)
    for elems in rows, rows.T, rows[::-1], rows[:, ::-1], rows[:, ::2], rows[::-1, 0], rows.T[::-1]:
        with np.errstate(over="ignore"):
            assert_same_bits(sk.map_fn(fn, elems), np.stack([fn(row) for row in elems]))


def test_a_mapped_ufunc_with_two_outputs():
    assert_array_equal(sk.map_fn(np.modf, np.array([1.5, 2.25])), ([0.5, 0.25], [1, 2]))


@pytest.mark.parametrize(
    "op",
    [
        functools.partial(sk.foldl, np.add),
        functools.partial(sk.foldr, np.maximum),
        functools.partial(sk.scan, np.subtract),
    ],
)
def test_a_ufunc_takes_few_single_steps(op, monkeypatch):
    taken = []

    def counted(tree, positions):
        for position in positions:
            taken.append(position)
            yield tree[position]

    monkeypatch.setattr("sparsekit._functional.structure.elements", counted)
    op(np.ones(10_000, np.float32))
    assert 0 < len(taken) < 10


def test_a_ufunc_fold_takes_bounded_memory():
    ones = np.broadcast_to(np.int8(1), 4_000_000)
    tracemalloc.start()
    try:
        total = sk.foldl(np.add, ones, np.float64(0))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert total == len(ones)
    assert peak < 2**20
