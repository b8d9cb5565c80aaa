import fcntl
import gc
import os
from pathlib import Path

# As in the commands. Its threads would spin beside the other tests, and count toward a memory cap.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from shardsmith.sample.generate import write_sample

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every module and test again


@pytest.fixture(scope="session")
def real_data():
    """The folder of files made elsewhere. Without it a test skips, unless the folder was named."""
    named = os.environ.get("SHARDSMITH_TEST_DATA")
    folder = Path(named) if named else Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        if named:
            pytest.fail(f"SHARDSMITH_TEST_DATA is {named}, which is not a folder")
        pytest.skip("no real test data here: set SHARDSMITH_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The generated sources, made once for all workers. A test copies what it changes."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    folder = shared / "the sample"
    with (shared / "sample.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            write_sample(draft := tmp_path_factory.mktemp("draft") / "not yet there")
            draft.rename(folder)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keep the tests away from the user's cache, cluster and worker count."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHARDSMITH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SHARDSMITH_SCHEDULER", raising=False)
        patch.delenv("SHARDSMITH_WORKERS", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """Only a power cut could tell, and it is a third of a tiny build. Other processes do sync."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # which also refuses a bad descriptor
        yield
