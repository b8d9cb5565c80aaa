import json
import struct

import numpy as np
import pytest
from PIL import Image

from shardsmith.checks.inspect import inspect
from shardsmith.checks.previews import previews_of
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.formats.discover import find_datasets
from shardsmith.pipelines.cifar import cifar
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from tests.support import trees
from tests.support.plain_cifar import write_cifar
from tests.support.validation import CASES, flip

SOURCES = {
    "folder": trees.tree,
    "csv": trees.listed,
    "webdataset": trees.tars,
    "mnist": trees.idx_files,
    "cifar": trees.cifar_100,
    "recordio": trees.recordio,
    "tfrecord": trees.tfrecords,
}


def fetch_images(path, indices, split="train", client=None):
    return previews_of(find_datasets(path)[0], split, client).fetch(indices)


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source(tmp_path, kind):
    (found,) = inspect(SOURCES[kind](tmp_path / "in"), extract=(3, tmp_path / "out"), workers=1)
    assert (found.format, sum(found.records.values())) == (kind, 24)
    assert found.labels == {0: 8, 1: 8, 2: 8}
    assert found.picture_sizes == {"32x32" if kind == "cifar" else "8x8": 24}
    assert [path.name for path in found.extracted] == [
        f"train_{8 * label:06d}_label{label}.png" for label in range(3)
    ]
    assert [np.asarray(Image.open(path)).max() for path in found.extracted] == [0, 8, 16]


@pytest.mark.parametrize("kind", CASES)
def test_every_output_with_and_without_its_manifest(workshop, tmp_path, capsys, kind):
    folder, described = workshop.copy(kind, tmp_path), []
    for _ in range(2):
        capsys.readouterr()
        assert main(["inspect", str(folder), "--workers=1"]) == 0
        assert "format" in capsys.readouterr().out
        assert main(["inspect", str(folder), "--json", "--workers=1"]) == 0
        described.append(json.loads(capsys.readouterr().out)["datasets"][0])
        for path in folder.rglob("manifest.json"):
            path.unlink()
    listed, unlisted = described
    assert listed["pipeline"] == CASES[kind].command.split()[0]
    if listed["format"] != "indices":
        assert sum(listed["picture_sizes"].values()) == sum(listed["records"].values()) > 0
        for key in ("format", "records", "clients", "labels", "picture_sizes"):
            assert listed[key] == unlisted[key]


def test_extracting_overwrites_nothing_and_leaves_the_data_alone(tmp_path):
    tree, out = trees.tree(tmp_path / "in"), tmp_path / "out"
    out.mkdir()
    (out / "train_000012_label1.png").symlink_to(tmp_path / "outside")
    with pytest.raises(UsageError, match="already has train_000012_label1"):
        inspect(tree, extract=(2, out))
    assert (len(list(out.iterdir())), (tmp_path / "outside").exists()) == (1, False)
    with pytest.raises(UsageError, match="only read"):
        inspect(tree, extract=(2, tree / "more"))
    assert main(["inspect", str(tree), "--extract", "many", str(out)]) == 2


def test_damage_is_named(tmp_path):
    flip(trees.tfrecords(tmp_path) / "train-00000-of-00001", 50)
    with pytest.raises(DataError, match="train-00000-of-00001, record 0"):
        inspect(tmp_path)


@pytest.mark.parametrize("kind", ["recordio", "tfrecord", "webdataset", "array", "folder"])
def test_images_by_client_and_index(tmp_path, kind):
    options = {"format": kind, "clients": 2, "shuffle": False, "workers": 1}
    split(trees.tree(tmp_path / "in"), out := tmp_path / "out", **options)
    greys = json.loads((out / "partition.json").read_text())["clients"][1]
    for _ in range(2):
        images = fetch_images(out, [7, 0], client=1)
        assert [(p.image.shape, p.image.max(), p.label) for p in images] == [
            ((8, 8, 3), greys[n], greys[n] // 8) for n in (7, 0)
        ]
        (out / "manifest.json").unlink(missing_ok=True)


def test_masks_come_with_their_images(tmp_path):
    images, masks = trees.pairs(tmp_path / "in")
    assert inspect(tmp_path / "in")[0].format == "pairs"
    segmentation(images, out := tmp_path / "out", masks=masks, size=4, workers=1)
    (image,) = fetch_images(out, [3])
    assert image.mask.tolist() == [[image.image.max() + 1] * 4] * 4
    (found,) = inspect(out, extract=(1, tmp_path / "saved"))
    assert [path.name for path in found.extracted] == ["train_000000.png", "train_000000_mask.png"]


def test_worker_pickles_give_back_their_pixels(tmp_path):
    source = write_cifar(tmp_path / "in")
    cifar(source[0], tmp_path / "out", clients=2, workers=1)
    (image,) = fetch_images(tmp_path / "out", [4], "test")
    assert np.array_equal(image.image, source[3][4].transpose(1, 2, 0))


def test_of_many_clients_only_those_with_a_sampled_image_are_opened(tmp_path):
    """Every other client is sampled, so the loss of the rest goes unseen."""
    header = struct.pack(">4I", 0x803, 512, 2, 2)
    trees.put(tmp_path / "in/train-images-idx3-ubyte", header + bytes(512 * 4))
    trees.put(tmp_path / "in/train-labels-idx1-ubyte", struct.pack(">2I", 0x801, 512) + bytes(512))
    split(tmp_path / "in", out := tmp_path / "out", clients=512, workers=1)
    for client in range(1, 512, 2):
        (out / f"client_{client:04d}/train_images.npy").unlink()
    (found,) = inspect(out, workers=1)
    assert (found.clients, found.picture_sizes) == (512, {"2x2": 256})


@pytest.mark.parametrize(
    ("counts", "said"),
    [((2, 2), "with 2 records each\n"), ((1, 3), "with 1 to 3 records each (median 2)\n")],
)
def test_the_text_gives_a_range_only_for_classes_of_unequal_size(tmp_path, capsys, counts, said):
    for label, count in enumerate(counts):
        (tmp_path / f"class{label}").mkdir()
        for number in range(count):
            Image.new("RGB", (4, 4)).save(tmp_path / f"class{label}/{number}.png")
    assert main(["inspect", str(tmp_path), "--workers", "1"]) == 0
    assert said in capsys.readouterr().out
