"""Draw the validation and test sets, stratified by class and by content, not by position.

Validation takes each class's groups from the front of their order, and test from the back, so that
neither depends on the other's share. A new sample then moves only those at a boundary.
"""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from shardsmith.core.arrays import Ints, Mask
from shardsmith.core.errors import DataError
from shardsmith.policy.groups import Groups
from shardsmith.policy.partition_params import HoldoutParams
from shardsmith.policy.shares import as_typed


def hold_out(
    classes: Ints, groups: Groups, params: HoldoutParams, class_name: Callable[[int], str]
) -> tuple[Mask, Mask]:
    """Mark the validation and the test samples. Every class keeps a sample for training."""
    order = np.arange(len(groups))
    val = _take("val", order, classes, groups, params)
    rest = np.delete(order, val)
    test = _take("test", rest[::-1], classes, groups, params)
    if params.folds is not None:
        folds = _folds(np.delete(order, test), groups, params.folds, params)
        _require_two_folds(classes, folds[groups.of_sample], params, class_name)
        val = np.flatnonzero(folds == params.fold)
    return groups.mark(val), groups.mark(test)


def _take(name: str, order: Ints, classes: Ints, groups: Groups, params: HoldoutParams) -> Ints:
    if not (share := getattr(params, name)):
        return order[:0]
    if not (wanted := int(len(classes) * as_typed(share))):
        raise DataError(
            f"{name} is {share}, which of {len(classes):,} samples is less than one. "
            "Raise it, or set it to 0."
        )
    taken = groups.take(groups.spare(order, classes), as_typed(share))
    held = int(groups.sizes[taken].sum())
    # Small classes may rightly give less than their share. Large groups must not halve it.
    if 2 * held < wanted and groups.sizes.max() > 1:
        loose = np.bincount(classes[groups.mark(order)])
        if 2 * held < min(wanted, int(np.maximum(loose - 1, 0).sum())):
            sizes = f"{len(groups):,}, of {groups.sizes.min():,} to {groups.sizes.max():,} samples"
            fix = "change group_by" if params.group_by else "remove the duplicates"
            raise DataError(
                f"{name} is {share}, or {wanted:,} samples, but only {held:,} can be held out: "
                "groups and duplicates stay whole, and every class must keep one for training. "
                f"There are {sizes}. Change {name} or holdout_seed, or {fix}."
            )
    if not held:
        raise DataError(
            f"{name} is {share}, but only one sample of each class is left, and training needs "
            f"it. Set {name} to 0."
        )
    return taken


def _folds(order: Ints, groups: Groups, count: int, params: HoldoutParams) -> Ints:
    """Return each group's fold, or -1 if it is not in ``order``."""
    if len(order) < count:
        what = f"groups of {params.group_by}" if params.group_by else "different images"
        raise DataError(f"folds is {count}, but there are only {len(order):,} {what}. Lower it.")
    folds = np.full(len(groups), -1)
    for fold in range(count):
        taken = groups.take(order, Fraction(1, count - fold), among=order)
        # However unequal the groups, this fold gets one, and leaves one for each later fold.
        taken = taken[: len(order) - (count - fold - 1)] if len(taken) else order[:1]
        folds[taken] = fold
        order = order[folds[order] < 0]
    return folds


def _require_two_folds(
    classes: Ints, folds: Ints, params: HoldoutParams, class_name: Callable[[int], str]
) -> None:
    """Check every fold, so that a cross-validation does not fail half way."""
    classes, folds = classes[folds >= 0], folds[folds >= 0]
    some = np.zeros(int(classes.max()) + 1, np.int64)
    some[classes] = folds
    is_spread = np.bincount(classes, folds != some[classes]) > 0
    if not is_spread.all():
        lonely = int(is_spread.argmin())
        raise DataError(
            f"class {class_name(lonely)} lies wholly in fold {some[lonely]}, whose training set "
            "would lack it. Leave the class out with classes"
            + (", or change group_by or holdout_seed." if params.group_by else ".")
        )
