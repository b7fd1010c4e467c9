"""Reductions over axes, and `topk`, against dense NumPy in every storage form."""

import math
import statistics
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tensor_forms import random_form, with_nan
from tensor_helpers import (
    BFLOAT16,
    NUMBER_DTYPES,
    assert_canonical,
    assert_matches,
    assert_valid,
    dense_of,
)

import sparsekit as sk

from_dense = sk.SparseTensor.from_dense
ORDERED = ("min", "max", "argmin", "argmax")
NAMES = ("sum", "prod", "mean", "var", "std", "any", "all", "count_nonzero", *ORDERED)


def result_dtype(name, dtype):
    if dtype == BFLOAT16 and name in ("sum", "prod", "mean", "var", "std"):
        return dtype
    return np.asarray(getattr(np, name)(np.ones(1, dtype))).dtype


def reference(name, dense, axes, keepdims, skipna, **options):
    """Reduce in a wide dtype, with the axes merged into the last."""
    rest = [a for a in range(dense.ndim) if a not in axes]
    shape = [1 if a in axes else n for a, n in enumerate(dense.shape) if keepdims or a in rest]
    lines = dense.transpose(rest + sorted(axes))
    lines = lines.reshape(math.prod(shape), math.prod(dense.shape[a] for a in axes))
    if dense.dtype.kind not in "biu":
        lines = lines.astype(complex if dense.dtype.kind == "c" else float)
    function = getattr(np, f"nan{name}", None) if skipna else getattr(np, name)
    if function is None:
        function, lines = getattr(np, name), np.where(np.isnan(lines), name == "all", lines)
    with warnings.catch_warnings(action="ignore"):
        out = function(lines, axis=1, **options)
        if name in ("var", "std"):
            n_cells = (~np.isnan(lines) | (not skipna)).sum(axis=1)
            out = np.where(n_cells > options["ddof"], out, np.nan)
        return out.astype(result_dtype(name, dense.dtype)).reshape(shape)


@pytest.mark.parametrize("name", NAMES)
def test_against_numpy(name):
    rng = np.random.default_rng(NAMES.index(name))
    dtypes = [dtype for dtype in NUMBER_DTYPES if dtype.kind != "c" or name not in ORDERED]
    for _ in range(300):
        shape = tuple(rng.choice(5, rng.integers(4), p=[0.03, 0.17, 0.3, 0.3, 0.2]).tolist())
        st = with_nan(rng, random_form(rng, shape, dtypes[rng.integers(len(dtypes))]))
        axes = rng.permutation(st.ndim)[: rng.integers(st.ndim + 1)].tolist()
        keepdims, skipna, sparse = (rng.random(3) < 0.4).tolist()
        options = {"ddof": int(rng.integers(3))} if name in ("var", "std") else {}
        options |= {"keepdims": keepdims, "skipna": skipna}
        method, axis = getattr(st, name), None if len(axes) == st.ndim else tuple(axes)
        try:
            expected = reference(name, dense_of(st), axes, **options)
            blank = np.zeros([n if a in axes else 1 for a, n in enumerate(shape)])
            is_refused = sparse and reference(name, blank, axes, **options).any()
        except ValueError:
            is_refused = True
        if is_refused:
            with pytest.raises(ValueError, match=r"does not exist|in every cell"):
                method(axis, sparse=sparse, **options)
            continue
        result = method(axis, sparse=sparse, **options)
        assert_matches(result, expected)
        if sparse:
            assert_canonical(result)


@pytest.mark.parametrize("form", ["compressed", "compressed_last", "repeated"])
@pytest.mark.parametrize("name", ["var", "argmin", "argmax", "all", "prod"])
def test_many_pieces(form, name):
    st = random_form(np.random.default_rng(0), (3000, 12), float, form, 150_000)
    for axis in None, 0, 1:
        assert_allclose(getattr(st, name)(axis), getattr(dense_of(st), name)(axis), 1e-11)


def test_a_variance_far_from_zero_does_not_cancel():
    dense = 1.7e9 + np.random.default_rng(1).normal(0, 1e-3, (500, 3))
    assert_allclose(from_dense(dense).var(0), dense.var(0), 1e-6)
    assert from_dense(np.full(1000, 0.1)).std() == 0
    assert from_dense(2**60 + np.arange(8)).var() == 5.25


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-7), ("f8", 2e-12), ("i8", 2e-12)])
@pytest.mark.parametrize("offset", [0, 1e3, 1e4, 1e5, 1e7, 1e15])
@pytest.mark.parametrize("n_zeros", [0, 1, 100])
def test_variances_stay_accurate_however_full_and_far_from_zero(dtype, tolerance, offset, n_zeros):
    dense = np.random.default_rng(3).normal(offset, 100, (2000, 2)).astype(dtype)
    dense[:n_zeros] = 0
    expected = [statistics.pvariance(map(Fraction, column.tolist())) for column in dense.T]
    for variances in from_dense(dense).var(0), from_dense(dense.T).var(1):
        assert_allclose(variances, np.array(expected, float), tolerance)


def test_a_variance_whose_plain_squares_overflow():
    assert_allclose(from_dense([2e154, 2.1e154, 2.2e154]).var(), 2e306 / 3)


@pytest.mark.parametrize("ndim", [2, 20])
def test_lines_of_more_cells_than_integers_or_floats_can_count(ndim):
    st = sk.SparseTensor([[0] * ndim, [1] * ndim], [3e100, -4e100], (2**62,) * ndim)
    n, terms = 2 ** (62 * ndim), [Fraction(value) for value in st.values]
    variance = sum(term**2 for term in terms) / n - (sum(terms) / n) ** 2
    assert_allclose(st.mean(), float(sum(terms) / n), 1e-14)
    assert_allclose([st.var(), st.std(skipna=True)], [float(variance), math.sqrt(variance)], 1e-14)
    assert (st.prod(), st.all(), st.any(), abs(st).min(skipna=True)) == (0, False, True, 0)
    assert st.argmin(0, sparse=True).values.tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"fewer than 2\*\*63"):
        st.argmax()


def test_dtype():
    st = from_dense(np.int8([[100, 100, 0], [-3, 5, 2]]))
    assert_matches(st.sum(1, dtype="i2"), np.int16([200, 4]))
    assert_matches(st.sum(1, dtype="f4", sparse=True), np.float32([200, 4]))
    assert_matches(st.prod(1, dtype=complex), np.complex128([0, -30]))
    assert_matches(st.mean(0, dtype="f4"), np.float32([48.5, 52.5, 1]))
    assert_matches(st.mean(0, dtype="f4", explicit=True), np.float32([48.5, 52.5, 2]))
    assert from_dense(np.float32([2**24, 1])).sum(dtype=float) == 2**24 + 1
    for call in lambda: st.sum(dtype="i1"), lambda: from_dense([2**62] * 4).sum(dtype="i4"):
        with pytest.raises(OverflowError):
            call()
    with pytest.raises(TypeError, match="cannot hold the mean"):
        st.mean(dtype=int)


def test_skipna_goes_by_cells_and_not_by_entries():
    st = sk.SparseTensor([[0], [0], [1]], [np.nan, 5, 2], (3,))
    assert (st.sum(skipna=True), st.mean(skipna=True)) == (2, 1)
    assert st.mean(skipna=True, explicit=True) == st.min(skipna=True, explicit=True) == 2


def test_topk_against_a_stable_sort():
    rng = np.random.default_rng(2)
    dtypes = [dtype for dtype in NUMBER_DTYPES if dtype.kind != "c"]
    for _ in range(400):
        shape = tuple(rng.integers(1, 7, rng.integers(1, 4)).tolist())
        st = with_nan(rng, random_form(rng, shape, dtypes[rng.integers(len(dtypes))]))
        k, axis, largest = rng.integers(4), rng.integers(-st.ndim, st.ndim), bool(rng.integers(2))
        dense, is_stored, is_kept = dense_of(st), np.zeros(shape, bool), np.zeros(shape, bool)
        is_stored[st.coords] = True
        keys = np.nan_to_num(dense.astype(float) * (-1 if largest else 1), nan=-1e9)
        ranks = np.where(is_stored, keys, np.inf).argsort(axis, kind="stable").argsort(axis)
        result = st.topk(k, axis, largest=largest)
        assert_valid(result)
        is_kept[result.coords] = True
        assert_array_equal(is_kept, is_stored & (ranks < k))
        assert_matches(result, np.where(is_kept, dense, np.zeros_like(dense)))


def test_topk_in_a_huge_shape():
    st = sk.SparseTensor([[9, 5, 1], [9, 5, 0], [2, 5, 7]], [1, 4, 2], (10**12,) * 3)
    assert st.topk(1).indices.tolist() == [[2, 5, 7], [9, 5, 0]]


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "no order", lambda st: st.astype(complex).argmax()),
        (TypeError, "no order", lambda st: st.astype(complex).topk(1)),
        (TypeError, "values has dtype", lambda st: st.astype("m8[s]").any()),
        (TypeError, "ddof", lambda st: st.var(ddof="1")),
        (TypeError, "skipna", lambda st: st.sum(skipna="yes")),
        (TypeError, "k is 1.5", lambda st: st.topk(1.5)),
        (ValueError, "k is -1", lambda st: st.topk(-1)),
        (ValueError, "axis 2", lambda st: st.topk(1, 2)),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call(sk.eye(3))
