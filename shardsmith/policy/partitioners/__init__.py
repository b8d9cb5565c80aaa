"""The partition schemes, by the name that ``--partition`` takes."""

from typing import TYPE_CHECKING, Literal

from shardsmith.policy.partitioners.base import Partitioner
from shardsmith.policy.partitioners.by_column import ContinuousPartitioner, NaturalPartitioner
from shardsmith.policy.partitioners.by_label import (
    ByClassPartitioner,
    PathologicalPartitioner,
    ShardPartitioner,
)
from shardsmith.policy.partitioners.dirichlet import (
    DirichletPartitioner,
    ExtendedDirichletPartitioner,
    InnerDirichletPartitioner,
)
from shardsmith.policy.partitioners.distribution import DistributionPartitioner
from shardsmith.policy.partitioners.sizes import IidPartitioner

PARTITIONERS: dict[str, type[Partitioner]] = {
    "iid": IidPartitioner,
    "dirichlet": DirichletPartitioner,
    "inner-dirichlet": InnerDirichletPartitioner,
    "pathological": PathologicalPartitioner,
    "extended-dirichlet": ExtendedDirichletPartitioner,
    "shard": ShardPartitioner,
    "distribution": DistributionPartitioner,
    "by-class": ByClassPartitioner,
    "natural": NaturalPartitioner,
    "continuous": ContinuousPartitioner,
}

if TYPE_CHECKING:
    SchemeName = str
else:
    SchemeName = Literal[tuple(PARTITIONERS)]
