import errno
import fcntl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardsmith.core.errors import WorkerLostError
from shardsmith.engine import receipts
from shardsmith.engine.receipts import Receipt, Workspace


@pytest.fixture
def workspace(tmp_path):
    Workspace(tmp_path).receipts.mkdir()
    return Workspace(tmp_path)


def test_a_task_never_runs_beside_its_twin(workspace, monkeypatch):
    has_begun, may_end = threading.Event(), threading.Event()

    def work():
        has_begun.set()
        may_end.wait(30)
        return Receipt(rejected=[(3, "is cut short.", True)])

    with ThreadPoolExecutor() as threads:
        threads.submit(workspace.once, "task", work)
        has_begun.wait(30)
        with monkeypatch.context() as patch:
            patch.setattr(receipts, "_TWIN_SECONDS", 0)
            with pytest.raises(WorkerLostError, match="does not finish"):
                workspace.once("task", pytest.fail)
        twin = threads.submit(workspace.once, "task", Receipt)
        may_end.set()
        assert twin.result() == Receipt(rejected=[(3, "is cut short.", True)], is_reused=True)


def test_a_file_system_without_locks_still_works(workspace, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert [workspace.once("task", Receipt).is_reused for _ in range(2)] == [False, True]
