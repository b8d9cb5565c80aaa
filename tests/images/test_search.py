import csv
import hashlib
import io
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from shardsmith.images.search import near_pairs
from shardsmith.images.signatures import correlate, details, outlines, signature
from tests.support.scenes import EDITS, cropped, jpeg, scene


def signed(images):
    return np.stack([signature(e if isinstance(e, bytes) else np.asarray(e)) for e in images])


def pairs_of(signatures):
    first, second, _ = near_pairs(signatures)
    return {tuple(sorted(pair)) for pair in zip(first.tolist(), second.tolist(), strict=True)}


@pytest.fixture(scope="module")
def strangers():
    """Enough to need trees of several leaves."""
    return signed(scene(number) for number in range(700))


@pytest.mark.parametrize("edit", EDITS)
def test_edited_images_are_found_among_strangers_and_nothing_else(strangers, edit):
    edited = signed(EDITS[edit](scene(number)) for number in range(40))
    found, planted = pairs_of(np.vstack([strangers, edited])), {(n, 700 + n) for n in range(40)}
    assert found <= planted
    assert len(found) >= 38


def test_95_percent_of_edited_photographs_are_found(real_data):
    photos = [Image.open(path).convert("RGB") for path in sorted(real_data.glob("photos/*/*.jpg"))]
    for photo in photos:
        photo.thumbnail((320, 320))
    assert len(photos) > 40
    for name, edit in EDITS.items():
        found = pairs_of(signed([*photos, *map(edit, photos)]))
        hits = sum((n, len(photos) + n) in found for n in range(len(photos)))
        assert hits >= 0.95 * len(photos), name


def test_60_percent_of_the_pairs_that_cifair_judged_are_found(real_data):
    with (real_data / "cifair/pairs.csv").open() as file:
        judged = [(row["test"], row["train"]) for row in csv.DictReader(file)]
    names = sorted({name for pair in judged for name in pair})
    found = pairs_of(signed((real_data / "cifair" / name).read_bytes() for name in names))
    assert sum((names.index(a), names.index(b)) in found for a, b in judged) >= 0.6 * len(judged)


def test_no_two_people_are_joined_among_aligned_faces(real_data):
    paths = sorted(real_data.glob("orl_faces/*/*.pgm"))
    found = pairs_of(signed(path.read_bytes() for path in paths))
    assert len(paths) == 400
    assert all(paths[a].parent == paths[b].parent for a, b in found)


def test_blanks_gradients_and_stripes_match_nothing():
    y, x = np.mgrid[:64, :64]
    patterns = (0 * x, 3 * x, x + y, x // 8 % 2 * 200, y // 32 * 150)
    flat = [np.uint8(each + grey)[..., None] for each in patterns for grey in (0, 20, 50)]
    assert pairs_of(signed([*flat, *(jpeg(Image.fromarray(e[..., 0])) for e in flat)])) == set()


def test_ink_on_a_transparent_ground_is_seen_as_on_white():
    ink, file = Image.new("RGBA", (160, 120)), io.BytesIO()
    ink.putalpha(scene(0).convert("L"))
    ink.save(file, "PNG")
    assert pairs_of(signed([file.getvalue(), jpeg(ImageOps.invert(scene(0)))])) == {(0, 1)}


def test_a_shared_frame_makes_no_match():
    framed = [Image.new("RGB", (200, 160), "white") for _ in range(8)]
    for number, image in enumerate(framed):
        image.paste(scene(number).point(lambda value: value // 3), (20, 20))
    assert pairs_of(signed(framed)) == set()


def test_look_alikes_stay_apart_but_a_copy_among_them_is_found():
    def digit(number):
        rng, image = random.Random(number), Image.new("RGB", (112, 112))
        corners = ((28, 24), (84, 24), (64, 56), (48, 96))
        points = [(x + rng.gauss(0, 5), y + rng.gauss(0, 5)) for x, y in corners]
        ImageDraw.Draw(image).line(points, "white", rng.randrange(7, 14), "curve")
        return image

    sevens = signed([*map(digit, range(300)), jpeg(digit(0))])
    # Most are as close to some other as an edited photograph is to its original.
    edges = details(sevens)
    assert (correlate(np.repeat(edges[:1], 299, 0), edges[1:300])[0] > 750).sum() > 10
    found = pairs_of(sevens)
    assert (0, 300) in found
    assert len(found) < 30


def test_twenty_versions_of_one_image_are_no_crowd_in_a_large_set():
    rng = np.random.RandomState(0)
    others = rng.randint(0, 256, (2100, 32, 32), np.uint8)
    versions = signed(cropped(scene(0), *rng.uniform(0, 0.03, 4)) for _ in range(20))
    assert {row for pair in pairs_of(np.vstack([versions, others])) for row in pair} == {*range(20)}


def test_the_order_of_the_images_makes_no_difference(strangers):
    edited = signed(jpeg(cropped(scene(n), n / 250, 0, 0, 0.05)) for n in range(60))
    images = np.vstack([strangers, edited])
    order = np.random.RandomState(0).permutation(len(images))
    shuffled = {tuple(sorted(order[list(pair)].tolist())) for pair in pairs_of(images[order])}
    assert shuffled == pairs_of(images)
    assert 0 < len(shuffled) < 60  # some lie at the threshold


def test_the_same_pixels_give_the_same_numbers_on_every_machine():
    """A change here moves the holdouts of --near-duplicates, and so needs a new output version."""
    rng = np.random.RandomState(0)
    blocks = rng.randint(0, 256, (300, 12, 12, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    extremes = rng.randint(0, 2, (20, 32, 32, 1), np.uint8) * np.uint8(255)
    images = signed(
        [*blocks, *(each[n % 7 :, n % 5 :] for n, each in enumerate(blocks)), *extremes]
    )
    found = near_pairs(images)
    numbers = (images, outlines(images), details(images), *(each.astype("<i8") for each in found))
    assert len(found.first) > 200
    assert (
        hashlib.sha256(b"".join(each.tobytes() for each in numbers)).hexdigest()[:16]
        == "0db0e7e0a0c2e3d0"
    )


@pytest.mark.parametrize("count", [0, 1, 2, 17, 257])
def test_any_number_of_equal_signatures_is_one_family(count):
    found = pairs_of(np.repeat(signed([scene(0)]), count, 0))
    assert {row for pair in found for row in pair} == set(range(count if count > 1 else 0))
