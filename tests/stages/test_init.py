"""`shardsmith init`: a new data repository, one inside a project, and an upgrade."""

import re
import sys
import zipfile

import pytest

from shardsmith.cli.main import main
from tests.support.files import files_below, put
from tests.support.repository import ROOT, Repository, ran


@pytest.fixture
def made(tmp_path):
    assert main(["init", str(tmp_path / "made")]) == 0
    return Repository(tmp_path / "made")


def wheel_of(repository):
    (wheel,) = repository.root.glob("vendor/*.whl")
    return wheel


def test_a_new_repository_is_a_few_dozen_files_that_name_no_place_on_this_machine(made):
    files = files_below(made.root)
    assert 24 <= len(files) <= 40
    assert {"Makefile", "dvc.yaml", "params.yaml", ".dvc/config", "stages/scan.py"} <= set(files)
    own = {name for name in files if name.startswith("vendor/") or name == "README.md"}
    assert [name for name in set(files) - own if files[name] != (ROOT / name).read_bytes()] == []
    with zipfile.ZipFile(wheel_of(made)) as wheel:
        contents = [*files.values(), *map(wheel.read, wheel.namelist())]
    here = re.compile(re.escape(bytes(ROOT)) + rb"(?!\w)")  # not the start of a longer name
    assert not any(map(here.search, contents))


def test_pip_installs_the_pinned_wheel_and_that_makes_the_same_repository(made, tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
    made.run(*pip, "--target", site, wheel_of(made))
    where = made.run(sys.executable, "-c", "import shardsmith as s; print(s)", PYTHONPATH=str(site))
    assert str(site) in where
    made.run(site / "bin/shardsmith", "init", tmp_path / "again", PYTHONPATH=str(site))
    assert files_below(tmp_path / "again") == files_below(made.root)


def test_inside_a_project_nothing_is_nested_and_its_training_follows_the_shards(tmp_path, sample):
    project = Repository(tmp_path / "project")
    for path in (sample / "segmentation").glob("*/*0.*"):
        put(project / "raw" / path.parent.name / path.name, path.read_bytes())
    Repository.around(project.root).git("init", "--quiet")
    put(project / ".gitignore", ".venv\n")
    put(project / ".dvc/config", "")
    put(project / ".dvc/.gitignore", "/tmp\n/cache\n")
    train = "{cmd: ls shards/data/shards/segmentation/a, deps: [shards/data/shards/segmentation/a]}"
    put(project / "dvc.yaml", f"stages:\n  train: {train}\n")
    project.dvc("add", "raw")

    shards = Repository.new(project / "shards")
    shards.set_params("segmentation:\n  a: {source: ../raw, size: 8}\n")
    shards.make("inputs")
    assert [name for name in (".git", ".dvc", ".github") if (shards / name).exists()] == []
    output = project.dvc("repro", "train")
    assert ran(output) == {"declared", "scan_segmentation_a", "tfrecord_pack@a", "train"}
    assert "'raw.dvc' didn't change" in output
    assert "manifest.json" in output


def test_a_folder_that_the_project_ignores_gets_a_repository_of_its_own(tmp_path):
    project = Repository(tmp_path)
    project.git("init", "--quiet")
    put(project / ".gitignore", "/out\n")
    put(project / ".dvc/config", "")
    shards = Repository.new(project / "out")
    shards.make("git")
    assert [(shards / name).is_dir() for name in (".git", ".dvc")] == [True, True]


def as_an_older_release(repository, changes):
    """Make it as if ``changes`` (a name's old content, or None) had been what `init` wrote."""
    path = wheel_of(repository)
    with zipfile.ZipFile(path) as wheel:
        members = {name: wheel.read(name) for name in wheel.namelist()}
    path.unlink()
    for name, text in changes.items():
        (repository / name).unlink(missing_ok=True)
        members.pop(f"shardsmith_repository/{name}", None)
        if text is not None:
            members[f"shardsmith_repository/{name}"] = put(repository / name, text).read_bytes()
    with zipfile.ZipFile(path.with_name("shardsmith-0.0.1-py3-none-any.whl"), "w") as wheel:
        for name, content in members.items():
            wheel.writestr(name, content)


def test_an_upgrade_pins_this_release_and_keeps_every_edit(made):
    current = files_below(made.root)
    pipeline = current["dvc.yaml"].decode()
    as_an_older_release(
        made,
        {
            "dvc.yaml": pipeline.replace("Choose the identities", "Choose some"),
            "stages/versions.yaml": "face: 0\n",
            "stages/scan.py": None,
            "stages/dropped.py": "old",
            "stages/adopted.py": "old",
            "params.yaml": "old: 1\n",
        },
    )
    own_stage = "  train:\n    cmd: ./train\n"
    made.append("dvc.yaml", own_stage)
    put(made / "stages/adopted.py", "mine")
    assert main(["init", str(made.root), "--upgrade"]) == 0
    kept = {
        "dvc.yaml": pipeline + own_stage,
        "stages/adopted.py": "mine",
        "params.yaml": "old: 1\n",
    }
    assert files_below(made.root) == current | {name: text.encode() for name, text in kept.items()}


def test_an_edit_that_clashes_with_an_upgrade_stays_and_is_named(made, capsys):
    as_an_older_release(made, {"stages/scan.py": "old\n"})
    put(made / "stages/scan.py", "mine\n")
    assert main(["init", str(made.root), "--upgrade"]) == 1
    assert "stages/scan.py" in capsys.readouterr().err
    assert (made / "stages/scan.py").read_text() == "mine\n"
    assert (made / "stages/scan.py.new").read_bytes() == (ROOT / "stages/scan.py").read_bytes()


def test_only_a_repository_with_a_pinned_wheel_is_upgraded(tmp_path, capsys):
    put(tmp_path / "Makefile", "mine")
    assert main(["init", str(tmp_path), "--upgrade"]) == 2
    assert "needs exactly one vendor/shardsmith-*.whl" in capsys.readouterr().err
    assert files_below(tmp_path) == {"Makefile": b"mine"}
