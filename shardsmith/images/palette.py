"""Which label each colour of a coloured mask stands for."""

from dataclasses import dataclass

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Palette:
    """The name of each label, and the label of each colour. Colours may share a label."""

    names: dict[int, str]
    labels: dict[Colour, int]
