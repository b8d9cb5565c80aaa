import random
import shutil

import numpy as np
import pytest
from PIL import Image

from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.segmentation import segmentation
from tests.support.files import files_below, json_of, put
from tests.support.image_bytes import saved
from tests.support.plain_tfrecord import read_examples
from tests.support.trees import flat, pairs
from tests.support.written import segments, skipped

SPLITS = ("val", "test", "train")
MAPPING = "CelebA-HQ-to-CelebA-mapping.txt"


@pytest.fixture
def run(tmp_path):
    def run(images, masks=None, out="out", **options):
        segmentation(images, tmp_path / out, masks=masks, **{"size": 8, "workers": 1, **options})
        return tmp_path / out

    return run


@pytest.fixture
def celeba(tmp_path):
    """Skin is everywhere. The nose is in rows 0 to 3, and an eye in columns 0 to 3."""
    root = tmp_path / "download/CelebAMask-HQ"
    areas = {"skin": np.s_[:], "nose": np.s_[:4], "l_eye": np.s_[:, :4]}
    for grey, number in enumerate((0, 1, 10, 2000)):
        put(root / f"CelebA-HQ-img/{number}.jpg", flat(grey, 16, 16))
        for part, area in areas.items():
            mask = np.zeros((8, 8, 3), np.uint8)
            mask[area] = 255
            name = f"CelebAMask-HQ-mask-anno/{number // 2000}/{number:05d}_{part}.png"
            put(root / name, saved(mask))
    return root


def held(*place, **how):
    """The grey of each image and the first value of its mask."""
    return [(int(image[0, 0, 0]), int(mask[0, 0])) for image, mask, _ in segments(*place, **how)]


def test_photographs_with_a_palette(run, real_data, tmp_path):
    images, masks = (real_data / "photo_masks" / name for name in ("images", "masks"))
    drawn = {path.stem: Image.open(path).convert("RGB") for path in masks.iterdir()}
    colours = sorted({colour for mask in drawn.values() for _, colour in mask.getcolors()})
    with pytest.raises(DataError, match="palette"):
        run(images, masks)
    lines = [f"{label},part {label},{r},{g},{b}\n" for label, (r, g, b) in enumerate(colours)]
    out = run(images, masks, size=48, palette=put(tmp_path / "p.csv", "".join(lines)))
    paths = sorted(images.iterdir())
    random.Random(0).shuffle(paths)
    for path, (image, mask, portrait) in zip(paths, segments(out), strict=True):
        assert np.array_equal(
            image, Image.open(path).convert("RGB").resize((48, 48), Image.BICUBIC)
        )
        assert np.array_equal(np.array(colours)[mask], drawn[path.stem].resize((48, 48), 0))
        assert np.array_equal(portrait, mask > 0)
    assert json_of(out / "meta.json")["num_classes"] == len(colours)
    assert json_of(out / "classes.json")[1] == {"label": 1, "source": 1, "name": "part 1"}


def test_shares_are_exact_and_no_pair_is_in_two_splits(run, tmp_path):
    options = {"val": 0.29, "test": 0.57, "seed": 4, "max_per_file": 30, "meta": ["by=é"]}
    order = [(n, n + 1) for n in range(100)]
    random.Random(4).shuffle(order)
    out = run(*pairs(tmp_path, 100), source_rules="v1", **options)
    assert [held(out, split) for split in SPLITS] == [order[:29], order[29:86], order[86:]]
    out = run(tmp_path / "images", tmp_path / "masks", **options)
    assert sorted(pair for split in SPLITS for pair in held(out, split)) == sorted(order)
    assert json_of(out / "meta.json") == {
        "num_examples": {"train": 14, "val": 29, "test": 57},
        "train_batch_list": ["train-00000-of-00001.tfrecord"],
        "val_batch_list": ["val-00000-of-00001.tfrecord"],
        "test_batch_list": ["test-00000-of-00002.tfrecord", "test-00001-of-00002.tfrecord"],
        "size": 8,
        "num_classes": 101,
        "by": "é",
    }


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_files_are_full_but_the_last_also_after_skips(run, tmp_path, compression):
    images, masks = pairs(tmp_path, 13)
    for path in (images / "001.png", images / "007.png", masks / "004.png"):
        put(path, b"")
    out = run(images, masks, max_per_file=4, on_error="skip", compression=compression)
    files = sorted(out.glob("*.tfrecord"))
    assert [path.name for path in files] == [f"train-0000{n}-of-00003.tfrecord" for n in range(3)]
    is_gzip = compression == "gzip"
    assert [len(read_examples(path, is_gzip=is_gzip)) for path in files] == [4, 4, 2]
    assert sorted(held(out, is_gzip=is_gzip)) == [
        (n, n + 1) for n in range(13) if n not in (1, 4, 7)
    ]
    assert json_of(out / "meta.json")["num_examples"] == {"train": 10, "val": 0, "test": 0}
    assert skipped(out)["004.png"].startswith("has a mask, 004.png, that is empty")


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_neither_workers_nor_the_place_change_a_byte(run, tmp_path, compression):
    options = {"val": 0.2, "max_per_file": 3, "compression": compression}
    first = files_below(run(*pairs(tmp_path / "a"), **options))
    moved = shutil.move(tmp_path / "a", tmp_path / "b")
    assert (
        files_below(run(moved / "images", moved / "masks", "four", workers=4, **options)) == first
    )


@pytest.mark.parametrize(
    ("order", "quarters"), [("celebamask", [[4, 2], [4, 1]]), ("bisenet", [[10, 10], [4, 1]])]
)
def test_celebamask_parts_are_painted_in_order(run, celeba, order, quarters):
    out = run(celeba.parent, mask_order=order)
    expected = np.kron(quarters, np.ones((4, 4), int)).tolist()
    assert [mask.tolist() for _, mask, _ in segments(out)] == [expected] * 4
    assert json_of(out / "meta.json")["num_classes"] == 19


@pytest.mark.parametrize(
    "form",
    [
        "idx  orig_idx  orig_file\n{}",
        "\ufeffMapping\r\n\r\nIDX;Orig Idx;orig_file\r\n{}",
        "{}",
    ],
)
def test_the_official_split(run, celeba, form):
    rows = [(0, 162770), (1, 162771), (10, 182637), (2000, 182638), (7, 5)]
    gap = ";" if ";" in form else "   "
    put(celeba / MAPPING, form.format("".join(f"{a}{gap}{b}{gap}x.jpg\n" for a, b in rows)))
    out = run(celeba, official_split=True)
    assert [sorted(grey for grey, _ in held(out, name)) for name in SPLITS] == [[1, 2], [3], [0]]


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        (None, "is missing"),
        ("0 1 a\n", "has no line for 1.jpg"),
        ("0 1 a\n1 x b\n", "line 2: has 1 x b"),
        ("idx;orig_idx\n0;119.613\n", "line 2: has 0 119.613"),
        ("0 1 a\n0 2 b\n", "line 2: has 0 2 b"),
    ],
)
def test_a_bad_mapping_is_refused(run, celeba, mapping, words):
    if mapping:
        put(celeba / MAPPING, mapping)
    with pytest.raises(DataError, match=f"mapping.txt.*{words}"):
        run(celeba, official_split=True)


def test_a_part_in_two_files_is_refused(run, celeba):
    put(celeba / "CelebAMask-HQ-mask-anno/0/00001_nose.bmp", flat(0))
    with pytest.raises(DataError, match=r"1\.jpg: has several files for the part 00001_nose"):
        run(celeba)


def test_settings_that_would_be_ignored_are_refused(run, celeba, tmp_path):
    images, masks = pairs(tmp_path)
    for source, options, words in (
        (celeba, {"official_split": True, "val": 0.1}, "val and test cannot be set"),
        (celeba, {"palette": put(tmp_path / "p.csv", "0,a,0,0,0")}, "palette does not apply"),
        (celeba, {"meta": "size=3"}, "meta has size"),
        (images, {"masks": masks, "mask_order": "bisenet"}, "mask_order applies only"),
        (images, {}, "masks is missing"),
        (images, {"masks": images}, "both images and masks"),
    ):
        with pytest.raises(UsageError, match=words):
            run(source, **options)


def test_masks_pair_by_path_then_by_a_unique_stem_and_may_lie_among_the_images(run, tmp_path):
    names = {"a/x": "a/x", "b/x": "b/x", "c/y": "elsewhere/y"}
    for n, (image, mask) in enumerate(names.items()):
        put(tmp_path / f"in/{image}.jpg", flat(n))
        put(tmp_path / f"in/masks/{mask}.png", flat(n + 1, 4, 4))
    assert sorted(held(run(tmp_path / "in", tmp_path / "in/masks"))) == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize(
    ("name", "content", "item", "words"),
    [
        ("images/lone.png", flat(0), "lone.png", "has no mask"),
        ("images/001.jpg", flat(0), "001.png", "shares its stem: 001.jpg, 001.png"),
        ("masks/001.bmp", flat(0), "001.png", "fits several masks: 001.bmp, 001.png"),
        ("masks/001.png", flat(0, 103, 100), "001.png", "is 8 x 8, but its mask is 103 x 100"),
        ("masks/001.png", saved(np.full((8, 8), 256, np.uint16)), "001.png", "255"),
    ],
    ids=["no mask", "two images", "two masks", "another shape", "wide values"],
)
def test_a_bad_pair_fails_or_is_skipped(run, tmp_path, name, content, item, words):
    folders = pairs(tmp_path, 3)
    put(tmp_path / name, content)
    with pytest.raises(DataError, match=f"{item}: .*{words}"):
        run(*folders)
    out = run(*folders, on_error="skip")
    assert words in skipped(out)[item]
    assert sorted(held(out)) == [(n, n + 1) for n in range(3) if f"00{n}.png" != item]


@pytest.mark.parametrize(
    ("values", "kind", "classes", "warning"),
    [
        (np.uint8([0, 255]), "PNG", 2, None),
        (np.uint8([4, 255]), "PNG", 5, None),
        (np.uint16([0, 7]), "PNG", 8, None),
        (np.uint8([0, 0]), "PNG", 1, "1 mask has only background"),
        (np.uint8([128, 128]), "JPEG", 129, "1 mask has JPEG compression"),
    ],
)
def test_mask_values_are_kept_on_request(run, tmp_path, caplog, values, kind, classes, warning):
    folders = pairs(tmp_path, 1)
    put(tmp_path / "masks/000.png", saved(np.tile(values.repeat(51), (101, 1)), kind))
    out = run(*folders, mask_values="keep")
    assert segments(out)[0][1].tolist() == [values.repeat(4).tolist()] * 8
    assert json_of(out / "meta.json")["num_classes"] == classes
    assert warning in caplog.text if warning else not caplog.text


def test_a_mask_with_no_image_is_a_warning(run, tmp_path, caplog):
    put(tmp_path / "masks/spare.png", flat(0))
    assert held(run(*pairs(tmp_path, 1))) == [(0, 1)]
    assert "1 mask is paired with no image, such as spare.png" in caplog.text


def test_a_source_that_holds_images_and_masks_needs_no_flag(tmp_path):
    images, masks = pairs(tmp_path / "in")
    segmentation(images, tmp_path / "named", masks=masks, size=8, workers=1)
    segmentation(tmp_path / "in", tmp_path / "found", size=8, workers=1)
    assert files_below(tmp_path / "found") == files_below(tmp_path / "named")
