import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from shardsmith.core.errors import DataError
from shardsmith.pipelines.cifar import cifar
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from shardsmith.readers.tensorflow import load
from tests.support.files import put
from tests.support.known_images import FORMATS, QUIETLY, as_bytes
from tests.support.trees import flat


def pairs(dataset):
    return as_bytes((each["image"], each["label"]) for each in dataset)


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_has_its_samples_and_a_known_number(made, kind, tmp_path):
    alone = shutil.copytree(made.root / kind / "client_0002", tmp_path / "a [1]*")
    for dataset in (load(made.root / kind, "train", 2), load(alone)):
        assert dataset.cardinality() == len(made.clients[2])
        assert pairs(dataset) == as_bytes(made.clients[2])
    shape = (10, 12, 3) if kind == "array" else (None, None, 3)
    specs = {"image": tf.TensorSpec(shape, tf.uint8), "label": tf.TensorSpec((), tf.int64)}
    assert dataset.element_spec == specs


def test_pfllib_files_give_their_pixels_back(made, tmp_path):
    split(made.root / "tree", tmp_path, format="pfllib", clients=2, client_test=0.25, **QUIETLY)
    assert pairs(load(tmp_path, "val")) == as_bytes(made.val)


@pytest.mark.parametrize("kind", ["tfrecord", "webdataset"])
def test_a_fixed_size_is_a_static_shape(made, kind, tmp_path):
    split(made.root / "tree", tmp_path, format=kind, size=6, **QUIETLY)
    dataset = load(tmp_path).batch(24, drop_remainder=True)
    assert (
        dataset.element_spec["image"].shape == next(iter(dataset))["image"].shape == (24, 6, 6, 3)
    )


@pytest.mark.parametrize("kind", ["tfrecord", "array"])
def test_a_shuffle_is_new_each_epoch_and_repeats_by_its_seed(made, kind):
    dataset, again, other = (load(made.root / kind, shuffle=True, seed=s) for s in (0, 0, 1))
    first, second = pairs(dataset), pairs(dataset)
    assert sorted(first) == sorted(second) == sorted(as_bytes(made.train))
    assert second != first != pairs(other)
    assert [pairs(again), pairs(again)] == [first, second]
    assert dataset.cardinality() == 24


def test_a_shuffle_mixes_shards_that_are_sorted_by_class(tmp_path):
    """With more files than an interleave would hold open, a class in each."""
    for label in range(40):
        for number in range(5):
            put(tmp_path / f"tree/{label:02d}/{number}.png", flat(5 * label + number))
    options = {"format": "tfrecord", "shuffle": False, "max_per_file": 5, **QUIETLY}
    split(tmp_path / "tree", tmp_path / "out", **options)
    labels = [int(each["label"]) for each in load(tmp_path / "out", shuffle=True)]
    assert sorted(labels) == np.repeat(range(40), 5).tolist()
    assert len(set(labels[:50])) > 24  # 30.7 are expected of a full shuffle


def test_worker_pickles_are_float(sample, tmp_path):
    cifar(sample / "cifar", tmp_path, clients=2, array_type="mxnet", **QUIETLY)
    dataset = load(tmp_path, "val")
    assert dataset.element_spec["image"] == tf.TensorSpec((32, 32, 3), tf.float32)
    assert pairs(dataset) == as_bytes(open_dataset(tmp_path, "val"))


@pytest.mark.parametrize("kind", ["tfrecord", "folder"])
def test_every_type_of_image_comes_out_as_pillow_has_it(real_data, kind, tmp_path):
    (folder := tmp_path / "tree/one").mkdir(parents=True)
    for name in ("palette_1bit.bmp", "rgba_16bit.png", "jpeg_named.png", "png_named.jpeg"):
        shutil.copy(real_data / "odd_files" / name, folder)
    photo = Image.open(real_data / "odd_files/exif_upright.jpg").resize((41, 30))
    modes = {"L": "jpg pgm png", "RGB": "jpg ppm tif webp", "CMYK": "jpg", "P": "png", "1": "png"}
    for mode, endings in {**modes, "LA": "png", "RGBA": "png"}.items():
        for ending in endings.split():
            photo.convert(mode).save(folder / f"{mode}.{ending}")
    Image.merge("LA", photo.split()[:2]).save(folder / "see-through.png")
    photo.convert("P").save(folder / "see-through-palette.png", transparency=bytes(range(200)))
    split(tmp_path / "tree", tmp_path / "out", format=kind, shuffle=False, **QUIETLY)
    for path, found in zip(sorted(folder.iterdir()), load(tmp_path / "out"), strict=True):
        layer = Image.open(path).convert("RGBA")
        shown = Image.new("RGB", layer.size, "white")
        shown.paste(layer, mask=layer)
        expected = np.asarray(shown, int)
        # The two JPEG decoders are built apart, and round CMYK differently.
        assert abs(found["image"].numpy() - expected).max() <= (path.stem == "CMYK"), path.name


def test_a_shard_cut_between_records_is_an_error(made, tmp_path):
    out = shutil.copytree(made.root / "tfrecord", tmp_path / "out")
    shard = min(out.glob("val*.tfrecord"))
    data = shard.read_bytes()
    shard.write_bytes(data[: int.from_bytes(data[:8], "little") + 16])
    with pytest.raises(DataError, match=f"{shard.name}: has .* but the manifest lists"):
        load(out, "val")


@pytest.mark.parametrize("size", [None, 16])
def test_pairs_of_image_files_come_as_those_of_raw_pixels_do(sample, tmp_path, size):
    folders = sample / "segmentation"
    segmentation(folders, tmp_path, format="webdataset", size=size, **QUIETLY)
    dataset = load(tmp_path, "val")
    assert dataset.element_spec["mask"] == tf.TensorSpec((size, size, 1), tf.uint8)
    for found, (image, mask, _) in zip(dataset, open_dataset(tmp_path, "val"), strict=True):
        assert np.array_equal(found["image"], image)
        assert np.array_equal(found["mask"][:, :, 0], mask)
