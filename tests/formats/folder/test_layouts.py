"""Trees as people have them are read right, or refused with the flag that settles it."""

import json
import re

import pytest

from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError, UsageError
from shardsmith.formats.folder.source import open_folder
from shardsmith.formats.params import ReadParams
from shardsmith.pipelines.imagefolder import imagefolder
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from tests.support.files import json_of, put
from tests.support.image_bytes import noise, saved
from tests.support.trees import flat
from tests.support.written import greys

PETS = ("cat", "dog")


@pytest.fixture
def tree(tmp_path):
    """Makes the named files. The nth image has the grey n."""

    def make(*names):
        for grey, name in enumerate(" ".join(names).split()):
            put(tmp_path / "in" / name, flat(grey) if name.endswith(".png") else "text")
        return tmp_path / "in"

    return make


def pets(folder):
    return " ".join(f"{folder}/{name}/1.png" for name in PETS)


def read(path, **options):
    """The class of each image, by split."""
    source = open_folder(path, ReadParams.parse(options))
    assert not source.rejected
    return {
        name: [source.class_name(label).name for label in source.labels_of(name).tolist()]
        for name in source.splits
    }


def both(*splits):
    return {name: list(PETS) for name in splits}


def errors_of(source):
    (dataset,) = validate(source, workers=1).datasets
    return " ".join(str(each) for each in dataset.findings if each.severity == "error")


def refused_by_all(source, words):
    out = source.parent / "out"
    for build in (split, imagefolder):
        with pytest.raises(DataError, match=words):
            build(source, out, workers=1)
    with pytest.raises(DataError, match=words):
        sweep(source, out, clients=1, workers=1)
    with pytest.raises(DataError, match=words):
        inspect(source, workers=1)
    assert re.search(words, errors_of(source))


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        ("training_set test_set", "train test"),
        ("TrainImages TestImages", "train test"),
        ("trainset valset testset", "train val test"),
        ("train eval", "train val"),
        ("train dev test", "train val test"),
        ("train dev eval", "train val test"),
        ("Train2017 val2017", "train val"),
        ("seg_train/seg_train seg_test/seg_test", "train test"),
        ("data/train/images data/valid/images", "train val"),
        ("train/train train/test", "train test"),
    ],
)
def test_a_folder_with_a_splits_word_is_that_split(tree, folders, splits):
    source = tree(*map(pets, folders.split()))
    assert read(source) == both(*splits.split())
    (found,) = inspect(source, workers=1)
    assert (found.records, found.classes) == (dict.fromkeys(splits.split(), 2), 2)


def test_a_build_keeps_such_splits_apart(tree, tmp_path):
    source = tree(pets("training_set"), pets("test_set"))
    split(source, out := tmp_path / "out", shuffle=False, workers=1)
    assert (greys(out), greys(out, "test")) == ([(0, 0), (1, 1)], [(2, 0), (3, 1)])
    assert validate(out, source=source, workers=1).ok


@pytest.mark.parametrize(
    "classes",
    [
        "bird cat train",
        "bullet_train freight_train",
        "ant bee bullet_train cat test_tube",
        "mask no_mask",
        "TrainStation contest sunset",
    ],
)
def test_such_words_may_name_classes(tree, classes):
    source = tree(*(f"{name}/1.png" for name in classes.split()))
    assert read(source) == {"train": classes.split()}


def test_a_class_named_train_with_subfolders_is_no_split(tree):
    source = tree("bird/a/1.png cat/b/1.png train/c/1.png train/d/1.png")
    assert read(source) == {"train": ["bird", "cat", "train", "train"]}
    tree("bird/c/1.png bird/d/1.png")
    refused_by_all(source, "classes c, d, give --levels domain/label. For bird, cat, train, give")
    assert read(source, levels="label") == {"train": ["bird"] * 3 + ["cat", "train", "train"]}


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (pets("photo") + " " + pets("sketch"), "classes cat, dog, give --levels domain/label"),
        (pets("train/photo") + " " + pets("train/art"), "--levels split/domain/label"),
        ("cat/train/1.png cat/test/1.png dog/train/1.png dog/test/1.png", "--levels label/split"),
        (pets("train") + " " + pets("val") + " pred/1.png", "beside pred, which is no split"),
        (pets("train") + " " + pets("val") + " " + pets("dev"), "dev, val for one split"),
        (pets("val") + " " + pets("test"), "no split for training"),
        (pets("data") + " " + pets("data/cat") + " docs/1.png", "Name .*data as the source"),
        ("train/1.png test/1.png", "train: holds no folders of images"),
    ],
)
def test_what_is_ambiguous_is_refused_by_every_command(tree, names, words):
    refused_by_all(tree(names), words)


@pytest.mark.parametrize("wrapper", ["", "pacs/kfold/"])
def test_levels_make_columns(tree, tmp_path, wrapper):
    source = tree(pets(f"{wrapper}photo"), pets(f"{wrapper}sketch"), f"{wrapper}sketch/dog/a/2.png")
    how = {"levels": "domain/label", "workers": 1}
    split(source, out := tmp_path / "out", partition="natural", by="domain", **how)
    assert json_of(out / "partition.json")["clients"] == [[0, 1], [2, 3, 4]]
    assert [each["name"] for each in json_of(out / "classes.json")] == list(PETS)
    assert validate(out, source=source, workers=1).ok
    assert [each.labels for each in inspect(source, **how)] == [{0: 2, 1: 3}]
    assert validate(source, **how).ok
    imagefolder(source, out := tmp_path / "arrays", size=4, **how)
    assert greys(out) == [(0, 0), (1, 1), (2, 0), (3, 1), (4, 1)]
    assert validate(out, source=source, workers=1).ok


@pytest.mark.parametrize(
    ("folders", "levels", "expected"),
    [
        ("amazon/images/{} dslr/images/{}", "domain/_/label", {"train": 4}),
        ("{0[0]}/{0}", "_/label", {"train": 2}),
        (
            "seg_train/seg_train/{} seg_test/seg_test/{} seg_pred",
            "split/_/label",
            {"train": 2, "test": 2},
        ),
    ],
)
def test_the_levels_that_a_refusal_offers_give_the_classes(tree, folders, levels, expected):
    path = tree(*(f"{each.format(name)}/1.png" for name in PETS for each in folders.split()))
    with pytest.raises(DataError, match=f"--levels {levels}[ .]"):
        open_folder(path)
    source = open_folder(path, ReadParams(levels=levels))
    assert [each.name for each in source.classes.values()] == list(PETS)
    assert {split: len(rows) for split, rows in source.splits.items()} == expected


def test_omniglots_two_sets_are_no_two_classes(tree):
    names = "images_background/greek images_background/latin images_evaluation/{}"
    path = tree(*(f"{each.format(name)}/1.png" for name in PETS for each in names.split()))
    with pytest.raises(DataError, match=r"which is no split\. Name one of them as the source"):
        open_folder(path)


def test_levels_name_splits_anywhere_and_pass_over_others(tree, caplog):
    source = tree("cat/test/1.png cat/train/1.png dog/test/1.png dog/train/1.png dog/junk/1.png")
    assert read(source, levels="label/split") == both("train", "test")
    assert "junk: is no split, so it is not read" in caplog.text
    assert read(source, levels="_/label") == {"train": ["test", "train", "junk", "test", "train"]}
    with pytest.raises(DataError, match="no training image below folders of a/b/label"):
        read(source, levels="a/b/label")


@pytest.mark.parametrize("levels", ["domain", "label/label", "a/a/label", "label//split"])
def test_levels_need_one_label_and_no_word_twice(levels):
    with pytest.raises(UsageError, match="levels"):
        ReadParams(levels=levels)


@pytest.mark.parametrize(
    "names",
    [
        "images/1.png masks/1.png",
        "JPEGImages/1.png SegmentationClass/1.png",
        "images/1.png annotations/trimaps/1.png",
        "train/images/1.png train/masks/1.png val/images/1.png val/masks/1.png",
        "train_images/1.png train_masks/1.png",
        "train/1.png trainannot/1.png val/1.png valannot/1.png",
    ],
)
@pytest.mark.parametrize("build", [split, imagefolder])
def test_images_and_masks_are_no_classes(tree, tmp_path, names, build):
    with pytest.raises(DataError, match="shardsmith segmentation"):
        build(tree(names), tmp_path / "out", workers=1)


def test_the_one_folder_that_holds_images_is_entered(tree, tmp_path):
    source = tree(pets("images"), "meta/classes.txt Annotation/cat/1 README")
    assert read(source) == both("train")
    assert [each.class_names for each in inspect(source, workers=1)] == [dict(enumerate(PETS))]
    assert "3 files ignored" in str(split(source, tmp_path / "out", workers=1))


def test_a_folder_of_sidecars_takes_no_label_but_an_empty_one_does(tree):
    source = tree("ant/1.png meta/classes.txt zebu/1.png")
    assert open_folder(source).labels.tolist() == [0, 1]
    (source / "bee").mkdir()
    assert open_folder(source).labels.tolist() == [0, 2]


@pytest.mark.parametrize("test", ["test", "test/images", "test/unknown", "test/test"])
def test_an_unlabelled_test_split_is_counted(tree, test):
    source = open_folder(tree(pets("train"), f"{test}/1.png {test}/2.png"))
    assert (list(source.splits), source.ignored, source.rejected) == (["train"], 2, ())


@pytest.mark.parametrize(
    ("extension", "kind"),
    [
        ("jfif", "JPEG"),
        ("JPE", "JPEG"),
        ("gif", "GIF"),
        ("avif", "AVIF"),
        ("jp2", "JPEG2000"),
        ("mpo", "MPO"),
        ("pnm", "PPM"),
    ],
)
def test_all_that_pillow_decodes_is_read(tree, tmp_path, caplog, extension, kind):
    source = tree("cat/1.png dog/1.png")
    put(source / f"cat/2.{extension}", flat(128, kind=kind))
    imagefolder(source, out := tmp_path / "out", size=4, workers=1)
    assert greys(out) == [(0, 0), (128, 0), (1, 1)]
    assert f"torchvision would leave out cat/2.{extension}" in caplog.text
    assert split(source, out := tmp_path / "split", workers=1).datasets[0].records == 3
    assert validate(out, source=source, workers=1).ok
    # Or torchvision would pass over the copy in silence.
    assert {path.suffix for path in out.glob("train/*/*")} <= {".jpg", ".png", ".ppm"}
    assert greys(out) == [(0, 0), (128, 0), (1, 1)]


def test_shards_keep_their_limit_where_images_grow_by_becoming_png(tmp_path):
    for seed in range(12):
        put(tmp_path / f"in/{seed % 2}/{seed}.gif", saved(noise(64, 64, seed=seed), "GIF"))
    split(tmp_path / "in", tmp_path / "out", format="tfrecord", max_bytes=30_000, workers=1)
    assert max(path.stat().st_size for path in tmp_path.glob("out/*.tfrecord")) <= 30_000


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("cat/2.HEIC", "is a HEIC image"),
        ("owl/2.dcm", "is a DICOM image"),
        ("cat/2", "is named as neither an image nor"),
        ("cat/clips/2.mp4", "is named as neither an image nor"),
        ("stray.png", "lies in no class folder"),
    ],
)
def test_a_file_that_is_not_read_is_a_bad_item(tree, tmp_path, name, words):
    source = tree("cat/1.png dog/1.png", name)
    with pytest.raises(DataError, match=f"{name}: {words}"):
        split(source, tmp_path / "out", workers=1)
    assert words in errors_of(source)
    assert split(source, tmp_path / "out", on_error="skip", workers=1).datasets[0].skipped == 1


def test_a_split_that_is_still_an_archive_is_not_taken_for_empty(tree):
    assert [each.item for each in open_folder(tree(pets("train"), "val/val.tar")).rejected] == [
        "val/val.tar"
    ]


def test_a_folder_above_several_datasets_is_none_itself(tree):
    source = tree(pets("a/train"), pets("b/train"))
    with pytest.raises(DataError, match="holds whole datasets, such as a"):
        open_folder(source)
    assert [each.path.name for each in inspect(source, workers=1)] == ["a", "b"]
    assert open_folder(source, ReadParams(levels="site/split/label")).columns["site"] == [*"aabb"]


def test_numbered_classes_get_their_numbers(tree):
    source = tree(*(f"{number}/1.png" for number in range(12)))
    by_text = sorted(range(12), key=str)
    assert open_folder(source).labels.tolist() == by_text
    assert open_folder(source, ReadParams(class_order="text")).labels.tolist() == list(range(12))
    assert inspect(source, workers=1)[0].class_names[10] == "10"


def test_torchvisions_rules_take_what_it_takes(tree):
    source = tree("2/1.png 2/._1.png 2/1.gif 10/a/1.png 10/b/1.png .old/1.png train/a/1.png x.png")
    found = open_folder(source, ReadParams(source_rules="torchvision", levels="label"))
    names = [".old/1.png", "10/a/1.png", "10/b/1.png", "2/._1.png", "2/1.png", "train/a/1.png"]
    assert [found.name(row) for row in range(len(found))] == names
    assert (found.labels.tolist(), found.rejected) == ([0, 1, 1, 2, 2, 3], ())


@pytest.mark.parametrize(
    "names",
    [
        "part_1/a.png part_1/b.png part_2/c.png",
        "images/a.png images/b.png images/c.png",
        "train/a.png train/b.png train/c.png test/d.png",
        "a.png b.png c.png",
    ],
)
def test_a_table_that_labels_the_images_is_named(tree, names):
    source = tree(names)
    put(source / "sample_submission.csv", "id,breed\nd,pug")
    put(source / "labels.csv", "id,breed\na,pug\nb,collie\nc,pug")
    refused_by_all(source, "labels.csv: lists the images.* Name that table as the source")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "id,size,kind\na,1,0\nb,2,0\nc,2,1"),
        ("others.csv", "id,kind\nx,1\ny,2\na,2"),
        ("images.txt", "1 cat/a.png\n2 cat/b.png\n3 dog/c.png"),
        ("train.txt", "cat/a.png\ncat/b.png\ndog/c.png"),
        ("metadata.csv", "file_name,text\ncat/a.png,x\ncat/b.png,y\ndog/c.png,x"),
    ],
)
def test_other_tables_are_sidecars(tree, name, text):
    put((source := tree("cat/a.png cat/b.png dog/c.png")) / name, text)
    assert read(source) == {"train": ["cat", "cat", "dog"]}


def test_a_table_that_is_named_is_a_sidecar(tree, tmp_path):
    source = tree("cat/a.png cat/b.png dog/c.png")
    sites = put(source / "sites.csv", "path,site\ncat/a.png,x\ncat/b.png,y\ndog/c.png,x")
    split(
        source, out := tmp_path / "out", metadata=sites, partition="natural", by="site", workers=1
    )
    assert json_of(out / "partition.json")["clients"] == [[0, 2], [1]]
    assert validate(out, source=source, workers=1).ok
    for flag in ({"levels": "label"}, {"sidecars": "*.csv"}):
        assert read(source, **flag) == {"train": ["cat", "cat", "dog"]}


def write_metadata(folder, ending, rows):
    lines = [json.dumps(row) for row in rows]
    if ending == "csv":
        lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    put(folder / f"metadata.{ending}", "\n".join(lines))


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize("is_at_root", [True, False])
def test_hugging_faces_metadata_gives_the_labels(tree, tmp_path, ending, is_at_root):
    source = tree("train/a.png train/x/b.png validation/c.png test/d.png")
    listed = {"train": {"x/b.png": 7, "a.png": 3}, "validation": {"c.png": 7}}
    rows = {
        folder: [
            {"file_name": f"{folder}/{name}" if is_at_root else name, "label": n, "site": f"s{n}"}
            for name, n in labels.items()
        ]
        for folder, labels in listed.items()
    }
    for folder, own in (
        {"": [*rows["train"], *rows["validation"]]}.items() if is_at_root else rows.items()
    ):
        write_metadata(source / folder, ending, own)
    split(source, out := tmp_path / "out", format="webdataset", shuffle=False, workers=1)
    assert (greys(out), greys(out, "val")) == ([(1, 7), (0, 3)], [(2, 7)])
    assert validate(out, source=source, workers=1).ok
    assert [each.labels for each in inspect(source, workers=1)] == [{3: 1, 7: 2}]
    assert open_folder(source).columns["site"] == ["s7", "s3", "s7"]
    put(source / "train/e.png", flat(9))
    with pytest.raises(DataError, match=f"train/e.png: has no line in metadata.{ending}"):
        split(source, out, workers=1)


def test_metadata_keeps_its_numbers_and_folders_lend_their_names(tree):
    source = tree("train/cat/1.png train/owl/1.png")
    rows = [{"file_name": "cat/1.png", "kind": 2}, {"file_name": "owl/1.png", "kind": 5}]
    write_metadata(source / "train", "jsonl", rows)
    assert open_folder(source).labels.tolist() == [0, 1]
    found = open_folder(source, ReadParams(label_key="kind"))
    assert {label: each.name for label, each in found.classes.items()} == {2: "cat", 5: "owl"}


@pytest.mark.parametrize("test", [pets("test_set"), "test/1.png test/2.png"])
def test_imagefolder_names_the_split_that_it_leaves_out(tree, tmp_path, test, caplog):
    imagefolder(tree(pets("train"), test), tmp_path / "out", size=4, workers=1)
    assert "its test split (2 images) is left out" in caplog.text


def test_a_table_is_seen_whatever_the_case_of_its_extension(tree):
    source = tree("part_1/a.png part_1/b.png part_2/c.png part_2/d.png")
    put(source / "LESIONS.CSV", "id,dx\na,x\nb,y\nc,x\nd,y\n")
    with pytest.raises(DataError, match=r"LESIONS\.CSV: lists the images"):
        read(source)


@pytest.mark.parametrize(
    "names",
    [
        "Frames/1.png Frames/2.png GT/1.png GT/2.png",
        "benign/1.png benign/1_mask.png malignant/1.png malignant/1_mask.png",
    ],
)
def test_masks_are_known_by_the_names_of_their_images(tree, names):
    with pytest.raises(DataError, match="shardsmith segmentation"):
        read(source := tree(names))
    assert len(read(source, levels="label")["train"]) == 4


def test_faces_with_and_without_masks_are_classes(tree):
    source = tree("with_mask/1.png with_mask/2_mask.png without_mask/1.png without_mask/2_mask.png")
    assert read(source) == {"train": ["with_mask"] * 2 + ["without_mask"] * 2}
