"""Bytes that change need a new output version, or DVC would keep the old shards."""

import pytest

from tests.released.record import DIGESTS
from tests.released.versions import PINNED, listed_versions, needs_new_version
from tests.support.files import json_of
from tests.support.repository import SECTIONS


@pytest.mark.parametrize("pipeline", SECTIONS)
def test_the_recorded_builds_are_those_of_the_listed_version(pipeline):
    command = "python -m tests.released.versions"
    assert listed_versions()[pipeline] == json_of(PINNED)[pipeline]["version"], f"Run: {command}"
    assert not needs_new_version(pipeline, json_of(DIGESTS)), (
        f"The same parameters now give other bytes. Raise the version: {command} {pipeline}"
    )


def test_one_changed_digest_needs_a_new_version():
    digests = json_of(DIGESTS)
    digests["pipelines"]["face"]["pretrain"] = "0" * 64
    assert needs_new_version("face", digests)
