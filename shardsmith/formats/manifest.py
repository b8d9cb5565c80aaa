"""The files at the root of every dataset folder: manifest.json and classes.json."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_origin, get_type_hints

from shardsmith.core.errors import DataError, located
from shardsmith.core.source import Fingerprint, Skipped

T = TypeVar("T")

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CLASSES = "classes.json"
PROVENANCE = "provenance.bin"


@dataclass(frozen=True, slots=True)
class FileEntry:
    """One file of a dataset. ``records`` is None for indexes and other files beside the shards."""

    path: str
    bytes: int
    xxh3_128: str
    format: str
    split: str | None = None
    client: int | None = None
    records: int | None = None


@dataclass(frozen=True, slots=True)
class LabelCounts:
    """How many records of each label one split of one client holds. Absent labels are left out."""

    split: str
    client: int | None
    labels: list[int]
    counts: list[int]


@dataclass(frozen=True, slots=True)
class ClassEntry:
    """A label as written. ``client`` is set where labels restart on each client."""

    label: int
    source: int | str
    name: str | None = None
    client: int | None = None


@dataclass(frozen=True)
class Manifest:
    """``files`` lists shards in record order, which the provenance follows."""

    pipeline: str
    parameters: dict[str, Any]
    source: Fingerprint
    format: str
    encoding: dict[str, Any]
    files: list[FileEntry]
    label_counts: list[LabelCounts]
    skipped: list[Skipped]

    @property
    def shards(self) -> list[FileEntry]:
        return [file for file in self.files if file.records is not None]


def manifest_text(manifest: Manifest) -> Iterator[bytes]:
    """In pieces, with a line for each file, so that it reads and diffs well at any size."""
    yield b'{\n  "format_version": %d' % FORMAT_VERSION
    for name, value in _fields(manifest).items():
        yield b',\n  "%b": ' % name.encode()
        yield from _list_text(value, "  ") if isinstance(value, list) else [_json(value)]
    yield b"\n}\n"


def classes_text(classes: Sequence[ClassEntry]) -> Iterator[bytes]:
    entries = [
        {key: value for key, value in _fields(each).items() if key != "client" or value is not None}
        for each in classes
    ]
    yield from _list_text(entries, "")
    yield b"\n"


def parse_manifest(text: bytes) -> Manifest:
    fields = _parse_json(text)
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise DataError(
            f"has format_version {version}, but this shardsmith reads up to {FORMAT_VERSION}. "
            "Upgrade shardsmith."
        )
    if type(version) is not int or version != FORMAT_VERSION:
        raise DataError("is not a shardsmith manifest: it has no format_version.")
    try:
        lists = {"files": FileEntry, "label_counts": LabelCounts, "skipped": Skipped}
        nested: dict[str, Any] = {
            key: _typed_list(kind, fields[key]) for key, kind in lists.items()
        }
        nested["source"] = _typed_list(Fingerprint, [fields["source"]])[0]
        (manifest,) = _typed_list(Manifest, [{**fields, **nested}])
    except (KeyError, TypeError) as error:
        raise _damaged(error) from None
    for file in manifest.files:
        if not _is_inside(file.path):
            raise DataError(f"lists {file.path!r}, which is outside the dataset. Rebuild it.")
        if min(file.bytes, file.records or 0, file.client or 0) < 0:
            raise _damaged(f"a count of {file.path}")
    for each in manifest.label_counts:
        is_whole = all(type(number) is int for number in (*each.labels, *each.counts))
        if not is_whole or len(each.labels) != len(each.counts):
            raise _damaged("label_counts")
    return manifest


def parse_classes(text: bytes) -> list[ClassEntry]:
    try:
        return _typed_list(ClassEntry, _parse_json(text))
    except (KeyError, TypeError) as error:
        raise _damaged(error) from None


def read_manifest(folder: Path) -> Manifest:
    with located(folder / MANIFEST):
        return parse_manifest(_read(folder / MANIFEST))


def read_classes(folder: Path) -> list[ClassEntry]:
    with located(folder / CLASSES):
        return parse_classes(_read(folder / CLASSES))


def _damaged(what: object) -> DataError:
    return DataError(f"is damaged ({what} is missing or wrong). Rebuild it.")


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


def _parse_json(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (RecursionError, ValueError) as error:
        raise DataError(f"is not JSON ({error}). Rebuild it.") from None


def _typed_list(kind: type[T], items: Any) -> list[T]:
    """Dataclasses from JSON objects. Keys that a later release adds are passed over."""
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        raise TypeError(f"the list of {kind.__name__}")
    types = {
        name: hint if isinstance(hint, UnionType) else get_origin(hint) or hint
        for name, hint in get_type_hints(kind).items()
    }
    for item in items:
        for name, expected in types.items():
            if not isinstance(item.get(name), expected):
                raise KeyError(name)
    return [kind(**{name: item.get(name) for name in types}) for item in items]


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


_ENCODER = json.JSONEncoder(default=_fields, ensure_ascii=False)


def _json(value: Any) -> bytes:
    # A file name that is not UTF-8 becomes a JSON escape, which reads back as the same name.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def _list_text(items: Sequence[Any], indent: str) -> Iterator[bytes]:
    for place, item in enumerate(items):
        yield b"%b\n  %b%b" % (b"," if place else b"[", indent.encode(), _json(item))
    yield b"\n%b]" % indent.encode() if items else b"[]"
