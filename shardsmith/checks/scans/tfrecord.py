"""A TFRecord shard: both CRCs of every record, its features, and its DALI index."""

import math
from array import array
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from shardsmith.checks.dataset import Shard
from shardsmith.checks.scans.glance import glance
from shardsmith.checks.scans.result import Request, Scan, decoding_fault
from shardsmith.checks.scans.tfrecord_in_place import read_usual
from shardsmith.checks.scans.tfrecord_index import check_index
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, inline
from shardsmith.core.impostors import read_head
from shardsmith.formats.example import IMAGE_KEY, Feature, decode_example
from shardsmith.formats.tfrecord import OVERHEAD_BYTES, compression_of
from shardsmith.images.sniff import picture_type
from shardsmith.sources.files.streams import open_stream
from shardsmith.sources.tfrecord.scan import Keys, Located, located_records

PLANES = ("image", "mask", "portrait_mask")


def scan(request: Request, shard: Shard, found: Scan) -> None:
    sizes = _read_in_place(request, shard, found)
    if sizes is None:
        sizes = _read_as_stream(request, shard, found)
    if shard.companion and sizes is not None:
        check_index(request, shard, sizes, found.ledger)


def _read_in_place(request: Request, shard: Shard, found: Scan) -> Ints | None:
    """The size of each record. None, with ``found`` untouched, unless the shard is a usual one."""
    path, keys = request.root / shard.name, Keys.of(request.image_key, request.label_key)
    is_plain_check = not (request.deep or request.wants_proofs) and keys == Keys()
    if not is_plain_check or request.content not in (None, "classification"):
        return None
    usual = read_usual(path, request.wants_contents)
    if usual is None or not len(usual.sizes):
        return None
    found.files[shard.name] = int(usual.sizes.sum()), usual.xxh3_128
    found.is_whole, found.count = True, len(usual.sizes)
    found.labels, found.contents = usual.labels, usual.contents
    found.encoding = {"compression": "none", "content": "classification"}
    return usual.sizes


def _read_as_stream(request: Request, shard: Shard, found: Scan) -> Ints | None:
    """The size of each record, if the framing holds."""
    path, sizes = request.root / shard.name, array("q")
    reader, is_framed = _Reader(request, shard.name, found), True
    compression = compression_of(read_head(path))
    with open_stream(path, compression) as stream:
        for record in located_records(stream):
            sizes.append(len(record.data) + OVERHEAD_BYTES)
            try:
                if record.fault:
                    is_framed = False
                    raise DataError(record.fault)
                reader.add(record)
            except DataError as fault:
                found.ledger.error("framing", shard.name, str(fault), record.place)
        found.files[shard.name] = path.stat().st_size, stream.xxh3_128()
    found.count = len(reader.contents)
    found.encoding = {"compression": compression, "content": reader.content}
    found.is_whole = found.count == len(sizes)
    found.labels = np.array(reader.labels) if reader.content == "classification" else None
    found.contents = np.array(reader.contents) if request.wants_contents else None
    found.proofs = np.array(reader.proofs) if request.wants_proofs else None
    return np.array(sizes) if is_framed else None


def content_of(data: bytes, keys: Keys) -> str:
    """What the records of a shard hold, judged by one of them."""
    try:
        features = decode_example(data)
    except DataError:
        return "bytes"
    if all(key in features for key in PLANES):
        return "segmentation"
    picture = next((features[key].values for key in keys.image if key in features), [])
    is_picture = len(picture) == 1 and isinstance(picture[0], bytes) and picture_type(picture[0])
    if not (is_picture or IMAGE_KEY in features):
        return "features"
    label = next((features[key] for key in keys.label if key in features), None)
    is_labelled = label and label.kind == "int64_list" and len(label.values) == 1
    return "classification" if is_labelled else "pictures"


class _Reader:
    """Keeps a label and a digest of each record."""

    def __init__(self, request: Request, name: str, found: Scan) -> None:
        self._request, self._name, self._found = request, name, found
        self._keys = Keys.of(request.image_key, request.label_key)
        self._may_glance = self._keys == Keys() and not request.deep
        self._wanted = (*self._keys.image, *self._keys.label)
        self.content = request.content or ("classification" if request.label_key else None)
        self.labels, self.contents, self.proofs = array("q"), array("Q"), array("Q")

    def add(self, record: Located) -> None:
        self.content = self.content or content_of(record.data, self._keys)
        request, fault = self._request, None
        content: bytes | memoryview = record.data
        if self.content == "classification" and self._may_glance and (seen := glance(record.data)):
            content = seen[0]
            self.labels.append(seen[1])
        elif self.content in ("classification", "pictures"):
            features = decode_example(record.data, self._wanted)
            content = picture = _only(record, features, self._keys.image, "bytes_list")
            if self.content == "classification":
                self.labels.append(_only(record, features, self._keys.label, "int64_list"))
            fault = decoding_fault(picture, request.size) if request.deep else None
        elif self.content == "segmentation":
            wanted = PLANES if request.deep else PLANES[:1]
            features = decode_example(record.data, wanted)
            planes = [_only(record, features, (key,), "bytes_list") for key in wanted]
            content, fault = planes[0], self._planes_fault(*planes) if request.deep else None
        elif self.content == "features" and request.deep:
            decode_example(record.data)
        if fault:
            self._found.ledger.error("decode", self._name, fault, record.place)
        self.contents.append(xxh3_64_intdigest(content) if request.wants_contents else 0)
        if request.wants_proofs:
            self.proofs.append(xxh3_64_intdigest(record.data))

    def _planes_fault(self, image: bytes, mask: bytes, portrait: bytes) -> str | None:
        side = self._request.size or math.isqrt(len(mask))
        for key, plane, depth in zip(PLANES, (image, mask, portrait), (3, 1, 1), strict=True):
            if len(plane) != depth * side**2:
                return f"has {len(plane):,} bytes of {key}, but needs {side} x {side} x {depth}."
        values = np.frombuffer(mask, np.uint8)
        self._found.mask_values.update(np.flatnonzero(np.bincount(values)).tolist())
        if (values > 0).tobytes() != portrait:
            return "has a portrait_mask that is not 1 just where its mask is above 0. Rebuild it."
        return None


def _only(record: Located, features: dict[str, Feature], keys: tuple[str, ...], kind: str) -> Any:
    for key in keys:
        if (feature := features.get(key)) and feature.kind == kind and len(feature.values) == 1:
            return feature.values[0]
    present = inline(list(decode_example(record.data))) or "none"
    raise DataError(f"needs one value in a {kind} {' or '.join(keys)}. Its features are {present}.")
