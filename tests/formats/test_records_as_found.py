"""Shards as other tools write them: `split`, `inspect`, `validate` and the readers agree."""

import json
import shutil

import numpy as np
import pytest

from shardsmith.checks.inspect import inspect
from shardsmith.core.errors import DataError
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from shardsmith.readers import open_dataset
from tests.support.files import json_of, put, tar_of
from tests.support.plain_recordio import write_rec
from tests.support.plain_tfrecord import write_shard
from tests.support.trees import flat, hub_table, put_table
from tests.support.validation import checked


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def built(source, name="out", **options):
    """The grey and the label of each sample, by split."""
    out = source.with_name(name)
    split(source, out, format="array", workers=1, quiet=True, **options)
    (result,) = checked(out, source=source).datasets
    assert result.errors == []
    return {
        each: [(int(image.max()), label) for image, label in open_dataset(out, each)]
        for each in result.records
    }


def rec(folder, stem, greys, label=lambda grey: grey % 2):
    write_rec(folder / "new", [(grey, label(grey), flat(grey)) for grey in greys])
    for suffix in (".rec", ".idx"):
        (folder / "new" / f"train{suffix}").rename(folder / f"{stem}{suffix}")
    (folder / "new").rmdir()


def tar(path, greys, label=lambda grey: ("cls", b"%d" % (grey % 2)), before=()):
    samples = (((f"{n}.png", flat(n)), (f"{n}.{label(n)[0]}", label(n)[1])) for n in greys)
    put(path, tar_of([*before, *(member for sample in samples for member in sample)]))


def tfds(source, name, greys, label=lambda grey: {"label": [grey % 2]}):
    examples = [{"image": [flat(grey)], **label(grey)} for grey in greys]
    write_shard(source / f"cars-{name}.tfrecord-00000-of-00001", examples)


def pairs(*greys):
    return [(grey, grey % 2) for grey in greys]


@pytest.mark.parametrize("prefix", ["", "cifar10_"])
def test_a_rec_for_val_or_test_is_that_split(source, prefix):
    for stem, greys in (("train", [0, 1]), ("val", [2, 3]), ("test", [5])):
        rec(source, prefix + stem, greys)
    assert built(source) == {"train": pairs(0, 1), "val": pairs(2, 3), "test": pairs(5)}
    assert inspect(source)[0].records == {"train": 2, "val": 2, "test": 1}
    assert built(source, "then", source_rules="v1") == {"train": pairs(0, 1)}


@pytest.mark.parametrize(
    ("train", "other", "split_name"),
    [
        ("trainset-0.tar", "testset-0.tar", "test"),
        ("train-0.tar", "dev-0.tar", "val"),
        ("train/0.tar", "dev/0.tar", "val"),
        ("training_set/0.tar", "test_set/0.tar", "test"),
        ("train.tfrecord", "eval.tfrecord", "val"),
        ("train.rec", "dev.rec", "val"),
        ("TrainData.rec", "TestData.rec", "test"),
    ],
)
def test_shards_have_the_split_words_of_folders(source, train, other, split_name):
    for name, greys in ((train, [0, 1]), (other, [2, 3])):
        if name.endswith(".tar"):
            tar(source / name, greys)
        elif name.endswith(".rec"):
            rec(source, name.removesuffix(".rec"), greys)
        else:
            write_shard(source / name, [{"image": [flat(n)], "label": [n % 2]} for n in greys])
    assert built(source) == {"train": pairs(0, 1), split_name: pairs(2, 3)}
    assert inspect(source)[0].records == {"train": 2, split_name: 2}
    assert [len(open_dataset(source, each)) for each in ("train", split_name)] == [2, 2]


def test_a_gap_among_numbered_tfrecords_is_refused(source):
    for n in (2, 0):
        write_shard(source / f"train-{n}.tfrecord", [{"image": [flat(n)], "label": [0]}])
        if n:  # one alone is no series
            assert built(source) == {"train": pairs(2)}
    with pytest.raises(DataError, match=r"lacks train-1\.tfrecord"):
        built(source)
    assert not checked(source).ok
    assert built(source, source_rules="v1") == {"train": pairs(0, 2)}


def test_a_split_word_alone_is_chance_and_v1_knows_none(source):
    tar(source / "dev-boards-0.tar", [0, 1])
    assert built(source) == {"train": pairs(0, 1)}
    tar(source / "trainset-0.tar", [2, 3])
    assert built(source, "then", source_rules="v1") == {"train": pairs(0, 1, 2, 3)}


@pytest.mark.parametrize("folder", ["other", "train/more"])
def test_a_folder_of_shards_that_is_not_read_is_named(source, folder, caplog):
    tar(source / "train/0.tar", [0, 1])
    tar(source / folder / "1.tar", [2])
    assert built(source) == {"train": pairs(0, 1)}
    assert f"the shards in {folder}/ are not read" in caplog.text


def test_a_rec_without_labels_or_of_no_split_is_left_out_by_name(source, caplog):
    rec(source, "train", [0, 1])
    rec(source, "test", [2], lambda _: -1)
    rec(source, "lfw", [3])
    assert built(source) == {"train": pairs(0, 1)}
    assert "lfw.rec is of no split" in caplog.text
    (result,) = checked(source).datasets
    assert (result.ok, result.records) == (True, {"train": 2})
    assert "test split has no labels" in caplog.text


@pytest.mark.parametrize("file_order", [[4, 1, 5, 0, 3, 2], [0, 1, 2, 3, 4, 5]])
def test_a_plain_rec_has_the_order_of_its_index_and_old_partitions_still_apply(source, file_order):
    rec(source, "train", file_order, lambda grey: grey // 3)
    lines = {int(line.split()[0]): line for line in (source / "train.idx").read_text().splitlines()}
    put(source / "train.idx", "".join(f"{lines[key]}\n" for key in (4, 1, 5, 0, 3, 2)))
    assert built(source)["train"] == [(n, n // 3) for n in (4, 1, 5, 0, 3, 2)]
    built(source, "then", clients=2, source_rules="v1")
    old = source.with_name("then") / "partition.json"
    built(source, "now", from_partition=old)
    for client, greys in enumerate(json_of(old)["clients"]):  # by key, an index was its grey
        now = open_dataset(source.with_name("now"), client=client)
        assert sorted(image.max() for image, _ in now) == greys


@pytest.mark.parametrize("rules", ["v1", "v2"])
def test_a_partition_applies_to_an_index_that_is_shuffled_only_within_classes(source, rules):
    rec(source, "train", [2, 0, 1, 5, 3, 4], lambda grey: grey // 3)
    built(source, "then", clients=3, source_rules=rules)
    built(source, "now", from_partition=source.with_name("then") / "partition.json")
    for client in range(3):
        then, now = (open_dataset(source.with_name(n), client=client) for n in ("then", "now"))
        assert sorted(image.max() for image, _ in now) == sorted(image.max() for image, _ in then)


def test_a_copied_partition_says_its_order_or_is_refused(source, tmp_path):
    def copied(name, **options):
        built(source, name, clients=6, **options)
        return shutil.copyfile(tmp_path / name / "partition.json", tmp_path / f"{name}.json")

    def held(name):
        return [open_dataset(tmp_path / name, client=n)[0][0].max() for n in range(6)]

    rec(source, "train", [2, 0, 1, 5, 3, 4], lambda grey: grey // 3)
    old, new = copied("old", source_rules="v1"), copied("new")
    built(source, "again", from_partition=new)
    assert held("again") == held("new") != held("old")
    with pytest.raises(DataError, match="another order"):
        built(source, from_partition=new, source_rules="v1")
    # Another dataset's manifest beside it says nothing.
    for path in (old, shutil.copy(old, tmp_path / "new")):
        with pytest.raises(DataError, match=r"fit both\. .* give --source-rules v1"):
            built(source, from_partition=path)
    built(source, from_partition=old, source_rules="v1")
    assert held("out") == held("old")
    sweep(source, tmp_path / "sweep", partition="iid", clients=6, source_rules="v1", workers=1)
    built(source, from_partition=next(tmp_path.glob("sweep/*/partition.json")))
    assert held("out") == held("old")
    rec(source, "train", [1, 0, 2, 5, 3, 4], lambda grey: grey // 3)
    with pytest.raises(DataError, match="another order"):
        built(source, from_partition=new)


@pytest.mark.parametrize(
    ("names", "lacking"),
    [
        (["train-000000", "train-000002"], "train-000001.tar"),
        (["train-000001", "train-000002"], "train-000000.tar"),
        (["train-1", "train-2", "train-4"], "train-3.tar"),
        (["train/00000", "train/00001", "val/00002"], "val/00001.tar"),
    ],
)
def test_a_gap_among_numbered_tars_is_an_error(source, names, lacking):
    for grey, name in enumerate(names):
        tar(source / f"{name}.tar", [grey])
    for command in (built, inspect, open_dataset):
        with pytest.raises(DataError, match=f"lacks {lacking}"):
            command(source)
    assert f"lacks {lacking}" in checked(source).errors[0].message


@pytest.mark.parametrize("names", [["a-0001", "a-0002"], ["a-2019", "a-2021"], ["0", "1"]])
def test_other_numbers_are_no_gap(source, names):
    for grey, name in enumerate(names):
        tar(source / f"{name}.tar", [grey])
    assert built(source) == {"train": pairs(0, 1)}


@pytest.mark.parametrize(
    ("lengths", "fault"),
    [([2], None), ([2, 2], "lacks train-0001.tar, which _info.json"), ([3], "listed with 3")],
)
def test_info_json_is_checked(source, lengths, fault):
    tar(source / "train-0000.tar", [0, 1])
    listed = {"filenames": ["train-0000.tar", "train-0001.tar"][: len(lengths)]}
    unfetched = {"filenames": ["val-0000.tar"], "shard_lengths": [9]}
    splits = {"train": {**listed, "shard_lengths": lengths}, "val": unfetched}
    put(source / "_info.json", json.dumps({"splits": splits}))
    assert [fault in each.message for each in checked(source).errors] == [True] * bool(fault)
    if fault:
        with pytest.raises(DataError, match=fault):
            built(source)


def test_a_label_in_json(source):
    metadata = [("__meta__/about.json", b"{}"), ("no_extension", b"x")]
    tar(source / "0.tar", [0, 1], lambda n: ("json", b'{"w": 8, "y": %d}' % n), metadata)
    with pytest.raises(DataError, match=r"set label_key to json\.FIELD\. The fields are w, y"):
        built(source)
    assert built(source, label_key="json.y") == {"train": pairs(0, 1)}
    assert inspect(source, label_key="json.y")[0].labels == {0: 1, 1: 1}
    with pytest.raises(DataError, match=r"has no field z in \.json\. Its fields are w, y"):
        built(source, label_key="json.z")


def test_labels_that_are_words_count_in_text_order_over_all_shards(source):
    words = {0: b"van", 1: b"coupe", 2: b"van"}
    for name, greys in (("train-0", [0]), ("train-1", [1]), ("val-0", [2])):
        tar(source / f"{name}.tar", greys, lambda n: ("json", b'{"y": "%b"}' % words[n]))
    assert built(source, label_key="json.y") == {"train": [(0, 1), (1, 0)], "val": [(2, 1)]}
    assert open_dataset(source.with_name("out")).class_names == {0: "coupe", 1: "van"}


@pytest.mark.parametrize("kind", ["parquet", "npz"])
def test_numbers_as_text_are_those_numbers(source, kind):
    def write(labels):
        if kind == "parquet":
            return put_table(source / "train.parquet", hub_table([0, 1], None, label=labels))
        source.mkdir(exist_ok=True)
        images = np.uint8([0, 1]).repeat(16).reshape(2, 4, 4)
        return np.savez(source / "all.npz", x_train=images, y_train=np.array(labels))

    write(["10", "2"])
    assert built(source) == {"train": [(0, 10), (1, 2)]}
    write(["10", "-1"])
    with pytest.raises(DataError, match="label -1"):
        built(source)


@pytest.mark.parametrize(
    ("word", "message"),
    [(b"Van", "record 0: the label is 'van', but 'Van' in 0.tar, record 1"), (b"NA", "no value")],
)
def test_words_in_records_follow_the_rules_of_a_table(source, word, message):
    tar(source / "0.tar", [0, 1], lambda n: ("json", b'{"y": "%b"}' % (b"van", word)[n]))
    with pytest.raises(DataError, match=message):
        built(source, label_key="json.y")
    assert built(source, label_key="json.y", literal_labels=True) == {"train": [(0, 1), (1, 0)]}


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.1.png", "a.1.cls", "a.2.png", "a.2.cls"], "has a dot in its key"),
        (["a.png", "b.png", "a.cls", "b.cls"], "not next to one another"),
    ],
)
def test_a_refusal_of_a_tar_names_the_true_cause(source, names, cause):
    put(source / "0.tar", tar_of([(n, flat(0) if "png" in n else b"0") for n in names]))
    with pytest.raises(DataError, match=cause):
        built(source)
    assert {cause in each.message for each in checked(source).errors} == {True}


def test_dalis_layout_is_found_by_content(source):
    examples = [{"image/encoded": [flat(n)], "image/class/label": [n % 2]} for n in (0, 1)]
    size = write_shard(source / "train", examples[:1]).stat().st_size
    total = write_shard(source / "train", examples).stat().st_size
    put(source / "train.idx", f"0 {size}\n{size} {total - size}\n")
    assert built(source) == {"train": pairs(0, 1)}
    (result,) = checked(source, deep=True, strict=True).datasets
    assert (result.ok, result.records, "index" in result.checks) == (True, {"train": 2}, True)
    assert inspect(source)[0].format == "tfrecord"


@pytest.mark.parametrize("hidden", [{"label": [-1]}, {}])
def test_tfds_with_a_hidden_test_set_an_extra_split_and_names(source, caplog, hidden):
    tfds(source, "train", [0, 1])
    tfds(source, "validation", [3])
    tfds(source, "test", [4], lambda _: hidden)
    tfds(source, "extra", [6])
    put(source / "label.labels.txt", "coupe\nvan\n")
    assert built(source) == {"train": pairs(0, 1), "val": pairs(3)}
    assert open_dataset(source.with_name("out")).class_names == {0: "coupe", 1: "van"}
    assert "test split has no labels" in caplog.text
    assert "cars-extra.tfrecord-00000-of-00001 is of no split" in caplog.text
    (result,) = checked(source).datasets
    assert (result.ok, result.records) == (True, {"train": 2, "val": 1})
    put(source / "label.labels.txt", "coupe\n")
    with pytest.raises(DataError, match=r"label\.labels\.txt: names 1 classes"):
        built(source)


def test_a_split_with_some_labels_is_never_taken_for_unlabelled(source):
    tfds(source, "train", [0, 1])
    tfds(source, "test", [2, 3], lambda grey: {"label": [1]} if grey == 3 else {})
    with pytest.raises(DataError, match=r"record 0 .*has no feature"):
        built(source)
    shutil.rmtree(source)
    tar(source / "train.tar", [0, 1])
    tar(source / "test.tar", [3], before=[("2.png", flat(2))])
    with pytest.raises(DataError, match=r"sample 2: has no member \.cls"):
        built(source)
