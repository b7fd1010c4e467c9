"""Run one case: build, warm, check and time every contender."""

import logging
import time
import warnings
from contextlib import contextmanager

from . import agreement, measure
from .inputs import MissingDataError
from .libraries import OURS

logger = logging.getLogger(__name__)

_OUTCLASSED = 4  # a peer this many times slower than the best one is not timed again
_SLOW_CALL = 0.15  # seconds; beyond this, warming up changes little


def run_case(case, libraries, seed=0):
    """Return a case's record, ready for JSON. `libraries` need not include ours."""
    record = {"name": case.name, "family": case.family}
    if case.needs and case.needs not in libraries:
        return record | {"skipped": f"needs {case.needs}"}
    try:
        race = case.build(seed)
    except MissingDataError as error:
        return record | {"skipped": str(error)}
    with warnings.catch_warnings(action="ignore"):  # peers' notes on beta features and empty means
        return record | _run_race(race, libraries)


@contextmanager
def recording_failure(record):
    """Note an exception in `record` and go on: one failure must not cost the whole run."""
    try:
        yield record
    except Exception as error:
        logger.info("A call failed", exc_info=True)
        record["failed"] = f"{type(error).__name__}: {error}"[:300]


def _run_race(race, libraries):
    expected = agreement.normalise(race.reference())
    calls, results = {}, {}
    for entry in race.entries:
        if entry.library not in libraries:
            continue
        with recording_failure(results.setdefault(entry.label, {})) as result:
            calls[entry.label], verdict = _qualify(race, entry, libraries[entry.library], expected)
            result |= verdict

    best = min((results[label]["time"] for label in calls if label != OURS), default=0)
    finalists = {
        label: call
        for label, call in calls.items()
        if label == OURS or results[label]["time"] <= _OUTCLASSED * best
    }
    for label, seconds in measure.interleave(finalists).items():
        results[label] |= {"time": seconds, "rounds": measure.ROUNDS}

    ours = results.pop(OURS, {})
    if OURS in calls:
        peak, held = measure.memory(calls[OURS])
        ours["extra_bytes"] = peak - held
        ours["bytes"] = race.reads + (0 if race.in_place else ours["result_bytes"])
    return {"ours": ours, "peers": results}


def _qualify(race, entry, library, expected):
    """Warm an entry up, check its result, and take a first time."""
    call = library.prepare(entry, race.in_place)
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start

    parts = agreement.normalise(result)
    is_ours = entry.library == OURS
    error = agreement.error_of(parts, expected, None if is_ours else race.empty)
    if is_ours and error > 1:
        raise agreement.MismatchError(f"the error is {error:.3g} times the tolerance")
    verdict = {"inaccurate": error > 1, "result_bytes": agreement.size_of(parts), "rounds": 1}
    del result, parts  # a view of a JAX buffer would stop it from being donated

    if not is_ours and (library.compiles or seconds < _SLOW_CALL):
        seconds = measure.burst(call)
    return call, verdict | {"time": seconds}
