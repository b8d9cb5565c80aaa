"""Where the pipelines that read record files may write."""

import pytest

from shardsmith.core.errors import ShardsmithError
from shardsmith.pipelines.cifar import cifar
from shardsmith.pipelines.face import face
from shardsmith.pipelines.imagenet import imagenet
from tests.support.files import files_below
from tests.support.plain_cifar import write_cifar
from tests.support.plain_recordio import images, write_rec
from tests.support.plain_tfrecord import labelled, write_shard

BUILDS = {
    "face": (face, "split_pretrain_1", {"identities": 1, "clients": 1, "min_images": 1}),
    "cifar": (cifar, "dataset_split_1", {"clients": 1}),
    "imagenet": (imagenet, "", {"num_classes": 1, "train_shards": 1}),
}


@pytest.fixture(params=BUILDS)
def case(request, tmp_path):
    """A source at an awkward path, a function that builds from it, and its dataset's folder."""
    source = tmp_path / "é 漢 [*] $x 'q' ~"
    write_rec(source, images([1, 2]))
    if request.param == "cifar":
        write_cifar(source, count=5)
    write_shard(source / "train-0-of-1", [labelled("a", 1)])
    function, folder, options = BUILDS[request.param]
    return source, lambda out, **more: function(source, out, workers=1, **options, **more), folder


def test_a_dry_run_foresees_the_records_and_writes_nothing(case, tmp_path):
    source, build, _ = case
    before = files_below(source)
    (planned,) = build(tmp_path / "out", dry_run=True).datasets
    assert not (tmp_path / "out").exists()
    assert planned.records == build(tmp_path / "out").datasets[0].records > 0
    assert files_below(source) == before


def test_the_source_and_other_peoples_files_are_left_alone(case, tmp_path):
    source, build, folder = case
    (tmp_path / "taken" / folder).mkdir(parents=True)
    (tmp_path / "taken" / folder / "thesis.tex").write_text("mine")
    before = files_below(tmp_path)
    for out in (source, source / "below", tmp_path / "taken"):
        with pytest.raises(ShardsmithError, match=out.name.replace("[*] $", ".*")):
            build(out)
    assert files_below(tmp_path) == before
