from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as tv

from shardsmith.core.errors import UsageError
from shardsmith.readers.torch import (
    MEANS,
    STDS,
    ColorJitter,
    Lighting,
    transform_cifar,
    transform_fashion,
    transform_imagenet,
    transform_mnist,
    transform_svhn,
)

EIGVAL = [0.2175, 0.0188, 0.0045]
EIGVEC = [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
NORMALIZE = tv.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
PHOTO = Image.fromarray(np.random.RandomState(0).randint(0, 256, (45, 70, 3), np.uint8))
IMAGE = tv.ToTensor()(PHOTO)
GREY = 0.299 * IMAGE[0] + 0.587 * IMAGE[1] + 0.114 * IMAGE[2]


def seeded(transform, image, seed=0):
    torch.manual_seed(seed)
    return transform(image)


@pytest.mark.parametrize(
    ("settings", "toward"),
    [((0.4, 0, 0), 0), ((0, 0.4, 0), GREY.mean()), ((0, 0, 0.4), GREY)],
    ids=["brightness", "contrast", "saturation"],
)
def test_each_jitter_blends_by_a_uniform_factor(settings, toward):
    way = toward - IMAGE
    factors = []
    for seed in range(400):
        change = seeded(ColorJitter(*settings), IMAGE, seed) - IMAGE
        factors.append(float((change * way).sum() / (way * way).sum()))
        assert torch.allclose(change, factors[-1] * way, atol=1e-6)
    quantiles = np.quantile(factors, [0, 0.25, 0.5, 0.75, 1])
    assert quantiles == pytest.approx([-0.4, -0.2, 0, 0.2, 0.4], abs=0.05)
    assert np.abs(factors).max() <= 0.4001


def test_jitter_is_not_clamped_and_leaves_its_input_alone():
    image = IMAGE.clone()
    results = torch.stack([seeded(ColorJitter(), image, seed) for seed in range(20)])
    assert results.min() < 0
    assert results.max() > 1
    assert torch.equal(image, IMAGE)
    assert torch.equal(ColorJitter(0, 0, 0)(image), IMAGE)


@pytest.mark.parametrize("transform", [ColorJitter(), Lighting(0.1, EIGVAL, EIGVEC)], ids=repr)
def test_a_batch_is_treated_as_its_images_are(transform):
    images = [IMAGE.double(), IMAGE.double() / 3]
    one_by_one = torch.stack([seeded(transform, image) for image in images])
    assert torch.allclose(seeded(transform, torch.stack(images)), one_by_one)


def test_a_grey_image_is_jittered_as_its_rgb_copy_is():
    grey = seeded(ColorJitter(), GREY[None])
    assert grey.shape == (1, 45, 70)
    assert torch.allclose(grey, seeded(ColorJitter(), GREY.expand(3, -1, -1)), atol=1e-6)


def test_lighting_adds_normal_noise_along_the_eigenvectors():
    torch.manual_seed(0)
    lighting, image = Lighting(0.1, EIGVAL, EIGVEC), IMAGE[:, :1, :2].double()
    shifts = torch.stack([lighting(image) - image for _ in range(4000)]).numpy()
    assert np.allclose(shifts[..., 0], shifts[..., 1])
    alphas = np.linalg.solve(EIGVEC, shifts[:, :, 0, 0].T).T / EIGVAL
    assert np.allclose(alphas.mean(0), 0, atol=0.006)
    assert np.allclose(np.cov(alphas.T), 0.01 * np.eye(3), atol=0.0008)
    assert np.mean(np.abs(alphas) < 0.1) == pytest.approx(0.683, abs=0.02)
    assert torch.equal(Lighting(0, EIGVAL, EIGVEC)(image), image)


@pytest.mark.parametrize("transform", [ColorJitter(), Lighting(0.1, EIGVAL, EIGVEC)], ids=repr)
def test_a_wrong_image_is_refused(transform):
    for image in (PHOTO, tv.PILToTensor()(PHOTO)):
        with pytest.raises(UsageError, match="needs a float tensor"):
            transform(image)
    with pytest.raises(UsageError, match=r"not \(45, 70, 3\)"):
        transform(IMAGE.permute(1, 2, 0))


FIT = [tv.Resize(32), tv.CenterCrop(32)]
USUAL = [tv.Resize(256), tv.CenterCrop(224)]


@pytest.mark.parametrize(
    ("arguments", "train_geometry", "test_geometry", "crop"),
    [
        ({"size": 32}, FIT, FIT, 32),
        ({"size": 32, "rrc_size": 20}, FIT, FIT, 20),
        ({"size": 32, "rrc": False}, FIT, FIT, None),
        ({"size": 0, "rrc_size": 20}, [], [], 20),
        ({"rrc_size": 20}, [tv.RandomResizedCrop(224)], USUAL, None),
    ],
)
def test_transform_imagenet_is_the_recipe(arguments, train_geometry, test_geometry, crop):
    augmentation = [tv.RandomResizedCrop(crop, scale=(0.5, 1))] if crop else []
    augmentation += [tv.RandomHorizontalFlip(), ColorJitter(0.4, 0.4, 0.4)]
    augmentation += [Lighting(0.1, EIGVAL, EIGVEC)]
    for seed, (augment, from_tensor, normalize) in enumerate(product([False, True], repeat=3)):
        train, test = transform_imagenet(
            augment=augment, from_tensor=from_tensor, normalize=normalize, **arguments
        )
        image, cast = (IMAGE, []) if from_tensor else (PHOTO, [tv.ToTensor()])
        last = [NORMALIZE] if normalize else []
        recipe = tv.Compose(train_geometry + cast + (augmentation if augment else []) + last)
        assert torch.equal(seeded(train, image, seed), seeded(recipe, image, seed))
        assert torch.equal(test(image), tv.Compose(test_geometry + cast + last)(image))


@pytest.mark.parametrize(
    ("make", "name", "augmentation"),
    [
        (transform_cifar, "cifar", [tv.RandomCrop(32, 4), tv.RandomHorizontalFlip()]),
        (transform_svhn, "svhn", [tv.RandomCrop(32, 4)]),
        (transform_mnist, "mnist", [tv.RandomCrop(28, 4)]),
        (transform_fashion, "fashion", [tv.RandomCrop(28, 4)]),
    ],
)
def test_the_transforms_of_the_small_datasets(make, name, augmentation):
    photo = PHOTO if len(MEANS[name]) == 3 else PHOTO.convert("L")
    image, normalize = tv.ToTensor()(photo), tv.Normalize(MEANS[name], STDS[name])
    train, test = make(augment=True)
    for seed in range(8):
        expected = seeded(tv.Compose([*augmentation, normalize]), image, seed)
        assert torch.equal(seeded(train, photo, seed), expected)
    assert torch.equal(test(photo), normalize(image))
    assert torch.equal(make(from_tensor=True, normalize=False)[0](image), image)


def test_size_0_needs_rrc_size():
    with pytest.raises(UsageError, match="rrc_size must be above 0"):
        transform_imagenet(size=0)


def test_channel_statistics():
    cifar = ([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010])
    assert {name: (MEANS[name], STDS[name]) for name in MEANS | STDS} == {
        "imagenet": (NORMALIZE.mean, NORMALIZE.std),
        **dict.fromkeys(["cifar", "cifar10", "cifar100"], cifar),
        "svhn": ([0.4377, 0.4438, 0.4728], [0.1980, 0.2010, 0.1970]),
        "mnist": ([0.1307], [0.3081]),
        "fashion": ([0.2861], [0.3530]),
    }
