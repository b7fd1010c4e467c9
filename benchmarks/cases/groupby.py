"""Group-by with keys, bins, gaps and order statistics. Values are float64 unless named."""

import numpy as np

from ..case import K, M, Race, cases_of
from ..inputs import make_ids, make_values, nbytes
from . import groupby_jobs
from .groupby_peers import (
    QUARTILES,
    RUNNING,
    TOP,
    Padded,
    add_peers,
    by_id,
    numbagg_reduce,
    pandas_frame,
    polars_frame,
)

STATS = ["mean", "var", "min", "max", "count"]
EPOCH = np.datetime64("2020-01-01", "us")


def _values(rng, kind, n, shape, dtype):
    if kind in ("any", "all"):
        return (rng.random(n) < 0.01) ^ (kind == "all")
    if kind == "cumprod":
        return rng.lognormal(0, 0.01, n)
    if kind == "nunique":
        return rng.integers(0, 10 * K, n).astype(float)
    rising = np.arange(n, dtype=float)
    return {
        "random": lambda: make_values(rng, n, dtype),
        "sorted": lambda: rising,
        "constant": lambda: np.ones(n),
        "organ-pipe": lambda: np.minimum(rising, n - rising),
    }[shape]()


def _call(sk, kind, x, ids, k, skipna):
    if kind == "stats":
        return sk.segment_stats(x, ids, k, stats=STATS, skipna=skipna)
    if kind == "quantile":
        return list(sk.segment_quantile(x, ids, k, q=QUARTILES, skipna=skipna))
    if kind == "topk":
        return sk.segment_topk(x, ids, k, k=TOP, skipna=skipna)[0]
    return getattr(sk, f"segment_{kind}")(x, ids, k, skipna=skipna)


def by_ids(rng, op, n, k, skipna=False, ids="uniform", values="random", dtype="f64"):
    kind = op.removeprefix("segment_")
    kinds = STATS if kind == "stats" else [kind]
    x, ids = _values(rng, kind, n, values, dtype), make_ids(rng, n, k, ids)
    if skipna:
        x[rng.random(n) < 0.1] = np.nan

    def reference():
        padded = Padded(x, ids, k)
        return [padded.compute(kind) for kind in kinds]

    empty = None if kind in RUNNING else np.bincount(ids[x == x], minlength=k) == 0
    race = Race(reference, nbytes(x, ids), empty=empty)
    race.add("sparsekit", lambda sk, x, ids: _call(sk, kind, x, ids, k, skipna), x, ids)
    add_peers(race, kinds, x, ids, k, skipna)
    return race


def shared_passes(rng, op, n, k, against):
    """Race `segment_stats` against the separate calls, which stand in as a NumPy recipe."""
    x, ids = make_values(rng, n, "f64"), make_ids(rng, n, k)

    def separately(_, x, ids):
        import sparsekit as sk

        results = [getattr(sk, f"segment_{kind}")(x, ids, k) for kind in STATS[:-1]]
        return [*results, sk.segment_count(ids, k)]

    race = Race(lambda: list(map(Padded(x, ids, k).compute, STATS)), nbytes(x, ids))
    race.empty = np.bincount(ids, minlength=k) == 0
    race.add("sparsekit", lambda sk, x, ids: _call(sk, "stats", x, ids, k, False), x, ids)
    race.add("numpy arrays, five sparsekit calls", separately, x, ids)
    return race


def weighted_mean(rng, op, n, k, weights):
    x, w, ids = make_values(rng, n, "f64"), make_values(rng, n, "f64"), make_ids(rng, n, k)

    def with_bincount(np, x, w, ids):
        with np.errstate(invalid="ignore"):
            return np.bincount(ids, x * w, k) / np.bincount(ids, w, k)

    def with_polars(pl, frame):
        return frame.group_by("id").agg((pl.col("x") * pl.col("w")).sum() / pl.col("w").sum())

    race = Race(lambda: with_bincount(np, x, w, ids), nbytes(x, w, ids))
    race.empty = np.bincount(ids, minlength=k) == 0
    race.add("sparsekit", lambda sk, x, w, i: sk.segment_mean(x, i, k, weights=w), x, w, ids)
    race.add("numpy bincount", with_bincount, x, w, ids)
    race.add(
        "numbagg",
        lambda nb, x, w, i: (
            numbagg_reduce(nb, "sum", x * w, i, k) / numbagg_reduce(nb, "sum", w, i, k)
        ),
        *(x, w, ids),
    )
    frame = polars_frame(id=ids, x=x, w=w)
    race.add("polars", with_polars, frame, compared=lambda out: by_id(out["id"], [out["x"]], k))
    return race


def dates(rng, op, n, k, dtype):
    kind = op.removeprefix("segment_")
    seconds, ids = rng.integers(0, 10**8, n).astype(float), make_ids(rng, n, k)
    seconds[rng.random(n) < 0.1] = np.nan

    def as_dates(seconds):
        return EPOCH + (seconds * 1e6).astype("m8[us]")

    x = as_dates(seconds)
    race = Race(lambda: as_dates(Padded(seconds, ids, k).compute(kind)), nbytes(x, ids))
    race.empty = np.bincount(ids[x == x], minlength=k) == 0
    race.add("sparsekit", lambda sk, x, ids: _call(sk, kind, x, ids, k, True), x, ids)
    add_peers(race, [kind], x, ids, k, True)
    return race


def _distinct_keys(rng, k, keys):
    """Return `k` rising keys of some kind."""
    numbers = np.sort(rng.choice(9 * 10**9, k, replace=False)) + 10**9
    return {
        "dense": lambda: np.arange(k) - k // 2,
        "int64": lambda: numbers * 900_000_007,
        "high-bits": lambda: np.arange(k) << (63 - k.bit_length()),
        "float": lambda: numbers / 7,
        "U10": lambda: numbers.astype("U10"),
        "str": lambda: numbers.astype("U10").astype(object),
    }[keys]()


def by_keys(rng, op, n, k, keys, ids="uniform"):
    """Sum by raw keys, and return the distinct keys too."""
    x, ids = make_values(rng, n, "f64"), make_ids(rng, n, k, ids)
    distinct, used = _distinct_keys(rng, k, keys), np.bincount(ids, minlength=k) > 0
    column = distinct[ids]

    def ours(sk, x, column):
        segments = sk.Segments.from_keys(column)
        return segments.keys[0], sk.segment_sum(x, segments)

    def in_order(keys, sums):
        keys = np.asarray(keys).astype(distinct.dtype)
        return keys[order := keys.argsort()], np.asarray(sums)[order]

    race = Race(lambda: (distinct[used], np.bincount(ids, x, k)[used]), nbytes(x, column))
    race.add("sparsekit", ours, x, column)
    race.add(
        "polars",
        lambda pl, frame: frame.group_by("key").agg(pl.col("x").sum()),
        polars_frame(key=column.astype("U") if keys == "str" else column, x=x),
        compared=lambda out: in_order(out["key"], out["x"]),
    )
    race.add(
        "pandas",
        lambda _, frame: frame.groupby("key", sort=False)["x"].sum(),
        pandas_frame(key=column, x=x),
        compared=lambda out: in_order(out.index, out),
    )
    return race


def bins(rng, op, n, k):
    x, edges = rng.standard_normal(n), np.r_[-9, np.sort(rng.standard_normal(k - 1)), 9]

    def with_numpy(np, x, edges):
        return np.searchsorted(edges, x, "right") - 1

    race = Race(lambda: with_numpy(np, x, edges), x.nbytes)
    race.add(
        "sparsekit",
        lambda sk, x, e: sk.Segments.from_bins(x, edges=e),
        x,
        edges,
        compared=lambda segments: segments.ids,
    )
    race.add(
        "polars search_sorted",
        lambda _, x, edges: edges.search_sorted(x, "right") - 1,
        lambda pl: pl.Series(x),
        lambda pl: pl.Series(edges),
    )
    race.add("numpy searchsorted", with_numpy, x, edges)
    return race


def expand(rng, op, n, k):
    values, ids = make_values(rng, k, "f64"), make_ids(rng, n, k)
    race = Race(lambda: values[ids], nbytes(values, ids))
    race.add("sparsekit", lambda _, s, v: s.expand(v), lambda sk: sk.Segments(ids, k), values)
    race.add("numpy take", lambda _, ids, values: values.take(ids), ids, values)
    race.add(
        "polars gather",
        lambda _, ids, values: values.gather(ids),
        lambda pl: pl.Series(ids, dtype=pl.UInt32),
        lambda pl: pl.Series(values),
    )
    return race


_by_ids, _by_keys = cases_of("groupby", by_ids), cases_of("groupby", by_keys)
_dates, _bins = cases_of("groupby", dates), cases_of("groupby", bins)
_shared = cases_of("groupby", shared_passes)
_KEYED = "from_keys+segment_sum"

CASES = [
    *groupby_jobs.CASES,
    _by_ids("segment_sum", n=4 * M, k=700, skipna=True),
    _by_ids("segment_mean", n=4 * M, k=200 * K, skipna=True),
    _by_ids("segment_std", n=4 * M, k=5 * K, skipna=True),
    _by_ids("segment_max", n=4 * M, k=M, skipna=True),
    _by_ids("segment_first", n=4 * M, k=30 * K, skipna=True),
    _by_ids("segment_last", n=4 * M, k=700),
    _by_ids("segment_any", n=4 * M, k=30 * K),
    _by_ids("segment_cummax", n=2 * M, k=5 * K),
    _by_ids("segment_cumprod", n=2 * M, k=200 * K),
    _by_ids("segment_stats", n=2 * M, k=30 * K, skipna=True),
    _shared("segment_stats", n=4 * M, k=5 * K, against="separate"),
    cases_of("groupby", weighted_mean)("segment_mean", n=4 * M, k=5 * K, weights=True),
    _dates("segment_min", n=4 * M, k=30 * K, dtype="M8"),
    _by_ids("segment_median", n=4 * M, k=700),
    _by_ids("segment_median", n=2 * M, k=200 * K, skipna=True),
    _by_ids("segment_median", n=2 * M, k=1, values="organ-pipe"),
    _by_ids("segment_quantile", n=2 * M, k=5 * K, dtype="f32"),
    _by_ids("segment_nunique", n=2 * M, k=700),
    _by_ids("segment_nunique", n=2 * M, k=M),
    _by_ids("segment_topk", n=2 * M, k=30 * K),
    _by_ids("segment_rank", n=2 * M, k=5 * K),
    _by_keys(_KEYED, n=4 * M, k=700, keys="dense"),
    _by_keys(_KEYED, n=4 * M, k=30 * K, keys="int64"),
    _by_keys(_KEYED, n=4 * M, k=M, keys="high-bits"),
    _by_keys(_KEYED, n=2 * M, k=5 * K, keys="U10"),
    _by_keys(_KEYED, n=2 * M, k=700, keys="str"),
    _bins("from_bins", n=2 * M, k=300),
    cases_of("groupby", expand)("expand", n=4 * M, k=30 * K),
    *[
        _by_ids(f"segment_{kind}", True, n=3 * M, k=k, skipna=kind not in ("all", "topk"))
        for kind in ("mean", "var", "min", "last", "all", "median", "quantile", "topk", "rank")
        for k in (300, 50 * K, M)
    ],
    *[
        _by_ids("segment_median", True, n=3 * M, k=k, values=values, ids="sorted")
        for values in ("random", "sorted", "constant", "organ-pipe")
        for k in (1, 300)
    ],
    _by_ids("segment_cummin", True, n=3 * M, k=300),
    _dates("segment_median", True, n=3 * M, k=5 * K, dtype="M8"),
    *[_shared("segment_stats", True, n=3 * M, k=k, against="separate") for k in (300, M)],
    *[
        _by_keys(_KEYED, True, n=3 * M, k=k, keys=keys, ids=ids)
        for keys in ("dense", "float", "U10", "str")
        for k, ids in [(300, "uniform"), (200 * K, "uniform"), (M, "zipf")]
    ],
    _bins("from_bins", True, n=3 * M, k=100 * K),
]
