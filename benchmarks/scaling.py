"""Checks on sparsekit alone: how time and memory grow, and what a call costs at the least."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from . import measure
from .case import K, M
from .cases import (
    accumulate,
    bags,
    gradients,
    operands,
    scatter,
    segment,
    tensor_conversion,
    tensor_structure,
)
from .libraries import OURS
from .runner import recording_failure

_DOUBLINGS = [2**power for power in range(4, 22)]


class Check(NamedTuple):
    name: str
    measure: Callable  # takes our calls, one per case
    cases: list
    limit: float
    unit: str = "x"


def run_check(check, library, seed):
    record = {"name": check.name, "limit": check.limit, "unit": check.unit}
    with recording_failure(record):
        calls = [_our_call(case.build(seed), library) for case in check.cases]
        record["value"] = check.measure(calls)
    return record


def _our_call(race, library):
    (entry,) = [entry for entry in race.entries if entry.library == OURS]
    call = library.prepare(entry, race.in_place)
    call()
    return call


def _times(calls):
    return list(measure.interleave(dict(enumerate(calls))).values())


def _microseconds(calls):
    return _times(calls)[0] * 1e6


def _time_growth(calls):
    small, large = _times(calls)
    return large / small


def _memory_growth(calls):
    small, large = (measure.memory(call)[0] for call in calls)
    return large / small


def _largest_step(calls):
    return max(max(pair) / min(pair) for pair in pairwise(_times(calls)))


def _peak_over(yardstick, calls):
    return measure.memory(calls[0])[0] / yardstick


def _tenfold(title, case):
    """Both inputs are past the caches, or the larger one's misses would count as growth."""
    cases = [case, case.but(n=10 * case.params["n"])]
    return [
        Check(f"{title}: time for 10x the input", _time_growth, cases, 15),
        Check(f"{title}: memory for 10x the input", _memory_growth, cases, 15),
    ]


def _sweep(title, case, key, limit):
    """Neighbouring sizes that differ many times over betray a badly placed threshold."""
    return Check(title, _largest_step, [case.but(**{key: value}) for value in _DOUBLINGS], limit)


def _no_gathered_rows(title, case):
    shape = case.params
    gathered = 4 * shape["n"] * shape.get("heads", 1) * shape["width"]
    name = f"{title}: peak memory over the gathered rows' size"
    return Check(name, partial(_peak_over, gathered), [case], 0.25)


_EDGES = {"n": 1 * M, "k": 10 * K, "width": 64}
_GRADIENT = gradients.case(
    "sparse_segment_sum_grad", n=100 * K, k=4 * K, rows=100 * K, width=64, sparse=True
)
_UPDATES = scatter.in_place_case("scatter_nd_add", n=100, shape=(1 * K, 64), depth=1)
_STREAM = accumulate.generator_case("accumulate_n", n=1 * K, size=250 * K, generator=True)

CHECKS = [
    Check(
        "1-D segment_sum: fixed cost of a call",
        _microseconds,
        [segment.case("segment_sum", n=4, k=2, dtype="f64")],
        3,
        " us",
    ),
    *_tenfold("1-D segment_sum", segment.case("segment_sum", n=5 * M, k=10 * K)),
    *_tenfold("segment_sum of rows", segment.case("segment_sum", **_EDGES).but(n=300 * K)),
    *_tenfold("sparse_segment_sum", bags.case(bags.SUM, **_EDGES, rows=500 * K).but(n=200 * K)),
    *_tenfold("scatter_nd", scatter.new_case("scatter_nd", n=2 * M, shape=(3 * K, 3 * K))),
    *_tenfold(
        "retain", operands.case(tensor_structure.retain, **operands.MATRIX, keep=0.5).but(n=3 * M)
    ),
    *_tenfold(
        "construct and coalesce",
        operands.case(tensor_conversion.construct, **operands.CUBE),
    ),
    _sweep(
        "1-D segment_sum: largest step in time as the segments double",
        segment.case("segment_sum", n=1 * M),
        "k",
        limit=3,
    ),
    _sweep(
        "segment_sum of rows: largest step in time as the rows double",
        segment.case("segment_sum", k=16, width=20),
        "n",
        limit=6,
    ),
    Check(
        "sparse gradient: time for a table 1,000x as high",
        _time_growth,
        [_GRADIENT, _GRADIENT.but(rows=100 * M)],
        2,
    ),
    Check(
        "100 updates in place: time into 1 GB over time into 256 kB",
        _time_growth,
        [_UPDATES, _UPDATES.but(shape=(4 * M, 64))],
        2,
    ),
    _no_gathered_rows("weighted sum", bags.case(bags.SUM, **_EDGES, rows=10 * K, weights=True)),
    _no_gathered_rows("maximum", bags.case("sparse_segment_max", **_EDGES, rows=10 * K)),
    _no_gathered_rows("per-head sum", bags.heads_case(bags.SUM, **_EDGES, heads=2)),
    _no_gathered_rows(
        "mean's gradient", gradients.case("sparse_segment_mean_grad", **_EDGES, rows=10 * K)
    ),
    _no_gathered_rows("weights' gradient", gradients.weighted_case("vjp", **_EDGES)),
    Check(
        "accumulate_n of a 1,000-array generator: peak memory over the result's size",
        partial(_peak_over, 4 * _STREAM.params["size"]),
        [_STREAM],
        6,
    ),
]
