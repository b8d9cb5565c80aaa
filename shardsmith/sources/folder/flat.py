"""Labels for a split whose pictures lie in one folder, as Tiny ImageNet and Kaggle ship it."""

from pathlib import Path, PurePosixPath

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.progress import log
from shardsmith.core.source import Skipped
from shardsmith.core.text import read_lines, read_table
from shardsmith.sources.files.walk import Listing

_TINY_IMAGENET = "val_annotations.txt"
_KAGGLE = "LOC_val_solution.csv"
# Kaggle's file lies beside ILSVRC/, and the splits in ILSVRC/Data/CLS-LOC/.
_FOLDERS_UP = 3


def flat_split(
    root: Path, split: str, folder: str, listing: Listing
) -> tuple[Listing, list[str]] | None:
    """The pictures in the order that class folders would give, and the class of each."""
    if split == "test":
        log.warning("%s: has no class folders, so it is not read.", root / folder)
        return None
    path, class_of = _labels(root, folder)
    classes = [class_of.get(PurePosixPath(name).stem) for name in listing.names]
    unlabelled = [
        Skipped(name, f"has no line in {path.name}. Add one, or remove the picture.")
        for name, found in zip(listing.names, classes, strict=True)
        if found is None
    ]
    order = sorted((found, row) for row, found in enumerate(classes) if found is not None)
    rows = np.array([row for _, row in order], np.int64)
    return listing.take(rows, (*listing.rejected, *unlabelled)), [found for found, _ in order]


def _labels(root: Path, folder: str) -> tuple[Path, dict[str, str]]:
    """The file of labels, and the class of each picture by its stem."""
    for place in (root / folder, root, *root.absolute().parents[:_FOLDERS_UP]):
        if (path := place / _TINY_IMAGENET).is_file():
            lines = (
                line.replace(",", " ").replace(";", " ").split() for _, line in read_lines(path)
            )
            pairs = [
                (cells[0].strip('"'), cells[1].strip('"')) for cells in lines if len(cells) > 1
            ]
        elif (path := place / _KAGGLE).is_file():
            table = read_table(path, ("ImageId", "PredictionString"))
            boxes = zip(table.column("ImageId"), table.column("PredictionString"), strict=True)
            pairs = [(name, text.split()[0]) for name, text in boxes if text]
        else:
            continue
        return path, {PurePosixPath(name).stem: found for name, found in pairs}
    raise DataError(
        f"{root / folder}: holds pictures but no class folders, and no {_TINY_IMAGENET} or "
        f"{_KAGGLE} gives their labels. Add one of those, or sort the pictures into class folders."
    )
