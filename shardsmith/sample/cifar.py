"""A small CIFAR-10, in its binary form."""

from pathlib import Path

from shardsmith.sample.drawing import Dice
from shardsmith.sample.scenes import scene
from shardsmith.sample.things import THINGS

_CLASSES = THINGS[::2]
_BATCHES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
_PER_BATCH = 400


def write_cifar(folder: Path, dice: Dice) -> None:
    """Each batch holds every class equally often, shuffled."""
    batches = folder / "cifar-10-batches-bin"
    batches.mkdir(parents=True)
    for name in _BATCHES:
        labels = [place % len(_CLASSES) for place in dice.permutation(_PER_BATCH)]
        (batches / name).write_bytes(b"".join(_record(label, dice) for label in labels))
    (batches / "batches.meta.txt").write_text("".join(f"{thing.slug}\n" for thing in _CLASSES))


def _record(label: int, dice: Dice) -> bytes:
    return bytes([label]) + scene(_CLASSES[label], dice, (32, 32)).transpose(2, 0, 1).tobytes()
