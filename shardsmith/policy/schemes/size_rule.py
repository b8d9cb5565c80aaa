"""What the ``sizes`` parameter says, read without the data."""

import math
from dataclasses import dataclass

from shardsmith.core.errors import UsageError, did_you_mean

CURVES = ("equal", "linear", "square", "exponential")
MAX_SIGMA = 100
# Shares that miss 1 by no more than this were rounded, as in 0.333 three times.
ROUNDING = 0.002


@dataclass(frozen=True)
class SizeRule:
    """``kind`` is a curve, ``lognormal`` (with ``sigma``), ``counts`` or ``shares``."""

    kind: str
    sigma: float = 0.0
    listed: tuple[float, ...] = ()


def size_rule(words: tuple[str, ...]) -> SizeRule:
    text = ",".join(words).strip().lower()
    if text in CURVES:
        return SizeRule(text)
    if text.startswith("lognormal"):
        sigma = _number(text.removeprefix("lognormal:"))
        if not 0 <= sigma <= MAX_SIGMA:
            raise UsageError(
                f"sizes is {text}, but needs a sigma from 0 to {MAX_SIGMA}, as in lognormal:0.5."
            )
        return SizeRule("lognormal", sigma)
    for word in words or ("",):
        if not 0 < _number(word) < 2**53:
            raise UsageError(
                f"sizes has {word!r}, but must be {', '.join(CURVES)}, lognormal:SIGMA, or a "
                f"list of counts or shares above 0.{did_you_mean(word, CURVES)}"
            )
    listed = tuple(map(float, words))
    total = math.fsum(listed)
    if total <= 1 + ROUNDING:
        return SizeRule("shares", listed=listed)
    if not all(size.is_integer() for size in listed):
        raise UsageError(
            f"sizes adds up to {total:g}. Give shares that add up to at most 1, or whole counts."
        )
    return SizeRule("counts", listed=listed)


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan
