"""The Dask bridge on two worker processes, over loopback."""

import importlib
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import sparsekit as sk

distributed = pytest.importorskip("distributed", reason="the cluster tests need dask[distributed]")
da = pytest.importorskip("dask.array")
skd = importlib.import_module("sparsekit.dask")

DATA = np.random.default_rng(0).normal(1, 0.1, (2400, 3))
IDS = np.random.default_rng(1).integers(0, 50, 2400)


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Even without a dashboard the scheduler serves HTTP, by default on every interface.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("name", sorted(set(skd.__all__) - {"segment_stats"}))
def test_results_equal_those_in_memory(client, name):
    def call(library, data, ids):
        special = {"segment_count": (ids, 60), "scatter_nd": (ids[:, None], data, (60, 3))}
        return getattr(library, name)(*special.get(name, (data, ids, 60)))

    lazy = call(skd, da.from_array(DATA, 400), da.from_array(IDS, 700))
    assert_allclose(client.compute(lazy).result(60), call(sk, DATA, IDS), rtol=1e-12)


def test_statistics_of_csr_blocks(client):
    dense = DATA * (DATA > 1)
    blocks = da.from_array(dense, 400).map_blocks(csr_array, meta=csr_array((0, 0)))
    lazy = skd.segment_stats(blocks, IDS, 50, stats=["mean", "var"])
    for name, expected in sk.segment_stats(dense, IDS, 50, stats=list(lazy)).items():
        assert_allclose(client.compute(lazy[name]).result(60).to_dense(), expected, rtol=1e-12)


def test_a_bad_id_comes_back_with_its_global_position(client):
    ids = np.where(np.arange(2400) == 1234, 60, IDS)
    with pytest.raises(IndexError, match=r"segment_ids\[1234\] = 60"):
        client.compute(skd.segment_sum(da.from_array(DATA, 400), ids, 60)).result(60)


def test_a_worker_is_lost_part_way(client, tmp_path):
    marker, test_process = tmp_path / "lost", os.getpid()

    def load(chunk):
        # The first worker to reach its fifth chunk dies, with the partials that it holds.
        (tmp_path / f"{os.getpid()}-{chunk[0]}").touch()
        has_partials = len(list(tmp_path.glob(f"{os.getpid()}-*"))) > 4
        if has_partials and os.getpid() != test_process and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    rows = da.arange(2400, chunks=100).map_blocks(load, meta=np.empty(0, int))
    out = client.compute(skd.segment_var(rows, IDS, 60)).result(60)
    assert marker.exists()
    assert_allclose(out, sk.segment_var(np.arange(2400), IDS, 60), rtol=1e-12)
