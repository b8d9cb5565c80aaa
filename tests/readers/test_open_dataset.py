import pickle
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.cifar import cifar
from shardsmith.pipelines.face import face
from shardsmith.pipelines.pack import pack_tfrecords
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from tests.support.known_images import CLASS_NAMES, FORMATS, QUIETLY, as_bytes, split_every_way


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return split_every_way(tmp_path_factory.mktemp("made"))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_client_has_its_images_with_global_labels(made, kind):
    for client, expected in enumerate(made.clients):
        dataset = open_dataset(made.root / kind, client=client)
        assert as_bytes(dataset) == as_bytes(expected)
        assert dataset.labels.tolist() == [label for _, label in expected]
        assert (dataset.nclass, tuple(dataset.class_names.values())) == (4, CLASS_NAMES)


@pytest.mark.parametrize("kind", FORMATS)
def test_no_client_means_the_root_or_else_all_clients(made, kind):
    everyone = [pair for own in made.clients for pair in own]
    assert as_bytes(open_dataset(str(made.root / kind))) == as_bytes(everyone)
    assert as_bytes(open_dataset(made.root / kind, "validation")) == as_bytes(made.val)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_clients_folder_opens_in_place_and_alone(made, kind, tmp_path):
    folder = made.root / kind / "client_0001"
    for path in (folder, shutil.copytree(folder, tmp_path / "my share [1]")):
        dataset = open_dataset(path)
        assert as_bytes(dataset) == as_bytes(made.clients[1])
        assert (dataset.nclass, tuple(dataset.class_names.values())) == (4, CLASS_NAMES)


@pytest.mark.parametrize("kind", FORMATS)
def test_it_is_a_sequence_whose_samples_are_the_callers_own(made, kind):
    dataset, expected = open_dataset(made.root / kind, "val"), as_bytes(made.val)
    dataset[0].image[:] = 0
    assert as_bytes([dataset[-1], dataset[np.int64(0)]]) == [expected[-1], expected[0]]
    assert as_bytes(dataset[1:6:2]) == expected[1:6:2]
    assert as_bytes(pickle.loads(pickle.dumps(dataset))) == expected
    with pytest.raises(IndexError, match="no sample 8"):
        dataset[8]


@pytest.mark.parametrize("kind", [kind for kind in FORMATS if kind != "array"])
def test_encoded_bytes_are_the_sources(made, kind):
    original = (made.root / "tree/val/dog/1.png").read_bytes()
    assert open_dataset(made.root / kind, "val").encoded(-1) == original


@pytest.mark.parametrize("kind", FORMATS)
def test_a_dataset_rebuilt_while_open_is_an_error(made, kind, tmp_path):
    split(made.root / "tree", tmp_path / "out", format=kind, **QUIETLY)
    dataset = open_dataset(tmp_path / "out")
    split(made.root / "tree", tmp_path / "out", format=kind, size=4, **QUIETLY)
    with pytest.raises(DataError, match="changed while it was in use"):
        dataset[0]


def test_arrays_are_mapped_and_a_pickle_holds_no_pixels(made, tmp_path):
    split(made.root / "tree", tmp_path / "out", format="array", size=128, **QUIETLY)
    dataset = open_dataset(tmp_path / "out")
    before = (tmp_path / "out/train_images.npy").read_bytes()
    assert dataset.planes.base.mode == "c"
    dataset.planes[:] = 0
    assert (tmp_path / "out/train_images.npy").read_bytes() == before
    assert len(pickle.dumps(dataset)) < dataset[0].image.nbytes // 4
    with pytest.raises(UsageError, match="holds pixels"):
        dataset.encoded(0)


@pytest.mark.parametrize(
    ("path", "arguments", "message"),
    [
        ("array", ("test",), "has no split 'test', only train, val."),
        ("array", ("train", 3), "has no client 3, only 0 to 2."),
        ("array", ("train", "1"), "client is '1'"),
        ("array", ("val", 0), "val split belongs to no client"),
        ("array/client_0001", ("train", 2), "is one client's folder"),
        ("indices", (), "holds indices, but no images"),
        ("", (), "holds the datasets array, folder, huggingface, indices"),
        ("tree/train", (), "has no manifest.json"),
        ("nowhere", (), "nowhere"),
    ],
)
def test_a_wrong_request_says_what_there_is(made, path, arguments, message):
    with pytest.raises((DataError, UsageError), match=re.escape(message)):
        open_dataset(made.root / path, *arguments)


@pytest.mark.parametrize("kind", ["recordio", "tfrecord", "webdataset", "array"])
def test_a_shard_cut_short_is_named(made, kind, tmp_path):
    out = shutil.copytree(made.root / kind, tmp_path / "out")
    shard = max(out.glob("val*"), key=lambda path: path.stat().st_size)
    shard.write_bytes(shard.read_bytes()[: shard.stat().st_size // 2 + 1])
    with pytest.raises(DataError, match="val"):
        open_dataset(out, "val")


def test_face_labels_restart_on_each_client_and_run_through_all(made, tmp_path):
    split(made.root / "tree", tmp_path / "faces", format="recordio", **QUIETLY)
    bounds = {"min_images": 1, "max_images": 9, "pool": "all"}
    face(tmp_path / "faces", tmp_path / "out", identities=4, clients=3, **bounds, **QUIETLY)
    assert open_dataset(tmp_path / "out", client=2).labels.tolist() == [0] * 6
    everyone = open_dataset(tmp_path / "out")
    assert (everyone.labels.tolist(), everyone.nclass) == (np.repeat(range(4), 6).tolist(), 4)
    named = [(image, int(everyone.class_names[label])) for image, label in everyone]
    assert sorted(as_bytes(named)) == sorted(as_bytes(made.train))


def test_worker_pickles_of_both_types_equal_what_pickle_loads(tmp_path):
    rng, source = np.random.RandomState(0), tmp_path / "cifar-10-batches-bin"
    source.mkdir()
    for name in (*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"):
        records = rng.randint(0, 256, (10, 3073), np.uint8)
        records[:, 0] = range(10)
        records.tofile(source / f"{name}.bin")
    for kind in ("numpy", "mxnet"):
        cifar(source, tmp_path / kind, clients=2, val=0, array_type=kind, **QUIETLY)
    worker = tmp_path / "numpy/dataset_split_2/train/train_data_001.pkl"
    images, labels = pickle.loads(pickle.loads(worker.read_bytes()))
    expected = as_bytes(zip(images.transpose(0, 2, 3, 1), labels, strict=True))
    assert as_bytes(open_dataset(worker)) == expected
    for kind in ("numpy", "mxnet"):
        assert as_bytes(open_dataset(tmp_path / kind, client=1)) == expected
        assert as_bytes(open_dataset(tmp_path / kind))[-len(expected) :] == expected
        assert len(open_dataset(tmp_path / kind, "val")) == 0


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_segmentation_records_give_image_and_masks(tmp_path, compression):
    rng, expected = np.random.RandomState(0), set()
    for number in range(5):
        pair = rng.randint(0, 256, (8, 8, 3), np.uint8), rng.randint(0, 3, (8, 8), np.uint8)
        for folder, pixels in zip(("images", "masks"), pair, strict=True):
            (tmp_path / folder).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / folder / f"{number}.png")
        expected.add((*(each.tobytes() for each in pair), (pair[1] > 0).tobytes()))
    options = {"size": 8, "val": 0, "max_per_file": 2, "compression": compression, **QUIETLY}
    segmentation(tmp_path / "images", tmp_path / "out", masks=tmp_path / "masks", **options)
    dataset = open_dataset(tmp_path / "out")
    assert {tuple(each.tobytes() for each in sample) for sample in dataset} == expected
    assert [each.shape for each in dataset[0]] == [(8, 8, 3), (8, 8), (8, 8)]
    assert (dataset.nclass, dataset.labels.tolist()) == (3, [-1] * 5)


def packed(out, compression):
    def parse(n):
        return {"n": n, "half": n / 2, "text": f"item {n}"}

    pack_tfrecords(range(7), out, parse, val=0, max_per_file=3, workers=1, compression=compression)
    return open_dataset(out)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_packed_features_outlive_the_dataset_they_were_pickled_from(tmp_path, compression):
    dataset = packed(tmp_path / "out", compression)
    dataset[0]
    copy = pickle.loads(pickle.dumps(dataset))
    del dataset
    found = sorted((each["n"].item(), each["half"].item(), *each["text"]) for each in copy)
    assert found == [(n, n / 2, b"item %d" % n) for n in range(7)]


def test_unpacked_copies_go_with_the_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    dataset = packed(tmp_path / "out", "gzip")
    dataset[0]
    assert len(list(tmp_path.glob("shardsmith-*/*"))) == 1
    del dataset
    assert not list(tmp_path.glob("shardsmith-*"))


@pytest.mark.parametrize(("offset", "message"), [(2, "CRC of its length"), (20, "fails its CRC")])
def test_a_flipped_byte_names_its_record(tmp_path, offset, message):
    shard = packed(tmp_path / "out", "none").selection.paths[0]
    data = bytearray(shard.read_bytes())
    data[offset] ^= 1
    shard.write_bytes(data)
    with pytest.raises(DataError, match=f"{shard.name}.*record 0.*{message}"):
        open_dataset(tmp_path / "out")[0]
