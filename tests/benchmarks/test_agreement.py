"""The benchmark's proofs of equal output must be able to fail."""

import pickle

import numpy as np
import pytest

from benchmarks.cases.agreement import same_bytes, same_examples, same_pickles
from benchmarks.harness.results import BenchError
from shardsmith.formats.tfrecord.codec import frame
from shardsmith.formats.tfrecord.example import encode_example


def side(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def shard(*labels):
    return b"".join(frame(encode_example({"label": label})) for label in labels)


def pickled(x, y):
    return pickle.dumps(pickle.dumps([x, np.array(y, np.int32)]))


@pytest.mark.parametrize("check", [same_bytes, same_examples])
@pytest.mark.parametrize(
    "other",
    [{"a": shard(2, 1)}, {"a": shard(1)}, {"b": shard(1, 2)}, {"a": shard(1, 2), "b": b""}, {}],
)
def test_other_records_or_files_are_refused(tmp_path, check, other):
    ours = side(tmp_path / "ours", {"a": shard(1, 2)})
    assert check(ours, side(tmp_path / "same", {"a": shard(1, 2)}), "*")
    with pytest.raises(BenchError):
        check(ours, side(tmp_path / "other", other), "*")


def test_no_output_on_either_side_is_not_agreement(tmp_path):
    with pytest.raises(BenchError):
        same_bytes(side(tmp_path / "ours", {}), side(tmp_path / "theirs", {}), "*")


def test_pickles_may_differ_only_in_the_training_crops(tmp_path):
    padded = np.random.RandomState(0).rand(2, 3, 40, 40).astype(np.float32)
    one, far = padded[..., :32, :32], padded[..., 8:, 8:][..., ::-1]

    def files(train=one, labels=(0, 1), test=one):
        return {"train.pkl": pickled(train, labels), "test_data.pkl": pickled(test, (0, 1))}

    ours = side(tmp_path / "ours", files())
    assert same_pickles(ours, side(tmp_path / "cropped", files(train=far)))
    wrong = [files(train=one[::-1]), files(train=one * 2), files(labels=(1, 0)), files(test=far)]
    for number, each in enumerate(wrong):
        with pytest.raises(BenchError):
            same_pickles(ours, side(tmp_path / str(number), each))
