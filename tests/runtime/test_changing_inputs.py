"""Ids, indices, offsets, masks and coordinates that change during a call.

Any answer or refusal will do, but no access outside a buffer. A wild one crashes these tests;
`make sanitize` also finds those that miss by a byte.
"""

import contextlib
import functools
import itertools
import random
import sys
import threading

import numpy as np
import pytest
from workloads import CALLS, MOVING, REDUCING, SHARING, Inputs, bits

import sparsekit as sk

THREADED_LENGTH = 70_000
SHORT_LENGTH = 700
MASKS = ("keep", "mask", "short_mask")


class Rewriter:
    """Inputs, and other contents for them that break whatever an earlier pass has learnt."""

    def __init__(self, n, index_dtype):
        self.inputs = x = Inputs(n, index_dtype)
        self.versions = {name: self._indices(getattr(x, name), x.limits[name]) for name in x.limits}
        for name in MASKS:
            mask = getattr(x, name)
            self.versions[name] = [mask.copy(), ~mask, mask | True, mask & False]

    @staticmethod
    def _indices(array, limit):
        ascending = np.sort(array, axis=0)
        versions = [array.copy(), ascending, ascending, ascending[::-1].copy()]
        versions += [np.zeros_like(array), np.zeros_like(array) + limit - 1]
        for bad in (-1, limit, np.iinfo(array.dtype).min, 2**62 if array.itemsize == 8 else -9):
            versions.append(ascending.copy() if len(versions) % 2 else array.copy())
            versions[-1][len(array) // 2 :: 101] = bad
        return [version.astype(array.dtype) for version in versions]

    def rewrite(self, name, choice):
        np.copyto(getattr(self.inputs, name), choice(self.versions[name]))

    def restore(self):
        for name in self.versions:
            self.rewrite(name, lambda versions: versions[0])

    def names_read_by(self, call):
        """Return the inputs that can be rewritten and that `call` uses."""
        seen, inputs = set(), self.inputs

        class Spy:
            def __getattr__(self, name):
                seen.add(name)
                return getattr(inputs, name)

        call(Spy())
        shared = {"bags": ["rows"], "csr": ["rows", "offsets"], "coo": ["ids", "rows"]}
        used = {part for name in seen for part in shared.get(name, [name])}
        return sorted(used & self.versions.keys())


rewriter_for = functools.cache(Rewriter)


def survive(call, inputs):
    """Call, and check that a result is safe to use: later calls trust a tensor's coordinates."""
    try:
        with np.errstate(all="ignore"):
            result = call(inputs)
    except (IndexError, ValueError, OverflowError, MemoryError, RuntimeError):
        return
    if isinstance(result, sk.SparseTensor):
        assert ((result.indices >= 0) & (result.indices < result.shape)).all()
        assert len(result.indices) == len(result.values)
    elif isinstance(result, sk.IndexedSlices):
        assert ((result.indices >= 0) & (result.indices < result.dense_shape[0])).all()


@contextlib.contextmanager
def another_thread(rewriter, names):
    """Rewrite without pause, so that it also happens inside kernels."""
    chance, is_running, is_over = random.Random(0), threading.Event(), threading.Event()

    def work():
        for name in itertools.cycle(names):
            rewriter.rewrite(name, chance.choice)
            is_running.set()
            if is_over.is_set():
                return

    thread, interval = threading.Thread(target=work), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        is_running.wait()
        yield
    finally:
        is_over.set()
        thread.join()
        sys.setswitchinterval(interval)


@contextlib.contextmanager
def between_steps(rewriter, names):
    """Rewrite as functions are called and return, which needs no luck with the scheduler."""
    chance = random.Random(0)

    def maybe_rewrite(frame, event, argument):
        if chance.random() < 0.04:
            rewriter.rewrite(chance.choice(names), chance.choice)

    previous = sys.getprofile()
    sys.setprofile(maybe_rewrite)
    try:
        yield
    finally:
        sys.setprofile(previous)


def use_result(call, inputs):
    result = call(inputs)
    return result.sum(axis=0), result.T.reorder().values


def disturb(name, index_dtype):
    call = CALLS[name]
    if name in SHARING:  # the result may share the changing coordinates, so using it is the test
        call = functools.partial(use_result, call)
    for length, disturbance, n_calls in [
        (THREADED_LENGTH, another_thread, 4),
        (SHORT_LENGTH, between_steps, 20),
    ]:
        rewriter = rewriter_for(length, index_dtype)
        expected = bits(call(rewriter.inputs))
        try:
            with sk.num_threads(2), disturbance(rewriter, rewriter.names_read_by(call)):
                for _ in range(n_calls):
                    survive(call, rewriter.inputs)
        finally:
            rewriter.restore()
        assert bits(call(rewriter.inputs)) == expected


@pytest.mark.parametrize("name", REDUCING)
def test_reductions(name, each_strategy, rng):
    disturb(name, (np.int32, np.int64)[rng.integers(2)])


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("name", [name for name in MOVING | SHARING if name != "accumulate_n"])
def test_other_operations(name, index_dtype):
    disturb(name, index_dtype)
