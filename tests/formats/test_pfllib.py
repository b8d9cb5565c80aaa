import zipfile

import numpy as np
import pytest

from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from tests.support import trees
from tests.support.files import files_below, json_of, put
from tests.support.known_images import as_bytes, write_tree
from tests.support.written import pfllib_data


@pytest.fixture
def known(tmp_path):
    return write_tree(tmp_path / "in")


@pytest.fixture
def run(tmp_path):
    def run(out="out", **options):
        options = {"clients": 2, "client_test": 0.25, "workers": 1, **options}
        split(tmp_path / "in", tmp_path / out, format="pfllib", **options)
        return tmp_path / out

    return run


@pytest.mark.parametrize("scale", [{}, {"mean": "0.485,0.456,0.406", "std": 0.2}])
def test_each_file_holds_its_normalised_images(run, known, tmp_path, scale):
    out = run(**scale)
    mean, std = (np.float32([0.485, 0.456, 0.406]), 0.2) if scale else (0.5, 0.5)
    partition = json_of(out / "partition.json")
    held = {("val", None): known["val"]}
    for name, key in (("train", "clients"), ("test", "client_test")):
        for client, rows in enumerate(partition[key]):
            held[name, client] = [known["train"][row] for row in rows]
    for (name, client), expected in held.items():
        path = out / ("val.npz" if client is None else f"{name}/{client}.npz")
        data, pixels = pfllib_data(path), np.float32([image for image, _ in expected])
        assert np.array_equal(data["x"], ((pixels / 255 - mean) / std).transpose(0, 3, 1, 2))
        assert (data["x"].dtype, data["x"].flags.writeable) == (np.float32, True)
        assert data["y"].tolist() == [label for _, label in expected]
        with zipfile.ZipFile(path) as archive:
            assert (archive.namelist(), archive.testzip()) == (["data.npy"], None)
        assert as_bytes(open_dataset(out, name, client)) == as_bytes(expected)
    assert validate(out, source=tmp_path / "in", workers=1).ok
    assert files_below(out) == files_below(run("other", workers=2, batch_bytes=999, **scale))


def test_config_json(run, known):
    config = json_of(run(partition="pathological", classes_per_client=2) / "config.json")
    statistic = config.pop("Size of samples for labels in clients")
    assert sorted(pair for own in statistic for pair in own) == [[n, 6] for n in range(4)]
    assert config == {
        "num_clients": 2,
        "num_classes": 4,
        "non_iid": True,
        "balance": False,
        "partition": "pat",
        "alpha": config["alpha"],
        "batch_size": 10,
    }


def test_config_json_has_the_scheme_of_a_partition_that_is_applied(tmp_path):
    source, first, again = trees.tree(tmp_path / "source"), tmp_path / "first", tmp_path / "again"
    scheme = {"partition": "dirichlet", "target_skew": 0.3, "clients": 2, "client_test": 0.25}
    split(source, first, format="pfllib", workers=1, **scheme)
    split(source, again, format="pfllib", workers=1, from_partition=first / "partition.json")
    config, used = json_of(again / "config.json"), json_of(first / "partition.json")["parameters"]
    assert (config["partition"], config["non_iid"], config["alpha"]) == ("dir", True, used["alpha"])
    assert config == json_of(first / "config.json")


def test_grey_images_can_keep_one_channel(run, tmp_path):
    trees.idx_files(tmp_path / "in")
    assert pfllib_data(run(channels=1) / "train/0.npz")["x"].shape == (9, 1, 8, 8)


def test_it_is_known_without_its_manifest(run, known, tmp_path):
    out = run(mean=0.1)
    expected = as_bytes(open_dataset(out, "test", 1))
    for name in ("manifest.json", "provenance.bin"):
        (out / name).unlink()
    assert as_bytes(open_dataset(out, "test", 1)) == expected
    (found,) = inspect(out, workers=1)
    assert (found.format, found.clients, sum(found.records.values())) == ("pfllib", 2, 32)


def test_damage_anywhere_is_found_without_a_manifest(run, known, tmp_path):
    whole = (run() / "test/0.npz").read_bytes()
    (tmp_path / "out/manifest.json").unlink()
    for place in (15, 400, 2000, -220, -150, -40, -1):
        changed = bytearray(whole)
        changed[place] ^= 1
        for content in (changed, whole[:place] if place != 15 else changed):
            put(tmp_path / "out/test/0.npz", bytes(content))
            assert not validate(tmp_path / "out", workers=1).ok


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"client_test": 0}, "client_test to 0.25"),
        ({"clients": None, "client_test": 0}, "Set clients"),
        ({"mean": "0.5,0.5"}, "mean has 2 numbers, but the images have 3 channels"),
        ({"std": 0}, "std"),
    ],
)
def test_what_pfllib_could_not_use_is_refused(run, known, options, words):
    with pytest.raises(UsageError, match=words):
        run(dry_run=True, **options)


def test_skips_may_not_leave_a_client_without_a_file(run, tmp_path):
    trees.tree(tmp_path / "in")
    partition = run("first") / "partition.json"
    for grey in json_of(partition)["client_test"][1]:
        put(tmp_path / "in" / trees.name_of(grey), trees.flat(grey)[:45])
    with pytest.raises(DataError, match="on every client, but 1 would lack"):
        run(on_error="skip", from_partition=partition, client_test=None)
