"""Proof that two sides did the same work. Each check raises, or says what it has shown."""

import filecmp
import itertools
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.results import require
from shardsmith.formats.tfrecord.codec import read_records
from shardsmith.formats.tfrecord.example import decode_example

_IMAGES_A_FILE = 20


def paired_files(ours: Path, theirs: Path, pattern: str) -> list[tuple[Path, Path]]:
    """The files of one name on both sides, which must have the same names."""
    names, others = (
        sorted(path.relative_to(side) for path in side.rglob(pattern)) for side in (ours, theirs)
    )
    require(names and names == others, f"{ours} and {theirs} differ in their {pattern} files")
    return [(ours / name, theirs / name) for name in names]


def same_bytes(ours: Path, theirs: Path, pattern: str) -> str:
    pairs = paired_files(ours, theirs, pattern)
    for mine, other in pairs:
        require(filecmp.cmp(mine, other, shallow=False), f"{mine} differs from {other}")
    return f"every file named `{pattern}` ({len(pairs):,}) has the same bytes on both sides"


def examples(path: Path) -> Iterator[dict[str, list[Any]]]:
    with path.open("rb") as file:
        for record in read_records(file.read):
            require(record.is_sound, f"{path} fails a CRC")
            yield {key: list(each.values) for key, each in decode_example(record.data).items()}


def same_examples(ours: Path, theirs: Path, pattern: str) -> str:
    """TensorFlow orders an Example's keys as it likes, so the bytes cannot be compared."""
    count = 0
    for mine, other in paired_files(ours, theirs, pattern):
        for one, another in itertools.zip_longest(examples(mine), examples(other)):
            require(one == another, f"{mine} and {other} hold different examples")
            count += 1
    require(count, f"{ours} holds no examples")
    return f"all {count:,} examples are the same, file by file and in order"


def same_pickles(ours: Path, theirs: Path) -> str:
    """Each side draws its own crops, so training images agree only up to those."""
    for mine, other in paired_files(ours, theirs, "*.pkl"):
        (x, y), (their_x, their_y) = (
            pickle.loads(pickle.loads(p.read_bytes())) for p in (mine, other)
        )
        is_alike = (x.shape, x.dtype, y.dtype) == (their_x.shape, their_x.dtype, their_y.dtype)
        require(
            is_alike and np.array_equal(y, their_y), f"{mine} and {other} differ in labels or shape"
        )
        if mine.name == "test_data.pkl":
            require(np.array_equal(x, their_x), f"{mine} and {other} differ in their pixels")
        for row in range(0, len(x), -(-len(x) // _IMAGES_A_FILE)):
            require(_share_an_image(x[row], their_x[row]), f"{mine} and {other} differ at {row}")
    return (
        "every label and the whole test set are equal bit for bit; "
        f"up to {_IMAGES_A_FILE} images of each other file are, but for their crop and mirror"
    )


def _share_an_image(one: Any, other: Any) -> bool:
    """Whatever the two crops, the middle 16 x 16 of one lies somewhere in the other."""
    windows = np.lib.stride_tricks.sliding_window_view(other, (3, 16, 16))
    middle = one[:, 8:24, 8:24]
    return any((windows == seen).all((-3, -2, -1)).any() for seen in (middle, middle[..., ::-1]))
