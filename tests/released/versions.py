"""Raise an output version: python -m tests.released.versions [PIPELINE ...]

versions.json ties each pipeline's number in stages/versions.yaml to the builds that were recorded
under it, each as a mark of its parameters and its bytes. While the number stays, a mark may be
added but never lost. So new bytes need a new number, and so does a new default, which shows as a
case that had to be given a flag. With no PIPELINE, this only adds the marks of new cases.
"""

import argparse
import hashlib
import json
import re
from pathlib import Path

from tests.released.cases import PIPELINES
from tests.released.record import DIGESTS
from tests.support.files import json_of

VERSIONS = Path(__file__).parents[2] / "stages/versions.yaml"
PINNED = Path(__file__).with_name("versions.json")
_LINE = re.compile(r"(?m)^(\w+): (\d+)$")


def listed_versions():
    """Those of the pipelines that have recorded builds."""
    lines = _LINE.findall(VERSIONS.read_text())
    return {name: int(number) for name, number in lines if name in PIPELINES}


def marks_of(pipeline, digests):
    """The mark of each case by its name, given the content of digests.json."""

    def mark(name, case):
        whole = digests["pipelines"][pipeline].get(name, "").partition(" ")[0]
        text = json.dumps([case.source, case.parameters, whole], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:6]

    return {name: mark(name, case) for name, case in PIPELINES[pipeline].items()}


def needs_new_version(pipeline, digests):
    return not set(json_of(PINNED)[pipeline]["builds"].split()) <= {
        *marks_of(pipeline, digests).values()
    }


def pin(raised=()):
    """Raise these versions, and pin the builds of every pipeline that may be."""
    text = _LINE.sub(lambda m: f"{m[1]}: {int(m[2]) + (m[1] in raised)}", VERSIONS.read_text())
    VERSIONS.write_text(text)
    pinned, digests = json_of(PINNED), json_of(DIGESTS)
    for pipeline, version in listed_versions().items():
        is_new = version > pinned.get(pipeline, {"version": 0})["version"]
        if is_new or not needs_new_version(pipeline, digests):
            builds = " ".join(marks_of(pipeline, digests).values())
            pinned[pipeline] = {"version": version, "builds": builds}
    PINNED.write_text(json.dumps(pinned, indent=1) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipelines", nargs="*", metavar="PIPELINE")
    names = parser.parse_args().pipelines
    if unknown := [name for name in names if name not in listed_versions()]:
        parser.error(f"{unknown[0]} is not one of {', '.join(listed_versions())}")
    pin(names)
