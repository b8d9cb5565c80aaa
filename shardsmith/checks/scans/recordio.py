"""A .rec: its framing, its .idx, and its labels."""

import numpy as np
from xxhash import xxh3_64_intdigest

from shardsmith.checks.dataset import Shard
from shardsmith.checks.ledger import Ledger
from shardsmith.checks.scans.recordio_books import Marks, check_books, layout_of
from shardsmith.checks.scans.recordio_heads import Columns, read_heads
from shardsmith.checks.scans.result import Request, Scan
from shardsmith.core.arrays import Ints
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.formats.recordio.codec import FRAME_BYTES, HEADER_BYTES, LENGTH_MASK
from shardsmith.formats.recordio.index_file import REMEDY, read_index
from shardsmith.formats.recordio.layout import bookkeeping, record_zero
from shardsmith.formats.recordio.scan import Records, read_record

_AGAIN = "Copy the file again."


def scan(request: Request, shard: Shard, found: Scan) -> None:
    path, ledger = request.root / shard.name, found.ledger
    heads, size, digest = read_heads(path, request)
    found.files[shard.name] = size, digest
    _check_framing(request, shard.name, size, heads, ledger)
    if ledger:  # neither the index nor the counts could agree with broken framing
        return
    keys = _indexed_keys(request, shard, size, heads, ledger)
    flag = np.minimum(heads["flag"], 255).astype(np.uint8)
    keys = _own_keys(heads["id"]) if keys is None else keys
    records = Records(keys, heads["offset"], heads["size"], flag, heads["label"], heads["payload"])
    zero = record_zero(path, records)
    layout = request.layout or layout_of(records, zero)
    is_image = ~bookkeeping(path, records, zero, layout)
    check_books(request, shard, layout, records, zero, is_image, heads["second"], ledger)
    _check_records(request, shard.name, records, is_image, heads, ledger)
    found.is_whole, found.count = True, int(np.count_nonzero(is_image))
    found.keys, found.encoding = keys[is_image], {"layout": layout}
    found.labels = np.nan_to_num(records.label[is_image]).clip(0, 2**30).astype(np.int32)
    if request.wants_contents:
        found.contents = heads["content"][is_image]
    if request.deep:
        found.extents = records.offset[is_image], records.size[is_image]


def _check_framing(request: Request, name: str, size: int, heads: Columns, ledger: Ledger) -> None:
    """The records must tile the file. Adds the columns "size" and "payload" (whether any)."""
    offsets, word = heads["offset"], heads["word"]
    if not len(offsets) or offsets[0]:
        ledger.error("framing", name, f"no RecordIO record begins here. {_AGAIN}", "offset 0")
    room = np.diff(offsets, append=size)
    framed = (word + (FRAME_BYTES + 3)) & np.uint32(0xFFFFFFFC)
    payload = word - (HEADER_BYTES + 4 * heads["flag"].astype(np.int64))
    heads["size"], heads["payload"] = room.astype(np.uint32), payload > 0
    is_in_parts = (word > LENGTH_MASK) & (room <= MAX_RECORD_BYTES)

    def describe(row: int) -> tuple[str, str]:
        place = f"record at offset {offsets[row]}"
        if framed[row] == room[row]:
            return place, "has no image header, or more labels than bytes. Is it an image set?"
        end = "the file ends" if row == len(room) - 1 else "the next record begins"
        sizes = f"takes {int(framed[row]):,} bytes, but {end} after {room[row]:,}"
        return place, f"{sizes}: it is cut short or damaged. {_AGAIN}"

    is_broken = ((framed != room) | (payload < 0)) & ~is_in_parts
    ledger.errors("framing", name, np.flatnonzero(is_broken), describe)
    for row in np.flatnonzero(is_in_parts).tolist():  # about one in 17 GB
        with ledger.catching("framing", name, request.root / name):
            image = read_record(request.root / name, int(offsets[row]), int(room[row]))
            heads["label"][row], heads["payload"][row] = image.labels[0], bool(image.payload)
            heads["id"][row], heads["has_stray"][row] = image.id, False
            if request.wants_contents:
                heads["content"][row] = xxh3_64_intdigest(image.payload)


def _indexed_keys(
    request: Request, shard: Shard, size: int, heads: Columns, ledger: Ledger
) -> Ints | None:
    """Each record's key, if the index lists each record once and nothing else."""
    if (index := shard.companion) is None:
        ledger.warning("index", shard.name, "has no .idx, which MXNet needs to shuffle or seek.")
        return None
    own, keys = Ledger(), None
    with own.catching("index", index, request.root / index):
        keys, listed = read_index(request.root / index)
        if not np.array_equal(listed, heads["offset"]):
            _compare_offsets(shard, size, listed, heads["offset"], own)
            keys = keys[np.argsort(listed, kind="stable")]
        ordered = np.sort(keys, kind="stable")
        repeats = ordered[1:][ordered[1:] == ordered[:-1]]
        own.errors("index", index, repeats, lambda k: (f"key {k}", f"is listed twice. {REMEDY}"))
    ledger.merge(own)
    if own or keys is None:
        return None
    ids = heads["id"]
    differ = np.flatnonzero(ids != keys.astype(np.uint64))
    # Other writers need not put the key in the header, but most do.
    if len(differ) and (request.is_ours or (2 * len(differ) < len(ids) and _are_distinct(ids))):
        text = "has the key {}, but that record of {} has the id {}. One of the two is damaged."
        ledger.errors(
            "index",
            index,
            differ,
            lambda n: (f"offset {heads['offset'][n]}", text.format(keys[n], shard.name, ids[n])),
        )
    return keys


def _compare_offsets(shard: Shard, size: int, listed: Ints, actual: Ints, ledger: Ledger) -> None:
    def stray(entry: int) -> tuple[str, str]:
        cause = f"no record of {shard.name} begins at offset {listed[entry]}"
        if listed[entry] >= size:
            cause = (
                f"offset {listed[entry]} is past the end of {shard.name}, which may be cut short"
            )
        return f"entry {entry + 1}", f"{cause}. {REMEDY}"

    def unlisted(offset: int) -> tuple[str, str]:
        return f"offset {offset}", f"does not list this record of {shard.name}. {REMEDY}"

    index = str(shard.companion)
    ledger.errors("index", index, np.flatnonzero(~np.isin(listed, actual)), stray)
    ledger.errors("index", index, np.setdiff1d(actual, listed), unlisted)
    offsets, times = np.unique(listed, return_counts=True)
    twice = f"is listed twice. {REMEDY}"
    ledger.errors("index", index, offsets[times > 1], lambda at: (f"offset {at}", twice))


def _own_keys(ids: Ints) -> Ints:
    is_usable = _are_distinct(ids) and int(ids.max()) < 2**63
    return ids.astype(np.int64) if is_usable else np.arange(len(ids))


def _are_distinct(ids: Ints) -> bool:
    return bool(np.diff(np.sort(ids)).all())


def _check_records(
    request: Request, name: str, records: Records, is_image: Marks, heads: Columns, ledger: Ledger
) -> None:
    label = records.label
    is_class = (label >= 0) & (label <= 2**30) & (label == np.floor(np.nan_to_num(label)))
    faults = [
        ("labels", is_image & ~is_class, "has the label {:g}, which is no whole number from 0."),
        ("framing", is_image & ~records.has_payload, "holds no picture."),
    ]
    if request.is_ours:
        is_odd = heads["has_stray"] | (is_image & (records.flag > 0))
        faults.append(("framing", is_odd, f"has a damaged header. {_AGAIN}"))
    for check, is_wrong, text in faults:
        ledger.errors(
            check,
            name,
            np.flatnonzero(is_wrong),
            lambda n, text=text: (f"record {records.key[n]}", text.format(label[n])),  # type: ignore[misc]
        )
