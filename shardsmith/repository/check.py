"""`make check`: prove without the raw data that the lock files are current, and pull the shards.

`dvc status` cannot say: it calls raw data that was not pulled changed, and `--allow-missing`
overlooks a new .dvc file unless a dep is that very path.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc_data.hashfile.hash import hash_file
from dvc_data.hashfile.tree import Tree

from shardsmith.core.errors import DataError, bullets, inline
from shardsmith.repository import layout
from shardsmith.repository.publish import recorded_validation, require_expectations

_OURS = (layout.SAMPLE, layout.WORK, layout.SHARDS, layout.REPORT)


def check() -> None:
    """Fail if the lock files are stale, and otherwise pull the outputs of shardsmith's stages."""
    try:
        with Repo() as repo, repo.lock:
            stages = list(repo.stage.collect(layout.LAST_STAGE, with_deps=True))
            outs = [out for stage in stages for out in stage.outs]
            unseen: list[str] = []
            changes = [
                f"{stage.addressing}: {change}"
                for stage in stages
                for change in _changes(stage, outs, unseen)
            ]
            ours = [stage.addressing for stage in stages if any(map(_is_ours, stage.outs))]
    except DvcException as error:
        raise DataError(f"DVC cannot load the pipeline: {error}") from None
    stale = DataError(
        "dvc.lock is stale. Where the sources are, run `make shards` and `dvc push`, "
        f"then commit dvc.lock, inputs/ and reports/.{bullets(changes)}"
    )
    if any(not each.startswith(f"{layout.LAST_STAGE}: ") for each in changes):
        raise stale
    # A broken expectation fails the last stage, which leaves it stale. Name the cause instead.
    ours = [name for name in ours if not changes or name != layout.LAST_STAGE]
    if subprocess.run([sys.executable, "-m", "dvc", "pull", *ours], check=False).returncode:
        raise DataError("`dvc pull` failed. Its message is above.")
    require_expectations(recorded_validation())
    if changes:
        raise stale
    print("dvc.lock matches the stages, the parameters and the recorded inputs.")
    if unseen:
        print(f"Not checked, since only a build reads it: {inline(sorted(set(unseen)), 5)}.")


def _is_ours(out: Any) -> bool:
    return any(Path(out.fs_path).is_relative_to(folder.absolute()) for folder in _OURS)


def _changes(stage: Any, outs: list[Any], unseen: list[str]) -> Iterator[str]:
    """How a stage differs from its lock. What cannot be known here is added to ``unseen``."""
    if stage.cmd and not all(out.hash_info for out in stage.outs):
        yield "has not run"
        return
    if stage.cmd and stage.changed_stage():
        yield "its command has changed"
    if stage.always_changed:
        unseen.append(f"the source of {stage.name}")
    for dep in () if stage.frozen else stage.deps:
        if dep.is_in_repo and (change := _change_of(dep, outs, unseen)):
            yield f"{dep} {change}"
    for out in stage.outs:
        is_pulled_next = _is_ours(out) or (out.use_cache and not out.exists)
        if not is_pulled_next and out.workspace_status():
            yield f"{out} differs from what is recorded"


def _change_of(dep: Any, outs: list[Any], unseen: list[str]) -> str | None:
    path = Path(dep.fs_path)
    overlapping = [
        out
        for out in outs
        if path.is_relative_to(out.fs_path) or Path(out.fs_path).is_relative_to(path)
    ]
    if overlapping and dep.hash_name != "params":
        if not all(out.hash_info for out in overlapping):
            return "comes from a stage that has not run"
        if (recorded := _recorded_hash(dep, overlapping)) is not None:
            return None if recorded == dep.hash_info.value else "has changed"
        if not {out.fs_path for out in overlapping} <= {each.fs_path for each in dep.stage.deps}:
            return "overlaps a tracked folder that is no dep, and is not on the remote"
        unseen.append(f"what DVC does not track of {dep}")
        return None
    if not dep.exists and path.suffix != ".py":
        unseen.append(str(dep))  # data that is neither in git nor in DVC
        return None
    status = dep.status().get(str(dep))
    if isinstance(status, dict):
        return f"has changed: {', '.join(status)}"
    return "has changed" if status else None


def _recorded_hash(dep: Any, outs: list[Any]) -> str | None:
    """The hash that a dep would have if the outs that overlap it were checked out.

    That takes each folder's listing from the remote, but none of its files. None if one is lacking.
    """
    if outs[0].fs_path == dep.fs_path:
        return str(outs[0].hash_info.value)
    files = {out.fs_path: out.hash_info for out in outs if not out.hash_info.isdir}
    for out in (out for out in outs if out.hash_info.isdir):
        if (listing := out.get_dir_cache()) is None:
            return None
        files |= {"/".join((out.fs_path, *key)): hashed for key, _, hashed in listing}
    if dep.fs_path in files:
        return str(files[dep.fs_path].value)
    tracked = tuple(f"{out.fs_path}/" for out in outs)
    for path in dep.repo.dvcignore.find(dep.fs, dep.fs_path) if dep.exists else ():
        if not f"{path}/".startswith(tracked):
            files[path] = hash_file(path, dep.fs, "md5")[1]
    tree = Tree()
    for path, hashed in files.items():
        if path.startswith(f"{dep.fs_path}/"):
            tree.add(tuple(path[len(dep.fs_path) + 1 :].split("/")), None, hashed)
    tree.digest()
    return str(tree.oid)
