"""A variant's `expect`, with the real DVC and make."""

import shutil

import pytest
import yaml

from tests.support.files import json_of
from tests.support.repository import Repository, rebuilt
from tests.support.scenes import leaky_tree

pytestmark = pytest.mark.xdist_group("dvc")

VARIANT = "split:\n  a: {source: photos, clients: 2, expect: {min_per_class: 8}}\n"
BROKEN = "min_per_class 8: 1 class has fewer training samples: b (7)."


def job_summary(repository):
    """What the workflow's own step gives GitHub to show."""
    workflow = yaml.safe_load((repository / ".github/workflows/data.yml").read_text())
    steps = (step.get("run", "") for step in workflow["jobs"]["validate"]["steps"])
    (script,) = (each for each in steps if "GITHUB_STEP_SUMMARY" in each)
    return repository.run("bash", "-e", "-c", script, GITHUB_STEP_SUMMARY="/dev/stdout")


def test_a_broken_expectation_fails_the_job_but_not_the_build(tmp_path, warm_venv):
    repository = Repository.new(tmp_path / "repository", warm_venv)
    leaky_tree(repository / "photos")
    repository.set_params(VARIANT)
    repository.append(".dvc/config", f"remote = r\n['remote \"r\"']\nurl = {tmp_path}/store\n")

    assert f"data/shards/split/a: {BROKEN}" in repository.make("shards", fails=True)
    shards = repository.shards()
    assert "split/a/manifest.json" in shards
    assert "is sound, but breaks an expectation" in (repository / "data/report.html").read_text()
    assert job_summary(repository).startswith("## Failed: 1 dataset, 1 error")
    assert BROKEN in job_summary(repository)
    metrics = json_of(repository / "reports/split/a/metrics.json")
    assert (metrics["by_class"], metrics["broken_expectations"]) == ({"a": 8, "b": 7}, 1)

    # Whoever pushes that all the same gets the same answer from a job that has no sources.
    repository.dvc("push")
    for made in ("ci", "work", "shards"):
        shutil.rmtree(repository / "data" / made)
    assert job_summary(repository).startswith("## Failed before validation")
    assert BROKEN in repository.make("check", fails=True)
    assert BROKEN in job_summary(repository)

    repository.replace("params.yaml", "min_per_class: 8", "min_per_class: 7")
    assert rebuilt(repository.make("shards")) == {"validate_split@a", "report"}
    assert repository.shards() == shards
    assert job_summary(repository).startswith("## Passed")

    # Damage that only the recheck finds must not hide behind that verdict.
    (repository / "data/shards/split/a/classes.json").unlink()
    repository.make("validate", fails=True)
    assert "classes.json: is missing" in job_summary(repository)
