"""The table of schemes. A scheme is a module with ``deal(request) -> owners``."""

from dataclasses import dataclass
from typing import Literal

SchemeName = Literal[
    "iid",
    "dirichlet",
    "inner-dirichlet",
    "pathological",
    "shard",
    "distribution",
    "by-class",
    "natural",
    "continuous",
]


@dataclass(frozen=True)
class Scheme:
    """Where a scheme lives, and the parameters that are its own."""

    module: str
    uses: tuple[str, ...] = ()
    # Set where moving a sample to meet min_size would break the rule: what to change instead.
    if_too_small: str | None = None


SCHEMES: dict[str, Scheme] = {
    "iid": Scheme("iid", ("sizes",)),
    "dirichlet": Scheme("dirichlet", ("alpha", "balance", "target_skew")),
    "inner-dirichlet": Scheme("inner_dirichlet", ("alpha", "sizes", "target_skew")),
    "pathological": Scheme("pathological", ("classes_per_client",), "lower clients"),
    "shard": Scheme("shard", ("shards_per_client",)),
    "distribution": Scheme("distribution", ("matrix",), "raise that row of matrix"),
    "by-class": Scheme("by_class", (), "lower clients"),
    "natural": Scheme("natural", ("by",), "group the values into fewer clients"),
    "continuous": Scheme("continuous", ("by", "strictness")),
}
