"""Run any pipeline. The engine alone owns workers, resume, skips, manifests and publishing."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shardsmith.core.coerce import StrPath, coerce
from shardsmith.core.errors import DataError, ShardsmithError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.core.runtime import BuildRuntime, parse_options
from shardsmith.engine.checkpoints import work_key
from shardsmith.engine.execute import bad_items_error, execute
from shardsmith.engine.finalize import finalize
from shardsmith.engine.job import C, Job, P, Pipeline
from shardsmith.engine.staging import Staging, Workspace
from shardsmith.engine.summary import DatasetSummary, Summary, what_changed
from shardsmith.engine.target import (
    free_bytes,
    replaceable,
    require_apart,
    require_room,
    require_writable,
)
from shardsmith.sidecars.manifest import Manifest


class _Staged(NamedTuple):
    """A whole dataset that is still hidden."""

    staging: Staging
    workspace: Workspace
    manifest: Manifest
    reused: int
    copied: int


def build(
    pipeline: Pipeline[P, C], source: StrPath | None, out: StrPath, options: Mapping[str, Any]
) -> Summary:
    """Run every step of a pipeline, from the arguments of its public function."""
    params, runtime = parse_options(pipeline.params, {"source": source, **options})
    folder = coerce("out", out, Path)
    with Build(pipeline, params, folder, runtime) as run:
        opened, jobs = prepare(pipeline, params, run.pool)
        pipeline.check_out(params, folder, opened, jobs, run.pool)
        return run.write(opened, jobs)


def prepare(pipeline: Pipeline[P, C], params: P, pool: Pool) -> tuple[Source, list[Job]]:
    """Index, choose and plan: all that can be done, and so checked, without writing."""
    source = pipeline.open(params, pool)
    if source.rejected and params.on_error == "fail":
        raise bad_items_error(source, source.rejected)
    return source, list(pipeline.jobs(params, source, pipeline.choose(params, source), pool))


class Build(contextlib.ExitStack):
    """One build of a pipeline into ``out``. Entering it checks and locks the dataset folders.

    ``staging_parent`` holds the staging directories, which otherwise lie beside those folders.
    ``copies`` is how many times the finished output must fit on the disk: DVC caches it too.
    """

    def __init__(
        self,
        pipeline: Pipeline[P, Any],
        params: P,
        out: Path,
        runtime: BuildRuntime,
        staging_parent: Path | None = None,
        copies: int = 1,
    ) -> None:
        super().__init__()
        self.pool, self._started = Pool(runtime), time.perf_counter()
        self._name, self._params, self._runtime = pipeline.name, params, runtime
        self._out, self._copies = out, copies
        self._folders = [out / name for name in pipeline.folders(params)]
        self._stagings = [Staging(folder, staging_parent) for folder in self._folders]

    def __enter__(self) -> "Build":
        inputs, earlier, pool = self._params.paths(), self._params.earlier, self.pool
        to_write = [] if self._runtime.dry_run else self._stagings
        with contextlib.ExitStack() as stack:
            stack.enter_context(_explaining_os_errors(self._out, inputs))
            for staging in self._stagings:
                is_extended = earlier and os.path.realpath(earlier) == str(staging.target.resolve())
                require_apart(
                    staging.target, [n for n in inputs if n is not earlier or not is_extended]
                )
                replaceable(staging.target)
            for staging in to_write:
                require_writable(staging.target, staging.folder)
                stack.enter_context(staging.locked())
            stack.enter_context(pool)
            tokens = [] if pool.is_local else [staging.token() for staging in to_write]
            pool.require_visible([*filter(Path.exists, inputs), *tokens])
            self.enter_context(stack.pop_all())
        return self

    def write(
        self,
        source: Source,
        jobs: Sequence[Job],
        check: Callable[[Sequence[Path]], object] | None = None,
    ) -> Summary:
        """Write a dataset for each job. None is published until all of them are whole.

        ``check`` is given the finished, still hidden folders. If it raises, the old datasets stay.
        """
        folders, stagings = self._folders, self._stagings
        if source.rejected and self._params.on_error == "fail":
            raise bad_items_error(source, source.rejected)
        planned = tuple(
            DatasetSummary.planned(*each, source) for each in zip(folders, jobs, strict=True)
        )
        if self._runtime.dry_run:
            return Summary(planned, 0, free_bytes(stagings[0].target), source.ignored)
        size = sum(each.bytes for each in planned)
        unpacked = sum(source.store.unpacked_bytes for job in jobs if len(job.plan.rows))
        needed = max(size + unpacked, self._copies * size)
        require_room(self._out, [staging.folder for staging in stagings], needed)
        staged = [self._stage(source, *each) for each in zip(jobs, stagings, strict=True)]
        for job in jobs:
            source.store.require_unchanged(job.plan.rows)
        if check:
            check([each.workspace.dataset for each in staged])
        for folder, job, each in zip(folders, jobs, staged, strict=True):
            # Look again: someone may have put files there during a build of hours.
            old = replaceable(each.staging.target)
            if old and list(old.files) != each.manifest.files:
                _, params = job.recorded_as or (self._name, self._params)
                changes = what_changed(old, each.manifest, type(params))
                log.warning("%s: replacing the dataset there (%s)", folder, changes)
                if self._name in ("split", "segmentation"):
                    from shardsmith.engine.pins import warn_of_leaks  # imports every format

                    warn_of_leaks(folder, old, source, job.placed, self.pool)
        for each in staged:
            each.staging.publish(each.workspace)
        built = tuple(
            DatasetSummary.of(folder, each.manifest, each.reused, each.copied)
            for folder, each in zip(folders, staged, strict=True)
        )
        return Summary(built, time.perf_counter() - self._started, ignored=source.ignored)

    def _stage(self, source: Source, job: Job, staging: Staging) -> _Staged:
        name, params = job.recorded_as or (self._name, self._params)
        rows, parameters, pool = job.plan.rows, params.recorded(), self.pool
        fingerprint = source.store.fingerprint(rows, pool)
        workspace = staging.workspace(work_key(name, parameters, fingerprint, job))
        store = source.store.seekable(staging.unpacked, pool) if len(rows) else source.store
        outcome = execute(
            job,
            dataclasses.replace(source, store=store),
            workspace,
            pool,
            may_skip=self._params.on_error == "skip",
            batch_bytes=self._runtime.batch_bytes,
            earlier=[*filter(None, [params.earlier]), staging.target],
        )
        draft = Manifest(
            pipeline=name,
            parameters=parameters,
            source=fingerprint,
            format=job.output.format,
            encoding=job.output.encoding(),
            files=outcome.written.files,
            label_counts=[],
            skipped=[*source.rejected, *outcome.skipped],
            dropped=job.dropped,
        )
        manifest = finalize(workspace.dataset, draft, job, source, outcome.written)
        return _Staged(staging, workspace, manifest, outcome.reused, outcome.copied)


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
