import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.face import face
from shardsmith.pipelines.split import split
from tests.support import trees
from tests.support.files import files_below, json_of, put, tar_of
from tests.support.image_bytes import noise, saved
from tests.support.plain_recordio import read_rec
from tests.support.trees import LABELS, flat, name_of, tree, tree_with_val
from tests.support.written import FORMATS, all_greys, greys, images, payloads, skipped

EVERY = list(LABELS.items())
MAKERS = ["tree", "listed", "tars", "idx_files", "cifar_100", "recordio", "tfrecords"]
MAKERS += ["parquet_files", "saved_to_disk", "npz_file", "npy_pair", "mat_file"]
# PFLlib has no clients' folders, and needs a test set on each client.
OUTPUTS = {**{name: {} for name in FORMATS}, "pfllib": {"client_test": 0.25}}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    made = {name: getattr(trees, name)(root / name) for name in MAKERS}
    for name, more in OUTPUTS.items():
        made[name + " dataset"] = out = root / f"own {name}"
        split(made["tree"], out, format=name, clients=2, val=0.25, workers=1, **more)
    return made


@pytest.fixture
def run(sources, tmp_path):
    def run(source="tree", out="out", workers=1, **options):
        options = {"shuffle": False, **options}  # so that tests can see the order
        split(sources.get(source, source), tmp_path / out, workers=workers, **options)
        return tmp_path / out

    return run


def clients_of(out, name="train"):
    return [[grey for grey, _ in greys(at, name)] for at in sorted(out.glob("client_*"))]


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("source", [*MAKERS, *(f"{name} dataset" for name in OUTPUTS)])
def test_every_source_goes_to_every_format(run, source, output):
    out = run(source, format=output, clients=3, partition="by-class", **OUTPUTS[output])
    assert json_of(out / "manifest.json")["format"] == output
    assert all_greys(out) == EVERY


@pytest.mark.parametrize(
    ("source", "output"),
    list(
        zip(
            MAKERS,
            [
                *("folder", "folder", "webdataset", "array", "array", "recordio", "tfrecord"),
                *("parquet", "huggingface", "array", "array", "array"),
            ],
            strict=True,
        )
    ),
)
def test_the_format_is_the_sources_own_and_the_order_is_kept(run, source, output):
    out = run(source)
    assert json_of(out / "manifest.json")["format"] == output
    assert greys(out) + greys(out, "test") == EVERY


@pytest.mark.parametrize("output", FORMATS)
def test_partition_json_says_where_each_image_is(run, output):
    out = run(format=output, clients=2, val=0.125, test=0.25, client_test=0.3)
    partition = json_of(out / "partition.json")
    assert clients_of(out) == partition["clients"]
    assert clients_of(out, "test") == partition["client_test"]
    assert [len(each) for each in partition["client_test"]] == [2, 2]
    for name, each in (("val", 1), ("test", 2)):
        assert greys(out, name) == [(row, LABELS[row]) for row in partition[name]]
        assert Counter(label for _, label in greys(out, name)) == dict.fromkeys(range(3), each)


def test_file_names_and_indices(run):
    beside = {"manifest.json", "classes.json", "provenance.bin", "partition.json"}
    shard = "train-00000-of-00001.tfrecord"
    for output, names in {
        "recordio": ["train.rec", "train.idx"],
        "tfrecord": [shard, f"{shard}.idx"],
        "webdataset": ["train-000000.tar"],
        "array": ["train_images.npy", "train_labels.npy"],
        "indices": [],
    }.items():
        files = files_below(run(out=output, format=output, clients=1))
        own = [*names, "client.json"] if names else []
        pin = {"pin.json"} if output in ("array", "indices") else set()  # these hold no copies
        assert set(files) == beside | pin | {f"client_0000/{name}" for name in own}


def test_images_are_copied_untouched_or_resized_on_request(run, tmp_path):
    files = [saved(noise(12, 8), kind) for kind in ("JPEG", "BMP", "WEBP")]
    for n, content in enumerate(files):
        put(tmp_path / f"in/c{n}/x.png", content)
    copied = run(tmp_path / "in")
    assert payloads(copied) == list(zip(files, range(3), strict=True))
    assert [path.suffix for path in sorted(copied.glob("train/*/*"))] == [".jpg", ".bmp", ".webp"]
    small = run(tmp_path / "in", size=4, format="recordio")
    expected = Image.fromarray(noise(12, 8)).resize((6, 4), Image.BILINEAR).crop((1, 0, 5, 4))
    assert [data[:2] for data, _ in payloads(small)] == [b"\xff\xd8", b"\x89P", b"\x89P"]
    assert np.array_equal(images(small)[1][0], expected)
    assert images(run("idx_files", size=4))[5][0].tolist() == [[[5] * 3] * 4] * 4


def test_turned_images_of_one_size_fit_an_array(run, tmp_path):
    for name in "ab":
        put(tmp_path / f"in/{name}/x.png", saved(noise(6, 4), orientation=6))
    out = run(tmp_path / "in", format="array", exif="apply")
    assert np.array_equal(images(out)[0][0], np.rot90(noise(6, 4), -1))


@pytest.mark.parametrize(
    ("layout", "others"),
    [
        ("plain", {}),
        ("fedfr", {0: (25, 3)}),
        ("insightface", {0: (25, 28), 25: (1, 9), 26: (9, 17), 27: (17, 25)}),
    ],
)
def test_layouts(run, layout, others):
    out = run(format="recordio", layout=layout)
    records = read_rec(out / "train.rec").items()
    assert {key: tuple(each.labels) for key, each in records if not each.payload} == others
    assert greys(run(out / "train.rec", "again", source_layout=layout, format="array")) == EVERY


def test_shuffle_mixes_by_the_seed(run):
    one, other = (greys(run(format="array", shuffle=True, seed=seed)) for seed in (0, 1))
    assert EVERY != one != other
    assert sorted(one) == sorted(other) == EVERY


@pytest.mark.parametrize("output", ["tfrecord", "webdataset"])
def test_files_are_cut_by_count_or_size(run, output):
    shards = json_of(run(format=output, max_per_file=10) / "manifest.json")["files"]
    assert [each["records"] for each in shards if each["records"]] == [10, 10, 4]
    limit = {"tfrecord": 1000, "webdataset": 12_000}[output]
    out = run(format=output, max_bytes=f"{limit // 1000}kB")
    sizes = [path.stat().st_size for path in sorted(out.glob("train-*")) if path.suffix != ".idx"]
    assert len(sizes) > 2
    assert all(limit * 0.8 < size <= limit for size in sizes[:-1])
    assert greys(out) == EVERY
    with pytest.raises(DataError, match=r"max_bytes is 50\. Raise it"):
        run(format=output, max_bytes=50)


@pytest.mark.parametrize(
    ("options", "sizes", "classes"),
    [
        ({"sizes": "10,4"}, [10, 4], None),
        ({"sizes": "linear", "clients": 3}, [4, 8, 12], None),
        ({"partition": "inner-dirichlet", "alpha": 5, "clients": 2}, [12, 12], None),
        ({"partition": "pathological", "classes_per_client": 2, "clients": 3}, [8] * 3, 2),
        ({"partition": "shard", "shards_per_client": 1, "clients": 6}, [4] * 6, 1),
        ({"partition": "natural", "by": "label"}, [8] * 3, 1),
        ({"partition": "continuous", "by": "label", "strictness": 1, "clients": 3}, [8] * 3, 1),
        ({"partition": "dirichlet", "balance": True, "min_size": 6, "clients": 4}, [6] * 4, None),
    ],
)
def test_scheme_flags(run, options, sizes, classes):
    clients = clients_of(run(format="array", **options))
    assert [len(each) for each in clients] == sizes
    assert classes is None or {len({LABELS[n] for n in each}) for each in clients} == {classes}


def skew_of(clients):
    counts = np.array([np.bincount([LABELS[n] for n in own], minlength=3) for own in clients])
    return np.abs(counts - np.outer(counts.sum(1), counts.sum(0)) / counts.sum()).sum() / (
        2 * counts.sum()
    )


def test_target_skew(run):
    out = run(format="array", partition="dirichlet", clients=3, target_skew=0.4)
    assert skew_of(clients_of(out)) == pytest.approx(0.4, abs=0.02)


def test_columns_of_metadata_or_of_a_csv_source(run, sources, tmp_path):
    lines = [f"{sources['tree'] / name_of(n)},{LABELS[n]},s{n % 3},p{n // 2}" for n in LABELS]
    own = put(tmp_path / "all.csv", "\n".join(["File Name,Class,Site Name,patient", *lines]))
    text = own.read_text().replace(f"{sources['tree']}/", "")
    for source, metadata in ((own, None), ("tree", put(tmp_path / "meta.csv", text))):
        out = run(source, metadata=metadata, partition="natural", by="site_name")
        assert clients_of(out) == [list(range(site, 24, 3)) for site in range(3)]
        held = greys(run(source, metadata=metadata, val=0.25, group_by="patient"), "val")
        assert list(Counter(grey // 2 for grey, _ in held).values()) == [2, 2, 2]


def test_a_column_may_have_decimal_commas_where_they_are_certain(run, tmp_path):
    def by_age(first):
        lines = [f"{name_of(n)};{f'{30 - n},5' if n else first}" for n in LABELS]
        metadata = put(tmp_path / "m.csv", "\n".join(["path;age", *lines]))
        return run(partition="continuous", by="age", strictness=1, clients=2, metadata=metadata)

    assert clients_of(by_age("99")) == [list(range(12, 24)), list(range(12))]
    for unclear in ("1,200", "1.200"):
        with pytest.raises(DataError, match=r"m.csv, line \d: age is .* must be a number"):
            by_age(unclear)


def test_each_seed_drives_one_thing(run):
    def built(**seeds):
        out = run(format="indices", clients=2, val=0.25, num_classes=2, **seeds)
        partition = json_of(out / "partition.json")
        return partition["unused"], partition["val"], partition["clients"]

    first = built()
    assert [a == b for a, b in zip(first, built(seed=1), strict=True)] == [True, True, False]
    assert [a == b for a, b in zip(first, built(holdout_seed=1), strict=True)][:2] == [True, False]
    for seed in (1, 5):
        left_out = np.random.RandomState(seed).permutation(3)[2]
        assert built(class_seed=seed)[0] == [n for n in LABELS if LABELS[n] == left_out]


def test_a_selection_renumbers_every_split(run, tmp_path):
    out = run(tree_with_val(tmp_path / "in"), classes="cat,ant", per_class=2, clients=1)
    assert greys(out / "client_0000") == [(16, 0), (17, 0), (0, 1), (1, 1)]
    assert greys(out, "val") == [(102, 0), (100, 1)]
    assert [each["source"] for each in json_of(out / "classes.json")] == ["cat", "ant"]
    assert json_of(out / "partition.json")["clients"] == [[0, 1, 16, 17]]


def test_labels_are_kept_except_by_folders(run, tmp_path, caplog):
    members = [("a.jpg", flat(1)), ("a.y", b"7"), ("a.png", flat(2))]
    source = put(tmp_path / "in/a.tar", tar_of(members))
    assert greys(run(source, image_key="png", label_key="y")) == [(2, 7)]
    out = run(source, image_key="jpg", label_key="y", format="folder")
    assert greys(out) == [(1, 0)]
    assert json_of(out / "classes.json") == [{"label": 0, "source": 7, "name": None}]
    assert "labels change" in caplog.text


def test_a_published_partition_applies_to_another_form_of_the_data(run):
    made = run(format="indices", partition="dirichlet", clients=3, val=0.25) / "partition.json"
    out = run("tars", "applied", from_partition=made)
    assert clients_of(out) == json_of(made)["clients"]
    assert (out / "partition.json").read_bytes() == made.read_bytes()
    for source, options, words in (
        ("cifar_100", {}, "is for 24 samples, but the source has 20"),
        ("tree", {"clients": 4}, "has 3 clients, but clients is 4"),
        ("tree", {"classes": "ant"}, "samples that the class selection leaves out"),
    ):
        with pytest.raises(DataError, match=words):
            run(source, "refused", from_partition=made, **options)


@pytest.mark.parametrize("output", FORMATS)
def test_skipped_images_leave_no_gap_and_move_no_other(run, tmp_path, output):
    planned = json_of(run(out="plan", format="indices", clients=2) / "partition.json")["clients"]
    source, bad = tree(tmp_path / "in"), [0, 3, 4, 23]
    for grey in bad:
        put(source / name_of(grey), flat(grey)[:45])
    out = run(source, format=output, clients=2, on_error="skip")
    partition = json_of(out / "partition.json")
    kept = [[n for n in own if n not in bad] for own in planned]
    assert clients_of(out) == partition["clients"] == kept
    assert partition["unused"] == bad
    assert partition["skew"] == pytest.approx(skew_of(kept), abs=1e-4)
    assert sorted(skipped(out)) == [name_of(grey) for grey in bad]
    for path, own in zip(sorted(out.glob("*/train.rec")), kept, strict=False):
        numbers = [(key, each.id) for key, each in read_rec(path).items()]
        assert numbers == [(key, key) for key in (*range(1, len(own) + 1), 0)]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"clients": 30}, DataError, "(?=.*30)(?=.*25)(?=.*clients)"),
        ({"partition": "distribution", "matrix": "m.csv"}, DataError, "(?=.*90)(?=.*8)(?=.*bee)"),
        ({"partition": "natural", "by": "site"}, UsageError, "no column site.*Set metadata"),
        ({"format": "array"}, DataError, r"00\.png is 8 x 8 and .*wide\.png is 9 x 8\. Set size"),
        ({"val": 0.001}, DataError, "has a val split of its own"),
        ({"max_per_file": 3}, UsageError, "max_per_file does not apply to this folder"),
        ({"layout": "plain", "format": "array"}, UsageError, "layout does not apply"),
        ({"exif": "apply"}, UsageError, "copied untouched. Set size"),
        ({"from_partition": "m.csv", "test": 0.1}, UsageError, "fixes the holdouts"),
    ],
)
def test_what_cannot_be_met_is_refused(run, tmp_path, monkeypatch, options, error, words):
    monkeypatch.chdir(tmp_path)
    put(tree_with_val(tmp_path / "in") / "train/cat/wide.png", flat(0, 9))
    put(tmp_path / "m.csv", "client,ant,bee\nnorth,1,90\n")
    for dry_run in (True, False):  # a dry run writes nothing, so the refusal comes before that
        with pytest.raises(error, match=f"(?s){words}"):
            run(tmp_path / "in", dry_run=dry_run, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("output", FORMATS)
def test_neither_workers_nor_the_place_change_a_byte(run, sources, tmp_path, output):
    copy = shutil.copytree(sources["tree"], tmp_path / "elsewhere", copy_function=shutil.copy)
    options = {"format": output, "clients": 3, "partition": "dirichlet", "val": 0.2, "size": 4}
    assert files_below(run(**options)) == files_below(run(copy, "other", workers=4, **options))


def test_real_faces_go_to_recordio_and_on_through_face(run, real_data, tmp_path):
    source = real_data / "orl_faces"
    person_of = {path.read_bytes(): path.parent.name for path in source.glob("*/*.pgm")}
    bounds = {"min_images": 10, "max_images": 10, "pool": "all"}
    records = run(source, format="recordio")
    face(records, tmp_path / "faces", identities=40, clients=4, workers=1, **bounds)
    people = []
    for client in (tmp_path / "faces").glob("*/client_*"):
        own = read_rec(client / "train.rec").items()
        people += Counter((person_of[r.payload], *r.labels) for key, r in own if key).items()
    assert sorted(person for (person, _), _ in people) == sorted(set(person_of.values()))
    assert {count for _, count in people} == {10}


def test_the_manuals_examples_work(tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs/partitions.md").read_text("utf-8")
    blocks = re.findall(r"```(\w+)\n(.*?)```", text.replace("\\\n", ""), re.S)
    matrix, metadata = (code for kind, code in blocks if kind == "csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHARDSMITH_WORKERS", "1")
    photos = tmp_path / "data/sample/photos"
    for name, count in (("bird", 100), ("cat", 500), ("dog", 500)):
        for n in range(count):
            put(photos / f"train/{name}/{n}.png", b"read by no index")
    commands = [line for kind, code in blocks if kind == "sh" for line in code.splitlines()]
    assert len(commands) > 1
    for command in commands:
        words = shlex.split(command)[1:]
        assert main(words + ["--format", "indices"] * (words[0] == "split")) == 0
    options = {"format": "indices", "workers": 1}
    split(photos, "m", partition="distribution", matrix=put(Path("m.csv"), matrix), **options)
    assert [len(own) for own in json_of(Path("m/partition.json"))["clients"]] == [450, 650]
    put(Path("one/train/benign/0001.png"), flat(0))
    columns = {"metadata": put(Path("c.csv"), metadata), "by": "hospital"}
    split("one", "c", partition="natural", **columns, **options)
    assert json_of(Path("c/partition.json"))["clients"] == [[0]]
    names = {"labels": np.arange(1500) % 3, "hospital_of_each_sample": ["north", "south"] * 750}
    exec(blocks[-1][1], names)
    assert [len(part) for part in names["parts"]] == [450, 650]
