"""The blocks that large arrays reuse, and their bound."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isolation import needs_glibc, needs_plain_build, output_of, run_python
from numpy._core.multiarray import get_handler_name
from observing import peak_bytes

import sparsekit as sk
from sparsekit._kernels.runtime import blocks
from sparsekit._kernels.runtime.scratch import empty, zeros

MIB = 2**20


@pytest.fixture(autouse=True)
def nothing_kept():
    blocks.release()


@pytest.mark.parametrize("shape", [(), 7, np.int8(7), [2, 3], (0, 10**9), (300, 700), 2**20 + 1])
@pytest.mark.parametrize("dtype", ["?", ">f8", "M8[s]", "U3", object, np.dtypes.StringDType()])
def test_arrays_are_what_numpy_would_give(shape, dtype):
    empty(np.zeros(shape, dtype).nbytes, "u1").fill(255)  # leaves a dirty block of that size
    for ours, theirs in [(empty, np.empty), (zeros, np.zeros)]:
        array, expected = ours(shape, dtype), theirs(shape, dtype)
        assert (array.dtype, array.strides) == (expected.dtype, expected.strides)
        assert (array.flags, array.base) == (expected.flags, None)
        if ours is zeros or array.dtype.hasobject:
            assert np.array_equal(array, expected)


def test_a_freed_block_serves_the_next_array_of_about_its_size():
    address = empty(MIB, "u1").ctypes.data
    assert blocks.kept_bytes() > MIB
    array = empty(MIB + 999, "u1")
    assert abs(array.ctypes.data - address) < 4096
    assert blocks.kept_bytes() == 0


def test_only_our_own_large_arrays_use_the_blocks():
    assert get_handler_name(sk.segment_sum([1.0], [0], MIB)) == "sparsekit"
    others = [get_handler_name(array) for array in (empty(99, "f8"), np.empty(MIB))]
    assert others == [get_handler_name()] * 2 == ["default_allocator"] * 2


def test_tracemalloc_sees_a_reused_block():
    empty(MIB, "u1")
    assert MIB <= peak_bytes(lambda: empty(MIB, "u1")) < MIB + 9999


def alternate_two_sizes():
    from sparsekit._kernels.runtime import blocks, scratch

    for _ in range(2):
        scratch.empty(11 * 2**20, "u1")
        scratch.empty(13 * 2**20, "u1")
        print(blocks.kept_bytes() // 2**20)


def test_a_new_size_displaces_blocks_and_a_recurring_one_joins_them():
    assert output_of(alternate_two_sizes) == ["14", "26"]


@pytest.mark.parametrize("lengths", [(10**5, 10**5 + 1, 10**6), (10**6, 10**5, 3, 0, 10**5)])
def test_resizing_keeps_the_items(lengths):
    array = empty(lengths[0], "i8")
    for length in lengths:
        array[:] = np.arange(n_before := len(array))
        array.resize(length, refcheck=False)
        assert np.array_equal(array[:n_before], np.arange(min(n_before, length)))
        assert not array[n_before:].any()


def test_threads_take_blocks_and_free_those_of_others():
    def swap(number):
        array = empty(70_000 * (1 + number % 5), "u1")
        array.fill(number % 251)
        return number % 251, array

    def is_intact(future):
        value, array = future.result()
        return (array == value).all()

    with ThreadPoolExecutor(4) as threads:
        checks = [threads.submit(is_intact, threads.submit(swap, n)) for n in range(400)]
    assert all(check.result() for check in checks)


@pytest.mark.parametrize("shape", [(2**45,), (2**40, 2**40), (10**30, 2), (0, 2**62, 2**62)])
@pytest.mark.parametrize("make", [empty, zeros])
def test_an_array_that_cannot_exist_is_refused(make, shape):
    with pytest.raises(MemoryError, match=rf"shape \({shape[0]},.* float64 needs [\d,]+ bytes"):
        make(shape, "f8")


@pytest.mark.parametrize("shape", [(-1,), (-999, -999), (1,) * 65])
def test_a_bad_shape_is_no_lack_of_memory(shape):
    with pytest.raises(ValueError, match=r"negative|65 axes"):
        empty(shape, "f8")


def watch_resident_memory():
    from sparsekit._kernels.runtime import blocks, scratch

    def growth(start=0):
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20 - start

    start = growth()
    arrays = [np.ones(2**20) for _ in range(20)]
    del arrays[:-1]
    print("others' arrays are freed:", growth(start) < 20)

    start = growth()
    untouched = scratch.zeros(2**28, "u1")
    print("zeros take no memory:", growth(start) < 5, untouched[-1])

    arrays = [scratch.empty(2**23, "u1") for _ in range(40)]
    for array in arrays:
        array.fill(1)
    del arrays, array
    print("within the bound:", growth(start) < 5 + blocks.MAX_KEPT_BYTES / 2**20 <= 5 + 256)
    blocks.release()
    print("released:", growth(start) < 5)


@needs_glibc
@needs_plain_build
def test_the_import_changes_nothing_for_others_and_the_bound_is_true():
    assert output_of(watch_resident_memory) == [
        "others' arrays are freed: True",
        "zeros take no memory: True 0",
        "within the bound: True",
        "released: True",
    ]


def allocate_under_a_cap():
    import resource

    from sparsekit._kernels.runtime import blocks, scratch

    scratch.empty(2**24, "u1")
    [scratch.empty(2**20, "u1") for _ in range(30)]  # displaces that block
    with open("/proc/self/statm") as file:
        in_use = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**22, resource.RLIM_INFINITY))
    array = scratch.empty(2**24, "u1")
    print(len(array), blocks.kept_bytes())


@needs_glibc
@needs_plain_build
def test_kept_blocks_are_given_up_before_a_memory_error():
    assert output_of(allocate_under_a_cap) == [f"{2**24} 0"]


def call_from_many_threads():
    import threading

    def n_bytes_mapped():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")

    threading.stack_size(2**18)
    sizes = []
    for _ in range(300):
        (thread := threading.Thread(target=sk.segment_sum, args=([1.0, 2.0], [1, 0]))).start()
        thread.join()
        sizes.append(n_bytes_mapped())
    print(sizes[-1] - sizes[9] < 2**24)


@needs_glibc
@needs_plain_build
def test_a_thread_s_desk_ends_with_it():
    assert output_of(call_from_many_threads, MALLOC_ARENA_MAX="1") == ["True"]


@pytest.mark.skipif("libasan" not in os.environ.get("LD_PRELOAD", ""), reason="needs the sanitizer")
@pytest.mark.parametrize(("offset", "step"), [(-8, "pass"), (2**20, "pass"), (0, "del array")])
def test_the_sanitizer_guards_the_blocks(offset, step):
    process = run_python(
        "import ctypes; from sparsekit._kernels.runtime.scratch import empty\n"
        f"address = (array := empty(2**20, 'u1')).ctypes.data + {offset}; {step}\n"
        "ctypes.string_at(address, 8)"
    )
    assert "AddressSanitizer: use-after-poison" in process.stderr
