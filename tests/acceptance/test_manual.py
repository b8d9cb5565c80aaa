"""Run every unmarked block of the manual, page by page, in a built repository."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.manual import PAGES, blocks_of
from tests.support.repository import Repository
from tests.support.stand_ins import write_stand_ins

BLOCKS = {
    page.name: blocks
    for page in PAGES
    if (blocks := [(language, text) for mark, language, text in blocks_of(page) if not mark])
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    repository = Repository.new(tmp_path_factory.mktemp("manual") / "repository")
    repository.make("shards")
    repository.commit()
    raw = tmp_path_factory.mktemp("raw")
    write_stand_ins(raw, repository / "data/sample")
    shutil.move(raw / "birds", repository / "data/raw/birds")
    for large in raw.iterdir():  # which each page would otherwise copy
        (repository / "data/raw" / large.name).symlink_to(large)
    return repository


@pytest.mark.parametrize("page", BLOCKS)
def test_the_blocks_of_a_page_run_in_order(built, page, tmp_path, monkeypatch):
    repository = built.copy(tmp_path / "repository")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for language, text in BLOCKS[page]:
        if language == "yaml" and text.startswith("stages:\n"):
            repository.append("dvc.yaml", text.removeprefix("stages:\n"))
        elif language == "yaml":
            repository.set_params(text)
            repository.make("shards")
        elif language == "python":
            repository.run(sys.executable, "-c", text)
        else:
            borrowed = 'make() { command make BUILD_ENV= DEV_ENV= "$@"; }\n'
            repository.run("bash", "-e", "-c", borrowed + text)
