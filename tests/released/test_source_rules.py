"""Where a source is read otherwise now, what the release made of it still holds."""

import os
import subprocess
import sys

import pytest

from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError
from shardsmith.core.parallel import Pool
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.pipelines.dividing import divide
from shardsmith.pipelines.split import SplitParams, open_source, split
from shardsmith.repository.artifacts import load_index, save_index
from shardsmith.sidecars.partition import labels_digest
from tests.released.release import NoReleaseError, extract_release
from tests.support.files import files_below, json_of, put
from tests.support.trees import flat
from tests.support.written import greys

pytestmark = pytest.mark.xdist_group("source rules")  # so that the release builds them once

CLIENTS = ("client_0000", "client_0001")
PETS = [f"{name}/{n}.png" for name in ("cat", "dog") for n in range(3)]
ROWS = [f"{name},{name[:3]}" for name in PETS]
# The images of each source, of which the nth has the grey n, and the lines of its table.
SOURCES = {
    "numbered": ([f"{name}/{n}.png" for name in (1, 10, 2) for n in range(2)], None),
    "extensions": ([*PETS, "cat/0a.gif", "dog/1.heic", "stray.png"], None),
    "root": ([*(f"images/{name}" for name in PETS), "about/notes.txt"], None),
    "split-names": (
        [f"{top}/{name}" for top in ("training_set", "test_set") for name in PETS],
        None,
    ),
    "eval": ([f"{top}/{name}" for top in ("train", "eval") for name in PETS], None),
    "domains": ([f"{top}/{name}" for top in ("photo", "sketch") for name in PETS], None),
    "set": (PETS, ["path,label,set", f"{ROWS[0]},test", *(f"{row},train" for row in ROWS[1:])]),
    "missing": (PETS, ["path,label", f"{PETS[0]},NA", *ROWS[1:]]),
}
OPTIONS = {"domains": {"levels": "domain/label"}}
# The greys that the release trained on, and that are no longer for training.
GONE = {"split-names": set(range(6, 12)), "set": {0}, "missing": {0}}

_BUILD = """
import sys
from shardsmith.pipelines.split import split
for out, source in zip(sys.argv[1::2], sys.argv[2::2]):
    val = 0.3 if out.endswith("held-out") else 0
    split(source, out, clients=2, val=val, format="webdataset", workers=1, quiet=True)
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Each source, and what the release built from it."""
    root, found = tmp_path_factory.mktemp("rules"), {}
    try:
        release = extract_release(root / "release")
    except NoReleaseError as error:
        if "CI" in os.environ:
            raise
        pytest.skip(str(error))
    for name, (images, lines) in SOURCES.items():
        for grey, image in enumerate(images):
            put(root / name / image, flat(grey, kind="GIF" if image.endswith("gif") else "PNG"))
        source = put(root / name / "list.csv", "\n".join(lines)) if lines else root / name
        found[name] = source, root / f"{name}-built"
    found["held-out"] = root / "eval", root / "held-out"
    arguments = [path for source, out in found.values() for path in (out, source)]
    environment = {**os.environ, "PYTHONPATH": str(release)}
    command = [sys.executable, "-c", _BUILD, *arguments]
    subprocess.run(command, cwd=release, env=environment, check=True, capture_output=True)
    return found


def held_by_clients(out):
    return [{grey for grey, _ in greys(out / client)} for client in CLIENTS]


# The release itself rejected what it built of "root", which has a class without images.
@pytest.mark.parametrize("name", [name for name in SOURCES if name != "root"])
def test_a_released_dataset_still_matches_its_source(made, name):
    source, built = made[name]
    (result,) = validate(built, source=source, workers=1).datasets
    assert "source" in result.checks
    assert [each for each in result.findings if each.severity == "error"] == []


@pytest.mark.parametrize("name", SOURCES)
def test_the_rules_v1_give_the_released_shards(made, name, tmp_path):
    source, built = made[name]
    how = {"source_rules": "v1", "shuffle": False, "workers": 1}
    split(source, tmp_path, clients=2, format="webdataset", **how)
    ours, theirs = files_below(tmp_path), files_below(built)
    shards = [name for name in theirs if name.endswith((".tar", "partition.json"))]
    assert [ours[name] for name in shards] == [theirs[name] for name in shards]


@pytest.mark.parametrize("name", SOURCES)
def test_a_released_partition_gives_each_client_the_same_images(made, name, tmp_path):
    source, built = made[name]
    options = {"on_error": "skip", "format": "webdataset", "workers": 1, **OPTIONS.get(name, {})}
    split(source, tmp_path, from_partition=built / "partition.json", **options)
    gone = GONE.get(name, set())
    assert held_by_clients(tmp_path) == [each - gone for each in held_by_clients(built)]
    assert validate(tmp_path, source=source, workers=1).ok
    now = open_any(AnySourceParams(source=source, **OPTIONS.get(name, {})), Pool())
    written = json_of(tmp_path / "partition.json")
    assert written["labels_digest"] == labels_digest(now.labels_of("train"))


def test_a_holdout_beside_a_split_that_was_not_seen_names_the_flag(made, tmp_path):
    source, built = made["held-out"]
    options = {"from_partition": built / "partition.json", "format": "webdataset", "workers": 1}
    with pytest.raises(DataError, match="--source-rules v1"):
        split(source, tmp_path, **options)
    split(source, tmp_path, source_rules="v1", **options)
    assert sorted(greys(tmp_path, "val")) == sorted(greys(built, "val")) != []


def test_the_stages_renumber_a_partition_as_the_command_does(made, tmp_path):
    source, built = made["set"]
    params = SplitParams(source=source, from_partition=built / "partition.json")
    save_index(tmp_path, open_source(params, Pool()))
    clients = divide(params, load_index(tmp_path, source)).clients
    # The table's first row is now for testing, so each other moves up by one.
    then = json_of(built / "partition.json")["clients"]
    assert [each.tolist() for each in clients] == [[n - 1 for n in own if n] for own in then]
