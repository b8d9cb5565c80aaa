"""From the parameters of `split` to its output format, and the transform that feeds it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import UsageError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import Check, option, options_of
from shardsmith.core.plan import Part
from shardsmith.formats.registry import outputs
from shardsmith.formats.writer import Output, OutputRequest, OutputSettings
from shardsmith.images.decode import AS_TORCHVISION, Background, Exif
from shardsmith.images.sniff import TORCHVISION_EXTENSIONS, is_image_name
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import PartitionFile
from shardsmith.transforms.base import Transform
from shardsmith.transforms.images import CHANNELS, CheckedCopy, PixelParams, Reencode, ToPixels
from shardsmith.transforms.surveys import common_size, undecodable

_FORMATS = ", ".join(outputs())


@dataclass(frozen=True, kw_only=True)
class OutputParams(PixelParams, OutputSettings):
    format: str | None = option(
        None,
        f"what to write: {_FORMATS}, which writes no image (default: the source's own, or array)",
        Check(lambda name: name in outputs(), f"one of {_FORMATS}"),
        metavar="FORMAT",
        common=True,
    )
    background: Background = option(
        "white",
        "what transparent images are laid on; none drops alpha "
        "(default: white, but none for copies, which keep their alpha)",
        released="none",
    )
    exif: Exif = option(
        "apply",
        "whether to turn decoded images by their EXIF orientation "
        "(default: apply, but ignore for copies, which keep their tag)",
    )
    channels: Literal[1, 3] = CHANNELS
    quick: bool = option(False, "copy images without checking that they decode", released=True)
    standalone: bool = option(
        True,
        "write client.json into each client's folder, metadata.csv into each tree of folders, and "
        "pin.json beside images that are not copies",
        released=False,
    )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Copied images keep their orientation tag and their alpha."""
        output = outputs().get(given.get("format", ""))
        is_decoded = "size" in given or (output is not None and output.stores_pixels)
        untouched = {} if is_decoded else {"exif": "ignore", "background": "none"}
        return super().complete(untouched | given)

    def check_together(self) -> None:
        super().check_together()
        if self.format:
            self.require_fitting(outputs()[self.format])

    def require_fitting(self, output: type[Output]) -> None:
        """Refuse the settings that this format would ignore."""
        given = [o.name for o in options_of(OutputSettings) if getattr(self, o.name) != o.default]
        given = [name for name in given if getattr(self, name) is not False]  # as in --no-shuffle
        takes = output.takes - ({"shuffle"} if self.layout == "insightface" else set())
        if name := next((name for name in given if name not in takes), None):
            raise UsageError(
                f"{name} does not apply to this {output.format} output. Remove it, or set format."
            )

    def require_untouched(self) -> None:
        """Refuse the settings that only a build which decodes can honour."""
        asked = self.decoding(self.exif, self.channels)
        for name in (each.name for each in fields(asked)):
            if (value := getattr(asked, name)) != getattr(AS_TORCHVISION, name):
                raise UsageError(
                    f"{name} is {value}, but images are copied untouched. Set size too."
                )


def output_type(params: OutputParams, source: Source) -> type[Output]:
    """Return the format to write: the one that is asked for, or else the source's own."""
    output = outputs()[params.format or ("array" if source.pixels else source.kind)]
    params.require_fitting(output)
    if not (params.size or output.stores_pixels or source.pixels):
        params.require_untouched()
    return output


def transform_of(params: OutputParams, source: Source, rows: Ints, pool: Pool) -> Transform:
    """Return what turns the source's images into what the format stores."""
    is_array = output_type(params, source).stores_pixels
    channels = params.channels
    if params.size is not None:
        width = height = params.size
    elif source.pixels:
        width, height = source.pixels.width, source.pixels.height
        if source.pixels.channels == 1 and not is_array:
            channels = 1  # a grey PNG holds the same
    elif is_array:
        width, height = common_size(source, rows, pool, params.exif)
    else:
        names = map(source.name, rows.tolist()) if source.kind == "folder" else ()
        keeps_sizes = all(is_image_name(name, TORCHVISION_EXTENSIONS) for name in names)
        return CheckedCopy(
            None if params.quick else undecodable(source, rows, pool),
            None if keeps_sizes else int(source.store.sizes[rows].mean()) + 1,
        )
    pixels = ToPixels(
        width=width,
        height=height,
        fits=params.size is not None,
        resize=params.resize,
        decoding=params.decoding(params.exif, channels),
        raw=source.pixels,
    )
    return pixels if is_array else Reencode(pixels)


def output_of(
    params: OutputParams,
    source: Source,
    transform: Transform,
    classes: Sequence[ClassEntry],
    parts: Sequence[Part],
    keeps_labels: bool,
    partition: PartitionFile,
) -> Output:
    shape = transform.shape if isinstance(transform, ToPixels) else None
    request = OutputRequest(params, source, classes, shape, parts, keeps_labels, partition.settings)
    output = output_type(params, source).for_split(request)
    return replace(output, standalone=params.standalone)
