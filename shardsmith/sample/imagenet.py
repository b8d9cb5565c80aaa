"""A small ImageNet, as TFRecords with the features of TensorFlow's conversion script."""

from pathlib import Path

from shardsmith.formats.tfrecord.codec import frame
from shardsmith.formats.tfrecord.example import encode_example
from shardsmith.images.decode import encode_jpeg
from shardsmith.sample.drawing import Dice
from shardsmith.sample.scenes import scene
from shardsmith.sample.things import THINGS

# The split, its images of each class, and its shards.
_SPLITS = (("train", 24, 4), ("validation", 6, 2))


def write_imagenet(folder: Path, dice: Dice) -> None:
    """Labels run from 1, and the classes are mixed through the shards."""
    for split, per_class, shards in _SPLITS:
        records = [_record(split, n, dice) for n in dice.permutation(per_class * len(THINGS))]
        (folder / split).mkdir(parents=True)
        for shard in range(shards):
            path = folder / split / f"{split}-{shard:05d}-of-{shards:05d}"
            path.write_bytes(b"".join(records[shard::shards]))


def _record(split: str, number: int, dice: Dice) -> bytes:
    place = number % len(THINGS)
    thing, width, height = THINGS[place], dice.roll(80, 128), dice.roll(72, 104)
    features = {
        "image/encoded": encode_jpeg(scene(thing, dice, (width, height))),
        "image/class/label": place + 1,
        "image/class/synset": thing.synset.encode(),
        "image/class/text": thing.name.encode(),
        "image/height": height,
        "image/width": width,
        "image/filename": f"{thing.synset}_{split}_{number}.JPEG".encode(),
        "image/format": b"JPEG",
    }
    return frame(encode_example(features))
