"""The name of a job's work: equal only for runs that would write the same bytes."""

import functools
import itertools
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardsmith.core.hashing import Hasher, code_version, digest
from shardsmith.core.index import Fingerprint, Store
from shardsmith.core.parallel import Pool
from shardsmith.engine.job import Job
from shardsmith.engine.receipts import Workspace
from shardsmith.engine.site import Site


def workspace_for(
    pipeline: str, parameters: Mapping[str, Any], store: Store, job: Job, site: Site, pool: Pool
) -> tuple[Workspace, Fingerprint | None]:
    """Where a job is written, and the source's fingerprint unless that is left for afterwards.

    A source that was never hashed need not be read first: its stamp names the work instead.
    """
    key_with = functools.partial(_key, _digest_of(job, pipeline, parameters, pool.is_local))
    stamp, is_rerun = store.stamp(job.plan.rows), bool(site.workspaces())
    if is_rerun or (stamp.is_settled and not stamp.is_hashed):
        key = key_with(stamp.digest())
        if not is_rerun or site.has_workspace(key):
            return site.workspace(key), None
    fingerprint = store.fingerprint(job.plan.rows, pool)
    return site.workspace(key_with(fingerprint)), fingerprint


def _key(of_job: str, of_source: Fingerprint | str) -> str:
    return digest(ascii((of_job, of_source)).encode())


def _digest_of(job: Job, pipeline: str, parameters: Mapping[str, Any], is_local: bool) -> str:
    if not job.is_resumable:
        return os.urandom(16).hex()
    shares_files = is_local and job.sink.record_bytes is not None
    facts = (code_version(), pipeline, parameters, job.sink, job.transform, shares_files)
    hasher = Hasher()
    with np.printoptions(threshold=sys.maxsize):  # a transform may hold a table
        for fact in itertools.chain(facts, job.plan.parts):
            hasher.update(ascii(fact).encode())
    for array in (job.plan.rows, job.plan.bounds, job.plan.labels):
        if array is not None:
            hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()
