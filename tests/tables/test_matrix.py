import pytest

from shardsmith.core.errors import DataError
from shardsmith.tables.matrix import read_matrix

COUNTS, SHARES, PETS = [[5, 0], [2, 30]], [[0.25, 0], [0.75, 1]], ("cat", "dog")


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "matrix.csv").write_bytes(text.encode(encoding))
    matrix = read_matrix(tmp_path / "matrix.csv")
    return matrix.values.tolist(), matrix.classes


@pytest.mark.parametrize(
    ("text", "values", "classes"),
    [
        ("5,0\n2,30", COUNTS, None),
        ("north,5,0\nsouth,2,30", COUNTS, None),
        ("cat,dog\n5,0\n2,30", COUNTS, PETS),
        ("hospital,cat,dog\nnorth,5,0\nsouth,2,30", COUNTS, PETS),
        ("Client ID,cat,dog\n0,5,0\n1,2,30", COUNTS, PETS),
        (",cat,dog\n0,5,0\n1,2,30", COUNTS, PETS),
        ('"cat","dog"\n"a",5,0\n"b",2,30', COUNTS, PETS),
        (",0,1\n0,5,0\n1,2,30", COUNTS, ("0", "1")),
        ("client,7,3\na,5,0\nb,2,30", COUNTS, ("7", "3")),
        ("client_0,5,0\nclient_1,2,30", COUNTS, None),
        ("Our split\n\n cat ; dog \r\n5;0\r\n\r\n2;30\r\n", COUNTS, PETS),
        ("cat,dog,client\n5,0,0\n2,30,1", COUNTS, PETS),
        ("cat,dog,hospital\n5,0,north\n2,30,south", COUNTS, PETS),
        ("5,0,north\n2,30,south", COUNTS, None),
        ("client,cat,dog,Notes\na,5,0,new in May\nb,2,30,", COUNTS, PETS),
        ("cat,comment,dog\n5,,0\n2,,30", COUNTS, PETS),
        ("site,cat,dog,contact\na,5,0,ward 3\nb,2,30,lab", COUNTS, PETS),
        ("client,cat,dog,contact\n0,5,0,ward 3\n1,2,30,lab", COUNTS, PETS),
        ("notes,client,cat,dog\nnew,north,5,0\n,south,2,30", COUNTS, PETS),
        ("5\t0\n2\t30", COUNTS, None),
        ("5.000000e+00,0.0\n2,3e1", COUNTS, None),
        ("0,1\n0.25,0\n.75,1.000", SHARES, ("0", "1")),
        ("cat;dog\n0,25;0\n0,75;1", SHARES, PETS),
        ("25%,0%\n75 %,100%", SHARES, None),
        ("0,1\n1,0", [[0, 1], [1, 0]], None),
        ("cat\n4\n5", [[4], [5]], ("cat",)),
    ],
)
def test_forms(tmp_path, text, values, classes):
    assert read(tmp_path, text) == (values, classes)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_does_not_make_a_header(tmp_path, encoding):
    assert read(tmp_path, "5,0\n2,30", encoding) == (COUNTS, None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("\n\n", "no numbers"),
        ("cat,dog", "no numbers"),
        ("5,0\n2", "line 2: has 1 cells"),
        ("5,0\n2,-3", "line 2, column 2: is '-3'"),
        ("5,0\nx,3", "line 2, column 1: is 'x'"),
        ("5,,1\n2,3,1", "line 1, column 2: is ''"),
        (",4,1\n2,3,1\n5,5,5", "line 1: could be"),
        ("n/a,0\n2,3", "line 1: could be"),
        ("cat,dog\n5,n/a\n2,n/a", "line 2, column 2: is 'n/a'"),
        ("5,0\n2,nan", "is 'nan'"),
        ("a;b\n1,200;3", "is '1,200'"),
        ("a;b\n1.200;3", "is '1.200'"),
        ("0,1,2\n5,5,5", "could be the labels"),
        ("site a,0,1,2\nsite b,5,5,5", "could be the labels"),
        ("client,cat\na,5\nb,2\nTotal,7", "line 4: .*totals"),
    ],
)
def test_what_is_broken_or_ambiguous_is_refused(tmp_path, text, words):
    with pytest.raises(DataError, match=f"matrix.csv.*{words}"):
        read(tmp_path, text)
