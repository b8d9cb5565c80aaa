"""Run one task: read its records, transform them, and feed them to one shard writer after another.

A task is a pure function of its slice of the plan. That is why it can run in any process or on a
cluster, be retried, and be reused after a crash.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shardsmith.core.arrays import Ints, windows
from shardsmith.core.errors import DataError
from shardsmith.core.index import Rejection, Store
from shardsmith.core.parallel import Pool, tick
from shardsmith.engine.checkpoints import Checkpoint, CheckpointLog, open_log
from shardsmith.engine.staging import Workspace
from shardsmith.engine.tasks import Run
from shardsmith.formats.writer import Output, RecordBatch, ShardTarget
from shardsmith.sidecars.manifest import FileEntry
from shardsmith.transforms.base import Transform

# Enough to show what is wrong with a source, without decoding all of a bad one.
MAX_FAULTS = 1000
# A writer that can continue a shard is asked to save it after so many batches.
_BATCHES_PER_SAVE = 16
# More than a batch or a photograph, and less than the 32 MiB up to which glibc adapts.
_REUSED_BLOCK_BYTES = 24 * 2**20


class ShardOverflowError(DataError):
    """A shard that was cut in advance cannot hold its records, because the transform grew one."""


@dataclass(frozen=True)
class Task:
    """Consecutive runs. The store and the arrays hold their records alone, in order."""

    number: int
    runs: Sequence[Run]
    store: Store
    rows: Ints
    keys: Ints
    labels: Ints | None
    weights: Ints
    transform: Transform
    output: Output
    workspace: Workspace
    batch_bytes: int
    batch_records: int | None
    may_skip: bool

    @property
    def start(self) -> int:
        return self.runs[0].start

    @property
    def stop(self) -> int:
        return self.runs[-1].stop


class TaskResult(NamedTuple):
    """A task's number, its checkpoints, and how many of its records an earlier run had done."""

    number: int
    checkpoints: list[Checkpoint]
    reused: int

    @property
    def files(self) -> list[FileEntry]:
        return [file for each in self.checkpoints if each.is_finished for file in each.files]


def run_task(task: Task, pool: Pool | None = None) -> TaskResult:
    """Write what is left of a task's shards. With a pool, its workers read and transform."""
    _keep_freed_memory()
    path = task.workspace.checkpoints / f"{task.number}-{task.start}-{task.stop}-{len(task.runs)}"
    with open_log(path, task.workspace.dataset) as log:
        position = log.entries[-1].position if log.entries else task.start
        tick(position - task.start)
        with contextlib.closing(_transformed_batches(task, position, pool)) as batches:
            _write_runs(task, _RecordStream(task, position, batches), log)
        _correct_names(task, log)
        return TaskResult(task.number, log.entries, position - task.start)


@functools.cache
def _keep_freed_memory() -> None:
    """Let each batch reuse the memory of the last, and not fault it in again page by page.

    glibc returns freed memory to the system once it is twice the largest block freed so far (see
    M_MMAP_THRESHOLD in mallopt(3)). So free a large one, which is never touched.
    """
    bytes(_REUSED_BLOCK_BYTES)


class _Transformed(NamedTuple):
    """A value or a `Rejection` for each record of a batch, and the remarks on each source row."""

    values: Sequence[Any]
    remarks: dict[int, set[str]]


def _transformed_batches(
    task: Task, position: int, pool: Pool | None
) -> Generator[_Transformed, None, None]:
    batches = list(_batches(task, position))
    inputs = ((transform, task.store.take(own), task.rows[own]) for transform, own in batches)
    if pool is None:
        return (_transform(each) for each in inputs)
    title = f"writing {task.runs[0].part.stem}"
    return pool.map(_transform, inputs, [len(own) for _, own in batches], title, " records")


def _batches(task: Task, position: int) -> Iterator[tuple[Transform, Ints]]:
    """Each batch's transform, and the places of its records in the task, from ``position`` on."""
    alike = itertools.groupby(task.runs, lambda run: task.transform.for_client(run.part.client))
    for transform, group in alike:
        runs = list(group)
        start, stop = max(runs[0].start, position) - task.start, runs[-1].stop - task.start
        for low, high in windows(task.weights[start:stop], task.batch_bytes, task.batch_records):
            yield transform, np.arange(start + low, start + high)


def _transform(batch: tuple[Transform, Store, Ints]) -> _Transformed:
    transform, store, rows = batch
    remarks: defaultdict[int, set[str]] = defaultdict(set)
    values = transform(store.read(), rows, lambda row, text: remarks[row].add(text))
    tick(len(rows))
    return _Transformed(values, dict(remarks))


class _RecordStream:
    """The records of a task that are to be written. Rejections and remarks are set aside."""

    def __init__(self, task: Task, position: int, batches: Iterator[_Transformed]) -> None:
        self._task, self._batches, self._loaded = task, batches, position
        self._positions = np.zeros(0, np.int64)
        self._batch = RecordBatch([], None, self._positions, self._positions)
        self._rejections: deque[tuple[int, Rejection]] = deque()
        self._remarks: deque[tuple[int, int, str]] = deque()  # position, row, text
        self._faults = 0

    @property
    def position(self) -> int:
        """The position in the plan of the next record to write."""
        return int(self._positions[0]) if len(self._positions) else self._loaded

    def peek(self, stop: int) -> RecordBatch:
        """Return the next records before position ``stop``; none only if there are no more."""
        while not len(self._positions) and self._loaded < stop and self._faults < MAX_FAULTS:
            self._load(next(self._batches))
        return self._batch[: int(np.searchsorted(self._positions, stop))]

    def advance(self, count: int) -> None:
        self._batch, self._positions = self._batch[count:], self._positions[count:]

    def checkpoint(
        self, log: CheckpointLog, run: int, shard: int, files: list[FileEntry], is_finished: bool
    ) -> None:
        """Log these files, with what was set aside on the way to the present position."""
        position, rejected, may_reuse = self.position, [], True
        while self._rejections and self._rejections[0][0] < position:
            where, rejection = self._rejections.popleft()
            rejected.append((where, rejection.reason, rejection.is_fault))
            may_reuse &= not rejection.may_pass
        remarks: dict[str, tuple[int, int]] = {}
        while self._remarks and self._remarks[0][0] < position:
            _, row, text = self._remarks.popleft()
            count, first = remarks.get(text, (0, row))
            remarks[text] = (count + 1, min(first, row))
        entry = Checkpoint(run, shard, position, files, is_finished, rejected, remarks)
        log.append(entry, may_reuse)

    def _load(self, transformed: _Transformed) -> None:
        task, values, first = self._task, transformed.values, self._loaded
        self._loaded += len(values)
        positions = np.arange(first, self._loaded)
        for position, row in enumerate(task.rows[positions - task.start].tolist(), first):
            if row in transformed.remarks:
                self._remarks.extend((position, row, text) for text in transformed.remarks[row])
        if not isinstance(values, np.ndarray) and Rejection in set(map(type, values)):
            rejected = [pair for pair in enumerate(values, first) if type(pair[1]) is Rejection]
            self._rejections.extend(rejected)
            self._faults += 0 if task.may_skip else sum(each.is_fault for _, each in rejected)
            positions = np.setdiff1d(positions, [position for position, _ in rejected])
            values = [value for value in values if type(value) is not Rejection]
        own = positions - task.start
        labels = None if task.labels is None else task.labels[own]
        self._batch = RecordBatch(values, labels, task.rows[own], task.keys[own])
        self._positions = positions


def _write_runs(task: Task, records: _RecordStream, log: CheckpointLog) -> None:
    last = log.entries[-1] if log.entries else None
    for number in range(last.run if last else 0, len(task.runs)):
        run = task.runs[number]
        shard = last.shard + last.is_finished if last and last.run == number else run.first_shard
        while len(records.peek(run.stop)) or log.unfinished or _is_due_empty(task, shard):
            if shard > run.first_shard and not run.is_whole_part:
                raise ShardOverflowError(run.part.stem)
            _write_shard(task, number, shard, records, log)
            shard += 1
    # The last records may have been rejected, after the last shard was closed.
    records.checkpoint(log, len(task.runs), 0, [], is_finished=True)


def _is_due_empty(task: Task, shard: int) -> bool:
    return shard == 0 and task.output.keeps_empty


def _write_shard(
    task: Task, run_number: int, number: int, records: _RecordStream, log: CheckpointLog
) -> None:
    """Feed one writer until its shard is full or the run ends."""
    run, output = task.runs[run_number], task.output
    name = output.name(run.part, number, run.part_shards)
    writer = output.open(ShardTarget(task.workspace.dataset, name, run.part, run.stop - run.start))
    if log.unfinished:
        writer.restore(log.unfinished.files)
    room = _Room(output, run.part.stem)
    batches = 0
    while count := room.take(batch := records.peek(run.stop)):
        writer.write(batch[:count])
        records.advance(count)
        batches += 1
        if batches % _BATCHES_PER_SAVE == 0 and (saved := writer.save()):
            records.checkpoint(log, run_number, number, saved, is_finished=False)
    records.checkpoint(log, run_number, number, writer.close(), is_finished=True)


class _Room:
    """What is left of one shard's ``max_records`` and ``max_bytes``."""

    def __init__(self, output: Output, stem: str) -> None:
        self._output, self._stem = output, stem
        self._records, self._bytes = 0, output.shard_overhead

    def take(self, batch: RecordBatch) -> int:
        """Use up room for as many of the first records as fit, and return how many do."""
        output, count = self._output, len(batch)
        if output.max_records is not None:
            count = min(count, output.max_records - self._records)
        if output.max_bytes is not None and count:
            fitting = batch[:count]
            lengths = np.fromiter(map(len, fitting.values), np.int64, count)
            ends = self._bytes + np.cumsum(output.record_sizes(lengths, fitting.labels))
            count = int(np.searchsorted(ends, output.max_bytes, "right"))
            if not (count or self._records):
                raise DataError(
                    f"{self._stem}: one record needs a file of {ends[0]:,} bytes, "
                    f"but max_bytes is {output.max_bytes:,}. Raise it."
                )
            self._bytes = int(ends[count - 1]) if count else self._bytes
        self._records += count
        return count


def _correct_names(task: Task, log: CheckpointLog) -> None:
    """Rename shards whose names count them, where a part came to have more or fewer."""
    shards = Counter(entry.run for entry in log.entries if entry.is_finished and entry.files)
    entries = []
    for entry in log.entries:
        if entry.is_finished and entry.files and (run := task.runs[entry.run]).is_whole_part:
            old, new = (
                task.output.name(run.part, entry.shard, count)
                for count in (run.part_shards, shards[entry.run])
            )
            files = [renamed(task.workspace.dataset, file, old, new) for file in entry.files]
            entry = dataclasses.replace(entry, files=files)
        entries.append(entry)
    if entries != log.entries:
        log.replace(entries)


def renamed(folder: Path, file: FileEntry, old: str, new: str) -> FileEntry:
    """Rename a shard, or a companion that is named after it, and return its new entry."""
    if (path := file.path.replace(old, new)) == file.path:
        return file
    (folder / file.path).replace(folder / path)
    return dataclasses.replace(file, path=path)
