"""Folders of classes, and a table of where and in what light each image was taken."""

import itertools
from pathlib import Path

from shardsmith.images.decode import encode_jpeg
from shardsmith.sample.drawing import Dice
from shardsmith.sample.scenes import any_site, scene
from shardsmith.sample.things import THINGS

_CLASSES = THINGS[1::2]
_SPLITS = (("train", 60), ("val", 10))


def write_photos(folder: Path, dice: Dice) -> None:
    """The table lies beside the folder, under the folder's name."""
    rows = []
    for (split, count), thing in itertools.product(_SPLITS, _CLASSES):
        (folder / split / thing.slug).mkdir(parents=True)
        for number in range(count):
            path = f"{split}/{thing.slug}/{thing.slug}_{split}_{number:02d}.jpg"
            size = dice.roll(80, 112), dice.roll(64, 84)
            site, light = any_site(dice), dice.roll(60, 115)
            (folder / path).write_bytes(encode_jpeg(scene(thing, dice, size, site, light)))
            rows.append(f"{path},{site},{light / 100:.2f}\n")
    folder.with_suffix(".csv").write_text("path,site,brightness\n" + "".join(sorted(rows)))
