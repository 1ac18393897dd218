"""pystream.dask.apply on a real cluster: two worker processes, on loopback."""

import os
import signal
import time

import numpy as np
import pytest
from call_checks import same
from dask_kernels import SOURCE, laplace
from processes import pocl_twice

import pystream as ps

pytestmark = pytest.mark.slow

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
apply = pytest.importorskip("pystream.dask").apply

m = ps.compile(SOURCE)
GRID = np.random.default_rng(0).integers(0, 9, (23, 31)).astype("int32")
PATIENCE = 120


def two_devices():
    """The environment in which the workers have PoCL's CPU twice, if there is a PoCL."""
    if not any("Portable" in each.driver for each in ps.devices()):
        return {}
    only = {"OCL_ICD_FILENAMES": "", "PYSTREAM_CLANG": "none", "PYSTREAM_DEVICE": ""}
    return pocl_twice() | only


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        env=two_devices(),
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def job(grid):
    bins = np.zeros(9, "int32")
    smooth = apply(m.laplace, grid, depth=1)
    return [smooth, apply(m.tally, smooth, axis=0)[0], apply(m.histogram, grid, bins, bins + 0)[0]]


def check(client, futures):
    answers = laplace(GRID), laplace(GRID).sum(0), np.bincount(GRID.ravel())
    for future, expected in zip(futures, answers, strict=True):
        same(future.result(PATIENCE), expected, "int32")


def test_workers_translate_once_and_keep_no_stream(client):
    def state():
        from pystream._compile import _restore

        return _restore.cache_info().misses, sum(each.memory().streams for each in ps.devices())

    for chunks in [(4, 11), (6, 16)]:
        check(client, client.compute(job(da.from_array(GRID, chunks))))
    assert list(client.run(state).values()) == [(1, 0)] * 2


def test_workers_take_turns_among_like_devices(client):
    if not two_devices():
        pytest.skip("needs PoCL")

    def devices_used():
        with ps.profile() as profile:
            apply(m.laplace, da.from_array(GRID), depth=1).compute(scheduler="sync")
        return {ps.devices().index(launch.device) for launch in profile.launches}

    workers = client.scheduler_info()["workers"]
    futures = [client.submit(devices_used, workers=[address], pure=False) for address in workers]
    assert sorted(map(list, client.gather(futures))) == [[0], [1]]


def test_a_workers_error_keeps_its_class(client):
    future = client.compute(apply(m.laplace, da.from_array(GRID, (4, 11)), depth=0))
    with pytest.raises(ps.BoundsError, match="laplace"):
        future.result(PATIENCE)


def test_a_worker_killed_mid_run_loses_nothing(client, tmp_path):
    waiting, released = tmp_path / "waiting", tmp_path / "released"

    def hold_one_block(block, block_id=None):
        """Stops a worker that has a finished block of the stencil, until it has been killed."""
        if block_id == (3, 1) and not released.exists():
            (tmp_path / "pid").write_text(str(os.getpid()))
            (tmp_path / "pid").rename(waiting)
            time.sleep(PATIENCE)
        return block

    smooth, _, counts = job(da.from_array(GRID, (4, 11)))
    smooth = smooth.map_blocks(hold_one_block, meta=GRID[:0])
    workers = set(client.run(os.getpid).values())
    futures = client.compute([smooth, apply(m.tally, smooth, axis=0)[0], counts])
    deadline = time.monotonic() + PATIENCE
    while not waiting.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    victim = int(waiting.read_text())
    assert victim in workers and not futures[0].done()
    released.touch()
    os.kill(victim, signal.SIGKILL)
    check(client, futures)
