import os

import numpy as np

from shardsmith.build.engine import disk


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
