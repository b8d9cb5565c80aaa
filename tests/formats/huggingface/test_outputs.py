"""Parquet and Arrow output, read with pyarrow alone."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.cli.main import main
from shardsmith.core.errors import UsageError
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from tests.support import trees
from tests.support.files import files_below, json_of, put
from tests.support.trees import CLASSES, LABELS, flat, hub_table, put_table
from tests.support.validation import flip
from tests.support.written import all_greys, table_of

BOTH = pytest.mark.parametrize("kind", ["parquet", "huggingface"])
OTHERS = {
    "writer": [f"w{n % 3}" for n in LABELS],
    "box": [[n / 2] * (n % 3) for n in LABELS],
    "extra": [{"a": n, "b": None} if n % 5 else None for n in LABELS],
    "flag": [None if n % 4 else n % 8 == 0 for n in LABELS],
}


def features_of(table):
    return json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]


@BOTH
@pytest.mark.parametrize("name", ["train.parquet", "train.arrow"])
def test_each_row_keeps_all_its_columns(run, source, kind, name):
    rows = (table := hub_table(**OTHERS)).to_pylist()
    put_table(source / name, table)
    out = run(format=kind, clients=3, partition="by-class", shuffle=True, max_per_file=5)
    for number, own in enumerate(json_of(out / "partition.json")["clients"]):
        written = table_of(out / f"client_000{number}")
        assert sorted(written.to_pylist(), key=rows.index) == [rows[n] for n in own]
        assert written.schema.names == table.schema.names
        assert features_of(written)["label"]["names"] == [*CLASSES]
    again = table_of(run(out, "again", format=kind))
    assert sorted(again.to_pylist(), key=rows.index) == rows


@BOTH
def test_rename_and_drop(run, source, kind):
    put_table(source / "train.parquet", hub_table(**OTHERS))
    out = run(format=kind, rename=["image=img", "label=y", "writer=label"], drop_columns="box,flag")
    assert table_of(out).schema.names == ["img", "y", "label", "extra"]
    assert open_dataset(out).labels.tolist() == list(LABELS.values())
    assert validate(out, source=source, workers=1).ok
    for options, words in [
        ({"rename": "imag=x"}, "no column imag to rename or drop.*Did you mean image"),
        ({"rename": "image=box"}, "2 columns the name 'box'"),
        ({"drop_columns": "label"}, "every record needs it"),
        ({"rename": "image=img", "format": "array"}, "rename does not apply"),
    ]:
        with pytest.raises(UsageError, match=words):
            run(**{"format": kind, **options})


def test_the_columns_of_a_csv_are_kept_with_their_types(run, source):
    lines = [f"{trees.name_of(n)},{CLASSES[LABELS[n]]},{n},0{n},{n + 0.5}\n" for n in LABELS]
    put(trees.tree(source) / "list.csv", "path,animal,age,code,dose\n" + "".join(lines))
    table = table_of(run("list.csv", format="parquet", label_key="animal"))
    image = {"bytes": flat(9), "path": None}
    assert table.to_pylist()[9] == {
        "image": image,
        "animal": 1,
        "age": 9,
        "code": "09",
        "dose": 9.5,
    }
    assert features_of(table)["animal"]["names"] == [*CLASSES]


def test_labels_keep_their_numbers_unless_classes_are_chosen(run, source):
    names = ["crane", "bee", "cat", "crane"]
    put_table(source / "train.parquet", hub_table(range(8, 24), names))
    table = table_of(run())
    assert set(table["label"].to_pylist()) == {1, 2}
    assert features_of(table)["label"]["names"] == ["crane (0)", "bee", "cat", "crane (3)"]
    assert features_of(table_of(run(classes="cat")))["label"]["names"] == ["cat"]
    put_table(source / "train.parquet", hub_table(names=None, label=[10**12] * 24))
    assert features_of(table_of(run()))["label"] == {"dtype": "int64", "_type": "Value"}


@BOTH
def test_neither_batches_nor_workers_change_a_byte(run, source, kind):
    put_table(source / "train.parquet", pa.concat_tables([hub_table(**OTHERS)] * 20))
    options = {"format": kind, "clients": 2, "shuffle": True, "max_bytes": "40kB"}
    files = files_below(run(**options))
    assert files == files_below(run(out="other", workers=2, batch_bytes=999, **options))
    sizes = [
        len(data) for name, data in files.items() if name.startswith("client") and "-of-" in name
    ]
    assert len(sizes) > 2
    assert max(sizes) <= 40_000


@pytest.mark.parametrize(("kind", "is_mixed"), [("parquet", True), ("huggingface", False)])
def test_only_what_is_streamed_is_mixed_by_default(run, source, kind, is_mixed):
    trees.tree(source)
    labels = table_of(run(format=kind, shuffle=None))["label"].to_pylist()
    assert (labels != sorted(labels)) == is_mixed


def test_parquet_is_laid_out_as_the_hub_advises(run, source):
    put_table(source / "train.parquet", pa.concat_tables([hub_table()] * 10))
    footer = pq.read_metadata(run() / "train-00000-of-00001.parquet")
    assert [footer.row_group(n).num_rows for n in range(footer.num_row_groups)] == [100, 100, 40]
    images = footer.row_group(0).column(0)
    assert (images.compression, images.has_offset_index) == ("UNCOMPRESSED", True)


def test_the_card_has_a_config_for_each_client_the_counts_and_the_recipe(run, source):
    hostile = "x\n```\n<script>"
    put_table(source / "train.parquet", hub_table(**{hostile: list(LABELS)}))
    out = run(clients=2, val=0.25, client_test=0.35, seed=7)
    _, head, text = (out / "README.md").read_text().split("---\n", 2)
    counts = {
        (config["config_name"], each["split"]): sum(
            pq.read_metadata(path).num_rows for path in out.glob(each["path"])
        )
        for config in yaml.safe_load(head)["configs"]
        for each in config["data_files"]
    }
    own = {(f"client_000{n}", split): k for n in (0, 1) for split, k in (("train", 6), ("test", 3))}
    assert counts == {**own, ("shared", "validation"): 6}
    assert "| client_0001 | 6 | 3 | 0 |\n| shared | 0 | 0 | 6 |" in text
    facts = json.loads(text.split("```json\n")[1].split("\n```\n")[0])
    assert (facts["parameters"]["seed"], facts["columns"][-1]) == (7, hostile)


def test_the_fingerprint_follows_the_content(run, source):
    trees.tree(source)
    prints = [
        json_of(run(format="huggingface", **options) / "train/state.json")["_fingerprint"]
        for options in ({}, {"seed": 1}, {"shuffle": True})
    ]
    assert prints[0] == prints[1] != prints[2]


def test_the_caches_of_datasets_are_ignored_files(run, source):
    trees.tree(source)
    out = run(format="huggingface")
    put(out / "train/cache-0123456789abcdef_00000_of_00002.arrow", "mapped")
    assert validate(out, workers=1).ok
    assert all_greys(run(format="huggingface", clients=2)) == list(LABELS.items())
    put(out / "cache-of-mine.arrow", "mine")
    assert not validate(out, workers=1).ok
    with pytest.raises(UsageError, match="did not write"):
        run(format="huggingface")


@pytest.mark.parametrize("kind", ["parquet", "huggingface", "pfllib"])
def test_inspect_report_and_validate_read_it(run, source, tmp_path, kind):
    trees.parquet_files(source)
    out = run(format=kind, clients=2, client_test=0.25)
    (found,) = inspect(out, workers=1)
    assert (found.format, found.clients, found.picture_sizes) == (kind, 2, {"8x8": 24})
    assert tuple(found.class_names.values()) == CLASSES
    page = tmp_path / "page.html"
    assert main(["report", str(out), "--out", str(page), "--workers", "1"]) == 0
    assert "data:image/" in page.read_text()
    assert validate(out, source=source, strict=True, workers=1).ok
    shard = out / json_of(out / "manifest.json")["files"][0]["path"]
    flip(shard, shard.stat().st_size // 2)
    errors = validate(out, workers=1).errors
    assert str(shard.relative_to(out)) in " ".join(map(str, errors))


def test_an_edited_card_is_not_replaced(tmp_path):
    source, out = put_table(tmp_path / "train.parquet", hub_table()), tmp_path / "out"
    split(source, out, workers=1)
    card = put(out / "README.md", (out / "README.md").read_text() + "Licence: CC BY 4.0\n")
    with pytest.raises(UsageError, match=r"README\.md: was edited"):
        split(source, out, clients=2, workers=1)
    assert card.read_text().endswith("CC BY 4.0\n")
    card.rename(tmp_path / "mine.md")
    split(source, out, clients=2, workers=1)
    assert validate(out, workers=1).ok
