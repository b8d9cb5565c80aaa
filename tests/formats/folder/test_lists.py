"""Class folders whose splits are in lists, as Food-101 has them."""

import pytest

from shardsmith.checks.duplicates import duplicates
from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError
from shardsmith.formats.folder.source import open_folder
from shardsmith.formats.params import ReadParams
from shardsmith.pipelines.imagefolder import imagefolder
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from tests.support.files import put
from tests.support.trees import flat

IMAGES = ["cat/1", "cat/2", "hot dog/1", "hot dog/2"]
DIVIDED = {"train": ["cat/2", "hot dog/1"], "test": ["cat/1", "hot dog/2"]}
TRAIN, TEST = ("\n".join(names) for names in DIVIDED.values())
CUB = {
    "images.txt": "\n".join(f"{n} {name}.png" for n, name in enumerate(IMAGES, 1)),
    "train_test_split.txt": "1 0\n2 1\n3 1\n4 0",
    "image_class_labels.txt": "1 1\n2 1\n3 2\n4 2",
    "classes.txt": "1 cat\n2 hot dog",
}


@pytest.fixture
def tree(tmp_path):
    def make(files):
        for grey, name in enumerate(IMAGES):
            put(tmp_path / f"in/images/{name}.png", flat(grey))
        for name, text in files.items():
            put(tmp_path / "in" / name, text)
        return tmp_path / "in"

    return make


def read(path, **options):
    source = open_folder(path, ReadParams.parse(options))
    names = [source.name(row).removeprefix("images/")[:-4] for row in range(len(source))]
    classes = [source.class_name(label).name for label in source.labels.tolist()]
    assert classes == [name.partition("/")[0] for name in names]
    return {split: names[rows.start : rows.stop] for split, rows in source.splits.items()}


@pytest.mark.parametrize(
    "files",
    [
        {"meta/train.txt": TRAIN, "meta/test.txt": TEST, "meta/classes.txt": "cat\nhot dog"},
        {"meta/test.txt": TEST},
        {"TestImages.txt": "\ufeffcat\\1.png\r\nhot dog\\2.png\r\n\r\n"},
        {"test.txt": "/data/images/cat/1.png 0\n/data/images/hot dog/2.png 1\ncat/deleted.png 0"},
        {"test.csv": "label;path\ncat;cat/1.png\nhot dog;hot dog/2.png"},
        {"all.csv": "path,set\ncat/1.png,test\ncat/2.png,train\nhot dog/1,train\nhot dog/2,test"},
        CUB,
        {"all.csv": "path,set,nearest\ncat/1,test,hot dog/1.png\nhot dog/2,test,images/cat/2.png"},
        {"test.txt": TEST, "blurred.csv": "path,split\ncat/2.png,train"},
        {"ImageSets/Main/trainval.txt": TRAIN, "ImageSets/Main/testlist01.txt": TEST},
        {"art_train.txt": TRAIN, "art_test.txt": TEST, "test.json": "{}"},
        {"test.txt": "CAT/1.JPG big cat\nhot dog/2.jpg hot dog"},
        {"test.lst": "0\t0\tcat/1.png\n1\t1\thot dog/2.png"},
        {"test.jsonl": '{"y": 0, "file": "cat/1.png"}\n{"y": 1, "file": "hot dog/2.png"}'},
        {"train.csv": "path,in_test\ncat/1,1\ncat/2,0\nhot dog/1,0\nhot dog/2,1"},
    ],
)
def test_lists_give_the_splits(tree, files):
    assert read(source := tree(files)) == DIVIDED
    assert read(source, levels="label") == DIVIDED
    assert read(source, split_lists=False) == {"train": IMAGES}


@pytest.mark.parametrize(
    "files",
    [
        {"meta/classes.txt": "cat\nhot dog", "requirements-dev.txt": "pytest"},
        {"test_scores.json": "{}", "latest.txt": TEST, "splitting.txt": "notes"},
        {"all.csv": "path,label,set\ncat/1.png,cat,train\nhot dog/1.png,hot dog,train"},
        {"train.txt": "1.png\n2.png"},
        {"scores.csv": "model,split,score\nlarge,first,1"},
    ],
)
def test_other_files_hold_nothing_out(tree, caplog, files):
    assert read(tree(files)) == {"train": IMAGES}
    assert not caplog.text


def test_an_image_in_no_list_is_left_out_and_counted(tree, caplog):
    source = tree({"train.txt": TRAIN, "val.txt": "cat/1"})
    assert read(source) == {"train": DIVIDED["train"], "val": ["cat/1"]}
    assert open_folder(source).ignored == 3
    assert "no split lists 1 image, such as images/hot dog/2.png" in caplog.text


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"test.txt": "cat/1\n2.png"}, r"test.txt, line 2: .* images/cat/2.png, images/hot dog/2"),
        ({"test1.txt": TEST, "train2.txt": TEST}, "cat/1.png for train, but test1.txt has it for"),
        ({"train_test_split.txt": "1 0\n2 1"}, "train_test_split.txt: seems to hold a split"),
        ({"train.txt": "cat/1", "test.txt": "others/7.png\n1\n2"}, "test.txt: seems to hold"),
        ({"val.txt": "cat/1", "lists/test_list.mat": "MATLAB"}, "test_list.mat: seems to hold"),
        ({"trainclasses.txt": "cat", "testclasses.txt": "hot dog"}, "testclasses.txt: seems to"),
        ({"all.csv": "key,mode,n\na7,train,1\nb7,test,1\nc7,train,1"}, "all.csv: seems to hold"),
        ({"test.txt": "heldout/cat/1.jpg"}, "test.txt: seems to hold"),
        ({"eval_predictions.txt": TEST}, "unclear whether they are the val split"),
    ],
)
def test_lists_that_leave_a_doubt_are_refused(tree, files, cause):
    with pytest.raises(DataError, match=f"{cause}.*--no-split-lists"):
        read(source := tree(files))
    assert read(source, split_lists=False) == {"train": IMAGES}


def test_a_table_that_cannot_be_read_is_not_passed_over(tree):
    source = tree({"all.csv": "path,set,by\ncat/1.png,test,Zoë".encode("cp1252")})
    with pytest.raises(DataError, match=r"all\.csv.*UTF-8.*--no-split-lists"):
        read(source)
    assert read(source, sidecars="all.csv") == {"train": IMAGES}


def test_a_list_of_duplicates_in_the_source_changes_no_split(tree):
    source = tree({"test.txt": TEST, "images/cat/2.png": flat(0)})
    assert duplicates(source, out=source / "duplicates.csv", workers=1)
    assert read(source) == DIVIDED


def test_a_sidecar_leaves_no_doubt(tree):
    assert read(tree({"eval_predictions.txt": TEST}), sidecars="eval_*") == {"train": IMAGES}


def test_a_listed_image_that_is_missing_is_a_bad_item(tree, tmp_path):
    source, out = tree({"test.txt": f"name\n{TEST}\ncat/3\n# notes\ncat/4.png 0"}), tmp_path / "out"
    assert read(source) == DIVIDED
    assert [each.item for each in open_folder(source).rejected] == ["cat/3", "cat/4.png"]
    with pytest.raises(DataError, match=r"cat/3: is in test\.txt, line 4, but has no image"):
        split(source, out, workers=1)
    split(source, out, on_error="skip", workers=1)
    assert validate(out, source=source, workers=1).ok


def test_the_lists_of_a_split_whose_folder_is_absent_take_no_training_image(tmp_path):
    for name in ("cat/1", "cat/2", "dog/3"):
        put(tmp_path / f"train/{name}.png", flat(0))
    put(tmp_path / "test.csv", "id\n1\n2")
    with pytest.raises(DataError, match="unclear whether they are the test split"):
        open_folder(tmp_path)
    put(tmp_path / "test.csv", "path\ntest/cat/1.png\n8")
    assert open_folder(tmp_path).splits == {"train": range(3)}
    put(tmp_path / "val.txt", "val/cat/1.png")
    with pytest.raises(DataError, match=r"val\.txt: seems to hold a split"):
        open_folder(tmp_path)


@pytest.mark.parametrize("split", ["val", "test"])
@pytest.mark.parametrize("above", ["", "/home/test/training_data/"])
def test_a_list_may_hold_out_images_of_the_folder_for_training(tmp_path, split, above):
    for name in ("cat/1", "cat/2", "dog/3"):
        put(tmp_path / f"train/{name}.png", flat(0))
    put(tmp_path / f"{split}.txt", f"{above}train/cat/1.png")
    source = open_folder(tmp_path)
    assert [source.name(row) for row in source.splits[split]] == ["train/cat/1.png"]


@pytest.mark.parametrize("split_lists", [True, False])
def test_domains_keep_their_lists(tmp_path, split_lists):
    names = [f"{d}/{c}/{n}.png" for d in ("art", "real") for c in ("axe", "bat") for n in (1, 2)]
    for grey, name in enumerate(names):
        put(tmp_path / "in" / name, flat(grey))
    for domain, own in (("art", names[:4]), ("real", names[4:])):
        put(tmp_path / f"in/{domain}_train.txt", "\n".join(own[::2]))
        put(tmp_path / f"in/{domain}_test.txt", "\n".join(own[1::2]))
    out, options = tmp_path / "out", {"levels": "domain/label", "split_lists": split_lists}
    split(tmp_path / "in", out, workers=1, **options)
    trained = sorted(image[0, 0, 0] for image, _ in open_dataset(out))
    assert trained == list(range(0, 8, 1 + split_lists))
    assert validate(out, source=tmp_path / "in", workers=1).ok


@pytest.mark.parametrize("flags", ["1 0\n2 1\n5 1", "1 0\n2 yes"])
def test_a_flag_that_fits_no_id_is_refused(tree, flags):
    with pytest.raises(DataError, match=r"split.txt, line \d: needs an id from images.txt"):
        read(tree({**CUB, "train_test_split.txt": flags}))


@pytest.mark.parametrize(
    "files",
    [
        {"test.txt": "11\n22"},
        {"train.txt": "12 0\n21 1", "test.txt": "11 0\n22 1\n99 1"},
        {"all.csv": ",id,set,y\n12,11,test,0\n11,12,train,0\n22,21,train,1\n21,22,test,1"},
        {"all.csv": "id,split\n11.0,test\n12.0,train\n21.0,train\n22.0,test"},
        {"test.txt": "12 cat/11.png\n21 dog/22.png"},
    ],
)
def test_images_may_be_listed_by_number(tmp_path, files):
    for name in ("cat/11", "cat/12", "dog/21", "dog/22"):
        put(tmp_path / f"images/{name}.png", flat(0))
    put(tmp_path / "test_labels.txt", "12\n12\n21")
    for name, text in files.items():
        put(tmp_path / name, text)
    assert read(tmp_path) == {"train": ["cat/12", "dog/21"], "test": ["cat/11", "dog/22"]}


def test_no_pipeline_trains_on_a_listed_test_image(tree, tmp_path, caplog):
    source = tree({"meta/train.txt": TRAIN, "meta/test.txt": TEST})
    split(source, tmp_path / "split", workers=1)
    imagefolder(source, tmp_path / "cache", size=4, workers=1)
    assert "its test split (2 images) is left out" in caplog.text
    for out in (tmp_path / "split", tmp_path / "cache"):
        assert [image[0, 0, 0] for image, _ in open_dataset(out)] == [1, 2]
        assert validate(out, source=source, workers=1).ok
    assert [image[0, 0, 0] for image, _ in open_dataset(tmp_path / "split", "test")] == [0, 3]
    assert validate(source, workers=1).ok
