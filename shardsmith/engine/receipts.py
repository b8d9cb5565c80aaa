"""What a task did. Kept beside its work, so that a later run can check the work and reuse it."""

import dataclasses
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.errors import DataError, WorkerLostError
from shardsmith.core.hashing import DIGEST_LETTERS, digest, file_digest
from shardsmith.engine.locks import acquire
from shardsmith.sidecars.manifest import FileEntry

# How long to wait for a worker that was given up for lost, but still runs the same task.
_TWIN_SECONDS = 600


@dataclass(frozen=True)
class Encoded:
    """The records of a span that wait in a segment for their files to be settled."""

    part: int
    segment: str
    offset: int
    sizes: NDArray[np.int32]
    xxh3_128: str
    with_tail: str  # the digest of the same bytes and then the sink's tail

    @property
    def length(self) -> int:
        return int(self.sizes.sum(dtype=np.int64))


@dataclass(frozen=True)
class Receipt:
    """Places are those of the plan."""

    files: list[tuple[int, FileEntry]] = field(default_factory=list)  # with the part's number
    encoded: list[Encoded] = field(default_factory=list)
    rejected: list[tuple[int, str, bool]] = field(default_factory=list)  # place, reason, is a fault
    remarks: dict[str, tuple[int, int]] = field(default_factory=dict)  # count, first row
    hashed: bytearray = field(default_factory=bytearray)  # see `Store.read`
    is_reused: bool = False
    is_lasting: bool = True  # else the work is not to be reused


@dataclass(frozen=True)
class Workspace:
    """The scratch folders of one job."""

    root: Path

    @property
    def dataset(self) -> Path:
        return self.root / "dataset"

    @property
    def segments(self) -> Path:
        return self.root / "segments"

    @property
    def receipts(self) -> Path:
        return self.root / "receipts"

    def once(self, name: str, work: Callable[[], Receipt]) -> Receipt:
        """Do the work, unless an earlier run did and all that it wrote still has its hash.

        The receipt is also the task's lock: a cluster's workers outlive a build that is killed,
        so the next run may meet one of them that is still writing the same files.
        """
        path = self.receipts / name
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
            if not acquire(file.fileno(), _TWIN_SECONDS):
                raise WorkerLostError(
                    f"{path}: is held by a worker that does not finish. "
                    "Restart the workers, then run this again: finished work is kept."
                )
            if (receipt := _parse(file.read())) and self._holds(receipt):
                return receipt
            receipt = work()
            file.seek(0)
            file.write(_text(receipt) if receipt.is_lasting else b"")
            file.truncate()
        return receipt

    def _holds(self, receipt: Receipt) -> bool:
        try:
            return all(
                file_digest(self.dataset / file.path) == file.xxh3_128 for _, file in receipt.files
            ) and all(
                file_digest(self.segments / each.segment, each.offset, each.length) == each.xxh3_128
                for each in receipt.encoded
                if len(each.sizes)
            )
        except DataError:
            return False


def _text(receipt: Receipt) -> bytes:
    text = json.dumps(receipt, default=_plain).encode()
    return digest(text).encode() + text


def _plain(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.astype("<i4").tobytes().hex()
    if isinstance(value, bytearray):
        return value.hex()
    return [getattr(value, each.name) for each in dataclasses.fields(value)]


def _parse(content: bytes) -> Receipt | None:
    """None for a receipt that is empty, half written or damaged."""
    text = content[DIGEST_LETTERS:]
    if content[:DIGEST_LETTERS] != digest(text).encode():
        return None
    files, encoded, rejected, remarks, hashed, *_ = json.loads(text)
    return Receipt(
        [(part, FileEntry(*file)) for part, file in files],
        [
            Encoded(part, segment, offset, np.frombuffer(bytes.fromhex(sizes), "<i4"), *digests)
            for part, segment, offset, sizes, *digests in encoded
        ],
        [(place, reason, is_fault) for place, reason, is_fault in rejected],
        {remark: (count, row) for remark, (count, row) in remarks.items()},
        bytearray.fromhex(hashed),
        is_reused=True,
    )
