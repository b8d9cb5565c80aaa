"""The real DVC, on three pipelines whose sources lie outside the sample."""

import json
import os
import re
import shutil
import signal

import pytest
from distributed import Client
from PIL import Image

from shardsmith.cli.main import main
from tests.support.dask_cluster import DaskCluster
from tests.support.files import put
from tests.support.repository import Repository, rebuilt
from tests.support.small_builds import tree

pytestmark = pytest.mark.xdist_group("dvc")

RAW = "data/raw é [$HOME] *"
PARAMS = f"""\
face:
  a: {{source: '{RAW}/faces/', identities: 010, clients: "2", min_images: 8, max_images: 16}}
imagenet:
  a: {{source: '{RAW}/imagenet', classes: '{RAW}/classes.txt', train_shards: 2, val_shards: 1}}
segmentation:
  a: {{source: '{RAW}/segmentation/images', masks: '{RAW}/segmentation/masks', size: 8, val: 1e-1}}
"""
FACE = "data/shards/face/a/split_pretrain_10"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    repository = Repository.new(tmp_path_factory.mktemp("built") / "repository")
    assert main(["sample", str(repository / RAW)]) == 0
    for unused in ("cifar", "photos"):
        shutil.rmtree(repository / RAW / unused)
    (repository / RAW / "classes.txt").write_text("3\n1\n")
    repository.set_params(PARAMS)
    output = repository.make("shards")
    assert f"{FACE}: " in output
    assert output.rstrip().endswith("Open data/report.html to look at it.")
    repository.git("add", "--all")
    repository.git("commit", "--quiet", "--message", "Build")
    return repository


@pytest.fixture
def repository(built, tmp_path):
    return built.copy(tmp_path / "repository")


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def test_a_second_run_rebuilds_nothing_and_leaves_git_clean(built):
    assert rebuilt(built.dvc("repro")) == set()
    assert built.git("status", "--porcelain") == ""


def test_left_out_keys_get_their_defaults_and_values_are_those_that_dvc_reads(built):
    face = json.loads((built / FACE / "manifest.json").read_text())["parameters"]
    assert (face["identities"], face["clients"], face["seed"], face["pool"]) == (10, 2, 100, "last")
    meta = json.loads((built / "data/shards/segmentation/a/meta.json").read_text())
    assert meta["num_examples"] == {"train": 54, "val": 6, "test": 0}


def test_the_stages_give_the_same_bytes_as_the_command(built, tmp_path):
    flags = ["--identities", "10", "--clients", "2", "--min-images", "8", "--max-images", "16"]
    assert main(["face", str(built / RAW / "faces"), str(tmp_path), *flags]) == 0
    for name in ("manifest.json", "client_0001/train.rec"):
        own = tmp_path / "split_pretrain_10" / name
        assert own.read_bytes() == (built / FACE / name).read_bytes()


def test_the_client_count_reruns_the_split_alone_and_shows_in_metrics_and_plots(repository):
    repository.replace("params.yaml", 'clients: "2"', "clients: 5")
    assert rebuilt(repository.dvc("repro")) == {"client_split@a", "validate_face@a", "report"}
    assert len(list((repository / FACE).glob("client_*"))) == 5
    changes = json.loads(repository.dvc("metrics", "diff", "--json"))
    assert list(changes) == ["reports/face/a/metrics.json"]
    assert changes["reports/face/a/metrics.json"]["clients"] == {"old": 2, "new": 5, "diff": 3}
    repository.dvc("plots", "show")
    assert '"client": "4"' in (repository / "dvc_plots/index.html").read_text()


def test_touching_and_moving_sources_rebuilds_nothing(repository):
    (repository / RAW).rename(moved := repository.root.parent / "elsewhere")
    for path in moved.rglob("*"):
        os.utime(path, (1, 1))
    repository.replace("params.yaml", RAW, str(moved))
    assert rebuilt(repository.dvc("repro")) == set()


def change_a_picture(raw):
    flip(raw / "faces/train.rec", 5000)


def change_a_mask(raw):
    path = sorted((raw / "segmentation/masks").iterdir())[0]
    with Image.open(path) as mask:
        mask.putpixel((8, 8), mask.getpixel((8, 8)) ^ 1)
        mask.save(path)


def change_the_class_list(raw):
    flip(raw / "classes.txt", 0)


@pytest.mark.parametrize(
    ("change", "stages"),
    [
        (change_a_picture, {"label_index@a", "client_split@a", "validate_face@a"}),
        (change_a_mask, {"tfrecord_pack@a", "validate_segmentation@a"}),
        (change_the_class_list, {"select_classes@a", "imagenet_subset@a", "validate_imagenet@a"}),
    ],
)
def test_one_changed_byte_rebuilds_its_pipeline_alone(repository, change, stages):
    change(repository / RAW)
    assert rebuilt(repository.dvc("repro")) == {*stages, "report"}


def test_a_missing_source_stops_the_run_before_any_output_is_removed(built, repository):
    shutil.rmtree(repository / RAW / "faces")
    assert f"{RAW}/faces: does not exist" in repository.dvc("repro", fails=True)
    assert repository.shards() == built.shards()


def test_make_brings_back_the_output_of_a_stage_that_failed(built, repository):
    picture = sorted((repository / RAW / "segmentation/images").iterdir())[3]
    picture.write_bytes(picture.read_bytes()[:700])
    output = repository.make("shards", fails=True)
    assert "tfrecord_pack@a" in rebuilt(output)
    assert f"{picture.name}: " in output
    repository.dvc("checkout", "tfrecord_pack@a")
    assert repository.shards() == built.shards()


def before_the_manifest(folder, statement):
    """The environment in which a stage runs ``statement`` once its shards are written."""
    hook = f"""
import os, subprocess, sys

def watch(event, given):
    if event == "open" and str(given[0]).endswith("provenance.bin") and given[1] == "w":
        {statement}

sys.addaudithook(watch)
"""
    return {"PYTHONPATH": str(put(folder / "hook/sitecustomize.py", hook.encode()).parent)}


def assert_built_as_by_the_command(repository, folder, *flags):
    flags = ["--identities", "10", "--min-images", "8", "--max-images", "16", *flags]
    assert main(["face", str(repository / RAW / "faces"), str(folder / "own"), *flags]) == 0
    assert tree(repository / "data/shards/face/a") == tree(folder / "own")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_run_is_undone_by_a_checkout_and_then_resumes(built, repository, tmp_path, blow):
    repository.replace("params.yaml", 'clients: "2"', "clients: 5")
    hook = before_the_manifest(tmp_path, f"os.killpg(0, {blow:d})")
    repository.make("shards", fails=True, **hook)
    repository.dvc("checkout", "client_split@a")
    assert repository.shards() == built.shards()
    records = re.search(r"(\d+) records .* resumed with (\d+) done", repository.make("shards"))
    assert records[1] == records[2]
    assert_built_as_by_the_command(repository, tmp_path, "--clients", "5")


def test_a_command_is_refused_the_folder_that_a_stage_is_writing(repository, tmp_path):
    repository.replace("params.yaml", 'clients: "2"', "clients: 5")
    second = [
        ".venv/bin/shardsmith",
        "face",
        f"{RAW}/faces",
        "data/shards/face/a",
        "--identities=10",
    ]
    output = repository.dvc(
        "repro", **before_the_manifest(tmp_path, f"[subprocess.run({second}) for _ in range(2)]")
    )
    assert output.count("split_pretrain_10: another build is writing it") == 2
    assert_built_as_by_the_command(repository, tmp_path, "--clients", "5")


def test_the_federated_preset_on_a_cluster_from_the_environment(repository, tmp_path):
    repository.replace(
        "params.yaml", 'clients: "2"', "clients: 2, preset: federated, probe_images: 3"
    )
    cluster = DaskCluster(tmp_path / "cluster")
    try:
        cluster.add_worker(cluster.code)
        cluster.await_workers(1)
        repository.dvc("repro", "validate_face", SHARDSMITH_SCHEDULER=cluster.address)
        with Client(cluster.address, set_as_default=False) as client:
            (tasks,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    finally:
        cluster.close()
    assert tasks >= 6  # the three folders, each written and validated
    assert "127.0.0.1" not in (repository / "dvc.lock").read_text()
    flags = ["--clients", "2", "--preset", "federated", "--probe-images", "3"]
    assert_built_as_by_the_command(repository, tmp_path, *flags)


def test_a_stage_refuses_a_source_that_changed_since_the_scan(repository):
    change_a_picture(repository / RAW)
    output = repository.run(".venv/bin/python", "-m", "stages.client_split", "a", fails=True)
    assert "has changed since it was scanned" in output


def test_verify_and_validate_pass_until_a_byte_changes(repository):
    assert repository.make("verify", "validate").count("none different") == 3
    flip(repository / FACE / "client_0000/train.rec", 100)
    assert f"{FACE}/client_0000/train.rec: differs" in repository.make("verify", fails=True)
    assert "client_0000/train.rec" in repository.make("validate", fails=True)
    assert "<failure" in (repository / "data/ci/junit.xml").read_text()


def test_the_summary_points_out_the_output_of_a_removed_variant(repository):
    (repository / "data/shards/split/old").mkdir(parents=True)
    output = repository.run(".venv/bin/python", "-m", "stages.tasks.summary")
    assert output.partition("No longer in params.yaml")[2].count("data/shards/") == 1
    assert "data/shards/split/old" in output


def test_clean_removes_only_what_the_build_made(repository):
    (repository / "data/shards/imagenet/a/notes.txt").write_text("mine")
    raw = sorted((repository / RAW).rglob("*"))
    (repository / "data/shards/sweep").mkdir()  # as DVC leaves it when the last variant is removed
    repository.make("clean")
    left = {path.name for path in (repository / "data").iterdir()}
    assert left == {"README.md", RAW.removeprefix("data/"), "shards"}
    assert [path.name for path in (repository / "data/shards").iterdir()] == ["imagenet"]
    assert sorted((repository / RAW).rglob("*")) == raw


def test_a_clone_without_sources_pulls_the_shards_and_checks_them(built, repository, tmp_path):
    repository.dvc("remote", "add", "--default", "store", str(tmp_path / "remote"))
    repository.dvc("push")
    repository.git("commit", "--quiet", "--all", "--message", "Add a remote")
    repository.git("clone", "--quiet", ".", str(tmp_path / "clone"))
    clone = Repository.around(tmp_path / "clone")
    clone.make("check")
    assert not (clone / RAW).exists()
    assert clone.shards() == built.shards()

    clone.replace("params.yaml", "train_shards: 2", "train_shards: 3")
    assert "scan_imagenet@a: changed deps: params.yaml" in clone.make("check", fails=True)
    clone.git("checkout", "params.yaml")

    clone.replace("stages/client_split.py", "def main", "# An edit.\ndef main")
    assert "client_split@a: changed deps: stages/client_split.py" in clone.make("check", fails=True)
    clone.git("checkout", "stages")

    flip(clone / FACE / "client_0000/train.rec", 100)
    assert "data/shards/face/a" in clone.make("check", fails=True)
