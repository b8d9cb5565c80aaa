"""Read the long lists of a JSON object that was written with a line for each member.

Parsing such a file whole would make a Python object of every value at once. Any other layout
raises `ValueError`, and is for `json` to read.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from shardsmith.core.arrays import Ints
from shardsmith.core.decimals import separated_numbers

_OPENING = re.compile(rb'  "(\w+)": \[')
_BYTES_AT_ONCE = 2**18


def lift_lists(
    lines: Iterable[bytes],
    takers: Mapping[str, Callable[[bytes], None]],
    flat: Collection[str] = (),
) -> bytes:
    """The text with the lists of these keys emptied. Each member's text goes to its taker.

    A list of ``flat`` lies on the line of its key, and is handed over as one.
    """
    rest, remaining, seen = [], iter(lines), set()
    for line in remaining:
        opening = _OPENING.match(line)
        if opening and (key := opening[1].decode()) in takers:
            if key in seen:
                raise ValueError("a key is repeated")
            seen.add(key)
            text, comma = _without_comma(line[opening.end() - 1 :])
            if key in flat:
                takers[key](text)
            elif text == b"[" and not comma:
                comma = _hand_over(remaining, takers[key])
            elif text != b"[]":
                raise ValueError("a list is not laid out by lines")
            line = b"%b]%b\n" % (opening[0], comma)
        rest.append(line)
    return b"".join(rest)


def json_numbers(text: bytes) -> Iterator[Ints]:
    """In pieces, those of a list of whole numbers from 0 with no space in it."""
    if text[:1] + text[-1:] != b"[]":
        raise ValueError("not a list")
    start = 1
    while text != b"[]" and start < len(text):
        stop = text.find(b",", start + _BYTES_AT_ONCE) % len(text)  # with none, the bracket
        fenced = b",%b," % text[start:stop]
        numbers = separated_numbers(fenced[1:], b",")
        if numbers is None or fenced.count(b",0") != fenced.count(b",0,"):  # JSON forbids 007
            raise ValueError("not a plain list of numbers")
        yield numbers
        start = stop + 1


def _hand_over(lines: Iterable[bytes], take: Callable[[bytes], None]) -> bytes:
    """The members up to the end of the list. Returns the comma that follows it, if one does."""
    has_more = True
    for line in lines:
        text, comma = _without_comma(line.lstrip(b" "))
        if not has_more and text == b"]":
            return comma
        if not has_more:
            break
        take(text)
        has_more = bool(comma)
    raise ValueError("a list does not end")


def _without_comma(line: bytes) -> tuple[bytes, bytes]:
    return (line[:-2], b",") if line.endswith(b",\n") else (line.removesuffix(b"\n"), b"")
