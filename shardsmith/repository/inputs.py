"""Which paths DVC must watch for a variant, and when watching is not enough.

A path in the repository becomes a dep. DVC would hash one outside it with md5, and it is blind to
empty folders, links to folders and whatever .dvcignore names. A variant that reads any of these
has a scan that always runs.
"""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shardsmith.core.errors import UsageError
from shardsmith.core.filetypes import is_ignored
from shardsmith.repository import layout
from shardsmith.repository.side_files import OpenedSource
from shardsmith.repository.variants import Variant

_OUTSIDE = "the variant reads from outside the repository"


@dataclass
class Inputs:
    """The inputs of one variant. Paths are relative to the folder of dvc.yaml."""

    # Those paths of the repository that params.yaml spells. They are known without the data.
    named: list[str]
    deps: list[str] = field(default_factory=list)
    # Why the scan must always run, if it must.
    unwatched: str | None = None

    def covers(self, dep: str) -> bool:
        return any(_absolute(Path(dep)).is_relative_to(_absolute(Path(own))) for own in self.deps)


class Repository:
    """The DVC repository around the current folder. DVC is slow to load, so only rare cases do."""

    def __init__(self) -> None:
        self.root = layout.dvc_root()

    def holds(self, path: Path) -> bool:
        """Whether an absolute path is in the workspace, going by its spelling."""
        return path.is_relative_to(self.root) and not path.is_relative_to(self.root / ".dvc")

    def tracks(self, path: Path) -> bool:
        """Whether an absolute path overlaps the out of a .dvc file or of a stage."""
        return any(path.is_relative_to(out) or out.is_relative_to(path) for out in self._outs)

    @functools.cached_property
    def _outs(self) -> list[Path]:
        from dvc.exceptions import DvcException
        from dvc.repo import Repo

        try:
            with Repo(str(self.root)) as repo:
                return [Path(out.fs_path) for out in repo.index.outs]
        except DvcException as error:
            raise UsageError(
                f"DVC cannot load the repository: {error}. Run `dvc status`."
            ) from None

    def first_ignored(self, folders: Iterable[Path], files: Iterable[str]) -> str | None:
        """The first of ``files``, which lie in ``folders``, that a .dvcignore hides from DVC."""
        lists = {above / ".dvcignore" for folder in folders for above in folder.parents}
        lines = [
            line.strip()
            for path in lists
            if self.holds(path) and path.is_file()
            for line in path.read_text(encoding="utf-8", errors="replace").splitlines()
        ]
        if all(not line or line.startswith("#") or _is_never_read(line) for line in lines):
            return None
        from dvc.fs import localfs
        from dvc.ignore import DvcIgnoreFilter

        is_hidden = DvcIgnoreFilter(localfs, str(self.root)).is_ignored_file
        return next((each for each in files if self.holds(Path(each)) and is_hidden(each)), None)


def named_paths(variant: Variant, repository: Repository) -> list[str]:
    inside = filter(repository.holds, map(_absolute, variant.params.paths()))
    return sorted(set(map(_relative, inside)))


def needs_source(variant: Variant, repository: Repository) -> bool:
    """Whether only the opened source can tell all the deps."""
    source = variant.params.source
    if source is None or _downloads(variant):
        return False
    return source.is_file() or repository.holds(_real(source))


def inputs_of(variant: Variant, opened: OpenedSource | None, repository: Repository) -> Inputs:
    """What the parameters name and, given the opened source, every other file behind it."""
    inputs = Inputs(named_paths(variant, repository))
    paths = list(variant.params.paths())
    if variant.params.source is None:
        inputs.unwatched = _OUTSIDE
    elif _downloads(variant):
        inputs.unwatched = "the variant downloads its source"
        paths.remove(variant.params.source)
    paths += _folders_of_recordio(paths, repository)
    if opened is not None:
        paths += _others_read(opened, paths, repository)
    deps = {dep for path in paths for dep in _watch(path, inputs, repository)}
    deps = {_tracked_whole(dep, repository) for dep in deps}
    deps = {dep for dep in deps if deps.isdisjoint(dep.parents)}
    deps |= {part for dep in deps for part in _tracked_parts(dep, repository)}
    if opened is not None and (hidden := repository.first_ignored(deps, _files_of(opened))):
        inputs.unwatched = (
            inputs.unwatched or f".dvcignore hides {_relative(Path(hidden))} from DVC"
        )
    inputs.deps = sorted(map(_relative, deps))
    return inputs


def _downloads(variant: Variant) -> bool:
    return bool(getattr(variant.params, "download", None))


def _folders_of_recordio(paths: list[Path], repository: Repository) -> list[Path]:
    """A .rec is read with its .idx and its siblings, also with those that appear later."""
    recs = (_absolute(path) for path in paths if path.suffix.lower() in (".rec", ".idx"))
    return [rec.parent for rec in recs if _may_be_dep(rec.parent, repository)]


def _files_of(opened: OpenedSource) -> Iterator[str]:
    return map(os.path.abspath, itertools.chain(opened.source.store.paths(), opened.side_files))


def _others_read(opened: OpenedSource, named: list[Path], repository: Repository) -> list[Path]:
    """A few paths that cover the source's files beyond ``named``, such as the images of a CSV."""
    covered = tuple(f"{each}/" for path in named for each in (_absolute(path), _real(path)))
    source = opened.source
    others = [Path(file) for file in _files_of(opened) if not f"{file}/".startswith(covered)]
    if source.kind == "folder" and source.path.is_file():  # listed, but perhaps not pulled yet
        others += [_absolute(source.path.parent / each.item) for each in source.rejected]
    inside = list(filter(repository.holds, others))
    outside = [file for file in others if not repository.holds(file)]
    covering = _covering(inside, repository)
    return outside[:1] + [path for path in covering if path.exists() or repository.tracks(path)]


def _covering(files: list[Path], repository: Repository) -> Iterator[Path]:
    """The folder that all ``files`` share or, if the build writes there, those below it."""
    if not files:
        return
    shared = Path(os.path.commonpath(files))
    if _may_be_dep(shared, repository):
        yield shared
        return
    groups = defaultdict(list)
    for file in files:
        groups[file.parts[len(shared.parts)]].append(file)
    for group in groups.values():
        yield from _covering(group, repository)


def _may_be_dep(path: Path, repository: Repository) -> bool:
    """A stage cannot depend on a folder that holds its own outs."""
    return repository.holds(path) and not _absolute(layout.WORK).is_relative_to(path)


def _watch(path: Path, inputs: Inputs, repository: Repository) -> set[Path]:
    """The deps for one path. What DVC cannot watch of it is noted in ``inputs``."""
    spelt, real = _absolute(path), _real(path)
    spellings = {each for each in (spelt, real) if repository.holds(each) and _real(each) == real}
    is_hashable, unseen = repository.holds(real), None
    if spellings and real.is_dir():
        is_plain, unseen = _look_into(min(spellings), repository)
        is_hashable &= is_plain
    # What DVC tracks it hashes anyway, as it does the links into its own cache.
    if not is_hashable and not any(map(repository.tracks, spellings)):
        spellings, unseen = set(), _OUTSIDE
    inputs.unwatched = inputs.unwatched or unseen
    return spellings


def _tracked_whole(path: Path, repository: Repository) -> Path:
    """The folder around ``path`` that has a .dvc file, if any does.

    DVC hashes all of it anyway, and `make check` can then compare the two hashes without the data.
    """
    around = (each for each in path.parents if _may_be_dep(each, repository))
    return next((each for each in around if Path(f"{each}.dvc").is_file()), path)


def _tracked_parts(path: Path, repository: Repository) -> Iterator[Path]:
    """The folders and files in ``path`` that have a .dvc file, for the same reason."""
    if Path(f"{path}.dvc").is_file():
        return
    for parent, folders, files in os.walk(path):
        names = {name.removesuffix(".dvc") for name in files if name.endswith(".dvc")}
        folders[:] = set(folders) - names
        parts = (Path(parent, name) for name in names)
        yield from (part for part in parts if part.exists() or repository.tracks(part))


def _look_into(top: Path, repository: Repository) -> tuple[bool, str | None]:
    """Whether every file in a folder is the repository's own, and what DVC would not see there."""
    is_plain, unseen, waiting = True, [], [str(top)]
    while waiting:
        with os.scandir(folder := waiting.pop()) as listing:
            entries = list(listing)
        if not entries:
            unseen.append(("empty folder", folder))
        for entry in entries:
            if not entry.is_dir():
                is_plain = is_plain and _is_own_file(entry, repository)
            elif entry.is_symlink():
                unseen.append(("linked folder", entry.path))
            elif entry.name == ".dvc":
                unseen.append(("nested repository", folder))
            elif not is_ignored(entry.name):
                waiting.append(entry.path)
    if not unseen:
        return is_plain, None
    kind, place = min(unseen)
    return is_plain, f"DVC cannot watch the {kind} {_relative(Path(place))}"


def _is_own_file(entry: os.DirEntry[str], repository: Repository) -> bool:
    if not entry.is_file() or entry.name == ".dvcignore":  # DVC fails on a folder with these
        return False
    return not entry.is_symlink() or repository.holds(_real(entry.path))


def _is_never_read(pattern: str) -> bool:
    return pattern == "__pycache__" or ("/" not in pattern and is_ignored(pattern))


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def _relative(path: Path) -> str:
    return os.path.relpath(path)
