"""The peak memory of a whole job, as the operating system sees it.

Polars, PyTorch and GraphBLAS allocate where tracemalloc cannot see, and most libraries keep
freed pages for their next call. So each contender is measured in a fresh process.
"""

import ctypes
import gc
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import summary
from .cases import CASES
from .libraries import OURS, Registry
from .runner import recording_failure

_PEAK_RESET = Path("/proc/self/clear_refs")
_REHEARSAL = 0.05  # the scale of a first run, which pays for imports and compilation


def add_peaks(jobs, threads, seed):
    """Add ``peak_bytes`` to our result and the best peer's, for pairs of case and record."""
    if not _PEAK_RESET.exists():
        return
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(threads, spawn, max_tasks_per_child=1) as pool:
        pending = []
        for case, record in jobs:
            results = {OURS: record.get("ours", {}), **record.get("peers", {})}
            for label in OURS, summary.fastest_peer(record):
                result = results.get(label, {})
                if "time" in result and "peak_bytes" not in result:
                    job = case.unscaled_name, case.scale, label, threads, seed
                    pending.append((label, result, pool.submit(_peak_of, *job)))
        for label, result, future in pending:
            with recording_failure({}) as attempt:
                result["peak_bytes"] = future.result()
            if attempt:
                print(f"No peak memory for {label}: {attempt['failed']}")


def _peak_of(name, scale, label, threads, seed):
    """The most that resident memory grows during one call, its result included."""
    warnings.simplefilter("ignore")
    (case,) = [case for case in CASES if case.name == name]
    libraries = Registry(threads)

    def prepare(scale):
        race = case.scaled(scale).build(seed)
        (entry,) = [entry for entry in race.entries if entry.label == label]
        return libraries.get(entry.library).prepare(entry, race.in_place)

    prepare(scale * _REHEARSAL)()
    call = prepare(scale)
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)  # or the call would reuse the pages freed while its inputs were made
    _PEAK_RESET.write_text("5")
    before = _resident_peak()
    _result = call()
    return _resident_peak() - before


def _resident_peak():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
