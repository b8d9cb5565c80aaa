"""What all three class loaders promise."""

import random
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from torchvision.transforms import ConvertImageDtype

from shardsmith.core.errors import DataError, UsageError
from shardsmith.readers.torch import (
    ClassBatchSampler,
    ClassDataLoader,
    ClassMemDataLoader,
    ClassMemDataLoader_indices,
)
from tests.support.torch_datasets import (
    EVERY_SAMPLE,
    LABELS,
    MEMBERS,
    Noisy,
    Numbered,
    labelled_numbers,
)

LOADERS = {
    "in-process": partial(ClassDataLoader, shuffle=True),
    "workers": partial(ClassDataLoader, shuffle=True, num_workers=2),
    "memory": ClassMemDataLoader,
    "indices": ClassMemDataLoader_indices,
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(params=LOADERS)
def make(request):
    torch.manual_seed(0)
    return LOADERS[request.param]


def test_every_epoch_has_each_sample_once_in_a_new_order(make):
    loader = make(Numbered(), batch_size=6)
    first, second = labelled_numbers(loader), labelled_numbers(loader)
    assert sorted(first) == sorted(second) == EVERY_SAMPLE
    assert first != second
    assert len(loader) == 4
    assert [len(batch[0]) for batch in loader] == [6, 6, 6, 2]


def test_an_epoch_after_a_broken_one_is_whole(make):
    loader = make(Numbered(), batch_size=3)
    for taken in (1, 4, 6):
        assert len(list(islice(loader, taken))) == taken
        assert sorted(labelled_numbers(loader)) == EVERY_SAMPLE


def test_epochs_and_sample_take_nothing_from_each_other(make):
    loader = make(Numbered(), batch_size=5)
    epoch, drawn = [], []
    for batch in loader:
        epoch.append(batch)
        drawn += [loader.sample(), loader.sample()]
        loader.class_sample(0)
    for batches in (epoch, drawn[:4], drawn[4:]):
        assert sorted(labelled_numbers(batches)) == EVERY_SAMPLE
    assert labelled_numbers(drawn[:4]) != labelled_numbers(drawn[4:])


def test_drop_last(make):
    loader = make(Numbered(), batch_size=6, drop_last=True)
    assert len(loader) == 3
    assert len(set(labelled_numbers(loader))) == 18
    assert {len(loader.sample()[0]) for _ in range(7)} == {6}


def test_no_batch_to_draw_is_an_error_not_a_hang(make):
    loader = make(Numbered(), batch_size=21, drop_last=True)
    assert list(loader) == []
    with pytest.raises(DataError, match="20 samples give no batch of 21"):
        loader.sample()


def test_class_sample(make):
    loader = make(Numbered(), batch_size=5)
    one_pass = labelled_numbers([loader.class_sample(0), loader.class_sample(0)])
    assert len(set(one_pass)) == 10
    assert set(one_pass) < set(MEMBERS[0])
    assert sorted(labelled_numbers([loader.class_sample(2)])) == [3, 11]
    assert labelled_numbers([loader.class_sample(1, ipc=3)]) == [1, 5, 7]
    assert labelled_numbers([loader.class_sample(0, ipc=99)]) == MEMBERS[0]
    for tensor in (*loader.class_sample(1), *loader.sample()[:2]):
        assert tensor.device.type == DEVICE


@pytest.mark.parametrize("ipc", [-1, 2])
def test_a_class_that_is_empty_or_unknown(make, ipc):
    loader = make(Numbered(), batch_size=5)
    with pytest.raises(DataError, match="Class 3 has no samples"):
        loader.class_sample(3, ipc)
    for unknown in (-1, 4):
        with pytest.raises(UsageError, match="the classes are 0 to 3"):
            loader.class_sample(unknown, ipc)


def test_the_attributes_that_idc_reads(make):
    dataset = Numbered()
    loader = make(dataset, batch_size=2)
    assert loader.dataset is dataset
    assert (loader.batch_size, loader.nclass, loader.cls_idx) == (2, 4, MEMBERS)
    assert isinstance(loader.class_sampler, ClassBatchSampler)
    assert loader.cls_targets.tolist() == [[0, 0], [1, 1], [2, 2], [3, 3]]
    assert loader.cls_targets.dtype == torch.long
    assert loader.device == ("cpu" if isinstance(loader, ClassDataLoader) else DEVICE)
    every_value = torch.arange(256, dtype=torch.uint8)
    assert torch.equal(loader.convert(every_value), ConvertImageDtype(torch.float)(every_value))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int32])
def test_other_types_come_out_as_they_are(make, dtype):
    loader = make(Numbered(dtype), batch_size=20)
    assert loader.convert is None
    assert loader.class_sample(2, ipc=2)[0][:, 0, 0, 0].tolist() == [3, 11]
    for batch in (loader.sample(), loader.class_sample(0), next(iter(loader))):
        assert batch[0].dtype == dtype


@pytest.mark.parametrize("kind", [tuple, torch.tensor, partial(np.array, dtype=np.uint8)])
def test_targets_of_any_kind(make, kind):
    assert make(Numbered(targets=kind(LABELS)), batch_size=2).cls_idx == MEMBERS


@pytest.mark.parametrize("label", [-1, 4, 1.5])
def test_a_wrong_label_is_named(make, label):
    with pytest.raises(DataError, match=f"Sample 1 of the dataset has the label {label}, but"):
        make(Numbered(targets=[0, label]), batch_size=2)


def test_a_dataset_without_classes_is_refused(make):
    with pytest.raises(UsageError, match="has no `targets`"):
        make([(torch.zeros(1), 0)], batch_size=2)


def test_a_run_repeats_under_manual_seed(make):
    def run(seed):
        torch.manual_seed(seed)
        loader = make(Noisy(), batch_size=4)
        batches = [next(iter(loader)), loader.sample(), *loader, loader.class_sample(0), *loader]
        return torch.cat([batch[0].cpu() for batch in batches])

    assert torch.equal(run(1), run(1))
    assert not torch.equal(run(1), run(2))


def test_no_global_seed_is_touched(make):
    def states():
        return torch.initial_seed(), random.getstate(), np.random.get_state()[1].tolist()

    torch.manual_seed(1234)
    before = states()
    orders = []
    for _ in range(2):
        loader = make(Numbered(), batch_size=4)
        orders.append(labelled_numbers([*loader, loader.sample(), loader.class_sample(1)]))
    assert states() == before
    assert orders[0] != orders[1]
