"""Record digests.json: python -m tests.released.record [--released] [PIPELINE ...]

Record a pipeline again only when its bytes are meant to change, or its cases have. An entry is the
SHA-256 of a whole output, then a short mark for each file, which serves only to name what differs.
"""

import argparse
import hashlib
import json
import os
import tempfile
from pathlib import Path

from tests.released.cases import PIPELINES, Builds
from tests.released.release import COMMIT, build_with, extract_release
from tests.released.sources import write_sources
from tests.support.files import files_below, json_of

DIGESTS = Path(__file__).with_name("digests.json")


def digest_of(folder):
    """The SHA-256 of every relative name and content, and each file's mark by its name."""
    whole, marks = hashlib.sha256(), {}
    for name, content in sorted(files_below(folder).items()):
        own = hashlib.sha256(name.encode() + b"\0" + content)
        whole.update(own.digest())
        marks[name] = own.hexdigest()[:4]
    return whole.hexdigest(), marks


def _entry(folder):
    whole, marks = digest_of(folder)
    return " ".join([whole, *marks.values()])


def record(pipelines, is_released, scratch):
    builds = Builds(write_sources(scratch / "sources"), scratch / "out")
    if is_released:
        names = [f"{pipeline}/{name}" for pipeline in pipelines for name in PIPELINES[pipeline]]
        build_with(extract_release(scratch / "release"), builds, names)
    entries = json_of(DIGESTS)["pipelines"] if DIGESTS.exists() else {}
    for pipeline in pipelines:
        entries[pipeline] = {
            name: _entry(builds.output(f"{pipeline}/{name}")) for name in PIPELINES[pipeline]
        }
    recorded = {"sources": digest_of(builds.sources)[0], "pipelines": entries}
    DIGESTS.write_text(json.dumps(recorded, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipelines", nargs="*", metavar="PIPELINE", help="default: all")
    parser.add_argument("--released", action="store_true", help=f"build with commit {COMMIT}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.pipelines if name not in PIPELINES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(PIPELINES)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SHARDSMITH_CACHE"] = str(Path(scratch, "cache"))
        os.environ.pop("SHARDSMITH_SCHEDULER", None)
        record(arguments.pipelines or list(PIPELINES), arguments.released, Path(scratch))


if __name__ == "__main__":
    main()
