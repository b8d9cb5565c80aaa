import pytest

from shardsmith.core.errors import DataError
from shardsmith.core.index import ClassName
from shardsmith.policy.classes import match_classes

CLASSES = {
    0: ClassName("cafe\u0301"),
    1: ClassName("b", "maillot"),
    2: ClassName("c", "maillot, tank suit"),
    3: ClassName("d", "b, Crème"),
}


def test_an_identifier_beats_a_name_and_a_whole_name_beats_a_synonym():
    assert match_classes(["b", "Tank Suit"], CLASSES) == [1, 2]
    assert match_classes(["maillot"], CLASSES) == [1]


def test_accents_match_however_they_are_stored():
    assert match_classes(["caf\u00e9", "cre\u0300me"], CLASSES) == [0, 3]


def test_a_typo_gets_a_hint():
    with pytest.raises(DataError, match=r"imagenete is not among them\. Did you mean imagenette"):
        match_classes(["imagenete"], CLASSES)
