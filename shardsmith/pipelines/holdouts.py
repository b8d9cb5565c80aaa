"""The holdout step: set validation and test rows of a sample index aside."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shardsmith.core.arrays import Ints, Mask
from shardsmith.core.errors import DataError, did_you_mean, inline, located
from shardsmith.core.index import DIGEST, SampleIndex
from shardsmith.policy.columns import Column, column_of
from shardsmith.policy.counting import numbered
from shardsmith.policy.groups import Groups, hashed, join_groups
from shardsmith.policy.holdouts import hold_out
from shardsmith.policy.partition_params import HoldoutParams

TIED_TO_TEST = "shares its content or its group with a sample of test_values"


def _no_rows() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Holdouts:
    """Ascending rows of the source's training split, once validation and test are set aside."""

    train: Ints
    val: Ints = field(default_factory=_no_rows)
    test: Ints = field(default_factory=_no_rows)
    groups: Ints | None = None  # of each row in train; a client's test set takes them whole
    params: HoldoutParams = field(default_factory=HoldoutParams)
    dropped: dict[str, Ints] = field(default_factory=dict)  # rows on no side, by reason


def draw_holdouts(
    params: HoldoutParams,
    index: SampleIndex,
    rows: Ints,
    by: str | None = None,
    links: Sequence[Ints] = (),
) -> Holdouts:
    """Set validation and test samples aside from these rows of the training split.

    ``by`` is the column that test_values are of. Identical images and the groups of group_by stay
    on one side. So do further groups: each of ``links`` has a group number, from 0, for every row
    of the index.
    """
    params = params.part(HoldoutParams)
    with located(index.path):
        if not len(rows):
            raise DataError(
                "there are no samples to divide. Check the source and the chosen classes."
            )
        if index.digests is None:
            assert not params.draws_holdouts, "holdouts go by content, so the index needs digests"
            return Holdouts(rows, params=params)
        groups, keys = groups_and_keys(params, index, rows, links)
        is_named = has_test_value(params, index, rows, by)
        is_tied = np.isin(groups, groups[is_named])
        named, tied = rows[is_named], rows[is_tied & ~is_named]
        require_every_class(index, rows, rows[~is_tied], "test_values", "Choose other values")
        rows, groups, keys = rows[~is_tied], groups[~is_tied], keys[~is_tied]
        labels, classes = numbered(index.labels[rows])
        val, test = hold_out(
            classes,
            Groups.of(groups, keys, classes),
            params,
            lambda number: _class_text(index, int(labels[number])),
        )
    dropped = {TIED_TO_TEST: tied}
    free, test_rows = ~(val | test), named if len(named) else rows[test]
    return Holdouts(rows[free], rows[val], test_rows, groups[free], params, dropped)


def column_in(index: SampleIndex, name: str | None, rows: Ints) -> Column | None:
    """These rows of a metadata column, if one is named."""
    return None if name is None else column_of(name, index.columns[name], len(index), rows)


def require_every_class(index: SampleIndex, rows: Ints, left: Ints, cause: str, fix: str) -> None:
    """Refuse to go from ``rows`` to the rows ``left`` if that loses a class."""
    if len(left) < len(rows) and len(lost := np.setdiff1d(index.labels[rows], index.labels[left])):
        names = inline([_class_text(index, label) for label in lost.tolist()], 5)
        raise DataError(
            f"{cause} leaves no training sample of class {names}. "
            f"{fix}, or leave the class out with classes."
        )


def _class_text(index: SampleIndex, label: int) -> str:
    name = index.class_name(label)
    return name.name or str(name.source)


def groups_and_keys(
    params: HoldoutParams, index: SampleIndex, rows: Ints, links: Sequence[Ints]
) -> tuple[Ints, Ints]:
    """Return each row's group, and the key that places it in the order of drawing."""
    assert index.digests is not None
    digests = index.digests[rows]
    keys = hashed(digests.tolist(), params.holdout_seed)
    copies = np.unique(digests, return_inverse=True)[1]
    # What cannot be read has a digest of zeros, and is no copy of anything.
    unread = np.flatnonzero(digests == np.zeros((), DIGEST))
    copies[unread] = len(rows) + unread
    groupings = [copies, *(each[rows] for each in links)]
    if (column := column_in(index, params.group_by, rows)) is not None:
        # By name, so that a group stays where it is when it gains a sample.
        names = (str(value).encode(errors="surrogatepass") for value in column.values.tolist())
        keys = hashed(names, params.holdout_seed)[column.places]
        groupings.append(column.places)
    return join_groups(len(rows), groupings), keys


def has_test_value(params: HoldoutParams, index: SampleIndex, rows: Ints, by: str | None) -> Mask:
    """Mark the rows whose value of the column ``by`` is one of test_values."""
    if params.test_values is None or (column := column_in(index, by, rows)) is None:
        return np.zeros(len(rows), bool)
    known = {str(value): place for place, value in enumerate(column.values.tolist())}
    for value in params.test_values:
        if value not in known:
            raise DataError(
                f"test_values has {value}, but column {by} has only {inline(list(known))}."
                f"{did_you_mean(value, known)}"
            )
    if set(known) <= set(params.test_values):
        raise DataError(f"test_values has every value of column {by}. Leave one for training.")
    return np.isin(column.places, [known[value] for value in params.test_values])
