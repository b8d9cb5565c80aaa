"""A store whose records are an image and the file, or files, of its mask."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, ranges
from shardsmith.core.index import Fingerprint, Origins, Rejection, Store
from shardsmith.core.parallel import Pool
from shardsmith.storage.identity import combined
from shardsmith.storage.loose import LooseFiles


@dataclass(frozen=True)
class Pair:
    """Encoded files. ``masks`` holds one mask, or CelebAMask-HQ's parts, by relative name."""

    image: bytes
    masks: dict[str, bytes]


@dataclass(frozen=True)
class PairFiles(Store):
    """Row i is ``images[i]`` with ``masks[bounds[i]:bounds[i + 1]]``."""

    images: LooseFiles
    masks: LooseFiles
    bounds: Ints

    @property
    def sizes(self) -> Ints:
        sizes: Ints = self.images.sizes + np.diff(boundaries(self.masks.sizes)[self.bounds])
        return sizes

    def take(self, rows: Ints) -> "PairFiles":
        bounds = boundaries(np.diff(self.bounds)[rows])
        return PairFiles(self.images.take(rows), self.masks.take(self._masks_of(rows)), bounds)

    def read(self) -> list[Pair | Rejection]:
        masks = list(zip(self.masks.listing.names, self.masks.read(), strict=True))
        return [
            _pair(image, masks[self.bounds[row] : self.bounds[row + 1]])
            for row, image in enumerate(self.images.read())
        ]

    def name(self, row: int) -> str:
        return self.images.name(row)

    def paths(self) -> Iterator[Path]:
        yield from self.images.paths()
        yield from self.masks.paths()

    def origins(self) -> Origins:
        return self.images.origins()

    def fingerprint(self, rows: Ints, pool: Pool) -> Fingerprint:
        images = self.images.fingerprint(rows, pool)
        return combined(images, self.masks.fingerprint(self._masks_of(rows), pool))

    def require_unchanged(self, rows: Ints) -> None:
        self.images.require_unchanged(rows)
        self.masks.require_unchanged(self._masks_of(rows))

    def _masks_of(self, rows: Ints) -> Ints:
        return ranges(self.bounds[rows], np.diff(self.bounds)[rows])


def _pair(image: bytes | Rejection, masks: list[tuple[str, bytes | Rejection]]) -> Pair | Rejection:
    if isinstance(image, Rejection):
        return image
    read: dict[str, bytes] = {}
    for name, mask in masks:
        if isinstance(mask, Rejection):
            return replace(mask, reason=f"has a mask, {name}, that {mask.reason}")
        read[name] = mask
    return Pair(image, read)
