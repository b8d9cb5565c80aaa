"""Parquet and Arrow sources, made with pyarrow alone. tests/conformance has the real `datasets`."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from tests.support import trees
from tests.support.files import files_below, json_of, put
from tests.support.image_bytes import noise, saved
from tests.support.opened import IMPOSTORS
from tests.support.trees import CLASSES, LABELS, flat, hub_table, put_table
from tests.support.written import all_greys, greys, payloads, skipped, table_of

EVERY = list(LABELS.items())
TRAIN = "data/train-00000-of-00001.parquet"
CARD = """---
configs:
- config_name: small
  data_files:
  - split: train
    path: a/first-*
  - split: valid
    path: [a/second-*]
- config_name: large
  data_files: "b/**"
---
"""


def names_in(out):
    return [each["name"] or each["source"] for each in json_of(out / "classes.json")]


@pytest.mark.parametrize(
    ("train", "val"),
    [
        (TRAIN, "data/validation-00000-of-00001.parquet"),
        ("data/train-00000-of-00001-0123456789abcdef.parquet", "data/valid-00000-of-00001.parquet"),
        ("plain/train-00000-of-00001.parquet", "plain/val-00000-of-00001.parquet"),
        ("plain/train/0000.parquet", "plain/validation/0000.parquet"),
        ("plain/partial-train/0000.parquet", "plain/partial-validation/0000.parquet"),
        ("train.parquet", "dev.parquet"),
        ("set-train.arrow", "set-validation.arrow"),
    ],
)
def test_every_naming(run, source, train, val):
    put_table(source / train, hub_table()[:20])
    put_table(source / val, hub_table()[20:])
    put(source / "README.md", "No head here.")
    put(source / ".cache/huggingface/download/x.parquet", "not data")
    out = run()
    assert (greys(out), greys(out, "val"), names_in(out)) == (EVERY[:20], EVERY[20:], [*CLASSES])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *[("a.parquet", {"compression": each}) for each in ("none", "snappy", "zstd", "gzip")],
        ("a.parquet", {"compression": "none", "use_dictionary": False, "data_page_size": 100}),
        ("a.parquet", {"data_page_version": "2.0", "row_group_size": 3}),
        ("a.arrow", {}),
        ("a.arrow", {"options": pa.ipc.IpcWriteOptions(compression="zstd")}),
    ],
)
def test_images_come_untouched_however_they_are_stored(run, source, name, settings):
    """Some are equal, some begin alike, and one is larger than a read."""
    images = [flat(0), flat(0), flat(1), saved(noise(700, 700)), flat(0), flat(2, kind="BMP")] * 2
    table = hub_table(range(12), image=[{"bytes": each, "path": None} for each in images])
    put_table(source / name, table, **settings)
    assert payloads(run(name, format="recordio")) == [(i, n // 8) for n, i in enumerate(images)]
    dataset = open_dataset(source / name)
    assert [dataset.encoded(n) for n in range(12)] == images


def test_a_compressed_file_of_many_pieces_is_unpacked_once_for_all_clients(run, source):
    images = [flat(n, 600, 600, "BMP") for n in LABELS]  # 26 MB
    path = put_table(source / TRAIN, hub_table(image=images, names=None), row_group_size=2)
    opened = []
    sys.addaudithook(lambda event, at: event == "open" and at[0] == str(path) and opened.append(1))
    counts = []
    for clients in (2, 2, 24):  # the first run fills the cache
        opened.clear()
        assert all_greys(run(format="recordio", clients=clients, quick=True)) == EVERY
        counts.append(len(opened))
    assert 0 < counts[2] <= counts[1]


def hub_cache(root, commit="c0ffee", files=None):
    for number, (name, table) in enumerate((files or {TRAIN: hub_table()}).items()):
        blob = put_table(root / "blobs/x.parquet", table).rename(root / f"blobs/{commit}{number}")
        (link := root / "snapshots" / commit / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(blob)
    put(root / "refs/main", commit)


def test_the_hubs_cache_is_read_at_the_commit_of_main(run, source, tmp_path):
    hub_cache(source / "datasets--org--set", "0ld", {TRAIN: hub_table()[:3]})
    hub_cache(source / "datasets--org--set")
    put_table(source / "download" / TRAIN, hub_table())
    assert files_below(run("datasets--org--set")) == files_below(run("download", "other"))
    put(source / "datasets--org--set/refs/main", "../../download")
    with pytest.raises(DataError, match=r"refs/main names none of its snapshots \(0ld, c0ffee\)"):
        run("datasets--org--set")


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        (["train-00000-of-00003", "train-00002-of-00003"], "train-00001-of-00003"),
        (["train-00000-of-00002-0123456789abcdef"], "train-00001-of-00002"),
        (["train/0000", "train/0002"], "train/0001"),
    ],
)
def test_a_gap_in_a_series(run, source, names, missing):
    hub_cache(source, files={f"data/{name}.parquet": hub_table() for name in names})
    with pytest.raises(DataError, match=f"lacks .*{missing}"):
        run(on_error="skip")
    assert not validate(source, workers=1).ok


def test_the_card_tells_of_a_missing_last_file(run, source):
    put_table(source / "default/train/0000.parquet", hub_table())
    put(
        source / "README.md", "---\ndataset_info:\n  splits: [{name: train, num_examples: 48}]\n---"
    )
    with pytest.raises(DataError, match=r"has 24 rows, but README\.md says 48"):
        run()


@pytest.mark.parametrize("card", [CARD, "\ufeff" + CARD.replace("\n", "\r\n")])
def test_configs(run, source, card):
    put(source / "README.md", card)
    put_table(source / "a/first-0.parquet", hub_table()[:20])
    put_table(source / "a/second-0.parquet", hub_table()[20:])
    assert greys(run(), "val") == EVERY[20:]  # the only config that was downloaded
    put_table(source / "b/deep/x.parquet", hub_table()[::2])
    with pytest.raises(DataError, match=r"configs small, large\. Choose one with --config"):
        run()
    with pytest.raises(DataError, match="Did you mean large"):
        run(config="larg")
    out = run(config="large")
    assert all_greys(out) == EVERY[::2]
    assert validate(out, source=source, workers=1).ok
    put(source / "README.md", CARD.replace("large\n", "large\n  default: true\n"))
    assert all_greys(run()) == EVERY[::2]
    (source / "README.md").unlink()
    with pytest.raises(DataError, match="configs a, b"):
        run()


@pytest.mark.parametrize("named", ["", "data", TRAIN])
def test_class_names_that_only_the_card_has(run, source, named):
    put_table(source / TRAIN, hub_table(names=None))
    feature = "{name: label, dtype: {class_label: {names: {'0': ant, '1': bee, '2': cat}}}}"
    put(source / "README.md", f"---\ndataset_info:\n  features: [{feature}]\n---\n")
    assert names_in(run(named)) == [*CLASSES]


def with_features(table, **features):
    return table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )


def test_unclear_columns_are_listed_and_can_be_chosen(run, source):
    images, classes = hub_table()["image"], {"_type": "ClassLabel", "names": CLASSES}
    columns = {
        "left": images[::-1],
        "right": images,
        "fine": [*LABELS.values()],
        "coarse": [0] * 24,
    }
    put_table(source / TRAIN, with_features(pa.table(columns), fine=classes, coarse=classes))
    for options, words in [
        ({}, "image could be left or right.*--image-key.*fine .ClassLabel"),
        ({"image_key": "right"}, "label could be fine or coarse.*--label-key"),
        ({"image_key": "rigth"}, "no column rigth, only left.*Did you mean right"),
        ({"image_key": "fine"}, "fine holds int64, not image files"),
        ({"image_key": "right", "label_key": "left"}, "left holds struct"),
    ]:
        with pytest.raises(DataError, match=f"{TRAIN}: .*{words}"):
            run(**options)
    out = run(image_key="right", label_key="fine", format="recordio")
    assert greys(out) == EVERY
    assert validate(out, source=source, workers=1).ok


def test_labels_may_be_text_or_booleans(run, source):
    words = [CLASSES[label] for label in LABELS.values()]
    table = hub_table(names=None, label=words, smiling=[n % 2 == 1 for n in LABELS])
    put_table(source / "train-0.parquet", table[:8])  # it lacks two classes
    put_table(source / "train-1.parquet", table[8:])
    out = run()
    assert (greys(out), names_in(out)) == (EVERY, [*CLASSES])
    out = run(label_key="smiling", format="recordio")
    assert (greys(out), names_in(out)) == ([(n, n % 2) for n in LABELS], ["False", "True"])


def test_any_scalar_column_serves_by_and_group_by(run, source):
    writers = pa.array([f"w{n % 3}" for n in LABELS]).dictionary_encode()
    table = hub_table(writer_id=writers, pair=[n // 2 for n in LABELS], box=[[1]] * 24)
    put_table(source / TRAIN, table)
    out = run(partition="natural", by="writer_id")
    assert [greys(each) for each in sorted(out.glob("client_*"))] == [EVERY[n::3] for n in range(3)]
    held = [grey for grey, _ in greys(run(val=0.25, group_by="pair"), "val")]
    assert sorted(grey ^ 1 for grey in held) == held != []
    with pytest.raises(UsageError, match="no column box, only label, writer_id, pair"):
        run(partition="natural", by="box")


@pytest.mark.parametrize("name", [TRAIN, "train.arrow"])
def test_null_images_and_labels_are_bad_items(run, source, name):
    images, labels = hub_table()["image"].to_pylist(), list(LABELS.values())
    images[1], images[2]["bytes"], images[2]["path"] = None, None, None
    labels[3:6] = None, -1, 3
    put_table(source / name, hub_table(image=images, label=labels, n=list(LABELS)))
    with pytest.raises(
        DataError, match=r"(?s)5 bad items.*record 1: has no image.*3: has no label"
    ):
        run()
    out = run(on_error="skip")
    assert list(skipped(out)) == [f"{name}, record {n}" for n in range(1, 6)]
    assert greys(out) == EVERY[:1] + EVERY[6:]
    assert table_of(out)["n"].to_pylist() == [0, *range(6, 24)]


def test_splits_that_cannot_be_used_are_named(run, source, caplog):
    put_table(source / TRAIN, hub_table())
    put_table(source / "data/test-00000-of-00001.parquet", hub_table(label=[-1] * 24))
    put_table(source / "data/extra-00000-of-00001.parquet", hub_table())
    assert all_greys(run()) == EVERY
    assert "its test split has no labels" in caplog.text
    assert "so not extra" in caplog.text


def test_an_image_that_lies_in_a_file_of_its_own(run, source):
    images = hub_table()["image"].to_pylist()
    images[5] = {"bytes": None, "path": "photos/5.png"}
    put_table(source / TRAIN, hub_table(image=images))
    with pytest.raises(DataError, match=r"record 5: holds no image, but the path 'photos/5\.png'"):
        run()
    put(source / "photos/5.png", flat(5))
    out = run()
    assert greys(out) == EVERY
    assert table_of(out)["image"][5]["path"].as_py() == "5.png"
    before = json_of(out / "manifest.json")["source"]
    put(source / "photos/5.png", flat(99))
    assert greys(run())[5] == (99, 0)
    assert json_of(out / "manifest.json")["source"] != before


@pytest.mark.parametrize("name", ["train-1.parquet", "train-1.arrow"])
def test_a_cut_or_foreign_file_stops_the_build(run, source, tmp_path, name):
    put_table(source / name.replace("1", "0"), hub_table())
    whole = put_table(source / name, hub_table()).read_bytes()
    before = files_below(run())
    for content, words in [
        (whole[:-9], "is cut short"),
        (whole[:4], "is cut short"),
        (whole[:8] + bytes(len(whole) - 16) + whole[-8:], "is damaged"),
        (flat(0), "is no (Parquet|Arrow) file"),
        *((content, f"is (an? )?{kind}") for kind, content in IMPOSTORS.items()),
    ]:
        put(source / name, content)
        with pytest.raises(DataError, match=f"{name}: {words}"):
            run(on_error="skip")
        assert not validate(source, workers=1).ok
    assert files_below(tmp_path / "out") == before


def test_files_of_two_datasets_are_refused(run, source):
    put_table(source / "train-0.parquet", hub_table())
    for other, words in [
        (hub_table(names=CLASSES[::-1]), "other class names"),
        (hub_table(label=None), "the columns image"),
    ]:
        put_table(source / "train-1.parquet", other)
        with pytest.raises(DataError, match=rf"train-1\.parquet: has {words}"):
            run()


def test_only_what_state_json_lists_is_read(run, source):
    trees.saved_to_disk(source / "train")
    put(source / "dataset_dict.json", '{"splits": ["train"]}')
    for name in ("cache-0123456789abcdef.arrow", "old.arrow"):
        put_table(source / "train" / name, hub_table())
    assert greys(run()) == greys(run("train")) == EVERY
    assert [each.records for each in inspect(source, workers=1)] == [{"train": 24}]
    put(source / "dataset_dict.json", '{"splits": ["train", "test"]}')
    with pytest.raises(DataError, match=r"lacks test/state\.json"):
        run()
    for state, words in [({"filename": "../x.arrow"}, r"lacks \.\./x\.arrow"), (1, "is damaged")]:
        put(source / "train/state.json", json.dumps({"_data_files": [state]}))
        with pytest.raises(DataError, match=words):
            run("train")


def test_a_loading_script_is_never_run(run, source):
    put(source / "set.py", f"open({str(source / 'ran')!r}, 'w')\nclass S(GeneratorBasedBuilder): 0")
    with pytest.raises(DataError, match=r"loading script set\.py, which is never run"):
        run()
    put_table(source / TRAIN, hub_table())
    assert greys(run()) == EVERY
    assert not (source / "ran").exists()


def test_tables_and_arrays_among_class_folders_are_not_the_source(run, source):
    trees.tree(source)
    (source / "0 empty").mkdir()
    pq.write_table(pa.table({"id": [1]}), source / "notes.parquet")
    np.savez(source / "features.npz", x=[1])
    put(source / "set.py", "class S(GeneratorBasedBuilder): 0")
    out = run(format="recordio", on_error="skip")
    assert [grey for grey, _ in greys(out)] == list(LABELS)


def test_the_hubs_cache_may_hold_any_format(run, source):
    trees.tree(source / "snapshots/c0ffee")
    (source / "blobs").mkdir()
    assert greys(run()) == EVERY
    with pytest.raises(DataError, match="no configs to choose from"):
        run(config="default")


def test_two_snapshots_are_never_merged(run, source):
    hub_cache(source / "set", "0ld")
    hub_cache(source / "set")
    with pytest.raises(DataError, match="files of one split in"):
        run()


def test_a_table_without_images_lists_its_columns(run, source):
    source.mkdir()
    pq.write_table(pa.table({"text": ["a"], "label": [0]}), source / "train.parquet")
    with pytest.raises(DataError, match=r"no column is clearly its image.*text \(string\), label"):
        run()


def test_inspect_and_validate_read_a_download(source, tmp_path):
    trees.parquet_files(source)
    (found,) = inspect(source, extract=(24, tmp_path / "seen"), workers=1)
    assert (found.format, found.records) == ("parquet", {"train": 24})
    assert tuple(found.class_names.values()) == CLASSES
    assert [path.read_bytes() for path in found.extracted] == list(map(flat, LABELS))
    assert validate(source, workers=1).ok


def test_other_builds_do_not_import_pyarrow(source, tmp_path):
    call = f"split({str(trees.tree(source))!r}, {str(tmp_path / 'out')!r}, workers=1)"
    program = (
        f"import sys; from shardsmith.pipelines.split import split; {call}; print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert {b"pyarrow", b"scipy", b"datasets"}.isdisjoint(done.stdout.split())


def test_each_image_column_is_measured_for_itself(tmp_path):
    sides = {"image": 8, "thumbnail": 4}
    columns = {
        key: [saved(np.full((side, side, 3), grey, np.uint8)) for grey in range(4)]
        for key, side in sides.items()
    }
    path = put_table(tmp_path / "train.parquet", pa.table({**columns, "label": [0, 1, 0, 1]}))
    for key, side in sides.items():
        split(path, tmp_path / key, format="array", image_key=key, workers=1)
        assert np.load(tmp_path / key / "train_images.npy").shape == (4, 3, side, side)


@pytest.mark.parametrize("output", ["webdataset", "parquet"])
@pytest.mark.parametrize(
    ("title", "cells", "held_out"),
    [("split", ("Test", "Train"), "test"), ("is_valid", (True, False), "val")],
)
def test_a_column_gives_the_split(run, source, title, cells, held_out, output):
    rows = range(len(EVERY))
    table = hub_table().append_column(title, pa.array([cells[n % 3 > 0] for n in rows]))
    table = table.append_column("row", pa.array(rows))
    put_table(source / "data/train-00000-of-00002.parquet", table[:10])
    put_table(source / "data/train-00001-of-00002.parquet", table[10:])
    out = run(format=output, shuffle=False)
    assert greys(out, held_out) == EVERY[::3]
    assert greys(out) == [EVERY[n] for n in rows if n % 3]
    assert validate(out, source=source, workers=1).ok
    if output == "parquet":
        (held,) = out.rglob(f"{held_out}*.parquet")
        assert pq.read_table(held)["row"].to_pylist() == list(rows[::3])


def test_a_file_of_test_rows_alone_is_read_whole(run, source):
    table = hub_table().append_column("split", pa.array(["test"] * len(EVERY)))
    put_table(source / TRAIN, table)
    assert greys(run()) == EVERY
