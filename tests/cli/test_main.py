import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from shardsmith.cli.main import COMMANDS, main, parse
from shardsmith.core.params import offered_by, options_of
from shardsmith.core.runtime import BuildRuntime, parse_options
from shardsmith.pipelines.registry import PIPELINES, pipeline_named


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: shardsmith {command}")


def help_of(capsys, *words):
    with pytest.raises(SystemExit):
        main(words)
    return capsys.readouterr().out


def test_help_gives_no_default_for_a_required_flag(capsys):
    own, _, _ = help_of(capsys, "plot", "--help").partition("for data that others wrote")
    assert "--out FILE" in own
    assert "default" not in own


def test_help_before_a_command_describes_it(capsys):
    assert help_of(capsys, "help", "split") == help_of(capsys, "split", "--help")


@pytest.mark.parametrize("command", PIPELINES)
def test_help_shows_each_flag_once_with_one_parenthesis(command, capsys):
    text = help_of(capsys, command, "--help")
    shown = re.findall(r"^  --([\w-]+)", text, re.M)
    declared = [*offered_by(pipeline_named(command).params), *options_of(BuildRuntime)]
    assert sorted([*shown, "source"]) == sorted(each.name.replace("_", "-") for each in declared)
    assert not re.search(r"\)\s+\((default|also)|\(default:[^)]*\);", text)


@pytest.mark.parametrize(
    ("command", "flag", "heading"),
    [
        ("split", "--clients", "most used"),
        ("split", "--shards-per-client", "who gets what"),
        ("split", "--max-per-file", "the output"),
        ("split", "--class-seed", "what to take"),
        ("split", "--holdout-seed", "holdouts"),
        ("split", "--image-key", "reading the source"),
        ("split", "--on-error", "reading the source"),
        ("split", "--workers", "how to run"),
        ("sweep", "--min-size", "who gets what"),
        ("cifar", "--batch-size", "what to build"),
        ("cifar", "--url", "reading the source"),
        ("face", "--pool", "what to take"),
        ("validate", "--quick", "what to check"),
        ("validate", "--levels", "for data that others wrote"),
        ("duplicates", "--levels", "for data that others wrote"),
        ("report", "--strict", "what to check"),
    ],
)
def test_help_groups_flags_by_topic(command, flag, heading, capsys):
    above = help_of(capsys, command, "--help").partition(f"\n  {flag} ")[0]
    assert re.findall(r"^(\w.*):$", above, re.M)[-1] == heading


@pytest.mark.parametrize("command", PIPELINES)
def test_help_opens_with_examples_that_are_valid(command, capsys):
    opening = help_of(capsys, command, "--help").partition("positional arguments")[0]
    examples = re.findall(rf"^  shardsmith {command} (.*)", opening, re.M)
    assert examples
    for example in examples:
        given = vars(parse(command, example.split()))
        flags = {key: given[key] for key in given.keys() - {"first", "second", "out"}}
        parse_options(pipeline_named(command).params, {**flags, "source": given["first"]})


def test_the_overview_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "shardsmith", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f"\n    {name} " in done.stdout for name in COMMANDS)
    assert "argparse" in done.stderr
    assert not re.search(r"\b(numpy|PIL|protobuf|jinja2|pydantic)\b", done.stderr)


def test_the_installed_script_names_the_release():
    script = Path(sys.executable).with_name("shardsmith")
    done = subprocess.run([script, "--version"], capture_output=True, text=True, check=True)
    assert done.stdout == f"shardsmith {metadata.version('shardsmith')}\n"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fase a b", 2, "there is no command fase. Did you mean face?"),
        ("face a b --clents 3", 2, "there is no flag --clents. Did you mean --clients?"),
        ("imagenet a b --clients 3", 2, "no flag --clients. `shardsmith imagenet --help` lists"),
        ("validate a --clients 3", 2, "no flag --clients. `shardsmith validate --help` lists"),
        ("split a b --val-size 0.1", 2, "no flag --val-size. `shardsmith split --help` lists"),
        ("face a b --dry", 2, "Did you mean --dry-run?"),
        ("face a b --CLIENTS 3", 2, "Did you mean --clients?"),
        ("face a b -clients 3", 2, "Did you mean --clients?"),
        ("face a \N{EN DASH}dry-run", 2, "not two hyphens. Type --dry-run."),
        ("face a b --clients 1.000", 2, "clients is '1.000', but must be a whole number"),
        ("face a b --no-relabel true", 2, "give a switch no value."),
        ("report a --out figure.pdf", 2, "figure.pdf: is not an .html file"),
        ("face a b --clients=0", 2, "clients is 0, but must be from 1 to 1,000,000."),
        ("face a b --preset federal", 2, "must be one of pretrain, federated."),
        ("face a", 2, "shardsmith face SOURCE OUT"),
        ("face my data out", 2, "out is one argument too many. Quote a path"),
        ("report a page.html", 2, "Put --out before the file to write."),
        ("duplicates a pairs.csv", 2, "Put --out before the file to write."),
        ("sweep a b --alpha 0.1 0.5", 2, "join a list with commas"),
        ("face --data_dir a --output_dir b c", 2, "c is one path too many"),
        ("face a b", 1, "a: does not exist."),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(
    line, status, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == status
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["init", "sample"])
def test_a_folder_in_use_is_left_alone(command, tmp_path, capsys):
    (tmp_path / "thesis.tex").write_text("mine")
    assert main([command, str(tmp_path)]) == 2
    assert "holds thesis.tex" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize("flag", ["--extend", "--from-partition"])
def test_sweep_offers_no_flag_that_it_refuses(flag, capsys):
    assert flag in help_of(capsys, "split", "--help")
    assert flag not in help_of(capsys, "sweep", "--help")
