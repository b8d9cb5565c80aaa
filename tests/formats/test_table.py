import pytest

from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError
from shardsmith.formats.params import ReadParams
from shardsmith.formats.table import open_listed
from shardsmith.pipelines.split import split
from tests.support.files import json_of, put
from tests.support.trees import flat
from tests.support.written import greys


@pytest.fixture
def opened(tmp_path):
    def opened(text, encoding="utf-8", **options):
        for name in ("d/a.jpg", "d/é.jpg", "d/c.jpg"):
            put(tmp_path / name, "image")
        path = put(tmp_path / "list.csv", text.encode(encoding))
        return open_listed(path, ReadParams.parse(options))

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
        "d/é.jpg 10\nd/a.jpg 2",
        "My set\r\npath label\r\n\r\n d/é.jpg   10 \r\n./d/a.jpg 2\r\n",
        "é 10\na 2",
        "é,10\na,2",
        "md5,label\né,10\na,2",
        "img,breed,notes\né.jpg,10,blurred\na.jpg,2,",
        "img,breed,notes\né.jpg,10,\na.jpg,2,blurred",
        "id,breed\ne\u0301,10\na,2",
        "id,breed,Remarks\né,10,blurred\na,2,",
        "diagnosis,id_code\n10,d/é\n2,d/a",
        ",id,photo,grade\n0,5,é.jpg,10\n1,6,a.jpg,2",
    ],
)
def test_forms(opened, text, encoding):
    assert rows_of(opened(text, encoding)) == [("d/é.jpg", 10), ("d/a.jpg", 2)]


def test_a_list_may_have_spaces_and_commas_in_paths_and_labels(opened, tmp_path):
    put(tmp_path / "my d/a b, c.jpg", "image")
    source = opened("d/a.jpg sea lion\nmy d/a b, c.jpg cat")
    assert rows_of(source) == [("d/a.jpg", 1), ("my d/a b, c.jpg", 0)]
    assert source.class_name(1).name == "sea lion"


@pytest.mark.parametrize(
    ("text", "item"), [("d/b.heic 0\nd/a.jpg 1", "d/b.heic"), ("d/c.jpg,\nd/a.jpg,1", "d/c.jpg")]
)
def test_a_bad_first_line_is_not_taken_for_a_title(opened, text, item):
    source = opened(text)
    assert (rows_of(source), [each.item for each in source.rejected]) == ([("d/a.jpg", 1)], [item])


def test_a_first_id_is_not_taken_for_a_header(opened, tmp_path):
    put(tmp_path / "d/ID_1.jpg", "image")
    assert rows_of(opened("ID_1,owl\na,cat")) == [("d/ID_1.jpg", 1), ("d/a.jpg", 0)]
    assert [each.item for each in opened("ID_1,\na,cat\nc,cat").rejected] == ["d/ID_1.jpg"]


def test_a_stray_value_does_not_hide_a_column_of_splits(opened):
    with pytest.raises(DataError, match="line 2: mode is 'trian'"):
        opened("id,label,mode\na,0,trian\nc,1,train\né,0,test")


@pytest.mark.parametrize(
    "text",
    [
        "id,kind,mode\na,owl,Test\nc,sea lion,train",
        "id,label,dataset,fold\na,owl,vienna,test\nc,sea lion,sydney,train",
        "id,kind,data_split\na,owl,test_b\nc,sea lion,train",
        "id,label,invalid,mode\na,owl,0,test\nc,sea lion,1,train",
        "id,kind,in_test\na,owl,True\nc,sea lion,False",
        "id,kind,is_test\na,owl,1.0\nc,sea lion,0.0",
        "d/a.jpg owl test\nd/c.jpg sea lion train",
        "path label split\nd/a.jpg owl test\nd/c.jpg sea lion train",
    ],
)
def test_a_split_is_known_by_its_words_under_any_title(opened, text):
    source = opened(text)
    assert rows_of(source) == [("d/c.jpg", 1), ("d/a.jpg", 0)]
    assert (source.splits["test"], source.class_name(1).name) == (range(1, 2), "sea lion")


def test_abbreviated_splits_are_refused(opened):
    with pytest.raises(DataError, match="line 2: set is 'te', but must be train, val or test"):
        opened("id,label,set\na,0,te\nc,1,tr")


@pytest.mark.parametrize("top", ["", "data/"])
def test_the_folders_in_the_paths_give_the_splits(opened, tmp_path, top):
    names = [f"{top}test/1.jpg", f"{top}train/x/1.jpg"]
    for name in names:
        put(tmp_path / name, "image")
    source = opened(text := f"path,label\n{names[0]},0\n{names[1]},1")
    assert (rows_of(source), source.splits["test"]) == ([(names[1], 1), (names[0], 0)], range(1, 2))
    assert list(opened(text, source_rules="v1").splits) == ["train"]


def test_lists_beside_a_table_give_its_splits(tmp_path):
    for grey, name in enumerate("abc"):
        put(tmp_path / f"in/d/{name}.png", flat(grey))
    table, out = put(tmp_path / "in/all.txt", "a.png 0\nb.png 0\nc.png 0"), tmp_path / "out"
    for name, text in {"train.txt": "c", "test.txt": "a", "val.csv": "id\nother"}.items():
        put(table.with_name(name), text)
    assert split(table, out, format="webdataset", workers=1).ignored == 1
    assert (greys(out), greys(out, "test")) == ([(2, 0)], [(0, 0)])
    assert validate(out, source=table, workers=1).ok
    assert open_listed(table, ReadParams(split_lists=False)).splits == {"train": range(3)}
    assert open_listed(table.rename(table.with_name("train_all.txt"))).splits == {"train": range(3)}


def test_celebas_coded_partition_is_not_passed_over(opened, tmp_path):
    put(tmp_path / "list_eval_partition.txt", "a.jpg 0\nc.jpg 2")
    with pytest.raises(
        DataError, match=r"list_eval_partition\.txt: names images.*--no-split-lists"
    ):
        opened("a.jpg 1\nc.jpg 2")
    put(tmp_path / "splits.csv", "path,split\na.jpg,train\nc.jpg,test")
    source = opened("a.jpg 1\nc.jpg 2", sidecars="list_eval_*")
    assert source.splits == {"train": range(1), "test": range(1, 2)}


def test_a_path_may_begin_with_a_slash_as_in_places365(opened):
    assert rows_of(opened("/d/a.jpg 0\n/d/c.jpg 1")) == [("d/a.jpg", 0), ("d/c.jpg", 1)]


def test_a_label_after_an_id_may_have_spaces(opened, tmp_path):
    for name in ("d/0001.jpg", "d/0002.jpg"):
        put(tmp_path / name, "image")
    source = opened("0001 A300B4\n0002 Cessna 172")
    assert rows_of(source) == [("d/0001.jpg", 0), ("d/0002.jpg", 1)]
    assert source.class_name(1).name == "Cessna 172"


def test_trains_are_classes_and_splits_are_not(opened):
    source = opened("d/a.jpg bullet train\nd/c.jpg freight train")
    assert (list(source.splits), source.class_name(0).name) == (["train"], "bullet train")
    with pytest.raises(DataError, match="gives the label"):
        opened("img,split\nd/a.jpg,train\nd/c.jpg,test")


def test_keys_name_the_columns_where_that_is_unclear(opened):
    text = "Dogs\nphoto_id,owner_id,breed,age\na,c,pug,3\nc,a,collie,4"
    with pytest.raises(DataError, match=r"gives the image. Name it with --image-key"):
        opened(text)
    with pytest.raises(DataError, match=r"gives the label. Name it with --label-key"):
        opened(text, image_key="photo_id")
    source = opened(text, image_key="Photo ID", label_key="age")
    assert rows_of(source) == [("d/a.jpg", 3), ("d/c.jpg", 4)]


@pytest.mark.parametrize("folder", ["in/train", "elsewhere"])
def test_an_id_must_be_unique_or_images_must_say_where(tmp_path, folder):
    for grey, name in enumerate(
        [f"{folder}/1.png", f"{folder}/x/2.png", "in/a/1.png", "in/b/1.png"]
    ):
        put(tmp_path / name, flat(grey))
    table, out = put(tmp_path / "in/labels.csv", "id,breed\n1,pug\n2,collie"), tmp_path / "out"
    with pytest.raises(DataError, match=r"line 2: 1 may be any of a/1.png, b/1.png.*--images"):
        split(table, out, workers=1)
    how = {"images": tmp_path / folder, "workers": 1}
    split(table, out, format="webdataset", shuffle=False, **how)
    assert greys(out) == [(0, 1), (1, 0)]
    assert validate(out, source=table, **how).ok
    assert inspect(table, **how)[0].class_names == {0: "collie", 1: "pug"}


def test_an_id_without_an_image_is_a_bad_item(opened):
    source = opened("id,breed\na,pug\nlost,pug")
    assert (len(source), [each.item for each in source.rejected]) == (1, ["lost"])


def test_labels_that_differ_only_in_case_are_refused_unless_literal(opened):
    text = "path,label\nd/a.jpg,Cat\nd/c.jpg,dog\nd/é.jpg,cat"
    with pytest.raises(
        DataError, match=r"line 4: .*'cat', but 'Cat' in .*line 2.*--literal-labels"
    ):
        opened(text)
    assert opened(text, literal_labels=True).labels.tolist() == [0, 2, 1]


def test_two_encodings_of_an_accent_are_one_label_and_near_spellings_are_refused(opened):
    assert opened("d/a.jpg,thé\nd/c.jpg,the\u0301\nd/é.jpg,tea").labels.tolist() == [1, 1, 0]
    for other in ("sea lion.", "sea  lion", "\uff53ea lion"):
        with pytest.raises(DataError, match="Spell them alike"):
            opened(f"d/a.jpg,sea lion\nd/c.jpg,{other}")


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        *((good, bad) for good in ("cat", "3") for bad in ("nan", "NA", "n/a", "#DIV/0!")),
        ("3", "three"),
    ],
)
def test_a_missing_value_or_a_stray_word_is_a_bad_item_unless_literal(opened, good, bad):
    text = f"path,label\nd/a.jpg,{good}\nd/c.jpg,{bad}\nd/é.jpg,{good}"
    source = opened(text)
    (item,) = source.rejected
    assert (item.item, f"{bad!r} in list.csv, line 3" in item.reason) == ("d/c.jpg", True)
    assert source.labels.tolist() == [3 if good == "3" else 0] * 2
    literal = opened(text, literal_labels=True)
    assert {each.name for each in literal.classes.values()} == {good, bad}


def test_an_empty_label_is_a_bad_item_unless_all_of_test_has_none(opened):
    source = opened("path,label,set\nd/a.jpg,1,train\nd/c.jpg,,train\nd/é.jpg,,test")
    assert (source.splits, source.ignored) == ({"train": range(1)}, 1)
    assert [each.reason for each in source.rejected] == [
        "has no label in list.csv, line 3. Fill it in."
    ]


def test_digits_among_letters_are_names(opened):
    assert opened("d/a.jpg,2\nd/é.jpg,B\nd/c.jpg,A").labels.tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("title", "cells", "splits"),
    [
        ("set", "test train dev", "test train val"),
        ("Subset", "Training testing Training", "train test train"),
        ("data set", "valid train train", "val train train"),
        ("is_valid", "True False false", "val train train"),
        ("is_training_image", "1 0 1", "train test train"),
        ("is_valid,is_test", "0,1 0,0 1,0", "test train val"),
        ("set", "lego duplo lego", "train train train"),
    ],
)
def test_the_split_is_honoured_under_its_usual_titles(opened, title, cells, splits):
    names = ["d/a.jpg", "d/c.jpg", "d/é.jpg"]
    lines = (f"{name},0,{cell}" for name, cell in zip(names, cells.split(), strict=True))
    source = opened("\n".join([f"path,label,{title}", *lines]))
    found = {source.name(row): split for split, rows in source.splits.items() for row in rows}
    assert [found[name] for name in names] == splits.split()


@pytest.mark.parametrize("is_own", [True, False])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"partition": "natural", "by": "site"}, "line 4: site is 'oslo', but 'Oslo' in .*line 2"),
        ({"val": 0.3, "group_by": "site"}, "line 4: site is 'oslo', but 'Oslo' in .*line 2"),
        (
            {"partition": "continuous", "by": "age", "strictness": 1, "clients": 2},
            "line 3: age is 'old', but must be a number",
        ),
        (
            {"partition": "natural", "by": "ward"},
            r"(line 3: ward is empty|ward is empty on line 3)",
        ),
    ],
)
def test_a_bad_metadata_cell_is_blamed_on_its_line(tmp_path, is_own, options, words):
    cells = ["Oslo,3,a", "Rome,old,", "oslo,5,b"]
    lines = [f"{n}/{n}.png,{n},{own}" for n, own in enumerate(cells)]
    for n in range(3):
        put(tmp_path / f"in/{n}/{n}.png", flat(n))
    table = put(tmp_path / "in/rows.csv", "\n".join(["path,label,site,age,ward", *lines]))
    source, metadata = (table, None) if is_own else (table.parent, table)
    with pytest.raises(DataError, match=f"^{table}[,:] {words}"):
        split(source, tmp_path / "out", metadata=metadata, workers=1, **options)
    if options.get("by") == "site":
        split(
            source, tmp_path / "out", metadata=metadata, literal_labels=True, workers=1, **options
        )
        assert json_of(tmp_path / "out/partition.json")["clients"] == [[0], [1], [2]]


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
        ("name,kind,more\nd/a.jpg,1,2", "unclear which of its columns .* gives the label"),
        ("d/a.jpg,1,2", "needs the columns path and label"),
        ("path,label", "no rows"),
        ("path,label,label\nd/a.jpg,1,2", "has 2 columns named label"),
        ("path,label\n,1", "line 2: lacks a path"),
        ("path,label\nd/a.jpg,1\nd/c.jpg,1\n./d/a.jpg,2", "line 4: lists d/a.jpg, as line 2"),
        ("path,label\nd/a.jpg,1\nd/c.jpg,-1", "line 3: the label is -1"),
        ("path;label\nd/a.jpg;1 200", "line 2: the label is 1 200"),
        ("path;label\nd/a.jpg;1.000", "line 2: the label is 1.000"),
        ("path,label\nd/a.jpg,0.5", "line 2: the label is 0.5"),
        ("path,label,split\nd/a.jpg,1,extra", "line 2: split is 'extra'"),
        ("path,label,set\nd/a.jpg,1,train\nd/c.jpg,1,tset", "line 3: set is 'tset'"),
        ("path,label,set\nd/a.jpg,1,0\nd/c.jpg,1,2", "line 2: set is '0'"),
        ("path,set,label\nd/a.jpg,,1", "line 2: set is ''"),
        ("path,label,is_valid\nd/a.jpg,1,maybe", "line 2: .* must be true or false"),
        ("path,label,set,is_valid\nd/a.jpg,1,train,True", "line 2: .* give different splits"),
        ('path,label\nd/a.jpg,"cat\nd/c.jpg,dog\n', "a quote opens after line 1"),
    ],
)
def test_refusals(opened, text, words):
    with pytest.raises(DataError, match=f"list.csv.*{words}"):
        opened(text)


@pytest.mark.parametrize(
    ("title", "cells", "fix"),
    [
        ("test", ("False", "True"), "Rename it to is_test"),
        ("valid", ("1", "0"), "Rename it to is_valid"),
        ("partition", ("0", "2"), "must be train, val or test"),
    ],
)
def test_a_column_that_may_be_the_split_is_not_passed_over(opened, title, cells, fix):
    text = f"path,label,{title}\nd/a.jpg,1,{cells[0]}\nd/c.jpg,2,{cells[1]}"
    with pytest.raises(DataError, match=f"line 2: .*{fix}"):
        opened(text)
    assert list(opened(text, source_rules="v1").splits) == ["train"]


def test_a_column_called_test_may_hold_the_label_or_anything_else(opened):
    assert opened("path,test\nd/a.jpg,1\nd/c.jpg,0").labels.tolist() == [1, 0]
    assert list(opened("path,label,test\nd/a.jpg,1,PCR\nd/c.jpg,0,0").splits) == ["train"]


def test_images_without_a_row_are_counted(opened):
    assert opened("path,label\nd/a.jpg,1").ignored == 2
