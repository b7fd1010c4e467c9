"""Segments from bins are the cells of `np.histogramdd`."""

import numpy as np
import pytest
import sampling
from groupby_helpers import assert_same, gappy_values
from sampling import pick

import sparsekit as sk


def test_bins_match_histogramdd(rng):
    for _ in range(200):
        n, n_axes = pick(rng, [0, 1, 50, 1200]), pick(rng, [1, 2, 3])
        samples = [gappy_values(rng, n, pick(rng, sampling.REALS)) for _ in range(n_axes)]
        grids = [
            np.arange(-4, 5),
            np.arange(-9, 9) / 2,
            rng.normal(0, 20, 40),
            [-np.inf, 0, 1, np.inf],
        ]
        edges = [rng.permutation(pick(rng, grids))[: rng.integers(2, 20)] for _ in samples]
        edges = [np.sort(axis) for axis in edges]
        weights = rng.integers(0, 1000, n).astype(float)
        expected, _ = np.histogramdd([s.astype(float) for s in samples], edges, weights=weights)
        segments = sk.Segments.from_bins(
            *[sampling.disguised(rng, s) for s in samples],
            edges=[sampling.disguised(rng, axis) for axis in edges],
        )
        assert_same(sk.segment_sum(weights, segments), expected.reshape(-1))
        assert segments.keys is None


@pytest.mark.parametrize(
    "edges",
    [
        np.linspace(0, 1, 1001),
        np.geomspace(1e-300, 1e300, 5000),
        np.array([-1.7e308, -1e308, 0, 5e-324, 1e308, 1.7e308]),
        np.array([0, 5e-324, 1e-323, 1.5e-323]),
        2**62 + np.arange(0, 900, 3),
        np.array([1, 2**63, 2**64 - 3, 2**64 - 2], np.uint64),
        np.datetime64("2020-01-01", "ns") + np.arange(0, 90, 2),
    ],
    ids=lambda edges: f"{edges.dtype}-{len(edges)}",
)
def test_samples_at_and_beside_every_edge(edges):
    if edges.dtype.kind == "f":
        samples = np.r_[edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)]
    else:
        samples = np.r_[edges, edges - 1, edges + 1]
    samples = np.tile(samples, 3)
    expected = np.minimum(edges.searchsorted(samples, "right") - 1, len(edges) - 2)
    expected[samples > edges[-1]] = -1
    assert_same(sk.Segments.from_bins(samples, edges=edges).ids, expected)


def test_dates_in_another_unit():
    days = np.array([["2020-01-31", "2020-02-01"], ["NaT", "2020-03-02"]], "M8[D]")
    months = np.arange("2020-01", "2020-04", dtype="M8[M]")
    assert sk.Segments.from_bins(days, edges=[months]).ids.tolist() == [[0, 1], [-1, -1]]


@pytest.mark.parametrize(
    ("samples", "edges", "error", "message"),
    [
        ([[1]], [0, 2, 2], ValueError, r"edges\[0\]\[2\] is 2, after 2; expected edges that rise"),
        ([[1], [1]], [[0, 1], [0, np.nan]], ValueError, r"edges\[1\]\[1\] is nan"),
        ([[1]], [[0]], ValueError, r"edges\[0\] has shape \(1,\); expected one axis of at least 2"),
        ([[1]], 10, ValueError, r"edges\[0\] has shape \(\)"),
        ([[1], [1]], [0, 1, 2], ValueError, "edges has 3 items; expected 2"),
        (
            [[1], [1, 2]],
            [[0, 1]] * 2,
            ValueError,
            r"samples\[1\] has shape \(2,\); expected \(1,\)",
        ),
        ([], [], TypeError, "no samples were given"),
        ([["a"]], [0, 1], TypeError, r"samples\[0\] has dtype <U1"),
        ([np.zeros(1, "M8[s]")], [0, 1], TypeError, "expected one that compares with samples"),
        ([[1]] * 7, [np.arange(1000)] * 7, ValueError, r"expected fewer than 2\*\*63"),
    ],
)
def test_bad_bins(samples, edges, error, message):
    with pytest.raises(error, match=message):
        sk.Segments.from_bins(*samples, edges=edges)
