"""params.yaml, read with the parser that DVC uses (YAML 1.2), so that both see the same values."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from shardsmith.core.errors import DataError, UsageError, did_you_mean
from shardsmith.core.impostors import read_head
from shardsmith.core.text import encoding_of, read_text
from shardsmith.pipelines.registry import PIPELINES
from stages.support.layout import PARAMS

Sections = dict[str, dict[str, dict[str, Any]]]

# A name becomes part of a stage's name, a parameter's address, a command and a path.
_VARIANT = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


def read_sections() -> Sections:
    """The parameters of each variant of each pipeline, as they were typed."""
    content = _load()
    for key in content:
        if key not in PIPELINES:
            hint = did_you_mean(str(key), PIPELINES) or f" They are {', '.join(PIPELINES)}."
            raise UsageError(f"{PARAMS}: there is no pipeline {key}.{hint}")
    if missing := [name for name in PIPELINES if not isinstance(content.get(name), dict)]:
        off = ", ".join(f"`{name}: {{}}`" for name in missing)
        raise UsageError(
            f"{PARAMS}: needs a section for each pipeline, which maps variants' names to their "
            f"parameters. To turn off what is missing, write {off}."
        )
    for pipeline in PIPELINES:
        _check_variants(pipeline, content[pipeline])
    return {pipeline: content[pipeline] for pipeline in PIPELINES}


def _load() -> dict[Any, Any]:
    try:
        if encoding_of(read_head(PARAMS)) == "utf-16":
            raise DataError(f"{PARAMS}: is UTF-16, which DVC cannot read. Save it as UTF-8.")
        content = YAML(typ="safe", pure=True).load(read_text(PARAMS))
    except DataError as error:
        raise UsageError(str(error)) from None
    except (YAMLError, RecursionError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f", line {mark.line + 1}" if mark else ""
        raise UsageError(
            f"{PARAMS}{place}: is not YAML ({problem}). Indent with spaces, and put single quotes "
            "around a value that holds a colon, # or a backslash, or begins with a symbol."
        ) from None
    if not isinstance(content, dict):
        raise UsageError(f"{PARAMS}: needs a section for each of {', '.join(PIPELINES)}.")
    return content


def _check_variants(pipeline: str, variants: dict[Any, Any]) -> None:
    for name, values in variants.items():
        if not (isinstance(name, str) and _VARIANT.fullmatch(name)):
            raise UsageError(
                f"{PARAMS}: {pipeline} has a variant named {name}, which DVC cannot address. "
                "Begin with a letter, and use only letters, digits, _ and -, as in alpha_0_5."
            )
        if not isinstance(values, dict):
            raise UsageError(
                f"{PARAMS}: {pipeline}.{name} must be a variant, with source and its other "
                "parameters indented below its name."
            )
    if len({name.lower() for name in variants}) < len(variants):
        raise UsageError(f"{PARAMS}: {pipeline} has variants that differ only in case. Rename one.")
