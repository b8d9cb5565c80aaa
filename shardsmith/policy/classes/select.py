"""A class subset, chosen as IDC (Kim et al., ICML 2022) chooses it."""

import bisect
from array import array
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, distinct, ranges
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import ClassName, SampleIndex
from shardsmith.policy.classes.match import has_only_numbers, match_classes
from shardsmith.policy.classes.named import IMAGENET_CLASSES, NAMED_SUBSETS


def training_classes(index: SampleIndex) -> Mapping[int, ClassName]:
    """By ascending label. An empty class folder counts, as it does in torchvision."""
    folders = [label for label, each in index.classes.items() if isinstance(each.source, str)]
    present = distinct(index.labels_of("train")).astype(np.int64)
    return _Classes(distinct(np.concatenate([present, np.array(folders, np.int64)])), index)


class _Classes(Mapping[int, ClassName]):
    """Names a class when asked, since a face set has millions."""

    def __init__(self, labels: Ints, index: SampleIndex) -> None:
        self._labels, self._table = array("q", labels.tobytes()), index

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[int]:
        return iter(self._labels)

    def __getitem__(self, label: int) -> ClassName:
        place = bisect.bisect_left(self._labels, label)
        if place == len(self._labels) or self._labels[place] != label:
            raise KeyError(label)
        return self._table.class_name(label)


def select_classes(
    classes: Mapping[int, ClassName],
    listed: Sequence[str] | None,
    count: int | None,
    phase: int,
    seed: int,
    label_base: int | None = None,
) -> list[int]:
    """Source labels, in the order of the new labels: slice ``phase`` of ``count`` classes."""
    if listed is not None:
        order, origin = match_classes(listed, classes, label_base), "the list of classes"
    elif count is None or count == len(classes) == IMAGENET_CLASSES:
        order, origin = list(classes), "it"
    elif seed == 0 and _is_imagenet(classes):
        order = match_classes(NAMED_SUBSETS["imagenet100"], classes, label_base)
        origin = "imagenet100, which the seed 0 selects,"
    else:
        order, origin = np.random.RandomState(seed).permutation(list(classes)).tolist(), "it"
    if count is None:
        return order
    if count * (phase + 1) > len(order):
        raise DataError(
            f"num_classes {count:,} at phase {phase} needs {count * (phase + 1):,} classes, "
            f"but {origin} has {len(order):,}. Lower one of the two."
        )
    return order[count * phase : count * (phase + 1)]


def _is_imagenet(classes: Mapping[int, ClassName]) -> bool:
    """It has the ids of imagenet100, or else the labels 0 to 999 or 1 to 1,000 and no ids."""
    if len(classes) == IMAGENET_CLASSES and has_only_numbers(classes):
        numbers = [int(each.source) for each in classes.values()]
        return (min(numbers), max(numbers)) in ((0, 999), (1, 1000))
    names = (str(each.synset or each.source) for each in classes.values())
    return not set(NAMED_SUBSETS["imagenet100"]).difference(names)


def new_labels(labels: Ints, chosen: Sequence[int] | Ints) -> Ints:
    """Each label's place in ``chosen``; -1 for the others."""
    order = np.argsort(chosen, kind="stable").astype(np.int32)
    known = np.asarray(chosen)[order]
    places = np.minimum(np.searchsorted(known, labels), len(known) - 1)
    return np.where(known[places] == labels, order[places], np.int32(-1))


def training_rows(
    index: SampleIndex, chosen: Sequence[int], per_class: int | None, among: Ints | None = None
) -> Ints:
    """The rows of the chosen classes, or the first ``per_class`` of each, in the source's order."""
    labels = new_labels(index.labels_of("train"), chosen)
    rows: Ints = np.flatnonzero(labels >= 0)
    if among is not None:
        rows = rows[np.isin(rows, among)]
    if len(labels) < 2**31:  # they stay in memory while millions of samples are divided
        rows = rows.astype(np.int32)
    if per_class is None:
        return rows
    counts = np.bincount(labels[rows], minlength=len(chosen))
    if short := np.flatnonzero(counts < per_class).tolist():
        named = [f"{index.class_name(chosen[label]).source} has {counts[label]}" for label in short]
        raise DataError(
            f"per_class is {per_class:,}, but {inline(named, 8)}. "
            f"Lower it to {counts.min()}, or choose other classes."
        )
    by_class = rows[np.argsort(labels[rows], kind="stable")]
    return np.sort(by_class[ranges(boundaries(counts)[:-1], np.full(len(chosen), per_class))])
