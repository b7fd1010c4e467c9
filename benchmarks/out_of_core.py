"""Reduce a generated array five times the memory limit of a local Dask cluster, against flox."""

import argparse
import importlib.util
import logging
import math
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import sparsekit.dask as skd

from . import machine

WORKERS = 2
OVERSIZE = 5
WIDTH = 16
CHUNK_ROWS = 2**18
CHUNK_BYTES = CHUNK_ROWS * WIDTH * 4


def make_values(block_id=None):
    return np.random.default_rng([0, *block_id]).random((CHUNK_ROWS, WIDTH), np.float32)


def make_ids(n_segments, block_id=None):
    return np.random.default_rng([1, *block_id]).integers(0, n_segments, CHUNK_ROWS)


def generate(n_chunks, n_segments):
    rows = (CHUNK_ROWS,) * n_chunks
    data = da.map_blocks(make_values, chunks=(rows, (WIDTH,)), meta=np.empty((0, 0), np.float32))
    return data, da.map_blocks(make_ids, n_segments, chunks=(rows,), meta=np.empty(0, np.int64))


def with_sparsekit(op, data, ids, n_segments):
    return getattr(skd, f"segment_{op}")(data, ids, n_segments)


def with_flox(op, data, ids, n_segments):
    from flox import groupby_reduce

    groups = np.arange(n_segments)
    return groupby_reduce(data.T, ids, func=op, expected_groups=groups, fill_value=0)[0].T


def timed(lazy):
    start = time.perf_counter()
    result = lazy.compute()
    return result, time.perf_counter() - start


def race(op, contenders, n_chunks, n_segments):
    """Print each contender's time, and how far its result is from the first one's."""
    first = None
    for label, reduce in contenders.items():
        reduce(op, *generate(2 * WORKERS, n_segments), n_segments).compute()  # imports, compiles
        result, seconds = timed(reduce(op, *generate(n_chunks, n_segments), n_segments))
        line = (
            f"{op:5} {label:10} {seconds:6.1f} s {n_chunks * CHUNK_BYTES / seconds / 1e9:6.2f} GB/s"
        )
        if first is None:
            first, our_seconds = result, seconds
        else:
            difference = np.abs(result - first).max() / np.abs(first).max()
            line += f"  {seconds / our_seconds:.1f}x the time; results differ by {difference:.0e}"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.out_of_core", description=__doc__)
    parser.add_argument("--memory", type=int, default=600, metavar="MB", help="for each worker")
    parser.add_argument("--segments", type=int, default=10_000)
    parser.add_argument("--ops", nargs="+", choices=["sum", "mean", "max", "var"], default=["mean"])
    options = parser.parse_args()
    limit = options.memory * 10**6
    n_chunks = math.ceil(OVERSIZE * WORKERS * limit / CHUNK_BYTES)
    contenders = {"sparsekit": with_sparsekit}
    if importlib.util.find_spec("flox"):
        contenders["flox"] = with_flox
    else:
        print("flox is not installed, so there is nothing to compare with")

    print(", ".join(f"{key}: {value}" for key, value in machine.describe().items()))
    print(
        f"{n_chunks * CHUNK_BYTES / 1e9:.1f} GB of float32, {WIDTH} wide, into {options.segments} "
        f"segments; {WORKERS} workers of {options.memory} MB and one thread"
    )
    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster),
    ):
        data, ids = generate(n_chunks, options.segments)
        _, seconds = timed(data[::CHUNK_ROWS].sum() + ids.max())
        print(f"Generating the input takes {seconds:.1f} s of each time below")
        for op in options.ops:
            race(op, contenders, n_chunks, options.segments)


if __name__ == "__main__":
    main()
