"""Tensors inside NumPy, xarray, Dask and notebooks, and the advice that their errors give."""

import base64
import io
import re

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from tensor_helpers import assert_matches

import sparsekit as sk
from sparsekit import SparseTensor

_rng = np.random.default_rng(0)
DENSE = _rng.integers(-3, 4, (6, 8)) * (_rng.random((6, 8)) < 0.5) * 1.0
ST = SparseTensor.from_dense(DENSE)
LONG = SparseTensor((np.arange(100_000),), 1.0)  # enough entries for threads


def densified(result):
    return result.to_dense() if isinstance(result, SparseTensor) else np.asarray(result)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize(
    "name",
    [
        *["amin", "amax", "any", "all", "count_nonzero"],
        *[
            prefix + name
            for prefix in ("", "nan")
            for name in ("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax")
        ],
    ],
)
def test_numpys_reductions(name, axis):
    dense, function = np.where(DENSE == 3, np.nan, DENSE), getattr(np, name)
    st = SparseTensor.from_dense(dense)
    assert_matches(function(st, axis), function(dense, axis))
    assert_matches(function(st, axis, keepdims=True), function(dense, axis, keepdims=True))


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.sum(a, 0, np.float32, None, True),
        lambda a: np.var(a, 1, ddof=1, dtype=np.float32, out=None),
        lambda a: np.dot(a, DENSE.T),
        lambda a: np.dot(DENSE, a.reshape(2, 8, 3)),
        lambda a: np.dot(a, 2),
        lambda a: np.matmul(DENSE.T, a),
        lambda a: np.tensordot(a, a, ([0], [0])),
        lambda a: np.einsum("ij,j->i", a, DENSE[0]),
        lambda a: np.sqrt(abs(a), dtype=np.float32),
        lambda a: np.where(a)[1],
        lambda a: sum([a, a]),
        lambda a: (+a) ** 2 // 2 % 3 + a**3,
        lambda a: (a.astype(int) << 2 ^ a.astype(int) >> 1) & 6,
        lambda a: (a > 0) | (a < -1),
        lambda a: np.array([np.size(a), np.ndim(a), *np.shape(a)]),
        lambda a: np.zeros((), np.result_type(a, np.complex64)),
    ],
)
def test_numpy_calls(call):
    assert_matches(call(ST), call(DENSE))


def test_arrays_can_be_updated_in_place():
    total = same = np.ones((6, 8))
    total += ST
    total *= ST
    assert total is same
    assert_array_equal(total, (1 + DENSE) * DENSE)


def test_ufuncs_from_elsewhere():
    import scipy.special

    assert_matches(scipy.special.erf(ST), scipy.special.erf(DENSE))
    assert_matches(scipy.special.xlogy(ST, 2.0), scipy.special.xlogy(DENSE, 2.0))


def test_scipy_on_the_left():
    a = scipy.sparse.csr_array(DENSE)
    assert_matches(a + ST, DENSE + DENSE)
    assert_matches(np.multiply(a, ST), DENSE * DENSE)
    left = advice(lambda: a @ ST.T, r"SparseTensor\.from_scipy\(.*\)", a=a)
    assert_matches(left @ ST.T, DENSE @ DENSE.T)


@pytest.mark.parametrize(
    "call", [lambda: np.log1p(-LONG), lambda: LONG * 1e308 + LONG[::-1] * 1e308]
)
def test_floating_point_faults_on_any_thread_follow_errstate(call):
    with pytest.warns(RuntimeWarning, match="encountered in (log1p|add)"):
        call()
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        call()
    with np.errstate(all="ignore"):
        assert np.isinf(call().values).all()


def test_a_negative_integer_power_is_refused_as_in_numpy():
    with pytest.raises(ValueError, match="negative"):
        LONG.astype(int) ** np.r_[np.ones(LONG.nnz - 1, int), -1]


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a.sel(gene=["c", "a"]),
        lambda a: a.sel(gene="b", cell=2),
        lambda a: a.isel(cell=slice(1, None, 2)),
        lambda a: a.isel(cell=[4, 0], gene=[1, 1, 7]),
        lambda a: a.isel(cell=a.cell > 2),
        lambda a: a.isel(cell=a.cell.rename(cell="p") % 2, gene=a.cell.rename(cell="p")),
        lambda a: a.sum("cell"),
        lambda a: a.sum(),
        lambda a: a.astype(int).sum("gene"),
        lambda a: a.mean("gene"),
        lambda a: a.var("gene"),
        lambda a: a.max("cell"),
        lambda a: a.transpose("gene", "cell"),
        lambda a: a + a.T,
        lambda a: np.log1p(abs(2 * a)),
        lambda a: a / (1 + abs(a).sum("gene")),
        lambda a: a[:4] * a[2:],
        lambda a: a.where(a > 0, 0),
        lambda a: a.copy(deep=True).expand_dims("batch"),
    ],
)
def test_inside_a_data_array(call):
    xr = pytest.importorskip("xarray")
    coords = {"cell": np.arange(6), "gene": list("abcdefgh")}
    result, expected = [call(xr.DataArray(data, coords)) for data in (ST, DENSE)]
    assert result.dims == expected.dims
    assert result.ndim < 2 or isinstance(result.data, SparseTensor)
    assert_allclose(densified(result.data), expected.data)
    assert repr(result)
    assert result._repr_html_()


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a,
        lambda a: a[1:5, ::-2],
        lambda a: a[[5, 0, 2]],
        lambda a: a[3],
        lambda a: np.log1p(abs(a.T) * 2),
        lambda a: a + a,
        lambda a: a > 0,
        lambda a: a if a is DENSE else a.rechunk((3, 8)),
        lambda a: a.sum(),
        lambda a: a.sum(axis=0),
        lambda a: a.mean(axis=1),
        lambda a: a.max(axis=1),
        lambda a: np.tensordot(a, a.T, 1),
        lambda a: np.tensordot(a, DENSE.T, 1),
        lambda a: np.concatenate([a, a]),
    ],
)
def test_as_the_blocks_of_a_dask_array(call):
    da = pytest.importorskip("dask.array")
    result = call(da.from_array(ST, chunks=(4, 3))).compute(scheduler="sync")
    assert_allclose(densified(result), call(DENSE))


def test_dask_weighs_a_block_truly():
    sizeof = pytest.importorskip("dask.sizeof").sizeof
    assert LONG.nbytes <= sizeof(LONG) < LONG.nbytes + 200


def test_the_notebook_picture_shows_where_the_entries_lie():
    image = pytest.importorskip("PIL.Image")
    page = ST._repr_html_()
    for fact in ("(6, 8)", "float64", f">{ST.nnz}<", f"{ST.nnz / 48:.3g}", f">{ST.nbytes}<"):
        assert fact in page
    png = base64.b64decode(re.search('base64,([^"]*)', page)[1])
    assert_array_equal(
        np.array(image.open(io.BytesIO(png)).convert("RGBA"))[..., 3] > 0, DENSE != 0
    )


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (5,), (2**62,) * 20])
def test_any_tensor_has_a_small_page_on_which_values_are_text(shape):
    corner = np.array([[n - 1 for n in shape]], np.int64)[: 0 not in shape]
    page = SparseTensor(corner, "<script>", shape)._repr_html_()
    assert "<script>" not in page
    assert ("&lt;script&gt;" in page) == (0 not in shape)
    assert len(page) < 4000


def advice(call, pattern, **names):
    """Run the code that `pattern` finds in the error of `call`."""
    with pytest.raises((TypeError, ValueError)) as caught:
        call()
    return eval(re.search(pattern, str(caught.value))[0], {"np": np, **vars(sk), "sk": sk, **names})


def test_advice_on_dividing_works_for_integers():
    st = SparseTensor.from_dense([0, 2, 4])
    assert_matches(st * advice(lambda: st / st, r"st\.map_values\(.*\)", st=st), [0.0, 1, 1])


def test_advice_on_a_tuple_of_lists_gives_both_meanings():
    indices = ([0, 1], [2, 2])
    columns, rows = [
        advice(lambda: SparseTensor(indices, 1), pattern, indices=indices)
        for pattern in (r"tuple\(.*?\)\)", r"list\(.*?\)")
    ]
    assert SparseTensor(columns, 1).indices.tolist() == [[0, 2], [1, 2]]
    assert SparseTensor(rows, 1).indices.tolist() == [[0, 1], [2, 2]]


def test_advice_on_pydata_arrays_does_not_densify():
    x = pytest.importorskip("sparse").COO(ST.indices.T, ST.values, (10**9, 10**9))
    st = advice(lambda: SparseTensor.from_scipy(x), r"SparseTensor\(.*\)", x=x)
    assert_matches(st[:6, :8], DENSE)


def test_other_advice_runs():
    dense, vector = r"st\.to_dense\(\)", np.array([1, 0])
    assert_array_equal(advice(lambda: np.exp(ST), dense, st=ST), DENSE)
    assert_array_equal(advice(lambda: np.linalg.norm(ST), dense, st=ST), DENSE)
    assert_array_equal(advice(lambda: np.add.reduce(ST), dense, st=ST), DENSE)
    mapped = advice(lambda: ST + 1, r"st\.map_values", st=ST)(lambda values: values + 1)
    assert_array_equal(mapped.values, ST.values + 1)
    assert advice(lambda: 2 in ST, "item in [^`]*", st=ST, item=2)
    assert advice(lambda: bool(ST), r"st\.count_nonzero\(\)", st=ST) == ST.nnz
    assert_matches(ST[advice(lambda: ST[ST], "index != 0", index=ST)], DENSE[DENSE != 0])
    assert_matches(advice(lambda: sk.split(DENSE, 2), r"SparseTensor\.\w+")(DENSE), DENSE)
    rows = advice(lambda: SparseTensor(vector, 1, (2,)), r"indices\[.*\]", indices=vector)
    assert_matches(SparseTensor(rows, 1, (2,)), [1, 1])
    points = (vector,) * 3
    rows = advice(lambda: SparseTensor(points, 1, (2, 2)), r"list\(.*\)", indices=points)
    assert_matches(SparseTensor(rows, 1, (2, 2)), [[0, 0], [3, 0]])
    words = SparseTensor([[0], [0]], ["a", "b"], (1,))
    last = advice(words.coalesce, r"coalesce\('last'\)", coalesce=words.coalesce)
    assert last.values.tolist() == ["b"]
