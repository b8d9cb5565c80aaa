"""The parameters that fetch CIFAR, for `cifar` and `split`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.params import Params, option
from shardsmith.core.runtime import BuildRuntime, Runtime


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
    """``source`` or, if a download is asked for, the archive in it."""
    if params.download is None:
        return source
    from shardsmith.formats.cifar.download import ARCHIVES, download  # pooch is slow to import

    archive = ARCHIVES[params.download]
    is_dry_run = isinstance(runtime, BuildRuntime) and runtime.dry_run
    if is_dry_run and not (source / archive.name).exists():
        raise DataError(f"{source}: lacks {archive.name}, and a dry run fetches nothing.")
    return download(archive, source, params.url, runtime.quiet)
