"""Whole group-by jobs, from the arrays or the table that a user has to the results they want."""

import numpy as np

from ..case import M, Race, cases_of
from ..inputs import make_ids, nbytes
from .groupby_peers import Padded, pandas_frame, polars_frame

REPORTED = ["mean", "std", "min", "max", "median"]


def report(rng, op, n):
    """Five statistics of a column with gaps, by store number and product code, sorted by both."""
    stores = np.sort(rng.choice(10**4, 60, replace=False))
    products = np.sort(rng.choice(10**13, max(n // 5000, 2), replace=False))
    pairs = make_ids(rng, n, len(stores) * len(products))
    store, product = stores[pairs // len(products)], products[pairs % len(products)]
    x = np.where(rng.random(n) < 0.05, np.nan, rng.lognormal(3, 1, n))

    def reference():
        used, ids = np.unique(pairs, return_inverse=True)
        padded = Padded(x, ids, len(used))
        results = {name: padded.compute(name) for name in REPORTED}
        results["std"] *= np.sqrt(padded.counts / (padded.counts - 1))
        return stores[used // len(products)], products[used % len(products)], results

    def ours(sk, store, product, x):
        groups = sk.Segments.from_keys(store, product)
        return groups.keys, sk.segment_stats(x, groups, stats=REPORTED, ddof=1, skipna=True)

    def with_polars(pl, frame):
        columns = [getattr(pl.col("x"), name)().alias(name) for name in REPORTED]
        query = frame.lazy().group_by("store", "product").agg(columns).sort("store", "product")
        return query.collect().get_columns()

    def with_pandas(_, frame):
        table = frame.groupby(["store", "product"])["x"].agg(REPORTED).reset_index()
        return [table[name] for name in table]

    race = Race(reference, nbytes(store, product, x))
    race.add("sparsekit", ours, store, product, x)
    race.add("polars lazy", with_polars, polars_frame(store=store, product=product, x=x))
    race.add("pandas", with_pandas, pandas_frame(store=store, product=product, x=x))
    return race


def anomalies(rng, op, n):
    """Subtract each place's mean for the day of the year, from 30 years of days with gaps."""
    days = np.arange("1991-01-01", "2021-01-01", dtype="M8[D]")
    day = (days - days.astype("M8[Y]")).astype(np.int64)
    x = rng.standard_normal((max(n // len(days), 1), len(days)), np.float32)
    x += 10 * np.cos(day * (2 * np.pi / 366), dtype=np.float32)
    x[rng.random(x.shape, np.float32) < 0.05] = np.nan

    def reference():
        means = [np.nanmean(x[:, day == d], 1, np.float64) for d in range(366)]
        return x - np.column_stack(means)[:, day]

    def ours(sk, x, day):
        groups = sk.Segments(day, 366)
        normal = groups.expand(sk.segment_mean(x, groups, axis=-1, skipna=True), axis=-1)
        return np.subtract(x, normal, out=normal)

    def less_normal(x, means, day):
        normal = means.take(day, axis=-1)
        return np.subtract(x, normal, out=normal)

    def with_numbagg(numbagg, x, day):
        return less_normal(x, numbagg.group_nanmean(x, day, num_labels=366, axis=-1), day)

    def with_flox(flox, x, day):
        return less_normal(x, flox.groupby_reduce(x, day, func="nanmean")[0], day)

    race = Race(reference, x.nbytes)
    race.add("sparsekit", ours, x, day)
    race.add("numbagg", with_numbagg, x, day)
    race.add("flox", with_flox, x, day)
    return race


def binned_mean(rng, op, n):
    """Average a measurement on a grid of depths and latitudes, both cut unevenly."""
    depth, latitude = rng.exponential(800, n), rng.uniform(-90, 90, n)
    x = rng.normal(10, 1, n)
    edges = np.r_[0, np.geomspace(5, 5000, 40)], np.degrees(np.arcsin(np.linspace(-1, 1, 91)))
    shape = tuple(len(axis) - 1 for axis in edges)

    def ours(sk, depth, latitude, x):
        cells = sk.Segments.from_bins(depth, latitude, edges=edges)
        return sk.segment_mean(x, cells, fill_value=np.nan).reshape(shape)

    def with_histograms(np, depth, latitude, x):
        sums, _ = np.histogramdd((depth, latitude), edges, weights=x)
        with np.errstate(invalid="ignore"):
            return sums / np.histogramdd((depth, latitude), edges)[0]

    def with_scipy(_, depth, latitude, x):
        from scipy.stats import binned_statistic_2d

        return binned_statistic_2d(depth, latitude, x, "mean", edges).statistic

    race = Race(lambda: with_histograms(np, depth, latitude, x), nbytes(depth, latitude, x))
    race.add("sparsekit", ours, depth, latitude, x)
    race.add("scipy binned_statistic_2d", with_scipy, depth, latitude, x)
    race.add("numpy histogramdd", with_histograms, depth, latitude, x)
    return race


def voxelise(rng, op, n):
    """Find the occupied voxels of a scanned terrain, with their counts and mean features."""
    ground = rng.normal(0, 15, (n, 2))
    height = 3 * np.sin(ground / 7).sum(1) + rng.normal(0, 0.1, n)
    points = np.column_stack([ground, height]).astype(np.float32)
    features = rng.random((n, 4), np.float32) + 0.5
    side = np.float32(0.5 * (2 * M / n) ** 0.5)
    axes, names = ["x", "y", "z"], ["r", "g", "b", "intensity"]

    def ours(sk, points, features):
        voxels = sk.Segments.from_keys(*np.floor(points / side).astype(np.int32).T)
        return np.column_stack(voxels.keys), voxels.counts, sk.segment_mean(features, voxels)

    def with_numpy(np, points, features):
        cells = np.floor(points / side).astype(np.int32).T.copy()
        low = cells.min(1, keepdims=True)
        shape = cells.max(1) - low[:, 0] + 1
        flat = np.ravel_multi_index(cells - low, shape)
        used, ids, counts = np.unique(flat, return_inverse=True, return_counts=True)
        sums = np.column_stack([np.bincount(ids, column) for column in features.T])
        return (np.unravel_index(used, shape) + low).T, counts, sums / counts[:, None]

    def with_polars(pl, frame):
        cells = [(pl.col(axis) / side).floor().cast(pl.Int32) for axis in axes]
        return frame.lazy().group_by(cells).agg(pl.len(), pl.col(names).mean()).collect()

    def in_order(frame):
        frame = frame.sort(axes)
        return frame[axes].to_numpy(), frame["len"], frame[names].to_numpy()

    columns = dict(zip(axes + names, [*points.T, *features.T], strict=True))
    race = Race(lambda: with_numpy(np, points, features), nbytes(points, features))
    race.add("sparsekit", ours, points, features)
    race.add("polars lazy", with_polars, polars_frame(**columns), compared=in_order)
    race.add("numpy unique", with_numpy, points, features)
    return race


CASES = [
    cases_of("jobs", report)("report_by_two_keys", n=3 * M),
    cases_of("jobs", anomalies)("day_of_year_anomalies", n=20 * M),
    cases_of("jobs", binned_mean)("binned_mean", n=2 * M),
    cases_of("jobs", voxelise)("voxelise", n=2 * M),
]
