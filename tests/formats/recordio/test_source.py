import os
import struct

import numpy as np
import pytest

from shardsmith.core.errors import DataError
from shardsmith.formats.recordio.format import open_recordio
from tests.support.opened import IMPOSTORS, add_litter, labelled_payloads, opened
from tests.support.plain_recordio import (
    MAGIC,
    PNG,
    framed,
    image,
    image_data,
    images,
    insightface,
    write_rec,
)

LABELS = [4, 4, 9, 9, 9, 4, 2]
IMAGES = images(LABELS)
EXPECTED = [(label, payload) for _, label, payload in IMAGES]
WITH_ZERO = [(8, image(0)), *EXPECTED]
AS_ARRAYS = [(key, [label, 1], payload) for key, label, payload in IMAGES]
WITH_GAPS = [(key * 3, label, payload) for key, label, payload in IMAGES]
BOOKS = insightface(LABELS)[len(LABELS) :]


def read(path, layout=None):
    source = opened(open_recordio, path, layout)
    assert not source.rejected
    return labelled_payloads(source, path)


@pytest.fixture
def faces(tmp_path):
    return write_rec(tmp_path / "faces", insightface(LABELS))


def edit_lines(folder, edit):
    index = folder / "train.idx"
    index.write_text("".join(f"{line}\n" for line in edit(index.read_text().splitlines())))


SETS = {
    "insightface": (IMAGES + BOOKS, EXPECTED),
    "insightface, record 0 first": (BOOKS[-1:] + IMAGES + BOOKS[:-1], EXPECTED),
    "insightface, no record 0": (IMAGES + BOOKS[:-1], EXPECTED),
    "insightface, labels as arrays": (AS_ARRAYS + BOOKS, EXPECTED),
    "fedfr": ([*IMAGES, (0, [8, 3], b"")], EXPECTED),
    "fedfr client": ([*IMAGES, (0, [8, 3, 100], b"")], EXPECTED),
    "fedfr, record 0 with an image": ([*IMAGES, (0, [8, 3], image(7))], EXPECTED),
    "fedfr, and keys with gaps": ([*WITH_GAPS, (0, [22, 3], image(7))], EXPECTED),
    "no record 0": (IMAGES, EXPECTED),
    "record 0 an image": ([(0, 8, image(0)), *IMAGES], WITH_ZERO),
    "record 0 an image with two labels": ([(0, [8, 3], image(0)), *AS_ARRAYS], WITH_ZERO),
    "keys with gaps, out of order": (WITH_GAPS[::-1], EXPECTED),
}


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("name", SETS)
def test_every_image_and_nothing_else(name, has_index, tmp_path, caplog):
    records, expected = SETS[name]
    write_rec(tmp_path, records)
    if not has_index:
        (tmp_path / "train.idx").unlink()
    assert read(tmp_path) == expected
    assert ("train.rec: has no .idx" in caplog.text) != has_index


@pytest.mark.parametrize("records", [IMAGES, IMAGES + BOOKS, AS_ARRAYS + BOOKS])
def test_without_index_or_distinct_ids_the_keys_are_positions(records, tmp_path):
    (write_rec(tmp_path, records, ids=0) / "train.idx").unlink()
    assert read(tmp_path) == EXPECTED
    assert opened(open_recordio, tmp_path).store.position.tolist() == list(range(7))


def test_an_id_that_is_the_magic_word(tmp_path):
    key = int.from_bytes(MAGIC, "little")
    (write_rec(tmp_path, [(key, 3, image(1))]) / "train.idx").unlink()
    assert opened(open_recordio, tmp_path).store.position.tolist() == [key]


def test_layout_overrides(tmp_path):
    write_rec(tmp_path / "a", [*IMAGES, (0, [8, 3], image(0))])
    assert read(tmp_path / "a", "plain") == WITH_ZERO
    write_rec(tmp_path / "b", [(0, [8, 3], image(0)), *AS_ARRAYS])
    assert read(tmp_path / "b", "fedfr") == EXPECTED
    with pytest.raises(DataError, match="record 0 is an image with one label"):
        read(write_rec(tmp_path / "c", images(LABELS, 0)), "fedfr")


@pytest.mark.parametrize("first", [2**24 - 9, 2**24 - 3, 2**24, 17_091_651, 17_091_652])
def test_keys_past_float32_with_rounded_ranges(first, tmp_path):
    write_rec(tmp_path, insightface(LABELS, first))
    assert read(tmp_path) == [(label, payload) for _, label, payload in images(LABELS, first)]


def test_heads_across_the_ends_of_blocks(tmp_path):
    sizes = [2**22 - 32 - 4 * n for n in (1, 1, 3, 3)]
    payloads = [PNG.ljust(size - 8, b"x") for size in sizes] + [PNG]
    datas = [image_data([n, 0], n, payload) for n, payload in enumerate(payloads)]
    content = b"".join(MAGIC + struct.pack("<I", len(data)) + data for data in datas)
    (tmp_path / "train.rec").write_bytes(content)
    assert read(tmp_path) == list(enumerate(payloads))


def test_a_key_may_be_any_63_bit_number(tmp_path):
    write_rec(tmp_path, IMAGES[:2])
    for plus in ("", "+"):
        (tmp_path / "train.idx").write_text(f"{2**63 - 1}\t0\n{plus}1\t{plus}52.0\n")
        assert opened(open_recordio, tmp_path).store.position.tolist() == [1, 2**63 - 1]
    (tmp_path / "train.idx").write_text(f"1\t0\n{2**63}\t52\n")
    with pytest.raises(DataError, match=r"line 2: .* needs a key and an offset"):
        read(tmp_path)


def test_offsets_past_4_gib(tmp_path):
    """Nine huge records, which are holes in the file, lie amid small ones."""
    huge, lines = 2**29 - 64, []
    with (tmp_path / "far.rec").open("wb") as file:
        for key in range(1, 210):
            lines.append(f"{key}\t{file.tell()}\n")
            if not 100 < key < 110:
                file.write(framed(image_data(3, key, image(key))))
            else:
                file.write(MAGIC + struct.pack("<I", huge) + (head := image_data(4, key, PNG)))
                file.seek(huge - len(head), os.SEEK_CUR)
    (tmp_path / "far.idx").write_text("".join(lines))
    assert int(lines[-1].split()[1]) > 2**32
    source = opened(open_recordio, tmp_path / "far.rec")
    assert source.labels.tolist() == [3] * 100 + [4] * 9 + [3] * 100
    assert source.store.take(np.array([208, 0])).read() == [image(209), image(1)]


SAVED = {
    "spaces": lambda text: text.replace("\t", "  ").encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "blank lines and padding": lambda text: text.replace("\n", " \n\n ").encode(),
    "numbers with a point": lambda text: text.replace("\n", ".0\n").encode(),
    "semicolons": lambda text: text.replace("\t", ";").encode(),
    "title and header": lambda text: f"Face index\n\nKEY,Offset\n{text}".encode(),
    "sorted as text": lambda text: "\n".join(sorted(text.splitlines())).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_an_index_as_people_save_it(name, faces):
    (faces / "train.idx").write_bytes(SAVED[name]((faces / "train.idx").read_text()))
    assert read(faces) == EXPECTED


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lines: lines[:3], r"idx: does not list the record at offset 156 .*stale"),
        (lambda lines: lines[:5], r"idx: does not list the record at offset 268 .*stale"),
        (lambda lines: lines[1:], r"idx: does not list the record at offset 0 "),
        (lambda lines: [*lines[:2], "3"], r"idx, line 3: has '3', but needs a key and an offset"),
        (lambda lines: [lines[0], "", "2\t56"], r"idx, line 3: no record .* at offset 56"),
        (lambda lines: [lines[0], "2\t53"], r"idx, line 2: .*53, which is no multiple of 4"),
        (lambda lines: [lines[0], "2\t-52"], r"idx, line 2: has '2\\t-52'"),
        (lambda lines: [lines[0], "2\t8000"], r"idx, line 2: offset 8000 is past the end"),
        (lambda lines: [lines[0], "1\t52"], r"idx, line 2: the key 1 is listed twice"),
        (lambda lines: [*lines, "99\t52"], r"idx, line 13: the offset 52 is listed twice"),
    ],
)
def test_a_bad_index(edit, message, faces):
    edit_lines(faces, edit)
    with pytest.raises(DataError, match=message):
        read(faces)


def test_the_index_of_another_file(faces, tmp_path):
    other = write_rec(tmp_path / "other", [(key, 1, PNG) for key in range(5)])
    (other / "train.idx").replace(faces / "train.idx")
    with pytest.raises(DataError, match=r"idx, line 2: no record of train.rec begins at offset 40"):
        read(faces)


@pytest.mark.parametrize("has_index", [True, False])
def test_a_rec_cut_anywhere_in_its_last_record(has_index, tmp_path):
    rec = write_rec(tmp_path, IMAGES[:5]) / "train.rec"
    if not has_index:
        (tmp_path / "train.idx").unlink()
    content = rec.read_bytes()
    for length in range(209, len(content)):
        rec.write_bytes(content[:length])
        with pytest.raises(DataError, match=r"train\.rec.* offset 208"):
            read(tmp_path)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (images([1, 0.5]), "record 2: has the label 0.5"),
        (images([1, 1, -1]), "record 3: has the label -1"),
        (images([float("nan")]), "record 1: has the label nan"),
        (images([[2, 5, 1, 0.1, 0.1, 0.9, 0.9]] * 2), "lists of boxes"),
        ([(1, 1, b"a sentence"), (2, 0, b"another")], "no images"),
        ([(0, [1, 0], b"")], "no images"),
    ],
)
def test_other_kinds_of_set(records, message, tmp_path):
    with pytest.raises(DataError, match=f"train.rec.*{message}.*not a classification set"):
        read(write_rec(tmp_path, records))


def test_records_without_a_header(tmp_path):
    (tmp_path / "train.rec").write_bytes(framed(b"a raw line") * 2)
    with pytest.raises(DataError, match=r"offset 0: has no image header.*not a classification"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["train.rec", "train.idx"])
@pytest.mark.parametrize("kind", IMPOSTORS)
def test_impostors(kind, name, faces):
    (faces / name).write_bytes(IMPOSTORS[kind])
    with pytest.raises(DataError, match=f"{name}: is (an? )?{kind}"):
        read(faces)


def test_finding_the_rec(faces, tmp_path):
    add_litter(faces)
    assert read(tmp_path) == read(faces / "train.rec") == read(faces / "train.idx") == EXPECTED
    (faces / "train.rec").rename(faces / "a.rec")
    assert read(faces) == EXPECTED
    (faces / "b.rec").touch()
    with pytest.raises(DataError, match=r"has no train.rec, but a.rec, b.rec"):
        read(faces)
    (tmp_path / "faces.zip").write_bytes(b"PK\3\4")
    with pytest.raises(DataError, match=r"faces.zip: is an archive.*Unpack"):
        read(tmp_path / "faces.zip")


def test_a_change_after_indexing(faces):
    source = opened(open_recordio, faces)
    write_rec(faces, images([1] * 20))
    with pytest.raises(DataError, match=r"train.rec: changed while it was in use"):
        labelled_payloads(source, faces)
