import pytest

from shardsmith.core.errors import DataError
from shardsmith.tables.class_list import listed_classes

IDS = ["n01440764", "n02102040"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"\xef\xbb\xbfn01440764\r\n\r\n  n02102040\t", IDS),
        ("n01440764\nn02102040\n".encode("utf-16"), IDS),
        (b"# mine\nn01440764 tench, Tinca tinca\nn02102040:217\n", IDS),
        (b'WNID;\n"n01440764";\n;\n"n02102040";\n', IDS),
        (b"n01440764, n02102040\n", IDS),
        (b"My classes\n\nn01440764\nn02102040\n", IDS),
        (b"My classes\nName\nsea lion\ncat\n", ["sea lion", "cat"]),
        (b"sep=;\n#N/A\n#DIV/0!\n#note\n007\n", ["#N/A", "#DIV/0!", "007"]),
        (b"3.0\n12,00\n", ["3", "12"]),
        (b"great white shark\n5\n", ["great white shark", "5"]),
        (b"sea lion\n\n5\n\n6\n", ["sea lion", "5", "6"]),
        (b"tench, Tinca tinca\nsea lion\n", ["tench, Tinca tinca", "sea lion"]),
    ],
)
def test_a_file_as_people_save_it(content, expected, tmp_path):
    (tmp_path / "a, b.txt").write_bytes(content)
    assert listed_classes(tuple(str(tmp_path / "a, b.txt").split(","))) == expected


def test_names_and_lists():
    assert listed_classes(("ImageNette",))[:2] == IDS
    assert listed_classes((" 3", "cat ", "")) == ["3", "cat"]


def test_a_file_that_is_missing_or_lists_nothing(tmp_path):
    path = tmp_path / "classes.txt"
    with pytest.raises(DataError, match=r"classes.txt: .*does not exist"):
        listed_classes((str(path),))
    path.write_text("# none yet\nclass\n")
    with pytest.raises(DataError, match=r"classes.txt: lists no classes"):
        listed_classes((str(path),))
