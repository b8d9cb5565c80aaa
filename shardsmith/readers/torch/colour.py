"""Colour augmentation of float images, C x H x W or a batch of them, with no clamping."""

from collections.abc import Sequence

import torch

from shardsmith.core.errors import UsageError

_GREY_WEIGHTS = (0.299, 0.587, 0.114)


class ColorJitter:
    """Change brightness, contrast and saturation, in random order.

    Each blends the image toward black, its mean grey, or its grey version, by a uniform factor
    within plus or minus its setting. Unlike torchvision's, the result may leave 0 to 1.
    """

    def __init__(
        self, brightness: float = 0.4, contrast: float = 0.4, saturation: float = 0.4
    ) -> None:
        self.brightness = brightness
        self.contrast = contrast
        self.saturation = saturation

    def __call__(self, img: torch.Tensor) -> torch.Tensor:
        _check_image(self, img, channels=(1, 3))
        blends = [(self.brightness, _black), (self.contrast, _mean_grey), (self.saturation, _grey)]
        for step in torch.randperm(len(blends)).tolist():
            setting, toward = blends[step]
            if setting:
                img = img.lerp(toward(img), setting * (2 * torch.rand(()).item() - 1))
        return img

    def __repr__(self) -> str:
        return f"ColorJitter({self.brightness}, {self.contrast}, {self.saturation})"


class Lighting:
    """Shift the colours along their principal components (Krizhevsky et al., 2012).

    Adds ``eigvec @ (alpha * eigval)`` to the channels; alpha is normal, of deviation ``alphastd``.
    """

    def __init__(
        self,
        alphastd: float,
        eigval: Sequence[float] | torch.Tensor,
        eigvec: Sequence[Sequence[float]] | torch.Tensor,
    ) -> None:
        self.alphastd = alphastd
        self.eigval = torch.as_tensor(eigval, dtype=torch.float32, device="cpu")
        self.eigvec = torch.as_tensor(eigvec, dtype=torch.float32, device="cpu")
        if (self.eigval.shape, self.eigvec.shape) != ((3,), (3, 3)):
            raise UsageError(
                f"Lighting needs eigval of shape (3,) and eigvec of shape (3, 3), not "
                f"{tuple(self.eigval.shape)} and {tuple(self.eigvec.shape)}."
            )

    def __call__(self, img: torch.Tensor) -> torch.Tensor:
        if not self.alphastd:
            return img
        _check_image(self, img, channels=(3,))
        alpha = self.alphastd * torch.randn(3, dtype=torch.float32, device="cpu")
        shift: torch.Tensor = self.eigvec @ (alpha * self.eigval)
        return img + shift.to(img).view(3, 1, 1)

    def __repr__(self) -> str:
        return f"Lighting({self.alphastd}, {self.eigval.tolist()}, {self.eigvec.tolist()})"


def _black(img: torch.Tensor) -> torch.Tensor:
    return img.new_zeros(())


def _grey(img: torch.Tensor) -> torch.Tensor:
    if img.shape[-3] == 1:
        return img
    return (img * img.new_tensor(_GREY_WEIGHTS).view(3, 1, 1)).sum(-3, keepdim=True)


def _mean_grey(img: torch.Tensor) -> torch.Tensor:
    return _grey(img).mean((-2, -1), keepdim=True)


def _check_image(transform: object, img: object, channels: tuple[int, ...]) -> None:
    name = type(transform).__name__
    if not isinstance(img, torch.Tensor) or not img.is_floating_point():
        found = img.dtype if isinstance(img, torch.Tensor) else type(img).__name__
        raise UsageError(
            f"{name} needs a float tensor, not {found}. "
            "Put ToTensor() or ConvertImageDtype(torch.float) before it."
        )
    if img.ndim < 3 or img.shape[-3] not in channels:
        raise UsageError(
            f"{name} needs an image of shape (C, H, W) with C {' or '.join(map(str, channels))}, "
            f"not {tuple(img.shape)}."
        )
