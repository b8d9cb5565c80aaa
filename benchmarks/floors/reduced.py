"""Decoding alone, on all cores: each JPEG at 1/DIVISOR of its size, and each PNG whole.

Nothing is resized or written. Arguments: SOURCE CORES DIVISOR
"""

import multiprocessing
import sys
from functools import partial
from pathlib import Path

import simplejpeg
from PIL import Image

_FILES_A_TASK = 16


def decode(path: Path, divisor: int) -> None:
    if path.suffix == ".png":
        Image.open(path).load()
        return
    data = path.read_bytes()
    height, width, *_ = simplejpeg.decode_jpeg_header(data)
    simplejpeg.decode_jpeg(data, min_height=height // divisor, min_width=width // divisor)


def main() -> None:
    source, cores, divisor = sys.argv[1:]
    files = sorted(Path(source).glob("*/*"))
    Image.preinit()
    with multiprocessing.get_context("fork").Pool(int(cores)) as pool:
        pool.map(partial(decode, divisor=int(divisor)), files, _FILES_A_TASK)


if __name__ == "__main__":
    main()
