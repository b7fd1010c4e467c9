"""Fork, exit, signals and a system that refuses threads, each in an interpreter of its own."""

import os
import sys

import numpy as np
from isolation import needs_glibc, needs_plain_build, output_of

import sparsekit as sk


def fork_repeatedly(is_in_use):
    import signal
    import threading
    import warnings

    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    sk.set_num_threads(3)
    data, ids = np.random.default_rng(0).random(500_000), np.arange(500_000) % 11
    expected, is_over = sk.segment_sum(data, ids).tobytes(), threading.Event()

    def is_right():
        return sk.segment_sum(data, ids).tobytes() == expected

    def keep_busy():
        while is_in_use and not is_over.is_set():
            assert is_right()

    def fork(generations):
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        signal.alarm(100)
        has_workers = is_right() and len(os.listdir("/proc/self/task")) == 3
        os._exit(0 if has_workers and (generations == 1 or fork(generations - 1)) else 1)

    (other := threading.Thread(target=keep_busy)).start()
    print(all(fork(2) for _ in range(8)), is_right())
    is_over.set()
    other.join()


@needs_glibc
def test_children_forked_after_a_call_start_workers_and_agree():
    assert output_of(fork_repeatedly, False) == ["True True"]


@needs_glibc
@needs_plain_build  # the sanitizer's own locks do not survive it
def test_children_forked_during_a_call_start_workers_and_agree():
    assert output_of(fork_repeatedly, True) == ["True True"]


def call_during_exit(is_first_use):
    import atexit
    import threading

    sk.set_num_threads(3)
    data, ids = np.ones(500_000), np.arange(500_000) % 4

    def report(when, segment_sum=sk.segment_sum, write=os.write):
        write(1, f"{when} {segment_sum(data, ids).tolist()}\n".encode())

    class Finalized:
        def __del__(self):
            report("finalizer")

    def forever():
        while True:
            sk.segment_sum(data, ids)
            has_called.set()

    sys.modules["__main__"].finalized = Finalized()
    if not is_first_use:
        atexit.register(report, "atexit")
        has_called = threading.Event()
        # Its frame must not keep this module's globals alive, or the finalizer never runs.
        daemon = type(forever)(forever.__code__, {"sk": sk}, closure=forever.__closure__)
        threading.Thread(target=daemon, daemon=True).start()
        has_called.wait()


def test_a_finalizer_may_make_the_first_call_of_all():
    assert output_of(call_during_exit, True) == [f"finalizer {[125_000.0] * 4}"]


def test_exit_handlers_and_finalizers_may_call_while_a_daemon_thread_does():
    expected = [f"{when} {[125_000.0] * 4}" for when in ("atexit", "finalizer")]
    assert output_of(call_during_exit, False) == expected


def interrupt_repeatedly():
    import signal
    import threading

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sk.set_num_threads(3)
    cells = np.random.default_rng(0).permutation(1_000_000)[:, None]
    target, accumulator = np.zeros(len(cells)), sk.ConditionalAccumulator("f4")
    ones = np.ones(len(cells), "f4")
    accumulator.apply_grad(ones)
    for call in (lambda: sk.scatter_nd_add(target, cells, 1), lambda: accumulator.apply_grad(ones)):
        for delay in range(1, 30, 4):
            try:
                threading.Timer(delay / 1000, signal.raise_signal, [signal.SIGINT]).start()
                while True:
                    call()
            except KeyboardInterrupt:
                pass
    print("whole updates:", len(np.unique(target)) == 1)
    print("mean:", np.unique(accumulator.take_grad(1)).tolist())
    print("next call:", (sk.scatter_nd(cells, ones, ones.shape) == 1).all())


def test_ctrl_c_leaves_each_update_whole_or_undone():
    expected = ["whole updates: True", "mean: [1.0]", "next call: True"]
    assert output_of(interrupt_repeatedly, OPENBLAS_NUM_THREADS="1") == expected


def wait_for_a_signal():
    import signal
    import time

    with sk.num_threads(3):
        sk.segment_sum(np.ones(500_000), np.arange(500_000) % 4)
    print(len(os.listdir("/proc/self/task")), signal.pthread_sigmask(signal.SIG_BLOCK, []))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.05)  # for a worker to take it, if one would
    print(signal.sigwait([signal.SIGTERM]).name)


@needs_glibc
def test_workers_leave_signals_to_the_program():
    assert output_of(wait_for_a_signal, OPENBLAS_NUM_THREADS="1") == ["3 set()", "SIGTERM"]


def refuse_threads():
    import ctypes

    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.pthread_attr_init(attributes)
    data, ids = np.random.default_rng(0).random(500_000), np.arange(500_000) % 11
    with sk.num_threads(1):
        expected = sk.segment_sum(data, ids).tobytes()
    impossible, usual = 2**60, 2**23
    for stack_size, n_threads in [(impossible, 2), (usual, 2), (impossible, 4), (usual, 4)]:
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(stack_size))
        libc.pthread_setattr_default_np(attributes)
        with sk.num_threads(n_threads):
            is_right = sk.segment_sum(data, ids).tobytes() == expected
        print(is_right, len(os.listdir("/proc/self/task")))


@needs_glibc
def test_a_call_makes_do_with_the_threads_that_can_be_started():
    expected = ["True 1", "True 2", "True 2", "True 4"]
    assert output_of(refuse_threads, OPENBLAS_NUM_THREADS="1") == expected


def call_with_small_stacks():
    import ctypes
    import platform
    import threading

    from workloads import CALLS, Inputs

    if platform.libc_ver()[0] == "glibc":  # give new threads too little, unless they ask for more
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2**17))
        libc.pthread_setattr_default_np(attributes)
    threading.stack_size(2**17)  # as musl gives
    sk.set_num_threads(3)
    x = Inputs(70_000)

    def call_everything():
        sk.sampled_matmul(sk.eye(2), np.ones((2, 3)), np.ones((3, 2)))
        print(all(call(x) is not None for call in CALLS.values()))

    threading.Thread(target=call_everything).start()


@needs_plain_build  # the sanitizer makes frames larger
def test_a_caller_needs_little_stack_and_workers_bring_their_own():
    assert output_of(call_with_small_stacks, OPENBLAS_NUM_THREADS="1") == ["True"]
