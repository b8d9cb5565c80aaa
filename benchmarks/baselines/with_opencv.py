"""OpenCV's decode and resize on all cores, written as raw pixels in the source's order.

A source with a folder of masks is stretched, pair by pair; any other is cropped. JPEGs are decoded
at 1/DIVISOR of their size. Arguments: SOURCE OUT CORES SIZE DIVISOR
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from benchmarks.baselines.arguments import run

_SCALES = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}


def fitted(image: Any, size: int) -> Any:
    """By area, the one filter of OpenCV that does not alias when it shrinks."""
    square = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(square, cv2.COLOR_BGR2RGB)


def crop(path: Path, size: int, flags: int) -> list[Any]:
    image = cv2.imread(path, flags)
    side = min(image.shape[:2])
    top, left = ((length - side) // 2 for length in image.shape[:2])
    return [fitted(image[top : top + side, left : left + side], size)]


def pair(path: Path, size: int, flags: int) -> list[Any]:
    # OpenCV cannot give a palette's indices, so such a mask comes out as the greys of its colours.
    mask = cv2.imread(path.parents[1] / "masks" / f"{path.stem}.png", cv2.IMREAD_GRAYSCALE)
    labels = cv2.resize(mask, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
    return [fitted(cv2.imread(path, flags), size), labels, labels > 0]


def decode(source: Path, out: Path, cores: int, size: int, divisor: int) -> None:
    cv2.setNumThreads(1)  # an image a thread is quicker than all threads on each image
    job = pair if (source / "masks").is_dir() else crop
    convert = partial(job, size=size, flags=_SCALES[divisor])
    with ThreadPoolExecutor(cores) as pool, (out / "pixels").open("wb") as file:
        for planes in pool.map(convert, sorted(source.rglob("*.jpg"))):
            file.writelines(planes)


if __name__ == "__main__":
    run(decode)
