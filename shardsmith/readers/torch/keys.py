"""Name a transform so that equal names mean equal results, or decline to."""

import enum
import json
from typing import Any

import PIL
import torch
import torchvision
from torchvision import transforms
from torchvision.transforms import v2

# Exactly these types: a subclass may do anything, and `repr` leaves settings out.
_NAMES = (
    *("CenterCrop", "Compose", "ConvertImageDtype", "Grayscale", "Normalize", "Pad"),
    *("PILToTensor", "Resize", "ToDtype", "ToImage", "ToTensor"),
)
_DETERMINISTIC = {getattr(each, name, None) for each in (transforms, v2) for name in _NAMES}
_STORABLE = (torch.uint8, torch.float16, torch.float32, torch.float64)


class _UnknownError(Exception):
    pass


def transform_key(transform: Any) -> str | None:
    """None for a transform that is random, or whose behaviour cannot be read from its settings."""
    libraries = [each.__version__ for each in (torch, torchvision, PIL)]
    try:
        return json.dumps([libraries, _described(torch.get_default_dtype()), _described(transform)])
    except _UnknownError:
        return None


def _described(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, enum.Enum) or (kind is torch.dtype and value in _STORABLE):
        return str(value)
    if kind in (list, tuple):
        return [_described(each) for each in value]
    if kind is set and not value:
        return []
    if isinstance(value, dict):  # a module's hooks are here too, and are refused as functions
        return [[_described(key), _described(each)] for key, each in value.items()]
    if kind in _DETERMINISTIC:
        return [kind.__module__, kind.__name__, _described(vars(value))]
    raise _UnknownError
