"""CIFAR as a source of raw pixels: the training batches, then the test batch."""

import contextlib
import dataclasses
import functools
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.errors import DataError, located
from shardsmith.core.filetypes import wrong_file_type
from shardsmith.core.hashing import CHUNK_BYTES, digest
from shardsmith.core.index import ClassName, RawPixels, Source, consecutive
from shardsmith.core.parallel import Pool
from shardsmith.formats.base import Format
from shardsmith.formats.cifar.batches import (
    FORMS,
    IMAGE_BYTES,
    Form,
    find_cifar,
    form_of,
    has_batches,
    require_within_limit,
)
from shardsmith.formats.params import ReadParams
from shardsmith.formats.tfrecord.format import has_records
from shardsmith.storage.cache import Entry
from shardsmith.storage.containers import Container, hash_containers, index_containers
from shardsmith.storage.files import is_folder, read_bytes, read_head, size_of
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.streams import Stream, open_stream
from shardsmith.storage.walk import Contents, contents

# An archive or its folder, but not a tree of images such as cifar-10-png.
_CIFAR_NAME = re.compile(r"cifar-10.*(\.tar|\.gz|\.tgz|-batches-py|-bin|-python|-binary)", re.I)
_PIXELS = RawPixels(3, 32, 32)

_FORM_OF_BATCH = {name: form for form in FORMS for name in form.batches}
_FORM_OF_META = {form.meta: form for form in FORMS}


@dataclasses.dataclass(frozen=True)
class _Batch:
    """One batch. ``offsets`` are those of its images in ``files[file]``, once that is unpacked."""

    file: int
    offsets: Ints
    labels: Ints


class CifarFormat(Format):
    name, noun, has_shards = "cifar", "CIFAR batches", False

    def detect_file(self, path: Path) -> bool:
        name = path.name.lower()
        return name.startswith("cifar") and name.endswith((".tar", ".tar.gz", ".tgz"))

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        is_named = any(map(_CIFAR_NAME.fullmatch, (*found.files, *found.folders)))
        return (has_batches(found) or is_named) and not any(
            has_records(folder / name) for name in found.files
        )

    def is_evident(self, folder: Path, found: Contents) -> bool:
        """The search finds an unpacked set in its own folder."""
        return not any(map(_CIFAR_NAME.fullmatch, found.folders))

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return open_cifar(path, pool)


def open_cifar(path: Path, pool: Pool) -> Source:
    place = find_cifar(path)
    files, batches, names = (_open_folder if is_folder(place) else _open_archive)(place, pool)
    counts = [len(batch.labels) for batch in batches]
    file = np.repeat([batch.file for batch in batches], counts)
    position = np.arange(len(file)) - np.searchsorted(file, file)
    offsets = np.concatenate([batch.offsets for batch in batches])
    store = PackedFiles(files, file, offsets, np.full(len(file), IMAGE_BYTES), position)
    return Source(
        path=path,
        kind="pixels",
        store=store,
        labels=np.concatenate([batch.labels for batch in batches]),
        splits=consecutive({"train": sum(counts[:-1]), "test": counts[-1]}),
        classes={label: ClassName(label, name) for label, name in enumerate(names)},
        pixels=_PIXELS,
    )


def _open_folder(folder: Path, pool: Pool) -> tuple[tuple[Container, ...], list[_Batch], list[str]]:
    present = contents(folder).files
    form = form_of(folder, present)
    indexed = index_containers(
        folder, form.batches, functools.partial(_scan, form), repr(form), pool
    )
    # A pickle cannot be read in part, so its images are laid out in scratch.
    unpack = None if form.is_binary else functools.partial(_unpack, form)
    label_bytes = (1 if form.classes == 10 else 2) if form.is_binary else 0
    batches = [
        _Batch(n, label_bytes + (label_bytes + IMAGE_BYTES) * np.arange(len(labels)), labels)
        for n, labels in enumerate(entry.arrays["label"] for _, entry in indexed)
    ]
    meta = hash_containers(folder, [form.meta] * (form.meta in present), pool)
    names = form.class_names(_content(meta[0].path)) if meta and meta[0].size else []
    return (*(dataclasses.replace(f, unpack=unpack) for f, _ in indexed), *meta), batches, names


def _scan(form: Form, path: Path) -> Entry:
    content = _content(path)
    with located(path):
        return Entry({"label": form.parse(content)[1]}, {"xxh3_128": digest(content)})


def _unpack(form: Form, path: Path, target: Path) -> None:
    content = _content(path)
    with located(path):
        target.write_bytes(np.ascontiguousarray(form.parse(content)[0]).data)


def _content(path: Path) -> bytes:
    read_head(path)
    require_within_limit(path, size_of(path))
    return read_bytes(path)


def _open_archive(path: Path, pool: Pool) -> tuple[tuple[Container, ...], list[_Batch], list[str]]:
    ((file, entry),) = index_containers(path.parent, [path.name], scan_archive, "cifar", pool)
    form = form_of(path, entry.arrays)
    offsets, start = {}, 0
    for name, labels in entry.arrays.items():  # in the archive's order, as they are unpacked
        offsets[name] = start + IMAGE_BYTES * np.arange(len(labels))
        start += IMAGE_BYTES * len(labels)
    batches = [_Batch(0, offsets[name], entry.arrays[name]) for name in form.batches]
    names = entry.facts["names"].get(form.meta, [])
    return (dataclasses.replace(file, unpack=unpack_archive),), batches, names


def scan_archive(path: Path) -> Entry:
    """Each batch's labels, in the archive's order. The fact "names" has those of each meta file."""
    labels, names = {}, {}
    with _opened(path) as stream:
        for name, content in _known_files(stream):
            if name in _FORM_OF_META:
                names[name] = _FORM_OF_META[name].class_names(content)
            else:
                labels[name] = _batch(name, content)[1]
        return Entry(labels, {"names": names, "xxh3_128": stream.xxh3_128()})


def unpack_archive(path: Path, target: Path) -> None:
    """Write the images of every batch, in the archive's order."""
    with _opened(path) as stream, target.open("wb") as file:
        for name, content in _known_files(stream):
            if name in _FORM_OF_BATCH:
                file.write(np.ascontiguousarray(_batch(name, content)[0]).data)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Stream]:
    is_gzip = read_head(path).startswith(b"\x1f\x8b")
    with located(path), open_stream(path, "gzip" if is_gzip else "none") as stream:
        yield stream


def _known_files(stream: Stream) -> Iterator[tuple[str, bytes]]:
    """The name and content of each batch and meta file, in whatever folder it lies."""
    wanted = {*_FORM_OF_BATCH, *_FORM_OF_META}
    try:
        with tarfile.open(fileobj=stream.reader, mode="r|", bufsize=CHUNK_BYTES) as archive:
            for member in archive:
                # Of every member: tarfile passes over one by its claimed size, even past the end.
                require_within_limit(member.name, max(member.size, archive.offset - member.offset))
                name = PurePosixPath(member.name).name
                if member.isfile() and name in wanted and (file := archive.extractfile(member)):
                    wanted.remove(name)
                    yield name, file.read()
    except (tarfile.TarError, IndexError, OverflowError, RecursionError, ValueError):
        raise DataError(
            "is not a whole tar archive. Copy it again, or name the folder of batches."
        ) from None
    while stream.reader.read(CHUNK_BYTES):  # to the gzip checksum at the end
        pass


def _batch(name: str, content: bytes) -> tuple[Pixels, Ints]:
    with located(name):
        if reason := wrong_file_type(content):
            raise DataError(reason)
        return _FORM_OF_BATCH[name].parse(content)
