"""A WebDataset shard: every tar header, and an image and a label in every sample.

The headers are read here, because `tarfile` takes a damaged one for the end of the archive, and
spends longer on each than reading its image takes.
"""

import itertools
import re
import zlib
from array import array
from collections.abc import Callable, Iterator

import numpy as np
from xxhash import xxh3_64_intdigest

from shardsmith.checks.dataset import Shard
from shardsmith.checks.scans.result import Request, Scan, decoding_fault
from shardsmith.core.errors import DataError, inline
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.impostors import read_head
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.formats.webdataset.tar import BLOCK_BYTES
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.streams import open_stream

_ADLER_MODULUS = 65521
_PAX_PATH = re.compile(rb"(?:^|\n)\d+ path=([^\n]*)")
_AGAIN = "Nothing after it can be read. Copy the file again."


def scan(request: Request, shard: Shard, found: Scan) -> None:
    path, label_key = request.root / shard.name, request.label_key or "cls"
    labels, contents = array("q"), array("Q")
    is_labelled = request.is_ours or bool(request.label_key)
    with open_stream(path, "gzip" if read_head(path)[:2] == b"\x1f\x8b" else "none") as stream:
        found.is_whole, members = True, _Members(stream.reader.read)
        try:
            for number, (key, sample) in enumerate(itertools.groupby(members, lambda m: m[0])):
                fields = {field: data for _, field, data in sample}
                is_labelled |= number == 0 and label_key in fields
                try:
                    image = _image(fields, request.image_key)
                    labels.append(_label(fields, label_key) if is_labelled else 0)
                except DataError as fault:
                    found.is_whole = False
                    found.ledger.error("framing", shard.name, str(fault), f"sample {key}")
                    continue
                contents.append(xxh3_64_intdigest(image) if request.wants_contents else 0)
                if request.deep and (reason := decoding_fault(image, request.size)):
                    found.ledger.error("decode", shard.name, reason, f"sample {key}")
        except DataError as fault:
            found.is_whole = False
            found.ledger.error("framing", shard.name, f"{fault} {_AGAIN}", f"offset {members.at}")
        found.files[shard.name] = path.stat().st_size, stream.xxh3_128()
    found.count, found.labels = len(labels), np.array(labels) if is_labelled else None
    found.contents = np.array(contents) if request.wants_contents else None


def _image(fields: dict[str, bytes], key: str | None) -> bytes:
    for field, data in fields.items():
        if field == key if key else is_image_name(f".{field}"):
            return data
    raise DataError(f"has no image, only {inline(list(fields))}. Is image_key needed?")


def _label(fields: dict[str, bytes], key: str) -> int:
    if key not in fields:
        raise DataError(f"has no member .{key}, only {inline(list(fields))}.")
    if not (text := fields[key].strip()).isdigit() or len(text) > 18:
        raise DataError(f"has {text[:20]!r} in .{key}, but needs a whole number from 0.")
    return int(text)


class _Members:
    """The key, field and content of each file. ``at`` is the offset of the header in hand."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self.at = read, 0

    def __iter__(self) -> Iterator[tuple[str, str, bytes]]:
        read, long_name, end = self._read, None, bytes(BLOCK_BYTES)
        while (header := read(BLOCK_BYTES)) != end:
            size, kind = _size(header), header[156:157]
            data, padding = read(size), read(-size % BLOCK_BYTES)
            if (len(data) + len(padding)) != size + -size % BLOCK_BYTES:
                raise DataError(f"is cut short: the file ends within a member of {size:,} bytes.")
            if kind == b"L":
                long_name = data.rstrip(b"\0")
            elif kind == b"x":
                long_name = path[1] if (path := _PAX_PATH.search(data)) else None
            else:
                name, long_name = long_name or _name(header), None
                folder, slash, base = name.decode(errors="replace").rpartition("/")
                stem, _, field = base.partition(".")
                if kind in b"0\x007" and stem and field:
                    yield folder + slash + stem, field.lower(), data
            self.at += BLOCK_BYTES + size + len(padding)
        while rest := read(CHUNK_BYTES):
            if rest.strip(b"\0"):
                raise DataError("is damaged: the archive ends here, but more data follows.")


def _name(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    has_prefix = header[345] and header[257:263] == b"ustar\0"
    return header[345:500].partition(b"\0")[0] + b"/" + name if has_prefix else name


def _size(header: bytes) -> int:
    if len(header) < BLOCK_BYTES:
        raise DataError("is cut short: the file ends before the archive does.")
    try:
        size, stated = (
            int(each.strip(b"\0 ") or b"0", 8) for each in (header[124:136], header[148:156])
        )
    except ValueError:
        raise DataError("is damaged: no tar header is here.") from None
    # The low half of Adler-32 is one more than the sum of the bytes, and far quicker than `sum`.
    total = (zlib.adler32(header[:148] + b" " * 8 + header[156:]) & 0xFFFF) - 1
    if (total - stated) % _ADLER_MODULUS:
        raise DataError("is damaged: the tar header here fails its checksum.")
    if not 0 <= size <= MAX_RECORD_BYTES:
        raise DataError(f"has a member of {size:,} bytes, over the limit of a record.")
    return size
