"""Read a Parquet or Arrow file with pyarrow. That is slow to import, so import this module late."""

import contextlib
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardsmith.core.arrays import Ints, windows
from shardsmith.core.errors import DataError, did_you_mean, inline
from shardsmith.formats.pairs.record import join_pair
from shardsmith.storage.files import open_file, read_head

_BATCH_BYTES = 4 * 2**20
_BATCH_ROWS = 8192
_PIECE_BYTES = 16 * 2**20
_PARQUET, _ARROW_FILE = b"PAR1", b"ARROW1"
_ARROW_MESSAGE = b"\xff" * 4
_ARROW_END = _ARROW_MESSAGE + bytes(4)
_IMAGE_NAMES = ("image", "img")
_LABEL_NAMES = ("label", "labels", "class", "target")
_FIX = "Copy or download it again."


class Piece(NamedTuple):
    """Some row groups that are unpacked together. Arrow has no groups, and is one piece."""

    first_row: int = 0
    groups: range | None = None


@dataclass(frozen=True)
class Columns:
    """A table's Arrow schema, and the Hugging Face feature of each column that has one."""

    schema: Any
    features: dict[str, Any]

    @classmethod
    def of(cls, schema: Any) -> "Columns":
        try:
            features = dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
        except (KeyError, TypeError, ValueError):  # another tool wrote it
            features = {}
        return cls(schema, features)

    @property
    def names(self) -> list[str]:
        return list(self.schema.names)

    def type_of(self, name: str) -> Any:
        """The type of a column's values, even if it is stored as a dictionary."""
        found = self.schema.field(name).type
        return found.value_type if pa.types.is_dictionary(found) else found

    def feature(self, name: str) -> str | None:
        """The `datasets` feature of a column, such as "Image" or "ClassLabel"."""
        found = self.features.get(name)
        return found.get("_type") if isinstance(found, dict) else None

    def class_names(self, name: str) -> list[str]:
        if pa.types.is_boolean(self.type_of(name)):
            return ["False", "True"]
        names = self.features[name].get("names") if self.feature(name) == "ClassLabel" else None
        return list(map(str, names)) if isinstance(names, list) else []

    def is_scalar(self, name: str) -> bool:
        return not (pa.types.is_nested(self.type_of(name)) or _is_binary(self.type_of(name)))

    def is_text(self, name: str) -> bool:
        return self.type_of(name) in (pa.string(), pa.large_string(), pa.string_view())

    def holds_files(self, name: str) -> bool:
        """Whether a column is bytes, or a struct of ``bytes`` and ``path``."""
        found = self.type_of(name)
        if pa.types.is_struct(found) and (place := found.get_field_index("bytes")) >= 0:
            return _is_binary(found[place].type) or pa.types.is_null(found[place].type)
        return _is_binary(found)

    def holds_labels(self, name: str) -> bool:
        found = self.type_of(name)
        return pa.types.is_integer(found) or pa.types.is_boolean(found) or self.is_text(name)

    @property
    def images(self) -> list[str]:
        """The columns that may hold the images."""
        files = [name for name in self.names if self.holds_files(name)]
        declared = [name for name in files if self.feature(name) == "Image"]
        return declared or [name for name in files if self.feature(name) in (None, "Value")]

    def image_column(self, key: str | None) -> str:
        if key is not None:
            return self._named("image", key, self.holds_files, "image files")
        return _only(self.images, _IMAGE_NAMES) or self._refuse("image", self.images)

    def label_column(self, key: str | None, is_needed: bool) -> str | None:
        if key is not None:
            return self._named("label", key, self.holds_labels, "whole numbers, booleans or text")
        usable = [name for name in self.names if self.holds_labels(name)]
        named = [name for name in usable if name.lower() in _LABEL_NAMES]
        declared = [name for name in usable if self.feature(name) == "ClassLabel"]
        # A plain "label" beside a ClassLabel of another name could be either.
        found = [name for name in declared if name in named] or [*named, *declared]
        if is_needed and len(found) != 1:
            self._refuse("label", found)
        return found[0] if len(found) == 1 else None

    def _named(self, role: str, key: str, fits: Any, expected: str) -> str:
        if key not in self.names:
            raise DataError(
                f"has no column {key}, only {self}.{did_you_mean(key, self.names)} "
                f"Set --{role}-key to one of them."
            )
        if not fits(key):
            raise DataError(
                f"its column {key} holds {self.type_of(key)}, not {expected}. "
                f"Set --{role}-key to another of {self}."
            )
        return key

    def _refuse(self, role: str, candidates: Sequence[str]) -> NoReturn:
        cause = f"its {role} could be {' or '.join(candidates)}"
        raise DataError(
            f"{cause if candidates else f'no column is clearly its {role}'}. "
            f"Choose one with --{role}-key: the columns are {self}."
        )

    def __str__(self) -> str:
        kinds = {name: self.feature(name) for name in self.names}
        return inline(
            [f"{n} ({self.type_of(n) if k in (None, 'Value') else k})" for n, k in kinds.items()],
            60,
        )


def _only(names: Sequence[str], usual: Sequence[str]) -> str | None:
    found = names if len(names) == 1 else [name for name in names if name.lower() in usual]
    return found[0] if len(found) == 1 else None


def _is_binary(kind: Any) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


class _Bounded:
    """A file that never allocates more than its size, whatever a damaged length asks for."""

    def __init__(self, file: io.BufferedReader, size: int) -> None:
        self._file, self._size = file, size

    def read(self, count: int) -> bytes:
        return self._file.read(min(count, self._size))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class TableFile:
    """An open Parquet or Arrow file. Make one with `open_table`."""

    def __init__(self, file: _Bounded, is_parquet: bool) -> None:
        self._file, self._start, self._parquet = file, file.tell(), None
        if is_parquet:
            # With a buffer, pyarrow holds a page at a time rather than a row group.
            self._parquet = pq.ParquetFile(
                file, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
            )
        schema = self._parquet.schema_arrow if self._parquet else pa.ipc.open_stream(file).schema
        if len(set(schema.names)) < len(schema.names):
            raise DataError(f"has two columns of one name: {inline(schema.names)}. Rename one.")
        self.columns = Columns.of(schema)

    def pieces(self) -> list[Piece]:
        if self._parquet is None or not self._parquet.num_row_groups:
            return [Piece()]
        rows, sizes = self._sizes(range(self._parquet.num_row_groups))
        firsts = (np.cumsum(rows) - rows).tolist()
        return [Piece(firsts[low], range(low, high)) for low, high in windows(sizes, _PIECE_BYTES)]

    def batches(self, names: Sequence[str], groups: range | None = None) -> Iterator[Any]:
        """These columns, a few megabytes at a time. Parquet may give only the ``NAME.FIELD``."""
        if self._parquet is None:
            self._file.seek(self._start)
            batches = pa.ipc.open_stream(self._file)
        else:
            groups = groups or range(self._parquet.num_row_groups)
            rows, sizes = self._sizes(groups)
            fitting = int((_BATCH_BYTES * rows // np.maximum(sizes, 1)).min(initial=_BATCH_ROWS))
            batches = self._parquet.iter_batches(max(fitting, 8), groups, names, use_threads=False)
        for batch in batches:
            batch.validate(full=True)  # or a damaged offset would be followed out of its buffer
            yield batch

    def _sizes(self, groups: range) -> tuple[Ints, Ints]:
        """Each row group's rows, and its bytes when unpacked."""
        assert self._parquet
        found = map(self._parquet.metadata.row_group, groups)
        pairs = np.array([(each.num_rows, each.total_byte_size) for each in found], np.int64)
        return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]


@contextlib.contextmanager
def open_table(path: Path) -> Iterator[TableFile]:
    """A fault in the file, also one that shows only later, becomes an error that names it."""
    head, is_parquet = read_head(path), path.suffix.lower() == ".parquet"
    kind = "Parquet" if is_parquet else "Arrow"
    ends = {_PARQUET: _PARQUET} if is_parquet else {_ARROW_MESSAGE: _ARROW_END}
    ends |= {} if is_parquet else {_ARROW_FILE: _ARROW_FILE}
    end = next((end for start, end in ends.items() if head.startswith(start)), None)
    if end is None:
        raise DataError(f"{path}: is no {kind} file: it begins with {head[:8]!r}. {_FIX}")
    with open_file(path) as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(max(size - len(end), len(end)))
        if file.read() != end:
            raise DataError(f"{path}: is cut short: it lacks the end of its {kind} data. {_FIX}")
        file.seek(8 if end == _ARROW_FILE else 0)  # that form wraps a stream
        try:
            yield TableFile(_Bounded(file, size), is_parquet)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None):  # of the file system, not of the content
                raise
            cause = " ".join(str(error).split())[:200]
            raise DataError(f"{path}: is damaged ({cause!r}). {_FIX}") from None


def columns_of(path: Path) -> Columns:
    with open_table(path) as table:
        return table.columns


def image_bytes(batch: Any, name: str) -> list[bytes | None]:
    """Each row's image file, or None where the table does not hold one."""
    images: list[bytes | None] = _field(batch.column(name), "bytes").to_pylist()
    return images


def payloads(batch: Any, image_key: str, mask_key: str | None) -> list[bytes | None]:
    """As `image_bytes`, but with each row's mask joined to its image, if there are masks."""
    images = image_bytes(batch, image_key)
    if mask_key is None:
        return images
    pairs = zip(images, image_bytes(batch, mask_key), strict=True)
    return [join_pair(image or b"", mask or b"") for image, mask in pairs]


def image_paths(batch: Any, name: str) -> Any:
    """The ``path`` of each row's image, as an array of text."""
    column = batch.column(name) if name in batch.schema.names else pa.nulls(len(batch))
    has_paths = pa.types.is_struct(column.type) and column.type.get_field_index("path") >= 0
    found = _field(column, "path") if has_paths else pa.nulls(len(column), pa.string())
    return found if found.type == pa.string() else found.cast(pa.string())


def _field(column: Any, name: str) -> Any:
    if not pa.types.is_struct(column.type):
        return column
    return column.flatten()[column.type.get_field_index(name)]  # null where the struct is


def unpack_images(
    name: str, mask_key: str | None, groups: range | None, path: Path, target: Path
) -> None:
    """Write the images of some row groups back to back."""

    def images() -> Iterator[bytes]:  # apart, so that a full disk is not blamed on the table
        with open_table(path) as table:
            for batch in table.batches([name, *filter(None, [mask_key])], groups):
                yield from filter(None, payloads(batch, name, mask_key))

    with target.open("wb") as file:
        file.writelines(images())


def values_of(path: Path, name: str) -> list[Any]:
    """One scalar column of a file, with None for a null."""
    with open_table(path) as table:
        return [each for batch in table.batches([name]) for each in batch.column(name).to_pylist()]
