from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core import sequences
from shardsmith.core.sequences import Compressed, Computed, NameSet, Ragged


@dataclass(frozen=True)
class Thing:
    name: str
    numbers: list[int] | None


def assert_same(sequence, members):
    assert (len(sequence), list(sequence), sequence[1::2]) == (len(members), members, members[1::2])
    assert [sequence[n] for n in range(-len(members), len(members))] == members * 2
    with pytest.raises(IndexError):
        sequence[len(members)]


def test_computed():
    assert_same(Computed(3, str), ["0", "1", "2"])


@given(
    st.lists(
        st.tuples(st.text(st.characters()), st.none() | st.lists(st.integers()), st.integers(1, 3))
    )
)
def test_compressed_gives_back_what_was_added_and_a_copy_grows_alone(added):
    with mock.patch.object(sequences, "_BATCH_WEIGHT", 3):
        things = Compressed(Thing)
        for name, numbers, weight in added:
            things.append(Thing(name, numbers), weight)
        twin, more = things.copy(), [Thing("\udcff", None)] * 4
        twin.extend(more)
    due = [Thing(name, numbers) for name, numbers, _ in added]
    assert_same(things, due)
    assert_same(twin, due + more)


def test_ragged():
    def plain(ragged):
        return [each.tolist() for each in ragged]

    lists = Ragged.of([np.array(each, int) for each in ([1, 2], [], [3], [4, 5, 6])])
    assert plain(lists.take(np.array([3, 1, 0]))) == [[4, 5, 6], [], [1, 2]]
    assert plain(lists.without(np.array([0, 2, 5]))) == [[2], [], [], [4, 5]]
    assert plain(Ragged.joined(lists, Ragged.of([]), lists)) == plain(lists) * 2


@given(st.sets(st.text("ab/é\udcff")), st.text("ab/é\udcff"))
def test_a_name_set_answers_as_a_set_does(names, other):
    held = NameSet(names)
    assert all(name in held for name in names)
    assert (other in held) == (other in names)
