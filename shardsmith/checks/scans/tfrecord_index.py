"""DALI's index must agree with its TFRecord shard."""

import numpy as np

from shardsmith.checks.dataset import Shard
from shardsmith.checks.ledger import Ledger
from shardsmith.checks.scans.result import Request
from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError
from shardsmith.formats.recordio.index_file import REMEDY, read_index

_WRITE_AGAIN = "Write the index again."


def check_index(request: Request, shard: Shard, sizes: Ints, ledger: Ledger) -> None:
    index = str(shard.companion)
    with ledger.catching("index", index, request.root / index):
        try:
            listed = np.stack([each.astype(np.int64) for each in read_index(request.root / index)])
        except DataError as fault:  # the lines look like those of a RecordIO index
            text = str(fault).replace("a key and an offset", "an offset and a size")
            raise DataError(text.replace(REMEDY, _WRITE_AGAIN)) from None
        actual, both = np.stack([boundaries(sizes)[:-1], sizes]), min(listed.shape[1], len(sizes))
        if listed.shape != actual.shape:
            counts = f"lists {listed.shape[1]:,} records, but {shard.name} holds {len(sizes):,}"
            ledger.error("index", index, f"{counts}. One of the two is cut short or stale.")

        def describe(n: int) -> tuple[str, str]:
            stated, found = (
                f"offset {each[0, n]} and size {each[1, n]}" for each in (listed, actual)
            )
            return f"entry {n + 1}", f"has {stated}, but {shard.name} has {found}. {_WRITE_AGAIN}"

        differ = (listed[:, :both] != actual[:, :both]).any(axis=0)
        ledger.errors("index", index, np.flatnonzero(differ), describe)
