"""An image has one digest in every container, and is read for it once."""

import time

import numpy as np
import pytest
import xxhash

from shardsmith.core.parallel import Pool
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.storage.content import content_digests, with_digests
from shardsmith.storage.identity import is_settled
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.packed import PackedFiles
from tests.support.files import put, tar_of
from tests.support.plain_tfrecord import write_shard
from tests.support.trees import flat

IMAGES = [flat(grey) for grey in (1, 2, 1, 3)]


def folder(root):
    for number, image in enumerate(IMAGES):
        put(root / "ab"[number // 2] / f"{number}.png", image)


def tar(root):
    samples = [{f"{n}.png": image, f"{n}.cls": b"0"} for n, image in enumerate(IMAGES)]
    put(root / "train-0.tar", tar_of(item for each in samples for item in each.items()))


def tfrecord(root):
    features = [{"image": [image], "other": [b"x"], "label": [0]} for image in IMAGES]
    write_shard(root / "train.tfrecord", features)


def settle(root):
    """A file that was only just written is not cached."""
    while not all(is_settled(path.stat()) for path in root.rglob("*")):
        time.sleep(0.01)


def source_at(root, **options):
    return open_any(AnySourceParams(source=root, **options), Pool())


def hexes(digests):
    return [each.tobytes().hex() for each in digests]


@pytest.mark.parametrize("write", [folder, tar, tfrecord])
def test_the_digest_is_of_the_image_alone_and_is_cached(write, tmp_path, monkeypatch):
    write(tmp_path)
    settle(tmp_path)
    expected = [xxhash.xxh3_128_hexdigest(image) for image in IMAGES]
    some = content_digests(source_at(tmp_path), np.array([3, 0]), Pool())
    assert hexes(some) == [expected[3], expected[0]]
    assert hexes(with_digests(source_at(tmp_path), Pool()).digests) == expected
    monkeypatch.delattr(LooseFiles, "read_one")
    monkeypatch.delattr(PackedFiles, "read")
    assert hexes(with_digests(source_at(tmp_path), Pool()).digests) == expected


def test_another_image_key_gives_other_digests(tmp_path):
    tfrecord(tmp_path)
    with_digests(source_at(tmp_path), Pool())
    other = with_digests(source_at(tmp_path, image_key="other", label_key="label"), Pool())
    assert set(hexes(other.digests)) == {xxhash.xxh3_128_hexdigest(b"x")}


def test_only_a_changed_file_is_read_again(tmp_path, monkeypatch):
    folder(tmp_path)
    settle(tmp_path)
    with_digests(source_at(tmp_path), Pool())
    put(tmp_path / "a/1.png", IMAGES[3])
    (tmp_path / "a/0.png").unlink()
    read, read_one = [], LooseFiles.read_one
    monkeypatch.setattr(
        LooseFiles, "read_one", lambda s, row: read.append(s.name(row)) or read_one(s, row)
    )
    expected = [xxhash.xxh3_128_hexdigest(IMAGES[number]) for number in (3, 2, 3)]
    assert hexes(with_digests(source_at(tmp_path), Pool()).digests) == expected
    assert read == ["a/1.png"]
