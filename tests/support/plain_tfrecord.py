"""A plain TFRecord and tf.train.Example writer and reader that share nothing with shardsmith."""

import gzip
import struct


def _crc_of_byte(value):
    for _ in range(8):
        value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value


_TABLE = [_crc_of_byte(value) for value in range(256)]


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(data):
    length = struct.pack("<Q", len(data))
    return length + masked_crc(length) + data + masked_crc(data)


def unframed(content):
    records = []
    while content:
        length = int.from_bytes(content[:8], "little")
        records.append(content[12 : 12 + length])
        assert content[: 16 + length] == framed(records[-1])
        content = content[16 + length :]
    return records


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _feature(values, packed):
    if isinstance(values[0], bytes):
        return _field(1, b"".join(_field(1, value) for value in values))
    if isinstance(values[0], float):
        return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)))
    numbers = [_varint(value % 2**64) for value in values]
    return _field(3, _field(1, b"".join(numbers)) if packed else b"\x08" + b"\x08".join(numbers))


def example(features, packed=True):
    """``features`` maps keys, in the order to write them, to lists that are not empty."""
    entries = (_field(1, k.encode()) + _field(2, _feature(v, packed)) for k, v in features.items())
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def _take_varint(data):
    length = next(place for place, byte in enumerate(data) if byte < 128) + 1
    return sum((byte & 127) << 7 * n for n, byte in enumerate(data[:length])), data[length:]


def _fields(data):
    while data:
        tag, data = _take_varint(data)
        assert tag & 7 == 2
        length, data = _take_varint(data)
        yield tag >> 3, data[:length]
        data = data[length:]


def _values(kind, content):
    members = [member for _, member in _fields(content)]
    packed, numbers = b"".join(members), []
    if kind == 1:
        return members
    if kind == 2:
        return list(struct.unpack(f"<{len(packed) // 4}f", packed))
    while packed:
        number, packed = _take_varint(packed)
        numbers.append(number - 2**64 * (number >= 2**63))
    return numbers


def parsed(data):
    entries = (dict(_fields(entry)) for _, top in _fields(data) for _, entry in _fields(top))
    return {
        entry[1].decode(): [v for pair in _fields(entry[2]) for v in _values(*pair)]
        for entry in entries
    }


def read_examples(*paths, is_gzip=False):
    contents = (gzip.decompress(p.read_bytes()) if is_gzip else p.read_bytes() for p in paths)
    return [parsed(data) for content in contents for data in unframed(content)]


def write_shard(path, examples, packed=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(framed(example(each, packed)) for each in examples))
    return path


def labelled(name, label, **more):
    """An Example with ImageNet's keys. ``more`` are features below image/class."""
    extra = {f"image/class/{key}": [value.encode()] for key, value in more.items()}
    return {
        "image/encoded": [b"\xff\xd8\xff" + name.encode()],
        "image/class/label": [label],
        **extra,
    }
