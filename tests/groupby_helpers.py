"""Random group-by problems with gaps, and a plain loop over their segments."""

import math
from dataclasses import dataclass

import numpy as np
import sampling
from sampling import pick

import sparsekit as sk

TIMES = [np.dtype("M8[ns]"), np.dtype("M8[D]"), np.dtype("m8[s]")]
ORDERED = sampling.REALS + TIMES


def is_missing(array):
    return array != array


def missing_of(dtype):
    return np.array("NaT" if dtype.kind in "mM" else np.nan).astype(dtype)


def gappy_values(rng, shape, dtype):
    """Return values with few or many ties, and with none, some or mostly gaps."""
    largest = pick(rng, [1, 4, 100])
    if dtype.kind in "mM":
        values = sampling.values(rng, shape, np.int64, largest).astype(dtype)
    else:
        values = sampling.values(rng, shape, dtype, largest)
    if dtype.kind not in "biu":
        values[rng.random(shape) < pick(rng, [0, 0.02, 0.3, 0.9])] = missing_of(dtype)
    return values


@dataclass
class Problem:
    """The arguments of a call, and the same data as (lanes, rows) with flat ids."""

    args: tuple
    options: dict
    lanes: np.ndarray
    ids: np.ndarray
    ids_shape: tuple
    size: int
    before: tuple
    after: tuple

    def solve(self, function, **options):
        return function(*self.args, **self.options, **options)

    def runs(self):
        """Yield each lane's number, each segment, and the rows that take part there."""
        for lane, values in enumerate(self.lanes):
            is_present = ~is_missing(values) | (not self.options["skipna"])
            for segment in range(self.size):
                yield lane, segment, np.flatnonzero((self.ids == segment) & is_present)

    def shaped(self, results):
        """Give results of shape (lanes, *rows) the axes of the data around their own."""
        rows = results.shape[1:]
        spread = results.reshape(*self.before, *self.after, *rows)
        start = len(self.before)
        return np.moveaxis(spread, range(-len(rows), 0), range(start, start + len(rows)))


def draw_problem(rng, dtypes=ORDERED):
    before, after = pick(rng, [(), (), (2,), (2, 1)]), pick(rng, [(), (), (3,), (2, 2)])
    ids_shape = pick(rng, [(0,), (1,), (9,), (40,), (200,), (6, 7)])
    size, drops = pick(rng, [1, 2, 6]), rng.random() < 0.3
    data = gappy_values(rng, before + ids_shape + after, pick(rng, dtypes))
    ids = sampling.ids(rng, ids_shape, size, stray=drops, ordered=rng.random() < 0.3)
    size += pick(rng, [0, 0, 2])
    options = {"axis": len(before), "skipna": bool(rng.integers(2))}
    options["mode"] = "drop" if drops else "raise"
    given = sampling.disguised(rng, ids)
    if rng.random() < 0.3:
        given = sk.Segments(given, size, mode=options["mode"])
    table = data.reshape(math.prod(before), ids.size, math.prod(after)).swapaxes(1, 2)
    lanes = table.reshape(math.prod(before + after), ids.size)
    args = sampling.disguised(rng, data), given, size
    return Problem(args, options, lanes, ids.reshape(-1), ids_shape, size, before, after)


def assert_same(actual, expected, rtol=0):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.kind in "fV":
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, rtol)
    else:
        np.testing.assert_array_equal(actual, expected)
