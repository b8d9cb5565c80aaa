"""TFRecord shards of tf.train.Example, plain or compressed, perhaps each with DALI's index."""

import dataclasses
import functools
import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.arrays import boundaries
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, ClassName, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted
from shardsmith.formats.base import Format
from shardsmith.formats.index_file import IndexFile
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import IMAGE_CONTENTS, Batch, Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.series import require_no_gap, shards_by_split, split_of_file, warn_of_unused
from shardsmith.formats.tfrecord import codec
from shardsmith.formats.tfrecord.example import (
    IMAGE_KEY,
    LABEL_KEY,
    Feature,
    decode_example,
    encode_example,
    message_types,
    parse_features,
)
from shardsmith.formats.tfrecord.writer import TFRecordOutput
from shardsmith.images.sniff import image_type, is_image_name
from shardsmith.storage.containers import hash_containers
from shardsmith.storage.files import is_file
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.streams import first_bytes
from shardsmith.storage.text import read_text
from shardsmith.storage.walk import Contents

_BESIDE_SHARDS = re.compile(
    r"\.(idx|index|json|txt|md|csv|tsv|ya?ml|log|py|sh|dvc|md5|sha\d*|crc|sfv|tar|tar\.gz|tgz)"
    r"(sums?)?$",
    re.I,
)
_SHARD = re.compile(r"\d-of-\d+(\.(gz|zz|zlib))?$|\.(tfrecords?|tfrec|records?)([-_.]|$)", re.I)
_SYNSET = re.compile(r"n[0-9]{8}")
_PLANES = ("image", "mask", "portrait_mask")
_NUMBER_TYPES = {"int64_list": np.int64, "float_list": np.float32}
_AGAIN = "Copy the file again."


@dataclass(frozen=True)
class _Keys:
    """Where an Example may hold its image and its label: the first key that it has counts."""

    image: tuple[str, ...] = (IMAGE_KEY, "image")
    label: tuple[str, ...] = (LABEL_KEY, "label")

    @classmethod
    def of(cls, options: ScanOptions) -> "_Keys":
        image, label = options.params.image_key, options.params.label_key
        return cls((image,) if image else cls.image, (label,) if label else cls.label)


class TFRecordFormat(Format):
    name, noun, companion = "tfrecord", "TFRecord shards", "index"
    output = TFRecordOutput

    def is_shard(self, path: Path) -> bool:
        if _BESIDE_SHARDS.search(path.name) or is_image_name(path.name):
            return False
        if _SHARD.search(path.name) or (split_of_file(path.name) and not path.suffix):
            return True
        return has_records(path)

    def companion_names(self, name: str) -> list[str]:
        stem, dot, _ = name.rpartition(".")
        return [f"{name}.idx", f"idx_files/{name}.idx", *[f"{stem}.idx"] * bool(dot)]

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        return bool(shards_by_split(folder, found, self.is_shard))

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        source = super().open(path, params, pool)
        if params.source_rules == "v1":
            return source
        assert isinstance(source.store, PackedFiles)
        first, keys = source.store.files[0], _Keys.of(ScanOptions(params=params))
        root = first.path.parents[first.name.count("/")]
        # On Kaggle, the number at the end of train07-9.tfrec counts its records.
        require_no_gap(root, [file.name for file in source.store.files], at_least=2)
        return _with_listed_names(source, root, keys, pool)

    def inputs(self, shard: Shard) -> Sequence[str]:
        """DALI's index is only ever checked."""
        return [shard.name]

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        """Checks both CRCs of every record, and that it has the features that its content needs."""
        try:
            compression = codec.compression_of(file.head())
        except DataError as error:
            yield Fault.of(error, file.path, "record")
            return
        keys, content = _Keys.of(options), options.content
        rows, sizes, offset = array("q"), array("q"), 0
        classes: dict[int, ClassName] = {}
        try:
            for data, is_sound in codec.read_records(file.open(compression).read):
                size = len(data) + codec.OVERHEAD_BYTES
                try:
                    if not is_sound:
                        raise DataError(f"{codec.BAD_DATA_CRC} {_AGAIN}")
                    content = content or _content_of(data, keys)
                    rows.extend((len(sizes), offset, size, _label(data, content, keys, classes)))
                except DataError as error:
                    yield Fault(str(error), f"record {len(sizes)} at offset {offset}")
                sizes.append(size)
                offset += size
        except DataError as error:
            message = f"{error} Nothing after it can be read. {_AGAIN}"
            yield Fault(message, f"record {len(sizes)} at offset {offset}")
        else:
            if options.validates and file.shard.companion:
                yield from _index_faults(file, sizes)
        encoding = {"compression": compression, "content": content}
        yield Batch.of_rows(rows, content == "classification", classes=classes, encoding=encoding)

    def extractor(self, options: ScanOptions, whole: bool) -> Callable[[bytes], Any] | None:
        if whole or options.content not in IMAGE_CONTENTS:
            return codec.unframe
        return functools.partial(_framed_image, _Keys.of(options))

    def stored(self, value: Any, label: int | None) -> bytes:
        features = dict(value) if isinstance(value, Mapping) else {IMAGE_KEY: value}
        return encode_example(features if label is None else {**features, LABEL_KEY: label})

    def image_of(self, record: Any, options: ScanOptions) -> bytes:
        if options.content not in (*IMAGE_CONTENTS, "segmentation"):
            return bytes(record)
        return bytes(_only(parse_features(record), _Keys.of(options).image, "bytes_list")[0])

    def fields_of(self, record: bytes) -> dict[str, Any]:
        return {
            name: np.array(values, _NUMBER_TYPES[kind]) if kind in _NUMBER_TYPES else list(values)
            for name, (kind, values) in decode_example(record).items()
        }


def open_tfrecords(
    path: Path, pool: Pool, keep_features: bool = False, splits: Collection[str] = SPLITS
) -> Source:
    """Payloads are encoded images or, with ``keep_features``, mappings of features."""
    message_types()  # once, and not in each worker of the scan and again of the build
    tfrecord = TFRecordFormat()
    root, shards = tfrecord.source_shards(path, ReadParams())
    wanted = [shard for shard in shards if shard.split in splits]
    for split, count in Counter(each.split for each in shards if each.split not in splits).items():
        warn_of_unused(path, split, counted(count, "shard"), splits)
    options = ScanOptions(encoding={"content": "classification"})
    source: Source = dataclasses.replace(
        tfrecord.open_shards(root, wanted, options, pool), path=path
    )
    source = _with_listed_names(source, root, _Keys(), pool)
    if not keep_features:
        return source
    assert isinstance(source.store, PackedFiles)
    return dataclasses.replace(source, store=dataclasses.replace(source.store, extract=_features))


def _with_listed_names(source: Source, root: Path, keys: _Keys, pool: Pool) -> Source:
    """With the class names that TFDS keeps beside its shards: a line for each label, from 0."""
    names = [f"{key.replace('/', '-')}.labels.txt" for key in keys.label]
    if not (found := [name for name in names if is_file(root / name)][:1]):
        return source
    assert isinstance(source.store, PackedFiles)
    (file,) = hash_containers(root, found, pool)
    words = [line.strip() for line in read_text(file.path).strip().splitlines()]
    if (highest := int(source.labels.max(initial=0))) >= len(words):
        raise DataError(
            f"{file.path}: names {len(words):,} classes, but a record has the label {highest}. "
            "Use the file that came with these shards."
        )
    classes = {
        label: ClassName(label, word or None, word if _SYNSET.fullmatch(word) else None)
        for label, word in enumerate(words)
    }
    store = dataclasses.replace(source.store, files=(*source.store.files, file))
    return dataclasses.replace(source, classes=classes, store=store)


def has_records(path: Path) -> bool:
    """Whether a file begins with a TFRecord, compressed or not."""
    try:
        head = first_bytes(path, codec.HEAD_BYTES)
        if (compression := codec.compression_of(head)) != "none":
            head = first_bytes(path, codec.HEAD_BYTES, compression)
    except (DataError, OSError):
        return False
    return codec.begins_plainly(head)


def _content_of(data: bytes, keys: _Keys) -> str:
    """What the records of a shard hold, judged by one of them."""
    try:
        features = decode_example(data)
    except DataError:
        return "bytes"
    if all(key in features for key in _PLANES):
        return "segmentation"
    image = next((features[key].values for key in keys.image if key in features), [])
    is_image = len(image) == 1 and isinstance(image[0], bytes) and image_type(image[0])
    if not (is_image or IMAGE_KEY in features):
        return "features"
    return "classification" if _has_label(parse_features(data), keys) else "images"


def _has_label(features: Mapping[str, Any], keys: _Keys) -> bool:
    key = next((key for key in keys.label if key in features), None)
    return key is not None and len(features[key].int64_list.value) == 1


def _label(data: bytes, content: str, keys: _Keys, classes: dict[int, ClassName]) -> int:
    """A record's label, or -1. The first record of each label adds its name to ``classes``."""
    if content == "bytes":
        return -1
    features = parse_features(data)
    if content != "features":
        _only(features, keys.image, "bytes_list")
    if content == "images" and _has_label(features, keys):
        raise DataError("has a label, but the shard's first record has none. Mend that record.")
    if content != "classification":
        return -1
    label: int = _only(features, keys.label, "int64_list")[0]
    if label not in classes:
        text, synset = _text(features, "image/class/text"), _text(features, "image/class/synset")
        classes[label] = ClassName(label, text or synset, synset)
    return label


def _text(features: Mapping[str, Any], key: str) -> str | None:
    values = features[key].bytes_list.value if key in features else ()
    return str(values[0], errors="replace") or None if values else None


def _only(features: Mapping[str, Any], keys: tuple[str, ...], kind: str) -> Sequence[Any]:
    """The values, which must be one, of the first of ``keys`` that is there. Copies nothing."""
    for key in keys:
        if key in features:
            values: Sequence[Any] = getattr(features[key], kind).value
            if len(values) == 1:
                return values
            found = features[key].WhichOneof("kind")
            count = len(getattr(features[key], found or kind).value)
            raise DataError(
                f"has {count} values in the {found or 'feature'} {key}, "
                f"but needs one, of the kind {kind}."
            )
    present = inline(sorted(features)) or "none"
    raise DataError(f"has no feature {' or '.join(keys)}. Its features are {present}.")


def _framed_image(keys: _Keys, record: bytes) -> bytes:
    image: bytes = _only(parse_features(codec.unframe(record)), keys.image, "bytes_list")[0]
    return image


def _features(record: bytes) -> dict[str, Feature]:
    """All features of a framed record but its label, with the image under ImageNet's key."""
    features = decode_example(codec.unframe(record))
    del features[next(key for key in _Keys.label if key in features)]
    features[IMAGE_KEY] = features.pop(next(key for key in _Keys.image if key in features))
    return features


def _index_faults(file: ShardFile, sizes: "array[int]") -> Iterator[Fault]:
    """Where DALI's index disagrees with the records, which have these framed sizes."""
    name, shard = str(file.shard.companion), file.shard.name
    index = IndexFile(file.root / name, "an offset and a size", "Write the index again.")
    try:
        listed = np.column_stack(index.columns())
    except (DataError, OSError) as error:
        yield Fault.of(error, index.path, "error", "index", name)
        return
    actual = np.column_stack([boundaries(np.array(sizes))[:-1], sizes])
    if len(listed) != len(actual):
        counts = f"lists {len(listed):,} records, but {shard} holds {len(actual):,}"
        yield Fault(
            f"{counts}. One of the two is cut short or stale.", None, "error", "index", name
        )
    both = min(len(listed), len(actual))
    for n in np.flatnonzero((listed[:both] != actual[:both]).any(axis=1)).tolist():
        stated, found = (f"offset {each[n, 0]} and size {each[n, 1]}" for each in (listed, actual))
        message = f"has {stated}, but {shard} has {found}. {index.fix}"
        yield Fault(message, f"entry {n + 1}", "error", "index", name)
