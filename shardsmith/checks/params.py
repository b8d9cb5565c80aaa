"""The flags of the checks."""

from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.errors import UsageError
from shardsmith.core.params import option
from shardsmith.formats.pairs.source import PairParams
from shardsmith.formats.params import Layout, ReadParams


@dataclass(frozen=True, kw_only=True)
class ReadingParams(ReadParams, PairParams):
    """How data that others wrote is read. A manifest says all this for its own dataset."""

    source_layout: Layout | None = option(
        None, "the RecordIO layout (default: found from the records)", aliases=("layout",)
    )


@dataclass(frozen=True, kw_only=True)
class ValidateParams(ReadingParams):
    quick: bool = option(False, "decode no image, and check no shapes or mask values")
    deep: bool = option(False, "also seek near duplicates across splits")
    source: Path | None = option(
        None, "prove each record against this source, which it was built from", metavar="SOURCE"
    )
    strict: bool = option(False, "turn warnings into errors")

    @property
    def decodes(self) -> bool:
        return not self.quick

    def check_together(self) -> None:
        super().check_together()
        if self.quick and self.deep:
            raise UsageError("quick decodes no image, but deep needs them all. Remove one.")
