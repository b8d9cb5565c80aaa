"""Flags and their --help, from the declarations of a `Params` class."""

import argparse
from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

from shardsmith.core.coerce import list_text, without_none
from shardsmith.core.params import REQUIRED, Option, P, Params, offered_by, options_of

_METAVARS = {int: "N", float: "X"}

_COMMON, _OTHER = "most used", "what to build"
# The headings of a pipeline's --help, in order, and the classes whose flags go under each. Classes
# go by name, since importing them all would slow every command.
_TOPICS = {
    _COMMON: (),
    "who gets what": ("PartitionParams",),
    "holdouts": ("HoldoutParams",),
    "protocols of papers": ("ProtocolParams", "DealParams"),
    "the output": ("OutputParams",),
    "what to take": ("SelectionParams", "SubsetParams", "ClassParams", "DivisionParams"),
    "duplicates": ("DuplicateParams",),
    _OTHER: (),
    "reading the source": (
        "BuildParams",
        "ListParams",
        "IndexParams",
        "AnySourceParams",
        "DownloadParams",
        "ReadParams",
        "TreeParams",
    ),
}


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def choices_of(option: Option) -> tuple[str, ...]:
    kind = without_none(option.type)
    return tuple(map(str, get_args(kind))) if get_origin(kind) is Literal else ()


def default_of(option: Option) -> str | None:
    """An option's default as a person would type it; None where there is nothing to say."""
    if any(option.default is each for each in (None, False, REQUIRED)):
        return None
    if option.default is True:
        return "on"
    values = option.default if isinstance(option.default, tuple) else (option.default,)
    return list_text(f"{value:g}" if isinstance(value, float) else value for value in values)


def add_examples(parser: argparse.ArgumentParser, *examples: str) -> None:
    """Open --help with these uses. Each is what follows the command's name."""
    lines = "".join(f"\n  {parser.prog} {example}" for example in examples)
    parser.description = f"{parser.description}\n\nexamples:{lines}"


def by_topic(params: type[Params]) -> dict[str, list[Option]]:
    """Every option of ``params``, under the headings that have any."""
    heading_of = {name: heading for heading, names in _TOPICS.items() for name in names}
    bases = [base for base in params.__mro__ if base.__name__ in heading_of]
    # Of the classes that have a flag, the one furthest up decides.
    headings = {each.name: heading_of[base.__name__] for base in bases for each in options_of(base)}
    topics: dict[str, list[Option]] = {heading: [] for heading in _TOPICS}
    for each in offered_by(params):
        topics[_COMMON if each.common else headings.get(each.name, _OTHER)].append(each)
    return {heading: options for heading, options in topics.items() if options}


def take(params: type[P], arguments: dict[str, Any]) -> P:
    """Remove the values of ``params`` from parsed ``arguments``, and return them checked."""
    return params.parse({each.name: arguments.pop(each.name, None) for each in options_of(params)})


def add_flags(parser: argparse.ArgumentParser, title: str, options: Iterable[Option]) -> None:
    """Values stay text: `Params.parse` reads and checks them, as it does for params.yaml."""
    group = parser.add_argument_group(title)
    for option in options:
        kind = without_none(option.type)
        how: dict[str, Any] = {"dest": option.name, "default": argparse.SUPPRESS}
        if kind is bool:
            # A switch that is on by default, or may be, also needs its --no- form.
            how["action"] = (
                "store_true" if option.default is False else argparse.BooleanOptionalAction
            )
        elif kind == tuple[bool, ...]:  # given alone, it is the switch
            how |= {"nargs": "?", "const": "true", "metavar": "false,true"}
        else:
            how["action"] = "append" if get_origin(kind) is dict else "store"
            how["metavar"] = _metavar(option)
        group.add_argument(flag_of(option.name), help=_help(option).replace("%", "%%"), **how)
        if others := spellings(option.name, *option.aliases)[1:]:
            group.add_argument(*others, help=argparse.SUPPRESS, **how)


def spellings(*names: str) -> list[str]:
    """Each name as a flag, with hyphens and with underscores."""
    return list(dict.fromkeys(flag for name in names for flag in (flag_of(name), f"--{name}")))


def _metavar(option: Option) -> str:
    choices = choices_of(option)
    if choices and len("".join(choices)) < 24:
        return "|".join(choices)
    return option.metavar or _METAVARS.get(without_none(option.type), option.name.upper())


def _help(option: Option) -> str:
    choices, default = choices_of(option), default_of(option)
    listed = f"; one of {', '.join(choices)}" if choices and "|" not in _metavar(option) else ""
    text, _, in_words = option.help.partition(" (default: ")
    default = in_words.removesuffix(")") or default
    notes = [f"default: {default}"] * bool(default) + [f"also --{name}" for name in option.aliases]
    return f"{text}{listed}" + (f" ({'; '.join(notes)})" if notes else "")
