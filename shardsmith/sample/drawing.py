"""Draw the images of the sample sources: shapes, then things, scenes and portraits.

Shapes lie on a grid of 100 by 100, and are drawn with integer arithmetic so that they never vary.
The things are twenty ImageNet classes, as cartoons.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from shardsmith.core.arrays import Pixels
from shardsmith.images.masks import Colour

GRID = 100
# Shapes are drawn this much too large and then reduced, which smooths their edges.
OVERSAMPLING = 2

RED, ORANGE, YELLOW = (210, 40, 40), (245, 130, 25), (250, 215, 40)
GREEN, LIME, BLUE = (35, 125, 55), (130, 200, 50), (40, 85, 205)
PURPLE, PINK, BROWN = (135, 55, 180), (250, 140, 180), (125, 80, 40)
WHITE, GREY, BLACK = (248, 248, 242), (105, 110, 120), (25, 25, 30)

# The colours of the sky and of the ground.
SITES: dict[str, tuple[Colour, Colour]] = {
    "coast": ((150, 190, 220), (90, 140, 170)),
    "desert": ((205, 185, 165), (185, 155, 115)),
    "meadow": ((165, 195, 205), (105, 150, 110)),
    "town": ((170, 170, 185), (140, 135, 140)),
}

SIZE = 112

_SKINS = ((250, 215, 185), (215, 160, 115), (140, 95, 65))
_HAIRS = (BLACK, ORANGE, YELLOW, WHITE, PURPLE)
_STYLES = ("short", "long", "bun", "spiky")
_LIPS = (150, 40, 50)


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


@dataclass(frozen=True)
class Thing:
    """A class: its WordNet id, its name and its drawing."""

    synset: str
    name: str
    shapes: tuple[Shape, ...]

    @property
    def slug(self) -> str:
        """The name as one word."""
        return self.name.replace(" ", "_")


def _thing(synset: str, name: str, *shapes: Shape) -> Thing:
    return Thing(synset, name, shapes)


_PETALS = ((50, 20), (76, 35), (76, 65), (50, 80), (24, 65), (24, 35))
_STAR = (50, 2, 62, 35, 98, 37, 69, 59, 80, 95, 50, 74, 20, 95, 31, 59, 2, 37, 38, 35)

# In the order of their ids, as ImageNet's labels are.
# fmt: off
THINGS = (
    _thing("n01443537", "goldfish", polygon(ORANGE, 60, 50, 98, 22, 98, 78),
           oval(ORANGE, 38, 50, 36, 24), oval(BLACK, 18, 44, 4)),
    _thing("n02165456", "ladybug", oval(BLACK, 50, 20, 17), oval(RED, 50, 58, 38),
           bar(BLACK, 49, 20, 51, 95), *(oval(BLACK, x, y, 7) for x in (32, 68) for y in (46, 72))),
    _thing("n02317335", "starfish", polygon(PINK, *_STAR), oval(RED, 50, 52, 5)),
    _thing("n02782093", "balloon", polygon(BLACK, 34, 58, 66, 58, 55, 86, 45, 86),
           oval(PURPLE, 50, 35, 33), oval(YELLOW, 50, 35, 9, 33), bar(BROWN, 41, 84, 59, 98)),
    _thing("n02793495", "barn", polygon(GREY, 2, 45, 22, 16, 50, 4, 78, 16, 98, 45),
           bar(RED, 12, 45, 88, 95), bar(WHITE, 37, 60, 63, 95)),
    _thing("n02948072", "candle", bar(WHITE, 37, 34, 63, 90), oval(ORANGE, 50, 17, 9, 16),
           oval(YELLOW, 50, 22, 4, 8), bar(BROWN, 20, 88, 80, 98)),
    _thing("n03255030", "dumbbell", bar(GREY, 2, 44, 98, 56), bar(BLACK, 10, 22, 30, 78),
           bar(BLACK, 70, 22, 90, 78)),
    _thing("n03291819", "envelope", bar(WHITE, 4, 20, 96, 80), polygon(GREY, 4, 20, 96, 20, 50, 58),
           polygon(WHITE, 12, 20, 88, 20, 50, 51), oval(RED, 50, 54, 7)),
    _thing("n03874599", "padlock", polygon(GREY, 26, 48, 26, 16, 38, 4, 62, 4, 74, 16, 74, 48,
                                           63, 48, 63, 21, 57, 15, 43, 15, 37, 21, 37, 48),
           bar(ORANGE, 16, 44, 84, 96), oval(BLACK, 50, 64, 8), bar(BLACK, 47, 64, 53, 84)),
    _thing("n04146614", "school bus", bar(YELLOW, 2, 22, 84, 72), bar(YELLOW, 84, 48, 98, 72),
           *(bar(BLUE, x, 29, x + 18, 45) for x in (8, 34, 60)),
           oval(BLACK, 22, 73, 11), oval(BLACK, 76, 73, 11)),
    _thing("n04507155", "umbrella", bar(BLACK, 48, 40, 53, 96), bar(BLACK, 34, 90, 53, 96),
           polygon(BLUE, 2, 52, 9, 30, 26, 12, 50, 5, 74, 12, 91, 30, 98, 52)),
    _thing("n04548280", "wall clock", oval(BLACK, 50, 50, 46), oval(WHITE, 50, 50, 38),
           bar(BLACK, 48, 18, 52, 52), bar(BLACK, 48, 48, 74, 53)),
    _thing("n04612504", "yawl", polygon(WHITE, 52, 2, 52, 68, 92, 68),
           polygon(RED, 46, 18, 46, 68, 14, 68), polygon(BROWN, 2, 72, 98, 72, 80, 94, 20, 94)),
    _thing("n06874185", "traffic light", bar(BLACK, 30, 2, 70, 98), oval(RED, 50, 19, 13),
           oval(YELLOW, 50, 50, 13), oval(LIME, 50, 81, 13)),
    _thing("n07614500", "ice cream", oval(PINK, 50, 22, 20), oval(WHITE, 50, 43, 25, 15),
           polygon(BROWN, 27, 50, 73, 50, 50, 99)),
    _thing("n07734744", "mushroom", bar(WHITE, 38, 40, 62, 96), oval(BROWN, 50, 32, 46, 25),
           oval(WHITE, 30, 30, 6), oval(WHITE, 54, 20, 6), oval(WHITE, 72, 36, 6)),
    _thing("n07742313", "apple", bar(BROWN, 47, 4, 53, 30), oval(GREEN, 66, 13, 14, 7),
           oval(LIME, 38, 59, 29, 36), oval(LIME, 62, 59, 29, 36)),
    _thing("n07745940", "strawberry", polygon(RED, 14, 26, 86, 26, 84, 56, 50, 98, 16, 56),
           polygon(GREEN, 12, 26, 38, 16, 50, 2, 62, 16, 88, 26, 50, 36),
           *(oval(YELLOW, x, y, 2, 3) for x, y in ((32, 48), (68, 48), (50, 54), (50, 76)))),
    _thing("n07749582", "lemon", oval(YELLOW, 50, 50, 49, 10), oval(YELLOW, 50, 50, 40, 30)),
    _thing("n11939491", "daisy", *(oval(WHITE, x, y, 16) for x, y in _PETALS),
           oval(YELLOW, 50, 50, 18)),
)
# fmt: on


def things_named(*names: str) -> list[Thing]:
    by_name = {thing.name: thing for thing in THINGS}
    return [by_name[name] for name in names]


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


@dataclass(frozen=True)
class Identity:
    """What all the images of one face share."""

    skin: Colour
    hair: Colour
    style: str
    eyes: Colour
    half_width: int
    eye_gap: int
    has_glasses: bool
    has_beard: bool


def identities(rng: IntegerRng) -> list[Identity]:
    """Sixty faces, of which no two have the same skin, hair colour and hair style."""
    faces = [
        Identity(
            skin,
            hair,
            style,
            eyes=(BLUE, BROWN, GREEN)[rng.between(0, 2)],
            half_width=rng.between(24, 32),
            eye_gap=rng.between(10, 14),
            has_glasses=rng.between(0, 2) == 0,
            has_beard=rng.between(0, 3) == 0,
        )
        for skin in _SKINS
        for hair in _HAIRS
        for style in _STYLES
    ]
    return [faces[place] for place in rng.permutation(len(faces))]


def portrait(who: Identity, rng: IntegerRng) -> Pixels:
    """One image, with its own backdrop, clothes, light, glance and expression."""
    image = landscape(rng, (SIZE, SIZE), any_site(rng))
    side = rng.between(104, 120)
    left, top = ((SIZE - side) // 2 + rng.between(-4, 4) for _ in range(2))
    shoulders = oval(rng.near((128, 128, 128), 100), 50, 112, 42, 26)
    place = Placement(left * OVERSAMPLING, top * OVERSAMPLING, side * OVERSAMPLING)
    draw(image, [shoulders, *_head(who), *_features(who, rng)], place)
    return finished(image, rng.between(88, 108))


def _head(who: Identity) -> list[Shape]:
    hair, half = who.hair, who.half_width
    behind = {
        "short": [],
        "long": [bar(hair, 44 - half, 40, 56 + half, 90), oval(hair, 50, 40, half + 6, 27)],
        "bun": [oval(hair, 50, 11, 13, 10)],
        "spiky": [
            polygon(hair, x - 9, 36, x + (x - 50) // 2, 3, x + 9, 36) for x in range(30, 71, 10)
        ],
    }[who.style]
    shapes = [*behind, oval(hair, 50, 40, half + 3, 24), oval(who.skin, 50, 57, half, 32)]
    shapes.append(oval(hair, 50, 28, half - 6, 8))
    if who.has_beard:
        shapes.append(oval(hair, 50, 80, half - 9, 13))
    return shapes


def _features(who: Identity, rng: IntegerRng) -> list[Shape]:
    middle, glance, opening = 50 + rng.between(-3, 3), rng.between(-2, 2), rng.between(3, 5)
    shapes = [bar(BLACK, middle - 4, 50, middle + 4, 52)] if who.has_glasses else []
    for x in (middle - who.eye_gap, middle + who.eye_gap):
        if who.has_glasses:
            shapes += [oval(BLACK, x, 52, 9), oval(who.skin, x, 52, 7)]
        shapes += [oval(WHITE, x, 52, 6, opening), oval(who.eyes, x + glance, 52, 3)]
    shapes.append(polygon(BROWN, middle, 58, middle - 3, 66, middle + 3, 66))
    shapes.append(oval(_LIPS, middle, 76, rng.between(5, 11), rng.between(1, 5)))
    return shapes
