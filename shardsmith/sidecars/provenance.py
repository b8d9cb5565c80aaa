"""provenance.bin: the source file and position of every record, in the manifest's order.

One line of JSON names the source files. Then each record has twelve bytes.
"""

import json
from collections.abc import Iterator

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.index import Origins

RECORD = np.dtype([("file", "<u4"), ("position", "<u8")])

_ROWS_AT_ONCE = 2**18


def provenance_bytes(origins: Origins, rows: Ints) -> Iterator[bytes]:
    """The provenance of these rows of a source, in pieces. It names only their own files."""
    is_used = np.zeros(len(origins.names), bool)
    is_used[origins.file[rows]] = True
    number = np.cumsum(is_used) - 1
    names = [origins.names[file] for file in np.flatnonzero(is_used).tolist()]
    yield json.dumps({"format_version": 1, "records": len(rows), "files": names}).encode() + b"\n"
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        records = np.empty(len(some), RECORD)
        records["file"], records["position"] = number[origins.file[some]], origins.position[some]
        yield records.tobytes()


def parse_provenance(content: bytes) -> Origins:
    start = content.find(b"\n") + 1
    try:
        head = json.loads(content[:start])
        names, records = head["files"], np.frombuffer(content, RECORD, offset=start)
        is_whole = head["format_version"] == 1 and head["records"] == len(records)
        is_whole &= isinstance(names, list) and all(isinstance(name, str) for name in names)
        is_whole &= bool((records["file"] < len(names)).all())
    except (KeyError, RecursionError, TypeError, ValueError):
        is_whole = False
    if not is_whole:
        raise DataError("is damaged, or is not a provenance file. Rebuild it.")
    return Origins(names, records["file"], records["position"])
