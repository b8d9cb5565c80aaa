"""Divide a source so that the samples of an earlier version keep their splits and clients."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Ints, Mask, distinct
from shardsmith.core.errors import DataError, UsageError, inline, located
from shardsmith.core.hashing import Hasher
from shardsmith.core.index import SampleIndex
from shardsmith.core.parallel import Pool
from shardsmith.core.params import Params, option, options_of
from shardsmith.core.runtime import Runtime
from shardsmith.engine.pins import identities, read_pin
from shardsmith.pipelines.holdouts import (
    TIED_TO_TEST,
    Holdouts,
    column_in,
    groups_and_keys,
    has_test_value,
)
from shardsmith.pipelines.partitioning import draw_partition, with_clients
from shardsmith.pipelines.protocols import ProtocolParams
from shardsmith.policy import growth
from shardsmith.policy.classes import training_classes
from shardsmith.policy.counting import numbered, run_numbers
from shardsmith.policy.growth import CLIENT_TEST, OPEN, TEST, TRAIN, VAL
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams, schemes_with
from shardsmith.policy.partitioners.base import NO_CLIENT
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import PartitionFile
from shardsmith.sidecars.pin import Pin, Sample, class_identities, match, pin_text, record_of

if TYPE_CHECKING:
    from shardsmith.pipelines.dividing import DivisionParams

# What `extend` cannot be combined with, and why.
REFUSED = {
    "from_partition": "both fix the samples' places",
    "per_class": "a new image could push an old one out",
    "folds": "each fold would place the new samples by itself",
    "long_tail": "the tail would be cut anew",
    "label_noise": "the wrong labels would be drawn anew",
    "deal_test": "the test split would be dealt anew",
}
_WAS_HELD_OUT = "is held out in the version that is extended, by a split of the source's own"
_TIED_TO_TRAINING = "has one of test_values, but shares its content or its group with another split"


@dataclass(frozen=True, kw_only=True)
class ExtendParams(Params):
    extend: Path | None = option(
        None,
        "an earlier dataset or its pin file, whose samples keep their splits and clients",
        recorded="file",
        metavar="OLD",
        released=None,
    )

    @functools.cached_property
    def old(self) -> Pin:
        """The pin of ``extend``. It is read once, since the build may replace that dataset."""
        assert self.extend
        return read_pin(self.extend, Pool(Runtime.parse({"workers": 1, "quiet": True})))

    def digest_of(self, path: Path) -> str:
        """A dataset and its pin file are the same input."""
        if path is not self.extend:
            return super().digest_of(path)
        hasher = Hasher()
        for piece in pin_text(self.old):
            hasher.update(piece)
        return hasher.hexdigest()


def extend_partition(
    params: "DivisionParams", index: SampleIndex, for_scheme: SampleIndex, kept: Ints
) -> PartitionFile:
    """Place the ``kept`` rows of the training split. ``kept`` has those of the other splits too."""
    old, is_training = params.old, kept < len(index.splits["train"])
    # Only `segmentation` gives the scheme labels of its own.
    if old.pipeline != (pipeline := "split" if for_scheme is index else "segmentation"):
        raise DataError(
            f"{params.extend}: was made by {old.pipeline}, so {pipeline} cannot extend it. "
            "Remove extend."
        )
    places = _match_source(params, index, kept)
    parameters = _same_parameters(params)
    _require_unshifted(params, index, kept, places)
    rows, places = kept[is_training], places[is_training]
    known = old.known
    pinned = [known[place] if place >= 0 else None for place in places.tolist()]
    sides = np.array([OPEN if each is None else _side(each) for each in pinned])
    owners = np.array([NO_CLIENT if not s or s.client is None else s.client for s in pinned])
    with located(index.path):
        links = [] if index.near_groups is None else [index.near_groups]
        groups, keys = groups_and_keys(params, index, rows, links)
        is_named = has_test_value(params, index, rows, params.by)
    # A name that has other content now may have passed to a new image. Its group knows better.
    is_edited = _is_edited(pinned, index, rows)
    of_group = growth.join_sides(np.where(is_edited, OPEN, sides), groups)
    is_new = (sides == OPEN) | ((of_group != OPEN) & (of_group != sides))
    sides[is_new], owners[is_new] = OPEN, NO_CLIENT
    sides = growth.join_sides(sides, groups)
    sides = growth.join_sides(np.where(is_named & (sides == OPEN), TEST, sides), groups)
    # Nothing joins a split of the source's own, and nothing that was in one may be trained on.
    lost = [side for side, name in ((VAL, "val"), (TEST, "test")) if index.splits.get(name)]
    lost += [VAL] * (not params.val) + [TEST] * (not (params.test or params.test_values))
    is_lost = np.isin(sides, lost) | _copies_own_holdouts(old, index, rows, places)
    dropped = {_WAS_HELD_OUT: rows[is_lost]}
    if params.test_values:  # a new sample is tested on if it has such a value, and only then
        is_tied = is_new & ~is_lost & (is_named != (sides == TEST))
        dropped[TIED_TO_TEST] = rows[is_tied & ~is_named]
        dropped[_TIED_TO_TRAINING] = rows[is_tied & is_named]
        is_lost |= is_tied
    if is_lost.all():
        raise DataError(f"{index.path}: has nothing left to train on. Check the source.")
    rows, sides, owners, groups, keys = (a[~is_lost] for a in (rows, sides, owners, groups, keys))
    classes = numbered(index.labels[rows])[1]
    sides = growth.keep_training(sides, groups, keys, classes)
    for side, share in ((VAL, params.val), (TEST, params.test)):
        sides[growth.fill_holdout(sides, side, share, groups, keys, classes)] = side
    free = sides < VAL
    held = Holdouts(rows[free], rows[sides == VAL], rows[sides == TEST])
    partition = draw_partition(PartitionParams(), index, held)
    if params.has_clients:
        sides, groups, keys = sides[free], groups[free], keys[free]
        owners = _clients(params, for_scheme, held, owners[free], keys)
        if params.client_test:
            own = np.flatnonzero(owners >= 0)
            placed = groups[own], keys[own], owners[own]
            sides[own] = growth.keep_training(sides[own], *placed)
            sides[own[growth.fill_client_tests(sides[own], params.client_test, *placed)]] = (
                CLIENT_TEST
            )
        count = parameters["clients"] = max(_client_count(old), int(owners.max(initial=0)) + 1)
        train, test = (
            np.where(is_own, owners, NO_CLIENT)
            for is_own in (sides != CLIENT_TEST, sides == CLIENT_TEST)
        )
        partition = with_clients(partition, for_scheme, held.train, count, train, test)
    return replace(
        partition,
        scheme=params.partition,
        parameters=dict(sorted(parameters.items())),
        dropped=dropped,
        absent=absent_samples(old, index, np.setdiff1d(kept, partition.unused)),
    )


def absent_samples(old: Pin, index: SampleIndex, rows: Ints) -> list[Sample]:
    """The known samples that ``rows`` lack, so that one that comes back is not placed anew.

    Each is kept by its content alone, if that is known: its name may pass to another image.
    """
    present = {each for identity in identities(index, rows) for each in identity}
    lacking = (each for each in old.known if (each.digest or each.name) not in present)
    return [each._replace(name="") if each.digest else each for each in lacking]


def extend_classes(
    old: Pin, index: SampleIndex, chosen: Sequence[int] | None = None
) -> list[tuple[int, int | str, str | None]]:
    """Return the label, source and name of each class: the old ones, and then any new ones.

    ``chosen`` are the source's labels that are selected, if not all are.
    """
    every = sorted({*training_classes(index), *distinct(index.labels).tolist()})
    chosen = every if chosen is None else chosen
    labels = list(dict.fromkeys([*chosen, *every]))
    names = map(index.class_name, labels)
    entries = [ClassEntry(n, each.source, each.name) for n, each in zip(labels, names, strict=True)]
    known, were_known = class_identities(entries, old.classes)
    now = dict(zip(known[: len(chosen)], entries, strict=False))
    then = dict(zip(were_known, old.classes, strict=True))
    if then.keys().isdisjoint(known):
        raise DataError(
            f"{index.path}: has the classes {inline(known, 5)}, but the version that is extended "
            f"has {inline(were_known, 5)}, so every label would change. Give the classes the same "
            "names, or remove extend."
        )
    if lost := [each for each in known[len(chosen) :] if each in then]:
        raise DataError(
            f"{index.path}: the class selection leaves out {inline(lost, 5)}, which the version "
            "that is extended has. List its classes, and any new ones, with classes."
        )
    table = []
    for identity, entry in then.items():
        # A class that is gone keeps its label. Its number may by now be another's.
        found = now.pop(identity, replace(entry, source=identity))
        table.append((entry.label, found.source, found.name or entry.name))
    first = max((entry.label for entry in old.classes), default=-1) + 1
    return table + [(n, each.source, each.name) for n, each in enumerate(now.values(), first)]


def _side(sample: Sample) -> int:
    if sample.split == "test":
        return TEST if sample.client is None else CLIENT_TEST
    return TRAIN if sample.split == "train" else VAL


def _is_edited(pinned: Sequence[Sample | None], index: SampleIndex, rows: Ints) -> Mask:
    """Mark the rows that have an old sample's name, but not its content."""
    pairs = zip(pinned, identities(index, rows), strict=True)
    return np.array([bool(was and was.digest and was.digest != now) for was, (_, now) in pairs])


def _client_count(old: Pin) -> int:
    highest = max(-1 if each.client is None else each.client for each in old.samples)
    stated = old.parameters.get("clients")
    return max(highest + 1, stated if type(stated) is int else 0)


def _match_source(params: "DivisionParams", index: SampleIndex, rows: Ints) -> Ints:
    """Each row's place among the pin's known samples. Refuses a pin that is of other data."""
    samples, new = params.old.samples, identities(index, rows)
    places = match(_with_digests(known := params.old.known, index), new)
    shared, digests = int((places >= 0).sum()), {each.digest for each in known} - {""}
    if digests and digests.isdisjoint(digest for _, digest in new):
        shared = 0  # two datasets may well use the same names
    if 2 * shared < min(len(samples), len(new)):
        raise DataError(
            f"{params.extend}: is of another dataset: {index.path} has only {shared:,} of its "
            f"{len(samples):,} samples. Name an earlier version of this one, or remove extend."
        )
    return places


def _require_unshifted(
    params: "DivisionParams", index: SampleIndex, rows: Ints, places: Ints
) -> None:
    """Where samples are known only by their record numbers, labels alone can show a shift."""
    known = params.old.known
    pairs = (
        (row, known[n]) for row, n in zip(rows.tolist(), places.tolist(), strict=True) if n >= 0
    )
    numbered_only = [(row, was) for row, was in pairs if not was.digest and record_of(was.name)]
    table = extend_classes(params.old, index) if numbered_only else ()
    source_of = {label: source for label, source, _ in table}
    for row, was in numbered_only:
        if source_of.get(was.label) != index.class_name(int(index.labels[row])).source:
            raise DataError(
                f"{params.extend}: knows its samples by their record numbers alone, and {was.name} "
                "has another class now, so they may have shifted. With the source as it was, build "
                "it again with --from-partition and its partition.json, and extend that."
            )


def _with_digests(samples: list[Sample], index: SampleIndex) -> list[Sample]:
    """Give those known by name alone their content now: a filter may keep only a copy of one."""
    if all(each.digest for each in samples):
        return samples
    digest_of = dict(identities(index, np.arange(len(index))))
    return [each._replace(digest=each.digest or digest_of.get(each.name, "")) for each in samples]


def _copies_own_holdouts(old: Pin, index: SampleIndex, rows: Ints, places: Ints) -> Ints:
    """Mark the new rows that are copies of old images in the source's own holdouts."""
    own = [name for name in ("val", "test") if index.splits.get(name)]
    held = {each.digest for each in old.known if each.split in own and each.client is None}
    is_copy = np.zeros(len(rows), bool)
    is_copy[places < 0] = [
        bool(digest) and digest in held for _, digest in identities(index, rows[places < 0])
    ]
    return is_copy


def _same_parameters(params: "DivisionParams") -> dict[str, object]:
    """The parameters for partition.json. Refuses those that the old version was not made with."""
    old = params.old.parameters
    used = params.part(HoldoutParams).recorded()
    used |= params.scheme_settings() if params.has_clients else {}
    given = {**used, **params.part(ProtocolParams).recorded(), "partition": params.partition}
    if params.clients or not params.has_clients:
        given["clients"] = params.clients
    else:  # they follow from the scheme
        given["clients"] = _client_count(params.old) or "left to the scheme"
    if given.get("target_skew"):
        used["alpha"] = given["alpha"] = old.get("alpha")
    then = {**old, "clients": _client_count(params.old) or None}
    for each in options_of(type(params)):
        was, now = (side.get(each.name, each.default) for side in (then, given))
        # A file may grow with the data. A dataset without partition.json states no parameters.
        is_stated = each.name in {*then, *given} if old else each.name == "clients"
        if is_stated and each.recorded == "value" and each.name != "by" * bool(params.test_values):
            was, now = (list(value) if isinstance(value, tuple) else value for value in (was, now))
            if was != now:
                raise UsageError(
                    f"{params.extend}: was made with {each.name} {_shown(was)}, but it is "
                    f"{_shown(now)} now. Make them agree, or remove extend to divide anew."
                )
    return used


def _shown(value: object) -> str:
    return "unset" if value is None else inline(value) if isinstance(value, list) else str(value)


def _clients(
    params: "DivisionParams", index: SampleIndex, held: Holdouts, owners: Ints, keys: Ints
) -> Ints:
    """Return ``owners``, of the rows ``held.train``, with a client for the new rows too."""
    rows, old, is_new = held.train, params.old, owners < 0
    if not is_new.any():
        return owners
    strata, old_strata, old_owners = _strata(params, index, rows, owners)
    # Seeded by the new samples too, or every version would round in favour of the same clients.
    rng = RandomState([params.seed, int(keys[is_new].min()) % 2**32])
    new = np.flatnonzero(is_new)[np.argsort(keys[is_new], kind="stable")]
    owners = owners.copy()
    if params.partition != "continuous":  # whose clients follow no shares, but the column
        owners[new] = growth.follow_shares(strata[new], old_strata, old_owners, rng)
    left = new[owners[new] < 0]
    if params.partition == "natural":
        count = _client_count(old)
        sizes = np.bincount(owners[owners >= 0], minlength=count)
        values, of_row, counts = np.unique(strata[left], return_inverse=True, return_counts=True)
        takers = np.arange(count, count + len(values))
        for number, size in enumerate(counts.tolist() if params.clients else ()):
            takers[number] = sizes.argmin()
            sizes[takers[number]] += size
        owners[left] = takers[of_row]
        return owners
    if params.partition in schemes_with("classes_per_client"):  # which may use no sample of a class
        left = left[strata[left] >= len(old.classes)] if old.samples[0].label >= 0 else left
    is_partial = params.partition == "distribution" or bool(
        getattr(params.partitioner, "listed_sizes", ())
    )
    if len(left) or is_partial:
        by = params.by if params.partition == "continuous" else None  # else it is for test_values
        count = _client_count(old)
        anew = params.part(PartitionParams, min_size=1, client_test=0.0, clients=count, by=by)
        clients = draw_partition(anew, index, held).clients
        drawn = np.full(len(index), NO_CLIENT)
        drawn[clients.values] = run_numbers(clients.sizes)
        owners[left] = drawn[rows[left]]
        if is_partial:  # what the scheme left unused before looks new, too
            room = max(len(clients.values) - np.count_nonzero(~is_new), 0)
            owners[new[owners[new] >= 0][room:]] = NO_CLIENT
    return owners


def _strata(
    params: "DivisionParams", index: SampleIndex, rows: Ints, owners: Ints
) -> tuple[Ints, Ints, Ints]:
    """What clients have shares of: each row's, then each old sample's with its client.

    That is the class, numbered as in the pin, or the value of `natural`'s column.
    """
    old, is_old = params.old, owners >= 0
    if params.partition == "natural" or old.samples[0].label < 0:
        with located(index.path):
            column = column_in(index, params.by if params.partition == "natural" else None, rows)
        strata = index.labels[rows].astype(np.int64) if column is None else column.places
        return strata, strata[is_old], owners[is_old]
    labels, places = numbered(index.labels[rows])
    table = extend_classes(old, index)
    number = {source: n for n, (_, source, _) in enumerate(table)}
    of_label = np.array([number[index.class_name(label).source] for label in labels.tolist()])
    was = {entry.label: n for n, entry in enumerate(old.classes)}
    pairs = [(was[s.label], s.client) for s in old.samples if s.client is not None]
    classes, clients = np.array(pairs, np.int64).reshape(-1, 2).T
    return of_label[places], classes, clients
