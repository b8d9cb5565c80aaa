"""The parameters of a partition and of its holdouts."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardsmith.core.errors import UsageError
from shardsmith.core.limits import MAX_CLIENTS
from shardsmith.core.params import (
    REQUIRED,
    SEED,
    SHARE,
    Params,
    at_least,
    between,
    option,
    options_of,
    require_training_share,
)
from shardsmith.policy.partitioners import PARTITIONERS, SchemeName
from shardsmith.policy.partitioners.base import Partitioner
from shardsmith.policy.partitioners.sizes import SizedPartitioner

_DECLARED = {each.name: each for kind in PARTITIONERS.values() for each in options_of(kind)}
SCHEME_PARAMETERS = tuple(_DECLARED)
_OF_EVERY_SCHEME = ("min_size", "client_test")


def changed_in(params: Params, *names: str) -> list[str]:
    """Those of the named parameters that are not at their defaults."""
    defaults = {each.name: each.default for each in options_of(type(params))}
    return [name for name in names if getattr(params, name) != defaults[name]]


def refuse_together(params: Params, one: str, other: str, why: str) -> None:
    """Raise `UsageError` if both parameters are set."""
    if len(changed_in(params, one, other)) == 2:
        raise UsageError(f"{one} and {other} cannot be used together: {why}. Remove one of them.")


def require_with(params: Params, one: str, other: str) -> None:
    """Raise `UsageError` if ``one`` is set without ``other``."""
    if changed_in(params, one, other) == [one]:
        raise UsageError(f"{one} is set, but {other} is missing. Give it, or remove {one}.")


def schemes_with(parameter: str) -> list[str]:
    """The names of the schemes that take this parameter."""
    return [
        scheme
        for scheme, kind in PARTITIONERS.items()
        if any(each.name == parameter for each in options_of(kind))
    ]


@dataclass(frozen=True, kw_only=True)
class _SchemeChoice(Params):
    partition: SchemeName = option(
        "iid", "the scheme that divides the samples among the clients", common=True
    )
    clients: int | None = option(
        None, "the number of clients", between(1, MAX_CLIENTS), common=True
    )
    seed: int = option(0, "the seed of the partition", SEED)


def _with_partitioner_fields(base: type[Params]) -> type:
    """Add the parameters of all partitioners. One that a scheme requires is None until given."""
    fields = []
    for name, each in _DECLARED.items():
        is_required = each.default is REQUIRED
        declared = option(
            None if is_required else each.default,
            f"{', '.join(schemes_with(name))}: {each.help}",
            each.check,
            recorded=each.recorded,
            metavar=each.metavar,
            released=each.released,
            common=each.common,
        )
        fields.append((name, each.type | None if is_required else each.type, declared))
    return dataclasses.make_dataclass(
        "_SchemeParams", fields, bases=(base,), frozen=True, kw_only=True
    )


if TYPE_CHECKING:

    class _SchemeParams(_SchemeChoice):
        """The two fields whose contents a pipeline must load for a partitioner."""

        by: str | None
        matrix: Path | None

else:
    _SchemeParams = _with_partitioner_fields(_SchemeChoice)


@dataclass(frozen=True, kw_only=True)
class PartitionParams(_SchemeParams):
    """How samples are divided among clients: a scheme, its parameters, and what all share."""

    min_size: int = option(1, "the fewest training samples that a client may have", at_least(1))
    client_test: float = option(0.0, "the share of each client's samples kept for testing", SHARE)
    metadata: Path | None = option(
        None,
        "a CSV keyed by relative path, with the columns that other parameters name",
        recorded="file",
        metavar="FILE",
    )
    from_partition: Path | None = option(
        None, "a partition.json to apply instead of a scheme", recorded="file", metavar="FILE"
    )

    @property
    def partitioner(self) -> Partitioner:
        """The chosen scheme, with its own parameters."""
        return self.part(PARTITIONERS[self.partition])

    @property
    def has_clients(self) -> bool:
        """Whether the scheme makes clients: their number is given, or follows from the rest."""
        return self.clients is not None or self.partitioner.implies_clients

    def changed(self, *names: str) -> list[str]:
        """Those of the named parameters that are not at their defaults."""
        return changed_in(self, *names)

    @property
    def read_elsewhere(self) -> tuple[str, ...]:
        """The partitioners' parameters that another step reads, so that any scheme allows them."""
        return ()

    def scheme_settings(self) -> dict[str, Any]:
        """The recorded values of the parameters that the chosen scheme reads."""
        shared = {name: getattr(self, name) for name in ("seed", *_OF_EVERY_SCHEME)}
        return shared | self.partitioner.recorded()

    def check_together(self) -> None:
        super().check_together()
        own = [name for name in _DECLARED if name not in self.read_elsewhere]
        changed = self.changed("partition", *own, *_OF_EVERY_SCHEME)
        if self.from_partition is not None:
            if changed:
                raise UsageError(
                    f"from_partition fixes the partition, so {changed[0]} cannot apply. "
                    "Remove one of them."
                )
            return
        for name in self.changed(*own):
            if self.partition not in schemes_with(name):
                raise UsageError(
                    f"partition {self.partition} does not use {name}. "
                    f"Remove it, or set partition to {' or '.join(schemes_with(name))}."
                )
        for each in options_of(PARTITIONERS[self.partition]):
            if each.default is REQUIRED and getattr(self, each.name) is None:
                raise UsageError(f"partition {self.partition} needs {each.name}. Give it.")
        partitioner = self.partitioner  # checks itself
        if changed and not self.has_clients:
            # A sweep has a scheme even if none was typed, so that is named by its value.
            what = f"partition {self.partition}" if changed[0] == "partition" else changed[0]
            raise UsageError(f"clients is missing, which {what} needs. Give their number.")
        listed = len(partitioner.listed_sizes) if isinstance(partitioner, SizedPartitioner) else 0
        if listed and self.clients not in (None, listed):
            raise UsageError(
                f"sizes lists {listed:,} clients, but clients is {self.clients:,}. Make them agree."
            )


@dataclass(frozen=True, kw_only=True)
class HoldoutParams(Params):
    """What is set aside before any client gets a sample."""

    val: float = option(0.0, "the share of each class held out for validation", SHARE, common=True)
    test: float = option(0.0, "the share of each class held out for testing", SHARE)
    holdout_seed: int = option(0, "the seed of the holdouts", SEED)
    group_by: str | None = option(
        None, "a column whose groups never straddle train and a holdout", metavar="COLUMN"
    )

    folds: int | None = option(
        None,
        "cut the samples into this many folds, for cross-validation",
        between(2, 100),
        released=None,
    )
    fold: int | None = option(
        None, "the fold, from 0, that is the validation split", at_least(0), released=None
    )
    test_values: tuple[str, ...] | None = option(
        None,
        "the values of the column `by` that are the test split, and go to no client",
        metavar="LIST",
        released=None,
    )

    @property
    def draws_holdouts(self) -> bool:
        return bool(self.val or self.test or self.folds or self.test_values)

    def check_together(self) -> None:
        super().check_together()
        require_training_share(self.val, self.test)
        refuse_together(self, "folds", "val", "both make the validation split")
        refuse_together(self, "test_values", "test", "both make the test split")
        require_with(self, "folds", "fold")
        require_with(self, "fold", "folds")
        if self.folds is not None and self.fold is not None and self.fold >= self.folds:
            raise UsageError(
                f"fold is {self.fold}, but folds is {self.folds}. Give 0 to {self.folds - 1}."
            )
        if self.test_values == ():
            raise UsageError("test_values is empty. List some values, or leave it out.")
