"""`shardsmith plot`: the figure, and the counts behind it."""

import csv
import shutil
import subprocess
import sys
from collections import Counter

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image

from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from shardsmith.report.plot import plot
from tests.support.files import json_of, words_of
from tests.support.known_images import QUIETLY
from tests.support.trees import tree

CLASSES = ("ant", "bee", "cat")
TRUE_CLASSES = [
    name for name, count in zip(CLASSES, (30, 20, 13), strict=True) for _ in range(count)
]
SKEWED = {"clients": 4, "partition": "dirichlet", "alpha": 0.3, **QUIETLY}


def write_table(root, labels, sites=None):
    """A CSV source of images that all differ."""
    root.mkdir(exist_ok=True)
    with (root / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "site"])
        for row, label in enumerate(labels):
            Image.new("RGB", (2, 2), (row, 0, 0)).save(root / f"{row}.png")
            table.writerow([f"{row}.png", label, sites[row] if sites else "here"])
    return root / "labels.csv"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("source"), TRUE_CLASSES)


def counted_by_hand(folder):
    """How many samples of each class each client has, from partition.json."""
    partition = json_of(folder / "partition.json")
    written = dict(enumerate(TRUE_CLASSES))
    written |= {row: label for row, label, _ in partition.get("noisy_labels", [])}
    return Counter(
        (str(n), written[row]) for n, rows in enumerate(partition["clients"]) for row in rows
    )


def lines_of(path, tmp_path):
    plot(path, tmp_path / "counts.csv")
    with (tmp_path / "counts.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def counts_in(lines):
    return {(line["client"], line["class"]): int(line["count"]) for line in lines}


@pytest.mark.parametrize("kind", ["indices", "webdataset"])
def test_the_csv_counts_each_clients_training_samples(source, tmp_path, kind):
    split(source, tmp_path / "out", format=kind, val=0.1, **SKEWED)
    lines = lines_of(tmp_path / "out", tmp_path)
    assert counts_in(lines) == counted_by_hand(tmp_path / "out")
    assert {(line["dataset"], line["split"]) for line in lines} == {("out", "train")}


@pytest.mark.parametrize("kind", [None, "array"])
def test_a_sweep_is_counted_without_its_source_and_each_combination_once(source, tmp_path, kind):
    options = {**SKEWED, "alpha": [10, 0.3], "label_noise": 0.2, "format": kind}
    sweep(source, tmp_path / "out", **options)
    lines = lines_of(tmp_path / "out", tmp_path)
    names = ["dirichlet_alpha10_clients4_seed0", "dirichlet_alpha0.3_clients4_seed0"]
    assert list(dict.fromkeys(line["dataset"] for line in lines)) == names
    for name in names:
        own, expected = (
            [each for each in lines if each["dataset"] == name],
            counted_by_hand(tmp_path / "out" / name),
        )
        assert (counts_in(own), len(own)) == (expected, len(expected))
        assert lines_of(tmp_path / "out" / name, tmp_path) == own


def test_data_without_a_manifest_or_clients_is_counted_by_split(tmp_path):
    for number, name in enumerate(["train/ant", "train/ant", "train/bee", "val/bee"]):
        (tmp_path / "tree" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2), number).save(tmp_path / "tree" / name / f"{number}.png")
    found = [
        (each["split"], each["client"], each["class"], each["count"])
        for each in lines_of(tmp_path / "tree", tmp_path)
    ]
    assert found == [("train", "", "ant", "2"), ("train", "", "bee", "1"), ("val", "", "bee", "1")]
    plot(tmp_path / "tree", tmp_path / "figure.svg")
    assert {"Split", "train", "val"} <= set(words_of(tmp_path / "figure.svg"))


def test_a_small_figure_has_each_count_in_its_cell(source, tmp_path, capsys):
    split(source, tmp_path / "out", format="indices", **SKEWED)
    assert main(["plot", str(tmp_path / "out"), "--out", str(tmp_path / "figure.svg")]) == 0
    assert capsys.readouterr().out.endswith("figure.svg: 1 partition.\n")
    words, counts = words_of(tmp_path / "figure.svg"), counted_by_hand(tmp_path / "out")
    cells = [str(counts[key]) for name in CLASSES for n in "0123" if (key := (n, name)) in counts]
    assert words[-len(cells) :] == cells
    skew = json_of(tmp_path / "out/partition.json")["skew"]
    title = {"Dirichlet, \N{GREEK SMALL LETTER ALPHA} = 0.3", f"label skew {skew:.2f}"}
    assert {*CLASSES, "Client", "Class", *title} <= set(words)


def test_panels_are_titled_by_what_differs_with_a_row_for_each_seed(source, tmp_path):
    sweep(source, tmp_path / "out", **{**SKEWED, "alpha": [0.5, 5], "seed": [1, 2]})
    assert plot(tmp_path / "out", tmp_path / "figure.svg") == 4
    titles = [word[4:] for word in words_of(tmp_path / "figure.svg") if " = " in word]
    assert titles == ["0.5, seed 1", "5, seed 1", "0.5, seed 2", "5, seed 2"]


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("PDF", b"%PDF"), ("png", b"\x89PNG")]
)
def test_the_same_counts_give_the_same_bytes(source, tmp_path, monkeypatch, suffix, start):
    split(source, tmp_path / "out", format="indices", **SKEWED)
    plot(tmp_path / "out", tmp_path / f"one.{suffix}")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    with mpl.rc_context({"font.size": 30, "text.usetex": True}):
        plot(tmp_path / "out", tmp_path / f"two.{suffix}")
    content = (tmp_path / f"one.{suffix}").read_bytes()
    assert content.startswith(start)
    assert content == (tmp_path / f"two.{suffix}").read_bytes()
    assert b"/Type3" not in content


@pytest.mark.filterwarnings("error")
def test_names_stay_text(tmp_path, caplog):
    labels, sites = ["=1+1", "$x^$", "<b>&", "猫"], ["@home", "@home", "St $Mary$", "St $Mary$"]
    source = write_table(tmp_path / "source", labels, sites)
    split(source, tmp_path / "out", format="indices", partition="natural", by="site", **QUIETLY)
    assert {(each["value"], each["class"]) for each in lines_of(tmp_path / "out", tmp_path)} == {
        ("'@home", "'=1+1"),
        ("'@home", "$x^$"),
        ("St $Mary$", "<b>&"),
        ("St $Mary$", "猫"),
    }
    plot(tmp_path / "out", tmp_path / "figure.svg")
    assert {*labels, *sites} <= set(words_of(tmp_path / "figure.svg"))
    assert "font" not in caplog.text
    plot(tmp_path / "out", tmp_path / "figure.pdf")
    assert "font has no '猫'" in caplog.text


def test_clients_that_share_a_value_get_its_name_once(tmp_path):
    source = tree(tmp_path / "in/north").parent
    tree(source / "south")
    options = {"partition": "natural", "by": "site", "levels": "site/label", "clients": 6}
    split(source, tmp_path / "out", format="indices", **options, **QUIETLY)
    plot(tmp_path / "out", tmp_path / "out.svg")
    words = words_of(tmp_path / "out.svg")
    assert [word for word in words if "north" in word or "south" in word] == ["north", "south"]


def test_very_many_clients_are_added_up_into_a_small_figure(tmp_path):
    (source := tmp_path / "mnist").mkdir()
    head = np.array([2051, 6000, 1, 1], ">i4").tobytes()
    (source / "train-images-idx3-ubyte").write_bytes(head + bytes(6000))
    head = np.array([2049, 6000], ">i4").tobytes()
    (source / "train-labels-idx1-ubyte").write_bytes(head + bytes(range(200)) * 30)
    split(source, tmp_path / "out", format="indices", clients=3000, **QUIETLY)
    plot(tmp_path / "out", tmp_path / "figure.svg")
    assert {"Samples in a cell", "2500"} <= set(words_of(tmp_path / "figure.svg"))
    assert (tmp_path / "figure.svg").stat().st_size < 300_000


def test_refusals_write_nothing(source, tmp_path):
    out = tmp_path / "out"
    sweep(source, out, clients=2, seed=list(range(37)), **QUIETLY)
    for file, message in {
        "figure.html": r"must end in \.svg",
        "out/figure.svg": "would be a stray file in",
        "figure.svg": "more than the 36 partitions .* Name the folders of some",
    }.items():
        with pytest.raises(UsageError, match=message):
            plot(out, tmp_path / file)
        assert not (tmp_path / file).exists()
    assert plot(out, tmp_path / "counts.csv") == 37
    assert plot(sorted(out.glob("*_seed[12]")), tmp_path / "two.csv") == 2
    (out / "labels.npy").write_bytes(b"\x93NUMPY")
    with pytest.raises(DataError, match=r"labels\.npy: is damaged"):
        plot(out, tmp_path / "counts.csv")
    (out / "labels.npy").unlink()
    with pytest.raises(DataError, match=r"older versions did not write.* Run the sweep again"):
        plot(out, tmp_path / "counts.csv")
    shutil.rmtree(out)
    with pytest.raises(DataError, match="does not exist"):
        plot(out, tmp_path / "counts.csv")


def test_without_matplotlib_a_csv_works_and_a_figure_gives_the_install_command(source, tmp_path):
    split(source, tmp_path / "out", format="indices", **SKEWED)
    program = """
import sys
sys.modules["matplotlib"] = None
from shardsmith.cli.main import main
print([main(["plot", "out", "--out", name]) for name in ("counts.csv", "figure.pdf")])
"""
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.endswith("[0, 2]\n")
    assert "pip install '.[plot]'" in run.stderr


def test_counts_replace_earlier_counts_but_no_table_of_labels(tmp_path):
    table = write_table(tmp_path / "source", ["ant", "bee"])
    before = table.read_bytes()
    with pytest.raises(UsageError, match=r"labels\.csv: exists, and is no earlier result"):
        plot(table, table)
    assert table.read_bytes() == before
    assert [plot(table, tmp_path / "counts.csv") for _ in range(2)] == [1, 1]


def test_a_figure_replaces_an_earlier_one_but_no_sample(tmp_path):
    table = write_table(tmp_path / "source", ["ant", "bee"])
    before = (image := min(table.parent.rglob("*.png"))).read_bytes()
    with pytest.raises(UsageError, match="exists, and is no earlier result"):
        plot(table, image)
    assert image.read_bytes() == before
    assert [plot(table, tmp_path / "figure.png") for _ in range(2)] == [1, 1]


def test_a_figure_named_without_its_flag_is_told_the_flag(source, tmp_path, capsys):
    assert main(["plot", str(source), str(tmp_path / "figure.pdf")]) == 2
    assert "shardsmith plot PATH --out FILE" in capsys.readouterr().err
