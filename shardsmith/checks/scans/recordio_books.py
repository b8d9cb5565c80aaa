"""Record 0 and InsightFace's ranges must agree with the images."""

import numpy as np
from numpy.typing import NDArray

from shardsmith.checks.dataset import Shard
from shardsmith.checks.ledger import Ledger
from shardsmith.checks.scans.result import Request
from shardsmith.core.arrays import Floats, distinct
from shardsmith.formats.recordio.codec import ImageRecord
from shardsmith.formats.recordio.layout import Layout, detect_layout
from shardsmith.formats.recordio.scan import Records, read_record

Marks = NDArray[np.bool_]

_EXACT_IN_FLOAT32 = 2**24


def layout_of(records: Records, zero: ImageRecord | None) -> Layout:
    """As a source would be read, but a wrong count does not make record 0 an image."""
    layout = detect_layout(records, zero)
    is_odd_last = records.key[-1] == 0 and records.flag[-1] in (2, 3) and len(records.key) > 1
    return "fedfr" if layout == "plain" and is_odd_last and not records.flag[:-1].any() else layout


def check_books(
    request: Request,
    shard: Shard,
    layout: Layout,
    records: Records,
    zero: ImageRecord | None,
    is_image: Marks,
    second_labels: Floats,
    ledger: Ledger,
) -> None:
    if layout == "plain":
        return
    if zero is None:
        ledger.error("counts", shard.name, f"has no record 0, which the layout {layout} needs.")
        return
    count, is_range = int(np.count_nonzero(is_image)), ~is_image & (records.key != 0)
    if layout == "fedfr":
        others, noun = (
            len(distinct(np.nan_to_num(records.label[is_image], nan=-np.inf))),
            "identities",
        )
        expected = [count + 1, others, *zero.labels[2:]]
        if request.is_ours and len(expected) == 3 and shard.client is not None:
            expected[2] = shard.client * others
    else:
        others, noun = int(np.count_nonzero(is_range)), "ranges"
        expected = [count + 1, count + 1 + others]
    if not np.array_equal(np.array(expected, np.float32), zero.labels):
        stated, due = (", ".join(f"{n:.10g}" for n in each) for each in (zero.labels, expected))
        held = f"the file holds {count:,} images and {others:,} {noun}"
        message = f"has the labels [{stated}], but {held}, which makes [{due}]. Rebuild it."
        ledger.error("counts", shard.name, message, "record 0")
    elif count and (last := int(records.key[is_image].max())) != count:
        message = f"is past the keys 1 to {count:,} that record 0 announces. Rebuild it."
        ledger.error("counts", shard.name, message, f"record {last}")
    elif layout == "insightface" and 0 < count < _EXACT_IN_FLOAT32:
        _check_ranges(shard.name, records, is_image, is_range, second_labels, ledger)
    elif request.is_ours and zero.payload and count:
        row = int(np.flatnonzero(is_image)[-1])
        place = (int(records.offset[row]), int(records.size[row]))
        if read_record(request.root / shard.name, *place).payload != zero.payload:
            message = "must repeat the last image, but differs from it. Rebuild it."
            ledger.error("framing", shard.name, message, "record 0")


def _check_ranges(
    name: str, records: Records, is_image: Marks, is_range: Marks, ends: Floats, ledger: Ledger
) -> None:
    labels = records.label[is_image][np.argsort(records.key[is_image], kind="stable")]
    run_of_key = np.cumsum(np.r_[False, True, labels[1:] != labels[:-1]])
    first, end = (
        np.nan_to_num(each[is_range]).clip(-1, 2**25).astype(np.int64)
        for each in (records.label, ends)
    )
    is_sound = (first >= 1) & (first <= end) & (end <= len(labels) + 1)
    is_filled = is_sound & (first < end)
    is_sound[is_filled] = run_of_key[first[is_filled]] == run_of_key[end[is_filled] - 1]

    def describe(n: int) -> tuple[str, str]:
        span = f"keys {first[n]} to {end[n] - 1}"
        return f"record {keys[n]}", f"gives {span} as one identity, but they are not. Rebuild it."

    keys = records.key[is_range]
    ledger.errors("counts", name, np.flatnonzero(~is_sound), describe)
    if is_sound.all() and (covered := int((end - first).sum())) != len(labels):
        message = f"has ranges for {covered:,} images, but holds {len(labels):,}. Rebuild it."
        ledger.error("counts", name, message)
