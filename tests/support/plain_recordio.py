"""A plain RecordIO writer and reader that share nothing with shardsmith."""

import struct
from collections import namedtuple

MAGIC = bytes.fromhex("0a23d7ce")
PNG = b"\x89PNG\r\n\x1a\n"

Image = namedtuple("Image", "flag labels id id2 payload")


def framed(data):
    parts = [b""]
    for at in range(0, len(data), 4):
        if data[at : at + 4] == MAGIC:
            parts.append(b"")
        else:
            parts[-1] += data[at : at + 4]
    kinds = [0] if len(parts) == 1 else [1] + [2] * (len(parts) - 2) + [3]
    return b"".join(
        MAGIC + struct.pack("<I", kind << 29 | len(part)) + part + bytes(-len(part) % 4)
        for kind, part in zip(kinds, parts, strict=True)
    )


def image_data(label, record_id, payload=b""):
    if isinstance(label, list):
        return struct.pack(f"<IfQQ{len(label)}f", len(label), 0, record_id, 0, *label) + payload
    return struct.pack("<IfQQ", 0, label, record_id, 0) + payload


def image(key):
    """Begins like a PNG, says whose it is, and now and then holds an aligned magic word."""
    return PNG + MAGIC * (key % 5 == 0) + b"picture %d" % key


def write_rec(folder, records, ids=None):
    """``records`` are (key, label or labels, payload), in file order."""
    folder.mkdir(parents=True, exist_ok=True)
    content, lines = b"", []
    for key, label, payload in records:
        lines.append(f"{key}\t{len(content)}\n")
        content += framed(image_data(label, key if ids is None else ids, payload))
    (folder / "train.rec").write_bytes(content)
    (folder / "train.idx").write_text("".join(lines))
    return folder


def images(labels, first=1):
    return [(key, label, image(key)) for key, label in enumerate(labels, start=first)]


def insightface(labels, first=1):
    """The images, a record for each run of one label, then record 0."""
    end = first + len(labels)
    cuts = [first + n for n in range(len(labels)) if n == 0 or labels[n] != labels[n - 1]] + [end]
    runs = [(end + n, cuts[n : n + 2], b"") for n in range(len(cuts) - 1)]
    return [*images(labels, first), *runs, (0, [end, end + len(runs)], b"")]


def record_at(content, offset):
    """The record there, and the offset of the next."""
    parts, kind = [], 1
    while kind in (1, 2):
        assert content[offset : offset + 4] == MAGIC
        kind, length = divmod(int.from_bytes(content[offset + 4 : offset + 8], "little"), 2**29)
        parts.append(content[offset + 8 : offset + 8 + length])
        offset += 8 + length + -length % 4
    data = MAGIC.join(parts)
    flag, label, record_id, id2 = struct.unpack_from("<IfQQ", data)
    labels = list(struct.unpack_from(f"<{flag}f", data, 24)) or [label]
    return Image(flag, labels, record_id, id2, data[24 + 4 * flag :]), offset


def read_rec(path):
    """Records by key, in the order of the .idx, which must tile the file."""
    content, records, end = path.read_bytes(), {}, 0
    for line in path.with_suffix(".idx").read_text().splitlines():
        key, offset = map(int, line.split("\t"))
        assert offset == end
        records[key], end = record_at(content, offset)
    assert end == len(content)
    return records
