import os

import pytest

from shardsmith.core.errors import UsageError
from shardsmith.core.runtime import Runtime, usable_cpus


def test_the_environment_gives_defaults_only(monkeypatch):
    monkeypatch.setenv("SHARDSMITH_WORKERS", "3")
    monkeypatch.setenv("SHARDSMITH_SCHEDULER", "tcp://127.0.0.1:8786")
    assert Runtime.parse({}) == Runtime(workers=3, scheduler="tcp://127.0.0.1:8786")
    assert Runtime.parse({"workers": 5}).workers == 5


@pytest.mark.parametrize("value", ["0", "many"])
def test_a_wrong_variable_is_named(value, monkeypatch):
    monkeypatch.setenv("SHARDSMITH_WORKERS", value)
    with pytest.raises(UsageError, match=r"^SHARDSMITH_WORKERS: "):
        Runtime.parse({})


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_cpus_follow_affinity_and_quota(files, cpus, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == cpus
