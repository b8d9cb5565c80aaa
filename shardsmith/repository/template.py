"""Make a data repository, or bring one up to this release.

shardsmith is in no package index, and the path or URL that it was installed from may mean nothing
on a colleague's machine. So the repository pins it as a wheel, made of the installed files.
"""

import base64
import hashlib
import io
import subprocess
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.saving import fresh_folder
from shardsmith.repository.files import BUNDLE, template_names, template_root

_LIBRARY = Path(__file__).parents[1]
_WHEELS = "vendor/shardsmith-*.whl"
# Once written, these are the user's or the build's, and an upgrade leaves them.
_WRITTEN_ONCE = ("params.yaml", "inputs/dvc.yaml", ".dvc/config", ".dvc/.gitignore")


def create(folder: Path) -> Path | None:
    """Fill a new or empty folder. Returns the DVC repository that it has joined, if any."""
    template = _template()
    wheel_name, wheel = _wheel(template)
    with fresh_folder(folder) as draft:
        git_root, dvc_root = _surroundings(folder)
        files = {wheel_name: wheel, "README.md": (_LIBRARY / "repository/README.md").read_bytes()}
        for name, content in template.items():
            # GitHub reads workflows only at the top, and DVC must not be nested.
            is_left_out = (name.startswith(".github/") and git_root) or (
                name.startswith(".dvc/") and dvc_root
            )
            if not is_left_out:
                files[name] = content
        for name, content in files.items():
            _write(draft / name, content)
    return dvc_root


def upgrade(folder: Path) -> list[Path]:
    """Pin this release, and merge its changes into the files that `create` wrote.

    Returns the files whose edits clash with those changes. Each is left as it was, with the new
    version beside it as NAME.new.
    """
    pinned = sorted(folder.glob(_WHEELS))
    if len(pinned) != 1:
        raise UsageError(
            f"{folder}: needs exactly one {_WHEELS}, as `shardsmith init` writes, but has "
            f"{len(pinned)}. Make a new repository, and copy your params.yaml into it."
        )
    old, new = _template_in(pinned[0]), _template()
    wheel_name, wheel = _wheel(new)
    clashes = []
    for name in sorted({*old, *new}.difference(_WRITTEN_ONCE)):
        path = folder / name
        if old.get(name) != new.get(name) and not _update(path, old.get(name), new.get(name)):
            clashes.append(path)
    _write(folder / wheel_name, wheel)
    if pinned[0] != folder / wheel_name:
        pinned[0].unlink()
    return clashes


def _update(path: Path, old: bytes | None, new: bytes | None) -> bool:
    """Take a file from one release's content to the next's. False if the user's edits clash."""
    found = path.read_bytes() if path.is_file() else None
    if new is None:
        if found == old:
            path.unlink()
    elif found == old:
        _write(path, new)
    elif found not in (None, new):  # one that is gone was removed on purpose
        merged = _merged(path, old or b"", new)
        _write(path if merged else path.with_name(f"{path.name}.new"), merged or new)
        return merged is not None
    return True


def _merged(path: Path, old: bytes, new: bytes) -> bytes | None:
    with tempfile.TemporaryDirectory() as scratch:
        _write(base := Path(scratch, "old"), old)
        _write(other := Path(scratch, "new"), new)
        merge = _git(Path(scratch), "merge-file", "--stdout", path.absolute(), base, other)
    return None if merge.returncode else merge.stdout


def _surroundings(folder: Path) -> tuple[Path | None, Path | None]:
    """The roots of the git and the DVC repository around a folder, unless git ignores it."""
    if (folder / ".git").exists() or _git(folder, "check-ignore", "dvc.yaml").returncode != 1:
        return None, None
    above = folder.resolve().parents
    git_root = next(each for each in above if (each / ".git").exists())
    within = (each for each in above if each.is_relative_to(git_root))
    return git_root, next((each for each in within if (each / ".dvc").is_dir()), None)


def _git(folder: Path, *arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _template() -> dict[str, bytes]:
    root = template_root()
    if not (root / "dvc.yaml").is_file():
        raise DataError(
            f"{root}: this installation lacks the repository's files. Install it again."
        )
    return {name: (root / name).read_bytes() for name in template_names(root)}


def _template_in(wheel: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = (name for name in archive.namelist() if name.startswith(f"{BUNDLE}/"))
            return {name.removeprefix(f"{BUNDLE}/"): archive.read(name) for name in names}
    except zipfile.BadZipFile:
        raise DataError(f"{wheel}: is no wheel. Restore it with git.") from None


def _wheel(template: dict[str, bytes]) -> tuple[str, bytes]:
    """The name and content of a wheel of this very installation. Equal files give equal bytes."""
    installed = metadata.distribution("shardsmith")
    stem = f"shardsmith-{installed.version}"
    files = {f"{BUNDLE}/{name}": content for name, content in template.items()}
    for path in sorted(_LIBRARY.rglob("*")):
        name = path.relative_to(_LIBRARY.parent)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            files[name.as_posix()] = path.read_bytes()
    for part in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        files[f"{stem}.dist-info/{part}"] = (installed.read_text(part) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_sha256(data)},{len(data)}\n" for name, data in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for part, content in files.items():
            entry = zipfile.ZipInfo(part)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"vendor/{stem}-py3-none-any.whl", wheel.getvalue()


def _sha256(content: bytes) -> str:
    """The SHA-256 of ``content``, as a wheel's RECORD spells it."""
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
