import functools
import hashlib
import pickle
from collections import Counter

import numpy as np
import pytest

from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.formats.cifar.download import ARCHIVES, Archive
from shardsmith.pipelines.cifar import cifar
from shardsmith.pipelines.split import split as split_any
from shardsmith.transforms.cifar import draw_augmentation
from tests.support.files import files_below, json_of, put
from tests.support.opened import IMPOSTORS, add_litter
from tests.support.plain_cifar import FOLDERS, read_pickle, write_archive, write_cifar

MEAN = np.float32([0.4914, 0.4822, 0.4465]).reshape(3, 1, 1)
STD = np.float32([0.2023, 0.1994, 0.2010]).reshape(3, 1, 1)


def normalised(images):
    return (images.astype(np.float32) / np.float32(255) - MEAN) / STD


def split(source, out, clients=3, **options):
    cifar(source, out, **{"clients": clients, "val": 0.2, "workers": 1, **options})
    return out / f"dataset_split_{clients}"


def assert_holds(path, made, rows):
    x, y = read_pickle(path)
    assert x.tobytes() == normalised(made.images[rows]).tobytes()
    assert y.tolist() == [made.labels[row] for row in rows]


def assert_test_set(folder, made):
    x, y = read_pickle(folder / "val/test_data.pkl")
    assert (x.tobytes(), y.tolist()) == (normalised(made.test_images).tobytes(), made.test_labels)


@pytest.mark.parametrize("archive", [None, "cifar.tar.gz"])
@pytest.mark.parametrize(("classes", "form"), FOLDERS)
def test_every_form_is_dealt_in_turn(classes, form, archive, tmp_path):
    made = write_cifar(tmp_path / "source", classes, form)
    add_litter(made.folder)
    source = write_archive(made.folder, tmp_path / archive) if archive else made.folder.parent
    out = split(source, tmp_path / "out", no_augment=True, batch_size=7, seed=4)
    order = np.random.RandomState(4).permutation(100).tolist()
    batches = [order[at : at + 7] for at in range(0, 100, 7)]
    assert_holds(out / "val/val_data.pkl", made, order[:21])
    for n in range(3):
        rows = [row for batch in batches[3 + n :: 3] for row in batch]
        assert_holds(out / f"train/train_data_{n:03d}.pkl", made, rows)
    assert_test_set(out, made)
    assert all(each["name"] == f"kind{each['label']}" for each in json_of(out / "classes.json"))


@pytest.mark.parametrize(("clients", "workers"), [(1, 1), (3, 4)])
def test_augmentation_depends_on_the_image_and_the_seed_alone(clients, workers, tmp_path):
    made, expected = write_cifar(tmp_path / "source", form="python", dumps=pickle.dumps), []
    draws = draw_augmentation(np.arange(100), 2)
    for image, top, left, mirror in zip(made.images, *draws, strict=True):
        crop = np.pad(image, [(0, 0), (4, 4), (4, 4)])[:, top : top + 32, left : left + 32]
        expected.append(normalised(crop[..., ::-1] if mirror else crop).tobytes())
    out = split(made.folder, tmp_path / "out", clients, seed=2, workers=workers)
    paths = [out / "val/val_data.pkl", *(out / "train").iterdir()]
    assert sorted(x.tobytes() for path in paths for x in read_pickle(path)[0]) == sorted(expected)
    assert_test_set(out, made)
    assert files_below(split(made.folder, tmp_path / "again", clients, seed=2)) == files_below(out)


@pytest.mark.parametrize("seed", [0, 2**32 - 1])
def test_augmentations_are_uniform(seed):
    draws = draw_augmentation(np.arange(162 * 300), seed)
    counts = Counter(zip(*(each.tolist() for each in draws), strict=True))
    assert set(counts) == {(t, x, m) for t in range(9) for x in range(9) for m in (False, True)}
    assert sum((n - 300) ** 2 / 300 for n in counts.values()) < 222  # chi-squared, p = 0.001


def test_a_partition_replaces_the_dealing_and_can_be_applied_again(tmp_path):
    made = write_cifar(tmp_path / "source")
    out = split(
        made.folder, tmp_path / "a", no_augment=True, partition="dirichlet", client_test=0.2
    )
    listed = json_of(out / "partition.json")
    lists = [listed["val"], *listed["clients"], *listed["client_test"]]
    assert sorted(row for rows in lists for row in rows) == list(range(100))
    order = np.random.RandomState(0).permutation(100).tolist()
    for n, rows in enumerate(listed["clients"]):
        assert_holds(out / f"train/train_data_{n:03d}.pkl", made, sorted(rows, key=order.index))
    assert_holds(out / "test/test_data_000.pkl", made, listed["client_test"][0])
    published = {"no_augment": True, "from_partition": out / "partition.json"}
    for val in (0.05, 0.2):
        with pytest.raises(UsageError, match="Remove val"):
            split(made.folder, tmp_path / "b", val=val, **published)
    again = split(made.folder, tmp_path / "b", val=None, **published)
    assert files_below(again / "train") == files_below(out / "train")


@pytest.mark.parametrize(
    "step", [{"pool_splits": True}, {"label_noise": 0.5}, {"rotate": "0,90"}, {"deal_test": True}]
)
def test_a_partition_with_a_step_that_only_split_has_is_refused(step, tmp_path):
    made, published = write_cifar(tmp_path / "source"), tmp_path / "a/partition.json"
    split_any(made.folder, published.parent, clients=3, workers=1, **step)
    with pytest.raises(DataError, match=f"made with {next(iter(step))}, which cifar cannot"):
        split(made.folder, tmp_path / "b", val=None, from_partition=published)


def test_a_test_sample_that_a_partition_drops_is_left_out(tmp_path):
    made, published = write_cifar(tmp_path / "source"), tmp_path / "a/partition.json"
    exclude = put(tmp_path / "exclude.txt", "test_batch.bin, record 0")
    split_any(made.folder, published.parent, clients=3, exclude=exclude, workers=1)
    out = split(made.folder, tmp_path / "b", val=None, from_partition=published)
    assert read_pickle(out / "val/test_data.pkl")[1].tolist() == made.test_labels[1:]
    assert len(json_of(out / "manifest.json")["dropped"]) == 1


@pytest.mark.parametrize("place", [".mxnet/datasets/cifar10", ".keras/datasets"])
def test_the_usual_places_and_the_old_spellings(place, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("MXNET_HOME", raising=False)
    monkeypatch.delenv("KERAS_HOME", raising=False)
    (tmp_path / ".mxnet/datasets/cifar10").mkdir(parents=True)
    with pytest.raises(DataError, match="no source was given"):
        split(None, tmp_path / "out")
    write_cifar(tmp_path / place, form="python")
    flags = ["--nsplit", "2", "--array-type", "mxnet", "--workers", "1"]
    assert main(["cifar", "--output", str(tmp_path / "out"), *flags]) == 0
    content = (tmp_path / "out/dataset_split_2/train/train_data_001.pkl").read_bytes()
    assert b"mxnet.ndarray.ndarray" in content


@pytest.mark.parametrize(
    ("form", "content", "message"),
    [
        ("python", b"cos\ngetcwd\n)R.", "names os.getcwd, which could run code"),
        ("python", pickle.dumps({"data": 1})[:-3], "cut short"),
        ("python", pickle.dumps({"data": 1}), "needs the keys data and labels"),
        ("binary", b"\1" * 3000, "no multiple of a record's 3,073"),
        ("binary", b"\x0b" * 3073, "image 0 the label 11"),
        *(("binary", content, kind) for kind, content in IMPOSTORS.items()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_batch_is_named_in_a_folder_or_an_archive(form, content, message, tmp_path):
    folder = write_cifar(tmp_path, form=form, count=5).folder
    next(folder.glob("data_batch_2*")).write_bytes(content)
    for source in (folder, write_archive(folder, tmp_path / "cifar.tar")):
        with pytest.raises(DataError, match=f"data_batch_2.*{message}"):
            split(source, tmp_path / "out")


def test_too_few_batches(tmp_path):
    with pytest.raises(DataError, match="8 batches of 10 to assign, but clients is 9"):
        split(write_cifar(tmp_path).folder, tmp_path / "out", 9)


def test_download(mirror, tmp_path, monkeypatch):
    source, out = tmp_path / "fetched", tmp_path / "out"
    fetch = functools.partial(split, source, out, download="cifar10", url=mirror)
    with pytest.raises(DataError, match=r"could not be fetched .*404"):
        fetch()
    made = write_cifar(tmp_path, form="python")
    served = write_archive(made.folder, tmp_path / "cifar-10-python.tar.gz")
    with pytest.raises(DataError, match="not c58f30108f718f92721af3b95e74349a"):
        fetch()
    assert not list(source.iterdir())
    md5 = hashlib.md5(served.read_bytes()).hexdigest()
    monkeypatch.setitem(ARCHIVES, "cifar10", Archive(served.name, md5))
    assert_test_set(fetch(), made)
    served.unlink()
    assert_test_set(fetch(), made)
