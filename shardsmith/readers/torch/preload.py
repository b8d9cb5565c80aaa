"""Decode and transform a list of files once, and keep the result in the private cache."""

import enum
import functools
import json
import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
import PIL
import torch
import torchvision
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import v2

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_digest, digest
from shardsmith.core.progress import log
from shardsmith.core.runtime import Runtime, usable_cpus
from shardsmith.storage import cache
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import Listing

Loader = Callable[[str], Any]
Transform = Callable[[Any], Any] | None
# One tensor where the results are tensors of one shape and type.
Loaded: TypeAlias = torch.Tensor | list[Any]

_FILES_PER_TASK = 16

# Only these exact types are cached: a subclass may do anything.
_DETERMINISTIC_NAMES = (
    *("CenterCrop", "Compose", "ConvertImageDtype", "Grayscale", "Normalize", "Pad"),
    *("PILToTensor", "Resize", "ToDtype", "ToImage", "ToTensor"),
)
_DETERMINISTIC = {
    getattr(each, name, None) for each in (transforms, v2) for name in _DETERMINISTIC_NAMES
}
_STORABLE = (torch.uint8, torch.float16, torch.float32, torch.float64)


def default_loader(path: str) -> Image.Image:
    """The RGB image that torchvision's loader gives. Unlike its errors, these name the file."""
    try:
        with Image.open(path) as image:
            if image.mode.startswith("I"):
                _warn_of_clipping()
            return image.convert("RGB")
    except Exception as error:  # on damaged bytes Pillow raises nearly every built-in type
        raise DataError(f"{path}: cannot be read ({error}). Mend or remove it.") from error


@functools.cache
def _warn_of_clipping() -> None:
    log.warning(
        "16-bit grey images are clipped to white, as in torchvision. "
        "`shardsmith imagefolder` scales them instead."
    )


def worker_count() -> int:
    """``SHARDSMITH_WORKERS`` if it is set, else the number of usable CPUs."""
    return Runtime.parse({}).workers or usable_cpus()


def preload(listing: Listing, subset: str, loader: Loader, transform: Transform) -> Loaded:
    """Return ``transform(loader(path))`` of each listed file, from the cache where that is safe.

    ``subset`` says how the files were chosen. It names the cache entry, so that when files change
    the new entry replaces the old one.
    """
    paths = [f"{listing.root}/{name}" for name in listing.names]
    load = functools.partial(_load, loader, transform)
    key = _transform_key(transform) if loader in (default_loader, pil_loader) else None
    if key is None:
        return _collect(_in_processes(load, paths), len(paths))
    name = f"images {listing.root} {subset} {loader.__name__} {key}"
    files = os.fsencode("\0".join(listing.names)) + listing.signatures.tobytes()
    version = f"{digest(files)} {code_digest()}"
    if entry := cache.load(name, version):
        return _from_entry(entry)
    loaded = _collect(_in_threads(load, paths), len(paths))
    LooseFiles(listing).require_unchanged(np.arange(len(paths)))
    if listing.settled.all():
        cache.store(name, version, _to_entry(loaded))
    return loaded


def _load(loader: Loader, transform: Transform, paths: Sequence[str]) -> list[Any]:
    return [transform(image) if transform else image for image in map(loader, paths)]


def _in_threads(load: Callable[[Sequence[str]], list[Any]], paths: list[str]) -> Iterator[Any]:
    """Load in threads, since Pillow releases the GIL while it decodes and resizes."""
    tasks = (paths[n : n + _FILES_PER_TASK] for n in range(0, len(paths), _FILES_PER_TASK))
    with ThreadPoolExecutor(worker_count()) as threads:
        for results in threads.map(load, tasks):
            yield from results


def _in_processes(load: Callable[[Sequence[str]], list[Any]], paths: list[str]) -> Iterator[Any]:
    """Load in forked workers: a user's transform may be random, or a lambda that cannot pickle."""
    workers = min(worker_count(), len(paths) // _FILES_PER_TASK)
    if workers < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return (result for path in paths for result in load([path]))
    batches = DataLoader(
        paths,
        _FILES_PER_TASK,
        num_workers=workers,
        multiprocessing_context="fork",
        collate_fn=lambda some: pickle.dumps(load(some)),  # a shared tensor would hold a descriptor
    )
    return (result for batch in batches for result in pickle.loads(batch))


def _collect(results: Iterator[Any], count: int) -> Loaded:
    """One tensor if the results fit in one, else a list. No image is ever held twice."""
    first = next(results)
    if not isinstance(first, torch.Tensor):
        return [first, *results]
    stacked = torch.empty((count, *first.shape), dtype=first.dtype, device=first.device)
    stacked[0] = first
    for row, result in enumerate(results, start=1):
        is_tensor = isinstance(result, torch.Tensor)
        if not is_tensor or (result.shape, result.dtype) != (first.shape, first.dtype):
            return [*stacked[:row].clone(), result, *results]
        stacked[row] = result
    return stacked


def _to_entry(loaded: Loaded) -> cache.Entry:
    if isinstance(loaded, torch.Tensor):
        return cache.Entry({"stacked": loaded.numpy()})
    arrays = {str(row): np.asarray(each) for row, each in enumerate(loaded)}
    return cache.Entry(arrays, {"pillow": isinstance(loaded[0], Image.Image)})


def _from_entry(entry: cache.Entry) -> Loaded:
    if "stacked" in entry.arrays:
        return torch.from_numpy(entry.arrays["stacked"])
    restore = Image.fromarray if entry.facts["pillow"] else torch.from_numpy
    return [restore(each) for each in entry.arrays.values()]


class _UncacheableError(Exception):
    pass


def _transform_key(transform: Any) -> str | None:
    """A text that only transforms with equal results share; None for a random or custom one."""
    libraries = [each.__version__ for each in (torch, torchvision, PIL)]
    try:
        return json.dumps([libraries, _describe(torch.get_default_dtype()), _describe(transform)])
    except _UncacheableError:
        return None


def _describe(value: Any) -> Any:
    """The value's type and all its settings as JSON data; `repr` would leave some out."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, enum.Enum) or (kind is torch.dtype and value in _STORABLE):
        return str(value)
    if kind in (list, tuple):
        return [_describe(each) for each in value]
    if kind is set and not value:
        return []
    if isinstance(value, dict):  # a module's hooks are here too, and are refused as functions
        return [[_describe(key), _describe(each)] for key, each in value.items()]
    if kind in _DETERMINISTIC:
        return [kind.__module__, kind.__name__, _describe(vars(value))]
    raise _UncacheableError
