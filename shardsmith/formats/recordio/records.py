"""One pass over a .rec: find every record, and prove that they tile the file and match the .idx.

A search for the magic word goes on past damage, and cannot be misled by a wrong index. All is done
with NumPy: only a record in several parts, or a bad one, is looked at alone.
"""

import io
import itertools
import struct
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, items_at
from shardsmith.core.errors import DataError, located
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.formats.index_file import IndexFile
from shardsmith.formats.recordio import codec
from shardsmith.formats.recordio.codec import FRAME_BYTES, LENGTH_BITS, LENGTH_MASK, MAGIC
from shardsmith.formats.scan import Effect, Fault, ScanOptions, ShardFile
from shardsmith.storage.files import (
    open_file,
    size_of,
)

Marks = NDArray[np.bool_]
_Columns = dict[str, NDArray[Any]]

# The frame, the image header, and the first two of a list of labels.
_HEAD = np.dtype([*codec.HEAD.descr, ("first", "<f4"), ("second", "<f4")])
_BLOCK_BYTES = 2**19  # stays in the processor's cache from the read to the search
_BLOCKS_AT_ONCE = 64
_AGAIN = "The file is cut short or damaged: copy it again."
_INDEX_FIX = "Use the .idx that was written with this .rec, or delete it to have the .rec walked."


@dataclass(frozen=True)
class RecordTable:
    """Every record of a .rec, in file order. ``flag`` is the count of labels, up to 255."""

    path: Path
    key: Ints
    offset: Ints
    size: Ints
    flag: Ints
    label: NDArray[np.float32]
    has_payload: Marks
    # Only for `validate`: the second label, and whether a field that we leave at zero is set.
    second_label: NDArray[np.float32]
    has_stray_field: Marks

    def read(self, row: int) -> codec.ImageRecord:
        return _read_record(self.path, int(self.offset[row]), int(self.size[row]))


def read_table(file: ShardFile, options: ScanOptions) -> Generator[Fault, None, RecordTable | None]:
    """Yields the faults. Returns the records, unless their framing is broken."""
    if file.head()[:4] != MAGIC.to_bytes(4, "little"):
        raise DataError(
            "is not a RecordIO file: it does not begin with the magic word. "
            "Name a .rec, or copy it again."
        )
    needs_ids = options.validates or not file.shard.companion
    columns = _columns(file.open(), needs_ids, options.validates)
    offsets, is_whole = columns["offset"], True
    sizes = np.diff(offsets, append=size_of(file.path))
    for fault in _framing_faults(file.path, sizes, columns):
        is_whole = False
        yield fault
    if not is_whole:
        return None
    keys = (yield from _listed_keys(file, options, columns)) if file.shard.companion else None
    if keys is None:
        ids = columns["id"]
        are_usable = len(ids) and _are_distinct(ids) and int(ids.max()) < 2**63
        keys = ids.astype(np.int64) if are_usable else np.arange(len(offsets))
    return RecordTable(
        file.path,
        keys.astype(np.min_scalar_type(keys.max()) if keys.max() < 2**32 else np.int64),
        offsets,
        sizes.astype(np.uint32),
        *(columns[name] for name in ("flag", "label", "has_payload", "second", "stray")),
    )


def _search(reader: io.BufferedReader) -> Iterator[tuple[Ints, NDArray[Any]]]:
    """For each block: where its magic words are, and the head that begins at each.

    Writers let no aligned magic word into the data, so each one begins a record or a part of one.
    """
    overlap = _HEAD.itemsize  # a head may cross the end of a block
    buffer = np.zeros(_BLOCK_BYTES + overlap, np.uint8)
    view, words, start = buffer.data, buffer.view("<u4"), 0
    filled = reader.readinto(view)
    while filled:
        buffer[filled:] = 0
        places = 4 * (words[: min(filled, _BLOCK_BYTES) // 4] == MAGIC).nonzero()[0]
        yield start + places, items_at(view, places, f"V{overlap}")
        view[:overlap] = view[_BLOCK_BYTES:]
        filled = max(filled - _BLOCK_BYTES, 0) + reader.readinto(view[overlap:])
        start += _BLOCK_BYTES


def _columns(reader: io.BufferedReader, needs_ids: bool, validates: bool) -> _Columns:
    """Narrow columns of every record's head. Those that are not needed stay empty."""
    pieces: dict[str, list[NDArray[Any]]] = {}
    blocks = _search(reader)
    while some := list(itertools.islice(blocks, _BLOCKS_AT_ONCE)):
        offsets, found = (np.concatenate(each) for each in zip(*some, strict=True))
        is_start = found.view(_HEAD)["length"] >> LENGTH_BITS <= codec.FIRST
        heads = found[is_start].view(_HEAD)
        flag, checked = heads["flag"].astype(np.int64), heads if validates else heads[:0]
        payload = (heads["length"] & LENGTH_MASK) - (codec.HEADER_BYTES + 4 * flag)
        is_label_set = (checked["flag"] > 0) & (checked["label"].view("<u4") > 0)
        narrow = {
            "offset": offsets[is_start],
            "length": heads["length"].copy(),
            "flag": np.minimum(flag, 255).astype(np.uint8),
            "label": np.where(flag > 0, heads["first"], heads["label"]),
            "has_header": payload >= 0,
            "has_payload": payload > 0,
            "id": (heads if needs_ids else heads[:0])["id"].copy(),
            "second": checked["second"].copy(),
            "stray": (checked["id2"] > 0) | is_label_set,
        }
        for name, column in narrow.items():
            pieces.setdefault(name, []).append(column)
    return {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}


def _framing_faults(path: Path, room: Ints, columns: _Columns) -> Iterator[Fault]:
    """Each record must fill its ``room``. Corrects ``columns`` for those that are in parts."""
    offsets, length = columns["offset"], columns["length"]
    if not len(offsets) or offsets[0]:
        yield Fault.of(_gap(path, 0), path)
    if_whole = (length + (FRAME_BYTES + 3)) & 0xFFFFFFFC
    is_unusual = (if_whole != room) | (length > LENGTH_MASK) | ~columns["has_header"]
    for row in map(int, np.flatnonzero(is_unusual)):
        try:
            image = _read_alone(path, int(offsets[row]), int(room[row]), row == len(room) - 1)
        except DataError as error:
            yield Fault.of(error, path)
            continue
        columns["label"][row], columns["has_payload"][row] = image.labels[0], bool(image.payload)
        columns["id"][row : row + 1], columns["stray"][row : row + 1] = image.id, False


def _read_alone(path: Path, offset: int, room: int, is_last: bool) -> codec.ImageRecord:
    """The record that must fill ``room`` bytes from ``offset``."""
    place, needed = f"{path}, record at offset {offset}", _framed_size(path, offset, room)
    if needed < room:
        raise _gap(path, offset + needed)
    if needed > room:
        end = "the file ends" if is_last else "the next record begins"
        raise DataError(f"{place}: needs {needed:,} bytes, but {end} after {room:,}. {_AGAIN}")
    if needed > MAX_RECORD_BYTES:
        raise DataError(f"{place}: is over the limit of {MAX_RECORD_BYTES >> 20} MiB.")
    return _read_record(path, offset, room)


def _read_record(path: Path, offset: int, size: int) -> codec.ImageRecord:
    with located(f"{path}, record at offset {offset}"), open_file(path) as file:
        file.seek(offset)
        return codec.unpack(codec.unframe(file.read(size)))


def _framed_size(path: Path, offset: int, room: int) -> int:
    """What a record's parts take by their own lengths, as far as they begin within ``room``."""
    size, kind = 0, codec.FIRST
    with open_file(path) as file:
        while kind in (codec.FIRST, codec.MIDDLE):
            if size + FRAME_BYTES > room:
                return size + FRAME_BYTES
            file.seek(offset + size)
            magic, word = struct.unpack("<II", file.read(FRAME_BYTES).ljust(FRAME_BYTES))
            if magic != MAGIC:
                raise DataError(f"{path}, record at offset {offset}: lacks a part. {_AGAIN}")
            kind, length = word >> LENGTH_BITS, word & LENGTH_MASK
            size += FRAME_BYTES + length + -length % 4
    return size


def _gap(path: Path, offset: int) -> DataError:
    return DataError(
        f"{path}, offset {offset}: no record begins here. It is damaged: copy it again."
    )


def _listed_keys(
    file: ShardFile, options: ScanOptions, columns: _Columns
) -> Generator[Fault, None, Ints | None]:
    """Each record's key, if the .idx lists each record once and nothing else."""
    name, offsets = str(file.shard.companion), columns["offset"]
    index = IndexFile(file.root / name, "a key and an offset", _INDEX_FIX)
    effect: Effect = "error" if options.validates else "shard"  # the records can be checked without
    try:
        keys, listed = index.columns()
    except (DataError, OSError) as error:
        yield Fault.of(error, index.path, effect, "index", name)
        return None
    order = slice(None) if np.array_equal(listed, offsets) else np.argsort(listed, kind="stable")
    if not (np.array_equal(listed[order], offsets) and _are_distinct(keys)):
        for position, cause in _disagreements(file, index, keys, listed, offsets):
            yield Fault(f"{cause} {_INDEX_FIX}", position, effect, "index", name)
        return None
    keys, ids = keys[order], columns["id"]
    differ = np.flatnonzero(ids != keys.astype(np.uint64)).tolist() if options.validates else []
    # Other writers need not put the key in the header, but most do.
    if differ and (options.is_ours or (2 * len(differ) < len(ids) and _are_distinct(ids))):
        for row in differ:
            both = (
                f"the key {keys[row]}, but that record of {file.shard.name} has the id {ids[row]}"
            )
            message = f"has {both}. One of the two is damaged."
            yield Fault(message, f"offset {offsets[row]}", effect, "index", name)
    return keys


def _disagreements(
    file: ShardFile, index: IndexFile, keys: Ints, listed: Ints, actual: Ints
) -> Iterator[tuple[str | None, str]]:
    """The position and the cause of each fault of an .idx."""
    lines, size, rec = index.line_numbers(), size_of(file.path), file.shard.name
    for entry in np.flatnonzero(~np.isin(listed, actual)):
        offset = listed[entry]
        cause = f"no record of {rec} begins at offset {offset}."
        if offset >= size:
            cause = (
                f"offset {offset} is past the end of {rec}, which has {size:,} bytes. "
                "If that file is cut short, copy it again."
            )
        elif offset % 4:
            cause = f"no record can begin at offset {offset}, which is no multiple of 4."
        yield f"line {lines[entry]}", cause
    for noun, column in (("key", keys), ("offset", listed)):
        for entry in np.delete(np.arange(len(column)), np.unique(column, return_index=True)[1]):
            yield f"line {lines[entry]}", f"the {noun} {column[entry]} is listed twice."
    for offset in np.setdiff1d(actual, listed):
        unlisted = f"does not list the record at offset {offset} of {rec}"
        yield None, f"{unlisted}, so it is stale or cut short."


def _are_distinct(numbers: Ints) -> bool:
    return bool(np.diff(np.sort(numbers, kind="stable")).all())
