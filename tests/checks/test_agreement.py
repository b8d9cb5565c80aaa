"""Every command sees in a raw source what a build sees, or refuses it for the same cause.

A source is written from a list of samples, which is also what each command must find. Every image
occurs twice in it, so that `duplicates` names each sample once, with its split and label.
"""

import csv
import dataclasses
import gzip
import json
import random
import re
import shutil
import struct
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io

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
from tests.support import plain_recordio
from tests.support.files import json_of, put, tar_of
from tests.support.image_bytes import saved
from tests.support.plain_tfrecord import write_shard
from tests.support.trees import CLASSES, flat, hub_table, put_table

RUN = {"workers": 1, "quiet": True}
NUMBERS = ("0", "1", "2")
ALL = ("train", "val", "test")


class Sample(NamedTuple):
    number: int
    split: str
    label: int
    grey: int

    @property
    def name(self):
        return CLASSES[self.label]

    @property
    def image(self):
        return flat(self.grey)

    @property
    def file(self):
        return f"{self.number:03d}.png"


def drawn(seed, splits):
    """Samples in no order. Each split has every class, and each grey occurs twice."""
    dice = random.Random(seed)
    places = [(s, label) for s in splits for label in range(3) for _ in range(dice.randint(1, 4))]
    places += [("train", 0)] * (len(places) % 2)
    dice.shuffle(places)
    greys = dice.sample(range(len(places)), len(places))
    return [Sample(n, *place, greys[n] // 2) for n, place in enumerate(places)]


def by_split(samples):
    return {s: own for s in ALL if (own := [each for each in samples if each.split == s])}


def hidden(samples):
    """With two more, of a test split whose labels are kept secret."""
    return [*samples, Sample(900, "test", -1, 200), Sample(901, "test", -1, 201)]


# Writers. Each returns the path to name, or None for the root.


def folders(pattern, *clutter):
    def write(root, samples):
        for each in samples:
            place = pattern.format(split=each.split, name=each.name, site=f"s{each.number % 2}")
            put(root / place / each.file, each.image)
        for name in clutter:
            put(root / name, flat(250) if name.endswith(".png") else "notes")

    return write


def folders_with_annotations(root, samples):
    folders("objects/{name}")(root, samples)
    for name in CLASSES:
        (root / "boxes" / name).mkdir(parents=True)
        scipy.io.savemat(root / "boxes" / name / "annotation_1.mat", {"box": np.arange(4)})
    np.savez(root / "boxes/statistics.npz", mean=np.zeros(3))


def folders_with_archive(root, samples):
    folders("{split}/{name}")(root, samples)
    put(root / "train.tar", tar_of([(each.file, each.image) for each in samples]))


def folders_with_archives(root, samples):
    folders("images/{name}")(root, samples)
    put(root / "downloads/all.tgz", gzip.compress(tar_of([(e.file, e.image) for e in samples])))


def table(header, line):
    def write(root, samples):
        for each in samples:
            put(root / "pictures" / each.file, each.image)
        return put(root / "labels.csv", "\n".join([header, *map(line, samples)]))

    return write


def imagefolder(root, samples):
    for name, own in by_split(samples).items():
        lines = (json.dumps({"file_name": each.file, "label": each.name}) for each in own)
        put(root / name / "metadata.jsonl", "\n".join(lines))
    folders("{split}")(root, samples)


def recordio(root, samples):
    for name, own in by_split(samples).items():
        records = [(key, each.label, each.image) for key, each in enumerate(own)]
        for file in plain_recordio.write_rec(root / "scratch", records).iterdir():
            file.rename(root / f"{name}{file.suffix}")
    (root / "scratch").rmdir()


def recordio_in_folders(root, samples):
    for name, own in by_split(samples).items():
        plain_recordio.write_rec(root / name, [(n, e.label, e.image) for n, e in enumerate(own)])
        for file in list((root / name).iterdir()):
            file.rename(file.with_stem(name))


def tfrecords(pattern, image="image", label="label"):
    def write(root, samples):
        for name, own in by_split(samples).items():
            examples = [{image: [each.image], label: [each.label]} for each in own]
            write_shard(root / pattern.format(name), examples)

    return write


def tfds(root, samples):
    tfrecords("pets-{}.tfrecord-00000-of-00001")(root, hidden(samples))
    write_shard(root / "pets-extra.tfrecord-00000-of-00001", [{"image": [flat(9)], "label": [0]}])
    put(root / "label.labels.txt", "\n".join(CLASSES))


def tars(field, text, pattern="{}-00000{}.tar"):
    def write(root, samples):
        for name, own in by_split(samples).items():
            for number, half in enumerate((own[::2], own[1::2])):
                pairs = ([(e.file, e.image), (f"{e.number:03d}.{field}", text(e))] for e in half)
                content = tar_of([member for pair in pairs for member in pair])
                put(
                    root / pattern.format(name, number),
                    gzip.compress(content) if number else content,
                )

    return write


cls_tars = tars("cls", lambda each: b"%d" % each.label)
json_tars = tars("json", lambda each: json.dumps({"kind": each.name}).encode())


json_numbers = tars("json", lambda each: json.dumps({"kind": str(each.label)}).encode())
CARS = ("911", "beetle", "golf")


def tars_by_class(root, samples):
    for label, name in enumerate(CARS):
        text, own = json.dumps({"kind": name}).encode(), [e for e in samples if e.label == label]
        pairs = ([(each.file, each.image), (f"{each.number:03d}.json", text)] for each in own)
        put(root / f"{label:05d}.tar", tar_of([member for pair in pairs for member in pair]))


def tars_beside_tables(root, samples):
    """As img2dataset writes them."""
    cls_tars(root, samples)
    pq.write_table(pa.table({"url": ["a", "b"], "width": [1, 2]}), root / "train-000000.parquet")


def tars_beside_notes(root, samples):
    cls_tars(root, samples)
    put(root / "docs/about.txt", "notes")


def rows_of(samples, names=CLASSES, **columns):
    images = [{"bytes": each.image, "path": each.file} for each in samples]
    cells = {title: list(map(cell, samples)) for title, cell in columns.items()}
    return hub_table([], names, **{"image": images, "label": [e.label for e in samples], **cells})


def hub(pattern, names=CLASSES, **columns):
    def write(root, samples):
        for name, own in by_split(samples).items():
            put_table(root / pattern.format(name), rows_of(own, names, **columns))

    return write


hub_files = hub("data/{}-00000-of-00001.parquet")


def one_table(name, **columns):
    return lambda root, samples: put_table(root / name, rows_of(samples, **columns))


def configs(root, samples):
    hub("wanted/{}/0000.parquet")(root, samples)
    hub("other/{}/0000.parquet")(root, samples[:9])


def hub_cache(root, samples):
    hub_files(root / "snapshots/new", samples)
    hub_files(root / "snapshots/old", samples[:9])
    put(root / "refs/main", "new")
    (root / "blobs").mkdir()


def saved_to_disk(root, samples):
    hub("{}/data-00000-of-00001.arrow")(root, samples)
    put(root / "dataset_dict.json", json.dumps({"splits": list(by_split(samples))}))
    for name in by_split(samples):
        files = [{"filename": "data-00000-of-00001.arrow"}]
        put(root / name / "state.json", json.dumps({"_data_files": files}))
        put(root / name / "dataset_info.json", "{}")
        put_table(root / name / "cache-0123.arrow", rows_of(samples[:1]))


def arrays(samples, images="x_{}", labels="y_{}"):
    found = {}
    for name, own in by_split(samples).items():
        found[images.format(name)] = np.stack([np.full((8, 8, 3), e.grey, np.uint8) for e in own])
        found[labels.format(name)] = np.array([each.label for each in own])
    return found


def npz(*names, is_named=True):
    def write(root, samples):
        np.savez_compressed(root / "set.npz", **arrays(samples, *names))
        return root / "set.npz" if is_named else None

    return write


def npy(root, samples):
    for name, values in arrays(samples).items():
        np.save(root / name, values)


def npy_without_test_labels(root, samples):
    npy(root, hidden(samples))
    (root / "y_test.npy").unlink()


def mat(root, samples):
    for name, own in by_split(samples).items():
        images, labels = arrays(own).values()
        scipy.io.savemat(root / f"{name}_8x8.mat", {"X": np.moveaxis(images, 0, -1), "y": labels})


def mnist(root, samples):
    for name, own in zip(("train", "t10k"), by_split(samples).values(), strict=True):
        pixels = b"".join(bytes([each.grey]) * 64 for each in own)
        put(root / f"{name}-images-idx3-ubyte", struct.pack(">4I", 0x803, len(own), 8, 8) + pixels)
        labels = bytes(each.label for each in own)
        put(root / f"{name}-labels-idx1-ubyte", struct.pack(">2I", 0x801, len(own)) + labels)


def cifar(root, samples):
    for name, own in by_split(samples).items():
        records = (bytes([0, each.label]) + bytes([each.grey]) * 3072 for each in own)
        put(root / f"cifar-100-binary/{name}.bin", b"".join(records))


@dataclasses.dataclass
class Case:
    write: object
    splits: tuple = ALL
    names: tuple = CLASSES
    options: dict = dataclasses.field(default_factory=dict)

    def made(self, tmp_path, seed=0):
        samples, root = drawn(seed, self.splits), tmp_path / "in"
        root.mkdir()
        return self.write(root, samples) or root, samples


TRAIN, WITH_VAL, WITH_TEST = ("train",), ("train", "val"), ("train", "test")
SOURCES = {
    "class folders": Case(folders("{name}", "README.md", "ant/Thumbs.db"), TRAIN),
    "split folders": Case(folders("wrapper/{split}_set/{name}")),
    "a flat test folder": Case(folders("{split}/{name}", "test/1.png"), WITH_VAL),
    "images beside meta": Case(folders("images/{name}", "meta/classes.txt"), TRAIN),
    "images beside arrays of boxes": Case(folders_with_annotations, TRAIN),
    "folders beside their archive": Case(folders_with_archive),
    "folders beside a folder of archives": Case(folders_with_archives, TRAIN),
    "domains": Case(folders("{site}/{split}/{name}"), options={"levels": "site/split/label"}),
    "imagefolder": Case(imagefolder),
    "csv": Case(table("path,label,set", lambda e: f"pictures/{e.file},{e.name},{e.split}")),
    "csv of ids": Case(
        table("a,b,c", lambda each: f"{each.number:03d},{each.label},x"),
        TRAIN,
        NUMBERS,
        {"image_key": "a", "label_key": "b"},
    ),
    "recordio": Case(recordio, names=NUMBERS),
    "recordio in folders": Case(recordio_in_folders, names=NUMBERS),
    "recordio, test hidden": Case(lambda at, own: recordio(at, hidden(own)), WITH_VAL, NUMBERS),
    "tfrecord in folders": Case(tfrecords("{}/part-00000-of-00001"), names=NUMBERS),
    "tfrecord, own keys": Case(
        tfrecords("{}.tfrecord", "x", "y"), ALL, NUMBERS, {"image_key": "x", "label_key": "y"}
    ),
    "tfds": Case(tfds, WITH_VAL),
    "webdataset": Case(cls_tars, names=NUMBERS),
    "webdataset beside notes": Case(tars_beside_notes, names=NUMBERS),
    "webdataset of words": Case(json_tars, options={"label_key": "json.kind"}),
    "webdataset, test hidden as text": Case(
        lambda at, own: json_numbers(at, hidden(own)), WITH_VAL, NUMBERS, {"label_key": "json.kind"}
    ),
    "webdataset, a shard of one word that is a number": Case(
        tars_by_class, TRAIN, CARS, {"label_key": "json.kind"}
    ),
    "webdataset beside tables of notes": Case(tars_beside_tables, names=NUMBERS),
    "parquet": Case(hub_files),
    "parquet of words": Case(hub("data/{}-00000-of-00001.parquet", None, label=lambda e: e.name)),
    "parquet, test hidden": Case(lambda at, own: hub_files(at, hidden(own)), WITH_VAL),
    "parquet, split column": Case(one_table("all.parquet", split=lambda each: each.split)),
    "parquet, test rows hidden": Case(
        lambda at, own: one_table("all.parquet", split=lambda e: e.split)(at, hidden(own)), WITH_VAL
    ),
    "arrow, flag column": Case(one_table("a.arrow", is_valid=lambda e: e.split == "val"), WITH_VAL),
    "parquet configs": Case(configs, options={"config": "wanted"}),
    "the hub's cache": Case(hub_cache),
    "save_to_disk": Case(saved_to_disk),
    "npz": Case(npz(), names=NUMBERS),
    "npz in a folder": Case(npz("{}_images", "{}_labels", is_named=False), names=NUMBERS),
    "npz, own keys": Case(
        npz("{}_a", "{}_b", is_named=False), ALL, NUMBERS, {"image_key": "a", "label_key": "b"}
    ),
    "npz, test hidden": Case(lambda at, own: npz()(at, hidden(own)), WITH_VAL, NUMBERS),
    "npy, no test labels": Case(npy_without_test_labels, WITH_VAL, NUMBERS),
    "npy": Case(npy, names=NUMBERS),
    "mat": Case(mat, WITH_TEST, NUMBERS),
    "mnist": Case(mnist, WITH_TEST, NUMBERS),
    "cifar": Case(cifar, WITH_TEST, NUMBERS),
}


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
