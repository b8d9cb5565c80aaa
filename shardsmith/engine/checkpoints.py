"""Checkpoints: a line for each finished shard, by which a later run checks and reuses the work."""

import contextlib
import dataclasses
import itertools
import json
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from shardsmith.core.errors import DataError, WorkerLostError
from shardsmith.core.hashing import DIGEST_LETTERS, Hasher, code_version, digest, file_digest
from shardsmith.core.index import Fingerprint
from shardsmith.engine.disk import lock
from shardsmith.engine.job import Job
from shardsmith.sidecars.manifest import FileEntry

# How long to wait for a worker that was given up for lost, but still runs the same task.
_LOST_WORKER_SECONDS = 600


@dataclass(frozen=True)
class Checkpoint:
    """A task has dealt with the plan's records before ``position``, and has written ``files``.

    They are shard ``shard`` of the task's run number ``run``. ``rejected`` and ``remarks`` are
    those since the checkpoint before.
    """

    run: int
    shard: int
    position: int
    files: list[FileEntry]
    is_finished: bool  # if not, the files are what `ShardWriter.save` returned
    rejected: list[tuple[int, str, bool]]  # position, reason, whether it is a fault
    remarks: dict[str, tuple[int, int]]  # count, first row


class CheckpointLog:
    """The checkpoints of one task. ``entries`` starts with those whose files are still intact."""

    def __init__(self, file: BinaryIO, dataset: Path) -> None:
        self._file, self._is_saving = file, True
        self.entries: list[Checkpoint] = []
        ends = [0]  # of each entry's line
        for line in file:
            entry = _parse(line)
            if entry is None or (entry.is_finished and not _is_intact(entry, dataset)):
                break
            self.entries.append(entry)
            ends.append(ends[-1] + len(line))
        # Of an unfinished shard, only the last checkpoint need be checked: it covers the others.
        if self.unfinished and not _is_intact(self.unfinished, dataset):
            while self.unfinished:
                self.entries.pop()
        file.truncate(file.seek(ends[len(self.entries)]))

    @property
    def unfinished(self) -> Checkpoint | None:
        """The last entry, if its shard is only begun."""
        return self.entries[-1] if self.entries and not self.entries[-1].is_finished else None

    def append(self, entry: Checkpoint, may_reuse: bool = True) -> None:
        """Add an entry. After one that may not be reused, none is saved for a later run."""
        self.entries.append(entry)
        self._is_saving &= may_reuse
        if self._is_saving:
            self._file.write(_line(entry))
            self._file.flush()

    def replace(self, entries: list[Checkpoint]) -> None:
        """Put these in place of all entries, after their files were renamed."""
        self.entries = []
        self._file.truncate(self._file.seek(0))
        for entry in entries:
            self.append(entry)


@contextlib.contextmanager
def open_log(
    path: Path, dataset: Path, patience: float = _LOST_WORKER_SECONDS
) -> Iterator[CheckpointLog]:
    """Open and lock a task's log.

    A cluster's workers outlive a build that is killed, so the next run may meet one of them that
    is still writing the same files.
    """
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
        if not lock(file.fileno(), patience):
            raise WorkerLostError(
                f"{path}: is held by a worker that does not finish. "
                "Restart the workers, then run this again: finished work is kept."
            )
        yield CheckpointLog(file, dataset)


def work_key(pipeline: str, parameters: Mapping[str, Any], source: Fingerprint, job: Job) -> str:
    """Return a name for a job's work that is equal only for runs that write the same bytes."""
    if not job.is_resumable:
        return os.urandom(16).hex()
    facts = (code_version(), pipeline, parameters, source, job.output, job.transform)
    # With no rows, this is a table's writer and schema. No file need hold its class names.
    hasher = Hasher(job.output.beyond_images(job.plan.rows[:0]))
    with np.printoptions(threshold=sys.maxsize):  # a transform may hold a table
        for fact in itertools.chain(facts, job.plan.parts):
            hasher.update(ascii(fact).encode())
    for array in (job.plan.rows, job.plan.bounds, job.plan.labels):
        if array is not None:
            hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


def _is_intact(entry: Checkpoint, dataset: Path) -> bool:
    try:
        return all(
            file_digest(dataset / file.path, 0, None if entry.is_finished else file.bytes)
            == file.xxh3_128
            for file in entry.files
        )
    except DataError:
        return False


def _line(entry: Checkpoint) -> bytes:
    text = json.dumps(entry, default=_fields).encode() + b"\n"
    return digest(text).encode() + text


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _parse(line: bytes) -> Checkpoint | None:
    """Return None for a line that is half written or damaged."""
    text = line[DIGEST_LETTERS:]
    if line[:DIGEST_LETTERS] != digest(text).encode():
        return None
    fields = json.loads(text)
    return Checkpoint(**{**fields, "files": [FileEntry(**file) for file in fields["files"]]})
