"""Fetch an official CIFAR archive, and prove that it is the official one."""

import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.params import Params, option
from shardsmith.core.runtime import BuildRuntime, Runtime
from shardsmith.storage.files import exists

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


@dataclass(frozen=True, kw_only=True)
class DownloadParams(Params):
    download: Literal["cifar10", "cifar100"] | None = option(
        None,
        "first fetch this archive into the source folder, unless it is there",
        recorded="local",
    )
    url: str | None = option(None, "a mirror to download from", recorded="local")

    def check_together(self) -> None:
        super().check_together()
        if self.url and not self.download:
            raise UsageError("url is set, but download is not. Set it to cifar10 or cifar100.")


def fetched(params: DownloadParams, source: Path, runtime: Runtime) -> Path:
    """The path to open: ``source`` or, if a download is asked for, the archive fetched into it."""
    if params.download is None:
        return source
    archive = ARCHIVES[params.download]
    is_dry_run = isinstance(runtime, BuildRuntime) and runtime.dry_run
    if is_dry_run and not exists(source / archive.name):
        raise DataError(f"{source}: lacks {archive.name}, and a dry run fetches nothing.")
    return download(archive, source, params.url, runtime.quiet)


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
    """Download a file. `pooch.retrieve` would replace one that differs, and knows no file://."""
    from urllib import parse, request  # these are slow to import

    import pooch

    if url.lower().startswith("file://"):
        shutil.copyfile(request.url2pathname(parse.urlsplit(url).path), target)
        return
    shows_progress = not quiet and sys.stderr is not None and sys.stderr.isatty()
    fetch = pooch.HTTPDownloader(shows_progress, CHUNK_BYTES, timeout=_TIMEOUT_SECONDS)
    fetch(url, target, None)


def _md5(path: Path) -> str:
    import pooch

    return str(pooch.file_hash(str(path), "md5"))
