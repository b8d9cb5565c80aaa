"""Print docs/parameters.md from the declarations in the code. A test keeps the two equal."""

from collections.abc import Iterable, Iterator

from shardsmith.cli.flags import choices_of, default_of
from shardsmith.cli.main import COMMANDS
from shardsmith.core.params import REQUIRED, Option, options_of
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
    sections = [_INTRODUCTION, *_table(options_of(BuildRuntime)), _ENVIRONMENT]
    shown: dict[tuple[str, str], str] = {}
    for name in PIPELINES:
        options = options_of(pipeline_named(name).params)
        shared = [each for each in options if shown.get((each.name, each.help)) == "split"]
        summary = COMMANDS[name][1]
        sections.append(f"## {name}\n\n{summary[0].upper()}{summary[1:]}.\n")
        sections += [*_table(each for each in options if each not in shared), ""]
        if shared:
            names = ", ".join(f"`{each.name}`" for each in shared)
            sections.append(f"And as in [split](#split): {names}.\n")
        shown |= {(each.name, each.help): name for each in options}
    return "\n".join(sections)


def _table(options: Iterable[Option]) -> Iterator[str]:
    yield "| parameter | default | values | meaning |\n| --- | --- | --- | --- |"
    for each in sorted(options, key=lambda option: option.name != "source"):
        aliases = "".join(f" (`{alias}`)" for alias in each.aliases)
        default = "required" if each.default is REQUIRED else default_of(each) or ""
        values = ", ".join(choices_of(each)) or (each.check.expected if each.check else "")
        values = values or ("switch" if each.type is bool else "")
        yield f"| `{each.name}`{aliases} | {default} | {values} | {each.help} |"


if __name__ == "__main__":
    print(page(), end="")
