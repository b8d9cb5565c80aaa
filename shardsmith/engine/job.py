"""What a pipeline chooses, and what it hears back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from shardsmith.core.arrays import Ints
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import Params, option
from shardsmith.core.sequences import Compressed
from shardsmith.engine.plan import Plan
from shardsmith.engine.sink import Sink
from shardsmith.sidecars.manifest import ClassEntry, FileEntry
from shardsmith.transforms.base import Transform


@dataclass(frozen=True, kw_only=True)
class BuildParams(Params):
    """The parameters that every pipeline has."""

    on_error: Literal["fail", "skip"] = option(
        "fail",
        "list bad items and publish nothing, or leave them out and name them in the manifest",
    )


P = TypeVar("P", bound=BuildParams)
C = TypeVar("C")


@dataclass(frozen=True)
class Tally:
    """How many records got one remark, and the name of the first."""

    count: int
    first: str


@dataclass(frozen=True)
class Written:
    """What the shards came to hold. ``kept`` is the plan less ``dropped``, the skipped rows."""

    files: Compressed[FileEntry]
    kept: Plan
    dropped: Ints
    remarks: Mapping[str, Tally]


@dataclass(frozen=True)
class Annex:
    """What goes beside the shards: the classes, and other small files by name."""

    classes: Sequence[ClassEntry]
    files: Mapping[str, Iterable[bytes]] = field(default_factory=dict)
    # The names of empty files.
    markers: Iterable[str] = ()
    # Where no records are written, the plan whose labels the manifest is to count.
    counted: Plan | None = None


@dataclass(frozen=True)
class Job:
    """One dataset folder's worth of work. ``annex`` may wait to see what was written."""

    plan: Plan
    sink: Sink
    annex: Annex | Callable[[Written], Annex]
    transform: Transform = field(default_factory=Transform)
    # False where the library cannot tell that the transform is the same as in an earlier run.
    is_resumable: bool = True


@dataclass(frozen=True)
class Pipeline(Generic[P, C]):
    """The steps of one pipeline: index the source, choose from it, and plan a job per folder."""

    name: str
    params: type[P]
    open: Callable[[P, Pool], Source]
    choose: Callable[[P, SampleIndex], C]
    jobs: Callable[[P, Source, C, Pool], Sequence[Job]]
    # The dataset folders below OUT, one for each job. "" is OUT itself.
    folders: Callable[[P], Sequence[str]] = lambda _: [""]
