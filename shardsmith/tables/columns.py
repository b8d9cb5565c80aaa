"""The cells of one column of a table, which know the lines that they came from."""

from collections.abc import Callable, Iterable
from unicodedata import normalize

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError


class Cells(list[str]):
    """A text for each row. ``place(row)`` is its table and line, for a message."""

    def __init__(self, texts: Iterable[str], place: Callable[[int], str]) -> None:
        super().__init__(texts)
        self.place = place

    def take(self, rows: Ints) -> "Cells":
        return Cells(map(self.__getitem__, rows), lambda row: self.place(int(rows[row])))

    def unify_spelling(self, title: str) -> None:
        """Give equal text one encoding, and refuse Cat beside cat, which would count as two."""
        first_of: dict[str, str] = {}
        same_as: dict[str, str] = {}
        for text in dict.fromkeys(self):
            key = " ".join(normalize("NFKC", text).casefold().rstrip(".\0").split()) or text
            if (first := first_of.setdefault(key, text)) == text:
                continue
            if normalize("NFC", first) != normalize("NFC", text):
                raise DataError(
                    f"{self.place(self.index(text))}: {title} is {text!r}, but {first!r} in "
                    f"{self.place(self.index(first))}. Spell them alike, or give "
                    "--literal-labels if they differ on purpose."
                )
            same_as[text] = first
        if same_as:
            self[:] = [same_as.get(text, text) for text in self]
