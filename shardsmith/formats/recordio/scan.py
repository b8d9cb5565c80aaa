"""One pass over a .rec: hash it, read every header, and prove that the records tile the file.

All is done with NumPy. Only a record in several parts, or a bad one, is looked at alone.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.core.blocks import Blocks
from shardsmith.core.errors import DataError, located
from shardsmith.core.hashing import Hasher, hashing
from shardsmith.core.impostors import read_head
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.formats.recordio import codec as recordio
from shardsmith.formats.recordio.codec import FRAME_BYTES, LENGTH_BITS, LENGTH_MASK, MAGIC
from shardsmith.formats.recordio.heads import read_heads
from shardsmith.formats.recordio.index_file import REMEDY, bad_entry, read_index
from shardsmith.storage.cache import Entry

_MAGIC_BYTES = MAGIC.to_bytes(4, "little")
_AGAIN = "The file is cut short or damaged: copy it again."


@dataclass(frozen=True)
class Records:
    """Every record of a .rec, in file order. ``flag`` is the count of labels, up to 255."""

    key: Ints
    offset: Ints
    size: Ints
    flag: Ints
    label: NDArray[np.float32]
    has_payload: NDArray[np.bool_]


def scan(index: Path | None, path: Path, hashes: bool = True) -> Entry:
    """The columns of `Records`. With no ``index`` the file is walked."""
    if read_head(path)[:4] != _MAGIC_BYTES:
        raise DataError(
            f"{path}: is not a RecordIO file: it does not begin with the magic word. "
            "Name a .rec, or copy it again."
        )
    with Blocks(path) as blocks:
        if not hashes:
            return Entry(_columns(index, path, blocks, None))
        with hashing(blocks) as (hasher, digest_of_file):
            return Entry(_columns(index, path, blocks, hasher), {"xxh3_128": digest_of_file()})


def _columns(
    index: Path | None, path: Path, blocks: Blocks, hasher: Hasher | None
) -> dict[str, Any]:
    size = blocks.size
    keys, offsets, order = _listed(index, path, size) if index else (None, None, None)
    columns = read_heads(blocks, hasher, offsets)
    offsets = columns.pop("offset") if offsets is None else offsets
    if index and not (is_start := columns["is_start"]).all():
        rows = np.flatnonzero(~is_start)
        row = rows[0] if order is None else rows[np.argmin(order[rows])]
        cause = f"no record of {path.name} begins at offset {offsets[row]}."
        raise bad_entry(index, int(row if order is None else order[row]), cause)
    if not len(offsets) or offsets[0] != 0:
        raise _gap(path, index, 0)
    sizes = _checked_sizes(path, index, size, offsets, columns)
    keys = _keys_without_index(columns["id"]) if keys is None else keys
    kept = {name: columns[name] for name in ("flag", "label", "has_payload")}
    return {"key": keys, "offset": offsets, "size": sizes, **kept}


def read_record(path: Path, offset: int, size: int) -> recordio.ImageRecord:
    with located(f"{path}, record at offset {offset}"), path.open("rb") as file:
        file.seek(offset)
        return recordio.unpack(recordio.unframe(file.read(size)))


def _listed(index: Path, path: Path, size: int) -> tuple[Ints, Ints, Ints | None]:
    """The index in file order and, if that is not its own, the entry that each row was."""
    keys, offsets = read_index(index)
    if len(wrong := np.flatnonzero((offsets >= size) | (offsets & 3 != 0))):
        offset = offsets[wrong[0]]
        cause = f"no record can begin at offset {offset}, which is no multiple of 4."
        if offset >= size:
            cause = (
                f"offset {offset} is past the end of {path.name}, which has {size:,} bytes. "
                "If that file is cut short, copy it again."
            )
        raise bad_entry(index, int(wrong[0]), cause)
    for name, column in (("key", keys), ("offset", offsets)):
        if not _ascends(column) and not _ascends(np.sort(column, kind="stable")):
            firsts = np.unique(column, return_index=True)[1]
            entry = int(np.setdiff1d(np.arange(len(column)), firsts)[0])
            raise bad_entry(index, entry, f"the {name} {column[entry]} is listed twice.")
    if _ascends(offsets):
        return keys, offsets, None
    order = np.argsort(offsets, kind="stable")
    return keys[order], offsets[order], order


def _ascends(column: Ints) -> bool:
    return bool((column[1:] > column[:-1]).all())


def _keys_without_index(ids: Ints) -> Ints:
    is_usable = bool(np.diff(np.sort(ids)).all()) and int(ids.max()) < 2**63
    return ids.astype(np.int64) if is_usable else np.arange(len(ids))


def _checked_sizes(
    path: Path, index: Path | None, size: int, offsets: Ints, columns: dict[str, Any]
) -> Ints:
    """Each record's size on disk. Corrects ``columns`` for the records that are in parts."""
    room = np.empty_like(offsets)
    np.subtract(offsets[1:], offsets[:-1], out=room[:-1])
    room[-1] = size - offsets[-1]
    if_whole = (columns["word"] + (FRAME_BYTES + 3)) & 0xFFFFFFFC
    is_unusual = (if_whole != room) | (columns["word"] > LENGTH_MASK) | ~columns["has_header"]
    for row in map(int, np.flatnonzero(is_unusual)):
        image = _read_alone(path, index, int(offsets[row]), int(room[row]), row == len(room) - 1)
        columns["label"][row] = image.labels[0]
        columns["has_payload"][row] = bool(image.payload)
        if "id" in columns:
            columns["id"][row] = image.id
    return room.astype(np.uint32)


def _read_alone(
    path: Path, index: Path | None, offset: int, room: int, is_last: bool
) -> recordio.ImageRecord:
    """The record that must fill ``room`` bytes from ``offset``."""
    place, needed = f"{path}, record at offset {offset}", _framed_size(path, offset, room)
    if needed < room:
        raise _gap(path, index, offset + needed)
    if needed > room:
        end = "the file ends" if is_last else "the next record begins"
        raise DataError(f"{place}: needs {needed:,} bytes, but {end} after {room:,}. {_AGAIN}")
    if needed > MAX_RECORD_BYTES:
        raise DataError(f"{place}: is over the limit of {MAX_RECORD_BYTES >> 20} MiB.")
    return read_record(path, offset, room)


def _framed_size(path: Path, offset: int, room: int) -> int:
    """What a record's parts take by their own lengths, as far as they begin within ``room``."""
    size, kind = 0, recordio.FIRST
    with path.open("rb") as file:
        while kind in (recordio.FIRST, recordio.MIDDLE):
            if size + FRAME_BYTES > room:
                return size + FRAME_BYTES
            file.seek(offset + size)
            magic, word = struct.unpack("<II", file.read(FRAME_BYTES).ljust(FRAME_BYTES))
            if magic != MAGIC:
                raise DataError(f"{path}, record at offset {offset}: lacks a part. {_AGAIN}")
            kind, length = word >> LENGTH_BITS, word & LENGTH_MASK
            size += FRAME_BYTES + length + -length % 4
    return size


def _gap(path: Path, index: Path | None, offset: int) -> DataError:
    """For bytes that belong to no known record."""
    with path.open("rb") as file:
        file.seek(offset)
        is_record = file.read(4) == _MAGIC_BYTES
    if index and is_record:
        return DataError(
            f"{index}: does not list the record at offset {offset} of {path.name}, "
            f"so it is stale or cut short. {REMEDY}"
        )
    return DataError(
        f"{path}, offset {offset}: no record begins here. It is damaged: copy it again."
    )
