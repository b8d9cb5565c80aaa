"""The params.yaml of release 0.1.0, on the real DVC, with each stage in a new interpreter."""

import subprocess

import pytest

from tests.released.release import COMMIT
from tests.support.repository import ROOT, SECTIONS, Repository, ran

# xdist starts the groups first. Left to the end, this test would keep one worker busy alone.
pytestmark = pytest.mark.xdist_group("dvc")


def test_it_builds_unchanged_and_a_second_run_does_nothing(tmp_path):
    shown = subprocess.run(["git", "show", f"{COMMIT}:params.yaml"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("this copy lacks the history with the release")
    repository = Repository.new(tmp_path / "repository")
    (repository / "params.yaml").write_bytes(shown.stdout)

    output = repository.make("shards")
    assert "sample" in ran(output)
    assert "warning:" not in output
    built = {path.name for path in (repository / "data/shards").iterdir()}
    assert built == set(SECTIONS) - {"sweep"}
    repository.commit()

    assert ran(repository.dvc("repro")) == set()
    repository.dvc("status", "--quiet")
    repository.make("committed")
