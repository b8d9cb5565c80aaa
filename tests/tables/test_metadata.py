import pytest

from shardsmith.core.errors import DataError
from shardsmith.tables.metadata import read_column

NAMES = ["cat/1.jpg", "café/2.jpg"]


def read(tmp_path, text, names=NAMES, encoding="utf-8"):
    (tmp_path / "meta.csv").write_bytes(text.encode(encoding))
    return read_column(tmp_path / "meta.csv", names, "site")


@pytest.mark.parametrize("prefix", ["", "train/"])
@pytest.mark.parametrize(
    "text",
    [
        "path,site\ncafé/2.jpg,b\nother.jpg,\nother.jpg,z\ncat/1.jpg,007",
        "id,Site,File Name\n1,007,cat/1.jpg\n2,b,café/2.jpg",
        "path,site\n.\\cat\\1.jpg,007\n./café/2.jpg,b",
        "path,site\nval/cat/1.jpg,z\ntrain/cat/1.jpg,007\ntrain\\café\\2.jpg,b",
        "path,site\ncat/1.jpg,007\ncafe\u0301/2.jpg,b",
        "Sites\r\n\r\npath ; site\r\ncat/1.jpg ; 007\r\ncafé/2.jpg;b\r\n",
    ],
)
def test_forms(tmp_path, text, prefix):
    assert read(tmp_path, text, [prefix + name for name in NAMES]) == ["007", "b"]


def test_utf_16(tmp_path):
    assert read(tmp_path, "path\tsite\ncat/1.jpg\ta\ncafé/2.jpg\tb", NAMES, "utf-16") == ["a", "b"]


def test_a_few_samples_are_found_among_many_rows(tmp_path):
    rows = "".join(f"s{number},{number}.jpg\n" for number in range(3000))
    assert read(tmp_path, f"site,path\n{rows}", ["1.jpg"]) == ["s1"]


def test_a_validation_image_never_takes_the_row_of_its_namesake(tmp_path):
    with pytest.raises(DataError, match=r"(?s)lacks 1 of the 2.*val/cat/1\.jpg"):
        read(tmp_path, "path,site\ncat/1.jpg,a", ["train/cat/1.jpg", "val/cat/1.jpg"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path,place\ncat/1.jpg,a", "site, but has path, place"),
        ("path,site\n1.jpg,a", "none of its columns.*such as cat/1.jpg"),
        ("path,site\ncat/1.jpg,a", "lacks 1 of the 2 samples.*café/2.jpg"),
        ("path,site\ncat/1.jpg,a\ncafé/2.jpg,b\n./cat/1.jpg,c", "line 2 and again on line 4"),
        ("path,site\ncat/1.jpg,a\ncafé/2.jpg,", "site is empty on line 3"),
    ],
)
def test_what_is_missing_or_repeated_is_refused(tmp_path, text, words):
    with pytest.raises(DataError, match=f"(?s)meta.csv.*{words}"):
        read(tmp_path, text)


def test_rows_outside_training_get_their_value_if_they_have_one(tmp_path):
    (tmp_path / "meta.csv").write_text("path,site\ncat/1.jpg,a\nval/cat/2.jpg,b")
    names = ["train/cat/1.jpg", "val/cat/1.jpg", "val/cat/2.jpg"]
    assert read_column(tmp_path / "meta.csv", names, "site", required=1) == ["a", "", "b"]
