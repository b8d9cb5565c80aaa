"""Pack any items into TFRecords, through a function of the caller's."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import cloudpickle
import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.coerce import StrPath, coerce
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.index import Fingerprint, Origins, Rejection, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import parse_options
from shardsmith.engine.build import Build
from shardsmith.engine.job import Job, Pipeline, Sidecars, Written
from shardsmith.engine.summary import Summary
from shardsmith.formats.tfrecord.example import as_feature
from shardsmith.formats.tfrecord.writer import TFRecordOutput
from shardsmith.pipelines.packing import META, PackParams, meta_text, plan_of
from shardsmith.policy.shares import shuffled, split_by_shares
from shardsmith.storage.identity import fingerprint
from shardsmith.transforms.base import RecordTransform

__all__ = ["pack_tfrecords"]

T = TypeVar("T")

# Nothing is known of an item's weight, so a worker is to hold only a few at a time.
_ASSUMED_BYTES = 2**20


@dataclass(frozen=True)
class Portable(Generic[T]):
    """Reaches a worker even if it is a lambda, or was defined in a notebook."""

    value: T

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _arrive, (cloudpickle.dumps(self.value),)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"the items or parse cannot be sent to workers ({error}). "
                "Open files and locks inside parse, or set workers to 1."
            ) from None


def _arrive(pickled: bytes) -> Portable[Any]:
    return Portable(pickle.loads(pickled))


@dataclass(frozen=True)
class Items(Store):
    """Each row's payload is the item itself."""

    items: Portable[Sequence[Any]]

    @property
    def sizes(self) -> Ints:
        return np.broadcast_to(np.int64(_ASSUMED_BYTES), len(self.items.value))

    def take(self, rows: Ints) -> "Items":
        return Items(Portable([self.items.value[row] for row in rows.tolist()]))

    def read(self) -> Sequence[Any]:
        return self.items.value

    def name(self, row: int) -> str:
        return f"item {row}"

    def paths(self) -> Iterator[Path]:
        return iter(())

    def origins(self) -> Origins:
        return Origins(["items"], np.zeros(len(self.sizes), np.uint8), np.arange(len(self.sizes)))

    def fingerprint(self, rows: Ints, pool: Pool) -> Fingerprint:
        return fingerprint([])

    def require_unchanged(self, rows: Ints) -> None:
        """There are no files to watch."""


def open_items(items: Sequence[Any]) -> Source:
    labels, splits = np.zeros(len(items), np.uint8), {"train": range(len(items))}
    store = Items(Portable(items))
    return Source(path=Path("items"), kind="items", store=store, labels=labels, splits=splits)


@dataclass(frozen=True)
class _Parse(RecordTransform):
    parse: Portable[Callable[[Any], Any]]

    @property
    def output_bytes(self) -> int:
        return 1  # unknown, so no room is asked for in advance

    @property
    def may_drop(self) -> bool:
        return True

    def convert(self, payload: Any, remark: Callable[[str], None]) -> Any:
        try:
            parsed = self.parse.value(payload)
        except Exception as error:
            raise DataError(f"made parse raise {type(error).__name__}: {error}") from None
        if parsed is None:
            return Rejection("parse returned None.", is_fault=False)
        features = parsed.features.feature if hasattr(parsed, "features") else parsed
        if not isinstance(features, Mapping) or not all(map(_is_name, features)):
            raise DataError(
                f"made parse return a {type(parsed).__name__}. "
                "Return a dict of features by name, a tf.train.Example, or None."
            )
        # A view may be of a buffer that parse fills anew for the next item.
        return {
            key: as_feature(key, value.tobytes() if isinstance(value, memoryview) else value)
            for key, value in features.items()
        }


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key.isprintable()


def pack_tfrecords(
    items: Iterable[Any],
    out: StrPath,
    parse: Callable[[Any], Any],
    *,
    val: float = 0.05,
    test: float = 0,
    max_per_file: int = 3000,
    seed: int = 0,
    workers: int | None = None,
    on_error: Literal["fail", "skip"] = "fail",
    compression: Literal["none", "gzip"] = "none",
    meta: Mapping[str, Any] | None = None,
) -> Summary:
    """Shuffle ``items`` into splits, and write what ``parse`` makes of each, in parallel.

    ``parse(item)`` returns a `tf.train.Example`, a dict of features (bytes, text, numbers, or
    lists or arrays of those), or None to skip the item. An exception makes the item a bad one.
    """
    shares = {"val": val, "test": test, "max_per_file": max_per_file, "seed": seed, "meta": meta}
    running = {"workers": workers, "on_error": on_error, "compression": compression}
    params, runtime = parse_options(PackParams, {**shares, **running})
    if not callable(parse):
        raise UsageError(f"parse is {parse!r:.40}, but must be a function of one item.")
    if isinstance(items, Set):
        raise UsageError("items is a set, whose order changes from run to run. Pass sorted(items).")
    source = open_items(list(items))
    if not len(source):
        raise DataError("items is empty, so there is nothing to pack.")

    def sidecars(written: Written) -> Sidecars:
        return Sidecars([], {META: meta_text(written, params.meta or {})})

    output = TFRecordOutput(
        max_records=params.max_per_file,
        index_name=None,
        compression=params.compression,
        content="features",
    )
    rows = split_by_shares(shuffled(len(source), params.seed), params.val, params.test)
    job = Job(plan_of(rows), output, sidecars, _Parse(Portable(parse)), is_resumable=False)
    pipeline = Pipeline("pack", PackParams, lambda *_: source, lambda *_: None, lambda *_: [job])
    with Build(pipeline, params, coerce("out", out, Path), runtime) as run:
        return run.write(source, [job])
