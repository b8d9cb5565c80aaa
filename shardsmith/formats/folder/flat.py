"""Labels for a split whose images lie in one folder, as Tiny ImageNet and Kaggle ship it."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.index import Skipped
from shardsmith.core.text import read_table, read_words
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.files import is_file, real_path
from shardsmith.storage.walk import Listing

_TINY_IMAGENET = "val_annotations.txt"
_KAGGLE = "LOC_val_solution.csv"
# Kaggle's file lies beside ILSVRC/, and the splits in ILSVRC/Data/CLS-LOC/.
_FOLDERS_UP = 3


def find_labels(root: Path, folder: str) -> Path:
    """The file that labels the images of ``root / folder``."""
    near = [root / folder, root]
    above = real_path(root).parents[:_FOLDERS_UP]
    places = [*(at / _TINY_IMAGENET for at in near), *(at / _KAGGLE for at in (*near, *above))]
    if path := next(filter(is_file, places), None):
        return path
    raise DataError(
        f"{root / folder}: holds images but no class folders, and no {_TINY_IMAGENET} or "
        f"{_KAGGLE} gives their labels. Add one of those, or sort the images into class folders."
    )


def labelled_by(path: Path, listing: Listing) -> tuple[Listing, list[str]]:
    """The images in the order that class folders would give, and the class of each."""
    stems = [PurePosixPath(name).stem for name in listing.names]
    classes = list(map(_classes_by_stem(path, set(stems)).get, stems))
    unlabelled = [
        Skipped(name, f"has no line in {path.name}. Add one, or remove the picture.")
        for name, found in zip(listing.names, classes, strict=True)
        if found is None
    ]
    order = sorted((found, row) for row, found in enumerate(classes) if found is not None)
    rows = np.array([row for _, row in order], np.int64)
    return listing.take(rows, (*listing.rejected, *unlabelled)), [found for found, _ in order]


def _classes_by_stem(path: Path, stems: set[str]) -> dict[str, str]:
    class_of: dict[str, str] = {}
    for line, name, found in _lines(path):
        stem = PurePosixPath(name).stem if is_image_name(name) else name
        if stem in stems and class_of.setdefault(stem, found) != found:
            raise DataError(
                f"{path}, line {line}: gives {name} the class {found}, but an earlier line gives "
                f"it {class_of[stem]}. Keep one."
            )
    return class_of


def _lines(path: Path) -> Iterator[tuple[int, str, str]]:
    """The number, image and class of each line that has them."""
    if path.name == _TINY_IMAGENET:
        yield from ((line, cells[0], cells[1]) for line, cells in read_words(path) if cells[1:])
        return
    table = read_table(path, ("ImageId", "PredictionString"))
    name, boxes = table.place("ImageId"), table.place("PredictionString")
    yield from ((line, row[name], row[boxes].split()[0]) for line, row in table if row[boxes])
