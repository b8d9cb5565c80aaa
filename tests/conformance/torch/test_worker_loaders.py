import multiprocessing
import os
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

from shardsmith.readers.torch import ClassDataLoader, MultiEpochsDataLoader
from tests.support.torch_datasets import EVERY_SAMPLE, Numbered, Witnessed, labelled_numbers


def readers(batches):
    return {pid for _, pids in batches for pid in pids.tolist()}


def children():
    return {process.pid for process in multiprocessing.active_children()}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_last_across_epochs_and_end_with_the_loader(method):
    loader = MultiEpochsDataLoader(Witnessed(), 2, num_workers=2, multiprocessing_context=method)
    workers = readers(loader)
    assert len(workers) == 2
    next(iter(loader))
    assert readers(loader) == workers
    assert workers <= children()
    del loader
    assert not workers & children()


def test_epochs_and_sample_under_spawn():
    loader = ClassDataLoader(Numbered(), 5, True, num_workers=1, multiprocessing_context="spawn")
    epoch, drawn = zip(*[(batch, loader.sample()) for batch in loader], strict=True)
    assert sorted(labelled_numbers(epoch)) == sorted(labelled_numbers(drawn)) == EVERY_SAMPLE


def test_the_workers_of_sample_last_and_end_too():
    loader = ClassDataLoader(Witnessed(), 10, False, None, None, 2)
    workers = readers(loader.sample() for _ in range(8))
    assert len(workers) == 2
    assert readers(loader) == readers(loader)
    workers |= readers(loader)
    assert workers <= children()
    del loader
    assert not workers & children()


def test_a_program_that_fails_in_an_epoch_leaves_no_worker():
    program = """
import multiprocessing
from shardsmith.readers.torch import ClassDataLoader
from tests.support.torch_datasets import Numbered

loader = ClassDataLoader(Numbered(), 2, num_workers=2, multiprocessing_context="fork")
for batch in loader:
    loader.sample()
    print(*[process.pid for process in multiprocessing.active_children()])
    raise RuntimeError("diverged")
"""
    root = Path(__file__).parents[3]
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=root, capture_output=True, text=True, timeout=120
    )
    assert run.stderr.endswith("RuntimeError: diverged\n")
    assert len(run.stdout.split()) == 4
    for pid in run.stdout.split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_it_is_a_dataloader_in_the_datasets_order():
    loader = MultiEpochsDataLoader(Numbered(), batch_size=3, persistent_workers=True)
    assert isinstance(loader, DataLoader)
    assert (loader.device, len(loader)) == ("cpu", 7)
    assert labelled_numbers(loader) == EVERY_SAMPLE


def test_only_the_images_of_a_batch_are_converted():
    white = np.full(1, 255, np.uint8)
    named = namedtuple("Sample", "image mask")

    def batch(sample):
        return next(iter(MultiEpochsDataLoader([sample])))

    assert batch(white).item() == 1
    assert [field.item() for field in batch((white, white, 7))] == [1, 255, 7]
    assert batch(named(white, white)).image.item() == 1
    assert batch({"image": white, "mask": white})["mask"].item() == 255


def test_iterable_and_empty_datasets():
    class Stream(IterableDataset):
        def __iter__(self):
            yield torch.tensor(255, dtype=torch.uint8), 3

    assert [(x.item(), y.item()) for x, y in MultiEpochsDataLoader(Stream())] == [(1, 3)]
    assert list(MultiEpochsDataLoader([])) == []
