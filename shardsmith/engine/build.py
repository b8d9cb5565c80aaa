"""`build` runs any pipeline. It alone owns workers, resume, skips, manifests and publishing."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shardsmith.core.coerce import StrPath, coerce
from shardsmith.core.errors import DataError, ShardsmithError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.core.runtime import BuildRuntime, parse_options
from shardsmith.engine.claim import claim
from shardsmith.engine.disk import Flusher
from shardsmith.engine.estimate import estimate, scratch_bytes
from shardsmith.engine.job import BuildParams, C, Job, P, Pipeline
from shardsmith.engine.receipts import Workspace
from shardsmith.engine.resume import workspace_for
from shardsmith.engine.seal import Recipe, seal
from shardsmith.engine.site import Site
from shardsmith.engine.summary import DatasetSummary, Summary, what_changed
from shardsmith.engine.target import (
    free_bytes,
    replaceable,
    require_apart,
    require_room,
    require_writable,
)
from shardsmith.engine.write import Outcome, Writing, refuse, write_job
from shardsmith.sidecars.manifest import Manifest


@dataclass(frozen=True)
class Destination:
    """Where a build writes. DVC wants scratch outside its outs, and keeps a second copy of them."""

    out: Path
    scratch: Path | None = None
    copies: int = 1


@dataclass(frozen=True)
class _Sealed:
    """A whole dataset that is still hidden."""

    site: Site
    workspace: Workspace
    manifest: Manifest
    reused: int


def build_from_options(
    pipeline: Pipeline[P, C], source: StrPath | None, out: StrPath, options: Mapping[str, Any]
) -> Summary:
    """`build`, from the arguments of a pipeline's public function."""
    params, runtime = parse_options(pipeline.params, {"source": source, **options})
    return build(pipeline, params, Destination(coerce("out", out, Path)), runtime)


def build(
    pipeline: Pipeline[P, C], params: P, where: Destination, runtime: BuildRuntime
) -> Summary:
    """Run every step of a pipeline."""
    with Build(pipeline, params, where.out, runtime, where.scratch, where.copies) as run:
        return run.write(*prepare(pipeline, params, run.pool))


class Build(contextlib.ExitStack):
    """One build of a pipeline into ``out``. Entering it checks and locks the dataset folders.

    ``copies`` is how many times the finished output must fit on the disk: DVC caches it too.
    """

    def __init__(
        self,
        pipeline: Pipeline[P, Any],
        params: P,
        out: Path,
        runtime: BuildRuntime,
        scratch: Path | None = None,
        copies: int = 1,
    ) -> None:
        super().__init__()
        self.pool, self._started = Pool(runtime), time.perf_counter()
        self._name, self._params, self._runtime = pipeline.name, params, runtime
        self._out, self._copies = out, copies
        self._folders = [out / name for name in pipeline.folders(params)]
        self._sites = [Site.of(folder, scratch) for folder in self._folders]

    def __enter__(self) -> "Build":
        params, runtime, sites, pool = self._params, self._runtime, self._sites, self.pool
        with contextlib.ExitStack() as stack:
            stack.enter_context(_explaining_os_errors(self._out, params.paths()))
            for site in sites:
                require_apart(site.target, params.paths())
                replaceable(site.target)
            for site in [] if runtime.dry_run else sites:
                require_writable(site.target, site.scratch)
                stack.enter_context(claim(site))
            stack.enter_context(pool)
            tokens = [] if pool.is_local or runtime.dry_run else [site.token() for site in sites]
            pool.require_visible([*filter(Path.exists, params.paths()), *tokens])
            self.enter_context(stack.pop_all())
        return self

    def write(self, source: Source, jobs: Sequence[Job]) -> Summary:
        """Write a dataset for each job. None is published until all of them are whole."""
        params, sites, folders, pool = self._params, self._sites, self._folders, self.pool
        if source.rejected and params.on_error == "fail":
            raise refuse(source, source.rejected)
        planned = tuple(estimate(f, job, source) for f, job in zip(folders, jobs, strict=True))
        if self._runtime.dry_run:
            return Summary(planned, 0, free_bytes(sites[0].target))
        while_writing = sum(scratch_bytes(job, source.store, pool.is_local) for job in jobs)
        while_writing += sum(source.store.unpacked_bytes for job in jobs if len(job.plan.rows))
        afterwards = self._copies * sum(each.bytes for each in planned)
        require_room(self._out, [site.scratch for site in sites], max(while_writing, afterwards))
        sealed = [
            _write(self._name, params, source, job, site, pool)
            for job, site in zip(jobs, sites, strict=True)
        ]
        for job in jobs:
            source.store.require_unchanged(job.plan.rows)
        _publish(sealed)
        built = tuple(
            DatasetSummary.of(folder, each.manifest, each.reused)
            for folder, each in zip(folders, sealed, strict=True)
        )
        return Summary(built, time.perf_counter() - self._started)


def prepare(pipeline: Pipeline[P, C], params: P, pool: Pool) -> tuple[Source, list[Job]]:
    """All that can be done, and so all that can be checked, without writing."""
    source = pipeline.open(params, pool)
    if source.rejected and params.on_error == "fail":
        raise refuse(source, source.rejected)
    return source, list(pipeline.jobs(params, source, pipeline.choose(params, source), pool))


def _write(
    pipeline: str, params: BuildParams, source: Source, job: Job, site: Site, pool: Pool
) -> _Sealed:
    rows, parameters = job.plan.rows, params.recorded()
    workspace, fingerprint = workspace_for(pipeline, parameters, source.store, job, site, pool)
    store = source.store.seekable(site.unpacked, pool) if len(rows) else source.store
    may_skip = params.on_error == "skip"
    with Flusher(workspace.root) as flusher:
        writing = Writing(job, source, store, workspace, flusher, may_skip, not fingerprint)
        outcome = write_job(writing, pool)
        _require_any_kept(source, outcome)
        fingerprint = fingerprint or source.store.fingerprint(rows, pool, outcome.hashed)
        outcome = replace(outcome, hashed=b"")  # sealing a million files needs the room
        recipe = Recipe(pipeline, parameters, fingerprint)
        manifest = seal(workspace.dataset, recipe, source, job, outcome)
    return _Sealed(site, workspace, manifest, outcome.reused)


def _require_any_kept(source: Source, outcome: Outcome) -> None:
    if outcome.skipped and not len(outcome.written.kept.rows):
        first = outcome.skipped[0]
        raise DataError(
            f"{source.path}: every record was skipped, so nothing was published. "
            f"The first, {first.item}: {first.reason}"
        )


def _publish(sealed: Sequence[_Sealed]) -> None:
    for each in sealed:
        # Look again: someone may have put files there during a build of hours.
        if old := replaceable(each.site.target):
            changes = what_changed(old, each.manifest)
            log.warning("%s: replacing the dataset there (%s)", each.site.target, changes)
    for each in sealed:
        each.site.publish(each.workspace)


@contextlib.contextmanager
def _explaining_os_errors(out: Path, inputs: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        failed = Path(str(error.filename)).absolute()
        if error.filename and any(failed.is_relative_to(path.absolute()) for path in inputs):
            raise DataError(f"{error.filename}: cannot be read ({cause}). Mend it.") from error
        raise ShardsmithError(
            f"{out}: could not be written ({cause}). Any earlier dataset there is whole. "
            "Check the free space, quota and permissions, then run this again."
        ) from error
