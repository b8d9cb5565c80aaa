import pytest

from shardsmith.core.errors import DataError
from shardsmith.storage.text import read_lines, read_rows, read_table
from tests.support.files import put


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_keep_their_numbers(tmp_path, encoding, newline):
    path = put(tmp_path / "a.txt", newline.join([" é ", "", "b"]).encode(encoding))
    assert read_lines(path) == [(1, "é"), (3, "b")]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_table_is_found_below_its_title_and_can_be_read_twice(tmp_path, delimiter):
    text = 'Title\n\nFile Name,Note\na, "x\ny"\n,\nb\n'.replace(",", delimiter)
    table = read_table(put(tmp_path / "a.csv", text), ["file_name"])
    assert list(table) == [(5, ("a", "x\ny")), (7, ("b", ""))]
    assert table.column("NOTE") == ["x\ny", ""]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1", "is a Git LFS pointer"),
        (b"PK\x03\x04", "is an archive"),
        (b"caf\xe9", "is not UTF-8"),
        ("a,b".encode("utf-16-le"), "is not UTF-8"),
        (b'a,b\nc,"d\ne,f', "a quote opens after line 1"),
        (b'a,b\nc,"d\n' + b"e,f\n" * 40_000, "a quote opens after line 1"),
        (b"a" * (2**24 + 1), "is over the limit of 16 MiB"),
    ],
    ids=range(8),
)
def test_what_is_no_csv_is_named(tmp_path, content, words):
    with pytest.raises(DataError, match=f"a.csv: {words}"):
        read_rows(put(tmp_path / "a.csv", content))
