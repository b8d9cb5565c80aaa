"""Which shards a new version keeps, and which it builds again."""

import random

import pyarrow as pa
import pytest

from shardsmith.checks.diff import diff, pin
from shardsmith.core.runtime import parse_options
from shardsmith.engine.build import Build, prepare
from shardsmith.pipelines.split import PIPELINE, split
from tests.support.growing import (
    BASE,
    Photos,
    contents,
    require_sound,
    shard_contents,
)
from tests.support.trees import hub_table, put_table
from tests.support.written import table_of

FORMATS = ("webdataset", "tfrecord", "parquet", "huggingface", "recordio", "array", "folder")


@pytest.fixture
def photos(tmp_path):
    return Photos(tmp_path / "photos")


@pytest.mark.parametrize("size", [None, 4])
@pytest.mark.parametrize("kind", FORMATS)
def test_unchanged_shards_keep_their_bytes_whatever_was_built_before(photos, tmp_path, kind, size):
    v1, v2, fresh = tmp_path / "v1", tmp_path / "v2", tmp_path / "fresh"
    options = {**BASE, "format": kind, "size": size}
    options |= {"max_per_file": 5} if kind in FORMATS[:4] else {}
    split(photos.root, v1, **options)
    pin(v1, tmp_path / "pins.json")
    photos.put("ant/0 first.png", 200)
    photos.move(photos.name_of(30), "cat/zzz.png")

    summary = split(photos.root, v2, extend=v1, **options).datasets[0]

    before, after = shard_contents(v1), shard_contents(v2)
    is_replaced = kind in ("recordio", "array")
    assert len(set(before) - set(after)) == is_replaced
    assert len(set(after) - set(before)) == 1
    is_recorded = (size or kind == "array") and kind != "folder"
    assert summary.copied == (len(after) - 1 if is_recorded else 0)
    require_sound(v2, photos.root)
    assert (
        split(photos.root, fresh, extend=tmp_path / "pins.json", **options).datasets[0].copied == 0
    )
    assert contents(fresh) == contents(v2)
    split(photos.root, v1, extend=v1, **options)
    assert contents(v1) == contents(v2)


def test_a_shard_that_is_not_what_the_pin_says_is_built_again(photos, tmp_path):
    out, pins, options = tmp_path / "out", tmp_path / "pins.json", {**BASE, "size": 4}
    split(photos.root, out, **options)
    pin(out, pins)
    sound = shard_contents(out)
    (out / "val-000000.tar").write_bytes(bytes(len(sound[-2])))
    (out / "test-000000.tar").unlink()
    assert split(photos.root, out, extend=pins, **options).datasets[0].copied == 3
    assert shard_contents(out) == sound


@pytest.mark.parametrize("kind", ["webdataset", "tfrecord"])
def test_a_build_that_stopped_after_numbering_its_shards_resumes(photos, tmp_path, kind):
    v1, v2, whole = tmp_path / "v1", tmp_path / "v2", tmp_path / "whole"
    options = {**BASE, "format": kind, "size": 4, "max_per_file": 2}
    split(photos.root, v1, **options)
    photos.change(random.Random(0), 0, ["ant", "cat"])
    params, runtime = parse_options(
        PIPELINE.params, {"source": photos.root, "extend": v1, **options}
    )

    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Build(PIPELINE, params, v2, runtime) as build:
        build.write(*prepare(PIPELINE, params, build.pool), check=stop)
    for out in (v2, whole):
        split(photos.root, out, extend=v1, **options)
    assert contents(v2) == contents(whole)


@pytest.mark.parametrize("change", [{"size": 6}, {"channels": 1}, {"max_bytes": "20KB"}])
def test_no_shard_is_reused_under_other_settings(photos, tmp_path, change):
    v1, v2 = tmp_path / "v1", tmp_path / "v2"
    split(photos.root, v1, size=4, **BASE)
    assert not split(photos.root, v2, extend=v1, **BASE | {"size": 4} | change).datasets[0].copied
    assert not any(diff(v1, v2).counts.values())
    require_sound(v2, photos.root)


def test_a_table_whose_other_columns_changed_is_built_again(tmp_path):
    source, v1, v2 = tmp_path / "table.parquet", tmp_path / "v1", tmp_path / "v2"
    options = {"format": "parquet", "size": 4, "max_per_file": 6, "workers": 1}
    put_table(source, hub_table(note=["a"] * 24))
    split(source, v1, **options)
    put_table(source, hub_table(note=["b"] + ["a"] * 23))
    assert split(source, v2, extend=v1, **options).datasets[0].copied == 3
    assert len(set(shard_contents(v2)) - set(shard_contents(v1))) == 1


def test_columns_that_python_cannot_hold_or_that_have_no_name_are_kept(tmp_path):
    source, v1, v2 = tmp_path / "table.parquet", tmp_path / "v1", tmp_path / "v2"
    columns = {"taken": pa.array(range(24), pa.timestamp("ns")), "": pa.array(range(24))}
    options = {"format": "huggingface", "size": 4, "workers": 1}
    split(put_table(source, hub_table(**columns)), v1, **options)
    assert split(source, v2, extend=v1, **options).datasets[0].copied == 1
    assert table_of(v2).select(list(columns)) == pa.table(columns)
