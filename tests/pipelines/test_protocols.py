"""The protocols of federated-learning papers, from files to shards and back."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest

from shardsmith.checks.validate import validate
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.split import split
from tests.support.files import files_below, json_of, put
from tests.support.image_bytes import by_pillow, noise, saved
from tests.support.written import FORMATS, images

CLASSES = ("ant", "bee", "cat", "dog")
SITES = ("art", "photo", "toy")
# In the order of the index. Sample n has the class n // 30, or n % 120 // 9 in the test split.
NAMES = [
    f"{part}/{name}/{number:02d}.png"
    for part, count in (("train", 30), ("test", 9))
    for name in CLASSES
    for number in range(count)
]
LABELS = [CLASSES.index(name.split("/")[1]) for name in NAMES]


def image_of(sample):
    """All red is the sample's number. One corner is green, which shows how it is turned."""
    pixels = np.zeros((4, 4, 3), np.uint8)
    pixels[..., 0], pixels[0, 3, 1] = sample, 255
    return pixels


def records(folder, part):
    """The sample, the label and the angle of each record."""
    corners = {0: (0, 3), 90: (0, 0), 180: (3, 0), 270: (3, 3)}  # counter-clockwise
    return [
        (int(pixels[0, 0, 0]), label, next(a for a, at in corners.items() if pixels[at][1]))
        for pixels, label in images(folder, part)
    ]


def shards_of(out):
    """All files but those that state the parameters: the manifest and the dataset card."""
    stating = ("manifest.json", "README.md")
    return {name: data for name, data in files_below(out).items() if name not in stating}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("protocols")
    for sample, name in enumerate(NAMES):
        put(root / "photos" / name, saved(image_of(sample)))
    rows = "".join(f"{name},{SITES[sample % 3]}\n" for sample, name in enumerate(NAMES))
    put(root / "sites.csv", f"path,site\n{rows}")
    put(root / "bad.txt", "train/ant/03.png\ntrain/bee/2[0-4].png\ntest/cat/00.png\n")
    return root / "photos"


def drawn_options(rng, source):
    """Any protocols that go together."""
    sites = {"by": "site", "metadata": source.parent / "sites.csv"}
    options = rng.choice(
        [
            {"partition": "iid", "clients": 3},
            {"partition": "dirichlet", "clients": 4, "alpha": 1, "min_size": 4},
            {
                "partition": "extended-dirichlet",
                "clients": 3,
                "classes_per_client": 2,
                "min_size": 4,
            },
            {"partition": "by-class", "clients": 2},
            {"partition": "natural", "clients": 4, **sites},
        ]
    )
    options |= rng.choice(
        [
            {},
            {"deal_test": True},
            {"client_test": 0.25},
            {"pool_splits": True, "client_test": 0.25},
            {"pool_splits": True, "test": 0.2, "deal_test": True},
            {"pool_splits": True, "test_values": "toy", **sites},
        ]
    )
    options |= rng.choice([{}, {"val": 0.1}, {"folds": 4, "fold": rng.randrange(4)}])
    for more in (
        {"exclude": source.parent / "bad.txt"},
        {"long_tail": 3},
        {"label_noise": 0.4, "noisy_clients": 0.5},
        {"rotate": "0,90,180,270"},
    ):
        options |= more if rng.random() < 0.5 else {}
    return options


@pytest.mark.parametrize("seed", range(24))
def test_protocols_compose(source, tmp_path, seed):
    rng, out = random.Random(seed), tmp_path / "out"
    options = drawn_options(rng, source)
    shared = {"format": FORMATS[seed % len(FORMATS)], "seed": seed, "workers": 1}
    split(source, out, **options, **shared)

    placed = [each for part in ("val", "test") for each in records(out, part)]
    assert all(each[1:] == (LABELS[each[0]], 0) for each in placed)
    at_root, wrong, dealt = {sample for sample, *_ in records(out, "test")}, [], []
    for client, folder in enumerate(sorted(out.glob("client_*"))):
        train, test = records(folder, "train"), records(folder, "test")
        assert {angle for *_, angle in train + test} == {90 * client if "rotate" in options else 0}
        assert bool(test) == bool({"deal_test", "client_test"} & set(options))
        assert all(label == LABELS[sample] for sample, label, _ in test)
        wrong += [
            [n, CLASSES[label], CLASSES[LABELS[n]]] for n, label, _ in train if label != LABELS[n]
        ]
        placed += train
        (dealt if "deal_test" in options else placed).extend(test)
    dropped = [
        NAMES.index(each["item"]) for each in json_of(out / "manifest.json").get("dropped", [])
    ]
    assert sorted([sample for sample, *_ in placed] + dropped) == list(range(len(NAMES)))
    assert sorted(sample for sample, *_ in dealt) == (sorted(at_root) if dealt else [])
    assert sorted(wrong) == json_of(out / "partition.json").get("noisy_labels", [])
    assert bool(wrong) == ("label_noise" in options)

    found = validate(out, source=source, workers=1)
    assert (found.errors, found.warnings) == ([], [])
    files = {"from_partition": out / "partition.json", "metadata": options.get("metadata")}
    split(source, tmp_path / "again", **files, **shared)
    assert shards_of(tmp_path / "again") == shards_of(out)


@pytest.mark.parametrize("clients", [None, 3])
def test_indices_count_what_shards_hold(source, tmp_path, clients):
    options = {"label_noise": 0.3, "exclude": source.parent / "bad.txt", "classes": "dog,bee,cat"}
    options |= {"clients": clients, "deal_test": bool(clients), "workers": 1}
    for name in ("indices", "array"):
        split(source, tmp_path / name, format=name, **options)
        assert validate(tmp_path / name, source=source, workers=1).errors == []
    one, other = (json_of(tmp_path / name / "manifest.json") for name in ("indices", "array"))
    assert one["label_counts"] == other["label_counts"]


@pytest.mark.parametrize(
    "text",
    [
        "train/ant/03.png\ntrain/bee/0*\ntest/dog/\n",
        'path;why\n"train/ant/03.png";a, b\ntrain/bee/0*;blurred\ntest/dog/;\n',
        '\ufeffFile Name,\r\n"./train/ant/03.png",\r\n\r\n# blurred\r\n'
        "train\\bee\\0?.png,\r\ntest/dog/*",
    ],
)
def test_exclude_drops_by_name_and_glob(source, tmp_path, caplog, text):
    split(source, tmp_path / "out", exclude=put(tmp_path / "list.txt", text), workers=1)
    gone = [3, *range(30, 40), *range(147, 156)]
    dropped = json_of(tmp_path / "out/manifest.json")["dropped"]
    assert [each["item"] for each in dropped] == [NAMES[sample] for sample in gone]
    assert all(each["reason"].startswith("is excluded by") for each in dropped)
    kept = [sample for part in ("train", "test") for sample, *_ in records(tmp_path / "out", part)]
    assert sorted(kept + gone) == list(range(len(NAMES)))
    assert not caplog.records


def test_exclude_reports_what_matches_nothing_and_comes_before_per_class(source, tmp_path, caplog):
    listed = put(tmp_path / "list.txt", "train/ant/00.png\nant/01.png\n")
    split(source, tmp_path / "out", exclude=listed, per_class=2, workers=1)
    assert "no sample matches 1 entry: ant/01.png (line 2)" in caplog.text
    assert [sample for sample, *_ in records(tmp_path / "out", "train")][:3] == [1, 2, 30]


def test_the_tail_follows_the_order_of_the_chosen_classes(source, tmp_path):
    split(source, tmp_path / "out", classes="dog,ant,cat", long_tail=9, workers=1)
    counts = Counter(CLASSES[LABELS[n]] for n, *_ in records(tmp_path / "out", "train"))
    assert counts == {"dog": 30, "ant": 10, "cat": 3}


@pytest.mark.parametrize("output", ["folder", "webdataset"])
def test_a_jpeg_is_turned_without_loss(tmp_path, output):
    for number in range(4):
        put(tmp_path / f"photos/{number % 2}/{number}.jpg", saved(noise(8 + number, 20), "JPEG"))
    split(tmp_path / "photos", tmp_path / "out", format=output, clients=1, rotate=90, workers=1)
    turned = {
        np.asarray(by_pillow(path.read_bytes()).rotate(90, expand=True)).tobytes()
        for path in tmp_path.glob("photos/*/*")
    }
    assert {pixels.tobytes() for pixels, _ in images(tmp_path / "out/client_0000")} == turned
    assert validate(tmp_path / "out", source=tmp_path / "photos", workers=1).errors == []


def test_validate_finds_noise_and_turns_that_are_not_the_recorded_ones(source, tmp_path):
    for name, seed, angles in (("out", 0, "0,90"), ("other", 0, "0,180")):
        share = 0.2 if name == "out" else 0.4
        split(source, tmp_path / name, clients=2, seed=seed, rotate=angles, label_noise=share)
    put(tmp_path / "out/partition.json", (tmp_path / "other/partition.json").read_bytes())
    messages = " ".join(f.message for f in validate(tmp_path / "out", source=source).errors)
    assert "differs from train/" in messages
    assert "of the source is of" in messages


@pytest.mark.parametrize("clients", [None, 2])
def test_noisy_labels_are_no_source_for_a_holdout(source, tmp_path, clients):
    split(source, tmp_path / "noisy", clients=clients, label_noise=0.5, workers=1)
    with pytest.raises(DataError, match="noisy: has label noise"):
        split(tmp_path / "noisy", tmp_path / "out", val=0.3, workers=1)


@pytest.mark.parametrize("output", ["folder", "webdataset", "recordio", "array"])
@pytest.mark.parametrize("clients", [None, 3])
def test_label_conflicts_go_by_the_true_labels(tmp_path, output, clients):
    """Every image is there three times. Only image 0 is also in another class."""
    for sample, copy in itertools.product(range(12), range(3)):
        put(tmp_path / f"in/{CLASSES[sample % 4]}/{sample}-{copy}.png", saved(image_of(sample)))
    put(tmp_path / "in/dog/stray.png", saved(image_of(0)))
    options = {"clients": clients, "label_noise": 0.5, "val": 0.2, "workers": 1}
    split(tmp_path / "in", tmp_path / "out", format=output, **options)
    (found,) = validate(tmp_path / "out", workers=1).datasets
    assert found.label_conflicts == 1
    (pair,) = found.pairs
    assert {pair.first.label, pair.second.label} == {"ant", "dog"}


def test_a_partition_is_refused_for_another_test_split(source, tmp_path):
    split(source, tmp_path / "out", clients=2, deal_test=True, format="indices", workers=1)
    for sample, name in enumerate(NAMES):
        put(tmp_path / "other" / name.replace("test/ant/00", "test/bee/x"), saved(image_of(sample)))
    with pytest.raises(DataError, match="other validation or test samples"):
        split(
            tmp_path / "other", tmp_path / "again", from_partition=tmp_path / "out/partition.json"
        )


@pytest.mark.parametrize("kind", ["webdataset", "pfllib"])
def test_a_dealt_dataset_is_a_source_with_each_test_sample_once(source, tmp_path, kind):
    dealt, applied, again = (tmp_path / name for name in ("dealt", "applied", "again"))
    split(source, dealt, clients=2, deal_test=True, format=kind, workers=1)
    split(source, applied, from_partition=dealt / "partition.json", format=kind, workers=1)
    for each in (dealt, applied):
        split(each, again, format="array", workers=1)
        assert sorted(sample for sample, *_ in records(again, "test")) == list(range(120, 156))


def test_summaries_keep_the_clients_test_sets_apart(source, tmp_path, capsys):
    for dry_run in (True, False):
        built = split(source, tmp_path / "out", clients=2, client_test=0.25, dry_run=dry_run)
        assert "(train 90, test 36, client test 30)" in str(built)
    for command in ("validate", "inspect"):
        assert main([command, str(tmp_path / "out"), "--workers", "1"]) == 0
        assert "90 train, 36 test, 30 client test" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(4))
def test_holdouts_leave_training_the_only_sound_image_of_a_class(tmp_path, seed):
    for sample in range(24):
        image = saved(image_of(sample))
        put(
            tmp_path / f"photos/{sample // 12}/{sample:02d}.png",
            image[: 50 if sample > 12 else None],
        )
    options = {"val": 0.4, "clients": 3, "client_test": 0.2, "seed": seed, "holdout_seed": seed}
    split(tmp_path / "photos", tmp_path / "out", on_error="skip", workers=1, **options)
    clients = sorted(tmp_path.glob("out/client_*"))
    assert (12, 1, 0) in [each for folder in clients for each in records(folder, "train")]
    assert all(records(folder, "train") and records(folder, "test") for folder in clients)
    assert len(json_of(tmp_path / "out/manifest.json")["skipped"]) == 11
    assert validate(tmp_path / "out", source=tmp_path / "photos", workers=1).errors == []


def test_a_skip_while_writing_may_not_take_a_held_out_class_from_training(tmp_path):
    for sample in range(7):
        put(tmp_path / f"photos/{sample // 6}/{sample}.png", saved(image_of(sample)))
    white_ink = np.full((4, 4, 4), 255, np.uint8)  # decodes, but is blank on a white ground
    white_ink[:2, :, 3] = 0
    put(tmp_path / "photos/1/7.png", saved(white_ink))
    outcomes = set()
    for seed in range(8):
        options = {"format": "array", "val": 0.5, "holdout_seed": seed, "on_error": "skip"}
        try:
            split(tmp_path / "photos", tmp_path / str(seed), workers=1, **options)
            outcomes.add(validate(tmp_path / str(seed), workers=1).ok)
        except DataError as error:
            outcomes.add("leaves no training sample of class 1" in str(error) and "refused")
    assert outcomes == {True, "refused"}


def test_dropping_a_whole_class_is_refused(source, tmp_path):
    with pytest.raises(DataError, match="no training sample of class bee"):
        split(source, tmp_path / "out", exclude=put(tmp_path / "list.txt", "train/bee/*"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"clients": 2, "deal_test": True, "client_test": 0.2}, "deal_test and client_test"),
        ({"clients": 2, "deal_test": True, "pool_splits": True}, "pool_splits .* deal_test"),
        ({"clients": 2, "deal_test": True, "by": "a", "test_values": "b"}, "deal_test and test_v"),
        ({"deal_test": True}, "deal_test is set, but clients is missing"),
        ({"rotate": "0,90"}, "rotate is set, but clients is missing"),
        ({"clients": 2, "rotate": "45"}, "must be 0, 90, 180 or 270"),
        ({"clients": 2, "rotate": "90", "format": "indices"}, "rotate .* format is indices"),
        ({"clients": 2, "format": "pfllib"}, "format is pfllib.*client_test"),
        ({"clients": 2, "noisy_clients": 0.5}, "noisy_clients is set, but label_noise is missing"),
        ({"long_tail": 0.01}, "give 100"),
        ({"from_partition": "p.json", "long_tail": 10}, "from_partition and long_tail"),
    ],
)
def test_senseless_combinations_are_refused_before_any_work(tmp_path, options, words):
    with pytest.raises(UsageError, match=words):
        split(tmp_path / "no such source", tmp_path / "out", **options)
