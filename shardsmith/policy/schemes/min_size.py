"""Run a scheme so that every client is large enough: draw again, then move samples."""

import importlib
import math

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, ranges
from shardsmith.core.errors import DataError
from shardsmith.policy.schemes.counting import fill_evenly, run_numbers, shuffled_within
from shardsmith.policy.schemes.request import Request
from shardsmith.policy.schemes.size_rule import size_rule
from shardsmith.policy.schemes.table import SCHEMES
from shardsmith.policy.shares import as_typed

_DRAWS = 5
# With more clients too small than this, another draw is all but certain to fail as well.
_WORTH_A_REDRAW = 5


def deal_with_min_size(request: Request) -> tuple[Ints, int]:
    """Each sample's client, and how many samples were moved after the scheme had dealt them."""
    params, scheme = request.params, SCHEMES[request.params.partition]
    # The smallest size that leaves min_size once client_test has taken its share.
    least = math.floor((params.min_size - 1) / (1 - as_typed(params.client_test))) + 1
    need = f"{least:,}" + (" with client_test" if least > params.min_size else "")
    if request.clients * least > request.samples:
        raise DataError(
            f"{request.clients:,} clients need {request.clients * least:,} samples (each at least "
            f"{need}), but there are only {request.samples:,} to divide. "
            f"Lower clients{' or min_size' if least > 1 else ''}."
        )
    owners, sizes = _best_draw(request, least)
    if sizes.min() >= least:
        return owners, 0
    remedy = "raise that entry of sizes" if size_rule(params.sizes).listed else scheme.if_too_small
    if remedy:
        advice = f"Lower min_size, or {remedy}" if least > 1 else remedy.capitalize()
        raise DataError(
            f"partition {params.partition} gives client {sizes.argmin()} only {sizes.min():,} "
            f"samples, but min_size needs {need}, and moving any would break the scheme. {advice}."
        )
    return owners, _move(request, owners, sizes, np.maximum(least - sizes, 0))


def _best_draw(request: Request, least: int) -> tuple[Ints, Ints]:
    module = importlib.import_module(f"{__package__}.{SCHEMES[request.params.partition].module}")
    best: tuple[int, Ints, Ints] | None = None
    for _ in range(_DRAWS):
        owners = module.deal(request)
        sizes = np.bincount(owners + 1, minlength=request.clients + 1)[1:]
        lacking = int(np.maximum(least - sizes, 0).sum())
        if best is None or lacking < best[0]:
            best = lacking, owners, sizes
        if not 0 < np.count_nonzero(sizes < least) <= _WORTH_A_REDRAW:
            break
    assert best is not None
    return best[1:]


def _move(request: Request, owners: Ints, sizes: Ints, lacking: Ints) -> int:
    """Level down the largest clients by exactly what the small ones lack, in place."""
    spare = sizes - fill_evenly(sizes, int(sizes.sum() - lacking.sum()), request.rng)
    by_client = shuffled_within(owners + 1, request.rng)[len(owners) - sizes.sum() :]
    moved = by_client[ranges(boundaries(sizes)[:-1], spare)]
    takers = request.rng.permutation(np.flatnonzero(lacking))
    # A donor at a time, so that a taker's labels are about as skewed as those of the scheme.
    owners[moved] = takers[run_numbers(lacking[takers])]
    return len(moved)
