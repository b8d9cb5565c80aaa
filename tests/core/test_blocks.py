import os
import random
import subprocess
import sys
import time

import pytest
import xxhash

from shardsmith.core.blocks import Blocks
from shardsmith.core.hashing import file_digest, hashing

CONTENT = random.Random(0).randbytes(2**20 + 1) * 20


@pytest.fixture
def large(tmp_path):
    (path := tmp_path / "large").write_bytes(CONTENT)
    return path


@pytest.fixture
def mapped(large):
    with Blocks(large) as blocks:
        if not blocks.is_mapping:
            pytest.skip("this system or file system gives no lease, or does not say what is cached")
    return large


def assert_any_range_is_right(blocks):
    end = len(CONTENT)
    for start, length in [
        (0, 5),
        (3, 2**23),
        (2**23, 4097),
        (7, 0),
        (1, end),
        (end - 2, 9),
        (end, 1),
    ]:
        assert blocks.at(start, length) == CONTENT[start : start + length]


def test_mapped_ranges(mapped):
    with Blocks(mapped) as blocks:
        assert_any_range_is_right(blocks)
        assert blocks.is_mapping


def test_a_file_that_is_open_for_writing_is_read(large):
    with large.open("r+b"), Blocks(large) as blocks:
        assert not blocks.is_mapping
        assert_any_range_is_right(blocks)


def test_more_is_given_only_where_it_is_mapped(mapped):
    with Blocks(mapped) as blocks:
        assert blocks.at(3, 5, if_mapped=2**22) == CONTENT[3 : 3 + 2**22]
    with mapped.open("r+b"), Blocks(mapped) as blocks:
        assert blocks.at(3, 5, if_mapped=2**22) == CONTENT[3:8]


def test_a_file_that_leaves_the_cache_is_read_from_there_on(mapped):
    with mapped.open("rb") as file:
        os.fsync(file.fileno())
        with Blocks(mapped) as blocks:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert_any_range_is_right(blocks)


def test_truncation_waits_for_the_block_in_hand_and_kills_no_one(mapped):
    truncate = f"import os; print(flush=True); os.truncate({str(mapped)!r}, 10)"
    with Blocks(mapped) as blocks:
        block = blocks.at(0, 2**23)
        with subprocess.Popen([sys.executable, "-c", truncate], stdout=subprocess.PIPE) as writer:
            writer.stdout.readline()
            time.sleep(0.3)
            assert block == CONTENT[: 2**23]  # without the lease, this is a bus error
            while blocks.is_mapping:
                blocks.at(2**24, 2**21), blocks.at(0, 2**21)
        assert writer.returncode == 0
        assert blocks.at(0, 2**23) == CONTENT[:10]


def test_a_cached_file_is_hashed_aside_to_the_same_digest(mapped):
    with Blocks(mapped) as blocks, hashing(blocks) as (hasher, digest):
        assert (hasher, digest()) == (None, xxhash.xxh3_128_hexdigest(CONTENT))
    assert file_digest(mapped, 5, 2**24) == xxhash.xxh3_128_hexdigest(CONTENT[5 : 5 + 2**24])
