"""The gradient accumulators, shared between threads."""

import concurrent.futures
import signal
import threading
import time

import numpy as np
import pytest

import sparsekit as sk

PATIENCE = 60  # seconds after which a thread counts as hung


def start(function, *arguments):
    """Return the future of a call in a daemon thread, which cannot keep the test run alive."""
    future = concurrent.futures.Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def wait_for_takers(accumulator, n):
    deadline = time.monotonic() + PATIENCE
    while True:
        with accumulator._changed:
            if len(accumulator._takers) == n:
                return
        assert time.monotonic() < deadline
        time.sleep(0.001)


def queue_takers(accumulator, *requirements):
    takers = []
    for required in requirements:
        takers.append(start(accumulator.take_grad, required))
        wait_for_takers(accumulator, len(takers))
    return takers


def test_takers_are_served_in_the_order_they_came():
    accumulator = sk.ConditionalAccumulator("f8", reduction_type="sum")
    takers = queue_takers(accumulator, 3, 1, 2)
    for taker, required in zip(takers, (3, 1, 2), strict=True):
        for _ in range(required):
            with pytest.raises(TimeoutError):  # a newcomer cannot jump the queue
                accumulator.take_grad(1, timeout=0.002)
            accumulator.apply_grad(1)
        assert taker.result(PATIENCE) == required


def test_closing_serves_the_waiting_takers_that_it_can():
    accumulator = sk.ConditionalAccumulator("f8")
    greedy, modest, late = queue_takers(accumulator, 5, 1, 1)
    accumulator.apply_grad(7)
    accumulator.close()
    assert modest.result(PATIENCE) == 7
    for taker in (greedy, late):
        assert isinstance(taker.exception(PATIENCE), sk.AccumulatorClosed)


def test_ctrl_c_interrupts_a_take_and_the_next_taker_moves_up():
    accumulator = sk.ConditionalAccumulator("f8")
    accumulator.apply_grad(3)

    def queue_and_interrupt():
        wait_for_takers(accumulator, 1)
        behind = start(accumulator.take_grad, 1)
        wait_for_takers(accumulator, 2)
        time.sleep(0.05)  # for the main thread to get from releasing the lock to sleeping
        signal.raise_signal(signal.SIGINT)
        return behind.result(PATIENCE)

    # A process started in the background inherits a SIGINT that is ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        other = start(queue_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            accumulator.take_grad(2)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert other.result(PATIENCE) == 3
    assert accumulator.global_step == 1


@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
def test_every_counted_gradient_is_taken_exactly_once(is_sparse):
    n_appliers, n_each = 8, 400
    size = n_appliers * n_each
    kind = sk.SparseConditionalAccumulator if is_sparse else sk.ConditionalAccumulator
    accumulator = kind("f4", (size,), reduction_type="sum")
    counted = np.zeros(size, bool)

    def one_hot(number, length=size):
        slices = sk.IndexedSlices([1.0], [number], (length,))
        return slices if is_sparse else slices.to_dense()

    def apply(numbers):
        for number in numbers:
            if number % 10 == 0:
                with pytest.raises(ValueError, match="grad has shape"):
                    accumulator.apply_grad(one_hot(number, size + 1))
                time.sleep(0.001)  # lets the takers in
            step = [None, accumulator.global_step, accumulator.global_step - 1][number % 3]
            try:
                counted[number] = accumulator.apply_grad(one_hot(number), step)
            except sk.AccumulatorClosed:
                return

    def take(required, timeout):
        taken = []
        while True:
            try:
                result = accumulator.take_grad(required, timeout)
            except TimeoutError:
                continue
            except sk.AccumulatorClosed:
                return taken
            taken.append(result.to_dense() if is_sparse else result)
            assert taken[-1].sum() >= required

    takers = [start(take, *plan) for plan in [(1, None), (7, 0.05), (40, 0.0005)]]
    appliers = [start(apply, range(first, size, n_appliers)) for first in range(n_appliers)]
    appliers[0].result(PATIENCE)
    accumulator.close()  # while others may still be applying
    for applier in appliers:
        applier.result(PATIENCE)
    taken = [result for taker in takers for result in taker.result(PATIENCE)]

    np.testing.assert_array_equal(sum(taken), counted)
    assert counted.sum() >= n_each // 3 and not counted[2::3].any()
    assert (accumulator.global_step, accumulator.num_accumulated()) == (len(taken), 0)
