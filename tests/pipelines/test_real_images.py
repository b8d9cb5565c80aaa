"""Images and folders as people have them, in every pipeline that reads them."""

import csv
import shutil
import struct

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError, ShardsmithError, UsageError
from shardsmith.pipelines.imagefolder import imagefolder
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from shardsmith.readers import open_dataset
from tests.support.files import files_below, json_of, put, tar_of
from tests.support.image_bytes import by_pillow, noise, saved
from tests.support.trees import LABELS, flat, name_of, tree, tree_with_val
from tests.support.written import FORMATS, all_greys, greys, images, segments, skipped

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def _segmentation(source, out, **options):
    """Makes a mask for each name in the tree that has an extension."""
    masks = out.parent / "masks"
    masks.mkdir(exist_ok=True)
    for path in source.rglob("*.*"):
        put(masks / path.relative_to(source).with_suffix(".png"), flat(1))
    segmentation(source, out, masks=masks, size=8, val=0, **options)


PIPELINES = {
    "imagefolder": lambda *paths, **options: imagefolder(*paths, size=8, **options),
    "segmentation": _segmentation,
    "split": lambda *paths, **options: split(*paths, format="array", **options),
    "resizing split": lambda *paths, **options: split(*paths, format="array", size=8, **options),
    "copying split": lambda *paths, **options: split(*paths, format="webdataset", **options),
    "sweep": lambda *paths, **options: sweep(*paths, clients=2, **options),
}
DECODING = ["imagefolder", "segmentation", "split", "resizing split"]
READING = [*DECODING, "copying split"]
LABELLING = ["imagefolder", "split"]
INDEXING = [*LABELLING, "sweep"]


def among(names):
    return pytest.mark.parametrize("pipeline", names)


@pytest.fixture
def run(pipeline, tmp_path):
    def run(source, out="out", **options):
        PIPELINES[pipeline](source, tmp_path / out, workers=1, **options)
        return tmp_path / out

    return run


@pytest.fixture
def source(tmp_path):
    return tree(tmp_path / "in")


def assert_valid(out, source):
    assert validate(out, source=source, workers=1).ok


def pixels_of(out):
    held = segments(out) if (out / "meta.json").exists() else images(out)
    return sorted(each[0].tolist() for each in held)


@among(READING)
def test_every_mode_and_extension_becomes_rgb(run, tmp_path):
    rgb = Image.fromarray(noise(8, 8))
    kinds = {
        "JPG": "JPEG",
        "Png": "PNG",
        "ppm": "PPM",
        "BMP": "BMP",
        "tiff": "TIFF",
        "webp": "WEBP",
    }
    files = {f"{kind}.{ending}": saved(rgb, kind) for ending, kind in kinds.items()}
    files |= {f"{mode}.jpeg": saved(rgb.convert(mode), "JPEG") for mode in ("CMYK", "L")}
    files |= {f"{mode}.JPEG": saved(rgb.convert(mode)) for mode in ("P", "RGBA", "LA", "1")}
    files |= {"g.pgm": saved(rgb.convert("L"), "PPM"), "t.tif": saved(rgb.convert("L"), "TIFF")}
    for name, content in files.items():
        put(tmp_path / "in/a" / name, content)
    expected = sorted(np.asarray(by_pillow(content)).tolist() for content in files.values())
    assert pixels_of(run(tmp_path / "in")) == expected


@among(DECODING)
def test_16_bit_grey_keeps_its_high_byte(run, tmp_path):
    values = noise(8, 8, channels=1, top=65535)
    put(tmp_path / "in/a/x.png", saved(values))
    assert pixels_of(run(tmp_path / "in")) == [np.dstack([values >> 8] * 3).tolist()]


@among(DECODING)
def test_16_bit_images_that_use_few_bits_need_a_bit_depth(run, tmp_path):
    dim, brighter = noise(8, 8, channels=1, top=255).astype(np.uint16), noise(8, 8, 1, top=1023)
    put(tmp_path / "in/a/dim.tif", saved(dim, "TIFF"))
    put(tmp_path / "in/a/brighter.png", saved(brighter))
    with pytest.raises(
        DataError, match=r"such as a/brighter.png, use at most 10 .* --bit-depth 10"
    ):
        run(tmp_path / "in")
    assert not (tmp_path / "out").exists()
    expected = sorted(np.dstack([each // 4] * 3).tolist() for each in (dim, brighter))
    assert pixels_of(run(tmp_path / "in", bit_depth=10)) == expected


@among(DECODING)
def test_one_dim_image_among_bright_ones_is_only_dim(run, tmp_path):
    for name, value in (("dim", 1000), ("bright", 4096)):
        put(tmp_path / f"in/a/{name}.png", saved(np.full((8, 8), value, np.uint16)))
    assert [each[0][0][0] for each in pixels_of(run(tmp_path / "in"))] == [3, 16]


@among(DECODING)
def test_ink_on_a_transparent_ground_is_laid_on_white(run, tmp_path):
    alpha = noise(8, 8, channels=1)
    put(tmp_path / "in/a/ink.png", saved(np.dstack([alpha * 0] * 3 + [alpha])))
    assert pixels_of(run(tmp_path / "in")) == [np.dstack([255 - alpha] * 3).tolist()]
    assert not np.any(pixels_of(run(tmp_path / "in", background="none")))
    with pytest.raises(DataError, match=r"a/ink\.png: is partly transparent, and comes out blank"):
        run(tmp_path / "in", background="black")


@among(["copying split"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_reader_shows_copied_ink_on_a_ground_that_does_not_hide_it(run, tmp_path, ink):
    alpha = noise(8, 8, channels=1)
    put(tmp_path / "in/a/ink.png", saved(np.dstack([np.full_like(alpha, ink)] * 3 + [alpha])))
    image, _ = open_dataset(run(tmp_path / "in"))[0]
    assert np.array_equal(image, np.dstack([alpha if ink else 255 - alpha] * 3))


@among(["imagefolder", "split", "resizing split"])
def test_only_imagefolder_ignores_an_orientation_by_default(run, pipeline, tmp_path, caplog):
    for name in "ab":
        put(tmp_path / f"in/{name}/x.png", saved(noise(8, 8), orientation=6))
    stored, upright = [noise(8, 8).tolist()] * 2, [np.rot90(noise(8, 8), -1).tolist()] * 2
    assert pixels_of(run(tmp_path / "in", exif="apply")) == upright
    assert pixels_of(run(tmp_path / "in", exif="ignore")) == stored
    assert caplog.text.count("EXIF orientation of 2 images, such as a/x.png") == 1
    assert pixels_of(run(tmp_path / "in")) == (stored if pipeline == "imagefolder" else upright)


@among(["imagefolder", "split", "resizing split"])
def test_one_channel_is_kept_on_request(run, tmp_path):
    grey, colour = noise(8, 8, channels=1), Image.fromarray(noise(8, 8))
    put(tmp_path / "in/a/1.png", saved(grey))
    put(tmp_path / "in/a/2.png", saved(colour))
    out = run(tmp_path / "in", channels=1)
    expected = np.array([grey, colour.convert("L")])
    assert np.array_equal(np.load(out / "train_images.npy"), expected[:, None])
    assert np.array_equal(open_dataset(out)[0][0], grey[:, :, None])
    assert_valid(out, tmp_path / "in")


@pytest.mark.parametrize("size", [None, 8])
def test_mnist_keeps_its_one_channel_on_request(tmp_path, size):
    digits = noise(8, 16, channels=1).reshape(2, 8, 8)
    put(
        tmp_path / "in/train-images-idx3-ubyte",
        struct.pack(">4I", 0x803, 2, 8, 8) + digits.tobytes(),
    )
    put(tmp_path / "in/train-labels-idx1-ubyte", struct.pack(">2I2B", 0x801, 2, 0, 1))
    split(tmp_path / "in", tmp_path / "out", channels=1, size=size, workers=1)
    assert np.array_equal(np.load(tmp_path / "out/train_images.npy"), digits[:, None])
    assert_valid(tmp_path / "out", tmp_path / "in")


@pytest.mark.parametrize(
    "setting", [{"exif": "apply"}, {"background": "white"}, {"bit_depth": 10}, {"channels": 1}]
)
def test_a_copying_split_refuses_what_needs_decoding(source, tmp_path, setting):
    with pytest.raises(UsageError, match=f"{next(iter(setting))} is .* copied untouched"):
        split(source, tmp_path / "out", workers=1, **setting)


def damaged_jpeg():
    """Its tables are gone, but it begins and ends as it should."""
    whole = saved(noise(8, 8), "JPEG")
    return whole[:20] + bytes(200) + whole[220:]


@among(["copying split"])
def test_a_copying_split_decodes_unless_it_is_quick(run, source):
    put(source / "ant/broken.jpg", damaged_jpeg())
    with pytest.raises(DataError, match=r"ant/broken\.jpg: cannot be decoded"):
        run(source)
    assert list(skipped(run(source, on_error="skip"))) == ["ant/broken.jpg"]
    assert not skipped(run(source, on_error="skip", quick=True))


@among(["copying split"])
def test_a_copying_split_decodes_each_content_once(run, source, monkeypatch):
    opened, open_file = [], ImageFile.ImageFile.__init__

    def counting(image, file, *rest):
        opened.append(file.getvalue())
        open_file(image, file, *rest)

    monkeypatch.setattr(ImageFile.ImageFile, "__init__", counting)
    put(source / "ant/broken.jpg", damaged_jpeg())
    run(source, "first", on_error="skip")
    assert len(opened) == len(LABELS) + 1
    opened.clear()
    (source / "ant/broken.jpg").rename(source / "bee/moved.jpg")
    assert list(skipped(run(source, "second", on_error="skip", clients=2))) == ["bee/moved.jpg"]
    assert opened == []
    put(source / "bee/moved.jpg", flat(200))
    run(source, "third")
    assert opened == [flat(200)]


@among(READING)
def test_bad_images_are_all_named_or_skipped(run, source):
    clean, jpeg = pixels_of(run(source, "clean")), saved(noise(8, 8), "JPEG")
    bad = {
        "ant/cut.jpg": (jpeg[:-30], "is truncated"),
        "ant/empty.jpg": (b"", "is empty"),
        "bee/lfs.jpg": (POINTER, "is a Git LFS pointer"),
        "bee/page.jpg": (b"<!DOCTYPE html><title>404", "is an HTML page"),
        "cat/text.jpg": (b"no image at all", "is not a JPEG"),
    }
    for name, (content, _) in bad.items():
        put(source / name, content)
    with pytest.raises(DataError, match="5 bad items") as error:
        run(source)
    assert all(f"{name}: {words}" in str(error.value) for name, (_, words) in bad.items())
    out = run(source, on_error="skip")
    assert sorted(skipped(out)) == list(bad)
    assert pixels_of(out) == clean


@among(PIPELINES)
@pytest.mark.parametrize(
    ("name", "target", "words"),
    [
        ("ant/gone.png", "nowhere", "is a broken link"),
        ("ant/self.png", "self.png", "is a broken link"),
        ("dog", "unmounted/dog", "is a broken link"),
        ("ant/up", "..", "links to a folder above it"),
        ("ant/outside", "../..", "links to a folder above it"),
    ],
)
def test_bad_links_fail_or_are_skipped(run, pipeline, source, caplog, name, target, words):
    clean = run(source, "clean")
    (source / name).symlink_to(target)
    with pytest.raises(DataError, match=f"{name}: {words}"):
        run(source)
    out = run(source, on_error="skip")
    assert list(skipped(out)) == [name]
    assert without_manifest(out) == without_manifest(clean)
    assert ("indices differ" in caplog.text) == (pipeline not in ("imagefolder", "segmentation"))


def without_manifest(out):
    return {name: data for name, data in files_below(out).items() if name != "manifest.json"}


@among(PIPELINES)
def test_litter_odd_paths_and_links_change_nothing(run, source, tmp_path):
    clean = files_below(run(source, "clean"))
    odd = tree(tmp_path / "a b é 猫 [x] * $HOME 'q\" ~")
    litter = ".DS_Store ._x.png Thumbs.db desktop.ini __MACOSX/x.png .ipynb_checkpoints/x.png"
    for name in [*litter.split(), "README.md", "SHA256SUMS"]:
        put(odd / name, "litter")
        put(odd / "bee" / name, "litter")
    (tmp_path / "link").symlink_to(odd)
    odd.chmod(0o555)
    assert files_below(run(odd, "[o] $ut *")) == files_below(run(tmp_path / "link")) == clean


@among(["split", "sweep"])
def test_only_litter_that_shifts_torchvisions_indices_is_a_warning(run, tmp_path, caplog):
    put(tree_with_val(tmp_path / "in") / "val/ant/._v.png", "litter")
    run(tmp_path / "in")
    assert "torchvision" not in caplog.text
    put(tmp_path / "in/train/ant/._00.png", "litter")
    run(tmp_path / "in")
    assert "torchvision would count train/ant/._00.png" in caplog.text


@among(INDEXING)
@pytest.mark.parametrize("make", [tree, tree_with_val])
def test_a_wrapper_is_passed_through(run, tmp_path, make):
    inner = make(tmp_path / "outer/cifar-10-png")
    put(tmp_path / "outer/README.md", "about")
    put(tmp_path / "outer/__MACOSX/._a", "litter")
    assert files_below(run(f"{tmp_path}/outer/")) == files_below(run(inner, "direct"))


@among(PIPELINES)
@pytest.mark.parametrize("ending", ["zip", "tar", "gztar", "bztar"])
def test_an_archive_must_be_unpacked(run, source, tmp_path, ending):
    shutil.make_archive(tmp_path / "download/data", ending, source)
    (archive,) = (tmp_path / "download").iterdir()
    for path in (archive, archive.parent):
        with pytest.raises(DataError, match=r"download.*Unpack"):
            run(path)


@among(PIPELINES)
@pytest.mark.parametrize(
    ("content", "words"), [(POINTER, "Git LFS"), (b"<html>", "HTML page"), (b"", "is empty")]
)
def test_an_impostor_for_the_source_is_named(run, tmp_path, content, words):
    with pytest.raises(DataError, match=f"data: .*{words}"):
        run(put(tmp_path / "data", content))


@among(["imagefolder", "segmentation", "split", "sweep"])
@pytest.mark.parametrize("out", ["a/in", "a/in/new", "a", "file", "theirs"])
def test_a_target_that_is_not_ours_is_refused_untouched(pipeline, tmp_path, out):
    source, masks = tree(tmp_path / "a/in"), tree(tmp_path / "masks")
    put(tmp_path / "file", "kept")
    put(tmp_path / "theirs/notes.txt", "kept")
    before = files_below(tmp_path)
    build, options = PIPELINES[pipeline], {}
    if pipeline == "segmentation":
        build, options = segmentation, {"masks": masks}
    with pytest.raises(ShardsmithError, match=out):
        build(source, tmp_path / out, workers=1, **options)
    assert files_below(tmp_path) == before


@among(LABELLING)
def test_a_class_that_is_empty_or_missing_keeps_its_label(run, tmp_path, caplog):
    source = tree_with_val(tmp_path / "in")
    shutil.rmtree(source / "val/ant")
    (source / "train/bat").mkdir()
    assert greys(run(source), "val") == [(101, 2), (102, 3)]
    assert "train: has no images of bat." in caplog.text
    assert "val: has no images of ant, bat." in caplog.text
    put(source / "val/dog/x.png", flat(0))
    with pytest.raises(DataError, match="val: has the classes dog, which the training split lacks"):
        run(source)


@among(INDEXING)
def test_numbered_classes(run, pipeline, tmp_path):
    for number in (0, 1, 2, 10):
        put(tmp_path / f"in/{number}/x.png", flat(number))
    for order, numbers in (
        ("text", [0, 1, 10, 2]),
        ("numeric", [0, 1, 2, 10]),
        (None, [0, 1, 2, 10]),
    ):
        out = run(tmp_path / "in", class_order=order)
        assert [int(each["source"]) for each in json_of(out / "classes.json")] == numbers
        assert pipeline == "sweep" or dict(greys(out)) == {n: numbers.index(n) for n in numbers}


@among(LABELLING)
def test_a_class_may_be_called_train(run, source):
    (source / "cat").rename(source / "train")
    assert greys(run(source)) == list(LABELS.items())
    (source / "bee").rename(source / "test")
    with pytest.raises(DataError, match="has train, test beside ant, which is no split"):
        run(source)


@among(LABELLING)
def test_nested_images_come_in_torchvisions_order(run, tmp_path):
    names = ["a/z.png", "a/b/10.png", "a/b/9.png", "a/b-c/x.png", "a/b/c/x.png", "a-b/x.png"]
    for grey, name in enumerate(names):
        put(tmp_path / "in" / name, flat(grey))
    assert greys(run(tmp_path / "in")) == [(0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (5, 1)]


@among(LABELLING)
@pytest.mark.parametrize(
    ("folder", "file", "text"),
    [
        ("val/images", "a/b/c/val/val_annotations.txt", "0.JPEG\tcat\t0\t3\n1.JPEG\tant\t1\t2\n"),
        ("val", "a/b/c/val_annotations.txt", "\ufeff# a\n# b\n0.JPEG  cat\r\n\r\n1.JPEG ant \r\n"),
        ("val", "LOC_val_solution.csv", "Image Id,PredictionString\n0,cat 1 2\n1,ant 3 ant 4\n"),
    ],
)
def test_a_flat_val_takes_its_labels_from_a_file(run, tmp_path, folder, file, text):
    source = tree(tmp_path / "a/b/c/train").parent
    for n in (0, 1):
        put(source / folder / f"{n}.JPEG", flat(100 + n))
    with pytest.raises(DataError, match="val: holds images but no class folders"):
        run(source)
    put(tmp_path / file, text)
    assert greys(run(source), "val") == [(101, 0), (100, 2)]
    put(source / folder / "2.JPEG", flat(0))
    with pytest.raises(DataError, match=r"2\.JPEG: has no line in"):
        run(source)
    put(tmp_path / file, text + text.splitlines()[-1].replace("ant", "bee"))
    with pytest.raises(DataError, match=r"line \d: gives 1.* bee, but an earlier line"):
        run(source)


@pytest.mark.parametrize("output", FORMATS)
def test_hostile_class_names_stay_text_and_inside(source, tmp_path, output):
    names = ["../../up", "/<b>root</b>", '=HYPERLINK("x")']
    with (source / "list.csv").open("w", newline="") as file:
        rows = [(name_of(grey), names[label]) for grey, label in LABELS.items()]
        csv.writer(file).writerows([("path", "label"), *rows])
    before = set(files_below(tmp_path))
    out = tmp_path / "a/b/out"
    split(source / "list.csv", out, format=output, clients=2, workers=1)
    assert all(name.startswith("a/b/out/") for name in set(files_below(tmp_path)) - before)
    assert [each["name"] for each in json_of(out / "classes.json")] == names
    assert all_greys(out) == list(LABELS.items())


@pytest.mark.parametrize("output", ["folder", "webdataset"])
def test_hostile_tar_members_stay_inside(tmp_path, output):
    keys = ["../../../up", f"{tmp_path}/root", "=<b>"]
    members = [m for n, k in enumerate(keys) for m in ((f"{k}.png", flat(n)), (f"{k}.cls", b"0"))]
    out = tmp_path / "a/b/out"
    split(put(tmp_path / "in.tar", tar_of(members)), out, format=output, shuffle=False, workers=1)
    assert [name for name in files_below(tmp_path) if not name.startswith("a/b/out/")] == ["in.tar"]
    assert sorted(greys(out)) == [(0, 0), (1, 0), (2, 0)]


@among(INDEXING)
def test_markup_in_folder_names_stays_text(run, source):
    (source / "ant").rename(source / "<i>&amp;")
    (source / "bee").rename(source / "=1+1")
    names = [each["name"] for each in json_of(run(source) / "classes.json")]
    assert names == ["<i>&amp;", "=1+1", "cat"]


def test_a_copy_that_becomes_a_png_keeps_its_depth_and_orientation(tmp_path):
    deep, photo = noise(8, 6, 1, top=1000), noise(8, 6)
    put(tmp_path / "in/a/deep.jp2", saved(deep, "JPEG2000"))
    put(tmp_path / "in/b/turned.avif", saved(photo, "AVIF", 6))
    split(tmp_path / "in", tmp_path / "out", format="folder", workers=1)
    copies = [Image.open(path) for path in sorted(tmp_path.glob("out/train/*/*.png"))]
    assert np.array_equal(copies[0], deep)
    assert ImageOps.exif_transpose(copies[1]).size == (6, 8)
