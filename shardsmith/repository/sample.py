"""data/sample, which lists the files that were generated so that no others are ever removed."""

import contextlib
from pathlib import Path

from shardsmith.core.errors import UsageError, inline
from shardsmith.engine.target import files_below
from shardsmith.repository import layout
from shardsmith.repository.layout import SAMPLE

_LIST = "generated.txt"


def replace_sample(draft: Path) -> None:
    """Move the sample that was generated in ``draft`` into place."""
    layout.require_no_links(SAMPLE)
    names = sorted(files_below(draft))
    if strangers := sorted(set(files_below(SAMPLE)) - {*names, *_listed()}):
        raise UsageError(
            f"{SAMPLE}: holds files that shardsmith did not write ({inline(strangers, 5)}). "
            f"Move them, for example to {layout.DATA / 'raw'}."
        )
    remove_sample()
    (draft / _LIST).write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
    for name in (_LIST, *names):
        (SAMPLE / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(SAMPLE / name)


def remove_sample() -> None:
    """Remove the generated files, and the folders that are empty without them."""
    listed = _listed()
    files = sorted((name for name in files_below(SAMPLE) if name in listed), key=_LIST.__eq__)
    for name in files:
        (SAMPLE / name).unlink()
    for folder in sorted({each for name in files for each in Path(name).parents}, reverse=True):
        with contextlib.suppress(OSError):
            (SAMPLE / folder).rmdir()


def _listed() -> set[str]:
    path = SAMPLE / _LIST
    return {_LIST, *path.read_text(encoding="utf-8").splitlines()} if path.is_file() else set()
