"""The hardware: what it is, how much of it to use, and how fast its memory streams."""

import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "PJRT_NPROC",
]


def usable_cpus():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def limit_threads(threads):
    """Hold every library to `threads`. Must run before they are imported, NumPy included."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    if hasattr(os, "sched_setaffinity"):  # also binds the pools that no setting reaches
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def describe():
    return {
        "CPU": _cpu_model(),
        "Logical CPUs": os.cpu_count(),
        "System": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
    }


def streaming_bandwidth(threads, size=2**30):
    """Bytes per second through memory: the better of reading, and of copying counted both ways."""
    import numpy as np  # not at the top, for the sake of limit_threads

    def copy(part):
        half = len(part) // 2
        np.copyto(part[:half], part[half : 2 * half])

    parts = np.array_split(np.ones(size // 4, np.int32), threads)
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for job in [np.max, copy] * 20:
            start = time.perf_counter()
            list(pool.map(job, parts))
            times.append(time.perf_counter() - start)
    return size / min(times)


def _cpu_model():
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or "unknown"
