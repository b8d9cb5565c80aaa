from dataclasses import dataclass

import pytest

from shardsmith.core.errors import UsageError
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams


@dataclass(frozen=True, kw_only=True)
class Both(PartitionParams, HoldoutParams):
    pass


@pytest.mark.parametrize(
    ("values", "has_clients"),
    [
        ({}, False),
        ({"seed": 3, "val": "1e-1"}, False),
        ({"clients": "20"}, True),
        ({"sizes": "0.5, 0.5"}, True),
        ({"partition": "natural", "by": "writer"}, True),
        ({"partition": "distribution", "matrix": "matrix.csv"}, True),
        ({"partition": "dirichlet", "clients": 2, "alpha": "1e-4"}, True),
    ],
)
def test_whether_there_are_clients(values, has_clients):
    assert Both.parse(values).has_clients is has_clients


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"clients": 0}, "from 1 to 1,000,000"),
        ({"clients": 1_000_001}, "from 1 to 1,000,000"),
        ({"partition": "dirichlet", "alpha": 0}, "from 0.0001 to 10,000"),
        ({"partition": "dirichlet"}, "clients is missing"),
        ({"client_test": 0.1}, "clients is missing"),
        ({"clients": 2, "alpha": 0.1}, "iid does not use alpha.*dirichlet or inner-dirichlet"),
        ({"clients": 2, "partition": "shard", "sizes": "linear"}, "does not use sizes"),
        ({"clients": 2, "partition": "pathological"}, "needs classes_per_client"),
        ({"clients": 2, "partition": "continuous", "by": "age"}, "needs strictness"),
        ({"partition": "natural"}, "needs by"),
        ({"partition": "dirichlet", "alpha": 1, "target_skew": 0.3}, "target_skew finds alpha"),
        ({"from_partition": "partition.json", "partition": "shard"}, "fixes the partition"),
        ({"clients": 3, "sizes": [1, 2]}, "lists 2 clients, but clients is 3"),
        ({"sizes": "liner"}, "Did you mean linear"),
        ({"sizes": "lognormal"}, "needs a sigma"),
        ({"sizes": "lognormal:-1"}, "needs a sigma"),
        ({"sizes": "0.7,0.7"}, "adds up to 1.4"),
        ({"sizes": "3,0"}, "above 0"),
        ({"sizes": "3,inf"}, "has 'inf'"),
        ({"sizes": []}, "counts or shares"),
        ({"val": 0.7, "test": 0.3}, "leave nothing to train on"),
    ],
)
def test_what_does_not_fit_is_refused(values, words):
    with pytest.raises(UsageError, match=words):
        Both.parse(values)
