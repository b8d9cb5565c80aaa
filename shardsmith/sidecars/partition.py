"""partition.json: which sample of a source's training split went where."""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError, located
from shardsmith.core.hashing import digest
from shardsmith.core.impostors import impostor
from shardsmith.core.index import SampleIndex, Skipped
from shardsmith.core.sequences import Ragged
from shardsmith.sidecars.typed_json import Count, parse_json, typed

FILE_NAME = "partition.json"
FORMAT_VERSION = 1

_FIX = "Get the file again, or make it anew with shardsmith split."
_NESTED = ("clients", "client_test")
_INDICES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionFile:
    """The file's keys after ``format_version``, in order. Lists of indices ascend."""

    scheme: str
    parameters: dict[str, Any]
    samples: int
    labels_digest: str
    clients: Ragged
    client_test: Ragged
    val: Ints
    test: Ints
    unused: Ints
    moved: int
    skew: float
    # The keys from here on are written only where they are not empty.
    # Rows of any split that a filter left out, by reason. Those of train are also in unused.
    dropped: dict[str, Ints] = dataclasses.field(default_factory=dict)

    def dropped_samples(self, index: SampleIndex) -> list[Skipped]:
        """The samples of `dropped` by name, in the source's order."""
        reasons = {row: why for why, rows in self.dropped.items() for row in rows.tolist()}
        return [Skipped(index.name(row), reasons[row]) for row in sorted(reasons)]

    def check_labels(self, labels: Ints, name: str) -> None:
        """Refuse labels other than those that the file called ``name`` was made for."""
        fix = "Use the source, and the class order, that it was made from."
        if len(labels) != self.samples:
            raise DataError(
                f"{name}: is for {self.samples:,} samples, but the source has "
                f"{len(labels):,}. {fix}"
            )
        if (found := labels_digest(labels)) != self.labels_digest:
            raise DataError(
                f"{name}: is for labels with the digest {self.labels_digest}, but the source's "
                f"have {found}. {fix}"
            )


def labels_digest(labels: Ints) -> str:
    """XXH3-128 of the labels as little-endian int64."""
    return digest(np.asarray(labels, "<i8").tobytes())


def encode(partition: PartitionFile) -> bytes:
    return b"".join(encode_pieces(partition))


def encode_pieces(partition: PartitionFile) -> Iterator[bytes]:
    """One line for each key and for each client."""
    yield b'{\n  "format_version": %d' % FORMAT_VERSION
    for field in dataclasses.fields(partition):
        value = getattr(partition, field.name)
        if field.default_factory is not dataclasses.MISSING and not len(value):
            continue
        yield b',\n  "%b": ' % field.name.encode()
        if isinstance(value, np.ndarray):
            yield from _indices_text(value)
        elif isinstance(value, Ragged):
            for place, member in enumerate(value):
                yield from _indices_text(member, b",\n    " if place else b"[\n    ")
            yield b"\n  ]" if value else b"[]"
        else:
            yield json.dumps(
                value,
                sort_keys=True,
                ensure_ascii=False,
                allow_nan=False,
                default=np.ndarray.tolist,
            ).encode(errors="backslashreplace")
    yield b"\n}\n"


def _indices_text(indices: Ints, before: bytes = b"") -> Iterator[bytes]:
    for start in range(0, len(indices) or 1, _INDICES_AT_ONCE):
        some = tuple(indices[start : start + _INDICES_AT_ONCE].tolist())
        after = b"]" if start + _INDICES_AT_ONCE >= len(indices) else b","
        yield (b"" if start else before + b"[") + (b"%d," * len(some) % some)[:-1] + after


_Indices = Annotated[list[Count], Field(fail_fast=True)]


@dataclass(frozen=True)
class _Version:
    format_version: Count


@dataclass(frozen=True)
class _Stored:
    """`PartitionFile`, in JSON's types."""

    scheme: str
    parameters: dict[str, Any]
    samples: Count
    labels_digest: str
    clients: list[_Indices]
    client_test: list[_Indices]
    val: _Indices
    test: _Indices
    unused: _Indices
    moved: Count
    skew: Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
    dropped: dict[str, _Indices] = dataclasses.field(default_factory=dict)


def decode(data: bytes, name: str) -> PartitionFile:
    """Read and check the file called ``name``. ``client_test`` comes out as long as ``clients``."""
    with located(name):
        stored = _parse(data)
        if stored.client_test and len(stored.client_test) != len(stored.clients):
            raise DataError(
                f"has {len(stored.clients):,} clients, but {len(stored.client_test):,} lists in "
                f"client_test. {_FIX}"
            )
        lists = {
            "clients": _ascending(stored.clients),
            "client_test": _ascending(stored.client_test or [[]] * len(stored.clients)),
            "val": _ascending([stored.val]),
            "test": _ascending([stored.test]),
            "unused": _ascending([stored.unused]),
        }
        _require_one_place(lists, stored.samples)
    arrays: dict[str, Any] = {
        **{key: each if key in _NESTED else each.values for key, each in lists.items()},
        "dropped": {reason: _ascending([rows]).values for reason, rows in stored.dropped.items()},
    }
    return PartitionFile(**vars(stored) | arrays)


def _parse(data: bytes) -> _Stored:
    if reason := impostor(data):
        raise DataError(reason)
    fields = parse_json(data, _FIX)
    if (version := typed(_Version, fields, _FIX).format_version) != FORMAT_VERSION:
        raise DataError(
            f"has format_version {version}, but this shardsmith reads {FORMAT_VERSION}. "
            + ("Upgrade shardsmith." if version > FORMAT_VERSION else _FIX)
        )
    stored = typed(_Stored, fields, _FIX)
    try:
        json.dumps(stored.parameters, allow_nan=False)  # as a build that applies it will
    except (RecursionError, ValueError):
        raise DataError(f"is damaged: parameters holds NaN or Infinity. {_FIX}") from None
    return stored


def _ascending(lists: list[list[int]]) -> Ragged:
    values = np.fromiter(itertools.chain.from_iterable(map(sorted, lists)), np.int64)
    return Ragged(values, boundaries([len(each) for each in lists]))


def _places_of(index: int, lists: dict[str, Ragged]) -> Iterator[str]:
    """The lists that hold an index, such as clients[3] and val."""
    for key, each in lists.items():
        for place in np.flatnonzero(each.values == index):
            number = int(each.bounds.searchsorted(place, "right")) - 1
            yield f"{key}[{number}]" if key in _NESTED else key


def _require_one_place(lists: dict[str, Ragged], samples: int) -> None:
    """No index is too high, repeated or, where there are clients, missing."""
    ordered = np.concatenate([each.values for each in lists.values()])
    ordered.sort()
    if len(ordered) and ordered[-1] >= samples:
        raise DataError(
            f"{next(_places_of(ordered[-1], lists))} holds {ordered[-1]}, but an index must be "
            f"from 0 to {samples - 1:,}. {_FIX}"
        )
    if len(repeats := ordered[1:][ordered[1:] == ordered[:-1]]):
        one, other = itertools.islice(_places_of(repeats[0], lists), 2)
        raise DataError(
            f"index {repeats[0]} is in {one} and again in {other}, but a sample has one place. "
            f"{_FIX}"
        )
    if lists["clients"] and len(ordered) < samples:
        first = np.count_nonzero(ordered == np.arange(len(ordered)))
        raise DataError(
            f"places only {len(ordered):,} of {samples:,} samples; the first without a "
            f"place is {first}. List those that no client gets under unused."
        )
