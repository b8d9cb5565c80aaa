"""Read millions of whole numbers from text, without a Python object for each."""

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints

_DIGITS = b"0123456789"
_DIGITS_AT_MOST = 18

_Words = NDArray[np.uint64]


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
    is_whole = len(numbers) == len(between) and numbers.max() < 10**_DIGITS_AT_MOST
    return numbers if is_whole else None


def _in_columns(text: bytes, separators: bytes) -> Ints | None:
    """Several times quicker, if all lines are laid out like the first, as in a sorted table."""
    line = text[: text.find(separators[-1:]) + 1]
    if len(separators) < 2 or line.translate(None, _DIGITS) != separators or len(text) % len(line):
        return None
    widths = [len(number) for number in line.split()]
    if len(widths) < len(separators) or max(widths) > _DIGITS_AT_MOST:
        return None
    lines = np.frombuffer(text, np.uint8).reshape(-1, len(line))
    ends = [place for place, octet in enumerate(line) if octet not in _DIGITS]
    others = np.count_nonzero(lines - np.uint8(_DIGITS[0]) > 9)
    if others != len(lines) * len(ends) or any((lines[:, end] != line[end]).any() for end in ends):
        return None
    # Row r, column c: the eight bytes before byte c of line r.
    words: _Words = np.ndarray(lines.shape, "<u8", bytes(8) + text, strides=lines.strides)
    numbers = np.zeros((len(lines), len(ends)), np.int64)
    for column, end, width in zip(numbers.T, ends, widths, strict=True):
        for done in range(0, width, 8):
            column += _last_digits(words[:, end - done], min(width - done, 8)) * 10**done
    return numbers.ravel()


def _last_digits(words: _Words, count: int) -> Ints:
    """The number in the last ``count`` bytes of each word, by merging neighbours three times."""
    merged = words & np.uint64(int.from_bytes(bytes(8 - count) + b"\x0f" * count, "little"))
    for digits, kept in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0xFFFFFFFF)):
        merged *= np.uint64((10**digits << 8 * digits) + 1)
        merged >>= np.uint64(8 * digits)
        merged &= np.uint64(kept)
    return merged.view(np.int64)
