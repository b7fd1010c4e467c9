"""The number of threads, and a report of the configuration."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np

from sparsekit._core import threadpools
from sparsekit._core.arguments import as_integer
from sparsekit._core.version import __version__
from sparsekit._kernels import BUILD
from sparsekit._kernels.runtime import pool, resources

_UNBOUND_CPUS = resources.cpus_before_binding()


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
    return resources.count_cpus(_UNBOUND_CPUS)


def set_num_threads(n: int) -> None:
    """Set the most threads that one call may use, for the whole process.

    The default is ``SPARSEKIT_NUM_THREADS``, else ``OMP_NUM_THREADS``, else the number of CPUs
    that the process may use, within its container's quota. No call uses more threads than those
    CPUs. Results are the same, bit for bit, at any setting.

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
    pool.set_process_limit(_checked(n))
    pool.set_cpu_count(resources.count_cpus(_UNBOUND_CPUS))  # they may have changed


def get_num_threads() -> int:
    """Return the most threads that a call from this thread or asyncio task may use.

    Examples
    --------
    >>> sk.get_num_threads() >= 1
    True
    """
    return pool.limit.get(pool.get_process_limit())


@contextlib.contextmanager
def num_threads(n: int) -> Iterator[None]:
    """Limit the threads of calls made in a ``with`` block, for this thread or asyncio task alone.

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
    token = pool.limit.set(_checked(n))
    try:
        yield
    finally:
        pool.limit.reset(token)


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


pool.add_cpus(_UNBOUND_CPUS)
set_num_threads(_default_num_threads())
threadpools.register(set_num_threads)
