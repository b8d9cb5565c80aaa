"""Split CIFAR among workers as pickles, as Zeno++ (Xie et al., ICML 2020) reads them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, UsageError, inline, located
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.limits import MAX_CLIENTS
from shardsmith.core.parallel import Pool
from shardsmith.core.params import SEED, SHARE, at_least, between, option, options_of
from shardsmith.core.plan import Part, Plan
from shardsmith.engine.build import build
from shardsmith.engine.job import BuildParams, Job, Pipeline, Sidecars
from shardsmith.engine.summary import Summary
from shardsmith.formats.cifar.batches import usual_place
from shardsmith.formats.cifar.download import DownloadParams, fetched
from shardsmith.formats.cifar.source import open_cifar
from shardsmith.formats.worker_pickle import ArrayType, WorkerPickleOutput
from shardsmith.pipelines.holdouts import Holdouts
from shardsmith.pipelines.partitioning import (
    draw_partition,
    read_partition,
    warn_of_moves,
)
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams
from shardsmith.policy.partitioners import SchemeName
from shardsmith.policy.shares import assign_batches, shuffle_and_hold_out
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import FILE_NAME, PartitionFile, encode
from shardsmith.tables.metadata import with_columns
from shardsmith.transforms.cifar import AugmentAndNormalise

__all__ = ["Summary", "cifar"]


@dataclass(frozen=True, kw_only=True)
class CifarParams(PartitionParams, DownloadParams, BuildParams):
    source: Path | None = option(
        None,
        "CIFAR-10 or CIFAR-100, binary or Python version, as a folder or an archive "
        "(default: where MXNet or Keras keeps it)",
        recorded="local",
    )
    clients: int = option(
        20,
        "the number of workers; Zeno++'s own trainers need 1",
        between(1, MAX_CLIENTS),
        aliases=("nsplit",),
        common=True,
    )
    val: float = option(
        0.05, "the share of the batches that the server validates on", SHARE, common=True
    )
    batch_size: int = option(
        10, "the images in a batch, which goes to one client whole", at_least(1)
    )
    no_augment: bool = option(False, "neither crop nor mirror the training images")
    array_type: ArrayType = option("numpy", "the type of the pickled arrays")
    seed: int = option(0, "the seed of the shuffle, the augmentation and the partition", SEED)
    partition: SchemeName | None = option(  # type: ignore[assignment]
        None,
        "divide by this scheme, and write partition.json (default: a batch to each client in turn)",
        common=True,
    )

    @property
    def scheme(self) -> PartitionParams | None:
        """The partition that replaces the batches in turn, if any of its parameters is set."""
        names = {each.name for each in options_of(PartitionParams)} - {"clients", "seed"}
        if not self.changed(*names):
            return None
        return self.part(PartitionParams, partition=self.partition or "iid")

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "from_partition" in given and "val" in given:
            raise UsageError("from_partition fixes the validation set too. Remove val.")
        return given

    def check_together(self) -> None:
        DownloadParams.check_together(self)
        _ = self.scheme  # checks itself
        if self.download and self.source is None:
            raise UsageError("download needs a source: the folder to fetch into.")


@dataclass(frozen=True)
class _Assignment:
    """The rows of the validation set and of each client, in their shuffled order."""

    val: Ints
    clients: list[Ints]
    partition: PartitionFile | None = None


def cifar(source: StrPath | None, out: StrPath, **options: Any) -> Summary:
    """Write the pickles below ``out``. ``options`` are the fields of `CifarParams`."""
    return build(PIPELINE, source, out, options)


def open_source(params: CifarParams, pool: Pool) -> Source:
    path = fetched(params, params.source or usual_place(), pool.runtime)
    return with_columns(open_cifar(path, pool), params.metadata, [params.by])


def choose(params: CifarParams, index: SampleIndex) -> _Assignment:
    count = len(index.splits["train"])
    val, rest = shuffle_and_hold_out(count, params.batch_size, params.val, params.seed)
    if (scheme := params.scheme) is None:
        with located(index.path):
            return _Assignment(val, assign_batches(rest, params.batch_size, params.clients))
    if path := scheme.from_partition:
        partition = read_partition(path, scheme.clients, index)
        _require_applicable(partition, path)
    else:
        held = Holdouts(np.sort(rest), np.sort(val), params=HoldoutParams(val=params.val))
        partition = draw_partition(scheme, index, held)
    place = np.argsort(np.concatenate([val, rest]))
    val, *clients = (rows[np.argsort(place[rows])] for rows in (partition.val, *partition.clients))
    return _Assignment(val, clients, partition)


def _require_applicable(partition: PartitionFile, path: Path) -> None:
    """Refuse a partition with a step that only `split` can repeat."""
    if len(partition.test):
        raise DataError(f"{path}: holds out a test set, but CIFAR has its own.")
    steps = {
        "pool_splits": partition.is_pooled,
        "deal_test": partition.dealt_test,
        "label_noise": partition.noisy_labels,
        "rotate": partition.rotations,
        "labels of its own": any(label != source for label, source, _ in partition.classes),
    }
    if used := [name for name, value in steps.items() if value]:
        raise DataError(
            f"{path}: was made with {inline(used)}, which cifar cannot repeat. "
            "Apply it with `shardsmith split`."
        )


def plan_jobs(params: CifarParams, source: Source, chosen: _Assignment, _: Pool) -> list[Job]:
    held = {Part(f"train/train_data_{n:03d}", "train", n): r for n, r in enumerate(chosen.clients)}
    held[Part("val/val_data", "val")] = chosen.val
    transform = transform_of(params, source, np.concatenate([*held.values()]))
    held[Part("val/test_data", "test")] = source.rows("test")
    files, dropped = {}, []
    if chosen.partition:
        held[Part("val/test_data", "test")] = chosen.partition.own_rows(source, "test")
        dropped = chosen.partition.dropped_samples(source)
        warn_of_moves(chosen.partition)
        files[FILE_NAME] = [encode(chosen.partition)]
        tests = enumerate(chosen.partition.client_test)
        held |= {Part(f"test/test_data_{n:03d}", "test", n): r for n, r in tests if len(r)}
    labels = distinct(source.labels).tolist()
    classes = [ClassEntry(label, label, source.class_name(label).name) for label in labels]
    plan = Plan.of(list(held), list(held.values()), source.labels)
    output = WorkerPickleOutput(array_type=params.array_type)
    return [Job(plan, output, Sidecars(classes, files), transform, dropped)]


def transform_of(params: CifarParams, source: Source, trained: Ints) -> AugmentAndNormalise:
    """Normalise every image, and augment the rows ``trained``, which are all but the test sets."""
    augmented = np.zeros(len(source), bool)
    augmented[trained] = not params.no_augment
    return AugmentAndNormalise(params.seed, np.packbits(augmented).tobytes())


PIPELINE = Pipeline(
    "cifar",
    CifarParams,
    open_source,
    choose,
    plan_jobs,
    lambda params: [f"dataset_split_{params.clients}"],
    transform=lambda params, source, _, trained, __: transform_of(params, source, trained),
)
