"""Pillow's decode and resize, and a synced write of the raw pixels, on all cores.

Arguments: crop|pair SOURCE OUT CORES SIZE
"""

import multiprocessing
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

_IMAGES_A_TASK = 16
_ABOVE_ZERO = bytes([0] + [1] * 255)


def crop(path: Path, size: int) -> list[bytes]:
    image = Image.open(path)
    width, height = (int(size * side / min(image.size)) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return [resized.crop((left, top, left + size, top + size)).tobytes()]


def pair(path: Path, size: int) -> list[bytes]:
    image = Image.open(path).resize((size, size), Image.Resampling.BICUBIC)
    mask = Image.open(path.parents[1] / "masks" / f"{path.stem}.png")
    labels = mask.resize((size, size), Image.Resampling.NEAREST).tobytes()
    return [image.tobytes(), labels, labels.translate(_ABOVE_ZERO)]


def write(convert: Callable[[Path], list[bytes]], task: tuple[Path, list[Path]]) -> Path:
    out, images = task
    with out.open("wb") as file:
        for image in images:
            file.writelines(convert(image))
    return out


def main() -> None:
    job, source, out, cores, size = sys.argv[1:]
    convert = partial({"crop": crop, "pair": pair}[job], size=int(size))
    images = sorted(Path(source).rglob("*.jpg"))
    tasks = [
        (Path(out, f"{start:08d}"), images[start : start + _IMAGES_A_TASK])
        for start in range(0, len(images), _IMAGES_A_TASK)
    ]
    Path(out).mkdir(parents=True)
    Image.preinit()
    with multiprocessing.get_context("fork").Pool(int(cores)) as pool:
        for written in pool.imap_unordered(partial(write, convert), tasks):
            with written.open("rb") as file:  # here, so that no worker waits for the disk
                os.fsync(file.fileno())


if __name__ == "__main__":
    main()
