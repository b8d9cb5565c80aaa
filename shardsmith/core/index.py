"""What a build needs to know of a source, whatever its kind."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.parallel import Pool

SPLITS = ("train", "val", "test")
_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

# An XXH3-128 for each row. They sort and compare as bytes; `digests[row].tobytes()` gives one.
DIGEST = np.dtype("V16")
Digests = NDArray[np.void]


@dataclass(frozen=True)
class Rejection:
    """Stands in for a record that cannot be had. ``reason`` is a predicate: "is cut short."."""

    reason: str
    is_fault: bool = True
    may_pass: bool = False  # the cause is not in the content, so a later run may fare better


@dataclass(frozen=True)
class Skipped:
    """An item that is left out, named relative to the source."""

    item: str
    reason: str


@dataclass(frozen=True)
class Fingerprint:
    """The relative names, sizes and content of some files, in one digest."""

    files: int
    bytes: int
    xxh3_128: str


@dataclass(frozen=True)
class Origins:
    """Where records come from: a file of ``names``, and a key or record number within it."""

    names: Sequence[str]
    file: Ints
    position: Ints


@dataclass(frozen=True)
class ClassName:
    """What a source calls a class (a number or a folder), what people do, and its WordNet id."""

    source: int | str
    name: str | None = None
    synset: str | None = None


@dataclass(frozen=True)
class RawPixels:
    """The shape of payloads that are bare uint8 planes rather than encoded images."""

    channels: int
    height: int
    width: int

    def image(self, payload: bytes) -> Pixels:
        """Height x width x channels."""
        planes = np.frombuffer(payload, np.uint8).reshape(self.channels, self.height, self.width)
        return planes.transpose(1, 2, 0)


class Store(Protocol):
    """Where the bytes of a source's rows lie. It is pickled to reach a worker.

    A subclass whose files can all seek needs neither `seekable` nor `unpacked_bytes`.
    """

    @property
    def sizes(self) -> Ints:
        """About how many bytes each row takes."""

    @property
    def has_exact_sizes(self) -> bool:
        """Whether `sizes` are the very lengths of the payloads."""
        return False

    @property
    def unpacked_bytes(self) -> int:
        """About how much `seekable` will write."""
        return 0

    def take(self, rows: Ints) -> "Store":
        """A store of just these rows, in this order: small enough to send to a worker."""

    def read(self) -> Sequence[Any]:
        """Every row's payload, or a `Rejection`. Raises if a file has changed since indexing."""

    def name(self, row: int) -> str:
        """How a message or a manifest names this row, relative to the source."""

    def paths(self) -> Iterator[Path]:
        """Every file behind the source, also those that hold no row, such as an index."""

    def origins(self) -> Origins:
        """The provenance of every row."""

    def fingerprint(self, rows: Ints, pool: Pool) -> Fingerprint:
        """One digest of the files that are read to index the source and to fetch these rows."""

    def seekable(self, scratch: Path, pool: Pool) -> "Store":
        """The same rows, ready to `read`: files that cannot seek are unpacked into ``scratch``."""
        return self

    def require_unchanged(self, rows: Ints) -> None:
        """Raise if a file behind these rows is not as it was when it was indexed."""


@dataclass(frozen=True, kw_only=True)
class SampleIndex:
    """What is known of a source without its images: a row for each sample, training first."""

    path: Path
    labels: Ints  # all zero where a source has no classes
    splits: Mapping[str, range]
    # Only where the source knows more of a class than its number.
    classes: Mapping[int, ClassName] = field(default_factory=dict)
    # Metadata of every row, by column name. Outside the training split a cell may be empty.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Of every row's image, once `storage.content.with_digests` has been asked for them.
    digests: Digests | None = None
    # For every row, the first of its near duplicates, where `near_duplicates` is set.
    near_groups: Ints | None = None
    # Only in an index that was saved without its store: see `name`.
    names: Sequence[str] | None = None
    # Only where the rules v1 order the training samples otherwise, but the labels do not show it.
    order_digest: str = ""
    # Only for a partition.json of the rules v1: the row of each sample that it counts, or -1.
    v1_rows: Ints | None = None
    # Rows that were found bad, and are skipped, before any holdout is drawn.
    bad_rows: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, split: str) -> Ints:
        """The rows of a split; none if the source lacks it."""
        span = self.splits.get(split, range(0))
        return np.arange(span.start, span.stop)

    def labels_of(self, split: str) -> Ints:
        span = self.splits.get(split, range(0))
        return self.labels[span.start : span.stop]

    def column_of(self, name: str, split: str) -> Sequence[str]:
        """A metadata column's cells for the rows of one split."""
        span = self.splits.get(split, range(0))
        return self.columns[name][span.start : span.stop]

    def name(self, row: int) -> str:
        """What messages and lists call a row: its relative path, or its file and position."""
        return f"sample {row}" if self.names is None else self.names[row]

    def class_name(self, label: int) -> ClassName:
        return self.classes.get(label) or ClassName(label)


@dataclass(frozen=True, kw_only=True)
class Source(SampleIndex):
    """A sample index, and the bytes behind it. ``rejected`` are the bad items that it lacks."""

    kind: str  # the name of its format
    store: Store
    rejected: Sequence[Skipped] = ()
    pixels: RawPixels | None = None
    # How many of the source's files hold no sample that is read: clutter, sidecars and so on.
    ignored: int = 0
    # Its own metadata, once ``columns`` has been cut down to what the partition needs.
    all_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The columns of a table that gave the images and the labels.
    key_columns: tuple[str, str] | None = None

    def name(self, row: int) -> str:
        return self.store.name(row)


_WORD = re.compile(r"[^\W\d_]+")
# Where two words meet with no separator: TrainImages, testset.
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?i:(?=(?:sets?|data|dataset|images|imgs)(?![a-z])))")


def named_splits(names: Iterable[str]) -> dict[str, str]:
    """The split that each name stands for, by one of its words, as in training_set or TestImages.

    Names with no such word, or with the words of two splits, are left out.
    """
    words = {name: set(_WORD.findall(_JOINT.sub(" ", name).lower())) for name in names}
    has_val = any(_SPLIT_OF_WORD.get(word) == "val" for each in words.values() for word in each)
    split_of = {
        **_SPLIT_OF_WORD,
        **dict.fromkeys(("eval", "evaluation"), "test" if has_val else "val"),
    }
    found = {name: {split_of[w] for w in each if w in split_of} for name, each in words.items()}
    return {name: splits.pop() for name, splits in found.items() if len(splits) == 1}


def consecutive(counts: Mapping[str, int]) -> dict[str, range]:
    """The rows of splits that follow one another."""
    splits, start = {}, 0
    for split, count in counts.items():
        splits[split] = range(start, start + count)
        start += count
    return splits
