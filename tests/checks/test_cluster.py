from shardsmith.checks.validate import validate
from tests.support.dask_cluster import DaskCluster
from tests.support.validation import CASES, checked, flip


def test_a_cluster_finds_what_a_local_run_finds(workshop, tmp_path):
    for kind in ("insightface", "imagenet", "webdataset"):
        flip(workshop.copy(kind, tmp_path / "data" / kind) / CASES[kind].shard, 130)
    (tmp_path / "cluster").mkdir()
    cluster = DaskCluster(tmp_path / "cluster")
    try:
        cluster.add_worker(cluster.code)
        cluster.await_workers(1)
        remote = validate(tmp_path / "data", deep=True, scheduler=cluster.address, quiet=True)
    finally:
        cluster.close()
    assert [each.ok for each in remote.datasets] == [False] * 3
    assert remote == checked(tmp_path / "data", deep=True)
