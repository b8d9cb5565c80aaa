"""inputs/dvc.yaml, the generated pipeline file that declares each variant's inputs to DVC.

`foreach` cannot give each variant deps of its own, so this file has a scan stage for each. Its
paths are literal: with templates, DVC could not parse it once a variant had been removed.
"""

import contextlib
import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from shardsmith.core.errors import ShardsmithError, UsageError
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import without_warnings
from shardsmith.core.saving import save_file
from shardsmith.pipelines.registry import PIPELINES
from shardsmith.repository import layout, scan
from shardsmith.repository.inputs import Inputs, Repository, inputs_of, named_paths, needs_source
from shardsmith.repository.layout import INPUTS
from shardsmith.repository.side_files import OpenedSource, open_source
from shardsmith.repository.variants import Variant, read_yaml

_HEADER = "# Written by `make shards` from params.yaml. Commit it, and do not edit it.\n"
_PYTHON = 'env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python'  # as in dvc.yaml
_ALWAYS = "Runs every time, since "
_SCRIPT = "stages/scan.py"
_FIX = f"Run `make shards`, which brings {INPUTS} up to date."


def declare(variants: list[Variant], pool: Pool) -> bool:
    """Bring the file up to date, and say whether it changed."""
    old = INPUTS.read_text(encoding="utf-8") if INPUTS.exists() else None
    if old is not None and not old.startswith(_HEADER):
        raise UsageError(
            f"{INPUTS}: is not the file that `make shards` writes. Move its stages elsewhere."
        )
    repository, before = Repository(), declared_inputs()
    inputs = {str(each): _find(each, before.get(str(each)), repository, pool) for each in variants}
    stages = {"declared": _first_stage()}
    deps = (Path(dep) for each in inputs.values() for dep in each.deps)
    if any(dep.is_relative_to(layout.SAMPLE) for dep in deps):
        stages["sample"] = _sample_stage()
    for each in variants:
        stages[f"scan_{each.pipeline.name}_{each.name}"] = _scan_stage(each, inputs[str(each)])
    if (new := _HEADER + _yaml_text({"stages": stages})) == old:
        return False
    save_file(INPUTS, new)
    return True


def declared_inputs() -> dict[str, Inputs]:
    """What the file says of each variant. One that is missing or mangled says nothing."""
    try:
        stages = read_yaml(INPUTS)["stages"].values()
        return {each["meta"]["variant"]: _inputs_in(each) for each in stages if "meta" in each}
    except (AttributeError, KeyError, TypeError, UsageError):
        return {}


def require_declared_paths(variants: list[Variant]) -> None:
    """Stop if params.yaml has a variant or a path that the file does not know. Reads no data."""
    repository, declared = Repository(), declared_inputs()
    for variant in variants:
        inputs = declared.get(str(variant))
        if inputs is None or inputs.named != named_paths(variant, repository):
            what = "is new" if inputs is None else "names other paths than DVC knows of"
            raise UsageError(f"{layout.PARAMS}, {variant}: {what}. {_FIX}")


def require_declared_files(variant: Variant, opened: OpenedSource) -> None:
    """Stop if DVC would miss a change to any file behind the opened source."""
    repository = Repository()
    declared = declared_inputs().get(str(variant), Inputs([]))
    needed = inputs_of(variant, opened if needs_source(variant, repository) else None, repository)
    if missing := [dep for dep in needed.deps if not declared.covers(dep)]:
        raise UsageError(f"{variant}: reads {missing[0]}, which is no dep of its scan. {_FIX}")
    if needed.unwatched and not declared.unwatched:
        raise UsageError(f"{variant}: needs a scan that always runs: {needed.unwatched}. {_FIX}")


def _find(variant: Variant, before: Inputs | None, repository: Repository, pool: Pool) -> Inputs:
    """A variant's inputs. Without the data, as in a fresh clone, those declared before stand."""
    opened, wanted = None, needs_source(variant, repository)
    if wanted:
        # The source may be a stage's output that is yet to be made. The scan reports any fault.
        with without_warnings(), contextlib.suppress(ShardsmithError):
            opened = open_source(variant, pool)
    if wanted and not opened and before and before.named == named_paths(variant, repository):
        return before
    return inputs_of(variant, opened, repository)


def _first_stage() -> dict[str, Any]:
    return {
        "desc": "Stop unless this file knows every variant and path of params.yaml",
        "wdir": "..",
        "cmd": f"{_PYTHON} -m stages.declared",
        "params": list(PIPELINES),
        "outs": [_never_restored(layout.DECLARED)],
    }


def _sample_stage() -> dict[str, Any]:
    return {
        "desc": "Generate small sources in the real formats",
        "wdir": "..",
        "cmd": f"{_PYTHON} -m stages.sample",
        "deps": ["stages/sample.py", "requirements/pillow.txt"],
        "params": [{str(layout.VERSIONS): ["sample"]}],
        "outs": [{str(layout.SAMPLE): {"persist": True}}],
    }


def _scan_stage(variant: Variant, inputs: Inputs) -> dict[str, Any]:
    pipeline, always = variant.pipeline.name, inputs.unwatched is not None
    # Gaining this dep is also what reruns a scan at the moment that it stops always running.
    script = [] if always else [_SCRIPT]
    names = (scan.FINGERPRINT, scan.SELECTION, scan.PARAMETERS)
    return {
        "desc": _escaped(f"{_ALWAYS}{inputs.unwatched}") if always else "Fingerprint the inputs",
        "meta": {"variant": str(variant), "named": list(map(_escaped, inputs.named))},
        "wdir": "..",
        "cmd": f"{_PYTHON} -m stages.scan {pipeline} {variant.name}",
        **({"always_changed": True} if always else {}),
        "deps": [str(layout.DECLARED), *script, *map(_escaped, inputs.deps)],
        "params": [str(variant), {str(layout.VERSIONS): [pipeline, "work"]}],
        "outs": [_never_restored(variant.work / name) for name in names],
    }


def _never_restored(out: Path) -> dict[str, Any]:
    """A stage that checks must really run, and DVC's run cache passes over persistent outs."""
    return {str(out): {"persist": True}}


def _inputs_in(stage: dict[str, Any]) -> Inputs:
    deps = [dep for dep in stage["deps"] if dep not in (str(layout.DECLARED), _SCRIPT)]
    return Inputs(
        list(map(_unescaped, stage["meta"]["named"])),
        list(map(_unescaped, deps)),
        _unescaped(stage["desc"]).removeprefix(_ALWAYS) if stage.get("always_changed") else None,
    )


def _escaped(text: str) -> str:
    """DVC would take ${ for the start of a template."""
    return text.replace("${", r"\${")


def _unescaped(text: str) -> str:
    return text.replace(r"\${", "${")


def _yaml_text(content: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096  # a folded command is hard to read
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(content, text)
    return text.getvalue()
