"""The findings about duplicates: across splits, under two labels, and near ones across splits."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shardsmith.checks.findings import PairedSample, SamplePair
from shardsmith.checks.previews import image_reader
from shardsmith.checks.recount import Recount
from shardsmith.checks.scanning import ShardResult
from shardsmith.core.arrays import boundaries, distinct
from shardsmith.core.errors import LISTED_AT_MOST, DataError
from shardsmith.core.index import SPLITS, Origins
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted
from shardsmith.formats.scan import ScanOptions, Shard
from shardsmith.policy.duplicates import IDENTICAL, Duplicates, Pairs, label_conflicts, originals

_SHOWN_OF_EACH_KIND = 12


@dataclass(frozen=True)
class _Run:
    """A shard that was read. ``prefix`` leads to its dataset from the one in hand."""

    found: Recount
    prefix: str
    shard: Shard
    result: ShardResult
    origins: Origins | None
    was_packed: bool  # whether a file of the source held several records

    def class_of(self, label: int) -> int | str | None:
        """The source's class, which is the same on every client even where labels restart."""
        known = self.found.source_class(self.shard.client, label)
        return label if known is None and label >= 0 else known


class Samples:
    """The records of a dataset end to end, then those of the datasets that it is compared with.

    ``keys`` hash their images, ``splits`` are places in `SPLITS`, and ``classes`` are numbered.
    Those are the true classes, where label noise has changed some.
    """

    def __init__(self, found: Recount, others: Sequence[Recount] = ()) -> None:
        self._dataset, self._runs = found.dataset, _runs(found, "")
        for other in others:
            self._runs += _runs(other, f"../{other.dataset.root.name}/")
        self._bounds = boundaries([run.result.count for run in self._runs])
        self.keys = np.zeros(self._bounds[-1], np.uint64)
        self.splits = np.zeros(len(self.keys), np.int8)
        self.classes = np.full(len(self.keys), -1, np.int32)
        numbers: dict[int | str | None, int] = {None: -1}
        for run, span in zip(self._runs, itertools.pairwise(self._bounds), strict=True):
            rows = slice(*span)
            self.keys[rows] = run.result.image_hashes
            self.splits[rows] = SPLITS.index(run.shard.split)
            if run.result.labels is not None:
                labels, places = np.unique(run.result.labels, return_inverse=True)
                known = map(run.class_of, labels.tolist())
                own = [numbers.setdefault(each, len(numbers)) for each in known]
                self.classes[rows] = np.array(own)[places]
        self._forget_dealt()

    def sample(self, row: int) -> PairedSample:
        """A record under the name and class that it has in the source, where those are known."""
        (run, within), (file, position) = self._locate(row), self.place(row)
        labels = run.result.labels
        label = None if labels is None else run.class_of(int(labels[within]))
        if isinstance(label, int) and (source := run.found.dataset.source) is not None:
            label = source.class_name(label).name or label
        name = place = f"{file}, {position}" if position else file
        if run.origins:
            name = run.origins.names[run.origins.file[within]]
            name += f", record {run.origins.position[within]}" * run.was_packed
            name += f" (at {place})" * bool(run.prefix)
        return PairedSample(
            name=name,
            split=run.shard.split,
            label="" if label is None else str(label),
            file=file,
            row=0 if run.shard.members else within,
        )

    def place(self, row: int) -> tuple[str, str | None]:
        """The file of the dataset that holds a record, and the position in it."""
        run, within = self._locate(row)
        file, position = run.result.place(run.shard, within)
        return run.prefix + file, position

    def near(self, options: ScanOptions, pool: Pool, **how: Any) -> Pairs:
        """The near pairs among the records of the dataset in hand. ``how`` is for `find_near`."""
        from shardsmith.pipelines.near_duplicates import find_near  # a quick run needs no Pillow

        kind, shards = self._dataset.format, [run.shard for run in self._runs if not run.prefix]
        if not shards:
            return Pairs.none()
        if (source := self._dataset.source) is None:
            source = kind.open_shards(self._dataset.root, shards, options, pool, hashes=False)
        if len(source) != self._bounds[len(shards)]:
            raise DataError("has damaged shards. Run `shardsmith validate` on it.")
        return find_near(source, self.keys[: len(source)], image_reader(kind, source), pool, **how)

    def _locate(self, row: int) -> tuple[_Run, int]:
        number = int(np.searchsorted(self._bounds, row, "right")) - 1
        return self._runs[number], row - int(self._bounds[number])

    def _forget_dealt(self) -> None:
        """A client's share of the test split at the root repeats it by design, and counts once."""
        tests = [
            (run.shard.client, start, run.origins)
            for run, start in zip(self._runs, self._bounds.tolist(), strict=False)
            if run.origins and run.shard.split == "test" and not run.prefix
        ]
        at_root = {each for client, _, own in tests if client is None for each in _records(own)}
        for client, start, own in tests:
            if client is not None and at_root:
                self.keys[start + np.flatnonzero([each in at_root for each in _records(own)])] = 0


def _records(origins: Origins) -> Iterator[tuple[int, int]]:
    return zip(origins.file.tolist(), origins.position.tolist(), strict=True)


def _runs(found: Recount, prefix: str) -> list[_Run]:
    bounds = boundaries([shard.records or 0 for shard in found.dataset.shards])
    origins = found.origins if found.origins and len(found.origins.file) == bounds[-1] else None
    runs, was_packed = [], bool(origins and origins.position.any())
    labels = found.true_labels or [None] * len(found.results)
    for (shard, result), span, true in zip(found, itertools.pairwise(bounds), labels, strict=True):
        if result.image_hashes is not None:
            rows, own = slice(*span), None
            if origins and result.count == shard.records:
                own = replace(origins, file=origins.file[rows], position=origins.position[rows])
            runs.append(_Run(found, prefix, shard, replace(result, labels=true), own, was_packed))
    return runs


def check_copies(
    found: Recount, training: Sequence[Recount], deep: ScanOptions | None, pool: Pool
) -> dict[str, Any]:
    """Warn of duplicates, and return the fields of `DatasetResult` that count and show them.

    ``training`` are other datasets that count as this one's training split. Near duplicates are
    sought only given ``deep``, which says how the dataset is read.
    """
    samples = Samples(found, training)
    if not len(samples.keys):
        return {}
    has_splits, near = len(distinct(samples.splits)) > 1, None
    if deep:
        near = _near(found, samples, deep, pool) if has_splits and not training else Pairs.none()
    copies = Duplicates(originals(samples.keys), Pairs.none() if near is None else near)
    pairs = copies.pairs(samples.splits, partners=1)
    pairs = pairs.take(samples.splits[pairs.first] != samples.splits[pairs.second])
    kinds = {
        "duplicates": pairs.take(pairs.similarity == IDENTICAL),
        "label_conflicts": label_conflicts(copies.originals, samples.classes),
        "near_duplicates": pairs.take(pairs.similarity < IDENTICAL),
    }
    kinds = {check: each.in_order_of(samples.splits) for check, each in kinds.items()}
    found.checks.update(["duplicates"] * has_splits)
    found.checks.update(["label_conflicts"] * bool((samples.classes >= 0).any()))
    _warn_across(found, samples, "duplicates", kinds["duplicates"])
    _warn_of_conflicts(found, samples, kinds["label_conflicts"])
    _warn_across(found, samples, "near_duplicates", kinds["near_duplicates"])
    identical, alike = copies.count_across(samples.splits)
    return {
        "duplicates": identical,
        "near_duplicates": None if near is None else alike,
        "label_conflicts": None
        if found.true_labels is None
        else len(kinds["label_conflicts"].first),
        "pairs": [
            SamplePair(check, samples.sample(first), samples.sample(second), similarity / IDENTICAL)
            for check, each in kinds.items()
            for first, second, similarity in each.take(slice(_SHOWN_OF_EACH_KIND)).rows()
        ],
    }


def _near(found: Recount, samples: Samples, options: ScanOptions, pool: Pool) -> Pairs | None:
    """None where the dataset is damaged, which is reported already."""
    if not found.damaged:
        with found.log.catching("near_duplicates", ".", found.dataset.root):
            found.checks.add("near_duplicates")
            return samples.near(options, pool)
    return None


def _warn_across(found: Recount, samples: Samples, check: str, pairs: Pairs) -> None:
    """One warning for each two splits, which names each record of the later one once."""
    for (one, earlier), (other, later) in itertools.combinations(enumerate(SPLITS), 2):
        own = pairs.take(
            (samples.splits[pairs.first] == one) & (samples.splits[pairs.second] == other)
        )
        own = own.take(np.sort(np.unique(own.second, return_index=True)[1]))
        if count := len(own.second):
            total = np.count_nonzero((samples.splits == other) & (samples.keys != 0))
            records = f"{counted(count, 'record')} of {total:,}"
            if check == "duplicates":
                text, sign = f"{later} shares {records} with {earlier}, by content", "="
            else:
                text, sign = f"{later} has {records} with a near duplicate in {earlier}", "~"
            _warn(found, samples, check, own, text, f"{{1.name}} {sign} {{0.name}}")


def _warn_of_conflicts(found: Recount, samples: Samples, pairs: Pairs) -> None:
    if count := len(pairs.first):
        text = f"{counted(count, 'image is', 'images are')} stored under more than one label"
        pattern = "{1.name} ({1.label}) = {0.name} ({0.label})"
        _warn(found, samples, "label_conflicts", pairs, text, pattern)


def _warn(
    found: Recount, samples: Samples, check: str, pairs: Pairs, text: str, pattern: str
) -> None:
    named = [
        pattern.format(samples.sample(first), samples.sample(second))
        for first, second, _ in pairs.take(slice(LISTED_AT_MOST)).rows()
    ]
    if more := len(pairs.first) - len(named):
        named.append(f"and {more:,} more, which `shardsmith duplicates` lists")
    file, position = samples.place(int(pairs.second[0]))
    found.log.warning(check, file, f"{text}: {'; '.join(named)}.", position)
