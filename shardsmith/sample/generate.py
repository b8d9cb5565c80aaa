"""Write the whole sample: one small source for each pipeline."""

from pathlib import Path

from shardsmith.sample.cifar import write_cifar
from shardsmith.sample.drawing import Dice
from shardsmith.sample.faces import write_faces
from shardsmith.sample.imagenet import write_imagenet
from shardsmith.sample.photos import write_photos
from shardsmith.sample.segmentation import write_segmentation


def write_sample(folder: Path) -> None:
    """Fill an empty or missing folder. Each source has its own seed, so none moves another."""
    write_faces(folder / "faces", Dice(1))
    write_cifar(folder / "cifar", Dice(2))
    write_imagenet(folder / "imagenet", Dice(3))
    write_photos(folder / "photos", Dice(4))
    write_segmentation(folder / "segmentation", Dice(5))
