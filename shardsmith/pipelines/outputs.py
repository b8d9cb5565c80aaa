"""From the parameters of `split` to its output format, and the transform that feeds it."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import UsageError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import Check, option, options_of
from shardsmith.formats.registry import outputs
from shardsmith.formats.writer import Output, OutputRequest, OutputSettings
from shardsmith.images.decode import Exif
from shardsmith.images.resize import Resize
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.transforms.base import Transform
from shardsmith.transforms.dimensions import common_size
from shardsmith.transforms.images import EXIF, RESIZE, CheckedCopy, Reencode, ToPixels

_FORMATS = ", ".join(outputs())


@dataclass(frozen=True, kw_only=True)
class OutputParams(OutputSettings):
    format: str | None = option(
        None,
        f"what to write: {_FORMATS}, which is no images (default: the source's own, or array)",
        Check(lambda name: name in outputs(), f"one of {_FORMATS}"),
        metavar="FORMAT",
        common=True,
    )
    resize: Resize = RESIZE
    exif: Exif = EXIF

    def check_together(self) -> None:
        super().check_together()
        if self.format:
            self.require_fitting(outputs()[self.format])

    def require_fitting(self, output: type[Output]) -> None:
        """Refuse the settings that this format would ignore."""
        given = [o.name for o in options_of(OutputSettings) if getattr(self, o.name) != o.default]
        takes = output.takes - ({"shuffle"} if self.layout == "insightface" else set())
        if name := next((name for name in given if name not in takes), None):
            raise UsageError(
                f"{name} does not apply to this {output.format} output. Remove it, or set format."
            )
        if self.exif == "apply" and self.size is None and not output.stores_pixels:
            raise UsageError("exif is apply, but images are copied untouched. Set size too.")


def output_type(params: OutputParams, source: Source) -> type[Output]:
    """Return the format to write: the one that is asked for, or else the source's own."""
    output = outputs()[params.format or ("array" if source.pixels else source.kind)]
    params.require_fitting(output)
    return output


def transform_of(params: OutputParams, source: Source, rows: Ints, pool: Pool) -> Transform:
    """Return what turns the source's images into what the format stores."""
    is_array = output_type(params, source).stores_pixels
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


def output_of(
    params: OutputParams, source: Source, transform: Transform, classes: Sequence[ClassEntry]
) -> Output:
    shape = (transform.height, transform.width) if isinstance(transform, ToPixels) else None
    return output_type(params, source).for_split(OutputRequest(params, source, classes, shape))
