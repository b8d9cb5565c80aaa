"""Run every sh, python and yaml block of the manual, page by page, in a built repository.

A block that cannot run here has `<!-- not run: REASON -->` on the line above it.
"""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.repository import ROOT, Repository
from tests.support.stand_ins import write_stand_ins

BLOCK = re.compile(r"(<!-- not run: .+ -->\n)?```(sh|python|yaml)\n((?:.*\n)*?)```$", re.M)
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := [found[1:] for found in BLOCK.findall(page.read_text()) if not found[0]])
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    repository = Repository.new(tmp_path_factory.mktemp("manual") / "repository")
    repository.make("shards")
    repository.git("add", "--all")
    repository.git("commit", "--message", "Build")
    raw = tmp_path_factory.mktemp("raw")
    write_stand_ins(raw, repository / "data/sample")
    (repository / "data/raw").symlink_to(raw)
    return repository


@pytest.mark.parametrize("page", BLOCKS)
def test_the_blocks_of_a_page_run_in_order(built, page, tmp_path, monkeypatch):
    repository = built.copy(tmp_path / "repository")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for language, text in BLOCKS[page]:
        if language == "yaml":
            repository.set_params(text)
            repository.make("shards")
        elif language == "python":
            repository.run(sys.executable, "-c", text)
        else:
            borrowed = 'make() { command make BUILD_ENV= DEV_ENV= "$@"; }\n'
            repository.run("bash", "-e", "-c", borrowed + text)
