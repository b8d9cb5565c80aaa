"""A shard that one task wrote is hashed as it is written, and not read again."""

import json

import pytest
import xxhash

from shardsmith.engine import shard, tasks
from shardsmith.pipelines.split import split
from tests.support.small_builds import write_photos


@pytest.mark.parametrize("batch_bytes", [2_000, 2**22])
@pytest.mark.parametrize("limit", [{"max_per_file": 7}, {"max_bytes": 25_000}])
@pytest.mark.parametrize("kind", ["tfrecord", "webdataset"])
def test_several_files_of_a_part(kind, limit, batch_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "BATCH_BYTES", batch_bytes)
    monkeypatch.setattr(shard, "file_digest", lambda path: pytest.fail(f"{path} was read again"))
    split(
        write_photos(tmp_path / "photos"), out := tmp_path / "out", format=kind, workers=1, **limit
    )
    files = json.loads((out / "manifest.json").read_text())["files"]
    assert sum(file["format"] == kind for file in files) > 1
    for file in files:
        assert file["xxh3_128"] == xxhash.xxh3_128_hexdigest((out / file["path"]).read_bytes())
