"""Writing a variant's shards, so that only a validated dataset replaces the last good one.

DVC leaves the folder alone (it is `persist`), and the engine swaps a finished dataset in.
"""

import contextlib
import dataclasses
import functools
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from shardsmith.checks.findings import EXPECTATIONS, Validation, printable
from shardsmith.checks.summary import markdown_text
from shardsmith.core.errors import DataError, UsageError, bullets
from shardsmith.core.filetypes import is_system_file
from shardsmith.core.hashing import digest
from shardsmith.core.index import Source
from shardsmith.core.runtime import BuildRuntime
from shardsmith.core.saving import save_file
from shardsmith.engine.build import Build
from shardsmith.engine.disk import exchange
from shardsmith.engine.job import Job
from shardsmith.engine.summary import Summary
from shardsmith.engine.target import files_below, replaceable
from shardsmith.repository import artifacts, layout
from shardsmith.repository.scan import require_scanned_params, require_scanned_source
from shardsmith.repository.variants import Variant, all_variants
from shardsmith.sidecars.manifest import MANIFEST


@contextlib.contextmanager
def start_build(variant: Variant) -> Iterator[Build]:
    """The engine's build of a variant. Once it has succeeded, the earlier datasets are removed."""
    require_scanned_params(variant)
    layout.require_no_links(variant.out)
    scratch, runtime = variant.below(layout.SCRATCH), BuildRuntime.parse({})
    if (aside := scratch / ".next").exists():
        discard(aside)
    out = aside if _changes_shape(variant) else variant.out
    superseded = [] if out == aside else _superseded(variant)
    with Build(variant.pipeline, variant.params, out, runtime, scratch, copies=2) as build:
        yield build
    if out == aside:
        if not exchange(aside, variant.out):
            discard(variant.out)
            aside.rename(variant.out)
        superseded = [aside]
    for folder in filter(holds_only_datasets, superseded):
        discard(folder)


def write_and_publish(
    variant: Variant, build: Build, source: Source, jobs: Sequence[Job]
) -> Summary:
    """Write the datasets out of sight, validate them, and only then put them in place."""
    require_scanned_source(variant, source, build.pool)
    summary = build.write(source, jobs, check=functools.partial(_check_hidden, variant))
    placed = zip(summary.datasets, variant.datasets, strict=True)
    datasets = tuple(dataclasses.replace(each, folder=folder) for each, folder in placed)
    return dataclasses.replace(summary, datasets=datasets)


def validation_of(variant: Variant) -> Validation:
    """The verdict on a variant's published datasets. Raises if they are not sound, and only then.

    Files that are just as they were validated before publishing are not read a second time.
    """
    handed_over = _verdict_path(variant, variant.datasets)
    if not handed_over.exists():
        return _validate(variant, variant.out)
    validation = Validation.from_json(handed_over.read_bytes(), Path())
    handed_over.unlink()
    with contextlib.suppress(OSError):
        handed_over.parent.rmdir()
    return validation


def recorded_validation() -> Validation:
    """What the validate stages found, for all variants."""
    paths = [variant.below(layout.VALIDATED) / "validation.json" for variant in all_variants()]
    validations = [Validation.from_json(artifacts.read_file(path), Path()) for path in paths]
    return Validation([dataset for each in validations for dataset in each.datasets], deep=True)


def require_expectations(validation: Validation) -> None:
    """Write the summary for CI, and then raise if an expectation is broken."""
    save_file(layout.SUMMARY, markdown_text(validation))
    broken = [f"{each.path}: {rule}" for each in validation.datasets for rule in each.errors]
    if broken:
        raise DataError(
            f"the shards are sound and in place, but break an expectation. Mend the data, or "
            f"change expect in {layout.PARAMS}.{bullets(list(map(printable, broken)))}"
        )


def holds_only_datasets(folder: Path) -> bool:
    """Whether a folder is a dataset or a folder of datasets, with nothing of the user's in it."""
    if not folder.is_dir() or folder.is_symlink():
        return False
    return _is_dataset(folder) or all(map(_is_dataset, _entries(folder)))


def _is_dataset(folder: Path) -> bool:
    """Whether a folder holds only what a manifest in it lists."""
    try:
        replaceable(folder)
    except UsageError:
        return False
    return not folder.is_symlink()


def discard(folder: Path) -> None:
    """Delete a folder of ours by way of a rename, so that a kill never leaves half of it."""
    layout.SCRATCH.mkdir(parents=True, exist_ok=True)
    trash = Path(tempfile.mkdtemp(prefix=".trash-", dir=layout.SCRATCH))
    folder.rename(trash / folder.name)
    shutil.rmtree(trash)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_system_file(path.name))


def _changes_shape(variant: Variant) -> bool:
    """Whether one dataset is to replace a folder of them or the reverse, as a sweep's can."""
    is_one, was_one = variant.datasets == [variant.out], (variant.out / MANIFEST).exists()
    return is_one != was_one and holds_only_datasets(variant.out) and any(files_below(variant.out))


def _superseded(variant: Variant) -> list[Path]:
    """The datasets of earlier parameters: face and cifar spell some in a folder's name."""
    if variant.datasets == [variant.out] or not variant.out.is_dir():
        return []
    others = [
        path
        for path in _entries(variant.out)
        if path not in variant.datasets
        and not (
            path.name.startswith(".") and path.is_dir() and _is_dataset(path)
        )  # a build's lock
    ]
    if strangers := [path for path in others if not _is_dataset(path)]:
        raise UsageError(
            f"{strangers[0]}: is or holds what shardsmith did not write, and DVC would take it for "
            f"output. Move it out of {variant.out}."
        )
    return others


def _check_hidden(variant: Variant, folders: Sequence[Path]) -> None:
    """Validate the hidden datasets side by side, as they will lie, since some checks span them."""
    scratch = variant.below(layout.SCRATCH)
    with tempfile.TemporaryDirectory(prefix=".view-", dir=scratch) as view:
        out = Path(view, variant.name)
        for dataset, hidden in zip(variant.datasets, folders, strict=True):
            link = out / dataset.relative_to(variant.out)
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(hidden.absolute())
        validation = _validate(variant, out)
    artifacts.write_file(_verdict_path(variant, folders), validation.to_json(Path()).encode())


def _validate(variant: Variant, out: Path) -> Validation:
    """Validate ``out``, and name it ``variant.out`` in the result."""
    from shardsmith.checks.validate import validate  # a handed-over verdict needs no decoders

    folders = [out / each.relative_to(variant.out) for each in variant.datasets]
    found = validate(*folders, deep=True, expect=variant.expect, baseline=variant.params.earlier)
    datasets = [
        dataclasses.replace(each, path=variant.out / each.path.relative_to(out))
        for each in found.datasets
    ]
    found = dataclasses.replace(found, datasets=datasets)
    if errors := [
        f"{each.path}/{finding}"
        for each in datasets
        for finding in each.errors
        if finding.check != EXPECTATIONS
    ]:
        save_file(layout.SUMMARY, markdown_text(found))
        outcome = "" if out == variant.out else " as it was just built, so it is not published"
        raise DataError(f"{variant.out}: is not sound{outcome}.{bullets(errors)}")
    return found


def _verdict_path(variant: Variant, folders: Sequence[Path]) -> Path:
    """Named for the rules, and the files' names, sizes and times, which publishing keeps."""
    lines = [repr(variant.expect)]
    for number, folder in enumerate(folders):
        for name in files_below(folder):
            status = (folder / name).lstat()
            lines.append(f"{number} {name!a} {status.st_size} {status.st_mtime_ns}")
    return variant.below(layout.SCRATCH) / f".verdict-{digest(repr(sorted(lines)).encode())}.json"
