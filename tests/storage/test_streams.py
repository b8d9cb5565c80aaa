"""Reading a file in blocks, ahead of their use."""

import random
import threading

import pytest

from shardsmith.storage.streams import read_ahead


@pytest.mark.parametrize("length", [0, 1, 63, 64, 65, 71, 72, 73, 128, 190, 1000])
def test_each_block_comes_with_what_follows_it_or_with_zeros(tmp_path, length):
    content = bytes(random.Random(length).choices(range(1, 256), k=length))
    (tmp_path / "file").write_bytes(content)
    blocks = [(count, bytes(view)) for count, view in read_ahead(tmp_path / "file", 64, 8)]
    assert b"".join(view[:count] for count, view in blocks) == content
    for number, (count, view) in enumerate(blocks):
        assert view == (content + bytes(8))[64 * number :][: count + 8]


def test_a_reading_that_is_given_up_leaves_no_thread(tmp_path):
    (tmp_path / "file").write_bytes(bytes(1000))
    before = threading.active_count()
    blocks = read_ahead(tmp_path / "file", 64, 8)
    next(blocks)
    assert threading.active_count() == before + 1
    blocks.close()
    assert threading.active_count() == before
