"""Reading the output: plain Python here, and PyTorch, TensorFlow and MXNet in modules below."""

from shardsmith.readers.datasets import (
    Arrays,
    Dataset,
    EncodedPictures,
    Examples,
    Masked,
    MaskedPictures,
    Sample,
)
from shardsmith.readers.opening import open_dataset

__all__ = [
    "Arrays",
    "Dataset",
    "EncodedPictures",
    "Examples",
    "Masked",
    "MaskedPictures",
    "Sample",
    "open_dataset",
]
