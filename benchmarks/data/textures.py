"""Crops of real photographs. Noise and flat colour would both mislead a decoder's timing."""

import bisect
import io
import random
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.harness.results import BenchError

Size = tuple[int, int]

_MOST_PHOTOS = 64
_JFIF_HEAD_BYTES = 20


@cache
def _photographs(folder: Path | None) -> list[Image.Image]:
    paths = sorted(folder.rglob("*")) if folder else []
    jpegs = [path for path in paths if path.suffix.lower() in (".jpg", ".jpeg")]
    if not jpegs:
        raise BenchError(
            f"No JPEG photographs to make the data from (looked in: {folder or 'no folder'}). "
            "Give a few dozen, of 1,000 pixels or more a side, with --photos or PHOTOS=FOLDER."
        )
    return [Image.open(path).convert("RGB") for path in jpegs[:_MOST_PHOTOS]]


def crops(folder: Path | None, sizes: Sequence[Size]) -> list[Image.Image]:
    """A random part of a photograph for each size, enlarged as little as can be."""
    rng, photos = random.Random(0), _photographs(folder)
    largest = sorted(photos, key=lambda photo: -min(photo.size))[: len(photos) // 3 + 1]
    images = []
    for width, height in sizes:
        roomy = [photo for photo in photos if photo.width >= width and photo.height >= height]
        photo = rng.choice(roomy if len(roomy) > len(largest) else largest)
        most = min(photo.width / width, photo.height / height)
        zoom = rng.uniform(min(1, 0.9 * most), min(4, most))
        across, down = int(width * zoom), int(height * zoom)
        left, top = rng.randint(0, photo.width - across), rng.randint(0, photo.height - down)
        images.append(photo.crop((left, top, left + across, top + down)).resize((width, height)))
    return images


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def jpegs(images: Sequence[Image.Image], mean_bytes: int) -> list[bytes]:
    """The images, in two neighbouring qualities that give about this mean size."""

    def total_bytes(quality: int) -> int:
        return sum(len(encoded(each, "JPEG", quality=quality)) for each in images)

    wanted = mean_bytes * len(images)
    quality = bisect.bisect(range(100), wanted, lo=2, key=total_bytes)
    files = [encoded(image, "JPEG", quality=quality) for image in images]
    for place, image in enumerate(images):
        if sum(map(len, files)) <= wanted:
            break
        files[place] = encoded(image, "JPEG", quality=quality - 1)
    return files


def numbered(pool: Sequence[bytes], number: int) -> bytes:
    """One of the JPEGs, with a comment that makes it unlike every other."""
    jpeg = pool[number % len(pool)]
    return b"%b\xff\xfe\x00\x0a%08d%b" % (jpeg[:_JFIF_HEAD_BYTES], number, jpeg[_JFIF_HEAD_BYTES:])
