"""Ranges of a file come back as they are."""

import random

import pytest
import xxhash

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import file_digest
from shardsmith.storage.files import read_bytes

CONTENT = random.Random(0).randbytes(2**20 + 1) * 3
END = len(CONTENT)


@pytest.fixture
def large(tmp_path):
    (path := tmp_path / "large").write_bytes(CONTENT)
    return path


def test_any_range_is_right(large):
    for start, length in [(0, 5), (3, 2**21), (7, 0), (1, END), (END - 2, 9), (END, 1)]:
        expected = CONTENT[start : start + length]
        assert read_bytes(large, start, length) == expected
        assert file_digest(large, start, length) == xxhash.xxh3_128_hexdigest(expected)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match="gone: cannot be read"):
        read_bytes(tmp_path / "gone")
