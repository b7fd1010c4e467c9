"""Inputs at the edges of their dtypes, each one segment, with the right answers."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest

nan, inf = np.nan, np.inf
TIME = 1_700_000_000_000_000_000


class Extreme(NamedTuple):
    op: str
    data: np.ndarray
    expected: float
    weights: np.ndarray | None = None
    rtol: float = 1e-12


def exact_variance(values):
    terms = list(map(Fraction, values.tolist()))
    mean = sum(terms) / len(terms)
    return float(sum((term - mean) ** 2 for term in terms) / len(terms))


def f4(*values):
    return np.array(values, "f4")


JITTERED = 1_700_000_000.123 + 1e-4 * np.random.default_rng(0).standard_normal(3000)
OUTLIER_FIRST = np.r_[1e9, np.random.default_rng(1).standard_normal(3000)]
BOTH_ENDS = np.array([-(2**63), 2**63 - 1] * 150)

EXTREMES = {
    "a zero before huge factors": Extreme("prod", np.r_[0, np.full(2047, 100.0)], 0),
    "a zero after huge factors": Extreme("prod", np.r_[np.full(2047, 100.0), 0], 0),
    "factors that cancel in turn": Extreme("prod", np.array([1e3, 1e-3] * 2000), 1),
    "factors that cancel late": Extreme("prod", np.repeat([2.0**100, 2.0**-100], 50), 1),
    "float32 factors that cancel": Extreme("prod", np.tile(f4(2.0**90, 2.0**-90), 300), 1),
    "complex factors that cancel": Extreme("prod", np.array([1e3j, 1e-3j] * 2000), 1),
    "a product that overflows": Extreme("prod", np.full(401, -10.0), -inf),
    "a product that vanishes": Extreme("prod", np.full(400, 0.1), 0),
    "zero times infinity": Extreme("prod", np.array([0, 2, inf]), nan),
    "subnormal factors": Extreme("prod", np.array([5e-324, 5e-324, *[2.0**537] * 4]), 1),
    "equal values far from 0": Extreme("std", np.full(10**4, 1700000000.123), 0),
    "equal tenths": Extreme("var", np.full(3, 0.1), 0),
    "jitter far from 0": Extreme("var", JITTERED, exact_variance(JITTERED)),
    "an outlier first": Extreme("var", OUTLIER_FIRST, exact_variance(OUTLIER_FIRST)),
    "integers past 2**53": Extreme("var", TIME + np.arange(8), 5.25),
    "many integers past 2**53": Extreme("var", TIME + np.arange(1000), (1000**2 - 1) / 12),
    "unsigned integers near 2**64": Extreme("var", ~np.arange(8, dtype="u8"), 5.25),
    "both ends of int64": Extreme("var", BOTH_ENDS, exact_variance(BOTH_ENDS)),
    "a variance that overflows": Extreme("var", np.array([1e200, -1e200] * 200), inf),
    "a variance with infinity": Extreme("var", np.array([1, inf, 2]), nan),
    "an exact sum past 2**53": Extreme("sum", np.array([2**62, 1, -(2**61)]), 2**61 + 1, rtol=0),
    "float32 terms that cancel": Extreme("sum", np.repeat(f4(2.0**127, -(2.0**127)), 40), 0),
    "float64 terms that cancel in turn": Extreme("sum", np.tile([2.0**1023, -(2.0**1023)], 300), 0),
    "a mean of huge float32": Extreme("mean", np.full(100, 2.0**127, "f4"), 2.0**127),
    "a mean of huge integers": Extreme("mean", np.full(100, 2**62), 2.0**62),
    "opposite infinities": Extreme("sum", np.array([inf, 1, -inf]), nan),
    "a mean with infinity": Extreme("mean", np.array([inf, 1, 2]), inf),
    "huge weights that cancel": Extreme("sum", f4(1e10, 1e10), 0, f4(3e30, -3e30)),
    "a huge value and weight": Extreme("mean", f4(1e30), 1e30, f4(1e17), 1e-6),
    "a tiny value and weight": Extreme("mean", f4(1e-30), 1e-30, f4(1e-17), 1e-6),
    "weights beyond float32": Extreme("mean", f4(1, 3), 2, np.array([1e200, 1e200])),
    "weights below float32": Extreme("sum", f4(1e30), 1e-20, np.array([1e-50]), 1e-6),
    "a late NaN in a maximum": Extreme("max", np.r_[np.full(700, inf), nan, 1], nan),
    "a minimum of infinities": Extreme("min", np.full(20, inf), inf),
    "the first NaN wins": Extreme("argmax", np.r_[np.full(700, inf), nan, 1, nan], 700),
    "the first of many infinities": Extreme("argmax", np.full(700, -inf), 0),
    "the largest integer is a minimum": Extreme("argmin", np.full(20, 2**63 - 1), 0),
    "neighbours past 2**53": Extreme("argmax", np.r_[np.full(600, TIME), TIME + 1], 600),
    "huge exponents": Extreme("logsumexp", np.full(4, 1e4), 1e4 + math.log(4)),
    "infinite exponents": Extreme("logsumexp", np.array([inf, -inf, inf]), inf),
    "vanishing exponents": Extreme("logsumexp", np.full(3, -inf), -inf),
}

each_extreme = pytest.mark.parametrize("case", EXTREMES.values(), ids=EXTREMES)


def assert_right(actual, case):
    if not case.rtol:
        assert (np.asarray(actual) == case.expected).all()
    np.testing.assert_allclose(actual, case.expected, rtol=case.rtol)
