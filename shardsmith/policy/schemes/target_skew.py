"""Find the alpha that gives a wanted skew."""

import math
from collections.abc import Callable

from shardsmith.core.errors import DataError
from shardsmith.policy.partition_params import MAX_ALPHA, MIN_ALPHA

TOLERANCE = 0.02
_CLOSE_ENOUGH = 0.005
_HALVINGS = 12
_MOST_PROBES, _SAMPLES_PROBED = 400, 10_000_000
_PROBE_STEP = 0.01  # in decades


def find_alpha(skew_at: Callable[[float], float], target: float, samples: int) -> float:
    """An alpha of three digits whose skew is within `TOLERANCE` of the target."""
    tried: dict[float, float] = {}

    def miss(exponent: float) -> float:
        alpha = min(max(float(f"{10**exponent:.3g}"), MIN_ALPHA), float(MAX_ALPHA))
        if alpha not in tried:
            tried[alpha] = skew_at(alpha)
        return round(tried[alpha] - target, 6)

    low, high = math.log10(MIN_ALPHA), math.log10(MAX_ALPHA)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if abs(miss(middle)) <= _CLOSE_ENOUGH:
            break
        low, high = (middle, high) if miss(middle) > 0 else (low, middle)
    # With few clients or classes, skew jumps about from one alpha to the next: look to both sides.
    for probe in range(1, min(_MOST_PROBES, _SAMPLES_PROBED // samples) + 1):
        if any(round(abs(skew - target), 6) <= TOLERANCE for skew in tried.values()):
            break
        miss(middle + (-1) ** probe * _PROBE_STEP * ((probe + 1) // 2))
    best = min(tried, key=lambda alpha: abs(tried[alpha] - target))
    if round(abs(tried[best] - target), 6) <= TOLERANCE:
        return best
    miss(-math.inf), miss(math.inf)
    raise DataError(
        f"target_skew is {target}, but with these labels and clients the skew ranges from "
        f"{min(tried.values()):.3f} to {max(tried.values()):.3f}, and the nearest found is "
        f"{tried[best]:.3f}. Change target_skew, clients or seed."
    )
