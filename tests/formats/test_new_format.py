"""The test of the design: one module and one line of the registry make a whole format."""

import base64
import json

import pytest

from shardsmith.checks.inspect import inspect
from shardsmith.core.errors import DataError
from shardsmith.formats.registry import FORMATS
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from tests.support import trees
from tests.support.validation import checked, rewrite_manifest

IMAGES = [trees.flat(n) for n in range(24)]


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(FORMATS, "lines", "tests.formats.lines:LinesFormat")


@pytest.fixture
def source(tmp_path):
    lines = (b"%d site%d %b\n" % (n // 8, n % 2, base64.b64encode(x)) for n, x in enumerate(IMAGES))
    return trees.put(tmp_path / "in" / "train.lines", b"".join(lines)).parent


def test_it_is_a_source_with_its_columns(source, tmp_path):
    split(source, tmp_path / "out", format="array", partition="natural", by="note", workers=1)
    client = open_dataset(tmp_path / "out", client=1)
    assert [(image.max(), label) for image, label in client] == [
        (n, n // 8) for n in range(1, 24, 2)
    ]
    (found,) = inspect(source, workers=1)
    assert (found.format, found.labels) == ("lines", {0: 8, 1: 8, 2: 8})
    assert found.picture_sizes == {"8x8": 24}


def test_it_is_an_output_that_is_read_and_validated(tmp_path):
    tree, out = trees.tree(tmp_path / "tree"), tmp_path / "out"
    split(tree, out, format="lines", clients=2, val=0.25, workers=1)
    rows = json.loads((out / "partition.json").read_text())["clients"][1]
    client = open_dataset(out, client=1)
    assert [client.encoded(n) for n in range(len(client))] == [IMAGES[row] for row in rows]
    assert client.labels.tolist() == [row // 8 for row in rows]
    (result,) = checked(out, source=tree, strict=True).datasets
    assert (result.findings, result.records) == ([], {"train": 18, "val": 6})

    val = out / "val.lines"
    first, rest = val.read_bytes().split(b"\n", 1)
    val.write_bytes(b"%b %b\n%b" % (first.rpartition(b" ")[0], base64.b64encode(b"junk"), rest))
    rewrite_manifest(out)
    errors = checked(out, deep=True, source=tree).errors
    assert [(each.check, each.file, each.position) for each in errors] == [
        ("decode", "val.lines", "record 0"),
        ("source", "val.lines", "record 0"),
    ]


def test_a_build_and_validate_report_the_same_fault(source, tmp_path):
    with (source / "train.lines").open("ab") as file:
        file.write(b"cut\n")
    fault = "train.lines, line 25: needs a label, a note and an image. Mend it."
    assert [str(each) for each in checked(source).errors] == [fault]
    with pytest.raises(DataError, match=fault):
        split(source, tmp_path / "out", workers=1)
