"""An image has one digest in every container, and is read for it once."""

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
from tests.support.launcher import wait_until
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


def source_at(root, **options):
    return open_any(AnySourceParams(source=root, **options), Pool())


def hexes(digests):
    return [each.tobytes().hex() for each in digests]


@pytest.mark.parametrize("write", [folder, tar, tfrecord])
def test_the_digest_is_of_the_image_alone_and_is_cached(write, tmp_path, monkeypatch):
    write(tmp_path)
    wait_until(lambda: all(is_settled(path.stat()) for path in tmp_path.rglob("*")))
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
