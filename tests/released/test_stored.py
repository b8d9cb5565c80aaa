"""The present code validates, reads and reuses what the released code wrote."""

import io
import os
import shlex
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from shardsmith.checks.diff import diff
from shardsmith.checks.validate import validate
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from shardsmith.report.command import rebuild_of
from shardsmith.sidecars.manifest import read_manifest
from tests.released import sources as made
from tests.released.cases import CASES, OUTPUTS, SOURCES, Builds, features_of
from tests.released.release import NoReleaseError, build_with, extract_release
from tests.support.files import json_of
from tests.support.plain_cifar import write_cifar

pytestmark = pytest.mark.xdist_group("stored")  # so that the release builds them once


def named(pipeline, *names):
    return [f"{pipeline}/{name}" for name in names]


# Of `sources.samples`, in the source's order and with its labels.
COPIED = named(
    "split",
    *(f"folder-to-{name}" for name in OUTPUTS if name != "indices"),
    *(f"{kind}-to-tfrecord" for kind in ("csv", "recordio", "tfrecord", "gzip", "webdataset")),
    "cut-webdataset-bytes",
    "skip-cut-tfrecord-bytes",
    "skip-fedfr",
    "holdouts",
    "group-by",
)
FACE = named("face", "pretrain", "federated", "no-relabel")
CIFAR = named("cifar", "dealt", "no-augment", "mxnet", "dirichlet")
IMAGENET = named("imagenet", "drawn", "listed", "keep-features", "shuffle")
RESIZED = [*named("imagefolder", "all", "listed"), "split/size-labelled"]
SEGMENTATION = named("segmentation", "plain", "gzip", "palette")
PACK = named("pack", "plain", "gzip")
STORED = [
    *COPIED,
    *FACE,
    *CIFAR,
    *IMAGENET,
    *RESIZED,
    *SEGMENTATION,
    *PACK,
    *named("imagefolder", "fast-exif", "skip"),
    *named("segmentation", "skip", "celeba"),
    *named("split", "folder-to-indices", "cifar-to-webdataset", "mnist-to-array"),
    *named("split", "array-to-array", "classes-drawn", "shuffle-tfrecord", "from-partition"),
    "sweep/grid",
]


@pytest.fixture(scope="session")
def stored(sources, tmp_path_factory):
    """The folder of what the released code built."""
    try:
        release = extract_release(tmp_path_factory.mktemp("release"))
    except NoReleaseError as error:
        if "CI" in os.environ:
            raise
        pytest.skip(str(error))
    builds = Builds(sources, tmp_path_factory.mktemp("stored"))
    build_with(release, builds, STORED)
    return builds.root


def parts_of(out):
    """Each split of each client of each dataset: its folder, split, client and samples."""
    parts = []
    for manifest in sorted(out.rglob("manifest.json")):
        counts = Counter()
        for file in json_of(manifest)["files"]:
            counts[file["split"], file["client"]] += file["records"] or 0
        for (name, client), count in (+counts).items():
            data = open_dataset(manifest.parent, name, client)
            assert len(data) == count
            parts.append((manifest.parent, name, client, data))
    assert parts
    return parts


def source_classes(folder, client=None):
    """The source's class of each written label."""
    entries = json_of(folder / "classes.json")
    own = (each for each in entries if each.get("client") in (None, client))
    return {each["label"]: each["source"] for each in own}


def payloads_of(data):
    return [data.encoded(n) for n in range(len(data))]


def assert_follows(out, partition):
    """Each part holds the samples that ``partition`` lists for it, and no part is missing."""
    listed = {("val", None): partition["val"], ("test", None): partition["test"]}
    for name, key in (("train", "clients"), ("test", "client_test")):
        listed.update({(name, client): rows for client, rows in enumerate(partition[key])})
    parts = {(name, client): data for _, name, client, data in parts_of(out)}
    assert set(parts) == {part for part, rows in listed.items() if rows}
    for part, data in parts.items():
        expected = [made.samples()[row] for row in listed[part]]
        assert data.labels.tolist() == [each.label for each in expected]
        if data.format != "array":
            assert payloads_of(data) == [each.payload for each in expected]
        for (image, _), each in zip(data, expected, strict=True):
            assert np.array_equal(image, Image.open(io.BytesIO(each.payload)))


@pytest.mark.parametrize("name", STORED)
def test_it_is_valid_and_true_to_its_source(sources, stored, name):
    source, parameters = CASES[name]
    inputs = {key: parameters[key] for key in ("masks", "palette") if key in parameters}
    if name not in PACK:
        inputs["source"] = source
    resolved = {key: Builds(sources, stored).resolve(value) for key, value in inputs.items()}
    validation = validate(stored / name, deep=True, workers=1, quiet=True, **resolved)
    assert validation.ok, validation.errors


@pytest.mark.parametrize("name", COPIED)
def test_a_split_holds_the_samples_of_its_partition(stored, name):
    partition = json_of(stored / name / "partition.json")
    assert partition["samples"] == len(made.samples())
    assert partition["unused"] == (list(made.BAD) if "skip" in name else [])
    assert_follows(stored / name, partition)


@pytest.mark.parametrize("name", FACE)
def test_faces_keep_their_identities(stored, name):
    identity_of = {each.payload: each.label for each in made.faces()}
    parameters, trained = CASES[name].parameters, []
    for folder, part, client, data in parts_of(stored / name):
        payloads, classes = payloads_of(data), source_classes(folder, client)
        assert [classes[label] for label in data.labels] == [identity_of[p] for p in payloads]
        trained += payloads * (part == "train")
    counts, whole = Counter(identity_of[p] for p in trained), Counter(identity_of.values())
    assert len(counts) == parameters["identities"]
    assert len(set(trained)) == len(trained)
    assert counts == {each: whole[each] - parameters.get("probe_images", 0) for each in counts}


@pytest.mark.parametrize("name", CIFAR)
def test_worker_pickles_hold_all_of_cifar(stored, tmp_path, name):
    cifar = write_cifar(tmp_path)
    read = [sample for *_, data in parts_of(stored / name) for sample in data]
    labels = cifar.labels + cifar.test_labels
    assert Counter(label for _, label in read) == Counter(labels)
    mean, std = np.array([0.4914, 0.4822, 0.4465]), np.array([0.2023, 0.1994, 0.2010])
    found = {
        (np.rint((image * std + mean) * 255).astype(np.uint8).tobytes(), label)
        for image, label in read
    }
    images = np.concatenate([cifar.images, cifar.test_images]).transpose(0, 2, 3, 1)
    given = [(image.tobytes(), label) for image, label in zip(images, labels, strict=True)]
    unchanged = given if CASES[name].parameters.get("no_augment") else given[len(cifar.labels) :]
    assert found >= set(unchanged)


@pytest.mark.parametrize("name", IMAGENET)
def test_a_class_subset_holds_every_image_of_its_classes(stored, name):
    classes = source_classes(stored / name)
    for part in ("train", "val"):
        data = open_dataset(stored / name, part)
        found = zip(payloads_of(data), (classes[label] for label in data.labels), strict=True)
        given = [(each.payload, each.label + 1) for each in made.samples(part)]
        assert sorted(found) == sorted(pair for pair in given if pair[1] in classes.values())


@pytest.mark.parametrize("name", RESIZED)
def test_resized_images_keep_their_classes(stored, name):
    classes, size = source_classes(stored / name), CASES[name].parameters["size"]
    source_label = {label: made.CLASSES.index(folder) for label, folder in classes.items()}
    data = open_dataset(stored / name)
    counts = {label: made.TRAIN_COUNTS[own] for label, own in source_label.items()}
    assert Counter(data.labels.tolist()) == counts
    for image, label in data:
        assert image.shape == (size, size, 3)
        assert image[..., 2].mean() == pytest.approx(made.blue_of(source_label[label]), abs=8)


@pytest.mark.parametrize("name", SEGMENTATION)
def test_images_keep_their_masks(stored, name):
    found = [
        (image.tobytes(), mask.tobytes(), portrait.tobytes())
        for *_, data in parts_of(stored / name)
        for image, mask, portrait in data
    ]
    given = [
        (made.image_of(n).tobytes(), made.mask_of(n).tobytes(), (made.mask_of(n) > 0).tobytes())
        for n in range(made.PAIRS)
    ]
    assert sorted(found) == sorted(given)


@pytest.mark.parametrize("name", PACK)
def test_packed_items_keep_their_features(stored, name):
    found = [
        {key: list(values) for key, values in features.items()}
        for *_, data in parts_of(stored / name)
        for features in data
    ]
    given = [
        {**each, "number": [each["number"]], "text": [each["text"].encode()], "raw": [each["raw"]]}
        for each in map(features_of, CASES[name].source)
        if each
    ]
    assert sorted(found, key=lambda each: each["number"]) == given


@pytest.mark.parametrize(
    "file",
    [
        "split/holdouts/partition.json",
        "split/group-by/partition.json",
        "split/skip-fedfr/partition.json",
        "sweep/grid/dirichlet_alpha0.1_clients5_seed0/partition.json",
    ],
)
def test_a_released_partition_applies(sources, stored, tmp_path, file):
    out, options = tmp_path / "out", {"format": "webdataset", "workers": 1, "quiet": True}
    split(sources / SOURCES["folder"], out, shuffle=False, from_partition=stored / file, **options)
    assert_follows(out, json_of(stored / file))


@pytest.mark.parametrize("name", named("split", "holdouts", "group-by"))
def test_the_reports_command_rebuilds_released_holdouts(sources, stored, tmp_path, name):
    old, new = stored / name, tmp_path / "out"
    paths = {
        "$SOURCE": sources / SOURCES["folder"],
        "$OUT": new,
        "$PARTITION": old / "partition.json",
    }
    _, *words = shlex.split(rebuild_of(read_manifest(old)).line)
    assert main([*(str(paths.get(word, word)) for word in words), "--workers", "1"]) == 0
    assert read_manifest(new).shards == read_manifest(old).shards


@pytest.mark.parametrize(
    "name",
    [
        *named("split", "holdouts", "group-by", "folder-to-webdataset", "folder-to-folder"),
        *named("split", "size-labelled", "cifar-to-webdataset", "mnist-to-array"),
        *named("split", "cut-webdataset-bytes", "shuffle-tfrecord", "classes-drawn"),
        "segmentation/plain",
    ],
)
def test_a_released_dataset_is_extended(sources, stored, tmp_path, name):
    (source, parameters), resolve = CASES[name], Builds(sources, stored).resolve
    options = {key: resolve(value) for key, value in parameters.items()}
    build = split if name.startswith("split") else segmentation
    build(resolve(source), tmp_path / "out", extend=stored / name, workers=1, **options)
    found = diff(stored / name, tmp_path / "out", workers=1)
    assert not any(found.counts.values())
    assert not found.shards


def test_released_indices_are_no_pin(stored):
    with pytest.raises(DataError, match="build it again with --from-partition"):
        diff(stored / "split/folder-to-indices", stored / "split/holdouts")


def test_a_released_dataset_is_a_source(stored, tmp_path):
    split(stored / "split/folder-to-fedfr", tmp_path / "out", workers=1, quiet=True)
    data = open_dataset(tmp_path / "out")
    found = zip(payloads_of(data), data.labels.tolist(), strict=True)
    assert sorted(found) == sorted((each.payload, each.label) for each in made.samples())
