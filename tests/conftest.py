"""Fixtures that any test may use."""

import os
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from forcing import STRATEGIES

from sparsekit._engine.plan import Strategy, watching
from sparsekit._kernels.runtime import pool

CASES_LEFT = Counter()
HAS_RUN = defaultdict(bool)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which are not part of the repository."""
    folder = os.environ.get("SPARSEKIT_DATA")
    if not folder:
        pytest.skip("needs real data: set SPARSEKIT_DATA to the folder that holds it")
    return Path(folder)


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so that each test has its own repeatable inputs."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Count the cases of each forced test, before any are deselected."""
    for item in items:
        for value in item.callspec.params.values() if hasattr(item, "callspec") else ():
            if isinstance(value, Strategy):
                CASES_LEFT[item.function, value] += 1


def forced(request):
    """Not every case of a test can take every strategy, but one of them must have."""
    key = request.function, request.param
    with watching(request.param) as choices:
        yield request.param
    HAS_RUN[key] |= request.param in choices
    CASES_LEFT[key] -= 1
    assert HAS_RUN[key] or CASES_LEFT[key], f"{request.param.name} never ran"


@pytest.fixture(params=STRATEGIES[1:], ids=lambda strategy: strategy.name.lower())
def each_strategy(request):
    """Run the test once for each strategy that any reduction can take."""
    yield from forced(request)


@pytest.fixture(params=STRATEGIES, ids=lambda strategy: strategy.name.lower())
def each_fold_strategy(request):
    """Also run it with the immediate strategy, which takes plain sums and extremes alone."""
    yield from forced(request)


def pytest_configure(config):
    pool.exceed_cpus(True)
