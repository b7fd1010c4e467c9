"""Time and memory of calls."""

import gc
import statistics
import time
import tracemalloc

_ROUNDS = 5
_FEWEST_ROUNDS = 3
_BEATEN = 1.5  # a rival whose best round is this far behind another's worst cannot catch up
_ENOUGH = 1.0  # seconds, as are the next four; calls that fill this vary little between rounds
_BURST = 0.015
_SAMPLE = 1e-4
_PAUSE = 0.01
_LONGEST_PAUSE = 0.3


def settle():
    """Wait until the last contender's worker threads stop spinning and free their cores."""
    deadline = time.perf_counter() + _LONGEST_PAUSE
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(_PAUSE)
        if time.process_time() - before < _PAUSE / 5:
            return


def burst(call):
    """The best time per call in a short run of calls, after a pause."""
    settle()
    gc.disable()
    try:
        best = first = _sample(call, 1)
        # The first call wakes threads and refills caches, so it stands alone only if long.
        deadline = time.perf_counter() + (_BURST if first < 4 * _BURST else 0)
        while time.perf_counter() < deadline:
            best = min(best, _sample(call, max(1, int(_SAMPLE / best))))
        return best
    finally:
        gc.enable()


def interleave(calls, rivals=()):
    """Each call's median over rounds of bursts. Each round starts with another call.

    Only the fastest of `rivals` matters, so those that are clearly beaten drop out.
    """
    times = {key: [] for key in calls}
    deadline = time.perf_counter() + _ENOUGH
    for turn in range(_ROUNDS):
        keys = list(times)
        for position in range(len(keys)):
            key = keys[(turn + position) % len(keys)]
            times[key].append(burst(calls[key]))
        if turn + 1 >= _FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        if turn and rivals:
            lead = min(max(times[key]) for key in keys if key in rivals)
            for key in keys:
                if key in rivals and min(times[key]) > _BEATEN * lead:
                    del times[key]
    return {key: statistics.median(rounds) for key, rounds in times.items()}


def memory(call):
    """The peak bytes that a call allocates, and those still held by its result."""
    tracemalloc.start()
    try:
        _result = call()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak, held


def _sample(call, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return max(time.perf_counter() - start, 1e-9) / repeats
