"""WebDataset shards as a source: tar files in which KEY.jpg and KEY.cls are one sample."""

import functools
import io
import itertools
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.errors import DataError, inline
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.impostors import read_head
from shardsmith.core.index import Source
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.core.litter import is_litter
from shardsmith.core.parallel import Pool
from shardsmith.formats.shards import (
    COLUMNS,
    ShardNames,
    find_shards,
    index_shards,
    source_of_shards,
)
from shardsmith.formats.webdataset.tar import BLOCK_BYTES
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.cache import Entry
from shardsmith.storage.streams import Compression, open_stream

_LABEL_BYTES = 32
_NOTES = ("readme", "license", "checksums", "md5sums", "sha256sums")


@dataclass(frozen=True)
class _Member:
    key: str
    field: str
    offset: int
    size: int
    text: bytes | None  # only if it is short enough to be a label


def is_shard(path: Path) -> bool:
    return path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def open_webdataset(
    path: Path, pool: Pool, image_key: str | None = None, label_key: str | None = None
) -> Source:
    """The keys are the members' extensions: by default any image's, and ``cls``."""
    root, names = find_shards(path, is_shard, "WebDataset shards")
    return read_shards(path, root, names, pool, image_key, label_key)


def read_shards(
    path: Path,
    root: Path,
    names: ShardNames,
    pool: Pool,
    image_key: str | None = None,
    label_key: str | None = None,
) -> Source:
    indexer = functools.partial(scan, image_key, label_key or "cls")
    indexed = index_shards(root, names, indexer, f"webdataset {image_key} {label_key}", pool)
    return source_of_shards(path, "webdataset", names, indexed, None)


def scan(image_key: str | None, label_key: str, path: Path) -> Entry:
    """An entry for `source_of_shards`."""
    compression: Compression = "gzip" if read_head(path).startswith(b"\x1f\x8b") else "none"
    rows: list[tuple[int, ...]] = []
    faults: list[tuple[str, str]] = []
    is_labelled = False
    with open_stream(path, compression) as stream:
        content = _Forward(stream.reader)
        samples = itertools.groupby(_members(content), lambda member: member.key)
        try:
            for position, (key, group) in enumerate(samples):
                members = list(group)
                fields = {member.field: member for member in members}
                is_labelled |= label_key in fields
                try:
                    if len(fields) < len(members):
                        raise DataError(
                            "has two members of one name. Give each sample its own key."
                        )
                    image = _image(fields, image_key)
                    rows.append((image.offset, image.size, position, _label(fields, label_key)))
                except DataError as error:
                    faults.append((f"sample {key}", str(error)))
        except DataError as error:
            faults.append((f"offset {content.tell()}", f"{error} Copy the file again."))
        else:
            if faults and not is_labelled:
                raise DataError(
                    f"{path}: is an archive, but no WebDataset shard: no member ends in "
                    f".{label_key}. Unpack it first, or set label_key."
                )
        facts = {"xxh3_128": stream.xxh3_128(), "compression": compression, "faults": faults}
    table = np.array(rows, np.int64).reshape(-1, len(COLUMNS))
    return Entry(dict(zip(COLUMNS, table.T.copy(), strict=True)), facts)


def _image(fields: dict[str, _Member], key: str | None) -> _Member:
    names = [name for name in fields if (name == key if key else is_image_name(f".{name}"))]
    if len(names) != 1:
        raise DataError(f"needs one picture, but has {inline(list(fields))}. Set image_key.")
    if (image := fields[names[0]]).size > MAX_RECORD_BYTES:
        raise DataError(f"has a picture over the limit of {MAX_RECORD_BYTES >> 20} MiB.")
    return image


def _label(fields: dict[str, _Member], key: str) -> int:
    if key not in fields:
        raise DataError(f"has no member .{key}, only {inline(list(fields))}. Set label_key.")
    text = (fields[key].text or b"").strip()
    if not text.isdigit() or len(text) > 18:
        raise DataError(f"has {text!r} in .{key}, but needs a whole number from 0.")
    return int(text)


def _members(content: "_Forward") -> Iterator[_Member]:
    file: Any = content
    try:
        with tarfile.TarFile(fileobj=file) as archive:
            while member := archive.next():
                vars(archive)["members"].clear()  # or it would keep every header
                folder, slash, name = member.name.rpartition("/")
                stem, _, field = name.partition(".")
                if member.isfile() and not member.issparse() and field and not _is_aside(name):
                    text = content.read(member.size) if 0 <= member.size <= _LABEL_BYTES else None
                    place = (member.offset_data, member.size)
                    yield _Member(folder + slash + stem, field.lower(), *place, text)
    except (tarfile.TarError, OverflowError, RecursionError, ValueError):
        raise DataError("is cut short or damaged: no tar member is here.") from None
    content.require_end()


def _is_aside(name: str) -> bool:
    return is_litter(name) or name.partition(".")[0].lower() in _NOTES


class _Forward:
    """Lets tarfile skip through a stream that cannot seek, and sees what it stopped at."""

    def __init__(self, reader: io.BufferedReader) -> None:
        self._reader, self._position, self._last = reader, 0, b""

    def tell(self) -> int:
        return self._position

    def read(self, count: int) -> bytes:
        if not 0 <= count <= CHUNK_BYTES:
            raise ValueError("an extended header of impossible length")
        self._last = self._reader.read(count)
        self._position += len(self._last)
        return self._last

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("a member of impossible length")
        while self._position < position and self.read(min(position - self._position, CHUNK_BYTES)):
            pass

    def require_end(self) -> None:
        """tarfile takes a bad header, or none, for the end of the archive."""
        is_end = self._last == bytes(BLOCK_BYTES)
        while is_end and (rest := self.read(CHUNK_BYTES)):
            is_end = not rest.strip(b"\0")
        if not is_end:
            raise DataError("is cut short or damaged: no tar member is here.")
