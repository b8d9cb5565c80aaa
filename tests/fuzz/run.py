"""Fuzz the parsers with atheris. An input's first byte chooses the target."""

import argparse
import logging
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["shardsmith"]):
    from tests.fuzz.targets import TARGETS, attempt

LIMITS = ["-timeout=20", "-rss_limit_mb=1024", "-max_len=8192"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("targets", nargs="*", help=f"some of: {' '.join(TARGETS)}")
    arguments = parser.parse_args()
    names = arguments.targets or list(TARGETS)
    if unknown := [name for name in names if name not in TARGETS]:
        parser.error(f"there is no target {unknown[0]}")
    # libFuzzer ends the process itself, so the folder stays, with any input that failed.
    folder = Path(tempfile.mkdtemp(prefix="shardsmith-fuzz-"))
    os.environ["SHARDSMITH_CACHE"] = str(folder / "cache")
    logging.disable()
    (corpus := folder / "corpus").mkdir()
    for number, name in enumerate(names):
        for place, seed in enumerate(TARGETS[name][1]):
            (corpus / f"{name}-{place}").write_bytes(bytes([number]) + seed)

    def one_input(data):
        if data:
            attempt(names[data[0] % len(names)], data[1:], folder)

    flags = [f"-max_total_time={max(arguments.seconds, 1)}", f"-artifact_prefix={folder}/", *LIMITS]
    atheris.Setup([sys.argv[0], str(corpus), *flags], one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
