"""Cut some classes out of ImageNet in TFRecord form, for TensorFlow and DALI."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shardsmith.core.arrays import boundaries, even_sizes
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, located
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, SEED, Params, at_least, between, option
from shardsmith.core.plan import Part, Plan
from shardsmith.core.progress import log
from shardsmith.engine.build import build
from shardsmith.engine.job import BuildParams, Job, Pipeline, Sidecars
from shardsmith.engine.summary import Summary
from shardsmith.formats.tfrecord.format import open_tfrecords
from shardsmith.formats.tfrecord.writer import TFRecordOutput
from shardsmith.policy.classes import match_classes, new_labels, training_classes
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.tables.class_list import CLASSES, SOURCE_LABEL_BASE, listed_classes

__all__ = ["Summary", "imagenet"]

_SHARDS = between(1, 99_999)
_OUTPUT = TFRecordOutput(shard_name="{stem}", index_name="idx_files/{name}.idx")


@dataclass(frozen=True, kw_only=True)
class IndexParams(BuildParams):
    """What decides the label index."""

    source: Path = option(
        REQUIRED,
        "a folder with train/ and validation/, or with train-* and validation-* files",
        recorded="local",
    )


@dataclass(frozen=True, kw_only=True)
class SelectionParams(Params):
    """What decides the classes."""

    num_classes: int = option(
        100, "how many classes to draw, unless classes lists them", at_least(1), common=True
    )
    classes: tuple[str, ...] | None = CLASSES
    source_label_base: Literal[0, 1] | None = SOURCE_LABEL_BASE
    seed: int = option(0, "the seed of the classes and of shuffle", SEED)


@dataclass(frozen=True, kw_only=True)
class ImagenetParams(SelectionParams, IndexParams):
    train_shards: int = option(
        128, "training files", _SHARDS, aliases=("train_num_shards",), common=True
    )
    val_shards: int = option(
        16, "validation files", _SHARDS, aliases=("valid_num_shards",), common=True
    )
    label_base: Literal[1, 0] = option(1, "the first label of the output")
    keep_features: bool = option(False, "keep every feature, not just the image and the label")
    shuffle: bool = option(False, "mix the records, rather than keep the source's order")


def imagenet(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the subset to ``out``. ``options`` are the fields of `ImagenetParams`."""
    return build(PIPELINE, source, out, options)


def choose(params: SelectionParams, index: SampleIndex) -> list[int]:
    """Source labels, in the order of the new ones."""
    classes = training_classes(index)
    if params.classes is not None:
        words = listed_classes(params.classes)
        with located(index.path):
            return match_classes(words, classes, params.source_label_base)
    if params.num_classes > len(classes):
        raise DataError(
            f"{index.path}: has {len(classes):,} classes, but num_classes is "
            f"{params.num_classes:,}. Lower it."
        )
    return random.Random(params.seed).sample(list(classes), params.num_classes)


def open_source(params: ImagenetParams, pool: Pool) -> Source:
    return open_tfrecords(params.source, pool, params.keep_features, ("train", "val"))


def plan_jobs(params: ImagenetParams, source: Source, chosen: list[int], _: Pool) -> list[Job]:
    labels = new_labels(source.labels, chosen)
    splits = [("train", "train", params.train_shards), ("val", "validation", params.val_shards)]
    if "val" not in source.splits:
        log.warning("%s: has no validation split, so the subset has none.", source.path)
        del splits[1]
    parts, rows = [], []
    for split, name, shards in splits:
        kept = source.rows(split)[labels[source.rows(split)] >= 0]
        if shards > len(kept):
            raise DataError(
                f"{source.path}: the chosen classes have {len(kept):,} {name} records, but "
                f"{split}_shards is {shards:,}. Lower it: DALI cannot open an empty shard."
            )
        if params.shuffle:
            np.random.RandomState(params.seed).shuffle(kept)
        parts += [Part(f"{name}/{name}-{n:05d}-of-{shards:05d}", split) for n in range(shards)]
        rows += np.split(kept, boundaries(even_sizes(len(kept), shards))[1:-1])
    classes = [
        ClassEntry(label, old, source.class_name(old).name)
        for label, old in enumerate(chosen, start=params.label_base)
    ]
    return [Job(Plan.of(parts, rows, labels + params.label_base), _OUTPUT, Sidecars(classes))]


PIPELINE = Pipeline("imagenet", ImagenetParams, open_source, choose, plan_jobs)
