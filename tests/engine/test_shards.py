"""Shards are cut where their settings say, and the manifest describes them truly."""

import json
import re

import numpy as np
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core.errors import DataError
from shardsmith.core.plan import Part
from shardsmith.formats.tfrecord.writer import TFRecordOutput
from shardsmith.formats.webdataset import WebDatasetOutput
from shardsmith.formats.writer import RecordBatch, ShardTarget
from shardsmith.pipelines.split import split
from tests.support.files import put
from tests.support.small_builds import image, write_faces, write_photos
from tests.support.trees import flat
from tests.support.written import payloads, skipped

# Around the lengths at which a tar block fills, or a varint grows.
LENGTHS = st.one_of(*(st.integers(edge - 70, edge + 2) for edge in (128, 512, 16384, 2**21)))


@pytest.mark.parametrize("output", [TFRecordOutput(), WebDatasetOutput()], ids=lambda o: o.format)
@given(
    st.lists(
        st.tuples(LENGTHS, st.sampled_from([0, 127, 128, 2**14, 2**40])), min_size=1, max_size=4
    )
)
def test_foreseen_sizes_are_those_that_are_written(output, tmp_path, records):
    lengths, labels = np.array(records).T
    images = [b"\xff\xd8\xff".ljust(length) for length in lengths]
    writer = output.open(ShardTarget(tmp_path, "shard", Part("train", "train"), len(records)))
    writer.write(RecordBatch(images, labels, *[np.arange(len(records))] * 2))
    writer.close()
    foreseen = output.record_sizes(lengths, labels).sum() + output.shard_overhead
    assert (tmp_path / "shard").stat().st_size == foreseen


@pytest.mark.parametrize("size", [None, 16])
@pytest.mark.parametrize("limit", [{"max_per_file": 7}, {"max_bytes": 12_000}])
@pytest.mark.parametrize("kind", ["tfrecord", "webdataset"])
def test_several_shards_of_a_part(kind, limit, size, tmp_path):
    photos, out = write_photos(tmp_path / "photos"), tmp_path / "out"
    split(photos, out, format=kind, size=size, workers=1, batch_bytes=2000, **limit)
    files = json.loads((out / "manifest.json").read_text())["files"]
    shards = [file for file in files if file["format"] == kind]
    assert len(shards) > 1
    assert max(file["records"] for file in shards) <= limit.get("max_per_file", 48)
    assert max(file["bytes"] for file in shards) <= limit.get("max_bytes", 10**6)
    totals = {int(total) for path in out.iterdir() for total in re.findall(r"-of-(\d+)", path.name)}
    assert totals == ({len(shards)} if kind == "tfrecord" else set())
    for file in files:
        assert file["xxh3_128"] == xxhash.xxh3_128_hexdigest((out / file["path"]).read_bytes())


@pytest.mark.parametrize("workers", [1, 2])
def test_an_image_that_grows_on_its_way_overfills_no_shard(workers, tmp_path):
    """A GIF under another name is stored as a PNG, which for noise in colour is larger."""
    for number in range(12):
        put(tmp_path / f"in/{'ab'[number % 2]}/{number}.jpg", image(number, "GIF", side=64))
    size = max(path.stat().st_size for path in tmp_path.rglob("*.jpg"))
    options = {"max_bytes": 4 * size + 400, "workers": workers, "batch_bytes": 2000}
    split(tmp_path / "in", out := tmp_path / "out", format="tfrecord", **options)
    assert max(path.stat().st_size for path in out.glob("*.tfrecord")) <= options["max_bytes"]
    assert len(list(out.glob("*.tfrecord"))) > 3
    assert len({payload for payload, _ in payloads(out)}) == 12


def test_a_record_that_no_shard_can_hold(tmp_path):
    with pytest.raises(DataError, match=r"one record needs a file of .* max_bytes is 2,000"):
        split(
            write_photos(tmp_path / "in", 1), tmp_path / "out", format="webdataset", max_bytes=2000
        )


@pytest.mark.parametrize("kind", ["recordio", "tfrecord", "webdataset"])
def test_a_padded_image_is_kept_and_a_cut_one_is_not(kind, tmp_path):
    images = {key: image(key) for key in range(1, 21)}
    images[5] += b"\0\0"
    images[9] = images[9][:700]
    write_faces(tmp_path / "faces", [0] * 20, images.get)
    split(tmp_path / "faces", out := tmp_path / "out", format=kind, on_error="skip", workers=1)
    assert list(skipped(out)) == ["train.rec, record 9"]
    del images[9]
    assert sorted(payloads(out)) == sorted((each, 0) for each in images.values())


@pytest.mark.parametrize(
    "options",
    [{"format": "folder"}, {"format": "webdataset", "max_bytes": 9216}],
    ids=lambda options: options["format"],
)
def test_a_dry_run_foresees_the_number_of_files(options, tmp_path):
    for number in range(12):
        put(tmp_path / "in" / "ab"[number % 2] / f"{number}.png", flat(number))
    (planned,) = split(tmp_path / "in", tmp_path / "out", dry_run=True, **options).datasets
    split(tmp_path / "in", tmp_path / "out", workers=1, **options)
    written = [path for path in (tmp_path / "out").rglob("*") if path.suffix in (".png", ".tar")]
    assert planned.files == len(written) > 1
