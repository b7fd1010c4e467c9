"""Folds, scans and maps. They are thin, so the question is what they add to a plain loop."""

from functools import reduce
from itertools import accumulate

import numpy as np

from ..case import K, M, Race, cases_of
from ..inputs import make_values, rows_of


def _step(total, element):
    return 0.5 * total + element


# By op: the form for a ufunc, and the one for any function.
_NUMPY = {
    "foldl": (lambda f, x: f.reduce(x), reduce),
    "foldr": (lambda f, x: f.reduce(x[::-1]), lambda f, x: reduce(f, x[::-1])),
    "scan": (lambda f, x: f.accumulate(x), lambda f, x: np.stack(list(accumulate(x, f)))),
    "map_fn": (lambda f, x: f(x), lambda f, x: np.stack([f(row) for row in x])),
}


def fold(rng, op, n, width, fn):
    x = make_values(rng, rows_of(n, width), "f64")
    function = {"subtract": np.subtract, "step": _step, "sort": np.sort}[fn]
    with_numpy = _NUMPY[op][0 if isinstance(function, np.ufunc) else 1]
    race = Race(lambda: with_numpy(function, x), x.nbytes)
    race.add("sparsekit", lambda sk, x: getattr(sk, op)(function, x), x)
    race.add("numpy", lambda _, x: with_numpy(function, x), x)
    return race


case = cases_of("other", fold)

CASES = [
    case("foldl", n=2 * M, width=1, fn="subtract"),
    case("foldr", n=5 * K, width=20, fn="step"),
    case("scan", n=100 * K, width=20, fn="subtract"),
    case("map_fn", n=5 * K, width=20, fn="sort"),
    case("scan", n=5 * K, width=20, fn="step", full=True),
]
