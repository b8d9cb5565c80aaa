"""A dataset as it is expected to be, before any shard is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shardsmith.checks.findings import Finding
from shardsmith.sidecars.manifest import ClassEntry, Manifest

# A split, and the client that has it, if one does.
Owner = tuple[str, int | None]

FORMATS = ("recordio", "tfrecord", "webdataset", "array", "pickle", "folder")
PAIR_LIST = "idx_id_pair.txt"

_IMAGES_IN_A_RUN = 256


@dataclass(frozen=True)
class Shard:
    """A file of records. ``companion`` is its index, or the labels of an array.

    Where each record is a file, a shard is a run of them: ``members``, with their ``labels``.
    """

    name: str
    format: str
    split: str = "train"
    client: int | None = None
    companion: str | None = None
    records: int | None = None  # as the manifest has it
    members: Sequence[str] = ()
    labels: Sequence[int] = ()

    @property
    def owner(self) -> Owner:
        return self.split, self.client

    @property
    def names(self) -> Sequence[str]:
        return self.members or [self.name, *filter(None, [self.companion])]


@dataclass(frozen=True)
class Dataset:
    """``path`` is a folder, or a lone shard. ``findings`` are those that finding it turned up."""

    path: Path
    format: str
    shards: Sequence[Shard] = ()
    manifest: Manifest | None = None
    findings: Sequence[Finding] = ()
    # The classes that folders declare. Those of classes.json are read later.
    classes: Sequence[ClassEntry] = field(default=())
    is_refused: bool = False

    @property
    def root(self) -> Path:
        return (self.path if self.path.is_dir() else self.path.parent).absolute()

    @property
    def face_role(self) -> str | None:
        """Which of the three folders of the federated face preset this is."""
        if not self.manifest or self.manifest.parameters.get("preset") != "federated":
            return None
        if any(file.path == PAIR_LIST for file in self.manifest.files):
            return "probe"
        return "training" if any(shard.split == "train" for shard in self.shards) else "gallery"


def owner_text(owner: Owner) -> str:
    split, client = owner
    return split if client is None else f"{split} of client {client}"


def labels_name(images: str) -> str:
    return images.removesuffix("_images.npy") + "_labels.npy"


def index_names(shard: str) -> list[str]:
    """Where the index of a RecordIO or TFRecord shard may be."""
    stem, dot, suffix = shard.rpartition(".")
    if suffix.lower() == "rec":
        return [f"{stem}.idx", f"{stem}.IDX"]
    return [f"{shard}.idx", f"idx_files/{shard}.idx", *[f"{stem}.idx"] * bool(dot)]


def runs_of_images(owner: Owner, names: Sequence[str], labels: Sequence[int]) -> list[Shard]:
    runs = (slice(n, n + _IMAGES_IN_A_RUN) for n in range(0, len(names), _IMAGES_IN_A_RUN))
    return [
        Shard(names[run.start], "folder", *owner, None, len(names[run]), names[run], labels[run])
        for run in runs
    ]
