"""What a benchmark case is: a lazy recipe (`Case`) for a contest (`Race`)."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

K = 1_000
M = 1_000_000


class Entry(NamedTuple):
    """One library's way to do a job."""

    label: str
    function: Callable
    args: tuple
    compared: Callable | None = None

    @property
    def library(self):
        return self.label.split()[0]


@dataclass
class Race:
    """One job on fixed inputs, and each library's ways to do it.

    Attributes
    ----------
    reference
        Computes the true result with NumPy, in 64 bits.
    reads
        The bytes that any implementation must read. The size of a fresh result is added later.
    in_place
        Whether each entry changes and returns its first argument, of which it gets its own copy.
    empty
        Marks the result's rows that come from empty segments, which peers may fill as they like.
    tolerance
        The relative error allowed, where the default for the result's dtype does not suit.
    """

    reference: Callable
    reads: int = 0
    in_place: bool = False
    empty: np.ndarray | None = None
    tolerance: float | None = None
    entries: list[Entry] = field(default_factory=list)

    def add(self, label, function, *args, compared=None):
        """Enter ``function(library, *args)``; the label's first word names the library.

        Before the clock starts, arrays among `args` become the library's own, and functions
        are called with the library, to build whatever it may have ready. After it stops,
        `compared` may bring the result to the reference's form, such as by sorting a table.
        """
        self.entries.append(Entry(label, function, args, compared))


@dataclass(frozen=True)
class Case:
    """A builder and its parameters. Holds no data until `build` is called."""

    family: str
    builder: Callable
    op: str
    params: dict
    full: bool = False  # only in the full sweep
    needs: str | None = None  # a peer without which even our own entry cannot run
    scale: float = 1  # multiplies the parameter n

    @property
    def name(self):
        return _name(self.op, self._scaled_params)

    @property
    def unscaled_name(self):
        return _name(self.op, self.params)

    @property
    def _scaled_params(self):
        if self.scale == 1:
            return self.params
        return self.params | {"n": max(1, int(float(f"{self.params['n'] * self.scale:.3g}")))}

    def build(self, seed):
        # Seeded by name, so a case has the same inputs whichever others are selected.
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        return self.builder(rng, self.op, **self._scaled_params)

    def but(self, **params):
        return replace(self, params=self.params | params)

    def scaled(self, scale):
        return replace(self, scale=scale)


def cases_of(family, builder, needs=None):
    """Return a function ``(op, full=False, **params)`` that declares cases of one builder."""
    return lambda op, full=False, **params: Case(family, builder, op, params, full, needs)


def _name(op, params):
    return " ".join([op, *(_describe(*item) for item in params.items() if item[1] is not False)])


def _describe(key, value):
    return key if value is True else f"{key}={_abbreviate(value)}"


def _abbreviate(value):
    if isinstance(value, tuple):
        return "x".join(map(_abbreviate, value))
    for unit, suffix in (M, "M"), (K, "k"):
        if isinstance(value, int) and value >= unit and value % unit == 0:
            return f"{value // unit}{suffix}"
    return str(value)
