"""The files at the root of every dataset folder: manifest.json and classes.json."""

import dataclasses
import functools
import itertools
import json
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, cast, get_origin, get_type_hints

from shardsmith.core.errors import DataError, located
from shardsmith.core.index import Fingerprint, Skipped
from shardsmith.core.json_lines import lift_lists
from shardsmith.core.sequences import Compressed

T = TypeVar("T")

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CLASSES = "classes.json"
PROVENANCE = "provenance.bin"

# Parsed whole, a manifest takes up to ten times its size.
_LARGE_BYTES = 2**22
_BYTES_OF_A_WEIGHT = 64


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
    files: Sequence[FileEntry]
    label_counts: Sequence[LabelCounts]
    skipped: Sequence[Skipped]

    @property
    def shards(self) -> list[FileEntry]:
        return [file for file in self.files if file.records is not None]


_LISTS: dict[str, type[Any]] = {"files": FileEntry, "label_counts": LabelCounts, "skipped": Skipped}


def manifest_text(manifest: Manifest) -> Iterator[bytes]:
    """In pieces, with a line for each file, so that it reads and diffs well at any size."""
    yield b'{\n  "format_version": %d' % FORMAT_VERSION
    for name, value in _fields(manifest).items():
        yield b',\n  "%b": ' % name.encode()
        yield from _list_text(value, "  ") if name in _LISTS else [_json(value)]
    yield b"\n}\n"


def classes_text(classes: Sequence[ClassEntry]) -> Iterator[bytes]:
    entries = (
        {key: value for key, value in _fields(each).items() if key != "client" or value is not None}
        for each in classes
    )
    yield from _list_text(entries, "")
    yield b"\n"


def parse_manifest(text: bytes) -> Manifest:
    return _manifest_of(_parse_json(text))


def _manifest_of(fields: Any) -> Manifest:
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise DataError(
            f"has format_version {version}, but this shardsmith reads up to {FORMAT_VERSION}. "
            "Upgrade shardsmith."
        )
    if type(version) is not int or version != FORMAT_VERSION:
        raise DataError("is not a shardsmith manifest: it has no format_version.")
    try:
        nested: dict[str, Any] = {
            key: _typed_list(kind, fields[key]) for key, kind in _LISTS.items()
        }
        nested["source"] = _typed_list(Fingerprint, [fields["source"]])[0]
        (manifest,) = _typed_list(Manifest, [{**fields, **nested}])
    except (KeyError, TypeError) as error:
        raise _damaged(error) from None
    _check_members(manifest.files, manifest.label_counts)
    return manifest


def _check_members(files: Iterable[FileEntry], label_counts: Iterable[LabelCounts]) -> None:
    for file in files:
        if not _is_inside(file.path):
            raise DataError(f"lists {file.path!r}, which is outside the dataset. Rebuild it.")
        if min(file.bytes, file.records or 0, file.client or 0) < 0:
            raise _damaged(f"a count of {file.path}")
    for each in label_counts:
        is_whole = {*map(type, each.labels), *map(type, each.counts)} <= {int}
        if not is_whole or len(each.labels) != len(each.counts):
            raise _damaged("label_counts")


def _read_by_lines(path: Path) -> Manifest | None:
    """A large manifest, without holding its text. None unless it is sound, and as we write it."""
    lists: dict[str, Any] = {key: Compressed(kind) for key, kind in _LISTS.items()}
    try:
        if path.stat().st_size < _LARGE_BYTES:
            return None
        with path.open("rb") as lines:
            rest = lift_lists(lines, {key: functools.partial(_append, lists, key) for key in lists})
        manifest = _manifest_of(json.loads(rest))
        _check_members(lists["files"], lists["label_counts"])
    except (DataError, KeyError, OSError, RecursionError, TypeError, ValueError):
        return None
    if any(getattr(manifest, key) for key in lists):
        return None
    return dataclasses.replace(manifest, **lists)


def _append(lists: dict[str, Compressed[Any]], key: str, text: bytes) -> None:
    (member,) = _typed_list(_LISTS[key], [json.loads(text)])
    lists[key].append(member, 1 + len(text) // _BYTES_OF_A_WEIGHT)


def parse_classes(text: bytes) -> list[ClassEntry]:
    try:
        return _typed_list(ClassEntry, _parse_json(text))
    except (KeyError, TypeError) as error:
        raise _damaged(error) from None


def read_manifest(folder: Path) -> Manifest:
    with located(folder / MANIFEST):
        return _read_by_lines(folder / MANIFEST) or parse_manifest(_read(folder / MANIFEST))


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
    if not isinstance(items, list) or not {*map(type, items)} <= {dict}:
        raise TypeError(f"the list of {kind.__name__}")
    columns = []
    for name, expected in _types_of(cast(Hashable, kind)).items():
        columns.append([item.get(name) for item in items])
        if not all(map(isinstance, columns[-1], itertools.repeat(expected))):
            raise KeyError(name)
    return list(map(kind, *columns))


@functools.cache
def _types_of(kind: Any) -> dict[str, Any]:
    return {
        name: hint if isinstance(hint, UnionType) else get_origin(hint) or hint
        for name, hint in get_type_hints(kind).items()
    }


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


_ENCODER = json.JSONEncoder(default=_fields, ensure_ascii=False)


def _json(value: Any) -> bytes:
    # A file name that is not UTF-8 becomes a JSON escape, which reads back as the same name.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def _list_text(items: Iterable[Any], indent: str) -> Iterator[bytes]:
    before = b"["
    for item in items:
        yield b"%b\n  %b%b" % (before, indent.encode(), _json(item))
        before = b","
    yield b"\n%b]" % indent.encode() if before == b"," else b"[]"
