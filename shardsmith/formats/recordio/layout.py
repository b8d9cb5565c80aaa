"""Which records of a .rec are images, and which only keep the books."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.errors import DataError
from shardsmith.formats.recordio.codec import ImageRecord
from shardsmith.formats.recordio.scan import Records, read_record

Layout = Literal["insightface", "fedfr", "plain"]

_EXACT_IN_FLOAT32 = 2**24


def record_zero(path: Path, records: Records) -> ImageRecord | None:
    rows = np.flatnonzero(records.key == 0)
    if not len(rows):
        return None
    return read_record(path, int(records.offset[rows[0]]), int(records.size[rows[0]]))


def detect_layout(records: Records, zero: ImageRecord | None) -> Layout:
    """No one sign decides: a plain set's record 0 may well be an image with two labels."""
    if _range_records(records, zero).any():
        return "insightface"
    return "fedfr" if _keeps_the_books(records, zero) else "plain"


def bookkeeping(
    path: Path, records: Records, zero: ImageRecord | None, layout: Layout
) -> NDArray[np.bool_]:
    """Marks the records that are not meant as images."""
    marked = np.zeros(len(records.key), bool)
    if layout == "insightface":
        # Where positions stand in for lost keys, record 0 is simply the first image.
        marked = _range_records(records, zero)
        if marked.any() and not _keeps_the_books(records, zero):
            return marked
    if layout != "plain":
        if zero is not None and len(zero.labels) < 2:
            raise DataError(
                f"{path}: record 0 is an image with one label, which the layout {layout} "
                "would drop. Leave layout out, or set it to plain."
            )
        marked |= records.key == 0
    return marked


def _keeps_the_books(records: Records, zero: ImageRecord | None) -> bool:
    """Whether record 0 holds counts. FedFR's may carry an image's bytes all the same."""
    if zero is None or len(zero.labels) not in (2, 3):
        return False
    if not zero.payload:
        return True
    ends = np.array([len(records.key), int(records.key.max()) + 1], np.float32).tolist()
    is_odd_one_out = np.count_nonzero(records.flag == len(zero.labels)) == 1
    return zero.labels[0] in ends and bool(is_odd_one_out)


def _range_records(records: Records, zero: ImageRecord | None) -> NDArray[np.bool_]:
    """InsightFace's records of [first key, last key + 1], which follow the images."""
    marked: NDArray[np.bool_] = (records.flag == 2) & (records.key != 0)
    if zero is not None and len(zero.labels) == 2 and not zero.payload:
        first, end = zero.labels
        if 0 < first < end == int(records.key.max()) + 1 and end <= _EXACT_IN_FLOAT32:
            marked &= records.key >= int(first)
            return marked
    # Record 0 is absent or rounded: go by the records themselves.
    last_image = records.key.max(where=records.has_payload, initial=0)
    marked &= ~records.has_payload & (records.key > last_image)
    return marked
