"""Lay a job out in the shards of an earlier version, and give its dataset a pin of its own."""

import functools
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import PIL
import simplejpeg

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.hashing import Hasher
from shardsmith.core.index import DIGEST, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.plan import Part, Plan
from shardsmith.engine.job import Job, Sidecars, Written
from shardsmith.engine.pins import identities, planned_samples
from shardsmith.pipelines.extending import ExtendParams, absent_samples
from shardsmith.policy.counting import run_numbers
from shardsmith.sidecars.manifest import by_shard
from shardsmith.sidecars.partition import PartitionFile
from shardsmith.sidecars.pin import PIN, Pin, PinnedShard, match, pin_text
from shardsmith.storage.content import content_digests


def pinned(
    job: Job,
    pipeline: str,
    params: ExtendParams,
    source: Source,
    partition: PartitionFile,
    pool: Pool,
    settings: Mapping[str, Any] | None = None,
) -> Job:
    """Return the job, laid out as ``params.extend`` is if that is set, and writing pin.json.

    ``settings`` are the parameters that decide a record's bytes. Without, no shard is reused.
    """
    plan = job.placed
    if not params.extend:
        digests = np.zeros(len(source), DIGEST)
        digests[plan.rows] = content_digests(source, plan.rows, pool)
        source = replace(source, digests=digests)
    keys: Ints = np.arange(len(source))
    recipe = functools.partial(_recipe, job, source, partition, settings)
    if params.extend:
        places = np.full(len(source), -1)
        rows = np.sort(plan.rows)
        places[rows] = match(params.old.samples, identities(source, rows))
        keys = _keys(params.old, places, rows)
        if len(job.plan.rows):
            plan = _in_old_shards(job, params.old, places)
            known = {shard.recipe: shard.files for shard in params.old.shards if shard.recipe}
            spans = enumerate(map(plan.span, range(len(plan.parts))))
            recipes = {n: recipe(plan, plan.parts[n], span, keys) for n, span in spans}
            unchanged = {n: known[each] for n, each in recipes.items() if each in known}
            job = replace(job, plan=plan, keys=keys, unchanged=unchanged)
    others = job.sidecars

    def sidecars(written: Written) -> Sidecars:
        found = others(written) if callable(others) else others
        kept = found.counted or written.kept
        shards = _shards(job, written, lambda part, span: recipe(kept, part, span, keys))
        head = partition.settings, found.classes, shards or [PinnedShard(len(kept.rows))]
        assert source.digests is not None
        samples = planned_samples(source, kept, source.digests[kept.rows], keys[kept.rows])
        absent = (
            absent_samples(params.old, source, kept.rows) if params.extend else partition.absent
        )
        text = pin_text(Pin(pipeline, *head, (), absent), samples)
        return replace(found, files={**found.files, PIN: text})

    # A dataset of indices writes nothing, so its sidecars need not wait.
    if not callable(others):
        return replace(job, sidecars=sidecars(Written([], job.plan, job.plan.rows, {})))
    return replace(job, sidecars=sidecars)


def _keys(old: Pin, places: Ints, rows: Ints) -> Ints:
    """Each row's key: an old sample's own, and for the new ones the next numbers."""
    known = np.array([sample.key for sample in old.samples], np.int64)
    keys, new = known[places], rows[places[rows] < 0]
    keys[new] = known.max() + 1 + np.arange(len(new))
    return keys


def _in_old_shards(job: Job, old: Pin, places: Ints) -> Plan:
    """The plan with each part's old samples in their order, and then its new ones.

    Where a part can have several shards, it becomes a piece for each old shard, and one more.
    """
    plan, last = job.plan, len(old.samples)
    shard_of = np.append(run_numbers(np.array([shard.records for shard in old.shards])), -1)
    parts: list[Part] = []
    pieces: list[Ints] = []
    for number, part in enumerate(plan.parts):
        positions = np.arange(plan.bounds[number], plan.bounds[number + 1])
        here = part.split, part.client
        ranks = np.array(
            [
                place if place >= 0 and old.samples[place].owner == here else last
                for place in places[plan.rows[positions]].tolist()
            ]
        )
        order = np.argsort(ranks, kind="stable")
        if job.output.sorts_by_label and plan.labels is not None:
            order = order[np.argsort(plan.labels[positions[order]], kind="stable")]
        cuts = np.flatnonzero(np.diff(shard_of[ranks[order]])) + 1
        own = np.split(positions[order], cuts if job.output.has_series else [])
        parts += [part] * len(own)
        pieces += own
    order = np.concatenate(pieces)
    labels = None if plan.labels is None else plan.labels[order]
    return Plan(parts, plan.rows[order], boundaries(list(map(len, pieces))), labels)


def _shards(
    job: Job, written: Written, recipe: Callable[[Part, slice], str]
) -> Sequence[PinnedShard]:
    """None where each record is a file, which would make the pin several times as large."""
    shards = [] if job.output.is_loose else by_shard(written.files)
    parts = {(part.split, part.client): part for part in job.plan.parts}
    spans = itertools.pairwise(boundaries([files[0].records or 0 for files in shards]).tolist())
    return [
        PinnedShard(b - a, recipe(parts[files[0].split or "", files[0].client], slice(a, b)), files)
        for files, (a, b) in zip(shards, spans, strict=True)
    ]


def _recipe(
    job: Job,
    source: Source,
    partition: PartitionFile,
    settings: Mapping[str, Any] | None,
    plan: Plan,
    part: Part,
    span: slice,
    keys: Ints,
) -> str:
    """A digest of all that decides the bytes of a shard with these records of the plan."""
    if settings is None or plan.labels is None or source.digests is None:
        return ""
    rows, output = plan.rows[span], job.output
    angle = None if part.client is None else partition.rotations[part.client : part.client + 1]
    codecs = PIL.__version__, simplejpeg.__version__
    facts = settings, output.format, output.encoding(), part.stem, angle, codecs
    hasher = Hasher(json.dumps(facts, sort_keys=True).encode() + output.beyond_images(rows))
    for values in (source.digests[rows], plan.labels[span].astype("<i8"), keys[rows].astype("<i8")):
        hasher.update(values.tobytes())
    return hasher.hexdigest()
