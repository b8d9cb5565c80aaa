"""WebDataset shards: tar files in which KEY.jpg, with KEY.cls or KEY.mask.png, is one sample.

In shards written here, KEY is the source's row, and times, owners and modes are fixed.
"""

import collections
import dataclasses
import io
import itertools
import json
import re
import tarfile
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, inline
from shardsmith.core.filetypes import is_ignored
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.core.plan import Part
from shardsmith.formats.base import Format, ShardSource
from shardsmith.formats.pairs.record import join_pair
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import LABEL_WORDS, Batch, Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.series import require_no_gap, split_of_file
from shardsmith.formats.writer import (
    Output,
    OutputFile,
    OutputRequest,
    Piece,
    RecordBatch,
    ShardTarget,
    ShardWriter,
)
from shardsmith.images.sniff import image_type, is_image_name
from shardsmith.sidecars.manifest import FileEntry
from shardsmith.storage.files import is_file, read_bytes, read_head
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.streams import Compression, open_stream
from shardsmith.storage.walk import any_below, contents

BLOCK_BYTES = 512
TAR_END = bytes(2 * BLOCK_BYTES)

_MODE_AND_OWNERS = b"0000644\0" + b"0000000\0" * 2
_TIME = b"00000000000\0"
_REST = (b"0" + bytes(100) + b"ustar\x0000").ljust(BLOCK_BYTES - 156, b"\0")
_FIXED_SUM = sum(_MODE_AND_OWNERS + _TIME + b" " * 8 + _REST)

MASK_FIELD = "mask.png"

_LABEL_BYTES = 32
_PEEKED_MEMBERS = 8
_GZIP = b"\x1f\x8b"
_INFO = "_info.json"
_NO_WORD = re.compile(r"-1|[0-9]*")
_METADATA = re.compile(r"__[^/]*__($|/)")  # which the webdataset library skips
_SCATTERED = (
    "has members that are not next to one another, as WebDataset needs them. "
    "Make the archive again with `tar --sort=name`."
)
_NOTES = ("readme", "license", "checksums", "md5sums", "sha256sums")


def tar_member(name: str, content: bytes | memoryview) -> list[bytes | memoryview]:
    """The header, content and padding of a regular file. ``name`` is under 100 bytes."""
    encoded, size = name.encode(), b"%011o\0" % len(content)
    assert len(encoded) < 100
    checksum = b"%06o\0 " % (_FIXED_SUM + sum(encoded) + sum(size))
    header = encoded.ljust(100, b"\0") + _MODE_AND_OWNERS + size + _TIME + checksum + _REST
    return [header, content, bytes(-len(content) % BLOCK_BYTES)]


@dataclass(frozen=True, kw_only=True)
class WebDatasetOutput(Output):
    """Takes encoded images of a known type, or mappings of such an "image" and a "mask"."""

    format: ClassVar[str] = "webdataset"
    is_streamed: ClassVar[bool] = True
    takes: ClassVar[frozenset[str]] = Output.takes | {"max_per_file", "max_bytes"}
    # Two headers, and the label's block.
    record_overhead: ClassVar[int] = 3 * BLOCK_BYTES
    shard_overhead: ClassVar[int] = len(TAR_END)

    content: str = "classification"

    @classmethod
    def for_split(cls, request: OutputRequest) -> Output:
        given = request.settings
        return cls(
            max_records=given.max_per_file, max_bytes=given.max_bytes, content=request.content
        )

    def encoding(self) -> dict[str, Any]:
        return {} if self.content == "classification" else {"content": self.content}

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{part.stem}-{number:06d}.tar"

    def open(self, shard: ShardTarget) -> ShardWriter:
        return _TarWriter(shard)

    def record_sizes(self, lengths: Ints, labels: Ints | None) -> Ints:
        return super().record_sizes(lengths + -lengths % BLOCK_BYTES, labels)


class _TarWriter(ShardWriter):
    def __init__(self, shard: ShardTarget) -> None:
        self._part, self._count = shard.part, 0
        self._file = OutputFile(shard.folder, shard.name)

    def write(self, batch: RecordBatch) -> None:
        labels = [None] * len(batch) if batch.labels is None else batch.labels.tolist()
        pieces: list[Piece] = []
        for value, key, label in zip(batch.values, batch.keys.tolist(), labels, strict=True):
            if label is None:
                image, field, target = value["image"], MASK_FIELD, value["mask"]
            else:
                image, field, target = value, "cls", b"%d" % label
            pieces += tar_member(f"{key:08d}.{image_type(image)}", image)
            pieces += tar_member(f"{key:08d}.{field}", target)
        self._file.write([b"".join(pieces)])
        self._count += len(batch)

    def close(self) -> list[FileEntry]:
        self._file.write([TAR_END])
        return [self._file.entry(WebDatasetOutput.format, self._part, self._count)]


@dataclass(frozen=True)
class _Member:
    key: str
    field: str
    offset: int
    size: int
    text: bytes | None  # only if it may hold a label


class WebDatasetFormat(Format):
    """Tar shards. ``image_key`` and ``label_key`` are extensions: by default any image's and cls.

    ``json.FIELD`` takes the label from a field of the member KEY.json.
    """

    name, noun = "webdataset", "WebDataset shards"
    output = WebDatasetOutput

    def is_shard(self, path: Path) -> bool:
        return path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))

    def detect_last(self, folder: Path) -> bool:
        """Beside folders without images, tars are not the archives of those."""
        has_shards = any(self.is_shard(folder / name) for name in contents(folder).files)
        return has_shards and not any_below(folder, is_image_name)

    def keys(self, dataset: ShardSource) -> list[int]:
        store = dataset.store
        assert isinstance(store, PackedFiles)
        places = zip(store.file.tolist(), (store.offset - tarfile.BLOCKSIZE).tolist(), strict=True)
        names = (read_bytes(store.files[file].path, header, 100) for file, header in places)
        return [int(name.partition(b".")[0]) for name in names]

    def require_all(self, root: Path, shards: list[Shard], params: ReadParams) -> list[Shard]:
        if params.source_rules == "v1":
            return super().require_all(root, shards, params)
        require_no_gap(root, [shard.name for shard in shards])
        counts = _listed_counts(root / _INFO) if is_file(root / _INFO) else {}
        present = {shard.name.rpartition("/")[2] for shard in shards}
        splits = {split_of_file(name) for name in present}
        # People do fetch one split of several.
        if absent := [n for n in counts if n not in present and split_of_file(n) in splits]:
            raise DataError(
                f"{root}: lacks {inline(absent, 5)}, which {_INFO} lists. Copy them again."
            )
        return [
            dataclasses.replace(shard, records=counts.get(shard.name.rpartition("/")[2]))
            for shard in super().require_all(root, shards, params)
        ]

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        try:
            compression: Compression = "gzip" if file.head().startswith(_GZIP) else "none"
        except DataError as error:
            yield Fault.of(error, file.path, "record")
            return
        stream, samples = _Forward(file.open(compression)), _Samples(options)
        members = _members(stream, options.params.source_rules != "v1")
        try:
            for key, group in itertools.groupby(members, lambda member: member.key):
                samples.add(key, list(group))
        except DataError as error:
            samples.faults.append(Fault(f"{error} Copy the file again.", f"offset {stream.tell()}"))
        else:
            samples.require_labels()
        yield from samples.results(compression)

    def extractor(self, options: ScanOptions, whole: bool) -> Callable[[bytes], Any] | None:
        return _pair_in if options.content == "segmentation" else None


class _Samples:
    """The samples of one shard, as they come."""

    def __init__(self, options: ScanOptions) -> None:
        self.faults: list[Fault] = []
        self._image_key, self._content = options.params.image_key, options.content
        self._label_key = options.params.label_key or "cls"
        self._rows, self._count = array("q"), 0
        self._labels: list[int | str | None] = []
        self._unlabelled: list[Fault] = []  # which are faults only where labels are due
        self._lacking: collections.Counter[str] = collections.Counter()  # keys, if a member lacks
        self._first: dict[str, _Member] = {}
        self._has_labels = False

    def add(self, key: str, members: list[_Member]) -> None:
        fields, position = {member.field: member for member in members}, self._count
        self._count, self._first = position + 1, self._first or fields
        member = "json" if self._label_key.startswith("json.") else self._label_key
        self._has_labels |= member in fields
        if not (position or self._content or self._image_key) and list(fields)[1:] == [MASK_FIELD]:
            self._content = "segmentation"
        try:
            if member not in fields and (dotted := _dotted(fields, member)):
                self._has_labels = True
                raise DataError(
                    f"has a dot in its key: WebDataset ends a key at the first dot, and so takes "
                    f"{dotted} for the extension. Rename the members."
                )
            if len(fields) < len(members):
                raise DataError("has two members of one name. Give each sample its own key.")
            if member not in fields or len(fields) == 1:
                self._lacking[f"sample {key}"] += 1
            is_pair = self._content == "segmentation"
            image = _span_of_pair(members) if is_pair else _image(fields, self._image_key)
            label = _label(fields[member], self._label_key) if member in fields else None
        except DataError as error:
            self.faults.append(Fault(str(error), f"sample {key}"))
            return
        self._rows.extend((position, image.offset, image.size, 0))
        self._labels.append(label)
        if label is None:
            message = f"has no member .{member}, only {inline(list(fields))}. Set label_key."
            self._unlabelled.append(Fault(message, f"sample {key}"))

    def require_labels(self) -> None:
        """Refuse a whole shard that has none, if they are due."""
        if self._content != "classification" or self._has_labels or not self._count:
            return
        if "json" in self._first:
            names = inline(list(_fields_in(self._first["json"]))) or "none"
            raise DataError(
                f"has no member that ends in .{self._label_key}. If the label is in .json, set "
                f"label_key to json.FIELD. The fields are {names}."
            )
        raise DataError(
            f"is an archive, but no WebDataset shard: no member ends in .{self._label_key}. "
            "Unpack it first, or set label_key."
        )

    def results(self, compression: Compression) -> Iterator[Batch | Fault]:
        is_labelled = self._has_labels or self._content == "classification"
        for fault in self.faults + self._unlabelled * is_labelled:
            is_scattered = self._lacking[str(fault.position)] > 1
            yield dataclasses.replace(fault, message=_SCATTERED) if is_scattered else fault
        content = "classification" if is_labelled else self._content or "images"
        rows = np.array(self._rows).reshape(-1, 4)
        labels = [label for label in self._labels if label is not None]
        if is_labelled:
            rows = rows[np.array([label is not None for label in self._labels], bool)]
        batch = Batch.of_rows(
            rows, False, encoding={"compression": compression, "content": content}
        )
        if any(isinstance(label, str) for label in labels):
            yield dataclasses.replace(batch, columns={LABEL_WORDS: np.array(labels, str)})
        else:
            yield dataclasses.replace(
                batch, label=np.array(labels, np.int64) if is_labelled else None
            )


def is_mere_archive(path: Path) -> bool:
    """Whether this tar is sound at its start, and its first members make no sample together."""
    try:
        with open_stream(path, "gzip" if read_head(path)[:2] == _GZIP else "none") as stream:
            members = itertools.islice(_members(_Forward(stream.reader), True), _PEEKED_MEMBERS)
            keys = [member.key for member in members]
    except (DataError, OSError):
        return False
    return len(set(keys)) == len(keys)


def _listed_counts(path: Path) -> dict[str, int]:
    """The samples in each shard, as timm's _info.json lists them."""
    try:
        return {
            str(name).rpartition("/")[2]: int(count)
            for split in json.loads(read_bytes(path))["splits"].values()
            for name, count in zip(split["filenames"], split["shard_lengths"], strict=True)
        }
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        raise DataError(
            f"{path}: needs filenames and shard_lengths for each of its splits. Mend or remove it."
        ) from None


def _dotted(fields: dict[str, _Member], extension: str) -> str | None:
    return next((name for name in fields if name.endswith(f".{extension}")), None)


def _image(fields: dict[str, _Member], key: str | None) -> _Member:
    names = [name for name in fields if (name == key if key else is_image_name(f".{name}"))]
    if len(names) != 1:
        raise DataError(f"needs one image, but has {inline(list(fields))}. Set image_key.")
    if (image := fields[names[0]]).size > MAX_RECORD_BYTES:
        raise DataError(f"has an image over the limit of {MAX_RECORD_BYTES >> 20} MiB.")
    return image


def _span_of_pair(members: list[_Member]) -> _Member:
    """The bytes from an image's header to the end of its mask, as one member."""
    if [each.field for each in members[1:]] != [MASK_FIELD]:
        names = inline([each.field for each in members])
        raise DataError(f"needs an image and then {MASK_FIELD}, but has {names}. Rebuild it.")
    image, mask = members
    start = image.offset - tarfile.BLOCKSIZE
    if (size := mask.offset + mask.size - start) > MAX_RECORD_BYTES:
        raise DataError(f"is over the limit of {MAX_RECORD_BYTES >> 20} MiB.")
    return dataclasses.replace(image, offset=start, size=size)


def _pair_in(span: bytes) -> bytes:
    try:
        with tarfile.TarFile(fileobj=io.BytesIO(bytes(span) + bytes(3 * tarfile.BLOCKSIZE))) as tar:
            image, mask = (span[each.offset_data :][: each.size] for each in tar)
    except (tarfile.TarError, ValueError):
        raise DataError("is damaged: it is not an image with its mask. Copy it again.") from None
    return join_pair(bytes(image), bytes(mask))


def _label(member: _Member, key: str) -> int | str:
    if member.field == "json" and key != "json":
        fields, name = _fields_in(member), key.removeprefix("json.")
        if name not in fields:
            present = inline(list(fields)) or "none"
            raise DataError(f"has no field {name} in .json. Its fields are {present}.")
        value = fields[name]
        if isinstance(value, str) and not _NO_WORD.fullmatch(value.strip()):
            return value.strip()
        if type(value) is float and value.is_integer():
            value = int(value)
        text = str(value).strip().encode()
    else:
        text = (member.text or b"").strip()
    if text != b"-1" and (not text.isdigit() or len(text) > 18):  # -1 is a test set's hidden label
        shown = text[:40].decode(errors="replace")
        raise DataError(f"has {shown!r} in .{key}, but needs a whole number from 0.")
    return int(text)


def _fields_in(member: _Member) -> dict[str, Any]:
    try:
        fields = json.loads(member.text or b"")
    except (RecursionError, ValueError):
        raise DataError(
            f"has a .json that is no JSON, or is over {CHUNK_BYTES >> 20} MiB."
        ) from None
    return fields if isinstance(fields, dict) else {}


def _members(content: "_Forward", skips_metadata: bool) -> Iterator[_Member]:
    file: Any = content
    try:
        with tarfile.TarFile(fileobj=file) as archive:
            while member := archive.next():
                vars(archive)["members"].clear()  # or it would keep every header
                folder, slash, name = member.name.rpartition("/")
                stem, _, field = name.partition(".")
                if skips_metadata and _METADATA.match(member.name):
                    continue
                if member.isfile() and not member.issparse() and field and not _is_aside(name):
                    limit = CHUNK_BYTES if field.lower() == "json" else _LABEL_BYTES
                    text = content.read(member.size) if 0 <= member.size <= limit else None
                    place = (member.offset_data, member.size)
                    yield _Member(folder + slash + stem, field.lower(), *place, text)
    except (tarfile.TarError, OverflowError, RecursionError, ValueError):
        raise DataError("is cut short or damaged: no tar member is here.") from None
    content.require_end()


def _is_aside(name: str) -> bool:
    return is_ignored(name) or name.partition(".")[0].lower() in _NOTES


class _Forward:
    """Lets tarfile skip through a stream that cannot seek, and sees what it stopped at."""

    def __init__(self, reader: io.BufferedReader) -> None:
        self._reader, self._position, self._last = reader, 0, b""

    def tell(self) -> int:
        return self._position

    def read(self, count: int) -> bytes:
        if not 0 <= count <= CHUNK_BYTES:
            raise ValueError("an extended header of impossible length")
        self._last = self._reader.read(count)
        self._position += len(self._last)
        return self._last

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("a member of impossible length")
        while self._position < position and self.read(min(position - self._position, CHUNK_BYTES)):
            pass

    def require_end(self) -> None:
        """tarfile takes a bad header, or none, for the end of the archive."""
        is_end = self._last == bytes(tarfile.BLOCKSIZE)
        while is_end and (rest := self.read(CHUNK_BYTES)):
            is_end = not rest.strip(b"\0")
        if not is_end:
            raise DataError("is cut short or damaged: no tar member is here.")
