"""A team's own rules, and the Markdown summary."""

import io
import json
import shutil

import pytest
from markdown_it import MarkdownIt
from PIL import Image

from shardsmith.checks.diff import pin
from shardsmith.checks.validate import validate
from shardsmith.cli.main import main
from shardsmith.core.errors import UsageError
from shardsmith.pipelines.split import split
from tests.support.files import put
from tests.support.scenes import jpeg, leaky_tree, scene
from tests.support.validation import CASES

HERE = {"workers": 1, "quiet": True}


def broken(path, expect, **options):
    return list(map(str, validate(path, expect=expect, **options, **HERE).errors))


def command(*words):
    return main(["validate", *map(str, words), "--workers=1"])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Training has 10 of a and 7 of b, and validation 3. Most are 160 x 120."""
    root = leaky_tree(tmp_path_factory.mktemp("photos"))
    put(root / "train/a/narrow.jpg", jpeg(scene("narrow", (40, 100))))
    put(root / "train/a/wide.jpg", jpeg(scene("wide", (200, 100))))
    return root


@pytest.fixture(scope="module")
def shards(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("shards") / "out"
    split(photos, out, clients=2, partition="by-class", format="webdataset", **HERE)
    return out


@pytest.mark.parametrize(
    ("rule", "holds", "fails", "said"),
    [
        ("min_per_class", 7, 8, "1 class has fewer training samples: b (7)."),
        ("min_per_client", 7, 8, "1 client has fewer training samples: client "),
        ("max_imbalance", 10 / 7, 1.428, "a has 10 training samples, and b 7."),
        ("classes", 2, 3, "there are 2: a, b."),
        ("classes", 2, 1, "there are 2: a, b."),
        ("min_side", 40, 41, "1 image has a shorter side: train/a/narrow.jpg (40 x 100)."),
        ("max_side", 200, 199, "1 image has a longer side: train/a/wide.jpg (200 x 100)."),
        ("max_duplicates", 1, 0, "across splits: train/a/0.jpg and val/a/leak.jpg."),
        ("max_near_duplicates", 2, 1, "leak.jpg; train/b/0.jpg and val/b/mirrored.jpg."),
        ("max_label_conflicts", 1, 0, "train/b/mislabelled.jpg"),
    ],
)
def test_each_rule_holds_at_its_limit_and_names_what_breaks_it(shards, rule, holds, fails, said):
    kept = validate(shards, expect={rule: holds}, **HERE)
    assert kept.ok
    assert "expectations" in kept.datasets[0].checks
    (finding,) = broken(shards, {rule: fails})
    assert finding.startswith(f"{rule} {fails}: ")
    assert said in finding


@pytest.fixture(scope="module")
def grown(photos, tmp_path_factory):
    """22 samples in place of 20, and one has gone from validation into training."""
    root = tmp_path_factory.mktemp("grown")
    source = shutil.copytree(photos, root / "photos")
    (source / "val/b/fresh.jpg").rename(source / "train/b/fresh.jpg")
    for name in ("new", "newer"):
        put(source / f"train/a/{name}.jpg", jpeg(scene(name)))
    split(source, root / "out", clients=2, partition="by-class", format="webdataset", **HERE)
    return root / "out"


@pytest.mark.parametrize(
    ("rule", "holds", "fails", "said"),
    [
        ("max_moved", 1, 0, "1 sample changed split: train/b/fresh.jpg (val -> train)."),
        ("max_change", 0.1, 0.099, "the samples went from 20 to 22, which is a change of 0.1."),
    ],
)
def test_a_change_holds_at_its_limit(shards, grown, tmp_path, rule, holds, fails, said):
    pin(shards, tmp_path / "pins.json", **HERE)
    for baseline in (shards, tmp_path / "pins.json"):
        assert broken(grown, {rule: holds}, baseline=baseline) == []
        assert broken(grown, {rule: fails}, baseline=baseline) == [f"{rule} {fails}: {said}"]


def test_a_loss_is_a_change_too(shards, grown):
    assert "from 22 to 20" in broken(shards, {"max_change": 0.09}, baseline=grown)[0]


def test_the_summaries_show_the_diff(shards, grown, tmp_path, capsys):
    assert command(grown, "--baseline", shards, "--markdown", tmp_path / "summary.md") == 0
    assert "baseline: 2 added, 0 removed, 0 relabelled, 1 moved_split" in capsys.readouterr().out
    diff = (tmp_path / "summary.md").read_text().partition("#### Since the baseline")[2]
    assert "train/a/newer.jpg" in diff


def test_a_baseline_is_needed_and_fits_one_dataset_and_is_not_overwritten(
    shards, grown, photos, tmp_path
):
    with pytest.raises(UsageError, match="max_moved compares with an earlier version"):
        validate(grown, expect={"max_moved": 0})
    for paths in ((grown, shards), (photos,)):
        with pytest.raises(UsageError, match="baseline needs one dataset"):
            validate(*paths, baseline=shards, **HERE)
    pin(shards, pins := tmp_path / "pins.json", **HERE)
    assert command(grown, "--baseline", pins, "--json", pins) == 2
    assert broken(shards, {"max_change": 0}, baseline=pins) == []


def test_a_damaged_dataset_gives_findings_and_no_diff(shards, grown, tmp_path):
    copy = shutil.copytree(grown, tmp_path / "copy")
    (copy / "val-000000.tar").write_bytes(b"")
    (found,) = validate(copy, expect={"max_moved": 9}, baseline=shards, **HERE).datasets
    assert found.changes is None
    assert "val-000000.tar" in {each.file for each in found.errors}
    assert "max_moved 9: cannot be checked" in str(found.errors[-1])


def test_data_that_others_wrote_is_held_to_the_same_rules(photos):
    assert broken(photos, {"min_per_class": 8, "min_side": 41, "max_side": 200, "classes": 2}) == [
        "min_per_class 8: 1 class has fewer training samples: b (7).",
        "min_side 41: 1 image has a shorter side: train/a/narrow.jpg (40 x 100).",
    ]


@pytest.mark.parametrize(("case", "side"), [("pickle", 32), ("segmentation", 8), ("face", 24)])
def test_the_sides_of_pixels_and_pairs_are_known_too(workshop, case, side):
    built = workshop.built(CASES[case].command)
    assert broken(built, {"min_side": side, "max_side": side}) == []
    assert f"({side} x {side})" in broken(built, {"min_side": side + 1})[0]


def test_a_class_with_nothing_to_train_on_is_the_smallest(tmp_path):
    for name in ("a/0.jpg", "a/1.jpg"):
        put(tmp_path / name, jpeg(scene(name)))
    (tmp_path / "b").mkdir()
    assert broken(tmp_path, {"min_per_class": 1, "max_imbalance": 1000})[-2:] == [
        "min_per_class 1: 1 class has fewer training samples: b (0).",
        "max_imbalance 1000: a has 2 training samples, and b 0.",
    ]


def test_classes_are_counted_by_true_label_and_by_identity(photos, workshop, tmp_path):
    split(photos, tmp_path / "out", clients=2, partition="by-class", label_noise=0.5, **HERE)
    assert validate(tmp_path / "out", **HERE).datasets[0].class_sizes == {"a": 10, "b": 7}
    # Labels restart on each client, and the probes and the gallery have no training split.
    federated = workshop.built(CASES["federated"].command)
    assert broken(federated, {"classes": 8, "min_per_class": 1, "min_per_client": 1}) == []
    assert len(broken(federated, {"min_per_client": 1000})) == 1


def test_a_rule_that_fits_no_dataset_does_not_pass(photos, shards, workshop):
    (finding,) = broken(photos, {"min_per_client": 1})
    assert finding == "min_per_client 1: cannot be checked, since it needs a dataset with clients."
    assert validate(shards, photos, expect={"min_per_client": 1}, **HERE).ok
    indices = workshop.built(CASES["indices"].command)
    found = broken(indices, {"min_per_class": 1, "min_side": 1, "max_duplicates": 9})
    assert [each.split()[0] for each in found] == ["min_side", "max_duplicates"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("min_per_clas: 3", "no parameter min_per_clas. Did you mean min_per_class?"),
        ("classes: 2\nclasses: 3", "classes is given twice"),
        ("classes: 2\nmin_side:", "min_side has no number"),
        ("max_change: 5", "must be a share from 0 to 1"),
        ("min_side: many", "min_side is 'many', but must be a whole number"),
        ("min_per_class: 1.000", "must be a whole number"),
        ("min_per_class: -1", "must be at least 0"),
        ("max_imbalance: 0.5", "must be at least 1"),
        ("min_side: 9\nmax_side: 8", "min_side 9 is over max_side 8"),
        ("classes: 2\n\tmin_side: 3", "is not YAML at line 2"),
        ("classes:2", "must map rules to numbers"),
        ("classes: [a, b]", "must map rules to numbers"),
        ("# nothing", "must map rules to numbers"),
    ],
)
def test_a_wrong_rule_is_refused_before_anything_is_written(shards, tmp_path, capsys, text, said):
    rules = put(tmp_path / "rules.yaml", text)
    assert command(shards, "--expect", rules, "--markdown", tmp_path / "summary.md") == 2
    message = capsys.readouterr().err
    assert f"{rules}: " in message
    assert said in message
    assert list(tmp_path.iterdir()) == [rules]


def test_a_rule_that_needs_decoding_is_not_skipped_by_quick(shards):
    with pytest.raises(UsageError, match="quick decodes no image, but min_side needs them all"):
        validate(shards, quick=True, expect={"min_side": 8})


@pytest.mark.parametrize(
    "content",
    [
        b"min_per_class: 10\n",
        b"min_per_class: 010",
        "min_per_class:\N{NO-BREAK SPACE}10".encode(),
        b"---\nexpect:\n  min-per-class: '1e1'  # as in params.yaml\n",
        b'{"min_per_class": 10.0}',
        "min_per_class: 10\r\n".encode("utf-8-sig"),
        "min_per_class: 10\r\n".encode("utf-16"),
    ],
)
def test_the_file_means_the_same_however_it_is_saved(shards, tmp_path, content):
    rules = put(tmp_path / "rules.yaml", content)
    assert broken(shards, rules, quick=True) == [
        "min_per_class 10: 1 class has fewer training samples: b (7)."
    ]


def test_the_command_fails_and_still_writes_every_output(shards, tmp_path, capsys):
    rules = put(tmp_path / "rules.yaml", "min_per_class: 8")
    outputs = [f"--{kind}={tmp_path / kind}" for kind in ("json", "junit", "markdown")]
    assert command(shards, "--expect", rules, *outputs) == 1
    said = "min_per_class 8: 1 class has fewer training samples: b (7)."
    printed = capsys.readouterr().out
    assert f"error [expectations] {said}" in printed
    assert "2 clients, label skew 0." in printed
    assert f'<failure message="{said}"' in (tmp_path / "junit").read_text()
    (dataset,) = json.loads((tmp_path / "json").read_text())["datasets"]
    assert (dataset["classes"], dataset["class_sizes"]) == (2, {"a": 10, "b": 7})
    summary = (tmp_path / "markdown").read_text()
    assert summary.startswith("## Failed: 1 dataset, 1 error, 2 warnings\n")
    assert f"- **error**, expectations: `{said}`\n- **warning**, duplicates: " in summary


def test_names_stay_text_in_markdown(tmp_path):
    names = ["<img src=x>", "[a](b)", "``*c*`", "@team #1 www.example.org", "d|e\\", "f\n# g"]
    root = tmp_path / "`<b>"
    for number, name in enumerate(names):
        Image.new("L", (8, 8), number).save(file := io.BytesIO(), "PNG")
        put(root / name / "0.png", file.getvalue())
    rules = put(tmp_path / "rules.yaml", "min_per_class: 2")
    assert command(root, "--expect", rules, "--markdown", tmp_path / "summary.md") == 1
    blocks = MarkdownIt().enable("table").parse((tmp_path / "summary.md").read_text())
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline", "strong_open", "strong_close"}
    assert sum(block.type == "heading_open" for block in blocks) == 2
    path, finding = (span.content for span in spans if span.type == "code_inline")
    assert path == str(root)
    assert all(f"{name} (1)".replace("\n", r"\n") in finding for name in names)
