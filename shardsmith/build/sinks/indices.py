"""No pictures at all: the dataset is its partition files."""

from dataclasses import dataclass
from typing import ClassVar

from shardsmith.build.engine.sink import Sink


@dataclass(frozen=True, kw_only=True)
class IndicesSink(Sink):
    """Goes with a plan of no parts."""

    format: ClassVar[str] = "indices"
