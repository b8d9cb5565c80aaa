import os
import random

import numpy as np
import pytest

from shardsmith.engine import disk


def test_pieces_are_written_whole_however_few_bytes_a_call_takes(tmp_path, monkeypatch):
    pieces = [b"%d," % n for n in range(3000)] + [np.ones((2, 3), "<u2").data, b""]
    due = b"\0\0" + b"".join(pieces)
    write = os.write
    for name in ("as they are", "in parts"):
        with (tmp_path / name).open("wb") as file:
            assert disk.write_pieces(file.fileno(), pieces, 2) == len(due) - 2
        assert (tmp_path / name).read_bytes() == due
        monkeypatch.setattr(os, "write", lambda fd, data: write(fd, data[:700]))
        monkeypatch.setattr(os, "writev", lambda fd, some: os.write(fd, b"".join(some)))
    monkeypatch.undo()


@pytest.mark.parametrize(
    "sizes", [[2**20], [2**20, 1], [5, 3 * 2**20, 0, 7], [700_000] * 5, [1023] * 1022 + [2**20]]
)
def test_no_call_takes_over_a_mebibyte(tmp_path, monkeypatch, sizes):
    dice, writev, counts = random.Random(0), os.writev, []
    pieces = [*map(dice.randbytes, sizes), np.arange(2**19, dtype="<u4").reshape(2, -1).data]
    monkeypatch.setattr(os, "writev", lambda *call: counts.append(writev(*call)) or counts[-1])
    with (tmp_path / "file").open("wb") as file:
        disk.write_pieces(file.fileno(), pieces, 0)
    assert (tmp_path / "file").read_bytes() == b"".join(pieces)
    assert max(counts) == 2**20
