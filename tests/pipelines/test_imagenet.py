import itertools
import random

import pytest

from shardsmith.cli.main import main
from shardsmith.core.errors import DataError
from shardsmith.pipelines.imagenet import imagenet
from tests.support.files import files_below, json_of
from tests.support.plain_tfrecord import labelled, read_examples, unframed, write_shard

LABEL, IMAGE = "image/class/label", "image/encoded"
NAMES = ["tench, Tinca tinca", "crane", "crane", "sea lion"]
TRAIN = [labelled(f"{n}", n % 4 + 1, text=NAMES[n % 4], synset=f"n{n % 4:08d}") for n in range(12)]


@pytest.fixture
def source(tmp_path):
    return write_shard(tmp_path / "source/train-0-of-1", TRAIN).parent


def subset(source, **options):
    out = source.with_name("out")
    imagenet(source, out, **{"train_shards": 2, "workers": 1, **options})
    return read_examples(*sorted((out / "train").iterdir()))


def expected(examples, chosen, base=1):
    kept = (each for each in examples if each[LABEL][0] in chosen)
    return [{LABEL: [chosen.index(each[LABEL][0]) + base], IMAGE: each[IMAGE]} for each in kept]


def test_records_that_tensorflow_wrote(real_data, tmp_path):
    source = real_data / "imagenet_tfrecords"
    flags = "--num_classes 3 --train_num_shards 7 --valid_num_shards 2 --seed 5 --workers 1"
    assert main(["imagenet", str(source), str(tmp_path / "out"), *flags.split()]) == 0
    chosen = random.Random(5).sample(range(10), 3)
    for split, count in (("train", 7), ("validation", 2)):
        wanted = expected(read_examples(*sorted(source.glob(f"{split}-*"))), chosen)
        shards = [tmp_path / f"out/{split}/{split}-{n:05d}-of-{count:05d}" for n in range(count)]
        assert read_examples(*shards) == wanted
        for n, shard in enumerate(shards):
            sizes = [len(data) + 16 for data in unframed(shard.read_bytes())]
            assert len(sizes) == len(wanted) // count + (n < len(wanted) % count)
            pairs = zip(itertools.accumulate([0, *sizes]), sizes, strict=False)
            index = tmp_path / f"out/idx_files/{split}/{shard.name}.idx"
            assert index.read_text() == "".join(f"{at} {size}\n" for at, size in pairs)


@pytest.mark.parametrize("classes", ["4,1", "n00000003,n00000000", "Sea Lion,tench"])
def test_listed_classes_without_a_validation_split(classes, source, caplog):
    write_shard(source / "test-0-of-1", [{IMAGE: [b"has no label, and is not read"]}])
    assert subset(source, classes=classes, label_base=0) == expected(TRAIN, [4, 1], 0)
    assert json_of(source.with_name("out") / "classes.json") == [
        {"label": 0, "source": 4, "name": NAMES[3]},
        {"label": 1, "source": 1, "name": NAMES[0]},
    ]
    assert "no validation split" in caplog.text


@pytest.mark.parametrize(("first", "given", "base"), [(0, None, 0), (1, None, 1), (2, 1, 1)])
def test_wordnet_ids_by_index(first, given, base, tmp_path):
    labels = [*range(first, 1000), *range(1000 + (first > 1), 1000 + first + (first > 1))]
    examples = [labelled(f"{label}", label) for label in labels]
    source = write_shard(tmp_path / "source/train", examples).parent
    found = subset(source, classes="n02979186,n02102040", source_label_base=given)
    assert found == expected(examples, [482 + base, 217 + base])


@pytest.mark.parametrize(
    ("labels", "words"),
    [([*range(1, 1000), 1001], "Set source_label_base"), ([0, 217], "not ImageNet's 1,000")],
)
def test_wordnet_ids_that_cannot_be_placed(tmp_path, labels, words):
    source = write_shard(tmp_path / "source/train", [labelled("a", n) for n in labels]).parent
    with pytest.raises(DataError, match=words):
        subset(source, classes="imagenette")


def test_keep_features_shuffle_and_workers(source):
    options = {"classes": "1,2,3,4", "keep_features": True, "shuffle": True}
    found, files = subset(source, **options), files_below(source.with_name("out"))
    assert found != TRAIN
    assert sorted(found, key=TRAIN.index) == TRAIN
    subset(source, **options, workers=4)
    assert files_below(source.with_name("out")) == files
    assert subset(source, **options, seed=1) != found


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_classes": 5}, "has 4 classes, but num_classes is 5"),
        ({"num_classes": 1, "train_shards": 4}, "3 train records, but train_shards is 4"),
        ({"classes": "crane,9,4,sea lion"}, r"(?s)crane .*\(2, 3\).*9 is not.*lion is listed more"),
    ],
)
def test_refusals(options, message, source):
    with pytest.raises(DataError, match=message):
        subset(source, **options)


def test_a_damaged_record_fails_or_is_skipped(source):
    shard = source / "train-0-of-1"
    shard.write_bytes(shard.read_bytes().replace(b"Tinca", b"Tinka", 1))
    with pytest.raises(DataError, match="train-0-of-1, record 0 at offset 0: fails its CRC"):
        subset(source, classes="1")
    assert subset(source, classes="1", on_error="skip") == expected(TRAIN[1:], [1])
    assert len(json_of(source.with_name("out") / "manifest.json")["skipped"]) == 1


def test_a_test_split_is_left_out_by_name(source, caplog):
    write_shard(source / "test-0-of-1", TRAIN)
    assert subset(source, classes="1,2") == expected(TRAIN, [1, 2])
    assert "its test split (1 shard) is left out" in caplog.text
