"""Missing values, weights and fill values among the rarer dtypes."""

import numpy as np
import pytest

import sparsekit as sk

DAYS = np.array(["2024-01-01", "2024-01-05", "2024-01-03"], "M8[D]")


@pytest.mark.parametrize(
    "data",
    [
        np.array([None, "b", np.nan], object),
        np.array([None, "b", None], np.dtypes.StringDType(na_object=None)),
        np.array([np.nan, "b", np.nan], np.dtypes.StringDType(na_object=np.nan)),
        np.array([np.nan, 2, np.nan], np.longdouble),
    ],
)
def test_first_and_last_skip_whatever_is_missing(data):
    for function in sk.segment_first, sk.segment_last:
        assert function(data, [0, 0, 0], skipna=True).tolist() == [data[1]]


def test_the_missing_values_of_pandas():
    pd = pytest.importorskip("pandas")
    words = pd.Series([None, "b", "c", "b"], dtype="string")
    assert sk.segment_first(words, [0] * 4, skipna=True).tolist() == ["b"]
    assert sk.segment_nunique(words, [0] * 4).tolist() == [3]
    assert sk.segment_nunique(words, [0] * 4, skipna=True).tolist() == [2]
    assert np.isnat(sk.segment_min(DAYS, [0, 0, 0], 2, fill_value=pd.NaT)[1])
    assert sk.segment_min(DAYS, [0, 0, 0], 2, fill_value=pd.Timestamp(DAYS[1]))[1] == DAYS[1]


def test_distinct_strings_are_counted_in_each_column():
    words = np.array([["a", "x"], ["b", "x"], ["a", "y"]])
    assert sk.segment_nunique(words, [0, 0, 1], 3).tolist() == [[2, 1], [1, 1], [0, 0]]
    stats = sk.segment_stats(words[:, 0], [0, 0, 0], stats=["nunique", "last"])
    assert [stat.tolist() for stat in stats.values()] == [[2], ["a"]]


def test_a_dropped_date_has_no_running_maximum():
    result = sk.segment_cummax(DAYS, [0, -1, 0], mode="drop")
    np.testing.assert_array_equal(result, [DAYS[0], np.datetime64("NaT"), DAYS[2]])


def test_dates_take_no_weights():
    with pytest.raises(TypeError, match="weights is given, and data has dtype datetime64"):
        sk.segment_mean(DAYS, [0, 0, 0], weights=[1, 2, 3])


@pytest.mark.parametrize("skipna", [False, True])
def test_a_weighted_term_that_wraps_does_not_seem_to_fit(skipna):
    with pytest.raises(OverflowError, match="int8"):
        sk.segment_sum([2**62, 0], [0, 0], weights=[4, 1], dtype="i1", skipna=skipna)


@pytest.mark.parametrize("function", [sk.segment_sum, sk.segment_mean])
@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c8"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_weights_of_sparse_data_act_as_those_of_dense_data(function, dtype, axis, rng):
    dense = (rng.integers(0, 100, (4, 4, 4)) * (rng.random((4, 4, 4)) < 0.5)).astype(dtype)
    options = {"axis": axis, "weights": np.array([3, 100, 0, 7], "i1")}
    result = function(sk.SparseTensor.from_dense(dense), [0, 0, 2, 0], **options).to_dense()
    np.testing.assert_allclose(result, function(dense, [0, 0, 2, 0], **options), 1e-6, strict=True)


def test_a_tensor_is_scaled_after_its_repeats_have_cancelled():
    st = sk.SparseTensor([[0], [0]], np.float32([2**24 - 1, 2 - 2**24]), (1,))
    assert (st / 3).values.tolist() == [np.float32(1 / 3)]
    assert (-st).nnz == 1


@pytest.mark.parametrize("row_shape", [(), (2,)])
@pytest.mark.parametrize("has_rare_segment", [False, True])
def test_first_and_last_of_long_inputs(row_shape, has_rare_segment, rng):
    data, ids = rng.random((50_000, *row_shape)), rng.integers(-1, 20, 50_000)
    data[rng.random(data.shape) < 0.2] = np.nan
    if has_rare_segment:
        ids[ids == 7], ids[25_000], data[25_000] = 8, 7, 0.5
    columns = data.reshape(len(data), -1).T
    for function, at in (sk.segment_first, 0), (sk.segment_last, -1):
        present = [[c[(ids == s) & ~np.isnan(c)][at] for c in columns] for s in range(20)]
        result = function(data, ids, 20, skipna=True, mode="drop")
        np.testing.assert_array_equal(result.reshape(20, -1), present)
        result = function(data, ids, 20, mode="drop")
        np.testing.assert_array_equal(result, [data[ids == s][at] for s in range(20)])
        with pytest.raises(IndexError, match=r"segment_ids\[30000\] = 20"):
            function(data, np.where(np.arange(50_000) == 30_000, 20, abs(ids)), 20)
