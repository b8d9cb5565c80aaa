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


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_only_the_cpus_that_this_process_may_use_count():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert usable_cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed)
