"""Turn the colours of an RGB mask into labels."""

import numpy as np
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import DataError, inline
from shardsmith.images.palette import Colour, Palette

# More than any mask has on purpose. Counting stops there, so a photograph costs no more.
_COUNTED_AT_MOST = 4096


def check_colours(mask: Image.Image, palette: Palette | None) -> None:
    """Every colour must be in the palette or, without one, a grey."""
    at_most = _COUNTED_AT_MOST + (len(palette.labels) if palette else 0)
    counts = mask.getcolors(at_most)
    if counts is None:
        raise DataError(
            f"has over {at_most:,} colours, so it is a photograph, or a mask that was smoothed or "
            "saved as JPEG. Give a PNG with one colour for each label, and list them in --palette."
        )
    commonest = sorted(counts, key=lambda counted: (-counted[0], counted[1]))
    colours: list[Colour] = [colour for _, colour in commonest]  # type: ignore[misc]
    if palette is None:
        if any(len(set(colour)) > 1 for colour in colours):
            raise DataError(
                f"is a coloured mask, with the colours {inline(colours)}. "
                "Give --palette, a CSV file with the columns label, name, r, g, b."
            )
    elif unlisted := [colour for colour in colours if colour not in palette.labels]:
        raise DataError(
            f"has colours that the palette does not list: {inline(unlisted)}. "
            "Add them to the palette, or correct the mask."
        )


def labels_of(mask: Image.Image, palette: Palette | None) -> Pixels:
    """The labels of a mask that has passed `check_colours`."""
    if palette is None:
        return np.asarray(mask.getchannel(0))
    listed = sorted((r | g << 8 | b << 16, label) for (r, g, b), label in palette.labels.items())
    codes, labels = np.array(listed, np.uint32).T
    pixels = np.frombuffer(mask.tobytes("raw", "RGBX"), "<u4") & 0xFFFFFF
    # Masks are flat, so each run of one colour is looked up once.
    starts = np.append(0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
    runs = labels.astype(np.uint8)[np.searchsorted(codes, pixels[starts])]
    return np.repeat(runs, np.diff(starts, append=len(pixels))).reshape(mask.height, mask.width)
