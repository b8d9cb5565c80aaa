"""Raise an output version: python -m tests.released.versions [PIPELINE ...]

versions.json ties each pipeline's number in stages/versions.yaml to the builds that were recorded
under it, each as a mark of its parameters and its bytes, and to a mark of the defaults. While the
number stays, a mark may be added but never lost, so new bytes and new defaults need a new number.
With no PIPELINE, this only adds the marks of new cases.
"""

import argparse
import hashlib
import json
import re
from pathlib import Path

from shardsmith.pipelines.registry import pipeline_named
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
    """Of the defaults and of each case, given the content of digests.json."""
    needed = {"source": "any", **({"clients": 2} if pipeline == "sweep" else {})}
    facts = [pipeline_named(pipeline).params.parse(needed).recorded()]
    for name, case in PIPELINES[pipeline].items():
        whole = digests["pipelines"][pipeline].get(name, "").partition(" ")[0]
        facts.append([case.source, case.parameters, whole])
    texts = (json.dumps(each, sort_keys=True, default=str) for each in facts)
    return [hashlib.sha256(text.encode()).hexdigest()[:6] for text in texts]


def needs_new_version(pipeline, digests):
    pinned = json_of(PINNED)[pipeline]["builds"].split()
    return not set(pinned) <= set(marks_of(pipeline, digests))


def pin(raised=()):
    """Raise these versions, and pin the builds of every pipeline that may be."""
    text = _LINE.sub(lambda m: f"{m[1]}: {int(m[2]) + (m[1] in raised)}", VERSIONS.read_text())
    VERSIONS.write_text(text)
    pinned, digests = json_of(PINNED), json_of(DIGESTS)
    for pipeline, version in listed_versions().items():
        is_new = version > pinned.get(pipeline, {"version": 0})["version"]
        if is_new or not needs_new_version(pipeline, digests):
            builds = " ".join(marks_of(pipeline, digests))
            pinned[pipeline] = {"version": version, "builds": builds}
    PINNED.write_text(json.dumps(pinned, indent=1) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipelines", nargs="*", metavar="PIPELINE")
    names = parser.parse_args().pipelines
    if unknown := [name for name in names if name not in listed_versions()]:
        parser.error(f"{unknown[0]} is not one of {', '.join(listed_versions())}")
    pin(names)
