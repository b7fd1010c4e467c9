"""Fixtures that any test may use."""

import os
import zlib
from pathlib import Path

import numpy as np
import pytest
from forcing import STRATEGIES, force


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


@pytest.fixture(params=STRATEGIES)
def each_strategy(request, monkeypatch):
    """Run the test once for each way to reduce, which is then taken wherever it is legal."""
    return force(monkeypatch, request.param)
