"""Where a report may go, and writing it there in one step."""

import os
from collections.abc import Iterable
from pathlib import Path

from shardsmith.core.errors import ShardsmithError, UsageError
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE


def require_place(out: Path, datasets: Iterable[Path] = ()) -> None:
    """Refuse a place at which the report would spoil data."""
    if out.is_dir():
        raise UsageError(f"{out}: is a folder. Name a file, such as {out / 'report.html'}.")
    if out.exists() and out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out}: exists, and is not an .html file. Name another file.")
    known = {dataset.resolve() for dataset in datasets}
    for folder in out.resolve().parents:
        if folder in known or all((folder / name).exists() for name in (MANIFEST, PROVENANCE)):
            raise UsageError(
                f"{out}: is inside the dataset {folder}, where it would be an extra file. "
                "Name a file outside it."
            )


def save(out: Path, text: str) -> None:
    """A reader sees the old page or the new one, never a part."""
    target = out.resolve()
    draft = target.with_name(f".report-{os.urandom(8).hex()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(text.encode(errors="backslashreplace"))  # names need not be UTF-8
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ShardsmithError(
            f"{out}: could not be written ({error.strerror}). Check the folder and its free space."
        ) from None
