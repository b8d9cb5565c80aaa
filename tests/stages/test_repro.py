"""The real DVC and make, in a repository that a team has made its own.

Its raw data is tracked by `dvc add` and `dvc import`. A stage of the team's makes a class list for
one variant, and another trains on the shards.
"""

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
from tests.support.files import files_below, put
from tests.support.repository import ROOT, Repository, ran, rebuilt

pytestmark = pytest.mark.xdist_group("dvc")

FACES = "data/raw/faces é [$HOME] &"
REC = f"{FACES}/train.rec"
PARAMS = f"""\
train: {{lr: 0.1}}
python: 3.11
face:
  a: {{source: '{REC}', identities: 010, clients: "2", min_images: 8, max_images: 16}}
segmentation:
  a: {{source: data/raw/pairs/images, masks: data/raw/pairs/masks, size: 8, val: 1e-1}}
split:
  a: {{source: lists/pets.csv, classes: data/kept.txt, metadata: lists/sites.csv,
      partition: natural, by: site}}
"""
OWN_STAGES = """\
  filter:
    cmd: grep -v '^#' lists/classes.txt > data/kept.txt
    deps: [lists/classes.txt]
    outs: [data/kept.txt]
  train:
    cmd: [echo epoch >> checkpoint.pt, "echo '{}' > reports/train.json"]
    deps: [data/shards/face/a]
    params: [train]
    outs: [checkpoint.pt: {persist: true}]
    metrics: [reports/train.json: {cache: false}]
"""
FACE = "data/shards/face/a/split_pretrain_10"
PETS = [f"{label}/{number}.jpg" for label in ("cat", "dog", "eel") for number in range(4)]
SPLIT = {"split_index@a", "partition@a", "write_shards@a", "validate_split@a"}


def write_raw_data(repository, sample):
    shutil.copytree(sample / "faces", repository / FACES)
    for name, image in zip(PETS, sorted((sample / "photos").rglob("*.jpg")), strict=False):
        put(repository / "data/raw/animals/pets" / name, image.read_bytes())
    rows = [f"../data/raw/animals/pets/{name}" for name in PETS]
    put(repository / "lists/pets.csv", "path,label\n" + "".join(f"{r},{r[-9:-6]}\n" for r in rows))
    sites = "".join(f"{row},{'ab'[n % 2]}\n" for n, row in enumerate(rows))
    put(repository / "lists/sites.csv", f"path,site\n{sites}")
    put(repository / "lists/classes.txt", "cat\ndog\neel\n")
    put(repository / "model.pt", "pretrained")


@pytest.fixture(scope="module")
def built(tmp_path_factory, sample, warm_venv):
    home = tmp_path_factory.mktemp("built")
    registry = Repository(home / "registry")
    for kind in ("images", "masks"):
        for path in sorted((sample / "segmentation" / kind).iterdir())[:10]:
            put(registry / "pairs" / kind / path.name, path.read_bytes())
    registry.git("init", "--quiet")
    registry.commit()

    repository = Repository.new(home / "repository", warm_venv)
    repository.git("init", "--quiet")
    write_raw_data(repository, sample)
    repository.set_params(PARAMS)
    repository.append("dvc.yaml", OWN_STAGES)
    remote = f"remote = store\n['remote \"store\"']\nurl = {home}/store\n"
    repository.append(".dvc/config", remote)
    repository.dvc("add", REC, f"{FACES}/train.idx", "data/raw/animals", "model.pt")
    repository.dvc("import", str(registry.root), "pairs", "--out", "data/raw/pairs")

    output = repository.make("shards")
    assert {"filter", "client_split@a"} <= ran(output)
    assert not {"train", "sample"} & ran(output)
    assert f"{FACE}: " in output
    assert output.rstrip().endswith("Open data/report.html to look at it.")
    assert ran(repository.dvc("repro")) == {"train"}
    repository.commit()
    repository.dvc("push")
    return repository


@pytest.fixture
def repository(built, tmp_path):
    return built.copy(tmp_path / "repository")


@pytest.fixture
def clone(built, tmp_path, warm_venv):
    built.git("clone", "--quiet", ".", str(tmp_path / "clone"))
    return Repository.around(tmp_path / "clone", warm_venv)


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def hook(folder, code):
    """The environment in which every Python runs ``code`` as it starts."""
    text = f"import os, subprocess, sys\n{code}"
    return {"PYTHONPATH": str(put(folder / "hook/sitecustomize.py", text).parent)}


def before_the_manifest(folder, statement):
    """The environment in which a stage runs ``statement`` once its shards are written."""
    code = f"""
def watch(event, given):
    if event == "open" and str(given[0]).endswith("manifest.json") and given[2] & os.O_CREAT:
        {statement}

sys.addaudithook(watch)
"""
    return hook(folder, code)


def assert_built_as_by_the_command(repository, folder, *flags):
    flags = ["--identities", "10", "--min-images", "8", "--max-images", "16", *flags]
    source = repository / REC
    assert main(["face", str(source), str(folder / "own"), *flags]) == 0
    assert files_below(repository / "data/shards/face/a") == files_below(folder / "own")


def test_after_a_build_dvc_and_git_are_clean_and_the_sample_is_not_there(built, tmp_path):
    built.dvc("status", "--quiet")
    assert built.git("status", "--porcelain") == ""
    assert not (built / "data/sample").exists()
    assert_built_as_by_the_command(built, tmp_path, "--clients", "2")
    meta = json.loads((built / "data/shards/segmentation/a/meta.json").read_text())
    assert meta["num_examples"] == {"train": 9, "val": 1, "test": 0}


def test_the_graph_leads_from_raw_data_and_the_teams_stage_to_their_training(built):
    graph = built.dvc("dag", "--dot").replace("inputs/dvc.yaml:", "").replace('"', "")
    for edge in (
        f"{REC}.dvc -> scan_face_a",
        "data/raw/pairs.dvc -> scan_segmentation_a",
        "data/raw/animals.dvc -> scan_split_a",
        "filter -> scan_split_a",
        "scan_face_a -> label_index@a",
        "client_split@a -> train",
    ):
        assert edge in graph


def test_the_client_count_reruns_the_split_alone_and_shows_in_metrics_and_plots(repository):
    repository.replace("params.yaml", 'clients: "2"', "clients: 5")
    output = repository.dvc("repro", SHELL=shutil.which("dash") or "/bin/sh")
    assert rebuilt(output) == {"client_split@a", "validate_face@a", "report", "train"}
    assert len(list((repository / FACE).glob("client_*"))) == 5
    changes = json.loads(repository.dvc("metrics", "diff", "--json"))
    assert list(changes) == ["reports/face/a/metrics.json"]
    assert changes["reports/face/a/metrics.json"]["clients"] == {"old": 2, "new": 5, "diff": 3}
    repository.dvc("plots", "show")
    assert '"client": "4"' in (repository / "dvc_plots/index.html").read_text()


@pytest.mark.parametrize("shell", ["zsh", "fish", "tcsh"])
def test_the_commands_run_in_any_login_shell(built, shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    lines = (built / "dvc.lock").read_text() + (built / "inputs/dvc.lock").read_text()
    (python,) = set(re.findall(r"env PATH.*?python", " ".join(lines.split())))
    path = f"/a folder:{os.environ['PATH']}"
    command = f"{python} -c 'import sys; print(sys.executable)'"
    output = Repository.around(tmp_path).run(shell, "-c", command, PATH=path)
    assert output.rstrip().endswith(".venv/bin/python")


def test_an_experiment_sets_a_parameter(repository):
    output = repository.dvc("exp", "run", "-S", "face.a.clients=3", "train")
    assert rebuilt(output) == {"client_split@a", "train"}
    assert len(list((repository / FACE).glob("client_*"))) == 3


def test_no_changed_side_file_is_missed(repository):
    def sizes():
        return (repository / "reports/split/a/clients.csv").read_text().split()[1:]

    before = repository.shards()
    path = sorted((repository / "data/raw/pairs/masks").iterdir())[0]
    with Image.open(path) as mask:
        mask.point(lambda value: value ^ 1).save(path)
    index = repository / FACES / "train.idx"
    index.write_text("".join(reversed(index.read_text().splitlines(keepends=True))))
    pets = repository / "data/raw/animals/pets"
    with Image.open(pets / PETS[0]) as image:
        image.rotate(90).save(pets / PETS[0])
    assert rebuilt(repository.dvc("repro", "report")) - {"partition@a"} == {
        *("label_index@a", "client_split@a", "validate_face@a"),
        *("tfrecord_pack@a", "validate_segmentation@a"),
        *("split_index@a", "write_shards@a", "validate_split@a", "report"),
    }
    changed = {
        name.split("/")[0] for name, _ in set(before.items()) ^ set(repository.shards().items())
    }
    assert changed == {"face", "segmentation", "split"}
    assert "data/raw/animals.dvc" in repository.git("status", "--porcelain")

    assert sizes() == ["0,6", "1,6"]
    repository.replace("lists/sites.csv", "cat/0.jpg,a", "cat/0.jpg,b")
    assert rebuilt(repository.make("shards")) == {*SPLIT, "report"}
    assert sizes() == ["0,5", "1,7"]

    repository.replace("lists/classes.txt", "eel", "#eel")
    output = repository.dvc("repro", "validate_split")
    assert rebuilt(output) == {"filter", *SPLIT} - {"split_index@a"}
    assert sizes() == ["0,3", "1,5"]


def test_a_source_outside_is_scanned_every_time_and_moving_it_rebuilds_no_shard(built, repository):
    moved = shutil.copytree(repository / FACES, repository.root.parent / "elsewhere")
    for path in moved.iterdir():
        os.utime(path, (1, 1))
    repository.replace("params.yaml", FACES, str(moved))
    assert "face.a: names other paths" in repository.dvc("repro", fails=True)
    assert rebuilt(repository.make("shards")) == {"validate_face@a"}

    flip(moved / "train.rec", 5000)
    output = repository.dvc("repro", "client_split")
    assert ran(output) == {"scan_face_a", "label_index@a", "client_split@a"}

    shards = repository.shards()
    shutil.rmtree(moved)
    assert f"{moved}/train.rec: does not exist" in repository.dvc("repro", fails=True)
    assert repository.shards() == shards


def test_a_new_variant_stops_a_bare_repro_and_make_builds_it_after_the_stage_it_needs(repository):
    repository.replace("params.yaml", "sweep: {}", "sweep: {b: {source: data/all.csv, clients: 2}}")
    command = "sed s,../data/,, lists/pets.csv > data/all.csv"
    repository.append("dvc.yaml", f"  list:\n    cmd: {command}\n    outs: [data/all.csv]\n")
    output = repository.dvc("repro", fails=True)
    assert "sweep.b: is new. Run `make shards`" in output
    assert rebuilt(output) == set()

    # The images that the new CSV names are known only once it is there.
    assert rebuilt(repository.make("shards")) == {"list", "sweep@b", "validate_sweep@b", "report"}
    assert "data/raw/animals" in (repository / "inputs/dvc.yaml").read_text().split("sweep_b")[1]

    repository.replace("params.yaml", "{b: {source: data/all.csv, clients: 2}}", "{}")
    assert rebuilt(repository.dvc("repro")) == set()


def test_rewording_the_library_reruns_nothing_and_a_new_version_only_its_pipeline(repository):
    # `python -m` finds this copy before the installed library.
    shutil.copytree(ROOT / "shardsmith", repository / "shardsmith")
    repository.replace("shardsmith/repository/scan.py", "has changed since", "differs from when")
    repository.append("shardsmith/pipelines/face.py", "# Reworded.\n")
    repository.replace("params.yaml", "lr: 0.1", "lr: 0.2")
    assert ran(repository.dvc("repro", "report")) == set()

    versions = repository / "stages/versions.yaml"
    versions.write_text(re.sub("(?m)^segmentation: ", r"\g<0>1", versions.read_text()))
    assert ran(repository.dvc("repro", "report")) == {"scan_segmentation_a", "tfrecord_pack@a"}

    shutil.rmtree(repository / "shardsmith")
    assert "other output versions than the installed" in repository.make("shards", fails=True)


def test_when_every_stage_fails_the_teams_files_and_the_shards_stay(
    repository, tmp_path, warm_venv
):
    def theirs():
        made = (".dvc/", ".git/", ".venv/", "data/work/", "data/scratch/", "data/report.html")
        files = files_below(repository.root).items()
        return {name: content for name, content in files if not name.startswith(made)}

    (repository / ".venv").unlink()
    put(repository / "model.pt", "fine-tuned")
    repository.append("checkpoint.pt", "an epoch that DVC has not seen\n")
    put(repository / "notes.txt", "untracked")
    put(repository / "data/raw/new/bird.jpg", "not added yet")
    put(repository / "data/raw/animals/new.txt", "in a tracked folder")
    image = repository / "data/raw/animals/pets" / PETS[3]
    image.write_bytes(image.read_bytes()[:700])
    before = theirs()
    Repository.around(repository.root, warm_venv)

    output = repository.make("shards", fails=True)
    assert f"{PETS[3]}: " in output
    stages = re.findall(r"(?m)^  (\S+@a|report|declared|scan_\w+):$", locks_of(repository))
    failing = hook(tmp_path, "if 'DVC_STAGE' in os.environ: os._exit(1)")
    output = repository.dvc("repro", "report", "--force", "--ignore-errors", **failing)
    assert {*stages, "filter"} == ran(output)
    assert output.count("exited with 1") == len(stages) == 15

    (repository / ".venv").unlink()
    changed = {name for name, _ in set(before.items()) ^ set(theirs().items())}
    # DVC's own records, and the summary of the run.
    assert changed <= {"data/raw/animals.dvc", "dvc.lock", "inputs/dvc.lock", "data/ci/summary.md"}


def locks_of(repository):
    return (repository / "dvc.lock").read_text() + (repository / "inputs/dvc.lock").read_text()


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_run_leaves_the_last_good_shards_and_resumes(built, repository, tmp_path, blow):
    repository.replace("params.yaml", 'clients: "2"', "clients: 5")
    stopping = before_the_manifest(tmp_path, f"os.killpg(0, {blow:d})")
    repository.make("shards", fails=True, **stopping)
    assert repository.shards() == built.shards()
    output = repository.dvc("repro", "client_split")
    records = re.search(r"(\d+) records .* resumed with (\d+) done", output)
    assert records[1] == records[2]
    assert_built_as_by_the_command(repository, tmp_path, "--clients", "5")


def test_a_command_is_refused_the_folder_that_a_stage_is_writing(repository, tmp_path):
    repository.replace("params.yaml", 'clients: "2"', "clients: 5")
    second = [".venv/bin/shardsmith", "face", FACES, "data/shards/face/a", "--identities=10"]
    intruding = before_the_manifest(tmp_path, f"[subprocess.run({second}) for _ in range(2)]")
    output = repository.dvc("repro", "client_split", **intruding)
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
    assert "127.0.0.1" not in locks_of(repository)
    flags = ["--clients", "2", "--preset", "federated", "--probe-images", "3"]
    assert_built_as_by_the_command(repository, tmp_path, *flags)


def test_a_fresh_clone_pulls_what_it_needs_and_builds(clone, tmp_path):
    clone.replace("params.yaml", 'clients: "2"', "clients: 5")
    assert "client_split@a" in rebuilt(clone.dvc("repro", "--pull", "validate_face"))
    assert_built_as_by_the_command(clone, tmp_path, "--clients", "5")


def test_check_pulls_only_the_shards_and_validates_them(built, clone):
    put(clone / "model.pt", "fine-tuned")
    clone.make("check")
    assert clone.shards() == built.shards()
    assert (clone / "model.pt").read_text() == "fine-tuned"
    theirs = (REC, "data/raw/animals", "data/raw/pairs", "data/kept.txt", "checkpoint.pt")
    assert [name for name in theirs if (clone / name).exists()] == []

    flip(clone / FACE / "client_0000/train.rec", 100)
    assert "client_0000/train.rec" in clone.make("validate", fails=True)
    assert "<failure" in (clone / "data/ci/junit.xml").read_text()
    assert "data/shards/face/a" in clone.make("check", fails=True)


def test_check_fails_on_a_commit_that_changes_only_dvc_files(repository, clone):
    flip(repository / REC, 5000)
    flip(repository / "data/raw/animals/pets" / PETS[0], 700)
    repository.dvc("add", REC, "data/raw/animals")
    repository.commit()
    clone.git("pull", "--quiet", str(repository.root))
    assert clone.git("diff", "--name-only", "HEAD~").count("\n") == 2
    output = clone.make("check", fails=True)
    assert f"scan_face_a: {FACES} has changed" in output
    assert f"scan_face_a: {REC} has changed" in output
    assert "scan_split_a: data/raw/animals has changed" in output
    assert output.count("has changed") == 3


def test_check_names_each_way_in_which_the_lock_is_stale(clone):
    clone.replace("params.yaml", "size: 8", "size: 9")
    clone.replace("params.yaml", "sweep: {}", "sweep: {b: {source: lists/pets.csv, clients: 2}}")
    clone.append("stages/client_split.py", "# An edit.\n")
    clone.append("lists/classes.txt", "fox\n")
    clone.append("lists/sites.csv", "\n")
    clone.append("reports/face/a/metrics.json", "\n")
    output = clone.make("check", fails=True)
    for line in (
        "scan_segmentation_a: params.yaml has changed: segmentation.a",
        "validate_sweep@b: has not run",
        "client_split@a: stages/client_split.py has changed",
        "filter: lists/classes.txt has changed",
        "scan_split_a: lists/sites.csv has changed",
        "reports/face/a/metrics.json differs",
    ):
        assert line in output
