"""One pass over a .rec: find every record, and prove that they tile the file and match the .idx.

Records are looked for where the .idx says. Without one, or if those do not tile the file, a search
for the magic word finds them, which goes on past damage. All is done with NumPy: only a record in
several parts, or a bad one, is looked at alone.
"""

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
from shardsmith.storage.files import open_file, read_bytes, size_of

Marks = NDArray[np.bool_]
_Columns = dict[str, NDArray[Any]]

# The frame, the image header, and the first two of a list of labels.
_HEAD = np.dtype([*codec.HEAD.descr, ("first", "<f4"), ("second", "<f4")])
_BLOCK_BYTES = 2**23  # with smaller ones, handing them between threads takes longer than reading
_BLOCKS_AT_ONCE = 4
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
    # The rows in the order of the .idx, unless that is file order.
    listed_order: Ints | None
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
    listed = yield from _read_index(file, options)
    columns = _columns(file, options, None if listed is None else np.sort(listed[1], kind="stable"))
    if next(_framing_faults(file.path, columns), None):
        columns = _columns(file, options, None)
        faults = _framing_faults(file.path, columns)
        if first := next(faults, None):
            yield from itertools.chain([first], faults)
            return None
    offsets = columns["offset"]
    keys = None if listed is None else (yield from _listed_keys(file, options, *listed, columns))
    order = None
    if listed is not None and keys is not None and not np.array_equal(listed[1], offsets):
        order = np.searchsorted(offsets, listed[1])
    if keys is None:
        ids = columns["id"]
        are_usable = len(ids) and _are_distinct(ids) and int(ids.max()) < 2**63
        keys = ids.astype(np.int64) if are_usable else np.arange(len(offsets))
    return RecordTable(
        file.path,
        keys.astype(np.min_scalar_type(keys.max()) if keys.max() < 2**32 else np.int64),
        offsets,
        columns["room"].astype(np.uint32),
        columns["flag"],
        columns["label"],
        columns["has_payload"],
        order,
        columns["second"],
        columns["stray"],
    )


def _heads(file: ShardFile, offsets: Ints | None) -> Iterator[tuple[Ints, NDArray[Any]]]:
    """For each block: those of ``offsets``, or else its magic words, and the head at each.

    Writers let no aligned magic word into the data, so each one begins a record or a part of one.
    """
    start = 0
    for length, view in file.blocks(_BLOCK_BYTES, _HEAD.itemsize):  # a head may cross the end
        if offsets is None:
            places = 4 * (np.frombuffer(view, "<u4", length // 4) == MAGIC).nonzero()[0]
        else:
            places = offsets[slice(*offsets.searchsorted((start, start + length)))] - start
        yield start + places, items_at(view, places, f"V{_HEAD.itemsize}")
        start += length


def _columns(file: ShardFile, options: ScanOptions, places: Ints | None) -> _Columns:
    """Narrow columns of the records at ``places``, or of all. Those not needed stay empty."""
    validates, needs_ids = options.validates, options.validates or not file.shard.companion
    pieces: dict[str, list[NDArray[Any]]] = {}
    blocks = _heads(file, places)
    while some := list(itertools.islice(blocks, _BLOCKS_AT_ONCE)):
        offsets, found = (np.concatenate(each) for each in zip(*some, strict=True))
        heads = found.view(_HEAD)
        is_start = (heads["magic"] == MAGIC) & (heads["length"] >> LENGTH_BITS <= codec.FIRST)
        if not is_start.all():
            offsets, heads = offsets[is_start], found[is_start].view(_HEAD)
        flag, checked = heads["flag"].astype(np.int64), heads if validates else heads[:0]
        payload = (heads["length"] & LENGTH_MASK) - (codec.HEADER_BYTES + 4 * flag)
        is_label_set = (checked["flag"] > 0) & (checked["label"].view("<u4") > 0)
        narrow = {
            "offset": offsets,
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
    columns = {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}
    return {**columns, "room": np.diff(columns["offset"], append=size_of(file.path))}


def _framing_faults(path: Path, columns: _Columns) -> Iterator[Fault]:
    """Each record must fill its ``room``. Corrects ``columns`` for those that are in parts."""
    offsets, length, room = columns["offset"], columns["length"], columns["room"]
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
    record = read_bytes(path, offset, size)
    with located(f"{path}, record at offset {offset}"):
        return codec.unpack(codec.unframe(record))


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


def _index_of(file: ShardFile) -> IndexFile:
    return IndexFile(file.root / str(file.shard.companion), "a key and an offset", _INDEX_FIX)


def _index_effect(options: ScanOptions) -> Effect:
    return "error" if options.validates else "shard"  # records can be checked without their keys


def _read_index(
    file: ShardFile, options: ScanOptions
) -> Generator[Fault, None, tuple[Ints, Ints] | None]:
    """The keys and offsets of the .idx, if there is one that can be read."""
    if file.shard.companion:
        index = _index_of(file)
        try:
            return index.columns()
        except (DataError, OSError) as error:
            yield Fault.of(error, index.path, _index_effect(options), "index", file.shard.companion)
    return None


def _listed_keys(
    file: ShardFile, options: ScanOptions, keys: Ints, listed: Ints, columns: _Columns
) -> Generator[Fault, None, Ints | None]:
    """Each record's key, if the .idx lists each record once and nothing else."""
    name, offsets, effect = file.shard.companion, columns["offset"], _index_effect(options)
    order = slice(None) if np.array_equal(listed, offsets) else np.argsort(listed, kind="stable")
    if not (np.array_equal(listed[order], offsets) and _are_distinct(keys)):
        for position, cause in _disagreements(file, keys, listed, offsets):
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
    file: ShardFile, keys: Ints, listed: Ints, actual: Ints
) -> Iterator[tuple[str | None, str]]:
    """The position and the cause of each fault of an .idx."""
    lines, size, rec = _index_of(file).line_numbers(), size_of(file.path), file.shard.name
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
