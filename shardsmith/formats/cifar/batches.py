"""CIFAR's batches, binary or pickled. An image is three planes of 32 x 32 bytes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.errors import DataError, inline

IMAGE_BYTES = 3072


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
    """The same, from what a pickled batch held."""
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
