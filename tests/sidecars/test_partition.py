import json
import struct

import numpy as np
import pytest
import xxhash

from shardsmith.core.arrays import Ragged
from shardsmith.core.errors import DataError
from shardsmith.sidecars.partition import PartitionFile, decode, encode, labels_digest

LABELS = np.array([3, 0, 1, 1, 0, 2, 2], np.uint8)
DIGEST = xxhash.xxh3_128_hexdigest(struct.pack("<7q", 3, 0, 1, 1, 0, 2, 2))
TEXT = f"""{{
  "format_version": 1,
  "scheme": "natural",
  "parameters": {{"by": "région b", "seed": 0}},
  "samples": 7,
  "labels_digest": "{DIGEST}",
  "clients": [
    [0,4],
    [2]
  ],
  "client_test": [
    [1],
    []
  ],
  "val": [3,5],
  "test": [],
  "unused": [6],
  "moved": 1,
  "skew": 0.25
}}
"""


def changed(**keys):
    return decode(json.dumps(json.loads(TEXT) | keys).encode(), "p.json")


def test_the_layout():
    none = np.array([], int)
    partition = PartitionFile(
        scheme="natural",
        parameters={"seed": 0, "by": "région b"},
        samples=7,
        labels_digest=labels_digest(LABELS),
        clients=Ragged.of([np.array([0, 4]), np.array([2])]),
        client_test=Ragged.of([np.array([1]), none]),
        val=np.array([3, 5]),
        test=none,
        unused=np.array([6]),
        moved=1,
        skew=0.25,
    )
    assert encode(partition) == TEXT.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reading_loses_nothing(encoding):
    assert encode(decode(TEXT.replace("\n", "\r\n").encode(encoding), "p.json")) == TEXT.encode()


def test_lists_may_be_unsorted_and_client_test_empty():
    partition = changed(clients=[[4, 1, 0], [2]], client_test=[])
    assert [each.tolist() for each in partition.clients] == [[0, 1, 4], [2]]
    assert [each.tolist() for each in partition.client_test] == [[], []]


def test_without_clients_the_training_samples_are_not_listed():
    assert json.loads(encode(changed(clients=[], client_test=[])))["clients"] == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"format_version": 2, "clients": "new"}, "format_version 2.*Upgrade"),
        ({"format_version": "1"}, 'format_version is "1"'),
        ({"samples": -1}, "samples is -1"),
        ({"samples": 10**15}, "only 7 of .* place is 7"),
        ({"scheme": None}, "scheme is null"),
        ({"skew": float("nan")}, "skew is NaN"),
        ({"parameters": {"alpha": float("inf")}}, "parameters holds NaN or Infinity"),
        ({"moved": True}, "moved is true"),
        ({"clients": [[0, 4], 2]}, r"clients\[1\] is 2"),
        ({"client_test": [[1]]}, "2 clients, but 1 lists"),
        ({"val": [3, 5.0]}, r"val\[1\] is 5.0"),
        ({"val": [3, True]}, r"val\[1\] is true"),
        ({"val": [3, [5]]}, r"val\[1\] is \[5\]"),
        ({"val": [3, 7]}, "val holds 7.*from 0 to 6"),
        ({"val": [3, -1]}, r"val\[1\] is -1"),
        ({"test": [2]}, r"index 2 is in clients\[1\] and again in test"),
        ({"val": [3, 5, 5]}, "index 5 is in val and again in val"),
        ({"val": [5]}, "only 6 of 7 samples; the first without a place is 3"),
    ],
)
def test_wrong_content_is_refused(keys, words):
    with pytest.raises(DataError, match=f"^p.json: .*{words}"):
        changed(**keys)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html>", "HTML page"),
        (TEXT.encode()[:-30], "is not JSON.*line"),
        (b"\x80\x04K", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"[]", "should be an object"),
        (b"{}", "format_version is missing"),
    ],
    ids=range(7),
)
def test_other_files_are_refused(data, words):
    with pytest.raises(DataError, match=words):
        decode(data, "p.json")


def test_a_partition_fits_only_its_own_labels():
    partition = changed()
    partition.check_labels(LABELS.astype(">i4"), "p.json")
    with pytest.raises(DataError, match="for 7 samples, but the source has 6"):
        partition.check_labels(LABELS[1:], "p.json")
    with pytest.raises(DataError, match=f"digest {DIGEST}"):
        partition.check_labels(LABELS[::-1], "p.json")


def test_long_lists_are_written_in_pieces():
    rows = list(range(200_000))
    whole = changed(
        samples=len(rows),
        clients=[rows[: 2**16], rows[2**16 : -3]],
        client_test=[],
        val=rows[-3:],
        unused=[],
    )
    text = encode(whole)
    assert json.loads(text)["clients"] == [rows[: 2**16], rows[2**16 : -3]]
    assert encode(decode(text, "p.json")) == text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0,4]", "[0,04]", "is not JSON"),
        ("[0,4]", "[0,4,]", "is not JSON"),
        ("[0,4],", "[0,4]", "is not JSON"),
        ("[0,4]", "[0,7]", r"clients\[0\] holds 7"),
        ("[0,4]", "[0,5]", r"index 5 is in clients\[0\] and again in val"),
        ("[0,4]", "[0]", "the first without a place is 4"),
    ],
)
def test_damage_within_the_layout(old, new, message):
    with pytest.raises(DataError, match=message):
        decode(TEXT.replace(old, new).encode(), "p.json")


def test_an_unsorted_list_within_the_layout():
    assert encode(decode(TEXT.replace("[0,4]", "[4,0]").encode(), "p.json")) == TEXT.encode()
