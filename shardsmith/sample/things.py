"""The things that the sample's classes show: twenty ImageNet classes, as cartoons."""

from dataclasses import dataclass

from shardsmith.sample.drawing import Shape, bar, oval, polygon

RED, ORANGE, YELLOW = (210, 40, 40), (245, 130, 25), (250, 215, 40)
GREEN, LIME, BLUE = (35, 125, 55), (130, 200, 50), (40, 85, 205)
PURPLE, PINK, BROWN = (135, 55, 180), (250, 140, 180), (125, 80, 40)
WHITE, GREY, BLACK = (248, 248, 242), (105, 110, 120), (25, 25, 30)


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
