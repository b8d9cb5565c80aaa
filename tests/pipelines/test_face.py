import hashlib
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.face import FaceParams, face
from tests.support.files import files_below, json_of
from tests.support.plain_recordio import image, images, insightface, read_rec, write_rec

LABELS = [10 + n for n in range(12) for _ in range(3 + n % 3)]
random.Random(0).shuffle(LABELS)
SMALL = {"identities": 5, "clients": 2, "min_images": 3, "max_images": 5, "workers": 1}


@pytest.fixture
def faces(tmp_path):
    return write_rec(tmp_path / "faces", insightface(LABELS))


def selection(count, pool, seed=100, most=5):
    people = list(dict.fromkeys(LABELS))
    random.Random(seed).shuffle(people)
    pooled = {"first": people[:6], "last": people[6:], "all": people}[pool]
    return [person for person in pooled if LABELS.count(person) <= most][:count]


def held(people, span=slice(None)):
    owned = ([image(k) for k, p in enumerate(LABELS, 1) if p == person] for person in people)
    return [(label, payload) for label, own in enumerate(owned) for payload in own[span]]


def contents(path):
    """The labelled images, and record 0."""
    records = read_rec(path)
    assert list(records) == [*range(1, len(records)), 0]
    zero = records.pop(0)
    assert all((each.flag, each.id, each.id2) == (0, key, 0) for key, each in records.items())
    return [(each.labels[0], each.payload) for each in records.values()], zero


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("pretrain", "--identities 10 --clients 3"),
        ("pretrain-no-relabel", "--num_ID 10 --num_client 3 --dis_relabel"),
        ("federated", "--preset federated --identities 8 --clients 4"),
    ],
)
def test_the_bytes_that_fedfr_wrote(name, flags, real_data, tmp_path):
    source = real_data / "faces_reference"
    paths = ["--data_dir", str(source), "--output_dir", str(tmp_path)]
    assert main(["face", *paths, *flags.split(), "--workers", "1"]) == 0
    lines = (source / f"{name}.sha256").read_text().splitlines()
    assert {
        f"{hashlib.sha256(content).hexdigest()}  {path}"
        for path, content in files_below(tmp_path).items()
        if path.endswith((".rec", ".idx", ".txt"))
    } == set(lines)


@settings(max_examples=10)
@given(seed=st.integers(0, 99), pool=st.sampled_from(["first", "last", "all"]), data=st.data())
def test_every_chosen_image_lands_exactly_once(faces, tmp_path, seed, pool, data):
    people = selection(12, pool, seed, most=4)
    count, clients = len(people), data.draw(st.integers(1, len(people)))
    options = {**SMALL, "identities": count, "clients": clients, "max_images": 4}
    face(faces, tmp_path, **options, pool=pool, seed=seed)
    for n in range(clients):
        own = [people.pop(0) for _ in range(count // clients + (n < count % clients))]
        found, zero = contents(tmp_path / f"split_pretrain_{count}/client_{n:04d}/train.rec")
        assert found == held(own)
        assert (zero.labels, zero.payload) == ([len(found) + 1, len(own)], found[-1][1])


def test_federated(faces, tmp_path, caplog):
    face(faces, tmp_path, **SMALL, preset="federated", probe_images=2)
    people, clients = selection(5, "first"), tmp_path / "split_train_i0005c0002"
    probes, zero = contents(tmp_path / "local_veri_5/test.rec")
    assert (probes, zero.labels, zero.payload) == (held(people, slice(2)), [11, 5], b"")
    pairs = "idx id\n" + "".join(f"{n + 1} {n // 2}\n" for n in range(10))
    assert (tmp_path / "local_veri_5/idx_id_pair.txt").read_text() == pairs
    assert contents(tmp_path / "local_gallery_5/test.rec")[0] == held(people, slice(2, None))
    found, zero = contents(clients / "client_0001/train.rec")
    assert (found, zero.labels) == (held(people[2:4], slice(2, None)), [len(found) + 1, 2, 2])
    assert [each["source"] for each in json_of(clients / "classes.json")] == people[:4]
    assert "to no client" in caplog.text


def test_the_presets_have_the_published_defaults():
    names = ("identities", "clients", "min_images", "max_images", "pool", "seed", "probe_images")
    for preset, values in {
        "pretrain": [6000, 10, 61, 79, "last", 100, 40],
        "federated": [4000, 40, 101, 109, "first", 100, 40],
    }.items():
        params = FaceParams.parse({"source": "x", "preset": preset})
        assert [getattr(params, name) for name in names] == values


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"identities": 7}, DataError, "faces: only 6 identities .*3 to 5 images.* is 7"),
        ({"layout": "plain"}, DataError, "train.rec, record 0: holds no image|record 49: holds"),
        ({"clients": 6}, UsageError, "clients is 6, but identities is only 5"),
        ({"min_images": 6}, UsageError, "above max_images"),
        ({"preset": "federated", "probe_images": 3}, UsageError, "must exceed probe_images"),
    ],
)
def test_refusals_write_nothing(changes, error, message, faces, tmp_path):
    with pytest.raises(error, match=message):
        face(faces, tmp_path / "out", **{**SMALL, **changes})
    assert not files_below(tmp_path / "out")


def test_skipping_a_record_without_an_image(tmp_path):
    source = write_rec(tmp_path / "faces", [*images(LABELS), (99, 10, b"")])
    face(source, tmp_path, **SMALL, on_error="skip")
    skipped = json_of(tmp_path / "split_pretrain_5/manifest.json")["skipped"]
    assert skipped == [{"item": "train.rec, record 99", "reason": "holds no image."}]


def test_neither_workers_nor_paths_change_a_byte(faces, tmp_path):
    (odd := tmp_path / "é 漢 [*] $x 'q' ~").symlink_to(faces)
    face(faces, tmp_path / "one", **SMALL)
    face(f"{odd}/", tmp_path / "four", **{**SMALL, "workers": 4})
    assert files_below(tmp_path / "one") == files_below(tmp_path / "four")


def test_no_tfrecord_code_is_imported():
    code = "import sys, shardsmith.pipelines.face; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "shardsmith.formats.recordio.codec" in modules
    assert "tfrecord" not in modules
