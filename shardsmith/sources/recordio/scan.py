"""One pass over a .rec: hash it, read every header, and prove that the records tile the file.

All is done a block at a time with NumPy. Only a record in several parts is looked at alone.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, located
from shardsmith.core.impostors import read_head
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.core.parallel import tick
from shardsmith.formats import recordio
from shardsmith.formats.recordio import FRAME_BYTES, HEADER_BYTES, LENGTH_BITS, MAGIC
from shardsmith.sources.files.cache import Entry
from shardsmith.sources.recordio.index_file import REMEDY, bad_entry, read_index

_BLOCK_BYTES = 2**20
_BLOCKS_PER_TICK = 64
# A record's first words: magic, length, flag, label, id (two), id2 (two), first of several labels.
_MAGIC, _LENGTH, _FLAG, _LABEL, _ID, _FIRST_LABEL, _HEAD_WORDS = 0, 1, 2, 3, 4, 8, 9
_ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Records:
    """Every record of a .rec, in file order. ``flag`` is the count of labels, up to 255."""

    key: Ints
    offset: Ints
    size: Ints
    flag: Ints
    label: NDArray[np.float32]
    has_payload: NDArray[np.bool_]


def scan(index: Path | None, path: Path) -> Entry:
    """The columns of `Records`. With no ``index`` the file is walked."""
    if read_head(path)[:4] != MAGIC.to_bytes(4, "little"):
        raise DataError(f"{path}: is not a RecordIO file: it does not begin with the magic word.")
    size = path.stat().st_size
    keys, offsets, order = _listed(index, path, size) if index else (None, None, None)
    columns, digest = _read_heads(path, size, offsets)
    offsets = columns.pop("offset") if offsets is None else offsets
    if index and not (is_start := columns["is_start"]).all():
        rows = np.flatnonzero(~is_start)
        row = rows[0] if order is None else rows[np.argmin(order[rows])]
        cause = f"no record of {path.name} begins at offset {offsets[row]}."
        raise bad_entry(index, int(row if order is None else order[row]), cause)
    if not len(offsets) or offsets[0] != 0:
        raise _gap(path, index, 0)
    sizes = _checked_sizes(path, index, size, offsets, columns)
    if keys is None:
        ids = columns["id"]
        is_usable = len(np.unique(ids)) == len(ids) and int(ids.max()) < 2**63
        keys = ids.astype(np.int64) if is_usable else np.arange(len(ids))
    kept = {name: columns[name] for name in ("flag", "label", "has_payload")}
    return Entry({"key": keys, "offset": offsets, "size": sizes, **kept}, {"xxh3_128": digest})


def read_record(path: Path, offset: int, size: int) -> recordio.Picture:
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
        if not np.diff(np.sort(column, kind="stable")).all():
            firsts = np.unique(column, return_index=True)[1]
            entry = int(np.setdiff1d(np.arange(len(column)), firsts)[0])
            raise bad_entry(index, entry, f"the {name} {column[entry]} is listed twice.")
    if (offsets[1:] > offsets[:-1]).all():
        return keys, offsets, None
    order = np.argsort(offsets, kind="stable")
    return keys[order], offsets[order], order


def _read_heads(path: Path, size: int, offsets: Ints | None) -> tuple[dict[str, Any], str]:
    """The heads at these offsets or, with none, wherever a record begins. And the file's digest."""
    words = np.zeros(_BLOCK_BYTES // 4 + _HEAD_WORDS, "<u4")  # a head may cross a block's end
    block = words.data.cast("B")
    heads = np.lib.stride_tricks.sliding_window_view(words, _HEAD_WORDS)
    starts = range(0, size, _BLOCK_BYTES)
    cuts = [] if offsets is None else np.searchsorted(offsets, [*starts, size]).tolist()
    hasher, table = xxhash.xxh3_128(), _Table(has_index=offsets is not None)
    with path.open("rb", buffering=0) as file:
        for number, start in enumerate(starts):
            file.seek(start)
            count = file.readinto(block) or 0
            while count < len(block) and (more := file.readinto(block[count:])):
                count += more
            block[count:] = bytes(len(block) - count)
            hasher.update(block[: min(count, _BLOCK_BYTES)])
            if offsets is None:
                # Writers let no aligned magic word into the data, so each one begins a part.
                places = np.flatnonzero(words[:-_HEAD_WORDS] == MAGIC)
                places = places[words[places + _LENGTH] >> LENGTH_BITS <= recordio.FIRST]
            else:
                places = (offsets[cuts[number] : cuts[number + 1]] - start) >> 2
            table.add(heads[places], start, places)
            if number % _BLOCKS_PER_TICK == _BLOCKS_PER_TICK - 1:
                tick(_BLOCKS_PER_TICK * _BLOCK_BYTES)
    return table.columns(), hasher.hexdigest()


class _Table:
    """Boils heads down to a few narrow columns as they come."""

    def __init__(self, has_index: bool) -> None:
        self._has_index = has_index
        self._heads: list[NDArray[np.uint32]] = []
        self._waiting = 0
        self._columns: dict[str, list[Any]] = {} if has_index else {"offset": []}

    def add(self, heads: NDArray[np.uint32], start: int, places: Ints) -> None:
        self._heads.append(heads)
        self._waiting += len(heads)
        if not self._has_index:
            self._columns["offset"].append(start + 4 * places)
        if self._waiting >= _ROWS_AT_ONCE:
            self._boil()

    def columns(self) -> dict[str, Any]:
        self._boil()
        return {name: np.concatenate(self._columns.pop(name)) for name in list(self._columns)}

    def _boil(self) -> None:
        heads = np.concatenate([np.zeros((0, _HEAD_WORDS), "<u4"), *self._heads])
        self._heads, self._waiting = [], 0
        word, flag = heads[:, _LENGTH].copy(), heads[:, _FLAG]
        payload = (word & recordio.LENGTH_MASK) - (HEADER_BYTES + 4 * flag.astype(np.int64))
        columns = {
            "is_start": (heads[:, _MAGIC] == MAGIC) & (word >> LENGTH_BITS <= recordio.FIRST),
            "word": word,
            "flag": np.minimum(flag, 255).astype(np.uint8),
            "label": np.where(flag > 0, heads[:, _FIRST_LABEL], heads[:, _LABEL]).view("<f4"),
            "has_header": payload >= 0,
            "has_payload": payload > 0,
        }
        if not self._has_index:
            columns["id"] = heads[:, _ID : _ID + 2].copy().view("<u8")[:, 0]
        for name, column in columns.items():
            self._columns.setdefault(name, []).append(column)


def _checked_sizes(
    path: Path, index: Path | None, size: int, offsets: Ints, columns: dict[str, Any]
) -> Ints:
    """Each record's size on disk. Corrects ``columns`` for the records that are in parts."""
    room = np.empty_like(offsets)
    np.subtract(offsets[1:], offsets[:-1], out=room[:-1])
    room[-1] = size - offsets[-1]
    framed = (columns["word"] + (FRAME_BYTES + 3)) & 0xFFFFFFFC  # as if every record were whole
    is_in_parts = columns["word"] > recordio.LENGTH_MASK
    for row in map(int, np.flatnonzero((framed != room) | is_in_parts | ~columns["has_header"])):
        offset, place = int(offsets[row]), f"{path}, record at offset {offsets[row]}"
        if not is_in_parts[row] and framed[row] < room[row]:
            raise _gap(path, index, offset + int(framed[row]))
        if not is_in_parts[row] and framed[row] > room[row]:
            end = "the file ends" if row == len(room) - 1 else "the next record begins"
            raise DataError(
                f"{place}: needs {framed[row]:,} bytes, but {end} after {room[row]:,}. "
                "The file is cut short or damaged: copy it again."
            )
        if room[row] > MAX_RECORD_BYTES:
            raise DataError(f"{place}: is over the limit of {MAX_RECORD_BYTES >> 20} MiB.")
        if not is_in_parts[row]:
            raise DataError(f"{place}: has no picture header, so this is not a classification set.")
        picture = read_record(path, offset, int(room[row]))
        columns["label"][row], columns["has_payload"][row] = (
            picture.labels[0],
            bool(picture.payload),
        )
    return room.astype(np.uint32)


def _gap(path: Path, index: Path | None, offset: int) -> DataError:
    """For bytes that belong to no known record."""
    with path.open("rb") as file:
        file.seek(offset)
        is_record = file.read(4) == MAGIC.to_bytes(4, "little")
    if index and is_record:
        return DataError(
            f"{index}: does not list the record at offset {offset} of {path.name}, "
            f"so it is stale or cut short. {REMEDY}"
        )
    return DataError(
        f"{path}, offset {offset}: no record begins here. It is damaged: copy it again."
    )
