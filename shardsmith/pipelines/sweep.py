"""A partition.json for each combination of alpha, seed and clients, from one index."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError, located
from shardsmith.core.index import Source
from shardsmith.core.limits import MAX_CLIENTS
from shardsmith.core.parallel import Pool
from shardsmith.core.params import SEED, between, option
from shardsmith.core.plan import Plan
from shardsmith.engine.build import build
from shardsmith.engine.job import Job, Pipeline, Sidecars
from shardsmith.engine.summary import Summary
from shardsmith.formats.indices import IndicesOutput
from shardsmith.pipelines.dividing import DivisionParams, IndexParams, divide, open_with_columns
from shardsmith.policy.partition_params import schemes_with
from shardsmith.policy.partitioners import SchemeName
from shardsmith.policy.partitioners.dirichlet import MAX_ALPHA, MIN_ALPHA
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import FILE_NAME, encode_pieces

__all__ = ["Summary", "sweep"]

TABLE = "sweep.csv"

_COLUMNS = "name,alpha,seed,clients,skew,min_size,median_size,max_size,moved"


@dataclass(frozen=True, kw_only=True)
class SweepParams(IndexParams, DivisionParams):
    """Those of `split`, with lists for three of them."""

    partition: SchemeName = option("dirichlet", "the scheme that divides the samples")
    alpha: tuple[float, ...] = option(
        (0.5,), "the concentrations to try", between(MIN_ALPHA, MAX_ALPHA), metavar="LIST"
    )
    seed: tuple[int, ...] = option((0,), "the seeds to try", SEED, metavar="LIST")  # type: ignore[assignment]
    clients: tuple[int, ...] | None = option(  # type: ignore[assignment]
        None, "the numbers of clients to try", between(1, MAX_CLIENTS), metavar="LIST"
    )

    def check_together(self) -> None:
        self.part(IndexParams)
        if self.from_partition:
            raise UsageError("from_partition leaves nothing to sweep over. Use split.")
        for name in ("alpha", "seed", "clients"):
            values = getattr(self, name)
            if values is not None and not 0 < len(set(values)) == len(values):
                raise UsageError(f"{name} is {list(values)}, but must list different values.")
        if not all(each.has_clients for each in self.combinations().values()):
            raise UsageError("clients is missing. Give the numbers of clients to try.")

    def combinations(self) -> dict[str, DivisionParams]:
        """By a name that spells each out, such as dirichlet_alpha0.5_clients10_seed0."""
        uses_alpha = self.partition in schemes_with("alpha") and not self.changed("target_skew")
        named = {}
        for alpha, clients, seed in itertools.product(
            self.alpha, self.clients or [None], self.seed
        ):
            words = [f"alpha{alpha:.15g}"] * uses_alpha + [f"clients{clients}"] * bool(clients)
            each = self.part(DivisionParams, alpha=alpha, seed=seed, clients=clients)
            named["_".join([self.partition, *words, f"seed{seed}"])] = each
        return named


def sweep(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the partitions to ``out``. ``options`` are the fields of `SweepParams`."""
    return build(PIPELINE, source, out, options)


def open_source(params: SweepParams, pool: Pool) -> Source:
    return open_with_columns(params, params, pool)


def plan_jobs(params: SweepParams, source: Source, _: None, __: Pool) -> list[Job]:
    """Every partition is drawn before any is written, then again, so that only one is in memory."""
    combinations = params.combinations()
    lines = [_COLUMNS, *(_line(name, each, source) for name, each in combinations.items())]
    files = {f"{name}/{FILE_NAME}": _text(each, source) for name, each in combinations.items()}
    files[TABLE] = (f"{line}\n".encode() for line in lines)
    labels = params.subset(source).classes
    classes = [_entry(label, source) for label in labels]
    return [Job(Plan.of([], [], None), IndicesOutput(), Sidecars(classes, files))]


def _entry(label: int, source: Source) -> ClassEntry:
    name = source.class_name(label)
    return ClassEntry(label, name.source, name.name)


def _line(name: str, params: DivisionParams, source: Source) -> str:
    with located(name):
        partition = divide(params, source)
    sizes = partition.clients.sizes
    settings = (name, partition.parameters.get("alpha", ""), params.seed, len(sizes))
    figures = (partition.skew, sizes.min(), f"{np.median(sizes):.15g}", sizes.max())
    return ",".join(map(str, (*settings, *figures, partition.moved)))


def _text(params: DivisionParams, source: Source) -> Iterator[bytes]:
    yield from encode_pieces(divide(params, source))


PIPELINE = Pipeline(
    "sweep",
    SweepParams,
    open_source,
    lambda *_: None,
    plan_jobs,
)
