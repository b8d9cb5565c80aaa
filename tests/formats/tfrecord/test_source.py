import dataclasses
import gzip
import re
import zlib

import pytest
import xxhash

from shardsmith.core.errors import DataError
from shardsmith.formats.tfrecord.format import open_tfrecords
from shardsmith.storage.containers import Container
from tests.support.opened import IMPOSTORS, add_litter, labelled_payloads, opened
from tests.support.plain_tfrecord import example, framed, labelled, write_shard
from tests.support.validation import checked

EXAMPLES = [labelled(f"image {n}", n % 3) for n in range(9)]
EXPECTED = [(each["image/class/label"][0], each["image/encoded"][0]) for each in EXAMPLES]
SIZE = len(framed(example(EXAMPLES[0])))
NAMES = ("train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001")


def write(folder, names=NAMES, examples=EXAMPLES, packed=True):
    return [
        write_shard(folder / name, examples[3 * n :][:3], packed) for n, name in enumerate(names)
    ]


def source_of(path):
    return opened(open_tfrecords, path)


def assert_whole(path):
    source = source_of(path)
    assert (source.splits, source.rejected) == ({"train": range(6), "val": range(6, 9)}, [])
    assert labelled_payloads(source, path / ".unpacked") == EXPECTED


def faults_of(path):
    return [f"{each.item}: {each.reason}" for each in source_of(path).rejected]


@pytest.mark.parametrize(
    "names",
    [
        NAMES,
        ("train-1-of-2", "train-2-of-2", "val-1-of-1"),
        ("train/a", "train/b", "valid/c"),
        ("wrapper/Train/0.tfrecord", "wrapper/Train/1.tfrecord", "wrapper/val/0.tfrecord"),
        [f"imagenet2012-{name.replace('-', '.tfrecord-', 1)}" for name in NAMES],
    ],
)
def test_names_with_indexes_and_litter_among_them(names, tmp_path):
    for shard in write(tmp_path, names):
        shard.with_name(f"{shard.name}.idx").write_text("0 72\n")
    add_litter(shard.parent)
    assert_whole(tmp_path)


def in_two_members(content):
    return gzip.compress(content[:50]) + gzip.compress(content[50:])


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress, in_two_members])
@pytest.mark.parametrize("names", [NAMES, ("train/a.bin", "train/b.bin", "val/c.bin")])
def test_compressed_under_any_name(names, compress, tmp_path):
    for shard in write(tmp_path, names):
        shard.write_bytes(compress(shard.read_bytes()))
    assert_whole(tmp_path)


def test_tfds_keys_and_unpacked_integers(tmp_path):
    examples = [{"label": [label], "image": [image]} for label, image in EXPECTED]
    write(tmp_path, examples=examples, packed=False)
    assert_whole(tmp_path)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("train-0-of-3", "train-2-of-3"), "lacks 1 of 3 shards: train-1-of-3"),
        (("train-0-of-1", "val-1-of-2"), "lacks 1 of 2 shards: val-0-of-2"),
        (("train-0-of-1", "train-0-of-2"), r"mixes train-\*-of-1 with train-\*-of-2"),
        (("train-0-of-2", "train-1-of-2", "train-2-of-2"), "has 3 shards in a series of 2"),
        (("train-0-of-1", "train-0-of-1.gz"), "one shard twice"),
        (("train-0-of-1", "train/train-0-of-1"), "one shard twice"),
        (("train-0-of-1", "extra.tfrecord"), "extra.tfrecord do not say which split"),
        (("train/a", "val/b", "validation/c"), "val, validation for one split"),
        (("validation-0-of-1",), "none for training"),
    ],
)
def test_shards_that_are_not_one_whole_set(names, message, tmp_path):
    write(tmp_path, names)
    with pytest.raises(DataError, match=message):
        source_of(tmp_path)


def test_a_flip_or_a_cut_anywhere_names_shard_record_and_offset(tmp_path):
    (shard,) = write(tmp_path, ["train-0-of-1"])
    content = shard.read_bytes()
    for place in range(SIZE + 1, 2 * SIZE, 2):
        flipped = content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]
        for damaged, cause in ((flipped, "fails .*CRC"), (content[:place], "is cut short")):
            shard.write_bytes(damaged)
            (fault,) = faults_of(tmp_path)
            assert re.match(f"train-0-of-1, record 1 at offset {SIZE}: {cause}", fault)


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_what_precedes_the_cut_in_a_stream_can_be_read(compress, tmp_path):
    (shard,) = write(tmp_path, ["train-0-of-1"])
    shard.write_bytes(compress(shard.read_bytes(), 0)[:-20])
    (fault,) = faults_of(tmp_path)
    assert fault.startswith(f"train-0-of-1, record 2 at offset {2 * SIZE}: is cut short")
    assert labelled_payloads(source_of(tmp_path), tmp_path / ".unpacked") == EXPECTED[:2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (example({"image": [b"x"], "y": [1]}), "no feature image/class/label or label.* image, y"),
        (example({"jpg": [b"x"], "label": [1]}), "no feature image/encoded or image.* jpg, label"),
        (example({"image": [b"x"], "label": [1, 2]}), "2 values in the int64_list label"),
        (example({"image": [b"x"], "label": [1.0]}), "in the float_list label"),
        (b"\xff\xff", "is not a tf.train.Example"),
    ],
)
def test_a_record_that_is_no_labelled_image(data, cause, tmp_path):
    (tmp_path / "train").write_bytes(framed(example(EXAMPLES[0])) + framed(data))
    (fault,) = faults_of(tmp_path)
    assert re.match(f"train, record 1 at offset {SIZE}: .*{cause}", fault)


@pytest.mark.parametrize("kind", IMPOSTORS)
def test_impostors(kind, tmp_path):
    write(tmp_path)[1].write_bytes(IMPOSTORS[kind])
    (fault,) = faults_of(tmp_path)
    assert re.match(f"{NAMES[1]}: is (an? )?{kind}", fault)


def test_an_archive(tmp_path):
    (tmp_path / "imagenet.tar").write_bytes(bytes(1024))
    for path in (tmp_path, tmp_path / "imagenet.tar"):
        with pytest.raises(DataError, match="Unpack"):
            source_of(path)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("cut", [0, 9])
def test_records_of_any_size_and_the_digest_of_a_whole_or_cut_file(tmp_path, compress, cut):
    sizes = [0, 1, 900, 300_000, 3, 2_000_000, 7]
    shard = write_shard(tmp_path / "train.tfrecord", [labelled("p" * n, n) for n in sizes])
    shard.write_bytes(compress(shard.read_bytes()[: -cut or None]))
    source = source_of(shard)
    due = [(n, b"\xff\xd8\xff" + b"p" * n) for n in sizes[: -1 if cut else None]]
    assert labelled_payloads(source, tmp_path / ".unpacked") == due
    assert source.store.files[0].xxh3_128 == xxhash.xxh3_128_hexdigest(shard.read_bytes())


def test_records_keep_their_order_labels_and_names(tmp_path):
    labels = [3, -1, 2**63 - 1, 3, -(2**63), 0, *range(10, 20)]
    records = [labelled(f"{n}", x, text=f"name {n}", synset=f"n{n}") for n, x in enumerate(labels)]
    records[5]["image/class/text"].append(b"another")
    shard = write_shard(tmp_path / "train.tfrecord", records)
    source = opened(open_tfrecords, shard)
    due = [(label, b"\xff\xd8\xff%d" % n) for n, label in enumerate(labels)]
    assert labelled_payloads(source, tmp_path) == due
    names = {label: (each.name, each.synset) for label, each in source.classes.items()}
    assert names == {x: (f"name {labels.index(x)}", f"n{labels.index(x)}") for x in labels}


def test_records_may_differ_in_their_keys(tmp_path):
    records = [labelled("p", 1), labelled("q", 1), {"image": [b"r"], "label": [2], "é": [0]}]
    (result,) = checked(write_shard(tmp_path / "train.tfrecord", records)).datasets
    assert (result.findings, result.label_counts[0].counts) == ([], [2, 1])


@pytest.mark.parametrize("place", [0, 9, 30, -1])
def test_both_crcs_are_checked_again_when_many_records_are_fetched(tmp_path, place):
    shard = write_shard(tmp_path / "train.tfrecord", [labelled("p", n) for n in range(20)])
    store = opened(open_tfrecords, shard).store
    content = bytearray(shard.read_bytes())
    content[11 * len(content) // 20 + place] ^= 1
    shard.write_bytes(content)
    # As bit rot would leave it: the file's times give nothing away.
    store = dataclasses.replace(store, files=(Container.at(shard, shard.name),))
    with pytest.raises(DataError, match=f"record {10 if place < 0 else 11}: fails"):
        store.read()
