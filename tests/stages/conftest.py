import pytest

from shardsmith.sample.generate import write_sample


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The generated sources, which a test copies before it changes them."""
    folder = tmp_path_factory.mktemp("sample")
    write_sample(folder)
    return folder
