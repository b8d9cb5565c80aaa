"""Files within a tree that label its images in place of class folders.

Those that Tiny ImageNet, Kaggle's ImageNet and Hugging Face ship are read. Any other is named in
a refusal.
"""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from shardsmith.core.errors import DataError
from shardsmith.core.index import ClassName, Skipped, Source, named_splits
from shardsmith.formats.folder.layout import FolderLayout
from shardsmith.formats.params import ReadParams
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.files import is_file, real_path
from shardsmith.storage.text import Table, folded, read_table, read_words
from shardsmith.storage.walk import Folder
from shardsmith.tables.finder import ImageFinder
from shardsmith.tables.samples import LABEL_TITLES, TABLE_ENDINGS, open_table, split_columns

_TINY_IMAGENET = "val_annotations.txt"
_KAGGLE = "LOC_val_solution.csv"
_HUGGING_FACE = ("metadata.csv", "metadata.jsonl")
_KNOWN = (_TINY_IMAGENET, _KAGGLE, "LOC_train_solution.csv", *_HUGGING_FACE)
# Kaggle's file lies beside ILSVRC/, and the splits in ILSVRC/Data/CLS-LOC/.
_FOLDERS_UP = 3
_ROWS_SAMPLED = 1000


def find_labels(root: Path, folder: Path) -> Path:
    """The file that labels the images of ``folder``, a split of ``root`` without class folders."""
    near = [folder, *folder.parents][: len(folder.relative_to(root).parts) + 1]
    above = real_path(root).parents[:_FOLDERS_UP]
    places = [*(at / _TINY_IMAGENET for at in near), *(at / _KAGGLE for at in (*near, *above))]
    if path := next(filter(is_file, places), None):
        return path
    raise DataError(
        f"{near[-2]}: holds images but no class folders, and no {_TINY_IMAGENET} or "
        f"{_KAGGLE} gives their labels. Add one of those, or sort the images into class folders."
    )


def by_class(path: Path, names: Sequence[str], rejected: list[Skipped]) -> dict[str, list[str]]:
    """Group ``names`` by class, as folders would. One without a line is added to ``rejected``."""
    stems = [PurePosixPath(name).stem for name in names]
    class_of, found = _classes_by_stem(path, set(stems)), defaultdict(list)
    for name, stem in zip(names, stems, strict=True):
        if stem in class_of:
            found[class_of[stem]].append(name)
        else:
            reason = f"has no line in {path.name}. Add one, or remove the image."
            rejected.append(Skipped(name, reason))
    return dict(sorted(found.items()))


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


def metadata_tables(path: Path, top: Folder, params: ReadParams) -> tuple[Folder, list[str]] | None:
    """The root of a Hugging Face imagefolder, and its tables, if they have a column of labels."""
    wanted = {folded(params.label_key)} if params.label_key else set(LABEL_TITLES)

    def own(folder: Folder) -> list[str]:
        names = [name for name in folder.others if name.rpartition("/")[2] in _HUGGING_FACE]
        found = [name for name in names if _has_titles(path / name, wanted)]
        if len(found) > 1:
            raise DataError(f"{path / folder.path}: has {' and '.join(_HUGGING_FACE)}. Keep one.")
        return found

    for folder in lone_path(top):
        splits = named_splits([each.name for each in folder.holders])
        are_splits = len(splits) == len(folder.holders) and "train" in splits.values()
        if tables := own(folder) or [n for each in folder.holders if are_splits for n in own(each)]:
            return folder, tables
    return None


def _has_titles(path: Path, labels: set[str]) -> bool:
    try:
        titles = set(map(folded, open_table(path, ["file_name"]).header.cells))
    except DataError:
        if path.suffix == ".jsonl":  # which has no other use
            raise
        return False
    return "filename" in titles and not titles.isdisjoint(labels)


def names_of_folders(source: Source) -> dict[int, ClassName]:
    """The names of numbered classes, where the images of each lie in a folder of their own."""
    folders = (PurePosixPath(source.name(row)).parent.name for row in range(len(source)))
    pairs = set(zip(source.labels.tolist(), folders, strict=True))
    if len(pairs) < 2 or not _is_one_to_one(pairs):
        return {}
    return {label: ClassName(label, name) for label, name in sorted(pairs)}


def refuse_label_table(
    path: Path, top: Folder, layout: FolderLayout | None, params: ReadParams
) -> None:
    """Raise if a table beside the folders lists their images and agrees with them in no column.

    Without a ``layout``, the images have no class folders.
    """
    if layout is None:
        beside = [each for folder in lone_path(top) for each in (folder, *folder.holders)]
        groups = [("", top)]
    else:
        beside = [*lone_path(top), layout.splits["train"]]
        groups = [(each.name, each.folder) for each in layout.classes if each.split == "train"]
    has_classes = sum(folder.depth >= 0 for _, folder in groups) > 1

    @functools.cache
    def images() -> tuple[ImageFinder, list[str]]:
        pairs = [(n, name) for name, f in groups for each in f.walk() for n in each.wanted]
        return ImageFinder([image for image, _ in pairs]), [name for _, name in pairs]

    listed: dict[str, int] = {}
    for name in tables_in(beside):
        is_known = has_classes and name.rpartition("/")[2] in _KNOWN
        if not is_known and not params.is_sidecar(path / name):
            with contextlib.suppress(DataError):  # it is no table
                listed[name] = _labelled_otherwise(open_table(path / name), images, has_classes)
    # Kaggle's sample_submission.csv lists images too.
    best = max(listed, key=lambda n: (listed[n] > 0, "submission" not in n, listed[n]), default="")
    if best and listed[best] and (layout is None or 2 * listed[best] >= len(images()[1])):
        raise DataError(
            f"{path / best}: lists the images of {path}, and their folders do not give its "
            "labels. Name that table as the source"
            + ("." if layout is None else ", or with --sidecars if the folders are the classes.")
        )


def tables_in(folders: Sequence[Folder], endings: tuple[str, ...] = TABLE_ENDINGS) -> list[str]:
    names = {name for each in folders for name in each.others}
    return sorted(name for name in names if name.lower().endswith(endings))


def _labelled_otherwise(
    table: Table, images: Callable[[], tuple[ImageFinder, list[str]]], has_classes: bool
) -> int:
    """How many of the images a table lists; 0 if one of its columns agrees with their classes."""
    finder, classes = images()
    columns, top = range(len(table.header.cells)), list(itertools.islice(table, _ROWS_SAMPLED))
    hits = [sum(bool(finder.find(row.cells[place])) for row in top) for place in columns]
    if not any(hits) or not any(all(row.cells[:2]) or any(row.cells[2:]) for row in top):
        return 0  # it is of other things, or a bare list
    key, listed = hits.index(max(hits)), set[int]()
    agreeing = {place: set[tuple[str, str]]() for place in columns if place != key}
    if has_classes and set(agreeing) <= set(split_columns(table)):
        return 0  # it gives only the splits
    most = len(set(classes))
    for _, cells in table:
        listed.update(found := finder.find(cells[key]))
        for place in list(agreeing) if len(found) == 1 else ():
            agreeing[place].add((cells[place], classes[found[0]]))
            if len(agreeing[place]) > most:
                del agreeing[place]
    return 0 if has_classes and any(map(_is_one_to_one, agreeing.values())) else len(listed)


def _is_one_to_one(pairs: set[tuple[str, str]] | set[tuple[int, str]]) -> bool:
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def lone_path(folder: Folder) -> Iterator[Folder]:
    """A folder, and those below it for as long as only one holds images."""
    yield folder
    while len(folder.holders) == 1:
        yield (folder := folder.holders[0])
