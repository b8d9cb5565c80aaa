"""Find the classes that a list names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from shardsmith.core.errors import LISTED_AT_MOST, DataError, bullets, did_you_mean, inline
from shardsmith.core.index import ClassName
from shardsmith.policy.classes.named import IMAGENET_CLASSES, INDEX_OF_SYNSET, NAMED_SUBSETS

SYNSET = re.compile(r"n[0-9]{8}")


def match_classes(
    words: Sequence[str], classes: Mapping[int, ClassName], label_base: int | None = None
) -> list[int]:
    """The label of each word: a source's label or folder, a WordNet id, or a class's name.

    ``label_base`` is that of a source which has ImageNet's labels without their WordNet ids.
    """
    by_id, by_name, by_synonym = _lookups(classes)
    is_by_index = has_only_numbers(classes)
    labels, faults = [], []
    for word in words:
        key = word
        if SYNSET.fullmatch(word) and is_by_index:
            key = str(_label_of_synset(word, classes, label_base))
        folded = _folded(key)
        found = by_id.get(_composed(key)) or by_name.get(folded) or by_synonym.get(folded) or []
        if len(found) == 1:
            labels.append(found[0])
        elif found:
            shared = inline([classes[label].source for label in found])
            faults.append(f"{word} is the name of several classes ({shared}). Give one of those.")
        else:
            is_worth_a_hint = key == word and len(faults) < LISTED_AT_MOST
            hint = did_you_mean(word, [*NAMED_SUBSETS, *by_name]) if is_worth_a_hint else ""
            faults.append(f"{word} is not among them.{hint}")
    repeats = [classes[label] for label, count in Counter(labels).items() if count > 1]
    faults += [f"{each.name or each.source} is listed more than once." for each in repeats]
    if faults:
        raise DataError(
            f"has {len(classes):,} classes, which the list does not fit:{bullets(faults)}"
        )
    return labels


def has_only_numbers(classes: Mapping[int, ClassName]) -> bool:
    """Whether the source numbers its classes, and gives none of them a WordNet id."""
    return all(
        str(each.source).isdecimal() and not each.synset and not SYNSET.search(each.name or "")
        for each in classes.values()
    )


def _lookups(classes: Mapping[int, ClassName]) -> list[dict[str, list[int]]]:
    """By identifier, by whole name, and by each of the synonyms in a name such as ImageNet's."""
    lookups: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(3)]
    for label, each in classes.items():
        name = _folded(each.name or "")
        keys = (
            {_composed(str(each.source)), each.synset or ""},
            {name},
            {w.strip() for w in name.split(",")},
        )
        for lookup, own in zip(lookups, keys, strict=True):
            for key in sorted(filter(None, own)):
                lookup[key].append(label)
    return lookups


def _composed(text: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def _folded(text: str) -> str:
    return _composed(text).casefold()


def _label_of_synset(synset: str, classes: Mapping[int, ClassName], base: int | None) -> int:
    if len(classes) != IMAGENET_CLASSES:
        raise DataError(
            f"has no WordNet ids, and has {len(classes):,} classes, not ImageNet's 1,000, so "
            f"{synset} cannot be placed. List the classes by their labels."
        )
    if synset not in INDEX_OF_SYNSET:
        raise DataError(
            f"has no image/class/synset, and {synset} is in no named subset, so its label is "
            "unknown. List the classes by their labels."
        )
    if base is None:
        numbers = {int(each.source) for each in classes.values()}
        if (0 in numbers) == (1000 in numbers):
            raise DataError(
                "has no image/class/synset, and its labels do not show whether they begin at 0 or "
                f"at 1, so {synset} cannot be placed. Set source_label_base."
            )
        base = int(1000 in numbers)
    return INDEX_OF_SYNSET[synset] + base
