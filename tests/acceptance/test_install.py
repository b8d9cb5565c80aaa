"""Install outside the checkout, from a wheel and from a git URL, on every supported Python."""

import re
import shlex
import shutil
import sys

import pytest

from shardsmith.cli.main import COMMANDS
from tests.support.repository import ROOT, Repository

# Every command, as a stranger would try it on the sample.
TOUR = """\
sample s
face s/faces out/face --identities 8 --clients 2 --min-images 8 --max-images 16
cifar s/cifar out/cifar --clients 4
imagenet s/imagenet out/imagenet --num-classes 5 --train-shards 2 --val-shards 1
imagefolder s/photos out/imagefolder --size 32
segmentation s/segmentation/images out/segmentation --masks s/segmentation/masks --size 32
split s/photos out/split --clients 4 --partition dirichlet --format tfrecord
sweep s/cifar out/sweep --alpha 0.1,1 --clients 4
validate out --deep
inspect out/split
report out --out report.html
plot out/split --out counts.csv
duplicates s/photos --out pairs.csv
pin out/split split.pin
diff split.pin out/split
cache
init repository
""".splitlines()


def test_the_tour_has_every_command():
    assert {line.split()[0] for line in TOUR} == set(COMMANDS)


def requirement(way, folder):
    """What pip is given to install this checkout, as it is now, that way."""
    origin = Repository.checkout(folder / "origin")
    if way == "wheel":
        origin.run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ".")
        return next(folder.glob("shardsmith-*.whl"))
    origin.git("init")
    origin.commit()
    return f"git+{origin.root.as_uri()}"


def oldest_dependencies():
    """Constraints for the first series that pyproject.toml allows of each."""
    listed = (
        (ROOT / "pyproject.toml").read_text().partition("dependencies = [")[2].partition("]")[0]
    )
    bounds = re.findall(r'"(.+)>=([\d.]+)(;.*)?"', listed)
    return [f"{name}=={version}.*{marker}" for name, version, marker in bounds]


def results(root):
    """The metrics hold each manifest's digest, and a manifest holds that of every file."""
    return {path.relative_to(root): path.read_text() for path in root.glob("reports/*/*/*")}


@pytest.mark.parametrize(
    ("version", "way", "builds"),
    [
        ("3.10", "wheel", True),
        ("3.11", "git", False),
        ("3.13", "git", True),
        ("3.12", "wheel", False),
    ],
)
def test_an_installation_works_and_builds_the_same_bytes(version, way, builds, tmp_path):
    python = shutil.which(f"python{version}")
    assert python, f"python{version} is not on PATH"
    home = Repository(tmp_path / "home of a stranger")
    home.root.mkdir()
    home.run(python, "-m", "venv", "env")
    oldest = oldest_dependencies() if version == "3.11" else []  # `make test` has the newest
    home.run("env/bin/python", "-m", "pip", "install", requirement(way, tmp_path), *oldest)
    shutil.rmtree(tmp_path / "origin")

    assert home.run("env/bin/shardsmith", "--version").startswith("shardsmith 0.")
    assert list((home / "env").glob(f"lib/python{version}/site-packages/shardsmith/py.typed"))
    for line in TOUR:
        home.run("env/bin/shardsmith", *shlex.split(line))

    made = Repository(home / "repository")
    for name in ("Makefile", "dvc.yaml", "params.yaml", "stages/scan.py", "requirements/build.txt"):
        assert (made / name).read_bytes() == (ROOT / name).read_bytes()
    if builds:
        shutil.rmtree(home / "env")  # the new repository stands on its own
        made.run("make", f"PYTHON={python}", "shards")
        assert results(made.root) == results(ROOT) != {}


def test_one_command_upgrades_a_data_repository(tmp_path):
    newer = Repository.checkout(tmp_path / "newer")
    newer.replace("pyproject.toml", '\nversion = "', '\nversion = "9')
    newer.replace("dvc.yaml", "Choose the identities", "Choose who is in it")
    made = Repository.new(tmp_path / "repository")
    (made / ".venv").unlink()
    made.append("dvc.yaml", "  train:\n    cmd: ./train\n")

    made.run("make", f"PYTHON={sys.executable}", "upgrade", f"FROM={newer.root}")
    shutil.rmtree(newer.root)
    made.run("make", "inputs")

    assert made.run(".venv/bin/shardsmith", "--version").startswith("shardsmith 9")
    assert [path.name[:12] for path in (made / "vendor").iterdir()] == ["shardsmith-9"]
    assert "Choose who is in it" in made.dvc("stage", "list")
    assert "./train" in (made / "dvc.yaml").read_text()
