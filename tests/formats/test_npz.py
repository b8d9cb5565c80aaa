import pickle
import sys

import numpy as np
import pytest
import scipy.io

from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError, MissingExtraError
from shardsmith.pipelines.split import split
from tests.support.files import json_of, put

RGB = np.random.RandomState(0).randint(0, 256, (9, 5, 4, 3), np.uint8)
LABELS = np.arange(9) % 3


@pytest.fixture
def run(tmp_path):
    """The images, as N x H x W x 3, and the labels of each split."""

    def run(source="", **options):
        split(tmp_path / "in" / source, out := tmp_path / "out", workers=1, **options)
        assert validate(out, source=tmp_path / "in" / source, workers=1).ok
        return {
            path.name.removesuffix("_images.npy"): (
                np.load(path).transpose(0, 2, 3, 1).tolist(),
                np.load(out / path.name.replace("_images", "_labels")).tolist(),
            )
            for path in out.glob("*_images.npy")
        }

    return run


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def rows(span=slice(None), images=RGB):
    return images[span].tolist(), LABELS[span].tolist()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        np.asfortranarray,
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: np.moveaxis(x, 0, -1).copy(),
    ],
)
def test_keras_in_every_order_of_axes(run, source, save, form):
    arrays = {"x_test": form(RGB[7:]), "x_train": form(RGB[:7])}
    save(source / "set.npz", **arrays, y_train=LABELS[:7], y_test=LABELS[7:])
    assert run("set.npz") == run() == {"train": rows(slice(7)), "test": rows(slice(7, 9))}


def test_medmnist_is_grey_with_a_column_of_labels(run, source):
    spans = {"train": slice(3), "val": slice(3, 6), "test": slice(6, 9)}
    arrays = {f"{name}_images": RGB[span, ..., 0] for name, span in spans.items()}
    arrays |= {f"{name}_labels": LABELS[span, None].astype("u1") for name, span in spans.items()}
    np.savez_compressed(source / "breastmnist.npz", **arrays)
    grey = RGB[..., :1].repeat(3, 3)
    assert run() == {name: rows(span, grey) for name, span in spans.items()}
    assert inspect(source, workers=1)[0].picture_sizes == {"4x5": 9}


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("X_train.npy", "y_train.npy"),
        ("train_images.npy", "train_labels.npy"),
        ("images.npy", "labels.npy"),
        ("kmnist-train-imgs.npz", "kmnist-train-labels.npz"),
    ],
)
def test_pairs_of_files(run, source, images, labels):
    for name, values in ((images, RGB), (labels, LABELS.astype(">i2"))):
        (np.save if name.endswith("y") else np.savez)(source / name, values)
    assert run() == run(images) == {"train": rows()}


def test_svhn_calls_the_digit_zero_ten(run, source, caplog):
    images = np.random.RandomState(0).randint(0, 256, (10, 32, 32, 3), np.uint8)
    arrays = {"X": np.moveaxis(images, 0, -1), "y": np.arange(1.0, 11)[:, None]}
    for name in ("train", "test", "extra"):
        scipy.io.savemat(source / f"{name}_32x32.mat", arrays, do_compression=name == "test")
    expected = (images.tolist(), [1, 2, 3, 4, 5, 6, 7, 8, 9, 0])
    assert run() == {"train": expected, "test": expected}
    assert "so not X of extra_32x32.mat" in caplog.text


def test_mat_needs_its_extra(run, source, monkeypatch):
    scipy.io.savemat(source / "a.mat", {"X": RGB, "y": LABELS})
    monkeypatch.setitem(sys.modules, "scipy.io", None)
    with pytest.raises(MissingExtraError, match=r"\[scipy\]"):
        run()


def test_keys_choose_and_names_are_kept(run, source, tmp_path):
    np.savez(source / "a.npz", faces=RGB, who=np.array(["ann", "bo", "cy"])[LABELS], age=LABELS)
    with pytest.raises(DataError, match=r"no array .* images .*faces of a\.npz .*--image-key"):
        run()
    assert run(image_key="faces", label_key="who") == {"train": rows()}
    assert [each["source"] for each in json_of(tmp_path / "out/classes.json")] == [
        "ann",
        "bo",
        "cy",
    ]


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": RGB / 255}, "x holds float64.*needs uint8"),
        ({"x": RGB[:8]}, "for its 9 labels"),
        ({"x": RGB[..., :2]}, r"shape \(9, 5, 4, 2\)"),
        ({"y": np.eye(3)[LABELS]}, "y holds float64.*argmax"),
        ({"y": LABELS + 0.5}, "one whole number"),
        ({"y": LABELS - 1}, "record 0 has the label -1"),
        ({"split": ["train"] * 8 + ["test"]}, "split of a.npz seems to give each image's split"),
        ({"is_test": LABELS == 2}, "Save each split by itself"),
        ({"images": RGB}, "several arrays that may be the images"),
        ({"x_test": RGB[:, :4], "y_test": LABELS}, "images of two shapes"),
    ],
)
def test_what_is_no_set_of_labelled_images(run, source, arrays, words):
    np.savez(source / "a.npz", **{"x": RGB, "y": LABELS, **arrays})
    with pytest.raises(DataError, match=words):
        run()


class Leaves:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_never_run(run, source):
    np.savez(source / "a.npz", x=RGB, y=np.array([Leaves(source / "ran")] * 9))
    with pytest.raises(DataError, match="pickle is never run"):
        run()
    put(source / "a.npz", pickle.dumps(Leaves(source / "ran")))
    with pytest.raises(DataError, match="damaged"):
        run()
    assert not (source / "ran").exists()


@pytest.mark.parametrize("name", ["plain.npz", "packed.npz", "x.npy", "a.mat"])
def test_a_cut_file_is_named(run, source, name):
    np.savez(source / "plain.npz", x=RGB, y=LABELS)
    np.savez_compressed(source / "packed.npz", x=RGB, y=LABELS)
    np.save(source / "x.npy", RGB)
    np.save(source / "y.npy", LABELS)
    scipy.io.savemat(source / "a.mat", {"y": LABELS, "X": RGB})
    whole = (source / name).read_bytes()
    for length in (60, len(whole) // 2, len(whole) - 9):
        put(source / name, whole[:length])
        with pytest.raises(DataError, match=f"{name}: is cut short or damaged"):
            run(name)


def test_a_changed_pixel_fails_the_zips_checksum(run, source):
    np.savez(path := source / "a.npz", x=RGB.repeat(9, 1), y=LABELS)
    put(path, path.read_bytes().replace(RGB[8, 4].tobytes(), bytes(12)))
    with pytest.raises(DataError, match="Bad CRC"):
        run()
