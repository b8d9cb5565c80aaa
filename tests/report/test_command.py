import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

from shardsmith.core.index import Fingerprint
from shardsmith.pipelines.registry import pipeline_named
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from shardsmith.report.command import rebuild_of, settings_of
from shardsmith.sidecars.manifest import Manifest, read_manifest
from tests.support.files import files_below, put
from tests.support.reports import write_pairs, write_photos

ROOT = Path(__file__).parents[2]


def manifest_of(pipeline, **given):
    recorded = pipeline_named(pipeline).params.parse({"source": "x", **given}).recorded()
    return Manifest(pipeline, recorded, Fingerprint(1, 1, ""), "tfrecord", {}, [], [], [])


def assert_rebuilds(built, **paths):
    again = built.with_name("built again")
    rebuild = rebuild_of(read_manifest(built))
    assert set(rebuild.variables) == {"OUT", *paths}
    variables = {name: str(path) for name, path in {**paths, "OUT": again}.items()}
    script = f'shardsmith() {{ "$PYTHON" -m shardsmith "$@" --workers 1; }}; {rebuild.line}'
    environment = {**os.environ, **variables, "PYTHON": sys.executable}
    subprocess.run(["sh", "-c", script], env=environment, cwd=ROOT, check=True)
    assert files_below(again) == files_below(built)


def test_the_command_gives_the_same_bytes_whatever_the_classes_are_called(tmp_path):
    classes = ["-dash", "it's $HOME", 'a; `b`, "c" *']
    source = write_photos(tmp_path / "my photos", [*classes, "unused"])
    matrix = tmp_path / "the matrix.csv"
    matrix.write_text("1,2,3\n3,2,1\n")
    options = {"partition": "distribution", "matrix": matrix, "shuffle": True, "val": 0.25}
    split(source, tmp_path / "out", classes=classes, format="tfrecord", workers=1, **options)
    assert_rebuilds(tmp_path / "out", SOURCE=source, MATRIX=matrix)


def test_the_command_gives_the_same_bytes_for_lists_of_switches_and_files(tmp_path):
    source = write_photos(tmp_path / "photos", ["a", "b"])
    files = [put(tmp_path / f"{name}.csv", f"1,{n}\n2,1\n") for n, name in enumerate("xy", 1)]
    lists = {"partition": "dirichlet,distribution", "balance": [False, True], "matrix": files}
    sweep(source, tmp_path / "out", clients=2, workers=1, **lists)
    assert_rebuilds(tmp_path / "out", SOURCE=source, MATRIX=f"{files[0]},{files[1]}")
    assert "named y.csv" in rebuild_of(read_manifest(tmp_path / "out")).variables["MATRIX"]


def test_the_command_gives_the_same_bytes_with_masks_and_meta(tmp_path):
    images, masks = write_pairs(tmp_path)
    meta = {"note": 'a=b "c"\n$(d)', "by": "x"}
    segmentation(images, tmp_path / "out", masks=masks, size=8, meta=meta, workers=1)
    assert_rebuilds(tmp_path / "out", SOURCE=images, MASKS=masks)


@pytest.mark.parametrize(
    ("pipeline", "given", "flags"),
    [
        ("face", {}, ""),
        ("face", {"preset": "federated"}, "--preset federated"),
        ("face", {"preset": "federated", "clients": 10}, "--clients 10 --preset federated"),
        ("face", {"preset": "federated", "pool": "last"}, "--pool last --preset federated"),
        ("cifar", {"no_augment": True, "val": 0}, "--no-augment --val 0.0"),
        ("imagenet", {"label_base": 0}, "--label-base 0"),
        ("split", {"format": "array"}, "--format array"),
        ("split", {"size": 8, "exif": "ignore"}, "--exif ignore --size 8"),
        ("split", {"format": "array", "background": "none"}, "--background none --format array"),
        ("imagefolder", {"size": 224, "phase": 0}, ""),
        ("segmentation", {"official_split": True}, '--masks "$MASKS" --official-split'),
        ("sweep", {"clients": "5,10", "alpha": "0.1,1"}, "--alpha 0.1,1.0 --clients 5,10"),
    ],
)
def test_only_what_differs_from_the_defaults_is_given(pipeline, given, flags):
    line = rebuild_of(manifest_of(pipeline, **given)).line
    assert line == f'shardsmith {pipeline} "$SOURCE" "$OUT" {flags}'.strip()


def test_a_sweep_of_the_first_release_is_said_to_have_other_holdouts():
    new = manifest_of("sweep", clients=3, val=0.2)
    old = dataclasses.replace(new, parameters={"clients": 3, "val": 0.2})
    assert rebuild_of(old).may_draw_other_holdouts
    assert not rebuild_of(new).may_draw_other_holdouts


def test_values_that_no_flag_can_spell_are_named():
    assert rebuild_of(manifest_of("segmentation", meta={"year": 2020})).inexact == ["meta"]
    assert rebuild_of(manifest_of("imagenet", classes=["tench, Tinca"])).inexact == []
    assert rebuild_of(manifest_of("imagenet", classes=["tench", "7"])).inexact == []


def test_a_name_in_a_manifest_cannot_become_shell_code():
    manifest = dataclasses.replace(manifest_of("face"), parameters={"x; echo": 1})
    assert rebuild_of(manifest).line == 'shardsmith face "$SOURCE" "$OUT"'
    assert rebuild_of(manifest).inexact == ["x; echo"]
    assert rebuild_of(dataclasses.replace(manifest, pipeline="face; echo")) is None


def test_settings_that_were_given_come_first():
    first, *rest = settings_of(manifest_of("imagenet", val_shards=3))
    assert (first.name, first.value, first.is_default) == ("val_shards", "3", False)
    assert {each.is_default for each in rest} == {True}


@pytest.mark.parametrize(
    ("given", "defaults"),
    [
        ({}, {"background": "none", "exif": "ignore"}),
        ({"size": 8}, {"background": "white", "exif": "apply"}),
    ],
)
def test_a_default_that_depends_on_decoding_is_one_that_the_reference_names(given, defaults):
    settings = {each.name: each for each in settings_of(manifest_of("split", **given))}
    for name, value in defaults.items():
        assert (settings[name].value, settings[name].is_default) == (value, True)
        assert value in settings[name].help.partition("(default: ")[2]
