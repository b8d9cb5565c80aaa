"""A new version of images with masks keeps faith with an earlier one."""

import numpy as np
import pytest

from shardsmith.checks.diff import diff
from shardsmith.checks.validate import validate
from shardsmith.pipelines.segmentation import segmentation
from tests.support.files import put
from tests.support.growing import BASE, image, require_sound, shard_contents
from tests.support.image_bytes import saved
from tests.support.written import segments


def add_pairs(source, numbers):
    for number in numbers:
        put(source / f"images/{250 - number}.png", image(number))
        put(source / f"masks/{250 - number}.png", saved(np.full((8, 8), number % 3, np.uint8)))


@pytest.mark.parametrize(("then", "now", "held_out"), [(19, 40, 0), (20, 40, 2), (20, 19, 1)])
def test_segmentation_keeps_the_default_share_that_it_began_with(tmp_path, then, now, held_out):
    add_pairs(tmp_path / "then", range(then))
    add_pairs(source := tmp_path / "now", range(now))
    segmentation(tmp_path / "then", tmp_path / "v1", size=8, workers=1)
    segmentation(source, tmp_path / "v2", size=8, extend=tmp_path / "v1", workers=1)
    assert len(segments(tmp_path / "v2", "val")) == held_out
    assert diff(tmp_path / "v1", tmp_path / "v2").counts["moved_split"] == 0
    require_sound(tmp_path / "v2", source)


def test_segmentation_keeps_its_places_and_its_shards(tmp_path):
    source, v1, v2 = tmp_path / "pairs", tmp_path / "v1", tmp_path / "v2"
    options = {**BASE, "masks": source / "masks", "partition": "dirichlet"}
    add_pairs(source, range(30))
    segmentation(source / "images", v1, **options)
    add_pairs(source, range(30, 40))
    segmentation(source / "images", v2, extend=v1, **options)
    assert set(shard_contents(v1)) < set(shard_contents(v2))
    assert {kind: n for kind, n in diff(v1, v2).counts.items() if n} == {"added": 10}
    assert validate(v2, source=source / "images", masks=source / "masks", workers=1).ok
