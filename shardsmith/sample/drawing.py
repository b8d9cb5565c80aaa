"""Flat shapes on a grid of 100 by 100, drawn with integer arithmetic so that they never vary."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from shardsmith.images.masks import Colour

GRID = 100
# Shapes are drawn this much too large and then reduced, which smooths their edges.
OVERSAMPLING = 2


class IntegerRng:
    """Whole numbers from a stream that is the same in every version of NumPy."""

    def __init__(self, seed: int) -> None:
        self._state = np.random.RandomState(seed)

    def between(self, low: int, high: int) -> int:
        """From ``low`` to ``high``, both included."""
        return int(self._state.randint(low, high + 1))

    def tint(self, spread: int) -> Colour:
        """A small change to red, green and blue."""
        red, green, blue = self._state.randint(-spread, spread + 1, 3).tolist()
        return red, green, blue

    def near(self, colour: Colour, spread: int) -> Colour:
        return _shifted(colour, self.tint(spread))

    def permutation(self, count: int) -> list[int]:
        return [int(place) for place in self._state.permutation(count)]


@dataclass(frozen=True)
class Shape:
    """``points`` are x, y, x, y...: the corners of a polygon, or two of any other shape's box."""

    kind: Literal["ellipse", "rectangle", "polygon"]
    colour: Colour
    points: tuple[int, ...]

    def tinted(self, tint: Colour) -> "Shape":
        return Shape(self.kind, _shifted(self.colour, tint), self.points)


def _shifted(colour: Colour, tint: Colour) -> Colour:
    red, green, blue = (min(255, max(0, a + b)) for a, b in zip(colour, tint, strict=True))
    return red, green, blue


def oval(colour: Colour, x: int, y: int, across: int, down: int | None = None) -> Shape:
    """By its centre and radii."""
    down = down or across
    return Shape("ellipse", colour, (x - across, y - down, x + across, y + down))


def bar(colour: Colour, left: int, top: int, right: int, bottom: int) -> Shape:
    return Shape("rectangle", colour, (left, top, right, bottom))


def polygon(colour: Colour, *points: int) -> Shape:
    return Shape("polygon", colour, points)


@dataclass(frozen=True)
class Placement:
    """The square of an image, in pixels, that the grid is laid on."""

    left: int
    top: int
    side: int
    mirrored: bool = False


def draw(
    image: Image.Image, shapes: Iterable[Shape], place: Placement, label: int | None = None
) -> None:
    """Paint shapes in their own colours or, on a mask, with a label."""
    pen = ImageDraw.Draw(image)
    for shape in shapes:
        across = [GRID - x if place.mirrored else x for x in shape.points[::2]]
        xs = [place.left + x * place.side // GRID for x in across]
        ys = [place.top + y * place.side // GRID for y in shape.points[1::2]]
        corners = list(zip(xs if shape.kind == "polygon" else sorted(xs), ys, strict=True))
        getattr(pen, shape.kind)(corners, fill=shape.colour if label is None else label)


def lit(image: Image.Image, percent: int) -> Image.Image:
    """The image under a dimmer or a brighter light."""
    levels = np.minimum(np.arange(256) * percent // 100, 255)
    return image.point(levels.tolist() * 3)
