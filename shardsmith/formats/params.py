"""The parameters that say how data is read, whatever its format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shardsmith.core.errors import UsageError
from shardsmith.core.params import Params, option
from shardsmith.storage.files import real_path
from shardsmith.storage.text import folded

Layout = Literal["insightface", "fedfr", "plain"]


@dataclass(frozen=True, kw_only=True)
class ListParams(Params):
    split_lists: bool = option(
        True,
        "where no folders give the splits, take them from lists such as test.txt, or from a table",
        released=True,
    )


@dataclass(frozen=True, kw_only=True)
class TreeParams(ListParams):
    """How folders of classes, and the tables among them, are read."""

    levels: str | None = option(
        None,
        "what each level of folders is, from the top, such as domain/label: label, split, _ to "
        "ignore one, or the name of a column (default: found from the folders)",
        released=None,
    )
    class_order: Literal["auto", "text", "numeric"] = option(
        "auto", "how class folders are sorted; auto is numeric if all are whole numbers"
    )
    literal_labels: bool = option(
        False, "take a table's values as written, such as both A and a, or NA", released=False
    )
    sidecars: tuple[str, ...] | None = option(
        None,
        "names or globs of tables beside the class folders that do not give the labels",
        recorded="local",
        metavar="LIST",
    )
    source_rules: Literal["v2", "v1", "torchvision"] = option(
        "v2",
        "v1 reads a source as the first release did; torchvision also takes hidden files",
        released="v1",
    )

    def check_together(self) -> None:
        super().check_together()
        words = [word for word in (self.levels or "label").split("/") if word != "_"]
        if "label" not in words or "" in words or len(set(words)) < len(words):
            raise UsageError(
                f"levels is {self.levels!r}, but needs label, and no word twice, as in "
                "domain/label or split/_/label."
            )

    @property
    def takes_labels_as_written(self) -> bool:
        return self.literal_labels or self.source_rules == "v1"

    def split_titles(self, titles: list[str]) -> list[str]:
        """Those of the columns that may give the split which these rules heed."""
        return [t for t in titles if self.source_rules != "v1" or folded(t) == "split"]

    def is_sidecar(self, path: Path) -> bool:
        """Whether these parameters name this file, so that it is known not to give the labels."""
        is_given = real_path(path) in map(real_path, self.paths())
        return is_given or any(map(path.match, filter(None, self.sidecars or ())))


@dataclass(frozen=True, kw_only=True)
class ReadParams(TreeParams):
    """Every command that reads others' data has these, so that all read it alike."""

    image_key: str | None = option(
        None,
        "the column, array, TFRecord feature or WebDataset extension of the image",
        metavar="KEY",
    )
    label_key: str | None = option(
        None,
        "the column, array, TFRecord feature or WebDataset extension of the label",
        metavar="KEY",
    )
    config: str | None = option(
        None, "which config of a Hugging Face dataset to read", released=None, metavar="NAME"
    )
    source_layout: Layout | None = option(
        None, "a RecordIO source's layout (default: found from its records)"
    )
    images: Path | None = option(
        None,
        "the folder of a table's images (default: the table's own folder)",
        recorded="local",
        metavar="DIR",
    )
