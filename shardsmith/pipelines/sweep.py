"""A partition for each combination of a few parameters' values, from one index of the source."""

import contextlib
import dataclasses
import itertools
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import GenericAlias
from typing import TYPE_CHECKING, Any

import numpy as np

from shardsmith.core.coerce import StrPath, coerce, list_text, without_none
from shardsmith.core.errors import ShardsmithError, UsageError, located
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import option, options_of, recorded_files
from shardsmith.core.plan import Plan
from shardsmith.engine.build import build
from shardsmith.engine.job import Job, Pipeline, Sidecars
from shardsmith.engine.summary import Summary
from shardsmith.formats import npy
from shardsmith.formats.indices import IndicesOutput
from shardsmith.pipelines import split
from shardsmith.pipelines.dividing import divide, open_with_columns
from shardsmith.pipelines.outputs import OutputParams
from shardsmith.pipelines.split import SplitParams
from shardsmith.policy.partition_params import SCHEME_PARAMETERS, schemes_with
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import FILE_NAME, encode_pieces
from shardsmith.storage.files import is_file
from shardsmith.storage.text import read_table

__all__ = ["Summary", "sweep"]

TABLE = "sweep.csv"
LABELS = "labels.npy"  # of the source's samples, so that figures need no source
MAX_COMBINATIONS = 10_000

_COLUMNS = "name,alpha,seed,clients,skew,min_size,median_size,max_size,moved"
# With shards, the folder for what a sweep without them writes.
_PARTITIONS = "partitions"
_OF_SPLIT = {each.name: each for each in options_of(SplitParams)}
_OF_OUTPUT = [each.name for each in options_of(OutputParams)]
# What takes a list besides the scheme, in the order in which a combination's name has them.
_SWEPT = (
    *sorted(SCHEME_PARAMETERS, key=lambda name: name == "sizes"),
    *("min_size", "long_tail", "label_noise", "clients", "fold", "seed"),
)
# In every name, and lists in every manifest. The others are so only with several values.
_ALWAYS_LISTED = ("alpha", "clients", "seed")
_WORD_LENGTH = 24


def _as_list(name: str) -> tuple[str, Any, Any]:
    """Declare a parameter of `split` anew, to take several values: its name, type and field."""
    each = _OF_SPLIT[name]
    default = "dirichlet" if name == "partition" else each.default
    kind: Any = GenericAlias(tuple, (without_none(each.type), ...))
    declared = option(
        None if default is None else (default,),
        each.help,
        each.check,
        recorded=each.recorded,
        metavar="LIST",
        released=each.released,
        common=name in ("partition", *_ALWAYS_LISTED),
    )
    return name, kind | None if default is None else kind, declared


if TYPE_CHECKING:
    _Lists = SplitParams
else:  # sizes is a list already
    _Lists = dataclasses.make_dataclass(
        "_Lists",
        [_as_list(name) for name in ("partition", *_SWEPT) if name != "sizes"],
        bases=(SplitParams,),
        frozen=True,
        kw_only=True,
    )


@dataclass(frozen=True, kw_only=True)
class SweepParams(_Lists):
    """The parameters of `split`, with lists for some. Shards are written only given a format."""

    withheld = ("from_partition", "extend")

    format: str | None = option(
        None, "write each combination's shards too, in this format of split's", common=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], also_known: Iterable[str] = ()) -> Any:
        """A comma parts no name of a file or column that exists, and sizes may nest its lists."""
        given = dict(values)
        for name in ("matrix", "by"):
            if _is_one_name(name, given):
                given[name] = [given[name]]
        if isinstance(sizes := given.get("sizes"), list | tuple):
            given["sizes"] = [list_text(n) if isinstance(n, list | tuple) else n for n in sizes]
        return super().parse(given, also_known)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return super().complete(given) if given.get("format") else given

    def check_together(self) -> None:
        for name in self.changed(*self.withheld):
            raise UsageError(f"{name} leaves nothing to sweep over. Use split.")
        for name in ("partition", *_SWEPT):
            if not 0 < len(set(values := self._values(name))) == len(values):
                shown = list_text(getattr(self, name)) or "empty"
                raise UsageError(f"{name} is {shown}, but must list different values.")
        if self.format is None and (given := self.changed(*_OF_OUTPUT)):
            raise UsageError(f"{given[0]} is for shards, but format is missing. Give it.")
        count = sum(math.prod(map(len, self._lists(each).values())) for each in self.partition)
        if count > MAX_COMBINATIONS:
            raise UsageError(
                f"that makes {count:,} combinations, but the limit is {MAX_COMBINATIONS:,}."
            )
        if not all(each.has_clients for each in self.combinations().values()):
            raise UsageError("clients is missing. Give the numbers of clients to try.")

    def combinations(self) -> dict[str, SplitParams]:
        """Each combination's parameters, by a name like dirichlet_alpha0.5_clients10_seed0."""
        named = {}
        for scheme in self.partition:
            lists = self._lists(scheme)
            words = {name: _words(name, values) for name, values in lists.items()}
            if scheme not in schemes_with("alpha") or self.changed("target_skew"):
                words["alpha"] = {}
            for values in itertools.product(*lists.values()):
                own = dict(zip(lists, values, strict=True))
                name = "_".join([scheme, *filter(None, (words[n].get(own[n]) for n in own))])
                if not own["label_noise"] and any(lists["label_noise"]):  # the clean baseline
                    own["noisy_clients"] = _OF_SPLIT["noisy_clients"].default
                named[name] = self.part(SplitParams, partition=scheme, **own)
        return named

    def _lists(self, scheme: str) -> dict[str, list[Any]]:
        """A scheme does without what another listed one takes. What none takes is refused."""
        lists = {name: self._values(name) for name in _SWEPT}
        for name in SCHEME_PARAMETERS:
            takers = set(schemes_with(name)) & set(self.partition)
            if takers and scheme not in takers and not (name == "by" and self.test_values):
                lists[name] = [_OF_SPLIT[name].default]
        return lists

    def _values(self, name: str) -> list[Any]:
        """The values of one parameter to try. One of `split`'s may itself be a list."""
        given = getattr(self, name)
        if name == "sizes":  # a list of numbers is one value; one of rules, or of lists, is several
            are_several = any(word[:1].isalpha() or "," in word for word in given)
            return [tuple(word.split(",")) for word in given] if are_several else [given]
        if name == "fold" and given is None and self.folds:
            return list(range(self.folds))
        return [None] if given is None else list(given)

    def recorded(self) -> dict[str, Any]:
        """The manifest's values: as `split` records them, wherever a list has a single value."""
        values = self._relevant(super().recorded())
        for name in {"partition", *_SWEPT} - {"sizes", *_ALWAYS_LISTED}:
            if isinstance(values.get(name), list) and len(values[name]) == 1:
                values[name] = values[name][0]
                if values[name] == _OF_SPLIT[name].released:
                    del values[name]
            elif files := recorded_files(_OF_SPLIT[name], values.get(name)):
                for file, path in zip(files, self._values(name), strict=True):
                    file["name"] = path.name  # since a folder is named for it
        return values

    @classmethod
    def with_released(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        values = cls._relevant(super().with_released(parameters))
        single = (name for name in ("partition", *_SWEPT) if values.get(name) is not None)
        return values | {n: [values[n]] for n in single if not isinstance(values[n], list)}

    @staticmethod
    def _relevant(values: dict[str, Any]) -> dict[str, Any]:
        unused = () if values.get("format") else _OF_OUTPUT
        return {name: value for name, value in values.items() if name not in unused}


def _is_one_name(name: str, given: Mapping[str, Any]) -> bool:
    """Whether the text given for matrix or by names one file or column, for all its commas."""
    text = given.get(name)
    if not isinstance(text, str) or "," not in text:
        return isinstance(text, os.PathLike)
    with contextlib.suppress(ShardsmithError, OSError):
        if name == "matrix":
            return is_file(coerce(name, text, Path))
        table = coerce("metadata", given.get("metadata") or given.get("source"), Path)
        read_table(table, [text], limit=None)  # refuses one without that column
        return True
    return False


def _words(name: str, values: Sequence[Any]) -> dict[Any, str]:
    """What stands for each value of a parameter in a folder's name, if anything does."""
    if values == [None] or (len(values) == 1 and name not in _ALWAYS_LISTED):
        return {}
    flag, texts = name.replace("_", "-"), list(map(_word, values))
    if len({text.casefold() for text in texts}) < len(texts):  # alike, so they are numbered
        texts = [f"{place}-{text.lstrip('-')}".rstrip("-") for place, text in enumerate(texts, 1)]
    return {value: flag + text for value, text in zip(values, texts, strict=True)}


def _word(value: Any) -> str:
    """Of a text, only what any file system and shell takes, and no _, which parts the words."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:.15g}"
    if isinstance(value, tuple):
        return "-".join(value).replace(":", "")[:_WORD_LENGTH]
    text = value.stem if isinstance(value, Path) else list_text([value])
    text = "-".join(re.findall(r"(?:[^\W_]|\.)+", unicodedata.normalize("NFC", text)))
    return f"-{text[:_WORD_LENGTH]}".rstrip("-.")


def sweep(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the partitions to ``out``. ``options`` are the fields of `SweepParams`."""
    return build(PIPELINE, source, out, options)


def open_source(params: SweepParams, pool: Pool) -> Source:
    """Index the source, which all combinations read alike."""
    return open_with_columns(params, list(params.combinations().values()), pool)


def plan_jobs(params: SweepParams, source: Source, _: None, pool: Pool) -> list[Job]:
    """Every partition is drawn before any is written, then again, so that only one is in memory."""
    combinations = params.combinations()
    lines = [_COLUMNS, *(_line(name, each, source) for name, each in combinations.items())]
    files = {f"{name}/{FILE_NAME}": _text(each, source) for name, each in combinations.items()}
    files[TABLE] = (f"{line}\n".encode() for line in lines)
    files[LABELS] = iter([npy.header("<i8", (len(source),)), source.labels.astype("<i8").tobytes()])
    labels = params.chosen_classes(params.to_divide(source))
    classes = [_entry(label, source) for label in labels]
    jobs = [Job(Plan.of([], [], None), IndicesOutput(), Sidecars(classes, files))]
    for each in combinations.values() if params.format else ():
        (job,) = split.plan_jobs(each, source, divide(each, source), pool)
        jobs.append(dataclasses.replace(job, recorded_as=(split.PIPELINE.name, each)))
    return jobs


def _folders(params: SweepParams) -> list[str]:
    return [_PARTITIONS, *params.combinations()] if params.format else [""]


def _entry(label: int, source: Source) -> ClassEntry:
    name = source.class_name(label)
    return ClassEntry(label, name.source, name.name)


def _line(name: str, params: SplitParams, source: Source) -> str:
    with located(name):
        partition = divide(params, source)
    sizes = partition.clients.sizes
    settings = (name, partition.parameters.get("alpha", ""), params.seed, len(sizes))
    figures = (partition.skew, sizes.min(), f"{np.median(sizes):.15g}", sizes.max())
    return ",".join(map(str, (*settings, *figures, partition.moved)))


def _text(params: SplitParams, source: Source) -> Iterator[bytes]:
    yield from encode_pieces(divide(params, source))


PIPELINE = Pipeline(
    "sweep",
    SweepParams,
    open_source,
    lambda *_: None,
    plan_jobs,
    _folders,
)
