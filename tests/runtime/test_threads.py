"""The thread controls, and concurrent callers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from isolation import run_python
from workloads import CALLS, Inputs, bits

import sparsekit as sk


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SPARSEKIT_NUM_THREADS": "5", "OMP_NUM_THREADS": "3"}, "Threads: 5\n"),
        ({"OMP_NUM_THREADS": "3,1", "SPARSEKIT_CPU": "baseline"}, "baseline\nThreads: 3\n"),
        ({"SPARSEKIT_NUM_THREADS": "0"}, "SPARSEKIT_NUM_THREADS is '0'"),
    ],
)
def test_the_environment_sets_the_defaults(variables, expected):
    process = run_python("import sparsekit; sparsekit.show_config()", **variables)
    assert expected in process.stdout + process.stderr


def test_a_with_block_limits_its_own_thread_alone():
    default = sk.get_num_threads()
    with sk.num_threads(default + 1), ThreadPoolExecutor(1) as other:
        with pytest.raises(KeyError), sk.num_threads(default + 2):
            raise KeyError
        assert sk.get_num_threads() == default + 1
        assert other.submit(sk.get_num_threads).result() == default
        try:
            sk.set_num_threads(default + 3)
            assert sk.get_num_threads() == default + 1
            assert other.submit(sk.get_num_threads).result() == default + 3
        finally:
            sk.set_num_threads(default)
    assert sk.get_num_threads() == default


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (2**31, ValueError), (2.0, TypeError)])
def test_bad_thread_counts(n, error):
    with pytest.raises(error, match="n is"):
        sk.set_num_threads(n)


def test_many_callers_share_the_pool_and_a_fresh_segments(rng):
    data, ids = rng.random((20_000, 16), "f4"), rng.integers(0, 9000, 20_000)
    expected, shared = sk.segment_sum(data, sk.Segments(ids)).tobytes(), sk.Segments(ids)

    def call(number):
        with sk.num_threads(1 + number % 3):
            return sk.segment_sum(data, shared).tobytes()

    with ThreadPoolExecutor(6) as callers:
        assert set(callers.map(call, range(24))) == {expected}


def test_many_callers_share_inputs_whose_caches_are_still_empty():
    private, shared, n_callers = Inputs(70_000), Inputs(70_000), 4
    together = threading.Barrier(n_callers)

    def call_with_the_others(call):
        with sk.num_threads(1 + together.wait() % 3):
            return bits(call(shared))

    with ThreadPoolExecutor(n_callers) as callers:
        for name, call in CALLS.items():
            results = set(callers.map(call_with_the_others, [call] * n_callers))
            assert results == {bits(call(private))}, name
