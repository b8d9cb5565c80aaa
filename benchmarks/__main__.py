"""Time shardsmith beside its release, the framework way, its peers and the floor. Linux only.

A missed target is reported. A side that fails, or outputs that disagree, make the exit status 1.
"""

import argparse
import compileall
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks.cases import decoding, duplicates, dvc, library, peers, records, scaling, validate
from benchmarks.harness import report
from benchmarks.harness.bench import CHECKOUT, ROLES, Bench
from benchmarks.harness.results import BenchError, Result

CASES: dict[str, Callable[[Bench], Iterator[Result]]] = {
    "help": library.start_up,
    "face": records.face,
    "cifar": records.cifar,
    "imagenet": records.imagenet,
    "imagefolder": decoding.imagefolder,
    "imagefolder-fast": decoding.imagefolder_fast,
    "segmentation": decoding.segmentation,
    "extend": decoding.extend,
    "peers": peers.folder_to_shards,
    "huggingface": peers.folder_to_huggingface,
    "class-sample": library.class_sample,
    "tenfold": scaling.tenfold,
    "many-clients": scaling.many_clients,
    "whole": scaling.whole,
    "validate": validate.validate,
    "duplicates": duplicates.duplicates,
    "dvc-sample": dvc.sample,
    "dvc-million": dvc.million_files,
    "dvc-face": dvc.face,
    "partition": library.partition,
}


def some_of(known: Collection[str], text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
    return names


def parse_arguments() -> argparse.Namespace:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    test_data = os.environ.get("SHARDSMITH_TEST_DATA")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", type=partial(some_of, CASES), default=list(CASES), help=", ".join(CASES))
    add("--scale", type=float, default=1, help="a share of the full sizes; targets are for 1")
    add("--repeats", type=int, default=3, help="runs of each side (default: 3)")
    add(
        "--sides",
        type=partial(some_of, ROLES),
        default=ROLES,
        help=f"{', '.join(ROLES)}; the first always runs",
    )
    add(
        "--data",
        type=Path,
        default=caches / "shardsmith-bench",
        help="where sources are kept and outputs written (default: %(default)s)",
    )
    add(
        "--photos",
        type=Path,
        default=test_data and Path(test_data, "photos"),
        help="a folder of large JPEG photographs (default: $SHARDSMITH_TEST_DATA/photos)",
    )
    add("--json", type=Path, help="where to write every run (default: DATA/results.json)")
    args = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmark reads /proc and evicts files from the page cache: use Linux")
    if args.repeats < 1 or not args.scale > 0:
        parser.error("--repeats and --scale must be above 0")
    return args


def main() -> None:
    args = parse_arguments()
    data = args.data.expanduser().resolve()
    data.mkdir(parents=True, exist_ok=True)
    json_path = args.json or data / "results.json"
    for package in ("shardsmith", "benchmarks"):
        compileall.compile_dir(CHECKOUT / package, quiet=1)  # as an installed package is
    machine = report.hardware(data)
    settings = {"scale": args.scale, "repeats": args.repeats}
    print(", ".join(f"{key} {value}" for key, value in (machine | settings).items()), end=".\n\n")
    print(report.METHOD, end="\n\n", flush=True)

    results: dict[str, list[Result]] = {}
    failures: dict[str, str] = {}
    for name in args.only:
        start, results[name] = time.monotonic(), []
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=data) as scratch:
            roles = frozenset({"shardsmith", *args.sides})
            bench = Bench(data, Path(scratch), args.photos, args.scale, args.repeats, roles)
            try:
                for result in CASES[name](bench):
                    results[name].append(result)
                    print(report.markdown(result), flush=True)
            except BenchError as error:
                failures[name] = str(error)
                print(f"### {name}: FAILED\n\n```\n{error}\n```\n", flush=True)
        print(f"({name} took {time.monotonic() - start:.0f} s)\n", file=sys.stderr)
        cases = {case: list(map(asdict, tables)) for case, tables in results.items()}
        everything = {"hardware": machine, **settings, "cases": cases, "failures": failures}
        json_path.write_text(json.dumps(everything, indent=1) + "\n")
    print(report.summary(results))
    print(f"\nEvery run is in {json_path}", file=sys.stderr)
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
