"""A task's log of checkpoints is also its lock."""

import errno
import fcntl
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardsmith.core.errors import WorkerLostError
from shardsmith.core.runtime import parse_options
from shardsmith.engine.build import Build, prepare
from shardsmith.engine.checkpoints import Checkpoint, open_log
from shardsmith.pipelines.split import PIPELINE, split
from tests.support.files import files_below, json_of, put
from tests.support.small_builds import write_photos
from tests.support.written import table_of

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


@pytest.mark.parametrize("kind", ["parquet", "huggingface"])
def test_shards_that_name_the_classes_are_not_resumed_under_other_names(kind, tmp_path):
    source, out, whole = tmp_path / "source", tmp_path / "out", tmp_path / "whole"
    split(write_photos(tmp_path / "photos", 1), source, format="tfrecord", workers=1)
    options = {"format": kind, "workers": 1}
    params, runtime = parse_options(PIPELINE.params, {"source": source, **options})

    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Build(PIPELINE, params, out, runtime) as build:
        build.write(*prepare(PIPELINE, params, build.pool), check=stop)
    classes = json_of(source / "classes.json")
    classes[0]["source"] = "renamed"
    put(source / "classes.json", json.dumps(classes))
    for folder in (out, whole):
        split(source, folder, **options)
    assert b"renamed" in table_of(out).schema.metadata[b"huggingface"]
    assert files_below(out) == files_below(whole)
