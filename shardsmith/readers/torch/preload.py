"""Decode and transform a list of files once, and keep the result in the private cache."""

import functools
import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets.folder import pil_loader

from shardsmith.core.errors import DataError, located
from shardsmith.core.hashing import code_digest, digest
from shardsmith.core.runtime import Runtime, usable_cpus
from shardsmith.images.decode import decode
from shardsmith.readers.torch.keys import transform_key
from shardsmith.storage import cache
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import Listing

Loader = Callable[[str], Any]
Transform = Callable[[Any], Any] | None
# One tensor where the results are tensors of one shape and type.
Loaded: TypeAlias = torch.Tensor | list[Any]

_FILES_A_TASK = 16


def default_loader(path: str) -> Image.Image:
    """torchvision's RGB image, except that 16-bit grey is scaled and damage is an error."""
    with located(path):
        try:
            return decode(Path(path).read_bytes()).image.copy()  # plain, and free of its file
        except OSError as error:
            raise DataError(f"cannot be read ({error.strerror}). Mend or remove it.") from None


def worker_count() -> int:
    return Runtime.parse({}).workers or usable_cpus()


def preload(listing: Listing, subset: str, loader: Loader, transform: Transform) -> Loaded:
    """``subset`` names the choice of files, so that a changed one takes its old entry's place."""
    paths = [f"{listing.root}/{name}" for name in listing.names]
    load = functools.partial(_load, loader, transform)
    key = transform_key(transform) if loader in (default_loader, pil_loader) else None
    if key is None:
        return _gathered(_in_processes(load, paths), len(paths))
    name = f"images {listing.root} {subset} {loader.__name__} {key}"
    files = os.fsencode("\0".join(listing.names)) + listing.stamps.tobytes()
    version = f"{digest(files)} {code_digest()}"
    if entry := cache.load(name, version):
        return _from_entry(entry)
    loaded = _gathered(_in_threads(load, paths), len(paths))
    LooseFiles(listing).require_unchanged(np.arange(len(paths)))
    if listing.settled.all():
        cache.store(name, version, _to_entry(loaded))
    return loaded


def _load(loader: Loader, transform: Transform, paths: Sequence[str]) -> list[Any]:
    return [transform(image) if transform else image for image in map(loader, paths)]


def _in_threads(load: Callable[[Sequence[str]], list[Any]], paths: list[str]) -> Iterator[Any]:
    """Pillow decodes and resizes outside the interpreter's lock."""
    tasks = (paths[n : n + _FILES_A_TASK] for n in range(0, len(paths), _FILES_A_TASK))
    with ThreadPoolExecutor(worker_count()) as threads:
        for results in threads.map(load, tasks):
            yield from results


def _in_processes(load: Callable[[Sequence[str]], list[Any]], paths: list[str]) -> Iterator[Any]:
    """The caller's code may be random, which threads would not repeat, or a lambda: so fork."""
    workers = min(worker_count(), len(paths) // _FILES_A_TASK)
    if workers < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return (result for path in paths for result in load([path]))
    batches = DataLoader(
        paths,
        _FILES_A_TASK,
        num_workers=workers,
        multiprocessing_context="fork",
        collate_fn=lambda some: pickle.dumps(load(some)),  # a shared tensor would hold a descriptor
    )
    return (result for batch in batches for result in pickle.loads(batch))


def _gathered(results: Iterator[Any], count: int) -> Loaded:
    """Copied into place one by one, so that the images are never held twice."""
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
