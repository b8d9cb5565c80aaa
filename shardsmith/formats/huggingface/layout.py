"""Which files of a Hugging Face folder hold which split of which config. No table is opened."""

import fnmatch
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from shardsmith.core.errors import DataError, did_you_mean, inline
from shardsmith.core.index import SPLITS, named_splits
from shardsmith.core.progress import log
from shardsmith.formats.series import require_whole_series, split_of_folder
from shardsmith.storage.files import is_file, is_folder
from shardsmith.storage.text import read_text
from shardsmith.storage.walk import Contents, contents, read_tree

CARD, STATE, DICT, INFO = "README.md", "state.json", "dataset_dict.json", "dataset_info.json"
DEFAULT = "default"

_YAML_HEAD = re.compile(r"\s*---[ \t]*\r?\n(.*?)\r?\n---", re.DOTALL)
_NUMBERED = re.compile(r"(.+?)-\d{5}-of-\d{5}.*")
_FIX = "Copy or download it again."

# The relative names of each split's files, by the dataset's own word for the split.
Files = dict[str, list[str]]


@dataclass(frozen=True)
class Config:
    """One config's files, and its entry under ``dataset_info`` in the card."""

    files: Files
    info: Mapping[str, Any] = field(default_factory=dict)

    def stated_rows(self, split: str) -> int | None:
        stated = (e.get("num_examples") for e in _entries(self.info, "splits", "name", split))
        return next((each for each in stated if isinstance(each, int)), None)

    def class_names(self, column: str) -> dict[int, str]:
        for entry in _entries(self.info, "features", "name", column):
            for declared in _entries(entry.get("dtype"), "class_label"):
                names = declared.get("names") or []
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(label): str(name) for label, name in pairs if str(label).isdecimal()}
        return {}


def snapshot_of(folder: Path) -> Path:
    """In the Hub's cache, the folder of links that refs/main names. Elsewhere, ``folder``."""
    if not (is_folder(folder / "snapshots") and is_folder(folder / "blobs")):
        return folder
    commits, main = contents(folder / "snapshots").folders, folder / "refs/main"
    wanted = [read_text(main).strip()] if is_file(main) else commits
    if len(wanted) != 1 or wanted[0] not in commits:
        raise DataError(
            f"{folder}: refs/main names none of its snapshots ({inline(commits) or 'none'}). "
            "Name the folder of one, or download the dataset again."
        )
    return folder / "snapshots" / wanted[0]


def read_card(folder: Path) -> Mapping[str, Any]:
    """The YAML head of the folder's README.md, if it has one that speaks of its data."""
    path = folder / CARD
    try:
        head = _YAML_HEAD.match(read_text(path)) if is_file(path) else None
    except DataError:  # a README in an unknown encoding is no card
        return {}
    if not head or not re.search("^(configs|dataset_info):", head[1], re.MULTILINE):
        return {}
    import yaml

    try:
        card = yaml.load(head[1], getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise DataError(f"{path}: its YAML head does not parse ({cause}). Mend it.") from None
    return card if isinstance(card, dict) else {}


def is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def parquet_config(root: Path, wanted: str | None) -> Config:
    """The config that is ``wanted``, or else the default or only one that has files here."""
    folders = read_tree(root, is_parquet).walk()
    for bad in (each for folder in folders for each in folder.rejected if is_parquet(each.item)):
        raise DataError(f"{root / bad.item}: {bad.reason}")
    names, card = [name for folder in folders for name in folder.wanted], read_card(root)
    configs = _listed_configs(root, card, names) or _named_configs(root, names)
    defaults = [_config_name(each) for each in _entries(card, "configs", "default", True)]
    name = _chosen(root, [n for n in configs if any(configs[n].values())], wanted, defaults)
    if wanted is None and (unread := set(names).difference(*configs[name].values())):
        shown = inline(sorted(unread), 3)
        log.warning("%s: only the config %s is read, so not %s.", root, name, shown)
    infos = _entries(card, "dataset_info")
    own = [each for each in infos if _config_name(each) == name]
    is_lone = len(infos) == len(configs) == 1
    return Config(configs[name], next(iter(own or infos * is_lone), {}))


def _chosen(root: Path, names: list[str], wanted: str | None, defaults: Sequence[str]) -> str:
    if not names:
        raise DataError(f"{root}: has no Parquet file that its {CARD} lists. Download them.")
    if wanted is None:
        usual = names if len(names) == 1 else [n for n in (*defaults, DEFAULT) if n in names]
        if not usual:
            raise DataError(f"{root}: has the configs {inline(names)}. Choose one with --config.")
        return usual[0]
    if wanted not in names:
        raise DataError(
            f"{root}: has no files of a config {wanted}, only of {inline(names)}."
            f"{did_you_mean(wanted, names)} Choose one of them, or download it."
        )
    return wanted


def _listed_configs(root: Path, card: Mapping[str, Any], names: list[str]) -> dict[str, Files]:
    """The files of each config, by the card's globs, which can name nothing outside the folder."""
    by_top = defaultdict(list)  # so that thousands of configs do not each try every name
    for name in names:
        by_top[name.partition("/")[0]].append(name)
    configs = {}
    for entry in _entries(card, "configs"):
        base, files = str(entry.get("data_dir") or ""), defaultdict[str, list[str]](list)
        for split, glob in _globs(root, entry.get("data_files")):
            glob = str(PurePosixPath(base, glob))
            near = by_top.get(glob.partition("/")[0], names)
            found = [name for name in near if _matches(name.split("/"), glob.split("/"))]
            files[split] += [name for name in found if name not in files[split]]
        if not files:
            inside = [name for name in names if PurePosixPath(name).is_relative_to(base)]
            files.update(by_split(inside))
        configs[_config_name(entry)] = dict(files)
    return configs


def _globs(root: Path, listed: Any) -> list[tuple[str, str]]:
    pairs = []
    for each in _as_list(listed):
        entry = each if isinstance(each, dict) else {"split": "train", "path": each}
        paths = _as_list(entry.get("path"))
        if "split" not in entry or not paths or not all(isinstance(p, str) for p in paths):
            raise DataError(f"{root / CARD}: data_files needs a split and a path in {each}.")
        pairs += [(str(entry["split"]), path) for path in paths]
    return pairs


def _matches(parts: list[str], glob: list[str]) -> bool:
    """A * stays within one name, and ** spans any number of them."""
    if glob[:1] == ["**"]:
        return any(_matches(parts[start:], glob[1:]) for start in range(len(parts) + 1))
    if not (parts and glob):
        return not (parts or glob)
    return fnmatch.fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])


def _named_configs(root: Path, names: list[str]) -> dict[str, Files]:
    """The files of each config without a card: a folder is one, but for data/ and the splits'."""
    grouped = defaultdict(list)
    for name in names:
        folders = PurePosixPath(name).parts[:-1]
        is_own = folders and folders[0] != "data" and not named_splits(folders[:1])
        grouped[folders[0] if is_own else DEFAULT].append(name)
    configs = {config: by_split(own) for config, own in grouped.items()}
    for own in (each for files in configs.values() for each in files.values()):
        if len(places := sorted({name.rpartition("/")[0] or "." for name in own})) > 1:
            raise DataError(
                f"{root}: has files of one split in {inline(places, 3)}, and no {CARD} that says "
                "they belong together. Name the folder of one dataset."
            )
    return configs


def by_split(names: Sequence[str]) -> Files:
    """Group names such as SPLIT/0000.parquet or SPLIT-00000-of-00002.parquet; others are "data"."""
    files = defaultdict(list)
    for name in names:
        path = PurePosixPath(name)
        numbered = _NUMBERED.fullmatch(path.stem)
        own = numbered[1] if numbered else path.stem
        if split_of_folder(path.parent.name) or own.isdecimal():
            files[path.parent.name or "data"].append(name)
        elif numbered:
            files[own].append(name)
        else:
            files[named_splits([own]).get(own, "data")].append(name)
    return dict(files)


def arrow_files(folder: Path, found: Contents) -> list[str]:
    """What state.json lists: `map` leaves other .arrow files beside those."""
    if STATE not in found.files:
        return [name for name in found.files if name.lower().endswith(".arrow")]
    names = _listed_in(folder / STATE, "_data_files", "filename")
    if missing := [name for name in names if name not in found.files]:
        raise DataError(f"{folder}: lacks {inline(missing, 5)}, which {STATE} lists. {_FIX}")
    return names


def arrow_config(root: Path) -> Config:
    """The files of what `save_to_disk` wrote, or of a folder of Arrow files."""
    found = contents(root)
    if STATE in found.files:
        return Config({"train": arrow_files(root, found)})
    if DICT in found.files:
        splits = _listed_in(root / DICT, "splits")
    else:
        splits = [name for name in found.folders if is_file(root / name / STATE)]
    files = {}
    for split in splits:
        if split not in found.folders or not is_file(root / split / STATE):
            raise DataError(f"{root}: lacks {split}/{STATE}, though {DICT} lists {split}. {_FIX}")
        files[split] = [f"{split}/{n}" for n in arrow_files(root / split, contents(root / split))]
    return Config(files or by_split(arrow_files(root, found)))


def _listed_in(path: Path, key: str, member: str | None = None) -> list[str]:
    try:
        names = [each[member] if member else each for each in json.loads(read_text(path))[key]]
    except (KeyError, TypeError, ValueError, RecursionError):
        names = [None]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise DataError(f"{path}: is damaged: it has no list of names under {key}. {_FIX}")
    return names


def our_splits(root: Path, files: Files) -> dict[str, str]:
    """The dataset's word for each of train, val and test that it has. Warns of the others."""
    for word in (word for word, names in files.items() if not names):
        log.warning("%s: lists the split %s, but none of its files is here.", root, word)
    words = [word for word, names in files.items() if names]
    loose, chosen = named_splits(words), dict[str, str]()
    if len(files) == len(words) == 1 and not loose:
        return {"train": words[0]}
    for split in SPLITS:
        exact = [word for word in words if split_of_folder(word) == split]
        if len(found := exact or [word for word in loose if loose[word] == split]) > 1:
            raise DataError(f"{root}: has {inline(found)} for the split {split}. Keep one.")
        chosen |= {split: found[0]} if found else {}
    if "train" not in chosen:
        raise DataError(
            f"{root}: has files for {inline(words) or 'no split'}, but none for training. "
            "Download those too, or name a single file."
        )
    for word in (word for word in words if word not in chosen.values()):
        first = files[word][0]
        log.warning("%s: only train, val and test are read, so not %s (%s).", root, word, first)
    return chosen


def require_no_gaps(root: Path, names: Sequence[str]) -> None:
    """The Hub's cache holds only the files that were asked for."""
    require_whole_series(root, [re.sub(r"-[0-9a-f]{16}(?=\.\w+$)", "", name) for name in names])
    numbered = defaultdict(set)
    for path in map(PurePosixPath, names):
        if re.fullmatch(r"\d{4}", path.stem, re.ASCII):
            numbered[path.with_stem("N")].add(int(path.stem))
    for path, numbers in numbered.items():
        if absent := sorted(set(range(max(numbers))) - numbers):
            missing = [path.with_stem(f"{number:04d}") for number in absent]
            raise DataError(f"{root}: lacks {inline(missing, 5)}. Copy them again.")


def first_parquet(root: Path, found: Contents) -> Path | None:
    """A Parquet file where the Hub keeps them, found without walking a tree of images."""
    if name := next(filter(is_parquet, found.files), None):
        return root / name
    has_card = CARD in found.files and bool(read_card(root))
    for name in found.folders:
        if has_card or name in ("data", DEFAULT) or split_of_folder(name):
            inside = contents(root / name)
            below = [each for each in inside.folders if split_of_folder(each)]
            deeper = (f"{each}/{n}" for each in below for n in contents(root / name / each).files)
            if first := next(filter(is_parquet, [*inside.files, *deeper]), None):
                return root / name / first
    return None


def info_above(path: Path) -> tuple[Path, Config] | None:
    """For a file or folder inside a download: the card above it, and what that says of it."""
    for folder in path.absolute().parents[:3]:
        if infos := _entries(read_card(folder), "dataset_info"):
            below = path.absolute().relative_to(folder).parts[0]
            own = [each for each in infos if len(infos) == 1 or _config_name(each) == below]
            return (folder / CARD, Config({}, own[0])) if own else None
    return None


def _config_name(entry: Mapping[str, Any]) -> str:
    return str(entry.get("config_name", DEFAULT))


def _entries(parent: Any, key: str, member: str = "", value: Any = None) -> list[dict[str, Any]]:
    """The mappings under ``key``, be it one or a list; only those whose ``member`` is ``value``."""
    found = _as_list(parent.get(key)) if isinstance(parent, dict) else []
    return [each for each in found if isinstance(each, dict) and each.get(member) == value]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
