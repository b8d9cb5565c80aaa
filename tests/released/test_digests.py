"""The present code writes the bytes that were recorded."""

import pytest

from tests.released.cases import CASES, Builds
from tests.released.record import DIGESTS, digest_of
from tests.support.files import json_of

RECORDED = json_of(DIGESTS)
ENTRIES = {
    f"{pipeline}/{name}": entry
    for pipeline, entries in RECORDED["pipelines"].items()
    for name, entry in entries.items()
}


@pytest.fixture(scope="session")
def builds(sources, tmp_path_factory):
    return Builds(sources, tmp_path_factory.mktemp("built"))


def test_the_sources_are_those_that_were_recorded(sources):
    assert digest_of(sources)[0] == RECORDED["sources"], (
        "The sources differ, so the outputs will. Either their writers changed, "
        "or Pillow is not that of requirements/pillow.txt."
    )


def test_every_case_is_recorded_and_no_other():
    assert set(ENTRIES) == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_the_bytes_are_those_that_were_recorded(builds, name):
    out = builds.output(name)
    whole, marks = digest_of(out)
    recorded, *recorded_marks = ENTRIES[name].split()
    differing = [file for file, mark in marks.items() if mark not in recorded_marks]
    assert whole == recorded, (
        f"{out} has {len(marks)} files, and {len(recorded_marks)} were recorded. "
        f"New or changed: {', '.join(differing) or 'none'}. "
        f"If that is meant, run: python -m tests.released.record {name.split('/')[0]}"
    )
