import pytest

from shardsmith.pipelines.split import split


@pytest.fixture
def run(tmp_path):
    """Splits tmp_path/in, or what is named below it."""

    def run(source="", out="out", workers=1, **options):
        options = {"shuffle": False, **options}  # so that tests can see the order
        split(tmp_path / "in" / source, tmp_path / out, workers=workers, **options)
        return tmp_path / out

    return run


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in"
