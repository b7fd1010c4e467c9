"""The hardware: what it is, and how much of it to use."""

import os
import platform
from pathlib import Path

_THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "PJRT_NPROC",
    "POLARS_MAX_THREADS",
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


def _cpu_model():
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or "unknown"
