import pytest

from shardsmith.core.errors import DataError
from shardsmith.core.index import ClassName
from shardsmith.policy.classes import NAMED_SUBSETS, select_classes

# The places in ILSVRC-2012 of the first classes of IDC's list: bonnet, green mamba, langur.
FIRST = [452, 64, 374]


@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize("kind", [int, str])
def test_imagenet_without_names_gives_imagenet100_by_index(base, kind):
    classes = {label: ClassName(kind(label)) for label in range(base, base + 1000)}
    chosen = select_classes(classes, None, 100, 0, 0)
    assert [label - base for label in chosen[:3]] == FIRST
    assert chosen == select_classes(classes, NAMED_SUBSETS["imagenet100"], None, 0, 0)


@pytest.mark.parametrize("count", [999, 1200])
def test_wordnet_ids_are_placed_by_index_only_among_1000_classes(count):
    classes = {label: ClassName(label) for label in range(count)}
    with pytest.raises(DataError, match="not ImageNet's 1,000"):
        select_classes(classes, NAMED_SUBSETS["imagenette"], None, 0, 0)
    assert select_classes(classes, None, 100, 0, 0)[:3] != FIRST
