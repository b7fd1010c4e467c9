"""Kinds of argument. Each makes a good value, and knows the values that must be refused.

Shapes are spelled with letters, whose lengths come from a dict, so that any axis can be emptied.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse
from sampling import INTEGERS, NUMBERS, REALS

import sparsekit as sk

SIZES = {"n": 7, "k": 4, "r": 5, "c": 3, "d": 6, "1": 1, "2": 2}
ANY_DTYPE = [*NUMBERS, *map(np.dtype, ["U3", "S3", "T", "O", "M8[s]"])]
FAR_IDS = [np.int8(-1), np.int64(-(2**63)), np.int64(2**32 + 1), np.uint64(2**64 - 1)]


def lengths(letters, sizes=SIZES):
    return tuple(sizes[letter] for letter in letters)


def quoted(value):
    """Return how a message tells of `value`: a list by its shape, and all else as it is."""
    return str(np.shape(value) if isinstance(value, list) else value)


def wrong_dtypes(good, dtypes):
    for dtype in map(np.dtype, ("c16", "U3", "O")):
        if dtype not in dtypes:
            yield good.astype(dtype), TypeError, str(dtype)


class Kind:
    axes = ""
    dtypes = ()

    def wrap(self, value):
        """Return the argument that holds `value`."""
        return value

    def refused(self, good):
        """Yield wrong arguments, each with its error and a text that the message must hold."""
        yield from ()


@dataclass
class ArrayKind(Kind):
    axes: str
    may_be_scalar: bool = False
    may_be_sparse: bool = field(default=False, kw_only=True)

    def refused(self, good):
        yield np.ma.array(good, mask=True), TypeError, "masked"
        yield [np.ma.array(good, mask=True)], TypeError, "[0] is a masked"
        if not self.may_be_sparse:
            yield scipy.sparse.coo_array(good.astype(float)), TypeError, ""
        yield [[0], [0, 0]], ValueError, ""
        if not self.may_be_scalar:
            yield good.flat[0], ValueError, ""


@dataclass
class Values(ArrayKind):
    dtypes: tuple = tuple(NUMBERS)

    def make(self, rng, sizes, dtype=float):
        """Return 1s and 2s, whose sums and products every number dtype holds."""
        return rng.choice([1, 1, 2], lengths(self.axes, sizes)).astype(dtype)

    def refused(self, good):
        yield from super().refused(good)
        yield from wrong_dtypes(good, self.dtypes)


class Target(Values):
    """An array that is changed in place."""

    def refused(self, good):
        yield np.ma.array(good, mask=True), TypeError, "masked"
        yield good.tolist(), TypeError, "list"
        yield np.broadcast_to(good, good.shape), ValueError, "read-only"


class Elements(Values):
    """What a fold runs along. It is indexed as it is, and never converted."""

    def refused(self, good):
        yield 1.5, TypeError, "float"
        yield np.array(1.5), ValueError, "()"


@dataclass
class Ids(ArrayKind):
    """Positions along the axis `limits`; with several letters, coordinates."""

    limits: str = "k"
    dtypes = tuple(INTEGERS)

    def make(self, rng, sizes, dtype=int):
        shape, limits = lengths(self.axes, sizes), np.array(lengths(self.limits, sizes))
        return rng.integers(0, np.maximum(limits, 1), shape).astype(dtype)

    def strays(self, good):
        """Yield copies of `good` whose last item is out of range."""
        for stray in [np.int32(SIZES[self.limits[-1]]), *FAR_IDS]:
            ids = good.astype(stray.dtype)
            ids.flat[-1] = stray
            yield ids

    def refused(self, good):
        yield from super().refused(good)
        position = ", ".join(str(n - 1) for n in good.shape)
        for ids in self.strays(good):
            text = f"[{position}] = {ids.flat[-1]} is out of range [0, {SIZES[self.limits[-1]]})"
            yield ids, IndexError, text
            yield ids.tolist(), IndexError, text
        for dtype in ("float64", "bool", "object"):
            yield good.astype(dtype), TypeError, dtype
        yield good.astype(float).tolist(), TypeError, "float64"


class Offsets(ArrayKind):
    dtypes = tuple(INTEGERS)

    def make(self, rng, sizes, dtype=int):
        return np.array([0, *np.sort(rng.integers(0, 9, sizes[self.axes]))], dtype)

    def refused(self, good):
        yield from super().refused(good)
        yield np.array([0, -1]), ValueError, "-1"
        yield np.uint64([0, 2**64 - 1]), ValueError, str(2**64 - 1)
        yield good[None], ValueError, "shape"
        yield good.astype(float), TypeError, "float64"
        yield good.astype(bool), TypeError, "bool"


class Mask(ArrayKind):
    def make(self, rng, sizes):
        return rng.random(lengths(self.axes, sizes)) < 0.6

    def refused(self, good):
        yield from super().refused(good)
        yield good.astype(np.uint8), TypeError, "uint8"


@dataclass
class Tensor(Kind):
    """A shuffled SparseTensor that shares its values, so that their layout reaches the call."""

    axes: str = "rc"
    dtypes: tuple = tuple(NUMBERS)
    default: type = float

    def make(self, rng, sizes, dtype=None):
        self.shape = lengths(self.axes, sizes)
        cells = np.random.default_rng(0).permutation(math.prod(self.shape))[: sizes["n"]]
        self.indices = np.argwhere(np.ones(self.shape))[cells]
        return rng.choice([1, 1, 2], len(cells)).astype(dtype or self.default)

    def wrap(self, value):
        return sk.SparseTensor(self.indices, value, self.shape, copy=False)

    def refused(self, good):
        yield np.ones(self.shape), TypeError, "ndarray"


class Self(Tensor):
    """A tensor whose method is called, or in whose place a dense array would do as well."""

    def refused(self, good):
        for values, error, text in wrong_dtypes(good, self.dtypes):
            yield self.wrap(values), error, text


class UfuncOperand(Tensor):
    """A tensor whose dtype is for NumPy to take or refuse."""

    def refused(self, good):
        yield from ()


@dataclass
class Option(Kind):
    """Any other argument, with a good value and wrong ones."""

    good: object
    wrong_values: tuple = ()
    wrong_types: tuple = ()

    def make(self, rng, sizes):
        return self.good

    def refused(self, good):
        yield from ((value, ValueError, quoted(value)) for value in self.wrong_values)
        yield from ((value, TypeError, "") for value in self.wrong_types)


@dataclass
class Length(Kind):
    """One length, or a shape. `sizes_result` says that the result is dense along it."""

    letters: str
    sizes_result: bool = False

    def make(self, rng, sizes):
        return lengths(self.letters, sizes) if self.letters[1:] else sizes[self.letters]

    def with_first(self, length):
        return (length, *lengths(self.letters[1:])) if self.letters[1:] else length

    def refused(self, good):
        for length in (-2, 2**63, 2**64 + 4):
            yield self.with_first(length), ValueError, str(length)
        for length in (4.0, True, "4"):
            yield self.with_first(length), TypeError, repr(length)


def choice(good):
    return Option(good, ("clip", None, 1))


def dtype_option(good=None):
    return Option(good, wrong_types=("real", 3, "(2,)f4"))


AXIS = Option(0, (4, -5, 2**64), (0.5, "0", True))
MODE = choice("raise")
FILL = Option(None, ([1, 2],), ("a",))
FLAG = Option(False, wrong_types=("yes", None))
FUNCTION_TYPES = (None, "sum")
ORDERED = tuple(REALS)
