"""Take unchanged shards from an earlier version of a dataset, and number them with the new ones.

In a plan that extends a dataset, a part comes in pieces: one for each earlier shard, and one for
what is new. Until all are written, each piece's shards are numbered from its first record's place.
"""

import contextlib
import dataclasses
import itertools
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import chunks_of
from shardsmith.engine.job import Job
from shardsmith.engine.tasks import first_shards
from shardsmith.engine.write import renamed
from shardsmith.formats.writer import OutputFile
from shardsmith.sidecars.manifest import FileEntry, by_shard, read_manifest


def copy_unchanged(job: Job, earlier: Sequence[Path], dataset: Path) -> dict[int, list[FileEntry]]:
    """Copy those of ``job.unchanged`` that an ``earlier`` folder has. Return them by part.

    One that is missing there, or has other bytes than the pin says, is left to be built.
    """
    copied: dict[int, list[FileEntry]] = {}
    firsts = first_shards(job.plan)
    for folder in earlier if job.unchanged else ():
        found = {}
        with contextlib.suppress(DataError):
            found = {_content(files): files for files in by_shard(read_manifest(folder).files)}
        for number, pinned in job.unchanged.items():
            if number not in copied and (files := found.get(_content(pinned))):
                old = new = files[0].path
                if job.output.has_series:
                    new = job.output.name(job.plan.parts[number], firsts[number], 1)
                copies = [dataclasses.replace(f, path=f.path.replace(old, new)) for f in files]
                if all(
                    _copy(folder / f.path, dataset, c) for f, c in zip(files, copies, strict=True)
                ):
                    copied[number] = copies
    return copied


def renumbered(job: Job, dataset: Path, files: Sequence[FileEntry]) -> Iterator[FileEntry]:
    """Rename the shards of each part to count from 0 without gaps, and yield their entries."""
    parts = {(part.split, part.client): part for part in job.plan.parts}
    owner = operator.attrgetter("split", "client")
    for place, own in itertools.groupby(by_shard(files), lambda shard: owner(shard[0])):
        shards = list(own)
        # No number rises, so going upward never overwrites a shard.
        for number, shard in enumerate(shards):
            name = job.output.name(parts[place], number, len(shards))
            yield from (renamed(dataset, file, shard[0].path, name) for file in shard)


def _content(files: Sequence[FileEntry]) -> tuple[FileEntry, ...]:
    """All but the names, which change as shards are added."""
    return tuple(dataclasses.replace(file, path="") for file in files)


def _copy(path: Path, dataset: Path, entry: FileEntry) -> bool:
    """A copy and no link, so that nothing done to one version can reach the other."""
    with contextlib.suppress(OSError):
        if path.is_file():
            copy = OutputFile(dataset, entry.path).write(chunks_of(path))
            return copy.entry(entry.format).xxh3_128 == entry.xxh3_128
    return False
