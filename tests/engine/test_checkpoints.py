"""A task's log of checkpoints is also its lock."""

import errno
import fcntl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardsmith.core.errors import WorkerLostError
from shardsmith.engine.checkpoints import Checkpoint, open_log
from shardsmith.pipelines.split import split
from tests.support.small_builds import write_photos

DONE = Checkpoint(1, 0, 8, files=[], is_finished=True, rejected=[], remarks={})


def test_a_task_never_runs_beside_its_twin(tmp_path):
    has_begun, may_end = threading.Event(), threading.Event()

    def work():
        with open_log(tmp_path / "log", tmp_path) as log:
            has_begun.set()
            may_end.wait(30)
            log.append(DONE)

    def twin(**patience):
        with open_log(tmp_path / "log", tmp_path, **patience) as log:
            return log.entries

    with ThreadPoolExecutor() as threads:
        threads.submit(work)
        has_begun.wait(30)
        with pytest.raises(WorkerLostError, match="does not finish"):
            twin(patience=0)
        waiting = threads.submit(twin)
        may_end.set()
        assert waiting.result() == [DONE]


def test_a_half_written_line_is_dropped(tmp_path):
    with open_log(path := tmp_path / "log", tmp_path) as log:
        log.append(DONE)
    whole = path.read_bytes()
    path.write_bytes(whole + whole[:-9])
    with open_log(path, tmp_path) as log:
        assert log.entries == [DONE]
    assert path.read_bytes() == whole


@pytest.mark.parametrize("answer", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, 524])
def test_a_file_system_without_locks_still_builds(answer, tmp_path, monkeypatch):
    asked = []

    def refuse(*call):
        asked.append(call)
        raise OSError(answer, "no locks here")

    monkeypatch.setattr(fcntl, "flock", refuse)
    summary = split(write_photos(tmp_path / "photos", 1), tmp_path / "out", workers=1)
    assert asked
    assert summary.datasets[0].records == 4
