"""One self-contained HTML page about one dataset, or many."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shardsmith.checks.findings import Validation, shown_path
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.validate import validate
from shardsmith.core.coerce import coerce
from shardsmith.core.errors import UsageError
from shardsmith.core.params import options_of
from shardsmith.report.budget import DETAILED_AT_MOST, Budget
from shardsmith.report.render import render
from shardsmith.report.saving import require_place, save
from shardsmith.report.section import section_of

__all__ = ["report", "write_report"]


def report(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    no_thumbnails: bool = False,
    **options: Any,
) -> Validation:
    """Validate what is at or below ``path``, and write the page, whatever the verdict.

    ``options`` are those of `validate`.
    """
    folder, file = coerce("path", path, Path), coerce("out", out, Path)
    require_place(file)  # before what may take hours
    validation = validate(folder, **options)
    reading = ReadingParams.parse({o.name: options.get(o.name) for o in options_of(ReadingParams)})
    write_report(validation, file, no_thumbnails=no_thumbnails, base=folder, reading=reading)
    return validation


def write_report(
    validation: Validation,
    out: Path,
    *,
    no_thumbnails: bool = False,
    base: Path | None = None,
    commands: Mapping[Path, str] | None = None,
    reading: ReadingParams | None = None,
) -> None:
    """Write the page of a finished validation. Shards are opened only for thumbnails.

    Datasets are named relative to ``base``, by default the folder that holds them all.
    ``commands`` maps a dataset's folder, or one above it, to a command that rebuilds it.
    ``reading`` says where the images are in data that others wrote.
    """
    results = validation.datasets
    if not results:
        raise UsageError("the validation holds no dataset, so there is nothing to report.")
    folders = [_absolute(each.path) for each in results]
    require_place(out, folders)
    root = Path(os.path.commonpath([*folders, *([_absolute(base)] if base else [])]))
    names = [root.name if each == root else shown_path(each, root) for each in folders]
    given = {_absolute(folder): line for folder, line in (commands or {}).items()}
    budget = Budget.shared_by(len(results), sum(bool(each.findings) for each in results))
    detailed = _worst_first(validation)[:DETAILED_AT_MOST]
    sections = [
        section_of(
            result,
            name,
            f"dataset-{place + 1}",
            budget if place in detailed else None,
            None if no_thumbnails else reading or ReadingParams(),
            next((given[each] for each in (folder, *folder.parents) if each in given), None),
        )
        for place, (result, folder, name) in enumerate(zip(results, folders, names, strict=True))
    ]
    save(out, render(validation, names[0] if len(names) == 1 else root.name, sections, budget))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - drops "..", but keeps a link's own name


def _worst_first(validation: Validation) -> Sequence[int]:
    results = validation.datasets
    return sorted(range(len(results)), key=lambda n: (results[n].ok, not results[n].findings))
