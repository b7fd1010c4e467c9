"""How well each operation splits: ``python -m benchmarks.parallelism [-k REGEX] [-n ITEMS]``.

Each call is planned for 64 threads but run on one, which times every task of every pass. Dealing
those tasks to 64 threads gives the best speedup that they could reach. Time outside the pool is
serial. Memory bandwidth is left out, so a real machine reaches less. The last column is measured.
"""

import argparse
import heapq
import re
import statistics
import time
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

import sparsekit as sk
from sparsekit._kernels.runtime import pool

_THREADS = 64
_ROUNDS = 3
_WIDTH = 32


class Inputs:
    """Operands of `n` items. Each is made when it is first needed."""

    def __init__(self, n):
        self.n, self.n_rows, self.side = n, n // _WIDTH, n // 20
        self.rng = np.random.default_rng(0)
        self.values = self.rng.random(n, np.float32)
        self.rows = self.values[: self.n_rows * _WIDTH].reshape(-1, _WIDTH)
        self.vector = self.values[: self.side]

    def ids(self, size, n=None):
        return self.rng.integers(0, size, n or self.n)

    def sorted_ids(self, size, n=None):
        return np.sort(self.ids(size, n))

    def tensor(self, *shape):
        return sk.SparseTensor(tuple(map(self.ids, shape)), self.values, shape)

    @cached_property
    def matrix(self):
        return self.tensor(self.side, self.side).coalesce()

    @cached_property
    def table(self):
        return self.rng.random((self.side, 8), np.float32)


def _by_ids(name, size, ids=Inputs.ids):
    return lambda x: (getattr(sk, f"segment_{name}"), x.values, ids(x, size), size)


def _points(scatter):
    return lambda x: (scatter, np.ones(x.n, np.float32), x.ids(x.n)[:, None], x.values)


def _rows(scatter):
    return lambda x: (scatter, x.rows.copy(), x.ids(x.n_rows, x.n_rows)[:, None], x.rows)


def _coalesce(x, *shape):
    coords = tuple(x.ids(x.side) for _ in shape)
    return (lambda: sk.SparseTensor(coords, x.values, shape).coalesce(),)


def _bags(x):
    rows, ids = x.ids(x.n_rows, x.n_rows), x.sorted_ids(x.n_rows // 20, x.n_rows)
    return sk.sparse_segment_sum, x.rows, rows, ids


def _square(x):
    thin = sk.SparseTensor((x.ids(x.side, x.n // 5), x.ids(x.side, x.n // 5)), 1.0).coalesce()
    return (lambda: thin.T @ thin,)


# Each gives a function and its arguments.
OPERATIONS = {
    "sum, 1k segments": _by_ids("sum", 1000),
    "sum, 100k segments": _by_ids("sum", 100_000),
    "sum, 500k segments": _by_ids("sum", 500_000),
    "sum, 2M segments": _by_ids("sum", 2_000_000),
    "sum, sorted": _by_ids("sum", 100_000, Inputs.sorted_ids),
    "sum of rows": lambda x: (sk.segment_sum, x.rows, x.ids(20_000, x.n_rows), 20_000),
    "count": lambda x: (sk.segment_count, x.ids(100_000), 100_000),
    "mean": _by_ids("mean", 100_000),
    "max": _by_ids("max", 100_000),
    "var": _by_ids("var", 100_000),
    "argmax": _by_ids("argmax", 100_000),
    "softmax": _by_ids("softmax", 100_000),
    "cumsum": _by_ids("cumsum", 100_000),
    "cumsum, sorted": _by_ids("cumsum", 100_000, Inputs.sorted_ids),
    "median": _by_ids("median", 100_000),
    "rank": _by_ids("rank", 100_000),
    "from_keys": lambda x: (sk.Segments.from_keys, x.ids(30_000) * 1_000_003),
    "bags": _bags,
    "add points": _points(sk.scatter_nd_add),
    "update points": _points(sk.scatter_nd_update),
    "add rows": _rows(sk.scatter_nd_add),
    "update rows": _rows(sk.scatter_nd_update),
    "gather points": lambda x: (sk.gather_nd, x.values, x.ids(x.n)[:, None]),
    "accumulate_n": lambda x: (sk.accumulate_n, [x.values] * 4),
    "coalesce": lambda x: _coalesce(x, x.side, x.side),
    "coalesce, oversized shape": lambda x: _coalesce(x, 2**31, 2**31),
    "st + st": lambda x: (x.matrix.__add__, x.tensor(x.side, x.side).coalesce()),
    "st[mask]": lambda x: (x.matrix.__getitem__, x.vector < 0.5),
    "st.sum(axis=0)": lambda x: (x.matrix.sum, 0),
    "st.sum(axis=1)": lambda x: (x.matrix.sum, 1),
    "st @ v": lambda x: (x.matrix.__matmul__, x.vector),
    "v @ st": lambda x: (x.matrix.__rmatmul__, x.vector),
    "st @ dense": lambda x: (x.matrix.__matmul__, x.table),
    "st @ st": _square,
}


def makespan(durations, n_workers):
    """Return when the last task ends, if each goes in turn to the worker that is free first."""
    ends = [0.0] * max(n_workers, 1)
    for duration in durations:
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)


def _seconds(call, n_threads, clock):
    with sk.num_threads(n_threads):
        start = clock()
        call()
        return clock() - start


def _modelled_seconds(call):
    """Return the time of the call on many threads, and the part of it that is outside the pool."""
    spent = []
    pool.exceed_cpus(True)
    try:
        passes = pool.record_passes(
            lambda: spent.append(_seconds(call, _THREADS, time.thread_time))
        )
    finally:
        pool.exceed_cpus(False)
    outside = spent[0] - sum(times[-1] - times[0] for _, times in passes)
    inside = sum(
        makespan([end - start for start, end in pairwise(times)], n_workers)
        for n_workers, times in passes
    )
    return outside + inside, outside


def _best(measure):
    return min(measure() for _ in range(_ROUNDS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the operations that match")
    parser.add_argument("-n", default=10_000_000, type=int, metavar="ITEMS")
    options = parser.parse_args()
    inputs, ceilings = Inputs(options.n), []
    print(f"{'':26}{'1 thread':>11}{'outside pool':>14}{'64 at best':>12}{'2 threads':>11}")
    for name, prepare in OPERATIONS.items():
        if not re.search(options.k, name):
            continue
        call = partial(*prepare(inputs))
        call()
        alone = _best(partial(_seconds, call, 1, time.thread_time))
        many, outside = _best(partial(_modelled_seconds, call))
        pair = _best(partial(_seconds, call, 2, time.perf_counter))
        ceilings.append(min(alone / many, _THREADS))
        print(
            f"{name:26}{1e3 * alone:8.1f} ms{1e3 * outside:11.2f} ms"
            f"{ceilings[-1]:11.1f}x{alone / pair:10.2f}x",
            flush=True,
        )
    if ceilings:
        mean = statistics.geometric_mean(ceilings)
        print(f"64 threads at best: {mean:.1f}x as a geometric mean, {min(ceilings):.1f}x at least")


if __name__ == "__main__":
    main()
