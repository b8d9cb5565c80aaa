"""From a manifest: how its source is opened, and what became of each record."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.checks.params import ValidateParams
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.hashing import file_digest
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import P
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.pipelines import outputs, segmentation
from shardsmith.pipelines.cifar import CifarParams
from shardsmith.pipelines.face import FaceParams
from shardsmith.pipelines.imagefolder import ImagefolderParams
from shardsmith.pipelines.imagenet import ImagenetParams
from shardsmith.pipelines.registry import pipeline_named
from shardsmith.sidecars.manifest import Manifest
from shardsmith.transforms.base import Transform
from shardsmith.transforms.cifar import AugmentAndNormalise


@dataclass(frozen=True)
class Recipe:
    """``transform`` is given the source, the rows that were written, and those not for testing."""

    opening: Any  # equal for recipes that open the same source
    open: Callable[[Pool], Source]
    transform: Callable[[Source, Ints, Ints, Pool], Transform] = lambda *_: Transform()


def recipe_of(manifest: Manifest, given: ValidateParams) -> Recipe:
    if manifest.pipeline not in _RECIPES:
        raise DataError(f"has the unknown pipeline {manifest.pipeline!r}. Upgrade shardsmith.")
    return _RECIPES[manifest.pipeline](manifest, given)


def _params(kind: type[P], manifest: Manifest, names: str, **given: Any) -> P:
    """Only the values named: those that chose records may name files that are not at hand."""
    try:
        return kind.parse({name: manifest.parameters.get(name) for name in names.split()} | given)
    except UsageError as fault:
        raise DataError(f"is damaged: {fault}") from None


def _opened_by(manifest: Manifest, params: Any, **more: Any) -> Recipe:
    return Recipe(params, lambda pool: pipeline_named(manifest.pipeline).open(params, pool), **more)


def _face(manifest: Manifest, given: ValidateParams) -> Recipe:
    return _opened_by(manifest, _params(FaceParams, manifest, "layout", source=given.source))


def _imagenet(manifest: Manifest, given: ValidateParams) -> Recipe:
    params = _params(ImagenetParams, manifest, "keep_features", source=given.source)
    return _opened_by(manifest, params)


def _cifar(manifest: Manifest, given: ValidateParams) -> Recipe:
    params = _params(CifarParams, manifest, "seed no_augment", source=given.source)

    def transform(source: Source, _: Ints, not_for_testing: Ints, __: Pool) -> Transform:
        augmented = np.zeros(len(source), bool)
        augmented[not_for_testing] = not params.no_augment
        return AugmentAndNormalise(params.seed, np.packbits(augmented).tobytes())

    return _opened_by(manifest, params, transform=transform)


def _converted(manifest: Manifest) -> Callable[[Source, Ints, Ints, Pool], Transform]:
    params = _params(outputs.OutputParams, manifest, "size resize exif", format=manifest.format)
    return lambda source, rows, _, pool: outputs.transform_of(params, source, rows, pool)


def _imagefolder(manifest: Manifest, given: ValidateParams) -> Recipe:
    params = _params(ImagefolderParams, manifest, "class_order", source=given.source)
    return _opened_by(manifest, params, transform=_converted(manifest))


def _split(manifest: Manifest, given: ValidateParams) -> Recipe:
    names = "image_key label_key source_layout class_order"
    params = _params(AnySourceParams, manifest, names, source=given.source)
    return Recipe(params, lambda pool: open_any(params, pool), _converted(manifest))


def _segmentation(manifest: Manifest, given: ValidateParams) -> Recipe:
    assert given.source
    palette = _palette(manifest, given.palette)
    paths = {"source": given.source, "masks": given.masks, "palette": palette}
    names = "size resize exif mask_order"
    params = _params(segmentation.SegmentationParams, manifest, names, **paths)
    return _opened_by(manifest, params, transform=lambda *_: segmentation.transform_of(params))


def _palette(manifest: Manifest, given: Path | None) -> Path | None:
    recorded = manifest.parameters.get("palette")
    if not isinstance(recorded, dict):
        return None
    if given is None:
        raise UsageError("palette is missing. The masks were read through one: give that file.")
    if file_digest(given) != recorded.get("xxh3_128"):
        raise UsageError(f"{given}: is not the palette that the dataset was built with. Give that.")
    return given


_RECIPES: dict[str, Callable[[Manifest, ValidateParams], Recipe]] = {
    "face": _face,
    "cifar": _cifar,
    "imagenet": _imagenet,
    "imagefolder": _imagefolder,
    "segmentation": _segmentation,
    "split": _split,
    "sweep": _split,
}
