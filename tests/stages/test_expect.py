"""A variant's `expect`, with the real DVC and make."""

import shutil

import pytest

from tests.support.files import json_of
from tests.support.repository import Repository, rebuilt
from tests.support.scenes import leaky_tree

pytestmark = pytest.mark.xdist_group("dvc")

VARIANT = "split:\n  a: {source: photos, clients: 2, expect: {min_per_class: 8}}\n"
BROKEN = "min_per_class 8: 1 class has fewer training samples: b (7)."


def test_a_broken_expectation_fails_the_job_but_not_the_build(tmp_path):
    repository = Repository.new(tmp_path / "repository")
    summary = repository / "data/ci/summary.md"
    leaky_tree(repository / "photos")
    repository.set_params(VARIANT)
    repository.append(".dvc/config", f"remote = r\n['remote \"r\"']\nurl = {tmp_path}/store\n")

    assert f"data/shards/split/a: {BROKEN}" in repository.make("shards", fails=True)
    shards = repository.shards()
    assert "split/a/manifest.json" in shards
    assert "is sound, but breaks an expectation" in (repository / "data/report.html").read_text()
    assert summary.read_text().startswith("## Failed: 1 dataset, 1 error")
    assert BROKEN in summary.read_text()
    metrics = json_of(repository / "reports/split/a/metrics.json")
    assert (metrics["by_class"], metrics["broken_expectations"]) == ({"a": 8, "b": 7}, 1)

    # Whoever pushes that all the same gets the same answer from a job that has no sources.
    repository.dvc("push")
    for made in ("ci", "work", "shards"):
        shutil.rmtree(repository / "data" / made)
    assert BROKEN in repository.make("check", fails=True)
    assert BROKEN in summary.read_text()

    repository.replace("params.yaml", "min_per_class: 8", "min_per_class: 7")
    assert rebuilt(repository.make("shards")) == {"validate_split@a", "report"}
    assert repository.shards() == shards
    assert summary.read_text().startswith("## Passed")
