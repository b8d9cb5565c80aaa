"""Print docs/parameters.md from the declarations in the code. A test keeps the two equal."""

from collections.abc import Iterable

from shardsmith.cli.flags import by_topic, choices_of, default_of
from shardsmith.cli.main import COMMANDS
from shardsmith.core.params import REQUIRED, Option, offered_by, options_of
from shardsmith.core.runtime import BuildRuntime
from shardsmith.pipelines.registry import PIPELINES, pipeline_named

_INTRODUCTION = """\
# Parameters

<!-- Made by `make docs` from the declarations in the code. -->

A parameter has one name everywhere: `min_images: 61` in `params.yaml`, `--min-images 61` on the
command line, and `min_images=61` in Python. The names in brackets are those of the original
scripts, and work too. A command takes `source` and the output folder as its two arguments. A switch
is `true` or `false` in `params.yaml`, and `--no-NAME` turns off one that is on by default. A list
is `[a, b]` there or `a,b` anywhere, with `"a,b",c` for a member that has a comma.

Commands exit with 0 when done, 1 on bad data or failed validation, 2 on wrong usage or parameters,
and 130 when interrupted. Progress and warnings go to standard error, and the summary to standard
output.

## How a command runs

These change no output, so `params.yaml` does not take them.
"""
_ENVIRONMENT = """
| variable | meaning |
| --- | --- |
| `SHARDSMITH_WORKERS` | `workers`, also under DVC |
| `SHARDSMITH_SCHEDULER` | `scheduler`, also under DVC |
| `SHARDSMITH_CACHE` | the folder of the [private cache](faults.md) |
"""


def page() -> str:
    """`split` comes first, by topic. The others name what they share with it, and list the rest."""
    sections = [_INTRODUCTION, _table(options_of(BuildRuntime)) + _ENVIRONMENT, _heading("split")]
    split = pipeline_named("split").params
    for topic, options in by_topic(split).items():
        sections += [f"### {topic.capitalize()}\n", _table(options)]
    rows_of_split = set(map(_row, options_of(split)))
    for name in (name for name in PIPELINES if name != "split"):
        taken = offered_by(pipeline_named(name).params)
        sections += [_heading(name), _table(o for o in taken if _row(o) not in rows_of_split)]
        shared = ", ".join(f"`{each.name}`" for each in taken if _row(each) in rows_of_split)
        sections.append(f"And as in [split](#split): {shared}.\n")
    return "\n".join(sections)


def _heading(name: str) -> str:
    summary = COMMANDS[name][1]
    return f"## {name}\n\n{summary[0].upper()}{summary[1:]}.\n"


def _table(options: Iterable[Option]) -> str:
    rows = map(_row, sorted(options, key=lambda option: option.name != "source"))
    return "| parameter | default | values | meaning |\n| --- | --- | --- | --- |\n" + "".join(rows)


def _row(option: Option) -> str:
    aliases = "".join(f" (`{alias}`)" for alias in option.aliases)
    default = "required" if option.default is REQUIRED else default_of(option) or ""
    values = ", ".join(choices_of(option)) or (option.check.expected if option.check else "")
    values = values or ("switch" if option.type is bool else "")
    return f"| `{option.name}`{aliases} | {default} | {values} | {option.help} |\n"


if __name__ == "__main__":
    print(page(), end="")
