"""A TFRecord shard: both CRCs of every record, its features, and its DALI index."""

import math
from array import array
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from shardsmith.checks.dataset import Shard
from shardsmith.checks.scans.result import Request, Scan, decoding_fault
from shardsmith.checks.scans.tfrecord_index import check_index
from shardsmith.core.errors import DataError, inline
from shardsmith.core.impostors import read_head
from shardsmith.formats.tfrecord.codec import compression_of
from shardsmith.formats.tfrecord.example import IMAGE_KEY, Feature, decode_example
from shardsmith.formats.tfrecord.runs import Keys, Located, Run, runs_of
from shardsmith.images.sniff import image_type
from shardsmith.storage.windows import open_window

PLANES = ("image", "mask", "portrait_mask")


def scan(request: Request, shard: Shard, found: Scan) -> None:
    path, reader = request.root / shard.name, _Reader(request, shard.name, found)
    compression, sizes = compression_of(read_head(path)), [np.zeros(0, np.int64)]
    with open_window(path, compression) as window:
        for run in runs_of(window, reader.keys, request.wants_contents):
            if isinstance(run, Run):
                sizes.append(np.diff(run.bounds))
                reader.add_run(run)
            else:
                reader.add(run)
        found.files[shard.name] = path.stat().st_size, window.xxh3_128()
    found.count = len(reader.contents)
    found.encoding = {"compression": compression, "content": reader.content}
    found.is_whole = reader.is_framed and found.count == sum(map(len, sizes))
    found.labels = np.array(reader.labels) if reader.content == "classification" else None
    found.contents = np.array(reader.contents) if request.wants_contents else None
    found.proofs = np.array(reader.proofs) if request.wants_proofs else None
    if shard.companion and reader.is_framed:
        check_index(request, shard, np.concatenate(sizes), found.ledger)


def content_of(data: bytes, keys: Keys) -> str:
    """What the records of a shard hold, judged by one of them."""
    try:
        features = decode_example(data)
    except DataError:
        return "bytes"
    if all(key in features for key in PLANES):
        return "segmentation"
    image = next((features[key].values for key in keys.image if key in features), [])
    is_image = len(image) == 1 and isinstance(image[0], bytes) and image_type(image[0])
    if not (is_image or IMAGE_KEY in features):
        return "features"
    label = next((features[key] for key in keys.label if key in features), None)
    is_labelled = label and label.kind == "int64_list" and len(label.values) == 1
    return "classification" if is_labelled else "images"


class _Reader:
    """Keeps a label and a digest of each record."""

    def __init__(self, request: Request, name: str, found: Scan) -> None:
        self._request, self._name, self._found = request, name, found
        self.keys = Keys.of(request.image_key, request.label_key)
        self._wanted = (*self.keys.image, *self.keys.label)
        self.content = request.content or ("classification" if request.label_key else None)
        self.labels, self.contents, self.proofs = array("q"), array("Q"), array("Q")
        self.is_framed = True

    def add_run(self, run: Run) -> None:
        if self.content is None and run.is_sound[0]:
            self.content = content_of(run.located(0).data, self.keys)
        is_plain_check = not (self._request.deep or self._request.wants_proofs)
        in_bulk = run.is_usual & (is_plain_check and self.content == "classification")
        first = 0
        for row in [*np.flatnonzero(~in_bulk).tolist(), len(run)]:
            if first < row:
                self.labels.frombytes(run.labels[first:row].tobytes())
                self.contents.frombytes(run.contents[first:row].tobytes())
            if row < len(run):
                self.add(run.located(row))
            first = row + 1

    def add(self, record: Located) -> None:
        try:
            if record.fault:
                self.is_framed = False
                raise DataError(record.fault)
            self._parse(record)
        except DataError as fault:
            self._found.ledger.error("framing", self._name, str(fault), record.place)

    def _parse(self, record: Located) -> None:
        self.content = self.content or content_of(record.data, self.keys)
        request, content, fault = self._request, record.data, None
        if self.content in ("classification", "images"):
            features = decode_example(record.data, self._wanted)
            content = _only(record, features, self.keys.image, "bytes_list")
            if self.content == "classification":
                self.labels.append(_only(record, features, self.keys.label, "int64_list"))
            fault = decoding_fault(content, request.size) if request.deep else None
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
