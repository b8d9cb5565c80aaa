"""The variants of params.yaml: reading them, and where each keeps its files."""

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from shardsmith.core.errors import DataError, UsageError, did_you_mean
from shardsmith.core.params import options_of
from shardsmith.core.runtime import BuildRuntime
from shardsmith.engine.job import Pipeline
from shardsmith.pipelines.registry import PIPELINES, pipeline_named
from shardsmith.repository import layout
from shardsmith.repository.layout import PARAMS
from shardsmith.storage.text import read_text

# The parameters of each variant of each pipeline, as they were typed.
Sections = dict[str, dict[str, dict[str, Any]]]

# A name becomes part of a stage's name, a parameter's address, a command and a path.
_VARIANT = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


@dataclass(frozen=True)
class Variant:
    """One entry of params.yaml. ``params`` is an instance of ``pipeline.params``.

    ``expect`` has its rules. They change no byte, so no stage before validation sees them.
    """

    pipeline: Pipeline[Any, Any]
    name: str
    params: Any
    expect: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, sections: Sections, section: str, name: str) -> "Variant":
        where = f"{PARAMS}, {section}.{name}"
        if name not in sections[section]:
            raise UsageError(f"{where}: is not there.{did_you_mean(name, sections[section])}")
        values, pipeline = dict(sections[section][name]), pipeline_named(section)
        expect = values.pop("expect", None)
        if running := [each.name for each in options_of(BuildRuntime) if each.name in values]:
            raise UsageError(
                f"{where}: {running[0]} changes no output, so it has no place here. "
                "Set SHARDSMITH_WORKERS or SHARDSMITH_SCHEDULER in the environment."
            )
        outs = [layout.SHARDS / each / other for each in sections for other in sections[each]]
        outs.remove(layout.SHARDS / section / name)
        try:
            params = pipeline.params.parse(values, also_known=["expect"])
            rules = {} if expect is None else _rules(expect, params.earlier)
            for path in params.paths():
                _require_not_ours(path, outs)
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from None
        return cls(pipeline, name, params, rules)

    def __str__(self) -> str:
        return f"{self.pipeline.name}.{self.name}"

    def below(self, folder: Path) -> Path:
        return folder / self.pipeline.name / self.name

    @property
    def work(self) -> Path:
        """The folder of the small files that pass from stage to stage."""
        return self.below(layout.WORK)

    @property
    def out(self) -> Path:
        return self.below(layout.SHARDS)

    @property
    def datasets(self) -> list[Path]:
        """`out` itself or, for face and cifar, folders in it. That of the clients comes last."""
        return [self.out / folder for folder in self.pipeline.folders(self.params)]


def all_variants() -> list[Variant]:
    sections = read_sections()
    return [Variant.load(sections, each, name) for each in sections for name in sections[each]]


def variant_folders(parent: Path) -> list[Path]:
    """Every ``parent/PIPELINE/VARIANT`` on disk, whether or not params.yaml still has it."""
    found = (each for name in PIPELINES for each in parent.glob(f"{name}/[!.]*"))
    return sorted(filter(Path.is_dir, found))


def read_sections() -> Sections:
    """The pipelines' sections of params.yaml. Any others are the user's own."""
    content = read_yaml(PARAMS)
    if not isinstance(content, dict):
        raise UsageError(f"{PARAMS}: needs a section for each of {', '.join(PIPELINES)}.")
    for key, value in content.items():
        hint = "" if key in PIPELINES else did_you_mean(str(key).lower(), PIPELINES)
        if hint and _looks_like_variants(value):
            raise UsageError(
                f"{PARAMS}: there is no pipeline {key}.{hint} If the section is your own, "
                "give it a name that is less like a pipeline's."
            )
    if missing := [name for name in PIPELINES if not isinstance(content.get(name), dict)]:
        off = ", ".join(f"`{name}: {{}}`" for name in missing)
        raise UsageError(
            f"{PARAMS}: needs a section for each pipeline, which maps variants' names to their "
            f"parameters. To turn off what is missing, write {off}."
        )
    for pipeline in PIPELINES:
        _check_variants(pipeline, content[pipeline])
    return {pipeline: content[pipeline] for pipeline in PIPELINES}


def read_yaml(path: Path) -> Any:
    """Read a file with the parser that DVC uses (YAML 1.2), so that both see the same values."""
    try:
        text = read_text(path)
        if path.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise DataError(f"{path}: is UTF-16, which DVC cannot read. Save it as UTF-8.")
        return YAML(typ="safe").load(text)
    except DataError as error:
        raise UsageError(str(error)) from None
    except (YAMLError, RecursionError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f", line {mark.line + 1}" if mark else ""
        raise UsageError(
            f"{path}{place}: is not YAML ({problem}). Indent with spaces, and put single quotes "
            "around a value that holds a colon, # or a backslash, or begins with a symbol."
        ) from None


def _rules(expect: Any, pins: Path | None) -> dict[str, Any]:
    from shardsmith.checks.expectations import Expectations  # most stages need no checks

    # Not a file, as on the command line: DVC would not see it change.
    parsed = Expectations.of(expect if isinstance(expect, Mapping) else [expect])
    parsed.require_baseline(pins, "Name a pin file as extend, and run `make pin`.")
    return parsed.rules


def _looks_like_variants(section: Any) -> bool:
    """`splits: {train: 0.8}` is someone's own section, but `splits: {a: {source: x}}` a slip."""
    if not isinstance(section, Mapping):
        return section is None
    if not section or "source" in section:
        return True
    sources = {"source", "data_dir", "download", "clients"}
    return any(isinstance(each, Mapping) and sources & set(each) for each in section.values())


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


def _require_not_ours(path: Path, other_outs: list[Path]) -> None:
    """Refuse a path in the build's own folders, unless it is another variant's output."""
    real = Path(os.path.realpath(path))
    if any(real.is_relative_to(out.resolve()) for out in other_outs):
        return
    for owned in (layout.WORK, layout.SHARDS, layout.SCRATCH):
        if real.is_relative_to(owned.resolve()) or owned.resolve().is_relative_to(real):
            raise UsageError(
                f"{path}: overlaps {owned}, which the build owns, and is no other variant's "
                f"output. Keep sources elsewhere, such as {layout.DATA / 'raw'}."
            )
