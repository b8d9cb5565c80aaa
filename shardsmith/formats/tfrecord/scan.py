"""One pass over a TFRecord shard: hash it, check every CRC, and read every label."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, ranges
from shardsmith.core.errors import DataError
from shardsmith.core.impostors import read_head
from shardsmith.core.index import ClassName
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.example import parse_features
from shardsmith.formats.tfrecord.features import only
from shardsmith.formats.tfrecord.runs import Keys, Located, Run, runs_of
from shardsmith.storage.cache import Entry
from shardsmith.storage.windows import open_window

_NAME_KEYS = ("image/class/text", "image/class/synset")
# "named" are labels. For each, "name_size" has the sizes of its text and synset within "names".
_ARRAYS = {
    "offset": np.int64,
    "size": np.uint32,
    "position": np.uint32,
    "label": np.int64,
    "named": np.int64,
    "name_size": np.uint32,
    "names": np.uint8,
}


def scan(keys: Keys, path: Path) -> Entry:
    """An entry for `source_of_shards` and `class_names`."""
    compression, index = tfrecord.compression_of(read_head(path)), _Index(keys)
    with open_window(path, compression) as window:
        for run in runs_of(window, keys):
            if isinstance(run, Run):
                index.add(run)
            else:
                index.faults.append((run.place, str(run.fault)))
        facts = {"xxh3_128": window.xxh3_128(), "compression": compression, "faults": index.faults}
    return Entry(index.arrays(), facts)


def class_names(entries: Iterable[Entry]) -> dict[int, ClassName]:
    """What the first record of each label calls its class."""
    classes: dict[int, ClassName] = {}
    for arrays in (entry.arrays for entry in entries if "named" in entry.arrays):
        if new := [(n, x) for n, x in enumerate(arrays["named"].tolist()) if x not in classes]:
            bounds, names = boundaries(arrays["name_size"]).tolist(), arrays["names"].tobytes()
            for place, label in new:
                first, middle, end = bounds[2 * place : 2 * place + 3]
                text, synset = (
                    str(name, errors="replace") or None
                    for name in (names[first:middle], names[middle:end])
                )
                classes[label] = ClassName(label, text or synset, synset)
    return classes


class _Index:
    """The arrays of an entry, as they grow."""

    def __init__(self, keys: Keys) -> None:
        self.faults: list[tuple[str, str]] = []
        self._keys = keys
        self._named: set[int] = set()
        self._pieces: dict[str, list[Ints]] = {name: [] for name in _ARRAYS}

    def arrays(self) -> dict[str, Ints]:
        return {
            name: np.concatenate(
                [np.zeros(0, kind), *self._pieces[name]], dtype=kind, casting="unsafe"
            )
            for name, kind in _ARRAYS.items()
        }

    def add(self, run: Run) -> None:
        labels, is_kept = run.labels.copy(), run.is_usual.copy()
        for row in np.flatnonzero(~run.is_usual).tolist():
            if (label := self._label_of(run.located(row))) is not None:
                labels[row], is_kept[row] = label, True
        rows = np.flatnonzero(is_kept)
        offset, size = run.offset + run.bounds[rows], np.diff(run.bounds)[rows]
        self._extend(offset=offset, size=size, position=run.number + rows, label=labels[rows])
        firsts = dict(zip(labels[rows[::-1]].tolist(), rows[::-1].tolist(), strict=True))
        if new := sorted(row for label, row in firsts.items() if label not in self._named):
            self._named.update(firsts)
            self._extend(named=labels[new], **_names(run, np.array(new)))

    def _extend(self, **pieces: Ints) -> None:
        for name, piece in pieces.items():
            self._pieces[name].append(piece)

    def _label_of(self, record: Located) -> int | None:
        try:
            if record.fault:
                raise DataError(record.fault)
            features = parse_features(record.data)
            only(features, self._keys.image, "bytes_list")
            return int(only(features, self._keys.label, "int64_list")[0])
        except DataError as error:
            self.faults.append((record.place, str(error)))
            return None


def _names(run: Run, rows: Ints) -> dict[str, Ints]:
    """The text and the synset of these records. One that is missing is empty."""
    spans = [run.seen.only_bytes([key]) for key in _NAME_KEYS]
    is_told = run.seen.is_plain.copy()
    for key, span in zip(_NAME_KEYS, spans, strict=True):
        is_told &= span.is_found | ~run.seen.has(key)
    if is_told[rows].all():
        starts = np.column_stack([span.start[rows] for span in spans]).ravel()
        sizes = np.column_stack([span.stop[rows] for span in spans]).ravel() - starts
        octets = np.frombuffer(run.view, np.uint8)
        return {"name_size": sizes, "names": octets[ranges(starts, sizes)]}
    parsed = (parse_features(run.located(row).data) for row in rows.tolist())
    texts = [
        b"".join(features[key].bytes_list.value[:1]) if key in features else b""
        for features in parsed
        for key in _NAME_KEYS
    ]
    names = np.frombuffer(b"".join(texts), np.uint8)
    return {"name_size": np.array([len(text) for text in texts]), "names": names}
