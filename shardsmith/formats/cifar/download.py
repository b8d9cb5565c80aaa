"""Fetch an official CIFAR archive, and prove that it is the official one."""

import shutil
import sys
import tempfile
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pooch

from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.hashing import CHUNK_BYTES

_HOME = "https://www.cs.toronto.edu/~kriz/"
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Archive:
    name: str
    md5: str


ARCHIVES = {
    "cifar10": Archive("cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"),
    "cifar100": Archive("cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"),
}


def download(archive: Archive, folder: Path, url: str | None, quiet: bool) -> Path:
    """The archive in ``folder``, fetched unless it is there. ``url`` may be of its folder."""
    path = folder / archive.name
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file, but download needs a folder to fetch into.")
    if path.exists():
        if (found := _md5(path)) != archive.md5:
            raise DataError(
                f"{path}: has the md5 {found}, not {archive.md5}. Delete it to refetch."
            )
        return path
    url = url or _HOME
    if not url.lower().startswith(("http://", "https://", "file://")):
        raise UsageError(f"url is {url!r}, but must begin with https://, http:// or file://.")
    if not url.partition("?")[0].endswith((".gz", ".tgz")):
        url = f"{url.rstrip('/')}/{archive.name}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
            draft = Path(scratch, archive.name)
            _fetch(url, draft, quiet)
            if (found := _md5(draft)) != archive.md5:
                raise DataError(
                    f"{url}: gave a file with the md5 {found}, not {archive.md5}. "
                    "Try again, or set url to another mirror."
                )
            draft.replace(path)
    except (OSError, ValueError) as error:
        raise DataError(
            f"{url}: could not be fetched ({error}). Set url to a mirror, "
            f"or put {archive.name} into {folder} yourself."
        ) from None
    return path


def _fetch(url: str, target: Path, quiet: bool) -> None:
    """Not by `pooch.retrieve`, which replaces a file that differs and knows no file:// address."""
    if url.lower().startswith("file://"):
        shutil.copyfile(urllib.request.url2pathname(urllib.parse.urlsplit(url).path), target)
        return
    shows_progress = not quiet and sys.stderr is not None and sys.stderr.isatty()
    fetch = pooch.HTTPDownloader(shows_progress, CHUNK_BYTES, timeout=_TIMEOUT_SECONDS)
    fetch(url, target, None)


def _md5(path: Path) -> str:
    return str(pooch.file_hash(str(path), "md5"))
