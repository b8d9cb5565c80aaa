"""Images and masks as people have them: their folders, their names and their values."""

import random

import numpy as np
import pytest
from PIL import Image

from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError
from shardsmith.formats.pairs.source import PairParams, open_pairs
from shardsmith.pipelines.segmentation import segmentation
from tests.support.files import json_of, put
from tests.support.image_bytes import UPRIGHT_VIEWS, noise, saved
from tests.support.trees import flat
from tests.support.written import segments, skipped

SPLITS = ("train", "val", "test")
HALVES = np.repeat(np.uint8([[0, 1]] * 8), 4, axis=1)
PALETTE = "label,name,r,g,b\n0,ground,0,0,0\n1,red,255,0,0\n2,green,0,255,0\n"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def run(root, tmp_path):
    """Builds, and has `validate` prove the result against the source."""

    def run(source=root, **options):
        out = tmp_path / "out"
        segmentation(source, out, **{"size": 8, "workers": 1, **options})
        paths = {name: options[name] for name in ("masks", "palette") if name in options}
        report = validate(out, source=source, workers=1, **paths)
        assert report.ok, report.findings
        return out

    return run


def put_pairs(root, *names):
    """The image of pair n is all n, and its mask all n + 1."""
    for n, (image, mask) in enumerate(names):
        put(root / image, flat(n))
        if mask:
            put(root / mask, flat(n + 1))


def numbers(out):
    """By split, the numbers of its pairs, each of which has its own mask."""
    found = {split: segments(out, split) for split in SPLITS}
    assert all(mask[0, 0] == image[0, 0, 0] + 1 for s in SPLITS for image, mask, _ in found[s])
    return {s: sorted(int(each[0][0, 0, 0]) for each in found[s]) for s in SPLITS if found[s]}


def put_masks(root, *masks):
    for n, mask in enumerate(masks):
        put(root / f"images/{n}.png", flat(n))
        put(root / f"masks/{n}.png", mask)


def masks_of(out):
    return [mask.tolist() for _, mask, _ in sorted(segments(out), key=lambda e: e[0][0, 0, 0])]


def indexed(labels, *colours):
    image = Image.fromarray(labels)
    image.putpalette(np.uint8(colours).tobytes())
    return saved(image)


def classes_of(out):
    return [(e["label"], e["source"], e["name"]) for e in json_of(out / "classes.json")]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{split}/{n}.png", "masks/{split}/{n}.png"),
        ("images/{split}_set/{n}.png", "masks/{n}.png"),
        ("images/{n}.png", "masks/{split}/{n}.png"),
        ("images/site{n}/{split}/x.png", "masks/site{n}/{split}/x.png"),
        ("wrapper/img_dir/{split}/{n}.png", "wrapper/ann_dir/{split}/{n}.png"),
        ("{split}/images/{n}.png", "{split}/labels/{n}.png"),
        ("{split}/{n}.png", "{split}annot/{n}.png"),
        ("{split}/id{n}.png", "{split}_labels/id{n}_L.png"),
    ],
)
def test_a_sources_own_splits_are_kept(run, root, image, mask):
    places = [{"split": s, "n": n} for n, s in enumerate(("train", "val", "test", "train", "val"))]
    put_pairs(root, *((image.format(**each), mask.format(**each)) for each in places))
    assert numbers(run()) == {"train": [0, 3], "val": [1, 4], "test": [2]}
    with pytest.raises(DataError, match="has a val split of its own"):
        run(val=0.05)
    assert numbers(run(pool_splits=True)) == {"train": [0, 1, 2, 3, 4]}


def test_validation_is_drawn_from_training_where_the_source_has_only_a_test_split(run, root):
    folders = ["train"] * 20 + ["test"] * 20
    put_pairs(root, *((f"images/{s}/{n}.png", f"masks/{s}/{n}.png") for n, s in enumerate(folders)))
    found = numbers(run())
    assert (len(found["val"]), found["test"]) == (1, list(range(20, 40)))
    assert sorted(found["train"] + found["val"]) == list(range(20))


@pytest.mark.parametrize(
    "names",
    [
        [("images/train/a.png", "masks/train/a.png"), ("images/test/b.png", None)],
        [("train/a.png", "train_masks/a_mask.png"), ("test/b.png", None)],
    ],
)
def test_a_split_without_masks_is_left_out_and_counted(run, root, caplog, names):
    put_pairs(root, *names)
    assert numbers(run()) == {"train": [0]}
    assert "has no labelled masks, so it is left out" in caplog.text
    assert open_pairs(root, PairParams()).ignored == 1


def test_images_outside_the_splits_are_refused(run, root):
    put_pairs(root, *((f"images/{s}/a.png", f"masks/{s}/a.png") for s in ("train", "test", "more")))
    with pytest.raises(DataError, match=r"more/a\.png is in none.* --pool-splits"):
        run()


def test_several_kinds_of_mask_in_each_split_need_a_choice(run, root):
    names = [(split, n) for split in ("training", "test") for n in (21, 22)]
    put_pairs(root, *((f"{s}/images/{n}_{s}.tif", f"{s}/1st/{n}_manual.gif") for s, n in names))
    for split, n in names:
        put(root / f"{split}/mask/{n}_{split}_mask.gif", flat(99))
    with pytest.raises(DataError, match=r"unclear which of test/1st, test/images, test/mask"):
        run()
    assert numbers(run(masks=root / "training/1st")) == {"train": [0, 1], "test": [2, 3]}


@pytest.mark.parametrize("ids", [["car1", "car10", "car2"], ["10", "20"], ["only"]])
@pytest.mark.parametrize(("image", "mask"), [("", "_mask"), ("_left", "_gt_ids"), ("_sat", "")])
def test_one_pair_of_suffixes_is_found(run, root, ids, image, mask):
    for n, name in enumerate(ids):
        put(root / f"images/{name}{image}.png", flat(n))
        put(
            root / f"masks/{name}{mask}.gif",
            saved(np.full((8, 8), n + 1, np.uint8), "GIF", optimize=False),
        )
    assert numbers(run()) == {"train": list(range(len(ids)))}


def test_suffixes_that_are_unclear_must_be_given(run, root):
    put_pairs(root, *((f"images/{n}_left.png", f"masks/{n}_ids.png") for n in "ab"))
    for name in "ab":
        put(root / f"masks/{name}_colour.png", flat(99))
    with pytest.raises(DataError, match=r"no mask pairs.* --image-suffix and --mask-suffix"):
        run()
    assert numbers(run(image_suffix="_left", mask_suffix="_ids.png")) == {"train": [0, 1]}


def test_masks_among_the_images_are_told_by_their_suffix(run, root):
    put_pairs(root, *((f"{s}/{s}.jpg", f"{s}/{s}_mask.png") for s in ("train", "valid")))
    assert numbers(run(mask_suffix="_mask")) == {"train": [0], "val": [1]}


def test_an_image_that_cannot_be_read_is_a_bad_item(run, root):
    put_pairs(root, ("images/a.jfif", "masks/a.png"), ("images/b.heic", "masks/b.png"))
    with pytest.raises(DataError, match=r"b\.heic: is a HEIC image"):
        run()
    assert numbers(run(on_error="skip")) == {"train": [0]}


def put_tagged_photo(root, orientation, labels, drawn):
    """An image whose stored pixels are 50 times ``labels``, and a mask with no tag."""
    put(root / "images/a.png", saved(labels * np.uint8(50), orientation=orientation))
    put(root / "masks/a.png", saved(drawn))


@pytest.mark.parametrize("is_drawn_upright", [True, False])
def test_the_sizes_show_how_a_mask_lies_on_a_turned_photo(run, root, is_drawn_upright):
    labels = np.kron(np.uint8([[0, 1], [2, 3]]), np.ones((4, 8), np.uint8))
    put_tagged_photo(root, 6, labels, UPRIGHT_VIEWS[6](labels) if is_drawn_upright else labels)
    ((image, mask, _),) = segments(run())
    assert mask[::7, ::7].tolist() == (image[::7, ::7, 0] // 50).tolist() == [[2, 0], [3, 1]]


def test_where_the_sizes_cannot_tell_exif_must_be_given(run, root):
    labels = noise(8, 8, 1, top=3)
    for exif, drawn in (("apply", UPRIGHT_VIEWS[3](labels)), ("ignore", labels)):
        put_tagged_photo(root, 3, labels, drawn)
        with pytest.raises(DataError, match=r"a\.png: .*sizes do not show.* --exif apply"):
            run()
        ((image, mask, _),) = segments(run(exif=exif))
        assert mask.tolist() == (image[:, :, 0] // 50).tolist() == drawn.tolist()
    ((image, mask, _),) = segments(run(exif="apply", source_rules="v1"))
    assert mask.tolist() == (image[:, :, 0] // 50).tolist() == UPRIGHT_VIEWS[3](labels).tolist()


def test_indexed_masks_go_by_their_colours_or_must_agree(run, root, tmp_path):
    black, red, green = (0, 0, 0), (255, 0, 0), (0, 255, 0)
    put_masks(root, indexed(HALVES, black, red), indexed(HALVES, green, black))
    with pytest.raises(DataError, match=r"palettes disagree: index 0 is .* --palette"):
        run()
    out = run(palette=put(tmp_path / "p.csv", PALETTE))
    assert masks_of(out) == [HALVES.tolist(), (2 - 2 * HALVES).tolist()]
    assert masks_of(run(mask_values="keep")) == [HALVES.tolist()] * 2


def test_palettes_need_to_agree_only_where_they_are_used(run, root):
    put_masks(root, *(indexed(HALVES, (0, 0, 0), (9, 0, 0), (n, n, 7)) for n in (1, 2)))
    assert masks_of(run()) == [HALVES.tolist()] * 2


@pytest.mark.parametrize(("stored", "label"), [(128, 2), (2, 2), (255, 1)])
def test_grey_masks_go_by_a_palettes_greys_if_it_has_them_all(run, root, tmp_path, stored, label):
    put_masks(root, saved(HALVES * np.uint8(stored)))
    palette = put(tmp_path / "p.csv", "0,a,0,0,0\n1,b,255,255,255\n2,c,128,128,128\n")
    assert masks_of(run(palette=palette)) == [(HALVES * label).tolist()]


def test_masks_of_only_0_and_255_become_0_and_1(run, root):
    white = HALVES * np.uint8(255)
    forms = [saved(white), saved(np.dstack([white] * 3)), saved(HALVES > 0), saved(white, "JPEG")]
    put_masks(root, *forms, saved(white * 0))
    out = run()
    assert masks_of(out) == [HALVES.tolist()] * 4 + [(HALVES * 0).tolist()]
    assert classes_of(out) == [(0, 0, None), (1, 255, None)]
    assert json_of(out / "meta.json")["num_classes"] == 2
    assert masks_of(run(mask_values="keep"))[0] == white.tolist()


def test_one_other_value_in_the_whole_set_makes_255_mean_ignore(run, root):
    put_masks(root, *[saved(HALVES * np.uint8(255))] * 9, saved(HALVES * np.uint8(2)))
    assert [mask[0][-1] for mask in masks_of(run())] == [255] * 9 + [2]


def test_binary_masks_that_are_1_here_and_255_there_are_refused(run, root):
    put_masks(root, saved(HALVES), saved(HALVES * np.uint8(255)))
    with pytest.raises(DataError, match=r"1, such as that of 0\.png, and others 255, .* 1\.png"):
        run()
    assert [mask[0][-1] for mask in masks_of(run(mask_values="keep"))] == [1, 255]
    put(root / "masks/0.png", saved(np.where(HALVES, 1, 255).astype(np.uint8)))  # as a border does
    assert [mask[0][-1] for mask in masks_of(run())] == [1, 255]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("testA_1 testB_1 train_1 train_2", {"train": [2, 3], "test": [0, 1]}),
        ("01_test 21_training 22_val", {"train": [1], "val": [2], "test": [0]}),
        ("bus_1 test_tube_1 train_1", {"train": [0, 1, 2]}),
    ],
)
def test_the_names_of_all_images_may_give_their_splits(run, root, names, expected):
    put_pairs(root, *((f"images/{name}.png", f"masks/{name}.png") for name in names.split()))
    assert numbers(run()) == expected


def test_a_jpeg_mask_of_more_than_two_values_is_a_bad_item(run, root):
    put_masks(root, saved(HALVES * np.uint8(255)), saved(HALVES * np.uint8(90), "JPEG"))
    out = run(on_error="skip")
    assert "is a JPEG with more in it than black and white" in skipped(out)["1.png"]
    assert masks_of(out) == [HALVES.tolist()]


def test_masks_with_smoothed_edges_are_refused_or_thresholded(run, root):
    ramp = np.uint8([[0, 0, 20, 110, 210, 235, 250, 255]] * 8)
    put_masks(root, saved(ramp))
    with pytest.raises(
        DataError, match=r"edges seem to be smoothed\. Give --mask-values threshold"
    ):
        run()
    assert masks_of(run(mask_values="threshold")) == [HALVES.tolist()]


def put_voc(root, ids):
    put_pairs(root, *((f"JPEGImages/{n}.jpg", f"SegmentationClass/{n}.png") for n in ids))
    put(root / f"SegmentationObject/{ids[0]}.png", flat(99))


def test_pascal_voc_goes_by_its_lists(run, root):
    voc = root / "VOCdevkit/VOC2012"
    put_voc(voc, ["2007_000032", "2007_000033", "2007_000039"])
    put(voc / "JPEGImages/2007_000027.jpg", flat(99))
    lists = voc / "ImageSets/Segmentation"
    put(lists / "train.txt", "\ufeff2007_000039\r\n2007_000032 \r\n\r\n")
    put(lists / "val.txt", "2007_000033")
    put(lists / "test.txt", "2008_000006\n")
    out = run()
    assert numbers(out) == {"train": [0, 2], "val": [1]}
    assert classes_of(out)[15] == (15, 15, "person")
    assert json_of(out / "meta.json")["num_classes"] == 21
    put(lists / "val.txt", "2007_000033\n2007_000027\n2007_000001\n")
    assert sorted(skipped(run(on_error="skip"))) == ["2007_000001", "2007_000027.jpg"]
    put(lists / "val.txt", "2007_000033\n2007_000032\n")
    with pytest.raises(DataError, match=r"val\.txt, line 2: has 2007_000032, which train\.txt"):
        run()


def test_a_dataset_in_vocs_layout_has_its_own_class_names_or_none(run, root):
    put_voc(root, ["leaf", "stem"])
    put(root / "ImageSets/Segmentation/train.txt", "leaf\nstem\n")
    assert classes_of(run()) == [(1, 1, None), (2, 2, None)]
    put(root / "class_names.txt", "_background_\nrust\nmildew")
    assert [name for _, _, name in classes_of(run())] == ["_background_", "rust", "mildew"]


def put_cityscapes(root, places):
    ids = np.uint8([[0, 7, 8, 9, 13, 24, 26, 33]] * 8)
    for n, place in enumerate(places):
        name = f"{place}/{place.partition('/')[2]}_{n:06d}_000019"
        put(root / f"leftImg8bit/{name}_leftImg8bit.png", flat(n))
        put(root / f"gtFine/{name}_gtFine_labelIds.png", saved(ids))
        put(root / f"gtFine/{name}_gtFine_color.png", saved(noise(8, 8)))
        put(root / f"gtFine/{name}_gtFine_polygons.json", "{}")


def test_cityscapes_gets_its_19_training_labels_and_no_test_split(run, root):
    put_cityscapes(root, ["train/ulm", "train/jena", "val/lindau", "test/bonn"])
    out = run()
    meta = json_of(out / "meta.json")
    assert (meta["num_examples"], meta["num_classes"]) == ({"train": 2, "val": 1, "test": 0}, 19)
    assert masks_of(out)[0][0] == [255, 0, 1, 255, 4, 11, 13, 18]
    assert classes_of(out)[13] == (13, 26, "car")


def test_ade20k_ignores_0_and_counts_its_classes_from_0(run, root):
    for n, split in enumerate(("training", "validation")):
        put(root / f"images/{split}/ADE_{n}.jpg", flat(n))
        put(root / f"annotations/{split}/ADE_{n}.png", saved(HALVES * np.uint8(2)))
    lines = "Idx\tRatio\tTrain\tVal\tName\n1\t0.2\t9\t1\twall\n2 \t0.1\t8\t1\thut, shack \n"
    put(root / "objectInfo150.txt", lines)
    out = run()
    assert masks_of(out)[0][0] == [255] * 4 + [1] * 4
    assert classes_of(out) == [(0, 1, "wall"), (1, 2, "hut, shack"), (255, 255, None)]
    assert json_of(out / "meta.json")["num_examples"] == {"train": 1, "val": 1, "test": 0}


@pytest.mark.parametrize("seed", range(12))
def test_every_file_of_a_random_tree_is_accounted_for_and_the_result_is_valid(run, root, seed):
    dice = random.Random(seed)
    splits = dice.choice([[""], ["train", "test"], ["training", "validation", "test"]])
    pattern = dice.choice(["{kind}/{split}/{name}", "{split}/{kind}/{name}"])
    suffix, expected = dice.choice(["", "_mask"]), {}
    for n in range(dice.randrange(6, 19)):
        split, name = splits[n % len(splits)], dice.choice(["", "a/", "b/c/"]) + f"id{n}"
        image, mask = (
            pattern.format(kind=kind, split=split, name=name).lstrip("/")
            for kind in ("images", "masks")
        )
        put(root / f"{image}.{dice.choice(['png', 'JPG', 'jfif', 'gif'])}", flat(n))
        put(root / f"{mask}{suffix}.{dice.choice(['png', 'tif'])}", flat(n + 1))
        expected.setdefault({"validation": "val", "test": "test"}.get(split, "train"), []).append(n)
    folders = sorted(path for path in root.rglob("*") if path.is_dir())
    names = ["README.md", ".DS_Store", "Thumbs.db", "notes.json", "._x.png"]
    for name in names:
        put(dice.choice(folders) / name, "clutter")
    assert numbers(run()) == expected
    assert open_pairs(root, PairParams()).ignored == len(names)


@pytest.mark.parametrize("folder", ["", "splits", "ImageSets/Main"])
@pytest.mark.parametrize(
    "line", ["{}", "{}.png", r"images\{}.png", "./images/{0}.png masks/{0}.png"]
)
def test_lists_beside_the_two_folders_give_the_splits(root, run, folder, line):
    put_pairs(root, *((f"images/{name}.png", f"masks/{name}.png") for name in "abc"))
    put(root / folder / "train.txt", f"{line.format('a')}\n{line.format('c')}\n")
    put(root / folder / "Test.txt", line.format("b"))
    assert numbers(run()) == {"train": [0, 2], "test": [1]}
    assert numbers(run(pool_splits=True)) == {"train": [0, 1, 2]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test.txt", "2"),
        ("splits/test_ids.txt", "images/2.png masks/2.png"),
        ("metadata.csv", "image_id,split\n1,train\n2,test\n3,train"),
        ("pairs.csv", "mask;image;is_test\nm;images/1.png;0\nm;images/2.png;1\nm;images/3.png;0"),
    ],
)
def test_a_lone_list_or_a_column_gives_the_splits(root, run, name, text):
    put_pairs(root, *((f"images/{name}.png", f"masks/{name}.png") for name in "123"))
    put(root / name, text)
    assert numbers(run()) == {"train": [0, 2], "test": [1]}
    assert numbers(run(pool_splits=True)) == {"train": [0, 1, 2]}


@pytest.mark.parametrize("given", [None, "", "images"])
def test_lists_above_the_masks_give_the_splits_however_the_source_is_named(root, run, given):
    put_pairs(root, *((f"images/{name}.png", f"annotations/trimaps/{name}.png") for name in "abc"))
    put(root / "annotations/trainval.txt", "a 1 1 1\nc 2 2 1")
    put(root / "annotations/test.txt", "b 1 1 1")
    put(root.parent / "val.txt", "of another dataset")
    how = {} if given is None else {"source": root / given, "masks": root / "annotations/trimaps"}
    assert numbers(run(**how)) == {"train": [0, 2], "test": [1]}
    assert numbers(run(**how, split_lists=False)) == {"train": [0, 1, 2]}


@pytest.mark.parametrize(
    ("inside", "images", "masks"), [("", "images", "masks"), ("images", ".", "../masks")]
)
def test_the_lists_are_found_however_paths_are_spelled(
    root, run, monkeypatch, inside, images, masks
):
    put_pairs(root, *((f"images/{name}.png", f"masks/{name}.png") for name in "abc"))
    put(root / "test.txt", "images/b.png")
    put(root.parent / "val.txt", "of another dataset")
    monkeypatch.chdir(root / inside)
    assert numbers(run(images, masks=masks)) == {"train": [0, 2], "test": [1]}


def test_each_split_may_have_several_domains(root, run):
    places = [f"{split}/{domain}" for split in ("Train", "Val") for domain in ("Rural", "Urban")]
    unlabelled = [(f"Test/{domain}/images_png/1.png", None) for domain in ("Rural", "Urban")]
    pairs = [(f"{at}/images_png/1.png", f"{at}/masks_png/1.png") for at in places]
    put_pairs(root, *pairs, *unlabelled)
    assert numbers(run()) == {"train": [0, 1], "val": [2, 3]}


def test_pascal_vocs_trainval_is_for_training_where_it_is_not_divided(run, root):
    put_pairs(root, *((f"JPEGImages/{n}.png", f"SegmentationClass/{n}.png") for n in "abc"))
    put(root / "ImageSets/Segmentation/trainval.txt", "a\nc")
    put(root / "ImageSets/Segmentation/test.txt", "b")
    assert numbers(run()) == {"train": [0, 2], "test": [1]}


def test_a_pair_that_no_list_has_is_named(root, run, caplog):
    put_pairs(root, *((f"images/{name}.png", f"masks/{name}.png") for name in "abc"))
    put(root / "train.txt", "a")
    put(root / "val.txt", "b")
    assert numbers(run()) == {"train": [0], "val": [1]}
    assert "lists no split for 1 pair, such as c.png" in caplog.text


def test_a_held_out_folder_that_is_not_read_is_named(root, run, caplog):
    put_pairs(root, ("images/a.png", "masks/a.png"), ("test/b.png", None))
    assert numbers(run()) == {"train": [0]}
    assert f"{root / 'test'}: is not read" in caplog.text
