"""Choose face identities exactly as FedFR (Liu et al., AAAI 2022) does."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shardsmith.core.arrays import Ints, ranges
from shardsmith.core.errors import DataError
from shardsmith.policy.shares import shuffled

IdentityPool = Literal["first", "last", "all"]


@dataclass(frozen=True)
class LabelIndex:
    """The runs of equal labels, since an identity's images nearly always lie together."""

    labels: Ints
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, labels: Ints) -> "LabelIndex":
        starts = np.r_[0, np.flatnonzero(labels[1:] != labels[:-1]) + 1]
        return cls(labels[starts], starts, np.diff(starts, append=len(labels)))

    def identities(self) -> tuple[Ints, Ints]:
        """Each label and its number of images, in order of first appearance."""
        labels, first, of_run = np.unique(self.labels, return_index=True, return_inverse=True)
        order = np.argsort(first)
        return labels[order], np.bincount(of_run, self.sizes).astype(np.int64)[order]

    def images(self, identities: Ints) -> tuple[Ints, Ints]:
        """The ascending rows of each identity in turn, and how many each has."""
        by_label = np.argsort(identities)
        nearest = by_label.take(np.searchsorted(identities[by_label], self.labels), mode="clip")
        runs = np.flatnonzero(identities[nearest] == self.labels)
        owners = nearest[runs]
        counts = np.bincount(owners, self.sizes[runs]).astype(np.int64)
        runs = runs[np.argsort(owners, kind="stable")]
        return ranges(self.starts[runs], self.sizes[runs]), counts


def select_identities(
    index: LabelIndex, count: int, bounds: tuple[int, int], pool: IdentityPool, seed: int
) -> Ints:
    """The labels of ``count`` identities whose numbers of images are within ``bounds``."""
    labels, sizes = index.identities()
    order = shuffled(len(labels), seed)
    half = len(order) // 2
    pooled = {"first": order[:half], "last": order[len(order) - half :], "all": order}[pool]
    fits = (sizes >= bounds[0]) & (sizes <= bounds[1])
    fitting = pooled[fits[pooled]]
    if len(fitting) < count:
        where = "" if pool == "all" else f" in the {pool} half ({fits.sum():,} in all)"
        raise DataError(
            f"only {len(fitting):,} identities{where} have {bounds[0]} to {bounds[1]} images, "
            f"but identities is {count}. Lower it, or widen min_images and max_images: the "
            f"{len(labels):,} identities here have {sizes.min():,} to {sizes.max():,}."
        )
    return labels[fitting[:count]]
