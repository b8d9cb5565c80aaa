"""Find features in many tf.train.Examples at once, where they lie.

Protobuf copies every image, and costs more for each record than both of its checksums. This
takes only the plain form that TensorFlow writes, and checks all of it. The rest is protobuf's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, items_at

Marks = NDArray[np.bool_]
Octets = NDArray[np.uint8]

# The tags of fields 1 to 3, each with a length. In a Feature they are the kinds of list.
_FIRST, _SECOND, _THIRD = _BYTES, _FLOATS, _INTEGERS = 0x0A, 0x12, 0x1A
_FEATURES_AT_MOST = 64
_KEY_BYTES_AT_MOST = 256
_INTEGER_BYTES_AT_MOST = 8
_NEXT_THREE = np.arange(3)[:, None]


class Spans(NamedTuple):
    """A range of the buffer for each Example. It is empty where ``is_found`` is not set."""

    is_found: Marks
    start: Ints
    stop: Ints


class _Fields(NamedTuple):
    tag: Ints
    start: Ints
    stop: Ints


@dataclass(frozen=True)
class Glance:
    """``is_plain`` has an entry for each Example. The rest has one for each feature of those."""

    is_plain: Marks
    _view: memoryview
    _example: Ints
    _value: _Fields  # the tag is the kind of list
    _keys: dict[int, tuple[Ints, NDArray[np.bytes_]]]  # by length: the features, and their keys

    @classmethod
    def blind(cls, view: memoryview, count: int) -> "Glance":
        """Leaves so many Examples to protobuf, which is the quicker for a few."""
        none = np.zeros(0, np.int64)
        return cls(np.zeros(count, bool), view, none, _Fields(none, none, none), {})

    def has(self, key: str) -> Marks:
        marks = np.zeros(len(self.is_plain), bool)
        marks[self._example[self._named(key)]] = True
        return marks

    def only_bytes(self, keys: Sequence[str]) -> Spans:
        """The value of the first of ``keys`` that each Example has, if it is one of bytes."""
        return self._only(keys, _BYTES)

    def only_integer(self, keys: Sequence[str]) -> tuple[Marks, Ints]:
        """Likewise if it is one integer: whether it is, and the integer."""
        is_found, start, stop = self._only(keys, _INTEGERS)
        sizes, places = stop - start, np.arange(int((stop - start).max(initial=0)))[:, None]
        octets = np.frombuffer(self._view, np.uint8).take(start + places, mode="clip")
        octets = octets * (places < sizes)
        is_one = (octets >> 7).sum(axis=0, dtype=np.int64) == sizes - 1
        return is_found & is_one, ((octets & 0x7F) << 7 * places).sum(axis=0)

    def _only(self, keys: Sequence[str], kind: int) -> Spans:
        count = len(self.is_plain)
        is_found, feature = np.zeros(count, bool), np.zeros(count, np.int64)
        for key in reversed(keys):
            if len(named := self._named(key)):
                examples = self._example[named]
                feature[examples] = named
                is_once = np.bincount(examples)[examples] == 1
                is_found[examples] = is_once & (self._value.tag[named] == kind)
        is_found &= self.is_plain
        if not len(self._example):
            return Spans(is_found, feature, feature)
        start, stop = self._value.start[feature], self._value.stop[feature]
        return Spans(is_found, start * is_found, stop * is_found)

    def _named(self, key: str) -> Ints:
        name = key.encode(errors="replace")
        if len(name) not in self._keys or not key.isascii():
            return np.zeros(0, np.int64)
        features, names = self._keys[len(name)]
        named: Ints = features[names == name]
        return named


def glance(view: memoryview, starts: Ints, stops: Ints) -> Glance:
    """At the Examples in these ranges, none of which may end where ``view`` does."""
    octets = np.frombuffer(view, np.uint8)
    features = _fields(octets, starts)
    is_plain = (features.tag == _FIRST) & (features.stop == stops)
    example, entry = _entries(octets, features, is_plain)
    key = _fields(octets, entry.start)
    feature = _fields(octets, key.stop)
    listed = _fields(octets, feature.start)
    value = _fields(octets, listed.start)
    is_empty = listed.start == listed.stop
    size = np.where(is_empty, 0, value.stop - value.start)
    are_integers = (size <= _INTEGER_BYTES_AT_MOST) & (octets.take(entry.stop - 1) < 0x80)
    is_sound = (
        (key.tag == _FIRST)
        & (key.stop > key.start)
        & (key.stop <= key.start + _KEY_BYTES_AT_MOST)
        & (feature.tag == _SECOND)
        & (feature.stop == entry.stop)
        & (listed.stop == entry.stop)
        & (is_empty | ((value.tag == _FIRST) & (value.stop == entry.stop)))
        & (
            (listed.tag == _BYTES)
            | ((listed.tag == _FLOATS) & (size & 3 == 0))
            | ((listed.tag == _INTEGERS) & are_integers)
        )
    )
    is_plain[example[~is_sound]] = False
    keys = _keys_by_length(view, key, is_sound)
    for having, names in keys.values():
        if not names.tobytes().isascii():  # it may not be UTF-8 either
            is_plain[example[having]] = False
    kinds = np.where(is_empty, 0, listed.tag)
    return Glance(is_plain, view, example, _Fields(kinds, value.start, value.stop), keys)


def _fields(octets: Octets, at: Ints) -> _Fields:
    """The fields that begin here, read as having a length. The tag is 0 if that is over 28 bits.

    A place past the buffer gives a field that ends past it too, and so fits no Example.
    """
    tag, length = octets.take(at, mode="clip"), octets.take(at + 1, mode="clip").astype(np.int64)
    start = at + 2
    if len(rows := (length > 0x7F).nonzero()[0]):
        later, their_length = start[rows], length[rows] & 0x7F
        second, third, fourth = octets.take(later + _NEXT_THREE, mode="clip").astype(np.int64)
        has_third = second >> 7
        has_fourth = has_third & third >> 7
        their_length |= (second & 0x7F) << 7 | (third & 0x7F) * has_third << 14
        length[rows] = their_length | fourth * has_fourth << 21
        start[rows] = later + has_third + has_fourth + 1
        tag[rows[(has_fourth & fourth >> 7).nonzero()]] = 0
    return _Fields(tag, start, start + length)


def _entries(octets: Octets, features: _Fields, is_plain: Marks) -> tuple[Ints, _Fields]:
    """Each entry of the maps, and its Example. Unmarks those that their entries do not fill."""
    rows = (is_plain & (features.start < features.stop)).nonzero()[0]
    at, end = features.start[rows], features.stop[rows]
    found: list[tuple[Any, ...]] = [(rows[:0],) * 4]
    while len(rows) and len(found) <= _FEATURES_AT_MOST:
        entry = _fields(octets, at)
        found.append((rows, *entry))
        at = entry.stop
        if not (goes_on := at < end).all():
            rows, at, end = rows[goes_on], at[goes_on], end[goes_on]
    is_plain[rows] = False
    example, tag, start, stop = map(np.concatenate, zip(*found, strict=True))
    is_plain[example[(tag != _FIRST) | (stop > features.stop[example])]] = False
    kept = is_plain[example]
    return example[kept], _Fields(tag[kept], start[kept], stop[kept])


def _keys_by_length(
    view: memoryview, key: _Fields, is_sound: Marks
) -> dict[int, tuple[Ints, NDArray[np.bytes_]]]:
    lengths, keys = np.where(is_sound, key.stop - key.start, 0), {}
    for length in filter(None, np.bincount(lengths).nonzero()[0].tolist()):
        having = (lengths == length).nonzero()[0]
        keys[length] = having, items_at(view, key.start[having], f"S{length}")
    return keys
