"""What a pipeline hands to the engine, and what it hears back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, TypeVar

from shardsmith.core.arrays import Ints
from shardsmith.core.index import SampleIndex, Skipped, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import Params, option
from shardsmith.core.plan import Plan
from shardsmith.formats.writer import Output
from shardsmith.sidecars.manifest import ClassEntry, FileEntry
from shardsmith.transforms.base import Tally, Transform


@dataclass(frozen=True, kw_only=True)
class BuildParams(Params):
    """The parameters that every pipeline has."""

    on_error: Literal["fail", "skip"] = option(
        "fail",
        "list bad items and publish nothing, or leave them out and name them in the manifest",
    )

    @property
    def earlier(self) -> Path | None:
        """The earlier version that the build extends. It alone of the inputs may be replaced."""
        return getattr(self, "extend", None)


P = TypeVar("P", bound=BuildParams)
C = TypeVar("C")


@dataclass(frozen=True)
class Written:
    """What the shards came to hold. ``kept`` is the plan less ``dropped``, the skipped rows."""

    files: Sequence[FileEntry]
    kept: Plan
    dropped: Ints
    remarks: Mapping[str, Tally]


@dataclass(frozen=True)
class Sidecars:
    """What a pipeline puts beside the shards: the classes, and other small files by name."""

    classes: Sequence[ClassEntry]
    files: Mapping[str, Iterable[bytes]] = field(default_factory=dict)
    # Where no records are written, the plan whose labels the manifest is to count.
    counted: Plan | None = None


@dataclass(frozen=True)
class Job:
    """The work for one dataset folder. ``sidecars`` may wait to see what was written."""

    plan: Plan
    output: Output
    sidecars: Sidecars | Callable[[Written], Sidecars]
    transform: Transform = field(default_factory=Transform)
    # The samples that filters left out, for the manifest.
    dropped: Sequence[Skipped] = ()
    # With an earlier version: each source row's key, and the files of the parts that it has too.
    keys: Ints | None = None
    unchanged: Mapping[int, Sequence[FileEntry]] = field(default_factory=dict)
    # False where the library cannot tell that the transform is the same as in an earlier run.
    is_resumable: bool = True
    # The pipeline and parameters for the manifest, where one of a sweep's datasets is another's.
    recorded_as: tuple[str, BuildParams] | None = None

    @property
    def placed(self) -> Plan:
        """The plan or, where no records are written, the one that stands for it."""
        return self.plan if callable(self.sidecars) else self.sidecars.counted or self.plan


@dataclass(frozen=True)
class Pipeline(Generic[P, C]):
    """The steps of one pipeline: `open` the source, `choose` from it, and plan its `jobs`.

    ``P`` is its class of parameters, and ``C`` what `choose` returns, such as a partition.
    """

    name: str
    params: type[P]
    open: Callable[[P, Pool], Source]
    choose: Callable[[P, SampleIndex], C]
    jobs: Callable[[P, Source, C, Pool], Sequence[Job]]
    # The dataset folders below OUT, one for each job. "" is OUT itself.
    folders: Callable[[P], Sequence[str]] = lambda _: [""]
    # Given OUT and the planned jobs, raises if they conflict with other datasets that lie there.
    check_out: Callable[[P, Path, Source, Sequence[Job], Pool], None] = lambda *_: None
    # The transform of its jobs, with which `validate --source` makes each record again. It is given
    # the source's rows that were written, and those of them that are in no test set.
    transform: Callable[[P, Source, Ints, Ints, Pool], Transform] = lambda *_: Transform()
