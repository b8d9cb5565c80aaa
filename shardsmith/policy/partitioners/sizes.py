"""The ``sizes`` parameter, and the scheme that needs no other."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Floats, Ints, even_sizes
from shardsmith.core.errors import DataError, UsageError, did_you_mean
from shardsmith.core.params import option
from shardsmith.policy.counting import ROUNDING, apportion, counts_for_shares
from shardsmith.policy.partitioners.base import Partitioner, Samples, assign_runs

CURVES = ("equal", "linear", "square", "exponential")
MAX_SIGMA = 100


@dataclass(frozen=True, kw_only=True)
class SizedPartitioner(Partitioner):
    """A scheme whose clients have the sizes that the user asks for."""

    sizes: tuple[str, ...] = option(
        ("equal",),
        "the clients' sizes: equal, linear, square, exponential, lognormal:SIGMA, "
        "or a list of counts or shares",
    )

    def check_together(self) -> None:
        super().check_together()
        _parse(self.sizes)

    @property
    def listed_sizes(self) -> tuple[float, ...]:
        """The counts or shares, if ``sizes`` is a list."""
        return _parse(self.sizes).listed

    @property
    def implies_clients(self) -> bool:
        return bool(self.listed_sizes)

    def count_clients(self, samples: Samples) -> int:
        return len(self.listed_sizes)

    @property
    def small_client_fix(self) -> str | None:
        return "raise that entry of sizes" if self.listed_sizes else None

    def client_sizes(self, samples: int, clients: int, rng: RandomState) -> Ints:
        """Return each client's size. They add up to ``samples``, unless a list asks for fewer."""
        rule = _parse(self.sizes)
        if rule.kind == "equal":
            return even_sizes(samples, clients)
        if rule.kind == "shares":
            return counts_for_shares(np.array(rule.listed), samples)
        if rule.kind != "counts":
            return apportion(_weights(rule, clients, rng), samples)
        if (asked := sum(map(int, rule.listed))) > samples:
            raise DataError(
                f"sizes adds up to {asked:,}, but there are only {samples:,} samples to "
                "divide. Lower the counts, or give shares."
            )
        return np.array(rule.listed, np.int64)


@dataclass(frozen=True)
class _Rule:
    """A rule for sizes. ``kind`` is a curve, lognormal (with ``sigma``), counts or shares."""

    kind: str
    sigma: float = 0.0
    listed: tuple[float, ...] = ()


def _parse(words: tuple[str, ...]) -> _Rule:
    text = ",".join(words).strip().lower()
    if text in CURVES:
        return _Rule(text)
    if text.startswith("lognormal"):
        sigma = _number(text.removeprefix("lognormal:"))
        if not 0 <= sigma <= MAX_SIGMA:
            raise UsageError(
                f"sizes is {text}, but needs a sigma from 0 to {MAX_SIGMA}, as in lognormal:0.5."
            )
        return _Rule("lognormal", sigma)
    for word in words or ("",):
        if not 0 < _number(word) < 2**53:
            raise UsageError(
                f"sizes has {word!r}, but must be {', '.join(CURVES)}, lognormal:SIGMA, or a "
                f"list of counts or shares above 0.{did_you_mean(word, CURVES)}"
            )
    listed = tuple(map(float, words))
    total = math.fsum(listed)
    if total <= 1 + ROUNDING:
        return _Rule("shares", listed=listed)
    if not all(size.is_integer() for size in listed):
        raise UsageError(
            f"sizes adds up to {total:g}. Give shares that add up to at most 1, or whole counts."
        )
    return _Rule("counts", listed=listed)


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def _weights(rule: _Rule, clients: int, rng: RandomState) -> Floats:
    ranks = np.arange(1.0, clients + 1)
    if rule.kind in ("linear", "square"):
        return ranks if rule.kind == "linear" else ranks * ranks
    logs = ranks if rule.kind == "exponential" else rng.normal(0, rule.sigma, len(ranks))
    weights: Floats = np.exp(logs - logs.max())  # so that nothing overflows
    return weights


@dataclass(frozen=True, kw_only=True)
class IidPartitioner(SizedPartitioner):
    """Shuffle, then cut (McMahan et al., AISTATS 2017, there with equal sizes only)."""

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        sizes = self.client_sizes(len(samples), clients, rng)
        return assign_runs(rng.permutation(len(samples)), sizes)
