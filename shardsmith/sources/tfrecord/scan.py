"""One pass over a TFRecord shard: hash it, check every CRC, and read every label."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.errors import DataError, inline
from shardsmith.core.impostors import read_head
from shardsmith.formats import tfrecord
from shardsmith.formats.example import IMAGE_KEY, LABEL_KEY, Feature, decode_example
from shardsmith.sources.files.cache import Entry
from shardsmith.sources.files.streams import Stream, open_stream

_NAME_KEYS = ("image/class/text", "image/class/synset")
_AGAIN = "Copy the file again."


@dataclass(frozen=True)
class Keys:
    """Where an Example may hold its picture and its label: the first key that it has counts."""

    image: tuple[str, ...] = (IMAGE_KEY, "image")
    label: tuple[str, ...] = (LABEL_KEY, "label")

    @classmethod
    def of(cls, image: str | None, label: str | None) -> "Keys":
        return cls((image,) if image else cls.image, (label,) if label else cls.label)


@dataclass(frozen=True, slots=True)
class Located:
    """A record and its place in the uncompressed stream, or what is wrong at that place."""

    number: int
    offset: int
    data: bytes
    fault: str | None = None

    @property
    def place(self) -> str:
        return f"record {self.number} at offset {self.offset}"


def located_records(stream: Stream) -> Iterator[Located]:
    """Every record. Where the framing is lost, the last one says so."""
    number = offset = 0
    try:
        for data, is_sound in tfrecord.read_records(stream.reader.read):
            fault = None if is_sound else f"{tfrecord.BAD_DATA_CRC} {_AGAIN}"
            yield Located(number, offset, data, fault)
            number, offset = number + 1, offset + len(data) + tfrecord.OVERHEAD_BYTES
    except DataError as error:
        yield Located(number, offset, b"", f"{error} Nothing after it can be read. {_AGAIN}")


def scan(keys: Keys, path: Path) -> Entry:
    """An entry for `source_of_shards`. Its fact "names" lists [label, text, synset]."""
    compression = tfrecord.compression_of(read_head(path))
    columns = {
        "offset": array("q"),
        "size": array("I"),
        "position": array("I"),
        "label": array("q"),
    }
    faults: list[tuple[str, str]] = []
    names: dict[int, list[str | None]] = {}
    with open_stream(path, compression) as stream:
        for record in located_records(stream):
            try:
                label = _label_of(record, keys)
            except DataError as error:
                faults.append((record.place, str(error)))
                continue
            columns["offset"].append(record.offset)
            columns["size"].append(len(record.data) + tfrecord.OVERHEAD_BYTES)
            columns["position"].append(record.number)
            columns["label"].append(label)
            if label not in names:
                features = decode_example(record.data, _NAME_KEYS)
                names[label] = [_text(features.get(key)) for key in _NAME_KEYS]
        facts = {"xxh3_128": stream.xxh3_128(), "compression": compression, "faults": faults}
    listed = [[label, *pair] for label, pair in names.items()]
    return Entry({k: np.array(v) for k, v in columns.items()}, {**facts, "names": listed})


def picture_of(keys: Keys, record: bytes) -> bytes:
    """The encoded picture in a framed record."""
    data = tfrecord.unframe(record)
    picture: bytes = _one(data, decode_example(data, keys.image), keys.image, "bytes_list")
    return picture


def features_of(keys: Keys, record: bytes) -> dict[str, Feature]:
    """All features of a framed record but its label, with the picture under ImageNet's key."""
    features = decode_example(tfrecord.unframe(record))
    del features[next(key for key in keys.label if key in features)]
    features[IMAGE_KEY] = features.pop(next(key for key in keys.image if key in features))
    return features


def _label_of(record: Located, keys: Keys) -> int:
    """Raises unless the record is sound, and has one picture and one label."""
    if record.fault:
        raise DataError(record.fault)
    features = decode_example(record.data, (*keys.image, *keys.label))
    _one(record.data, features, keys.image, "bytes_list")
    return int(_one(record.data, features, keys.label, "int64_list"))


def _one(data: bytes, features: dict[str, Feature], keys: tuple[str, ...], kind: str) -> Any:
    key = next((key for key in keys if key in features), None)
    if key is None:
        present = inline(list(decode_example(data))) or "none"
        raise DataError(f"has no feature {' or '.join(keys)}. Its features are {present}.")
    found, values = features[key]
    if found != kind or len(values) != 1:
        raise DataError(
            f"has {len(values)} values in the {found or 'feature'} {key}, "
            f"but needs one, of the kind {kind}."
        )
    return values[0]


def _text(feature: Feature | None) -> str | None:
    if feature is None or feature.kind != "bytes_list" or not feature.values:
        return None
    return str(feature.values[0], errors="replace") or None
