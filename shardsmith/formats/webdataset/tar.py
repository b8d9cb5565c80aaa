"""Tar members with fixed times, owners and modes, in pieces that share the content's memory."""

BLOCK_BYTES = 512
END = bytes(2 * BLOCK_BYTES)

_MODE_AND_OWNERS = b"0000644\0" + b"0000000\0" * 2
_TIME = b"00000000000\0"
_REST = (b"0" + bytes(100) + b"ustar\x0000").ljust(BLOCK_BYTES - 156, b"\0")
_FIXED_SUM = sum(_MODE_AND_OWNERS + _TIME + b" " * 8 + _REST)


def member(name: str, content: bytes | memoryview) -> list[bytes | memoryview]:
    """The header, content and padding of a regular file. ``name`` is under 100 bytes."""
    encoded, size = name.encode(), b"%011o\0" % len(content)
    assert len(encoded) < 100
    checksum = b"%06o\0 " % (_FIXED_SUM + sum(encoded) + sum(size))
    header = encoded.ljust(100, b"\0") + _MODE_AND_OWNERS + size + _TIME + checksum + _REST
    return [header, content, bytes(-len(content) % BLOCK_BYTES)]
