"""CIFAR's batches, read from the tar archive that they are published in."""

import contextlib
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.errors import DataError, located
from shardsmith.core.filetypes import wrong_file_type
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.formats.cifar.batches import FORMS, require_within_limit
from shardsmith.storage.cache import Entry
from shardsmith.storage.files import read_head
from shardsmith.storage.streams import Stream, open_stream

_FORM_OF_BATCH = {name: form for form in FORMS for name in form.batches}
_FORM_OF_META = {form.meta: form for form in FORMS}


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
