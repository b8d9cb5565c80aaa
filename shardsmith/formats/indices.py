"""No images at all: the dataset is its partition files."""

from dataclasses import dataclass
from typing import ClassVar, NoReturn

from shardsmith.core.plan import Part
from shardsmith.formats.base import Format
from shardsmith.formats.writer import Output, ShardTarget


@dataclass(frozen=True, kw_only=True)
class IndicesOutput(Output):
    """Goes with a plan of no parts, so it is never asked for a shard."""

    format: ClassVar[str] = "indices"
    takes: ClassVar[frozenset[str]] = frozenset()

    def name(self, part: Part, number: int, count: int) -> NoReturn:
        raise AssertionError("a dataset of indices has no shards")

    def open(self, shard: ShardTarget) -> NoReturn:
        raise AssertionError("a dataset of indices has no shards")


class IndicesFormat(Format):
    name, noun, has_shards = "indices", "", False
    output = IndicesOutput
