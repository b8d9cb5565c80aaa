"""An image's signature, and how alike two signatures are.

A signature is the image at 32 x 32 in grey. Matrix products run in float32 for speed, but on
whole numbers whose every partial sum stays under 2**24, where float32 is exact. The rest is
arithmetic that IEEE 754 fixes to the bit. So no BLAS or processor can change a result.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.images.decode import Decoding, decode_grey_or_rgb

SIDE = 32
IDENTICAL = 1000  # similarities are in thousandths
# An outline has this many numbers that mirroring leaves alone, then as many that it negates.
SYMMETRIC_TERMS = 32

Signatures = NDArray[np.uint8]  # N x SIDE x SIDE
Details = NDArray[np.int8]  # N x side x side
Thousandths = NDArray[np.int16]
Whole = NDArray[np.float32]  # whole numbers

_DRAFT_SIDE = 4 * SIDE
_FREQUENCIES = 8
_OUTLINE_LENGTH = 120
_DETAIL_LIMIT = 15
_TYPICAL_DETAIL = 5
_FAINTEST_EDGE = 6  # quarters of a grey level: above what rounding leaves
_FEWEST_EDGES = 8
_MIDDLE_SLACK = 0.25
_WEIGHT = 32  # what the weights of one interpolated pixel add up to


def signature(image: bytes | Pixels) -> Pixels:
    """Of an image file as it is stored, whatever its EXIF orientation, or of H x W x C pixels."""
    if isinstance(image, bytes):
        decoded = decode_grey_or_rgb(image, Decoding(background="white"), draft=_DRAFT_SIDE)
        whole, box = decoded.image, decoded.box
    else:
        whole, box = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image), None
    return np.asarray(whole.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))


def outlines(signatures: Signatures) -> NDArray[np.int8]:
    """A vector for each image, of one length for all, that a slight shift or crop changes little.

    It holds the signed square roots of the 8 x 8 lowest DCT terms, less the mean brightness.
    """
    angles = np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE
    basis = np.rint(7 * np.cos(angles)).astype(np.float32)
    terms = basis @ signatures.astype(np.float32) @ basis.T
    down, across = np.mgrid[:_FREQUENCIES, :_FREQUENCIES]
    terms = terms * np.sqrt(np.sqrt(down**2 + across**2))  # evens out the spectrum
    terms = np.copysign(np.sqrt(np.abs(terms)), terms)
    terms = np.rint(np.concatenate([terms[:, :, 0::2], terms[:, :, 1::2]], axis=1))
    terms = terms.reshape(len(signatures), 2 * SYMMETRIC_TERMS)
    lengths = np.sqrt(np.maximum((terms * terms).sum(axis=1, keepdims=True), 1))
    scaled: NDArray[np.int8] = np.rint(terms * _OUTLINE_LENGTH / lengths).astype(np.int8)
    return scaled


def details(signatures: Signatures, side: int = SIDE) -> Details:
    """Each image's edges and texture at ``side`` x ``side``, which is `SIDE` or half of it.

    Contrast is evened out and the strongest edges are capped, so that a silhouette alone makes no
    match. Lines that cross the whole image, as frames and horizons do, are taken out.
    """
    edges = _edges(signatures, side)
    mean = np.abs(edges).sum(axis=(1, 2), keepdims=True) / np.float32(side * side)
    edges *= _TYPICAL_DETAIL / np.maximum(mean, 1)
    edges = _without_lines(np.rint(edges.clip(-_DETAIL_LIMIT, _DETAIL_LIMIT)))
    limited: Details = edges.clip(-_DETAIL_LIMIT, _DETAIL_LIMIT).astype(np.int8)
    return limited


def is_flat(signatures: Signatures) -> NDArray[np.bool_]:
    """Which images have too little in them to be recognised by: blanks, gradients, stripes."""
    edges = _without_lines(_edges(signatures, SIDE))[:, 2:-2, 2:-2]  # a gradient bends at the rim
    flat: NDArray[np.bool_] = (np.abs(edges) > _FAINTEST_EDGE).sum(axis=(1, 2)) < _FEWEST_EDGES
    return flat


def correlate(first: Details, second: Details) -> tuple[Thousandths, Thousandths]:
    """Shift and stretch each of ``first`` to fit its ``second``, across and down in turn.

    Gives the correlation of each pair, and how far pixels had to move, as a share of the side.
    """
    side = first.shape[1]
    warps = _warps(side)
    moving, fixed = first.astype(np.float32), second.astype(np.float32)
    moving_t, fixed_t = _transposed(moving), _transposed(fixed)
    across = warps.best(fixed_t @ moving)
    if side == SIDE:  # at half size, one round is as good as two
        down = warps.best(fixed @ warps.apply(across, moving_t))
        across = warps.best(fixed_t @ warps.apply(down, moving))
    warped_t = warps.apply(across, moving_t)
    down = warps.best(fixed @ warped_t)
    one = warps.apply(down, _transposed(warped_t))
    other = fixed * warps.inside[down][:, :, None] * warps.inside[across][:, None, :]
    correlation = _cosines(one, other)
    if side == SIDE:  # a shared border or outline is not enough: the middles must agree too
        middle = np.s_[:, side // 4 : -side // 4, side // 4 : -side // 4]
        correlation = np.minimum(correlation, _cosines(one[middle], other[middle]) + _MIDDLE_SLACK)
    moved = np.sqrt(warps.squared_moves[across] + warps.squared_moves[down]) / side
    return (IDENTICAL * correlation).astype(np.int16), (1000 * moved).astype(np.int16)


def _edges(signatures: Signatures, side: int) -> Whole:
    """The difference of a sharp and a blurred image, in quarters of a grey level."""
    pixels = signatures.astype(np.float32)
    sharp, soft = _blurs(side)
    edges: Whole = np.rint((sharp @ pixels @ sharp.T - soft @ pixels @ soft.T) / 1024)
    return edges


def _without_lines(images: Whole) -> Whole:
    ones = np.ones(images.shape[1:], np.float32)
    images = images - np.rint(images @ ones / len(ones))
    return images - np.rint(ones @ images / len(ones))


def _transposed(images: Whole) -> Whole:
    return np.ascontiguousarray(images.transpose(0, 2, 1))


def _cosines(one: Whole, other: Whole) -> NDArray[np.float64]:
    """Of each two images. Two blank ones agree."""
    both, first, second = (
        np.einsum("nij,nij->n", *pair).astype(np.float64) + 1
        for pair in ((one, other), (one, one), (other, other))
    )
    cosines: NDArray[np.float64] = both / np.sqrt(first * second)
    return cosines


@functools.cache
def _blurs(side: int) -> tuple[Whole, Whole]:
    """A sharp filter and a blur, as matrices of ``side`` x `SIDE` whose rows add up to 64."""
    kernels = {
        SIDE: ([64], [4, 15, 26, 15, 4]),
        SIDE // 2: ([2, 9, 21, 21, 9, 2], [1, 2, 4, 6, 9, 10, 10, 9, 6, 4, 2, 1]),
    }[side]
    step = SIDE // side
    blurs = np.zeros((2, side, SIDE), np.float32)
    for blur, kernel in zip(blurs, kernels, strict=True):
        for row in range(side):
            taps = row * step + np.arange(len(kernel)) - (len(kernel) - step) // 2
            np.add.at(blur[row], np.clip(taps, 0, SIDE - 1), kernel)
    return blurs[0], blurs[1]


@dataclass(frozen=True)
class _Warps:
    """Matrices that each shift and stretch an image's rows, and the rows that each one fills."""

    matrices: Whole
    inside: Whole
    gains: Whole  # so that enlarging an image does not improve its fit
    squared_moves: Whole  # the mean over the rows

    def best(self, products: Whole) -> NDArray[np.intp]:
        """The warp that fits best, given the products of one image's rows with the other's."""
        size = self.matrices[0].size
        fits = products.reshape(-1, size) @ self.matrices.reshape(-1, size).T
        best: NDArray[np.intp] = (fits * self.gains).argmax(axis=1)
        return best

    def apply(self, which: NDArray[np.intp], images: Whole) -> Whole:
        warped: Whole = self.matrices[which] @ images
        warped *= 1 / _WEIGHT
        return np.rint(warped, out=warped)


@functools.cache
def _warps(side: int) -> _Warps:
    """Shifts of up to 3/32 of the side in half pixels, and stretches of up to a sixth."""
    reach = 3 * side // 16
    stretches = [1 + 1.25 * n / side for n in sorted(range(-side // 8, side // 8 + 1), key=abs)]
    shifts = [step / 2 for step in sorted(range(-reach, reach + 1), key=abs)]
    centres = np.arange(side) - (side - 1) / 2
    sources = np.array([centres * stretch + shift for stretch in stretches for shift in shifts])
    inside = np.abs(sources) <= side / 2
    gap = np.abs(sources[:, :, None] - centres)
    near, far = (1.5 * gap - 2.5) * gap * gap + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2
    cubic = np.where(gap < 1, near, far) * (gap < 2) * inside[:, :, None]
    matrices = np.rint(_WEIGHT * cubic)
    gains = np.sqrt(np.repeat(stretches, len(shifts)))
    moves = ((sources - centres) * (sources - centres)).mean(axis=1)
    return _Warps(*(each.astype(np.float32) for each in (matrices, inside, gains, moves)))
