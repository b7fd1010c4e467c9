"""The thread controls, and concurrent callers."""

import asyncio
import importlib.util
import math
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isolation import needs_glibc, needs_plain_build, output_of, run_python
from workloads import CALLS, Inputs, bits

import sparsekit as sk
from sparsekit._kernels.runtime import pool, resources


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


def test_overlapping_asyncio_tasks_each_have_their_own_limit():
    default = sk.get_num_threads()

    async def limited(n, n_turns):
        with sk.num_threads(n):
            for _ in range(n_turns):
                await asyncio.sleep(0)
            inside = sk.get_num_threads()
        return inside, sk.get_num_threads()

    async def overlap():
        return await asyncio.gather(limited(default + 1, 1), limited(default + 2, 3))

    assert asyncio.run(overlap()) == [(default + 1, default), (default + 2, default)]
    assert sk.get_num_threads() == default


@pytest.mark.parametrize("n", [1, 2])
def test_the_kernels_obey_the_limit(n):
    data, ids = np.ones(500_000), np.arange(500_000) % 4
    with sk.num_threads(n):
        passes = pool.record_passes(lambda: sk.segment_sum(data, ids))
    assert max(n_workers for n_workers, _ in passes) == n


def ask_for_too_many():
    sk._kernels.runtime.pool.exceed_cpus(False)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    sk.set_num_threads(64)
    sk.segment_softmax(np.ones(3_000_000), np.arange(3_000_000) % 4)
    print(sk.get_num_threads(), len(os.listdir("/proc/self/task")) <= 2)


@needs_glibc
def test_no_more_threads_are_started_than_there_are_cpus():
    assert output_of(ask_for_too_many, OPENBLAS_NUM_THREADS="1") == ["64 True"]


V1_QUOTA, V1_PERIOD = "cpu,cpuacct/cpu.cfs_quota_us", "cpu,cpuacct/cpu.cfs_period_us"


@pytest.mark.parametrize(
    ("membership", "files", "n_cpus", "n_bytes"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "4096"}, 1.5, 4096),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, math.inf),
        ("0::/a/b", {"a/cpu.max": "2000 1000", "a/b/cpu.max": "8000 1000"}, 2, math.inf),
        ("0::/a/b", {"a/cpu.max": "max 1000", "c/cpu.max": "1000 1000"}, math.inf, math.inf),
        ("3:cpu,cpuacct:/docker/x", {V1_QUOTA: "300000", V1_PERIOD: "100000"}, 3, math.inf),
        ("3:cpu,cpuacct:/", {V1_QUOTA: "-1", V1_PERIOD: "100000"}, math.inf, math.inf),
        ("4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": "512"}, math.inf, 512),
        ("nonsense", {"cpu.max": "nonsense"}, math.inf, math.inf),
    ],
)
def test_quotas_are_read_from_either_version_of_cgroups(
    tmp_path, membership, files, n_cpus, n_bytes
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert resources.cpu_quota(str(tmp_path)) == n_cpus
    assert resources.memory_quota(str(tmp_path)) == n_bytes


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_the_quota_bounds_the_count_of_cpus(monkeypatch):
    for quota, expected in [(0.2, 1), (2.5, 3), (math.inf, 1000)]:
        monkeypatch.setattr(resources, "cpu_quota", lambda quota=quota: quota)
        assert resources.count_cpus(set(range(1000))) == expected


LOAD_OPENMP = "import ctypes; ctypes.CDLL('libgomp.so.1')"  # as importing PyTorch does
BOUND_BY_OPENMP = """
import os, time
os.sched_setaffinity(0, {given})
{}
{}
import numpy as np
sk._kernels.runtime.pool.exceed_cpus(True)
n_threads, before = sk.get_num_threads(), set(os.listdir("/proc/self/task"))
with sk.num_threads(2):
    sk.segment_sum(np.ones(500_000), np.arange(500_000) % 4)
(worker,) = map(int, set(os.listdir("/proc/self/task")) - before)
deadline = time.monotonic() + 20
while os.sched_getaffinity(worker) != {given} and time.monotonic() < deadline:
    time.sleep(0.01)
print(len(os.sched_getaffinity(0)), n_threads, os.sched_getaffinity(worker) == {given})
"""


@needs_glibc
@needs_plain_build
@pytest.mark.parametrize(("step", "n_cpus"), [(1, 2), (-1, 2), (1, 1)])
def test_workers_have_all_of_the_process_s_cpus_when_openmp_binds_the_main_thread(step, n_cpus):
    if resources.count_cpus(set()) < 2 or run_python(LOAD_OPENMP).returncode:
        pytest.skip("needs two CPUs and GCC's OpenMP")
    given = set(sorted(os.sched_getaffinity(0))[:n_cpus])
    imports = [LOAD_OPENMP, "import sparsekit as sk"][::step]
    process = run_python(BOUND_BY_OPENMP.format(*imports, given=given), OMP_PROC_BIND="true")
    assert process.stdout == f"1 {n_cpus} True\n", process.stderr


@pytest.mark.skipif(not importlib.util.find_spec("threadpoolctl"), reason="needs threadpoolctl")
@pytest.mark.parametrize("imports", ["threadpoolctl, sparsekit", "sparsekit, threadpoolctl"])
def test_threadpoolctl_sets_and_restores_the_limit(imports):
    process = run_python(
        f"import {imports}\n"
        "with threadpoolctl.threadpool_limits(1): print(sparsekit.get_num_threads())\n"
        "with threadpoolctl.threadpool_limits(1, 'blas'): print(sparsekit.get_num_threads())\n"
        "pools = threadpoolctl.threadpool_info()\n"
        "print([p['num_threads'] for p in pools if p['user_api'] == 'sparsekit'])\n"
        "print(type(threadpoolctl.__spec__.loader).__name__)",
        SPARSEKIT_NUM_THREADS="5",
    )
    assert process.stdout == "1\n5\n[5]\nSourceFileLoader\n", process.stderr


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
