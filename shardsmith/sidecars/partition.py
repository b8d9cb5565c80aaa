"""partition.json: which sample of a source's training split went where."""

import contextlib
import dataclasses
import io
import json
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import digest
from shardsmith.core.impostors import impostor
from shardsmith.core.index import SampleIndex, Skipped
from shardsmith.core.json_lines import json_numbers, lift_lists
from shardsmith.core.sequences import Ragged

FILE_NAME = "partition.json"
FORMAT_VERSION = 1

_FIX = "Get the file again, or make it anew with shardsmith split."
_NESTED, _FLAT = ("clients", "client_test"), ("val", "test", "unused")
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


def decode(data: bytes, name: str) -> PartitionFile:
    """Read and check the file called ``name``. ``client_test`` comes out as long as ``clients``."""
    with contextlib.suppress(DataError, ValueError):  # then all of it is parsed, to say why
        return _decode_by_lines(data, name)
    return _decoded(_parse(data, name), {}, name)


def _decode_by_lines(data: bytes, name: str) -> PartitionFile:
    """As it is written here, without a Python object for each index."""
    lists = {key: _Lists() for key in (*_NESTED, *_FLAT)}
    rest = lift_lists(io.BytesIO(data), {key: each.add for key, each in lists.items()}, _FLAT)
    top = _parse(rest, name)
    if any(top.get(key) != [] for key in lists) or any(len(lists[key].sizes) != 1 for key in _FLAT):
        raise ValueError("another layout")
    return _decoded(top, {key: each.ragged() for key, each in lists.items()}, name)


class _Lists:
    def __init__(self) -> None:
        self.sizes, self._values = array("q"), array("q")

    def add(self, text: bytes) -> None:
        before = len(self._values)
        for numbers in json_numbers(text):
            self._values.frombytes(numbers.tobytes())
        self.sizes.append(len(self._values) - before)

    def ragged(self) -> Ragged:
        values, bounds = np.frombuffer(self._values, np.int64), boundaries(np.array(self.sizes))
        descents = np.flatnonzero(values[1:] < values[:-1]) + 1
        if (bounds[bounds.searchsorted(descents)] != descents).any():
            raise ValueError("a list does not ascend")
        return Ragged(values, bounds)


def _decoded(top: dict[str, Any], lifted: dict[str, Ragged], name: str) -> PartitionFile:
    def get(key: str, expected: str, *types: type) -> Any:
        value: Any = top.get(key)
        if type(value) not in types or (int in types and not 0 <= value < 2**63):
            found = f"is {json.dumps(value):.40}" if key in top else "is missing"
            raise DataError(f"{name}: {key} {found}, but must be {expected}. {_FIX}")
        return value

    if (version := get("format_version", "a whole number", int)) != FORMAT_VERSION:
        raise DataError(
            f"{name}: has format_version {version}, but this shardsmith reads {FORMAT_VERSION}. "
            + ("Upgrade shardsmith." if version > FORMAT_VERSION else _FIX)
        )
    samples = get("samples", "a count", int)
    lists = lifted or {
        **{key: _checked(key, get(key, "a list of lists", list), samples, name) for key in _NESTED},
        **{key: _checked(key, [get(key, "a list", list)], samples, name) for key in _FLAT},
    }
    clients, tests = (lists[key] for key in _NESTED)
    if not tests:
        tests = Ragged(tests.values, np.zeros_like(clients.bounds))
    if len(tests) != len(clients):
        raise DataError(
            f"{name}: has {len(clients):,} clients, but {len(tests):,} lists in client_test. {_FIX}"
        )
    _require_one_place(lists, samples, name)
    return PartitionFile(
        scheme=get("scheme", "text", str),
        parameters=get("parameters", "a mapping", dict),
        samples=samples,
        labels_digest=get("labels_digest", "text", str),
        clients=clients,
        client_test=tests,
        val=lists["val"].values,
        test=lists["test"].values,
        unused=lists["unused"].values,
        moved=get("moved", "a count", int),
        skew=float(get("skew", "a number from 0", int, float)),
        dropped={
            reason: _checked("dropped", [rows], 2**63, name).values
            for reason, rows in (
                get("dropped", "a mapping", dict) if "dropped" in top else {}
            ).items()
        },
    )


def _parse(data: bytes, name: str) -> dict[str, Any]:
    if reason := impostor(data):
        raise DataError(f"{name}: {reason}")
    try:
        top = json.loads(data)
    except (RecursionError, ValueError) as error:
        raise DataError(f"{name}: is not JSON ({error}). {_FIX}") from None
    if not isinstance(top, dict):
        raise DataError(f"{name}: must hold a JSON object with a format_version. {_FIX}")
    return top


def _list_name(key: str, number: int) -> str:
    return f"{key}[{number}]" if key in _NESTED else key


def _checked(key: str, lists: list[Any], samples: int, name: str) -> Ragged:
    """What JSON gave for one key, as ascending arrays."""
    for number, each in enumerate(lists):
        where = f"{name}: {_list_name(key, number)}"
        if type(each) is not list:
            raise DataError(f"{where} is {json.dumps(each):.40}, but must be a list. {_FIX}")
        if each and (set(map(type, each)) != {int} or min(each) < 0 or max(each) >= samples):
            bad = next(item for item in each if type(item) is not int or not 0 <= item < samples)
            raise DataError(
                f"{where} holds {json.dumps(bad):.40}, but an index must be a whole number "
                f"from 0 to {samples - 1:,}. {_FIX}"
            )
    values = np.fromiter((index for each in lists for index in sorted(each)), np.int64)
    return Ragged(values, boundaries([len(each) for each in lists]))


def _require_one_place(lists: dict[str, Ragged], samples: int, name: str) -> None:
    """No index is repeated or, where there are clients, missing."""
    ordered = np.concatenate([each.values for each in lists.values()])
    ordered.sort()
    if len(ordered) and ordered[-1] >= samples:
        raise DataError(f"{name}: holds {ordered[-1]}, but has {samples:,} samples. {_FIX}")
    if len(repeats := ordered[1:][ordered[1:] == ordered[:-1]]):
        one, other, *_ = (
            _list_name(key, int(each.bounds.searchsorted(place, "right")) - 1)
            for key, each in lists.items()
            for place in np.flatnonzero(each.values == repeats[0])[:2]
        )
        raise DataError(
            f"{name}: index {repeats[0]} is in {one} and again in {other}, but a "
            f"sample has one place. {_FIX}"
        )
    if lists["clients"] and len(ordered) < samples:
        first = np.count_nonzero(ordered == np.arange(len(ordered)))
        raise DataError(
            f"{name}: places only {len(ordered):,} of {samples:,} samples; the first without a "
            f"place is {first}. List those that no client gets under unused."
        )
