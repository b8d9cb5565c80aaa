"""Raw CIFAR images to the float32 that workers train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.images import cifar
from shardsmith.transforms.base import Remark, Transform


@dataclass(frozen=True)
class AugmentAndNormalise(Transform):
    """``augmented`` has a bit for each row of the source, as `numpy.packbits` packs them."""

    seed: int
    augmented: bytes

    @property
    def output_bytes(self) -> int:
        return 3 * cifar.SIDE**2 * np.dtype(np.float32).itemsize

    def __call__(self, payloads: Sequence[Any], rows: Ints, remark: Remark) -> Any:
        shape = (len(rows), 3, cifar.SIDE, cifar.SIDE)
        images = np.frombuffer(b"".join(payloads), np.uint8).reshape(shape)
        is_plain = np.unpackbits(np.frombuffer(self.augmented, np.uint8))[rows] == 0
        if not is_plain.all():
            top, left, mirror = cifar.draw_augmentation(rows, self.seed)
            top[is_plain], left[is_plain], mirror[is_plain] = cifar.PADDING, cifar.PADDING, False
            images = cifar.augment(images, top, left, mirror)
        return cifar.normalise(images)
