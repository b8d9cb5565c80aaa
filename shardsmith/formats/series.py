"""What shards' names say: their split, and whether any is missing."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PurePosixPath

from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, named_splits
from shardsmith.core.progress import log
from shardsmith.sidecars.manifest import PROVENANCE
from shardsmith.storage.files import is_file
from shardsmith.storage.walk import Contents, contents

_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILES_TRIED = 20
_COMPRESSED = re.compile(r"\.(gz|zz|zlib)$")
_NUMBERED = re.compile(r"(|.*[-_./])(\d{1,9})(\.[a-z.]+)", re.ASCII | re.DOTALL | re.I)
_SERIES = re.compile(r"(.*?)(\d{1,9})-of-(\d{1,9})(.*)", re.ASCII | re.DOTALL)


def split_of_folder(name: str) -> str | None:
    return _SPLIT_OF_WORD.get(name.lower())


def split_of_file(name: str) -> str | None:
    """The split that a name's last such word gives, as in imagenet2012-train.tfrecord-00000."""
    words = re.findall("[a-z]+", PurePosixPath(name).name.lower())
    return next((_SPLIT_OF_WORD[word] for word in reversed(words) if word in _SPLIT_OF_WORD), None)


def splits_of_files(names: Sequence[str]) -> dict[str, str | None]:
    """The split of each of a dataset's shards: as `split_of_file`, or as in testset-0 or dev-0."""
    plain = {name: split_of_file(name) for name in names}
    loose = named_splits(PurePosixPath(name).name for name in names)
    found = {name: split or loose.get(PurePosixPath(name).name) for name, split in plain.items()}
    return found if _are_splits({split or "train" for split in found.values()}) else plain


def splits_of_folders(root: Path, found: Contents) -> dict[str, str]:
    """The split of each folder that has one: by its whole name, or as in test_set or dev."""
    plain = {name: split for name in found.folders if (split := split_of_folder(name))}
    loose = named_splits(found.folders)
    loose = {name: split for name, split in loose.items() if not is_file(root / name / PROVENANCE)}
    return loose | plain if _are_splits(set(loose.values())) else plain


def _are_splits(splits: set[str]) -> bool:
    """A word within a name may be chance, unless the names together divide a dataset."""
    return splits > {"train"}


def split_folders(root: Path, found: Contents) -> dict[str, str]:
    """The folder of each split that has one, training first."""
    named = {split: [n for n in found.folders if split_of_folder(n) == split] for split in SPLITS}
    for names in named.values():
        if len(names) > 1:
            raise DataError(f"{root}: has the folders {inline(names)} for one split. Keep one.")
    return {split: names[0] for split, names in named.items() if names}


def shards_by_split(
    root: Path, found: Contents, is_shard: Callable[[Path], bool], as_v1: bool = False
) -> dict[str, list[str]]:
    """Relative names in name order, training first.

    Shards that name no split are training, unless they are those of an `extra_split`. ``as_v1``
    knows splits only by their plain names.
    """
    named: defaultdict[str | None, list[str]] = defaultdict(list)
    plain = {folder: split for split, folder in split_folders(root, found).items()}
    for folder, split in (plain if as_v1 else splits_of_folders(root, found)).items():
        names = (f"{folder}/{name}" for name in contents(root / folder).files)
        named[split] += [name for name in names if is_shard(root / name)]
    files = [name for name in found.files if is_shard(root / name)]
    for name, own in splits_of_files(files).items():
        named[split_of_file(name) if as_v1 else own].append(name)
    for shards in named.values():
        _require_no_copies(root, shards)
    extra = set(extra_split([*named["train"], *named[None]]))
    named[None] = [name for name in named[None] if name not in extra]
    if named[None] and named["train"]:
        raise DataError(
            f"{root}: the names of {inline(named[None], 5)} do not say which split they are of. "
            "Begin each with train, validation or test, or move them away."
        )
    named["train"] += named[None]
    return {split: named[split] for split in SPLITS if named[split]}


def extra_split(names: Sequence[str]) -> list[str]:
    """The names like the training shards', but for another word: svhn-extra.tfrecord-00000."""
    shapes = {
        (
            re.escape(_without_digits(name[: word.start()])),
            re.escape(_without_digits(name[word.end() :])),
        )
        for name in names
        if split_of_file(name) == "train" and re.search(r"\d", name)
        for word in re.finditer("train(ing)?", name, re.I)
    }
    if not shapes:
        return []
    alike = re.compile("|".join(f"{before}[A-Za-z_]+{after}" for before, after in sorted(shapes)))
    unnamed = (name for name, split in splits_of_files(names).items() if not split)
    return [name for name in unnamed if alike.fullmatch(_without_digits(name))]


def shards_elsewhere(
    root: Path, read: Sequence[str], is_shard: Callable[[Path], bool]
) -> list[str]:
    """The folders that hold shards, right below those of the shards that are ``read``."""
    used = {root, *((root / name).parent for name in read)}
    below = sorted({at / name for at in used for name in contents(at).folders} - used)
    found = []
    for folder in below:
        with contextlib.suppress(DataError):  # it may not be ours to read
            files = contents(folder).files
            if PROVENANCE not in files and any(is_shard(folder / n) for n in files[:_FILES_TRIED]):
                found.append(f"{folder.relative_to(root)}/")
    return found


def warn_of_unused(source: Path, split: str, size: str, wanted: Collection[str]) -> None:
    """Tell of a split that a pipeline has no place for. ``size`` is such as "3 images"."""
    log.warning(
        "%s: its %s split (%s) is left out, since this pipeline takes only %s. "
        "`shardsmith split` keeps every split.",
        *(source, split, size, " and ".join(wanted)),
    )


def _without_digits(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _require_no_copies(root: Path, names: Sequence[str]) -> None:
    """A shard beside its compressed form, or in two places, would be read twice."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(_COMPRESSED.sub("", name.rpartition("/")[2]), name)
        if first != name:
            raise DataError(f"{root}: has one shard twice, as {first} and {name}. Keep one.")


def require_whole_series(root: Path, names: Sequence[str]) -> None:
    """Refuse ``-00003-of-00008`` shards with one missing, or mixed with another series."""
    series: defaultdict[tuple[str, str], list[re.Match[str]]] = defaultdict(list)
    for match in filter(None, map(_SERIES.fullmatch, names)):
        series[match[1], match[4]].append(match)
    for (before, after), matches in series.items():
        totals = sorted({match[3] for match in matches})
        if len(totals) > 1:
            raise DataError(
                f"{root}: mixes {before}*-of-{totals[0]}{after} with "
                f"{before}*-of-{totals[1]}{after}. Keep one series."
            )
        numbers, total = {int(match[2]) for match in matches}, int(totals[0])
        first = int(total in numbers and 0 not in numbers)
        expected = range(first, first + min(total, len(numbers) + 100))
        if absent := [number for number in expected if number not in numbers]:
            width = len(matches[0][2])
            missing = [f"{before}{n:0{width}d}-of-{totals[0]}{after}" for n in absent]
            raise DataError(
                f"{root}: lacks {max(total - len(numbers), 1):,} of {total:,} shards: "
                f"{', '.join(missing[:5])}. Copy them again."
            )
        if len(matches) > total:
            raise DataError(
                f"{root}: has {len(matches):,} shards in a series of {total:,}, "
                f"up to {matches[-1][0]}. Move those that do not belong to it away."
            )


def require_no_gap(root: Path, names: Sequence[str], at_least: int = 1) -> None:
    """Refuse shards such as ``train-000003.tar`` if one with a lower number is missing.

    Only ``at_least`` so many names that differ in their number alone make a series.
    """
    series: defaultdict[str, list[re.Match[str]]] = defaultdict(list)
    for name in names:
        if not _SERIES.fullmatch(name) and (match := _NUMBERED.fullmatch(name)):
            series[match[1]].append(match)
    for before, matches in series.items():
        numbers, lowest = (
            {int(match[2]) for match in matches},
            min(matches, key=lambda m: int(m[2])),
        )
        width = len(lowest[2])
        if len(matches) < at_least or (width > 1 and lowest[2][0] != "0"):  # a year or an id
            continue
        # Some writers count from 1, but six digits are WebDataset's own, which counts from 0.
        first = 0 if width == 6 else min(*numbers, 1)
        expected = range(first, min(max(numbers), first + len(numbers) + 100))
        if absent := [f"{before}{n:0{width}d}{lowest[3]}" for n in expected if n not in numbers]:
            raise DataError(
                f"{root}: lacks {inline(absent, 5)}, but has shards with higher numbers. "
                "Copy them again or, if this is all there is, number the shards from 0."
            )
