"""Running out of memory, and leaking it."""

import sys

import numpy as np
from isolation import needs_glibc, needs_plain_build, output_of

import sparsekit as sk

pytestmark = needs_plain_build


def starve():
    """Make each call under a cap that rises until it succeeds, and print what goes wrong."""
    import resource
    import threading

    from forcing import STRATEGIES, force
    from workloads import CALLS, Inputs, bits

    from sparsekit._kernels.runtime import blocks

    if threading.current_thread() is threading.main_thread():
        # This thread's stack grows on demand, and the system ends a process whose stack cannot.
        (other := threading.Thread(target=starve)).start()
        return other.join()

    _, hard = usual = resource.getrlimit(resource.RLIMIT_AS)

    def until_it_fits(name, call, is_intact=lambda: True):
        spare = 2**15
        while True:
            blocks.release()
            with open("/proc/self/statm") as file:
                in_use = int(file.read().split()[0]) * resource.getpagesize()
            try:
                resource.setrlimit(resource.RLIMIT_AS, (in_use + spare, hard))
                return call()
            except MemoryError:
                refused.add(name)
            finally:
                resource.setrlimit(resource.RLIMIT_AS, usual)
            if not is_intact():
                print("half written:", name)
            spare += max(2**16, spare // 4)

    def check(name, result, expected):
        if bits(result) != bits(expected):
            print("wrong:", name)

    # NumPy itself crashes if a ufunc cannot get its casting buffers. So keep those small, and leave
    # holes in the heap that serve small requests alone.
    np.setbufsize(256)
    holes = [bytearray(12_000) for _ in range(2000)]
    del holes[::2]

    sk.set_num_threads(2)
    x, refused = Inputs(70_000), set()
    for name, call in CALLS.items():
        expected = call(x)
        check(name, until_it_fits(name, lambda call=call: call(x)), expected)
    print("most calls were refused:", len(refused) > len(CALLS) * 3 // 4)

    def scatter_in_place(scatter, original):
        name = f"{scatter.__name__} {original.dtype}"
        expected, target = scatter(original.copy(), x.coords, x.integers), original.copy()
        until_it_fits(
            name, lambda: scatter(target, x.coords, x.integers), lambda: (target == original).all()
        )
        check(name, target, expected)

    refused.clear()
    for strategy in STRATEGIES:
        with force(strategy):
            for dtype in ("f4", "i4", ">f8", "c8"):
                for scatter in (sk.scatter_nd_add, sk.scatter_nd_mul, sk.scatter_nd_update):
                    scatter_in_place(scatter, np.full(x.grid, 2, dtype))
    print("kinds of scatter refused:", len(refused))

    def accumulate(kind, gradient, n_gradients):
        name, starved, fed = kind.__name__, kind("f4"), kind("f4")

        def is_level():
            return (starved.num_accumulated(), starved.global_step) == (fed.num_accumulated(), 0)

        for _ in range(n_gradients):
            until_it_fits(name, lambda: starved.apply_grad(gradient), is_level)
            fed.apply_grad(gradient)
        check(name, until_it_fits(name, lambda: starved.take_grad(1), is_level), fed.take_grad(1))

    refused.clear()
    accumulate(sk.ConditionalAccumulator, x.wide.astype("f8"), 51)  # enough to widen its total
    accumulate(sk.SparseConditionalAccumulator, sk.IndexedSlices(x.wide, x.ids, x.table.shape), 3)
    print("accumulators refused:", len(refused))


@needs_glibc
def test_under_a_memory_cap_calls_raise_memory_error_and_change_nothing():
    # Without these, the allocator would keep freed memory and serve requests from it.
    allocator = {"MALLOC_MMAP_THRESHOLD_": "16384", "MALLOC_ARENA_MAX": "1"}
    assert output_of(starve, **allocator) == [
        "most calls were refused: True",
        "kinds of scatter refused: 12",
        "accumulators refused: 2",
    ]


def count_leaks(n_rounds):
    """Print what grows over rounds of every call, on good inputs and on bad ones."""
    import ctypes
    import gc
    import platform

    from forcing import STRATEGIES, force
    from workloads import CALLS, Inputs

    class Statistics(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    # Only glibc tells how much malloc has handed out.
    libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    if counts_bytes := hasattr(libc, "mallinfo2"):
        libc.mallinfo2.restype, libc.malloc.restype = Statistics, ctypes.c_void_p
    good, bad = Inputs(12), Inputs(12)
    for name in bad.limits:
        getattr(bad, name)[-1] = -99
    bad.keep = bad.mask = bad.short_mask = np.ones(99, bool)
    # NumPy itself keeps references to float64 (2.4's `zeros`) and int64 (2.3's `count_nonzero`).
    watched = [*vars(good).values(), *vars(bad).values(), *map(np.dtype, "?if")]

    def measure():
        # The interpreter's cache of attributes holds on to a varying number of names.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        gc.collect()
        heap = libc.mallinfo2().counts if counts_bytes else [0] * 10
        mapped, allocated = heap[4], heap[7]
        arrays = [item for item in watched if not isinstance(item, int)]
        return sys.getallocatedblocks(), sum(map(sys.getrefcount, arrays)), mapped + allocated

    def growth_over(work):
        before = measure()
        work()
        # A single call that leaked in one round of two would pass each limit.
        limits = {"objects": n_rounds // 2, "references": n_rounds // 2, "bytes": 16 * n_rounds}
        changes = zip(limits.items(), before, measure(), strict=True)
        return [name for (name, limit), old, new in changes if abs(new - old) >= limit]

    def make_calls(n_rounds):
        n_calls = n_failures = 0
        for strategy in STRATEGIES:
            with force(strategy):
                for call in [*CALLS.values()] * (n_rounds // len(STRATEGIES)):
                    call(good)
                    n_calls += 2
                    try:
                        call(bad)
                    except (IndexError, ValueError):
                        n_failures += 1
        totals[:] = n_calls, n_failures

    def leak():
        for _ in range(n_rounds):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object([good.ids]))
            if counts_bytes:
                libc.malloc(1)

    totals = []
    make_calls(n_rounds // 10)  # fills the caches
    print("leaked:", growth_over(lambda: make_calls(n_rounds)))
    print("enough calls:", totals[0] >= 100_000, "enough failures:", totals[1] >= 30_000)
    print("each leak is seen:", len(growth_over(leak)) == 2 + counts_bytes)


def test_a_hundred_thousand_calls_leak_nothing():
    # glibc counts the blocks in a thread's cache as in use, and that cache fills slowly.
    assert output_of(count_leaks, 700, GLIBC_TUNABLES="glibc.malloc.tcache_count=0") == [
        "leaked: []",
        "enough calls: True enough failures: True",
        "each leak is seen: True",
    ]
