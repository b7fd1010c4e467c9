"""Accumulators through which threads pool gradients."""

from __future__ import annotations

import abc
import collections
import math
import numbers
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike, DTypeLike

from sparsekit._accumulate.dense import DenseTotal
from sparsekit._accumulate.totals import Divisor, RowsTotal
from sparsekit._core.arguments import (
    as_array,
    as_dtype,
    as_integer,
    as_partial_shape,
    check_choice,
    check_partial_shape,
)
from sparsekit._core.docstrings import with_paragraphs
from sparsekit._core.dtypes import REAL, family, native, rounded
from sparsekit._core.typing import Array, Shape
from sparsekit._segment.slices import IndexedSlices

_SLICE = 0.1  # seconds

Given = TypeVar("Given")
Taken = TypeVar("Taken")

documented = with_paragraphs(
    arguments="""
dtype : {float16, float32, float64}
    Of the results. Real gradients of another dtype are cast to it.
shape : tuple of int or None, optional
    Lengths that are None, or all without a shape, are fixed by the first gradient of each round.
"""
)


class AccumulatorClosed(RuntimeError):
    """An accumulator was closed, so it can neither accept a gradient nor wait for more.

    Examples
    --------
    >>> accumulator = sk.ConditionalAccumulator(np.float32)
    >>> accumulator.close()
    >>> try:
    ...     accumulator.take_grad(1)
    ... except sk.AccumulatorClosed:
    ...     print("done")
    done
    """


class _Accumulator(abc.ABC, Generic[Given, Taken]):
    """The steps, waiting and closing that both accumulators share."""

    _reductions: tuple[str, ...] = ("mean", "sum")

    def __init__(
        self,
        dtype: DTypeLike,
        shape: Sequence[int | None] | None = None,
        *,
        reduction_type: str = "mean",
    ) -> None:
        self._dtype = native(as_dtype(dtype))
        if self._dtype.char not in "efd":
            raise TypeError(f"dtype is {self._dtype}; expected float16, float32 or float64")
        self._shape = as_partial_shape(shape, "shape")
        is_text = isinstance(reduction_type, str)
        name = reduction_type.lower() if is_text else reduction_type
        check_choice(name, self._reductions, "reduction_type")
        self._divides = Divisor(name)
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._takers: collections.deque[object] = collections.deque()
        self._total: Any = None
        self._step = 0
        self._is_closed = False

    @abc.abstractmethod
    def _read(self, grad: Given) -> Any:
        """Return the gradient in the form that this accumulator's totals add."""

    @abc.abstractmethod
    def _new_total(self, shape: Shape) -> Any:
        """Return an empty total."""

    def _cast(self, values: Array) -> Array:
        if values.dtype == self._dtype:
            return values
        if family(values.dtype, "grad") > REAL:
            raise TypeError(f"grad has dtype {values.dtype}; expected real values")
        return rounded(values, self._dtype)

    def _held(self) -> int:
        return self._total.count if self._total else 0

    def apply_grad(self, grad: Given, local_step: int | None = None) -> bool:
        """Add a gradient, unless it is stale. One that is rejected changes nothing.

        Parameters
        ----------
        grad : array_like, or IndexedSlices for the sparse accumulator
            The caller may reuse it as soon as this returns.
        local_step : int, optional
            The step at which it was computed; by default the current one.

        Returns
        -------
        bool
            True if it was counted, and False if `local_step` is below `global_step`.

        Raises
        ------
        AccumulatorClosed
            After `close`.
        """
        step = None if local_step is None else as_integer(local_step, "local_step")
        gradient = self._read(grad)
        if self._shape is not None and gradient.shape != self._shape:
            check_partial_shape(gradient.shape, self._shape, "grad")
        with self._lock:
            if self._is_closed:
                raise AccumulatorClosed("the accumulator is closed, and takes no more gradients")
            if step is not None and step < self._step:
                return False
            if self._total is None or not self._total.count:
                self._total = self._new_total(gradient.shape)
            if self._takers:  # first, so that Ctrl-C cannot come between the two
                self._changed.notify_all()
            self._total.add(gradient)
        return True

    def take_grad(self, num_required: int, timeout: float | None = None) -> Taken:
        """Wait for `num_required` gradients, and return the mean or sum of all that are held.

        This empties the accumulator and adds 1 to `global_step`. Waiting callers are served in the
        order in which they came. A timeout or Ctrl-C loses nothing.

        Parameters
        ----------
        num_required : int
            At least 1.
        timeout : float, optional
            The most seconds to wait.

        Raises
        ------
        TimeoutError
            When the time is up.
        AccumulatorClosed
            If it is closed, now or during the wait, with too few gradients.
        """
        needed = as_integer(num_required, "num_required")
        if needed < 1:
            raise ValueError(f"num_required is {needed}; expected at least 1")
        if timeout is not None:
            if not isinstance(timeout, numbers.Real):
                raise TypeError(f"timeout is {timeout!r}; expected seconds or None")
            if timeout < 0 or math.isnan(timeout):
                raise ValueError(f"timeout is {timeout}; expected at least 0 seconds")
            timeout = min(timeout, threading.TIMEOUT_MAX)
        ticket = object()

        def is_my_turn() -> bool:
            return self._takers[0] is ticket and (self._is_closed or self._held() >= needed)

        with self._changed:
            try:
                self._takers.append(ticket)
                is_served = self._wait(is_my_turn, timeout)
                progress = f"{self._held()} of {needed} gradients"
                if not is_served:
                    raise TimeoutError(f"not served within {timeout} s, with {progress} held")
                if self._held() < needed:
                    raise AccumulatorClosed(f"the accumulator was closed with {progress}")
                result: Taken = self._total.result(self._divides)
            finally:
                self._takers.remove(ticket)
                self._changed.notify_all()
            self._total = None
            self._step += 1
            return result

    def _wait(self, is_done: Callable[[], bool], timeout: float | None) -> bool:
        """Wait in slices, since on Windows Ctrl-C cannot interrupt a lock."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self._changed.wait_for(is_done, min(_SLICE, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                return False
        return True

    def num_accumulated(self) -> int:
        """Return the number of gradients held."""
        with self._changed:
            return self._held()

    @property
    def global_step(self) -> int:
        """The current step, which starts at 0."""
        return self._step

    def set_global_step(self, step: int) -> None:
        """Set the current step. The gradients held stay.

        Parameters
        ----------
        step : int
            It may be lower than the current one.
        """
        step = as_integer(step, "step")
        with self._changed:
            self._step = step

    def close(self) -> None:
        """Refuse further gradients, and end every wait that those held cannot meet."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()


@documented
class ConditionalAccumulator(_Accumulator[ArrayLike, Array]):
    """Pool dense gradients from any number of threads, and drop the stale ones.

    Parameters
    ----------
    {arguments}
    reduction_type : {"mean", "sum"}
        In any letter case.

    Examples
    --------
    >>> accumulator = sk.ConditionalAccumulator(np.float64, shape=(1,))
    >>> [accumulator.apply_grad([x]) for x in (2, 4, 9)]
    [True, True, True]
    >>> accumulator.take_grad(2)
    array([5.])
    >>> accumulator.apply_grad([1], local_step=0)
    False
    """

    def _read(self, grad: ArrayLike) -> Array:
        array = as_array(grad, "grad")
        return array if array.dtype is self._dtype else self._cast(array)

    def _new_total(self, shape: Shape) -> DenseTotal:
        return DenseTotal(shape, self._dtype)


@documented
class SparseConditionalAccumulator(_Accumulator[IndexedSlices, IndexedSlices]):
    """Pool gradients that are `IndexedSlices`, in memory that follows the rows touched.

    Rows may come unsorted or repeated, and return sorted and distinct.

    Parameters
    ----------
    {arguments}
    reduction_type : {"mean", "sum", "row_mean"}
        In any letter case. "mean" equals the dense accumulator's. "row_mean" divides each row by
        the number of gradients that held it, as TensorFlow does.

    Examples
    --------
    >>> accumulator = sk.SparseConditionalAccumulator(np.float64)
    >>> accumulator.apply_grad(sk.IndexedSlices([2.0], [7], (100,)))
    True
    >>> accumulator.apply_grad(sk.IndexedSlices([4.0, 6.0], [7, 3], (100,)))
    True
    >>> rows = accumulator.take_grad(2)
    >>> rows.indices, rows.values
    (array([3, 7]), array([3., 3.]))
    """

    _reductions = ("mean", "sum", "row_mean")

    def _read(self, grad: IndexedSlices) -> IndexedSlices:
        if not isinstance(grad, IndexedSlices):
            raise TypeError(f"grad is a {type(grad).__name__}; expected IndexedSlices")
        return IndexedSlices._trusted(self._cast(grad.values), grad.indices, grad.shape)

    def _new_total(self, shape: Shape) -> RowsTotal:
        return RowsTotal(shape, self._dtype, counts_rows=self._divides is Divisor.HOLDERS)
