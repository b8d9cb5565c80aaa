"""Merged reads give each record its own bytes."""

import itertools
import os
import random

import numpy as np
import pytest

from shardsmith.core.errors import DataError
from shardsmith.storage.containers import Container
from shardsmith.storage.packed import PackedFiles

COUNT, SIZE = 3000, 3000


@pytest.fixture(scope="module")
def content():
    return random.Random(0).randbytes(COUNT * SIZE)


def read(tmp_path, content, rows):
    (path := tmp_path / "records").write_bytes(content)
    store = PackedFiles.regular(Container.at(path, path.name), COUNT, 0, SIZE)
    payloads = store.take(rows).read()
    assert [*map(bytes, payloads)] == [content[at : at + SIZE] for at in (rows * SIZE).tolist()]
    return payloads


@pytest.mark.parametrize("step", [1, -1, 4, 10])
def test_near_and_far_records_in_any_order(tmp_path, content, step):
    payloads = read(tmp_path, content, np.arange(COUNT)[::step])
    assert set(map(type, payloads)) == {bytes}


@pytest.mark.parametrize("step", [1, 4, 10])
def test_a_file_system_that_reads_short_is_asked_for_the_rest(tmp_path, content, step, monkeypatch):
    preadv, limits = os.preadv, itertools.cycle([1, SIZE, 700, 2**20])

    def short(descriptor, buffers, offset):
        return preadv(descriptor, [buffers[0][: next(limits)]], offset)

    monkeypatch.setattr(os, "preadv", short)
    read(tmp_path, content, np.arange(COUNT)[::step])


def test_a_file_that_ends_within_a_record_is_refused(tmp_path, content):
    with pytest.raises(DataError, match="changed while it was in use"):
        read(tmp_path, content[:-1], np.arange(COUNT)[::-10])
