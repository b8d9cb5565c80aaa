"""Read millions of whole numbers from text, without a Python object for each."""

import numpy as np

from shardsmith.core.arrays import Ints

_DIGITS = b"0123456789"
_PAST_18_DIGITS = 10**18


def separated_numbers(text: bytes, separators: bytes) -> Ints | None:
    """The numbers, if each has at most 18 digits and is followed by the next of ``separators``.

    Those are a comma, or else white space. None for any other text.
    """
    between = text.translate(None, _DIGITS)
    is_regular = between == separators * (len(between) // len(separators))
    if not (is_regular and text[:1].isdigit() and text.endswith(separators[-1:])):
        return None
    spaced = text.replace(b",", b" ") if separators == b"," else text
    numbers: Ints = np.fromstring(spaced, np.int64, sep=" ")
    # Two separators in a row leave too few. A number that is too long comes out as the largest.
    return numbers if len(numbers) == len(between) and numbers.max() < _PAST_18_DIGITS else None
