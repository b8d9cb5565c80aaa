"""What the two pipeline files of this checkout declare."""

import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from shardsmith.repository.tasks import declare_inputs
from tests.support.repository import ROOT, SECTIONS

PIN = "requirements/pillow.txt"
VERSIONS = "stages/versions.yaml"


def load(name):
    return YAML(typ="safe").load(ROOT / name)


STAGES = {
    name: {"section": stage.get("foreach", "").strip("${}"), **stage.get("do", stage)}
    for file in ("dvc.yaml", "inputs/dvc.yaml")
    for name, stage in load(file)["stages"].items()
}


def versions_of(stage):
    return [key for each in stage["params"] if isinstance(each, dict) for key in each[VERSIONS]]


@pytest.mark.parametrize("name", sorted(set(STAGES) - {"declared"}))
def test_a_stage_depends_on_its_script_and_its_version_and_on_no_other_code(name):
    stage = STAGES[name]
    script = stage["cmd"].partition(" stages.")[2].split()[0]
    code = [dep for dep in stage["deps"] if not dep.startswith("data/") and dep != PIN]
    assert code == [f"stages/{script}.py"]
    assert (ROOT / code[0]).is_file()
    own = {"validate": "validation", "scan": name.split("_")[-2:][0]}
    expected = [own.get(script) or stage["section"] or name, *["work"] * (script == "scan")]
    assert versions_of(stage) == expected


def test_every_version_is_one_that_a_stage_depends_on():
    used = {key for stage in STAGES.values() for key in versions_of(stage)}
    assert used == set(load(VERSIONS)) > set(SECTIONS)


def test_the_stages_that_decode_depend_on_the_pillow_that_is_installed():
    decoding = {"sample", "image_cache", "tfrecord_pack", "write_shards", "report"}
    assert {name for name, stage in STAGES.items() if PIN in stage.get("deps", ())} == decoding
    for lock in ("build.txt", "dev.txt"):
        locked = (ROOT / "requirements" / lock).read_text().splitlines()
        assert set((ROOT / PIN).read_text().splitlines()) <= set(locked)


def test_every_shard_folder_persists():
    outs = [out for stage in STAGES.values() for out in stage["outs"] if "data/shards" in str(out)]
    assert outs == [{f"data/shards/{name}/${{key}}": {"persist": True}} for name in SECTIONS]


def test_the_committed_declarations_are_those_of_params_yaml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    declare_inputs()
    assert Path("inputs/dvc.yaml").read_text() == (ROOT / "inputs/dvc.yaml").read_text()
    assert not any(stage.get("always_changed") for stage in STAGES.values())
