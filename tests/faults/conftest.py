import functools

import pytest

from tests.support.launcher import run
from tests.support.small_builds import command, write_sources


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


@pytest.fixture(scope="session")
def unbroken(sources, tmp_path_factory):
    """The folder that holds "out", as one process writes it with nothing going wrong."""

    @functools.cache
    def folder_of(name, *flags):
        folder = tmp_path_factory.mktemp("unbroken")
        result = run(command(name, folder / "out", "--workers", 1, *flags), cwd=sources)
        assert result.status == 0, result.stderr
        return folder

    return folder_of
