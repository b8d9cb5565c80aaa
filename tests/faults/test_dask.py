"""Builds on a real cluster. It is slow to start, so one cluster lives through one story."""

import dataclasses
import os
import pickle
import sys
from pathlib import Path

import pytest

from shardsmith.cli.main import main
from shardsmith.core import cluster as client_side
from shardsmith.core import parallel
from shardsmith.core.errors import WorkerLostError
from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime
from shardsmith.core.worker import View, differences
from tests.support.dask_cluster import DaskCluster
from tests.support.small_builds import COMMANDS, command, tree


@pytest.fixture
def cluster(tmp_path_factory):
    started = DaskCluster(tmp_path_factory.mktemp("cluster"))
    yield started
    started.close()


@pytest.fixture
def requests(monkeypatch):
    """Every task on its way to the cluster. A function in ``at`` runs at that many."""
    sent, at, request_for = [], {}, parallel.request_for

    def watched(function, task):
        sent.append(request_for(function, task))
        at.pop(len(sent), lambda: None)()
        return sent[-1]

    monkeypatch.setattr(parallel, "request_for", watched)
    return sent, at


def test_a_cluster_from_start_to_end(
    cluster, requests, sources, unbroken, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(sources)  # so every source path is relative, and not to the workers' folder
    monkeypatch.setenv("SHARDSMITH_CACHE", str(tmp_path / "cache"))
    doomed, threaded = cluster.add_worker(cluster.code), cluster.add_worker(cluster.code, threads=3)
    cluster.await_workers(2)
    sent, at = requests

    def build(name, folder):
        out = os.path.relpath(tmp_path / folder / "out")
        status = main(command(name, out, "--scheduler", cluster.address))
        return status, capsys.readouterr().err

    def assert_same_bytes(name, folder):
        assert build(name, folder) == (0, ""), name
        assert tree(tmp_path / folder) == tree(unbroken(name)), name

    for name in COMMANDS:
        assert_same_bytes(name, name)
    assert len(sent) > 50
    assert not any(b"JFIF" in request for request in sent)

    before = len(sent)
    assert (
        main(["validate", str(tmp_path / "split"), "--deep", "--scheduler", cluster.address]) == 0
    )
    assert len(sent) > before

    # One worker is killed while it holds tasks.
    at[len(sent) + 8] = doomed.kill
    assert_same_bytes("segmentation", "one killed")
    assert doomed.wait(10) < 0

    # Then the last one is, and the build gives up but keeps its work.
    monkeypatch.setattr(client_side, "PATIENCE_SECONDS", 2)
    at[len(sent) + 12] = threaded.kill
    status, message = build("imagefolder", "all killed")
    assert status == 1
    assert "has had no workers for 2 s" in message
    assert any((tmp_path / "all killed").rglob("checkpoints/*"))
    monkeypatch.setattr(client_side, "PATIENCE_SECONDS", 60)

    # The rerun waits for a worker.
    cluster.add_worker(cluster.code)
    assert build("imagefolder", "all killed")[0] == 0
    assert tree(tmp_path / "all killed") == tree(unbroken("imagefolder"))

    with Pool(Runtime(scheduler=cluster.address)) as pool:
        if sys.platform == "linux":  # where this one path is another file for each process
            with pytest.raises(WorkerLostError, match="sees something else at /proc/self/cmdline"):
                pool.require_visible([Path("/proc/self/cmdline")])

    with Pool(Runtime(scheduler=cluster.address)) as pool:
        edited = cluster.copy_code("edited")
        (edited / "shardsmith/extra.py").write_text("")
        unfit = [cluster.add_worker(edited), cluster.add_worker(None)]
        cluster.await_workers(3)
        with pytest.raises(WorkerLostError, match="has no shardsmith"):  # they joined late
            list(pool.map(abs, range(50), [1] * 50, "late"))
    before = len(sent)
    status, message = build("face", "unfit")
    assert (status, len(sent)) == (1, before)
    assert "runs other code: shardsmith" in message
    assert "has no shardsmith installed" in message
    assert not (tmp_path / "unfit").exists()
    for worker in unfit:
        worker.kill()
    cluster.await_workers(1)

    monkeypatch.setattr(client_side, "CONNECT_SECONDS", 2)
    at[len(sent) + 12] = cluster.scheduler.kill
    status, message = build("imagefolder", "no scheduler")
    assert (status, "scheduler no longer answers" in message) == (1, True), message
    monkeypatch.setattr(client_side, "CONNECT_SECONDS", 0.2)
    assert "no Dask scheduler answers" in build("imagefolder", "no scheduler")[1]
    assert any((tmp_path / "no scheduler").rglob("checkpoints/*"))


def test_what_makes_a_worker_unfit(tmp_path, monkeypatch):
    (file := tmp_path / "train.rec").write_bytes(b"one")
    view = pickle.loads(pickle.dumps(View.of([tmp_path, file])))

    def afresh():
        return differences(dataclasses.replace(view, nonce=os.urandom(16)))

    assert afresh() == ()
    file.write_bytes(b"two")
    assert afresh() == (f"sees something else at {file}",)
    file.unlink()
    assert afresh() == (f"cannot see {file}",)
    monkeypatch.setattr("PIL.__version__", "1.0")
    monkeypatch.setattr("simplejpeg.__version__", "2.0")
    assert "with Pillow 1.0, simplejpeg 2.0 and pyarrow" in afresh()[0]
