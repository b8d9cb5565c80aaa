"""One pass over a TFRecord shard: hash it, check every CRC, and read every label."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shardsmith.core.errors import DataError, inline
from shardsmith.core.impostors import read_head
from shardsmith.formats import tfrecord
from shardsmith.formats.example import IMAGE_KEY, LABEL_KEY, Feature, decode_example, parse_features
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


class Located(NamedTuple):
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
                if record.fault:
                    raise DataError(record.fault)
                features = parse_features(record.data)
                _only(features, keys.image, "bytes_list")
                label = _only(features, keys.label, "int64_list")[0]
            except DataError as error:
                faults.append((record.place, str(error)))
                continue
            columns["offset"].append(record.offset)
            columns["size"].append(len(record.data) + tfrecord.OVERHEAD_BYTES)
            columns["position"].append(record.number)
            columns["label"].append(label)
            if label not in names:
                names[label] = [_text(features, key) for key in _NAME_KEYS]
        facts = {"xxh3_128": stream.xxh3_128(), "compression": compression, "faults": faults}
    listed = [[label, *pair] for label, pair in names.items()]
    return Entry({k: np.array(v) for k, v in columns.items()}, {**facts, "names": listed})


def picture_of(keys: Keys, record: bytes) -> bytes:
    """The encoded picture in a framed record."""
    picture: bytes = _only(parse_features(tfrecord.unframe(record)), keys.image, "bytes_list")[0]
    return picture


def features_of(keys: Keys, record: bytes) -> dict[str, Feature]:
    """All features of a framed record but its label, with the picture under ImageNet's key."""
    features = decode_example(tfrecord.unframe(record))
    del features[next(key for key in keys.label if key in features)]
    features[IMAGE_KEY] = features.pop(next(key for key in keys.image if key in features))
    return features


def _only(features: Mapping[str, Any], keys: tuple[str, ...], kind: str) -> Sequence[Any]:
    """The values, which must be one, of the first of ``keys`` that is there. Copies nothing."""
    for key in keys:
        if key in features:
            values: Sequence[Any] = getattr(features[key], kind).value
            if len(values) == 1:
                return values
            found = features[key].WhichOneof("kind")
            count = len(getattr(features[key], found or kind).value)
            raise DataError(
                f"has {count} values in the {found or 'feature'} {key}, "
                f"but needs one, of the kind {kind}."
            )
    present = inline(sorted(features)) or "none"
    raise DataError(f"has no feature {' or '.join(keys)}. Its features are {present}.")


def _text(features: Mapping[str, Any], key: str) -> str | None:
    values = features[key].bytes_list.value if key in features else ()
    return str(values[0], errors="replace") or None if values else None
