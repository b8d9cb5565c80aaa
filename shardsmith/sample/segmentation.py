"""Images of a few things each, and grey masks that say which pixel shows which."""

from pathlib import Path

import numpy as np
from PIL import Image

from shardsmith.images.decode import encode_jpeg, encode_png
from shardsmith.sample.drawing import OVERSAMPLING, Dice, draw
from shardsmith.sample.scenes import any_site, finished, landscape, put
from shardsmith.sample.things import things_named

# Labels 1 to 4. The background is 0.
_CLASSES = things_named("apple", "goldfish", "ladybug", "umbrella")
_PAIRS = 60
_SIZE = (128, 128)


def write_segmentation(folder: Path, dice: Dice) -> None:
    (folder / "images").mkdir(parents=True)
    (folder / "masks").mkdir()
    for number in range(_PAIRS):
        image = landscape(dice, _SIZE, any_site(dice))
        mask = Image.new("L", image.size)
        for place in dice.permutation(len(_CLASSES))[: dice.roll(2, 3)]:
            thing = _CLASSES[place]
            draw(mask, thing.shapes, put(image, thing, dice, (35, 55)), label=place + 1)
        pixels = finished(image, dice.roll(85, 110))
        labels = np.asarray(mask)[::OVERSAMPLING, ::OVERSAMPLING]
        (folder / "images" / f"{number:03d}.jpg").write_bytes(encode_jpeg(pixels))
        (folder / "masks" / f"{number:03d}.png").write_bytes(encode_png(labels))
