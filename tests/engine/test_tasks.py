import itertools

import pytest

from shardsmith.engine.tasks import Span, longest_first

LENGTHS = [3, 5, 3, 5, 9]


def tasks():
    bounds = itertools.pairwise(itertools.accumulate(LENGTHS, initial=0))
    return ([Span(n, *each, 0, "", 0, True, True)] for n, each in enumerate(bounds))


@pytest.mark.parametrize(
    ("count", "order"),
    [(0, [0, 1, 2, 3, 4]), (1, [4, 0, 1, 2, 3]), (2, [4, 1, 0, 2, 3]), (9, [4, 1, 3, 0, 2])],
)
def test_the_longest_tasks_begin_first_and_keep_their_numbers(count, order):
    lengths, ordered = longest_first(tasks, count)
    assert lengths == LENGTHS
    assert [(number, span.part) for number, (span,) in ordered] == [(n, n) for n in order]
