import pickle

import pytest

from shardsmith.core.errors import DataError
from shardsmith.images.masks import Palette
from shardsmith.tables.palette import read_palette

ROWS = "0,background,0,0,0\n7,café,255,0,10\n"
HEADER = "label,name,r,g,b\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "palette.csv").write_bytes(text.encode(encoding))
        return read_palette(tmp_path / "palette.csv")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        HEADER + ROWS,
        "Colours of 2024\n\n" + ROWS,
        "Colours\n" + (HEADER.upper() + ROWS).replace(",", " ; ").replace("\n", "\r\n\r\n"),
        "Name\tRed\tGreen\tBlue\tLabel\tnote\ncafé\t2.55e+02\t0,0\t010\t7\tx\nbackground\t0\t0\t0\t0\n",
    ],
)
def test_every_spelling_gives_the_same_palette(read, text, encoding):
    expected = Palette({0: "background", 7: "café"}, {(0, 0, 0): 0, (255, 0, 10): 7})
    assert pickle.loads(pickle.dumps(read(text, encoding))) == expected


def test_colours_may_share_a_label(read):
    palette = read(ROWS + "7,bar,1,1,1\n")
    assert (palette.labels[1, 1, 1], palette.names[7]) == (7, "café")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "lists no colours"),
        (ROWS + "8,x,0,0,0\n", r"line 3: gives the colour \(0, 0, 0\) to label 8, but label 0"),
        (ROWS + "256,x,1,1,1\n", "line 3: label is '256'"),
        ("1,x,0.5,1,1\n", "line 1: r is '0.5'"),
        ("1,x,0.5,0.5,0.5\n" + ROWS, "line 1: r is '0.5'"),
        ("1,x,#ff0000\n" + ROWS, "line 1: has 1, x, #ff0000, but needs label"),
        ("1,2,3,4,5,6\n", "line 1: has 1, 2, 3, 4, 5, 6, but needs label"),
        ("id,class,blue,green,red\n" + ROWS, "line 1: has the header id, class"),
    ],
)
def test_faults_name_the_line(read, text, message):
    with pytest.raises(DataError, match=f"palette.csv.*{message}"):
        read(text)
