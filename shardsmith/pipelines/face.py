"""Split a face-recognition set into RecordIO files, so that no identity is on two clients.

With the defaults, the files are those of FedFR (Liu et al., AAAI 2022), byte for byte.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, even_sizes, ranges
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError, inline, located
from shardsmith.core.index import RawPixels, SampleIndex, Source
from shardsmith.core.limits import MAX_CLIENTS
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, SEED, Params, at_least, between, option, options_of
from shardsmith.core.plan import Part, Plan, client_folder
from shardsmith.core.progress import counted, log
from shardsmith.engine.build import build
from shardsmith.engine.job import BuildParams, Job, Pipeline, Sidecars
from shardsmith.engine.summary import Summary
from shardsmith.formats.detect import AnySourceParams, detect, open_any
from shardsmith.formats.params import Layout, ReadParams
from shardsmith.formats.recordio.format import open_recordio
from shardsmith.formats.recordio.writer import RecordIOOutput
from shardsmith.formats.series import split_of_file, warn_of_unused
from shardsmith.images.sniff import image_type
from shardsmith.pipelines.face_overlap import Population
from shardsmith.policy.identities import IdentityPool, LabelIndex, select_identities
from shardsmith.sidecars.manifest import MANIFEST, ClassEntry, read_manifest
from shardsmith.storage.content import content_digests
from shardsmith.storage.files import is_file, is_folder
from shardsmith.storage.walk import contents
from shardsmith.transforms.base import RecordTransform, Transform

__all__ = ["Summary", "face"]

_FEDERATED = {
    "identities": 4000,
    "clients": 40,
    "min_images": 101,
    "max_images": 109,
    "pool": "first",
}
_READ_DEFAULTS = {o.name: o.default for o in options_of(ReadParams) if o.recorded == "value"}
# How the names of each preset's folders begin.
_FOLDER_PREFIXES = {
    "pretrain": ("split_pretrain_",),
    "federated": ("local_veri_", "local_gallery_", "split_train_i"),
}


@dataclass(frozen=True, kw_only=True)
class IndexParams(ReadParams, BuildParams):
    """What decides the label index."""

    source: Path = option(
        REQUIRED,
        "a folder with train.rec and train.idx, a folder for each person, or any source of split",
        aliases=("data_dir",),
        recorded="local",
    )
    layout: Layout | None = option(None, "the same as source_layout")

    # A manifest of face holds an option of ReadParams only where it is not the default, since
    # the first release, which read nothing but RecordIO, recorded none of them.

    def recorded(self) -> dict[str, Any]:
        values = {**super().recorded(), **{name: getattr(self, name) for name in _READ_DEFAULTS}}
        unchanged = {name for name, value in _READ_DEFAULTS.items() if values[name] == value}
        return {name: values[name] for name in sorted(values.keys() - unchanged)}

    @classmethod
    def with_released(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return super().with_released({**_READ_DEFAULTS, **parameters})


@dataclass(frozen=True, kw_only=True)
class SelectionParams(Params):
    """What decides the identities."""

    identities: int = option(
        6000,
        "how many identities to take; 4000 if federated",
        at_least(1),
        aliases=("num_ID",),
        common=True,
    )
    min_images: int = option(
        61, "the fewest images of an identity; 101 if federated", at_least(1), common=True
    )
    max_images: int = option(
        79, "the most images of an identity; 109 if federated", at_least(1), common=True
    )
    pool: IdentityPool = option(
        "last", "the half of the shuffled identities to take from; first if federated"
    )
    seed: int = option(100, "the seed of the shuffle", SEED)


@dataclass(frozen=True, kw_only=True)
class FaceParams(SelectionParams, IndexParams):
    preset: Literal["pretrain", "federated"] = option(
        "pretrain",
        "federated also writes a probe set and a gallery, and has its own defaults",
        common=True,
    )
    clients: int = option(
        10,
        "the number of clients; 40 if federated",
        between(1, MAX_CLIENTS),
        aliases=("num_client",),
        common=True,
    )
    no_relabel: bool = option(False, "keep the source's labels", aliases=("dis_relabel",))
    probe_images: int = option(
        40, "federated: the images of each identity that go to the probe set", at_least(1)
    )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {**_FEDERATED, **given} if given.get("preset") == "federated" else given

    def check_together(self) -> None:
        super().check_together()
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


def open_source(params: IndexParams, pool: Pool) -> Source:
    """Index the source. RecordIO is read as FedFR reads it: train.rec alone, by ascending key."""
    if _is_recordio(params.source):
        source = open_recordio(params.source, pool, params.layout or params.source_layout)
        for name in contents(source.path).files if is_folder(params.source) else ():
            if name.endswith(".rec") and (split := split_of_file(name)) in ("val", "test"):
                warn_of_unused(params.source, split, name, ["train"])
        return source
    reading = {each.name: getattr(params, each.name) for each in options_of(ReadParams)}
    reading["source_layout"] = params.layout or params.source_layout
    source = open_any(AnySourceParams(source=params.source, **reading), pool)
    if others := [split for split, rows in source.splits.items() if split != "train" and rows]:
        log.warning(
            "%s: only the training split is used, which leaves out %s of %s.",
            *(
                source.path,
                counted(len(source) - len(source.rows("train")), "image"),
                inline(others),
            ),
        )
    return source


def choose(params: SelectionParams, index: SampleIndex) -> list[int]:
    """The source labels of the identities, in the order that clients get them."""
    by_label = LabelIndex.of(index.labels_of("train"))
    bounds = (params.min_images, params.max_images)
    with located(index.path):
        chosen = select_identities(by_label, params.identities, bounds, params.pool, params.seed)
    return [int(label) for label in chosen]


def plan_jobs(params: FaceParams, source: Source, chosen: list[int], _: Pool) -> list[Job]:
    """A job for each folder: the clients or, if federated, the probe set, gallery and clients."""
    labels = np.array(chosen)
    rows, counts = LabelIndex.of(source.labels_of("train")).images(labels)
    people = _Identities(
        source, labels, rows, boundaries(counts)[:-1], counts, not params.no_relabel
    )
    parts = [Part(f"{client_folder(n)}/train", "train", n) for n in range(params.clients)]
    if params.preset == "pretrain":
        sizes = even_sizes(len(chosen), params.clients)
        return [people.job(parts, sizes, RecordIOOutput(repeats_last=True))]
    return _federated_jobs(people, parts, params.probe_images)


def transform_of(source: Source) -> Transform:
    """What makes each image a file that MXNet can decode. RecordIO is taken on trust."""
    return Transform() if source.kind == "recordio" else _JpegOrPng(source.pixels)


@dataclass(frozen=True)
class _JpegOrPng(RecordTransform):
    """Copies those two, and makes a PNG of bare pixels or of any other file, such as a PGM."""

    raw: RawPixels | None

    def convert(self, payload: Any, remark: Callable[[str], None]) -> Any:
        from shardsmith.images.decode import as_png, encode_png  # RecordIO needs no Pillow

        if self.raw:
            return encode_png(self.raw.image(payload))
        if image_type(payload) in ("jpg", "png"):
            return payload
        return as_png(bytes(payload))


def _is_recordio(source: Path) -> bool:
    if source.suffix == ".idx":
        return True
    found, path = detect(source)
    return found.name == "recordio" or is_file(path / "train.rec")


def _folders(params: FaceParams) -> list[str]:
    count = params.identities
    if params.preset == "pretrain":
        return [f"split_pretrain_{count}"]
    clients = f"split_train_i{count:04d}c{params.clients:04d}"
    return [f"local_veri_{count}", f"local_gallery_{count}", clients]


def _require_new_people(
    params: FaceParams, out: Path, source: Source, jobs: Sequence[Job], pool: Pool
) -> None:
    """Refuse to put a person into both presets of one OUT."""
    other_preset = "federated" if params.preset == "pretrain" else "pretrain"
    names = contents(out).folders if is_folder(out) else []
    folders = [out / name for name in names if name.startswith(_FOLDER_PREFIXES[other_preset])]
    if not (built := [folder for folder in folders if is_file(folder / MANIFEST)]):
        return
    rows, sidecars = jobs[0].plan.rows, jobs[0].sidecars  # the first job has every identity
    assert isinstance(sidecars, Sidecars)
    planned = Population(
        frozenset(each.source for each in sidecars.classes),
        source.store.fingerprint(rows, pool),
        functools.partial(
            content_digests, source, np.concatenate([job.plan.rows for job in jobs]), pool
        ),
    )
    for folder in built:
        if shared := planned.shared_with(Population.of_dataset(folder, pool)):
            other = read_manifest(folder).parameters
            raise UsageError(
                f"{folder}: holds {len(shared):,} of the {params.identities:,} identities that "
                f"this build chose ({inline(shared, 3)}), so a model would be tested on people "
                f"that it was pretrained on. It has seed {other.get('seed')} and pool "
                f"{other.get('pool')}; this has seed {params.seed} and pool {params.pool}. Give "
                "both presets one source, one seed and opposite pools, or write to another OUT."
            )


@dataclass(frozen=True)
class _Identities:
    """The chosen source labels in order, and the rows of each: ``rows[starts[i]:][:counts[i]]``."""

    source: Source
    labels: Ints
    rows: Ints
    starts: Ints
    counts: Ints
    relabels: bool

    def job(self, parts: Sequence[Part], sizes: Ints, output: RecordIOOutput) -> Job:
        """Each part gets the next ``sizes[i]`` identities."""
        firsts = boundaries(sizes)
        identities, starts, counts = (
            each[: firsts[-1]] for each in (self.labels, self.starts, self.counts)
        )
        labels = ranges(np.zeros_like(sizes), sizes) if self.relabels else identities
        rows = self.rows[ranges(starts, counts)]
        plan = Plan(parts, rows, boundaries(counts)[firsts], np.repeat(labels, counts))
        clients = [part.client if self.relabels else None for part in parts]
        owners = (client for client, size in zip(clients, sizes, strict=True) for _ in range(size))
        names = map(self.source.class_name, identities.tolist())
        classes = [
            ClassEntry(label, name.source, name.name, owner)
            for label, name, owner in zip(labels.tolist(), names, owners, strict=True)
        ]
        return Job(plan, output, Sidecars(classes), transform_of(self.source))


def _federated_jobs(people: _Identities, parts: Sequence[Part], probes: int) -> list[Job]:
    """The probe set has each identity's first ``probes`` images; gallery and clients, the rest."""
    each, spare = divmod(len(people.labels), len(parts))
    if spare:
        log.warning("%d identities go to no client, since each client gets %d.", spare, each)
    first = dataclasses.replace(people, counts=np.full_like(people.counts, probes))
    rest = dataclasses.replace(people, starts=people.starts + probes, counts=people.counts - probes)
    together = ([Part("test", "test")], np.array([len(people.labels)]), RecordIOOutput())
    placed = [dataclasses.replace(part, first_identity=n * each) for n, part in enumerate(parts)]
    clients = rest.job(placed, np.full(len(parts), each), RecordIOOutput())
    return [_with_pair_list(first.job(*together)), rest.job(*together), clients]


def _with_pair_list(job: Job) -> Job:
    assert isinstance(job.sidecars, Sidecars)
    assert job.plan.labels is not None
    lines = (b"%d %d\n" % pair for pair in enumerate(job.plan.labels, start=1))
    files = {"idx_id_pair.txt": itertools.chain([b"idx id\n"], lines)}
    return dataclasses.replace(job, sidecars=Sidecars(job.sidecars.classes, files))


PIPELINE = Pipeline(
    "face",
    FaceParams,
    open_source,
    choose,
    plan_jobs,
    _folders,
    check_out=_require_new_people,
    transform=lambda _, source, *__: transform_of(source),
)
