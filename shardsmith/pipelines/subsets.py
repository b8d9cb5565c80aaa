"""The class selection that `imagefolder`, `split` and `sweep` share."""

from dataclasses import dataclass

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import UsageError, located
from shardsmith.core.index import SampleIndex
from shardsmith.core.params import Params, at_least, option
from shardsmith.policy.classes import select_classes, training_classes, training_rows
from shardsmith.tables.class_list import CLASSES, listed_classes


@dataclass(frozen=True, kw_only=True)
class SubsetParams(Params):
    num_classes: int | None = option(
        None, "how many classes to take (default: all)", at_least(1), aliases=("nclass",)
    )
    phase: int = option(0, "which run of num_classes classes to take, from 0", at_least(0))
    classes: tuple[str, ...] | None = CLASSES
    per_class: int | None = option(
        None,
        "how many training images to keep of each class, from its start (default: all)",
        at_least(1),
        aliases=("ipc",),
    )

    def check_together(self) -> None:
        super().check_together()
        if self.phase and self.num_classes is None:
            raise UsageError(f"phase is {self.phase}, but num_classes is missing. Give it.")


@dataclass(frozen=True)
class Subset:
    """Source labels in the order of the new ones, and the training rows that are kept."""

    classes: list[int]
    rows: Ints


def classes_of(
    params: SubsetParams, index: SampleIndex, seed: int, label_base: int | None = None
) -> list[int]:
    """Return the source's labels of the chosen classes, in the order of the new labels."""
    listed = None if params.classes is None else listed_classes(params.classes)
    with located(index.path):
        known = training_classes(index)
        return select_classes(known, listed, params.num_classes, params.phase, seed, label_base)


def subset_of(params: SubsetParams, index: SampleIndex, seed: int) -> Subset:
    """Return the chosen classes, and their training rows."""
    classes = classes_of(params, index, seed)
    with located(index.path):
        return Subset(classes, training_rows(index, classes, params.per_class))
