"""Round numbers for axes and legends."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

SHADES = 7

_FINE = (1, 2, 3, 4, 5, 6, 8)


@dataclass(frozen=True)
class Tick:
    """``at`` is a percentage of the axis."""

    at: float
    text: str


def round_step(span: float, at_most: int) -> int:
    """The least of 1, 2, 5, 10, 20 and so on that covers ``span`` in so many steps."""
    return next(step for step in _round_numbers() if step * at_most >= span)


def count_ticks(largest: int) -> list[int]:
    """From 0 to the first round number at or above ``largest``."""
    step = round_step(largest, 6)
    return list(range(0, max(largest, 1) + step, step))


def name_ticks(names: Sequence[str], at_most: int) -> list[Tick]:
    """Some of the names of equal bands, each at the middle of its band."""
    places = range(0, len(names), round_step(len(names), at_most))
    return [Tick(round(100 * (place + 0.5) / len(names), 2), names[place]) for place in places]


def shade_floors(median: float, largest: int) -> list[int]:
    """The least count of each shade, from 1, so that small differences look small.

    The steps are even, unless a long tail would then leave most cells in the first shade.
    """
    step = next(each for each in _round_numbers(_FINE) if each * SHADES > largest)
    if median * 4 >= step:
        return sorted({1, *range(step, largest + 1, step)})
    floors = list(itertools.takewhile(lambda floor: floor <= largest, _round_numbers()))
    return floors[:: -(-len(floors) // SHADES)]


def _round_numbers(digits: Sequence[int] = (1, 2, 5)) -> Iterator[int]:
    return (digit * 10**power for power in itertools.count() for digit in digits)
