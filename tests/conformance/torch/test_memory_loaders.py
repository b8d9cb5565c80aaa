import numpy as np
import pytest
import torch
from PIL import Image

from shardsmith.core.errors import DataError, UsageError
from shardsmith.readers.torch import ClassMemDataLoader, ClassMemDataLoader_indices
from tests.support.torch_datasets import (
    EVERY_SAMPLE,
    LABELS,
    Numbered,
    Whole,
    labelled_numbers,
    numbered_pixels,
    numbers,
)


class Listed(list):
    nclass = 1

    @property
    def targets(self):
        return [0] * len(self)


def on_cpu(dataset):
    return ClassMemDataLoader(dataset, 4, device="cpu")


def test_each_sample_is_read_once_into_one_tensor():
    dataset = Numbered()
    loader = on_cpu(dataset)
    labelled_numbers([*loader, loader.sample(), loader.class_sample(0)])
    assert dataset.reads == 20
    assert loader.data.dtype == torch.uint8
    assert np.array_equal(loader.data, numbered_pixels())
    assert loader.targets.tolist() == LABELS


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_offered_pixels_are_shared(kind):
    pixels = numbered_pixels()
    dataset = Whole(kind(pixels))
    loader = on_cpu(dataset)
    assert dataset.reads == 1
    assert loader.data.data_ptr() == pixels.ctypes.data
    assert sorted(labelled_numbers(loader)) == EVERY_SAMPLE


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("mode", "shared"), [("c", True), ("r", False)])
def test_a_mapped_file_is_never_written(tmp_path, mode, shared):
    np.save(tmp_path / "images.npy", numbered_pixels())
    mapped = np.load(tmp_path / "images.npy", mmap_mode=mode)
    loader = on_cpu(Whole(mapped))
    assert (loader.data.data_ptr() == mapped.ctypes.data) is shared
    loader.data.zero_()
    assert np.array_equal(np.load(tmp_path / "images.npy"), numbered_pixels())


@pytest.mark.parametrize(
    "offer",
    [None, numbered_pixels() + 1, numbered_pixels()[:5], numbered_pixels().astype(np.float32)],
    ids=["none", "other values", "too few", "other type"],
)
def test_an_offer_that_does_not_hold_is_passed_over(offer):
    loader = on_cpu(Whole(offer))
    assert loader.data.dtype == torch.uint8
    assert np.array_equal(loader.data, numbered_pixels())


def test_changing_a_batch_leaves_the_data_alone():
    loader = on_cpu(Numbered(torch.float32))
    for tensor in (*loader.class_sample(0, ipc=1), *loader.sample()):
        tensor.fill_(99)
    assert np.array_equal(loader.data, numbered_pixels())
    assert loader.targets.tolist() == LABELS


def test_the_device_is_named_by_a_string():
    loader = ClassMemDataLoader(Numbered(), 4, device=torch.device("meta"))
    assert loader.device == "meta"
    assert all(tensor.is_meta for tensor in (loader.data, loader.cls_targets, *loader.sample()))


def test_numpy_samples_and_no_samples():
    mirrored = np.array([0, 255], np.uint8)[::-1]
    assert on_cpu(Listed([(mirrored, 0)])).sample()[0].tolist() == [[1, 0]]
    assert list(on_cpu(Listed())) == []


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (torch.zeros(1), r"Sample 1 .* of shape \(1,\), but sample 0 .* of shape \(3,\)"),
        (torch.zeros(3, dtype=torch.uint8), "Sample 1 of the dataset is torch.uint8"),
        (Image.new("RGB", (2, 2)), "Sample 1 of the dataset is of type Image"),
    ],
)
def test_samples_that_cannot_share_a_tensor(second, message):
    with pytest.raises(DataError, match=message):
        on_cpu(Listed([(torch.zeros(3), 0), (second, 0)]))


def test_indices_name_the_samples_of_their_batch():
    loader = ClassMemDataLoader_indices(Numbered(), 6)
    for data, _, indices in [*loader, loader.sample()]:
        assert indices == numbers(data)
    assert len(loader.class_sample(0)) == 2


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_selected_indices(kind):
    loader = ClassMemDataLoader_indices(Numbered(), 6)
    batch = loader.sample(kind([7, 0, 7, -1]))
    assert labelled_numbers([batch]) == batch[2] == [7, 0, 7, 19]
    assert loader.sample(kind([]))[0].shape == (0, 3, 2, 2)


@pytest.mark.parametrize("wrong", [20, -21, 0.5, True])
def test_a_wrong_selection(wrong):
    with pytest.raises(UsageError, match=f"select_indices holds {wrong}, but"):
        ClassMemDataLoader_indices(Numbered(), 6).sample([wrong])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32])
def test_batches_of_many_megabytes(dtype):
    torch.manual_seed(0)
    pixels = torch.randint(0, 256, (6, 3, 512, 512), dtype=torch.uint8).to(dtype)
    loader = on_cpu(Listed((image, 0) for image in pixels))
    data, _ = loader.class_sample(0, ipc=6)
    loader.sample()  # must not reuse the memory of the batch before
    expected = pixels / 255 if dtype == torch.uint8 else pixels
    assert data.dtype == expected.dtype
    assert torch.equal(data, expected)
    data.requires_grad_().sum().backward()  # condensation optimises images drawn this way
    assert data.grad.min() == 1


def test_gradients_reach_data_that_is_being_learnt():
    loader = on_cpu(Numbered(torch.float32))
    loader.data.requires_grad_()
    loader.class_sample(2)[0].sum().backward()
    assert loader.data.grad[:, 0, 0, 0].nonzero().flatten().tolist() == [3, 11]
