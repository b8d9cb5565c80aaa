"""`shardsmith pin` and `shardsmith diff`."""

import json

import pytest

from shardsmith.checks.diff import diff, pin
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.split import split
from tests.support.files import json_of, put
from tests.support.trees import flat, name_of, tree, tree_with_val
from tests.support.written import greys

NOTHING = dict.fromkeys(("added", "removed", "relabelled", "moved_split", "moved_client"), 0)


def built(source, out, **options):
    split(source, out, **{"format": "webdataset", "workers": 1, **options})
    return out


@pytest.mark.parametrize("options", [{}, {"size": 4}, {"format": "indices"}, {"format": "folder"}])
def test_samples_are_followed_through_renames_relabellings_and_edits(tmp_path, options):
    source = tree(tmp_path / "source")
    old = built(source, tmp_path / "old", **options)
    (source / name_of(0)).unlink()
    (source / name_of(1)).rename(source / "ant/renamed.png")
    (source / name_of(2)).rename(source / "cat/was an ant.png")
    put(source / name_of(3), flat(103))
    put(source / name_of(1), flat(101))

    found = diff(old, built(source, tmp_path / "new", **options))

    assert found.counts == NOTHING | {"added": 1, "removed": 1, "relabelled": 1}
    assert found.added == [(name_of(1), None, "train")]
    assert found.removed == [(name_of(0), "train", None)]
    assert found.relabelled == [("cat/was an ant.png", "ant", "cat")]
    assert found.classes == {"ant": (8, 7), "cat": (8, 9)}


def test_moves_are_named_and_the_command_writes_both_files(tmp_path, capsys):
    source = tree(tmp_path / "source")
    old = built(source, tmp_path / "old", clients=2, test=0.25)
    new = built(source, tmp_path / "new", clients=2, test=0.25, holdout_seed=1)
    tests, firsts = (
        [{grey for grey, _ in greys(out / folder, name)} for out in (old, new)]
        for folder, name in (("", "test"), ("client_0000", "train"))
    )
    assert main(["pin", str(old), str(pins := tmp_path / "pins.json")]) == 0
    files = ["--json", str(tmp_path / "d.json"), "--markdown", str(tmp_path / "d.md")]
    assert main(["diff", str(pins), str(new), *files]) == 0

    found, moved = json_of(tmp_path / "d.json"), sorted(map(name_of, tests[0] ^ tests[1]))
    assert [each["name"] for each in found["changes"]["moved_split"]] == moved
    assert found["moved_split"] == len(moved) > 0
    assert found["moved_client"] == len((firsts[0] ^ firsts[1]) - tests[0] - tests[1]) > 0
    assert "test-000000.tar" in found["shards"]
    assert f"| `{moved[0]}` |" in (tmp_path / "d.md").read_text()
    assert moved[0] in capsys.readouterr().out


def test_a_dealt_sample_counts_once(tmp_path):
    source = tree(tmp_path / "source")
    out = built(source, tmp_path / "out", clients=2, test=0.25, deal_test=True)
    found = diff(out, out)
    assert (found.samples, found.counts, found.shards) == ((24, 24), NOTHING, [])


def test_a_name_stays_text_in_markdown_and_on_its_line(tmp_path):
    source = tree_with_val(tmp_path / "source")
    old = built(source, tmp_path / "old")
    put(source / "val/ant/a|b `c` <img src=x>\n# d.png", flat(200))
    found = diff(old, built(source, tmp_path / "new"))
    assert "<img src=x>\\n# d.png" in str(found)
    lines = found.to_markdown().splitlines()
    (line,) = (each for each in lines if "<img" in each)
    assert line.startswith("| ``")
    assert "a\\|b `c` <img src=x>" in line
    assert "# d.png" in line


def test_a_pin_is_read_as_editors_save_it_and_refused_when_damaged(tmp_path):
    out, pins = built(tree(tmp_path / "source"), tmp_path / "out"), tmp_path / "pins.json"
    assert pin(out, pins) == 24
    text = pins.read_text()
    assert sum(f'["{name_of(0)}", ' in line for line in text.splitlines()) == 1
    pins.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert diff(pins, out).counts == NOTHING
    fields = json.loads(text)
    for damaged, message in (
        (text[:-20], "is not JSON"),
        (json.dumps(fields | {"samples": fields["samples"][1:]}), "do not add up"),
        (json.dumps(fields | {"classes": []}), "a label that no class has"),
        ((out / "partition.json").read_text(), "is no pin file"),
    ):
        with pytest.raises(DataError, match=f"pins.json: .*{message}"):
            diff(put(pins, damaged), out)


@pytest.mark.parametrize("flag", ["--json", "--markdown"])
def test_a_result_replaces_no_pin_no_notes_and_nothing_in_a_dataset(tmp_path, capsys, flag):
    source, pins = tree(tmp_path / "source"), tmp_path / "pins.json"
    out, other = str(built(source, tmp_path / "out")), built(source, tmp_path / "other")
    pin(other, pins)
    for command, path, words in (
        (["diff", out, out], put(tmp_path / "notes.md", "mine"), "is no earlier diff"),
        (["diff", out, out], pins, "is a pin file"),
        (["validate", out], tmp_path / "notes.md", "is no earlier result"),
        (["validate", out], pins, "is a pin file"),
        (["diff", out, out], other / "manifest.json", "stray file"),
        (["validate", out], other / "manifest.json", "stray file"),
    ):
        before = path.read_bytes()
        assert main([*command, flag, str(path)]) == 2
        assert words in capsys.readouterr().err
        assert path.read_bytes() == before
    for _ in range(2):
        assert main(["diff", out, out, flag, str(tmp_path / "result")]) == 0


@pytest.mark.parametrize("flag", ["--json", "--junit", "--markdown"])
def test_validate_replaces_its_own_result_but_no_file_of_a_source(tmp_path, flag):
    source, result = tree(tmp_path / "source"), put(tmp_path / "result", "")
    before = (image := min(source.rglob("*.png"))).read_bytes()
    assert main(["validate", flag, str(image), str(source)]) == 2
    assert image.read_bytes() == before
    for _ in range(2):
        assert main(["validate", flag, str(result), str(source)]) == 0


def test_pin_replaces_only_a_pin(tmp_path):
    out = built(tree(tmp_path / "source"), tmp_path / "out")
    with pytest.raises(UsageError, match="is no pin file"):
        pin(out, put(tmp_path / "notes.txt", "mine"))
    with pytest.raises(UsageError, match="stray file"):
        pin(out, out / "pins.json")
    assert pin(out, tmp_path / "pins.json") == pin(out, tmp_path / "pins.json")
