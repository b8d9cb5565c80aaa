"""Cartoon faces: traits that belong to an identity, and a pose that belongs to one image."""

from dataclasses import dataclass

from shardsmith.core.arrays import Pixels
from shardsmith.images.masks import Colour
from shardsmith.sample.drawing import (
    OVERSAMPLING,
    IntegerRng,
    Placement,
    Shape,
    bar,
    draw,
    oval,
    polygon,
)
from shardsmith.sample.scenes import any_site, finished, landscape
from shardsmith.sample.things import BLACK, BLUE, BROWN, GREEN, ORANGE, PURPLE, WHITE, YELLOW

SIZE = 112

_SKINS = ((250, 215, 185), (215, 160, 115), (140, 95, 65))
_HAIRS = (BLACK, ORANGE, YELLOW, WHITE, PURPLE)
_STYLES = ("short", "long", "bun", "spiky")
_LIPS = (150, 40, 50)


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
