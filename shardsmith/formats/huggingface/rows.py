"""Put images, labels and the source's other columns together, and write them with pyarrow."""

import dataclasses
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardsmith.core.arrays import Ints, boundaries, distinct
from shardsmith.core.errors import DataError, UsageError, did_you_mean, inline
from shardsmith.core.index import ClassName
from shardsmith.core.progress import human_bytes
from shardsmith.formats.huggingface import tables
from shardsmith.formats.huggingface.store import TableStore
from shardsmith.formats.writer import (
    OutputFile,
    OutputRequest,
    RecordBatch,
    ShardTarget,
    ShardWriter,
)
from shardsmith.sidecars.manifest import FileEntry
from shardsmith.storage.text import folded

# The Hub's advice for images. Fewer, if they are so large that a reader would feel it.
_GROUP_ROWS = 100
_GROUP_BYTES = 32 * 2**20
# The columns beside the images are held in memory.
_OTHER_BYTES_AT_MOST = 2**30
# A ClassLabel names every number up to its highest label.
_UNUSED_LABELS_AT_MOST = 100_000
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_DTYPES = {"float": "float32", "double": "float64"}


@dataclass(frozen=True)
class Rows:
    """The output's schema, and all of each record but its image and label.

    ``others`` has the image's ``path`` in the image's column. Its rows are the source's, or else
    those that ``held`` lists in ascending order. With ``has_masks``, a label is a mask's file.
    """

    schema: Any
    features: Mapping[str, Any]
    image_key: str
    label_key: str
    others: Any
    record_overhead: int
    has_masks: bool = False
    held: Ints | None = None

    @classmethod
    def of(cls, request: OutputRequest) -> "Rows":
        """Refuses a column to rename or drop that the source lacks."""
        source, store, settings = request.source, request.source.store, request.settings
        has_masks = request.content == "segmentation"
        if has_masks:
            image, label = "image", "mask"
            names, known = [image, label], {}
        elif isinstance(store, TableStore):
            columns = tables.columns_of(store.tables[0].path)
            names = columns.names
            # A Value goes by its type, which Parquet may have changed: it has no seconds.
            known = {k: v for k, v in columns.features.items() if columns.feature(k) != "Value"}
            image, label = store.image_key, str(store.label_key)
        else:
            image, label = "image", source.key_columns[1] if source.key_columns else "label"
            label = label if label.strip("0123456789 ") and label != image else "label"
            names, known = [image, label], {}
        taken = set(map(folded, [*names, *(source.key_columns or ())]))
        texts = source.all_columns  # not those of --metadata, which only some partitions read
        added = {folded(name): name for name in texts if folded(name) not in {*taken, "label"}}
        new = _new_names(request, [*names, *added.values()], (image, label))
        if isinstance(store, TableStore):
            values = _read(store, [name for name in names if name in new and name != label])
        else:
            values = {image: pa.nulls(len(source), pa.string())}
        values |= {name: _typed(texts[name]) for name in added.values() if name in new}
        if settings.size:  # the name would promise a file that this no longer is
            values[image] = pa.nulls(len(source), pa.string())
        types = {name: each.type for name, each in values.items()}
        types |= {image: _IMAGE, label: _IMAGE if has_masks else pa.int64()}
        file = {"_type": "Image"}
        known = {**known, image: file, label: file if has_masks else _label_feature(request)}
        features = {new[name]: known.get(name) or _value_feature(types[name]) for name in new}
        features = {name: each for name, each in features.items() if each}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        schema = pa.schema([(new[name], types[name]) for name in new], metadata)
        others = pa.record_batch(list(values.values()), [new[name] for name in values])
        overhead = sum(map(_widest, values.values())) + 16 * _leaves(schema)
        return cls(schema, features, new[image], new[label], others, overhead, has_masks)

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def shard_overhead(self) -> int:
        """Parquet holds the schema three times, once in base 64."""
        return int(3 * self.schema.serialize().size + 512 * _leaves(self.schema))

    def take(self, rows: Ints) -> "Rows":
        """A copy for these rows of the source alone: small enough to send to a worker."""
        held = distinct(rows)
        return dataclasses.replace(self, others=self._others(held), held=held)

    def described(self, rows: Ints, file_format: str) -> bytes:
        """All that decides a shard of these rows but their images and labels."""
        writer = pa.__version__ if file_format == "parquet" else None  # the footer names it
        facts = writer, self.record_overhead, self.schema.metadata, self.schema.types
        # As Arrow's own bytes, since Python cannot hold some values, such as nanoseconds.
        others, sink = self._others(rows), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, others.schema) as stream:
            stream.write_batch(others)
        return ascii((*facts, self.columns)).encode() + bytes(sink.getvalue())

    def _others(self, rows: Ints) -> Any:
        places = rows if self.held is None else np.searchsorted(self.held, rows)
        return self.others.take(_int64(places))

    def batch(self, images: Sequence[bytes], labels: Sequence[Any], rows: Ints) -> Any:
        others = self._others(rows)
        own = {self.image_key: _files(images, others[self.image_key])}
        if self.has_masks:
            own[self.label_key] = _files(labels, pa.nulls(len(rows), pa.string()))
        else:
            own[self.label_key] = _int64(np.array(labels))
        arrays = [own[name] if name in own else others[name] for name in self.columns]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def open(self, shard: ShardTarget, file_format: str) -> ShardWriter:
        return _TableWriter(shard, self, file_format)


def _files(contents: Sequence[bytes], paths: Any) -> Any:
    """A column of the feature Image."""
    ends = boundaries(list(map(len, contents))).astype(np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(contents))]
    fields = [pa.Array.from_buffers(pa.binary(), len(contents), buffers), paths]
    return pa.StructArray.from_arrays(fields, fields=list(_IMAGE))


def _int64(numbers: Ints) -> Any:
    """`pa.array` would import pandas, in every worker."""
    buffer = pa.py_buffer(np.ascontiguousarray(numbers, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, buffer])


def _new_names(request: OutputRequest, names: list[str], needed: Sequence[str]) -> dict[str, str]:
    """What each column that is kept will be called."""
    rename, dropped = request.settings.rename or {}, request.settings.drop_columns or ()
    for name in (*rename, *dropped):
        if name not in names:
            raise UsageError(
                f"{request.source.path}: has no column {name} to rename or drop, only "
                f"{inline(names)}.{did_you_mean(name, names)}"
            )
        if name in dropped and name in needed:
            raise UsageError(f"drop_columns has {name}, but every record needs it. Remove it.")
    new = {name: rename.get(name, name) for name in names if name not in dropped}
    for name, count in Counter(new.values()).items():
        if count > 1 or (not name and name in rename.values()):
            raise UsageError(f"rename gives {count} columns the name {name!r}. Choose another.")
    return new


def _read(store: TableStore, names: list[str]) -> dict[str, Any]:
    """These columns for every row of the store; of the images, only their paths."""
    image, size = store.image_key, 0
    chunks: dict[str, list[Any]] = {name: [] for name in names}
    types = tables.columns_of(store.tables[0].path)
    wanted = [f"{name}.path" if name == image else name for name in names]
    for file, positions in store.by_table():
        with tables.open_table(file.path) as table:
            first = 0
            for batch in table.batches([*wanted, str(store.label_key)]):
                low, high = np.searchsorted(positions, [first, first + len(batch)])
                own, first = _int64(positions[low:high] - first), first + len(batch)
                for name in names:
                    if name == image:
                        column = tables.image_paths(batch, name)
                    else:
                        column = _cast(batch.column(name), types.type_of(name), name)
                    chunks[name].append(column.take(own))  # a copy, which frees the images
                    size += chunks[name][-1].nbytes
                if size > _OTHER_BYTES_AT_MOST:
                    largest = max(names, key=lambda name: sum(c.nbytes for c in chunks[name]))
                    raise DataError(
                        f"the columns beside the images pass {human_bytes(_OTHER_BYTES_AT_MOST)} "
                        f"here, which is all that is kept. Give --drop-columns {largest}."
                    )
    values = {name: pa.concat_arrays(chunks.pop(name)) for name in names}
    if len(store.links):  # such a path tells of its author's disk
        paths = values[image].to_pylist()
        bare = [path and path.replace("\\", "/").rpartition("/")[2] for path in paths]
        values[image] = pa.array(bare, pa.string())
    return values


def _cast(column: Any, kind: Any, name: str) -> Any:
    """Cast a column to the first table's type, or the nearest that `take` can handle."""
    kind = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)
    try:
        return column if column.type == kind else column.cast(kind)
    except pa.ArrowException:
        raise DataError(
            f"its column {name} holds {column.type}, but the first file's {kind}. "
            f"Give --drop-columns {name}."
        ) from None


def _typed(cells: Sequence[str]) -> Any:
    """A column of text, as numbers if that loses nothing. An empty cell is null."""
    texts = set(cells) - {""}
    for convert, kind in ((int, pa.int64()), (float, pa.float64())):
        try:
            numbers = {text: convert(text) for text in texts}
            if texts and all(str(number) == text for text, number in numbers.items()):
                return pa.array(list(map(numbers.get, cells)), kind)
        except (OverflowError, ValueError):
            continue
    printable = {text: _printable(text) for text in texts}
    return pa.array(list(map(printable.get, cells)), pa.string())


def _printable(text: str) -> str:
    """A folder's name may be no UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _value_feature(kind: Any) -> dict[str, str] | None:
    """The `datasets` feature of an Arrow type; None where `datasets` can only infer it."""
    is_plain = pa.types.is_integer(kind) or str(kind) in ("bool", "string", *_DTYPES)
    return {"dtype": _DTYPES.get(str(kind), str(kind)), "_type": "Value"} if is_plain else None


def _label_feature(request: OutputRequest) -> dict[str, Any] | None:
    """A ClassLabel with every class of the dataset, so that all clients agree on them."""
    classes = dict(request.source.classes) if request.keeps_labels else {}
    classes |= {each.label: ClassName(each.source, each.name) for each in request.classes}
    names = {
        label: each.source if isinstance(each.source, str) else each.name or str(each.source)
        for label, each in classes.items()
    }
    if max(names) > len(names) + _UNUSED_LABELS_AT_MOST:
        return None
    listed = [_printable(names.get(label, str(label))) for label in range(max(names) + 1)]
    counts = Counter(listed)  # `datasets` refuses a name twice, and ImageNet has two cranes
    unique = [name if counts[name] == 1 else f"{name} ({n})" for n, name in enumerate(listed)]
    return {"names": unique, "_type": "ClassLabel"}


def _widest(column: Any) -> int:
    """The most bytes that a row takes of a column; for a nested one, twice the mean."""
    if column.type in (pa.string(), pa.binary()):
        return int(np.diff(np.frombuffer(column.buffers()[1], np.int32, len(column) + 1)).max())
    return -(-2 * int(column.nbytes) // len(column))


def _leaves(fields: Any) -> int:
    """How many columns Parquet makes of these."""
    types = [each.type for each in fields]
    return sum(_leaves(map(t.field, range(t.num_fields))) if t.num_fields else 1 for t in types)


class _Sink:
    """The file as pyarrow sees it. It gathers many small writes into one."""

    closed = False

    def __init__(self) -> None:
        self.pieces: list[Any] = []

    def write(self, data: Any) -> None:
        self.pieces.append(data)


class _TableWriter(ShardWriter):
    """Groups rows by their count and size alone, so the engine's batches change no byte."""

    def __init__(self, shard: ShardTarget, rows: Rows, file_format: str) -> None:
        self._rows, self._part, self._format = rows, shard.part, file_format
        self._file, self._sink = OutputFile(shard.folder, shard.name), _Sink()
        self._group: list[tuple[bytes, Any, int]] = []
        self._group_bytes = self._count = 0
        if file_format == "parquet":
            # Images stay as they are, which is also what lets them be read in place.
            self._writer = pq.ParquetWriter(
                self._sink,
                rows.schema,
                compression="none",
                use_dictionary=False,
                write_statistics=[] if rows.has_masks else [rows.label_key],
                write_page_index=True,
                write_page_checksum=True,
            )
        else:
            self._writer = pa.ipc.new_stream(self._sink, rows.schema)

    def write(self, batch: RecordBatch) -> None:
        if batch.labels is None:
            images, labels = ([each[key] for each in batch.values] for key in ("image", "mask"))
        else:
            images, labels = list(batch.values), batch.labels.tolist()
        for record in zip(images, labels, batch.rows.tolist(), strict=True):
            self._group.append(record)
            self._group_bytes += len(record[0])
            if len(self._group) == _GROUP_ROWS or self._group_bytes >= _GROUP_BYTES:
                self._write_group()
        self._count += len(batch)
        self._flush()

    def close(self) -> list[FileEntry]:
        if self._group:
            self._write_group()
        self._writer.close()
        self._flush()
        return [self._file.entry(self._format, self._part, self._count)]

    def _write_group(self) -> None:
        images, labels, rows = zip(*self._group, strict=True)
        self._writer.write_batch(self._rows.batch(images, labels, np.array(rows)))
        self._group, self._group_bytes = [], 0

    def _flush(self) -> None:
        self._file.write(self._sink.pieces)
        self._sink.pieces.clear()
