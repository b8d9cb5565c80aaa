"""A few Keras steps on the records that `segmentation` wrote.

python examples/keras_segmentation.py [DATASET]
"""

import json
import sys
from pathlib import Path

import keras

from shardsmith.readers.tensorflow import load

DEFAULT = "data/shards/segmentation/default"


def main(path: str = DEFAULT) -> None:
    keras.utils.set_random_seed(0)
    meta = json.loads(Path(path, "meta.json").read_text())
    train, val = (
        load(path, split, shuffle=split == "train").map(lambda x: (x["image"], x["mask"])).batch(6)
        for split in ("train", "val")
    )
    model = keras.Sequential(
        [
            keras.Input((meta["size"], meta["size"], 3)),
            keras.layers.Rescaling(1 / 64, offset=-2),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu", dilation_rate=2),
            keras.layers.Conv2D(meta["num_classes"], 1),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
    model.compile(keras.optimizers.Adam(0.01), loss)
    before = model.evaluate(val, verbose=0)
    model.fit(train.repeat(), steps_per_epoch=40, shuffle=False, verbose=0)
    after = model.evaluate(val, verbose=0)
    print(f"validation loss: {before:.2f} before, {after:.2f} after 40 steps")
    assert after < 0.6 * before, "the model should have begun to learn"


if __name__ == "__main__":
    main(*sys.argv[1:])
