"""A bar chart of sizes."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.report.scales import Tick, count_ticks, name_ticks
from shardsmith.report.words import Noun

_IN_ORDER_AT_MOST = 60
_BARS_AT_MOST = 200


@dataclass(frozen=True)
class Bars:
    """Many bars are sorted, and of very many, some at even steps of rank stand for the rest."""

    noun: Noun
    total: int
    is_sorted: bool
    names: list[str]
    values: list[int]
    across: list[Tick]
    median: float

    @property
    def top(self) -> int:
        return count_ticks(max(self.values))[-1]

    @property
    def up(self) -> list[Tick]:
        ticks = count_ticks(max(self.values))
        return [Tick(round(100 - 100 * tick / self.top, 2), f"{tick:,}") for tick in ticks]

    @property
    def outline(self) -> str:
        """An SVG path, in which a bar's band is 100 wide, and y is the count."""
        width = 100 if self.is_sorted else min(76, 12 * len(self.values))
        return "".join(
            f"M{100 * place + (100 - width) // 2} 0v{value}h{width}V0"
            for place, value in enumerate(self.values)
        )


def bars_of(noun: Noun, names: Sequence[str], values: Sequence[int]) -> Bars:
    count, median = len(values), statistics.median(values)
    if count <= _IN_ORDER_AT_MOST:
        ticks = name_ticks(names, 12 if max(map(len, names)) <= 3 else 6)
        return Bars(noun, count, False, [*map(noun.named, names)], list(values), ticks, median)
    order = sorted(range(count), key=lambda place: -values[place])
    ranks = np.linspace(0, count - 1, min(count, _BARS_AT_MOST)).round().astype(int).tolist()
    shown = [f"{noun.named(names[order[rank]])} (rank {rank + 1:,})" for rank in ranks]
    marked = [1, *(rank for rank in count_ticks(count) if 1 < rank <= count)]
    ticks = [Tick(round(100 * (rank - 0.5) / count, 2), f"{rank:,}") for rank in marked]
    return Bars(noun, count, True, shown, [values[order[rank]] for rank in ranks], ticks, median)
