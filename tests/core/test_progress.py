import itertools
from types import SimpleNamespace

import pytest

from shardsmith.core import progress


@pytest.mark.parametrize(
    ("count", "text"), [(999, "999 B"), (1000, "1.0 kB"), (999_999, "1.0 MB"), (2e15, "2000.0 TB")]
)
def test_human_bytes(count, text):
    assert progress.human_bytes(count) == text


@pytest.mark.parametrize(("quiet", "lines"), [(False, "writing: 75%\n"), (True, "")])
def test_off_a_terminal_progress_is_an_occasional_line(quiet, lines, monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=itertools.count(step=4).__next__)
    monkeypatch.setattr(progress, "time", clock)
    with progress.progress("writing", 4, "B", quiet) as advance:
        for _ in range(4):
            advance(1)
    assert capsys.readouterr() == ("", lines)
