"""The name of a job's work: equal only for runs that would write the same bytes."""

import os
import sys
from collections.abc import Iterator

import numpy as np
import xxhash

from shardsmith.build.engine.job import Job
from shardsmith.build.engine.seal import Recipe
from shardsmith.core.hashing import code_version


def resume_key(recipe: Recipe, job: Job, is_local: bool) -> str:
    if not job.is_resumable:
        return os.urandom(16).hex()
    hasher = xxhash.xxh3_128()
    with np.printoptions(threshold=sys.maxsize):  # a transform may hold a table
        for fact in _facts(recipe, job, is_local):
            hasher.update(ascii(fact).encode())
    for array in (job.plan.rows, job.plan.bounds, job.plan.labels):
        if array is not None:
            hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


def _facts(recipe: Recipe, job: Job, is_local: bool) -> Iterator[object]:
    shares_files = is_local and job.sink.record_bytes is not None
    yield code_version(), recipe, job.sink, job.transform, shares_files
    yield from job.plan.parts
