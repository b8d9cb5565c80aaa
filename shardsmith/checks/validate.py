"""Check datasets against their own bytes, and perhaps against their source."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from shardsmith.checks.copies import check_copies
from shardsmith.checks.counts import PAIR_LIST, check_counts
from shardsmith.checks.diff import Diff, compare
from shardsmith.checks.expectations import Expectations, judge, unjudged
from shardsmith.checks.files import check_files
from shardsmith.checks.findings import CHECKS, EXPECTATIONS, DatasetResult, Finding, Validation
from shardsmith.checks.labels import check_labels
from shardsmith.checks.leakage import check_overlap
from shardsmith.checks.params import ValidateParams
from shardsmith.checks.raw import (
    cache_at,
    check_refusal,
    check_source_shards,
    datasets_at,
    read_dataset,
)
from shardsmith.checks.recount import Recount
from shardsmith.checks.scanning import Reading
from shardsmith.core.coerce import StrPath, coerce
from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime
from shardsmith.engine.pins import read_pin
from shardsmith.formats.base import ShardSet
from shardsmith.formats.dataset import scan_options
from shardsmith.pipelines.face_overlap import Population
from shardsmith.sidecars.manifest import CLASSES
from shardsmith.sidecars.pin import Pin
from shardsmith.storage.files import absolute
from shardsmith.storage.walk import require_exists

__all__ = ["Validation", "validate"]

_NEED_DECODING = {"min_side", "max_side", "max_near_duplicates"}


def validate(
    *paths: StrPath,
    quick: bool = False,
    source: StrPath | None = None,
    strict: bool = False,
    expect: Mapping[str, Any] | StrPath | None = None,
    baseline: StrPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Validation:
    """Check each dataset at or below ``paths``. ``options`` are further `ValidateParams`.

    ``expect`` has rules such as ``{"min_per_class": 10}``, or is a YAML file of them.
    ``baseline`` is an earlier version to compare with: a dataset or its pin file.

    Bad data gives findings. Only a path that holds nothing to check raises `DataError`.
    """
    params = ValidateParams.parse({"quick": quick, "source": source, "strict": strict, **options})
    rules = Expectations.of(expect)
    rules.require_baseline(baseline, "Give that dataset or its pin file as baseline.")
    if params.quick and (slow := rules.rules.keys() & _NEED_DECODING):
        raise UsageError(f"quick decodes no image, but {min(slow)} needs them all. Remove one.")
    if rules.max_near_duplicates is not None:
        params = dataclasses.replace(params, deep=True)
    runtime = Runtime.parse({"workers": workers, "scheduler": scheduler, "quiet": quiet})
    if not paths:
        raise UsageError("a path is missing. Give a dataset, or a folder above some.")
    inputs = [path for path in (params.source, params.masks, params.palette) if path]
    for path in inputs:
        require_exists(path)
    found = [each for path in paths for each in datasets_at(coerce("path", path, Path), params)]
    datasets = list(
        {(os.path.realpath(each.path), each.format.name): each for each in found}.values()
    )
    has_source = any(each.is_source for each in datasets)
    if (params.masks or params.palette) and not (params.source or has_source):
        raise UsageError("masks and palette describe a source. Give source too.")
    if baseline is not None and (len(datasets) > 1 or not datasets[0].manifest):
        raise UsageError("baseline needs one dataset that shardsmith wrote. Give its own folder.")
    with Pool(runtime) as pool:
        pool.require_visible([path.absolute() for path in (*(d.path for d in datasets), *inputs)])
        old = None if baseline is None else read_pin(coerce("baseline", baseline, Path), pool)
        results = dict(_results(datasets, params, rules, old, pool))
    return Validation([results[n] for n in range(len(datasets))], params.decodes, params.strict)


def _results(
    datasets: Sequence[ShardSet],
    params: ValidateParams,
    expect: Expectations,
    old: Pin | None,
    pool: Pool,
) -> Iterator[tuple[int, DatasetResult]]:
    """One dataset is in memory at a time, but for training sets that wait for their probes."""
    checks: list[Callable[[Recount], None]] = [
        check_files,
        check_counts,
        check_labels,
        check_refusal,
    ]
    if params.source:
        from shardsmith.checks.source import SourceCheck  # slow to import

        checks.append(SourceCheck(params, pool))
    probes = [each for each in datasets if _face_role(each) == "probe"]
    waiting: list[Recount] = []
    in_turn = sorted(enumerate(datasets), key=lambda each: _face_role(each[1]) == "probe")
    judged: set[str] = set()
    for number, dataset in in_turn:
        with cache_at(os.devnull):
            found = read_dataset(dataset, _reading(dataset, params, expect), params, pool)
        if found.dataset.is_refused:
            findings = found.log.findings()
            names = sorted({each.check for each in findings})
            yield number, DatasetResult(dataset.path, dataset.format.name, None, findings, names)
            continue
        is_probed = any(_is_probed_by(dataset, probe) for probe in probes)
        training = [each for each in waiting if _is_probed_by(each.dataset, dataset)]
        check_source_shards(found, params, pool)
        for check in checks:
            check(found)
        check_overlap(found, training)
        if _face_role(dataset):
            _check_not_pretrained(found, filter(_is_pretraining, datasets), pool)
        deep = scan_options(dataset, params) if params.deep else None
        copies = check_copies(found, training, deep, pool)
        waiting += [found] * is_probed
        diff = _diff(old, found, pool) if old else None
        changes: dict[str, Any] = (
            {"changes": diff.counts, "diff": diff.to_markdown()} if diff else {}
        )
        result = dataclasses.replace(_result(found, params.strict), **copies, **changes)
        verdicts = judge(expect, found, result, diff)
        judged.update(verdicts)
        broken = [each for each in verdicts.values() if each]
        broken += unjudged(expect, judged) if number == in_turn[-1][0] else []
        yield number, _with_broken(result, broken) if verdicts or broken else result


def _diff(old: Pin, found: Recount, pool: Pool) -> Diff | None:
    """None, and a finding, if the dataset is too damaged to say where its samples lie."""
    with found.log.catching("manifest", ".", found.dataset.root):
        return compare(old, read_pin(found.dataset.root, pool))
    return None


def _with_broken(result: DatasetResult, broken: list[Finding]) -> DatasetResult:
    findings = [*result.errors, *broken, *result.warnings]
    return dataclasses.replace(result, findings=findings, checks=[*result.checks, EXPECTATIONS])


def _face_role(dataset: ShardSet) -> str | None:
    """Which of the three folders of the federated face preset this is."""
    if not dataset.manifest or dataset.manifest.parameters.get("preset") != "federated":
        return None
    if any(file.path == PAIR_LIST for file in dataset.manifest.files):
        return "probe"
    return "training" if any(shard.split == "train" for shard in dataset.shards) else "gallery"


def _is_pretraining(dataset: ShardSet) -> bool:
    return bool(dataset.manifest and dataset.manifest.parameters.get("preset") == "pretrain")


def _parent(dataset: ShardSet) -> Path:
    return absolute(dataset.root).parent  # a stage links them here


def _is_probed_by(training: ShardSet, probe: ShardSet) -> bool:
    """Whether these two folders of the federated face preset belong together."""
    if (_face_role(training), _face_role(probe)) != ("training", "probe"):
        return False
    one, other = training.manifest, probe.manifest
    if not (one and other and _parent(training) == _parent(probe)):
        return False
    # Fingerprints differ within one build from loose files: each covers only those that it used.
    return one.parameters == other.parameters or (
        one.source == other.source
        and one.parameters.get("identities") == other.parameters.get("identities")
    )


def _check_not_pretrained(found: Recount, pretraining: Iterable[ShardSet], pool: Pool) -> None:
    """No identity of a federated face folder is in a pretraining split beside it."""
    for other in pretraining:
        if _parent(other) != _parent(found.dataset):
            continue
        found.checks.add("identities")
        with contextlib.suppress(DataError):  # damage, which that dataset's own checks report
            ours = Population.of_dataset(found.dataset.root, pool)
            if shared := ours.shared_with(Population.of_dataset(other.root, pool)):
                message = (
                    f"shares {len(shared):,} of its {len(ours.identities):,} identities with "
                    f"../{other.root.name} ({inline(shared, 3)}). "
                    "Build both presets with one seed and opposite pools."
                )
                found.log.error("identities", CLASSES, message)


def _reading(dataset: ShardSet, params: ValidateParams, expect: Expectations) -> Reading:
    size = dataset.manifest.parameters.get("size") if dataset.manifest else None
    return Reading(
        root=dataset.root,
        format=dataset.format,
        options=dataclasses.replace(scan_options(dataset, params), validates=True),
        decodes=params.decodes,
        size=size if type(size) is int else None,
        hashes_images=True,
        hashes_records=params.source is not None,
        keeps_sides=bool(expect.min_side or expect.max_side),
    )


def _result(found: Recount, strict: bool) -> DatasetResult:
    findings = list(dict.fromkeys(found.log.findings()))
    if strict:
        findings = [dataclasses.replace(each, severity="error") for each in findings]
    order = {name: place for place, name in enumerate(CHECKS)}
    findings.sort(key=lambda each: (each.severity != "error", order[each.check]))
    return DatasetResult(
        found.dataset.path,
        found.dataset.format.name,
        found.dataset.manifest.pipeline if found.dataset.manifest else None,
        findings,
        sorted(found.checks | {each.check for each in findings}, key=order.__getitem__),
        found.records,
        found.divided_counts,
        len(found.files),
        sum(size for size, _ in found.files.values()),
        found.skew,
        classes=len(found.class_sizes),
        class_sizes=found.class_sizes if any(found.class_sizes.values()) else {},
    )
