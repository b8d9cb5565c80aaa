"""What the Makefile runs before, after and beside the stages."""

import contextlib
import filecmp
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from shardsmith.core.errors import DataError, UsageError, bullets, inline
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted, log
from shardsmith.core.runtime import BuildRuntime
from shardsmith.engine.build import Build, prepare
from shardsmith.engine.summary import DatasetSummary
from shardsmith.engine.target import files_below
from shardsmith.pipelines.registry import PIPELINES
from shardsmith.repository import artifacts, layout, scan
from shardsmith.repository.declare import declare, declared_inputs
from shardsmith.repository.inputs import Repository
from shardsmith.repository.publish import (
    discard,
    holds_only_datasets,
    recorded_validation,
    require_expectations,
)
from shardsmith.repository.sample import remove_sample
from shardsmith.repository.variants import Variant, all_variants, variant_folders
from shardsmith.sidecars.manifest import read_manifest

# What the stages write below data/work/PIPELINE/VARIANT, data/work/validated and reports.
_WORK_FILES = (
    *(scan.FINGERPRINT, scan.SELECTION, scan.PARAMETERS, artifacts.LABELS, artifacts.INDEX),
    *("identities.json", "classes.json", "partition.json"),
)
_VALIDATED_FILES = ("validation.json", "manifests.json")
_REPORT_FILES = ("metrics.json", "clients.csv")


def declare_inputs() -> None:
    """Check params.yaml, and bring inputs/dvc.yaml up to date."""
    layout.SUMMARY.unlink(missing_ok=True)  # a run that stops early must not show the last one's
    runtime, variants = BuildRuntime.parse({}), all_variants()
    if not variants:
        raise UsageError(f"{layout.PARAMS}: every pipeline is turned off. Add a variant.")
    layout.require_no_links(*(folder for each in variants for folder in (each.work, each.out)))
    removed = set(declared_inputs()) - set(map(str, variants))
    with Pool(runtime) as pool:
        declare(variants, pool)
    _require_obtainable()
    # DVC forgets a variant that is removed, but would leave its metrics in git and in the report.
    for name in removed:
        _remove(layout.REPORTS.joinpath(*name.split(".")), _REPORT_FILES)
    current = {each.below(layout.VALIDATED) for each in variants}
    for folder in set(variant_folders(layout.VALIDATED)) - current:
        _remove(folder, _VALIDATED_FILES)


def declare_again() -> int:
    """After a failed run: succeed if a source that has just been made needs further deps."""
    with Pool(BuildRuntime.parse({})) as pool:
        if not declare(all_variants(), pool):
            return 1
    print(f"\n{layout.INPUTS} now declares more of what is read. Going on.\n")
    return 0


def _require_obtainable() -> None:
    repository = Repository()
    for variant, inputs in declared_inputs().items():
        for path in map(Path, inputs.deps):
            is_made = path.is_relative_to(layout.SAMPLE) or path.is_relative_to(layout.SHARDS)
            if not (path.exists() or is_made or repository.tracks(path.resolve())):
                raise DataError(
                    f"{layout.PARAMS}, {variant}: {path}: does not exist, and no .dvc file or "
                    "stage provides it. Check the path or, for a pin file, run `make pin`."
                )


def summary() -> None:
    """Say what was built, and where."""
    require_expectations(recorded_validation())  # DVC may have passed over the last stage
    variants = all_variants()
    print("\nBuilt and validated:")
    for folder in (folder for variant in variants for folder in variant.datasets):
        print(f"  {DatasetSummary.of(folder, read_manifest(folder))}")
    if left := sorted(set(variant_folders(layout.SHARDS)) - {variant.out for variant in variants}):
        print("\nNo longer in params.yaml (`make clean` removes them with the rest):")
        print(*(f"  {folder}" for folder in left), sep="\n")
    pins = {str(each.params.earlier) for each in variants}  # which belong in git
    deps = {dep for each in declared_inputs().values() for dep in each.deps}
    if loose := _untracked(list(deps - pins)):
        print(f"\nNeither git nor DVC tracks {inline(loose, 5)}: `dvc add` data before you commit.")
    print(f"\nOpen {layout.REPORT} to look at it.")


def _untracked(paths: list[str]) -> list[str]:
    """The paths that hold data which `git add --all` would commit."""
    command = ["git", "--literal-pathspecs", "ls-files", "-z", "--others", "--exclude-standard"]

    def holds_data(path: str) -> bool:
        names = subprocess.run([*command, "--", path], capture_output=True, check=False).stdout
        return any(not name.endswith((b".dvc", b".gitignore")) for name in names.split(b"\0")[:-1])

    return list(filter(holds_data, sorted(set(paths))))


def pin() -> None:
    """Renew each pin file that a variant extends, from that variant's dataset."""
    from shardsmith.checks import diff

    pinned = [each for each in all_variants() if _is_pin_file(each.params.earlier)]
    if not pinned:
        raise UsageError(
            f"{layout.PARAMS}: no variant names a pin file. Add a line such as "
            "`extend: pins/photos.json` to one that is built."
        )
    for variant in pinned:
        if not variant.out.is_dir():
            raise DataError(
                f"{variant.out}: is not built, so {variant} has nothing to pin. Run `dvc pull` or "
                "`make shards`; for its first version, without extend."
            )
        if sum(each.params.earlier == variant.params.earlier for each in pinned) > 1:
            raise UsageError(f"{variant.params.earlier}: is named by two variants. Give each one.")
    for variant in pinned:
        count = diff.pin(variant.out, variant.params.earlier)
        print(f"{variant.params.earlier}: {counted(count, 'sample')} of {variant}.")
    print("Run `make shards`, then commit the pins with dvc.lock.")


def _is_pin_file(path: Path | None) -> bool:
    """Unlike a dataset, which may be another variant's that is yet to be built."""
    return path is not None and not (path.is_dir() or path.is_relative_to(layout.SHARDS))


def verify() -> None:
    """Build every variant again from its source, with nothing cached, and compare every byte."""
    if differences := [each for variant in all_variants() for each in _differences(variant)]:
        raise DataError(
            "the shards are not what the sources and params.yaml give. If either has changed, run "
            f"`make shards`. If the library has, raise the pipeline's number in {layout.VERSIONS}."
            f"{bullets(differences)}"
        )


def _differences(variant: Variant) -> list[str]:
    if not variant.out.is_dir():
        return [f"{variant.out}: is missing"]
    layout.SCRATCH.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".verify-", dir=layout.SCRATCH) as scratch:
        os.environ["SHARDSMITH_CACHE"] = str(Path(scratch, "cache").absolute())
        pipeline, rebuilt = variant.pipeline, Path(scratch, "out")
        with Build(pipeline, variant.params, rebuilt, BuildRuntime.parse({})) as build:
            build.write(*prepare(pipeline, variant.params, build.pool))
        found, expected = set(files_below(variant.out)), set(files_below(rebuilt))
        _, unequal, unread = filecmp.cmpfiles(variant.out, rebuilt, found & expected, shallow=False)
    faults = {
        "is missing": expected - found,
        "is extra": found - expected,
        "differs": unequal + unread,
    }
    differences = [f"{variant.out / n}: {what}" for what in faults for n in sorted(faults[what])]
    print(
        f"{variant.out}: {counted(len(expected), 'file')}, {len(differences) or 'none'} different"
    )
    return differences


def clean() -> None:
    """Remove what the build made under data/, and nothing else."""
    layout.require_no_links(layout.SAMPLE, layout.WORK, layout.SHARDS, layout.SCRATCH)
    for folder in variant_folders(layout.SHARDS):
        layout.require_no_links(folder.parent)
        if holds_only_datasets(folder):
            discard(folder)
        else:
            log.warning("%s: holds files that the build did not make, so it is kept.", folder)
    for folder in variant_folders(layout.WORK):
        _remove(folder, _WORK_FILES)
    for folder in variant_folders(layout.VALIDATED):
        _remove(folder, _VALIDATED_FILES)
    for folder in (*variant_folders(layout.SCRATCH), layout.SCRATCH):
        _remove_scratch(folder)
    remove_sample()
    _remove(layout.CI, ("junit.xml", "report.html", "failure.md", layout.SUMMARY.name))
    _remove(layout.WORK, [layout.DECLARED.name])
    layout.REPORT.unlink(missing_ok=True)
    for parent in (layout.VALIDATED, layout.WORK, layout.SHARDS, layout.SCRATCH):
        for folder in (*(parent / name for name in PIPELINES), parent):
            _remove(folder, ())
    print("Removed the build's files. DVC's cache is kept.")


def _remove_scratch(folder: Path) -> None:
    for kind in ("*.shardsmith", "next", "trash-*", "view-*", "verify-*", "sample-*"):
        for each in folder.glob(f".{kind}"):
            shutil.rmtree(each)
    _remove(folder, [each.name for each in folder.glob(".verdict-*.json")])


def _remove(folder: Path, names: Iterable[str]) -> None:
    """Remove these files, and the folder if nothing else is in it."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()
