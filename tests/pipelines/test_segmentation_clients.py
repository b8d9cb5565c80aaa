"""Images and masks divided among clients, and written as image files."""

import csv
import io
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.core.errors import UsageError
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.readers import open_dataset
from shardsmith.report.page import write_report
from shardsmith.report.plot import plot
from tests.support.files import files_below, json_of, put
from tests.support.image_bytes import UPRIGHT_VIEWS, by_pillow, noise, saved
from tests.support.trees import flat

FILE_FORMATS = ["webdataset", "parquet", "huggingface"]
# Class 1 is in 12 masks, 2 in 6 and 3 in 4. Pair n has the labels HELD[n].
HELD = [(0, 1)] * 4 + [(1, 2, 255)] * 4 + [(1, 2, 3)] * 2 + [(1, 3)] * 2 + [(0, 255)] * 4
RAREST = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12, 13, 14, 15]]


@pytest.fixture
def root(tmp_path):
    for n, labels in enumerate(HELD):
        name = f"{'north' if n % 2 else 'south'}/{n:02d}.png"
        put(tmp_path / "in/images" / name, flat(n))
        put(tmp_path / "in/masks" / name, saved(np.resize(np.uint8(labels), (8, 8))))
    return tmp_path / "in"


@pytest.fixture
def run(tmp_path):
    """Builds, and has `validate` prove the result against the source."""

    def run(source, out="out", **options):
        segmentation(source, tmp_path / out, **{"size": 8, "val": 0, "workers": 1, **options})
        report = validate(tmp_path / out, source=source, workers=1)
        assert report.ok, report.errors
        return tmp_path / out

    return run


def numbers(out, split="train", client=None):
    return sorted(int(each.image[0, 0, 0]) for each in open_dataset(out, split, client))


def by_client(out, count):
    return sorted(numbers(out, client=client) for client in range(count))


def test_validate_the_report_and_the_figure_see_the_clients(run, root, tmp_path):
    out = run(root, clients=4, partition="by-class", client_test=0.25)
    validation = validate(out, expect={"min_per_client": 3, "classes": 4}, workers=1)
    (found,) = validation.datasets
    assert (found.errors, found.client_sizes) == ([], dict.fromkeys(range(4), 3))
    assert found.skew == 0.75  # four clients, each with one of four equal classes
    (described,) = inspect(out, workers=1)
    assert (described.skew, described.client_tests, described.classes) == (0.75, 4, 4)
    write_report(validation, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Rarest classes by client" in page
    assert "client test 4" in page
    plot(out, tmp_path / "counts.csv")
    lines = csv.DictReader((tmp_path / "counts.csv").read_text().splitlines())
    label_of = {n: str(label) for label, own in zip((1, 2, 3, 0), RAREST, strict=True) for n in own}
    assert [(each["class"], each["count"]) for each in lines] == [
        (label_of[numbers(out, client=client)[0]], "3") for client in range(4)
    ]


@pytest.mark.parametrize("output", ["tfrecord", *FILE_FORMATS])
def test_the_test_split_is_dealt_by_rarest_class(run, root, tmp_path, output):
    """Test pair n has the grey 100 + n, and the mask of training pair n."""
    source = tmp_path / "with test"
    shutil.copytree(root / "images", source / "images/train")
    shutil.copytree(root / "masks", source / "masks/train")
    for n in range(0, 16, 2):
        put(source / f"images/test/t{n}.png", flat(100 + n))
        put(source / f"masks/test/t{n}.png", saved(np.resize(np.uint8(HELD[n]), (8, 8))))
    out = run(source, format=output, clients=4, partition="by-class", deal_test=True)
    for client in range(4):
        trained = numbers(out, client=client)
        assert numbers(out, "test", client) == [100 + n for n in trained if n % 2 == 0]
    assert numbers(out, "test") == list(range(100, 116, 2))
    again = run(source, "again", format=output, val=None, from_partition=out / "partition.json")
    assert files_below(again / "client_0000") == files_below(out / "client_0000")


@pytest.mark.parametrize("output", ["tfrecord", *FILE_FORMATS])
def test_a_scheme_goes_by_each_masks_rarest_class(run, root, output):
    out = run(root, format=output, clients=4, partition="by-class")
    assert by_client(out, 4) == RAREST
    assert numbers(out) == list(range(16))
    assert json_of(out / "meta.json")["num_examples"]["train"] == 16
    alone = shutil.copytree(out / "client_0000", out.parent / "alone")
    assert validate(alone, workers=1).ok
    client = open_dataset(alone)
    assert (len(client), client.nclass) == (4, 4)
    assert all(set(mask.flat) == set(HELD[image[0, 0, 0]]) for image, mask, _ in client)


def test_clients_may_go_by_a_folder_or_by_metadata(run, root, tmp_path):
    halves = [list(range(0, 16, 2)), list(range(1, 16, 2))]
    assert by_client(run(root, partition="natural", by="folder"), 2) == halves
    assert by_client(run(root, partition="natural", by="city", levels="city"), 2) == halves
    rows = [f"{'north' if n % 2 else 'south'}/{n:02d}.png,s{n // 4}\n" for n in range(16)]
    table = put(tmp_path / "sites.csv", "path,site\n" + "".join(rows))
    assert by_client(run(root, partition="natural", by="site", metadata=table), 4) == RAREST


def test_cityscapes_is_divided_by_city(run, tmp_path):
    for n, place in enumerate(["train/ulm", "train/jena", "train/ulm", "val/lindau"]):
        put(tmp_path / f"in/leftImg8bit/{place}/x_{n}_leftImg8bit.png", flat(n))
        put(tmp_path / f"in/gtFine/{place}/x_{n}_gtFine_labelIds.png", flat(7))
    out = run(tmp_path / "in", partition="natural", by="city")
    assert (by_client(out, 2), numbers(out, "val")) == ([[0, 2], [1]], [3])


def test_holdouts_go_by_content_and_not_by_the_scheme(run, root):
    held = numbers(run(root, val=0.25), "val")
    assert len(held) == 4
    out = run(root, val=0.25, clients=3, partition="dirichlet", client_test=0.25, seed=7)
    assert numbers(out, "val") == held
    assert sorted(numbers(out) + numbers(out, "test") + held) == list(range(16))
    for path in list(root.glob("*/south")):
        path.rename(path.with_name("east"))
    assert numbers(run(root, val=0.25), "val") == held


def test_a_partition_can_be_applied_again(run, root):
    first = run(root, "first", val=0.25, clients=3, partition="dirichlet")
    again = run(root, "again", val=None, from_partition=first / "partition.json")
    assert by_client(again, 3) == by_client(first, 3)
    assert numbers(again, "val") == numbers(first, "val")


def test_listed_pairs_are_left_out(run, root, tmp_path):
    out = run(root, exclude=put(tmp_path / "bad.txt", "north/*\n"))
    assert numbers(out) == list(range(0, 16, 2))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"source_rules": "v1", "clients": 2}, "clients does not apply"),
        ({"format": "webdataset", "compression": "gzip"}, "compression does not apply"),
        ({"partition": "dirichlet"}, "clients is missing"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(run, root, options, words):
    with pytest.raises(UsageError, match=words):
        run(root, **options)


@pytest.mark.parametrize("output", FILE_FORMATS)
def test_images_keep_their_size_and_their_masks_get_it(run, tmp_path, output):
    labels, photo = noise(6, 4, 1, top=5), saved(noise(12, 8), "JPEG")
    put(tmp_path / "in/images/a.jpg", photo)
    put(tmp_path / "in/masks/a.png", saved(labels))
    put(tmp_path / "in/images/b.png", saved(noise(6, 4), orientation=6))
    put(tmp_path / "in/masks/b.png", saved(labels))
    out = run(tmp_path / "in", format=output, size=None)
    turned, plain = sorted(open_dataset(out), key=lambda each: each.image.size)
    assert np.array_equal(plain.image, by_pillow(photo))
    assert np.array_equal(plain.mask, np.kron(labels, np.ones((2, 2))))
    assert np.array_equal(turned.image, UPRIGHT_VIEWS[6](noise(6, 4)))
    assert np.array_equal(turned.mask, UPRIGHT_VIEWS[6](labels))
    assert any(photo in content for content in files_below(out).values())
    assert photo in map(open_dataset(out).encoded, range(2))


def test_a_tar_holds_each_image_and_then_its_mask(run, root):
    with tarfile.open(run(root, format="webdataset") / "train-000000.tar") as tar:
        files = {each.name: tar.extractfile(each).read() for each in tar}
    assert [name.partition(".")[2] for name in files] == ["png", "mask.png"] * 16
    for key in {name.partition(".")[0] for name in files}:
        mask = Image.open(io.BytesIO(files[f"{key}.mask.png"]))
        number = by_pillow(files[f"{key}.png"]).getpixel((0, 0))[0]
        assert (mask.mode, set(mask.tobytes())) == ("L", set(HELD[number]))


def test_a_lone_tar_is_known_to_hold_masks(run, root, tmp_path):
    shard = shutil.copy(run(root, format="webdataset") / "train-000000.tar", tmp_path)
    assert validate(shard, workers=1).ok
