import pytest
import xxhash

from shardsmith.checks.scans import tfrecord_in_place
from shardsmith.checks.scans.tfrecord_in_place import read_usual
from tests.support.plain_tfrecord import example, labelled, write_shard
from tests.support.validation import checked


@pytest.mark.parametrize("block", [12, 64, 1000, 2**19])
def test_records_smaller_and_larger_than_a_block(tmp_path, monkeypatch, block):
    monkeypatch.setattr(tfrecord_in_place, "BLOCK_BYTES", block)
    records = [labelled("p" * size, size) for size in (0, 1, 900, 5000, 3, 20_000, 9000, 7)]
    shard = write_shard(tmp_path / "train.tfrecord", records)
    usual = read_usual(shard, wants_contents=True)
    assert usual.sizes.tolist() == [len(example(each)) + 16 for each in records]
    assert usual.labels.tolist() == [0, 1, 900, 5000, 3, 20_000, 9000, 7]
    pictures = [each["image/encoded"][0] for each in records]
    assert usual.contents.tolist() == list(map(xxhash.xxh3_64_intdigest, pictures))
    assert usual.xxh3_128 == xxhash.xxh3_128_hexdigest(shard.read_bytes())


def test_a_cut_anywhere_inside_a_record_is_not_usual(tmp_path):
    shard = write_shard(tmp_path / "train.tfrecord", [labelled("p", 1)] * 2)
    content = shard.read_bytes()
    for end in range(len(content) // 2 + 1, len(content)):
        shard.write_bytes(content[:end])
        assert read_usual(shard, wants_contents=False) is None


def test_a_late_unusual_record_leaves_the_count_right(tmp_path):
    records = [labelled("p", 1), labelled("q", 1), {"image": [b"r"], "label": [2]}]
    (result,) = checked(write_shard(tmp_path / "train.tfrecord", records)).datasets
    assert (result.findings, result.label_counts[0].counts) == ([], [2, 1])
