import pytest

from shardsmith.core.errors import DataError
from shardsmith.formats.table import open_listed
from tests.support.files import put


@pytest.fixture
def opened(tmp_path):
    def opened(text, encoding="utf-8"):
        for name in ("d/a.jpg", "d/é.jpg", "d/c.jpg"):
            put(tmp_path / name, "image")
        return open_listed(put(tmp_path / "list.csv", text.encode(encoding)))

    return opened


def rows_of(source):
    return [(source.store.name(row), label) for row, label in enumerate(source.labels.tolist())]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "path,label\nd/é.jpg,10\nd/a.jpg,2",
        "d/é.jpg,10\nd/a.jpg,2",
        "FileName,label\nd/e\u0301.jpg,1.0E+01\nd/a.jpg,\uff12",
        "My set\r\n\r\nClass ID ; File Name\r\n10,0 ; .\\d\\é.jpg\r\n;\r\n2,00;d/a.jpg\r\n",
        '\timage\ttarget\n0\t"d/é.jpg"\t10.0\n1\td/a.jpg\t02',
    ],
)
def test_forms(opened, text, encoding):
    assert rows_of(opened(text, encoding)) == [("d/é.jpg", 10), ("d/a.jpg", 2)]


def test_numbers_among_names_are_names_with_a_warning(opened, caplog):
    assert opened("d/a.jpg,2\nd/é.jpg,A\nd/c.jpg,10").labels.tolist() == [1, 2, 0]
    assert "mixes numbers with names such as A" in caplog.text


def test_splits_names_and_columns_stay_with_their_rows_past_a_missing_file(opened):
    lines = "d/a.jpg,dog,Valid,w\nd/no.jpg,dog,train,x\nd/é.jpg,dog,train,y\nd/c.jpg,cat,train,z"
    source = opened(f"path,label,split,site\n{lines}")
    assert rows_of(source) == [("d/é.jpg", 1), ("d/c.jpg", 0), ("d/a.jpg", 1)]
    assert source.splits == {"train": range(2), "val": range(2, 3)}
    assert source.column_of("site", "train") == ["y", "z"]
    assert [each.item for each in source.rejected] == ["d/no.jpg"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,kind,more\nd/a.jpg,1,2", "needs the columns path and label"),
        ("path,label", "no rows"),
        ("path,label,label\nd/a.jpg,1,2", "has 2 columns named label"),
        ("path,label\nd/a.jpg,", "line 2: lacks a path or a label"),
        ("path,label\nd/a.jpg,1\nd/c.jpg,1\n./d/a.jpg,2", "line 4: lists d/a.jpg, as line 2"),
        ("path,label\nd/a.jpg,1\nd/c.jpg,-1", "line 3: the label is -1"),
        ("path,label\nd/a.jpg,1\nd/c.jpg,NaN", "line 3: the label is NaN"),
        ("path,label\nd/a.jpg,1\nd/c.jpg,#DIV/0!", "line 3: the label is #DIV"),
        ("path;label\nd/a.jpg;1 200", "line 2: the label is 1 200"),
        ("path;label\nd/a.jpg;1.000", "line 2: the label is 1.000"),
        ("path,label\nd/a.jpg,0.5", "line 2: the label is 0.5"),
        ("path,label,split\nd/a.jpg,1,dev", "line 2: split is 'dev'"),
        ('path,label\nd/a.jpg,"cat\nd/c.jpg,dog\n', "a quote opens after line 1"),
    ],
)
def test_refusals(opened, text, words):
    with pytest.raises(DataError, match=f"list.csv.*{words}"):
        opened(text)
