"""Choose a subset of the classes: by count and seed, by a published list, or by name.

The choice is that of IDC (Kim et al., ICML 2022). Each list is in its paper's label order.
"""

import bisect
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, distinct, ranges
from shardsmith.core.errors import LISTED_AT_MOST, DataError, bullets, did_you_mean, inline
from shardsmith.core.index import ClassName, SampleIndex

IMAGENET_CLASSES = 1000

# Each class is its WordNet id and that id's place among the 1,000 sorted ids of ILSVRC-2012.
_LISTS = {
    # Tian, Krishnan and Isola (CMC), in the order of Kim et al. (IDC)
    "imagenet100": """
        n02869837:452 n01749939:64 n02488291:374 n02107142:236 n13037406:993 n02091831:176
        n04517823:882 n04589890:904 n03062245:503 n01773797:74 n01735189:57 n07831146:959
        n07753275:953 n03085013:508 n04485082:872 n02105505:228 n01983481:122 n02788148:421
        n03530642:599 n04435653:858 n02086910:157 n02859443:449 n13040303:994 n03594734:608
        n02085620:151 n02099849:209 n01558993:15 n04493381:876 n02109047:246 n04111531:766
        n02877765:455 n04429376:857 n02009229:131 n01978455:119 n02106550:234 n01820546:90
        n01692333:45 n07714571:936 n02974003:479 n02114855:272 n03785016:665 n03764736:653
        n03775546:659 n02087046:158 n07836838:960 n04099969:765 n04592741:908 n03891251:703
        n02701002:407 n03379051:560 n02259212:317 n07715103:938 n03947888:724 n04026417:748
        n02326432:331 n03637318:619 n01980166:120 n02113799:267 n02086240:155 n03903868:708
        n02483362:368 n04127249:772 n02089973:167 n03017168:494 n02093428:180 n02804414:431
        n02396427:342 n04418357:854 n02172182:305 n01729322:54 n02113978:268 n03787032:667
        n02089867:166 n02119022:277 n03777754:662 n04238763:798 n02231487:313 n03032252:498
        n02138441:299 n02104029:222 n03837869:682 n03494278:593 n04136333:775 n03794056:674
        n03492542:592 n02018207:137 n04067472:758 n03930630:717 n03584829:606 n02123045:281
        n04229816:796 n02100583:211 n03642806:620 n04336792:830 n03259280:544 n02116738:275
        n02108089:242 n03424325:570 n01855672:99 n02090622:169
    """,
    # fast.ai, in the order of Cazenavette et al. (MTT)
    "imagenette": """
        n01440764:0 n02102040:217 n02979186:482 n03000684:491 n03028079:497
        n03394916:566 n03417042:569 n03425413:571 n03445777:574 n03888257:701
    """,
    "imagewoof": """
        n02096294:193 n02093754:182 n02111889:258 n02088364:162 n02086240:155
        n02089973:167 n02087394:159 n02115641:273 n02099601:207 n02105641:229
    """,
    # Cazenavette et al. (MTT)
    "imagemeow": """
        n02123045:281 n02123159:282 n02123394:283 n02123597:284 n02124075:285
        n02129165:291 n02129604:292 n02128925:290 n02128757:289 n02127052:287
    """,
    "imagesquawk": """
        n01806143:84 n02007558:130 n01818515:88 n02051845:144 n02056570:145
        n01614925:22 n01843383:96 n01518878:9 n01860187:100 n01819313:89
    """,
    "imagefruit": """
        n07753275:953 n07753592:954 n07745940:949 n07747607:950 n07749582:951
        n07768694:957 n07753113:952 n07720875:945 n07718472:943 n07742313:948
    """,
    "imageyellow": """
        n02206856:309 n12057211:986 n07753592:954 n07749582:951 n12144580:987
        n04146614:779 n03530642:599 n02129165:291 n01773157:72 n01531178:11
    """,
    # Cazenavette et al. (GLaD)
    "glad-a": """
        n02111129:255 n02489166:376 n11879895:984 n02457408:364 n03042490:500
        n12057211:986 n02342885:333 n03447447:576 n02071294:148 n02013706:135
    """,
    "glad-b": """
        n02006656:129 n06359193:916 n01820546:90 n02116738:275 n13044778:995
        n04487081:874 n01872401:102 n02112018:259 n03841143:685 n02025239:139
    """,
    "glad-c": """
        n03393912:565 n01833805:94 n03344393:554 n03208938:535 n01828970:92
        n02606052:392 n02129165:291 n02017213:136 n02280649:324 n01531178:11
    """,
    "glad-d": """
        n01518878:9 n02111889:258 n01534433:13 n02112706:262 n01592084:19
        n02389026:339 n02276258:321 n01622779:24 n01829413:93 n02277742:322
    """,
    "glad-e": """
        n04277352:816 n01843383:96 n01860187:100 n02056570:145 n03992509:739
        n03924679:713 n04153751:783 n01774750:76 n03857828:688 n02281787:326
    """,
}

_PAIRS = {name: [word.split(":") for word in text.split()] for name, text in _LISTS.items()}

NAMED_SUBSETS = {name: tuple(synset for synset, _ in pairs) for name, pairs in _PAIRS.items()}
INDEX_OF_SYNSET = {synset: int(index) for pairs in _PAIRS.values() for synset, index in pairs}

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
    """Tables of labels: by identifier, by whole name, and by each synonym in a name."""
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


def training_classes(index: SampleIndex) -> Mapping[int, ClassName]:
    """The training classes by ascending label. An empty folder counts, as in torchvision."""
    folders = [label for label, each in index.classes.items() if isinstance(each.source, str)]
    present = distinct(index.labels_of("train")).astype(np.int64)
    return _Classes(distinct(np.concatenate([present, np.array(folders, np.int64)])), index)


class _Classes(Mapping[int, ClassName]):
    """Names a class when asked, since a face set has millions."""

    def __init__(self, labels: Ints, index: SampleIndex) -> None:
        self._labels, self._table = array("q", labels.tobytes()), index

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[int]:
        return iter(self._labels)

    def __getitem__(self, label: int) -> ClassName:
        place = bisect.bisect_left(self._labels, label)
        if place == len(self._labels) or self._labels[place] != label:
            raise KeyError(label)
        return self._table.class_name(label)


def select_classes(
    classes: Mapping[int, ClassName],
    listed: Sequence[str] | None,
    count: int | None,
    phase: int,
    seed: int,
    label_base: int | None = None,
) -> list[int]:
    """Source labels, in the order of the new labels: slice ``phase`` of ``count`` classes."""
    if listed is not None:
        order, origin = match_classes(listed, classes, label_base), "the list of classes"
    elif count is None or count == len(classes) == IMAGENET_CLASSES:
        order, origin = list(classes), "it"
    elif seed == 0 and _is_imagenet(classes):
        order = match_classes(NAMED_SUBSETS["imagenet100"], classes, label_base)
        origin = "imagenet100, which the seed 0 selects,"
    else:
        order, origin = np.random.RandomState(seed).permutation(list(classes)).tolist(), "it"
    if count is None:
        return order
    if count * (phase + 1) > len(order):
        raise DataError(
            f"num_classes {count:,} at phase {phase} needs {count * (phase + 1):,} classes, "
            f"but {origin} has {len(order):,}. Lower one of the two."
        )
    return order[count * phase : count * (phase + 1)]


def _is_imagenet(classes: Mapping[int, ClassName]) -> bool:
    """Whether these have the ids of imagenet100, or no ids and the labels 0-999 or 1-1,000."""
    if len(classes) == IMAGENET_CLASSES and has_only_numbers(classes):
        numbers = [int(each.source) for each in classes.values()]
        return (min(numbers), max(numbers)) in ((0, 999), (1, 1000))
    names = (str(each.synset or each.source) for each in classes.values())
    return not set(NAMED_SUBSETS["imagenet100"]).difference(names)


def new_labels(labels: Ints, chosen: Sequence[int] | Ints) -> Ints:
    """Each label's place in ``chosen``; -1 for the others."""
    order = np.argsort(chosen, kind="stable").astype(np.int32)
    known = np.asarray(chosen)[order]
    places = np.minimum(np.searchsorted(known, labels), len(known) - 1)
    return np.where(known[places] == labels, order[places], np.int32(-1))


def training_rows(
    index: SampleIndex, chosen: Sequence[int], per_class: int | None, among: Ints | None = None
) -> Ints:
    """The rows of the chosen classes, or the first ``per_class`` of each, in the source's order."""
    labels = new_labels(index.labels_of("train"), chosen)
    rows: Ints = np.flatnonzero(labels >= 0)
    if among is not None:
        rows = rows[np.isin(rows, among)]
    if len(labels) < 2**31:  # they stay in memory while millions of samples are divided
        rows = rows.astype(np.int32)
    if per_class is None:
        return rows
    counts = np.bincount(labels[rows], minlength=len(chosen))
    if short := np.flatnonzero(counts < per_class).tolist():
        named = [f"{index.class_name(chosen[label]).source} has {counts[label]}" for label in short]
        raise DataError(
            f"per_class is {per_class:,}, but {inline(named, 8)}. "
            f"Lower it to {counts.min()}, or choose other classes."
        )
    by_class = rows[np.argsort(labels[rows], kind="stable")]
    return np.sort(by_class[ranges(boundaries(counts)[:-1], np.full(len(chosen), per_class))])
