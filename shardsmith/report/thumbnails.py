"""Small images and mask overlays, as data URIs."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageColor

from shardsmith.core.arrays import Pixels

# Okabe and Ito's colours, then Paul Tol's, chosen by them to stay apart for colour-blind eyes.
MASK_COLOURS = (
    *("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7"),
    *("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#117733", "#ddcc77"),
    *("#cc6677", "#88ccee", "#bbcc33", "#ffaabb", "#dddddd"),
)
_FILL_OPACITY = 140


def image_uri(pixels: Pixels, side: int) -> str:
    """A new JPEG, so that none of the stored image's metadata reaches the page."""
    image = Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB")
    small = image.resize(_fitted(image, side), Image.Resampling.LANCZOS)
    return _uri(small, "jpeg", quality=82, optimize=True)


def overlay_uri(mask: Pixels, colours: Mapping[int, str], side: int) -> str:
    """Each region tinted, with a solid edge. Values without a colour stay clear."""
    image = Image.fromarray(np.ascontiguousarray(mask))
    scale = side / max(image.size)  # also upward, so that edges stay thin
    size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    values = np.asarray(image.resize(size, Image.Resampling.NEAREST))
    table = np.zeros((256, 4), np.uint8)
    for value, colour in colours.items():
        table[value] = (*ImageColor.getrgb(colour), _FILL_OPACITY)
    overlay, padded = table[values], np.pad(values, 1, "edge")
    beside = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    overlay[(np.stack(beside) != values).any(axis=0) & (overlay[..., 3] > 0), 3] = 255
    return _uri(Image.fromarray(overlay), "png")


def _fitted(image: Image.Image, side: int) -> tuple[int, int]:
    scale = min(side / max(image.size), 1)
    return max(round(image.width * scale), 1), max(round(image.height * scale), 1)


def _uri(image: Image.Image, kind: str, **settings: int) -> str:
    encoded = io.BytesIO()
    image.save(encoded, kind, **settings)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
