"""dvc.yaml against the code that each stage really imports."""

import ast
import re
from pathlib import PurePosixPath

import grimp
import pytest
from ruamel.yaml import YAML

from tests.support.repository import ROOT, SECTIONS

STAGES = {
    name: {"section": stage.get("foreach", "").strip("${}"), **stage.get("do", stage)}
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
}
PIN = "requirements/pillow.txt"


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("shardsmith", "stages", cache_dir=None)


def closure(graph, stage):
    """Every module that a stage can import, with those that tables name."""
    waiting = [re.search(r"-m (\S+)", stage["cmd"])[1]]
    if stage["section"]:
        waiting.append(f"shardsmith.pipelines.{stage['section']}")
    modules = set()
    while waiting:
        modules.add(module := waiting.pop())
        waiting += graph.find_modules_directly_imported_by(module) - modules
    return modules


def covers(stage, path):
    return any(PurePosixPath(path).is_relative_to(dep) for dep in stage["deps"])


@pytest.mark.parametrize("name", STAGES)
def test_deps_name_all_the_code_that_a_stage_imports(graph, name):
    paths = [f"{module.replace('.', '/')}.py" for module in sorted(closure(graph, STAGES[name]))]
    assert [p for p in paths if (ROOT / p).is_file() and not covers(STAGES[name], p)] == []


@pytest.mark.parametrize("name", STAGES)
def test_no_dep_is_raw_data_or_gone(name):
    for dep in STAGES[name]["deps"]:
        is_made = dep.startswith(("data/work/", "data/shards/")) or dep in (
            "data/sample",
            "reports",
        )
        assert is_made or (not dep.startswith("data") and (ROOT / dep).exists())


def test_packages_on_the_build_path_run_no_code():
    """So deps need not name them."""
    for path in [*ROOT.glob("shardsmith/**/__init__.py"), *ROOT.glob("stages/**/__init__.py")]:
        if "readers" not in path.parts:
            assert [type(node) for node in ast.parse(path.read_text()).body] == [ast.Expr], path


@pytest.mark.parametrize("name", ["client_split", "cifar_pickles"])
def test_an_edit_to_tfrecord_code_rewrites_no_face_or_cifar_shard(name):
    code = [path.relative_to(ROOT) for path in ROOT.glob("shardsmith/**/*.py")]
    tfrecord = [path for path in code if "tfrecord" in str(path) or path.name == "example.py"]
    assert len(tfrecord) >= 4
    assert [path for path in tfrecord if covers(STAGES[name], path)] == []


def test_the_stages_that_decode_depend_on_the_pillow_that_is_installed():
    decoding = {"sample", "image_cache", "tfrecord_pack", "write_shards", "report"}
    assert {name for name, stage in STAGES.items() if PIN in stage["deps"]} == decoding
    for lock in ("build.txt", "dev.txt"):
        locked = (ROOT / "requirements" / lock).read_text().splitlines()
        assert set((ROOT / PIN).read_text().splitlines()) <= set(locked)


def test_only_the_scans_read_parameters_and_always_run():
    scans = {f"scan_{section}" for section in SECTIONS}
    assert {name for name, stage in STAGES.items() if "params" in stage} == scans
    assert {name for name, stage in STAGES.items() if stage.get("always_changed")} == scans
    assert {f"validate_{section}" for section in SECTIONS} < set(STAGES)
