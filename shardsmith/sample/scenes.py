"""A thing in front of a landscape, never twice the same."""

import numpy as np
from PIL import Image, ImageDraw

from shardsmith.core.arrays import Pixels
from shardsmith.images.masks import Colour
from shardsmith.sample.drawing import OVERSAMPLING, IntegerRng, Placement, draw, lit
from shardsmith.sample.things import Thing

# The colours of the sky and of the ground.
SITES: dict[str, tuple[Colour, Colour]] = {
    "coast": ((150, 190, 220), (90, 140, 170)),
    "desert": ((205, 185, 165), (185, 155, 115)),
    "meadow": ((165, 195, 205), (105, 150, 110)),
    "town": ((170, 170, 185), (140, 135, 140)),
}


def any_site(rng: IntegerRng) -> str:
    return list(SITES)[rng.between(0, len(SITES) - 1)]


def landscape(rng: IntegerRng, size: tuple[int, int], site: str) -> Image.Image:
    """An oversampled backdrop for an image of this size."""
    width, height = (side * OVERSAMPLING for side in size)
    sky, ground = SITES[site]
    image = Image.new("RGB", (width, height), rng.near(sky, 18))
    left, right = (rng.between(height * 2 // 5, height * 4 // 5) for _ in range(2))
    outline = [(0, left), (width, right), (width, height), (0, height)]
    ImageDraw.Draw(image).polygon(outline, fill=rng.near(ground, 18))
    return image


def put(image: Image.Image, thing: Thing, rng: IntegerRng, percent: tuple[int, int]) -> Placement:
    """Draw a thing anywhere, its size a percentage of the image's within these bounds."""
    side = min(image.size) * rng.between(*percent) // 100
    left, top = (rng.between(0, room - side) for room in image.size)
    place = Placement(left, top, side, mirrored=bool(rng.between(0, 1)))
    tint = rng.tint(22)
    draw(image, (shape.tinted(tint) for shape in thing.shapes), place)
    return place


def finished(image: Image.Image, light: int) -> Pixels:
    return np.asarray(lit(image.reduce(OVERSAMPLING), light))


def scene(
    thing: Thing,
    rng: IntegerRng,
    size: tuple[int, int],
    site: str | None = None,
    light: int | None = None,
) -> Pixels:
    """One image of a class. The site and the light, in percent, are drawn unless given."""
    image = landscape(rng, size, site or any_site(rng))
    put(image, thing, rng, (68, 96))
    return finished(image, light or rng.between(80, 110))
