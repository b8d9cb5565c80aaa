import random
import tracemalloc

import pytest

from tests.fuzz.targets import TARGETS, attempt

WORDS = [b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(4), b"\x0a\x23\xd7\xce", b"-", b"9" * 30, b"\n"]


def mutated(data, draw):
    """Half of the changes fall near the start, where headers are."""
    at = draw.randrange(min(len(data), draw.choice([200, len(data)])))
    before, after, word = data[:at], data[at:], draw.choice(WORDS)
    flipped = bytes([after[0] ^ 1 << draw.randrange(8)])
    rests = [b"", flipped + after[1:], word + after[len(word) :], word + after, after[4:], data]
    return before + draw.choice(rests)


@pytest.mark.parametrize("name", TARGETS)
def test_a_right_result_or_our_own_error_in_little_memory(name, tmp_path):
    check, seeds = TARGETS[name]
    for seed in seeds:
        check(seed, tmp_path)
    draw = random.Random(name)
    tracemalloc.start()
    try:
        for _ in range(60):
            attempt(name, mutated(draw.choice(seeds), draw), tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()
