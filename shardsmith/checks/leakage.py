"""No source record is in two splits or clients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.checks.findings import FindingLog
from shardsmith.checks.recount import Recount
from shardsmith.checks.scanning import Hashes, ShardResult
from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.index import Origins
from shardsmith.formats.scan import Shard, owner_text

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _Run:
    """A number for each record of a shard. ``prefix`` leads to it from the dataset in hand."""

    shard: Shard
    result: ShardResult
    values: Hashes
    prefix: str = ""


class _Runs:
    """Runs end to end."""

    def __init__(self, runs: Sequence[_Run]) -> None:
        self._runs, self._bounds = runs, boundaries([len(run.values) for run in runs])
        self.values = np.concatenate([np.zeros(0, np.uint64), *(run.values for run in runs)])

    def run_of(self, rows: Ints) -> Ints:
        return np.searchsorted(self._bounds, rows, "right") - 1

    def place(self, row: int) -> tuple[str, str | None]:
        number = int(np.searchsorted(self._bounds, row, "right")) - 1
        run, within = self._runs[number], row - int(self._bounds[number])
        if within >= run.result.count:
            return run.prefix + run.shard.name, None
        file, position = run.result.place(run.shard, within)
        return run.prefix + file, position

    def name(self, row: int) -> str:
        return ", ".join(filter(None, self.place(row)))


def origin_keys(origins: Origins, numbers: dict[str, int]) -> Hashes:
    """One number for each source record. ``numbers`` numbers the files, and gains new ones."""
    files = np.array([numbers.setdefault(name, len(numbers)) for name in origins.names], np.uint64)
    keys: Hashes = files[origins.file] * _MIXER + origins.position.astype(np.uint64)
    return keys


def check_overlap(found: Recount, training: Sequence[Recount] = ()) -> None:
    """Log the samples that two sides of a dataset share, or that it shares with ``training``."""
    prefixes = [f"../{other.dataset.root.name}/" for other in training]
    sides = [*zip(training, prefixes, strict=True), (found, "")]
    if found.origins and found.dataset.shards and found.dataset.manifest:
        found.checks.add("leakage")
        numbers: dict[str, int] = {}
        origins = [run for side in sides for run in _origins(*side, numbers)]
        _check_origins(origins, bool(found.partition and found.partition.dealt_test), found.log)
    elif found.partition:  # which does not parse if it places a sample twice
        found.checks.add("leakage")


def _origins(found: Recount, prefix: str, numbers: dict[str, int]) -> Iterator[_Run]:
    stated = [shard.records or 0 for shard in found.dataset.shards]
    if found.origins and sum(stated) == len(found.origins.file):
        pieces = np.split(origin_keys(found.origins, numbers), boundaries(stated)[1:-1])
        for (shard, result), keys in zip(found, pieces, strict=False):
            yield _Run(shard, result, keys, prefix)


def _check_origins(runs: Sequence[_Run], is_test_dealt: bool, log: FindingLog) -> None:
    """A test split that was dealt is on the clients and at the root by design."""
    joined = _Runs(runs)
    if np.diff(np.sort(joined.values)).all():
        return
    order = np.argsort(joined.values, kind="stable")
    repeats = np.flatnonzero(np.diff(joined.values[order]) == 0)
    rows, firsts = order[repeats + 1], order[repeats]
    places = (each.tolist() for each in (rows, firsts, joined.run_of(rows), joined.run_of(firsts)))
    for row, first, here, there in sorted(zip(*places, strict=True)):
        pair = {runs[here].shard.owner, runs[there].shard.owner}
        is_dealt = is_test_dealt and ("test", None) in pair and all(s == "test" for s, _ in pair)
        if len(pair) > 1 and not is_dealt and not runs[here].prefix:
            file, position = joined.place(row)
            other = f"{joined.name(first)}, in {owner_text(runs[there].shard.owner)}"
            message = f"is the same source record as {other}. Rebuild the dataset."
            log.error("leakage", file, message, position)
