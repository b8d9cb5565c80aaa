"""The pin of a dataset: read it from the folder or a file, or make it from a plan."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, located
from shardsmith.core.hashing import digest
from shardsmith.core.index import DIGEST, Digests, Origins, Rejection, SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.plan import Plan
from shardsmith.core.progress import counted, log
from shardsmith.formats.base import ShardSet
from shardsmith.formats.dataset import listed_dataset, listed_in, open_intact
from shardsmith.images.decode import decode_as_seen, encode_png
from shardsmith.images.sniff import image_type
from shardsmith.sidecars import partition as partition_file
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE, Manifest, by_shard, read_classes
from shardsmith.sidecars.pin import (
    NO_LABEL,
    PIN,
    Pin,
    PinnedShard,
    Sample,
    match,
    parse_pin,
    short_digest,
)
from shardsmith.sidecars.provenance import parse_provenance
from shardsmith.storage.content import content_digests
from shardsmith.storage.files import read_bytes
from shardsmith.storage.walk import require_exists


def read_pin(path: Path, pool: Pool) -> Pin:
    """Return the pin of a dataset's folder, or the one in a pin file."""
    require_exists(path)
    if not path.is_dir():
        content = read_bytes(path)
        with located(path):
            return parse_pin(content)
    if not (path / MANIFEST).exists():
        raise DataError(f"{path}: has no {MANIFEST}. Name the folder of one dataset.")
    dataset = listed_dataset(path)
    if (text := _listed_file(dataset, PIN)) is not None:
        with located(path / PIN):
            return parse_pin(text)
    assert dataset.manifest
    if not dataset.shards:
        raise DataError(
            f"{path}: holds indices, but nothing that names their samples. With the source as it "
            "was, build it again with --from-partition and its partition.json, and use that."
        )
    parameters = {}
    if (text := _listed_file(dataset, partition_file.FILE_NAME)) is not None:
        parameters = partition_file.decode(text, str(path)).settings
    shards = [PinnedShard(own[0].records or 0, "", own) for own in by_shard(dataset.manifest.files)]
    samples = _samples_in(dataset, pool)
    if dataset.format.output and dataset.format.output.is_loose:
        shards = [PinnedShard(len(samples))]
    return Pin(dataset.manifest.pipeline, parameters, read_classes(path), shards, samples)


def identities(index: SampleIndex, rows: Ints) -> list[tuple[str, str]]:
    """Return the name and the digest of each row, for `match`."""
    assert index.digests is not None
    digests = map(short_digest, index.digests[rows])
    return list(zip(map(index.name, rows.tolist()), digests, strict=True))


def planned_samples(source: Source, plan: Plan, digests: Digests, keys: Ints) -> Iterator[Sample]:
    """Yield a plan's samples. ``digests`` and ``keys`` have a value for each of its records."""
    for number, part in enumerate(plan.parts):
        split: Any = part.split
        for n in range(plan.bounds[number], plan.bounds[number + 1]):
            label = NO_LABEL if plan.labels is None else int(plan.labels[n])
            name = source.name(int(plan.rows[n]))
            yield Sample(name, short_digest(digests[n]), label, split, part.client, int(keys[n]))


def warn_of_leaks(folder: Path, old: Manifest, source: Source, plan: Plan, pool: Pool) -> None:
    """Say how many held-out samples of the dataset in ``folder`` the plan puts into training."""
    with contextlib.suppress(DataError):  # a damaged dataset may well be replaced
        dataset = listed_in(folder / MANIFEST, old)
        if (text := _listed_file(dataset, PIN)) is not None:
            held = [each for each in parse_pin(text).samples if each.split != "train"]
        else:
            held = _samples_in(dataset, pool, splits=("val", "test"))
        if not held:
            return
        digests = content_digests(source, plan.rows, pool)
        new = list(planned_samples(source, plan, digests, plan.rows))
        found = np.flatnonzero(match(held, [each[:2] for each in new]) >= 0).tolist()
        if moved := [new[n].name for n in found if new[n].split == "train"]:
            log.warning(
                "%s: %s of its %s moved into training, such as %s. To prevent that, build with "
                "--extend and the dataset or its pin; under DVC, set extend and run `make pin`.",
                *(folder, f"{len(moved):,}", counted(len(held), "held-out sample"), moved[0]),
            )


def _listed_file(dataset: ShardSet, name: str) -> bytes | None:
    """The content of a small file, if the manifest lists it."""
    assert dataset.manifest
    for file in dataset.manifest.files:
        if file.path == name:
            if digest(content := read_bytes(dataset.root / name)) != file.xxh3_128:
                raise DataError(f"{dataset.root / name}: is not what {MANIFEST} lists. Restore it.")
            return content
    return None


def _samples_in(dataset: ShardSet, pool: Pool, splits: Sequence[str] = ()) -> list[Sample]:
    """Those of some splits, or all: names from the provenance, and the rest from the shards."""
    assert dataset.manifest
    names = _names(_listed_origins(dataset))
    shards = dataset.manifest.shards
    places: list[Any] = [(s.split, s.client) for s in shards for _ in range(s.records or 0)]
    samples: dict[int, Sample] = {}
    for split in splits or dict.fromkeys(shard.split for shard in dataset.shards):
        if not (own := [shard for shard in dataset.shards if shard.split == split]):
            continue
        held = open_intact(dataset, own, pool, hashes=True)
        positions = [n for n, place in enumerate(places) if place[0] == split]
        if len(held) != len(positions) or len(names) != len(places):
            raise DataError(f"{dataset.root}: lacks records. Run `shardsmith validate` on it.")
        digests = np.zeros(len(held), DIGEST)
        if _holds_copies(dataset, held):
            digests = content_digests(held, np.arange(len(held)), pool)
        keys = dataset.format.keys(held) or positions
        for n, content, label, key in zip(positions, digests, held.labels, keys, strict=True):
            own_split, client = places[n]
            samples[n] = Sample(names[n], short_digest(content), int(label), own_split, client, key)
    return [samples[n] for n in sorted(samples)]


def _names(origins: Origins) -> list[str]:
    """As a source names its samples."""
    files = map(origins.names.__getitem__, origins.file.tolist())
    if not origins.position.any():
        return list(files)
    pairs = zip(files, origins.position.tolist(), strict=True)
    return list(itertools.starmap("{}, record {}".format, pairs))


def _holds_copies(dataset: ShardSet, held: Source) -> bool:
    """Whether its images are the source's own bytes, and so have their digests."""
    assert dataset.manifest
    output, parameters = dataset.format.output, dataset.manifest.parameters
    is_changed = parameters.get("size") or parameters.get("rotate")
    is_copying = dataset.manifest.pipeline in ("split", "face", "imagenet") and not is_changed
    if not is_copying or output is None or output.stores_pixels:
        return False
    if parameters.get("standalone"):  # with no pin.json, then, these are copies
        return True
    # Bare pixels, such as CIFAR's, became PNGs. Nothing but their encoding tells of that.
    (first,) = held.store.take(np.arange(1)).read()
    is_packed = _listed_origins(dataset).position.any()
    is_png = is_packed and not isinstance(first, Rejection) and image_type(first) == "png"
    return not (is_png and encode_png(np.asarray(decode_as_seen(bytes(first)))) == first)


def _listed_origins(dataset: ShardSet) -> Origins:
    content = _listed_file(dataset, PROVENANCE)
    with located(dataset.root / PROVENANCE):
        return parse_provenance(content or b"")
