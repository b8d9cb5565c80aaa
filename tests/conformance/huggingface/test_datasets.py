"""The real `datasets` writes what shardsmith reads, and reads what shardsmith writes."""

import json
import shutil

import datasets
import numpy as np
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, Value, load_dataset, load_from_disk
from flwr_datasets import FederatedDataset
from flwr_datasets.partitioner import IidPartitioner, NaturalIdPartitioner

from shardsmith.checks.validate import validate
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from tests.support.files import files_below, json_of, put
from tests.support.image_bytes import noise, saved
from tests.support.known_images import CLASS_NAMES, QUIETLY, as_bytes

IN_ORDER = {"shuffle": False, **QUIETLY}
SIDES = ("parquet", "huggingface")


def pairs(rows, image="image", label="label"):
    return as_bytes((row[image], row[label]) for row in rows)


def load(out, kind, name):
    """A client's splits or, by the name shared, those of the root."""
    if kind == "parquet":
        return load_dataset(str(out), name)
    return load_from_disk(out if name == "shared" else out / name)


@pytest.fixture(scope="module")
def femnist(made):
    """Its label is not called label, and it has columns of many kinds."""
    features = {
        "img": datasets.Image(),
        "writer_id": Value("string"),
        "character": ClassLabel(names=list(CLASS_NAMES)),
        "weight": Value("float32"),
        "boxes": datasets.List({"corner": datasets.List(Value("int32"), length=2)}),
        "seen": Value("timestamp[ms]"),
        "thumbnail": datasets.Image(),
    }

    def rows(name):
        for n, path in enumerate(sorted((made.root / "tree" / name).glob("*/*.png"))):
            image = {"bytes": path.read_bytes(), "path": path.name}
            boxes = [{"corner": [n, 1]}] * (n % 3)
            values = (image, f"f{n % 3}", path.parent.name, n / 4, boxes, 1000 * n, image)
            yield dict(zip(features, values, strict=True))

    splits = {"train": "train", "valid": "val"}
    return DatasetDict(
        {k: Dataset.from_list(list(rows(v)), Features(features)) for k, v in splits.items()}
    )


def save(dataset, form, folder):
    if form == "save_to_disk":
        dataset.save_to_disk(folder, num_shards={"train": 3, "valid": 1})
        return folder
    for name, part in dataset.items():
        for n in range(2):
            path = folder / f"data/{name}-0000{n}-of-00002.parquet"
            path.parent.mkdir(parents=True, exist_ok=True)
            part.shard(2, n).to_parquet(path)
    if form == "load_dataset's cache":
        load_dataset(str(folder), cache_dir=folder.with_name("cache"))
        return next(folder.with_name("cache").rglob("dataset_info.json")).parent
    return folder


@pytest.mark.parametrize("form", ["save_to_disk", "to_parquet", "load_dataset's cache"])
@pytest.mark.parametrize("kind", SIDES)
def test_what_datasets_wrote_comes_back_whole_by_writer(made, femnist, tmp_path, form, kind):
    source, out = save(femnist, form, tmp_path / "source"), tmp_path / "out"
    split(source, out, format=kind, partition="natural", by="writer_id", **IN_ORDER)
    for client in range(3):
        found = load(out, kind, f"client_000{client}")["train"]
        assert found.features == femnist["train"].features
        assert found.to_list() == femnist["train"].to_list()[client::3]
        assert pairs(found, "img", "character") == as_bytes(made.train[client::3])
    assert as_bytes(open_dataset(out, "val")) == as_bytes(made.val)
    assert validate(out, source=source, workers=1).ok
    assert validate(source, workers=1).ok


def test_a_source_that_was_mapped_in_place_gives_the_same_bytes(femnist, tmp_path):
    source = save(femnist, "save_to_disk", tmp_path / "source")
    split(source, tmp_path / "before", **IN_ORDER)
    load_from_disk(source).map(lambda row: {"weight": 0.0})
    assert list(source.rglob("cache-*.arrow"))
    split(source, tmp_path / "after", **IN_ORDER)
    assert files_below(tmp_path / "before") == files_below(tmp_path / "after")


def test_parquet_that_only_names_its_images(made, tmp_path):
    loaded = load_dataset("imagefolder", data_dir=str(made.root / "tree"))["train"]
    loaded.to_parquet(tmp_path / "train.parquet")
    split(tmp_path / "train.parquet", tmp_path / "out", **IN_ORDER)
    assert pairs(load_dataset(str(tmp_path / "out"))["train"]) == pairs(loaded)


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl"])
def test_an_imagefolder_with_its_metadata(made, tmp_path, name):
    for part in ("train", "val"):
        rows = []
        for n, path in enumerate(sorted((made.root / "tree" / part).glob("*/*.png"))):
            put(tmp_path / f"source/{part}/images/{n:02d}.png", path.read_bytes())
            rows.append({"file_name": f"images/{n:02d}.png", "label": path.parent.name, "age": n})
        lines = [",".join(map(str, each)) for each in (rows[0], *map(dict.values, rows))]
        lines = lines if name.endswith("csv") else map(json.dumps, rows)
        put(tmp_path / "source" / part / name, "\n".join(lines))
    theirs = load_dataset("imagefolder", data_dir=str(tmp_path / "source"))
    split(tmp_path / "source", tmp_path / "out", format="huggingface", **IN_ORDER)
    ours = load_from_disk(tmp_path / "out")
    assert list(ours) == list(theirs)
    for part, expected in theirs.class_encode_column("label").items():
        assert ours[part].features == expected.features
        assert pairs(ours[part]) == pairs(expected)
        assert list(ours[part]["age"]) == list(expected["age"])


@pytest.mark.parametrize("kind", SIDES)
def test_a_client_that_lacks_classes_has_its_images_labels_and_all_names(made, kind):
    for client, expected in enumerate(made.clients):
        found = load(made.root / kind, kind, f"client_000{client}")
        assert list(found) == ["train"]
        assert pairs(found["train"]) == as_bytes(expected)
        assert tuple(found["train"].features["label"].names) == CLASS_NAMES
    assert pairs(load(made.root / kind, kind, "shared")["validation"]) == as_bytes(made.val)


def test_streaming(made):
    for client, expected in enumerate(made.clients):
        name = f"client_000{client}"
        streamed = load_dataset(str(made.root / "parquet"), name, split="train", streaming=True)
        assert pairs(streamed) == as_bytes(expected)
        assert tuple(streamed.features["label"].names) == CLASS_NAMES
        saved = load_from_disk(made.root / "huggingface" / name / "train")
        assert pairs(saved.to_iterable_dataset(num_shards=2)) == as_bytes(expected)


def test_clients_are_never_merged_in_silence(made):
    with pytest.raises(ValueError, match="Config name is missing"):
        load_dataset(str(made.root / "parquet"))


def test_a_rebuild_is_not_hidden_by_the_cache_of_load_dataset(made, tmp_path):
    for seed in (0, 1):
        split(
            made.root / "tree", tmp_path / "out", format="parquet", clients=2, seed=seed, **IN_ORDER
        )
        rows = json_of(tmp_path / "out/partition.json")["clients"][0]
        found = load(tmp_path / "out", "parquet", "client_0000")["train"]
        assert pairs(found) == as_bytes(made.train[row] for row in rows)


def test_a_column_whose_type_parquet_changed(femnist, tmp_path):
    seconds = femnist.cast_column("seen", Value("timestamp[s]")).remove_columns("boxes")
    source = save(seconds, "to_parquet", tmp_path / "source")
    split(source, tmp_path / "out", format="huggingface", **IN_ORDER)
    assert load_from_disk(tmp_path / "out")["train"].to_list() == seconds["train"].to_list()


def test_a_dataset_that_was_mapped_or_split_in_place_still_validates(made, tmp_path):
    out = shutil.copytree(made.root / "huggingface", tmp_path / "out")
    client = load_from_disk(out / "client_0000")
    client.map(lambda row: {"label": 0})
    client.map(lambda row: {"label": 1}, num_proc=2)
    client["train"].train_test_split(0.25, seed=0)
    client["train"].train_test_split(0.25)
    client.filter(lambda row: row["label"] > 0).shuffle(0).sort("label")
    assert len(list(out.rglob("cache-*.arrow"))) > 5
    assert validate(out, source=made.root / "tree", strict=True, workers=1).ok
    assert as_bytes(open_dataset(out, client=0)) == as_bytes(made.clients[0])


@pytest.mark.parametrize("kind", SIDES)
def test_renamed_columns_and_arrays(tmp_path, kind):
    images = np.random.RandomState(0).randint(0, 256, (8, 6, 6), np.uint8)
    np.savez(source := tmp_path / "grey.npz", x=images, y=np.arange(8) % 2)
    split(source, out := tmp_path / "out", format=kind, rename={"image": "img"}, **IN_ORDER)
    found = load_dataset(str(out)) if kind == "parquet" else load_from_disk(out)
    assert pairs(found["train"], "img") == as_bytes(zip(images, np.arange(8) % 2, strict=True))


def test_flower_datasets_takes_both(made, femnist, tmp_path):
    federated = FederatedDataset(
        dataset=str(made.root / "parquet"),
        subset="client_0002",
        partitioners={"train": IidPartitioner(2)},
        shuffle=False,
    )
    halves = [pairs(federated.load_partition(n)) for n in range(2)]
    assert halves[0] + halves[1] == as_bytes(made.clients[2])
    source = save(femnist, "to_parquet", tmp_path / "source")
    split(source, tmp_path / "whole", format="huggingface", **IN_ORDER)
    split(source, tmp_path / "ours", partition="natural", by="writer_id", **IN_ORDER)
    theirs = NaturalIdPartitioner("writer_id")
    theirs.dataset = load_from_disk(tmp_path / "whole")["train"]
    assert theirs.num_partitions == len(json_of(tmp_path / "ours/partition.json")["clients"])
    for client in range(3):
        ours = load(tmp_path / "ours", "parquet", f"client_000{client}")["train"]
        assert ours.to_list() == theirs.load_partition(client).to_list()


@pytest.mark.parametrize("kind", SIDES)
def test_masks_load_as_images_of_their_labels(tmp_path, kind):
    drawn = {n: (noise(5 + n, 4, seed=n), noise(5 + n, 4, 1, top=3, seed=n)) for n in range(4)}
    for n, (image, mask) in drawn.items():
        put(tmp_path / f"in/images/{n}.png", saved(image))
        put(tmp_path / f"in/masks/{n}.png", saved(mask))
    segmentation(tmp_path / "in", tmp_path / "out", format=kind, clients=2, **QUIETLY)
    rows = [row for n in (0, 1) for row in load(tmp_path / "out", kind, f"client_000{n}")["train"]]
    assert sorted(row["image"].width for row in rows) == [5, 6, 7, 8]
    for row in rows:
        image, mask = drawn[row["image"].width - 5]
        assert np.array_equal(row["image"], image)
        assert np.array_equal(row["mask"], mask)
