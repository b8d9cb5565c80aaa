"""Read every shard of a dataset, in parallel: scan it, hash it, and look at its records."""

import contextlib
import dataclasses
import functools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shardsmith.checks.findings import FindingLog
from shardsmith.core.arrays import Ints, windows
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import file_digest
from shardsmith.core.index import RawPixels, Rejection, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime
from shardsmith.formats.base import Format
from shardsmith.formats.pairs.record import pair_pixels
from shardsmith.formats.registry import format_named
from shardsmith.formats.scan import IMAGE_CONTENTS, Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.shards import ShardIndex, scan_shard
from shardsmith.images.sniff import ends_whole
from shardsmith.storage.containers import Container
from shardsmith.storage.content import map_all_rows
from shardsmith.storage.loose import LooseFiles

# XXH3-64, one for each record.
Hashes = NDArray[np.uint64]
# A row for each record: its image's width and height, or zeros where they are not known.
Sides = NDArray[np.uint32]

# Small files share a task. Decoding takes far longer than reading, so its tasks are smaller.
_TASK_BYTES = 32 * 2**20
_DECODING_TASK_BYTES = 4 * 2**20
_OPENING_COSTS_BYTES = 2**15


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How the shards of one dataset are read, and what is wanted of them."""

    root: Path
    format: Format
    options: ScanOptions
    decodes: bool = False
    size: int | None = None  # the side that images must have
    hashes_images: bool = False
    hashes_records: bool = False
    keeps_sides: bool = False  # needs decodes


@dataclass
class ShardResult:
    """The arrays have an entry for each of the ``count`` records that could be read."""

    log: FindingLog = field(default_factory=FindingLog)
    # The size and, where there is a manifest to compare it with, the XXH3-128 of each file.
    files: dict[str, tuple[int, str]] = field(default_factory=dict)
    # False if records may have been lost, so that counts would only repeat the finding.
    is_whole: bool = False
    count: int = 0
    positions: Ints | None = None
    labels: Ints | None = None
    image_hashes: Hashes | None = None
    record_hashes: Hashes | None = None
    sides: Sides | None = None
    mask_values: set[int] = field(default_factory=set)
    encoding: dict[str, Any] = field(default_factory=dict)

    def place(self, shard: Shard, row: int) -> tuple[str, str | None]:
        """The file and the position by which people find a record."""
        position = row if self.positions is None else int(self.positions[row])
        return (
            (shard.members[position], None) if shard.members else (shard.name, f"record {position}")
        )


@dataclass(frozen=True)
class _Records:
    """The records of a shard, to be looked at."""

    reading: Reading  # with what the scan found out about the encoding
    store: Store
    are_images: bool


def read_shards(reading: Reading, shards: Sequence[Shard], pool: Pool) -> list[ShardResult]:
    weights = np.array([_weight(reading.root, shard) for shard in shards], np.int64)
    spans = list(windows(weights, _DECODING_TASK_BYTES if reading.decodes else _TASK_BYTES))
    # A shard is decoded right after its scan, while it is in the page cache, unless it is so large
    # that the other workers would have to wait for it.
    shared_from = max(int(weights.sum()) // (2 * pool.workers), _TASK_BYTES)
    work = functools.partial(_read_each, reading, shared_from if reading.decodes else math.inf)
    tasks, sizes = (shards[a:b] for a, b in spans), [int(weights[a:b].sum()) for a, b in spans]
    with contextlib.closing(pool.map(work, tasks, sizes, "checking")) as batches:
        results = [each for batch in batches for each in batch]
    for shard, (result, left) in zip(shards, results, strict=True):
        if left:
            _look_at(left, shard.name, functools.partial(result.place, shard), result, pool)
    return [result for result, _ in results]


def look_at_source(
    reading: Reading, images: Store, pixels: RawPixels | None, pool: Pool
) -> ShardResult:
    """Hash or decode all the images of an opened source: files, or planes of ``pixels``."""
    result, origins = ShardResult(count=len(images.sizes)), images.origins()
    is_loose = isinstance(images, LooseFiles)

    def place(row: int) -> tuple[str, str | None]:
        position = None if is_loose else f"record {origins.position[row]}"
        return origins.names[origins.file[row]], position

    if reading.keeps_sides:
        known = (pixels.width, pixels.height) if pixels else 0
        result.sides = np.full((result.count, 2), known, np.uint32)
    if reading.decodes or reading.hashes_images:
        # The store has taken each image out of its record.
        plain = format_named("folder") if is_loose else Format()
        reading = dataclasses.replace(reading, format=plain, options=ScanOptions())
        _look_at(_Records(reading, images, not pixels), ".", place, result, pool)
    return result


def measure_files(root: Path, names: Sequence[str], hashes: bool, result: ShardResult) -> None:
    """Add each file that can be read to ``result.files``."""
    for name in names:
        if name not in result.files and os.path.isfile(path := root / name):  # noqa: PTH113
            with result.log.catching("files", name, path):
                result.files[name] = path.stat().st_size, file_digest(path) if hashes else ""


def _weight(root: Path, shard: Shard) -> int:
    """Of a run of images, judged by the first."""
    try:
        size = (root / shard.name).stat().st_size
    except (OSError, ValueError):
        size = 0
    return (size + _OPENING_COSTS_BYTES) * max(len(shard.members), 1)


def _read_each(
    reading: Reading, shared_from: float, shards: Sequence[Shard]
) -> list[tuple[ShardResult, _Records | None]]:
    """Each shard's result, and its records if they are left for all workers to look at."""
    here, results = Pool(Runtime(workers=1, quiet=True)), []
    for shard in shards:
        result = ShardResult()
        records = _scan(reading, shard, result)
        measure_files(reading.root, shard.names, reading.options.is_ours, result)
        if records and records.store.sizes.sum() < shared_from:
            _look_at(records, shard.name, functools.partial(result.place, shard), result, here)
            records = None
        results.append((result, records))
    return results


def _scan(reading: Reading, shard: Shard, result: ShardResult) -> _Records | None:
    """Fills in ``result``. Returns the records, if more is wanted of them."""
    root, options = reading.root, reading.options
    if not shard.members and not _can_open(reading, shard, result.log):
        return None
    result.is_whole = True

    def report(fault: Fault) -> None:
        result.is_whole &= fault.effect in ("error", "warning")
        if not (fault.check == "files" and options.is_ours):  # the manifest's check says it better
            result.log.add_fault(fault, shard.name)

    with (
        result.log.catching("files", shard.name, root / shard.name),
        ShardFile(root, shard) as file,
    ):
        index = scan_shard(reading.format.scan, file, options, report)
        if options.is_ours and not shard.members:
            result.files[shard.name] = file.path.stat().st_size, file.digest()
        result.count, result.positions, result.labels = len(index), index.position, index.label
        result.encoding = dict(index.encoding)
        if reading.keeps_sides and len(index):
            known = (index.pixels.width, index.pixels.height) if index.pixels else 0
            result.sides = np.full((len(index), 2), known, np.uint32)
        wants_more = reading.decodes or reading.hashes_images or reading.hashes_records
        if len(index) and (wants_more or not reading.format.is_framed):
            encoding = {"content": "classification", **options.encoding, **index.encoding}
            options = dataclasses.replace(options, encoding=encoding)
            files = [Container.at(root / n, n) for n in reading.format.inputs(shard)[:1]]
            whole = ShardIndex(shard, tuple(files), index)
            return _Records(
                dataclasses.replace(reading, options=options),
                reading.format.store(root, [whole], options, whole=True),
                options.content in IMAGE_CONTENTS and not index.pixels,
            )
    return None


def _can_open(reading: Reading, shard: Shard, log: FindingLog) -> bool:
    """What is no regular file is never opened: a named pipe would hang."""
    lacking = [name for name in shard.names if not os.path.isfile(reading.root / name)]  # noqa: PTH113
    if not reading.options.is_ours:  # else the check of the manifest names them
        for name in lacking:
            log.error("files", name, "is missing, or is no regular file. Restore it.")
    is_odd = any(os.path.exists(reading.root / name) for name in lacking)  # noqa: PTH110
    return shard.name not in lacking and not is_odd


def _look_at(
    records: _Records,
    name: str,
    place: Callable[[int], tuple[str, str | None]],
    result: ShardResult,
    pool: Pool,
) -> None:
    """Hash or decode the records of the file ``name``. ``place`` says where a row lies."""
    reading = records.reading
    work = functools.partial(_look_at_some, reading, records.are_images)
    hashes = np.zeros((2, result.count if reading.hashes_images else 0), np.uint64)
    with result.log.catching("framing", name, reading.root / name):
        looks = map_all_rows(work, records.store, pool, "decoding")
        for some, (own, sides, faults, values) in looks:
            if result.sides is not None and sides.any():
                result.sides[some] = sides
            if reading.hashes_images:
                hashes[:, some] = own
            result.mask_values |= values
            for row, check, message in faults:
                file, position = place(int(some[row]))
                result.log.error(check, file, message, position)
    result.image_hashes = hashes[0].copy() if reading.hashes_images else None
    result.record_hashes = hashes[1].copy() if reading.hashes_records else None


def _look_at_some(
    reading: Reading, are_images: bool, store: Store
) -> tuple[Hashes, Sides, list[tuple[int, str, str]], set[int]]:
    """Hashes of images and of records, sides, each fault's row, check and text, and mask values."""
    sides = np.zeros((len(store.sizes), 2), np.uint32)
    hashes, faults, values = np.zeros((2, len(store.sizes)), np.uint64), [], set[int]()
    for row, record in enumerate(store.read()):
        if isinstance(record, Rejection):
            faults.append((row, "files", record.reason))
            continue
        image = reading.format.image_of(record, reading.options)
        if reading.hashes_images:
            hashes[0, row] = xxh3_64_intdigest(image)
        if reading.hashes_records:
            hashes[1, row] = xxh3_64_intdigest(record)
        # An image without framing that may be cut short is decoded in any case, to see.
        is_suspect = not (reading.format.is_framed or ends_whole(image))
        if not (reading.decodes or is_suspect):
            continue
        try:
            if are_images:
                sides[row] = _decoded_sides(image)
            elif reading.options.content == "segmentation":
                sides[row] = _pair_sides(reading.format.fields_of(record), values)
            width, height = sides[row].tolist()
            fault = _size_fault(width, height, reading.size) or reading.format.record_fault(record)
        except DataError as failure:
            fault = str(failure)
        if fault:
            faults.append((row, "framing" if is_suspect else "decode", fault))
    return hashes, sides, faults, values


def _decoded_sides(image: bytes) -> tuple[int, int]:
    from shardsmith.images.decode import check_decodes  # a quick run needs no Pillow

    return check_decodes(image)


def _pair_sides(fields: dict[str, Any], mask_values: set[int]) -> tuple[int, int]:
    """Of a segmentation record, whose values are added to ``mask_values``."""
    _, mask = pair_pixels(fields)
    mask_values.update(np.flatnonzero(np.bincount(mask.ravel())).tolist())
    return mask.shape[1], mask.shape[0]


def _size_fault(width: int, height: int, size: int | None) -> str | None:
    if width and size is not None and (width, height) != (size, size):
        return f"is {width} x {height}, but the manifest says {size} x {size}. Rebuild it."
    return None
