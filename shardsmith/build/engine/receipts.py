"""What a task did. Kept beside its work, so that a later run can check the work and reuse it."""

import dataclasses
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import digest, file_digest
from shardsmith.formats.manifest import FileEntry


@dataclass(frozen=True)
class Encoded:
    """The records of a span that wait in a segment for their files to be settled."""

    start: int
    segment: str
    offset: int
    sizes: list[int]
    xxh3_128: str


@dataclass(frozen=True)
class Receipt:
    """Places are those of the plan."""

    files: list[tuple[int, FileEntry]] = field(default_factory=list)  # with the part's number
    encoded: list[Encoded] = field(default_factory=list)
    rejected: list[tuple[int, str, bool]] = field(default_factory=list)  # place, reason, is a fault
    remarks: dict[str, tuple[int, int]] = field(default_factory=dict)  # count, first row
    is_reused: bool = False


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
        """Do the work, unless an earlier run did and all that it wrote still has its hash."""
        path = self.receipts / name
        if (receipt := _load(path)) and self._holds(receipt):
            return receipt
        receipt = work()
        text = json.dumps(receipt, default=_as_list).encode()
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(digest(text).encode() + text)
        draft.replace(path)
        return receipt

    def _holds(self, receipt: Receipt) -> bool:
        try:
            return all(
                file_digest(self.dataset / file.path) == file.xxh3_128 for _, file in receipt.files
            ) and all(
                file_digest(self.segments / each.segment, each.offset, sum(each.sizes))
                == each.xxh3_128
                for each in receipt.encoded
            )
        except DataError:
            return False


def _as_list(value: Receipt | Encoded | FileEntry) -> list[object]:
    return [getattr(value, each.name) for each in dataclasses.fields(value)]


def _load(path: Path) -> Receipt | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    if content[:32] != digest(content[32:]).encode():
        return None
    files, encoded, rejected, remarks, _ = json.loads(content[32:])
    return Receipt(
        [(part, FileEntry(*file)) for part, file in files],
        [Encoded(*each) for each in encoded],
        [(place, reason, is_fault) for place, reason, is_fault in rejected],
        {text: (count, row) for text, (count, row) in remarks.items()},
        is_reused=True,
    )
