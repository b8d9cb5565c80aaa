import gzip

import pytest
import xxhash

from shardsmith.core.errors import DataError
from shardsmith.formats.tfrecord import runs
from shardsmith.formats.tfrecord.runs import Keys, located_records, runs_of
from shardsmith.formats.tfrecord.source import open_tfrecords
from shardsmith.storage import streams
from tests.support.opened import labelled_payloads, opened
from tests.support.plain_tfrecord import example, framed, labelled, write_shard
from tests.support.validation import checked

SIZES = [0, 1, 900, 5000, 3, 20_000, 9000, 7]


@pytest.fixture(params=[(12, 4096), (64, 1), (1000, 2), (2**19, 3), (2**19, 4096)], ids=str)
def _any_window(request, monkeypatch):
    monkeypatch.setattr(streams, "_HELD_BYTES", request.param[0])
    monkeypatch.setattr(runs, "_RECORDS_AT_MOST", request.param[1])
    monkeypatch.setattr(runs, "_GLANCED_FROM", 1)


@pytest.mark.usefixtures("_any_window")
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_records_smaller_and_larger_than_the_window(tmp_path, compression):
    records = [labelled("p" * size, size) for size in SIZES]
    shard = write_shard(tmp_path / "train.tfrecord", records)
    if compression == "gzip":
        shard.write_bytes(gzip.compress(shard.read_bytes()))
    labels, contents, data = [], [], []
    with streams.open_window(shard, compression) as window:
        for run in runs_of(window, Keys(), wants_contents=True):
            assert run.is_usual.all()
            labels += run.labels.tolist()
            contents += run.contents.tolist()
            data += [run.located(row)[::2] for row in range(len(run))]
        assert window.xxh3_128() == xxhash.xxh3_128_hexdigest(shard.read_bytes())
    assert labels == SIZES
    assert contents == [xxhash.xxh3_64_intdigest(each["image/encoded"][0]) for each in records]
    assert data == list(enumerate(map(example, records)))


@pytest.mark.usefixtures("_any_window")
def test_a_cut_anywhere_inside_a_record_is_placed_and_the_file_still_hashed(tmp_path):
    record, shard = framed(example(labelled("p", 1))), tmp_path / "train.tfrecord"
    for end in range(1, len(record)):
        shard.write_bytes(record + record[:end])
        with streams.open_window(shard, "none") as window:
            sound, cut = located_records(window)
            assert window.xxh3_128() == xxhash.xxh3_128_hexdigest(shard.read_bytes())
        assert (sound.fault, cut.place) == (None, f"record 1 at offset {len(record)}")
        assert "cut short" in cut.fault


@pytest.mark.usefixtures("_any_window")
def test_usual_and_unusual_records_keep_their_order_labels_and_names(tmp_path):
    labels = [3, -1, 2**63 - 1, 3, -(2**63), 0, *range(10, 20)]
    records = [labelled(f"{n}", x, text=f"name {n}", synset=f"n{n}") for n, x in enumerate(labels)]
    records[5]["image/class/text"].append(b"another")
    shard = write_shard(tmp_path / "train.tfrecord", records)
    source = opened(open_tfrecords, shard, Keys())
    due = [(label, b"\xff\xd8\xff%d" % n) for n, label in enumerate(labels)]
    assert labelled_payloads(source, tmp_path) == due
    names = {label: (each.name, each.synset) for label, each in source.classes.items()}
    assert names == {x: (f"name {labels.index(x)}", f"n{labels.index(x)}") for x in labels}


def test_a_late_unusual_record_leaves_the_count_right(tmp_path):
    records = [labelled("p", 1), labelled("q", 1), {"image": [b"r"], "label": [2], "é": [0]}]
    (result,) = checked(write_shard(tmp_path / "train.tfrecord", records)).datasets
    assert (result.findings, result.label_counts[0].counts) == ([], [2, 1])


@pytest.mark.parametrize("place", [0, 9, 30, -1])
def test_both_crcs_are_checked_again_when_many_records_are_fetched(tmp_path, monkeypatch, place):
    shard = write_shard(tmp_path / "train.tfrecord", [labelled("p", n) for n in range(20)])
    store = opened(open_tfrecords, shard, Keys()).store
    content = bytearray(shard.read_bytes())
    content[11 * len(content) // 20 + place] ^= 1
    shard.write_bytes(content)
    monkeypatch.setattr("shardsmith.storage.packed.require_signature", lambda *_: None)  # bit rot
    with pytest.raises(DataError, match=f"record {10 if place < 0 else 11}: fails"):
        store.read()
