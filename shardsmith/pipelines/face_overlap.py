"""Find the people whom a pretraining split and a federated split of `face` both hold.

A model that was pretrained on the people of a probe set scores too well on it.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardsmith.core.index import Digests, Fingerprint
from shardsmith.core.parallel import Pool
from shardsmith.formats.dataset import listed_dataset, open_intact
from shardsmith.sidecars.manifest import read_classes, read_manifest
from shardsmith.storage.content import content_digests


@dataclass(frozen=True)
class Population:
    """The identities of a dataset, by the labels or folder names that they have in its source."""

    identities: frozenset[int | str]
    source: Fingerprint
    image_digests: Callable[[], Digests]  # reads every image, so it is called only in doubt

    @classmethod
    def of_dataset(cls, folder: Path, pool: Pool) -> "Population":
        """Read the population of a folder that `face` wrote."""
        identities = frozenset(each.source for each in read_classes(folder))
        digests = functools.partial(_image_digests, folder, pool)
        return cls(identities, read_manifest(folder).source, digests)

    def shared_with(self, other: "Population") -> list[int | str]:
        """The identities that both have, sorted; none if the two come from different sources."""
        shared = self.identities & other.identities
        # Label 7 of another source is another person. But fingerprints also differ for one tree
        # of loose files, since each covers only the files that were used: the images then decide.
        if shared and (
            self.source == other.source
            or np.isin(self.image_digests(), other.image_digests()).any()
        ):
            return sorted(shared, key=lambda each: (isinstance(each, str), each))
        return []


def _image_digests(folder: Path, pool: Pool) -> Digests:
    dataset = listed_dataset(folder)
    images = open_intact(dataset, dataset.shards, pool, hashes=True)
    return content_digests(images, np.arange(len(images)), pool)
