"""One self-contained HTML page about one dataset, or many."""

import base64
import functools
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from shardsmith.checks.findings import CHECKS, DatasetResult, Validation, shown_path
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.validate import validate
from shardsmith.core.coerce import coerce
from shardsmith.core.errors import UsageError
from shardsmith.core.params import options_of
from shardsmith.core.progress import counted, human_bytes
from shardsmith.core.saving import save_file
from shardsmith.report.section import DETAILED_AT_MOST, Budget, Section, section_of
from shardsmith.report.words import clipped
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE
from shardsmith.storage.files import absolute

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
    folders = [absolute(each.path) for each in results]
    require_place(out, folders)
    root = Path(os.path.commonpath([*folders, *([absolute(base)] if base else [])]))
    names = [root.name if each == root else shown_path(each, root) for each in folders]
    given = {absolute(folder): line for folder, line in (commands or {}).items()}
    budget = Budget.shared_by(len(results), sum(bool(each.findings) for each in results))
    detailed = _worst_first(validation)[:DETAILED_AT_MOST]
    sections = [
        section_of(
            result,
            name,
            f"dataset-{place + 1}",
            budget if place in detailed else None,
            reading or ReadingParams(),
            not no_thumbnails,
            next((given[each] for each in (folder, *folder.parents) if each in given), None),
        )
        for place, (result, folder, name) in enumerate(zip(results, folders, names, strict=True))
    ]
    save_file(
        out, _render(validation, names[0] if len(names) == 1 else root.name, sections, budget)
    )


def _worst_first(validation: Validation) -> Sequence[int]:
    results = validation.datasets
    return sorted(range(len(results)), key=lambda n: (results[n].ok, not results[n].findings))


def _render(validation: Validation, title: str, sections: Sequence[Section], budget: Budget) -> str:
    """Fill the templates. Autoescape is on, and only our own script is marked safe."""
    script = (resources.files(__package__) / "templates/page.js").read_text("utf-8")
    page = _environment().get_template("page.html")
    return page.render(
        validation=validation,
        title=title,
        sections=sections,
        budget=budget,
        checks=_check_states(validation),
        proves=CHECKS,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        bytes=human_bytes,
        clipped=clipped,
        counted=counted,
        number=lambda value: f"{value:,.1f}".removesuffix(".0"),
        percent=lambda share: f"{100 * share:.2f}%",
        state=_state,
    )
    return environment


def _state(result: Validation | DatasetResult) -> str:
    return "error" if result.errors else "warning" if result.warnings else "ok"


def _check_states(validation: Validation) -> dict[str, str]:
    """The worst that each check found in any dataset, or "none" if it ran on none."""
    states = dict.fromkeys(CHECKS, "none")
    states |= {check: "ok" for dataset in validation.datasets for check in dataset.checks}
    return states | {f.check: f.severity for f in (*validation.warnings, *validation.errors)}


def require_place(out: Path, datasets: Iterable[Path] = ()) -> None:
    """Refuse a place at which the report would spoil data."""
    if out.is_dir():
        raise UsageError(f"{out}: is a folder. Name a file, such as {out / 'report.html'}.")
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            f"{out}: is not an .html file, but the report is a web page. "
            "Name one, or use `shardsmith plot` for a figure."
        )
    known = {dataset.resolve() for dataset in datasets}
    for folder in out.resolve().parents:
        if folder in known or all((folder / name).exists() for name in (MANIFEST, PROVENANCE)):
            raise UsageError(
                f"{out}: is inside the dataset {folder}, where it would be an extra file. "
                "Name a file outside it."
            )
