"""Parse and find CIFAR's batches, in four forms. An image is three planes of 32 x 32 bytes."""

import contextlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.errors import DataError, inline
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.formats.cifar import safe_pickle
from shardsmith.storage.files import is_folder
from shardsmith.storage.walk import Contents, contents, descend, nothing_found, require_exists

IMAGE_BYTES = 3072

_ARCHIVE_ENDINGS = (".tar.gz", ".tgz", ".tar")
_BATCHES = tuple(f"data_batch_{number}" for number in range(1, 6))


def binary_batch(content: bytes | memoryview, classes: int) -> tuple[Pixels, Ints]:
    """Images, N x 3072, and their labels. CIFAR-100 has a coarse label first, which is passed."""
    label_bytes = 1 if classes == 10 else 2
    width = label_bytes + IMAGE_BYTES
    if len(content) % width:
        raise DataError(
            f"has {len(content):,} bytes, which is no multiple of a record's {width:,}. "
            "It is cut short: copy it again."
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, width)
    return records[:, label_bytes:], _checked(records[:, label_bytes - 1], classes)


def python_batch(batch: Any, classes: int) -> tuple[Pixels, Ints]:
    """The images and labels in the content of a pickled batch."""
    fields = text_keys(batch)
    label_key = "labels" if classes == 10 else "fine_labels"
    if "data" not in fields or label_key not in fields:
        found = inline(sorted(fields)) or "none"
        raise DataError(
            f"is no CIFAR batch: it needs the keys data and {label_key}, but has {found}."
        )
    images, labels = fields["data"], fields[label_key]
    if isinstance(labels, list):
        labels = [each if _is_number(each) else None for each in labels]
    labels = np.array(labels if isinstance(labels, list | np.ndarray) else None)
    is_sound = isinstance(images, np.ndarray) and images.dtype == np.uint8
    is_sound = is_sound and labels.ndim == 1 and labels.dtype.kind in "iu"
    if not is_sound or images.shape != (len(labels), IMAGE_BYTES):
        raise DataError("is no CIFAR batch: it needs 3,072 bytes and a whole label for each image.")
    return images, _checked(labels, classes)


def text_keys(batch: Any) -> dict[str, Any]:
    """Python 2's strings are read as bytes."""
    pairs = batch.items() if isinstance(batch, Mapping) else ()
    return {as_text(key): value for key, value in pairs}


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else type(value).__name__


def _checked(labels: Ints, classes: int) -> Ints:
    if len(wrong := np.flatnonzero((labels < 0) | (labels >= classes))):
        raise DataError(
            f"gives image {wrong[0]} the label {labels[wrong[0]]}, but CIFAR-{classes} has "
            f"labels from 0 to {classes - 1}. It is damaged: copy it again."
        )
    return labels.astype(np.int32)


def _is_number(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, np.ndarray) and value.ndim == 0)


@dataclass(frozen=True)
class Form:
    """The names of one form's files."""

    classes: int
    is_binary: bool
    train: tuple[str, ...]
    test: str
    meta: str

    @property
    def batches(self) -> tuple[str, ...]:
        return (*self.train, self.test)

    def parse(self, content: bytes | memoryview) -> tuple[Pixels, Ints]:
        if self.is_binary:
            return binary_batch(content, self.classes)
        return python_batch(safe_pickle.loads(bytes(content)), self.classes)

    def class_names(self, meta: bytes) -> list[str]:
        """The class names in the meta file's content.

        They are a courtesy, so a bad file gives none.
        """
        names: object = meta.split() if self.is_binary else None
        if not self.is_binary:
            with contextlib.suppress(DataError):
                fields = text_keys(safe_pickle.loads(meta))
                names = fields.get("label_names", fields.get("fine_label_names"))
        if not isinstance(names, list) or len(names) != self.classes:
            return []
        return [as_text(name) for name in names]


FORMS = (
    Form(10, True, tuple(f"{n}.bin" for n in _BATCHES), "test_batch.bin", "batches.meta.txt"),
    Form(10, False, _BATCHES, "test_batch", "batches.meta"),
    Form(100, True, ("train.bin",), "test.bin", "fine_label_names.txt"),
    Form(100, False, ("train",), "test", "meta"),
)


def form_of(place: Path, names: Collection[str]) -> Form:
    """The form that these files are of. All its batches must be there."""
    form = next((form for form in FORMS if set(form.batches) & set(names)), None)
    if form is None:
        raise DataError(f"{place}: holds no CIFAR batches. Name the official archive or folder.")
    if missing := [name for name in form.batches if name not in names]:
        raise DataError(f"{place}: lacks {inline(missing)} of CIFAR-{form.classes}. Copy it again.")
    return form


def require_within_limit(place: object, size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise DataError(f"{place}: is over {MAX_RECORD_BYTES >> 20} MiB, so it is no CIFAR batch.")


def has_batches(found: Contents) -> bool:
    return any(set(form.batches) & set(found.files) for form in FORMS)


def find_cifar(path: Path) -> Path:
    """The folder of batches, or the archive, at or just below ``path``."""
    require_exists(path)
    if not is_folder(path):
        return path
    folder = descend(path, lambda _, found: has_batches(found) or bool(_named(found)))
    if folder is None:
        raise nothing_found(path, "CIFAR batches or archive")
    if has_batches(found := contents(folder)):
        return folder
    named = _named(found)
    if len({"100" in name for name in named}) > 1:
        raise DataError(
            f"{folder}: holds both CIFAR-10 and CIFAR-100. Name one of {inline(named)}."
        )
    return find_cifar(folder / named[0])


def usual_place() -> Path:
    """Where MXNet or Keras keeps CIFAR-10, or else CIFAR-100."""
    mxnet = Path(os.environ.get("MXNET_HOME") or "~/.mxnet").expanduser() / "datasets"
    keras = Path(os.environ.get("KERAS_HOME") or "~/.keras").expanduser() / "datasets"
    places = [
        place
        for name, folder in (("cifar10", "cifar-10-batches-py"), ("cifar100", "cifar-100-python"))
        for place in (mxnet / name, keras / f"{folder}-target", keras / folder)
    ]
    for place in places:
        with contextlib.suppress(DataError):  # a failed download leaves an empty folder
            return find_cifar(place)
    raise DataError(
        f"no source was given, and CIFAR is in neither {mxnet} nor {keras}. "
        "Give a source, with download set to cifar10 if it is to be fetched."
    )


def _named(found: Contents) -> list[str]:
    """Unpacked folders, then archives."""
    archives = [name for name in found.files if name.lower().endswith(_ARCHIVE_ENDINGS)]
    return [name for name in (*found.folders, *archives) if name.lower().startswith("cifar")]
