"""Watch what a call does besides returning its result."""

import tracemalloc

import sparsekit as sk


def peak_bytes(call):
    """Return the most memory that `call()` held at once, its result included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def at_any_thread_count(call):
    """Return the array `call()`, having checked that 1, 2 and 7 threads give the same bits."""
    results = []
    for n in (1, 2, 7):
        with sk.num_threads(n):
            results.append(call())
    n_distinct = len({result.tobytes() for result in results})
    assert n_distinct == 1, "the bits depend on the number of threads"
    return results[0]
