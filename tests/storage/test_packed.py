"""A store may lend its payloads, but not so that they hold on to much else."""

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


def read(tmp_path, content, rows, **how):
    (path := tmp_path / "records").write_bytes(content)
    store = PackedFiles.regular(Container.at(path, path.name), COUNT, 0, SIZE)
    payloads = store.take(rows).read(**how)
    assert [*map(bytes, payloads)] == [content[at : at + SIZE] for at in (rows * SIZE).tolist()]
    return payloads


@pytest.mark.parametrize(
    ("step", "may_lend", "kind"),
    [(1, False, bytes), (1, True, memoryview), (-1, True, memoryview), (4, True, bytes)],
)
def test_only_neighbours_are_lent_and_only_when_asked(tmp_path, content, step, may_lend, kind):
    payloads = read(tmp_path, content, np.arange(COUNT)[::step], may_lend=may_lend)
    assert set(map(type, payloads)) == {kind}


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


def test_a_python_without_preadv(tmp_path, content, monkeypatch):
    monkeypatch.delattr(os, "preadv", raising=False)
    read(tmp_path, content, np.arange(COUNT)[::10])
