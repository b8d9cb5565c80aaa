"""The one directory walker: sorted, blind to ignored files, and safe against link cycles."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.filetypes import is_ignored
from shardsmith.core.index import Skipped
from shardsmith.storage.files import read_head
from shardsmith.storage.identity import is_settled, stat_signature

BROKEN_LINK = "is a broken link. Mend or remove it."

_LINK_CYCLE = "links to a folder above it. Remove the link."
_ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar")
_WRAPPERS_AT_MOST = 4


@dataclass(frozen=True)
class Listing:
    """Files below ``root``, by folder path and then by name, as torchvision orders them."""

    root: Path
    names: list[str]
    sizes: Ints
    signatures: Ints
    settled: NDArray[np.bool_]
    rejected: tuple[Skipped, ...] = ()
    ignored: tuple[str, ...] = ()

    def take(self, rows: Ints, rejected: tuple[Skipped, ...] = ()) -> "Listing":
        names = [self.names[row] for row in rows.tolist()]
        columns = (self.sizes[rows], self.signatures[rows], self.settled[rows])
        return Listing(self.root, names, *columns, rejected)


@dataclass(frozen=True)
class Contents:
    """The sorted names in one folder, without the ignored ones."""

    folders: list[str]
    files: list[str]
    ignored: list[str]  # folders only


@dataclass
class Folder:
    """A folder and all below it. Every path is relative to the root of the walk, which is ""."""

    path: str
    wanted: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: list["Folder"] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # hidden and system files; folders end in /
    rejected: list[Skipped] = field(default_factory=list)  # bad links, or the folder itself
    depth: int = -1  # how many levels down the deepest wanted file lies; -1 if there is none

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def holders(self) -> list["Folder"]:
        """The subfolders that have a wanted file at any depth."""
        return [each for each in self.folders if each.depth >= 0]

    def walk(self) -> list["Folder"]:
        """This folder and those below it, in torchvision's order."""
        found = [self]
        for each in found:
            found += each.folders
        return sorted(found, key=lambda each: each.path)


def read_tree(
    root: Path, wanted: Callable[[str], bool], top: str = "", shows_hidden: bool = False
) -> Folder:
    """The names below ``root / top``, sorted by whether they are ``wanted``. No file is opened."""

    def read(path: str, above: frozenset[str]) -> Folder:
        folder, real = Folder(path), os.path.realpath(root / path)
        if any(f"{each}/".startswith(f"{real.rstrip('/')}/") for each in above):
            return Folder(path, rejected=[Skipped(path, _LINK_CYCLE)])
        try:
            entries, broken = _entries(root / path)
        except OSError as error:
            return Folder(path, rejected=[Skipped(path, unreadable(error))])
        prefix = f"{path}/" if path else ""
        for name, is_folder in entries:
            if is_ignored(name) and not shows_hidden:
                folder.ignored.append(prefix + name + "/" * is_folder)
            elif is_folder:
                folder.folders.append(read(prefix + name, above | {real}))
            elif name in broken:
                folder.rejected.append(Skipped(prefix + name, BROKEN_LINK))
            else:
                (folder.wanted if wanted(name) else folder.others).append(prefix + name)
        depths = (each.depth + 1 for each in folder.holders)
        folder.depth = max(depths, default=0 if folder.wanted else -1)
        return folder

    return read(top, _ancestors(root, top))


def walk(
    root: Path,
    wanted: Callable[[str], bool],
    within: list[str] | None = None,
    shows_hidden: bool = False,
) -> Listing:
    """The files whose names are ``wanted``, below ``root`` or each folder ``within`` it in turn."""
    tops = [""] if within is None else within
    folders = [each for top in tops for each in read_tree(root, wanted, top, shows_hidden).walk()]
    names = [name for each in folders for name in each.wanted]
    rejected = [item for each in folders for item in each.rejected]
    return list_files(root, names, rejected, hidden_among(folders, wanted))


def hidden_among(folders: Iterable[Folder], wanted: Callable[[str], bool]) -> list[str]:
    """The ignored folders and wanted files: what torchvision would count, and shardsmith not."""
    names = (name for each in folders for name in each.ignored)
    return [name.rstrip("/") for name in names if name.endswith("/") or wanted(name)]


def count_files(folder: Path) -> int:
    """Count the files at any depth, hidden ones too, without following links."""
    return sum(len(names) for _, _, names in os.walk(folder))


def count_beside(paths: Iterable[Path]) -> int:
    """How many other files lie in the folders of these."""
    known = set(paths)
    folders = {path.parent for path in known}
    files = (at / name for at in folders for name, is_folder in _entries(at)[0] if not is_folder)
    return sum(path not in known for path in files)


def list_files(
    root: Path, names: list[str], rejected: list[Skipped], ignored: list[str] | None = None
) -> Listing:
    """Look these files up. Those that cannot be are added to ``rejected``."""
    found: list[str] = []
    sizes, signatures = np.zeros(len(names), np.int64), np.zeros(len(names), np.uint64)
    settled = np.zeros(len(names), bool)
    prefix = f"{root.absolute()}/"
    for name in names:
        try:
            status = os.stat(prefix + name)  # a Path for each record is slow
        except OSError as error:
            is_link = os.path.islink(prefix + name)
            rejected.append(Skipped(name, BROKEN_LINK if is_link else unreadable(error)))
            continue
        except UnicodeEncodeError:
            rejected.append(Skipped(name, "is no file name in this locale. Use a UTF-8 one."))
            continue
        row = len(found)
        sizes[row], signatures[row] = status.st_size, stat_signature(status)
        settled[row] = is_settled(status)
        found.append(name)
    kept = slice(len(found))
    columns = (sizes[kept], signatures[kept], settled[kept])
    return Listing(root.absolute(), found, *columns, tuple(rejected), tuple(ignored or ()))


def contents(folder: Path) -> Contents:
    try:
        entries, _ = _entries(folder)
    except OSError as error:
        raise DataError(f"{folder}: {unreadable(error)}") from None
    kept = [(name, is_folder) for name, is_folder in entries if not is_ignored(name)]
    return Contents(
        [name for name, is_folder in kept if is_folder],
        [name for name, is_folder in kept if not is_folder],
        [name for name, is_folder in entries if is_folder and is_ignored(name)],
    )


def any_below(folder: Path, wanted: Callable[[str], bool]) -> bool:
    """Whether a wanted file lies at any depth. It stops at the first, so a large tree is quick."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if any(wanted(name) and not is_ignored(name) for name in names):
            return True
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else [name for name in folders if not is_ignored(name)]
        seen.add(real)
    return False


def descend(path: Path, holds_data: Callable[[Path, Contents], bool]) -> Path | None:
    """``path`` or, through folders that only wrap another, the first one that holds data."""
    for _ in range(_WRAPPERS_AT_MOST + 1):
        found = contents(path)
        if holds_data(path, found):
            return path
        if len(found.folders) != 1:
            break
        path = path / found.folders[0]
    return None


def require_folder(path: Path, expected: str) -> None:
    """Refuse, with the reason, a path that is no folder."""
    require_exists(path)
    if not path.is_dir():
        require_not_archive(path, expected)
        read_head(path)
        raise DataError(f"{path}: is a file, but {expected} is needed.")


def require_not_archive(path: Path, expected: str) -> None:
    if path.name.lower().endswith(_ARCHIVE_ENDINGS):
        raise DataError(f"{path}: is an archive, but {expected} is needed. Unpack it first.")


def require_exists(path: Path) -> None:
    if not os.path.exists(path):  # Path.exists raises where access is denied
        reason = "is a broken link" if os.path.islink(path) else "does not exist"
        raise DataError(f"{path}: {reason}. Check the path, and that its disk is mounted.")


def nothing_found(path: Path, expected: str) -> DataError:
    """The error for a folder that lacks what was looked for."""
    archives = [name for name in contents(path).files if name.lower().endswith(_ARCHIVE_ENDINGS)]
    fix = f"Unpack {archives[0]} first." if archives else "Name the folder that does."
    return DataError(f"{path}: holds no {expected}. {fix}")


def _ancestors(root: Path, top: str) -> frozenset[str]:
    if not top:
        return frozenset()
    return frozenset(os.path.realpath(root / parent) for parent in Path(top).parents)


def _entries(folder: Path) -> tuple[list[tuple[str, bool]], list[str]]:
    """Each name and whether it is a folder's; and the broken links that have no extension."""
    entries, broken = [], []
    with os.scandir(folder) as scan:
        for entry in scan:
            entries.append((entry.name, _is_folder(entry)))
            if "." not in entry.name and entry.is_symlink() and not os.path.exists(entry):
                broken.append(entry.name)
    return sorted(entries), sorted(broken)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def unreadable(error: OSError) -> str:
    return f"cannot be read ({error.strerror}). Mend or remove it."
