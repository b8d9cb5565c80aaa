"""The cells of one column of a table, which know the lines that they came from."""

import unicodedata
from collections.abc import Callable, Iterable

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError


class Cells(list[str]):
    """A text for each row. ``place(row)`` is its table and line, for a message."""

    def __init__(self, texts: Iterable[str], place: Callable[[int], str]) -> None:
        super().__init__(texts)
        self.place = place

    def take(self, rows: Ints) -> "Cells":
        return Cells(map(self.__getitem__, rows), lambda row: self.place(int(rows[row])))

    def require_one_spelling(self, title: str) -> None:
        """Refuse Cat beside cat, which would count as two values."""
        first_of: dict[str, str] = {}
        for text in dict.fromkeys(self):
            first = first_of.setdefault(unicodedata.normalize("NFC", text).casefold(), text)
            if first != text:
                raise DataError(
                    f"{self.place(self.index(text))}: {title} is {text!r}, but {first!r} in "
                    f"{self.place(self.index(first))}. Spell them alike, or give "
                    "--literal-labels if they differ on purpose."
                )
