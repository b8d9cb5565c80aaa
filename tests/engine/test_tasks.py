"""When whole tasks are shared out, and when all workers feed one."""

import pytest

from shardsmith.engine.tasks import keeps_all_busy


@pytest.mark.parametrize(
    ("lengths", "workers", "expected"),
    [
        ([50, 50, 50, 50], 2, True),
        ([100, 52, 48], 2, True),
        ([55, 45], 2, True),
        ([56, 44], 2, False),
        ([50, 50, 50], 2, False),
        ([50, 50, 50, 50], 8, False),
        ([200], 2, False),
        ([200], 1, True),
    ],
)
def test_whole_tasks_must_end_within_a_tenth_of_an_even_share(lengths, workers, expected):
    assert keeps_all_busy(lengths, workers) is expected
