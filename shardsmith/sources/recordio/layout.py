"""Which records of a .rec are pictures, and which only keep the books."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.errors import DataError
from shardsmith.formats.recordio import Picture
from shardsmith.sources.recordio.scan import Records, read_record

Layout = Literal["insightface", "fedfr", "plain"]

_EXACT_IN_FLOAT32 = 2**24


def record_zero(path: Path, records: Records) -> Picture | None:
    rows = np.flatnonzero(records.key == 0)
    if not len(rows):
        return None
    return read_record(path, int(records.offset[rows[0]]), int(records.size[rows[0]]))


def detect_layout(records: Records, zero: Picture | None) -> Layout:
    """No one sign decides: a plain set's record 0 may well be a picture with two labels."""
    others = records.key != 0
    if _range_records(records, zero).any():
        return "insightface"
    if zero is None or len(zero.labels) not in (2, 3):
        return "plain"
    if not zero.payload:
        return "fedfr"
    counts_the_keys = zero.labels[0] == np.float32(len(records.key))
    is_odd_one_out = not records.flag[others].any()
    return "fedfr" if counts_the_keys and is_odd_one_out else "plain"


def bookkeeping(
    path: Path, records: Records, zero: Picture | None, layout: Layout
) -> NDArray[np.bool_]:
    """Marks the records that are not meant as pictures."""
    marked = _range_records(records, zero) & (layout == "insightface")
    if layout != "plain":
        if zero is not None and len(zero.labels) < 2:
            raise DataError(
                f"{path}: record 0 is a picture with one label, which the layout {layout} "
                "would drop. Leave layout out, or set it to plain."
            )
        marked |= records.key == 0
    return marked


def _range_records(records: Records, zero: Picture | None) -> NDArray[np.bool_]:
    """InsightFace's records of [first key, last key + 1], which follow the pictures."""
    is_pair = (records.flag == 2) & (records.key != 0)
    if zero is not None and len(zero.labels) == 2 and not zero.payload:
        first, end = zero.labels
        if first < end == int(records.key.max()) + 1 and end <= _EXACT_IN_FLOAT32:
            return is_pair & (records.key >= first)  # type: ignore[no-any-return]
    # Record 0 is absent or rounded: go by the records themselves.
    last_picture = records.key.max(where=records.has_payload, initial=0)
    return is_pair & ~records.has_payload & (records.key > last_picture)  # type: ignore[no-any-return]
