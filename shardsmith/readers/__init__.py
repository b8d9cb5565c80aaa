"""Reading the output: plain Python here, and PyTorch, TensorFlow and MXNet in modules below."""

from shardsmith.readers.datasets import (
    Arrays,
    Dataset,
    EncodedImages,
    Examples,
    Masked,
    MaskedImages,
    Sample,
    open_dataset,
)

__all__ = [
    "Arrays",
    "Dataset",
    "EncodedImages",
    "Examples",
    "Masked",
    "MaskedImages",
    "Sample",
    "open_dataset",
]
