"""TFRecord shards as a source."""

import dataclasses
import functools
import re
from collections.abc import Collection
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.formats.series import SPLITS, split_of_file
from shardsmith.formats.shards import ShardNames, find_shards, index_shards, source_of_shards
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.features import features_of, image_of, image_spans
from shardsmith.formats.tfrecord.runs import Keys
from shardsmith.formats.tfrecord.scan import class_names, scan
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.streams import first_bytes

_BESIDE_SHARDS = re.compile(
    r"\.(idx|index|json|txt|md|csv|tsv|ya?ml|log|py|sh|dvc|md5|sha\d*|crc|sfv)(sums?)?$", re.I
)
_SHARD = re.compile(r"\d-of-\d+(\.(gz|zz|zlib))?$|\.(tfrecords?|tfrec|records?)([-_.]|$)", re.I)


def open_tfrecords(
    path: Path,
    pool: Pool,
    keys: Keys,
    keep_features: bool = False,
    splits: Collection[str] = SPLITS,
) -> Source:
    """Payloads are encoded images or, with ``keep_features``, mappings of features."""
    root, found = find_shards(path, is_shard, "TFRecord shards")
    names = {split: shards for split, shards in found.items() if split in splits}
    return read_shards(path, root, names, pool, keys, keep_features)


def read_shards(
    path: Path,
    root: Path,
    names: ShardNames,
    pool: Pool,
    keys: Keys,
    keep_features: bool = False,
) -> Source:
    indexed = index_shards(root, names, functools.partial(scan, keys), repr(keys), pool)
    extract = functools.partial(features_of if keep_features else image_of, keys)
    locate = None if keep_features else functools.partial(image_spans, keys)
    source = source_of_shards(path, "tfrecord", names, indexed, extract, locate)
    return dataclasses.replace(source, classes=class_names(entry for _, entry in indexed))


def is_shard(path: Path) -> bool:
    """By content or, so that a damaged shard is reported rather than passed over, by name."""
    if _BESIDE_SHARDS.search(path.name) or is_image_name(path.name):
        return False
    if _SHARD.search(path.name) or (split_of_file(path.name) and not path.suffix):
        return True
    return has_records(path)


def has_records(path: Path) -> bool:
    """Whether a file begins with a TFRecord, compressed or not."""
    try:
        head = first_bytes(path, tfrecord.HEAD_BYTES)
        if (compression := tfrecord.compression_of(head)) != "none":
            head = first_bytes(path, tfrecord.HEAD_BYTES, compression)
    except (DataError, OSError):
        return False
    return tfrecord.begins_plainly(head)
