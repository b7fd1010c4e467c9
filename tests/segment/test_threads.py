"""The thread controls, concurrent callers and `fork`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import sparsekit as sk

FORK = """
import os, signal
import numpy as np
import sparsekit as sk

sk.set_num_threads(3)
data, ids = np.random.default_rng(0).random(500_000), np.arange(500_000) % 11
before = sk.segment_sum(data, ids)
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(0 if (sk.segment_sum(data, ids) == before).all() else 1)
print(os.waitpid(child, 0)[1], (sk.segment_sum(data, ids) == before).all())
"""


def run_python(code, folder, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    options = {"cwd": folder, "env": inherited | variables, "timeout": 120}
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_a_forked_child_gets_the_same_result(tmp_path):
    process = run_python(FORK, tmp_path)
    assert process.stdout.split() == ["0", "True"], process.stderr


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SPARSEKIT_NUM_THREADS": "5", "OMP_NUM_THREADS": "3"}, "Threads: 5\n"),
        ({"OMP_NUM_THREADS": "3,1", "SPARSEKIT_CPU": "baseline"}, "baseline\nThreads: 3\n"),
        ({"SPARSEKIT_NUM_THREADS": "0"}, "SPARSEKIT_NUM_THREADS is '0'"),
    ],
)
def test_the_environment_sets_the_defaults(variables, expected, tmp_path):
    process = run_python("import sparsekit; sparsekit.show_config()", tmp_path, **variables)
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
