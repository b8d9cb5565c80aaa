"""The files at the root of every dataset folder: manifest.json and classes.json."""

import dataclasses
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from shardsmith.core.errors import DataError, located
from shardsmith.core.index import SPLITS, Fingerprint, Skipped
from shardsmith.sidecars.typed_json import Constraints, Count, StrictInt, parse_json, typed

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CLASSES = "classes.json"
PROVENANCE = "provenance.bin"

_FIX = "Rebuild it."
# The keys that are written with a line for each member.
_LISTS = ("files", "label_counts", "skipped", "dropped")

_Channels = Annotated[tuple[float, ...], Constraints(min_length=1)]


@dataclass(frozen=True, slots=True)
class FileEntry:
    """One file of a dataset. ``records`` is None for indexes and other files beside the shards."""

    path: str
    bytes: Count
    xxh3_128: str
    format: str
    split: str | None = None
    client: Count | None = None
    records: Count | None = None


@dataclass(frozen=True, slots=True)
class LabelCounts:
    """How many records of each label one split of one client holds. Absent labels are left out."""

    split: str
    client: Count | None
    labels: list[Count]
    counts: list[Count]


@dataclass(frozen=True, slots=True)
class ClassEntry:
    """A label as written. ``client`` is set where labels restart on each client."""

    label: StrictInt
    source: StrictInt | str
    name: str | None = None
    client: Count | None = None


@dataclass(frozen=True)
class Manifest:
    """How a dataset was made, and what it holds.

    ``files`` lists shards in record order, which the provenance follows.
    """

    pipeline: str
    parameters: dict[str, Any]
    source: Fingerprint
    format: str
    encoding: dict[str, Any]
    files: Sequence[FileEntry]
    label_counts: Sequence[LabelCounts]
    skipped: Sequence[Skipped]
    # The samples that a filter left out. Written only if there are any.
    dropped: Sequence[Skipped] = ()

    @property
    def shards(self) -> list[FileEntry]:
        return [file for file in self.files if file.records is not None]


@dataclass(frozen=True)
class _Encoding:
    """The keys of a manifest's ``encoding`` that readers use as they are."""

    image_key: str = ""
    label_key: str = ""
    mask_key: str = ""
    mean: _Channels = (0,)
    std: _Channels = (1,)


def by_shard(files: Sequence[FileEntry]) -> list[list[FileEntry]]:
    """Group a manifest's files into shards, each followed by its companions."""
    shards: list[list[FileEntry]] = []
    for file in (file for file in files if file.split):
        if file.records is not None:
            shards.append([])
        shards[-1].append(file)
    return shards


def without_ignore(classes: Sequence[ClassEntry]) -> list[ClassEntry]:
    """The classes of masks. 255 is none of them, unless it is all that is not background."""
    is_ignore = any(each.label not in (0, 255) for each in classes)
    return [each for each in classes if not (is_ignore and each.label == 255)]


def count_client_tests(label_counts: Sequence[LabelCounts]) -> int:
    """The records of all clients' test sets together."""
    return sum(sum(n.counts) for n in label_counts if n.split == "test" and n.client is not None)


def manifest_text(manifest: Manifest) -> Iterator[bytes]:
    """manifest.json in pieces, with a line for each file, so that it diffs well at any size."""
    yield b'{\n  "format_version": %d' % FORMAT_VERSION
    for name, value in _fields(manifest).items():
        if name == "dropped" and not value:
            continue
        yield b',\n  "%b": ' % name.encode()
        yield from list_text(value, "  ") if name in _LISTS else [_json(value)]
    yield b"\n}\n"


def classes_text(classes: Sequence[ClassEntry]) -> Iterator[bytes]:
    entries = (
        {key: value for key, value in _fields(each).items() if key != "client" or value is not None}
        for each in classes
    )
    yield from list_text(entries, "")
    yield b"\n"


def parse_manifest(text: bytes) -> Manifest:
    """Read and check the bytes of a manifest.json."""
    fields = parse_json(text, _FIX)
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise DataError(
            f"has format_version {version}, but this shardsmith reads up to {FORMAT_VERSION}. "
            "Upgrade shardsmith."
        )
    if type(version) is not int or version != FORMAT_VERSION:
        raise DataError("is not a shardsmith manifest: it has no format_version.")
    manifest = typed(Manifest, fields, _FIX)
    typed(_Encoding, manifest.encoding, _FIX)
    for file in manifest.files:
        if not _is_inside(file.path):
            raise DataError(f"lists {file.path!r}, which is outside the dataset. {_FIX}")
    if any(len(each.labels) != len(each.counts) for each in manifest.label_counts):
        raise DataError(f"is damaged: label_counts lacks a count for each label. {_FIX}")
    splits = {each.split for each in manifest.files} | {e.split for e in manifest.label_counts}
    if unknown := sorted(map(repr, splits - {None, *SPLITS})):
        raise DataError(f"is damaged: it has the unknown split {unknown[0]}. {_FIX}")
    return manifest


def parse_classes(text: bytes) -> list[ClassEntry]:
    """Read and check the bytes of a classes.json."""
    return typed(list[ClassEntry], parse_json(text, _FIX), _FIX)


def read_manifest(folder: Path) -> Manifest:
    with located(folder / MANIFEST):
        return parse_manifest(_read(folder / MANIFEST))


def read_classes(folder: Path) -> list[ClassEntry]:
    with located(folder / CLASSES):
        return parse_classes(_read(folder / CLASSES))


def _is_inside(path: str) -> bool:
    """Whether this can name a file below the dataset folder."""
    try:
        parts = os.fsencode(path).split(b"/")
    except UnicodeError:
        return False
    return "\0" not in path and {b"", b".", b".."}.isdisjoint(parts)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"cannot be read ({error.strerror}). Is this a dataset folder?") from None


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


_ENCODER = json.JSONEncoder(default=_fields, ensure_ascii=False)


def _json(value: Any) -> bytes:
    # A file name that is not UTF-8 becomes a JSON escape, which reads back as the same name.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def list_text(items: Iterable[Any], indent: str) -> Iterator[bytes]:
    """A JSON list, with a line for each item."""
    before = b"["
    for item in items:
        yield b"%b\n  %b%b" % (before, indent.encode(), _json(item))
        before = b","
    yield b"\n%b]" % indent.encode() if before == b"," else b"[]"
