"""Every command sees in a raw source what a build sees, or refuses it for the same cause.

A source is written from a list of samples, which is also what each command must find. Every image
occurs twice in it, so that `duplicates` names each sample once, with its split and label.
"""

import csv
import gzip
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from shardsmith.checks.duplicates import duplicates
from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError
from shardsmith.core.params import options_of
from shardsmith.formats.pairs.source import PairParams
from shardsmith.formats.params import ReadParams
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from shardsmith.report.page import report
from shardsmith.report.plot import plot
from tests.support.files import json_of, put
from tests.support.image_bytes import saved
from tests.support.raw_sources import (
    ALL,
    SOURCES,
    TRAIN,
    WITH_TEST,
    WITH_VAL,
    Case,
    Sample,
    by_split,
    cls_tars,
    configs,
    drawn,
    folders,
    hidden,
    hub,
    hub_files,
    json_tars,
    mnist,
    npz,
    one_table,
    recordio,
    table,
    tfds,
    tfrecords,
)
from tests.support.trees import flat

RUN = {"workers": 1, "quiet": True}


def counts_in(label_counts):
    return {
        (each.split, label): count
        for each in label_counts
        for label, count in zip(each.labels, each.counts, strict=True)
    }


def named_by_duplicates(source, **options):
    """The split and label of both samples of each pair."""
    pairs = duplicates(source, min_similarity=1, **RUN, **options)
    assert len({name for each in pairs for name in (each.first, each.second)}) == 2 * len(pairs)
    firsts = [(each.first_split, each.first_label) for each in pairs]
    return Counter(firsts + [(each.second_split, each.second_label) for each in pairs])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SOURCES)
def test_every_command_sees_the_same_samples(tmp_path, kind, seed):
    case, out = SOURCES[kind], tmp_path / "out"
    (source, samples), how = case.made(tmp_path, seed), {**RUN, **case.options}
    sizes = Counter(each.split for each in samples)
    by_label = Counter((each.split, each.label) for each in samples)
    by_name = Counter((each.split, case.names[each.label]) for each in samples)

    summary = split(source, out, format="webdataset", **how)
    built = {s: open_dataset(out, s).labels.tolist() for s in ALL if any(out.glob(f"{s}-*"))}
    assert Counter((s, label) for s in built for label in built[s]) == by_label
    listed = json_of(out / "classes.json")
    assert [str(each.get("name") or each["source"]) for each in listed] == list(case.names)

    (described,) = inspect(source, **how)
    assert (described.records, described.classes) == (sizes, 3)
    assert described.labels == Counter(each.label for each in samples)
    assert [described.class_names.get(n, str(n)) for n in range(3)] == list(case.names)
    assert sum(described.picture_sizes.values()) == len(samples)
    assert described.ignored == summary.ignored

    (result,) = validate(source, deep=True, **how).datasets
    assert (result.errors, result.records, counts_in(result.label_counts)) == ([], sizes, by_label)
    assert result.class_sizes == {name: by_name["train", name] for name in case.names}

    assert named_by_duplicates(source, **case.options) == by_name

    plot(source, tmp_path / "counts.csv", **case.options)
    rows = csv.DictReader((tmp_path / "counts.csv").read_text().splitlines())
    assert {(row["split"], row["class"]): int(row["count"]) for row in rows} == by_name


@pytest.mark.parametrize(
    "kind", ["domains", "csv", "parquet, split column", "webdataset of words", "npz"]
)
def test_the_report_shows_a_source_with_its_images(tmp_path, kind):
    case, page = SOURCES[kind], tmp_path / "page.html"
    source, samples = case.made(tmp_path)
    (result,) = report(source, page, **RUN, **case.options).datasets
    shown = sum(min(n, 6) for n in Counter(e.label for e in by_split(samples)["train"]).values())
    assert result.pairs
    assert page.read_text().count("data:image/jpeg") == shown + 2 * len(result.pairs)


def then(write, change):
    def changed(root, samples):
        source = write(root, samples)
        change(root)
        return source

    return changed


def unlabelled_val_row(root, samples):
    return one_table("a.parquet", split=lambda e: e.split)(
        root, [*samples, Sample(99, "val", -1, 99)]
    )


def one_unlabelled_test_row(root, samples):
    return one_table("a.parquet", split=lambda e: e.split)(root, hidden(samples))


REFUSED = {
    "--levels domain/label": Case(folders("{site}/{name}")),
    "Name that table as the source": Case(lambda at, own: SOURCES["csv"].write(at, own) and None),
    "lies in no class folder": Case(folders("{name}", "stray.png")),
    "no folder for each class": Case(folders(".")),
    "Spell them alike": Case(table("path,label", lambda e: f"pictures/{e.file},{'aAb'[e.label]}")),
    "stands for no value": Case(table("id,label", lambda e: f"{e.file},{e.number or 'NA'}")),
    "lacks train-000000.tar": Case(then(cls_tars, lambda at: (at / "train-000000.tar").unlink())),
    "has one shard twice": Case(
        then(tfrecords("{}.tfrecord"), lambda at: put(at / "val.tfrecord.gz", gzip.compress(b"")))
    ),
    "names 1 classes": Case(then(tfds, lambda at: put(at / "label.labels.txt", "ant")), WITH_VAL),
    "Choose one with --config": Case(
        then(configs, lambda at: put(at / "README.md", "---\ndataset_info: {}\n---"))
    ),
    "no files of a config nope": Case(configs, options={"config": "nope"}),
    "no configs to choose from": Case(cls_tars, options={"config": "any"}),
    "other class names": Case(
        then(
            hub_files,
            lambda at: hub("data/{}-00000-of-00001.parquet", list("xyz"))(
                at, [Sample(0, "val", 0, 0)]
            ),
        )
    ),
    "give different splits": Case(
        one_table("a.parquet", split=lambda each: each.split, is_valid=lambda _: True)
    ),
    "has no label, but -1": Case(unlabelled_val_row),
    "record [0-9]+: has no label": Case(one_unlabelled_test_row),
    "no array that is clearly the images": Case(npz("{}_a", "{}_b")),
    "needs one idx file of test labels": Case(
        then(mnist, lambda at: (at / "t10k-labels-idx1-ubyte").unlink()), WITH_TEST
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_every_command_refuses_for_the_same_cause(tmp_path, caplog, cause):
    source, _ = REFUSED[cause].made(tmp_path)
    how = {**RUN, **REFUSED[cause].options}
    with pytest.raises(DataError, match=cause):
        split(source, tmp_path / "out", **how)
    with pytest.raises(DataError, match=cause):
        inspect(source, **how)
    (result,) = validate(source, **how).datasets
    assert re.search(cause, str(result.errors[0]))
    caplog.clear()
    try:  # it compares what is left beside bad items
        duplicates(source, min_similarity=1, **how)
    except DataError as error:
        said = str(error)
    else:
        said = caplog.text
    assert re.search(cause, said)


@pytest.mark.parametrize("path", [".", "photos.zip"])
def test_every_command_asks_for_an_archive_to_be_unpacked(tmp_path, path):
    source = put(tmp_path / "in/photos.zip", b"PK").parent / path
    for command in (validate, inspect, duplicates, lambda at: split(at, tmp_path / "out")):
        with pytest.raises(DataError, match="Unpack"):
            command(source)


def test_inspect_can_count_what_is_left_beside_bad_items(tmp_path, caplog):
    source, samples = REFUSED["has no label, but -1"].made(tmp_path)
    (described,) = inspect(source, on_error="skip", **RUN)
    assert described.records == Counter(each.split for each in samples)
    assert "has 1 bad item" in caplog.text


def test_shards_without_labels_pass_with_what_split_would_say(tmp_path, caplog):
    source, samples = Case(json_tars, TRAIN).made(tmp_path)
    (result,) = validate(source, **RUN).datasets
    assert (result.ok, result.records) == (True, {"train": len(samples)})
    assert "set label_key to json.FIELD" in caplog.text


def test_a_folder_above_sources_gives_each_of_them(tmp_path):
    kinds = ("cifar", "class folders", "mat", "mnist", "npy", "parquet", "split folders", "tfds")
    sizes = []
    for seed, kind in enumerate(kinds):
        (tmp_path / kind).mkdir()
        sizes.append(Counter(e.split for e in SOURCES[kind].made(tmp_path / kind, seed)[1]))
    assert [each.records for each in inspect(tmp_path, **RUN)] == sizes
    assert [each.records for each in validate(tmp_path, **RUN).datasets] == sizes


def test_shards_beside_a_tree_are_checked_too(tmp_path):
    source, samples = Case(then(cls_tars, lambda at: put(at / "looks/1.png", flat(1)))).made(
        tmp_path
    )
    found = {each.format: each.records for each in validate(source, **RUN).datasets}
    assert found == {"folder": {"train": 1}, "webdataset": Counter(e.split for e in samples)}


def test_shards_of_another_format_beside_a_source_are_checked_too(tmp_path):
    source, samples = SOURCES["recordio"].made(tmp_path)
    cls_tars(source, samples)
    (cut := source / "val-000000.tar").write_bytes(cut.read_bytes()[:700])
    found = {each.format: each.errors for each in validate(source, **RUN).datasets}
    assert list(found) == ["recordio", "webdataset"]
    assert (found["recordio"], {each.file for each in found["webdataset"]}) == ([], {cut.name})


def test_the_report_shows_each_format_of_a_folder_with_its_own_images(tmp_path):
    def thumbnails(folder):
        report(folder, page := tmp_path / "page.html", **RUN)
        return set(re.findall(r"data:image/[^\"]+", page.read_text()))

    source, samples = Case(recordio, TRAIN).made(tmp_path)
    before, others = thumbnails(source), [each._replace(grey=250) for each in samples]
    for folder in (source, tmp_path / "tars"):
        cls_tars(folder, others)
    assert thumbnails(source) == before | thumbnails(tmp_path / "tars") != before


def test_a_config_that_is_not_checked_is_named(tmp_path, caplog):
    source, samples = SOURCES["parquet"].made(tmp_path)
    hub("other/{}-00000-of-00001.parquet")(source, samples)
    assert validate(source, config="default", **RUN).ok
    assert not caplog.text
    assert validate(source, **RUN).ok
    assert "only the config default is read, so not other/" in caplog.text


@pytest.mark.parametrize(("inside", "path"), [(".", "in"), ("in", "."), (".", "in/x_train.npy")])
def test_a_refusal_names_its_file_from_a_relative_path(tmp_path, monkeypatch, inside, path):
    source, _ = SOURCES["npy"].made(tmp_path)
    (cut := source / "y_train.npy").write_bytes(cut.read_bytes()[:-1])
    monkeypatch.chdir(tmp_path / inside)
    (error,) = validate(path, **RUN).errors
    assert (error.file, error.message[:12]) == (cut.name, "is cut short")


def test_sound_chunks_of_recordio_pass_with_what_split_would_say(tmp_path, caplog):
    source, samples = SOURCES["recordio"].made(tmp_path)
    for file in list(source.iterdir()):
        file.rename(file.with_stem(f"chunk_{ALL.index(file.stem)}"))
    (result,) = validate(source, **RUN).datasets
    assert (result.errors, result.records) == ([], {"train": len(samples)})
    assert inspect(source, **RUN)[0].records == result.records
    assert "Name one of those files" in caplog.text


def test_compressed_shards_are_unpacked_a_few_at_a_time(tmp_path, monkeypatch):
    source, _ = SOURCES["webdataset"].made(tmp_path)
    held, remove = [], shutil.rmtree

    def count_and_remove(folder, **options):
        held.append(sum(not each.suffix for each in Path(folder).iterdir()))
        remove(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", count_and_remove)
    assert validate(source, **RUN).ok
    assert held == [1] * len(list(source.glob("*1.tar"))) == [1, 1, 1]


def test_validate_reads_a_source_from_its_bytes_and_not_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDSMITH_CACHE", str(cache := tmp_path / "cache"))
    source, _ = SOURCES["npz"].made(tmp_path)
    assert validate(source, **RUN).ok
    assert not cache.exists()


@pytest.mark.parametrize("command", ["validate", "inspect", "duplicates", "report", "plot"])
def test_every_command_takes_every_flag_of_reading(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    names = (each.name for part in (ReadParams, PairParams) for each in options_of(part))
    assert {f"--{name.replace('_', '-')}" for name in names} <= flags


def pairs(image, mask, values=(0, 1, 2), **files):
    """Each mask is all of one value. ``files`` make further ones from the samples."""

    def write(root, samples):
        for each in samples:
            words = {"split": each.split, "id": f"{each.number:03d}"}
            put(root / image.format(**words), each.image)
            put(root / mask.format(**words), saved(np.full((8, 8), values[each.label], np.uint8)))
        for name, text in files.items():
            put(root / name, text(samples))

    return write


def ids_of(name):
    return lambda samples: "".join(f"{each.number:03d}\n" for each in by_split(samples)[name])


VOC_LISTS = {f"ImageSets/Segmentation/{name}.txt": ids_of(name) for name in WITH_VAL}
ADE_NAMES = {"objectInfo150.txt": lambda _: "".join(f"{n} 0 0 0 c{n}\n" for n in (1, 2, 3))}
# With the number of classes.
PAIRS = {
    "plain": (Case(pairs("images/{id}.png", "masks/{id}.png"), TRAIN), 3),
    "splits inside": (Case(pairs("images/{split}/{id}.png", "masks/{split}/{id}.png")), 3),
    "splits outside": (Case(pairs("{split}/images/{id}.png", "{split}/masks/{id}.png")), 3),
    "annotations": (Case(pairs("images/{split}/{id}.png", "annotations/{split}/{id}.png")), 3),
    "camvid": (Case(pairs("{split}/{id}.png", "{split}annot/{id}.png")), 3),
    "black and white": (Case(pairs("images/{id}.png", "masks/{id}.png", (0, 255, 0)), TRAIN), 2),
    "suffix": (Case(pairs("{id}.png", "{id}_m.png"), TRAIN, options={"mask_suffix": "_m"}), 3),
    "voc": (
        Case(pairs("JPEGImages/{id}.png", "SegmentationClass/{id}.png", **VOC_LISTS), WITH_VAL),
        3,
    ),
    "cityscapes": (
        Case(
            pairs(
                "leftImg8bit/{split}/ulm/{id}_leftImg8bit.png",
                "gtFine/{split}/ulm/{id}_gtFine_labelIds.png",
                (7, 8, 33),
            ),
            WITH_VAL,
        ),
        19,
    ),
    "ade20k": (
        Case(
            pairs(
                "images/{split}/{id}.png", "annotations/{split}/{id}.png", (1, 2, 3), **ADE_NAMES
            ),
            WITH_VAL,
        ),
        3,
    ),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_every_command_sees_the_pairs_that_segmentation_sees(tmp_path, kind):
    (case, classes), out = PAIRS[kind], tmp_path / "out"
    (source, samples), how = case.made(tmp_path), {**RUN, **case.options}
    sizes = Counter(each.split for each in samples)
    segmentation(source, out, format="webdataset", val=0, **how)
    assert {name: len(open_dataset(out, name)) for name in sizes} == sizes
    assert len(json_of(out / "classes.json")) == classes
    (described,) = inspect(source, **how)
    assert (described.format, described.records, described.classes) == ("pairs", sizes, classes)
    (result,) = validate(source, deep=True, **how).datasets
    assert (result.errors, result.records, result.classes) == ([], sizes, classes)
    assert named_by_duplicates(source, **case.options) == {(s, ""): n for s, n in sizes.items()}


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (None, "has no mask"),
        (b"junk", "has a mask, 000.png, that"),
        (saved(np.zeros((8, 4), np.uint8)), "its mask is 4 x 8"),
    ],
    ids=["missing", "damaged", "misshapen"],
)
def test_validate_names_the_pair_that_segmentation_rejects(tmp_path, mask, cause):
    source, _ = PAIRS["plain"][0].made(tmp_path)
    (source / "masks/000.png").unlink()
    if mask:
        put(source / "masks/000.png", mask)
    with pytest.raises(DataError, match=cause):
        segmentation(source, tmp_path / "out", size=8, **RUN)
    (error,) = validate(source, **RUN).errors
    assert (error.file, cause in error.message) == ("000.png", True)


def test_two_sets_of_pairs_are_no_two_classes(tmp_path):
    samples, source = drawn(0, TRAIN), tmp_path / "in"
    for name in ("one", "other"):
        PAIRS["plain"][0].write(source / name / "export", samples)
    with pytest.raises(DataError, match="holds images with their masks in one/export"):
        split(source, tmp_path / "out", **RUN)
    assert [each.records for each in inspect(source, **RUN)] == [{"train": len(samples)}] * 2
