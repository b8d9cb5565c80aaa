"""partition.json: which sample of a source's training split went where."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import digest
from shardsmith.core.impostors import impostor

FILE_NAME = "partition.json"
FORMAT_VERSION = 1

_FIX = "Get the file again, or make it anew with shardsmith split."


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionFile:
    """The file's keys after ``format_version``, in order. Lists of indices ascend."""

    scheme: str
    parameters: dict[str, Any]
    samples: int
    labels_digest: str
    clients: list[Ints]
    client_test: list[Ints]
    val: Ints
    test: Ints
    unused: Ints
    moved: int
    skew: float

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
        yield b',\n  "%b": ' % field.name.encode()
        value = getattr(partition, field.name)
        if isinstance(value, list) and value:
            for place, member in enumerate(value):
                yield (b",\n    " if place else b"[\n    ") + _text(member)
            yield b"\n  ]"
        else:
            yield _text(value)
    yield b"\n}\n"


def _text(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return str(value.tolist()).replace(" ", "").encode()
    return json.dumps(value, sort_keys=True, ensure_ascii=False, allow_nan=False).encode()


def decode(data: bytes, name: str) -> PartitionFile:
    """Read and check the file called ``name``. ``client_test`` comes out as long as ``clients``."""
    top = _parse(data, name)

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
    clients, tests = (get(key, "a list of lists", list) for key in ("clients", "client_test"))
    tests = tests or [[]] * len(clients)
    if len(tests) != len(clients):
        raise DataError(
            f"{name}: has {len(clients):,} clients, but {len(tests):,} lists in client_test. {_FIX}"
        )
    lists = {f"clients[{number}]": each for number, each in enumerate(clients)}
    lists |= {f"client_test[{number}]": each for number, each in enumerate(tests)}
    lists |= {key: get(key, "a list", list) for key in ("val", "test", "unused")}
    *parts, val, test, unused = _indices(lists, samples, bool(clients), name)
    return PartitionFile(
        scheme=get("scheme", "text", str),
        parameters=get("parameters", "a mapping", dict),
        samples=samples,
        labels_digest=get("labels_digest", "text", str),
        clients=parts[: len(clients)],
        client_test=parts[len(clients) :],
        val=val,
        test=test,
        unused=unused,
        moved=get("moved", "a count", int),
        skew=float(get("skew", "a number from 0", int, float)),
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


def _indices(lists: dict[str, Any], samples: int, complete: bool, name: str) -> list[Ints]:
    """The lists as ascending arrays, if no index is repeated or, in a complete set, missing."""
    for key, each in lists.items():
        if type(each) is not list:
            raise DataError(f"{name}: {key} is {json.dumps(each):.40}, but must be a list. {_FIX}")
        if each and (set(map(type, each)) != {int} or min(each) < 0 or max(each) >= samples):
            bad = next(item for item in each if type(item) is not int or not 0 <= item < samples)
            raise DataError(
                f"{name}: {key} holds {json.dumps(bad):.40}, but an index must be a whole number "
                f"from 0 to {samples - 1:,}. {_FIX}"
            )
    arrays: list[Ints] = [np.array(sorted(each), np.int64) for each in lists.values()]
    joined = np.concatenate(arrays)
    ordered = np.sort(joined)
    if len(repeats := ordered[1:][ordered[1:] == ordered[:-1]]):
        bounds, keys = boundaries([len(each) for each in arrays]), list(lists)
        one, other = np.searchsorted(bounds, np.flatnonzero(joined == repeats[0])[:2], "right") - 1
        raise DataError(
            f"{name}: index {repeats[0]} is in {keys[one]} and again in {keys[other]}, but a "
            f"sample has one place. {_FIX}"
        )
    if complete and len(joined) < samples:
        first = np.count_nonzero(ordered == np.arange(len(ordered)))
        raise DataError(
            f"{name}: places only {len(joined):,} of {samples:,} samples; the first without a "
            f"place is {first}. List those that no client gets under unused."
        )
    return arrays
