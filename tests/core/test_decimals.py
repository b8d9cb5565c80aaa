import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core.decimals import separated_numbers

NUMBERS = st.integers(0, 10**18 - 1)


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1))
def test_numbers_come_back(pairs):
    numbers = [number for pair in pairs for number in pair]
    assert separated_numbers(b"".join(b"%d\t%d\n" % p for p in pairs), b"\t\n").tolist() == numbers
    assert separated_numbers(b"".join(b"%d," % n for n in numbers), b",").tolist() == numbers


@pytest.mark.parametrize(
    "text",
    ["", "1 2", "1 2\n3", "1\n2 ", "1 \n", " 2\n", "1 -2\n", "1 2.0\n", "1 2 3 4\n", "1 2\n \n"]
    + [f"1 {number}\n" for number in (10**18, 2**63, 2**64 + 5, 10**40)],
)
def test_any_other_text_is_declined(text):
    assert separated_numbers(text.encode(), b" \n") is None


@given(st.integers(1, 18), st.integers(1, 18), st.data())
def test_lines_of_one_layout(left, right, data):
    pair = st.tuples(st.integers(0, 10**left - 1), st.integers(0, 10**right - 1))
    pairs = [*data.draw(st.lists(pair)), (10**left - 1, 10**right - 1)]
    text = b"".join(b"%0*d %0*d\n" % (left, a, right, b) for a, b in pairs)
    assert separated_numbers(text, b" \n").tolist() == [int(word) for word in text.split()]


def test_every_change_to_one_byte_of_such_lines_is_read_rightly_or_declined():
    for place, octet in itertools.product(range(21), range(256)):
        text = bytearray(b"12 345\n67 890\n11 222\n")
        text[place] = octet
        numbers = separated_numbers(bytes(text), b" \n")
        if re.fullmatch(rb"(\d+ \d+\n)+", text):
            assert numbers.tolist() == [int(word) for word in text.split()]
        else:
            assert numbers is None
