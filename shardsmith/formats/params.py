"""The parameters that say how data is read, whatever its format."""

from dataclasses import dataclass
from typing import Literal

from shardsmith.core.params import Params, option

Layout = Literal["insightface", "fedfr", "plain"]


@dataclass(frozen=True, kw_only=True)
class ReadParams(Params):
    """Every command that reads others' data has these, so that all read it alike."""

    image_key: str | None = option(
        None, "the TFRecord feature, or WebDataset extension, of the image", metavar="KEY"
    )
    label_key: str | None = option(
        None, "the TFRecord feature, or WebDataset extension, of the label", metavar="KEY"
    )
    source_layout: Layout | None = option(
        None, "a RecordIO source's layout (default: found from its records)"
    )
    class_order: Literal["text", "numeric"] = option(
        "text", "how class folders that are numbers are sorted"
    )
