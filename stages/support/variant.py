"""One variant of params.yaml: its parameters, its folders, and running a stage for it."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from shardsmith.cli.console import exit_status_of
from shardsmith.core.errors import UsageError, did_you_mean
from shardsmith.core.params import options_of
from shardsmith.core.runtime import BuildRuntime
from shardsmith.engine.job import Pipeline
from shardsmith.pipelines.registry import PIPELINES, pipeline_named
from stages.support import layout
from stages.support.params_file import Sections, read_sections


@dataclass(frozen=True)
class Variant:
    """``params`` is an instance of ``pipeline.params``."""

    pipeline: Pipeline[Any, Any]
    name: str
    params: Any

    @classmethod
    def load(cls, sections: Sections, section: str, name: str) -> "Variant":
        where = f"{layout.PARAMS}, {section}.{name}"
        if name not in sections[section]:
            raise UsageError(f"{where}: is not there.{did_you_mean(name, sections[section])}")
        values, pipeline = sections[section][name], pipeline_named(section)
        if running := [each.name for each in options_of(BuildRuntime) if each.name in values]:
            raise UsageError(
                f"{where}: {running[0]} changes no output, so it has no place here. "
                "Set SHARDSMITH_WORKERS or SHARDSMITH_SCHEDULER in the environment."
            )
        try:
            params = pipeline.params.parse(values)
            layout.require_outside_outputs(params.paths())
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from None
        return cls(pipeline, name, params)

    def __str__(self) -> str:
        return f"{self.pipeline.name}.{self.name}"

    def below(self, folder: Path) -> Path:
        return folder / self.pipeline.name / self.name

    @property
    def work(self) -> Path:
        return self.below(layout.WORK)

    @property
    def out(self) -> Path:
        return self.below(layout.SHARDS)

    @property
    def datasets(self) -> list[Path]:
        return [self.out / folder for folder in self.pipeline.folders(self.params)]


def all_variants() -> list[Variant]:
    sections = read_sections()
    return [Variant.load(sections, each, name) for each in sections for name in sections[each]]


def built_folders(parent: Path) -> list[Path]:
    """Every ``parent/PIPELINE/VARIANT`` on disk, whether or not params.yaml still has it."""
    return sorted(each for name in PIPELINES for each in parent.glob(f"{name}/*") if each.is_dir())


def run_stage(main: Callable[[Variant], None], section: str | None = None) -> NoReturn:
    """Call ``main`` for the variant that the command line names, then exit."""
    parser = argparse.ArgumentParser(description=sys.modules[main.__module__].__doc__)
    if section is None:
        parser.add_argument("pipeline", help="a section of params.yaml")
    parser.add_argument("variant", help="a name in that section of params.yaml")
    given = parser.parse_args()
    chosen = section or given.pipeline
    sys.exit(exit_status_of(lambda: main(Variant.load(read_sections(), chosen, given.variant))))
