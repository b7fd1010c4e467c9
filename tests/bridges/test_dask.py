"""The Dask bridge, against the results in memory."""

import importlib
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from extremes import assert_right, each_extreme
from isolation import output_of
from numpy.testing import assert_allclose, assert_array_equal

import sparsekit as sk
from sparsekit._engine.partials import Partials

dask = pytest.importorskip("dask", reason="the Dask bridge needs dask")
da = pytest.importorskip("dask.array")
skd = importlib.import_module("sparsekit.dask")

NAMES = sorted(set(skd.__all__) - {"scatter_nd", "segment_count", "segment_stats"})
ORDERED = [f"segment_{name}" for name in ("min", "max", "argmin", "argmax")]
every_reduction = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(autouse=True)
def deep_trees_in_this_thread():
    with dask.config.set(scheduler="synchronous", split_every=2):
        yield


def check(name, *arguments, **options):
    """Compare a lazy call with the same call in memory, and return its result."""
    eager, eager_options = dask.compute(arguments, options)
    expected = getattr(sk, name)(*eager, **eager_options)
    lazy = getattr(skd, name)(*arguments, **options)
    out = lazy.compute()
    assert (lazy.shape, lazy.dtype) == (out.shape, out.dtype) == (expected.shape, expected.dtype)
    if isinstance(expected, sk.SparseTensor):
        out, expected = out.to_dense(), expected.to_dense()
    if out.dtype.kind in "biumMUTO":
        assert_array_equal(out, expected)
    else:
        tolerance = {2: 1e-2, 4: 1e-5, 8: 1e-12}[out.real.itemsize]
        assert_allclose(out.astype(complex), expected.astype(complex), tolerance, tolerance)
    return out


def values(shape, dtype="f8"):
    if dtype == "bfloat16":
        dtype = pytest.importorskip("ml_dtypes").bfloat16
    real, imag = np.random.default_rng(0).uniform(0, 4, (2, *shape))
    return {"c8": real + 1j * imag, "?": real > 1}.get(dtype, real).astype(dtype)


def ids(shape, high, low=0):
    return np.random.default_rng(1).integers(low, high, shape)


def singly(items, dtype=None):
    return da.from_array(np.array(items, dtype), chunks=1)


@every_reduction
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "bfloat16", "f4", ">f8", "c8"])
def test_dtypes_with_empty_and_unequal_chunks(name, dtype):
    data = da.from_array(values((20, 3), dtype), ((9, 0, 2, 9), 2))
    segment_ids = da.from_array(ids(20, 4), ((0, 5, 15),))
    if dtype == "c8" and name in (*ORDERED, "segment_logsumexp"):
        with pytest.raises(TypeError, match="no order"):
            getattr(skd, name)(data, segment_ids, 5)
    else:
        check(name, data, segment_ids, 5)


@every_reduction
@pytest.mark.parametrize(("axis", "ids_shape"), [(1, (5,)), (-1, (6,)), (0, (4, 5)), (1, (5, 6))])
def test_axes_dropped_ids_and_fill_value(name, axis, ids_shape):
    data = da.from_array(values((4, 5, 6)), 3)
    check(name, data, 2 * ids(ids_shape, 4, -1), 5, axis=axis, mode="drop", fill_value=1)


@every_reduction
def test_nan_and_infinities(name):
    inf, nan = np.inf, np.nan
    data = [nan, 1, 1, nan, -inf, -inf, -inf, 1000, inf, 1, inf, -inf]
    check(name, singly(data), np.arange(12) // 2, 7)


@every_reduction
def test_nothing_to_reduce(name):
    check(name, da.ones((0, 2)), [], 3)
    check(name, da.ones((0, 4), chunks=2), da.zeros((0, 4), dtype=int), 2)
    check(name, da.ones((3, 0), chunks=2), [0, 1, 0], 2)
    check(name, da.ones(3, chunks=2), [0, 1, 0], 0, mode="drop")


@every_reduction
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_skipna(name, dtype):
    data = values((12, 3), dtype)
    data[ids((12, 3), 2) == 0] = data[:4, 0] = np.nan
    if dtype == "f4" or name not in (*ORDERED, "segment_logsumexp"):
        check(name, da.from_array(data, (5, 2)), np.arange(12) // 2 % 5, 6, skipna=True)


@pytest.mark.parametrize("name", ["segment_sum", "segment_mean"])
@pytest.mark.parametrize("dtype", ["i8", "f4", "c8"])
@pytest.mark.parametrize("shape", [(7,), (3, 7)])
def test_weights(name, dtype, shape):
    data, segment_ids = da.from_array(values((3, 7), dtype), 2), np.arange(7) % 3
    check(name, data, segment_ids, 4, axis=1, weights=da.from_array(values(shape), 3), skipna=True)
    check(name, data, segment_ids, 4, axis=1, weights=ids(shape, 2))


def test_absent_items_lose_their_weight():
    data, weights = singly([1, np.nan, 4, 7]), singly([1, 5, 2, 0])
    out = check("segment_mean", data, [0, 0, 0, 1], 2, weights=weights, skipna=True)
    assert_array_equal(out, [3, np.nan])


@pytest.mark.parametrize("skipna", [False, True])
@pytest.mark.parametrize("name", [*ORDERED, "segment_first", "segment_last", "segment_mean"])
def test_dates_are_exact(name, skipna):
    dates = (1_700_000_000_000_000_000 + ids(12, 99)).astype("M8[ns]")
    dates[[0, 7]] = "NaT"
    check(name, da.from_array(dates, 5), np.arange(12) % 3, 4, skipna=skipna)
    check("segment_sum", da.from_array(dates - dates[1], 5), np.arange(12) % 3, 4, skipna=skipna)


@pytest.mark.parametrize("name", ["first", "last", "argmin", "argmax"])
def test_positions_count_through_the_whole_array(name):
    """Chunks of 2-D ids interleave, so the order of the merges cannot settle ties."""
    data = ids((6, 7, 2), 3) if name.startswith("arg") else values((6, 7, 2))
    segment_ids = np.random.default_rng(2).integers(-1, 9, (6, 7))
    for size in 9, 10**4:
        check(f"segment_{name}", da.from_array(data, (4, 2, 1)), segment_ids, size, mode="drop")


@pytest.mark.parametrize("name", ["segment_first", "segment_last"])
@pytest.mark.parametrize("dtype", ["U3", "O"])
def test_first_and_last_of_any_dtype(name, dtype):
    check(name, da.from_array(np.array(["a", "bcd", "e", "f", "g"], dtype), 2), [1, 0, 1, 0, 1], 3)


def test_statistics_share_one_pass():
    data, reads = values((12, 2)), []
    data[3, 1] = np.nan

    def read(block):
        reads.append(block)
        return block

    stats = ["count", *[name.removeprefix("segment_") for name in NAMES]]
    options = {"stats": stats, "skipna": True, "ddof": 1}
    lazy = da.from_array(data, (4, 2)).map_blocks(read, meta=data)
    (out,) = dask.compute(skd.segment_stats(lazy, ids(12, 3), 4, **options))
    assert (list(out), len(reads)) == (stats, 3)
    for name, expected in sk.segment_stats(data, ids(12, 3), 4, **options).items():
        assert_allclose(out[name], expected, 1e-12, strict=True)


def sparse_blocks(dense, chunks, make):
    return da.from_array(dense, chunks).map_blocks(make, meta=make(dense[(slice(0),) * dense.ndim]))


def with_repeats(dense):
    st = sk.SparseTensor.from_dense(dense)
    return sk.SparseTensor(np.tile(st.indices, (2, 1)), np.tile(st.values / 2, 2), st.shape)


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max", "var", "std", "any"])
@pytest.mark.parametrize(
    ("make", "shape", "axis", "ids_shape"),
    [
        (scipy.sparse.csr_array, (14, 5), 0, (14,)),
        (scipy.sparse.csr_matrix, (5, 14), 1, (14,)),
        (with_repeats, (4, 5, 6), 1, (5, 6)),
    ],
)
def test_sparse_blocks(name, make, shape, axis, ids_shape):
    dense = (values(shape) - 1) * (ids(shape, 2) > 0)
    dense.flat[dense.argmax()] = np.nan
    segment_ids = np.random.default_rng(2).integers(-1, 5, ids_shape)
    for skipna, size in (False, 4), (True, 40):
        options = {"axis": axis, "mode": "drop", "fill_value": 0, "skipna": skipna}
        function = f"segment_{name}"
        lazy = getattr(skd, function)(sparse_blocks(dense, 4, make), segment_ids, size, **options)
        expected = getattr(sk, function)(dense, segment_ids, size, **options)
        assert_allclose(lazy.compute().to_dense(), expected, 1e-12, 1e-15, strict=True)


def test_sparse_data_costs_by_its_entries():
    st = sk.SparseTensor([[0, 5], [1, 10**11], [3, 5]], [1.0, 2, 4], (4, 10**12))
    out = skd.segment_stats(st, singly([7, 7, 0, 7]), 10**12, stats=["sum", "mean"])
    sums, means = dask.compute(*out.values())
    assert sums.indices.tolist() == means.indices.tolist() == [[7, 5], [7, 10**11]]
    assert (sums.values.tolist(), means.values.tolist()) == ([5, 2], [5 / 3, 2 / 3])


def test_a_sparse_result_that_would_be_full_needs_a_fill_value():
    data = sparse_blocks(np.array([[1.0, 0], [3, 0], [5, 0]]), 2, scipy.sparse.csr_array)
    with pytest.raises(ValueError, match="fill_value=0"):
        skd.segment_var(data, [0, 0, 1], 2, ddof=1).compute()
    out = skd.segment_var(data, [0, 0, 1], 2, ddof=1, fill_value=0).compute()
    assert out.to_dense().tolist() == [[2, 0], [0, 0]]
    with pytest.raises(TypeError, match="sparse"):
        skd.segment_argmax(data, [0, 0, 1], 2)


def test_a_mapped_file_is_not_copied(tmp_path):
    mapped = np.memmap(tmp_path / "rows", "i8", "w+", shape=(10**6, 2))
    mapped[-1] = 1
    tracemalloc.start()
    try:
        lazy = [
            skd.segment_sum(mapped, da.zeros(10**6, dtype=int, chunks=10**5), 1),
            skd.segment_sum(da.ones(10**6, chunks=10**5), mapped[:, 0], 2, weights=mapped[:, 1]),
            skd.scatter_nd(mapped, np.broadcast_to(1, 10**6), (2, 2)),
        ]
        assert tracemalloc.get_traced_memory()[1] < mapped.nbytes / 4
    finally:
        tracemalloc.stop()
    results = [out.tolist() for out in dask.compute(*lazy)]
    assert results == [[[1, 1]], [0, 1], [[10**6 - 1, 0], [0, 1]]]


def test_with_the_query_planner():
    def scenario():
        import dask.array as da

        import sparsekit.dask as skd

        data = da.from_array(np.arange(6.0).reshape(2, 3), 2)
        points = da.from_array(np.array([[0], [1], [0]]), 2)
        for lazy in [
            skd.segment_sum(data, points[:, 0], 2, axis=1, weights=[1, 1, 2]),
            skd.segment_count(points, 2),
            skd.scatter_nd(points, 1, (2, 2)),
            skd.scatter_nd(points[:, :0], data[:1, :2], (2,)),
        ]:
            print(lazy.compute().tolist())

    lines = output_of(scenario, DASK_ARRAY__QUERY_PLANNING="True")
    assert lines == ["[[4.0, 1.0], [13.0, 4.0]]", "[2, 1]", "[[2, 2], [1, 1]]", "[0.0, 3.0]"]


def test_kinds_of_arguments():
    data, segment_ids = values((9, 2)), ids(9, 4, -1)
    segments = sk.Segments(segment_ids, 3, mode="drop")
    check("segment_mean", da.from_array(data, 4), segments, 3)
    check("segment_mean", data, da.from_array(segment_ids, 4), 3, mode="drop")
    check("segment_mean", data.tolist(), segment_ids.tolist(), 3, mode="drop")
    check("segment_count", segments, 3)
    check("segment_count", da.from_array(ids((4, 5), 9, -1), 2), 7, mode="drop")


@pytest.mark.parametrize("ddof", [1, 2.5, -1])
def test_ddof(ddof):
    check("segment_std", singly([1.0, 2, 4, 8, 3, 7]), [0, 0, 0, 1, 1, 2], 4, ddof=ddof)


def test_variance_does_not_cancel_between_chunks():
    offsets = np.random.default_rng(0).integers(0, 9, 300) / 8
    out = skd.segment_var(da.from_array(1e14 + offsets, 37), np.zeros(300, int), 1)
    assert_allclose(out.compute(), offsets.var(), rtol=1e-12)


@each_extreme
@pytest.mark.parametrize("n_chunks", [1, 2, 7])
def test_extreme_inputs(case, n_chunks):
    data = da.from_array(case.data, -(-len(case.data) // n_chunks))
    weights = {} if case.weights is None else {"weights": case.weights}
    for size in 1, 10**5:  # partial results hold all segments, or only those that occur
        lazy = getattr(skd, f"segment_{case.op}")(data, np.zeros(len(data), int), size, **weights)
        assert_right(lazy.compute()[0], case)


def test_floats_are_rounded_once():
    assert check("segment_sum", singly([2048, 1, 1, 1, 1], "f2"), [0] * 5, 1) == 2052
    assert check("segment_mean", singly([60000] * 3, "f2"), [0] * 3, 1) == 60000
    assert check("scatter_nd", [[0]] * 5, singly([2**24, 1, 1, 1, 1], "f4"), (1,)) == 2**24 + 4
    tenths = da.full(10**6, 0.1, dtype="f4", chunks=10**5)
    assert_allclose(skd.segment_sum(tenths, da.zeros_like(tenths, dtype=int), 1), 1e5, rtol=4e-6)


def test_integers_are_exact_and_only_the_final_result_must_fit():
    assert check("segment_sum", singly([2**53, 1]), [0, 0], 1) == 2**53 + 1
    assert check("segment_sum", singly([2**62] * 2), [0, 0], 1) == -(2**63)
    assert check("segment_mean", singly([2**62] * 4), [0] * 4, 1) == 2.0**62
    assert check("segment_sum", singly([100, 100, -100], "i1"), [0] * 3, 1, dtype="i1") == 100
    assert check("segment_prod", singly([2**62] * 20 + [0]), [0] * 21, 1, dtype="i1") == 0
    assert check("scatter_nd", [[0]] * 3, singly([100, 100, -100], "i1"), (1,)) == 100
    for lazy in [
        skd.segment_sum(singly([-1, 0]), [0, 0], 1, dtype="u1"),
        skd.segment_sum(singly([2**62] * 4), [0] * 4, 1, dtype="i1"),
        skd.segment_prod(singly([2**32, 2**32]), [0, 0], 1, dtype="i4"),
        skd.scatter_nd([[0], [0]], singly([200, 100], "u1"), (1,)),
    ]:
        with pytest.raises(OverflowError, match="does not fit"):
            lazy.compute()


def test_a_bad_index_is_reported_at_its_global_position():
    bad = np.zeros((6, 5, 2), int)
    bad[4, 3, 1] = 7
    lazy_bad = da.from_array(bad, (3, 2, 1))
    for name, arguments in [
        ("segment_sum", (da.ones(60, chunks=11), lazy_bad.ravel(), 7)),
        ("segment_count", (-lazy_bad, 9)),
        ("scatter_nd", (lazy_bad, 1.0, (9, 7))),
        ("scatter_nd", ((lazy_bad[0, :, 0], lazy_bad[..., 1]), 1.0, (9, 7))),
        ("segment_max", (da.ones((6, 5), chunks=2), lazy_bad[..., 1] * 99, 600)),
    ]:
        with pytest.raises(IndexError) as expected:
            getattr(sk, name)(*dask.compute(*arguments))
        lazy = getattr(skd, name)(*arguments)
        with pytest.raises(IndexError) as actual:
            lazy.compute()
        assert str(actual.value) == str(expected.value)


def test_other_faults_are_raised_at_once():
    data, good = da.ones(4, chunks=2), da.zeros(4, dtype=int)
    for error, message, call in [
        (TypeError, "num_segments", lambda: skd.segment_sum(data, good, None)),
        (TypeError, "segment_ids has dtype", lambda: skd.segment_sum(data, data, 1)),
        (ValueError, "segment_ids has shape", lambda: skd.segment_sum(data, good[:3], 1)),
        (ValueError, "mode", lambda: skd.segment_sum(data, good, 1, mode="clip")),
        (ValueError, "fill_value", lambda: skd.segment_max(good, good, 1, fill_value=0.5)),
        (TypeError, "ddof", lambda: skd.segment_var(data, good, 1, ddof="1")),
        (ValueError, "Segments", lambda: skd.segment_sum(data, sk.Segments([0] * 4), 2)),
        (ValueError, "compute_chunk_sizes", lambda: skd.segment_sum(data[data > 0], good, 1)),
        (ValueError, "weights has shape", lambda: skd.segment_sum(data, good, 1, weights=[1])),
        (TypeError, "weights", lambda: skd.segment_max(data, good, 1, weights=data)),
        (ValueError, "'median'", lambda: skd.segment_stats(data, good, 1, stats=["median"])),
        (TypeError, "tuple", lambda: skd.scatter_nd((good, [0] * 4), data, (3, 3))),
        (ValueError, "two axes", lambda: skd.scatter_nd(good, data, (3,))),
        (ValueError, "updates has shape", lambda: skd.scatter_nd(good[:, None], data, (3, 4))),
        (TypeError, "updates has dtype", lambda: skd.scatter_nd(good[:, None], "a", (3,))),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
@pytest.mark.parametrize("batch_shape", [(9,), (4, 3), (0,)])
def test_scatter_nd(depth, batch_shape):
    shape = (3, 4, 2)
    points = ids((*batch_shape, depth), 4, -1)
    updates = values(batch_shape + shape[depth:])
    lazy_points, lazy_updates = da.from_array(points, 2), da.from_array(updates, 3)
    check("scatter_nd", lazy_points, lazy_updates, shape, mode="drop")
    check("scatter_nd", points, lazy_updates[..., :1], shape, mode="drop")
    check("scatter_nd", lazy_points, updates[:1] > 2, shape, mode="drop")
    check("scatter_nd", lazy_points, 1, shape, mode="drop")


def test_scatter_nd_by_columns():
    rows, columns = da.from_array(ids((5, 1), 4, -1), 2), ids(3, 3).astype("u1")
    check(
        "scatter_nd", (rows, columns), da.from_array(values((5, 3, 2)), 2), (3, 3, 2), mode="drop"
    )
    check("scatter_nd", (columns, columns), 1, (3, 3))


def test_scatter_nd_into_no_cells():
    check("scatter_nd", singly([[0, 0]]), 1.0, (0, 3), mode="drop")
    check("scatter_nd", singly([[0, 0]]), 1.0, (3, 0), mode="drop")


def test_results_far_larger_than_memory_can_be_read_in_part():
    with dask.config.set({"array.chunk-size": "8MiB"}):
        grid = skd.scatter_nd(singly([[5, 7], [99_999, 1], [5, 7]]), 1.5, (10**5, 10**5))
        tops = skd.segment_max(singly([1.0, 2.0]), [10**10 - 1, 3], 10**10)
    assert (grid[5, 7].compute(), grid[-1, :2].compute().tolist()) == (3, [0, 1.5])
    assert tops[-2:].compute().tolist() == [-np.inf, 1]


def test_calls_that_differ_only_in_options_share_no_task():
    data, both = singly([1.0, 3.0]), [0, 0]
    results = dask.compute(
        skd.segment_var(data, both, 2, fill_value=5),
        skd.segment_var(data, both, 2, fill_value=6),
        skd.segment_var(data, both, 2, fill_value=6, ddof=1),
    )
    assert_array_equal(results, [[1, 5], [1, 6], [2, 6]])


def test_tasks_are_lazy_and_use_one_thread(monkeypatch):
    limits, start = set(), Partials.start

    def spy(*arguments):
        limits.add(sk.get_num_threads())
        return start(*arguments)

    monkeypatch.setattr(Partials, "start", spy)
    lazy = skd.segment_sum(singly([1, 2]), [0, 0], 1)
    assert not limits
    with sk.num_threads(4):
        assert lazy.compute() == 3
    assert limits == {1}
