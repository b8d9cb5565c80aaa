"""Read millions of whole numbers from text, without a Python object for each."""

import numpy as np

from shardsmith.core.arrays import Ints

_DIGITS = b"0123456789"
_PAST_18_DIGITS = 10**18
_DIGITS_IN_A_FLOAT = 15


def separated_numbers(text: bytes, separators: bytes) -> Ints | None:
    """The numbers, if each has at most 18 digits and is followed by the next of ``separators``.

    Those are a comma, or else white space. None for any other text.
    """
    if (numbers := _in_columns(text, separators)) is not None:
        return numbers
    between = text.translate(None, _DIGITS)
    is_regular = between == separators * (len(between) // len(separators))
    if not (is_regular and text[:1].isdigit() and text.endswith(separators[-1:])):
        return None
    spaced = text.replace(b",", b" ") if separators == b"," else text
    numbers = np.fromstring(spaced, np.int64, sep=" ")
    # Two separators in a row leave too few. A number that is too long comes out as the largest.
    return numbers if len(numbers) == len(between) and numbers.max() < _PAST_18_DIGITS else None


def _in_columns(text: bytes, separators: bytes) -> Ints | None:
    """If all lines are laid out like the first, as most runs of an ascending table are.

    Then the numbers are one product of matrices, at a fifth of the cost of parsing them.
    """
    line = text[: text.find(separators[-1:]) + 1]
    if len(separators) < 2 or line.translate(None, _DIGITS) != separators or len(text) % len(line):
        return None
    ends = [place for place, octet in enumerate(line) if octet not in _DIGITS]
    starts = [0, *(end + 1 for end in ends[:-1])]
    if not all(
        0 < end - start <= _DIGITS_IN_A_FLOAT for start, end in zip(starts, ends, strict=True)
    ):
        return None
    lines = np.frombuffer(text, np.uint8).reshape(-1, len(line))
    digits = lines - np.uint8(_DIGITS[0])
    if np.count_nonzero(digits > 9) != len(lines) * len(ends) or not all(
        (lines[:, end] == line[end]).all() for end in ends
    ):
        return None
    weights = np.zeros((len(line), len(ends)))
    for column, (start, end) in enumerate(zip(starts, ends, strict=True)):
        weights[start:end, column] = 10 ** np.arange(end - start)[::-1]
    numbers: Ints = (digits @ weights).astype(np.int64).ravel()
    return numbers
