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
