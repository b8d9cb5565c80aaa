"""partition.json: which sample of a source's training split went where."""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from shardsmith.core.arrays import Ints, Ragged, boundaries, distinct
from shardsmith.core.errors import DataError, located
from shardsmith.core.filetypes import wrong_file_type
from shardsmith.core.hashing import digest
from shardsmith.core.index import SampleIndex, Skipped
from shardsmith.sidecars.pin import Sample
from shardsmith.sidecars.typed_json import Constraints, Count, parse_json, typed

FILE_NAME = "partition.json"
FORMAT_VERSION = 1

_FIX = "Get the file again, or make it anew with shardsmith split."
_NESTED = ("clients", "client_test")
_INDICES_AT_ONCE = 2**16


class NoisyLabel(NamedTuple):
    """A sample that is written with a wrong class. Classes are named as the source names them."""

    row: Count
    label: int | str
    true_label: int | str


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
    # The keys from here on are written only where they are not empty. Their indices may go on past
    # the training split, into the source's validation and test splits.
    # The samples that were left out, by reason. Those of the training split are also in unused.
    dropped: dict[str, Ints] = dataclasses.field(default_factory=dict)
    # For each client, its copies of samples of the test split.
    dealt_test: Ragged = dataclasses.field(default_factory=lambda: Ragged.of([]))
    # Of the labels of all splits, where an index goes past the training split.
    all_labels_digest: str = dataclasses.field(default_factory=str)
    # See `SampleIndex.order_digest`.
    order_digest: str = dataclasses.field(default_factory=str)
    # For each client, the values of the column that it stands for.
    client_values: list[list[str]] = dataclasses.field(default_factory=list)
    noisy_labels: list[NoisyLabel] = dataclasses.field(default_factory=list)
    # For each client, the degrees by which its images are turned counter-clockwise.
    rotations: list[int] = dataclasses.field(default_factory=list)
    # Where records have no label, as with masks: the one by which the scheme placed each sample.
    scheme_labels: list[int] = dataclasses.field(default_factory=list)
    # Where an earlier version fixed the labels: each class's label, source and name.
    classes: list[tuple[int, int | str, str | None]] = dataclasses.field(default_factory=list)
    # The samples of earlier versions that this one lacks, for the pin of a dataset that applies it.
    absent: list[Sample] = dataclasses.field(default_factory=list)

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, with the scheme as ``partition``."""
        return {**self.parameters, "partition": self.scheme}

    @property
    def is_pooled(self) -> bool:
        """Whether the source's splits were joined, so that `samples` counts all of them."""
        return self.parameters.get("pool_splits") is True

    @property
    def tests(self) -> Ragged:
        """Each client's test set, whether it was held out or dealt."""
        return self.dealt_test or self.client_test

    def own_rows(self, index: SampleIndex, split: str) -> Ints:
        """The rows of the source's own validation or test split, less those that were dropped."""
        rows = index.rows(split)[: 0 if self.is_pooled else None]
        return rows[~np.isin(rows, np.concatenate([rows[:0], *self.dropped.values()]))]

    def labels_with_noise(self, index: SampleIndex) -> Ints:
        """The label of each row of the source, after `noisy_labels`."""
        if not self.noisy_labels:
            return index.labels
        label_of = {index.class_name(n).source: n for n in distinct(index.labels).tolist()}
        labels = index.labels.copy()
        for row, label, true_label in self.noisy_labels:
            if label not in label_of or label_of.get(true_label) != labels[row]:
                raise DataError(
                    f"turns sample {row} from {true_label} into {label}, which does not fit the "
                    "source's classes. Use the source that it was made from."
                )
            labels[row] = label_of[label]
        return labels

    def dropped_samples(self, index: SampleIndex) -> list[Skipped]:
        """The samples of `dropped` by name, in the source's order."""
        reasons = {row: why for why, rows in self.dropped.items() for row in rows.tolist()}
        return [Skipped(index.name(row), reasons[row]) for row in sorted(reasons)]

    def check_source(self, index: SampleIndex, name: str) -> None:
        """Refuse a source other than the one that the file called ``name`` was made for."""
        self.check_labels(index.labels if self.is_pooled else index.labels_of("train"), name)
        if self.order_digest not in ("", index.order_digest):
            raise DataError(
                f"{name}: counts the records in another order than the source gives them. "
                "Use the .idx that it was made from, and not --source-rules v1."
            )
        if self.all_labels_digest not in ("", labels_digest(index.labels)) or (
            self.last_index >= len(index)
        ):
            raise DataError(
                f"{name}: is for other validation or test samples than the source has. "
                "Use the source that it was made from."
            )
        with located(name):
            self.labels_with_noise(index)

    @property
    def last_index(self) -> int:
        """The highest index in `dropped` and `dealt_test`, or -1."""
        return int(np.concatenate([self.dealt_test.values, *self.dropped.values()]).max(initial=-1))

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


_Indices = Annotated[list[Count], Constraints(fail_fast=True)]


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
    skew: Annotated[float, Constraints(strict=True, ge=0, allow_inf_nan=False)]
    dropped: dict[str, _Indices] = dataclasses.field(default_factory=dict)
    dealt_test: list[_Indices] = dataclasses.field(default_factory=list)
    all_labels_digest: str = ""
    order_digest: str = ""
    client_values: list[list[str]] = dataclasses.field(default_factory=list)
    noisy_labels: list[NoisyLabel] = dataclasses.field(default_factory=list)
    rotations: list[Literal[0, 90, 180, 270]] = dataclasses.field(default_factory=list)
    scheme_labels: _Indices = dataclasses.field(default_factory=list)
    classes: list[tuple[Count, int | str, str | None]] = dataclasses.field(default_factory=list)
    absent: list[Sample] = dataclasses.field(default_factory=list)


def decode(data: bytes, name: str) -> PartitionFile:
    """Read and check the file called ``name``. ``client_test`` comes out as long as ``clients``."""
    with located(name):
        stored = _parse(data)
        for key in ("client_test", "dealt_test", "client_values", "rotations"):
            if (count := len(getattr(stored, key))) not in (0, len(stored.clients)):
                raise DataError(
                    f"has {len(stored.clients):,} clients, but {count:,} "
                    f"{'angles' if key == 'rotations' else 'lists'} in {key}. {_FIX}"
                )
        lists = {
            "clients": _ascending(stored.clients),
            "client_test": _ascending(stored.client_test or [[]] * len(stored.clients)),
            "val": _ascending([stored.val]),
            "test": _ascending([stored.test]),
            "unused": _ascending([stored.unused]),
        }
        _require_one_place(lists, stored.samples)
        dealt = _ascending(stored.dealt_test)
        _require_sides_apart(lists, dealt.values, stored)
        if 0 < len(stored.scheme_labels) < max(stored.samples, dealt.values.max(initial=0) + 1):
            raise DataError(f"has fewer scheme_labels than samples. {_FIX}")
    arrays: dict[str, Any] = {
        **{key: each if key in _NESTED else each.values for key, each in lists.items()},
        "dealt_test": dealt,
        "dropped": {reason: _ascending([rows]).values for reason, rows in stored.dropped.items()},
    }
    return PartitionFile(**vars(stored) | arrays)


def _parse(data: bytes) -> _Stored:
    if reason := wrong_file_type(data):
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


def _require_sides_apart(lists: dict[str, Ragged], dealt: Ints, stored: _Stored) -> None:
    """Only test samples are dealt, each once, and only training samples have noise."""
    is_test = (dealt >= stored.samples) | np.isin(dealt, lists["test"].values)
    if not is_test.all() or len(distinct(dealt)) < len(dealt):
        raise DataError(f"dealt_test must hold samples of the test split, each once. {_FIX}")
    noisy = np.array([each.row for each in stored.noisy_labels], np.int64)
    others = np.concatenate([each.values for key, each in lists.items() if key != "clients"])
    if (noisy >= stored.samples).any() or np.isin(noisy, others).any():
        raise DataError(f"noisy_labels must hold training samples only. {_FIX}")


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
