"""Run one case: build, warm, check and time every contender."""

import logging
import math
import time
import warnings
from contextlib import contextmanager

import numpy as np

from . import agreement, families, measure
from .inputs import MissingDataError, nbytes
from .libraries import OURS

logger = logging.getLogger(__name__)

_OUTCLASSED = 3  # a peer this many times slower than the best one is not checked or timed again
_SLOW_CALL = 0.15  # seconds; beyond this, warming up changes little


def run_case(case, libraries, seed=0, left_out=()):
    """Return a case's record, ready for JSON. The entries labelled `left_out` do not race."""
    record = {"name": case.name, "family": case.family, "scale": case.scale}
    if case.needs and not libraries.get(case.needs):
        return record | {"skipped": f"needs {case.needs}"}
    # The warnings are peers' notes on beta features and empty means.
    with recording_failure({}) as ours, warnings.catch_warnings(action="ignore"):
        try:
            race = case.build(seed)
        except MissingDataError as error:
            return record | {"skipped": str(error)}
        race.entries = [entry for entry in race.entries if entry.label not in left_out]
        record["family"] = families.reported_family(case.family, _input_bytes(race))
        return record | _run_race(race, libraries, trace=case.family != families.JOBS)
    return record | {"ours": ours}


def outclassed(record):
    """The labels of the peers that were too slow to matter."""
    peers = record.get("peers", {})
    times = {label: result["time"] for label, result in peers.items() if "time" in result}
    return {label for label in times if times[label] > _OUTCLASSED * min(times.values())}


@contextmanager
def recording_failure(record):
    """Note an exception in `record` and go on: one failure must not cost the whole run."""
    try:
        yield record
    except Exception as error:
        logger.info("A call failed", exc_info=True)
        record["failed"] = f"{type(error).__name__}: {error}"[:300]


def _input_bytes(race):
    args = [arg for entry in race.entries if entry.label == OURS for arg in entry.args]
    return race.reads or nbytes(*(arg for arg in args if isinstance(arg, np.ndarray)))


def _run_race(race, libraries, trace):
    expected = agreement.normalise(race.reference())
    calls, results, best = {}, {}, math.inf
    for entry in race.entries:
        if not (library := libraries.racing(entry.library)):
            continue
        with recording_failure(results.setdefault(entry.label, {})) as result:
            limit = math.inf if entry.label == OURS else _OUTCLASSED * best
            calls[entry.label], verdict = _qualify(race, entry, library, expected, limit)
            result |= verdict
            if entry.label != OURS:
                best = min(best, result["time"])

    finalists = {
        label: call
        for label, call in calls.items()
        if label == OURS or results[label]["time"] <= _OUTCLASSED * best
    }
    for label, seconds in measure.interleave(finalists, rivals=finalists.keys() - {OURS}).items():
        results[label] |= {"time": seconds, "finalist": True}

    ours = results.pop(OURS, {})
    if OURS in calls and trace:
        peak, held = measure.memory(calls[OURS])
        ours["extra_bytes"] = peak - held
        ours["bytes"] = race.reads + (0 if race.in_place else agreement.size_of(expected))
    return {"ours": ours, "peers": results}


def _qualify(race, entry, library, expected, limit):
    """Warm an entry up and take a first time. Check its result, unless that is over `limit`."""
    call = library.prepare(entry, race.in_place)
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start

    verdict = {}
    if race.in_place:  # the next call changes the result
        verdict = _check(race, entry, result, expected)
        result = None  # a view of a JAX buffer would stop it from being donated
    # A library's very first call may include imports of its own.
    if entry.label != OURS and (library.compiles or library.is_cold or seconds < _SLOW_CALL):
        seconds = measure.burst(call)
    library.is_cold = False
    if not race.in_place and seconds <= limit:
        verdict = _check(race, entry, result, expected)
    return call, verdict | {"time": seconds}


def _check(race, entry, result, expected):
    is_ours = entry.label == OURS
    parts = agreement.normalise(entry.compared(result) if entry.compared else result)
    error = agreement.error_of(parts, expected, None if is_ours else race.empty, race.tolerance)
    if is_ours and error > 1:
        raise agreement.MismatchError(f"the error is {error:.3g} times the tolerance")
    return {"inaccurate": error > 1}
