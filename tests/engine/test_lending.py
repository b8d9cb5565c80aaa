"""Images that stay in the buffer that they were read into are checked as copies are."""

import pytest

from shardsmith.pipelines.split import split
from tests.support.small_builds import image, write_faces
from tests.support.written import payloads, skipped


@pytest.mark.parametrize("kind", ["recordio", "tfrecord", "webdataset"])
def test_a_padded_image_is_kept_and_a_cut_one_is_not(kind, tmp_path):
    images = {key: image(key) for key in range(1, 21)}
    images[5] += b"\0\0"
    images[9] = images[9][:700]
    write_faces(tmp_path / "faces", [0] * 20, images.get)
    split(tmp_path / "faces", out := tmp_path / "out", format=kind, on_error="skip", workers=1)
    assert list(skipped(out)) == ["train.rec, record 9"]
    del images[9]
    assert payloads(out) == [(each, 0) for each in images.values()]
