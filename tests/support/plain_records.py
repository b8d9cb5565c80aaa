"""Labelled pictures in RecordIO and TFRecord files, by the plainest code that will do."""

import struct

from crc32c import crc32c

_HEAD = struct.Struct("<IIIfQQ")


def picture_records(samples):
    """A .rec in the plain layout, and its .idx."""
    records, index = b"", ""
    for key, (picture, label) in enumerate(samples):
        index += f"{key}\t{len(records)}\n"
        records += _HEAD.pack(0xCED7230A, 24 + len(picture), 0, label, key, 0) + picture
        records += bytes(-len(records) % 4)
    return records, index


def keyed_records(path):
    """Key, id, labels and payload of each record that the .idx lists."""
    data = path.read_bytes()
    for line in path.with_suffix(".idx").read_text().splitlines():
        key, at = map(int, line.split())
        magic, size, flag, label, own_id, _ = _HEAD.unpack_from(data, at)
        assert magic == 0xCED7230A
        labels = struct.unpack_from(f"<{flag}f", data, at + 32) or (label,)
        yield key, own_id, labels, data[at + 32 + 4 * flag : at + 8 + size]


def example_file(samples):
    content = b""
    for picture, label in samples:
        features = {b"image/encoded": _field(1, _field(1, picture))}
        features[b"image/class/label"] = _field(3, _field(1, _varint(label)))
        data = _field(
            1, b"".join(_field(1, _field(1, k) + _field(2, v)) for k, v in features.items())
        )
        size = struct.pack("<Q", len(data))
        content += size + _masked(size) + data + _masked(data)
    return content


def examples(content):
    """Each record's features, as the bytes of their one value."""
    while content:
        end = 12 + int.from_bytes(content[:8], "little")
        assert content[end : end + 4] == _masked(content[12:end])
        entries = map(_values, _values(_values(content[12:end])[0]))
        yield {key.decode(): _values(_values(value)[0])[0] for key, value in entries}
        content = content[end + 4 :]


def _values(message):
    values, at = [], 0
    while at < len(message):
        end = next(n for n in range(at + 1, len(message)) if message[n] < 128) + 1
        size = sum((byte & 127) << 7 * n for n, byte in enumerate(message[at + 1 : end]))
        values.append(message[end : end + size])
        at = end + size
    return values


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _masked(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
