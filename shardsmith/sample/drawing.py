"""Draw the images of the sample sources: shapes, then things, scenes and portraits.

Shapes lie on a grid of 100 by 100, and are drawn with integer arithmetic so that they never vary.
The things are twenty ImageNet classes, as cartoons. Each is tilted, and stands before scenery of
its own, so that no two scenes are near duplicates.
"""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image, ImageDraw

from shardsmith.images.masks import Colour

Point = tuple[int, int]

_GRID, _HALF = 100, 50
# Corners are kept from the grid's centre, and in hundredths, or a small oval would be ragged.
_FINE = 100
_CIRCLE = [
    (round(_FINE * math.cos(angle)), round(_FINE * math.sin(angle)))
    for angle in (math.tau * step / 20 for step in range(20))
]
# Shapes are drawn this much too large and then reduced, which smooths their edges.
OVERSAMPLING = 2

RED, ORANGE, YELLOW = (210, 40, 40), (245, 130, 25), (250, 215, 40)
GREEN, LIME, BLUE = (35, 125, 55), (130, 200, 50), (40, 85, 205)
PURPLE, PINK, BROWN = (135, 55, 180), (250, 140, 180), (125, 80, 40)
WHITE, GREY, BLACK = (248, 248, 242), (105, 110, 120), (25, 25, 30)

SIZE = 112

_SKINS = ((250, 215, 185), (215, 160, 115), (140, 95, 65))
_HAIRS = (BLACK, ORANGE, YELLOW, WHITE, PURPLE)
_STYLES = ("short", "long", "bun", "spiky")
_LIPS = (150, 40, 50)


class IntegerRng:
    """Whole numbers from a stream that is the same in every version of Python."""

    def __init__(self, seed: int) -> None:
        self._fraction = random.Random(seed).random

    def between(self, low: int, high: int) -> int:
        """From ``low`` to ``high``, both included."""
        return low + int(self._fraction() * (high - low + 1))

    def tint(self, spread: int) -> Colour:
        """A small change to red, green and blue."""
        between = self.between
        return between(-spread, spread), between(-spread, spread), between(-spread, spread)

    def permutation(self, count: int) -> list[int]:
        return sorted(range(count), key=lambda _: self._fraction())


class Shape(NamedTuple):
    """A polygon."""

    colour: Colour
    corners: list[Point]


def polygon(colour: Colour, *points: int) -> Shape:
    """By x, y, x, y..."""
    corners = zip(points[::2], points[1::2], strict=True)
    return Shape(colour, [((x - _HALF) * _FINE, (y - _HALF) * _FINE) for x, y in corners])


def oval(colour: Colour, x: int, y: int, across: int, down: int | None = None) -> Shape:
    """By its centre and radii."""
    x, y, down = (x - _HALF) * _FINE, (y - _HALF) * _FINE, down or across
    return Shape(colour, [(x + across * cos, y + down * sin) for cos, sin in _CIRCLE])


def bar(colour: Colour, left: int, top: int, right: int, bottom: int) -> Shape:
    return polygon(colour, left, top, right, top, right, bottom, left, bottom)


class Placement(NamedTuple):
    """Where the grid lies on an image: its centre and size in pixels, and its slope in percent.

    A negative width mirrors it.
    """

    x: int
    y: int
    width: int
    height: int
    tilt: int = 0

    def outline(self, shape: Shape) -> list[Point]:
        """The shape's corners, in pixels."""
        x, y, width, height, tilt = self
        rise, lean, whole = width * tilt // 100, height * tilt // 100, _GRID * _FINE
        return [
            (
                x + (across * width - down * lean) // whole,
                y + (across * rise + down * height) // whole,
            )
            for across, down in shape.corners
        ]


class Canvas:
    """An oversampled image of ``size``, under a light of so many percent."""

    def __init__(self, size: tuple[int, int], light: int) -> None:
        self.width, self.height = (side * OVERSAMPLING for side in size)
        self._image, self._light = Image.new("RGB", (self.width, self.height)), light
        self._pen = ImageDraw.Draw(self._image)

    def fill(self, outline: list[Point], colour: Colour, tint: Colour) -> None:
        lit = [(own + more) * self._light // 100 for own, more in zip(colour, tint, strict=True)]
        self._pen.polygon(outline, fill=tuple(lit))  # Pillow clips each level to 0 to 255

    def paint(self, shapes: Iterable[Shape], place: Placement, tint: Colour = (0, 0, 0)) -> None:
        for shape in shapes:
            self.fill(place.outline(shape), shape.colour, tint)

    def finished(self) -> Image.Image:
        return self._image.reduce(OVERSAMPLING)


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
    _thing("n04548280", "wall clock", bar(BROWN, 48, 60, 52, 90), oval(YELLOW, 50, 91, 8),
           polygon(PINK, 18, 72, 18, 22, 50, 1, 82, 22, 82, 72), oval(WHITE, 50, 43, 24),
           bar(BLACK, 48, 24, 52, 45), bar(BLACK, 48, 41, 66, 45)),
    _thing("n04612504", "yawl", polygon(WHITE, 52, 2, 52, 68, 92, 68),
           polygon(RED, 46, 18, 46, 68, 14, 68), polygon(BROWN, 2, 72, 98, 72, 80, 94, 20, 94)),
    _thing("n06874185", "traffic light", bar(GREY, 30, 2, 70, 98), oval(RED, 50, 19, 13),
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


@dataclass(frozen=True)
class Site:
    """The colours of a landscape, and what lies about on its ground."""

    sky: Colour
    ground: Colour
    scenery: Shape


_CLOUD = oval((228, 232, 238), 50, 50, 62, 24)
SITES = {
    "coast": Site(
        (140, 180, 215),
        (80, 130, 165),
        polygon((165, 205, 220), -15, 68, 30, 52, 60, 25, 72, 55, 115, 68),
    ),
    "desert": Site(
        (195, 175, 155),
        (190, 160, 115),
        polygon((135, 105, 80), 0, 80, 15, 35, 55, 20, 90, 45, 100, 80),
    ),
    "meadow": Site(
        (150, 185, 200), (115, 160, 110), polygon((55, 105, 75), 15, 100, 50, 0, 85, 100)
    ),
    "town": Site(
        (165, 165, 185),
        (150, 145, 150),
        polygon((95, 90, 110), 15, 90, 15, 35, 50, 5, 85, 35, 85, 90),
    ),
}


def any_site(rng: IntegerRng) -> str:
    return list(SITES)[rng.between(0, len(SITES) - 1)]


def landscape(rng: IntegerRng, size: tuple[int, int], site: str, light: int) -> Canvas:
    """Sky and ground, with clouds in the one and scenery on the other."""
    canvas, where = Canvas(size, light), SITES[site]
    width, height = canvas.width, canvas.height
    left, right = (rng.between(height * 3 // 10, height * 7 // 10) for _ in range(2))
    tint = rng.tint(18)
    canvas.fill([(0, 0), (width, 0), (width, right), (0, left)], where.sky, tint)
    canvas.fill([(0, left), (width, right), (width, height), (0, height)], where.ground, tint)
    for shape in (_CLOUD,) * 4 + (where.scenery,) * 10:
        x, side = rng.between(0, width), height * rng.between(14, 26) // 100
        horizon = left + (right - left) * x // width
        y = rng.between(0, horizon * 3 // 4) if shape is _CLOUD else rng.between(horizon, height)
        canvas.paint([shape], Placement(x, y, side, side), tint)
    return canvas


def put(
    canvas: Canvas, thing: Thing, rng: IntegerRng, size: tuple[int, int], stray: int
) -> Placement:
    """Draw a thing. Its size's bounds, and how far it may lie off centre, are in percent."""
    side = min(canvas.width, canvas.height) * rng.between(*size) // 100
    x, y = (
        room * (50 + rng.between(-stray, stray)) // 100 for room in (canvas.width, canvas.height)
    )
    facing = 1 if rng.between(0, 1) else -1
    place = Placement(x, y, facing * side * rng.between(85, 110) // 100, side, rng.between(-45, 45))
    canvas.paint(thing.shapes, place, rng.tint(22))
    return place


def scene(
    thing: Thing,
    rng: IntegerRng,
    size: tuple[int, int],
    site: str | None = None,
    light: int | None = None,
) -> Image.Image:
    """One image of a class. The site and the light, in percent, are drawn unless given."""
    canvas = landscape(rng, size, site or any_site(rng), light or rng.between(80, 110))
    # Any larger, and scenes are near duplicates. Any smaller, and the examples learn little.
    put(canvas, thing, rng, size=(62, 84), stray=10)
    return canvas.finished()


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


def portrait(who: Identity, rng: IntegerRng) -> Image.Image:
    """One image, with its own backdrop, clothes, light, glance and expression."""
    canvas = landscape(rng, (SIZE, SIZE), any_site(rng), rng.between(88, 108))
    x, y = ((SIZE // 2 + rng.between(-4, 4)) * OVERSAMPLING for _ in range(2))
    side = rng.between(104, 120) * OVERSAMPLING
    place = Placement(x, y, side, side, rng.between(-15, 15))
    canvas.paint([oval(GREY, 50, 112, 42, 26)], place, rng.tint(100))
    canvas.paint([*_head(who), *_features(who, rng)], place)
    return canvas.finished()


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
