"""TensorFlow parses what the pipelines write, and they read what it writes."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from shardsmith.pipelines.imagenet import imagenet
from shardsmith.pipelines.pack import pack_tfrecords
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from shardsmith.readers.tensorflow import load
from tests.support.examples import run_example
from tests.support.files import json_of
from tests.support.image_bytes import saved
from tests.support.known_images import QUIETLY, as_bytes

COMPRESSIONS = [("none", ""), ("gzip", "GZIP")]


def parsed(paths, compression=""):
    records = tf.data.TFRecordDataset([*map(str, sorted(paths))], compression)
    return [tf.train.Example.FromString(each.numpy()).features.feature for each in records]


def labelled(examples):
    return [
        (each["image/encoded"].bytes_list.value[0], each["image/class/label"].int64_list.value[0])
        for each in examples
    ]


def example_of(data, label):
    features = {
        "image/encoded": tf.train.Feature(bytes_list=tf.train.BytesList(value=[data])),
        "image/class/label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
    }
    return tf.train.Example(features=tf.train.Features(feature=features))


@pytest.mark.parametrize("keep_features", [False, True])
@pytest.mark.parametrize("data", ["sample", "real_data"])
def test_tensorflow_parses_an_imagenet_subset(request, data, keep_features, tmp_path):
    folder = "imagenet" if data == "sample" else "imagenet_tfrecords"
    source, out = request.getfixturevalue(data) / folder, tmp_path / "out"
    shards = {"train_shards": 3, "val_shards": 2}
    imagenet(source, out, num_classes=5, keep_features=keep_features, **shards, **QUIETLY)
    new_label = {each["source"]: each["label"] for each in json_of(out / "classes.json")}
    for name in ("train", "validation"):
        originals, found = parsed(source.rglob(f"{name}-*")), parsed((out / name).iterdir())
        kept = [(data, new_label[old]) for data, old in labelled(originals) if old in new_label]
        assert labelled(found) == kept
        keys = set(originals[0]) if keep_features else {"image/encoded", "image/class/label"}
        assert set(found[0]) == keys
        assert [int(each["label"]) for each in load(out, name)] == [label for _, label in kept]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_imagenet_and_split_read_what_tensorflow_writes(made, tmp_path, compression):
    written = [(saved(pixels), label) for pixels, label in made.train]
    (source := tmp_path / "source").mkdir()
    with tf.io.TFRecordWriter(str(source / "train-00000-of-00001"), compression) as writer:
        for pair in written:
            writer.write(example_of(*pair).SerializeToString())
    imagenet(source, tmp_path / "subset", classes=["3", "1"], train_shards=2, **QUIETLY)
    expected = [(data, {3: 1, 1: 2}[label]) for data, label in written if label in (1, 3)]
    assert labelled(parsed((tmp_path / "subset/train").iterdir())) == expected
    split(source, tmp_path / "arrays", format="array", **QUIETLY)
    assert as_bytes(open_dataset(tmp_path / "arrays")) == as_bytes(made.train)


def test_tensorflow_parses_each_client_of_a_split(made):
    for client, expected in enumerate(made.clients):
        found = labelled(parsed(made.root.glob(f"tfrecord/client_{client:04d}/*.tfrecord")))
        assert as_bytes((tf.io.decode_png(data), y) for data, y in found) == as_bytes(expected)


@pytest.mark.parametrize(("ours", "theirs"), COMPRESSIONS)
def test_tensorflow_parses_segmentation_records(sample, tmp_path, ours, theirs):
    images, masks, out = sample / "segmentation/images", sample / "segmentation/masks", tmp_path
    options = {"size": 16, "val": 0, "max_per_file": 25, "compression": ours, **QUIETLY}
    segmentation(images, out, masks=masks, **options)
    expected = []
    for path in images.iterdir():
        image = Image.open(path).convert("RGB").resize((16, 16), Image.BICUBIC)
        mask = np.asarray(Image.open(masks / f"{path.stem}.png").resize((16, 16), Image.NEAREST))
        expected.append((image.tobytes(), mask.tobytes(), (mask > 0).tobytes()))
    shapes = {"image": (16, 16, 3), "mask": (16, 16, 1), "portrait_mask": (16, 16, 1)}
    examples = parsed(out.glob("*.tfrecord"), theirs)
    found = [tuple(each[name].bytes_list.value[0] for name in shapes) for each in examples]
    assert sorted(found) == sorted(expected)
    dataset = load(out)
    assert dataset.element_spec == {k: tf.TensorSpec(v, tf.uint8) for k, v in shapes.items()}
    assert [tuple(each[name].numpy().tobytes() for name in shapes) for each in dataset] == found


@pytest.mark.parametrize(("ours", "theirs"), COMPRESSIONS)
def test_packed_examples_come_back_as_they_went_in(tmp_path, ours, theirs):
    def parse(number):
        return example_of(b"x" * number, number)

    pack_tfrecords(range(9), tmp_path, parse, val=0, max_per_file=4, workers=1, compression=ours)
    found = labelled(parsed(tmp_path.glob("*.tfrecord"), theirs))
    assert sorted(found) == [(b"x" * number, number) for number in range(9)]
    examples = [tf.train.Example.FromString(each["example"].numpy()) for each in load(tmp_path)]
    assert labelled(each.features.feature for each in examples) == found


def test_the_example():
    assert "after 40 steps" in run_example("keras_segmentation.py")
