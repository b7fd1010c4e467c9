"""Grouping and sorting keys, against NumPy's stable sort."""

import numpy as np
import pytest

from sparsekit._engine import indexes
from sparsekit._kernels.access.index import Index


def make_keys(length, size, skew):
    """Keys below `size`, a tenth of which are -1."""
    rng = np.random.default_rng(length)
    keys = rng.integers(0, size, length) >> rng.integers(0, skew + 1, length)
    keys[rng.random(length) < 0.1] = -1
    kept = np.flatnonzero(keys >= 0)
    return keys, kept[np.argsort(keys[kept], kind="stable")]


@pytest.mark.parametrize("length", [0, 1, 7, 513, 100_003])
@pytest.mark.parametrize("size", [1, 1000, 2**31 + 1, 2**45, 2**63 - 1])
@pytest.mark.parametrize("skew", [0, 40])
def test_sort_is_stable_and_leaves_out_dropped_keys(length, size, skew):
    keys, expected = make_keys(length, size, skew)
    ordered, order = indexes.sort(Index(keys, (size,), True))
    np.testing.assert_array_equal(order, expected)
    np.testing.assert_array_equal(ordered, keys[expected])


@pytest.mark.parametrize("length", [0, 1, 513, 100_003])
@pytest.mark.parametrize("size", [1, 3, 1000, 300_001])
def test_group_gives_every_key_its_run(length, size):
    keys, expected = make_keys(length, size, 2)
    offsets, order = indexes.group(Index(keys, (size,), True))
    np.testing.assert_array_equal(order, expected)
    np.testing.assert_array_equal(offsets, np.searchsorted(keys[expected], np.arange(size + 1)))
