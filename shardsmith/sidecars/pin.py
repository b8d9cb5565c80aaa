"""A pin file: where each sample of a dataset lies, and what identifies it in a later source."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.sidecars.manifest import ClassEntry, FileEntry, list_text
from shardsmith.sidecars.typed_json import Count, StrictInt, parse_json, typed

# In a dataset whose shards cannot tell what the file holds.
PIN = "pin.json"
PIN_VERSION = 1
NO_LABEL = -1
# Every pin file has this near its start.
PIN_MARK = b'"pin_version"'

_FIX = "Write it again with `shardsmith pin`."


class Sample(NamedTuple):
    """``digest`` is of the source's image, or empty if that is not known.

    ``key`` is the number after which WebDataset and folders name the record.
    """

    name: str
    digest: str
    label: StrictInt
    split: Literal["train", "val", "test"]
    client: Count | None
    key: Count

    @property
    def owner(self) -> tuple[str, int | None]:
        return self.split, self.client


@dataclass(frozen=True)
class PinnedShard:
    """Holds the next ``records`` samples. ``files`` are the shard and its companions.

    ``recipe`` is a digest of all that decided their bytes, or empty if that is not known.
    """

    records: Count
    recipe: str = ""
    files: Sequence[FileEntry] = ()


@dataclass(frozen=True)
class Pin:
    """``parameters`` are those of partition.json, with its scheme as ``partition``.

    ``absent`` are the samples of earlier versions that this one lacks. They may come back.
    """

    pipeline: str
    parameters: dict[str, Any]
    classes: Sequence[ClassEntry]
    shards: Sequence[PinnedShard]
    samples: Sequence[Sample]
    absent: Sequence[Sample] = ()

    @property
    def known(self) -> list[Sample]:
        """Every sample that has a place, in this version or an earlier one."""
        return [*self.samples, *self.absent]


def short_digest(digest: np.void) -> str:
    """Half of an image's digest, which tells a billion apart. Empty if it could not be read."""
    return digest.tobytes()[:8].hex() if any(digest.tobytes()) else ""


def pin_text(pin: Pin, samples: Iterable[Sample] | None = None) -> Iterator[bytes]:
    """With a line for each sample. ``samples`` stand for the pin's own, to be made one by one."""
    yield b'{\n  "pin_version": %d,\n  "pipeline": %b' % (
        PIN_VERSION,
        json.dumps(pin.pipeline).encode(),
    )
    yield b',\n  "parameters": %b' % json.dumps(pin.parameters, sort_keys=True).encode()
    lists = {"classes": pin.classes, "shards": pin.shards, "samples": samples or pin.samples}
    for name, items in (lists | ({"absent": pin.absent} if pin.absent else {})).items():
        yield b',\n  "%b": ' % name.encode()
        yield from list_text(items, "  ")
    yield b"\n}\n"


def parse_pin(text: bytes) -> Pin:
    """Read and check the bytes of a pin file."""
    fields = parse_json(text, _FIX)
    version = fields.get("pin_version") if isinstance(fields, dict) else None
    if type(version) is not int:
        raise DataError("is no pin file. Give a dataset's folder, or what `shardsmith pin` wrote.")
    if version != PIN_VERSION:
        raise DataError(f"has pin_version {version}, not {PIN_VERSION}. Upgrade shardsmith.")
    pin = typed(Pin, fields, _FIX)
    if not pin.samples or sum(shard.records for shard in pin.shards) != len(pin.samples):
        raise DataError(f"is damaged: its shards and its samples do not add up. {_FIX}")
    if len({sample.key for sample in pin.samples}) < len({sample.name for sample in pin.samples}):
        raise DataError(f"is damaged: two samples have one key. {_FIX}")
    if {each.label for each in pin.samples} - {each.label for each in pin.classes} - {NO_LABEL}:
        raise DataError(f"is damaged: a sample has a label that no class has. {_FIX}")
    return pin


# How samples are told to be the same by content, surest first. The second is for identical copies
# that moved to other folders, and the third for a rename or a relabelling.
_IDENTITIES: tuple[Callable[[str, str], Hashable], ...] = (
    lambda name, digest: digest and (name, digest),
    lambda name, digest: digest and (name.rpartition("/")[2], digest),
    lambda _, digest: digest,
)
_RECORD = re.compile(r"(.*), record (\d{1,20})", re.ASCII | re.DOTALL)


def match(old: Sequence[Sample], new: Sequence[tuple[str, str]]) -> Ints:
    """Return the place in ``old`` of each name and digest in ``new``, or -1. None is used twice.

    A name alone stands for an edit in place, unless the content is another old sample's, or the
    name is a record's number and records have shifted before it.
    """
    places, is_free = [-1] * len(new), [True] * len(old)

    def pair(identity: Callable[[str, str], Hashable]) -> None:
        waiting: dict[Hashable, list[int]] = {}
        for place in reversed(range(len(old))):
            if is_free[place] and (key := identity(old[place].name, old[place].digest)):
                waiting.setdefault(key, []).append(place)
        for number, place in enumerate(places):
            if place < 0 and (candidates := waiting.get(identity(*new[number]))):
                places[number] = candidates.pop()
                is_free[places[number]] = False

    for identity in _IDENTITIES:
        pair(identity)
    names = ((old[place].name, new[n][0]) for n, place in enumerate(places) if place >= 0)
    shifts = _first_records(
        name for then, now in names if then and then != now for name in (then, now)
    )

    def by_name(name: str, _: str) -> str:
        record = record_of(name)
        return "" if record and record[1] >= shifts.get(record[0], record[1] + 1) else name

    contents = {each.digest for each in old} - {""}
    new = [("", digest) if digest in contents else (name, digest) for name, digest in new]
    pair(by_name)
    return np.array(places, np.int64)


def record_of(name: str) -> tuple[str, int] | None:
    """The file and the number in a name such as "train.rec, record 12"; None for other names."""
    found = _RECORD.fullmatch(name)
    return found and (found[1], int(found[2]))


def _first_records(names: Iterable[str]) -> dict[str, int]:
    """The lowest record number that these names have in each file."""
    firsts: dict[str, int] = {}
    for file, number in filter(None, map(record_of, names)):
        firsts[file] = min(number, firsts.get(file, number))
    return firsts


def class_identities(*versions: Sequence[ClassEntry]) -> list[list[int | str]]:
    """What each class of each version is known by when labels shift.

    That is its folder or its name if those tell the classes of all versions apart, else its number.
    """
    words: list[list[Any]] = [
        [each.source if isinstance(each.source, str) else each.name for each in classes]
        for classes in versions
    ]
    if all(len(set(filter(None, own))) == len(own) for own in words):
        return words
    return [[_as_number(each.source) for each in classes] for classes in versions]


def _as_number(source: int | str) -> int | str:
    """The folder 7 is the class 7."""
    return int(source) if re.fullmatch("0|[1-9][0-9]{0,17}", str(source)) else source
