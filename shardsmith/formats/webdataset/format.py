"""WebDataset shards: tar files in which KEY.jpg and KEY.cls are one sample."""

import io
import itertools
import tarfile
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.core.errors import DataError, inline
from shardsmith.core.filetypes import is_ignored
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.formats.base import Format
from shardsmith.formats.scan import Batch, Fault, ScanOptions, ShardFile
from shardsmith.formats.webdataset.writer import WebDatasetOutput
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.streams import Compression

_LABEL_BYTES = 32
_NOTES = ("readme", "license", "checksums", "md5sums", "sha256sums")


@dataclass(frozen=True)
class _Member:
    key: str
    field: str
    offset: int
    size: int
    text: bytes | None  # only if it is short enough to be a label


class WebDatasetFormat(Format):
    """``image_key`` and ``label_key`` are extensions: by default any image's, and ``cls``."""

    name, noun = "webdataset", "WebDataset shards"
    output = WebDatasetOutput

    def is_shard(self, path: Path) -> bool:
        return path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        try:
            compression: Compression = "gzip" if file.head().startswith(b"\x1f\x8b") else "none"
        except DataError as error:
            yield Fault.of(error, file.path, "record")
            return
        label_key, content = options.params.label_key or "cls", options.content
        stream, rows = _Forward(file.open(compression)), array("q")
        faults, has_labels = [], False
        samples = itertools.groupby(_members(stream), lambda member: member.key)
        try:
            for position, (key, members) in enumerate(samples):
                held = list(members)
                fields = {member.field: member for member in held}
                has_labels |= label_key in fields
                content = content or ("classification" if has_labels else "images")
                try:
                    if len(fields) < len(held):
                        raise DataError(
                            "has two members of one name. Give each sample its own key."
                        )
                    image = _image(fields, options.params.image_key)
                    label = _label(fields, label_key) if content == "classification" else -1
                    rows.extend((position, image.offset, image.size, label))
                except DataError as error:
                    faults.append(Fault(str(error), f"sample {key}"))
        except DataError as error:
            faults.append(Fault(f"{error} Copy the file again.", f"offset {stream.tell()}"))
        else:
            if faults and not has_labels and content == "classification":
                raise DataError(
                    f"is an archive, but no WebDataset shard: no member ends in .{label_key}. "
                    "Unpack it first, or set label_key."
                )
        yield from faults
        encoding = {"compression": compression, "content": content or "classification"}
        yield Batch.of_rows(rows, content != "images", encoding=encoding)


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
    return is_ignored(name) or name.partition(".")[0].lower() in _NOTES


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
        is_end = self._last == bytes(tarfile.BLOCKSIZE)
        while is_end and (rest := self.read(CHUNK_BYTES)):
            is_end = not rest.strip(b"\0")
        if not is_end:
            raise DataError("is cut short or damaged: no tar member is here.")
