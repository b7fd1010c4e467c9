"""The gradient accumulators, used from one thread."""

import numpy as np
import pytest
from observing import peak_bytes
from oracles import assert_matches
from sampling import disguised, ids, values

import sparsekit as sk


def test_a_round_from_start_to_finish():
    accumulator = sk.ConditionalAccumulator(np.float32)
    assert [accumulator.apply_grad(x) for x in (2, 4, 9)] == [True] * 3
    assert (accumulator.num_accumulated(), accumulator.global_step) == (3, 0)
    assert_matches(accumulator.take_grad(2), np.array(5, "f4"))
    assert accumulator.apply_grad(1, local_step=0) is False
    with pytest.raises(TimeoutError):
        accumulator.take_grad(1, timeout=0.1)
    assert (accumulator.num_accumulated(), accumulator.global_step) == (0, 1)


def test_only_earlier_steps_are_stale():
    accumulator = sk.ConditionalAccumulator(float, reduction_type="SUM")
    accumulator.apply_grad(1)
    accumulator.set_global_step(5)
    counted = [accumulator.apply_grad(10, step) for step in (4, 5, 6, None)]
    assert counted == [False, True, True, True]
    assert (accumulator.take_grad(4, timeout=0), accumulator.global_step) == (31, 6)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_dense_rounds(dtype, reduction, rng):
    accumulator = sk.ConditionalAccumulator(dtype, reduction_type=reduction)
    for shape, n in [((), 1), ((3, 4), 97), ((0,), 2), ((1031,), 48)]:
        gradients = values(rng, (n, *shape), float)
        for number in range(n):
            accumulator.apply_grad(disguised(rng, gradients[number, ...].astype(dtype)))
        expected = np.asarray(getattr(gradients, reduction)(0), dtype)
        assert_matches(accumulator.take_grad(1), expected)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("reduction", ["mean", "sum", "row_mean"])
def test_sparse_rounds(dtype, reduction, rng):
    accumulator = sk.SparseConditionalAccumulator(dtype, reduction_type=reduction.title())
    # The last round is large enough for its rows to be merged along the way.
    for row_shape, lengths in [
        ((), [5, 0, 7]),
        ((2, 3), [0]),
        ((0,), [3]),
        ((2000,), [1, 20] * 40),
    ]:
        sums, holders = np.zeros((30, *row_shape)), np.zeros(30)
        for n in lengths:
            rows, numbers = values(rng, (n, *row_shape), dtype), ids(rng, n, 30)
            gradient = sk.IndexedSlices(rows, numbers, sums.shape)
            accumulator.apply_grad(gradient)
            gradient.values[...] = np.nan
            np.add.at(sums, numbers, rows.astype(float))
            holders[numbers] += 1
        used, taken = np.flatnonzero(holders), accumulator.take_grad(len(lengths))
        divisor = {"sum": 1, "mean": len(lengths), "row_mean": holders[used]}[reduction]
        assert taken.dense_shape == sums.shape
        assert_matches(taken.indices, used)
        assert_matches(taken.values, (sums[used].T / divisor).T.astype(dtype))


def test_sparse_memory_follows_the_rows_touched():
    accumulator = sk.SparseConditionalAccumulator("f4")
    gradient = sk.IndexedSlices(np.ones((50, 100), "f4"), np.arange(50) << 40, (2**50, 100))
    assert peak_bytes(lambda: [accumulator.apply_grad(gradient) for _ in range(1000)]) < 4e6
    assert (accumulator.take_grad(1000).values == 1).all()


def test_neither_gradients_nor_results_are_shared():
    accumulator, gradient = sk.ConditionalAccumulator("f8"), np.ones(2)
    accumulator.apply_grad(gradient)
    gradient[:] = 5
    first = accumulator.take_grad(1)
    accumulator.apply_grad(gradient)
    assert (first.tolist(), accumulator.take_grad(1).tolist()) == ([1, 1], [5, 5])


@pytest.mark.parametrize(
    ("fail", "error", "message"),
    [
        (lambda a: a.apply_grad(np.ones((2, 2))), ValueError, "like the others"),
        (lambda a: a.apply_grad(np.ones((1, 3))), ValueError, r"expected \(None, 2\)"),
        (lambda a: a.apply_grad(1.0), ValueError, "grad has shape"),
        (lambda a: a.apply_grad([[1j, 1]]), TypeError, "grad has dtype"),
        (lambda a: a.apply_grad([["a", "b"]]), TypeError, "grad has dtype"),
        (lambda a: a.apply_grad(sk.IndexedSlices([[1, 1]], [0], (1, 2))), TypeError, "grad"),
        (lambda a: a.apply_grad([[1, 1]], 0.5), TypeError, "local_step"),
        (lambda a: a.take_grad(0), ValueError, "num_required is 0"),
        (lambda a: a.take_grad(1, timeout=-1), ValueError, "timeout"),
        (lambda a: a.take_grad(1, timeout="1"), TypeError, "timeout"),
        (lambda a: a.take_grad(2, timeout=0), TimeoutError, "1 of 2"),
        (lambda a: a.set_global_step(1.5), TypeError, "step"),
    ],
)
def test_a_failed_call_loses_nothing(fail, error, message):
    accumulator = sk.ConditionalAccumulator("f8", (None, 2))
    accumulator.apply_grad([[1, 2]])
    with pytest.raises(error, match=message):
        fail(accumulator)
    assert (accumulator.num_accumulated(), accumulator.global_step) == (1, 0)
    assert accumulator.take_grad(1, timeout=np.inf).tolist() == [[1, 2]]


def test_what_is_held_can_be_taken_after_closing():
    accumulator = sk.ConditionalAccumulator("f8")
    accumulator.apply_grad(3)
    accumulator.close()
    with pytest.raises(sk.AccumulatorClosed):
        accumulator.apply_grad(1)
    with pytest.raises(sk.AccumulatorClosed):
        accumulator.take_grad(2)
    assert accumulator.take_grad(1) == 3
    with pytest.raises(sk.AccumulatorClosed):
        accumulator.take_grad(1)


def test_bad_constructions():
    with pytest.raises(TypeError, match="dtype is int32"):
        sk.ConditionalAccumulator("i4")
    with pytest.raises(ValueError, match="reduction_type is 'row_mean'"):
        sk.ConditionalAccumulator("f4", reduction_type="row_mean")
    with pytest.raises(TypeError, match="expected IndexedSlices"):
        sk.SparseConditionalAccumulator("f4").apply_grad(np.ones(2))
