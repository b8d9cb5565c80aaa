"""A pinned variant grows, under the real DVC and with a remote in a folder."""

import pytest

from shardsmith.checks.diff import diff
from tests.support.files import put
from tests.support.image_bytes import noise, saved
from tests.support.repository import Repository, rebuilt

pytestmark = pytest.mark.xdist_group("dvc")

FORMATS = ("webdataset", "tfrecord", "parquet")
PARAMS = "split:\n" + "".join(
    f"  {name}: {{source: data/raw/photos, clients: 2, val: 0.1, format: {name}}}\n"
    for name in FORMATS
)


def add_photos(repository, numbers):
    for n in numbers:  # the later ones sort first, and so shift every row
        put(repository / f"data/raw/photos/{n % 3}/{999 - n}.png", saved(noise(64, 64, seed=n)))


def bytes_below(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_two_percent_more_images_push_under_a_tenth(tmp_path, warm_venv):
    repository, store = Repository.new(tmp_path / "repository", warm_venv), tmp_path / "store"
    repository.append(".dvc/config", f"remote = store\n['remote \"store\"']\nurl = {store}\n")
    repository.set_params(PARAMS)
    add_photos(repository, range(150))
    assert "no variant names a pin file" in repository.make("pin", fails=True)
    repository.make("shards")
    repository.dvc("push")
    pushed = bytes_below(store)

    for name in FORMATS:
        repository.replace("params.yaml", f": {name}}}", f": {name}, extend: pins/{name}.json}}")
    repository.make("pin")
    add_photos(repository, range(150, 153))
    assert {f"write_shards@{name}" for name in FORMATS} <= rebuilt(repository.make("shards"))
    repository.dvc("push")

    # All that was pushed, stages' small files too, against the shards of the three together.
    share = (bytes_below(store) - pushed) / bytes_below(repository / "data/shards")
    assert 0.02 < share < 0.1
    for name in FORMATS:
        found = diff(repository / f"pins/{name}.json", repository / f"data/shards/split/{name}")
        assert {kind: count for kind, count in found.counts.items() if count} == {"added": 3}
        assert found.same_shards == 3
        assert f"pins/{name}.json" in (repository / "inputs/dvc.yaml").read_text()
