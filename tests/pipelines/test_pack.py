import random
import subprocess
import sys
import threading

import pytest

from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.pack import pack_tfrecords
from tests.support.files import files_below, json_of
from tests.support.plain_tfrecord import read_examples


def numbers(out, split="train", is_gzip=False):
    paths = [out / name for name in json_of(out / "meta.json")[f"{split}_batch_list"]]
    return [each["n"][0] for each in read_examples(*paths, is_gzip=is_gzip)]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_every_item_lands_once_whatever_the_workers(compression, tmp_path):
    options = {"val": 0.29, "test": 0.1, "max_per_file": 40, "seed": 3, "meta": {"by": "é"}}
    for workers in (1, 4):
        out, how = tmp_path / str(workers), {"workers": workers, "compression": compression}
        pack_tfrecords(range(100), out, lambda n: {"n": n}, **options, **how)
    random.Random(3).shuffle(order := list(range(100)))
    found = [numbers(out, split, compression == "gzip") for split in ("val", "test", "train")]
    assert found == [order[:29], order[29:39], order[39:]]
    assert json_of(out / "meta.json") == {
        "num_examples": {"train": 61, "val": 29, "test": 10},
        "train_batch_list": [f"train-0000{n}-of-00002.tfrecord" for n in range(2)],
        "val_batch_list": ["val-00000-of-00001.tfrecord"],
        "test_batch_list": ["test-00000-of-00001.tfrecord"],
        "by": "é",
    }
    assert files_below(tmp_path / "1") == files_below(out)


def test_none_is_skipped_and_an_exception_is_a_bad_item(tmp_path):
    def parse(n):
        return None if n == 1 else {"n": n * n // n}

    with pytest.raises(DataError, match=r"(?s)1 bad item.*item 0: .*ZeroDivisionError"):
        pack_tfrecords(range(5), tmp_path / "out", parse, workers=1)
    pack_tfrecords(range(5), tmp_path / "out", parse, workers=1, on_error="skip", max_per_file=2)
    assert sorted(numbers(tmp_path / "out")) == [2, 3, 4]
    assert json_of(tmp_path / "out/meta.json")["num_examples"] == {"train": 3, "val": 0, "test": 0}
    assert len(json_of(tmp_path / "out/manifest.json")["skipped"]) == 2


@pytest.mark.parametrize("view", [memoryview, lambda buffer: buffer])
def test_parse_may_reuse_its_buffer(view, tmp_path):
    buffer = bytearray(1)

    def parse(n):
        buffer[0] = n
        return {"n": view(buffer)}

    pack_tfrecords(range(9), tmp_path / "out", parse, workers=1)
    assert sorted(numbers(tmp_path / "out")) == [bytes([n]) for n in range(9)]


def test_a_function_that_cannot_reach_the_workers(tmp_path):
    lock = threading.Lock()
    with pytest.raises(UsageError, match="cannot be sent to workers"):
        pack_tfrecords(range(999), tmp_path / "out", lambda _: {"n": lock.locked()}, workers=2)


def test_a_function_defined_in_main(tmp_path):
    code = (
        "import sys; from shardsmith.pipelines.pack import pack_tfrecords\n"
        "def parse(n): return {'n': n + 1}\n"
        "pack_tfrecords(range(9), sys.argv[1], parse, max_per_file=2, workers=2)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "out"], check=True)
    assert sorted(numbers(tmp_path / "out")) == list(range(1, 10))


@pytest.mark.parametrize(
    ("items", "parse", "options", "error", "message"),
    [
        ({1}, dict, {}, UsageError, "is a set"),
        ([1], None, {}, UsageError, "must be a function"),
        ([1], dict, {"val": 0.5, "test": 0.5}, UsageError, "nothing to train on"),
        ([1], dict, {"meta": {"num_examples": 1}}, UsageError, "the build fills in"),
        ([], dict, {}, DataError, "is empty"),
        ([1], str, {}, DataError, "return a str"),
    ],
)
def test_refusals(items, parse, options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        pack_tfrecords(items, tmp_path / "out", parse, workers=1, **options)
