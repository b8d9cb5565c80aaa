"""A partition for each combination of a few parameters' values, from one index of the source."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError, located
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import option, options_of
from shardsmith.core.plan import Plan
from shardsmith.engine.build import build
from shardsmith.engine.job import Job, Pipeline, Sidecars
from shardsmith.engine.summary import Summary
from shardsmith.formats import npy
from shardsmith.formats.indices import IndicesOutput
from shardsmith.pipelines import split
from shardsmith.pipelines.dividing import divide
from shardsmith.pipelines.outputs import OutputParams
from shardsmith.pipelines.split import SplitParams
from shardsmith.policy.partition_params import schemes_with
from shardsmith.policy.partitioners import SchemeName
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import FILE_NAME, encode_pieces

__all__ = ["Summary", "sweep"]

TABLE = "sweep.csv"
LABELS = "labels.npy"  # of the source's samples, so that figures need no source
MAX_COMBINATIONS = 10_000

_COLUMNS = "name,alpha,seed,clients,skew,min_size,median_size,max_size,moved"
# With shards, the folder for what a sweep without them writes.
_PARTITIONS = "partitions"
_OF_SPLIT = {each.name: each for each in options_of(SplitParams)}
_OF_OUTPUT = [each.name for each in options_of(OutputParams)]
# In the order in which a combination's name has them.
_SWEPT = (
    *("alpha", "target_skew", "classes_per_client", "shards_per_client", "strictness", "sizes"),
    *("long_tail", "label_noise", "clients", "fold", "seed"),
)
# In every name, and lists in every manifest. The others are so only with several values.
_ALWAYS_LISTED = ("alpha", "clients", "seed")


def _list_of(name: str, default: Any = None) -> Any:
    """Declare a parameter of `split` anew, to take several values."""
    each = _OF_SPLIT[name]
    default = each.default if default is None else default
    return option(
        None if default is None else (default,),
        each.help,
        each.check,
        metavar="LIST",
        released=each.released,
        common=name in ("partition", *_ALWAYS_LISTED),
    )


@dataclass(frozen=True, kw_only=True)
class SweepParams(SplitParams):
    """The parameters of `split`, with lists for these. Shards are written only given a format."""

    partition: tuple[SchemeName, ...] = _list_of("partition", "dirichlet")  # type: ignore[assignment]
    clients: tuple[int, ...] | None = _list_of("clients")  # type: ignore[assignment]
    seed: tuple[int, ...] = _list_of("seed")  # type: ignore[assignment]
    alpha: tuple[float, ...] = _list_of("alpha")
    target_skew: tuple[float, ...] | None = _list_of("target_skew")
    classes_per_client: tuple[int, ...] | None = _list_of("classes_per_client")
    shards_per_client: tuple[int, ...] = _list_of("shards_per_client")
    strictness: tuple[float, ...] | None = _list_of("strictness")
    long_tail: tuple[float, ...] | None = _list_of("long_tail")  # type: ignore[assignment]
    label_noise: tuple[float, ...] = _list_of("label_noise")  # type: ignore[assignment]
    fold: tuple[int, ...] | None = _list_of("fold")  # type: ignore[assignment]
    format: str | None = option(
        None, "write each combination's shards too, in this format of split's"
    )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return super().complete(given) if given.get("format") else given

    def check_together(self) -> None:
        for name in self.changed("from_partition", "extend"):
            raise UsageError(f"{name} leaves nothing to sweep over. Use split.")
        for name in ("partition", *_SWEPT):
            if not 0 < len(set(values := self._values(name))) == len(values):
                raise UsageError(f"{name} is {values}, but must list different values.")
        if self.format is None and (given := self.changed(*_OF_OUTPUT)):
            raise UsageError(f"{given[0]} is for shards, but format is missing. Give it.")
        count = math.prod(len(self._values(name)) for name in ("partition", *_SWEPT))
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
            # A scheme does without what another listed one takes. What none takes is refused.
            others = {
                name: each.default
                for name, each in _OF_SPLIT.items()
                if set(self.partition) & set(takers := schemes_with(name)) and scheme not in takers
                if not (name == "by" and self.test_values)
            }
            swept = [name for name in _SWEPT if name not in others]
            for values in itertools.product(*map(self._values, swept)):
                own = dict(zip(swept, values, strict=True))
                each = self.part(SplitParams, partition=scheme, **others, **own)
                named["_".join([scheme, *self._words(each, own)])] = each
        return named

    def _values(self, name: str) -> list[Any]:
        """The values of one parameter to try. One of `split`'s may itself be a list."""
        given = getattr(self, name)
        if name == "sizes":  # a list of numbers is one value, and a list of rules is several
            return [(word,) for word in given] if given and given[0][:1].isalpha() else [given]
        if name == "fold" and given is None and self.folds:
            return list(range(self.folds))
        return [None] if given is None else list(given)

    def _words(self, each: SplitParams, own: Mapping[str, Any]) -> Iterator[str]:
        uses_alpha = each.partition in schemes_with("alpha") and not each.changed("target_skew")
        for name, value in own.items():
            is_named = name in _ALWAYS_LISTED or len(self._values(name)) > 1
            if is_named and value is not None and (uses_alpha or name != "alpha"):
                text = value[0].replace(":", "") if name == "sizes" else f"{value:.15g}"
                yield name.replace("_", "-") + text

    def recorded(self) -> dict[str, Any]:
        """The manifest's values: as `split` records them, wherever a list has a single value."""
        values = self._relevant(super().recorded())
        for name in {"partition", *_SWEPT} - {"sizes", *_ALWAYS_LISTED}:
            if isinstance(values.get(name), list) and len(values[name]) == 1:
                values[name] = values[name][0]
                if values[name] == _OF_SPLIT[name].released:
                    del values[name]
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


def sweep(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the partitions to ``out``. ``options`` are the fields of `SweepParams`."""
    return build(PIPELINE, source, out, options)


def open_source(params: SweepParams, pool: Pool) -> Source:
    """Index the source, which all combinations read alike."""
    return split.open_source(next(iter(params.combinations().values())), pool)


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
