"""The number of threads, and a report of the configuration."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np

from sparsekit._core.arguments import as_integer
from sparsekit._core.version import __version__
from sparsekit._kernels import BUILD
from sparsekit._kernels.runtime import pool


def _checked(n: int) -> int:
    n = as_integer(n, "n")
    if not 1 <= n < 2**31:
        raise ValueError(f"n is {n}; expected a number of threads from 1 to 2**31 - 1")
    return n


def _default_num_threads() -> int:
    if own := os.environ.get("SPARSEKIT_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"SPARSEKIT_NUM_THREADS is {own!r}; expected a positive integer")
        return int(own)
    # OpenMP's variable may list nesting levels, and is not ours to reject.
    shared = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if shared.isdecimal() and int(shared) >= 1:
        return int(shared)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_num_threads(n: int) -> None:
    """Set the most threads that one call may use, for the whole process.

    The default is ``SPARSEKIT_NUM_THREADS``, else ``OMP_NUM_THREADS``, else the number of CPUs
    that the process may use. Results are the same, bit for bit, at any setting.

    Parameters
    ----------
    n : int
        At least 1. The calling thread counts as one.

    Examples
    --------
    >>> before = sk.get_num_threads()
    >>> sk.set_num_threads(1)
    >>> sk.get_num_threads()
    1
    >>> sk.set_num_threads(before)
    """
    pool.Limit.n_threads = _checked(n)


def get_num_threads() -> int:
    """Return the most threads that a call from this thread may use.

    Examples
    --------
    >>> sk.get_num_threads() >= 1
    True
    """
    return pool.limit.n_threads


@contextlib.contextmanager
def num_threads(n: int) -> Iterator[None]:
    """Limit the threads of calls made in a ``with`` block, for the calling thread alone.

    Parameters
    ----------
    n : int
        At least 1. Within the block it overrides `set_num_threads`.

    Examples
    --------
    >>> with sk.num_threads(1):
    ...     sk.get_num_threads()
    1
    """
    overrides = vars(pool.limit)
    outer = dict(overrides)
    overrides["n_threads"] = _checked(n)
    try:
        yield
    finally:
        overrides.clear()
        overrides.update(outer)


def show_config() -> None:
    """Print the version, the CPU build in use and the number of threads.

    Setting ``SPARSEKIT_CPU=baseline`` before the import forces the portable build.

    Examples
    --------
    >>> sk.show_config()  # doctest: +ELLIPSIS
    sparsekit ...
    NumPy ...
    CPU build: ...
    Threads: ...
    """
    print(f"sparsekit {__version__}\nNumPy {np.__version__}")
    print(f"CPU build: {BUILD}\nThreads: {get_num_threads()}")


set_num_threads(_default_num_threads())
