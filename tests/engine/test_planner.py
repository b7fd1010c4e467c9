"""The planner's choices, and the ways to spread work over many threads without changing a bit."""

import tracemalloc

import numpy as np
import pytest
from isolation import needs_glibc, needs_plain_build, output_of

import sparsekit as sk
from sparsekit._engine.plan import Strategy, watching
from sparsekit._kernels.runtime import pool


@pytest.mark.parametrize(
    ("n", "n_segments", "row_shape", "is_sorted", "expected"),
    [
        (100, 10, (), False, [Strategy.DIRECT]),
        (100_000, 1000, (), False, [Strategy.DIRECT]),
        (100_000, 1000, (), True, [Strategy.GROUPED]),
        (5000, 1000, (200,), False, [Strategy.GROUPED]),
        (5000, 20_000, (4,), False, [Strategy.IMMEDIATE]),
        (300_000, 400_000, (4,), False, [Strategy.PARTITIONED]),
    ],
)
def test_choices_for_a_sum(n, n_segments, row_shape, is_sorted, expected, rng):
    ids = rng.integers(0, n_segments, n)
    with watching() as choices:
        sk.segment_sum(np.ones((n, *row_shape)), np.sort(ids) if is_sorted else ids, n_segments)
    assert choices == expected


def test_a_few_ids_among_many_segments_are_relabelled():
    with watching() as choices:
        sk.segment_var([1.0, 2.0, 4.0], [7, 10**6, 7])
    assert choices == [Strategy.RELABELLED, Strategy.DIRECT]


N, K = 700_000, 40_000
MANY_THREAD_CALLS = {
    "sum": lambda x, ids: sk.segment_sum(x, ids, K),
    "mean with drops": lambda x, ids: sk.segment_mean(x, ids, K - 9, mode="drop"),
    "sum of pairs": lambda x, ids: sk.segment_sum(np.stack([x, -x], 1), ids, K),
    "sum of wide rows": lambda x, ids: sk.segment_sum(x[:, None] * np.arange(10, dtype="f4"), ids),
    "var": lambda x, ids: sk.segment_var(x, ids, K),
    "argmax": lambda x, ids: sk.segment_argmax(x.round(1), ids, K),
    "weighted mean": lambda x, ids: sk.segment_mean(x, ids, K, weights=abs(x[::-1])),
    "logsumexp": lambda x, ids: sk.segment_logsumexp(x, ids, K),
    "bags": lambda x, ids: sk.sparse_segment_sum(x, ids[::-1], ids, K, weights=x),
    "bags of rows": lambda x, ids: sk.sparse_segment_sum(
        x.reshape(-1, 4), ids[::-1], ids, K, weights=x
    ),
    "cumsum": lambda x, ids: sk.segment_cumsum(x, ids % 100),
    "new points": lambda x, ids: sk.scatter_nd((ids * 50 + ids[::-1] % 50,), x, 50 * K),
    "add points": lambda x, ids: sk.scatter_nd_add(
        np.ones(80 * K, "f4"), (ids * 80 + ids[::-1] % 80,), x
    ),
    "update points": lambda x, ids: sk.scatter_nd_update(np.ones(K, "f4"), (ids,), x),
    "update rows": lambda x, ids: sk.scatter_nd_update(
        np.ones((K, 3), "f4"), (ids,), x[:, None] * np.float32([1, 2, 3]), mode="drop"
    ),
    "largest rows": lambda x, ids: sk.scatter_nd_max(
        np.zeros((40 * K, 2), "f4"), (ids * 40,), np.stack([x, -x], 1)
    ),
}


@pytest.mark.parametrize("name", MANY_THREAD_CALLS)
def test_many_threads_split_further_and_give_the_same_bits(name, rng):
    x, ids = rng.standard_normal(N, "f4"), rng.integers(0, K, N)
    results = {}
    for n_threads in 1, 2, 64:
        with sk.num_threads(n_threads):
            results[n_threads] = MANY_THREAD_CALLS[name](x, ids).tobytes()
    assert results[1] == results[2] == results[64]
    with sk.num_threads(64):
        passes = pool.record_passes(lambda: MANY_THREAD_CALLS[name](x, ids))
    assert len(passes[-1][1]) >= 8


@pytest.mark.parametrize("op", ["var", "mean", "max", "argmax", "prod", "first", "logsumexp"])
def test_temporaries_follow_the_items_and_not_the_segments(op):
    tracemalloc.start()
    try:
        out = getattr(sk, f"segment_{op}")([1.0, 2.0, 4.0], [7, 2_000_000, 7])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.05 * out.nbytes


def touch_few_pages():
    import resource

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    counts = sk.segment_count([7, 50_000_000, 7])
    sums = sk.segment_sum([1.0, 2.0, 4.0], [7, 50_000_000, 7])
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(counts[7], sums[7], grown < 40_000)


@needs_glibc
@needs_plain_build
def test_zeros_stay_untouched_pages():
    assert output_of(touch_few_pages) == ["2 5.0 True"]
