"""No file is missing, extra, resized or changed."""

from shardsmith.checks.recount import Recount
from shardsmith.engine.target import files_below
from shardsmith.formats.series import require_whole_series
from shardsmith.sidecars.client import CLIENT_FILE
from shardsmith.sidecars.manifest import CLASSES, MANIFEST, PROVENANCE, FileEntry

_OWN_FILES = {
    "split": "partition.json",
    "sweep": "sweep.csv",
    "segmentation": "meta.json",
    "pack": "meta.json",
}


def check_files(found: Recount) -> None:
    manifest, root, log = found.dataset.manifest, found.dataset.root, found.log
    if manifest is None:
        return
    own = CLIENT_FILE if found.dataset.is_one_client else MANIFEST
    present, listed = set(files_below(root)), {file.path for file in manifest.files}
    if len(listed) < len(manifest.files):
        log.error("manifest", own, "lists a file twice. Rebuild it.")
    needed = {CLASSES, PROVENANCE, _OWN_FILES.get(manifest.pipeline, CLASSES)}
    for name in [] if found.dataset.is_one_client else sorted(needed - listed):
        log.error("manifest", MANIFEST, f"does not list {name}. Rebuild it.")
    name_of = {file.xxh3_128: file.path for file in manifest.files if file.bytes}
    for file in manifest.files:
        if fault := _fault(file, found.files.get(file.path), file.path in present, name_of):
            log.error("files", file.path, f"{fault}. Restore it, or rebuild the dataset.")
    for name in sorted(present - listed - {own}):
        log.error("files", name, "is not in the manifest. Move it out of the dataset.")
    with log.catching("files", MANIFEST, root):
        require_whole_series(root, [shard.name for shard in found.dataset.shards])


def _fault(
    file: FileEntry, read: tuple[int, str] | None, is_present: bool, name_of: dict[str, str]
) -> str | None:
    if read is None:
        return "is no regular file that can be read" if is_present else "is missing"
    size, digest = read
    if digest != file.xxh3_128 and digest in name_of:
        return f"has the content that the manifest gives to {name_of[digest]}"
    if size != file.bytes:
        return f"has {size:,} bytes, but the manifest says {file.bytes:,}"
    if digest != file.xxh3_128:
        return f"has changed: its XXH3-128 is {digest}, but the manifest says {file.xxh3_128}"
    return None
