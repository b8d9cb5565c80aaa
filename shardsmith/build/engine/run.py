"""`build` runs any pipeline. It alone owns workers, resume, skips, manifests and publishing."""

import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.build.engine.estimate import estimate, scratch_bytes
from shardsmith.build.engine.job import C, Job, P, Pipeline
from shardsmith.build.engine.seal import seal
from shardsmith.build.engine.site import Site, claim
from shardsmith.build.engine.summary import DatasetSummary, Summary
from shardsmith.build.engine.target import free_bytes, replaceable, require_apart, require_room
from shardsmith.build.engine.write import refuse, write_job
from shardsmith.core.coerce import coerce
from shardsmith.core.errors import DataError, ShardsmithError
from shardsmith.core.hashing import code_digest, digest
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.core.runtime import BuildRuntime, parse_options
from shardsmith.core.source import Fingerprint, Source
from shardsmith.formats.manifest import Manifest

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Destination:
    """Where a build writes. DVC wants scratch outside its outs, and keeps a second copy of them."""

    out: Path
    scratch: Path | None = None
    copies: int = 1


def build_from_options(
    pipeline: Pipeline[P, C], source: StrPath | None, out: StrPath, options: Mapping[str, Any]
) -> Summary:
    """`build`, from the arguments of a pipeline's public function."""
    params, runtime = parse_options(pipeline.params, {"source": source, **options})
    return build(pipeline, params, Destination(coerce("out", out, Path)), runtime)


def build(
    pipeline: Pipeline[P, C], params: P, where: Destination, runtime: BuildRuntime
) -> Summary:
    """Write a pipeline's dataset folders. None is published until all of them are whole."""
    started = time.perf_counter()
    folders = [where.out / name for name in pipeline.folders(params)]
    sites = [Site.of(folder, where.scratch) for folder in folders]
    try:
        with contextlib.ExitStack() as stack:
            for site in sites:
                require_apart(site.target, params.paths())
                replaceable(site.target)
            for site in [] if runtime.dry_run else sites:
                stack.enter_context(claim(site))
            pool = stack.enter_context(Pool(runtime))
            pool.require_visible(path for path in params.paths() if path.exists())
            source, jobs = prepare(pipeline, params, pool)
            planned = [estimate(*pair, source) for pair in zip(folders, jobs, strict=True)]
            if runtime.dry_run:
                return Summary(tuple(planned), 0, free_bytes(where.out.absolute()))
            pool.require_visible(site.scratch for site in sites)
            needed = sum(scratch_bytes(job, source.store, pool.is_local) for job in jobs)
            needed = max(needed, where.copies * sum(each.bytes for each in planned))
            require_room(where.out, sites[0].scratch, needed)
            run = _Run(pipeline.name, params.recorded(), source, pool, params.on_error == "skip")
            built = run.write_and_publish(folders, sites, jobs)
    except OSError as error:
        raise ShardsmithError(
            f"{where.out}: could not be written ({error.strerror or error}). Any earlier dataset "
            "there is whole. Check the free space, quota and permissions, then run this again."
        ) from error
    return Summary(built, time.perf_counter() - started)


def prepare(pipeline: Pipeline[P, C], params: P, pool: Pool) -> tuple[Source, list[Job]]:
    """All that can be done, and so all that can be checked, without writing."""
    source = pipeline.open(params, pool)
    if source.rejected and params.on_error == "fail":
        raise refuse(source, source.rejected)
    return source, list(pipeline.jobs(params, source, pipeline.choose(params, source), pool))


@dataclass(frozen=True)
class _Run:
    pipeline: str
    parameters: dict[str, Any]
    source: Source
    pool: Pool
    may_skip: bool

    def write_and_publish(
        self, folders: list[Path], sites: list[Site], jobs: list[Job]
    ) -> tuple[DatasetSummary, ...]:
        sealed = [self._write(site, job) for site, job in zip(sites, jobs, strict=True)]
        for site, job, (_, manifest, _) in zip(sites, jobs, sealed, strict=True):
            self.source.store.require_unchanged(job.plan.rows)
            # Look again: someone may have put files there during a build of hours.
            if old := replaceable(site.target):
                log.warning(
                    "%s: replacing the dataset there%s", site.target, _changes(old, manifest)
                )
        for site, (dataset, _, _) in zip(sites, sealed, strict=True):
            site.publish(dataset)
        return tuple(
            DatasetSummary.of(folder, manifest, reused)
            for folder, (_, manifest, reused) in zip(folders, sealed, strict=True)
        )

    def _write(self, site: Site, job: Job) -> tuple[Path, Manifest, int]:
        source, rows = self.source, job.plan.rows
        fingerprint = source.store.fingerprint(rows, self.pool)
        workspace = site.workspace(self._resume_key(job, fingerprint))
        store = source.store.seekable(site.unpacked, self.pool) if len(rows) else source.store
        outcome = write_job(job, source, store, workspace, self.pool, self.may_skip)
        if len(rows) and not len(outcome.written.kept.rows):
            first = outcome.skipped[0]
            raise DataError(
                f"{source.path}: every record was skipped, so nothing was published. "
                f"The first, {first.item}: {first.reason}"
            )
        described = (self.pipeline, self.parameters, source, fingerprint, job, outcome)
        return workspace.dataset, seal(workspace.dataset, *described), outcome.reused

    def _resume_key(self, job: Job, fingerprint: Fingerprint) -> str:
        """Equal only for runs whose tasks would write the same bytes to the same places."""
        if not job.is_resumable:
            return os.urandom(16).hex()
        import PIL

        plan = job.plan
        arrays = [each for each in (plan.rows, plan.bounds, plan.labels) if each is not None]
        facts = [
            (self.pipeline, self.parameters, dataclasses.asdict(fingerprint), self.pool.is_local),
            (code_digest(), PIL.__version__, repr(job.sink), repr(job.transform)),
            [digest(array.tobytes()) for array in arrays],
        ]
        return digest(json.dumps(facts).encode())


def _changes(old: Manifest, new: Manifest) -> str:
    before, after = {"pipeline": old.pipeline, **old.parameters}, {"pipeline": new.pipeline}
    after.update(new.parameters)
    changes = [
        f"{key} was {before.get(key)}, is {value}"
        for key, value in after.items()
        if before.get(key) != value
    ]
    changes += ["other source files were read"] * (old.source != new.source)
    return f" ({'; '.join(changes) or 'same parameters and source'})"
