"""The command that rebuilds a dataset, from the parameters in its manifest."""

import json
import shlex
from dataclasses import dataclass
from typing import Any

from shardsmith.core.coerce import coerce, list_text
from shardsmith.core.errors import UsageError
from shardsmith.core.params import Option, Params, options_of, recorded_files
from shardsmith.core.progress import counted, human_bytes
from shardsmith.pipelines.registry import PIPELINES, pipeline_named
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams
from shardsmith.sidecars.manifest import Manifest

_MASKS = "the folder of masks; leave the flag out if SOURCE is CelebAMask-HQ's root"
_PARTITION = "this dataset's partition.json, since no flag draws the first release's holdouts"
# What a partition.json stands in for. The seed also orders the records, and so is still needed.
_IN_PARTITION = {o.name for o in (*options_of(PartitionParams), *options_of(HoldoutParams))} - {
    "seed"
}


@dataclass(frozen=True)
class Setting:
    name: str
    value: str
    is_default: bool = False
    help: str = ""


@dataclass(frozen=True)
class Rebuild:
    """``pieces`` join into one shell line. A manifest holds no path, so paths are variables."""

    pieces: list[str]
    variables: dict[str, str]
    # The parameters whose values no flag can spell, such as a number in `meta`.
    inexact: list[str]
    may_draw_other_holdouts: bool = False

    @property
    def line(self) -> str:
        return " ".join(self.pieces)


def settings_of(manifest: Manifest) -> list[Setting]:
    """Every recorded parameter, those that were set first."""
    declared, changed = _declared(manifest), _changed(manifest)
    settings = [
        Setting(
            name,
            _shown(value),
            name not in changed,
            declared[name].help if name in declared else "",
        )
        for name, value in _parameters(manifest).items()
    ]
    return sorted(settings, key=lambda each: each.is_default)


def rebuild_of(manifest: Manifest) -> Rebuild | None:
    """The command that makes this dataset; None where none does, as for `pack_tfrecords`."""
    if manifest.pipeline not in PIPELINES:
        return None
    declared, source = _declared(manifest), manifest.source
    read = f", of which {human_bytes(source.bytes)} in {counted(source.files, 'file')} were read"
    pieces = [f"shardsmith {manifest.pipeline}", '"$SOURCE"', '"$OUT"']
    variables = {"SOURCE": "the source" + read * bool(source.files), "OUT": "the folder to write"}
    inexact = []
    if "masks" in declared:
        pieces.append('--masks "$MASKS"')
        variables["MASKS"] = _MASKS
    changed, has_old_holdouts = _changed(manifest), _may_have_old_holdouts(manifest)
    if has_old_holdouts and manifest.pipeline == "split":
        pieces.append('--from-partition "$PARTITION"')
        variables["PARTITION"] = _PARTITION
        changed = {name: value for name, value in changed.items() if name not in _IN_PARTITION}
    for name, value in changed.items():
        flag = f"--{name.replace('_', '-')}"
        if name not in declared:
            inexact.append(name)
        elif files := recorded_files(declared[name], value):
            pieces.append(f'{flag} "${name.upper()}"')
            variables[name.upper()] = ", then a comma and ".join(map(_file_text, files))
        elif isinstance(value, bool):
            pieces.append(flag if value else f"--no-{flag.removeprefix('--')}")
        else:
            pieces += [_with(flag, word) for word in _words(value)]
            inexact += [name] * (not _reads_back(declared[name], value))
    return Rebuild(pieces, variables, inexact, has_old_holdouts and manifest.pipeline == "sweep")


def _file_text(file: dict[str, Any]) -> str:
    named = f" named {file['name']}" if "name" in file else ""
    return f"the file{named} whose XXH3-128 is {file.get('xxh3_128')}"


def _may_have_old_holdouts(manifest: Manifest) -> bool:
    """Whether it has holdouts and may be the first release's, which drew them by position.

    Every later default is recorded, so a manifest with none of the later keys is either that
    release's or was built with flags that undo them all. Its partition.json is right for both.
    """
    later_keys = _params(manifest).with_released({})
    holds_out = any(manifest.parameters.get(name) for name in ("val", "test", "client_test"))
    return holds_out and later_keys.keys().isdisjoint(manifest.parameters)


def _params(manifest: Manifest) -> type[Params]:
    return pipeline_named(manifest.pipeline).params if manifest.pipeline in PIPELINES else Params


def _parameters(manifest: Manifest) -> dict[str, Any]:
    """The recorded parameters, and those that a missing key implies."""
    return _params(manifest).with_released(manifest.parameters)


def _declared(manifest: Manifest) -> dict[str, Option]:
    return {each.name: each for each in options_of(_params(manifest))}


def _changed(manifest: Manifest) -> dict[str, Any]:
    """The values that differ from their defaults, which another such as `size` may move."""
    declared, values = _declared(manifest), _parameters(manifest)
    given = {
        name: value
        for name, value in values.items()
        if name in declared and value != _plain(declared[name].default)
    }

    def is_default(name: str) -> bool:
        others = {key: value for key, value in given.items() if key != name}
        default = _params(manifest).complete(others).get(name, declared[name].default)
        # A sweep records a list of one value as that value.
        return _plain(default) in (values[name], [values[name]])

    return {n: v for n, v in values.items() if n not in declared or not is_default(n)}


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _words(value: Any) -> list[str]:
    """What follows the flag, once for each time that it is given."""
    if isinstance(value, dict):
        return [f"{key}={member}" for key, member in value.items()]
    return [list_text(value) if isinstance(value, list) else str(value)]


def _with(flag: str, word: str) -> str:
    return f"{flag}{'=' if word.startswith('-') else ' '}{shlex.quote(word)}"


def _reads_back(option: Option, value: Any) -> bool:
    words = _words(value)
    try:
        typed = coerce(option.name, words if isinstance(value, dict) else words[0], option.type)
    except UsageError:
        return False
    return _plain(typed) in (value, [value])


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    if isinstance(value, str):
        return value
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
