import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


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


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keep the tests away from the user's cache, cluster and worker count."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHARDSMITH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SHARDSMITH_SCHEDULER", raising=False)
        patch.delenv("SHARDSMITH_WORKERS", raising=False)
        yield
