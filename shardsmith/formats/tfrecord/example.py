"""tf.train.Example without TensorFlow.

Parsing is protobuf's. Writing is by hand, since protobuf promises no key order and would copy
each image twice.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError

Kind = Literal["bytes_list", "float_list", "int64_list"]
Piece = bytes | memoryview

IMAGE_KEY = "image/encoded"
LABEL_KEY = "image/class/label"

_IMAGE_KEY_FIELD = b"\n%c%b" % (len(IMAGE_KEY), IMAGE_KEY.encode())
_FIELD_OF: dict[Kind, int] = {"bytes_list": 1, "float_list": 2, "int64_list": 3}


class Feature(NamedTuple):
    """A list of values of one kind. A feature that was never set has no kind."""

    kind: Kind | None
    values: Sequence[Any]


def encode_example(features: Mapping[str, Any]) -> bytes:
    """An Example with its keys in byte order. See `as_feature` for the values."""
    return b"".join(example_pieces(features))


def example_pieces(features: Mapping[str, Any]) -> list[Piece]:
    """The same bytes as `encode_example`, in pieces that share the values' memory."""
    entries: list[Piece] = []
    for key in sorted(features, key=str.encode):
        value = _field(2, _feature_pieces(as_feature(key, features[key])))
        entries += _field(1, _field(1, [key.encode()]) + value)
    return _field(1, entries)


def labelled_image_pieces(image: Piece, label: int) -> list[Piece]:
    """`example_pieces` of an image and its label alone, at a fraction of the cost."""
    head = b""  # from the inside out: value, list, Feature, entry, Features
    for before in (b"\n", b"\n", _IMAGE_KEY_FIELD + b"\x12", _label_entry(label) + b"\n", b"\n"):
        head = before + _varint(len(head) + len(image)) + head
    return [head, image]


@functools.lru_cache(maxsize=2**12)
def _label_entry(label: int) -> bytes:
    """An Example's entry for the label, whose key sorts before the image's."""
    return b"".join(example_pieces({LABEL_KEY: label})[1:])


def labelled_image_sizes(lengths: Ints, labels: Ints) -> Ints:
    """The sizes of Examples that hold only an image of each length, and its label from 0."""

    def varint(values: Any) -> Any:
        return np.searchsorted(1 << np.arange(7, 63, 7), values, side="right") + 1

    def field(size: Any) -> Any:
        return 1 + varint(size) + size

    def entry(key: str, value_size: Any) -> Any:
        return field(field(len(key)) + field(field(field(value_size))))

    sizes: Ints = field(entry(IMAGE_KEY, lengths) + entry(LABEL_KEY, varint(labels)))
    return sizes


def as_feature(key: str, value: Any) -> Feature:
    """Bytes, text, a number, a list or array of one of those, or a `tf.train.Feature`."""
    if isinstance(value, Feature):
        return value
    if isinstance(value, bytes):
        return Feature("bytes_list", [value])
    if isinstance(value, memoryview):
        return Feature("bytes_list", [value.cast("B") if value.c_contiguous else value.tobytes()])
    if isinstance(value, np.ndarray) and value.dtype.kind in "SUO":
        value = value.ravel().tolist()
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return Feature("int64_list", [int(value)])
    if hasattr(value, "WhichOneof"):
        return _from_message(value)
    members = value if isinstance(value, list | tuple) else [value]
    if members and all(isinstance(each, bytes | bytearray | str) for each in members):
        return Feature("bytes_list", [_as_bytes(key, each) for each in members])
    return _numbers(key, value)


def decode_example(data: bytes) -> dict[str, Feature]:
    """The features of an Example, in the order of their keys."""
    found = parse_features(data)
    return {key: _from_message(found[key]) for key in sorted(found)}


def parse_features(data: bytes) -> Mapping[str, Any]:
    """protobuf's own Feature messages by key. A value is copied only when it is asked for."""
    example_type, decode_error = message_types()
    try:
        features: Mapping[str, Any] = example_type.FromString(data).features.feature
    except (decode_error, UnicodeError):
        raise DataError("is not a tf.train.Example.") from None
    return features


def _as_bytes(key: str, value: bytes | bytearray | str) -> bytes:
    try:
        return value.encode() if isinstance(value, str) else bytes(value)
    except UnicodeError:
        raise DataError(f"has text in the feature {key} that is not UTF-8. Give bytes.") from None


def _numbers(key: str, value: Any) -> Feature:
    try:
        numbers = np.asarray(value).ravel()
    except ValueError:  # ragged lists
        numbers = np.array([None])
    is_whole = isinstance(value, list | tuple) and all(isinstance(each, int) for each in value)
    if numbers.dtype.kind == "f" and not (is_whole and len(numbers)):  # NumPy rounds huge integers
        return Feature("float_list", numbers.tolist())
    if numbers.dtype.kind in "iub" and int(numbers.max(initial=0)) < 2**63:
        return Feature("int64_list", numbers.astype(np.int64).tolist())
    raise DataError(
        f"has the feature {key} of type {type(value).__name__}. "
        "Give bytes, text, floats or 64-bit integers, or a list or array of one of those."
    )


def _from_message(feature: Any) -> Feature:
    kind = feature.WhichOneof("kind")
    return Feature(kind, getattr(feature, kind).value[:] if kind else [])


def _feature_pieces(feature: Feature) -> list[Piece]:
    if feature.kind is None:
        return []
    if feature.kind == "bytes_list":
        values = [piece for value in feature.values for piece in _field(1, [value])]
    elif not feature.values:
        values = []
    elif feature.kind == "float_list":
        values = _field(1, [np.array(feature.values, "<f4").tobytes()])
    else:
        values = _field(1, [b"".join(_varint(value % 2**64) for value in feature.values)])
    return _field(_FIELD_OF[feature.kind], values)


def _field(number: int, content: list[Piece]) -> list[Piece]:
    return [bytes([number << 3 | 2]) + _varint(sum(map(len, content))), *content]


@functools.lru_cache(maxsize=4096)
def _varint(value: int) -> bytes:
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)


@functools.cache
def message_types() -> tuple[Any, type[Exception]]:
    """The message class and its error. A pool of its own keeps it from TensorFlow's."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.message import DecodeError

    field = descriptor_pb2.FieldDescriptorProto
    one, many, message = field.LABEL_OPTIONAL, field.LABEL_REPEATED, field.TYPE_MESSAGE
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    value_types = (field.TYPE_BYTES, field.TYPE_FLOAT, field.TYPE_INT64)
    for (kind, number), value_type in zip(_FIELD_OF.items(), value_types, strict=True):
        values = file.message_type.add(name=f"List{number}")
        values.field.add(name="value", number=1, label=many, type=value_type)
        feature.field.add(
            name=kind, number=number, label=one, type=message, type_name=values.name, oneof_index=0
        )
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, label=one, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, label=one, type=message, type_name="Feature")
    features.field.add(name="feature", number=1, label=many, type=message, type_name=entry.name)
    example = file.message_type.add(name="Example")
    example.field.add(name="features", number=1, label=one, type=message, type_name="Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example")), DecodeError
