"""The image, the label and the other features of a record."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, inline
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.example import IMAGE_KEY, Feature, decode_example, parse_features
from shardsmith.formats.tfrecord.glance import glance
from shardsmith.formats.tfrecord.runs import Keys


def image_of(keys: Keys, record: bytes) -> bytes:
    """The encoded image in a framed record."""
    image: bytes = only(parse_features(tfrecord.unframe(record)), keys.image, "bytes_list")[0]
    return image


def image_spans(
    keys: Keys, view: memoryview, starts: Ints, stops: Ints
) -> tuple[Ints, Ints] | None:
    """Where `image_of` would find each of these records' images, if all are usual."""
    if not tfrecord.are_sound(view, starts, stops):
        return None
    found = glance(view, starts + tfrecord.HEAD_BYTES, stops - 4).only_bytes(keys.image)
    return (found.start, found.stop) if found.is_found.all() else None


def features_of(keys: Keys, record: bytes) -> dict[str, Feature]:
    """All features of a framed record but its label, with the image under ImageNet's key."""
    features = decode_example(tfrecord.unframe(record))
    del features[next(key for key in keys.label if key in features)]
    features[IMAGE_KEY] = features.pop(next(key for key in keys.image if key in features))
    return features


def only(features: Mapping[str, Any], keys: tuple[str, ...], kind: str) -> Sequence[Any]:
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
