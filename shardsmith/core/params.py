"""Parameters, declared once for params.yaml, the command line and the Python API alike."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar, get_type_hints

from shardsmith.core.coerce import coerce
from shardsmith.core.errors import DataError, UsageError, did_you_mean
from shardsmith.core.hashing import file_digest
from shardsmith.core.limits import MAX_TEXT_BYTES

P = TypeVar("P", bound="Params")

# How a parameter is recorded in a manifest. value: as it is. file: by the digest of the file that
# it names, if it names one. local: not at all, since it says only where the data is or how to run.
Recorded = Literal["value", "file", "local"]

REQUIRED: Any = dataclasses.MISSING
# In place of a `released` value: every manifest has this key.
_IN_EVERY_MANIFEST: Any = object()


@dataclass(frozen=True)
class Check:
    """A condition on one value (or on each member of a list), and the words for it."""

    holds: Callable[[Any], bool]
    expected: str


def at_least(low: float) -> Check:
    return Check(lambda value: value >= low, f"at least {low:,}")


def between(low: float, high: float) -> Check:
    return Check(lambda value: low <= value <= high, f"from {low:,} to {high:,}")


SHARE = Check(lambda value: 0 <= value < 1, "a share from 0 to below 1, such as 0.05")
SEED = between(0, 2**32 - 1)


def require_training_share(val: float, test: float) -> None:
    if val + test >= 1:
        raise UsageError(f"val {val} and test {test} leave nothing to train on. Lower one.")


@dataclass(frozen=True)
class Option:
    """All that is declared about one parameter."""

    help: str
    check: Check | None
    aliases: tuple[str, ...]
    recorded: Recorded
    metavar: str | None
    released: Any
    common: bool
    name: str = ""
    type: Any = None
    default: Any = None


def option(
    default: Any,
    help: str,  # noqa: A002 - the word that argparse uses
    check: Check | None = None,
    *,
    aliases: tuple[str, ...] = (),
    recorded: Recorded = "value",
    metavar: str | None = None,
    released: Any = _IN_EVERY_MANIFEST,
    common: bool = False,
) -> Any:
    """Declare a field of a `Params` class.

    ``aliases`` are the original scripts' spellings of it. ``common`` puts it at the top of
    `--help`, for the few that most people need.

    A parameter that older manifests lack must give ``released``: the value that does what
    shardsmith did without it. Only other values are recorded, so a new parameter that is left
    alone changes no manifest, and a new default does.
    """
    declared = Option(help, check, aliases, recorded, metavar, released, common)
    return dataclasses.field(default=default, metadata={"option": declared})


@dataclass(frozen=True, kw_only=True)
class Params:
    """Base of every parameter set. Make one with `parse`; an instance is always valid."""

    # Inherited parameters that this class refuses, and that --help and the reference leave out.
    withheld: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for declared in options_of(type(self)):
            if (given := getattr(self, declared.name)) is not declared.default:
                value = coerce(declared.name, given, declared.type)
                _check(declared, value)
                object.__setattr__(self, declared.name, value)
        self.check_together()

    def check_together(self) -> None:
        """Raise `UsageError` for values that are each valid but do not fit together."""

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Add the defaults that depend on what else was given."""
        return given

    @classmethod
    def parse(cls: type[P], values: Mapping[str, Any], also_known: Iterable[str] = ()) -> P:
        """Read what a person typed. None stands for the default.

        ``also_known`` are names that the caller has taken out, to be suggested for a typo too.
        """
        declared = options_of(cls)
        spellings = {word: each for each in declared for word in (each.name, *each.aliases)}
        given: dict[str, Any] = {}
        for key, value in values.items():
            each = spellings.get(str(key).replace("-", "_"))
            if each is None:
                names = [*(each.name for each in offered_by(cls)), *sorted(also_known)]
                hint = did_you_mean(str(key), names) or f" The parameters are {', '.join(names)}."
                raise UsageError(f"there is no parameter {key}.{hint}")
            if each.name in given:
                raise UsageError(f"{each.name} is given twice, once as {key}. Keep one.")
            if value is not None:
                given[each.name] = value
        return cls._of(given)

    @classmethod
    def with_released(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """A manifest's ``parameters``, and the `released` value of each key that it lacks."""
        implied = {
            each.name: _as_json(each.released)
            for each in options_of(cls)
            if each.released is not _IN_EVERY_MANIFEST
        }
        return dict(sorted({**implied, **parameters}.items()))

    @classmethod
    def from_manifest(
        cls: type[P], parameters: Mapping[str, Any], only: Iterable[str] | None = None, **given: Any
    ) -> P:
        """The values that a dataset was built with, from its manifest's ``parameters``.

        A manifest holds no paths, so ``given`` supplies the source and any files. With ``only``,
        just those keys are read, and the rest keep their defaults.
        """
        recorded = cls.with_released(parameters)
        wanted = set(recorded if only is None else only) & set(recorded)
        values = {
            each.name: recorded[each.name]
            for each in options_of(cls)
            if each.name in wanted and not recorded_files(each, recorded[each.name])
        }
        values |= {name: value for name, value in given.items() if value is not None}
        return cls._of(values)

    @classmethod
    def _of(cls: type[P], values: dict[str, Any]) -> P:
        given = {}
        for each in options_of(cls):
            if each.name in values:
                given[each.name] = coerce(each.name, values[each.name], each.type)
            elif each.default is REQUIRED:
                raise UsageError(f"{each.name} is missing. Give {each.help}.")
        return cls(**cls.complete(given))

    def part(self, params: type[P], **changes: Any) -> P:
        """An instance of the class ``params``, with its fields from this one or ``changes``."""
        values = {each.name: getattr(self, each.name) for each in options_of(params)}
        return params(**{**values, **changes})

    def recorded(self) -> dict[str, Any]:
        """The values that decide the output's bytes, as JSON types and free of paths."""
        return {
            each.name: _record(each, getattr(self, each.name), self.digest_of)
            for each in sorted(options_of(type(self)), key=lambda each: each.name)
            if each.recorded != "local" and getattr(self, each.name) != each.released
        }

    def digest_of(self, path: Path) -> str:
        """What is recorded of a file that one of these parameters names."""
        return file_digest(path)

    def paths(self) -> list[Path]:
        """Every file and folder that these parameters name, whether or not it exists yet."""
        return [
            path
            for each in options_of(type(self))
            if each.recorded != "value"
            for path in _paths_in(each, getattr(self, each.name))
        ]


_OPTIONS: dict[type, tuple[Option, ...]] = {}


def options_of(params: type[Params]) -> tuple[Option, ...]:
    """The declarations of a `Params` class, in field order."""
    if params not in _OPTIONS:
        types = get_type_hints(params)
        _OPTIONS[params] = tuple(
            dataclasses.replace(
                f.metadata["option"], name=f.name, type=types[f.name], default=f.default
            )
            for f in dataclasses.fields(params)
        )
    return _OPTIONS[params]


def offered_by(params: type[Params]) -> list[Option]:
    """The declarations of the parameters that a person may give."""
    return [each for each in options_of(params) if each.name not in params.withheld]


def _check(declared: Option, value: Any) -> None:
    if declared.check is None or value is None:
        return
    for member in value if isinstance(value, tuple) else (value,):
        if not declared.check.holds(member):
            raise UsageError(f"{declared.name} is {member}, but must be {declared.check.expected}.")


def _paths_in(declared: Option, value: Any) -> list[Path]:
    return list(value) if _is_path_list(value) else [*filter(None, [_path_in(declared, value)])]


def _is_path_list(value: Any) -> bool:
    return isinstance(value, tuple) and any(isinstance(member, Path) for member in value)


def _path_in(declared: Option, value: Any) -> Path | None:
    if isinstance(value, Path):
        return value
    return named_file(value) if declared.recorded == "file" and value else None


def named_file(words: tuple[str, ...]) -> Path | None:
    """The file that a list-or-file parameter names, if it names one. It may not exist."""
    try:
        path = Path(",".join(words)).expanduser()
        is_spelled_so = "/" in words[0] or words[0].lower().endswith((".txt", ".csv"))
        return path if (len(words) == 1 and is_spelled_so) or path.is_file() else None
    except (IndexError, OSError, RuntimeError, ValueError):  # a long list is no file name
        return None


def _record(declared: Option, value: Any, digest_of: Callable[[Path], str]) -> Any:
    if _is_path_list(value):
        return [_record(declared, path, digest_of) for path in value]
    if path := _path_in(declared, value):
        if isinstance(value, tuple) and not path.is_file():
            raise DataError(
                f"{path}: {declared.name} names this file, but it does not exist. Check the path."
            )
        if isinstance(value, tuple) and path.stat().st_size > MAX_TEXT_BYTES:
            raise UsageError(f"{path}: is over {MAX_TEXT_BYTES >> 20} MiB. Is it the right file?")
        return {"xxh3_128": digest_of(path)}
    return _as_json(value)


def recorded_files(declared: Option, value: Any) -> list[dict[str, Any]]:
    """What a manifest's ``value`` of a parameter says of each file that it named, if any."""
    members = value if isinstance(value, list) else [value]
    return [each for each in members if declared.recorded == "file" and isinstance(each, dict)]


def _as_json(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
