"""Open a variant's source, and note the side files that are read meanwhile.

A store lists the files that hold samples. Formats also read what lies near them: split lists, class
names, a dataset card. Watching what is opened finds those for every format, also for a new one.
"""

import functools
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from shardsmith.core.index import Source
from shardsmith.core.limits import MAX_TEXT_BYTES
from shardsmith.core.parallel import Pool
from shardsmith.images.sniff import is_image_name
from shardsmith.repository.variants import Variant
from shardsmith.storage.cache import cache_folder

_LIBRARY = Path(__file__).parents[1]

# A set for each `open_source` that is running, since an audit hook cannot be removed.
_watchers: list[set[str]] = []


class OpenedSource(NamedTuple):
    """A source and its ``side_files``: absolute, and named by neither the store nor a parameter."""

    source: Source
    side_files: list[Path]


def open_source(variant: Variant, pool: Pool) -> OpenedSource:
    _install_hook()
    _watchers.append(opened := set[str]())
    try:
        source = variant.pipeline.open(variant.params, pool)
    finally:
        _watchers.pop()
    # Imports and the private cache open files too.
    place = _real(source.path)
    code = [each for each in map(_real, sys.path) if not place.is_relative_to(each)]
    others = {*code, _real(_LIBRARY), _real(cache_folder())} - {Path.cwd()}
    found = {
        os.path.abspath(path)  # noqa: PTH100 - a link on the way is to be watched too
        for path in opened
        if _is_near(real := _real(path), place) and others.isdisjoint(real.parents)
    }
    found.difference_update(map(os.path.abspath, variant.params.paths()))
    if found:
        found.difference_update(map(os.path.abspath, source.store.paths()))
    return OpenedSource(source, sorted(filter(_is_small_file, map(Path, found))))


@functools.cache
def _install_hook() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watchers and not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0])
            if not is_image_name(path):
                _watchers[-1].add(path)

    sys.addaudithook(note)


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def _is_near(path: Path, source: Path) -> bool:
    """Unlike the system's own files, such as those that tell the number of CPUs."""
    return path.parts[:2] == source.parts[:2]


def _is_small_file(path: Path) -> bool:
    """A large one was only asked its type, as is the archive that a source came from."""
    return path.is_file() and path.stat().st_size <= MAX_TEXT_BYTES
