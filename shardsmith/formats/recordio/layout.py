"""Which records of a .rec are images, and which are header records that count them.

FedFR and InsightFace keep counts in record 0. InsightFace also follows the images with a range
record, [first key, last key + 1], for each identity. A plain set has neither.
"""

from collections.abc import Iterator

import numpy as np

from shardsmith.core.arrays import distinct
from shardsmith.core.errors import DataError
from shardsmith.formats.params import Layout
from shardsmith.formats.recordio.codec import ImageRecord
from shardsmith.formats.recordio.records import Marks, RecordTable
from shardsmith.formats.scan import Fault

_EXACT_IN_FLOAT32 = 2**24


def record_zero(records: RecordTable) -> ImageRecord | None:
    rows = np.flatnonzero(records.key == 0)
    return records.read(int(rows[0])) if len(rows) else None


def detect_layout(records: RecordTable, zero: ImageRecord | None, validates: bool) -> Layout:
    """No one sign decides: a plain set's record 0 may well be an image with two labels."""
    if _range_records(records, zero).any():
        return "insightface"
    if _holds_counts(records, zero):
        return "fedfr"
    # A wrong count must not make record 0 pass for an image.
    is_odd_last = records.key[-1] == 0 and records.flag[-1] in (2, 3) and len(records.key) > 1
    return "fedfr" if validates and is_odd_last and not records.flag[:-1].any() else "plain"


def header_records(records: RecordTable, zero: ImageRecord | None, layout: Layout) -> Marks:
    """Marks the records that are not meant as images."""
    marked = np.zeros(len(records.key), bool)
    if layout == "insightface":
        # Where positions stand in for lost keys, record 0 is simply the first image.
        marked = _range_records(records, zero)
        if marked.any() and not _holds_counts(records, zero):
            return marked
    if layout != "plain":
        if zero is not None and len(zero.labels) < 2:
            raise DataError(
                f"record 0 is an image with one label, which the layout {layout} would drop. "
                "Leave layout out, or set it to plain."
            )
        marked |= records.key == 0
    return marked


def header_faults(
    records: RecordTable, is_image: Marks, layout: Layout, is_ours: bool, client: int | None
) -> Iterator[Fault]:
    """Where the header records disagree with the images."""
    if layout == "plain":
        return
    if (zero := record_zero(records)) is None:
        yield _miscount(f"has no record 0, which the layout {layout} needs.")
        return
    count, is_range = int(np.count_nonzero(is_image)), ~is_image & (records.key != 0)
    if layout == "fedfr":
        labels = np.nan_to_num(records.label[is_image], nan=-np.inf)
        others, noun = len(distinct(labels)), "identities"
        expected = [count + 1, others, *zero.labels[2:]]
        if is_ours and len(expected) == 3 and client is not None:
            expected[2] = client * others
    else:
        others, noun = int(np.count_nonzero(is_range)), "ranges"
        expected = [count + 1, count + 1 + others]
    if not np.array_equal(np.array(expected, np.float32), zero.labels):
        stated, due = (", ".join(f"{n:.10g}" for n in each) for each in (zero.labels, expected))
        held = f"the file holds {count:,} images and {others:,} {noun}"
        yield _miscount(f"has the labels [{stated}], but {held}, which makes [{due}].", "record 0")
    elif count and (last := int(records.key[is_image].max())) != count:
        message = f"is past the keys 1 to {count:,} that record 0 announces."
        yield _miscount(message, f"record {last}")
    elif layout == "insightface" and 0 < count < _EXACT_IN_FLOAT32:
        yield from _range_faults(records, is_image, is_range)
    elif is_ours and zero.payload and count and zero.payload != _last_image(records, is_image):
        message = "must repeat the last image, but differs from it. Rebuild it."
        yield Fault(message, "record 0", "error")


def _last_image(records: RecordTable, is_image: Marks) -> bytes:
    return records.read(int(np.flatnonzero(is_image)[-1])).payload


def _miscount(message: str, position: str | None = None) -> Fault:
    return Fault(f"{message} Rebuild it.", position, "error", "counts")


def _range_faults(records: RecordTable, is_image: Marks, is_range: Marks) -> Iterator[Fault]:
    labels = records.label[is_image][np.argsort(records.key[is_image], kind="stable")]
    run_of_key = np.cumsum(np.r_[False, True, labels[1:] != labels[:-1]])
    first, end = (
        np.nan_to_num(each[is_range]).clip(-1, 2**25).astype(np.int64)
        for each in (records.label, records.second_label)
    )
    is_sound = (first >= 1) & (first <= end) & (end <= len(labels) + 1)
    is_filled = is_sound & (first < end)
    is_sound[is_filled] = run_of_key[first[is_filled]] == run_of_key[end[is_filled] - 1]
    keys = records.key[is_range]
    for n in np.flatnonzero(~is_sound).tolist():
        message = f"gives keys {first[n]} to {end[n] - 1} as one identity, but they are not."
        yield _miscount(message, f"record {keys[n]}")
    if is_sound.all() and (covered := int((end - first).sum())) != len(labels):
        yield _miscount(f"has ranges for {covered:,} images, but holds {len(labels):,}.")


def _holds_counts(records: RecordTable, zero: ImageRecord | None) -> bool:
    """Whether record 0 does. FedFR's may carry an image's bytes all the same."""
    if zero is None or len(zero.labels) not in (2, 3):
        return False
    if not zero.payload:
        return True
    ends = np.array([len(records.key), int(records.key.max()) + 1], np.float32).tolist()
    is_odd_one_out = np.count_nonzero(records.flag == len(zero.labels)) == 1
    return zero.labels[0] in ends and bool(is_odd_one_out)


def _range_records(records: RecordTable, zero: ImageRecord | None) -> Marks:
    marked: Marks = (records.flag == 2) & (records.key != 0)
    if zero is not None and len(zero.labels) == 2 and not zero.payload:
        first, end = zero.labels
        if 0 < first < end == int(records.key.max()) + 1 and end <= _EXACT_IN_FLOAT32:
            marked &= records.key >= int(first)
            return marked
    # Record 0 is absent or rounded: go by the records themselves.
    last_image = records.key.max(where=records.has_payload, initial=0)
    marked &= ~records.has_payload & (records.key > last_image)
    return marked
