"""Decode a class subset of an ImageFolder tree once, into arrays that load by memory-mapping."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, SEED, between, option
from shardsmith.core.plan import Part, Plan
from shardsmith.engine.build import build
from shardsmith.engine.job import BuildParams, Job, Pipeline, Sidecars, Written
from shardsmith.engine.summary import Summary
from shardsmith.formats.array import ArrayOutput
from shardsmith.formats.folder.source import open_folder
from shardsmith.formats.params import ReadParams, TreeParams
from shardsmith.images.decode import Exif
from shardsmith.pipelines.subsets import Subset, SubsetParams, subset_of
from shardsmith.policy.classes import new_labels
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.transforms.images import CHANNELS, PixelParams, ToPixels, check_pixels

__all__ = ["Summary", "imagefolder"]


@dataclass(frozen=True, kw_only=True)
class ImagefolderParams(PixelParams, TreeParams, SubsetParams, BuildParams):
    source: Path = option(
        REQUIRED,
        "a folder with train/ and perhaps val/, or one folder of classes",
        recorded="local",
    )
    seed: int = option(
        0, "the seed of the classes; 0 means imagenet100 on ImageNet", SEED, aliases=("dseed",)
    )
    size: int = option(224, "the side of the square that is cropped", between(1, 8192))
    exif: Exif = option("ignore", "whether to turn images by their EXIF tag; torchvision does not")
    channels: Literal[1, 3] = CHANNELS


def imagefolder(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the arrays to ``out``. ``options`` are the fields of `ImagefolderParams`."""
    return build(PIPELINE, source, out, options)


def open_source(params: ImagefolderParams, _: Pool) -> Source:
    return open_folder(params.source, ReadParams(**vars(params.part(TreeParams))), ("train", "val"))


def choose(params: ImagefolderParams, index: SampleIndex) -> Subset:
    return subset_of(params, index, params.seed)


def plan_jobs(params: ImagefolderParams, source: Source, subset: Subset, _: Pool) -> list[Job]:
    if not len(subset.rows):
        raise DataError(f"{source.path}: the chosen classes hold no images. Choose others.")
    labels = new_labels(source.labels, subset.classes)
    val = source.rows("val")[labels[source.rows("val")] >= 0]
    plan = Plan.of([Part("train", "train"), Part("val", "val")], [subset.rows, val], labels)

    def sidecars(written: Written) -> Sidecars:
        check_pixels(source.path, written.remarks)
        named = enumerate(map(source.class_name, subset.classes))
        return Sidecars([ClassEntry(label, each.source, each.name) for label, each in named])

    output = ArrayOutput(width=params.size, height=params.size, channels=params.channels)
    return [Job(plan, output, sidecars, transform_of(params))]


def transform_of(params: ImagefolderParams) -> ToPixels:
    decoding = params.decoding(params.exif, params.channels)
    return ToPixels(width=params.size, height=params.size, resize=params.resize, decoding=decoding)


PIPELINE = Pipeline(
    "imagefolder",
    ImagefolderParams,
    open_source,
    choose,
    plan_jobs,
    transform=lambda params, *_: transform_of(params),
)
