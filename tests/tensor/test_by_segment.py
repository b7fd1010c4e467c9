"""Reductions of a tensor by segment, against NumPy on each segment of the dense array."""

import os
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from tensor_forms import random_form, with_nan
from tensor_helpers import assert_canonical, assert_matches, cells_of, dense_of

import sparsekit as sk
from sparsekit._tensor import by_segment

NAMES = ("sum", "mean", "min", "max", "var", "std", "any")


def reference(name, dense, ids, n_segments, axis, skipna, ddof):
    """Return the result with 0 where a segment has none, and whether one without cells is not 0."""
    rows = dense.reshape(*dense.shape[:axis], ids.size, *dense.shape[axis + ids.ndim :])
    dtype = getattr(np, name)(np.ones(1, dense.dtype)).dtype
    rows = np.moveaxis(rows, axis, 0).astype(complex if dense.dtype.kind == "c" else float)
    out, needs_fill = np.zeros((n_segments, *rows.shape[1:]), dtype), False
    options = {"ddof": ddof} if name in ("var", "std") else {}
    for segment in range(n_segments):
        members = rows[ids.reshape(-1) == segment]
        if len(members) <= options.get("ddof", 0):
            is_bounded = name == "max" and dtype.kind in "bu"  # whose lowest value is 0
            is_zero = is_bounded or name in ("sum", "any") or (name == "mean" and not skipna)
            needs_fill |= not is_zero
            continue
        n_present = (~np.isnan(members) | (not skipna)).sum(axis=0)
        if skipna and name == "any":
            members = np.nan_to_num(members)
        function = getattr(np, f"nan{name}" if skipna and name != "any" else name)
        with warnings.catch_warnings(action="ignore"):
            result = function(members, axis=0, **options)
        result = (
            np.where(n_present > options.get("ddof", -1), result, np.nan) if options else result
        )
        out[segment] = np.where(n_present > 0, result, 0)
    return np.moveaxis(out, 0, axis), needs_fill


@pytest.mark.parametrize("batch", [3, 25, by_segment.BATCH])
@pytest.mark.parametrize("name", NAMES)
def test_against_numpy(name, batch, monkeypatch):
    monkeypatch.setattr(by_segment, "BATCH", batch)
    rng = np.random.default_rng([NAMES.index(name), batch])
    dtypes = ["?", "u1", "i4", "f4", "f8"] + ["c16"] * (name not in ("min", "max"))
    for _ in range(100):
        shape = tuple(
            rng.choice([0, 1, 3, 6, 20], rng.integers(1, 4), p=[0.02, 0.1, 0.38, 0.4, 0.1])
        )
        st = with_nan(rng, random_form(rng, map(int, shape), rng.choice(dtypes)))
        axis, n_segments = int(rng.integers(st.ndim)), int(rng.integers(5))
        covered = shape[axis : axis + rng.choice([1, 1, 1, 2])]
        ids = rng.integers(-1 if not n_segments or rng.random() < 0.3 else 0, n_segments, covered)
        skipna, ddof = bool(rng.integers(2)), int(rng.integers(2))
        expected, needs_fill = reference(name, dense_of(st), ids, n_segments, axis, skipna, ddof)
        options = {"axis": axis, "skipna": skipna, "mode": "drop"}
        options |= {"ddof": ddof} if name in ("var", "std") else {}
        function = getattr(sk, f"segment_{name}")
        result = function(st, ids, n_segments, fill_value=0, **options)
        assert_matches(result, expected)
        assert_canonical(result)
        if needs_fill:
            with pytest.raises(ValueError, match="pass fill_value=0"):
                function(st, ids, n_segments, **options)
        elif not skipna:
            assert_matches(function(st, ids, n_segments, **options), expected)


def test_several_statistics_at_once():
    st, ids = random_form(np.random.default_rng(0), (9, 4), float, "shared_csr"), np.arange(9) % 3
    results = sk.segment_stats(st, ids, stats=("median", *NAMES), ddof=1)
    assert tuple(results) == ("median", *NAMES)
    for name, result in results.items():
        assert_matches(result, reference(name, dense_of(st), ids, 3, 0, False, 1)[0])


@pytest.mark.parametrize("skipna", [False, True])
def test_a_median_as_the_only_statistic(skipna):
    st = sk.SparseTensor.from_dense([[1.0, 0], [2, 0], [9, 4]])
    stats = sk.segment_stats(st, [0, 0, 0], stats=["median"], skipna=skipna)
    assert_matches(stats["median"], [[2.0, 0]])


def test_a_line_of_nothing_but_nan_is_nan_unless_filled():
    st = sk.SparseTensor.from_dense([[np.nan, 2], [np.nan, 0]])
    assert_array_equal(sk.segment_max(st, [0, 0], skipna=True).to_dense(), [[np.nan, 2]])


def test_weights():
    data, weights = sk.SparseTensor.from_dense([[1, 0], [2, 3]]), np.array([10, 100])
    assert_matches(sk.segment_sum(data, [0, 0], weights=weights), [[210, 300]])
    with pytest.raises(ValueError, match=r"weights has shape \(2, 2\); expected \(2,\)"):
        sk.segment_sum(data, [0, 0], weights=np.ones((2, 2)))
    with pytest.raises(ValueError, match="skipna is True for a weighted mean"):
        sk.segment_mean(data, [0, 0], weights=weights, skipna=True)


def test_cost_follows_the_entries():
    st = sk.SparseTensor([[0, 10**11], [1, 10**11], [2, 7]], [1, 5, 2], (4, 10**12))
    result = sk.segment_var(st.coalesce(), [10**11, 10**11, 3, 3], fill_value=0)
    assert cells_of(result) == {(3, 7): 1, (10**11, 10**11): 4}


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_no_temporary_is_as_long_as_the_entries(format, monkeypatch):
    monkeypatch.setattr(by_segment, "BATCH", 2**14)
    dense = np.random.default_rng(1).integers(0, 3, (4000, 200)).astype(np.float32)
    st = sk.SparseTensor.from_scipy(scipy.sparse.coo_array(dense).asformat(format), copy=False)
    clusters = np.minimum(np.arange(4000) % 10, 2)
    tracemalloc.start()
    stats = sk.segment_stats(st, clusters, stats=["mean", "var"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * st.nnz
    assert_allclose(stats["var"].to_dense()[2], dense[clusters == 2].var(0, float), 1e-6)


def test_single_cell_statistics_equal_scipys():
    paths = list(Path(os.environ.get("SPARSEKIT_DATA", "unset"), "tenx").glob("matrix.mtx*"))
    if not paths:
        pytest.skip("needs tenx/matrix.mtx in the folder named by SPARSEKIT_DATA")
    counts = scipy.io.mmread(paths[0], spmatrix=False).T.tocsr().astype(float).log1p()
    clusters = np.arange(counts.shape[0]) ** 2 % 5

    def variance(x):
        return x.power(2).mean(axis=0) - x.mean(axis=0) ** 2

    assert_allclose(sk.SparseTensor.from_scipy(counts).var(0), variance(counts), atol=1e-12)
    stats = sk.segment_stats(counts, clusters, stats=["mean", "var"], fill_value=0)
    for cluster in np.unique(clusters):
        cells = counts[clusters == cluster]
        assert_allclose(stats["mean"][cluster].to_dense(), cells.mean(axis=0), atol=1e-12)
        assert_allclose(stats["var"][cluster].to_dense(), variance(cells), atol=1e-12)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "expected 0 or None", lambda st: sk.segment_max(st, [0, 0], fill_value=1)),
        (ValueError, "length of 1, so its var", lambda st: sk.segment_var(st, [0, 1], ddof=1)),
        (TypeError, "no order", lambda st: sk.segment_min(st.astype(complex), [0, 0])),
        (TypeError, "to_dense", lambda st: sk.segment_stats(st, [0, 0], stats=["count"])),
        (IndexError, "segment_ids", lambda st: sk.segment_std(st, [0, 2], 2)),
        (OverflowError, "int8", lambda st: sk.segment_sum(st * 200, [0, 0], dtype="i1")),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call(sk.eye(2, dtype=int))
