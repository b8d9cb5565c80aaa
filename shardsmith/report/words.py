"""How the page names things."""

from dataclasses import dataclass

from shardsmith.core.progress import counted


@dataclass(frozen=True)
class Noun:
    one: str
    many: str

    def of(self, count: int) -> str:
        return counted(count, self.one, self.many)

    def named(self, name: str) -> str:
        """A name for display: ``client 3`` for a number, but just ``goldfish`` for a word."""
        return f"{self.one} {name}" if name.isdigit() else clipped(name, 80)


CLIENT = Noun("client", "clients")
SPLIT = Noun("split", "splits")
CLASS = Noun("class", "classes")
RAREST = Noun("rarest class", "rarest classes")  # of a mask, which stands in for a label
IDENTITY = Noun("identity", "identities")


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
