"""Split a face-recognition RecordIO set so that no identity is on two clients.

With the defaults, the files are those of FedFR (Liu et al., AAAI 2022), byte for byte.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, even_sizes, ranges
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError, located
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.limits import MAX_CLIENTS
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, SEED, Params, at_least, between, option
from shardsmith.core.plan import Part, Plan, client_folder
from shardsmith.core.progress import log
from shardsmith.engine.build import build
from shardsmith.engine.job import BuildParams, Job, Pipeline, Sidecars
from shardsmith.engine.summary import Summary
from shardsmith.formats.params import Layout
from shardsmith.formats.recordio.format import open_recordio
from shardsmith.formats.recordio.writer import RecordIOOutput
from shardsmith.policy.identities import IdentityPool, LabelIndex, select_identities
from shardsmith.sidecars.manifest import ClassEntry

__all__ = ["Summary", "face"]

_FEDERATED = {
    "identities": 4000,
    "clients": 40,
    "min_images": 101,
    "max_images": 109,
    "pool": "first",
}


@dataclass(frozen=True, kw_only=True)
class IndexParams(BuildParams):
    """What decides the label index."""

    source: Path = option(
        REQUIRED,
        "a folder with train.rec and train.idx, or a .rec",
        aliases=("data_dir",),
        recorded="local",
    )
    layout: Layout | None = option(None, "the source's layout (default: found from its records)")


@dataclass(frozen=True, kw_only=True)
class SelectionParams(Params):
    """What decides the identities."""

    identities: int = option(
        6000, "how many identities to take; 4000 if federated", at_least(1), aliases=("num_ID",)
    )
    min_images: int = option(61, "the fewest images of an identity; 101 if federated", at_least(1))
    max_images: int = option(79, "the most images of an identity; 109 if federated", at_least(1))
    pool: IdentityPool = option(
        "last", "the half of the shuffled identities to take from; first if federated"
    )
    seed: int = option(100, "the seed of the shuffle", SEED)


@dataclass(frozen=True, kw_only=True)
class FaceParams(SelectionParams, IndexParams):
    preset: Literal["pretrain", "federated"] = option(
        "pretrain", "federated also writes a probe set and a gallery, and has its own defaults"
    )
    clients: int = option(
        10,
        "the number of clients; 40 if federated",
        between(1, MAX_CLIENTS),
        aliases=("num_client",),
    )
    no_relabel: bool = option(False, "keep the source's labels", aliases=("dis_relabel",))
    probe_images: int = option(
        40, "federated: the images of each identity that go to the probe set", at_least(1)
    )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {**_FEDERATED, **given} if given.get("preset") == "federated" else given

    def check_together(self) -> None:
        if self.min_images > self.max_images:
            raise UsageError(
                f"min_images is {self.min_images}, above max_images {self.max_images}. Change one."
            )
        if self.clients > self.identities:
            raise UsageError(
                f"clients is {self.clients}, but identities is only {self.identities}. "
                "Each client needs one at least: change one."
            )
        if self.preset == "federated" and self.min_images <= self.probe_images:
            raise UsageError(
                f"min_images is {self.min_images}, but must exceed probe_images "
                f"{self.probe_images}, so that every identity has an image to train on."
            )


def face(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write client folders below ``out``. ``options`` are the fields of `FaceParams`."""
    return build(PIPELINE, source, out, options)


def choose(params: SelectionParams, index: SampleIndex) -> list[int]:
    """The source labels of the identities, in the order that clients get them."""
    by_label, bounds = LabelIndex.of(index.labels), (params.min_images, params.max_images)
    with located(index.path):
        chosen = select_identities(by_label, params.identities, bounds, params.pool, params.seed)
    return [int(label) for label in chosen]


def open_source(params: IndexParams, pool: Pool) -> Source:
    return open_recordio(params.source, pool, params.layout)


def _folders(params: FaceParams) -> list[str]:
    count = params.identities
    if params.preset == "pretrain":
        return [f"split_pretrain_{count}"]
    clients = f"split_train_i{count:04d}c{params.clients:04d}"
    return [f"local_veri_{count}", f"local_gallery_{count}", clients]


@dataclass(frozen=True)
class _People:
    """Identities in order, and the rows of each: ``rows[starts[i]:][:counts[i]]``."""

    identities: Ints
    rows: Ints
    starts: Ints
    counts: Ints
    relabels: bool

    def job(self, parts: Sequence[Part], sizes: Ints, output: RecordIOOutput) -> Job:
        """Each part gets the next ``sizes[i]`` identities."""
        firsts = boundaries(sizes)
        dealt = slice(firsts[-1])
        identities, counts = self.identities[dealt], self.counts[dealt]
        labels = ranges(np.zeros_like(sizes), sizes) if self.relabels else identities
        rows = self.rows[ranges(self.starts[dealt], counts)]
        plan = Plan(parts, rows, boundaries(counts)[firsts], np.repeat(labels, counts))
        clients = [part.client if self.relabels else None for part in parts]
        owners = (client for client, size in zip(clients, sizes, strict=True) for _ in range(size))
        entries = zip(labels.tolist(), identities.tolist(), owners, strict=True)
        classes = [ClassEntry(label, identity, None, owner) for label, identity, owner in entries]
        return Job(plan, output, Sidecars(classes))


def plan_jobs(params: FaceParams, source: Source, chosen: list[int], _: Pool) -> list[Job]:
    identities = np.array(chosen)
    rows, counts = LabelIndex.of(source.labels).images(identities)
    people = _People(identities, rows, boundaries(counts)[:-1], counts, not params.no_relabel)
    parts = [Part(f"{client_folder(n)}/train", "train", n) for n in range(params.clients)]
    if params.preset == "pretrain":
        sizes = even_sizes(len(chosen), params.clients)
        return [people.job(parts, sizes, RecordIOOutput(repeats_last=True))]
    return _federated_jobs(people, parts, params.probe_images)


def _federated_jobs(people: _People, parts: Sequence[Part], probes: int) -> list[Job]:
    each, spare = divmod(len(people.identities), len(parts))
    if spare:
        log.warning("%d identities go to no client, since each client gets %d.", spare, each)
    first = dataclasses.replace(people, counts=np.full_like(people.counts, probes))
    rest = dataclasses.replace(people, starts=people.starts + probes, counts=people.counts - probes)
    together = ([Part("test", "test")], np.array([len(people.identities)]), RecordIOOutput())
    placed = [dataclasses.replace(part, first_identity=n * each) for n, part in enumerate(parts)]
    clients = rest.job(placed, np.full(len(parts), each), RecordIOOutput())
    return [_with_pair_list(first.job(*together)), rest.job(*together), clients]


def _with_pair_list(job: Job) -> Job:
    assert isinstance(job.sidecars, Sidecars)
    assert job.plan.labels is not None
    lines = (b"%d %d\n" % pair for pair in enumerate(job.plan.labels, start=1))
    files = {"idx_id_pair.txt": itertools.chain([b"idx id\n"], lines)}
    return dataclasses.replace(job, sidecars=Sidecars(job.sidecars.classes, files))


PIPELINE = Pipeline("face", FaceParams, open_source, choose, plan_jobs, _folders)
