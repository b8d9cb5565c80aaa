"""One client for each value of a column, such as LEAF's writers (Caldas et al. 2018).

With fewer clients than values, each gets a run of the sorted values. No seed is involved.
"""

from shardsmith.core.arrays import Ints, even_sizes
from shardsmith.core.errors import DataError
from shardsmith.policy.schemes.columns import Column
from shardsmith.policy.schemes.counting import run_numbers
from shardsmith.policy.schemes.request import Request


def deal(request: Request) -> Ints:
    assert request.by is not None
    return holders(request.by, request.clients)[request.by.places]


def holders(column: Column, clients: int) -> Ints:
    """The client of each distinct value."""
    if clients > len(column.values):
        raise DataError(
            f"column {column.name} has only {len(column.values):,} values, but clients is "
            f"{clients:,}. Lower it, or leave it out."
        )
    return run_numbers(even_sizes(len(column.values), clients))
