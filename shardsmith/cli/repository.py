"""How a data repository enters the library: from a stage script, or from its Makefile."""

import argparse
import importlib
import sys
from collections.abc import Callable
from typing import NoReturn

from shardsmith.cli.console import run_as_process
from shardsmith.core.errors import UsageError
from shardsmith.pipelines.registry import PIPELINES
from shardsmith.repository.files import template_root
from shardsmith.repository.layout import VERSIONS
from shardsmith.repository.variants import Variant, read_sections, read_yaml

# The module of shardsmith.repository that has each function.
_TASKS = {
    **dict.fromkeys(("declare_inputs", "declare_again", "summary", "verify", "clean"), "tasks"),
    "pin": "tasks",
    "check": "check",
}


def run_stage(main: Callable[[Variant], None], pipeline: str | None = None) -> NoReturn:
    """Call ``main`` for the variant that the command line names, then exit."""
    parser = argparse.ArgumentParser(description=sys.modules[main.__module__].__doc__)
    if pipeline is None:
        parser.add_argument("pipeline", choices=PIPELINES, help="a section of params.yaml")
    parser.add_argument("variant", help="a name in that section of params.yaml")
    given = parser.parse_args()
    section = pipeline or given.pipeline
    run_script(lambda: main(Variant.load(read_sections(), section, given.variant)))


def run_script(main: Callable[[], int | None]) -> NoReturn:
    """Call ``main``, then exit. An expected fault becomes one message, without a traceback."""

    def checked() -> int | None:
        _require_same_versions()
        return main()

    sys.exit(run_as_process(checked))


def _require_same_versions() -> None:
    """Refuse other output versions, or dvc.lock would record one for the bytes of another."""
    installed, listed = read_yaml(template_root() / VERSIONS), read_yaml(VERSIONS)
    if not isinstance(listed, dict) or any(listed.get(key) != installed[key] for key in installed):
        raise UsageError(
            f"{VERSIONS}: lists other output versions than the installed shardsmith writes. "
            "Delete .venv to have the pinned one installed, or pin this one with "
            "`shardsmith init . --upgrade`."
        )


def main() -> NoReturn:
    parser = argparse.ArgumentParser(description="What the Makefile of a data repository runs.")
    parser.add_argument("task", choices=_TASKS)
    task = parser.parse_args().task
    run_script(getattr(importlib.import_module(f"shardsmith.repository.{_TASKS[task]}"), task))


if __name__ == "__main__":
    main()
