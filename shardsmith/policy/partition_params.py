"""The parameters of a partition and of its holdouts."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from shardsmith.core.errors import UsageError
from shardsmith.core.limits import MAX_CLIENTS
from shardsmith.core.params import (
    SEED,
    SHARE,
    Params,
    at_least,
    between,
    option,
    require_training_share,
)
from shardsmith.policy.schemes.size_rule import size_rule
from shardsmith.policy.schemes.table import SCHEMES, SchemeName

MIN_ALPHA, MAX_ALPHA = 0.0001, 10_000

_OF_SOME_SCHEME = tuple(dict.fromkeys(name for each in SCHEMES.values() for name in each.uses))
_OF_EVERY_SCHEME = ("min_size", "client_test")


@dataclass(frozen=True, kw_only=True)
class PartitionParams(Params):
    """How samples are divided among clients."""

    partition: SchemeName = option("iid", "the scheme that divides the samples among the clients")
    clients: int | None = option(None, "the number of clients", between(1, MAX_CLIENTS))
    seed: int = option(0, "the seed of the partition", SEED)
    alpha: float = option(
        0.5,
        "dirichlet, inner-dirichlet: the concentration; lower is more skewed",
        between(MIN_ALPHA, MAX_ALPHA),
    )
    balance: bool = option(False, "dirichlet: a client that has the mean size gets no later class")
    sizes: tuple[str, ...] = option(
        ("equal",),
        "iid, inner-dirichlet: the clients' sizes: equal, linear, square, exponential, "
        "lognormal:SIGMA, or a list of counts or shares",
    )
    classes_per_client: int | None = option(
        None, "pathological: the number of classes on each client", at_least(1)
    )
    shards_per_client: int = option(2, "shard: the number of shards on each client", at_least(1))
    matrix: Path | None = option(
        None,
        "distribution: a CSV of clients by classes, in counts or in shares of each class",
        recorded="file",
        metavar="FILE",
    )
    by: str | None = option(
        None, "natural, continuous: the column that decides the client", metavar="COLUMN"
    )
    strictness: float | None = option(
        None, "continuous: from 0 (at random) to 1 (sorted by the column)", between(0, 1)
    )
    min_size: int = option(1, "the fewest training samples that a client may have", at_least(1))
    target_skew: float | None = option(
        None, "dirichlet, inner-dirichlet: find the alpha that gives this skew", between(0, 1)
    )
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
    def has_clients(self) -> bool:
        """Whether the scheme makes clients: their number is given, or follows from the rest."""
        return (
            self.clients is not None
            or self.partition in ("natural", "distribution")
            or bool(size_rule(self.sizes).listed)
        )

    def changed(self, *names: str) -> list[str]:
        """Those of the named parameters that are not at their defaults."""
        defaults = {each.name: each.default for each in fields(self)}
        return [name for name in names if getattr(self, name) != defaults[name]]

    def scheme_settings(self) -> dict[str, Any]:
        """The recorded values of the parameters that the chosen scheme reads."""
        names = {"seed", *_OF_EVERY_SCHEME, *SCHEMES[self.partition].uses}
        return {name: value for name, value in self.recorded().items() if name in names}

    def check_together(self) -> None:
        super().check_together()
        changed = self.changed("partition", *_OF_SOME_SCHEME, *_OF_EVERY_SCHEME)
        if self.from_partition is not None:
            if changed:
                raise UsageError(
                    f"from_partition fixes the partition, so {changed[0]} cannot apply. "
                    "Remove one of them."
                )
            return
        self._check_scheme(changed)
        if changed and not self.has_clients:
            raise UsageError(f"{changed[0]} is set, but clients is missing. Give their number.")
        listed = len(size_rule(self.sizes).listed)
        if listed and self.clients not in (None, listed):
            raise UsageError(
                f"sizes lists {listed:,} clients, but clients is {self.clients:,}. Make them agree."
            )

    def _check_scheme(self, changed: list[str]) -> None:
        uses = SCHEMES[self.partition].uses
        for name in changed:
            if name in _OF_SOME_SCHEME and name not in uses:
                users = " or ".join(key for key, each in SCHEMES.items() if name in each.uses)
                raise UsageError(
                    f"partition {self.partition} does not use {name}. "
                    f"Remove it, or set partition to {users}."
                )
        for name in uses:
            if getattr(self, name) is None and name != "target_skew":
                raise UsageError(f"partition {self.partition} needs {name}. Give it.")
        if "alpha" in changed and self.target_skew is not None:
            raise UsageError("target_skew finds alpha, so both cannot be given. Remove one.")


@dataclass(frozen=True, kw_only=True)
class HoldoutParams(Params):
    """What is set aside before any client gets a sample."""

    val: float = option(0.0, "the share of each class held out for validation", SHARE)
    test: float = option(0.0, "the share of each class held out for testing", SHARE)
    holdout_seed: int = option(0, "the seed of the holdouts", SEED)
    group_by: str | None = option(
        None, "a column whose groups never straddle train and a holdout", metavar="COLUMN"
    )

    def check_together(self) -> None:
        super().check_together()
        require_training_share(self.val, self.test)
