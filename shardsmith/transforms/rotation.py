"""Turn each client's images by its own angle, as IFCA does (Ghosh et al., NeurIPS 2020)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import UsageError
from shardsmith.images.decode import Decoding, encode_png
from shardsmith.images.resize import full_size
from shardsmith.transforms.base import RecordTransform, Transform
from shardsmith.transforms.images import Reencode, ToPixels, remark_on

# For images that would else be copied: as a person sees them, like any build that decodes.
_AS_SEEN = Decoding(exif="apply", background="white")
_USUAL_PNG_BYTES = 2**18


@dataclass(frozen=True)
class Rotate(RecordTransform):
    """Turns pixels counter-clockwise, and stores them as they are or as a PNG, without loss.

    What is on no client is not turned, but is decoded alike, so that only the angle differs.
    """

    pixels: ToPixels | Decoding  # the latter for images of any size
    encodes: bool
    quarters_by_client: bytes
    quarters: int = 0

    @property
    def output_bytes(self) -> int:
        return self.pixels.output_bytes if isinstance(self.pixels, ToPixels) else _USUAL_PNG_BYTES

    def for_client(self, client: int | None) -> "Rotate":
        quarters = 0 if client is None else self.quarters_by_client[client]
        return replace(self, quarters_by_client=b"", quarters=quarters)

    def convert(self, payload: bytes, remark: Callable[[str], None]) -> Pixels | bytes:
        if isinstance(self.pixels, ToPixels):
            pixels = self.pixels.convert(payload, remark)
        else:
            remark_on(image := full_size(payload, self.pixels), self.pixels, remark)
            pixels = image.pixels
        turned = np.ascontiguousarray(np.rot90(pixels, self.quarters))
        return encode_png(turned) if self.encodes else turned


def rotated(transform: Transform, angles: Sequence[int]) -> Transform:
    """Return ``transform``, followed by a turn of client i's images by ``angles[i]`` degrees."""
    if not angles:
        return transform
    quarters = bytes(angle // 90 for angle in angles)
    if not isinstance(transform, ToPixels):
        pixels = transform.pixels if isinstance(transform, Reencode) else _AS_SEEN
        return Rotate(pixels, True, quarters)
    if transform.width != transform.height and {90, 270} & set(angles):
        raise UsageError(
            f"rotate would turn images of {transform.width} x {transform.height} on their side, "
            "but this format holds one shape. Set size, or another format."
        )
    return Rotate(transform, False, quarters)
