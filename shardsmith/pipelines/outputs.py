"""The output formats of `split`. A new one is a sink, and a line in `_SINKS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from shardsmith.core.arrays import Ints
from shardsmith.core.coerce import ByteCount
from shardsmith.core.errors import UsageError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import Params, at_least, between, option
from shardsmith.engine.sink import Sink
from shardsmith.formats.array.writer import ArraySink
from shardsmith.formats.folder.writer import FolderSink, class_folders
from shardsmith.formats.recordio.writer import RecordIOSink
from shardsmith.formats.tfrecord.writer import TFRecordSink
from shardsmith.formats.webdataset.writer import WebDatasetSink
from shardsmith.images.decode import Exif
from shardsmith.images.resize import Resize
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.transforms.base import Transform
from shardsmith.transforms.dimensions import common_size
from shardsmith.transforms.images import EXIF, RESIZE, CheckedCopy, Reencode, ToPixels

Format = Literal["recordio", "tfrecord", "webdataset", "array", "folder", "indices"]

_SHARDED = ("tfrecord", "webdataset")


@dataclass(frozen=True, kw_only=True)
class OutputParams(Params):
    format: Format | None = option(
        None, "what to write; indices is no images (default: the source's own, or array)"
    )
    layout: Literal["fedfr", "plain", "insightface"] = option(
        "fedfr", "recordio: the output's layout; DALI needs plain"
    )
    size: int | None = option(
        None, "resize and crop to a square of this side (default: copy images)", between(1, 8192)
    )
    resize: Resize = RESIZE
    exif: Exif = EXIF
    max_per_file: int | None = option(
        None, "tfrecord, webdataset: the most records in a file", at_least(1)
    )
    max_bytes: ByteCount | None = option(
        None, "tfrecord, webdataset: the largest file, such as 200MB", at_least(1), metavar="SIZE"
    )
    shuffle: bool = option(False, "mix each client's records, rather than keep the source's order")

    def check_together(self) -> None:
        super().check_together()
        if self.format:
            self.require_fitting(self.format)

    def require_fitting(self, chosen: str) -> None:
        """Refuse the settings that this format would ignore."""
        is_decoded = self.size is not None or chosen == "array"
        ignored = {
            "max_per_file": self.max_per_file and chosen not in _SHARDED,
            "max_bytes": self.max_bytes and chosen not in _SHARDED,
            "layout": self.layout != "fedfr" and chosen != "recordio",
            "size": self.size and chosen == "indices",
            "shuffle": self.shuffle
            and (chosen in ("folder", "indices") or self.layout == "insightface"),
        }
        if name := next(filter(ignored.get, ignored), None):
            raise UsageError(
                f"{name} does not apply to this {chosen} output. Remove it, or set format."
            )
        if self.exif == "apply" and not is_decoded:
            raise UsageError("exif is apply, but images are copied untouched. Set size too.")


def format_of(params: OutputParams, source: Source) -> str:
    chosen = params.format or ("array" if source.pixels else source.kind)
    params.require_fitting(chosen)
    return chosen


def transform_of(params: OutputParams, source: Source, rows: Ints, pool: Pool) -> Transform:
    is_array = format_of(params, source) == "array"
    if params.size is not None:
        width = height = params.size
    elif source.pixels:
        width, height = source.pixels.width, source.pixels.height
    elif is_array:
        width, height = common_size(source, rows, pool, params.exif)
    else:
        return CheckedCopy()
    pixels = ToPixels(
        width=width,
        height=height,
        fits=params.size is not None,
        resize=params.resize,
        exif=params.exif,
        raw=source.pixels,
    )
    return pixels if is_array else Reencode(pixels)


def sink_of(
    params: OutputParams, source: Source, transform: Transform, classes: Sequence[ClassEntry]
) -> Sink:
    return _SINKS[format_of(params, source)](params, transform, classes)


def _array(_: OutputParams, transform: Transform, __: Sequence[ClassEntry]) -> Sink:
    assert isinstance(transform, ToPixels)
    return ArraySink(width=transform.width, height=transform.height)


def _folder(_: OutputParams, __: Transform, classes: Sequence[ClassEntry]) -> Sink:
    names = [e.source if isinstance(e.source, str) else e.name or str(e.source) for e in classes]
    return FolderSink(classes=class_folders(names))


_SINKS: dict[str, Callable[[OutputParams, Transform, Sequence[ClassEntry]], Sink]] = {
    "recordio": lambda p, *_: RecordIOSink(layout=p.layout),
    "tfrecord": lambda p, *_: TFRecordSink(
        max_records=p.max_per_file, max_bytes=p.max_bytes, size=p.size
    ),
    "webdataset": lambda p, *_: WebDatasetSink(max_records=p.max_per_file, max_bytes=p.max_bytes),
    "array": _array,
    "folder": _folder,
}
