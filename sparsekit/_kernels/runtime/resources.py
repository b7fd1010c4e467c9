"""The CPUs and the memory that this process may use, which may be fewer than the machine has."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_OPENMP_LIBRARIES = ("libgomp", "libomp", "libiomp")


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _cgroup_limits(controller: str, *names: str, root: str) -> Iterator[list[int]]:
    """Yield the numbers in the files `names`, for each group around this process that sets any."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        # Version 1 has a folder per controller. A container may see its own group as the top one.
        steps = [f"{root}/sys/fs/cgroup/{controllers}", *filter(None, group.split("/"))]
        for depth in range(1, len(steps) + 1):
            words = " ".join(_read("/".join([*steps[:depth], name])) for name in names).split()
            if words and all(word.isdecimal() for word in words):  # no limit is "max", or -1
                yield [int(word) for word in words]


def cpu_quota(root: str = "") -> float:
    """Return how many CPUs' worth of time the container allows, or infinity."""
    limits = _cgroup_limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us", root=root)
    return min((pair[0] / pair[1] for pair in limits if len(pair) == 2), default=math.inf)


def memory_quota(root: str = "") -> float:
    """Return how many bytes the container allows, or infinity."""
    limits = _cgroup_limits("memory", "memory.max", "memory.limit_in_bytes", root=root)
    return min(map(min, limits), default=math.inf)


def _places(path: str) -> Iterator[int]:
    try:
        openmp = ctypes.CDLL(path)
        for place in range(openmp.omp_get_num_places()):
            cpus = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, cpus)
            yield from cpus
    except (OSError, AttributeError):
        return


def cpus_before_binding() -> set[int]:
    """Return the process's CPUs if OpenMP is set to bind threads, and otherwise none.

    OpenMP then confines the main thread to one place. Its list of places still shows what the
    process was given, so `taskset` and job schedulers are obeyed.
    """
    if sys.platform != "linux" or not any(map(os.environ.get, _BINDING_VARIABLES)):
        return set()
    own = os.sched_getaffinity(0)
    if len(own) == os.cpu_count():
        return own
    loaded = {line.split(maxsplit=5)[-1] for line in _read("/proc/self/maps").splitlines()}
    runtimes = [path for path in loaded if os.path.basename(path).startswith(_OPENMP_LIBRARIES)]
    cpus = own.union(*map(_places, runtimes))
    if os.sched_getaffinity(0) != own:  # LLVM's runtime binds whichever thread first asks it
        os.sched_setaffinity(0, own)
    return cpus


def count_cpus(more: set[int]) -> int:
    """Return how many threads can run at once, on the main thread's CPUs and on `more`."""
    if sys.platform == "linux":
        n_cpus = len(os.sched_getaffinity(os.getpid()) | more)
        return math.ceil(min(n_cpus, cpu_quota()))
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1
